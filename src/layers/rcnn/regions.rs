//! A blob of regions, and the bins that pooling layers cut them into. R is the number of regions.

use crate::Result;
use crate::graph::{Dim, Var};
use crate::layers::Layer;
use crate::layers::context::{agree, positive};

/// Published nets have up to 28 along an axis.
const MAX_BINS: i64 = 4096;
const MAX_CHANNEL_PARTS: i64 = 128;

pub struct Regions<'g> {
    /// (R, 1)
    pub image: Var<'g>,
    pub x: Span<'g>,
    pub y: Span<'g>,
}

/// Where stretches of one axis start and end: (R, 1) for regions, and (R, bins) for their bins.
#[derive(Clone, Copy)]
pub struct Span<'g> {
    pub start: Var<'g>,
    pub end: Var<'g>,
}

/// The number of bins that `field` asks for.
pub fn bin_count(field: &str, value: impl Into<i64>) -> Result<i64> {
    let count = positive(field, value)?;
    ensure!(count <= MAX_BINS, "`{field}` must be at most {MAX_BINS}, not {count}");
    Ok(count)
}

/// A bottom of regions as (R, 5).
pub fn region_rows<'g>(layer: &Layer<'g>, bottom: usize) -> Result<Var<'g>> {
    layer.require_rank(bottom, 2)?;
    let rows = layer.bottoms[bottom].merge_axes(1, layer.bottoms[bottom].rank());
    ensure!(agree(&rows.dim(1), &5.into())?, "the regions {} must have five values each", layer.describe(bottom));
    Ok(rows)
}

/// Applies `pool`, which gives (R, height, width, C), to about `at_once` of the map's channels at a time, which
/// bounds the memory that it takes. Gives (R, C, height, width).
pub fn by_channels<'g>(map: Var<'g>, at_once: i64, pool: impl Fn(Var<'g>) -> Var<'g>) -> Var<'g> {
    let Some(channels @ 1..) = map.dim(1).known() else {
        return pool(map).transpose(&[0, 3, 1, 2]);
    };
    let step = at_once.max(channels / MAX_CHANNEL_PARTS).max(1);
    let mut parts = Vec::new();
    for first in (0..channels).step_by(step as usize) {
        let part = map.slice(1, first, channels.min(first.saturating_add(step)));
        parts.push(pool(part).transpose(&[0, 3, 1, 2]));
    }
    map.g.concat(&parts, 1)
}

impl<'g> Regions<'g> {
    pub fn read(layer: &Layer<'g>, bottom: usize) -> Result<Self> {
        Ok(Self::of(region_rows(layer, bottom)?))
    }

    /// From (R, 5).
    pub fn of(rows: Var<'g>) -> Self {
        let [image, x1, y1, x2, y2] = rows.parts(1, dims![1, 1, 1, 1, 1]);
        Self { image, x: Span { start: x1, end: x2 }, y: Span { start: y1, end: y2 } }
    }
}

impl<'g> Span<'g> {
    /// `count` bins that share a `length`, measured from its start.
    pub fn bins(length: Var<'g>, count: i64) -> Self {
        let bin = length.divided_exactly(count as f32);
        let index = length.g.count_up(count);
        Self { start: index * bin, end: (index + 1.0) * bin }
    }

    pub fn length(self) -> Var<'g> {
        self.end - self.start
    }

    /// Does the same to both ends.
    pub fn map(self, change: impl Fn(Var<'g>) -> Var<'g>) -> Self {
        Self { start: change(self.start), end: change(self.end) }
    }

    pub fn moved(self, distance: Var<'g>) -> Self {
        self.map(|edge| edge + distance)
    }

    /// Longer at each end by `ratio` times the length, which counts both end pixels.
    pub fn padded(self, ratio: f32) -> Self {
        if ratio == 0.0 {
            return self;
        }
        let margin = (self.length() + 1.0) * ratio;
        Self { start: self.start - margin, end: self.end + margin }
    }

    /// Widened to whole numbers.
    pub fn rounded_out(self) -> Self {
        Self { start: self.start.apply("Floor"), end: self.end.apply("Ceil") }
    }

    /// With both ends within `0..=most`.
    pub fn clamped(self, most: &Dim) -> Self {
        let most = self.start.g.float_size(most);
        self.map(|edge| edge.at_least(0.0).at_most(most))
    }
}
