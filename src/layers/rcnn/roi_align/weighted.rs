//! Weighted sums over a map's rows and columns, for the forms whose number of samples depends on the region.

use crate::graph::{Dim, Var};
use crate::layers::detection::flags::flags;

/// The sums are many times the size of the result, so they are made for about this many channels at a time.
pub const CHANNELS_AT_ONCE: i64 = 64;

/// A bilinear sample's weight on the `pixels`.
pub fn tent<'g>(position: Var<'g>, pixels: Var<'g>) -> Var<'g> {
    ((position - pixels).apply("Abs") * -1.0 + 1.0).apply("Relu")
}

pub struct Weights<'g> {
    /// (R, A, N·H), with the images one below the other.
    rows: Var<'g>,
    /// (R, 1, B, W)
    columns: Var<'g>,
}

impl<'g> Weights<'g> {
    /// From `rows` (R, A, H) and `columns` (R, B, W), within each region's `image` (R, 1) of the `batch`.
    pub fn new(rows: Var<'g>, columns: Var<'g>, image: Var<'g>, batch: &Dim) -> Self {
        let columns = columns.unsqueeze(&[1]);
        if *batch == 1 {
            return Self { rows, columns };
        }
        let is_own_image = image.apply("Floor").with("Equal", image.g.count_up(batch));
        let by_image = rows.unsqueeze(&[2]) * flags(is_own_image).unsqueeze(&[1, 3]);
        Self { rows: by_image.merge_axes(2, 4), columns }
    }

    /// The sums (R, A, B, C) over a `map` (N, C, H, W), for some of its channels.
    pub fn sums(&self, map: Var<'g>) -> Var<'g> {
        let by_row = map.transpose(&[0, 2, 3, 1]).reshape(&dims![self.rows.dim(2), map.dim(3) * map.dim(1)]);
        let down = self.rows.merge_axes(0, 2).with("MatMul", by_row);
        self.columns.with("MatMul", down.reshape(&dims![self.rows.dim(0), self.rows.dim(1), map.dim(3), map.dim(1)]))
    }
}
