//! Arithmetic and reductions.

use std::sync::Arc;

use caffe2onnx_kernels::{self as kernels, Array, Binary, Reduction, Unary};

use super::Call;
use super::call::from_front;
use crate::graph::{DType, Node};
use crate::run::engine::tensor::{Tensor, datum_type};

pub fn unary(call: &Call, function: Unary) -> Option<Array> {
    kernels::unary(function, &call.floats(0)?)
}

pub fn leaky_slope(leaky_relu: &Node) -> f32 {
    leaky_relu.float("alpha").unwrap_or(0.01)
}

pub fn clip(call: &Call) -> Option<Array> {
    // The bounds were attributes before opset 11.
    let least = call.scalar_or(1, call.node.float("min").unwrap_or(f32::MIN))?;
    let most = call.scalar_or(2, call.node.float("max").unwrap_or(f32::MAX))?;
    unary(call, Unary::Clip(least, most))
}

/// Of all inputs, from left to right.
pub fn binary(call: &Call, function: Binary) -> Option<Array> {
    let mut result = call.floats(0)?;
    for index in 1..call.node.inputs.len() {
        result = kernels::binary(function, &result, &call.floats(index)?)?;
    }
    Some(result)
}

/// Tract's own Cast to int64 takes a long way round, through its type for sizes.
pub fn cast(call: &Call) -> Option<Tensor> {
    let to = DType(call.node.int("to")?.try_into().ok()?);
    let x = call.tensor(0)?;
    if !(to == DType::INT64 || to == DType::FLOAT) || !x.datum_type().is_copy() || x.datum_type().is_quantized() {
        return None;
    }
    let cast = x.to_tract().ok()?.cast_to_dt(datum_type(to)?).ok()?.into_owned();
    Tensor::from_tract(Arc::new(cast)).ok()
}

/// The scale and shift that a BatchNormalization comes to, given its inputs after the first.
pub fn batch_norm_as_affine(node: &Node, vectors: [Vec<f32>; 4]) -> Option<[Vec<f32>; 2]> {
    let is_inference = node.int("training_mode") != Some(1) && node.int("spatial") != Some(0);
    if !is_inference || vectors.iter().any(|vector| vector.len() != vectors[0].len()) {
        return None;
    }
    let epsilon = node.float("epsilon").unwrap_or(1e-5);
    let [mut scale, mut shift, mean, variance] = vectors;
    for channel in 0..scale.len() {
        scale[channel] /= (variance[channel] + epsilon).sqrt();
        shift[channel] -= scale[channel] * mean[channel];
    }
    Some([scale, shift])
}

pub fn batch_norm(call: &Call) -> Option<Array> {
    let x = call.floats(0)?;
    let vector = |index| call.floats(index)?.to_vec();
    let [scale, shift] = batch_norm_as_affine(call.node, [vector(1)?, vector(2)?, vector(3)?, vector(4)?])?;
    let mut shape = vec![1; x.shape().len()];
    *shape.get_mut(1)? = *x.shape().get(1)?;
    let scaled = kernels::binary(Binary::Mul, &x, &Array::from_slice(&shape, &scale)?)?;
    kernels::binary(Binary::Add, &scaled, &Array::from_slice(&shape, &shift)?)
}

pub fn reduce(call: &Call, reduction: Reduction) -> Option<Array> {
    let x = call.floats(0)?;
    let axes = match call.node.ints("axes") {
        Some(axes) => axes.to_vec(),
        None => call.tensor(1)?.integers()?,
    };
    if axes.is_empty() {
        return None;
    }
    let axes: Vec<usize> = axes.iter().map(|&axis| from_front(axis, x.shape().len())).collect::<Option<_>>()?;
    let reduced = kernels::reduce(reduction, &x, &axes)?;
    if call.node.int("keepdims") != Some(0) {
        return Some(reduced);
    }
    let kept = (0..x.shape().len()).filter(|axis| !axes.contains(axis));
    reduced.reshaped(&kept.map(|axis| x.shape()[axis]).collect::<Vec<_>>())
}

pub fn softmax(call: &Call) -> Option<Array> {
    let x = call.floats(0)?;
    if call.opset() >= 13 {
        return kernels::softmax(&x, call.axis(&x, -1)?);
    }
    // It used to take in all later axes too.
    let classes: usize = x.shape()[call.axis(&x, 1)?..].iter().product();
    kernels::softmax(&x.reshaped(&[x.count() / classes, classes])?, 1)?.reshaped(x.shape())
}
