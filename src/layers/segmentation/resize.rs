//! Layers that resize an image.

use super::unpool::upsampled_size;
use crate::Result;
use crate::caffe::proto::{DarknetUpsampleParameter, InterpParameter, RfcnPrivInterpFields, SegnetUpsampleParameter};
use crate::graph::{DType, Dim, Var};
use crate::layers::context::{fixed, positive};
use crate::layers::{Layer, Tops};

/// Bilinear with the corners aligned (hszhao/PSPNet, interp_layer.cpp). A zoom multiplies the gaps between pixels.
pub fn interp<'g>(layer: &Layer<'g>) -> Tops<'g> {
    interp_with_zoom(layer, |size, zoom| (size - 1) * zoom + 1)
}

/// The same in openvinotoolkit/training_toolbox_caffe, where a zoom multiplies the size.
pub fn openvino_interp<'g>(layer: &Layer<'g>) -> Tops<'g> {
    interp_with_zoom(layer, |size, zoom| size * zoom)
}

pub fn only_zooms(layer: &Layer) -> bool {
    let p = layer.param::<InterpParameter>();
    p.zoom_factor() > 1 && p.shrink_factor.is_none()
}

fn interp_with_zoom<'g>(layer: &Layer<'g>, zoomed: fn(Dim, i64) -> Dim) -> Tops<'g> {
    let p = layer.param::<InterpParameter>();
    let [_, _, h, w] = layer.shape(0)?;
    ensure!(p.pad_beg() <= 0 && p.pad_end() <= 0, "`pad_beg` and `pad_end` can only crop, so must not be positive");
    let start = Dim::from(p.pad_beg()) * -1;
    let cuts = [(2, start.clone(), h + p.pad_end()), (3, start, w + p.pad_end())];
    let is_empty = cuts.iter().any(|(_, start, end)| (end - start).known().is_some_and(|size| size <= 0));
    ensure!(!is_empty, "`pad_beg` and `pad_end` leave nothing of {}", layer.describe(0));
    let x = layer.x().crop(&cuts);

    let [height, width] = interp_size(layer, &p, [x.dim(2), x.dim(3)], zoomed)?;
    Ok(vec![if height == x.dim(2) && width == x.dim(3) { x } else { x.resize_aligned(height, width) }])
}

/// Which fields are present decides, in this order.
fn interp_size(layer: &Layer, p: &InterpParameter, own: [Dim; 2], zoomed: fn(Dim, i64) -> Dim) -> Result<[Dim; 2]> {
    let shrink = p.shrink_factor.map(|factor| positive("shrink_factor", factor)).transpose()?;
    let zoom = p.zoom_factor.map(|factor| positive("zoom_factor", factor)).transpose()?;
    let given = p.height.zip(p.width);

    let uses_blob_size = layer.param::<RfcnPrivInterpFields>().use_blob_size();
    if uses_blob_size || layer.bottoms.len() == 2 {
        let has_no_size = shrink.is_none() && zoom.is_none() && given.is_none();
        let is_sized_by_bottom = layer.bottoms.len() == 2 && (uses_blob_size || has_no_size);
        ensure!(is_sized_by_bottom, "a second `bottom` goes with use_blob_size");
        let [_, _, height, width] = layer.shape(1)?;
        return Ok([height, width]);
    }
    Ok(match (shrink, zoom, given) {
        (Some(shrink), None, _) => own.map(|size| (size - 1).div_floor(shrink) + 1),
        (None, Some(zoom), _) => own.map(|size| zoomed(size, zoom)),
        (_, _, Some((height, width))) => dims![positive("height", height)?, positive("width", width)?],
        (Some(shrink), Some(zoom), None) => own.map(|size| (size - 1).div_floor(shrink) * zoom + 1),
        (None, None, None) => bail!("`interp_param` needs a zoom_factor, a shrink_factor, or a height and a width"),
    })
}

/// Makes a square of each pixel (ChenYingpeng/darknet2caffe, upsample_layer.cpp).
pub fn darknet_upsample<'g>(layer: &Layer<'g>) -> Tops<'g> {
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
pub fn pytorch_upsample<'g>(layer: &Layer<'g>) -> Tops<'g> {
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
