//! From opset 13 on, OpenCV 4.5 and 4.6 split evenly whatever the sizes say, so an uneven Split becomes Slices.

use super::{ask, data_input};
use crate::Result;
use crate::graph::{Dim, ValueId};
use crate::passes::edit::Edit;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["Split"]) {
        let Some(x) = data_input(edit, index) else { continue };
        let Some((axis, sizes)) = uneven_parts(edit, index) else { continue };
        edit.name_after(index, "");
        let mut outputs = Vec::new();
        let mut start = 0;
        for (&output, size) in edit.node(index).outputs.iter().zip(sizes) {
            if output != ValueId::ABSENT {
                outputs.push((output, x.slice(axis, start, start + size)));
            }
            start += size;
        }
        edit.replace(index, &outputs);
        edit.count_change();
    }
    Ok(())
}

/// The axis and the sizes.
fn uneven_parts(edit: &Edit, index: usize) -> Option<(usize, Vec<i64>)> {
    ask(edit, index, |site| {
        let axis = site.axis(0).ok()?;
        let sizes = Dim::all_known(&site.argument("split", 1).ok()??)?;
        let total = sizes.iter().try_fold(0_i64, |total, &size| total.checked_add(size))?;
        let fills_axis = !site.input(0).shape.as_ref()?[axis].differs_from(&total.into());
        let is_sound = fills_axis && sizes.len() == site.node.outputs.len() && sizes.iter().all(|&size| size > 0);
        let is_uneven = sizes.iter().any(|&size| size != sizes[0]);
        (is_sound && is_uneven).then_some((axis, sizes))
    })
}
