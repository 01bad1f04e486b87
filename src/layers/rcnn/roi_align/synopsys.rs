//! ROIAlign of foss-for-synopsys-dwc-arc-processors/synopsys-caffe (roi_align_layer.cu), which does not interpolate.
//!
//! It takes the first four pixels of a bin, row by row. With `u` a pixel's place in the whole region, from −1 to 1, it
//! sums `value × max(0, 1 − |qx − ux|) × max(0, 1 − |qy − uy|)` for each pair `q` of ±0.5, and gives the largest sum.

use super::weighted::tent;
use crate::caffe::proto::RoiPoolingParameter;
use crate::graph::{DType, Dim, Reduce, Var};
use crate::layers::detection::flags::flags;
use crate::layers::rcnn::regions::{Regions, Span, bin_count};
use crate::layers::{Layer, Tops};

const PIXELS_TAKEN: i64 = 4;

/// The bins along one axis. Everything broadcasts to (R, bins down, bins across, pixels taken).
struct Bins<'g> {
    region: Span<'g>,
    first_pixel: Var<'g>,
    pixel_count: Var<'g>,
    has_length: Var<'g>,
}

pub fn roi_align<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let g = layer.g;
    let p = layer.param::<RoiPoolingParameter>();
    let [_, _, height, width] = layer.shape(0)?;
    let regions = Regions::read(layer, 1)?;
    let down = Bins::new(regions.y, p.spatial_scale(), bin_count("pooled_h", p.pooled_h())?, &height, &[2, 3]);
    let across = Bins::new(regions.x, p.spatial_scale(), bin_count("pooled_w", p.pooled_w())?, &width, &[1, 3]);

    let turn = g.count_up(PIXELS_TAKEN);
    let row_in_bin = ((turn + 0.5) / across.pixel_count.at_least(1.0)).apply("Floor");
    let exists = row_in_bin.below(down.pixel_count).and(across.pixel_count.above(0.0));
    let row = (down.first_pixel + row_in_bin).only_if(exists, 0.0);
    let column = (across.first_pixel + turn - row_in_bin * across.pixel_count).only_if(exists, 0.0);

    let table = pixels_with_overrun(layer.x());
    let image_start = regions.image.cast(DType::INT64).unsqueeze(&[2, 3]) * g.sizes(&[table.dim(1)]);
    let places = image_start + row.cast(DType::INT64) * g.sizes(&[width]) + column.cast(DType::INT64);
    let values = table.merge_axes(0, 2).gather(0, places);

    // (R, bins down, bins across, q, pixels taken)
    let row_weights = tent(down.place_in_region(row), g.floats(&[4, 1], &[-0.5, 0.5, -0.5, 0.5]));
    let column_weights = tent(across.place_in_region(column), g.floats(&[4, 1], &[-0.5, -0.5, 0.5, 0.5]));
    let weights = row_weights * column_weights * flags(exists).unsqueeze(&[3]);
    let largest = weights.with("MatMul", values).reduce(Reduce::Max, [3], false);
    let has_area = down.has_length.and(across.has_length);
    Ok(vec![largest.only_if(has_area, largest.at_least(0.0)).transpose(&[0, 3, 1, 2])])
}

/// (N, H·W + W + 1, C). A bin can reach one row and column past the map, where the fork reads on into the next
/// plane. Past the last plane we give zeros.
fn pixels_with_overrun(map: Var) -> Var {
    let planes = map.reshape(&dims![map.dim(0) * map.dim(1), map.dim(2) * map.dim(3)]);
    let next_planes = planes
        .pad(&dims![0, 0], &dims![1, 1], 0.0)
        .crop(&[(0, 1.into(), planes.dim(0) + 1), (1, 0.into(), map.dim(3) + 1)]);
    let extended = map.g.concat(&[planes, next_planes], 1);
    extended.reshape(&dims![map.dim(0), map.dim(1), extended.dim(1)]).transpose(&[0, 2, 1])
}

impl<'g> Bins<'g> {
    /// `other_axes` are those that its bins do not vary along.
    fn new(region: Span<'g>, scale: f32, count: i64, size: &Dim, other_axes: &[i64]) -> Self {
        let region = region.map(|edge| edge * scale);
        let bins = Span::bins((region.length() + 1.0).at_least(1.0), count).moved(region.start).clamped(size);
        let bins = bins.map(|edge| edge.unsqueeze(other_axes));
        let first_pixel = bins.start.apply("Ceil");
        Self {
            region: region.map(|edge| edge.unsqueeze(&[2, 3])),
            first_pixel,
            pixel_count: bins.end.apply("Floor") - first_pixel + 1.0,
            has_length: bins.end.above(bins.start),
        }
    }

    /// `u`, with an axis of size 1 for `q`.
    fn place_in_region(&self, pixel: Var<'g>) -> Var<'g> {
        let length = self.region.length();
        let place = ((pixel - self.region.start) * 2.0 / length - 1.0).only_if(length.differs(0.0), 0.0);
        place.clip(-1.0, 1.0).unsqueeze(&[3])
    }
}
