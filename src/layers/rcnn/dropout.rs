//! Dropout with `scale_train` (rbgirshick/caffe-fast-rcnn, dropout_layer.cpp).

use crate::caffe::proto::{DropoutParameter, FastRcnnDropoutFields};
use crate::layers::stock;
use crate::layers::{Layer, Tops};

/// Without scaling in training, the test phase multiplies by `1 − dropout_ratio`.
pub fn dropout<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let copy = stock::activation::dropout(layer)?;
    if layer.param::<FastRcnnDropoutFields>().scale_train() {
        return Ok(copy);
    }
    Ok(vec![layer.x() * (1.0 - layer.param::<DropoutParameter>().dropout_ratio())])
}
