//! Removes nodes whose output is their first input, and lets the last of a chain of reshapes read the first's input.

use rustc_hash::FxHashMap;

use super::Edit;
use crate::Result;
use crate::graph::infer::{Site, slice_bounds};
use crate::graph::{DType, Dim, ValueId};

const RESHAPES: [&str; 4] = ["Reshape", "Flatten", "Squeeze", "Unsqueeze"];

pub fn run(edit: &mut Edit) -> Result<()> {
    // Moving an output's name to an earlier node could clash with a name inside a subgraph.
    let may_move_names = edit.body.nodes.iter().all(|node| node.subgraphs().next().is_none() || !node.is_from_file);
    // What each removed output stands for, and the graph output that a value is to become.
    let (mut sources, mut promoted) = (FxHashMap::<ValueId, ValueId>::default(), FxHashMap::default());
    for index in 0..edit.body.nodes.len() {
        let resolve = |id| sources.get(&id).copied().unwrap_or(id);
        shorten_reshapes(edit, index, resolve);
        let (source, output) = (resolve(edit.node(index).input(0)), edit.node(index).output(0));
        if source == ValueId::ABSENT || output == ValueId::ABSENT || !changes_nothing(edit, index) {
            continue;
        }
        if edit.is_output(output) {
            let is_free = edit.producer(source).is_some() && !edit.is_output(source) && !promoted.contains_key(&source);
            if !(may_move_names && is_free) {
                continue;
            }
            promoted.insert(source, output);
        } else {
            // An in-place Dropout has the blob's name, which the layer before it should then carry.
            edit.g.edit(|values, _| {
                if values[output].is_named && !values[source].is_named && edit.producer(source).is_some() {
                    (values[source].name, values[source].is_named) = (values[output].name.clone(), true);
                }
            });
        }
        sources.insert(output, source);
        edit.remove(index);
        edit.changes += 1;
    }
    if !sources.is_empty() {
        edit.body.rename(&|id| {
            let source = sources.get(&id).copied().unwrap_or(id);
            promoted.get(&source).copied().unwrap_or(source)
        });
    }
    Ok(())
}

fn shorten_reshapes(edit: &mut Edit, index: usize, resolve: impl Fn(ValueId) -> ValueId) {
    let (g, node) = (edit.g, edit.node(index));
    if !RESHAPES.contains(&node.standard_op()) || g.opset() < 5 || edit.is_unread(node.output(0)) {
        return;
    }
    let Some(earlier) =
        edit.producer(resolve(node.input(0))).filter(|earlier| RESHAPES.contains(&earlier.standard_op()))
    else {
        return;
    };
    // In a target, 0 would mean "copy".
    let shape =
        g.var(node.output(0)).value().shape.as_deref().and_then(Dim::all_known).filter(|shape| !shape.contains(&0));
    let (Some(shape), start) = (shape, earlier.input(0)) else { return };
    edit.name_after(index, "");
    edit.redirect(index, 0, g.var(start));
    edit.redirect(index, 1, g.integers(&shape));
    let node = &mut edit.body.nodes[index];
    (node.op, node.attributes) = ("Reshape".into(), Vec::new());
    edit.changes += 1;
}

fn changes_nothing(edit: &Edit, index: usize) -> bool {
    let (node, values) = (edit.node(index), edit.g.values());
    let site = Site { node, values: &values, opset: edit.g.opset() };
    let (input, output) = (site.input(0), &values[node.output(0)]);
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
        "Slice" => keeps_shape() && slice_bounds(&site).is_ok_and(|cuts| cuts.iter().all(|cut| cut.3 == 1)),
        "Pad" => site.argument("pads", 1).is_ok_and(|pads| pads.is_some_and(|pads| pads.iter().all(|size| *size == 0))),
        "Add" | "Sub" => operand_is(0) && keeps_shape(),
        "Mul" | "Div" => operand_is(1) && keeps_shape(),
        _ => false,
    }
}
