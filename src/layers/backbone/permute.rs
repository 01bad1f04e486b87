//! Layers that only reorder elements: Permute (weiliu89/caffe), Transpose and Reverse (tianzhi0549/CTPN), Flip
//! (happynear/caffe-windows) and ShuffleChannel (farmingyard/ShuffleNet).

use crate::Result;
use crate::caffe::proto::{
    FlipParameter, PermuteParameter, ReverseParameter, ShuffleChannelParameter, TransposeParameter,
};
use crate::layers::context::{divided, positive};
use crate::layers::{Layer, Tops};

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
    let listed = layer.param::<PermuteParameter>().order;
    Ok(vec![layer.x().transpose(&completed(layer, "order", listed.into_iter().map(i64::from))?)])
}

pub fn transpose<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let listed = layer.param::<TransposeParameter>().dim;
    ensure!(listed.len() == layer.x().rank(), "`dim` must list every axis of {}", layer.describe(0));
    Ok(vec![layer.x().transpose(&completed(layer, "dim", listed.into_iter().map(i64::from))?)])
}

pub fn reverse<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().reverse(layer.axis("axis", layer.param::<ReverseParameter>().axis())?)])
}

pub fn flip<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<FlipParameter>();
    layer.shape::<4>(0)?;
    let mut y = layer.x();
    if p.flip_height() {
        y = y.reverse(2);
    }
    if p.flip_width() {
        y = y.reverse(3);
    }
    Ok(vec![y])
}

pub fn shuffle_channel<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let x = layer.x();
    let [n, c, h, w] = layer.padded_shape(0)?;
    let group = positive("group", layer.param::<ShuffleChannelParameter>().group())?;
    let grouped = dims![n, group, divided("the number of channels", &c, "group", group)?, h, w];
    Ok(vec![if group == 1 { x } else { x.reshape(&grouped).swap_axes(1, 2).reshape(&x.shape()) }])
}
