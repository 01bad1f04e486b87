//! Executes a graph with tract.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ndarray::{ArrayD, ArrayViewD};
use rayon::prelude::*;
use tract_linalg::multithread::{Executor, multithread_tract_scope};
use tract_onnx::prelude::*;

use crate::files::Stream;
use crate::graph::{DType, Graph, ValueId};
use crate::threads::in_pool;
use crate::{Result, onnx};

/// In elements.
const LARGE_WEIGHT: i64 = 4096;

/// A graph that is ready to run on inputs of one set of shapes.
pub struct Engine {
    plan: Plan,
    /// To fall back on, if the optimised plan fails when it runs.
    graph: Graph,
}

enum Plan {
    Optimised(Arc<TypedRunnableModel>),
    /// Slower, but it accepts shapes that depend on the data.
    Plain(Arc<InferenceSimplePlan>),
}

/// Tract reports some graphs that it cannot handle by panicking.
fn guarded<T>(work: impl FnOnce() -> TractResult<T>) -> Result<T> {
    let work = || multithread_tract_scope(Executor::RayonGlobal, work);
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(TractError::msg("it gave up")));
    outcome.map_err(|error| {
        error!("the embedded engine cannot run this graph on these inputs: {:.600}", format!("{error:#}"))
            .remedy("check the inputs' shapes and values; ONNX Runtime runs more operators than this engine does")
    })
}

/// Takes the large weights out of the graph, and makes them its last inputs.
fn detach_weights(graph: &mut Graph) -> Vec<crate::graph::Tensor> {
    let Graph { body, values, .. } = graph;
    let is_large = |id: &mut ValueId| {
        values[*id].constant().is_some_and(|tensor| tensor.dtype == DType::FLOAT && tensor.count() >= LARGE_WEIGHT)
    };
    let detached: Vec<_> = body.initializers.extract_if(.., is_large).collect();
    body.inputs.extend(&detached);
    detached.into_iter().filter_map(|id| values[id].tensor.take()).collect()
}

/// Weights go straight from their file into tract's tensors, which spares two copies of each.
fn load(graph: &Graph, inputs: &[ArrayViewD<f32>]) -> Result<InferenceModel> {
    let mut skeleton = graph.clone();
    let read = |weight: crate::graph::Tensor| {
        let shape: Vec<usize> = weight.dims.iter().map(|&size| size as usize).collect();
        let mut tensor = guarded(|| Tensor::zero::<f32>(&shape))?;
        Stream::from(weight.data).fill(tensor.as_bytes_mut()).map(|()| Arc::new(tensor))
    };
    let weights: Vec<_> = detach_weights(&mut skeleton).into_par_iter().map(read).collect::<Result<_>>()?;
    let bytes = onnx::encode(&skeleton).into_bytes()?;
    guarded(|| {
        let reader = tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_value_info(true);
        let mut model = reader.model_for_read(&mut &bytes[..])?;
        for (index, input) in inputs.iter().enumerate() {
            let fact = model.input_fact(index)?.clone().with_shape(input.shape());
            model.set_input_fact(index, fact)?;
        }
        for (outlet, weight) in model.inputs.split_off(inputs.len()).into_iter().zip(weights) {
            model.set_outlet_fact(outlet, (&weight).try_into()?)?;
            model.node_mut(outlet.node).op = Box::new(tract_onnx::tract_core::ops::konst::Const::new(weight)?);
        }
        Ok(model)
    })
}

impl Engine {
    /// `inputs` has one array for each input of the graph that is not a weight. Only their shapes are used.
    pub fn new(graph: &Graph, inputs: &[ArrayViewD<f32>]) -> Result<Self> {
        in_pool(|| Self::prepare(graph, inputs))
    }

    fn prepare(graph: &Graph, inputs: &[ArrayViewD<f32>]) -> Result<Self> {
        let model = load(graph, inputs)?;
        let plan = match guarded(|| model.into_optimized()?.into_runnable()) {
            Ok(plan) => Plan::Optimised(plan),
            Err(error) => Self::plain(graph, inputs, &error)?,
        };
        Ok(Self { plan, graph: graph.clone() })
    }

    fn plain(graph: &Graph, inputs: &[ArrayViewD<f32>], why: &crate::Error) -> Result<Plan> {
        log::debug!("running without the engine's optimisations: {}", crate::words::printable(why.cause()));
        let model = load(graph, inputs)?;
        guarded(|| model.into_runnable()).map(Plan::Plain)
    }

    /// Arrays are float32 on both sides, whatever types the graph has.
    pub fn run(&mut self, inputs: &[ArrayViewD<f32>]) -> Result<Vec<ArrayD<f32>>> {
        in_pool(|| self.run_on_any_plan(inputs))
    }

    fn run_on_any_plan(&mut self, inputs: &[ArrayViewD<f32>]) -> Result<Vec<ArrayD<f32>>> {
        match (self.attempt(inputs), &self.plan) {
            (Err(error), Plan::Optimised(_)) => {
                let optimised = std::mem::replace(&mut self.plan, Self::plain(&self.graph, inputs, &error)?);
                // If that fails too, the inputs were at fault, and the next ones deserve the fast plan.
                self.attempt(inputs).inspect_err(|_| self.plan = optimised)
            }
            (outputs, _) => outputs,
        }
    }

    fn attempt(&self, inputs: &[ArrayViewD<f32>]) -> Result<Vec<ArrayD<f32>>> {
        guarded(|| {
            let mut tensors = TVec::new();
            for (input, id) in inputs.iter().zip(self.graph.fed_inputs()) {
                let tensor = Tensor::from(input.as_standard_layout().into_owned());
                tensors.push(match self.datum_type(id)? {
                    DatumType::F32 => tensor.into(),
                    other => tensor.cast_to_dt(other)?.into_owned().into(),
                });
            }
            let outputs = match &self.plan {
                Plan::Optimised(plan) => plan.run(tensors)?,
                Plan::Plain(plan) => plan.run(tensors)?,
            };
            outputs.iter().map(|output| Ok(output.cast_to::<f32>()?.to_plain_array_view::<f32>()?.to_owned())).collect()
        })
    }

    fn datum_type(&self, id: ValueId) -> TractResult<DatumType> {
        tract_onnx::pb::tensor_proto::DataType::try_from(self.graph.values[id].dtype.0)?.try_into()
    }
}
