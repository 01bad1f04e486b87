//! What passes regions from stage to stage in zhaoweicai/cascade-rcnn and mscnn. Their regions have four axes.

use super::regions::region_rows;
use crate::Result;
use crate::caffe::proto::{BBoxRegParameter, ScaleRouteParameter};
use crate::graph::Var;
use crate::layers::context::agree;
use crate::layers::detection::boxes::{corners, pairs};
use crate::layers::detection::flags::{flags, positions_or_end};
use crate::layers::{Layer, Tops};

/// `offset × bbox_std + bbox_mean` on the last axis, if both are given.
pub fn denormalised<'g>(layer: &Layer<'g>, offsets: Var<'g>) -> Result<Var<'g>> {
    let p = layer.param::<BBoxRegParameter>();
    if p.bbox_mean.is_empty() || p.bbox_std.is_empty() {
        return Ok(offsets);
    }
    ensure!(p.bbox_mean.len() == 4 && p.bbox_std.len() == 4, "`bbox_mean` and bbox_std must have four values each");
    Ok(offsets * layer.g.floats(&[4], &p.bbox_std) + layer.g.floats(&[4], &p.bbox_mean))
}

/// DecodeBBox (decode_bbox_layer.cpp): each region moved by the last four of its eight offsets. Sizes count both end
/// pixels, and nothing is clipped.
pub fn decode_bbox<'g>(layer: &Layer<'g>) -> Tops<'g> {
    ensure!(!layer.is_training(), "in the training phase it drops regions, which is not supported");
    layer.require_rank(0, 2)?;
    let offsets = layer.x().merge_axes(1, layer.x().rank());
    let regions = region_rows(layer, 1)?;
    let fits = agree(&offsets.dim(1), &8.into())? && agree(&offsets.dim(0), &regions.dim(0))?;
    ensure!(fits, "the `bottom` {} must have 8 offsets for each region of {}", layer.describe(0), layer.describe(1));

    let [shift, growth] = pairs(denormalised(layer, offsets.slice(1, 4, 8))?);
    let [image, low, high] = regions.parts(1, dims![1, 2, 2]);
    let size = high - low + 1.0;
    let moved = corners(shift * size + (low + high) * 0.5, growth.apply("Exp") * size - 1.0);
    Ok(vec![layer.g.concat(&[image, moved], 1).assume(&regions.shape()).unsqueeze(&[2, 3])])
}

/// ScaleRoute (scale_route_layer.cpp): the rows of each bottom whose region has a scale, the root of its area, from
/// `low_scale` up to `high_scale`. If there is none, it gives the row whose scale is nearest.
pub fn scale_route<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let g = layer.g;
    let p = layer.param::<ScaleRouteParameter>();
    let least = p.low_scale.unwrap_or(0.0);
    let most = p.high_scale.unwrap_or(f32::MAX);
    let middle = match (p.low_scale, p.high_scale) {
        (Some(low), Some(high)) => (low * high).sqrt(),
        (Some(only), None) | (None, Some(only)) => only,
        (None, None) => 256.0,
    };
    ensure!(middle > 0.0 && (0.0..=most).contains(&least), "`low_scale` and high_scale must be positive and in order");
    ensure!(layer.proto.top.len() == layer.bottoms.len(), "there must be one `top` for each bottom");

    let regions = region_rows(layer, 0)?;
    let count = regions.dim(0);
    let [_, low, high] = regions.parts(1, dims![1, 2, 2]);
    let extent = high - low;
    let [width, height] = (extent + 1.0).only_if(extent.below(0.0).apply("Not"), 0.0).parts(1, dims![1, 1]);
    let scale = (width * height).apply("Sqrt").reshape(&dims![count]);
    let is_in_range = scale.below(least).apply("Not").and(scale.below(most));

    // The lesser of a ratio and its inverse grows as the scale nears the middle.
    let nearness = scale.at_most(middle) / scale.at_least(middle);
    let rows_then_nearest = g.concat(&[g.positions(&count), nearness.first_max(0)], 0);
    let chosen = rows_then_nearest.gather(0, positions_or_end(flags(is_in_range)));

    let mut tops = Vec::new();
    for (index, bottom) in layer.bottoms.iter().enumerate() {
        let shape = layer.padded_shape(index)?;
        ensure!(agree(&shape[0], &count)?, "the `bottom` {} must have a row for each region", layer.describe(index));
        tops.push(bottom.reshape(&shape).gather(0, chosen));
    }
    Ok(tops)
}
