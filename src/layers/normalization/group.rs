//! `(x − mean) / √(variance + eps)` by the statistics of a part of each item. Neither layer has weights.

use super::statistics::standardized;
use crate::caffe::proto::GroupNormParameter;
use crate::graph::Dim;
use crate::layers::context::{divided, positive};
use crate::layers::{Layer, Tops};

/// Over each group of channels (dongyf43/Spatio-Temporal-3D-CNN-for-lock-in-INDT, group_norm_layer.cu).
pub fn group_norm<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<GroupNormParameter>();
    layer.require_rank(0, 2)?;
    let shape = layer.x().shape();
    let groups = positive("group_num", p.group_num())?;
    let channels = divided("the number of channels", &shape[1], "group_num", groups)?;
    let grouped = layer.x().reshape(&dims![layer.x().dim(0), groups, channels * Dim::product(&shape[2..])]);
    Ok(vec![standardized(grouped, &[2], p.eps())[0].reshape(&shape)])
}

/// Over each channel.
pub fn instance_norm<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![standardized(layer.x().reshape(&layer.padded_shape(0)?), &[2, 3], 1e-4)[0]])
}
