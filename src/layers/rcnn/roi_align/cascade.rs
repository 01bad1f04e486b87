//! ROIAlign of zhaoweicai/cascade-rcnn and mscnn (roi_align_layer.cu): one bilinear sample at each corner of the bins,
//! so one more than `pooled_h` and `pooled_w`. It is 0 more than half a cell off the map, and in a region without area.

use super::grid::{Lines, samples_inside};
use crate::caffe::proto::{CascadePoolingFields, RoiPoolingParameter};
use crate::graph::Dim;
use crate::layers::rcnn::regions::{Regions, Span, bin_count};
use crate::layers::{Layer, Tops};

pub fn roi_align<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<RoiPoolingParameter>();
    let pad_ratio = layer.param::<CascadePoolingFields>().pad_ratio();
    let [_, _, height, width] = layer.shape(0)?;
    let regions = Regions::read(layer, 1)?;
    let rows = bin_edges(regions.y.padded(pad_ratio), p.spatial_scale(), bin_count("pooled_h", p.pooled_h())?, &height);
    let columns =
        bin_edges(regions.x.padded(pad_ratio), p.spatial_scale(), bin_count("pooled_w", p.pooled_w())?, &width);
    Ok(vec![samples_inside(layer.x(), &regions, &rows, &columns)])
}

fn bin_edges<'g>(region: Span<'g>, scale: f32, bins: i64, size: &Dim) -> Lines<'g> {
    let g = region.start.g;
    let region = region.map(|edge| edge * scale - 0.5);
    let length = region.length();
    let positions = g.count_up(bins + 1) * length.divided_exactly(bins as f32) + region.start;
    let lines = Lines::within(positions, -0.5, g.float_size(size) - 0.5);
    Lines { are_inside: lines.are_inside.and(length.above(0.0)), ..lines }
}
