//! Makes a model fail at another size than its own, if it would be wrong there.
//!
//! OpenCV 5 ignores the shape that a model declares. Most graphs are right at any size, and stay as they are. One
//! that holds its sizes in constants, such as a Crop's ends or a detector's priors, gets a Reshape that changes
//! nothing for each spatial axis of its inputs. A single Reshape would pass any input of the same area.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Layout;
use crate::graph::infer::{Operator, Site};
use crate::graph::{DType, Graph, Node, Tensor, Value, ValueId, Values};

/// The axes of a Caffe blob before the spatial ones.
const BATCH_AND_CHANNELS: usize = 2;
/// An input of fewer axes is a vector or a sequence, which nobody resizes by mistake.
const IMAGE_RANK: usize = 4;

/// Whether a node spells a size that comes from the inputs' height or width, or an output was computed from them.
pub fn spells_sizes(graph: &Graph) -> bool {
    let mut varies = vec![false; graph.values.len()];
    let mut is_fed = varies.clone();
    for id in graph.fed_inputs() {
        varies[id.index()] = rank(graph, id) >= IMAGE_RANK;
        is_fed[id.index()] = true;
    }
    for node in &graph.body.nodes {
        let reads_map = node.inputs.iter().any(|id| varies[id.index()]);
        let site = Site { node, values: &graph.values, opset: graph.opset };
        if reads_map && !holds_at_any_size(site, &varies) {
            return true;
        }
        let ends_map = matches!(&*node.op, "GlobalAveragePool" | "GlobalMaxPool" | "Gemm");
        let reads_fed = node.inputs.iter().any(|id| is_fed[id.index()]);
        for id in node.outputs.iter().filter(|&&id| id != ValueId::ABSENT) {
            varies[id.index()] = reads_map && !ends_map;
            is_fed[id.index()] = reads_fed;
        }
    }
    graph.body.outputs.iter().any(|id| !is_fed[id.index()])
}

fn rank(graph: &Graph, id: ValueId) -> usize {
    graph.values[id].shape.as_ref().map_or(0, Vec::len)
}

/// Whether a node that reads a map is right, or fails, at every size of that map.
fn holds_at_any_size(site: Site, varies: &[bool]) -> bool {
    let node = site.node;
    let rank = site.input(0).shape.as_ref().map_or(0, Vec::len);
    let is_before_space = |axis: usize| axis < BATCH_AND_CHANNELS && rank > BATCH_AND_CHANNELS;
    match &*node.op {
        "Conv" | "ConvTranspose" | "MaxPool" | "AveragePool" | "GlobalAveragePool" | "GlobalMaxPool" | "Pad" => true,
        "BatchNormalization" | "InstanceNormalization" | "LRN" | "Softmax" | "ArgMax" | "Gemm" => true,
        "Flatten" | "Transpose" | "Squeeze" | "Unsqueeze" | "DepthToSpace" | "SpaceToDepth" => true,
        "Concat" => node.inputs.iter().all(|id| varies[id.index()]),
        "Split" | "Gather" => site.axis(0).is_ok_and(is_before_space),
        "Slice" => site.axes(3, rank).is_ok_and(|axes| axes.into_iter().flatten().all(is_before_space)),
        // Its fourth input is the sizes, which stand in place of scales.
        "Resize" => !site.has_input(3),
        // It takes a position apart by a size.
        "Mod" => false,
        op if op.starts_with("Reduce") => true,
        op if Operator::is_elementwise(op) => {
            let mut fixed = node.inputs.iter().filter(|id| !varies[id.index()]);
            fixed.all(|&id| !spans_space(&site.values[id], &site.values[node.output(0)]))
        }
        _ => false,
    }
}

/// Whether an operand, once broadcast to `result`, has values of its own along a spatial axis.
fn spans_space(operand: &Value, result: &Value) -> bool {
    let spatial_axes = result.shape.as_ref().map_or(0, Vec::len).saturating_sub(BATCH_AND_CHANNELS);
    operand.shape.iter().flatten().rev().take(spatial_axes).any(|size| *size != 1)
}

/// Puts the checks in front of the graph. An input that only gave its size to priors gets them too: nothing reads
/// their result, but OpenCV runs them.
pub fn guard_inputs(graph: &mut Graph, layout: Layout) {
    let first_axis = if layout == Layout::Nhwc { 1 } else { BATCH_AND_CHANNELS };
    let reshapes = graph.body.nodes.iter().filter(|node| node.op == "Reshape");
    let reshaped: FxHashSet<ValueId> = reshapes.map(|node| node.input(0)).collect();
    let images: Vec<_> = graph.fed_inputs().filter(|&id| rank(graph, id) >= IMAGE_RANK).collect();

    let mut checks = Vec::new();
    let mut checked = FxHashMap::default();
    for input in images {
        let mut latest = input;
        for axis in first_axis..rank(graph, input) {
            if let Some(check) = check_axis(&mut graph.values, input, latest, axis) {
                latest = check.output(0);
                checks.push(check);
            }
        }
        // OpenCV would merge the checks into a Reshape that came straight after them.
        if latest != input && reshaped.contains(&input) {
            let name = format!("{}/size_must_be_right", graph.values[input].name);
            let copy = passing_on(&mut graph.values, name, "Identity", vec![latest]);
            latest = copy.output(0);
            checks.push(copy);
        }
        checked.insert(input, latest);
    }
    for id in graph.body.nodes.iter_mut().flat_map(|node| &mut node.inputs) {
        *id = checked.get(id).copied().unwrap_or(*id);
    }
    graph.body.nodes.splice(..0, checks);
}

/// A node that passes `x` on if that axis has the size that `input` declares. `None` if the axis is dynamic.
fn check_axis(values: &mut Values, input: ValueId, x: ValueId, axis: usize) -> Option<Node> {
    let shape = values[input].shape.clone()?;
    let size = shape[axis].known().filter(|&size| size > 0)?;
    let name = format!("{}/axis_{axis}_must_be_{size}", values[input].name);

    // A 0 copies the size of `x`.
    let mut target = vec![0; shape.len()];
    target[axis] = size;
    let target = Tensor::from_integers(DType::INT64, vec![shape.len() as i64], &target);
    let target = values.add(Value::from_tensor(format!("{name}/shape"), target));
    Some(passing_on(values, name, "Reshape", vec![x, target]))
}

/// A node whose result is its first input.
fn passing_on(values: &mut Values, name: String, op: &'static str, inputs: Vec<ValueId>) -> Node {
    let x = &values[inputs[0]];
    let same = Value { name: name.clone(), dtype: x.dtype, shape: x.shape.clone(), ..Value::default() };
    Node { name, op: op.into(), inputs, outputs: vec![values.add(same)], ..Node::default() }
}
