//! ROIAlignment (nqanh/affordance-net, roi_alignment_layer.cu): one bilinear sample in the middle of each bin, after
//! the bin has been clamped to the map.

use super::grid::samples;
use crate::caffe::proto::RoiPoolingParameter;
use crate::graph::{Dim, Var};
use crate::layers::rcnn::regions::{Regions, Span, bin_count};
use crate::layers::{Layer, Tops};

pub fn roi_alignment<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<RoiPoolingParameter>();
    let [_, _, height, width] = layer.shape(0)?;
    let regions = Regions::read(layer, 1)?;
    let rows = bin_middles(regions.y, p.spatial_scale(), bin_count("pooled_h", p.pooled_h())?, &height);
    let columns = bin_middles(regions.x, p.spatial_scale(), bin_count("pooled_w", p.pooled_w())?, &width);
    Ok(vec![samples(layer.x(), &regions, rows, columns)])
}

fn bin_middles<'g>(region: Span<'g>, scale: f32, count: i64, size: &Dim) -> Var<'g> {
    let region = region.map(|edge| edge * scale);
    let bins = Span::bins((region.length() + 1.0).at_least(1.0), count).moved(region.start).clamped(&(size - 1));
    (bins.start + bins.end) * 0.5
}
