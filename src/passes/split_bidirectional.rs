//! A backward recurrence is a forward one on the reversed sequence, with its output reversed again.

use rustc_hash::FxHashMap;

use super::Edit;
use crate::Result;
use crate::graph::{Attr, Node, ValueId, Var};

const LENGTHS: usize = 4;
/// The inputs whose first axis is the direction: W, R, B, initial_h, initial_c and P.
const PER_DIRECTION: [usize; 6] = [1, 2, 3, 5, 6, 7];
const TAKE_ALPHA: [&str; 6] = ["affine", "elu", "hardsigmoid", "leakyrelu", "scaledtanh", "thresholdedrelu"];
const TAKE_BETA: [&str; 3] = ["affine", "hardsigmoid", "scaledtanh"];

pub fn run(edit: &mut Edit) -> Result<()> {
    // Nodes that share weights share their halves.
    let (g, mut halves) = (edit.g, FxHashMap::default());
    for index in edit.find(&["GRU", "LSTM", "RNN"]) {
        let node = edit.node(index).clone();
        let is_bidirectional = node.text("direction") == Some("bidirectional");
        if !is_bidirectional && node.text("direction") != Some("reverse") {
            continue;
        }
        if g.opset() < 10 || node.int("layout").is_some_and(|layout| layout != 0) {
            edit.skip(index, "it needs layout 0, and opset 10 or later");
            continue;
        }
        if node.outputs.iter().all(|&id| id == ValueId::ABSENT) || node.inputs.len() < 3 {
            continue;
        }
        let mut one_way = |direction: usize| {
            let mut half = node.clone();
            half.attributes.retain(|attribute| attribute.name != "direction");
            if is_bidirectional {
                deal_activations(&mut half, direction);
                for input in PER_DIRECTION.into_iter().filter(|&input| node.input(input) != ValueId::ABSENT) {
                    let whole = g.var(node.input(input));
                    let cut = || whole.slice(0, direction, direction + 1).id;
                    half.inputs[input] = *halves.entry((whole.id, direction)).or_insert_with(cut);
                }
            }
            half
        };
        edit.name_after(index, "/forward");
        let forward = is_bidirectional.then(|| g.push(one_way(0), node.outputs.len()));
        edit.name_after(index, "/backward");
        let backward = run_backward(g.var(node.input(0)), one_way(1));

        edit.name_after(index, "");
        let join = |output: usize| match &forward {
            Some(forward) => g.concat(&[forward[output], backward[output]], usize::from(output == 0)),
            None => backward[output],
        };
        let wanted = (0..node.outputs.len()).filter(|&output| node.outputs[output] != ValueId::ABSENT);
        let outputs: Vec<_> = wanted.map(|output| (node.outputs[output], join(output))).collect();
        edit.replace(index, &outputs);
        edit.changes += 1;
    }
    Ok(())
}

fn run_backward(x: Var, mut node: Node) -> Vec<Var> {
    let g = x.g;
    let lengths =
        (node.input(LENGTHS) != ValueId::ABSENT).then(|| g.var(node.input(LENGTHS)).cast(crate::graph::DType::INT64));
    node.inputs[0] = lengths.map_or_else(|| x.reverse(0), |lengths| x.reverse_sequences(lengths)).id;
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
        node.attributes.retain(|attribute| attribute.name != name);
        if !values.is_empty() {
            node.set(name, Attr::Floats(values));
        }
    }
}
