//! chuckcho/video-caffe's NdConvolution and NdPooling (cudnn_ndconv_layer.cpp, cudnn_ndpooling_layer.cpp). They are
//! the usual layers, with the window in `kernel_shape`, `stride_shape` and `pad_shape`; the usual fields are not read.

use super::pooling::by_cudnn;
use crate::Result;
use crate::caffe::proto::{BlobShape, ConvolutionParameter, PoolingParameter, WindowShapeFields};
use crate::layers::stock::conv::Geometry;
use crate::layers::stock::pooling::{Pooling, Rounding};
use crate::layers::{Layer, Tops};

/// The kernel, the stride and the padding.
fn shapes(layer: &Layer) -> Result<[Vec<u32>; 3]> {
    let p = layer.param::<WindowShapeFields>();
    ensure!(p.kernel_shape.is_some(), "it needs a `kernel_shape`");
    let axes = layer.x().rank().saturating_sub(2);
    let sizes = |field: &str, shape: Option<BlobShape>| {
        let Some(shape) = shape else { return Ok(Vec::new()) };
        ensure!(shape.dim.len() == axes, "`{field}` must have a dim for each spatial axis of {}", layer.describe(0));
        let checked = |size: i64| u32::try_from(size).map_err(|_| error!("`{field}` cannot have the dim {size}"));
        shape.dim.into_iter().map(checked).collect()
    };
    Ok([
        sizes("kernel_shape", p.kernel_shape)?,
        sizes("stride_shape", p.stride_shape)?,
        sizes("pad_shape", p.pad_shape)?,
    ])
}

pub fn convolution<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let ConvolutionParameter { num_output, bias_term, group, weight_filler, bias_filler, .. } = layer.param();
    let [kernel_size, stride, pad] = shapes(layer)?;
    let window = ConvolutionParameter { kernel_size, stride, pad, ..ConvolutionParameter::default() };
    let p = ConvolutionParameter { num_output, bias_term, group, weight_filler, bias_filler, ..window };
    Geometry::new(layer, p)?.convolution(layer)
}

pub fn pooling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let PoolingParameter { pool, global_pooling, .. } = layer.param();
    let plain = Pooling::new(&PoolingParameter { pool, global_pooling, ..PoolingParameter::default() })?;
    let [kernel, stride, pad] = shapes(layer)?;
    let kernel = if plain.is_global { Vec::new() } else { kernel };
    by_cudnn(layer, &Pooling { kernel, stride, pad, rounding: Rounding::UpUnlessOwnPadding, ..plain })
}
