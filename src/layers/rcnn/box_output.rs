//! The proposal layers of zhaoweicai/mscnn and cascade-rcnn: each one's way from its maps to boxes and scores.
//! `box_selection.rs` turns those into regions.
//!
//! An anchor's centre is `(cell + 0.5) × stride + shift × anchor`, and its size `exp(growth) × anchor`, where
//! `field_xyr` limits the shift and `field_whr` the growth.

use super::box_selection::{Boxes, Sizes, select};
use super::cascade::denormalised;
use crate::Result;
use crate::caffe::proto::{BoxGroupOutputFields, BoxOutputFields, BoxSelectionParameter};
use crate::graph::{DType, Reduce, Var};
use crate::layers::context::{divided, fixed, positive, shapes_agree};
use crate::layers::detection::boxes::{cells, joined, pairs};
use crate::layers::{Layer, Tops};

/// A map's anchors after they have moved, ordered by anchor, row and column.
struct Moved<'g> {
    /// (N, boxes, 2): the left and upper edges.
    low: Var<'g>,
    /// (N, boxes, 2)
    size: Var<'g>,
    /// (2): the width and height that the map stands for, in pixels.
    image: Var<'g>,
}

/// BoxOutput (box_output_layer.cpp). Each bottom has one anchor, and holds raw scores, the background's first, and then
/// four offsets. A box that crosses the left or upper border is moved, not cut.
pub fn box_output<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let g = layer.g;
    let own = layer.param::<BoxOutputFields>();
    let lists = [&own.field_w, &own.field_h, &own.downsample_rate];
    let has_all_anchors = lists.iter().all(|list| list.len() == layer.bottoms.len());
    ensure!(has_all_anchors, "there must be one `field_w`, field_h and downsample_rate for each bottom");

    let mut corners = Vec::new();
    let mut scores = Vec::new();
    for (index, map) in layer.bottoms.iter().enumerate() {
        let [_, channels, _, _] = layer.shape(index)?;
        let classes = fixed(&channels)? - 4;
        ensure!(classes >= 2, "the `bottom` {} must have 2 or more scores and 4 offsets", layer.describe(index));
        let [background, foreground, offsets] = map.parts(1, dims![1, classes - 1, 4]);
        scores.push((foreground.reduce(Reduce::Max, [1], true) - background).merge_axes(1, 4));

        let stride = positive("downsample_rate", own.downsample_rate[index])?;
        let moved = Moved::new(layer, offsets, &[[own.field_w[index], own.field_h[index]]], stride)?;
        let low = moved.low.at_least(0.0);
        corners.push(joined(low, low + moved.size.at_most(moved.image - low)));
    }
    // Of equal scores the later goes first.
    let all = Boxes { corners: g.concat(&corners, 1).reverse(1), scores: g.concat(&scores, 1).reverse(1) };
    select(layer, &all, Sizes::Plain)
}

/// BoxGroupOutput (box_group_output_layer.cu). Each group of anchors has a bottom of probabilities, the background's
/// first, and one of offsets. The anchors are folded into the batch axis.
pub fn box_group_output<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let groups = layer.param::<BoxGroupOutputFields>().box_group_param;
    ensure!(layer.bottoms.len() == 2 * groups.len(), "there must be two bottoms for each `box_group_param`");

    let mut corners = Vec::new();
    let mut scores = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let has_anchors = !group.field_w.is_empty() && group.field_w.len() == group.field_h.len();
        ensure!(has_anchors, "a `box_group_param` must have one field_h for each field_w, and at least one");
        let anchors: Vec<_> = group.field_w.iter().zip(&group.field_h).map(|(&w, &h)| [w, h]).collect();
        let [items, _, height, width] = layer.shape(2 * index)?;
        let offsets = layer.bottoms[2 * index + 1];
        let fits = shapes_agree(&offsets.shape(), &dims![items, 4, height, width])?;
        ensure!(
            fits,
            "the `bottom` {} must have 4 offsets for each cell of {}",
            layer.describe(2 * index + 1),
            layer.describe(2 * index)
        );

        let moved = Moved::new(layer, offsets, &anchors, positive("stride", group.stride())?)?;
        corners.push(joined(moved.low.at_least(0.0), (moved.low + moved.size - 1.0).at_most(moved.image)));
        let background = layer.bottoms[2 * index].slice(1, 0, 1);
        scores.push((background * -1.0 + 1.0).reshape(&dims![moved.low.dim(0), moved.low.dim(1)]));
    }
    let all = Boxes { corners: layer.g.concat(&corners, 1), scores: layer.g.concat(&scores, 1) };
    select(layer, &all, Sizes::WithEndPixels)
}

impl<'g> Moved<'g> {
    /// `offsets` are (N × anchors, 4, H, W), and each anchor is a width and a height.
    fn new(layer: &Layer<'g>, offsets: Var<'g>, anchors: &[[u32; 2]], stride: i64) -> Result<Self> {
        let g = layer.g;
        let p = layer.param::<BoxSelectionParameter>();
        ensure!(p.field_xyr() > 0.0, "`field_xyr` must be positive");
        ensure!(p.field_whr() >= 1.0, "`field_whr` must be at least 1");
        let count = anchors.len() as i64;
        let batch = divided("the batch axis", &offsets.dim(0), "field_w", count)?;
        let height = offsets.dim(2);
        let width = offsets.dim(3);
        let map_cells = &height * &width;

        let by_cell = offsets.transpose(&[0, 2, 3, 1]).reshape(&dims![batch, count, map_cells, 4]);
        let [shift, growth] = pairs(denormalised(layer, by_cell)?);
        let most_shift = p.field_xyr().recip();
        let most_growth = p.field_whr().ln();
        let sides: Vec<f32> = anchors.as_flattened().iter().map(|&side| side as f32).collect();
        let anchors = g.floats(&[count, 1, 2], &sides);
        let middles = (cells(g, &height, &width).reshape(&dims![map_cells, 2]) + 0.5) * stride as f32;

        let centre = shift.clip(-most_shift, most_shift) * anchors + middles;
        let size = growth.clip(-most_growth, most_growth).apply("Exp") * anchors;
        Ok(Self {
            low: (centre - size * 0.5).merge_axes(1, 3),
            size: size.merge_axes(1, 3),
            image: g.sizes(&dims![width * stride, height * stride]).cast(DType::FLOAT),
        })
    }
}
