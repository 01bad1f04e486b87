//! Carries a node from one opset to another, where that changes its form but not its meaning.

use super::infer::{Site, argument_is_input, operator};
use super::{Attr, Builder, Dim, Node};
use crate::Result;

/// The opsets at which an operator changed in a way that is not translated here.
const BREAKS: &[(&str, &[i64])] = &[
    ("Clip", &[11]),
    ("Dropout", &[12]),
    ("Gemm", &[11]),
    ("Pad", &[11]),
    ("Resize", &[11, 13]),
    ("Slice", &[10]),
    ("TopK", &[10]),
];

/// Attributes that came later than their operator, each with its opset and the number that changes nothing.
const ADDED: &[(&str, &str, i64, Option<i64>)] = &[
    ("ArgMax ArgMin", "select_last_index", 12, Some(0)),
    ("AveragePool", "dilations", 19, None),
    ("BatchNormalization", "training_mode", 14, Some(0)),
    ("Cast", "saturate", 19, Some(1)),
    ("GRU LSTM RNN", "layout", 14, Some(0)),
    ("Reshape", "allowzero", 14, Some(0)),
    ("Resize", "antialias", 18, Some(0)),
    ("Resize", "axes", 18, None),
    ("Resize", "keep_aspect_ratio_policy", 18, None),
    ("ScatterElements ScatterND", "reduction", 16, None),
    ("Shape", "start", 15, Some(0)),
    ("Shape", "end", 15, None),
];

/// Rewrites `node`, which is of opset `from`, for the builder's opset.
pub fn adapt(node: &mut Node, from: i64, g: &Builder) -> Result<()> {
    let (op, to) = (node.op.to_string(), g.opset());
    if from == to || op == "Constant" {
        return Ok(());
    }
    let refusal = || {
        error!("its {op} is of opset {from}, and cannot be carried over to opset {to}")
            .remedy(format!("export it with opset {to}, or convert with --opset {from}"))
    };
    let crosses = |version: &i64| (from < *version) != (to < *version);
    let is_broken = BREAKS.iter().any(|(name, versions)| *name == op && versions.iter().any(crosses));
    let has_new_input = op == "Pad" && node.inputs.len() > 3 && to < 18;
    if from < 9 || is_broken || has_new_input || operator(&op).is_none_or(|operator| operator.since > to) {
        return Err(refusal());
    }
    for (_, name, _, neutral) in ADDED.iter().filter(|row| row.2 > to && row.0.split(' ').any(|name| name == op)) {
        if node.attr(name).is_some() && (neutral.is_none() || node.int(name) != *neutral) {
            return Err(refusal());
        }
        node.attributes.retain(|attribute| attribute.name != *name);
    }
    if op.ends_with("max") && crosses(&13) {
        // The two definitions agree on the last axis.
        let values = g.values();
        let site = Site { node, values: &values, opset: from };
        let axis = site.axis(if from < 13 { 1 } else { -1 }).map_err(|_| refusal())?;
        site.input(0).shape.as_ref().filter(|shape| shape.len() == axis + 1).ok_or_else(refusal)?;
        node.set("axis", Attr::Int(-1));
    }
    if let Some((name, is_input)) = argument_is_input(&op, to) {
        let list = Site { node, values: &g.values(), opset: from }.argument(name, 1).map_err(|_| refusal())?;
        let list = list.map(|list| Dim::all_known(&list).ok_or_else(refusal)).transpose()?;
        if list.is_none() && node.int("noop_with_empty_axes") == Some(1) {
            return Err(refusal());
        }
        node.inputs.truncate(1);
        node.attributes.retain(|attribute| ![name, "noop_with_empty_axes", "num_outputs"].contains(&&*attribute.name));
        match list {
            Some(list) if is_input => node.inputs.push(g.integers(&list).id),
            Some(list) => node.set(name, Attr::Ints(list)),
            None if op == "Split" && to >= 18 => node.set("num_outputs", Attr::Int(node.outputs.len() as i64)),
            None => {}
        }
    }
    Ok(())
}
