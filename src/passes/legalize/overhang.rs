//! ncnn (pnnx 20261020) refuses an average with uneven pads, and RKNN runs one that leaves its padding out on the CPU.
//!
//! It becomes the mean of all the window's taps, times `taps / taps inside the input`. That map of factors holds at
//! one size only. It spans all channels, since OpenCV 4 mishandles one that is broadcast over them.

use super::pooling::{counts_padding, padded_pooling};
use super::replace;
use crate::Result;
use crate::files::Data;
use crate::graph::{DType, Dim, Pool, Tensor, Var, Window};
use crate::passes::edit::Edit;

const MAX_FACTORS: i64 = 1 << 24;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["AveragePool"]) {
        let Some((x, window)) = padded_pooling(edit, index) else { continue };
        if counts_padding(edit.node(index)) || window.is_dilated() {
            continue;
        }
        edit.name_after(index, "");
        match with_factors(x, window) {
            Some(y) => replace(edit, index, y),
            None => edit.skip(index, "it needs a map of a fixed and moderate size"),
        }
    }
    Ok(())
}

fn with_factors(x: Var<'_>, mut window: Window) -> Option<Var<'_>> {
    let sizes = Dim::all_known(&x.shape()[1..])?;
    let channels = sizes[0];
    let mut dims = vec![1, channels];
    let mut plane = vec![1.0];
    for (axis, &size) in sizes[1..].iter().enumerate() {
        let kernel = window.kernel[axis];
        let stride = window.stride[axis];
        let before = window.pad_before[axis];
        let room = size.checked_add(before + window.pad_after[axis] - kernel)?;
        let count = room / stride + 1;
        let total = count.saturating_mul(channels).saturating_mul(plane.len() as i64);
        if room < 0 || !(1..=MAX_FACTORS).contains(&total) || before.max(window.pad_after[axis]) >= kernel {
            return None;
        }
        // No window reaches the rest of the padding.
        window.pad_after[axis] = (window.pad_after[axis] - room % stride).max(0);

        let starts = (0..count).map(|at| at * stride - before);
        let inside = starts.map(|start| (start + kernel).min(size) - start.max(0));
        let factors: Vec<f32> = inside.map(|inside| kernel as f32 / inside as f32).collect();
        plane = plane.iter().flat_map(|outer| factors.iter().map(move |inner| outer * inner)).collect();
        dims.push(count);
    }

    let (padded, unpadded) = x.padded_for(&window, 0.0);
    let mean = padded.pool(Pool::AverageWithPadding, &unpadded);
    if plane.iter().all(|&factor| factor == 1.0) {
        return Some(mean);
    }
    let map = Data::joined(vec![Data::from_floats(&plane); channels as usize]);
    Some(mean * x.g.named_constant("factors", Tensor::new(DType::FLOAT, dims, map)))
}
