//! Convolution, matrix products, pooling, LRN and suppression.

use caffe2onnx_kernels::{self as kernels, Array, Binary, Finish, Pooling, Reduction, Suppression, Window};

use super::Call;
use crate::run::engine::cache::Usage;
use crate::run::engine::tensor::Tensor;

/// The node's window along each spatial axis.
fn windows(call: &Call, kernel: &[usize]) -> Option<Vec<Window>> {
    let rank = kernel.len();
    let list = |name: &str, len: usize, default: usize| match call.node.attr(name) {
        Some(_) => call.sizes(name).filter(|list| list.len() == len),
        None => Some(vec![default; len]),
    };
    let strides = list("strides", rank, 1)?;
    let dilations = list("dilations", rank, 1)?;
    let pads = list("pads", 2 * rank, 0)?;
    let is_explicit = call.node.text("auto_pad").is_none_or(|mode| mode == "NOTSET");
    let rounds_down = call.node.int("ceil_mode").is_none_or(|mode| mode == 0);
    let is_degenerate = kernel.iter().chain(&strides).chain(&dilations).any(|&size| size == 0);
    if !is_explicit || !rounds_down || is_degenerate {
        return None;
    }
    let window = |axis: usize| Window {
        kernel: kernel[axis],
        stride: strides[axis],
        dilation: dilations[axis],
        pad_before: pads[axis],
        pad_after: pads[rank + axis],
    };
    Some((0..rank).map(window).collect())
}

fn groups(call: &Call) -> Option<usize> {
    call.node.int("group").unwrap_or(1).try_into().ok()
}

/// A finish that adds the third input, if there is one, to this many channels.
fn bias(call: &Call, channels: usize) -> Option<Finish> {
    if !call.has_input(2) {
        return Some(Finish::identity(channels));
    }
    let bias = call.floats(2).filter(|bias| bias.shape() == [channels])?;
    Some(Finish::new(&vec![1.0; channels], &bias.to_vec()?, None, None))
}

pub fn convolution(call: &Call) -> Option<Array> {
    finished_convolution(call, &bias(call, *call.shape(1)?.first()?)?, None)
}

/// `finish` stands in for the bias.
pub fn finished_convolution(call: &Call, finish: &Finish, residual: Option<&Array>) -> Option<Array> {
    let x = call.floats(0)?;
    let windows = windows(call, call.shape(1)?.get(2..)?)?;
    let filters = call.filters(1, &Usage::Filters { groups: groups(call)? })?;
    kernels::convolve(&x, &filters, &windows, finish, residual)
}

pub fn transposed_convolution(call: &Call) -> Option<Array> {
    let x = call.floats(0)?;
    let mut windows = windows(call, call.shape(1)?.get(2..)?)?;
    // With gaps between the windows, the packed filters would be mostly zeros.
    let has_gaps = windows.iter().any(|window| window.stride > window.kernel);
    if has_gaps || call.node.attr("output_shape").is_some() {
        return None;
    }
    for (window, &extra) in windows.iter_mut().zip(call.node.ints("output_padding").unwrap_or_default()) {
        window.pad_after = window.pad_after.checked_sub(extra.try_into().ok()?)?;
    }
    let filters = call.filters(1, &Usage::TransposedConvolution { groups: groups(call)?, windows: windows.clone() })?;
    let y = kernels::convolve_transposed(&x, &filters, &windows)?;
    if call.has_input(2) { bias(call, y.shape()[1])?.apply(&y, None) } else { Some(y) }
}

fn is_transposed(call: &Call, name: &str) -> bool {
    call.node.int(name).is_some_and(|flag| flag != 0)
}

pub fn gemm(call: &Call) -> Option<Array> {
    let outputs = *call.shape(1)?.get(if is_transposed(call, "transB") { 0 } else { 1 })?;
    match bias(call, outputs) {
        Some(bias) => finished_gemm(call, &bias, None),
        None => kernels::binary(Binary::Add, &finished_gemm(call, &Finish::identity(outputs), None)?, &call.floats(2)?),
    }
}

