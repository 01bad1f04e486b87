//! ReLU6 (chuanqi305/ssd, relu6_layer.cpp) and Mish (ChenYingpeng/darknet2caffe, mish_layer.cpp).

use crate::caffe::proto::{LeakyRelu6Fields, OpenvinoRelu6Fields};
use crate::layers::stock::activation::leaky_relu;
use crate::layers::{Layer, Tops};

/// `min(ReLU(x), 6)`. MobileNet-YOLO's ReLU may be leaky, and OpenVINO's cap another number.
pub fn relu6<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let cap = layer.param::<OpenvinoRelu6Fields>().n();
    let slope = layer.param::<LeakyRelu6Fields>().negative_slope();
    ensure!(cap >= 0.0, "`n` must not be negative");
    if slope == 0.0 {
        return Ok(vec![layer.x().clip(0.0, cap)]);
    }
    Ok(vec![leaky_relu(layer.x(), slope).at_most(cap)])
}

/// `x · tanh(ln(1 + eˣ))`
pub fn mish<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x() * layer.x().apply("Softplus").apply("Tanh")])
}
