//! What detectors share: corners, cells and suppression.

use crate::Result;
use crate::graph::{Builder, DType, Dim, Var};

/// The corners of boxes, joined on the last axis, from their centres and sizes.
pub fn corners<'g>(centre: Var<'g>, size: Var<'g>) -> Var<'g> {
    let half = size * 0.5;
    centre.g.concat(&[centre - half, centre + half], centre.rank().saturating_sub(1))
}

/// The first and the second pair of the four numbers on the last axis.
pub fn pairs(boxes: Var) -> [Var; 2] {
    boxes.parts(boxes.rank().saturating_sub(1), dims![2, 2])
}

/// (column, row) for each cell of a map, as (height, width, 1, 2).
pub fn cells<'g>(g: &'g Builder, height: &Dim, width: &Dim) -> Var<'g> {
    let columns = g.count_up(width).reshape(&dims![1, width, 1, 1]) * g.floats(&[2], &[1.0, 0.0]);
    columns + g.count_up(height).reshape(&dims![height, 1, 1, 1]) * g.floats(&[2], &[0.0, 1.0])
}

/// Suppresses within each group of `boxes` (G, K, 4), by `scores` (G, 1, K). Each group keeps up to `limit`. Gives
/// `1 + group × K + k` for each survivor, and then zeros.
pub fn survivors<'g>(
    boxes: Var<'g>,
    scores: Var<'g>,
    limit: Option<i64>,
    overlap: f32,
    least_score: f32,
) -> Result<Var<'g>> {
    let most = limit.map_or(boxes.dim(1), |limit| boxes.dim(1).at_most(limit));
    let g = boxes.g;
    let rows = boxes.dim(0) * &most;
    // They are counted in floats, which every engine can compare and sort.
    let is_countable = (boxes.dim(0) * boxes.dim(1)).known().is_none_or(|count| count < 1 << 24);
    ensure!(is_countable, "there are over 16 million candidate boxes; set `top_k` or use a smaller batch");
    let selected = boxes.suppress(scores, most.known().or(limit).unwrap_or(i32::MAX.into()), overlap, least_score);
    let padded = g.concat(&[selected, g.filled(DType::INT64, -1.0, &dims![rows, 3])], 0).slice(0, 0, &rows);
    let [group, _, index] = padded.cast(DType::FLOAT).parts(1, dims![1, 1, 1]);
    Ok((group * g.float_size(boxes.dim(1)) + index + 1.0).apply("Relu").reshape(&[rows]))
}
