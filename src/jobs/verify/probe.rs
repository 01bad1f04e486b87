//! Finds tensors inside a graph, and computes them.

use ndarray::ArrayD;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{DType, Graph, Node, ValueId};
use crate::run::{Blobs, Engine};
use crate::{Result, passes};

/// The values of `tensors`, which need not be outputs.
pub fn evaluate(graph: &Graph, tensors: &[ValueId], inputs: &Blobs) -> Result<Vec<ArrayD<f32>>> {
    let mut graph = graph.clone();
    if graph.body.outputs != tensors {
        graph.body.outputs = tensors.to_vec();
        graph.body.rest.output.clear();
    }
    passes::drop_dead_nodes(&mut graph);
    passes::emulate_half(&mut graph);

    let mut arrays = Vec::new();
    for id in graph.fed_inputs() {
        let name = &graph.values[id].name;
        let Some((_, array)) = inputs.iter().find(|(fed, _)| fed == name) else {
            bail!("the net needs the input \"{name}\", which the ONNX file lacks");
        };
        arrays.push(array.view());
    }
    Engine::new(graph)?.run(&arrays)
}

/// What a node and its subgraphs read the elements of, and not just the shape.
fn operands(node: &Node) -> Vec<ValueId> {
    let mut operands = Vec::new();
    if !matches!(node.standard_op(), "Shape" | "Size") {
        node.for_each_read(&mut |id| operands.push(id));
    }
    operands
}

/// The inputs, and every tensor whose values change with theirs.
pub fn computed_from_inputs(graph: &Graph) -> FxHashSet<ValueId> {
    let mut computed: FxHashSet<_> = graph.fed_inputs().collect();
    for node in &graph.body.nodes {
        if operands(node).iter().any(|id| computed.contains(id)) {
            computed.extend(&node.outputs);
        }
    }
    computed
}

pub fn producer(graph: &Graph, tensor: ValueId) -> Option<&Node> {
    graph.body.nodes.iter().rfind(|node| node.outputs.contains(&tensor))
}

/// The nodes that a tensor's values depend on, in order.
fn nodes_before(graph: &Graph, tensor: ValueId) -> Vec<&Node> {
    let mut needed = FxHashSet::from_iter([tensor]);
    let mut nodes = Vec::new();
    for node in graph.body.nodes.iter().rev() {
        if node.outputs.iter().any(|id| needed.contains(id)) {
            needed.extend(operands(node));
            nodes.push(node);
        }
    }
    nodes.reverse();
    nodes
}

pub fn follows_suppression(graph: &Graph, tensor: ValueId) -> bool {
    nodes_before(graph, tensor).iter().any(|node| node.standard_op() == "NonMaxSuppression")
}

/// The last tensors on the way to `output` of which nothing has been sorted or picked yet: a detector's scores and
/// boxes. They come in the order in which they are read, by which two forms of one model can be matched.
pub fn before_selection(graph: &Graph, output: ValueId) -> Vec<ValueId> {
    let computed = computed_from_inputs(graph);
    let mut selected = FxHashSet::<ValueId>::default();
    let mut candidates = Vec::new();
    for node in nodes_before(graph, output) {
        let mut operands = operands(node);
        operands.retain(|id| computed.contains(id));
        let selects = matches!(node.standard_op(), "TopK" | "NonMaxSuppression" | "NonZero" | "ArgMax");
        if !selects && !operands.iter().any(|id| selected.contains(id)) {
            continue;
        }
        selected.extend(&node.outputs);
        for id in operands {
            if !selected.contains(&id) && graph.values[id].dtype == DType::FLOAT && !candidates.contains(&id) {
                candidates.push(id);
            }
        }
    }
    candidates
}

/// What goes into the activation that gives `output`, if that is one that flattens everything negative.
pub fn before_activation(graph: &Graph, output: ValueId) -> Vec<ValueId> {
    let flattens = |node: &&Node| matches!(node.standard_op(), "Sigmoid" | "HardSigmoid" | "Relu" | "Softplus");
    let operand = producer(graph, output).filter(flattens).map(|node| node.input(0));
    operand.into_iter().filter(|&id| graph.values[id].dtype == DType::FLOAT).collect()
}

/// The end of the steps that only shift, scale and reorder an input, such as the subtraction of a mean.
pub fn after_normalisation(graph: &Graph, input: ValueId) -> ValueId {
    let computed = computed_from_inputs(graph);
    let mut first_readers = FxHashMap::default();
    for node in &graph.body.nodes {
        for id in operands(node) {
            first_readers.entry(id).or_insert(node);
        }
    }
    let normalises = |node: &Node| {
        let varying = node.inputs.iter().filter(|id| computed.contains(id)).count();
        match node.standard_op() {
            "Add" | "Sub" | "Mul" => varying == 1,
            "Div" | "BatchNormalization" | "Cast" | "Identity" | "Transpose" | "Reshape" | "Gather" => {
                varying == 1 && computed.contains(&node.input(0))
            }
            _ => false,
        }
    };
    let mut end = input;
    while let Some(node) = first_readers.get(&end).filter(|node| normalises(node)) {
        end = node.output(0);
    }
    end
}
