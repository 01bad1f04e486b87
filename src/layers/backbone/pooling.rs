//! Poolings that differ from BVLC's in the size of their output (pooling_layer.cpp in each fork).

use crate::Result;
use crate::caffe::proto::pooling_parameter::PoolMethod;
use crate::caffe::proto::{CeilModeFields, PoolingParameter};
use crate::layers::stock::pooling::{Pooling, Rounding};
use crate::layers::{Layer, Tops};

fn read(layer: &Layer) -> Result<Pooling> {
    let mut pooling = Pooling::of_images(layer)?;
    if !layer.param::<CeilModeFields>().ceil_mode() {
        pooling.rounding = Rounding::Down;
    }
    Ok(pooling)
}

/// soeaver/py-RFCN-priv's, which rounds the size down unless `ceil_mode`.
pub fn ceil_mode<'g>(layer: &Layer<'g>) -> Tops<'g> {
    read(layer)?.apply(layer)
}

/// ChenYingpeng/darknet2caffe's, which gives one more row and column when kernel minus stride is odd.
pub fn darknet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let mut pooling = read(layer)?;
    let window = pooling.window(layer)?;
    pooling.adds_window = (window.kernel[0] - window.stride[0]) % 2 == 1;
    pooling.slide(layer, &window)
}

/// The layer that YOLOv3-tiny needs that fork for: it keeps the size with an even kernel.
pub fn has_even_kernel_and_no_stride(layer: &Layer) -> bool {
    let p = layer.param::<PoolingParameter>();
    p.pool() == PoolMethod::Max
        && p.stride_h.unwrap_or(p.stride()) == 1
        && !p.global_pooling()
        && p.kernel_h.unwrap_or(p.kernel_size()).is_multiple_of(2)
}
