//! ROIAlign of soeaver/py-RFCN-priv (roi_align_layer.cu): the maximum of bilinear samples one cell apart, from the
//! start of each bin. A pixel off the map adds nothing, and a sample exactly on a row or column counts it twice.

use super::weighted::{CHANNELS_AT_ONCE, Weights, tent};
use crate::caffe::proto::RoiPoolingParameter;
use crate::graph::{DType, Dim, Reduce, Var};
use crate::layers::detection::flags::flags;
use crate::layers::rcnn::regions::{Regions, Span, bin_count, by_channels};
use crate::layers::{Layer, Tops};

pub fn roi_align<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<RoiPoolingParameter>();
    let pooled_h = bin_count("pooled_h", p.pooled_h())?;
    let pooled_w = bin_count("pooled_w", p.pooled_w())?;
    let [batch, _, height, width] = layer.shape(0)?;
    let regions = Regions::read(layer, 1)?;
    let scale = match layer.bottoms.get(2) {
        Some(scales) => scales.reshape(&[Dim::product(&scales.shape())]).slice(0, 0, 1).apply("Abs"),
        None => layer.g.floats(&[1], &[p.spatial_scale()]),
    };

    let rows = sample_weights(regions.y, scale, pooled_h, &height);
    let columns = sample_weights(regions.x, scale, pooled_w, &width);
    let weights = Weights::new(rows.merge_axes(1, 3), columns.merge_axes(1, 3), regions.image, &batch);
    let count = regions.image.dim(0);
    let steps_down = rows.dim(2);
    let steps_across = columns.dim(2);
    Ok(vec![by_channels(layer.x(), CHANNELS_AT_ONCE, |map| {
        let channels = map.dim(1);
        let bin_rows = &count * pooled_h;
        let samples = weights.sums(map).reshape(&dims![&bin_rows * &steps_down * pooled_w, steps_across, channels]);
        let row_maxima = samples.reduce(Reduce::Max, [1], false);
        let maxima =
            row_maxima.reshape(&dims![bin_rows, steps_down, &channels * pooled_w]).reduce(Reduce::Max, [1], false);
        maxima.reshape(&dims![count, pooled_h, pooled_w, channels])
    })])
}

/// (R, bins, steps, size): each sample's weights on the pixels. There are as many steps as the longest bin takes, and
/// the other bins repeat their first sample. An empty bin has no weights, and so gives 0.
fn sample_weights<'g>(region: Span<'g>, scale: Var<'g>, count: i64, size: &Dim) -> Var<'g> {
    let g = scale.g;
    let region = region.map(|edge| edge * scale);
    let bins = Span::bins(region.length() + 1.0, count).moved(region.start).clamped(size);
    let longest = bins.length().merge_axes(0, 2).reduce(Reduce::Max, [0], true).at_least(0.0);
    let is_needed = g.count_up(size).above(longest).apply("Not");
    let steps = flags(is_needed).apply("NonZero").merge_axes(0, 2).cast(DType::FLOAT);

    let bins = bins.map(|edge| edge.unsqueeze(&[2]));
    let stepped = bins.start + steps;
    let positions = stepped.only_if(stepped.below(bins.end), bins.start);
    let is_whole = positions.with("Equal", positions.apply("Floor"));
    let times = (flags(is_whole) + 1.0) * flags(bins.end.above(bins.start));
    tent(positions.unsqueeze(&[3]), g.count_up(size)) * times.unsqueeze(&[3])
}
