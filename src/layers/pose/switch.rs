//! Switch (caffe_rtpose, switch_layer.cpp): a copy of the last bottom, unless a program picks another.

use crate::layers::context::shapes_agree;
use crate::layers::{Layer, Tops};

pub fn switch<'g>(layer: &Layer<'g>) -> Tops<'g> {
    for (index, bottom) in layer.bottoms.iter().enumerate() {
        let fits = shapes_agree(&bottom.shape(), &layer.x().shape())?;
        ensure!(fits, "the `bottom` {} must have the shape of {}", layer.describe(index), layer.describe(0));
    }
    Ok(vec![layer.bottoms[layer.bottoms.len() - 1]])
}
