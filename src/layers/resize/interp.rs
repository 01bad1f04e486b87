//! Interp: bilinear, with the corner pixels of the bottom and the top on each other (hszhao/PSPNet, interp_layer.cpp).

use crate::Result;
use crate::caffe::proto::{InterpParameter, RfcnPrivInterpFields};
use crate::graph::{Alignment, Dim};
use crate::layers::context::positive;
use crate::layers::{Layer, Tops};

/// A zoom multiplies the gaps between pixels.
pub fn deeplab<'g>(layer: &Layer<'g>) -> Tops<'g> {
    interp_with_zoom(layer, |size, zoom| (size - 1) * zoom + 1)
}

/// DeepLab v1's, which takes the size from one field or pair of fields only.
pub fn deeplab_v1<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<InterpParameter>();
    let ways = [p.zoom_factor.is_some(), p.shrink_factor.is_some(), p.height.is_some() && p.width.is_some()];
    let given = ways.into_iter().filter(|&is_given| is_given).count();
    ensure!(given == 1, "`interp_param` needs just one of zoom_factor, shrink_factor, and height with width");
    deeplab(layer)
}

/// Interp in openvinotoolkit/training_toolbox_caffe, where a zoom multiplies the size.
pub fn openvino<'g>(layer: &Layer<'g>) -> Tops<'g> {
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

    let top = interp_size(layer, &p, [x.dim(2), x.dim(3)], zoomed)?;
    Ok(vec![x.resize_linear(top, Alignment::Corners)])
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
