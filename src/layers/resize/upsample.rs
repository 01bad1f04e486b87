//! The layers named Upsample that take no mask.

use crate::Result;
use crate::caffe::proto::{DarknetUpsampleParameter, SegnetUpsampleParameter};
use crate::graph::{DType, Dim, Var};
use crate::layers::context::{fixed, positive};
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
    let [height, width] = upsampled_size(layer)?;
    Ok(vec![nearest(layer.x(), [height, width])?])
}

/// Output pixel `i` is input pixel `⌊i · input size / output size⌋`.
fn nearest(x: Var, [height, width]: [Dim; 2]) -> Result<Var> {
    let whole_factor =
        |size: &Dim, own: Dim| Dim::ratio(&dims![size], &dims![own])?.known().filter(|&factor| own * factor == *size);
    if let (Some(down), Some(across)) = (whole_factor(&height, x.dim(2)), whole_factor(&width, x.dim(3))) {
        return Ok(x.repeat_pixels(down, across));
    }
    let mut y = x;
    for (axis, size) in [(2, height), (3, width)] {
        let sources = x.g.count_up(&size).cast(DType::INT64) * x.g.integers(&[fixed(&x.dim(axis))?]);
        y = y.gather(axis, sources / x.g.sizes(&[size]));
    }
    Ok(y)
}
