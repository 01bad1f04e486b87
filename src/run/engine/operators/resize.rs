//! Nearest and linear resizing, one axis after the other.

use caffe2onnx_kernels::{self as kernels, Array, Binary};

use super::Call;

pub fn resize(call: &Call) -> Option<Array> {
    let node = call.node;
    let has_other_settings =
        ["antialias", "axes", "keep_aspect_ratio_policy"].iter().any(|name| node.attr(name).is_some());
    if call.opset() < 11 || has_other_settings {
        return None;
    }
    let mut x = call.floats(0)?;
    let shape = call.output_shape(0)?;
    let scales = call.floats(2).and_then(|scales| scales.to_vec());
    for (axis, &new_size) in shape.iter().enumerate().rev() {
        let size = *x.shape().get(axis)?;
        let scale = match &scales {
            Some(scales) => *scales.get(axis)?,
            None => new_size as f32 / size as f32,
        };
        if scale == 1.0 {
            continue;
        }
        let transformation = node.text("coordinate_transformation_mode").unwrap_or("half_pixel");
        let places = source_places(transformation, size, new_size, scale)?;
        let before: Vec<usize> = places.iter().map(|&place| place as usize).collect();
        x = match (node.text("mode"), node.text("nearest_mode")) {
            (Some("linear"), _) => interpolate(&x, axis, &before, &places)?,
            (None | Some("nearest"), Some("floor")) => kernels::take(&x, axis, &before)?,
            _ => return None,
        };
    }
    Some(x)
}

/// Where each position of the result lies in the input, kept within its ends.
fn source_places(transformation: &str, size: usize, new_size: usize, scale: f32) -> Option<Vec<f32>> {
    let last = (size - 1) as f32;
    let place = |position: f32| match transformation {
        "asymmetric" => Some(position / scale),
        "align_corners" | "pytorch_half_pixel" if new_size == 1 => Some(0.0),
        "align_corners" => Some(position * last / (new_size - 1) as f32),
        "half_pixel" | "pytorch_half_pixel" => Some((position + 0.5) / scale - 0.5),
        _ => None,
    };
    (0..new_size).map(|position| Some(place(position as f32)?.clamp(0.0, last))).collect()
}

fn interpolate(x: &Array, axis: usize, before: &[usize], places: &[f32]) -> Option<Array> {
    let after: Vec<usize> = before.iter().map(|position| (position + 1).min(x.shape()[axis] - 1)).collect();
    let mut shape = vec![1; x.shape().len()];
    shape[axis] = places.len();
    let share = |positions: &[usize], weights: Vec<f32>| {
        kernels::binary(Binary::Mul, &kernels::take(x, axis, positions)?, &Array::from_slice(&shape, &weights)?)
    };
    let from_before = share(before, places.iter().map(|place| 1.0 - place.fract()).collect())?;
    let from_after = share(&after, places.iter().map(|place| place.fract()).collect())?;
    kernels::binary(Binary::Add, &from_before, &from_after)
}
