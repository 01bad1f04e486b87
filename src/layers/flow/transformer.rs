//! Spatial transformers: a bilinear sample on an affine grid, whose six entries θ come from the second bottom.
//!
//! For top row s and column t, u = 2s / top height − 1 and v = 2t / top width − 1. The sample is at
//! row (θ11·u + θ12·v + θ13 + 1)·H/2 and column (θ21·u + θ22·v + θ23 + 1)·W/2.

use crate::Result;
use crate::caffe::proto::SpatialTransformerParameter;
use crate::graph::{Border, Dim, Var};
use crate::layers::context::{agree, fixed};
use crate::layers::resize::size;
use crate::layers::{Layer, Tops};

/// How far outside the image Transformer still takes the border, where the image spans −1 to 1.
const SLACK: f32 = 1e-4;

/// Neighbours off the image count as 0 (daerduoCarey/SpatialTransformerLayer, st_layer.cu).
pub fn spatial_transformer<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<SpatialTransformerParameter>();
    let [_, _, h, w] = layer.shape(0)?;
    ensure!(p.transform_type() == "affine", "`transform_type` must be \"affine\"");
    ensure!(p.sampler_type() == "bilinear", "`sampler_type` must be \"bilinear\"");
    if p.de_transform() {
        return Err(error!(Unsupported: "RMPE's `de_transform` is not supported")
            .remedy("end the graph before this layer with --outputs, or replace it with --layer"));
    }
    let height = p.output_h.map_or(Ok(h.clone()), |side| size::given("output_H", side))?;
    let width = p.output_w.map_or(Ok(w.clone()), |side| size::given("output_W", side))?;
    let stated = [p.theta_1_1, p.theta_1_2, p.theta_1_3, p.theta_2_1, p.theta_2_2, p.theta_2_3];
    let [down, across] = affine_grid(layer, stated, [height, width])?;
    Ok(vec![layer.x().sample(in_pixels(down, h), in_pixels(across, w), Border::Zeros)])
}

/// The result is 0 past the centres of the outer pixels (happynear/caffe-windows, transformer_layer.cu).
pub fn transformer<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [_, _, side, width] = layer.shape(0)?;
    if side != width {
        // Two sides that vary apart could differ.
        fixed(&side)?;
        fixed(&width)?;
        bail!("the `bottom` {} must be square, or the fork writes its grid wrongly", layer.describe(0));
    }
    let [down, across] = affine_grid(layer, [None; 6], dims![&side, &side])?;
    let last = layer.g.float_size(&side).apply("Reciprocal") * -2.0 + 1.0;
    let [is_in_rows, is_in_columns] = [down, across].map(|at| at.above(-1.0 - SLACK).and(at.below(last + SLACK)));
    let samples = layer.x().sample(in_pixels(down, side), in_pixels(across, width), Border::Clamp);
    Ok(vec![samples.only_if(is_in_rows.and(is_in_columns).unsqueeze(&[1]), 0.0)])
}

/// The vertical and the horizontal coordinate, each (N, height, width), where the image spans −1 to 1.
/// The second bottom supplies the entries that are not `stated`.
fn affine_grid<'g>(layer: &Layer<'g>, stated: [Option<f64>; 6], top: [Dim; 2]) -> Result<[Var<'g>; 2]> {
    let g = layer.g;
    let n = layer.x().dim(0);
    let free = stated.iter().filter(|entry| entry.is_none()).count() as i64;
    let bottom = layer.bottoms[1];
    layer.require_rank(1, 1)?;
    let fits = agree(&bottom.dim(0), &n)? && fixed(&Dim::product(&bottom.shape()[1..]))? == free;
    ensure!(fits, "the `bottom` {} must have {free} numbers for each item of {}", layer.describe(1), layer.describe(0));

    let supplied = bottom.reshape(&dims![bottom.dim(0), free, 1]);
    let mut taken = 0;
    let [t11, t12, t13, t21, t22, t23] = stated.map(|entry| match entry {
        Some(value) => g.floats(&[1, 1, 1], &[value as f32]),
        None => {
            taken += 1;
            supplied.slice(1, taken - 1, taken).assume(&dims![&n, 1, 1])
        }
    });
    let [u, v] = top.map(|side| g.count_up(&side) / g.float_size(&side) * 2.0 - 1.0);
    let u = u.unsqueeze(&[1]);
    Ok([t11 * u + t12 * v + t13, t21 * u + t22 * v + t23])
}

fn in_pixels(coordinates: Var<'_>, size: Dim) -> Var<'_> {
    (coordinates + 1.0) * (coordinates.g.float_size(size) * 0.5)
}
