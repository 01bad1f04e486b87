//! The layers called Normalize, which divide by a norm of their own input.

use crate::caffe::proto::{HappynearNormalizeParameter, SsdNormalizeParameter};
use crate::graph::Reduce;
use crate::layers::context::fixed;
use crate::layers::{Layer, Tops};

/// `scale · x / √(Σx² + eps)` (weiliu89/caffe, normalize_layer.cpp).
pub fn ssd<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<SsdNormalizeParameter>();
    let x = layer.x();
    layer.require_rank(0, 2)?;
    let channels = if p.channel_shared() { 1 } else { fixed(&x.dim(1))? };
    let scale = layer.weight("scale", &[channels], p.scale_filler.as_ref())?.aligned(1, x.rank());
    let axes = if p.across_spatial() { 1..x.rank() } else { 1..2 };
    Ok(vec![x / ((x * x).reduce(Reduce::Sum, axes, true) + p.eps()).apply("Sqrt") * scale])
}

/// `x` over its L2 or L1 norm along the channels (happynear/caffe-windows, normalize_layer.cpp).
pub fn happynear<'g>(layer: &Layer<'g>) -> Tops<'g> {
    const EPSILON: f32 = 1e-6;
    let x = layer.x().reshape(&layer.padded_shape(0)?);
    let norm = match layer.param::<HappynearNormalizeParameter>().normalize_type() {
        "L2" => ((x * x).reduce(Reduce::Sum, [1], true) + EPSILON).apply("Sqrt"),
        "L1" => x.apply("Abs").reduce(Reduce::Sum, [1], true) + EPSILON,
        other => bail!("`normalize_type` must be L1 or L2, not {other}"),
    };
    Ok(vec![x / norm, norm])
}

/// `x / √(Σx²)` over each whole item (yjxiong/caffe, normalize_layer.cpp).
pub fn yjxiong<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let x = layer.x().reshape(&layer.padded_shape(0)?);
    Ok(vec![x / (x * x).reduce(Reduce::Sum, 1..4, true).apply("Sqrt")])
}

pub fn has_a_weight(layer: &Layer) -> bool {
    layer.blob_count() > 0
}

/// Without a map, a norm for each position is one for the whole item.
pub fn has_a_map(layer: &Layer) -> bool {
    layer.x().shape().iter().skip(2).any(|size| *size != 1)
}
