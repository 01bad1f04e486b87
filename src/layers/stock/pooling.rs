//! Pooling and SPP.
//!
//! Caffe rounds the output size up, and drops a last window that would start in the padding. Both come to one
//! amount of padding at the end, the same for every input size, after which rounding down gives Caffe's windows.

use crate::Result;
use crate::caffe::proto::pooling_parameter::{PoolMethod, RoundMode};
use crate::caffe::proto::{CeilModeFields, PoolingParameter, SppParameter};
use crate::graph::{DType, Dim, Pool, Reduce, Var, Window};
use crate::layers::context::positive;
use crate::layers::{Layer, Tops};
use crate::words::list;

pub fn pooling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    pool_layer(layer, false)
}

/// ChenYingpeng/darknet2caffe's, which gives one more row and column when kernel minus stride is odd.
pub fn darknet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    pool_layer(layer, true)
}

/// The layer that YOLOv3-tiny needs that fork for: it keeps the size with an even kernel.
pub fn has_even_kernel_and_no_stride(layer: &Layer) -> bool {
    let p = layer.param::<PoolingParameter>();
    p.pool() == PoolMethod::Max
        && p.stride_h.unwrap_or(p.stride()) == 1
        && !p.global_pooling()
        && p.kernel_h.unwrap_or(p.kernel_size()).is_multiple_of(2)
}

fn pool_layer<'g>(layer: &Layer<'g>, is_darknet: bool) -> Tops<'g> {
    let p = layer.param::<PoolingParameter>();
    let x = layer.x();
    layer.shape::<4>(0)?;
    let pair = |field: &str, both: Option<u32>, each: [Option<u32>; 2], default: u32| match (both, each) {
        (_, [None, None]) => Ok([i64::from(both.unwrap_or(default)); 2]),
        (None, [Some(h), Some(w)]) => Ok([h.into(), w.into()]),
        _ => Err(error!("give either `{field}` or both its _h and _w forms")),
    };
    let kernel = pair("kernel_size", p.kernel_size, [p.kernel_h, p.kernel_w], 0)?;
    let stride = pair("stride", p.stride, [p.stride_h, p.stride_w], 1)?;
    let pad = pair("pad", p.pad, [p.pad_h, p.pad_w], 0)?;
    let wants_mask = layer.proto.top.len() > 1;
    ensure!(!wants_mask || p.pool() == PoolMethod::Max, "only MAX pooling has a second `top`");
    if p.global_pooling() {
        let is_plain = (kernel, stride, pad) == ([0; 2], [1; 2], [0; 2]);
        ensure!(is_plain, "`global_pooling` allows no kernel_size, stride or pad");
        return Ok(global(x, p.pool(), wants_mask));
    }
    for axis in 0..2 {
        positive("stride", stride[axis])?;
        ensure!(pad[axis] < positive("kernel_size", kernel[axis])?, "`pad` must be smaller than the kernel");
    }
    ensure!(pad == [0; 2] || p.pool() != PoolMethod::Stochastic, "STOCHASTIC pooling allows no `pad`");
    ensure!(!layer.is_training() || p.pool() != PoolMethod::Stochastic, "STOCHASTIC `pool`ing is random in training");

    let mut window = Window::new(&kernel, &stride, &pad);
    let rounds_up = layer.param::<CeilModeFields>().ceil_mode() && p.round_mode() == RoundMode::Ceil;
    let grows = is_darknet && (kernel[0] - stride[0]) % 2 == 1;
    extend(layer, &mut window, rounds_up, grows)?;
    layer.top_grid.set(layer.grids[0].through(&window));
    if wants_mask { max_with_mask(x, &window) } else { Ok(vec![pool(x, p.pool(), &window)]) }
}

/// Sets the padding at the end so that rounding down gives Caffe's output size.
fn extend(layer: &Layer, window: &mut Window, rounds_up: bool, grows: bool) -> Result<()> {
    let is_padded = window.pad_before != [0, 0];
    for axis in 0..2 {
        let kernel = window.kernel[axis];
        let stride = window.stride[axis];
        let pad = window.pad_before[axis];
        let after = if rounds_up { pad + stride - 1 } else { pad };
        let after = if is_padded { after.min(kernel - 1) } else { after } + if grows { stride } else { 0 };
        window.pad_after[axis] = match layer.x().dim(axis + 2).known().map(|size| size + pad + after - kernel) {
            Some(..0) => {
                return Err(error!("{} is smaller than the kernel, {}", layer.describe(0), list(&window.kernel))
                    .remedy("give a larger input with --input-shape"));
            }
            // At a known size, only what the last window reaches.
            Some(room) => pad.max(after - room % stride),
            None => after,
        };
    }
    Ok(())
}

fn global(x: Var, method: PoolMethod, wants_mask: bool) -> Vec<Var> {
    let y = by_method(x, method, |x| x.apply("GlobalMaxPool"), |x| x.apply("GlobalAveragePool"));
    let mask = wants_mask.then(|| x.merge_axes(2, 4).first_max(2).cast(DType::FLOAT).unsqueeze(&[3]));
    [y].into_iter().chain(mask).collect()
}

fn by_method<'g>(
    x: Var<'g>,
    method: PoolMethod,
    max: impl Fn(Var<'g>) -> Var<'g>,
    mean: impl Fn(Var<'g>) -> Var<'g>,
) -> Var<'g> {
    match method {
        PoolMethod::Max => max(x),
        PoolMethod::Ave => mean(x),
        // At test time each value is weighted by itself.
        PoolMethod::Stochastic => mean(x * x) / (mean(x) + f32::MIN_POSITIVE),
    }
}

