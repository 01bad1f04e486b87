//! Correlation and Correlation1D (lmb-freiburg/flownet2, correlation_layer.cu and correlation_layer1d.cu): the top has
//! a channel for each shift, which is the mean of A · B or of |A − B| over the channels and a patch, with B shifted.
//!
//! For each vertical shift, a row of A is multiplied by a whole row of B, and the wanted band of that matrix is kept.
//! Most of the matrix is thrown away, yet it is far faster than a product and a sum for each shift.

use crate::Result;
use crate::caffe::proto::CorrelationParameter;
use crate::caffe::proto::correlation_parameter::CorrelationType;
use crate::graph::{Builder, DType, Dim, Pool, Reduce, Var, Window};
use crate::layers::context::positive;
use crate::layers::stock::eltwise::require_same_shape;
use crate::layers::{Layer, Tops};

/// The longest displacement, padding or stride. Each vertical shift has nodes of its own.
const MAX_DISTANCE: u32 = 1024;

pub fn correlation<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let search = Search::both_ways(&parameters(layer)?);
    correlate(layer, &search, &search)
}

pub fn correlation_1d<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = parameters(layer)?;
    let mut across = Search::both_ways(&p);
    let step = i64::from(p.stride_2());
    match p.single_direction() {
        0 => {}
        1 => across.shifts.retain(|&shift| shift >= 0),
        // Leftwards the shifts start one step further out, and leave out zero.
        -1 => across.shifts = across.shifts.iter().map(|shift| shift - step).filter(|&shift| shift < 0).collect(),
        other => bail!("`single_direction` must be -1, 0 or 1, not {other}"),
    }
    // The longest shift then passes the padding, into the end of the row before, which must be padding too.
    if across.overrun() > across.pad {
        return Err(error!(Unsupported: "with `single_direction` -1 and so small a pad, the fork reads pixels of the row before")
            .remedy(format!("the layer is sound with a pad of at least {}", across.overrun())));
    }
    correlate(layer, &Search { pad: 0, margin: 0, shifts: vec![0] }, &across)
}

fn parameters(layer: &Layer) -> Result<CorrelationParameter> {
    let p = layer.param::<CorrelationParameter>();
    ensure!(p.kernel_size() % 2 == 1, "`kernel_size` must be given, and odd");
    ensure!(p.max_displacement.is_some(), "`correlation_param` needs a max_displacement");
    positive("stride_1", p.stride_1())?;
    positive("stride_2", p.stride_2())?;
    let distances = [
        ("kernel_size", p.kernel_size()),
        ("max_displacement", p.max_displacement()),
        ("pad", p.pad()),
        ("stride_1", p.stride_1()),
        ("stride_2", p.stride_2()),
    ];
    for (field, distance) in distances {
        ensure!(distance <= MAX_DISTANCE, "`{field}` must be at most {MAX_DISTANCE}");
    }
    Ok(p)
}

/// How one axis is searched.
struct Search {
    /// The zeros on each side of both bottoms.
    pad: i64,
    /// How much of each padded side no patch of A covers.
    margin: i64,
    /// In pixels, ascending.
    shifts: Vec<i64>,
}

impl Search {
    fn both_ways(p: &CorrelationParameter) -> Self {
        let step = i64::from(p.stride_2());
        let margin = i64::from(p.max_displacement());
        let radius = margin / step;
        Self { pad: p.pad().into(), margin, shifts: (-radius..=radius).map(|shift| shift * step).collect() }
    }

    /// How far the first shift reaches before the padding.
    fn overrun(&self) -> i64 {
        (-self.shifts[0] - self.margin).max(0)
    }

    /// The length that A's patches cover.
    fn extent(&self, size: Dim) -> Dim {
        size + 2 * (self.pad - self.margin)
    }
}

fn correlate<'g>(layer: &Layer<'g>, down: &Search, across: &Search) -> Tops<'g> {
    let p = layer.param::<CorrelationParameter>();
    let g = layer.g;
    let [_, channels, h, w] = layer.shape(0)?;
    require_same_shape(layer, 0, 1)?;
    let kernel = i64::from(p.kernel_size());
    let stride = i64::from(p.stride_1());
    let extents = [down.extent(h), across.extent(w)];
    if extents.iter().any(|extent| extent.known().is_some_and(|extent| extent < kernel)) {
        return Err(error!("the `max_displacement` and the patch do not fit in {}", layer.describe(0))
            .remedy("give a larger input with --input-shape"));
    }
    // Patches of one pixel need only the pixels that the stride lands on. Larger ones are averaged at the end.
    let step = if kernel == 1 { stride } else { 1 };
    let [height, width] = extents.map(|extent| extent.div_ceil(step));

    let pads = dims![down.pad, across.pad];
    let a = layer.x().pad(&pads, &pads, 0.0);
    let a = every(every(a, 2, down.margin, step, &height), 3, across.margin, step, &width);
    let b = layer.bottoms[1].assume(&layer.x().shape());
    let b = b.pad(&dims![down.pad, across.pad + across.overrun()], &pads, 0.0);
    // (shifts, width): the column of B that each column of A meets.
    let first_columns: Vec<i64> = across.shifts.iter().map(|shift| across.margin + across.overrun() + shift).collect();
    let columns = g.integers(&first_columns).unsqueeze(&[1]) + multiples(g, &width, step);

    // Each is (N, height, shifts, width).
    let mut costs = Vec::new();
    let b = b.transpose(&[0, 2, 1, 3]);
    let rows_of_b = down.shifts.iter().map(|shift| every(b, 1, down.margin + shift, step, &height));
    match p.correlation_type() {
        CorrelationType::Multiply => {
            let a = a.transpose(&[0, 2, 3, 1]);
            let band = columns + g.count_up(&width).cast(DType::INT64) * g.sizes(&[b.dim(3)]);
            costs.extend(rows_of_b.map(|rows| a.with("MatMul", rows).merge_axes(2, 4).gather(2, band)));
        }
        CorrelationType::Subtract => {
            let a = a.transpose(&[0, 2, 1, 3]).unsqueeze(&[3]);
            let distances = rows_of_b.map(|rows| (rows.gather(3, columns) - a).apply("Abs"));
            costs.extend(distances.map(|distance| distance.reduce(Reduce::Sum, [2], false)));
        }
    }
    let means = g.concat(&costs, 2).transpose(&[0, 2, 1, 3]) / g.float_size(channels);
    if kernel == 1 {
        return Ok(vec![means]);
    }
    Ok(vec![means.pool(Pool::AverageOfInside, &Window::new(&[kernel; 2], &[stride; 2], &[0; 2]))])
}

/// `count` entries of an axis, `step` apart from `start` on.
fn every<'g>(x: Var<'g>, axis: usize, start: i64, step: i64, count: &Dim) -> Var<'g> {
    if step == 1 {
        return x.slice(axis, start, count + start);
    }
    x.gather(axis, multiples(x.g, count, step) + x.g.integers(&[start]))
}

/// The first `count` multiples of `step`, as integers.
fn multiples<'g>(g: &'g Builder, count: &Dim, step: i64) -> Var<'g> {
    g.count_up(count).cast(DType::INT64) * step as f32
}
