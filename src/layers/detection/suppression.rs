//! Greedy suppression, for all detectors.
//!
//! Boxes take their turns by falling priority, and one of negative priority takes no part.

use super::flags::flags_of;
use crate::Result;
use crate::graph::{DType, Dim, Var};

/// The priority of a box that takes no part.
pub const RULED_OUT: f32 = -1.0;
/// OpenVINO does some integer arithmetic in float32, which is exact up to here.
const MAX_CANDIDATES: i64 = 1 << 24;

pub struct Suppression {
    /// A box goes if its intersection over union with an earlier survivor is above this.
    pub overlap: f32,
    /// How many may survive in each group.
    pub limit: Option<i64>,
}

/// Priorities under which the boxes that `take_part` (G, K) have their turns as they stand.
pub fn in_listed_order(take_part: Var) -> Var {
    let g = take_part.g;
    let count = take_part.dim(1);
    (g.float_size(&count) - g.count_up(&count)).only_if(take_part, RULED_OUT)
}

impl Suppression {
    /// Suppresses within each group of `boxes` (G, K, 4), by `priorities` (G, K). Gives a list of fixed length, with
    /// `1 + group × K + k` for each survivor, and then zeros. A group's survivors are in the order of their turns.
    pub fn survivors<'g>(&self, boxes: Var<'g>, priorities: Var<'g>) -> Result<Var<'g>> {
        let g = boxes.g;
        let groups = boxes.dim(0);
        let count = boxes.dim(1);
        let is_countable = (&groups * &count).known().is_none_or(|total| total < MAX_CANDIDATES);
        ensure!(is_countable, "there are over 16 million candidate boxes; set `top_k` or use a smaller batch");

        let rows = groups * self.most_of(&count);
        let padding = g.filled(DType::INT64, -1.0, &dims![rows, 3]);
        let padded = g.concat(&[self.select(boxes, priorities), padding], 0).slice(0, 0, &rows);
        let [group, _, index] = padded.parts(1, dims![1, 1, 1]);
        let numbers = (group * g.sizes(&[count]) + index + 1.0).reshape(&[rows]);
        Ok(numbers.only_if(numbers.above(0.0), 0.0))
    }

    /// The same as flags, (G, K).
    pub fn survivor_flags<'g>(&self, boxes: Var<'g>, priorities: Var<'g>) -> Result<Var<'g>> {
        let shape = priorities.shape();
        Ok(flags_of(self.survivors(boxes, priorities)?, &Dim::product(&shape)).reshape(&shape))
    }

    /// For one group, just the survivors' positions, whose count depends on the data.
    pub fn survivor_positions<'g>(&self, boxes: Var<'g>, priorities: Var<'g>) -> Var<'g> {
        self.select(boxes, priorities).gather(1, boxes.g.scalar(DType::INT64, 2.0))
    }

    fn most_of(&self, count: &Dim) -> Dim {
        self.limit.map_or(count.clone(), |limit| count.at_most(limit))
    }

    fn select<'g>(&self, boxes: Var<'g>, priorities: Var<'g>) -> Var<'g> {
        let most = self.most_of(&boxes.dim(1)).known().or(self.limit).unwrap_or(i32::MAX.into());
        boxes.suppress(priorities.unsqueeze(&[1]), most, self.overlap.min(1.0))
    }
}
