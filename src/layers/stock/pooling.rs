//! Pooling, over one to three spatial axes. A fork's variant spells its fields as a [`Pooling`].
//!
//! Caffe rounds the output size up, and drops a last window that would start in the padding. Both come to one
//! amount of padding at the end, the same for every input size, after which rounding down gives Caffe's windows.
//! That amount is used even where the declared size needs less, since OpenCV feeds a model any size.

use super::window::{list_or_pair, per_axis, smaller_than_kernel, with_batch_of};
use crate::Result;
use crate::caffe::element_count;
use crate::caffe::proto::PoolingParameter;
use crate::caffe::proto::pooling_parameter::{PoolMethod, RoundMode};
use crate::files::Data;
use crate::graph::{DType, Dim, Pool, Tensor, Var, Window};
use crate::layers::context::fixed;
use crate::layers::{Layer, Tops};

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Max,
    /// The divisor counts the declared padding, but not the overhang that rounding up adds.
    Average,
    /// The divisor counts no padding.
    AverageOfInside,
    /// At test time each value is weighted by itself.
    Stochastic,
}

impl From<PoolMethod> for Method {
    fn from(method: PoolMethod) -> Self {
        match method {
            PoolMethod::Max => Self::Max,
            PoolMethod::Ave => Self::Average,
            PoolMethod::Stochastic => Self::Stochastic,
        }
    }
}

/// What becomes of a last window that does not fit the padded input.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    /// It is dropped.
    Down,
    /// It is kept.
    Up,
    /// It is kept, unless it starts beyond the input and any axis is padded. This is BVLC's rule.
    UpUnlessAnyPadding,
    /// It is kept, unless it starts beyond the input and its own axis is padded.
    UpUnlessOwnPadding,
}

/// A layer's fields. Each list has one value, one for each spatial axis, or none.
pub struct Pooling {
    pub method: Method,
    pub is_global: bool,
    pub kernel: Vec<u32>,
    pub stride: Vec<u32>,
    pub pad: Vec<u32>,
    pub dilation: Vec<u32>,
    pub rounding: Rounding,
    /// Whether each axis gets one more window than the rounding gives.
    pub adds_window: bool,
    /// The axes before it form the batch, and those after it are pooled.
    pub channel_axis: usize,
}

pub fn pooling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Pooling::of_images(layer)?.apply(layer)
}

impl Pooling {
    /// As BVLC reads its message.
    pub fn new(p: &PoolingParameter) -> Result<Self> {
        Ok(Self {
            method: p.pool().into(),
            is_global: p.global_pooling(),
            kernel: list_or_pair("kernel_size", p.kernel_size.as_slice(), [p.kernel_h, p.kernel_w])?,
            stride: list_or_pair("stride", p.stride.as_slice(), [p.stride_h, p.stride_w])?,
            pad: list_or_pair("pad", p.pad.as_slice(), [p.pad_h, p.pad_w])?,
            dilation: Vec::new(),
            rounding: if p.round_mode() == RoundMode::Ceil { Rounding::UpUnlessAnyPadding } else { Rounding::Down },
            adds_window: false,
            channel_axis: 1,
        })
    }

    /// The same for a layer that takes four axes only.
    pub fn of_images(layer: &Layer) -> Result<Self> {
        layer.shape::<4>(0)?;
        Self::new(&layer.param())
    }

