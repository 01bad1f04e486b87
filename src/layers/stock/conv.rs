//! Convolution and its relatives, over any number of spatial axes.

use crate::Result;
use crate::caffe::element_count;
use crate::caffe::proto::{ConvolutionParameter, FillerParameter};
use crate::files::Data;
use crate::graph::{Dim, Pool, Tensor, Var, Window};
use crate::layers::context::{divided, fixed, positive, shapes_agree};
use crate::layers::{Layer, Tops};
use crate::words::list;

/// What the parameters and the first bottom settle.
struct Geometry {
    p: ConvolutionParameter,
    /// The channel axis. All before it form the batch.
    axis: usize,
    channels: i64,
    window: Window,
}

impl Geometry {
    fn of(layer: &Layer) -> Result<Self> {
        let p = layer.param::<ConvolutionParameter>();
        let x = layer.x();
        let axis = layer.axis("axis", p.axis())?;
        let spatial = x.rank() - axis - 1;
        // One value for all axes or one for each; on two axes, the `_h` and `_w` fields instead.
        let per_axis = |field: &str, values: &[u32], pair: [Option<u32>; 2], default: Option<u32>| {
            let values = match (values, pair, default) {
                (_, [None, None], _) if values.len() == spatial => values.to_vec(),
                (&[value], [None, None], _) | (&[], [None, None], Some(value)) => vec![value; spatial],
                ([], [Some(_), _] | [_, Some(_)], _) if spatial == 2 => pair.map(Option::unwrap_or_default).to_vec(),
                _ => bail!("`{field}` must be given once, or once for each of {spatial} spatial axes, or as _h and _w"),
            };
            let check = |value: u32| if (field, value) == ("pad", 0) { Ok(0) } else { positive(field, value) };
            values.into_iter().map(check).collect::<Result<Vec<i64>>>()
        };
        let kernel = per_axis("kernel_size", &p.kernel_size, [p.kernel_h, p.kernel_w], None)?;
        let stride = per_axis("stride", &p.stride, [p.stride_h, p.stride_w], Some(1))?;
        let pad = per_axis("pad", &p.pad, [p.pad_h, p.pad_w], Some(0))?;
        let dilation = per_axis("dilation", &p.dilation, [None, None], Some(1))?;
        let window = Window { dilation, ..Window::new(&kernel, &stride, &pad) };
        Ok(Self { axis, channels: fixed(&x.dim(axis))?, window, p })
    }

    /// The group count, and the input and output channels in each.
    fn groups(&self) -> Result<[i64; 3]> {
        let group = positive("group", self.p.group())?;
        let outputs = positive("num_output", self.p.num_output())?;
        divided("the number of input channels", &self.channels.into(), "group", group)?;
        divided("num_output", &outputs.into(), "group", group)?;
        Ok([group, self.channels / group, outputs / group])
    }

