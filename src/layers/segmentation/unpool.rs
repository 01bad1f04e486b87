//! Unpooling: each value goes where a Pooling layer's mask says that its maximum was, or is spread over its window.
//!
//! The layers are Upsample (alexgkendall/caffe-segnet, upsample_layer.cpp), UNPOOLING (HyeonwooNoh/caffe,
//! unpooling_layer.cpp) and Unpooling (tum-vision/fusenet, unpooling_layer.cpp).

use crate::Result;
use crate::caffe::proto::deconvnet_unpooling_parameter::UnpoolMethod;
use crate::caffe::proto::{DeconvnetUnpoolingParameter, FusenetUnpoolingParameter, SegnetUpsampleParameter};
use crate::files::Data;
use crate::graph::{DType, Dim, Tensor, Var, Window};
use crate::layers::context::{fixed, positive, shapes_agree};
use crate::layers::{Layer, Tops};

/// DeconvNet's sizes, kernels and strides, which tables are made for.
const MAX_SIDE: u32 = 1 << 14;

pub fn segnet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    by_mask(layer, upsampled_size(layer)?)
}

/// The height and width that SegNet's `upsample_param` asks for.
pub fn upsampled_size(layer: &Layer) -> Result<[Dim; 2]> {
    let p = layer.param::<SegnetUpsampleParameter>();
    let [_, _, h, w] = layer.shape(0)?;
    if let (Some(height), Some(width)) = (p.upsample_h, p.upsample_w) {
        fixed_map(layer)?;
        return Ok(dims![positive("upsample_h", height)?, positive("upsample_w", width)?]);
    }
    let scale_h = positive("scale", p.scale_h.unwrap_or(p.scale()))?;
    let scale_w = positive("scale", p.scale_h.and(p.scale_w).unwrap_or(p.scale()))?;
    Ok([h * scale_h - i64::from(p.pad_out_h()), w * scale_w - i64::from(p.pad_out_w())])
}

pub fn fusenet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<FusenetUnpoolingParameter>();
    let [_, _, h, w] = layer.shape(0)?;
    if let (Some(height), Some(width)) = (p.output_h, p.output_w) {
        fixed_map(layer)?;
        return by_mask(layer, dims![positive("output_h", height)?, positive("output_w", width)?]);
    }
    ensure!(p.scale.is_some(), "`unpooling_param` needs a scale, or both output_h and output_w");
    let scale = positive("scale", p.scale())?;
    by_mask(layer, [h * scale, w * scale])
}

pub fn deconvnet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<DeconvnetUnpoolingParameter>();
    let size = pair("unpool_size", p.unpool_size, [p.unpool_h, p.unpool_w], None)?;
    let kernel = pair("kernel_size", p.kernel_size, [p.kernel_h, p.kernel_w], None)?;
    let stride = pair("stride", p.stride, [p.stride_h, p.stride_w], Some(1))?;
    ensure!([p.pad(), p.pad_h(), p.pad_w()] == [0; 3], "DeconvNet's unpooling allows no `pad`");
    let map = fixed_map(layer)?;
    if p.unpool() == UnpoolMethod::Max && layer.bottoms.len() == 2 {
        return by_mask(layer, size.map(Dim::from));
    }
    let axes =
        [0, 1].map(|at| Axis { at: at + 2, from: map[at], to: size[at], kernel: kernel[at], stride: stride[at] });
    let x = layer.x();
    let y = match p.unpool() {
        UnpoolMethod::Max => axes.iter().fold(x, |x, axis| axis.at_window_starts(x)),
        UnpoolMethod::Tile => spread(x, &axes)?,
        UnpoolMethod::Ave => spread(axes.iter().fold(x, |x, axis| axis.over_window_sizes(x)), &axes)?,
    };
    Ok(vec![y])
}

/// The height and width of the bottom. Where the top's are written out, they cannot vary.
fn fixed_map(layer: &Layer) -> Result<[i64; 2]> {
    let [_, _, h, w] = layer.shape(0)?;
    Ok([fixed(&h)?, fixed(&w)?])
}

