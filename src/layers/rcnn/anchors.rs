//! A proposal layer's anchors, and how a net's deltas move them. The bottoms are scores (1, 2A, H, W), of which the
//! last A channels are foreground, then deltas, then the image's height, width and scale.

use crate::Result;
use crate::graph::{Reduce, Var};
use crate::layers::Layer;
use crate::layers::context::{agree, fixed, shapes_agree};
use crate::layers::detection::boxes::{cells, corners, pairs};

/// The anchors of the first cell. Pairs are (x, y).
pub struct Anchors {
    pub centres: Vec<[f32; 2]>,
    pub sizes: Vec<[f32; 2]>,
    pub stride: f32,
}

/// What a net predicts for each anchor.
#[derive(Clone, Copy, PartialEq)]
pub enum Deltas {
    /// A shift, and the logarithm of a growth, in x and y.
    Both,
    /// The same in y alone.
    Vertical,
}

/// All boxes, clamped to the image and ordered by row, column and anchor.
pub struct Candidates<'g> {
    /// (count, 4)
    pub boxes: Var<'g>,
    /// (count)
    pub scores: Var<'g>,
    /// The third bottom, as a list.
    pub info: Var<'g>,
}

impl Anchors {
    /// Around the middle of a `base` × `base` cell, ratio by ratio. `sides` gives those of a ratio at a scale.
    pub fn of_ratios(
        layer: &Layer,
        base: f32,
        stride: f32,
        [ratios, scales]: [&[f32]; 2],
        sides: impl Fn(f32, f32) -> [f32; 2],
    ) -> Result<Self> {
        let count = ratios.len() * scales.len();
        let [_, channels, _, _] = layer.shape(0)?;
        let fits = channels == 2 * count as i64;
        ensure!(fits, "{} must have 2 channels for each of the {count} anchors", layer.describe(0));
        let mut sizes = Vec::new();
        for &ratio in ratios {
            sizes.extend(scales.iter().map(|&scale| sides(ratio, scale)));
        }
        // A side counts both end pixels, so the centre lies half a pixel past the middle.
        Ok(Self { centres: vec![[base / 2.0; 2]; count], sizes, stride })
    }

    pub fn moved<'g>(&self, layer: &Layer<'g>, deltas: Deltas) -> Result<Candidates<'g>> {
        let g = layer.g;
        let [batch, _, height, width] = layer.shape(0)?;
        let count = self.sizes.len() as i64;
        let per_anchor = if deltas == Deltas::Both { 4 } else { 2 };
        ensure!(agree(&batch, &1.into())?, "it takes one image at a time, but the `bottom` is {}", layer.describe(0));
        for (bottom, each) in [(0, 2), (1, per_anchor)] {
            let fits = shapes_agree(&layer.bottoms[bottom].shape(), &dims![1, count * each, height, width])?;
            ensure!(fits, "{} must have {each} channels for each of the {count} anchors", layer.describe(bottom));
        }
        let info = layer.bottoms[2].merge_axes(0, layer.bottoms[2].rank());
        ensure!(fixed(&info.dim(0))? >= 3, "{} must hold the image's height, width and scale", layer.describe(2));

        let total = &height * &width * count;
        let scores = layer.x().slice(1, count, 2 * count).transpose(&[0, 2, 3, 1]).reshape(&dims![total]);
        let by_anchor = layer.bottoms[1].transpose(&[0, 2, 3, 1]).reshape(&dims![height, width, count, per_anchor]);
        let [shift, growth] = match deltas {
            Deltas::Both => pairs(by_anchor),
            Deltas::Vertical => by_anchor.parts(3, dims![1, 1]).map(|delta| delta * g.floats(&[2], &[0.0, 1.0])),
        };
        let centre = cells(g, &height, &width) * self.stride + g.floats(&[count, 2], self.centres.as_flattened());
        let size = g.floats(&[count, 2], self.sizes.as_flattened());
        let boxes = corners(shift * size + centre, growth.apply("Exp") * size).reshape(&dims![total, 4]);
        let last_pixels = info.gather(0, g.integers(&[1, 0, 1, 0])) - 1.0;
        Ok(Candidates { boxes: boxes.at_most(last_pixels).at_least(0.0), scores, info })
    }
}

impl<'g> Candidates<'g> {
    /// Gives `score` to the boxes with a side shorter than `least`, which is one number or (x, y). Sides count both
    /// end pixels.
    pub fn scoring_small(self, least: Var<'g>, score: f32) -> Self {
        let [low, high] = pairs(self.boxes);
        let shortfall = (least - (high - low + 1.0)).reduce(Reduce::Max, [1], false);
        Self { scores: self.scores.only_if(shortfall.above(0.0).apply("Not"), score), ..self }
    }

    /// The best `count`, sorted.
    pub fn best(self, count: i64) -> Self {
        let (scores, order) = self.scores.top(0, self.scores.dim(0).at_most(count));
        Self { boxes: self.boxes.gather(0, order), scores, ..self }
    }

    /// The boxes behind their image, which is 0.
    pub fn regions(&self) -> Var<'g> {
        self.boxes.pad(&dims![1], &dims![0], 0.0)
    }
}
