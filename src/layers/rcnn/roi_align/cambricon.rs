//! ROIAlign of Cambricon/caffe (roi_align_layer.cpp), which is Detectron's: the mean of evenly spread bilinear samples
//! in each bin, with no shift by half a cell. A sample below −1 or above the map's size is 0.

use super::grid::{Lines, samples_inside};
use super::weighted::{CHANNELS_AT_ONCE, Weights, tent};
use crate::Result;
use crate::caffe::proto::{CambriconAlignFields, RoiPoolingParameter};
use crate::graph::{Dim, Pool, Reduce, Var, Window};
use crate::layers::context::agree;
use crate::layers::detection::flags::flags;
use crate::layers::rcnn::regions::{Regions, Span, bin_count, by_channels};
use crate::layers::{Layer, Tops};

/// Without a `sampling_ratio`, samples are over half a cell apart. So at most four are near enough to a pixel to
/// weigh on it, and one more at each end allows for rounding.
const SAMPLES_NEAR_A_PIXEL: i64 = 6;

/// The bins along one axis of the map.
struct Bins<'g> {
    /// (R, bins, 1)
    start: Var<'g>,
    /// (R, 1, 1)
    length: Var<'g>,
    size: Dim,
}

pub fn roi_align<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<RoiPoolingParameter>();
    let [batch, _, height, width] = layer.shape(0)?;
    let regions = regions(layer)?;
    let down = Bins::new(regions.y, p.spatial_scale(), bin_count("pooled_h", p.pooled_h())?, height);
    let across = Bins::new(regions.x, p.spatial_scale(), bin_count("pooled_w", p.pooled_w())?, width);

    let ratio = layer.param::<CambriconAlignFields>().sampling_ratio();
    if ratio == 0 {
        let weights = Weights::new(down.mean_weights(), across.mean_weights(), regions.image, &batch);
        return Ok(vec![by_channels(layer.x(), CHANNELS_AT_ONCE, |map| weights.sums(map))]);
    }
    let ratio = bin_count("sampling_ratio", ratio)?;
    let samples = samples_inside(layer.x(), &regions, &down.lines(ratio), &across.lines(ratio));
    Ok(vec![samples.pool(Pool::AverageOfInside, &Window::new(&[ratio; 2], &[ratio; 2], &[0; 2]))])
}

/// No other fork has an `engine` here, or regions of the shape (N, R, 1, 5).
pub fn has_engine_or_regions_by_image(layer: &Layer) -> bool {
    layer.itself().definition.written("roi_align_param", "engine").is_some() || has_regions_by_image(layer)
}

fn has_regions_by_image(layer: &Layer) -> bool {
    layer.shape(1).is_ok_and(|[_, _, rows, values]| rows == 1 && values == 5)
}

fn regions<'g>(layer: &Layer<'g>) -> Result<Regions<'g>> {
    let regions = layer.bottoms[1];
    if has_regions_by_image(layer) {
        let fits = agree(&regions.dim(0), &layer.x().dim(0))?;
        ensure!(fits, "the `bottom` {} must have regions for each image of {}", layer.describe(1), layer.describe(0));
        return Ok(Regions::of(regions.merge_axes(0, 3)));
    }
    let is_for_one_image = regions.rank() == 2 && layer.x().dim(0).known().is_none_or(|batch| batch == 1);
    ensure!(
        is_for_one_image,
        "Cambricon's layer cannot read the `bottom` {}: its regions are (R, 5) for one image, or else (N, R, 1, 5)",
        layer.describe(1)
    );
    Regions::read(layer, 1)
}

impl<'g> Bins<'g> {
    fn new(region: Span<'g>, scale: f32, count: i64, size: Dim) -> Self {
        let region = region.map(|edge| edge * scale);
        let length = region.length().at_least(1.0).divided_exactly(count as f32);
        let start = length.g.count_up(count) * length + region.start;
        Self { start: start.unsqueeze(&[2]), length: length.unsqueeze(&[2]), size }
    }

    /// `ratio` lines through each bin.
    fn lines(&self, ratio: i64) -> Lines<'g> {
        let g = self.start.g;
        let offsets = ((g.count_up(ratio) + 0.5) * self.length).divided_exactly(ratio as f32);
        Lines::within((self.start + offsets).merge_axes(1, 3), -1.0, g.float_size(&self.size))
    }

    /// (R, bins, size): each pixel's weight in the mean of a bin's samples, whose number is its length, rounded up.
    fn mean_weights(&self) -> Var<'g> {
        let g = self.start.g;
        let start = self.start.unsqueeze(&[3]);
        let length = self.length.unsqueeze(&[3]);
        let count = length.apply("Ceil");
        let pixels = g.count_up(&self.size).unsqueeze(&[1]);

        // (R, bins, size, samples)
        let first_near = ((pixels - 1.0 - start) * count / length - 0.5).apply("Floor").at_least(0.0);
        let samples = first_near + g.count_up(SAMPLES_NEAR_A_PIXEL);
        let lines = Lines::within(start + (samples + 0.5) * length / count, -1.0, g.float_size(&self.size));
        let clamped = lines.positions.at_least(0.0).at_most(g.float_size(&self.size - 1));
        let shares = flags(lines.are_inside.and(samples.below(count))) / count;
        (tent(clamped, pixels) * shares).reduce(Reduce::Sum, [3], false)
    }
}
