//! facebookarchive/C3D's layers, over (batch, channels, time, height, width): convolution3d_layer.cpp,
//! deconvolution3d_layer.cpp and pool3d_layer.cpp in both of its versions.
//!
//! Version 1.0 is written in V1 syntax, and all its blobs have five axes.

use crate::Result;
use crate::caffe::proto::pooling_parameter::PoolMethod;
use crate::caffe::proto::{C3dConvolutionParameter, C3dPoolingParameter, ConvolutionParameter, PoolingParameter};
use crate::layers::context::{divided, positive, shapes_agree};
use crate::layers::stock::conv::Geometry;
use crate::layers::stock::inner_product;
use crate::layers::stock::pooling::{Pooling, Rounding};
use crate::layers::{Layer, NetLayer, Tops};

/// `group` is never read, and `filter_group` only splits the work: every filter sees all channels.
fn geometry(layer: &Layer, has_bias: bool) -> Result<Geometry> {
    layer.shape::<5>(0)?;
    let p = layer.param::<C3dConvolutionParameter>();
    positive("kernel_depth", p.kernel_depth())?;
    positive("temporal_stride", p.temporal_stride())?;
    let filter_groups = positive("filter_group", p.filter_group())?;
    divided("num_output", &i64::from(p.num_output()).into(), "filter_group", filter_groups)?;
    let as_stock = ConvolutionParameter {
        num_output: p.num_output,
        bias_term: Some(has_bias),
        kernel_size: vec![p.kernel_depth(), p.kernel_size(), p.kernel_size()],
        stride: vec![p.temporal_stride(), p.stride(), p.stride()],
        pad: vec![p.temporal_pad(), p.pad(), p.pad()],
        weight_filler: p.weight_filler,
        bias_filler: p.bias_filler,
        ..ConvolutionParameter::default()
    };
    Geometry::new(layer, as_stock)
}

pub fn convolution<'g>(layer: &Layer<'g>) -> Tops<'g> {
    geometry(layer, layer.param::<C3dConvolutionParameter>().bias_term())?.convolution(layer)
}

pub fn deconvolution_1_0<'g>(layer: &Layer<'g>) -> Tops<'g> {
    geometry(layer, layer.param::<C3dConvolutionParameter>().bias_term())?.deconvolution(layer)
}

/// It takes `bias_term` from `convolution_param` by mistake, so as a rule it has a bias.
pub fn deconvolution_1_1<'g>(layer: &Layer<'g>) -> Tops<'g> {
    geometry(layer, layer.param::<ConvolutionParameter>().bias_term())?.deconvolution(layer)
}

/// Time is never padded, and a last window is never dropped.
pub fn pooling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.shape::<5>(0)?;
    let p = layer.param::<C3dPoolingParameter>();
    positive("kernel_depth", p.kernel_depth())?;
    positive("temporal_stride", p.temporal_stride())?;
    ensure!(p.pool() != PoolMethod::Stochastic, "C3D has no STOCHASTIC `pool`ing");
    ensure!(p.pad() == 0 || p.pool() == PoolMethod::Ave, "C3D allows a `pad` only in AVE pooling");
    let pooling = Pooling {
        method: p.pool().into(),
        kernel: vec![p.kernel_depth(), p.kernel_size(), p.kernel_size()],
        stride: vec![p.temporal_stride(), p.stride(), p.stride()],
        pad: vec![0, p.pad(), p.pad()],
        rounding: Rounding::Up,
        ..Pooling::new(&PoolingParameter::default())?
    };
    pooling.apply(layer)
}

/// The top is (N, outputs, 1, 1, 1).
pub fn inner_product<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(inner_product::inner_product(layer)?.into_iter().map(|y| y.aligned(0, y.rank().max(5))).collect())
}

/// SOFTMAX normalises each whole item.
pub fn softmax<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.require_rank(0, 2)?;
    let x = layer.x();
    Ok(vec![x.merge_axes(1, x.rank()).softmax(1).reshape(&x.shape())])
}

/// VOXEL_SOFTMAX normalises the channels of each voxel.
pub fn voxel_softmax<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.shape::<5>(0)?;
    Ok(vec![layer.x().softmax(1)])
}

/// ELTWISE_PRODUCT, the forerunner of Eltwise.
pub fn product<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let mut product = layer.x();
    for (index, &factor) in layer.bottoms.iter().enumerate().skip(1) {
        let is_alike = shapes_agree(&layer.x().shape(), &factor.shape())?;
        ensure!(is_alike, "{} and {} must have one shape", layer.describe(0), layer.describe(index));
        product = product * factor;
    }
    Ok(vec![product])
}

/// Whether the layer is in V1 syntax, in a net that has five `input_dim` or one of C3D's own types.
pub fn is_of_1_0(layer: &Layer) -> bool {
    fn is_sign(other: &NetLayer) -> bool {
        let layer_type = other.definition.proto.r#type();
        let is_c3ds = layer_type.ends_with("3D") || layer_type.starts_with("VIDEO_");
        other.definition.has_five_input_dims || (other.definition.is_legacy && is_c3ds)
    }
    layer.itself().definition.is_legacy && layer.net.ask("C3D-v1.0", |layers| layers.iter().any(is_sign))
}
