//! Has tract run the nodes that we have no kernel for, each as a model of its own.
//!
//! Tract's time to prepare a model grows with the square of its nodes, and a model is prepared for one set of shapes.
//! One node takes next to no time, and its plan serves every node like it.

use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;
use tract_linalg::multithread::{Executor, multithread_tract_scope};
use tract_onnx::prelude::{self as tract, *};
use tract_onnx::tract_core::ops::konst::Const;

use super::cache::{Cache, Constant};
use super::tensor::{Tensor, datum_type};
use super::{cannot_run, panics};
use crate::graph::{self, Body, DType, Graph, Node, Value, ValueId, Values};
use crate::threads::lock;
use crate::words::{join, list};
use crate::{Result, onnx};

/// The operators that are slow unless tract's optimiser has seen them. For the others it only takes time.
const WORTH_OPTIMISING: [&str; 12] = [
    "Conv",
    "ConvInteger",
    "ConvTranspose",
    "Einsum",
    "GRU",
    "Gemm",
    "LSTM",
    "MatMul",
    "MatMulInteger",
    "QLinearConv",
    "QLinearMatMul",
    "RNN",
];
/// The operators whose result's shape can depend on floats.
const SHAPED_BY_FLOATS: [&str; 4] = ["OneHot", "Range", "Resize", "Upsample"];
/// No list of sizes, axes or pads is longer.
const MAX_SETTING_LEN: usize = 64;

/// A value that a node reads.
pub struct Operand<'a> {
    pub id: ValueId,
    pub tensor: Tensor,
    pub constant: Option<&'a Constant>,
}

impl Operand<'_> {
    fn is_short(&self) -> bool {
        self.tensor.shape().iter().product::<usize>() <= MAX_SETTING_LEN
    }

    /// Whether a plan is made for its very values. Tract must know those that shapes follow from.
    fn is_fixed(&self, node: &Node) -> bool {
        let is_index = matches!(self.tensor.datum_type(), DatumType::I64 | DatumType::I32);
        let may_shape = is_index || SHAPED_BY_FLOATS.contains(&node.standard_op());
        self.constant.is_some() || (may_shape && self.tensor.shape().len() < 2 && self.is_short())
    }
}

/// A model of one node, ready for operands of one set of shapes.
pub enum Plan {
    Typed(Arc<TypedRunnableModel>),
    /// Slower, but it accepts shapes that depend on the data.
    Untyped(Arc<InferenceSimplePlan>),
}

/// What a node keeps between passes: its last plan, with the signature of the operands that it is for.
#[derive(Default)]
pub struct LibraryNode(Mutex<Option<(Vec<u8>, Arc<Plan>)>>);

impl LibraryNode {
    /// Gives one tensor for each output that is not absent.
    pub fn run(&self, graph: &Graph, node: &Node, operands: &[Operand], cache: &Cache) -> Result<Vec<Tensor>> {
        self.try_plans(graph, node, operands, cache).map_err(|error| match error.downcast() {
            Ok(ours) => ours,
            Err(error) => {
                let shapes = join(operands.iter().take(8).map(|operand| list(operand.tensor.shape())), " and ");
                let name = if node.name.is_empty() { &graph.values[node.output(0)].name } else { &node.name };
                let reason = error.root_cause().to_string();
                cannot_run(format!("the {:.100} \"{name:.200}\" on {shapes}: {reason:.300}", node.op))
            }
        })
    }

    fn try_plans(&self, graph: &Graph, node: &Node, operands: &[Operand], cache: &Cache) -> TractResult<Vec<Tensor>> {
        let signature = signature(node, operands)?;
        let last = lock(&self.0).as_ref().filter(|(last, _)| *last == signature).map(|(_, plan)| plan.clone());
        if let Some(Ok(results)) = last.map(|plan| plan.run(node, operands)) {
            return Ok(results);
        }

        let model = onnx::encode(&graph_of_one(graph, node, operands)).into_bytes()?;
        let key = [&model[..], &signature].concat();
        let with_results = |plan: Arc<Plan>| TractResult::Ok((plan.run(node, operands)?, plan));
        let first_choice = cache.plans.get(&key).map_or_else(|| Plan::typed(&model, node, operands), Ok);
        let (results, plan) = first_choice.and_then(with_results).or_else(|error| {
            log::debug!("running {} without types: {}", node.op, crate::words::printable(&format!("{error:#}")));
            with_results(Plan::untyped(&model, node, operands)?)
        })?;
        cache.plans.insert(key, &plan);
        *lock(&self.0) = Some((signature, plan));
        Ok(results)
    }
}

/// All that a plan assumes of its operands.
fn signature(node: &Node, operands: &[Operand]) -> TractResult<Vec<u8>> {
    let mut signature = Vec::new();
    for operand in operands {
        let datum_type = operand.tensor.datum_type();
        let is_fixed = operand.is_fixed(node);
        signature.extend(format!("{datum_type:?}{:?}{is_fixed}", operand.tensor.shape()).bytes());
        match operand.constant {
            Some(constant) if !operand.is_short() || !datum_type.is_copy() => {
                signature.extend(constant.serial.to_le_bytes());
            }
            _ if is_fixed => signature.extend(operand.tensor.to_tract()?.as_bytes()),
            _ => {}
        }
    }
    Ok(signature)
}

