//! Interp, and the two layers called Upsample.

use super::context::{fixed, positive, shapes_agree};
use super::{Dialect, Layer, Tops, param};
use crate::graph::{DType, Dim};

/// Bilinear resizing with the corners aligned.
pub fn interp<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, [_, _, h, w]) = (param(&layer.proto.interp_param), layer.shape(0)?);
    ensure!(p.pad_beg() <= 0 && p.pad_end() <= 0, "`pad_beg` and `pad_end` can only crop, so must not be positive");
    let start = Dim::from(p.pad_beg()) * -1;
    let cuts = [(2, start.clone(), h + p.pad_end()), (3, start, w + p.pad_end())];
    let is_empty = cuts.iter().any(|(_, start, end)| (end - start).known().is_some_and(|size| size <= 0));
    ensure!(!is_empty, "`pad_beg` and `pad_end` leave nothing of {}", layer.describe(0));
    let x = layer.x().crop(&cuts);

    let factor = |field, value: Option<i32>| value.map(|value| positive(field, value)).transpose();
    let (shrink, zoom) = (factor("shrink_factor", p.shrink_factor)?, factor("zoom_factor", p.zoom_factor)?);
    let size = |axis: usize, given: Option<i32>| {
        let gaps = x.dim(axis) - 1;
        // Which fields are present decides, in this order.
        Ok(match (shrink, zoom, p.height.and(p.width).and(given)) {
            (None, None, None) if layer.bottoms.len() == 2 => layer.shape::<4>(1)?[axis].clone(),
            _ if p.use_blob_size() && layer.bottoms.len() == 2 => layer.shape::<4>(1)?[axis].clone(),
            _ if p.use_blob_size() || layer.bottoms.len() == 2 => bail!("a second `bottom` goes with use_blob_size"),
            (Some(shrink), None, _) => gaps.div_floor(shrink) + 1,
            (None, Some(zoom), _) if layer.speaks(Dialect::Openvino) => x.dim(axis) * zoom,
            (None, Some(zoom), _) => gaps * zoom + 1,
            (_, _, Some(given)) => positive(["height", "width"][axis - 2], given)?.into(),
            (Some(shrink), Some(zoom), _) => gaps.div_floor(shrink) * zoom + 1,
            _ => bail!("`interp_param` needs a zoom_factor, a shrink_factor, or a height and a width"),
        })
    };
    let (height, width) = (size(2, p.height)?, size(3, p.width)?);
    Ok(vec![if height == x.dim(2) && width == x.dim(3) { x } else { x.resize_aligned(height, width) }])
}

pub fn upsample<'g>(layer: &Layer<'g>) -> Tops<'g> {
    if layer.bottoms.len() == 2 {
        return unpool(layer);
    }
    let p = param(&layer.proto.upsample_param);
    layer.shape::<4>(0)?;
    let has_segnet_fields =
        p.scale_h.or(p.scale_w).or(p.upsample_h).or(p.upsample_w).is_some() || p.pad_out_h() || p.pad_out_w();
    ensure!(!has_segnet_fields, "`upsample_param` has SegNet's fields, which need the mask as a second bottom");
    let times = positive("scale", p.scale.unwrap_or(1))?;
    Ok(vec![if times == 1 { layer.x() } else { layer.x().repeat_pixels(times) }])
}

/// SegNet's: puts each value where a Pooling layer's mask says that its maximum was.
fn unpool<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, x, [n, c, h, w]) = (param(&layer.proto.upsample_param), layer.x(), layer.shape(0)?);
    let fits = shapes_agree(&x.shape(), &layer.bottoms[1].shape())?;
    ensure!(fits, "{} and the mask {} must have one shape", layer.describe(0), layer.describe(1));
    let size = |own: &Dim, given: Option<u32>, scale: Option<u32>, is_odd: bool| match p
        .upsample_h
        .and(p.upsample_w)
        .and(given)
    {
        Some(size) => fixed(own).and(positive("upsample_h", size)).map(Dim::from),
        None => Ok(own * positive("scale", p.scale_h.and(scale).unwrap_or(p.scale()))? - i64::from(is_odd)),
    };
    let (height, width) =
        (size(&h, p.upsample_h, p.scale_h, p.pad_out_h())?, size(&w, p.upsample_w, p.scale_w, p.pad_out_w())?);
    let flat = dims![n, c, &h * &w];
    let zeros = layer.g.filled(DType::FLOAT, 0.0, &dims![n, c, &height * &width]);
    Ok(vec![zeros.scatter(2, layer.bottoms[1].reshape(&flat), x.reshape(&flat)).reshape(&dims![n, c, height, width])])
}
