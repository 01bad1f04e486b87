//! ReLU6 (chuanqi305/ssd, relu6_layer.cpp), BReLU (yanhuama/mycaffe), Mish (ChenYingpeng/darknet2caffe,
//! mish_layer.cpp) and Sparsify (wenwei202/caffe, sparsify_layer.cpp).

use crate::caffe::proto::{BreluParameter, LeakyRelu6Fields, OpenvinoRelu6Fields, SparsifyParameter};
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

/// `min(max(x, minval), maxval)`
pub fn brelu<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<BreluParameter>();
    let (Some(least), Some(most)) = (p.minval, p.maxval) else {
        bail!("`brelu_param` needs both minval and maxval, since their defaults are unknown");
    };
    Ok(vec![layer.x().clip(least.min(most), most)])
}

/// Moves each value towards 0 by `thre`.
pub fn sparsify<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let threshold = layer.param::<SparsifyParameter>().thre();
    ensure!(threshold >= 0.0, "`thre` must not be negative");
    let x = layer.x();
    Ok(vec![if threshold == 0.0 { x } else { x - x.clip(-threshold, threshold) }])
}
