//! OpenCV 4 ignores a ConvTranspose's dilation, and TensorRT-RTX 1.7 refuses one together with a stride.
//! The kernel is filled out with zeros instead.

use super::data_input;
use crate::Result;
use crate::files::Data;
use crate::graph::{Attr, Tensor};
use crate::passes::edit::Edit;

/// The new kernel is held in memory.
const MAX_ELEMENTS: i64 = 1 << 22;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["ConvTranspose"]) {
        let node = edit.node(index);
        let dilations = node.ints("dilations").unwrap_or_default().to_vec();
        if dilations.iter().all(|&dilation| dilation == 1) || data_input(edit, index).is_none() {
            continue;
        }
        let Some(weight) = edit.g.var(node.input(1)).constant() else { continue };
        let Some(dims) = spread_dims(&weight.dims, &dilations) else {
            edit.skip(index, "its kernel would be too large");
            continue;
        };
        let kernel = dims[2..].to_vec();
        edit.name_after(index, "");
        edit.redirect(index, 1, edit.g.named_constant("weight", spread(&weight, dims, &dilations)?));
        edit.set_attribute(index, "dilations", Attr::Ints(vec![1; kernel.len()]));
        edit.set_attribute(index, "kernel_shape", Attr::Ints(kernel));
        edit.count_change();
    }
    Ok(())
}

fn spread_dims(dims: &[i64], dilations: &[i64]) -> Option<Vec<i64>> {
    if dims.len() != dilations.len() + 2 || dims.iter().chain(dilations).any(|&size| size < 1) {
        return None;
    }
    let mut spread = dims.to_vec();
    for (size, &dilation) in spread[2..].iter_mut().zip(dilations) {
        *size = (*size - 1).saturating_mul(dilation).saturating_add(1);
    }
    let count = spread.iter().copied().fold(1, i64::saturating_mul);
    (count <= MAX_ELEMENTS).then_some(spread)
}

fn spread(weight: &Tensor, dims: Vec<i64>, dilations: &[i64]) -> Result<Tensor> {
    let steps = [&[1, 1], dilations].concat();
    // Where each of the old elements goes, over more and more of the axes.
    let mut places = vec![0];
    for (axis, step) in steps.into_iter().enumerate() {
        let size = dims[axis];
        let within = |outer: i64| (0..weight.dims[axis]).map(move |at| outer * size + at * step);
        places = places.into_iter().flat_map(within).collect();
    }
    let mut values = vec![0.0; dims.iter().product::<i64>() as usize];
    for (place, value) in places.into_iter().zip(weight.floats()?) {
        values[place as usize] = value;
    }
    Ok(weight.derived(dims, Data::from_floats(&values)))
}