/// The node alone, with its operands as inputs. Nothing has its own name, so that like nodes give like graphs.
fn graph_of_one(graph: &Graph, node: &Node, operands: &[Operand]) -> Graph {
    let mut body = Body {
        nodes: vec![Node { name: String::new(), ..node.clone() }],
        inputs: operands.iter().map(|operand| operand.id).collect(),
        outputs: node.outputs.iter().copied().filter(|&id| id != ValueId::ABSENT).collect(),
        ..Body::default()
    };
    let mut values = Values::default();
    let mut new_ids = FxHashMap::default();
    body.walk(&mut |body| {
        for id in body.defined() {
            let value = Value { name: format!("v{}", values.len()), ..graph.values[id].clone() };
            new_ids.entry(id).or_insert_with(|| values.add(value));
        }
    });
    body.rename(&|id| new_ids.get(&id).copied().unwrap_or(ValueId::ABSENT));
    // The operands' true types and shapes are set once tract has read the model.
    for &id in body.inputs.iter().chain(&body.outputs) {
        values[id] = Value { name: values[id].name.clone(), dtype: DType::FLOAT, ..Value::default() };
    }
    Graph { values, body, opset: graph.opset, header: onnx::header(graph.opset), is_converted: true }
}

impl Plan {
    fn typed(model: &[u8], node: &Node, operands: &[Operand]) -> TractResult<Arc<Self>> {
        guarded(|| {
            let mut model = read_with_operands(model, node, operands)?.into_typed()?;
            if WORTH_OPTIMISING.contains(&node.standard_op()) || node.subgraphs().next().is_some() {
                model = model.into_optimized()?;
            }
            Ok(Arc::new(Self::Typed(model.into_runnable()?)))
        })
    }

    fn untyped(model: &[u8], node: &Node, operands: &[Operand]) -> TractResult<Arc<Self>> {
        guarded(|| Ok(Arc::new(Self::Untyped(read_with_operands(model, node, operands)?.into_runnable()?))))
    }

    fn run(&self, node: &Node, operands: &[Operand]) -> TractResult<Vec<Tensor>> {
        guarded(|| {
            let fed = operands.iter().filter(|operand| !operand.is_fixed(node));
            let inputs = fed.map(|operand| Ok(operand.tensor.to_tract()?.into_tvalue())).collect::<TractResult<_>>()?;
            let outputs = match self {
                Self::Typed(plan) => plan.run(inputs)?,
                Self::Untyped(plan) => plan.run(inputs)?,
            };
            outputs.into_iter().map(|output| Tensor::from_tract(output.into_arc_tensor())).collect()
        })
    }
}

fn read(mut model: &[u8]) -> TractResult<InferenceModel> {
    static READER: LazyLock<tract_onnx::Onnx> = LazyLock::new(|| {
        tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_output_types(true).with_ignore_value_info(true)
    });
    READER.model_for_read(&mut model)
}

fn read_with_operands(model: &[u8], node: &Node, operands: &[Operand]) -> TractResult<InferenceModel> {
    let mut model = read(model)?;
    for (outlet, operand) in std::mem::take(&mut model.inputs).into_iter().zip(operands) {
        if operand.is_fixed(node) {
            let tensor = operand.tensor.to_tract()?;
            model.set_outlet_fact(outlet, (&tensor).try_into()?)?;
            model.node_mut(outlet.node).op = Box::new(Const::new(tensor)?);
        } else {
            model.set_outlet_fact(
                outlet,
                InferenceFact::dt_shape(operand.tensor.datum_type(), operand.tensor.shape()),
            )?;
            model.inputs.push(outlet);
        }
    }
    Ok(model)
}

fn guarded<T>(work: impl FnOnce() -> TractResult<T>) -> TractResult<T> {
    // Inside a pool, tract's "global" executor uses that pool. Outside one it would start rayon's own.
    let executor = if rayon::current_thread_index().is_some() { Executor::RayonGlobal } else { Executor::SingleThread };
    let outcome = multithread_tract_scope(executor, || panics::contained(work));
    outcome.unwrap_or_else(|| Err(TractError::msg("it does not support these inputs")))
}

/// Reads a constant of any type.
pub fn load_constant(source: &graph::Tensor) -> Result<Tensor> {
    let loaded = guarded(|| match datum_type(source.dtype) {
        Some(datum_type) if source.is_plain() && source.dtype != DType::BOOL => {
            let shape: Vec<usize> = source.dims.iter().map(|&size| size as usize).collect();
            let mut tensor = tract::Tensor::zero_dt(datum_type, &shape)?;
            if tensor.len() > 0 {
                source.data.read(0, tensor.as_bytes_mut())?;
            }
            Ok(Arc::new(tensor))
        }
        _ => decode(source),
    });
    loaded.and_then(Tensor::from_tract).map_err(|error| {
        error.downcast().unwrap_or_else(|_| cannot_run(format!("a graph with a constant of {}", source.dtype)))
    })
}

/// For a tensor whose bytes cannot be taken as they are: tract reads it as the output of a graph without nodes.
fn decode(source: &graph::Tensor) -> TractResult<Arc<tract::Tensor>> {
    let mut graph = Graph::default();
    let id = graph.values.add(Value::from_tensor("constant".into(), source.clone()));
    graph.body.initializers.push(id);
    graph.body.outputs.push(id);
    let model = read(&onnx::encode(&graph).into_bytes()?)?;
    Ok(model.into_runnable()?.run(TVec::new())?.remove(0).into_arc_tensor())
}
