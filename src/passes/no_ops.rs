//! Removes nodes whose output is their first input, and lets the last of a chain of reshapes read the first's input.

use rustc_hash::FxHashMap;

use super::edit::Edit;
use crate::Result;
use crate::graph::infer::{Site, slice_bounds};
use crate::graph::{DType, Dim, ValueId};

const RESHAPES: [&str; 4] = ["Reshape", "Flatten", "Squeeze", "Unsqueeze"];

pub fn run(edit: &mut Edit) -> Result<()> {
    // For the output of each reshape, the value at the start of its chain.
    let mut origins = FxHashMap::default();
    for index in edit.nodes() {
        if RESHAPES.contains(&edit.node(index).standard_op()) {
            shorten_chain(edit, index, &mut origins);
        }
        if changes_nothing(edit, index) {
            bypass(edit, index);
        }
    }
    Ok(())
}

fn bypass(edit: &mut Edit, index: usize) {
    let source = edit.node(index).input(0);
    let output = edit.node(index).output(0);
    if source == ValueId::ABSENT || output == ValueId::ABSENT {
        return;
    }
    let is_computed_here = edit.producer(source).is_some();
    if edit.is_output(output) {
        // An output keeps its name, and needs a node of its own behind it.
        if !is_computed_here || edit.is_output(source) {
            return;
        }
        edit.remove(index);
        edit.hand_over(source, output);
    } else {
        // An in-place Dropout has the blob's name, which the layer before it should then carry.
        edit.g.edit(|values, _| {
            if edit.is_converted && is_computed_here && values[output].is_named && !values[source].is_named {
                values[source].name = values[output].name.clone();
                values[source].is_named = true;
            }
        });
        edit.remove(index);
        edit.redirect_readers(output, source);
    }
    edit.count_change();
}

fn shorten_chain(edit: &mut Edit, index: usize, origins: &mut FxHashMap<ValueId, ValueId>) {
    let g = edit.g;
    let input = edit.node(index).input(0);
    let output = edit.node(index).output(0);
    let Some(earlier) = edit.producer(input).filter(|earlier| RESHAPES.contains(&earlier.standard_op())) else {
        return;
    };
    // A value that has been handed over to an output is gone, and with it the shortcut.
    let remembered = origins.get(&input).copied().filter(|&origin| !edit.is_unread(origin));
    let origin = remembered.unwrap_or(earlier.input(0));
    origins.insert(output, origin);

    let Some(shape) = g.values()[output].shape.as_deref().and_then(Dim::all_known) else { return };
    // In a target, 0 would mean "copy".
    if g.opset() < 5 || edit.is_unread(output) || shape.contains(&0) {
        return;
    }
    edit.name_after(index, "");
    edit.set_operator(index, "Reshape");
    edit.redirect(index, 0, g.var(origin));
    edit.redirect(index, 1, g.integers(&shape));
    edit.count_change();
}

fn changes_nothing(edit: &Edit, index: usize) -> bool {
    let node = edit.node(index);
    let values = edit.g.values();
    let site = Site { node, values: &values, opset: edit.g.opset() };
    let input = site.input(0);
    let output = &values[node.output(0)];
    let keeps_shape = || input.shape.is_some() && input.shape == output.shape;
    let operand_is = |number: i64| match site.input(1) {
        operand if operand.dtype == DType::FLOAT => operand.scalar() == Some(number as f32),
        operand => operand.integers().is_some_and(|all| all == [number]),
    };
    match node.standard_op() {
        "Identity" => true,
        "Concat" => node.inputs.len() == 1,
        "Cast" => input.dtype != DType::UNKNOWN && input.dtype == output.dtype,
        "Dropout" => {
            let is_inference = !site.has_input(2) || site.input(2).integers() == Some(vec![0]);
            site.opset >= 7 && is_inference && edit.is_unread(node.output(1))
        }
        "Reshape" | "Flatten" | "Expand" | "Tile" => keeps_shape(),
        "Transpose" => node.ints("perm").is_some_and(<[i64]>::is_sorted),
        "Slice" => keeps_shape() && slice_bounds(&site).is_ok_and(|cuts| cuts.iter().all(|&(.., step)| step == 1)),
        "Pad" => site.argument("pads", 1).is_ok_and(|pads| pads.is_some_and(|pads| pads.iter().all(|size| *size == 0))),
        "Add" | "Sub" => operand_is(0) && keeps_shape(),
        "Mul" | "Div" => operand_is(1) && keeps_shape(),
        _ => false,
    }
}
