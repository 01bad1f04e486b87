//! Convolution over any number of spatial axes, and its transpose. With none, it is a matrix product.

use crate::arrange::pad_into;
use crate::filters::Packing;
use crate::layout::Order;
use crate::product::{PixelAxis, Product};
use crate::window::output_shape;
use crate::{Array, Filters, Finish, Window, pad, sliding, take};

pub fn convolve(
    x: &Array,
    filters: &Filters,
    windows: &[Window],
    finish: &Finish,
    residual: Option<&Array>,
) -> Option<Array> {
    let shape = output_shape(x.shape(), filters.outputs, windows)?;
    let has_kernel = windows.iter().map(|window| &window.kernel).eq(&filters.kernel);
    if !has_kernel || x.shape()[1] != filters.inputs * filters.groups {
        return None;
    }
    let residual = finish.fit(&shape, residual)?;
    let residual = residual.as_ref().map(Array::memory);
    let panels = match &filters.packing {
        Packing::Panels(panels) => panels,
        Packing::Depthwise(weights) => return sliding::depthwise(x, weights.padded(), windows, finish, residual),
    };

    let before = with_unpadded_channels(windows.iter().map(|window| window.pad_before));
    let after = with_unpadded_channels(windows.iter().map(|window| window.pad_after));
    let x = pad_into(x, &before, &after, 0.0, Order::ChannelsLast)?;
    let strides = &x.layout.strides;
    let mut pixels = vec![PixelAxis { size: shape[0], step: strides[0] }];
    let mut runs = vec![0];
    let mut run_len = filters.inputs;
    for (axis, window) in (2..).zip(windows) {
        pixels.push(PixelAxis { size: shape[axis], step: strides[axis].saturating_mul(window.stride) });
        let spacing = strides[axis].saturating_mul(window.dilation);
        if axis == shape.len() - 1 && spacing == run_len {
            run_len *= window.kernel;
        } else {
            runs = runs.iter().flat_map(|run| (0..window.kernel).map(move |tap| run + tap * spacing)).collect();
        }
    }
    let product = Product { source: x.memory(), pixels, runs, run_len, outputs: filters.outputs, finish, residual };
    Array::build(&shape, Order::ChannelsLast, |floats, _| product.compute(panels, floats))
}

/// The padding of all axes, from that of the spatial ones.
fn with_unpadded_channels(spatial: impl Iterator<Item = usize>) -> Vec<usize> {
    [0, 0].into_iter().chain(spatial).collect()
}

/// Packs a transposed convolution's weights, of the shape (inputs, outputs of a group, kernel…).
///
/// With a stride s, the outputs at q·s + p take every s-th weight from p on. So each phase p is an ordinary
/// convolution with a reversed kernel that is s times shorter, and all phases together are one with more outputs.
pub fn transposed_filters(weights: &Array, groups: usize, windows: &[Window]) -> Option<Filters> {
    let [inputs, group_outputs, ref kernel @ ..] = *weights.shape() else { return None };
    let has_kernel = windows.iter().map(|window| &window.kernel).eq(kernel);
    if !has_kernel || !inputs.is_multiple_of(groups) || windows.iter().any(|window| window.dilation != 1) {
        return None;
    }
    let taps: Vec<usize> = windows.iter().map(|window| window.kernel.div_ceil(window.stride)).collect();
    let filling = windows.iter().zip(&taps).map(|(window, taps)| taps * window.stride - window.kernel);
    let weights = pad(weights, &vec![0; kernel.len() + 2], &with_unpadded_channels(filling), 0.0)?;

    // (groups, inputs, outputs, then a tap and a phase for each axis)
    let mut shape = vec![groups, inputs / groups, group_outputs];
    shape.extend(windows.iter().zip(&taps).flat_map(|(window, &taps)| [taps, window.stride]));
    let mut weights = weights.reshaped(&shape)?;
    let tap_axes = (3..shape.len()).step_by(2);
    for axis in tap_axes.clone() {
        weights = take(&weights, axis, &(0..shape[axis]).rev().collect::<Vec<_>>())?;
    }
    // (groups, phases…, outputs, inputs, taps…)
    let phase_axes = (4..shape.len()).step_by(2);
    let axes: Vec<usize> = [0].into_iter().chain(phase_axes).chain([2, 1]).chain(tap_axes).collect();
    let phases: usize = windows.iter().map(|window| window.stride).product();
    let shape = [&[groups * phases * group_outputs, inputs / groups], &taps[..]].concat();
    Filters::new(&weights.permuted(&axes)?.reshaped(&shape)?, groups)
}

/// `filters` come from [`transposed_filters`]. The windows' padding is cut off the result.
pub fn convolve_transposed(x: &Array, filters: &Filters, windows: &[Window]) -> Option<Array> {
    let whole_overlap =
        |&taps: &usize| Window { kernel: taps, stride: 1, dilation: 1, pad_before: taps - 1, pad_after: taps - 1 };
    let of_phases: Vec<Window> = filters.kernel.iter().map(whole_overlap).collect();
    let phased = convolve(x, filters, &of_phases, &Finish::identity(filters.outputs), None)?;

    // (batch, groups, phases…, outputs, places…)
    let batch = x.shape()[0];
    let strides: Vec<usize> = windows.iter().map(|window| window.stride).collect();
    let channels = filters.outputs / strides.iter().product::<usize>();
    let places = &phased.shape()[2..];
    let y =
        phased.reshaped(&[&[batch, filters.groups], &strides[..], &[channels / filters.groups], places].concat())?;
    // (batch, groups, outputs, then a place and a phase for each axis)
    let mut axes = vec![0, 1, windows.len() + 2];
    let mut shape = vec![batch, channels];
    for (index, (places, stride)) in places.iter().zip(&strides).enumerate() {
        axes.extend([windows.len() + 3 + index, 2 + index]);
        shape.push(places * stride);
    }
    let mut y = y.permuted(&axes)?.reshaped(&shape)?;
    for (axis, window) in (2..).zip(windows) {
        let whole = (x.shape()[axis] - 1) * window.stride + window.kernel;
        let size = whole.checked_sub(window.pad_before)?.checked_sub(window.pad_after)?;
        y = y.sliced(axis, window.pad_before, size, 1)?;
    }
    Some(y)
}
