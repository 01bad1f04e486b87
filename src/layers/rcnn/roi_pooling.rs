//! ROIPooling (rbgirshick/caffe-fast-rcnn, roi_pooling_layer.cpp): the maximum over each bin of a region, whose
//! corners are rounded to cells. zhaoweicai/cascade-rcnn first pads the region by `pad_ratio`.
//!
//! OpenCV and tract lack MaxRoiPool. But any stretch is covered by two windows whose length is a power of two, so a
//! bin is the greatest of four entries in a table of such windows' maxima. The exponent is a window's *level*.

use super::regions::{Regions, Span, bin_count, by_channels};
use crate::caffe::proto::{CascadePoolingFields, RoiPoolingParameter};
use crate::graph::{DType, Dim, Reduce, Var};
use crate::layers::detection::flags::flags;
use crate::layers::{Layer, Tops};

/// Along a dynamic axis, a bin may span up to 2 to this power cells.
const DYNAMIC_LEVELS: u32 = 7;
/// In elements. The table of a larger map, such as MS-CNN's, is made for some of the channels at a time.
const MAX_TABLE: i64 = 1 << 26;

/// One axis of the map, and how far apart its cells and its levels are among the table's rows.
struct Axis {
    size: Dim,
    cell_step: Dim,
    level_step: Dim,
}

/// The bins along one axis, each (R, bins).
struct Windows<'g> {
    /// What a bin's first and its second window add to the table's row.
    rows: [Var<'g>; 2],
    has_cells: Var<'g>,
}

pub fn roi_pooling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<RoiPoolingParameter>();
    let pad_ratio = layer.param::<CascadePoolingFields>().pad_ratio();
    let pooled_h = bin_count("pooled_h", p.pooled_h())?;
    let pooled_w = bin_count("pooled_w", p.pooled_w())?;
    let [batch, _, height, width] = layer.shape(0)?;
    let regions = Regions::read(layer, 1)?;

    let plane = &height * &width;
    let across = Axis { size: width.clone(), cell_step: 1.into(), level_step: &batch * &plane };
    let down = Axis { size: height, level_step: &across.level_step * levels(&width), cell_step: width };
    let rows = down.windows(regions.y.padded(pad_ratio), p.spatial_scale(), pooled_h);
    let columns = across.windows(regions.x.padded(pad_ratio), p.spatial_scale(), pooled_w);

    let image_start = regions.image.cast(DType::INT64) * layer.g.sizes(&[plane]);
    let [upper, lower] = rows.rows.map(|row| (row + image_start).unsqueeze(&[2]));
    let [left, right] = columns.rows.map(|column| column.unsqueeze(&[1]));
    let corners = [upper + left, upper + right, lower + left, lower + right];
    let has_cells = rows.has_cells.unsqueeze(&[2, 3]).and(columns.has_cells.unsqueeze(&[1, 3]));

    let table_rows = &down.level_step * levels(&down.size);
    let channels_at_once = MAX_TABLE / table_rows.known().unwrap_or(1).max(1);
    Ok(vec![by_channels(layer.x(), channels_at_once, |map| {
        // (levels down × levels across × N × H × W, C)
        let cells = map.transpose(&[0, 2, 3, 1]).unsqueeze(&[0]);
        let table = window_maxima(window_maxima(cells, 3), 2).merge_axes(0, 4);
        let [a, b, c, d] = corners.map(|corner| table.gather(0, corner));
        a.at_least(b).at_least(c.at_least(d)).only_if(has_cells, 0.0)
    })])
}

fn levels(size: &Dim) -> u32 {
    size.known().map_or(DYNAMIC_LEVELS, |size| (size.max(2) as u64 - 1).ilog2() + 1)
}

/// Stacks on axis 0 the maxima over windows of 1, 2, 4, … cells along `axis`, each at its window's start.
fn window_maxima(x: Var, axis: usize) -> Var {
    let g = x.g;
    let size = x.dim(axis);
    let mut tables = vec![x];
    for level in 1..levels(&size) {
        let half_window = (1u64 << (level - 1)) as f32;
        let further = (g.count_up(&size) + half_window).at_most(g.float_size(&size - 1));
        let shorter = tables[tables.len() - 1];
        tables.push(shorter.at_least(shorter.gather(axis, further)).assume(&x.shape()));
    }
    g.concat(&tables, 0)
}

impl Axis {
    fn windows<'g>(&self, region: Span<'g>, scale: f32, count: i64) -> Windows<'g> {
        let g = region.start.g;
        let region = region.map(|edge| (edge * scale).round());
        let cells = (region.length() + 1.0).at_least(1.0);
        let bins = Span::bins(cells, count).rounded_out().moved(region.start).clamped(&self.size);
        let length = bins.length();
        let has_cells = length.above(0.0);

        let powers: Vec<f32> = (0..levels(&self.size)).map(|level| (1u64 << level) as f32).collect();
        let powers = g.floats(&[powers.len() as i64], &powers);
        // A bin too long for the table gets a level beyond `powers`, which stops the engine instead of misleading it.
        let is_too_short = length.unsqueeze(&[2]).above(powers * 2.0);
        let level = flags(is_too_short).reduce(Reduce::Sum, [2], false).cast(DType::INT64);

        let level_start = level * g.sizes(&dims![self.level_step]);
        let window_starts = [bins.start, bins.end - powers.gather(0, level)];
        let rows = window_starts.map(|cell| {
            cell.only_if(has_cells, 0.0).cast(DType::INT64) * g.sizes(&dims![self.cell_step]) + level_start
        });
        Windows { rows, has_cells }
    }
}
