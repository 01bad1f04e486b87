//! Layers that cut a blob down: to another's size, or by a margin.

use super::{Layer, Tops, param};
use crate::graph::Dim;
use crate::words::list;

pub fn crop<'g>(layer: &Layer<'g>) -> Tops<'g> {
    if layer.proto.crop_param.is_none() && layer.grids.iter().any(|grid| grid.is_overpadded) {
        let offsets = aligning_offsets(layer)?;
        layer.note(format!(
            "no crop_param after a widely padded convolution: cropped as HED does, at {}",
            list(offsets)
        ));
        return crop_from(layer, 2, &offsets);
    }
    let p = param(&layer.proto.crop_param);
    let axis = layer.axis("axis", p.axis())?;
    let count = layer.x().rank() - axis;
    let offsets = match p.offset[..] {
        [] | [_] => vec![p.offset.first().copied().unwrap_or(0).into(); count],
        _ => p.offset.iter().map(|&offset| offset.into()).collect(),
    };
    ensure!(offsets.len() == count, "there must be one `offset`, or one for each of the {count} cropped axes");
    crop_from(layer, axis, &offsets)
}

pub fn auto_crop<'g>(layer: &Layer<'g>) -> Tops<'g> {
    crop_from(layer, 2, &aligning_offsets(layer)?)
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
    let (x, like) = (layer.x(), layer.bottoms[1]);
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
    let offset = |axis: usize| axis.checked_sub(first_axis).and_then(|at| offsets.get(at).copied()).unwrap_or(0);
    layer.top_grid.set(Some(layer.grids[0].cropped([offset(2), offset(3)])));
    Ok(vec![x.crop(&cuts)])
}

pub fn crop_center<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (margins, x) = (param(&layer.proto.crop_center_param).crop_size, layer.x());
    ensure!(margins.len() == x.rank(), "there must be one `crop_size` for each axis of {}", layer.describe(0));
    let cut = |(axis, margin): (usize, &u32)| (axis, Dim::from(margin), x.dim(axis) - margin);
    let cuts: Vec<_> = margins.iter().enumerate().map(cut).collect();
    let leaves_some = cuts.iter().all(|(_, start, end)| (end - start).known().is_none_or(|size| size > 0));
    ensure!(leaves_some, "`crop_size` leaves nothing of {}", layer.describe(0));
    Ok(vec![x.crop(&cuts)])
}
