//! A node whose result follows from constants and fixed shapes becomes an initializer.

use super::edit::Edit;
use crate::Result;
use crate::graph::fold;
use crate::graph::infer::{Site, annotate};

/// The most elements that a fold computes or adds to the file. Weights stay on disk, and `Expand` stays a node.
const LIMIT: i64 = 1 << 14;

pub fn run(edit: &mut Edit) -> Result<()> {
    let g = edit.g;
    let opset = g.opset();
    for index in edit.nodes() {
        let node = edit.node(index);
        let id = node.output(0);
        // A new constant may settle the shapes after it.
        if edit.has_changed() && !edit.is_converted {
            g.edit(|values, _| annotate(node, values, opset));
        }
        if edit.is_output(id) || edit.is_unread(id) {
            continue;
        }
        let Some(tensor) = fold(Site { node, values: &g.values(), opset }, LIMIT) else { continue };
        let would_copy_weight = tensor.count() > LIMIT && edit.only_reader(node.input(0)).is_none();
        if !would_copy_weight {
            g.edit(|values, _| values[id].set_constant(tensor));
            edit.replace_with_initializer(index);
            edit.count_change();
        }
    }
    Ok(())
}
