//! Layers that cut a blob down: to another's size, or by a margin.
//!
//! BVLC's Crop takes its offsets from `crop_param`, and 0 without it. HED's Crop (s9xie/hed, crop_layer.cpp) and
//! AutoCrop (yun-liu/RCF) have no parameters, and line their bottoms up by following the layers before them.

use crate::caffe::proto::{CropCenterParameter, CropParameter, DeeplabPaddingParameter};
use crate::graph::Dim;
use crate::layers::{Layer, NetLayer, Tops};
use crate::words::list;

pub fn bvlc<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<CropParameter>();
    let axis = layer.axis("axis", p.axis())?;
    let count = layer.x().rank() - axis;
    let offsets = match p.offset[..] {
        [] | [_] => vec![p.offset.first().copied().unwrap_or(0).into(); count],
        _ => p.offset.iter().map(|&offset| offset.into()).collect(),
    };
    ensure!(offsets.len() == count, "there must be one `offset`, or one for each of the {count} cropped axes");
    crop_from(layer, axis, &offsets)
}

pub fn aligning<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let is_traceable = layer.grids[0].is_traceable_with(&layer.grids[1]);
    ensure!(is_traceable || !layer.is_guess.get(), "HED's Caffe cannot trace its bottoms");
    crop_from(layer, 2, &aligning_offsets(layer)?)
}

/// BVLC's Caffe got its Crop only after V1 syntax had gone.
pub fn is_in_v1_syntax(layer: &Layer) -> bool {
    layer.itself().definition.is_legacy
}

/// Whether the net has a field that HED's Caffe lacks.
pub fn net_is_newer_than_hed(layer: &Layer) -> bool {
    let is_newer = |other: &NetLayer| {
        other.definition.own_field("crop_param").is_some()
            || other.definition.written("convolution_param", "dilation").is_some()
    };
    !is_in_v1_syntax(layer) && layer.net.ask("is newer than HED", |layers| layers.iter().any(is_newer))
}

/// Whether HED's Crop can run here, and cuts elsewhere than BVLC's.
pub fn lines_up_past_the_corner(layer: &Layer) -> bool {
    layer.grids[0].is_traceable_with(&layer.grids[1]) && aligning_offsets(layer).is_ok_and(|offsets| offsets != [0, 0])
}

pub fn lines_up_after_wide_padding(layer: &Layer) -> bool {
    layer.grids.iter().any(|grid| grid.is_overpadded) && lines_up_past_the_corner(layer)
}

/// The offsets that put each pixel of the first bottom on the second's pixel for the same place in the image.
fn aligning_offsets(layer: &Layer) -> crate::Result<[i64; 2]> {
    layer.shape::<4>(0)?;
    let remedy = "make it a Crop with its offset spelt out: crop_param { axis: 2 offset: … }";
    let position = layer.grids[0].position_of(&layer.grids[1]);
    let position = position.ok_or_else(|| error!("its bottoms do not map to one image at one scale").remedy(remedy))?;
    if position.iter().any(|at| (at - at.round()).abs() > 1e-6 || at.round() < 0.0) {
        return Err(error!("its bottoms line up at {}, which is not a pixel", list(position)).remedy(remedy));
    }
    Ok(position.map(|at| at.round() as i64))
}

fn crop_from<'g>(layer: &Layer<'g>, first_axis: usize, offsets: &[i64]) -> Tops<'g> {
    let x = layer.x();
    let like = layer.bottoms[1];
    layer.require_rank(1, x.rank())?;
    let mut cuts = Vec::new();
    for (axis, &offset) in (first_axis..).zip(offsets) {
        let end = like.dim(axis) + offset;
        let fits = (x.dim(axis) - &end).known().is_none_or(|room| room >= 0);
        ensure!(
            fits,
            "at `offset` {offset}, {} does not cover {} on axis {axis}",
            layer.describe(0),
            layer.describe(1)
        );
        cuts.push((axis, offset.into(), end));
    }
    let offset = |axis: usize| if (first_axis..x.rank()).contains(&axis) { offsets[axis - first_axis] } else { 0 };
    layer.top_grid.set(Some(layer.grids[0].cropped([offset(2), offset(3)])));
    Ok(vec![x.crop(&cuts)])
}

/// waifu2x's (lltcggie/caffe), which takes a margin off both ends of each axis.
pub fn crop_center<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let margins = layer.param::<CropCenterParameter>().crop_size;
    let x = layer.x();
    ensure!(margins.len() == x.rank(), "there must be one `crop_size` for each axis of {}", layer.describe(0));
    let cut = |(axis, margin): (usize, &u32)| (axis, Dim::from(margin), x.dim(axis) - margin);
    let cuts: Vec<_> = margins.iter().enumerate().map(cut).collect();
    let leaves_some = cuts.iter().all(|(_, start, end)| (end - start).known().is_none_or(|size| size > 0));
    ensure!(leaves_some, "`crop_size` leaves nothing of {}", layer.describe(0));
    Ok(vec![x.crop(&cuts)])
}

/// DeepLab v1's (TheLegendAli/DeepLab-Context, padding_layer.cpp), which adds zeros around a map, or crops it.
pub fn padding<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<DeeplabPaddingParameter>();
    let x = layer.x().reshape(&layer.padded_shape(0)?);
    let before = i64::from(p.pad_beg());
    let after = i64::from(p.pad_end());
    if before >= 0 && after >= 0 {
        return Ok(vec![x.pad(&dims![before, before], &dims![after, after], 0.0)]);
    }
    ensure!(before <= 0 && after <= 0, "`pad_beg` and pad_end must both pad or both crop");
    let leaves_some = [2, 3].iter().all(|&axis| x.dim(axis).known().is_none_or(|size| size + before + after > 0));
    ensure!(leaves_some, "`pad_beg` and pad_end leave nothing of {}", layer.describe(0));
    Ok(vec![x.crop(&[2, 3].map(|axis| (axis, Dim::from(-before), x.dim(axis) + after)))])
}
