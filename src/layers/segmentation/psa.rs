//! PointwiseSpatialAttention (hszhao/PSANet, pointwise_spatial_attention_layer.cu).
//!
//! Each position p has a mask of weights for the positions q around it, `A[p, q]`, which is 0 outside the mask.
//! COLLECT gives `y[t] = Σ A[t, s]·x[s]`, and DISTRIBUTE `y[t] = Σ A[s, t]·x[s]`.

use crate::Result;
use crate::caffe::proto::PointwiseSpatialAttentionParameter;
use crate::caffe::proto::pointwise_spatial_attention_parameter::PsaType;
use crate::graph::{Builder, DType, Dim, Var};
use crate::layers::context::{fixed, positive, shapes_agree};
use crate::layers::{Layer, Tops};

pub fn attention<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<PointwiseSpatialAttentionParameter>();
    let g = layer.g;
    let [n, c, h, w] = layer.shape(0)?;
    let [mask_h, mask_w] = mask_size(&p, &h, &w)?;
    let fits = shapes_agree(&layer.bottoms[1].shape(), &dims![n, Dim::from(mask_h) * mask_w, h, w])?;
    if !fits {
        return Err(error!(
            "{} must have a {mask_h} by {mask_w} mask at each pixel of {}",
            layer.describe(1),
            layer.describe(0)
        )
        .remedy("give the size that it was trained with as attention_mask_height and attention_mask_width"));
    }
    let factor = p.normalization_factor.unwrap_or(mask_h as f32 * mask_w as f32);
    ensure!(factor != 0.0, "`normalization_factor` must not be 0");

    // The two axes are looked up one after the other, which keeps the tables of indices small.
    let masks = layer.bottoms[1].reshape(&dims![n, mask_h, mask_w, h, w]).swap_axes(2, 3);
    let framed = masks.reshape(&dims![n, &h * mask_h, &w * mask_w]).pad(&dims![h, w], &dims![h, w], 0.0);
    let pairs = framed.gather(1, places(g, &h, mask_h)).gather(2, places(g, &w, mask_w));
    // From (n, p's row, q's row, p's column, q's column) to (n, target, source).
    let order = match p.psa_type() {
        PsaType::Collect => [0, 1, 3, 2, 4],
        PsaType::Distribute => [0, 2, 4, 1, 3],
    };
    let area = &h * &w;
    let mut weights = pairs.reshape(&dims![n, h, h, w, w]).transpose(&order).reshape(&dims![n, area, area]);
    if p.is_softmax() {
        weights = weights.softmax(2);
    }
    let sources = layer.x().reshape(&dims![n, c, area]).swap_axes(1, 2);
    Ok(vec![weights.with("MatMul", sources).swap_axes(1, 2).reshape(&layer.x().shape()) / factor])
}

fn mask_size(p: &PointwiseSpatialAttentionParameter, h: &Dim, w: &Dim) -> Result<[i64; 2]> {
    match (p.attention_mask_height, p.attention_mask_width) {
        (None, None) => Ok([positive("height", fixed(h)?)? * 2 - 1, positive("width", fixed(w)?)? * 2 - 1]),
        (Some(height), Some(width)) => {
            let size = [positive("attention_mask_height", height)?, positive("attention_mask_width", width)?];
            let has_a_middle = size.iter().all(|&side| side > 1 && side % 2 == 1);
            ensure!(has_a_middle, "`attention_mask_height` and its width must be odd and above 1");
            Ok(size)
        }
        _ => bail!("`attention_mask_height` and attention_mask_width must be given together"),
    }
}

/// For each pair (p, q) of one axis, its place among (mask + 2, size), whose first and last rows hold zeros.
fn places<'g>(g: &'g Builder, size: &Dim, mask: i64) -> Var<'g> {
    let q = g.count_up(size);
    let p = q.unsqueeze(&[1]);
    let row = (q - p + (mask / 2 + 1) as f32).at_least(0.0).at_most((mask + 1) as f32);
    let places = row.cast(DType::INT64) * g.sizes(&dims![size]) + p.cast(DType::INT64);
    places.reshape(&dims![size * size])
}
