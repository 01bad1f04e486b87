//! A backward recurrence is a forward one on the reversed sequence, with its output reversed again.

use rustc_hash::FxHashMap;

use super::edit::Edit;
use crate::Result;
use crate::graph::{Attr, Builder, DType, Node, ValueId, Var};

const LENGTHS: usize = 4;
/// The inputs whose first axis is the direction: W, R, B, initial_h, initial_c and P.
const PER_DIRECTION: [usize; 6] = [1, 2, 3, 5, 6, 7];
const TAKE_ALPHA: [&str; 6] = ["affine", "elu", "hardsigmoid", "leakyrelu", "scaledtanh", "thresholdedrelu"];
const TAKE_BETA: [&str; 3] = ["affine", "hardsigmoid", "scaledtanh"];

/// The halves that have been cut, by value and direction. Nodes that share weights share them.
type Halves = FxHashMap<(ValueId, usize), ValueId>;

pub fn run(edit: &mut Edit) -> Result<()> {
    let mut halves = Halves::default();
    for index in edit.find(&["GRU", "LSTM", "RNN"]) {
        let node = edit.node(index);
        let runs_backward = matches!(node.text("direction"), Some("bidirectional" | "reverse"));
        let has_output = node.outputs.iter().any(|&id| id != ValueId::ABSENT);
        if !runs_backward || !has_output || node.inputs.len() < 3 {
            continue;
        }
        if edit.g.opset() < 10 || node.int("layout").is_some_and(|layout| layout != 0) {
            edit.skip(index, "it needs layout 0, and opset 10 or later");
            continue;
        }
        split(edit, index, &mut halves);
        edit.count_change();
    }
    Ok(())
}

fn split(edit: &mut Edit, index: usize, halves: &mut Halves) {
    let g = edit.g;
    let node = edit.node(index);
    let mut forward = None;
    if is_bidirectional(node) {
        edit.name_after(index, "/forward");
        forward = Some(g.push(one_way(g, node, 0, halves), node.outputs.len()));
    }
    edit.name_after(index, "/backward");
    let backward = run_backward(g.var(node.input(0)), one_way(g, node, 1, halves));

    edit.name_after(index, "");
    let mut outputs = Vec::new();
    for (at, &id) in node.outputs.iter().enumerate().filter(|(_, id)| **id != ValueId::ABSENT) {
        let direction_axis = if at == 0 { 1 } else { 0 };
        let joined = match &forward {
            Some(forward) => g.concat(&[forward[at], backward[at]], direction_axis),
            None => backward[at],
        };
        outputs.push((id, joined));
    }
    edit.replace(index, &outputs);
}

fn is_bidirectional(node: &Node) -> bool {
    node.text("direction") == Some("bidirectional")
}

/// A forward node with the weights, states and activations of one direction.
fn one_way(g: &Builder, node: &Node, direction: usize, halves: &mut Halves) -> Node {
    let mut half = node.clone();
    half.unset("direction");
    if is_bidirectional(node) {
        deal_activations(&mut half, direction);
        for input in PER_DIRECTION.into_iter().filter(|&input| node.input(input) != ValueId::ABSENT) {
            let whole = g.var(node.input(input));
            let cut = || whole.slice(0, direction, direction + 1).id;
            half.inputs[input] = *halves.entry((whole.id, direction)).or_insert_with(cut);
        }
    }
    half
}

fn run_backward(x: Var, mut node: Node) -> Vec<Var> {
    let g = x.g;
    let lengths = match node.input(LENGTHS) {
        ValueId::ABSENT => None,
        lengths => Some(g.var(lengths).cast(DType::INT64)),
    };
    node.inputs[0] = match lengths {
        Some(lengths) => x.reverse_sequences(lengths).id,
        None => x.reverse(0).id,
    };
    let count = node.outputs.len();
    let mut outputs = g.push(node, count);
    outputs[0] = match lengths {
        // Y is (time, direction, batch, hidden), and ReverseSequence wants time and batch first.
        Some(lengths) => outputs[0].transpose(&[0, 2, 1, 3]).reverse_sequences(lengths).transpose(&[0, 2, 1, 3]),
        None => outputs[0].reverse(0),
    };
    outputs
}

/// Keeps one direction's activations. The alphas and betas go, in order, to the activations that take one.
fn deal_activations(node: &mut Node, direction: usize) {
    let Some(Attr::Texts(all)) = node.attr("activations").cloned() else { return };
    let (earlier, later) = all.split_at(direction * (all.len() / 2));
    let own = &later[..all.len() / 2];
    node.set("activations", Attr::Texts(own.to_vec()));
    for (name, takers) in [("activation_alpha", &TAKE_ALPHA[..]), ("activation_beta", &TAKE_BETA[..])] {
        let Some(Attr::Floats(values)) = node.attr(name).cloned() else { continue };
        let taken = |names: &[String]| names.iter().filter(|name| takers.contains(&&*name.to_lowercase())).count();
        let values: Vec<f32> = values.into_iter().skip(taken(earlier)).take(taken(own)).collect();
        node.unset(name);
        if !values.is_empty() {
            node.set(name, Attr::Floats(values));
        }
    }
}
