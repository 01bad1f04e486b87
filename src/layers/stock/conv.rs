//! Convolution and its relatives, over any number of spatial axes.
//!
//! A fork's variant spells its fields as BVLC's message, makes a [`Geometry`] of that, and may adjust its window.

use super::window::{per_axis, smaller_than_kernel, with_batch_of};
use crate::Result;
use crate::caffe::element_count;
use crate::caffe::proto::{ConvolutionParameter, FillerParameter};
use crate::files::Data;
use crate::graph::{Dim, Pool, Tensor, Var, Window};
use crate::layers::context::{divided, fixed, positive, shapes_agree};
use crate::layers::{Layer, Tops};

/// What the parameters and the first bottom settle.
pub struct Geometry {
    p: ConvolutionParameter,
    /// The channel axis. All before it form the batch.
    axis: usize,
    channels: i64,
    pub window: Window,
}

#[derive(Clone, Copy)]
pub struct Filters<'g> {
    pub weight: Var<'g>,
    pub bias: Option<Var<'g>>,
    pub group: i64,
}

/// The window that `p` describes over this many spatial axes.
pub fn window(p: &ConvolutionParameter, axes: usize) -> Result<Window> {
    // Unlike pooling, convolution takes a missing half of a pair for 0.
    let read = |field: &str, values: &[u32], pair: [Option<u32>; 2], default| {
        if pair == [None, None] {
            return per_axis(field, values, default, axes);
        }
        let is_clear = values.is_empty() && axes == 2;
        ensure!(is_clear, "`{field}` must be given once, or once for each of {axes} spatial axes, or as _h and _w");
        per_axis(field, &pair.map(Option::unwrap_or_default), default, axes)
    };
    let kernel = read("kernel_size", &p.kernel_size, [p.kernel_h, p.kernel_w], None)?;
    let stride = read("stride", &p.stride, [p.stride_h, p.stride_w], Some(1))?;
    let pad = read("pad", &p.pad, [p.pad_h, p.pad_w], Some(0))?;
    let dilation = per_axis("dilation", &p.dilation, Some(1), axes)?;
    Ok(Window { dilation, ..Window::new(&kernel, &stride, &pad) })
}

impl Geometry {
    pub fn new(layer: &Layer, p: ConvolutionParameter) -> Result<Self> {
        let axis = layer.axis("axis", p.axis())?;
        let window = window(&p, layer.x().rank() - axis - 1)?;
        let channels = fixed(&layer.x().dim(axis))?;
        Ok(Self { p, axis, channels, window })
    }

    /// The group count, and the input and output channels in each.
    fn groups(&self) -> Result<[i64; 3]> {
        let group = positive("group", self.p.group())?;
        let outputs = positive("num_output", self.p.num_output())?;
        divided("the number of input channels", &self.channels.into(), "group", group)?;
        divided("num_output", &outputs.into(), "group", group)?;
        Ok([group, self.channels / group, outputs / group])
    }