fn pool<'g>(x: Var<'g>, method: PoolMethod, window: &Window) -> Var<'g> {
    let is_whole = |axis: usize| x.dim(axis + 2) == window.kernel[axis] && window.pad_after[axis] == 0;
    if is_whole(0) && is_whole(1) {
        return global(x, method, false)[0];
    }
    by_method(x, method, |x| max_pool(x, window), |x| average_pool(x, window))
}

/// Whether a window can lie wholly beyond the input, which engines refuse.
fn leaves_input(window: &Window) -> bool {
    (0..2).any(|axis| window.pad_after[axis] >= window.kernel[axis])
}

fn max_pool<'g>(x: Var<'g>, window: &Window) -> Var<'g> {
    let (x, window) = if leaves_input(window) { x.padded_for(window, f32::MIN) } else { (x, window.clone()) };
    x.pool(Pool::Max, &window)
}

/// The divisor counts the declared padding, but not the overhang that rounding up adds.
fn average_pool<'g>(x: Var<'g>, window: &Window) -> Var<'g> {
    if window.pad_after == window.pad_before {
        return x.pool(Pool::AverageWithPadding, window);
    }
    if leaves_input(window) {
        // There the divisor is zero or negative, and Caffe gives NaN or zero.
        let (zeros_around, unpadded) = x.padded_for(window, 0.0);
        let y = zeros_around.pool(Pool::AverageOfInside, &unpadded);
        let share = |axis: usize| {
            let starts = x.g.count_up(y.dim(axis + 2)) * window.stride[axis] as f32;
            let kernel = window.kernel[axis] as f32;
            (x.g.float_size(x.dim(axis + 2) + 2 * window.pad_before[axis]) - starts).at_most(kernel) / kernel
        };
        return y / (share(0).unsqueeze(&[1]) * share(1));
    }
    let overhang = (0..2).map(|axis| window.pad_after[axis] - window.pad_before[axis]).collect();
    let declared = dims![window.pad_before[0], window.pad_before[1]];
    let inner = Window { pad_before: vec![0, 0], pad_after: overhang, ..window.clone() };
    x.pad(&declared, &declared, 0.0).pool(Pool::AverageOfInside, &inner)
}

/// The mask holds each maximum's position within its own plane, and −1 for a window beyond the input.
fn max_with_mask<'g>(x: Var<'g>, window: &Window) -> Tops<'g> {
    let g = x.g;
    let inside = (0..2).map(|axis| window.pad_after[axis].min(window.kernel[axis] - 1)).collect();
    let (y, positions) = x.max_pool_with_positions(&Window { pad_after: inside, ..window.clone() });
    let mask = positions.with("Mod", g.sizes(&[x.dim(2) * x.dim(3)])).cast(DType::FLOAT);
    let missing = [0, 1].map(|axis| {
        let padding = window.pad_before[axis] + window.pad_after[axis];
        (x.dim(axis + 2) + padding - window.kernel[axis]).div_floor(window.stride[axis]) + 1 - y.dim(axis + 2)
    });
    Ok(vec![y.pad(&dims![0, 0], &missing, f32::MIN), mask.pad(&dims![0, 0], &missing, -1.0)])
}

/// Pools into 1, 2 × 2, 4 × 4, … bins and joins the results.
pub fn spp<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<SppParameter>();
    let x = layer.x();
    let [n, c, h, w] = layer.shape(0)?;
    let method = PoolMethod::try_from(p.pool() as i32).unwrap_or_default();
    let height = positive("pyramid_height", p.pyramid_height())?;
    ensure!(height <= 16, "`pyramid_height` is too large for {}", layer.describe(0));
    let whole = global(x, method, false)[0];
    if height == 1 {
        return Ok(vec![whole]);
    }
    let mut levels = vec![whole.merge_axes(1, 4)];
    for bins in (1..height).map(|level| 1 << level) {
        let kernel = [h.div_ceil(bins), w.div_ceil(bins)];
        let excess = [&kernel[0] * bins - &h, &kernel[1] * bins - &w];
        let before = [excess[0].div_ceil(2), excess[1].div_ceil(2)];
        let y = if let (Some(kernel), Some(pad)) = (Dim::all_known(&kernel), Dim::all_known(&before)) {
            let fits = (0..2).all(|axis| pad[axis] < kernel[axis]);
            ensure!(fits, "`pyramid_height` is too large for {}", layer.describe(0));
            pool(x, method, &Window::new(&kernel, &kernel, &pad))
        } else {
            // ONNX has no kernel that varies, so the bins become axes.
            let after = [&excess[0] - &before[0], &excess[1] - &before[1]];
            let reduce = |x: Var<'g>, kind, padding| {
                let cells = x.pad(&before, &after, padding).reshape(&dims![&n * &c, bins, kernel[0], bins, kernel[1]]);
                cells.reduce(kind, [2, 4], false)
            };
            by_method(x, method, |x| reduce(x, Reduce::Max, f32::MIN), |x| reduce(x, Reduce::Mean, 0.0))
        };
        levels.push(y.reshape(&dims![n, &c * (bins * bins)]));
    }
    Ok(vec![layer.g.concat(&levels, 1)])
}
