//! Layers that only reorder elements.

use super::context::{divided, positive};
use super::{Layer, Tops, param};
use crate::Result;

/// The listed axes, then the others in ascending order.
fn completed(layer: &Layer, field: &str, listed: impl Iterator<Item = i64>) -> Result<Vec<usize>> {
    let mut order = Vec::new();
    for axis in listed {
        ensure!(axis >= 0, "`{field}` must not be negative");
        let axis = layer.axis(field, axis)?;
        ensure!(!order.contains(&axis), "`{field}` lists axis {axis} twice");
        order.push(axis);
    }
    let others: Vec<_> = (0..layer.x().rank()).filter(|axis| !order.contains(axis)).collect();
    Ok([order, others].concat())
}

pub fn permute<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let listed = param(&layer.proto.permute_param).order;
    Ok(vec![layer.x().transpose(&completed(layer, "order", listed.into_iter().map(i64::from))?)])
}

pub fn transpose<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let listed = param(&layer.proto.transpose_param).dim;
    ensure!(listed.len() == layer.x().rank(), "`dim` must list every axis of {}", layer.describe(0));
    Ok(vec![layer.x().transpose(&completed(layer, "dim", listed.into_iter().map(i64::from))?)])
}

pub fn reverse<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().reverse(layer.axis("axis", param(&layer.proto.reverse_param).axis())?)])
}

pub fn flip<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = param(&layer.proto.flip_param);
    layer.shape::<4>(0)?;
    let axes = [(2, p.flip_height()), (3, p.flip_width())].into_iter().filter(|(_, is_flipped)| *is_flipped);
    Ok(vec![axes.fold(layer.x(), |x, (axis, _)| x.reverse(axis))])
}

pub fn shuffle_channel<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (x, [n, c, h, w]) = (layer.x(), layer.padded_shape(0)?);
    let group = positive("group", param(&layer.proto.shuffle_channel_param).group())?;
    let grouped = dims![n, group, divided("the number of channels", &c, "group", group)?, h, w];
    Ok(vec![if group == 1 { x } else { x.reshape(&grouped).swap_axes(1, 2).reshape(&x.shape()) }])
}

/// Darknet's rearrangement, which is not space-to-depth. Its reverse is ordinary depth-to-space.
pub fn reorg<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, [n, c, h, w]) = (param(&layer.proto.reorg_param), layer.shape(0)?);
    let stride = positive("stride", p.stride())?;
    let planes = divided("the number of channels", &c, "stride", stride * stride)?;
    if p.reverse() {
        return Ok(vec![layer.x().depth_to_space(stride, true)]);
    }
    let (rows, columns) = (divided("the height", &h, "stride", stride)?, divided("the width", &w, "stride", stride)?);
    let blocks = layer.x().reshape(&dims![n, planes, h, stride, w, stride]).transpose(&[0, 3, 5, 1, 2, 4]);
    Ok(vec![blocks.reshape(&dims![n, c * (stride * stride), rows, columns])])
}
