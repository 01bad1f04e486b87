//! SPP: pools into 1, 2 × 2, 4 × 4, … bins and joins the results.

use super::pooling::{Method, global, pool, self_weighted};
use crate::Result;
use crate::caffe::proto::SppParameter;
use crate::caffe::proto::pooling_parameter::PoolMethod;
use crate::graph::{Dim, Reduce, Var, Window};
use crate::layers::context::positive;
use crate::layers::{Layer, Tops};

pub fn spp<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<SppParameter>();
    let [batch, channels, ..] = layer.shape::<4>(0)?;
    let method = PoolMethod::try_from(p.pool() as i32).unwrap_or_default().into();
    let height = positive("pyramid_height", p.pyramid_height())?;
    ensure!(height <= 16, "`pyramid_height` is too large for {}", layer.describe(0));
    let whole = global(layer.x(), method);
    if height == 1 {
        return Ok(vec![whole]);
    }
    let mut levels = vec![whole.merge_axes(1, 4)];
    for bins in (1..height).map(|level| 1 << level) {
        levels.push(level(layer, method, bins)?.reshape(&dims![batch, &channels * (bins * bins)]));
    }
    Ok(vec![layer.g.concat(&levels, 1)])
}

/// Pools into `bins` × `bins` equal cells, with the excess as padding on both sides.
fn level<'g>(layer: &Layer<'g>, method: Method, bins: i64) -> Result<Var<'g>> {
    let x = layer.x();
    let [batch, channels, height, width] = layer.shape(0)?;
    let kernel = [height.div_ceil(bins), width.div_ceil(bins)];
    let excess = [&kernel[0] * bins - &height, &kernel[1] * bins - &width];
    let before = [excess[0].div_ceil(2), excess[1].div_ceil(2)];
    if let (Some(kernel), Some(pad)) = (Dim::all_known(&kernel), Dim::all_known(&before)) {
        let fits = (0..2).all(|axis| pad[axis] < kernel[axis]);
        ensure!(fits, "`pyramid_height` is too large for {}", layer.describe(0));
        let window = Window::new(&kernel, &kernel, &pad);
        return pool(x, method, &window, &window);
    }
    // ONNX has no kernel that varies, so the bins become axes.
    let after = [&excess[0] - &before[0], &excess[1] - &before[1]];
    let cells = dims![&batch * &channels, bins, kernel[0], bins, kernel[1]];
    let reduce =
        |x: Var<'g>, kind, padding| x.pad(&before, &after, padding).reshape(&cells).reduce(kind, [2, 4], false);
    Ok(match method {
        Method::Max => reduce(x, Reduce::Max, f32::MIN),
        Method::Stochastic => self_weighted(reduce(x * x, Reduce::Mean, 0.0), reduce(x, Reduce::Mean, 0.0)),
        Method::Average | Method::AverageOfInside => reduce(x, Reduce::Mean, 0.0),
    })
}
