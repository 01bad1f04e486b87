//! Runs a graph, node by node.
//!
//! Nothing is compiled for a size or for a choice of outputs, so setting a graph up takes one walk over its nodes.
//! The operators that nets spend their time in have kernels of our own, in [`operators`]. For every other node,
//! [`library`] has tract run a model of that one node.

mod cache;
mod fusion;
mod library;
mod operators;
mod panics;
mod schedule;
mod tensor;

use std::sync::Arc;

use ndarray::{ArrayD, ArrayViewD};

pub use self::cache::Cache;
use self::cache::Constant;
use self::library::LibraryNode;
use self::operators::Call;
use self::schedule::{Step, operands, schedule};
use self::tensor::{Tensor, out_of_memory};
use crate::files::Stop;
use crate::graph::{Dim, Graph, Node, ValueId};
use crate::threads::in_pool;
use crate::{Error, Result};

/// A graph whose tensors have fewer elements in all is done before other threads would have woken up.
const WORTH_THREADS: i64 = 100_000;

/// A graph that is ready to run.
pub struct Engine {
    graph: Graph,
    steps: Vec<Step>,
    /// One for each value of the graph.
    constants: Vec<Option<Arc<Constant>>>,
    /// One for each node.
    library_nodes: Vec<LibraryNode>,
    cache: Arc<Cache>,
    is_worth_threads: bool,
}

/// The state of one run.
struct Pass<'a> {
    engine: &'a Engine,
    /// One for each value of the graph: those that have been computed and are still needed.
    tensors: Vec<Option<Tensor>>,
}

impl Engine {
    /// An engine for any graph.
    pub fn new(graph: Graph) -> Result<Self> {
        Self::sharing(graph, Arc::default())
    }

    /// Engines that share a cache read and pack each weight once between them.
    pub fn sharing(graph: Graph, cache: Arc<Cache>) -> Result<Self> {
        let constants = cache.constants_of(&graph);
        Ok(Self {
            steps: schedule(&graph, &constants)?,
            library_nodes: graph.body.nodes.iter().map(|_| LibraryNode::default()).collect(),
            is_worth_threads: is_worth_threads(&graph),
            graph,
            constants,
            cache,
        })
    }

    /// `inputs` has one array for each input of the graph that is not a weight. Arrays are float32 on both sides,
    /// whatever types the graph has.
    pub fn run(&self, inputs: &[ArrayViewD<f32>]) -> Result<Vec<ArrayD<f32>>> {
        let stop = Stop::current();
        let run = || {
            self.cache.with_workspace(|| {
                let pass = || Pass { engine: self, tensors: vec![None; self.constants.len()] }.run(inputs, &stop);
                panics::contained(pass).unwrap_or_else(|| Err(cannot_run("this graph on these inputs")))
            })
        };
        if self.is_worth_threads { in_pool(run) } else { run() }
    }
}

fn is_worth_threads(graph: &Graph) -> bool {
    let mut total = 0i64;
    for value in graph.values.iter().skip(1) {
        let Some(sizes) = value.shape.as_deref().and_then(Dim::all_known) else { return true };
        total = total.saturating_add(sizes.into_iter().fold(1, i64::saturating_mul));
    }
    total >= WORTH_THREADS || !graph.is_converted
}

/// A kernel also declines a node for want of memory, and tract would then end the process.
fn check_memory(shape: &[usize]) -> Result<()> {
    /// In elements. Asking for less is not worth the time.
    const LARGE: usize = 1 << 24;
    let count = shape.iter().copied().fold(1, usize::saturating_mul);
    if count >= LARGE && Vec::<f32>::new().try_reserve_exact(count).is_err() {
        return Err(out_of_memory(shape));
    }
    Ok(())
}

fn cannot_run(what: impl std::fmt::Display) -> Error {
    error!(Unsupported: "the embedded engine cannot run {what}")
        .remedy("check the inputs' shapes and values; ONNX Runtime runs more operators than this engine does")
}

impl Pass<'_> {
    fn run(mut self, inputs: &[ArrayViewD<f32>], stop: &Stop) -> Result<Vec<ArrayD<f32>>> {
        let graph = &self.engine.graph;
        for (input, id) in inputs.iter().zip(graph.fed_inputs()) {
            self.tensors[id.index()] = Some(Tensor::from_input(input, graph.values[id].dtype)?);
        }
        for step in &self.engine.steps {
            stop.check()?;
            self.run_step(step)?;
            for id in &step.last_uses {
                self.tensors[id.index()] = None;
            }
        }
        graph.body.outputs.iter().map(|&id| self.tensor(id)?.to_output()).collect()
    }

    fn run_step(&mut self, step: &Step) -> Result<()> {
        if let Some(fused) = &step.fused {
            let call = self.call(&self.engine.graph.body.nodes[step.nodes[0]]);
            if let Some(result) = fused.run(&call) {
                self.tensors[fused.output.index()] = Some(Tensor::Floats(result));
                return Ok(());
            }
            call.into_failure()?;
        }
        step.nodes.iter().try_for_each(|&index| self.run_node(index))
    }

    fn run_node(&mut self, index: usize) -> Result<()> {
        let Engine { graph, library_nodes, cache, .. } = self.engine;
        let node = &graph.body.nodes[index];
        let call = self.call(node);
        let results = match operators::run(&call) {
            Some(results) => results,
            None => {
                let output_shape = call.output_shape(0);
                call.into_failure()?;
                check_memory(&output_shape.unwrap_or_default())?;
                let operand = |id| Ok(library::Operand { id, tensor: self.tensor(id)?, constant: self.constant(id) });
                let operands: Vec<_> = operands(node).into_iter().map(operand).collect::<Result<_>>()?;
                library_nodes[index].run(graph, node, &operands, cache)?
            }
        };
        for (id, result) in node.outputs.iter().filter(|&&id| id != ValueId::ABSENT).zip(results) {
            self.tensors[id.index()] = Some(result);
        }
        Ok(())
    }

    fn call<'a>(&'a self, node: &'a Node) -> Call<'a> {
        Call::new(&self.engine.graph, node, &self.tensors, &self.engine.constants)
    }

    fn constant(&self, id: ValueId) -> Option<&Constant> {
        self.engine.constants[id.index()].as_deref()
    }

    fn tensor(&self, id: ValueId) -> Result<Tensor> {
        if let Some(constant) = self.constant(id) {
            return constant.tensor();
        }
        let missing =
            || cannot_run(format!("this graph, in which nothing gives \"{}\"", self.engine.graph.values[id].name));
        self.tensors[id.index()].clone().ok_or_else(missing)
    }
}
