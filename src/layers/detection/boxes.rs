//! What detectors share: corners, cells, and the boxes and scores that a head gives before suppression.

use crate::graph::{Builder, Dim, Var};
use crate::layers::{Layer, Tops};

/// What a single-shot head makes of its bottoms, with N images and Q boxes in each.
pub struct Decoded<'g> {
    /// (N, Q, 1 or classes, 4 or more): the corners in the rows' units, then whatever else a fork's rows hold.
    pub boxes: Var<'g>,
    /// (N, Q, classes)
    pub scores: Var<'g>,
    /// Whether a box from 3 to 5 is 3 wide.
    pub counts_end_pixels: bool,
}

impl<'g> Decoded<'g> {
    /// Ends the layer here. `rest` says what it would have gone on to do.
    pub fn leave_to_caller(self, layer: &Layer<'g>, rest: &str) -> Tops<'g> {
        let boxes = if self.boxes.dim(2) == 1 { self.boxes.merge_axes(1, 3) } else { self.boxes };
        layer.decoded.set(Some([boxes, self.scores]));
        let sizes = if self.counts_end_pixels { "; a box's size counts both end pixels" } else { "" };
        layer.note(format!("left for the caller: {rest}{sizes}"));
        Ok(Vec::new())
    }
}

/// `x` in the whole shape of `other`, if the layer ends before suppression and that is a fixed shape of one image.
/// Such graphs are for tools like OpenCV 4.6, which broadcasts little.
/// `x` is a constant, or lacks only the last axis's size.
pub fn spread_over<'g>(layer: &Layer, x: Var<'g>, other: Var<'g>) -> Var<'g> {
    let shape = other.shape();
    if layer.settings.nms || other.dim(0) != 1 || Dim::all_known(&shape).is_none() {
        return x;
    }
    if x.constant().is_some() {
        return x.expand(&shape);
    }
    let last = shape.len() - 1;
    x.g.concat(&vec![x; shape[last].known().unwrap_or(1) as usize], last)
}

/// The corners of boxes, joined on the last axis, from their centres and sizes.
pub fn corners<'g>(centre: Var<'g>, size: Var<'g>) -> Var<'g> {
    let half = size * 0.5;
    joined(centre - half, centre + half)
}

/// The first and the second pair of the four numbers on the last axis.
pub fn pairs(boxes: Var) -> [Var; 2] {
    boxes.parts(boxes.rank().saturating_sub(1), dims![2, 2])
}

/// The inverse of [`pairs`].
pub fn joined<'g>(first: Var<'g>, second: Var<'g>) -> Var<'g> {
    first.g.concat(&[first, second], first.rank().saturating_sub(1))
}

/// Boxes whose sizes count both end pixels, as boxes whose sizes are the differences of their corners.
pub fn with_end_pixels(boxes: Var) -> Var {
    boxes + boxes.g.floats(&[4], &[0.0, 0.0, 1.0, 1.0])
}

/// (column, row) for each cell of a map, as (height, width, 1, 2).
pub fn cells<'g>(g: &'g Builder, height: &Dim, width: &Dim) -> Var<'g> {
    let columns = g.count_up(width).reshape(&dims![1, width, 1, 1]) * g.floats(&[2], &[1.0, 0.0]);
    columns + g.count_up(height).reshape(&dims![height, 1, 1, 1]) * g.floats(&[2], &[0.0, 1.0])
}