/// A height and a width, from the `field` for `both` or from one field for `each`.
fn pair(field: &str, both: Option<u32>, each: [Option<u32>; 2], default: Option<u32>) -> Result<[i64; 2]> {
    let sides = match (both, each, default) {
        (Some(side), [None, None], _) | (None, [None, None], Some(side)) => [side; 2],
        (None, [Some(height), Some(width)], _) => [height, width],
        _ => bail!("there must be either `{field}`, or both its _h and _w fields"),
    };
    ensure!(sides.iter().all(|side| (1..=MAX_SIDE).contains(side)), "`{field}` must be between 1 and {MAX_SIDE}");
    Ok(sides.map(i64::from))
}

/// The mask, the second bottom, holds positions within one channel of the top.
fn by_mask<'g>(layer: &Layer<'g>, [height, width]: [Dim; 2]) -> Tops<'g> {
    let [n, c, h, w] = layer.shape(0)?;
    let fits = shapes_agree(&layer.x().shape(), &layer.bottoms[1].shape())?;
    ensure!(fits, "{} and the mask {} must have one shape", layer.describe(0), layer.describe(1));
    let flat = dims![n, c, &h * &w];
    let zeros = layer.g.filled(DType::FLOAT, 0.0, &dims![n, c, &height * &width]);
    let planes = zeros.scatter(2, layer.bottoms[1].reshape(&flat), layer.x().reshape(&flat));
    Ok(vec![planes.reshape(&dims![n, c, height, width])])
}

/// One spatial axis of an unpooling without a mask.
struct Axis {
    at: usize,
    /// Its size in the bottom and in the top.
    from: i64,
    to: i64,
    kernel: i64,
    stride: i64,
}

impl Axis {
    /// How many windows start within the top.
    fn windows(&self) -> i64 {
        self.from.min((self.to - 1) / self.stride + 1)
    }

    /// Puts each value at the start of its window. All that start beyond the top go to its end, where the last wins.
    fn at_window_starts<'g>(&self, x: Var<'g>) -> Var<'g> {
        let zero = self.from;
        let mut sources = vec![zero; self.to as usize];
        for source in (0..self.windows()).chain([self.from - 1]) {
            sources[(source * self.stride).clamp(0, self.to - 1) as usize] = source;
        }
        let after = dims![i64::from(self.at == 2), i64::from(self.at == 3)];
        x.pad(&dims![0, 0], &after, 0.0).gather(self.at, x.g.integers(&sources))
    }

    /// Divides each value by the part of its window that lies within the top.
    fn over_window_sizes<'g>(&self, x: Var<'g>) -> Var<'g> {
        let size = |window: i64| self.kernel.min(self.to - window * self.stride) as f32;
        let sizes: Vec<f32> = (0..self.windows()).map(size).collect();
        x.slice(self.at, 0, self.windows()) / x.g.floats(&[self.windows()], &sizes).aligned(self.at, 4)
    }
}

/// Adds each value to all of its window.
fn spread<'g>(x: Var<'g>, [down, across]: &[Axis; 2]) -> Result<Var<'g>> {
    let channels = fixed(&x.dim(1))?;
    let dims = vec![channels, 1, down.kernel, across.kernel];
    let count = crate::caffe::element_count(&dims).ok_or_else(|| error!("`kernel_size` is too large"))?;
    let ones = x.g.constant(Tensor::new(DType::FLOAT, dims, Data::filled(1.0, count as u64)));
    let window = Window::new(&[down.kernel, across.kernel], &[down.stride, across.stride], &[0, 0]);
    let inside = x.crop(&[down, across].map(|axis| (axis.at, Dim::from(0), Dim::from(axis.windows()))));
    let sums = inside.conv_transpose(ones, None, &window, channels);
    let missing = [down, across].map(|axis| (Dim::from(axis.to) - sums.dim(axis.at)).at_least(0));
    let filled_up = sums.pad(&dims![0, 0], &missing, 0.0);
    Ok(filled_up.crop(&[down, across].map(|axis| (axis.at, Dim::from(0), Dim::from(axis.to)))))
}
