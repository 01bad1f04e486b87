//! BVLC's Pooling over more axes, as each fork spells it (pooling_layer.cpp there, unless another file is named).

use crate::Result;
use crate::caffe::proto::{P3dPoolingFields, PoolingDilationFields, PoolingListFields, PoolingParameter};
use crate::layers::context::positive;
use crate::layers::stock::pooling::{Method, Pooling, Rounding};
use crate::layers::stock::window::list_or_pair;
use crate::layers::{Layer, Tops};

/// The fields of the forks in which `kernel_size`, `stride` and `pad` are lists.
pub fn with_lists(layer: &Layer) -> Result<Pooling> {
    let p = layer.param::<PoolingParameter>();
    let lists = layer.param::<PoolingListFields>();
    Ok(Pooling {
        kernel: list_or_pair("kernel_size", &lists.kernel_size, [p.kernel_h, p.kernel_w])?,
        stride: list_or_pair("stride", &lists.stride, [p.stride_h, p.stride_w])?,
        pad: list_or_pair("pad", &lists.pad, [p.pad_h, p.pad_w])?,
        channel_axis: layer.axis("axis", lists.axis())?,
        ..Pooling::new(&p)?
    })
}

/// The same, for those that judge each axis by its own padding.
fn with_separate_axes(layer: &Layer) -> Result<Pooling> {
    let mut pooling = with_lists(layer)?;
    if pooling.rounding != Rounding::Down {
        pooling.rounding = Rounding::UpUnlessOwnPadding;
    }
    Ok(pooling)
}

/// yulequan/3D-Caffe's Pooling and PoolingND (pooling_nd_layer.cpp).
pub fn caffe_3d<'g>(layer: &Layer<'g>) -> Tops<'g> {
    with_lists(layer)?.apply(layer)
}

/// VisionLearningGroup/R-C3D's and shurans/sscnet's.
pub fn r_c3d<'g>(layer: &Layer<'g>) -> Tops<'g> {
    by_cudnn(layer, &with_separate_axes(layer)?)
}

/// For a fork that leaves its volumes to cuDNN, which does not document the divisor of an overhanging average.
pub fn by_cudnn<'g>(layer: &Layer<'g>, pooling: &Pooling) -> Tops<'g> {
    if pooling.method == Method::Average && pooling.overhangs(layer)? {
        return Err(
            error!(Unsupported: "its last AVE `pool`ing window overhangs, and cuDNN's divisor there is not known")
                .remedy("give the input a size that the windows fill exactly, with --input-shape"),
        );
    }
    pooling.apply(layer)
}

/// naibaf7/caffe's, as on the GPU: the taps of a window lie `dilation` apart.
pub fn opencl<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let dilation = layer.param::<PoolingDilationFields>().dilation;
    Pooling { dilation, ..with_separate_axes(layer)? }.apply(layer)
}

/// ZhaofanQiu/pseudo-3d-residual-networks' Pooling3D (pooling3d_layer.cpp), in which time has fields of its own.
pub fn p3d<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.shape::<5>(0)?;
    let time = layer.param::<P3dPoolingFields>();
    let mut pooling = Pooling::new(&layer.param())?;
    if !pooling.is_global {
        positive("kernel_l", time.kernel_l())?;
    }
    pooling.kernel = after_time(time.kernel_l(), &pooling.kernel, 0);
    pooling.stride = after_time(time.stride_l(), &pooling.stride, 1);
    pooling.pad = after_time(time.pad_l(), &pooling.pad, 0);
    pooling.apply(layer)
}

/// The value for time, then those for height and width, of which there may be one for both or none.
fn after_time(time: u32, image: &[u32], default: u32) -> Vec<u32> {
    vec![time, *image.first().unwrap_or(&default), *image.last().unwrap_or(&default)]
}

/// Whether it is a volume that all these forks pool alike.
pub fn is_plain_volume(layer: &Layer) -> bool {
    layer.x().rank() == 5 && !has_unpadded_gaps(layer)
}

/// Whether one axis is padded, while on another that is not, a window can start beyond the input.
pub fn has_unpadded_gaps(layer: &Layer) -> bool {
    let Ok(window) = with_lists(layer).and_then(|pooling| pooling.window(layer)) else { return false };
    let has_gaps = |axis: usize| window.pad_before[axis] == 0 && window.stride[axis] > window.kernel[axis];
    window.pad_before.iter().any(|&pad| pad > 0) && (0..window.kernel.len()).any(has_gaps)
}