    /// The whole layer.
    pub fn apply<'g>(&self, layer: &Layer<'g>) -> Tops<'g> {
        self.slide(layer, &self.window(layer)?)
    }

    /// The window with the padding that the layer declares. For global pooling its kernel means nothing.
    pub fn window(&self, layer: &Layer) -> Result<Window> {
        let axes = layer.x().rank().saturating_sub(self.channel_axis + 1);
        ensure!((1..=3).contains(&axes), "the `bottom` {} must have one to three spatial axes", layer.describe(0));
        let stride = per_axis("stride", &self.stride, Some(1), axes)?;
        let pad = per_axis("pad", &self.pad, Some(0), axes)?;
        if self.is_global {
            let is_plain = self.kernel.iter().all(|&size| size == 0) && stride == vec![1; axes] && pad == vec![0; axes];
            ensure!(is_plain, "`global_pooling` allows no kernel_size, stride or pad");
            return Ok(Window::new(&vec![1; axes], &stride, &pad));
        }
        let kernel = per_axis("kernel_size", &self.kernel, None, axes)?;
        let dilation = per_axis("dilation", &self.dilation, Some(1), axes)?;
        Ok(Window { dilation, ..Window::new(&kernel, &stride, &pad) })
    }

    /// The whole layer, with a `declared` window that the caller may have padded in its own way.
    pub fn slide<'g>(&self, layer: &Layer<'g>, declared: &Window) -> Tops<'g> {
        let wants_mask = layer.proto.top.len() > 1;
        ensure!(!wants_mask || self.method == Method::Max, "only MAX pooling has a second `top`");
        let x = layer.x().merge_axes(0, self.channel_axis);
        let mut tops = Vec::new();
        if self.is_global {
            tops.push(global(x, self.method));
            if wants_mask {
                let position = x.merge_axes(2, x.rank()).first_max(2).cast(DType::FLOAT);
                tops.push(position.reshape(&tops[0].shape()));
            }
        } else {
            self.check(layer, declared)?;
            let window = self.extended(declared);
            if output_sizes(x, &window).iter().any(|size| size.known().is_some_and(|size| size < 1)) {
                return Err(smaller_than_kernel(layer, &window.kernel));
            }
            layer.top_grid.set(layer.grids[0].through(&window));
            tops = if wants_mask { max_with_mask(x, &window)? } else { vec![pool(x, self.method, declared, &window)?] };
        }
        Ok(tops.into_iter().map(|y| with_batch_of(layer.x(), self.channel_axis, y)).collect())
    }

    fn check(&self, layer: &Layer, declared: &Window) -> Result<()> {
        for axis in 0..declared.kernel.len() {
            ensure!(declared.extent(axis) <= i32::MAX.into(), "the `dilation` is too large");
            let pad = declared.pad_before[axis].max(declared.pad_after[axis]);
            ensure!(pad < declared.extent(axis), "`pad` must be smaller than the kernel");
            ensure!(pad == 0 || self.method != Method::Stochastic, "STOCHASTIC pooling allows no `pad`");
        }
        let is_random = layer.is_training() && self.method == Method::Stochastic;
        ensure!(!is_random, "STOCHASTIC `pool`ing is random in training");
        Ok(())
    }

    /// The window with as much padding at the end that rounding down gives the layer's output size.
    fn extended(&self, declared: &Window) -> Window {
        let axes = 0..declared.kernel.len();
        let is_padded = |axis: usize| declared.pad_before[axis] + declared.pad_after[axis] > 0;
        let mut window = declared.clone();
        for axis in axes.clone() {
            let after = &mut window.pad_after[axis];
            if self.rounding != Rounding::Down {
                *after += declared.stride[axis] - 1;
            }
            let must_start_inside = match self.rounding {
                Rounding::Down | Rounding::Up => false,
                Rounding::UpUnlessAnyPadding => axes.clone().any(is_padded),
                Rounding::UpUnlessOwnPadding => is_padded(axis),
            };
            if must_start_inside {
                *after = (declared.extent(axis) - 1).min(*after);
            }
            if self.adds_window {
                *after += declared.stride[axis];
            }
        }
        window
    }

    /// Whether a window is known to reach beyond the declared padding.
    pub fn overhangs(&self, layer: &Layer) -> Result<bool> {
        let declared = self.window(layer)?;
        let x = layer.x().merge_axes(0, self.channel_axis);
        let all = output_sizes(x, &self.extended(&declared));
        let within = output_sizes(x, &declared);
        Ok(all.iter().zip(&within).any(|(all, within)| all.known() != within.known()))
    }
}

fn output_sizes(x: Var, window: &Window) -> Vec<Dim> {
    let size = |axis: usize| {
        let padding = window.pad_before[axis] + window.pad_after[axis];
        (x.dim(axis + 2) + padding - window.extent(axis)).div_floor(window.stride[axis]) + 1
    };
    (0..window.kernel.len()).map(size).collect()
}

/// Stochastic pooling at test time, from the means of x² and of x.
pub fn self_weighted<'g>(mean_square: Var<'g>, mean: Var<'g>) -> Var<'g> {
    mean_square / (mean + f32::MIN_POSITIVE)
}

pub fn global(x: Var, method: Method) -> Var {
    match method {
        Method::Max => x.apply("GlobalMaxPool"),
        Method::Average | Method::AverageOfInside => x.apply("GlobalAveragePool"),
        Method::Stochastic => self_weighted((x * x).apply("GlobalAveragePool"), x.apply("GlobalAveragePool")),
    }
}

/// `window` is `declared` with the overhang at its end.
pub fn pool<'g>(x: Var<'g>, method: Method, declared: &Window, window: &Window) -> Result<Var<'g>> {
    match method {
        Method::Max => Ok(max(x, window)),
        Method::Average => average(x, declared, window),
        Method::AverageOfInside if has_wide_padding(window) => {
            let none = vec![0; window.kernel.len()];
            average_by_counts(x, window, &none)
        }
        Method::AverageOfInside => Ok(x.pool(Pool::AverageOfInside, window)),
        Method::Stochastic => Ok(self_weighted(average(x * x, declared, window)?, average(x, declared, window)?)),
    }
}