    /// Takes a weight whose first two axes are `channels`, and a bias of `outputs` values.
    fn take<'g>(&self, layer: &Layer<'g>, channels: [i64; 2], outputs: i64, group: i64) -> Result<Filters<'g>> {
        let dims = [&channels, &self.window.kernel[..]].concat();
        let weight = layer.weight("weight", &dims, self.p.weight_filler.as_ref())?;
        // Whoever leaves a bilinear layer out of the caffemodel counts on Caffe's bias of zero.
        let is_bilinear = self.p.weight_filler.as_ref().is_some_and(|filler| filler.r#type() == "bilinear");
        let zero = FillerParameter { value: Some(0.0), ..FillerParameter::default() };
        let bias_filler = self.p.bias_filler.as_ref().or(is_bilinear.then_some(&zero));
        let bias = layer.bias(self.p.bias_term(), outputs, bias_filler)?;
        Ok(Filters { weight, bias, group })
    }

    /// Takes the weights of a convolution.
    pub fn filters<'g>(&self, layer: &Layer<'g>) -> Result<Filters<'g>> {
        let [group, inputs, outputs] = self.groups()?;
        self.take(layer, [group * outputs, inputs], group * outputs, group)
    }

    /// Takes the weights of a deconvolution.
    pub fn transposed_filters<'g>(&self, layer: &Layer<'g>) -> Result<Filters<'g>> {
        let [group, inputs, outputs] = self.groups()?;
        self.take(layer, [group * inputs, outputs], group * outputs, group)
    }

    /// The whole layer, with the weights as they are stored.
    pub fn convolution<'g>(&self, layer: &Layer<'g>) -> Tops<'g> {
        self.convolve(layer, &layer.bottoms, self.filters(layer)?)
    }

    pub fn deconvolution<'g>(&self, layer: &Layer<'g>) -> Tops<'g> {
        self.deconvolve(layer, &layer.bottoms, self.transposed_filters(layer)?)
    }

    /// `inputs` stand for the layer's bottoms.
    pub fn convolve<'g>(&self, layer: &Layer<'g>, inputs: &[Var<'g>], filters: Filters<'g>) -> Tops<'g> {
        let mut window = self.window_with_overhang(layer)?;
        layer.top_grid.set(layer.grids[0].through(&window));
        let late_stride = self.late_stride(layer);
        for (stride, late) in window.stride.iter_mut().zip(&late_stride) {
            *stride /= late;
        }
        let axes = late_stride.len();
        let subsampling = Window::new(&vec![1; axes], &late_stride, &vec![0; axes]);
        let has_late_stride = late_stride.iter().any(|&stride| stride > 1);
        self.for_each_input(layer, inputs, filters.weight, &window, |x, weight, window| {
            let y = x.conv(weight, filters.bias, window, filters.group);
            if has_late_stride { y.pool(Pool::Max, &subsampling) } else { y }
        })
    }

    pub fn deconvolve<'g>(&self, layer: &Layer<'g>, inputs: &[Var<'g>], filters: Filters<'g>) -> Tops<'g> {
        layer.top_grid.set(layer.grids[0].back_through(&self.window));
        self.for_each_input(layer, inputs, filters.weight, &self.window, |x, weight, window| {
            x.conv_transpose(weight, filters.bias, window, filters.group)
        })
    }

    /// How far the window can move along a spatial axis.
    fn room(&self, layer: &Layer, axis: usize) -> Dim {
        let padding = self.window.pad_before[axis] + self.window.pad_after[axis];
        layer.x().dim(self.axis + 1 + axis) + padding - self.window.extent(axis)
    }

    /// Caffe's division rounds towards zero, so it keeps a first window that overhangs by less than a stride.
    fn window_with_overhang(&self, layer: &Layer) -> Result<Window> {
        let mut window = self.window.clone();
        for axis in 0..window.kernel.len() {
            if let Dim::Known(room @ ..0) = self.room(layer, axis) {
                if room <= -window.stride[axis] {
                    return Err(smaller_than_kernel(layer, &window.kernel));
                }
                window.pad_after[axis] -= room;
            }
        }
        Ok(window)
    }

    /// OpenVINO misplaces the stride of a padded 1 × 1 kernel, and a stride that leaves one position of a
    /// one-channel input. There the stride is a step of its own, after the convolution. Elsewhere this gives 1.
    fn late_stride(&self, layer: &Layer) -> Vec<i64> {
        let window = &self.window;
        let axes = window.kernel.len();
        if axes > 3 || window.pads_to_same {
            return vec![1; axes];
        }
        let is_point = window.kernel.iter().all(|&size| size == 1);
        let is_padded = window.pad_before.iter().any(|&pad| pad > 0);
        let late = |axis: usize| {
            let may_leave_one = match self.room(layer, axis) {
                Dim::Known(room) => room < window.stride[axis],
                // The fault also needs an axis without a stride, which spares the usual first layer.
                _ => window.stride.contains(&1),
            };
            if (is_point && is_padded) || (self.channels == 1 && may_leave_one) { window.stride[axis] } else { 1 }
        };
        (0..axes).map(late).collect()
    }

    /// Runs `operation` on each input, seen as (batch, channels, at least one spatial axis).
    fn for_each_input<'g>(
        &self,
        layer: &Layer<'g>,
        inputs: &[Var<'g>],
        weight: Var<'g>,
        window: &Window,
        operation: impl Fn(Var<'g>, Var<'g>, &Window) -> Var<'g>,
    ) -> Tops<'g> {
        ensure!(inputs.len() == layer.proto.top.len(), "it needs one `top` for each bottom");
        let mut tops = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let is_alike = shapes_agree(&layer.x().shape(), &input.shape())?;
            ensure!(is_alike, "{} and {} must have one shape", layer.describe(0), layer.describe(index));
            let x = input.merge_axes(0, self.axis);
            let y = if window.kernel.is_empty() {
                operation(x.unsqueeze(&[2]), weight.unsqueeze(&[2]), &Window::new(&[1], &[1], &[0])).squeeze(2)
            } else {
                operation(x, weight, window)
            };
            tops.push(with_batch_of(layer.x(), self.axis, y));
        }
        Ok(tops)
    }
}

pub fn convolution<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Geometry::new(layer, layer.param())?.convolution(layer)
}

pub fn deconvolution<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Geometry::new(layer, layer.param())?.deconvolution(layer)
}

/// One filter for each channel, whatever `group` and `num_output` say.
pub fn depthwise<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let geometry = Geometry::new(layer, layer.param())?;
    let channels = geometry.channels;
    let filters = geometry.take(layer, [channels, 1], channels, channels)?;
    geometry.convolve(layer, &layer.bottoms, filters)
}

/// A convolution in which each filter picks one place of the window from one channel.
pub fn im2col<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let geometry = Geometry::new(layer, layer.param())?;
    let channels = geometry.channels;
    let kernel = &geometry.window.kernel;
    let too_large = || error!("the `kernel_size` is too large");
    let places = element_count(kernel).ok_or_else(too_large)?;
    let dims = [&[channels * places, 1], &kernel[..]].concat();
    let count = element_count(&dims).ok_or_else(too_large)? as u64;
    let diagonal = Data::joined([Data::filled(1.0, 1), Data::filled(0.0, places as u64)]);
    let pickers = diagonal.repeated((places * places) as u64 * 4).repeated(count * 4);
    let weight = layer.g.named_constant("pickers", Tensor::weight(dims, pickers));
    geometry.convolve(layer, &layer.bottoms, Filters { weight, bias: None, group: channels })
}
