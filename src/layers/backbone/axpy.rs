//! Axpy (hujie-frank/SENet, axpy_layer.cpp).

use crate::layers::context::shapes_agree;
use crate::layers::stock::eltwise::require_same_shape;
use crate::layers::{Layer, Tops};

/// `a·x + y`, with one `a` for each channel of each item.
pub fn axpy<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [batch, channels, ..] = layer.shape::<4>(1)?;
    let x = layer.bottoms[1];
    require_same_shape(layer, 1, 2)?;
    let per_channel = dims![batch, channels, 1, 1];
    let fits = shapes_agree(&layer.padded_shape(0)?, &per_channel)?;
    ensure!(fits, "{} must have one value for each channel of {}", layer.describe(0), layer.describe(1));
    Ok(vec![(x * layer.x().reshape(&per_channel) + layer.bottoms[2]).assume(&x.shape())])
}