/// `finish` stands in for the third input.
pub fn finished_gemm(call: &Call, finish: &Finish, residual: Option<&Array>) -> Option<Array> {
    if ["alpha", "beta"].iter().any(|name| call.node.float(name).is_some_and(|factor| factor != 1.0)) {
        return None;
    }
    let x = call.floats(0)?.permuted(if is_transposed(call, "transA") { &[1, 0] } else { &[0, 1] })?;
    let usage = if is_transposed(call, "transB") { Usage::Filters { groups: 1 } } else { Usage::Columns };
    kernels::convolve(&x, &*call.filters(1, &usage)?, &[], finish, residual)
}

pub fn matmul(call: &Call) -> Option<Array> {
    let left = call.floats(0)?;
    let [ref left_batch @ .., rows, depth] = *left.shape() else { return None };
    let right_shape = call.shape(1)?;
    let [ref right_batch @ .., right_depth, columns] = *right_shape else { return None };
    let finish = Finish::identity(columns);
    if right_batch.is_empty() {
        let all_rows = left.reshaped(&[left.count() / depth, depth])?;
        let product = kernels::convolve(&all_rows, &*call.filters(1, &Usage::Columns)?, &[], &finish, None)?;
        return product.reshaped(&[left_batch, &[rows, columns]].concat());
    }

    let batch = kernels::broadcast_shape(left_batch, right_batch);
    let left = left.broadcast(&[&batch[..], &[rows, depth]].concat())?;
    let right = call.floats(1)?.broadcast(&[&batch[..], &[right_depth, columns]].concat())?;
    let mut products = Vec::new();
    for index in 0..batch.iter().product() {
        let filters = Usage::Columns.pack(&matrix_at(&right, index)?)?;
        products.push(kernels::convolve(&matrix_at(&left, index)?, &filters, &[], &finish, None)?);
    }
    kernels::concat(&products, 0)?.reshaped(&[&batch[..], &[rows, columns]].concat())
}

/// One of the matrices on the last two axes, counted through all the others.
fn matrix_at(matrices: &Array, mut index: usize) -> Option<Array> {
    let (batch, shape) = matrices.shape().split_at(matrices.shape().len() - 2);
    let mut matrix = matrices.clone();
    for (axis, &size) in batch.iter().enumerate().rev() {
        matrix = matrix.sliced(axis, index % size, 1, 1)?;
        index /= size;
    }
    matrix.reshaped(shape)
}

pub fn pool(call: &Call) -> Option<Array> {
    let pooling = match (call.node.standard_op(), call.node.int("count_include_pad")) {
        ("MaxPool", _) => Pooling::Max,
        (_, None | Some(0)) => Pooling::AverageOfInside,
        _ => Pooling::AverageWithPadding,
    };
    kernels::pool(&call.floats(0)?, &windows(call, &call.sizes("kernel_shape")?)?, pooling)
}

pub fn global_pool(call: &Call, reduction: Reduction) -> Option<Array> {
    let x = call.floats(0)?;
    kernels::reduce(reduction, &x, &(2..x.shape().len()).collect::<Vec<_>>())
}

pub fn lrn(call: &Call) -> Option<Array> {
    let size = call.node.int("size")?.try_into().ok()?;
    let alpha = call.node.float("alpha").unwrap_or(1e-4);
    let beta = call.node.float("beta").unwrap_or(0.75);
    let bias = call.node.float("bias").unwrap_or(1.0);
    kernels::normalise_locally(&call.floats(0)?, size, alpha, beta, bias)
}

pub fn suppression(call: &Call) -> Option<Tensor> {
    let [most_kept] = call.tensor(2)?.integers()?[..] else { return None };
    if call.node.int("center_point_box").is_some_and(|flag| flag != 0) {
        return None;
    }
    let suppression = Suppression {
        most_kept: most_kept.try_into().ok()?,
        most_overlap: call.scalar_or(3, 0.0)?,
        least_score: call.scalar_or(4, f32::NEG_INFINITY)?,
    };
    let selected = suppression.select(&call.floats(0)?, &call.floats(1)?)?;
    let indices: Vec<i64> = selected.as_flattened().iter().map(|&index| index as i64).collect();
    Tensor::from_integers(&[selected.len(), 3], &indices)
}
