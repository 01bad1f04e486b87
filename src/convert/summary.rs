//! What a conversion or a rewrite reports.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::graph::{Dim, Graph, ValueId};
use crate::onnx::{Written, declared_sizes};
use crate::passes::PassCount;
use crate::run::Verification;
use crate::words::{count, file_size, join, list, printable};

/// What was written. `Display` gives the lines that the command prints, less the notes.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The graph's inputs.
    pub inputs: Vec<TensorInfo>,
    /// Its outputs.
    pub outputs: Vec<TensorInfo>,
    /// The Caffe layers that were converted; `None` for a rewrite.
    pub layers: Option<usize>,
    /// The nodes that were written.
    pub nodes: usize,
    /// The model's opset.
    pub opset: i64,
    /// The size of the model, with its data file.
    pub bytes: u64,
    /// The file that holds the weights, if they are external.
    #[serde(serialize_with = "crate::words::serialize_optional_path")]
    pub data_file: Option<PathBuf>,
    /// What each pass changed.
    pub passes: Vec<PassCount>,
    /// What the user should know about how the model was read.
    pub notes: Vec<String>,
    /// The result of verification, if it was asked for.
    pub verification: Option<Verification>,
}

/// An input or output of a graph.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name in the graph.
    pub name: String,
    /// Its element type, such as `float32`.
    #[serde(rename = "type")]
    pub dtype: String,
    /// Its shape, if even the rank is known.
    pub shape: Option<Vec<Extent>>,
}

/// The size of an axis, for display.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Extent {
    /// Always this.
    Fixed(i64),
    /// A name, a formula of names, or `?` for a size that depends on the data.
    Dynamic(String),
}

impl Extent {
    /// The number, unless the axis is dynamic.
    pub fn fixed(&self) -> Option<usize> {
        if let Self::Fixed(size) = self { usize::try_from(*size).ok() } else { None }
    }

    pub(crate) fn of(shape: &[Dim]) -> Vec<Self> {
        shape.iter().map(|size| size.known().map_or_else(|| Self::Dynamic(size.to_string()), Self::Fixed)).collect()
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Dynamic(formula) => printable(formula).fmt(f),
        }
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {}", printable(&self.name), self.dtype, self.shape.as_ref().map_or("?".into(), list))
    }
}

impl Summary {
    pub(crate) fn of(graph: &Graph) -> Self {
        let describe = |ids: &[ValueId], declared: &[crate::graph::proto::ValueInfoProto]| {
            let info = |(index, &id): (usize, &ValueId)| {
                let value = &graph.values[id];
                let shape = declared.get(index).and_then(declared_sizes).or_else(|| value.shape.clone());
                TensorInfo {
                    name: value.name.clone(),
                    dtype: value.dtype.to_string(),
                    shape: shape.as_deref().map(Extent::of),
                }
            };
            let is_weight = |id: ValueId| graph.values[id].is_overridable && graph.values[id].tensor.is_some();
            ids.iter().enumerate().filter(|(_, id)| !is_weight(**id)).map(info).collect()
        };
        let body = &graph.body;
        let (inputs, outputs) = (describe(&body.inputs, &body.rest.input), describe(&body.outputs, &body.rest.output));
        Self { inputs, outputs, nodes: body.node_count(), opset: graph.opset, ..Self::default() }
    }

    pub(crate) fn written(self, Written { bytes, data_file }: Written) -> Self {
        Self { bytes, data_file, ..self }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const LISTED: usize = 16;
        for (side, tensors) in [("input ", &self.inputs), ("output", &self.outputs)] {
            tensors.iter().take(LISTED).try_for_each(|tensor| writeln!(f, "{side} {tensor}"))?;
            tensors
                .get(LISTED)
                .into_iter()
                .try_for_each(|_| writeln!(f, "{side} … and {} more", tensors.len() - LISTED))?;
        }
        match self.layers {
            Some(layers) => write!(f, "{} -> ", count(layers, "layer"))?,
            None => self
                .passes
                .iter()
                .try_for_each(|pass| writeln!(f, "{}: {}", pass.name, count(pass.changes, "change")))?,
        }
        let data_file =
            self.data_file.iter().map(|path| format!(", with the weights in {}", printable(&path.to_string_lossy())));
        write!(
            f,
            "{}, opset {}, {}{}",
            count(self.nodes, "node"),
            self.opset,
            file_size(self.bytes),
            join(data_file, "")
        )?;
        self.verification.iter().try_for_each(|verification| write!(f, "\n{verification}"))
    }
}
