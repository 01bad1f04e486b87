//! Slice, which cuts a blob into parts, and Split, which repeats it.

use crate::caffe::proto::SliceParameter;
use crate::graph::Dim;
use crate::layers::context::divided;
use crate::layers::{Layer, Tops};

pub fn slice<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<SliceParameter>();
    let parts = layer.proto.top.len();
    let axis = layer.axis_or(p.axis, ("slice_dim", p.slice_dim))?;
    let size = layer.x().dim(axis);
    let sizes = if p.slice_point.is_empty() {
        vec![divided(&format!("the size of axis {axis}"), &size, "top", parts as i64)?; parts]
    } else {
        ensure!(p.slice_point.len() + 1 == parts, "there must be one `slice_point` fewer than tops");
        let points = p.slice_point.iter().map(Dim::from);
        let edges: Vec<Dim> = [Dim::Known(0)].into_iter().chain(points).chain([size.clone()]).collect();
        edges.windows(2).map(|pair| &pair[1] - &pair[0]).collect()
    };
    let are_filled = sizes.iter().all(|size| size.known().is_none_or(|size| size > 0));
    ensure!(are_filled, "each `slice_point` must lie after the one before, and within the {size} of axis {axis}");
    Ok(layer.x().split(axis, &sizes))
}

pub fn split<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x(); layer.proto.top.len()])
}
