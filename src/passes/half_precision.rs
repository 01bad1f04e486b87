//! Makes a graph compute in float16 wherever that costs no more than rounding.
//!
//! Only a convolution or a product with learned weights starts float16. Other operators keep it up if they get it, so
//! an input stays float32 through its mean and scale. An operator that is not listed here stays float32, and so does
//! the arithmetic that leads to it or to an output: coordinates, sums of squares, a detector's tail.

use half::f16;
use rustc_hash::{FxHashMap, FxHashSet};

use super::drop_dead_nodes;
use super::magnitude::largest_magnitude;
use crate::Result;
use crate::graph::{Attr, DType, Graph, Node, Tensor, Value, ValueId, Values};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Multiplies by its second input.
    Product,
    /// Only moves or picks values.
    Exact,
    /// Rounds its results.
    Arithmetic,
    /// Needs float32 inside, but is content with rounded operands.
    Statistics,
    Other,
}

fn kind(node: &Node) -> Kind {
    match node.standard_op() {
        "Conv" | "ConvTranspose" | "Gemm" | "MatMul" => Kind::Product,
        "Relu" | "Abs" | "Neg" | "Max" | "Min" | "Clip" | "MaxPool" | "GlobalMaxPool" | "Identity" | "Shape" => {
            Kind::Exact
        }
        "Concat" | "Split" | "Slice" | "Gather" | "Pad" | "Tile" | "Expand" | "Transpose" => Kind::Exact,
        "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "DepthToSpace" | "SpaceToDepth" => Kind::Exact,
        "Add" | "Sub" | "Mul" | "Sum" | "AveragePool" | "GlobalAveragePool" | "Resize" => Kind::Arithmetic,
        "LeakyRelu" | "PRelu" | "Elu" | "Sigmoid" | "HardSigmoid" | "HardSwish" | "Tanh" => Kind::Arithmetic,
        "BatchNormalization" | "InstanceNormalization" | "LRN" | "ReduceL2" => Kind::Statistics,
        _ => Kind::Other,
    }
}

/// The places of the inputs that have the node's own element type, which is `dtype`.
fn operands(node: &Node, values: &Values, dtype: DType) -> Vec<usize> {
    // Resize's scales are always float32.
    let count = if node.op == "Resize" { 1 } else { node.inputs.len() };
    (0..count).filter(|&place| values[node.input(place)].dtype == dtype).collect()
}

/// Gives the names of the products that stay float32 because float16 cannot hold their weights.
pub fn compute_in_half(graph: &mut Graph) -> Result<Vec<String>> {
    let Choice { is_half, out_of_range } = Choice::of(graph)?;
    let mut read_in_full: FxHashSet<ValueId> = graph.body.outputs.iter().copied().collect();
    for (node, _) in graph.body.nodes.iter().zip(&is_half).filter(|(_, is_half)| !**is_half) {
        node.for_each_read(&mut |id| _ = read_in_full.insert(id));
    }

    let values = &mut graph.values;
    let mut halves = FxHashMap::default();
    let mut nodes = Vec::new();
    for (mut node, is_half) in std::mem::take(&mut graph.body.nodes).into_iter().zip(is_half) {
        if !is_half {
            nodes.push(node);
            continue;
        }
        for place in operands(&node, values, DType::FLOAT) {
            let full = node.inputs[place];
            node.inputs[place] = *halves.entry(full).or_insert_with(|| halved(full, values, &mut nodes));
        }
        let mut casts = Vec::new();
        for id in &mut node.outputs {
            if values[*id].dtype != DType::FLOAT {
                continue;
            }
            if read_in_full.contains(id) {
                let full = std::mem::replace(id, twin(*id, DType::FLOAT16, values));
                halves.insert(full, *id);
                casts.push(cast(*id, full, values));
            } else {
                values[*id].dtype = DType::FLOAT16;
            }
        }
        nodes.push(node);
        nodes.extend(casts);
    }
    graph.body.nodes = nodes;
    drop_dead_nodes(graph);
    Ok(out_of_range)
}

/// Has each float16 node compute in float32 and round its results, as processors with float32 sums do.
pub fn emulate_half(graph: &mut Graph) {
    let values = &mut graph.values;
    let mut nodes = Vec::new();
    for mut node in std::mem::take(&mut graph.body.nodes) {
        let mut casts = Vec::new();
        let is_half = values[node.input(0)].dtype == DType::FLOAT16;
        if is_half && matches!(kind(&node), Kind::Product | Kind::Exact | Kind::Arithmetic) {
            for place in operands(&node, values, DType::FLOAT16) {
                let full = twin(node.inputs[place], DType::FLOAT, values);
                nodes.push(cast(node.inputs[place], full, values));
                node.inputs[place] = full;
            }
            if values[node.output(0)].dtype == DType::FLOAT16 {
                let count = if node.op == "Split" { node.outputs.len() } else { 1 };
                for id in &mut node.outputs[..count] {
                    let half = std::mem::replace(id, twin(*id, DType::FLOAT, values));
                    casts.push(cast(*id, half, values));
                }
            }
        }
        nodes.push(node);
        nodes.extend(casts);
    }
    graph.body.nodes = nodes;
}

