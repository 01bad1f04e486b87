//! Pooling within regions, from operators that every engine has: OpenCV and tract lack MaxRoiPool.

use crate::Result;
use crate::caffe::proto::{PsroiPoolingParameter, RoiPoolingParameter};
use crate::graph::{DType, Dim, Reduce, Var};
use crate::layers::context::{agree, positive};
use crate::layers::{Layer, Tops};

/// Along a dynamic axis, a bin may span up to 2 to this power cells.
const DYNAMIC_LEVELS: u32 = 7;

/// The columns image, x1, y1, x2 and y2, each (R, 1).
fn regions<'g>(layer: &Layer<'g>) -> Result<[Var<'g>; 5]> {
    layer.require_rank(1, 2)?;
    let rows = layer.bottoms[1].merge_axes(1, layer.bottoms[1].rank());
    ensure!(agree(&rows.dim(1), &5.into())?, "the regions {} must have five values each", layer.describe(1));
    Ok(rows.parts(1, dims![1, 1, 1, 1, 1]))
}

/// The distances from a region's start to where each of `count` bins starts and ends, as (R, count).
fn bin_edges(length: Var, count: i64) -> [Var; 2] {
    let bin = length.divided_exactly(count as f32);
    let index = length.g.count_up(count);
    [index * bin, (index + 1.0) * bin]
}

fn clamped<'g>(edge: Var<'g>, size: &Dim) -> Var<'g> {
    edge.at_least(0.0).at_most(edge.g.float_size(size))
}

/// Stacks on axis 0 the maxima over windows of 1, 2, 4, … cells along `axis`, each at its window's start.
fn window_maxima(x: Var, axis: usize, levels: u32) -> Var {
    let g = x.g;
    let size = x.dim(axis);
    let mut tables = vec![x];
    for level in 1..levels {
        let further = (g.count_up(&size) + (1u32 << (level - 1)) as f32).at_most(g.float_size(&size - 1));
        let shorter = tables[tables.len() - 1];
        tables.push(shorter.at_least(shorter.gather(axis, further)).assume(&x.shape()));
    }
    g.concat(&tables, 0)
}

/// The maximum over each bin. Any stretch is covered by two windows whose length is a power of two, so a bin is
/// the greatest of four entries in a table of such windows' maxima.
pub fn roi_pooling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<RoiPoolingParameter>();
    let g = layer.g;
    let [batch, channels, height, width] = layer.shape(0)?;
    let [image, x1, y1, x2, y2] = regions(layer)?;
    let levels = |size: &Dim| size.known().map_or(DYNAMIC_LEVELS, |size| (size.max(2) as u64 - 1).ilog2() + 1);
    let cells = layer.x().transpose(&[0, 2, 3, 1]).unsqueeze(&[0]);
    let table = window_maxima(window_maxima(cells, 3, levels(&width)), 2, levels(&height));
    let table = table.reshape(&dims![table.dim(0) * &batch * &height * &width, channels]);

    // For each bin along one axis: what its two windows add to the table's row, and whether it has any cells.
    let windows = |low: Var<'g>, high: Var<'g>, bins: i64, size: &Dim, level_step: Dim, cell_step: Dim| {
        let [first, last] = [low, high].map(|edge| (edge * p.spatial_scale()).round());
        let [start, end] = bin_edges((last - first + 1.0).at_least(1.0), bins);
        let [start, end] = [start.apply("Floor"), end.apply("Ceil")].map(|edge| clamped(edge + first, size));
        let length = end - start;
        let powers: Vec<f32> = (0..levels(size)).map(|level| (1u64 << level) as f32).collect();
        let powers = g.floats(&[powers.len() as i64], &powers);
        // A bin too long for the table gets a level beyond `powers`, which stops the engine instead of misleading it.
        let level = length.unsqueeze(&[2]).above(powers * 2.0).cast(DType::FLOAT).reduce(Reduce::Sum, [2], false);
        let has_cells = length.above(0.0);
        let rows = [start, end - powers.gather(0, level)].map(|cell| {
            cell.only_if(has_cells, 0.0).cast(DType::INT64) * g.sizes(&dims![cell_step])
                + level.cast(DType::INT64) * g.sizes(&dims![level_step])
        });
        (rows, has_cells)
    };
    let plane = &height * &width;
    let pooled_h = positive("pooled_h", p.pooled_h())?;
    let pooled_w = positive("pooled_w", p.pooled_w())?;
    let (rows, has_rows) = windows(y1, y2, pooled_h, &height, &batch * &plane * levels(&width), width.clone());
    let (columns, has_columns) = windows(x1, x2, pooled_w, &width, &batch * &plane, 1.into());

    let first_row = image.cast(DType::INT64) * g.sizes(&[plane]);
    let rows = rows.map(|row| (row + first_row).unsqueeze(&[2]));
    let columns = columns.map(|column| column.unsqueeze(&[1]));
    let [upper, lower] = rows.map(|row| table.gather(0, row + columns[0]).at_least(table.gather(0, row + columns[1])));
    let has_cells = has_rows.unsqueeze(&[2, 3]).and(has_columns.unsqueeze(&[1, 3]));
    Ok(vec![upper.at_least(lower).only_if(has_cells, 0.0).transpose(&[0, 3, 1, 2])])
}

/// The mean over each bin, from the channels that belong to that bin. Masks of the bins' columns and rows do the sums.
pub fn psroi_pooling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<PsroiPoolingParameter>();
    let g = layer.g;
    let [batch, channels, height, width] = layer.shape(0)?;
    let bins = positive("group_size", p.group_size())?;
    let depth = positive("output_dim", p.output_dim())?;
    let fits = agree(&channels, &(Dim::from(depth) * bins * bins))?;
    ensure!(fits, "{} must have `output_dim` × group_size² channels", layer.describe(0));
    let [image, x1, y1, x2, y2] = regions(layer)?;
    let count = image.dim(0);
    let all_rows = &batch * &height;

    // (bin, region, cell): each cell's share of the bin. The images stand one below the other.
    let shares = |low: Var<'g>, high: Var<'g>, size: &Dim, cells: &Dim, origin: Option<Var<'g>>| {
        let first = low.round() * p.spatial_scale();
        let last = (high.round() + 1.0) * p.spatial_scale();
        let [start, end] = bin_edges((last - first).at_least(0.1), bins);
        let [start, end] = [(start + first).apply("Floor"), (end + first).apply("Ceil")].map(|edge| {
            let edge = clamped(edge, size);
            origin.map_or(edge, |origin| edge + origin).transpose(&[1, 0]).unsqueeze(&[2])
        });
        let cell = g.count_up(cells) + 0.5;
        cell.above(start).and(cell.below(end)).cast(DType::FLOAT) / (end - start).at_least(1.0)
    };
    let columns = shares(x1, x2, &width, &width, None);
    let rows = shares(y1, y2, &height, &all_rows, Some(image * g.float_size(&height)));

    let maps = layer.x().reshape(&dims![batch, depth, bins, bins, height, width]).transpose(&[3, 5, 2, 1, 0, 4]);
    let sums = columns.with("MatMul", maps.reshape(&dims![bins, width, &all_rows * bins * depth]));
    let sums = sums.reshape(&dims![bins, count, bins, depth, all_rows]) * rows.transpose(&[1, 0, 2]).unsqueeze(&[0, 3]);
    Ok(vec![sums.reduce(Reduce::Sum, [4], false).transpose(&[1, 3, 2, 0])])
}
