//! The layers named Upsample that take no mask.

use super::axis::nearest;
use super::size;
use crate::caffe::proto::onnx_upsample_parameter::Mode;
use crate::caffe::proto::{DarknetUpsampleParameter, OnnxUpsampleParameter, SegnetUpsampleParameter};
use crate::graph::Alignment;
use crate::layers::context::positive;
use crate::layers::segmentation::unpool::upsampled_size;
use crate::layers::{Layer, Tops};

/// Makes a square of each pixel (ChenYingpeng/darknet2caffe, upsample_layer.cpp).
pub fn darknet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.shape::<4>(0)?;
    // The fork's default of 1 is never meant: people remove the block for TensorRT, whose plug-in has the factor.
    let Some(scale) = layer.param::<DarknetUpsampleParameter>().scale else {
        return Err(error!("this Upsample has no scale, and the forks' defaults differ")
            .remedy("add the one that it was trained with, such as: upsample_param { scale: 2 }"));
    };
    let times = positive("scale", scale)?;
    Ok(vec![if times == 1 { layer.x() } else { layer.x().repeat_pixels(times, times) }])
}

/// Nearest interpolation, as xxradon/PytorchToCaffe writes it with SegNet's fields and no mask.
pub fn pytorch<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<SegnetUpsampleParameter>();
    ensure!(
        !p.pad_out_h() && !p.pad_out_w(),
        "`upsample_param` has SegNet's padding, which needs a mask as a second bottom"
    );
    ensure!(p.upsample_h.is_some() == p.upsample_w.is_some(), "`upsample_h` and `upsample_w` go together");
    ensure!(p.scale_h.is_some() == p.scale_w.is_some(), "`scale_h` and `scale_w` go together");
    Ok(vec![nearest(layer.x(), upsampled_size(layer)?)])
}

/// Nearest, or bilinear with the corners aligned (Wulingtian/yolov5_caffe, upsample_layer.cu).
pub fn onnx2caffe<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<OnnxUpsampleParameter>();
    let [_, _, h, w] = layer.shape(0)?;
    let top = match (p.height.zip(p.width), p.height_scale.zip(p.width_scale)) {
        _ if layer.bottoms.len() == 2 => size::of_bottom(layer, 1)?,
        (Some((height, width)), _) => [size::given("height", height)?, size::given("width", width)?],
        (None, Some((down, across))) => {
            [size::scaled(&h, "height_scale", down as f32)?, size::scaled(&w, "width_scale", across as f32)?]
        }
        (None, None) => bail!("`upsample_param` needs height and width, or height_scale and width_scale"),
    };
    Ok(vec![match p.mode() {
        Mode::Nearest => nearest(layer.x(), top),
        Mode::Bilinear => layer.x().resize_linear(top, Alignment::Corners),
    }])
}

/// SegNet's mask comes from a Pooling layer, and has the shape of the first bottom.
pub fn is_sized_by_a_bottom(layer: &Layer) -> bool {
    let [x, second] = layer.bottoms[..] else { return false };
    let writer = &layer.writer(1).definition.proto;
    let is_mask = writer.r#type() == "Pooling" && writer.top.get(1) == layer.proto.bottom.get(1);
    !is_mask && !layer.writer(1).is_a("Split") && x.shape() != second.shape()
}
