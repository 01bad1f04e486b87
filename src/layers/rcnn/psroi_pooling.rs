//! PSROIPooling (daijifeng001/caffe-rfcn, psroi_pooling_layer.cu): the mean over each bin of a region, from the
//! channels that belong to that bin. Masks of the bins' columns and rows do the sums, with the images one below the other.

use super::regions::{Regions, Span, bin_count};
use crate::caffe::proto::PsroiPoolingParameter;
use crate::graph::{Dim, Reduce, Var};
use crate::layers::context::{agree, positive};
use crate::layers::detection::flags::flags;
use crate::layers::{Layer, Tops};

pub fn psroi_pooling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<PsroiPoolingParameter>();
    let [batch, channels, height, width] = layer.shape(0)?;
    let bins = bin_count("group_size", p.group_size())?;
    let depth = positive("output_dim", p.output_dim())?;
    let fits = agree(&channels, &(Dim::from(depth) * bins * bins))?;
    ensure!(fits, "{} must have `output_dim` × group_size² channels", layer.describe(0));
    let regions = Regions::read(layer, 1)?;
    let all_rows = &batch * &height;

    let across = whole_bins(regions.x, p.spatial_scale(), bins).clamped(&width);
    let down = whole_bins(regions.y, p.spatial_scale(), bins).clamped(&height);
    let columns = shares(across, &width).transpose(&[1, 0, 2]);
    let rows = shares(down.moved(regions.image * layer.g.float_size(&height)), &all_rows);

    // (bin across, column, bin down × depth × row)
    let maps = layer.x().reshape(&dims![batch, depth, bins, bins, height, width]).transpose(&[3, 5, 2, 1, 0, 4]);
    let maps = maps.reshape(&dims![bins, width, &all_rows * bins * depth]);
    let row_means = columns.with("MatMul", maps).reshape(&dims![bins, regions.image.dim(0), bins, depth, all_rows]);
    let means = (row_means * rows.unsqueeze(&[0, 3])).reduce(Reduce::Sum, [4], false);
    Ok(vec![means.transpose(&[1, 3, 2, 0])])
}

fn whole_bins(region: Span, scale: f32, count: i64) -> Span {
    let start = region.start.round() * scale;
    let end = (region.end.round() + 1.0) * scale;
    Span::bins((end - start).at_least(0.1), count).moved(start).rounded_out()
}

/// (R, bins, cells): each cell's share of the bin.
fn shares<'g>(bins: Span<'g>, cells: &Dim) -> Var<'g> {
    let bins = bins.map(|edge| edge.unsqueeze(&[2]));
    let middles = bins.start.g.count_up(cells) + 0.5;
    flags(middles.above(bins.start).and(middles.below(bins.end))) / bins.length().at_least(1.0)
}
