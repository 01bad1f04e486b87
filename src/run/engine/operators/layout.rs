//! The operators that move floats about. Most give a view, and copy nothing.

use caffe2onnx_kernels::{self as kernels, Array};

use super::Call;
use super::call::{from_front, to_sizes};
use crate::graph::infer::{slice_bounds, slice_extent};
use crate::run::engine::tensor::Tensor;

pub fn concat(call: &Call) -> Option<Array> {
    let parts: Vec<Array> = (0..call.node.inputs.len()).map(|index| call.floats(index)).collect::<Option<_>>()?;
    kernels::concat(&parts, call.axis(parts.first()?, 1)?)
}

pub fn split(call: &Call) -> Option<Vec<Tensor>> {
    let x = call.floats(0)?;
    let axis = call.axis(&x, 0)?;
    let mut parts = Vec::new();
    let mut start = 0;
    for index in 0..call.node.outputs.len() {
        let size = *call.output_shape(index)?.get(axis)?;
        parts.push(Tensor::Floats(x.sliced(axis, start, size, 1)?));
        start += size;
    }
    Some(parts)
}

pub fn slice(call: &Call) -> Option<Array> {
    let mut x = call.floats(0)?;
    for (axis, start, end, step) in slice_bounds(&call.site()?).ok()? {
        let (start, count) = slice_extent(x.shape()[axis] as i64, start.known()?, end.known()?, step);
        x = if step > 0 {
            x.sliced(axis, start as usize, count as usize, step as usize)?
        } else {
            kernels::take(&x, axis, &(0..count).map(|index| (start + index * step) as usize).collect::<Vec<_>>())?
        };
    }
    Some(x)
}

pub fn gather(call: &Call) -> Option<Array> {
    let x = call.floats(0)?;
    let axis = call.axis(&x, 0)?;
    let indices = call.tensor(1)?;
    let positions = indices.integers()?.into_iter().map(|index| from_front(index, x.shape()[axis]));
    let picked = match positions.collect::<Option<Vec<_>>>()?[..] {
        [position] => x.sliced(axis, position, 1, 1)?,
        ref positions => kernels::take(&x, axis, positions)?,
    };
    picked.reshaped(&[&x.shape()[..axis], indices.shape(), &x.shape()[axis + 1..]].concat())
}

pub fn pad(call: &Call) -> Option<Array> {
    if call.node.text("mode").is_some_and(|mode| mode != "constant") || call.has_input(3) {
        return None;
    }
    let pads = to_sizes(&call.tensor(1)?.integers()?)?;
    let (before, after) = pads.split_at(pads.len() / 2);
    kernels::pad(&call.floats(0)?, before, after, call.scalar_or(2, 0.0)?)
}