/// Whether the padding on some side is as wide as the kernel, which engines refuse.
fn has_wide_padding(window: &Window) -> bool {
    (0..window.kernel.len()).any(|axis| window.pad_before[axis].max(window.pad_after[axis]) >= window.kernel[axis])
}

fn max<'g>(x: Var<'g>, window: &Window) -> Var<'g> {
    if has_wide_padding(window) {
        let (padded, unpadded) = x.padded_for(window, f32::MIN);
        return padded.pool(Pool::Max, &unpadded);
    }
    x.pool(Pool::Max, window)
}

fn average<'g>(x: Var<'g>, declared: &Window, window: &Window) -> Result<Var<'g>> {
    let axes = window.kernel.len();
    let overhang = (0..axes).map(|axis| window.pad_after[axis] - declared.pad_after[axis]).collect();
    let overhanging = Window { pad_before: vec![0; axes], pad_after: overhang, ..window.clone() };
    if window.is_dilated() || has_wide_padding(&overhanging) {
        return average_by_counts(x, window, &declared.pad_after);
    }
    if window.pad_after == declared.pad_after {
        return Ok(x.pool(Pool::AverageWithPadding, window));
    }
    let (padded, _) = x.padded_for(declared, 0.0);
    Ok(padded.pool(Pool::AverageOfInside, &overhanging))
}

/// An average that no single operator gives: the mean of all the window's taps, divided by the share of them that
/// lies before the end of `counted_after`. Beyond that the divisor is zero or negative, and Caffe gives NaN or zero.
fn average_by_counts<'g>(x: Var<'g>, window: &Window, counted_after: &[i64]) -> Result<Var<'g>> {
    let g = x.g;
    let mut y = mean_of_taps(x, window)?;
    for (axis, &counted) in counted_after.iter().enumerate() {
        if counted == window.pad_after[axis] {
            continue;
        }
        let starts = g.count_up(y.dim(axis + 2)) * window.stride[axis] as f32;
        let mut taps = g.float_size(x.dim(axis + 2) + window.pad_before[axis] + counted) - starts;
        if window.dilation[axis] > 1 {
            // The half keeps an engine's inexact division away from whole numbers.
            taps = ((taps - 0.5) / window.dilation[axis] as f32).apply("Ceil");
        }
        let kernel = window.kernel[axis] as f32;
        y = y / (taps.at_most(kernel) / kernel).aligned(axis + 2, x.rank());
    }
    Ok(y)
}

/// With zeros for all padding.
fn mean_of_taps<'g>(x: Var<'g>, window: &Window) -> Result<Var<'g>> {
    if !window.is_dilated() {
        let (padded, unpadded) = x.padded_for(window, 0.0);
        return Ok(padded.pool(Pool::AverageOfInside, &unpadded));
    }
    // AveragePool has no dilation before opset 19.
    let channels = fixed(&x.dim(1))?;
    let dims = [&[channels, 1], &window.kernel[..]].concat();
    let count = element_count(&dims).ok_or_else(|| error!("the `kernel_size` is too large"))?;
    let shares = Data::filled(channels as f32 / count as f32, count as u64);
    Ok(x.conv(x.g.named_constant("shares", Tensor::weight(dims, shares)), None, window, channels))
}

/// The mask holds each maximum's position within its own channel, and −1 for a window beyond the input.
fn max_with_mask<'g>(x: Var<'g>, window: &Window) -> Tops<'g> {
    ensure!(!window.is_dilated(), "a second `top` cannot be converted together with a dilation");
    let axes = window.kernel.len();
    // A mask suits one size anyway, so padding that no window reaches is left out. LiteRT takes none.
    let sizes = output_sizes(x, window);
    let reached = |axis: usize| {
        let end = (&sizes[axis] - 1) * window.stride[axis] + window.kernel[axis] - window.pad_before[axis];
        (end - x.dim(axis + 2)).known().map_or(window.pad_after[axis], |overhang| overhang.max(0))
    };
    let inside = (0..axes).map(|axis| reached(axis).min(window.kernel[axis] - 1)).collect();
    let (y, positions) = x.max_pool_with_positions(&Window { pad_after: inside, ..window.clone() });
    // ONNX counts through the whole tensor.
    let channel_size = x.g.sizes(&[Dim::product(&x.shape()[2..])]);
    let mask = positions.with("Mod", channel_size).cast(DType::FLOAT);

    let none = vec![Dim::Known(0); axes];
    let missing: Vec<_> = sizes.iter().enumerate().map(|(axis, size)| size - y.dim(axis + 2)).collect();
    Ok(vec![y.pad(&none, &missing, f32::MIN), mask.pad(&none, &missing, -1.0)])
}
