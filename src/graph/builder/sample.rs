//! Bilinear sampling of an image at positions that are computed at run time.
//!
//! Positions are in pixels, with the centre of the first pixel at 0. The image becomes a table with a row for each
//! pixel, and each of the four neighbours is one Gather. GridSample is not used at any opset: normalising a position
//! rounds it, so whole pixels come back changed, and on 64 channels ONNX Runtime's is slower than the Gathers.

use super::Var;
use crate::graph::{DType, Dim};

/// What lies outside the image. A layer that gives 0 past some limit applies that limit itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Border {
    /// The nearest pixel of the image.
    Clamp,
    /// Zeros, so that the result fades over one pixel.
    Zeros,
}

/// One of the two pixels that a position lies between, along one axis.
struct Neighbour<'g> {
    /// An integer within the axis.
    index: Var<'g>,
    /// It has a last axis of size 1, for the channels.
    weight: Var<'g>,
}

impl<'g> Var<'g> {
    /// Samples each image of (N, C, H, W) at its own points. `rows` and `columns` have one rank, and broadcast to
    /// (N, A, B, …). Gives (N, C, A, B, …).
    pub fn sample(self, rows: Self, columns: Self, border: Border) -> Self {
        self.sample_items(self.g.count_up(self.dim(0)), rows, columns, border)
    }

    /// Samples R sets of points, each from the image that `items` (R) names. `rows` and `columns` have one rank, and
    /// broadcast to (R, A, B, …). Gives (R, C, A, B, …).
    pub fn sample_items(self, items: Self, rows: Self, columns: Self, border: Border) -> Self {
        let rank = rows.rank();
        let order: Vec<usize> = [0, rank].into_iter().chain(1..rank).collect();
        self.sample_channels_last(items, rows, columns, border).transpose(&order)
    }

    /// [`Self::sample_items`] before its transposition: (R, A, B, …, C). It is the cheaper one to reduce.
    pub fn sample_channels_last(self, items: Self, rows: Self, columns: Self, border: Border) -> Self {
        let g = self.g;
        let height = self.dim(2);
        let width = self.dim(3);
        let pixels = self.transpose(&[0, 2, 3, 1]).merge_axes(0, 3);
        let image_starts = items.cast(DType::INT64).aligned(0, rows.rank().max(1)) * g.sizes(&dims![&height * &width]);

        let [left, right] = neighbours(columns, &width, border);
        let [upper, lower] = neighbours(rows, &height, border).map(|row| {
            let start = image_starts + row.index * g.sizes(&dims![&width]);
            let from_left = pixels.gather(0, start + left.index) * (row.weight * left.weight);
            let from_right = pixels.gather(0, start + right.index) * (row.weight * right.weight);
            from_left + from_right
        });
        upper + lower
    }

    /// These positions, moved into `least..=most`. NaN becomes `least`, so that it can be cast to an index.
    fn held_within(self, least: f32, most: Self) -> Self {
        self.only_if(self.above(least), least).at_most(most)
    }
}

fn neighbours<'g>(positions: Var<'g>, size: &Dim, border: Border) -> [Neighbour<'g>; 2] {
    let last = positions.g.float_size(size - 1);
    let positions = match border {
        Border::Clamp => positions.held_within(0.0, last),
        Border::Zeros => positions.held_within(-1.0, last + 1.0),
    };
    let before = positions.apply("Floor");
    let after = before + 1.0;
    [(before, after - positions), (after, positions - before)].map(|(pixel, mut weight)| {
        let mut inside = pixel.at_most(last);
        if border == Border::Zeros {
            inside = inside.at_least(0.0);
            weight = weight.only_if(inside.with("Equal", pixel), 0.0);
        }
        Neighbour { index: inside.cast(DType::INT64), weight: weight.unsqueeze(&[positions.rank() as i64]) }
    })
}
