//! The peaks of heat maps, as rows of (x, y, value).

use crate::caffe::proto::PoseNmsParameter;
use crate::graph::{DType, Dim, Reduce, Var};
use crate::layers::context::{agree, fixed, positive};
use crate::layers::detection::flags::{flags, numbers_of};
use crate::layers::{Layer, Tops};

/// A peak's centroid is taken over this many pixels on each side.
const REACH: i64 = 3;

/// Maximum (caffe_rtpose, maximum_layer.cu): each plane's greatest pixel.
pub fn maximum<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [_, _, _, width] = layer.shape(0)?;
    let planes = layer.x().merge_axes(2, 4);
    let [x, y] = coordinates(planes.first_max(2), &width);
    let row = [x.cast(DType::FLOAT), y.cast(DType::FLOAT), planes.reduce(Reduce::Max, [2], true)];
    Ok(vec![layer.g.concat(&row, 2).unsqueeze(&[2])])
}

/// Nms (caffe_rtpose, nms_layer.cu). For each of the first `num_parts` planes, a row of (count, 0, 0), then the first
/// `max_peaks` peaks, row by row, then zeros. A peak is a pixel off the border that is above `threshold` and all its
/// eight neighbours. Its x and y are the centroid of the positive values around it.
pub fn nms<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let g = layer.g;
    let p = layer.param::<PoseNmsParameter>();
    let [batch, channels, height, width] = layer.shape(0)?;
    let parts = positive("num_parts", p.num_parts())?;
    let most = positive("max_peaks", p.max_peaks())?;
    ensure!(
        fixed(&channels)? >= parts,
        "with a `num_parts` of {parts} the layer reads past the end of {}",
        layer.describe(0)
    );
    if channels != parts && !agree(&batch, &1.into())? {
        let error = error!(
            "with more channels than `num_parts`, the layer misreads all but the first image of {}",
            layer.describe(0)
        );
        return Err(error.remedy("use a batch of 1"));
    }
    let has_inside = [&height, &width].iter().all(|size| size.known().is_none_or(|size| size >= 3));
    ensure!(has_inside, "the `bottom` {} must be at least 3 pixels high and wide", layer.describe(0));

    let peaks = peak_flags(layer.x().slice(1, 0, parts), p.threshold());
    let peaks = peaks.reshape(&dims![&batch * parts, &height * &width]);
    let numbers = numbers_of(peaks, &most.into()).unsqueeze(&[2]);
    let is_found = numbers.above(0.0);
    let rows = peak_rows(layer.x(), (numbers - 1.0).only_if(is_found, 0.0)).only_if(is_found, 0.0);

    let count = peaks.reduce(Reduce::Sum, [1], true).unsqueeze(&[2]) * g.floats(&[3], &[1.0, 0.0, 0.0]);
    Ok(vec![g.concat(&[count, rows], 1).reshape(&dims![batch, parts, most + 1, 3])])
}

/// The column and the row of places within a plane, as integers.
fn coordinates<'g>(places: Var<'g>, width: &Dim) -> [Var<'g>; 2] {
    let width = places.g.sizes(&dims![width]);
    let row = places / width;
    [places - row * width, row]
}

fn peak_flags(maps: Var, threshold: f32) -> Var {
    let height = maps.dim(2);
    let width = maps.dim(3);
    let [left, centre, right] = [0, 1, 2].map(|first| maps.slice(3, first, &width + (first - 2)));
    let beside = left.at_least(right);
    let in_row = beside.at_least(centre);
    let above_or_below = in_row.slice(2, 0, &height - 2).at_least(in_row.slice(2, 2, &height));
    let to_beat = beside.slice(2, 1, &height - 1).at_least(above_or_below).at_least(threshold);
    flags(centre.slice(2, 1, &height - 1).above(to_beat)).pad(&dims![1, 1], &dims![1, 1], 0.0)
}

/// (planes, peaks, 3), from the peaks' `places` (planes, peaks, 1) within the first planes of `maps`.
///
/// The fork leaves out row and column 0, and limits the rows by the width. On a wide map, a window near the bottom
/// thus runs on into the next plane. Past the last plane we give zeros.
fn peak_rows<'g>(maps: Var<'g>, places: Var<'g>) -> Var<'g> {
    let g = maps.g;
    let width = maps.dim(3);
    let side = 2 * REACH + 1;
    let steps_across: Vec<i64> = (0..side * side).map(|pixel| pixel % side - REACH).collect();
    let steps_down: Vec<i64> = (0..side * side).map(|pixel| pixel / side - REACH).collect();
    let [x, y] = coordinates(places, &width);
    let columns = x + g.integers(&steps_across);
    let rows = y + g.integers(&steps_down);

    let limit = g.sizes(&dims![width]);
    let counts = columns.above(0.0).and(columns.below(limit)).and(rows.above(0.0)).and(rows.below(limit));
    let plane_start = g.positions(places.dim(0)).unsqueeze(&[1, 2]) * g.sizes(&dims![maps.dim(2) * &width]);
    let pixels = maps.merge_axes(0, 4).pad(&dims![0], &dims![&width * REACH], 0.0);
    let window = pixels.gather(0, plane_start + (rows * limit + columns).only_if(counts, 0.0));
    let weights = window.apply("Relu").only_if(counts, 0.0);

    let total = weights.reduce(Reduce::Sum, [2], true);
    let [x, y] = [columns, rows].map(|at| (at.cast(DType::FLOAT) * weights).reduce(Reduce::Sum, [2], true) / total);
    g.concat(&[x, y, pixels.gather(0, plane_start + places)], 2)
}
