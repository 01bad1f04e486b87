//! A rewritten graph against the graph as it was, at their outputs.

use super::inputs::{Inputs, slots};
use super::judge::{Judge, Pair, Side, TOLERANCE, TOLERANCE_OF_FLOAT16};
use super::probe::evaluate;
use crate::Result;
use crate::graph::{Attr, DType, Graph, Node, Values};
use crate::run::{Feed, ImageFormat, Reference, Verification, load_feeds};

pub fn compare_with_original(
    rewritten: &Graph,
    original: &Graph,
    feeds: &[Feed],
    tolerance: Option<f64>,
) -> Result<Verification> {
    let rewritten = made_repeatable(rewritten);
    let original = made_repeatable(original);
    let fed = load_feeds(feeds, &slots(&original), ImageFormat { is_rgb: true, is_channels_last: false })?;
    let (arrays, wanted) = Inputs::new(&original, fed, &[])?.run_reference(&original)?;
    let got = evaluate(&rewritten, &rewritten.body.outputs, &arrays)?;
    ensure!(got.len() == wanted.len(), "the rewrite has changed the number of outputs");

    let names = original.body.outputs.iter().map(|&id| original.values[id].name.clone());
    let sides = Side::of_outputs(&rewritten, got).zip(Side::of_outputs(&original, wanted));
    let pairs = names.zip(sides).map(|(name, (got, wanted))| Pair {
        name,
        layer: None,
        is_output: true,
        holds_detections: false,
        got,
        wanted,
    });
    let tolerance = tolerance.unwrap_or(if computes_in_float16(&original) { TOLERANCE_OF_FLOAT16 } else { TOLERANCE });
    let judge = Judge { graph: &rewritten, reference_graph: Some(&original), inputs: &arrays, tolerance };
    judge.verdict(Reference::Original, pairs)
}

fn computes_in_float16(graph: &Graph) -> bool {
    let computing = graph.body.nodes.iter().filter(|node| !matches!(node.standard_op(), "Cast" | "Constant"));
    computing.flat_map(|node| &node.outputs).any(|&id| graph.values[id].dtype == DType::FLOAT16)
}

/// A copy whose random operators give the same values on every run.
fn made_repeatable(graph: &Graph) -> Graph {
    let mut copy = graph.clone();
    copy.body.walk_mut(&mut |body| body.nodes.iter_mut().for_each(|node| make_repeatable(node, &graph.values)));
    copy
}

fn make_repeatable(node: &mut Node, values: &Values) {
    match node.standard_op() {
        // One seed serves all, since passes change the names and places by which nodes could be told apart.
        "RandomNormal" | "RandomUniform" | "Multinomial" => node.set("seed", Attr::Float(1.0)),
        // The engine cannot draw the rest, so a function of the operand with the same type and shape stands in.
        "Dropout" => node.inputs.truncate(1),
        "RandomNormalLike" | "RandomUniformLike" | "Bernoulli" => {
            let other_type = node.int("dtype").filter(|&dtype| dtype != i64::from(values[node.input(0)].dtype.0));
            node.attributes.clear();
            match other_type {
                Some(dtype) => {
                    node.op = "Cast".into();
                    node.set("to", Attr::Int(dtype));
                }
                None => node.op = "Sigmoid".into(),
            }
        }
        _ => {}
    }
}
