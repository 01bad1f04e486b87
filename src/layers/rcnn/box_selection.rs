//! How BoxOutput and BoxGroupOutput choose among their boxes: by `fg_thr` and `min_size`, then the best `max_nms_num`,
//! then suppression. The regions are ordered by image and score, and their number depends on the data.

use crate::Result;
use crate::caffe::proto::BoxSelectionParameter;
use crate::graph::{DType, Var};
use crate::layers::detection::boxes::{pairs, with_end_pixels};
use crate::layers::detection::flags::{flags, positions_or_end};
use crate::layers::detection::suppression::{Suppression, in_listed_order};
use crate::layers::{Layer, Tops};

/// The boxes whose overlaps may be worked out pair by pair, in tables of 100 MB.
const MAX_PAIRED: i64 = 5000;

/// K boxes in each of N images.
pub struct Boxes<'g> {
    /// (N, K, 4)
    pub corners: Var<'g>,
    /// (N, K)
    pub scores: Var<'g>,
}

/// How a box's size follows from its corners.
#[derive(Clone, Copy, PartialEq)]
pub enum Sizes {
    Plain,
    /// It counts both end pixels. Boxes still overlap only if their corners do.
    WithEndPixels,
}

/// The regions, and the same with their scores. If there is none, each top has one row that stands in.
pub fn select<'g>(layer: &Layer<'g>, all: &Boxes<'g>, sizes: Sizes) -> Tops<'g> {
    let g = layer.g;
    let p = layer.param::<BoxSelectionParameter>();
    ensure!(p.iou_thr() >= 0.0, "`iou_thr` must not be negative");
    let best = all.best(&p, sizes);
    let take_part = best.scores.above(f32::MIN);
    let limit = Some(i64::from(p.max_post_nms_num())).filter(|&limit| limit > 0);
    let survivors = if has_onnx_overlap(&p, sizes) {
        let suppression = Suppression { overlap: p.iou_thr(), limit };
        suppression.survivor_flags(sizes.extents(best.corners), in_listed_order(take_part))?
    } else {
        survivors_in_turn(removals(best.corners, &p, sizes)?, flags(take_part), limit)
    };

    let batch = best.scores.dim(0);
    let image = g.count_up(&batch).reshape(&dims![batch, 1, 1]).expand(&best.corners.shape_with(2, 1));
    let regions = g.concat(&[image, best.corners], 2).merge_axes(0, 2);
    let scored_regions = g.concat(&[regions, best.scores.reshape(&regions.shape_with(1, 1))], 1);
    let chosen = positions_or_end(survivors.merge_axes(0, 2));
    let tables = [
        g.concat(&[regions, g.floats(&[1, 5], &[0.0, 1.0, 1.0, 10.0, 10.0])], 0),
        g.concat(&[scored_regions, g.floats(&[1, 6], &[0.0; 6])], 0),
    ];
    Ok(tables.map(|table| table.gather(0, chosen).unsqueeze(&[2, 3])).to_vec())
}

impl Sizes {
    /// Boxes whose sizes are the differences of their corners.
    fn extents(self, corners: Var) -> Var {
        if self == Self::WithEndPixels { with_end_pixels(corners) } else { corners }
    }
}

impl Boxes<'_> {
    /// Sorted and cut to `max_nms_num`. Those that are too weak or small have a score of `f32::MIN`.
    fn best(&self, p: &BoxSelectionParameter, sizes: Sizes) -> Self {
        let g = self.scores.g;
        let [low, high] = pairs(sizes.extents(self.corners));
        let [width, height] = (high - low).parts(2, dims![1, 1]);
        let is_small = width.at_most(height).squeeze(2).below(p.min_size());
        let is_ruled_out = is_small.with("Or", self.scores.below(p.fg_thr()));

        let total = self.scores.dim(1);
        let count = if p.max_nms_num() > 0 { total.at_most(p.max_nms_num()) } else { total.clone() };
        let (scores, order) = self.scores.only_if(is_ruled_out.apply("Not"), f32::MIN).top(1, count);
        let image_start = g.positions(self.scores.dim(0)).unsqueeze(&[1]) * g.sizes(&[total]);
        Self { corners: self.corners.merge_axes(0, 2).gather(0, order + image_start), scores }
    }
}

/// Whether ONNX's suppression decides as the fork's does.
fn has_onnx_overlap(p: &BoxSelectionParameter, sizes: Sizes) -> bool {
    if ["IOMU", "IOFU"].contains(&p.nms_type()) {
        return false;
    }
    match sizes {
        Sizes::Plain => p.min_size() >= 0.0,
        // The fork passes over an intersection of up to one pixel across, which then stays below the threshold anyway.
        Sizes::WithEndPixels => p.min_size() >= 1.0 && p.iou_thr() * (2.0 * p.min_size() - 1.0) >= 1.0,
    }
}

/// Flags (N, K, K) of whether box i, if it survives, removes box j.
fn removals<'g>(corners: Var<'g>, p: &BoxSelectionParameter, sizes: Sizes) -> Result<Var<'g>> {
    let count = corners.dim(1);
    if count.known().is_some_and(|count| count > MAX_PAIRED) {
        let error = error!(Unsupported: "ONNX's suppression cannot do this `nms_type` and min_size, and {count} boxes are too many to compare pair by pair");
        return Err(error.remedy(format!("set max_nms_num to {MAX_PAIRED} or less")));
    }
    let end_pixel = if sizes == Sizes::WithEndPixels { 1.0 } else { 0.0 };
    let [x1, y1, x2, y2] = corners.parts(2, dims![1, 1, 1, 1]);
    let across = x2.at_most(x2.swap_axes(1, 2)) - x1.at_least(x1.swap_axes(1, 2));
    let down = y2.at_most(y2.swap_axes(1, 2)) - y1.at_least(y1.swap_axes(1, 2));
    let do_meet = across.below(0.0).apply("Not").and(down.above(0.0));
    let intersection = (across + end_pixel) * (down + end_pixel);

    let area = (x2 - x1 + end_pixel) * (y2 - y1 + end_pixel);
    let whole = match p.nms_type() {
        "IOMU" => area.at_most(area.swap_axes(1, 2)),
        "IOFU" => area,
        _ => area + area.swap_axes(1, 2) - intersection,
    };
    let order = corners.g.positions(&count);
    let is_later = order.unsqueeze(&[0, 1]).above(order.unsqueeze(&[0, 2]));
    Ok(flags((intersection / whole).above(p.iou_thr()).and(do_meet).and(is_later)))
}

/// Flags (N, K) of the boxes that are left once each has had its turn, up to `limit` in each image.
fn survivors_in_turn<'g>(removals: Var<'g>, take_part: Var<'g>, limit: Option<i64>) -> Var<'g> {
    let g = removals.g;
    let turns = [removals.swap_axes(0, 1), g.count_up(take_part.dim(1)).unsqueeze(&[1])];
    let (last_states, _) = g.scan(vec![take_part], &turns, |states, turn| {
        let is_left = states[0].gather(1, turn[1]);
        (vec![(states[0] - turn[0] * is_left).apply("Relu")], is_left)
    });
    let survivors = last_states[0];
    let Some(limit) = limit else { return survivors };
    survivors.only_if(survivors.cast(DType::INT32).running_sum(1).below(limit as f32 + 1.0), 0.0)
}