    fn weights<'g>(&self, layer: &Layer<'g>, dims: [i64; 2], outputs: i64) -> Result<(Var<'g>, Option<Var<'g>>)> {
        let weight =
            layer.weight("weight", &[&dims, &self.window.kernel[..]].concat(), self.p.weight_filler.as_ref())?;
        // Whoever leaves a bilinear layer out of the caffemodel counts on Caffe's bias of zero.
        let is_bilinear = self.p.weight_filler.as_ref().is_some_and(|filler| filler.r#type() == "bilinear");
        let zero = FillerParameter { value: Some(0.0), ..FillerParameter::default() };
        let bias_filler = self.p.bias_filler.as_ref().or(is_bilinear.then_some(&zero));
        Ok((weight, layer.bias(self.p.bias_term(), outputs, bias_filler)?))
    }

    /// Runs `operation` on each bottom, seen as (batch, channels, at least one spatial axis).
    fn apply<'g>(
        &self,
        layer: &Layer<'g>,
        weight: Var<'g>,
        operation: impl Fn(Var<'g>, Var<'g>, &Window) -> Var<'g>,
    ) -> Tops<'g> {
        ensure!(layer.bottoms.len() == layer.proto.top.len(), "it needs one `top` for each bottom");
        let shape = layer.x().shape();
        let top = |(index, x): (usize, &Var<'g>)| {
            let is_alike = shapes_agree(&shape, &x.shape())?;
            ensure!(is_alike, "{} and {} must have one shape", layer.describe(0), layer.describe(index));
            let x = x.merge_axes(0, self.axis);
            let y = match self.window.kernel[..] {
                [] => operation(x.unsqueeze(&[2]), weight.unsqueeze(&[2]), &Window::new(&[1], &[1], &[0])).squeeze(2),
                _ => operation(x, weight, &self.window),
            };
            Ok(y.reshape(&shape[..self.axis].iter().cloned().chain(y.shape().into_iter().skip(1)).collect::<Vec<_>>()))
        };
        layer.bottoms.iter().enumerate().map(top).collect()
    }

    fn convolve<'g>(mut self, layer: &Layer<'g>, (weight, bias): (Var<'g>, Option<Var<'g>>), group: i64) -> Tops<'g> {
        let ones = vec![1; self.window.kernel.len()];
        let none = vec![0; self.window.kernel.len()];
        // OpenVINO misplaces the stride of a padded 1 × 1 kernel, and a stride that leaves one position of a
        // one-channel input. There the stride is a step of its own, after the convolution.
        let is_padded_point = self.window.kernel == ones && self.window.pad_before != none;
        let mut late_stride = if is_padded_point { self.window.stride.clone() } else { ones.clone() };
        for (axis, late_stride) in late_stride.iter_mut().enumerate() {
            let room =
                layer.x().dim(self.axis + 1 + axis) + 2 * self.window.pad_before[axis] - self.window.extent(axis);
            let is_at_risk = match room {
                Dim::Known(room) => room < self.window.stride[axis],
                // The fault also needs an axis without a stride, which spares the usual first layer.
                _ => self.window.stride.contains(&1),
            };
            if self.channels == 1 && is_at_risk {
                *late_stride = self.window.stride[axis];
            }
            if let Dim::Known(room @ ..0) = room {
                // Caffe's division rounds towards zero, so it keeps a window that overhangs by less than a stride.
                if room <= -self.window.stride[axis] {
                    return Err(error!(
                        "{} is smaller than the kernel, {}",
                        layer.describe(0),
                        list(&self.window.kernel)
                    )
                    .remedy("give a larger input with --input-shape"));
                }
                self.window.pad_after[axis] -= room;
            }
        }
        layer.top_grid.set(layer.grids[0].through(&self.window));
        self.apply(layer, weight, |x, weight, window| {
            if late_stride == ones || ones.len() > 3 {
                return x.conv(weight, bias, window, group);
            }
            let stride = window.stride.iter().zip(&late_stride).map(|(whole, late)| whole / late).collect();
            let dense = x.conv(weight, bias, &Window { stride, ..window.clone() }, group);
            dense.pool(Pool::Max, &Window::new(&ones, &late_stride, &none))
        })
    }
}

pub fn convolution<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let geometry = Geometry::of(layer)?;
    let [group, inputs, outputs] = geometry.groups()?;
    let weights = geometry.weights(layer, [group * outputs, inputs], group * outputs)?;
    geometry.convolve(layer, weights, group)
}

/// One filter for each channel, whatever `group` and `num_output` say.
pub fn depthwise<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let geometry = Geometry::of(layer)?;
    let channels = geometry.channels;
    let weights = geometry.weights(layer, [channels, 1], channels)?;
    geometry.convolve(layer, weights, channels)
}

pub fn deconvolution<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let geometry = Geometry::of(layer)?;
    let [group, inputs, outputs] = geometry.groups()?;
    let (weight, bias) = geometry.weights(layer, [group * inputs, outputs], group * outputs)?;
    layer.top_grid.set(layer.grids[0].back_through(&geometry.window));
    geometry.apply(layer, weight, |x, weight, window| x.conv_transpose(weight, bias, window, group))
}

/// A convolution in which each filter picks one place of the window from one channel.
pub fn im2col<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let geometry = Geometry::of(layer)?;
    let channels = geometry.channels;
    let kernel = &geometry.window.kernel;
    let too_large = || error!("the `kernel_size` is too large");
    let places = element_count(kernel).ok_or_else(too_large)?;
    let dims = [&[channels * places, 1], &kernel[..]].concat();
    let count = element_count(&dims).ok_or_else(too_large)? as u64;
    let diagonal = Data::joined([Data::filled(1.0, 1), Data::filled(0.0, places as u64)]);
    let pickers = diagonal.repeated((places * places) as u64 * 4).repeated(count * 4);
    let weight = layer.g.named_constant("pickers", Tensor::weight(dims, pickers));
    geometry.convolve(layer, (weight, None), channels)
}
