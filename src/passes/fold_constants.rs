//! A node whose result follows from constants and fixed shapes becomes an initializer.

use super::Edit;
use crate::Result;
use crate::graph::infer::{Site, annotate};
use crate::graph::{Value, fold};

/// The most elements that a fold computes or adds to the file. Weights stay on disk, and `Expand` stays a node.
const LIMIT: i64 = 1 << 14;

pub fn run(edit: &mut Edit) -> Result<()> {
    let opset = edit.g.opset();
    for index in 0..edit.body.nodes.len() {
        let (node, id) = (edit.node(index), edit.node(index).output(0));
        let is_folded = edit.g.edit(|values, _| {
            if edit.changes > 0 && node.is_from_file {
                annotate(node, values, opset);
            }
            let Some(tensor) = fold(Site { node, values, opset }, LIMIT) else { return false };
            let would_copy_weight = tensor.count() > LIMIT && edit.only_reader(node.input(0)).is_none();
            if would_copy_weight || edit.is_output(id) || edit.is_unread(id) {
                return false;
            }
            values[id] = Value { is_named: values[id].is_named, ..Value::from_tensor(values[id].name.clone(), tensor) };
            true
        });
        if is_folded {
            edit.body.initializers.push(id);
            edit.remove(index);
            edit.changes += 1;
        }
    }
    Ok(())
}
