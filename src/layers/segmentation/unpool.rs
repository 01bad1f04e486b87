//! Upsample with a mask (alexgkendall/caffe-segnet, upsample_layer.cpp): each value goes where a Pooling layer's
//! mask says that its maximum was.

use crate::Result;
use crate::caffe::proto::SegnetUpsampleParameter;
use crate::graph::{DType, Dim};
use crate::layers::context::{fixed, positive, shapes_agree};
use crate::layers::{Layer, Tops};

pub fn segnet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [n, c, h, w] = layer.shape(0)?;
    let fits = shapes_agree(&layer.x().shape(), &layer.bottoms[1].shape())?;
    ensure!(fits, "{} and the mask {} must have one shape", layer.describe(0), layer.describe(1));
    let [height, width] = upsampled_size(layer)?;
    let flat = dims![n, c, &h * &w];
    let zeros = layer.g.filled(DType::FLOAT, 0.0, &dims![n, c, &height * &width]);
    let planes = zeros.scatter(2, layer.bottoms[1].reshape(&flat), layer.x().reshape(&flat));
    Ok(vec![planes.reshape(&dims![n, c, height, width])])
}

/// The height and width that SegNet's `upsample_param` asks for.
pub fn upsampled_size(layer: &Layer) -> Result<[Dim; 2]> {
    let p = layer.param::<SegnetUpsampleParameter>();
    let [_, _, h, w] = layer.shape(0)?;
    if let (Some(height), Some(width)) = (p.upsample_h, p.upsample_w) {
        fixed(&h)?;
        fixed(&w)?;
        return Ok(dims![positive("upsample_h", height)?, positive("upsample_w", width)?]);
    }
    let scale_h = positive("scale", p.scale_h.unwrap_or(p.scale()))?;
    let scale_w = positive("scale", p.scale_h.and(p.scale_w).unwrap_or(p.scale()))?;
    Ok([h * scale_h - i64::from(p.pad_out_h()), w * scale_w - i64::from(p.pad_out_w())])
}
