//! ncnn (pnnx 20261020) takes a MaxPool's uneven pads as a sign to round up, and mostly applies them as well, which
//! gives too many windows. Where it would, the padding comes from a Pad. That costs ONNX Runtime a copy of the map.

use super::pooling::padded_pooling;
use super::replace;
use crate::Result;
use crate::graph::{Dim, Pool, Var, Window};
use crate::passes::edit::Edit;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["MaxPool"]) {
        let Some((x, window)) = padded_pooling(edit, index) else { continue };
        if window.pad_before != window.pad_after && is_misread(x, &window) {
            edit.name_after(index, "");
            let (padded, unpadded) = x.padded_for(&window, f32::MIN);
            replace(edit, index, padded.pool(Pool::Max, &unpadded));
        }
    }
    Ok(())
}

fn is_misread(x: Var, window: &Window) -> bool {
    if window.pad_before.iter().any(|&pad| pad > 0) {
        return true;
    }
    let Some(sizes) = Dim::all_known(&x.shape()[2..]) else { return false };
    // The padding that no window reaches.
    let spare = |axis: usize| {
        sizes[axis].saturating_add(window.pad_after[axis] - window.extent(axis)).rem_euclid(window.stride[axis])
    };
    let rounding_changes_nothing = (0..sizes.len()).all(|axis| spare(axis) == 0);
    // These are the pads with which PyTorch once exported rounding up, and pnnx drops them.
    let pads_are_dropped =
        (0..sizes.len()).all(|axis| spare(axis) == 1 && window.pad_after[axis] == window.stride[axis] - 1);
    !rounding_changes_nothing && !pads_are_dropped
}
