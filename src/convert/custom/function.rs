//! A user's function that makes a layer's graph, and the answers that it has given.

use std::collections::VecDeque;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::load;
use super::own_layer::OwnLayer;
use crate::graph::Graph;
use crate::{Error, Result};

/// A `Net` may be run at ever new sizes, each of which has a graph of its own.
const ANSWERS_PER_LAYER: usize = 16;

type Failure = Box<dyn std::error::Error + Send + Sync>;
type Function = dyn Fn(&OwnLayer) -> Result<LayerGraph, Failure> + Send + Sync;

/// An ONNX model whose inputs are a layer's bottoms and then its weights, and whose outputs are the tops.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum LayerGraph {
    /// A serialised `ModelProto`.
    Bytes(Vec<u8>),
    /// A file, which is read as soon as the function returns.
    File(PathBuf),
}

/// Makes the graph for a layer of your own, given its parameters, shapes and weights.
///
/// A job walks a net several times, but asks only once about each layer: an answer, or a failure, stands until
/// something changes that the function has seen. Clones share those answers. An error that it returns becomes the
/// [`source`](std::error::Error::source) of the job's.
///
/// ```no_run
/// use caffe2onnx::{LayerFunction, LayerGraph, Options};
///
/// let gem = LayerFunction::new(|layer| {
///     let power = layer.parameters.number("gem_param.p").ok_or("p is missing")?;
///     Ok(LayerGraph::File(format!("gem-{power}.onnx").into()))
/// });
/// let options = Options { layer_functions: vec![("GeM".into(), gem)], ..Default::default() };
/// caffe2onnx::convert("deploy.prototxt", "net.caffemodel", "net.onnx", &options)?;
/// # Ok::<(), caffe2onnx::Error>(())
/// ```
#[derive(Clone)]
pub struct LayerFunction {
    function: Arc<Function>,
    /// By the layer's name, the newest first.
    calls: Arc<Mutex<FxHashMap<String, VecDeque<Call>>>>,
}

#[derive(Clone)]
pub(super) struct Answer {
    pub graph: Arc<Graph>,
    pub has_read_weights: bool,
}

#[derive(Clone)]
struct Call {
    description: String,
    weight_shapes: Vec<Vec<i64>>,
    /// Of the weights, if the function read any.
    digest: Option<u64>,
    result: Result<Answer>,
}

impl LayerFunction {
    /// Wraps `function`, which may be called on any thread.
    pub fn new(function: impl Fn(&OwnLayer) -> Result<LayerGraph, Failure> + Send + Sync + 'static) -> Self {
        Self { function: Arc::new(function), calls: Arc::default() }
    }

    /// The lock is never held while the function runs, which may wait for Python's.
    fn calls(&self) -> MutexGuard<'_, FxHashMap<String, VecDeque<Call>>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ask(&self, layer: OwnLayer) -> Result<Answer> {
        let description = layer.description();
        let mut earlier = self.calls().get(&layer.name).cloned().unwrap_or_default();
        earlier.retain(|call| call.description == description);
        // A walk without the caffemodel wants only the shapes of the tops, which any graph for this layer tells.
        if layer.is_outline
            && let Some(answer) = earlier.iter().find_map(|call| call.result.as_ref().ok())
        {
            return Ok(answer.clone());
        }
        earlier.retain(|call| call.weight_shapes == layer.weight_shapes);
        let mut digest = None;
        if earlier.iter().any(|call| call.digest.is_some()) {
            digest = Some(layer.digest_of_weights()?);
        }
        if let Some(call) = earlier.into_iter().find(|call| call.digest.is_none() || call.digest == digest) {
            return call.result;
        }

        let result = self.call(&layer);
        let digest = if layer.has_read_weights() { Some(layer.digest_of_weights()?) } else { None };
        let mut calls = self.calls();
        let own = calls.entry(layer.name).or_default();
        own.push_front(Call { description, weight_shapes: layer.weight_shapes, digest, result: result.clone() });
        own.truncate(ANSWERS_PER_LAYER);
        result
    }

    fn call(&self, layer: &OwnLayer) -> Result<Answer> {
        let graph = match (self.function)(layer).map_err(failed)? {
            LayerGraph::Bytes(bytes) => load::bytes(bytes),
            LayerGraph::File(path) => load::temporary_file(&path),
        };
        Ok(Answer { graph: Arc::new(graph?), has_read_weights: layer.has_read_weights() })
    }
}

fn failed(failure: Failure) -> Error {
    let error = error!(LayerFunction: "its function failed: {failure}");
    error.remedy("correct the function, or what it is given").with_source(failure.into())
}

impl fmt::Debug for LayerFunction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("LayerFunction")
    }
}