struct Choice {
    /// One for each node.
    is_half: Vec<bool>,
    out_of_range: Vec<String>,
}

impl Choice {
    fn of(graph: &Graph) -> Result<Self> {
        let values = &graph.values;
        let delicate = delicate_values(graph);
        let mut halves = FxHashSet::<ValueId>::default();
        let mut choice = Self { is_half: Vec::new(), out_of_range: Vec::new() };
        for node in &graph.body.nodes {
            let operands = operands(node, values, DType::FLOAT).into_iter().map(|place| node.inputs[place]);
            let (constants, computed): (Vec<_>, Vec<_>) = operands.partition(|&id| values[id].constant().is_some());
            let gets_half = !computed.is_empty() && computed.iter().all(|id| halves.contains(id));
            let may_round = !delicate_output(node, &delicate);
            let is_wanted = match kind(node) {
                Kind::Product => has_weights(node, values),
                Kind::Exact => gets_half && (constants.is_empty() || may_round),
                Kind::Arithmetic => gets_half && may_round,
                Kind::Statistics | Kind::Other => false,
            };
            let is_half = is_wanted && constants_fit(node, &constants, values)?;
            if is_half {
                halves.extend(&node.outputs);
            } else if is_wanted && kind(node) == Kind::Product {
                choice.out_of_range.push(node.name.clone());
            }
            choice.is_half.push(is_half);
        }
        Ok(choice)
    }
}

fn has_weights(node: &Node, values: &Values) -> bool {
    let weights = values[node.input(1)].constant();
    kind(node) == Kind::Product && weights.is_some_and(|tensor| tensor.is_learned && tensor.dtype == DType::FLOAT)
}

/// The values that reach an output or an unlisted operator with no weights or statistics between.
fn delicate_values(graph: &Graph) -> FxHashSet<ValueId> {
    let mut delicate: FxHashSet<ValueId> = graph.body.outputs.iter().copied().collect();
    for node in graph.body.nodes.iter().rev() {
        let passes_on = match kind(node) {
            Kind::Product => !has_weights(node, &graph.values),
            Kind::Exact | Kind::Arithmetic => node.op != "Shape" && delicate_output(node, &delicate),
            Kind::Statistics => false,
            Kind::Other => true,
        };
        if passes_on {
            node.for_each_read(&mut |id| _ = delicate.insert(id));
        }
    }
    delicate
}

fn delicate_output(node: &Node, delicate: &FxHashSet<ValueId>) -> bool {
    node.outputs.iter().any(|id| delicate.contains(id))
}

/// Whether none of them would overflow or vanish. A bias may vanish, since it is then too small to matter.
fn constants_fit(node: &Node, constants: &[ValueId], values: &Values) -> Result<bool> {
    for &id in constants {
        let Some(tensor) = values[id].constant() else { continue };
        let largest = largest_magnitude(&tensor.data)?;
        let is_bias = kind(node) == Kind::Product && id == node.input(2);
        let least = if is_bias { 0.0 } else { f16::MIN_POSITIVE.to_f32() };
        if largest != 0.0 && !(least..=f16::MAX.to_f32()).contains(&largest) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A float32 value as float16: a constant, or the result of a Cast that is added to `nodes`.
fn halved(full: ValueId, values: &mut Values, nodes: &mut Vec<Node>) -> ValueId {
    if let Some(tensor) = values[full].constant() {
        let half = Tensor::new(DType::FLOAT16, tensor.dims.clone(), tensor.data.clone().halved());
        return values.add(Value::from_tensor(values[full].name.clone(), half));
    }
    let half = twin(full, DType::FLOAT16, values);
    nodes.push(cast(full, half, values));
    half
}

/// A new value of the same shape and another type.
fn twin(id: ValueId, dtype: DType, values: &mut Values) -> ValueId {
    let name = format!("{}/{dtype}", values[id].name);
    values.add(Value { name, dtype, shape: values[id].shape.clone(), ..Value::default() })
}

fn cast(from: ValueId, to: ValueId, values: &Values) -> Node {
    let name = format!("{}/Cast", values[to].name);
    let mut node = Node { name, op: "Cast".into(), inputs: vec![from], outputs: vec![to], ..Node::default() };
    node.set("to", Attr::Int(values[to].dtype.0.into()));
    node
}
