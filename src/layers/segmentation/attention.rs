//! Layers that weight a map by attention, carry context across it, or turn it into a mask.

use crate::caffe::proto::eltwise_parameter::EltwiseOp;
use crate::caffe::proto::{EltwiseParameter, MaskCreateParameter};
use crate::graph::{DType, Var};
use crate::layers::context::{agree, fixed, shapes_agree};
use crate::layers::{Layer, Tops};

/// `x · a`, with one `a` for each position (DeepLab v2, spatial_product_layer.cpp).
pub fn spatial_product<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let x = layer.x();
    layer.require_rank(0, 2)?;
    let [n, _, h, w] = layer.padded_shape(0)?;
    let fits = shapes_agree(&layer.padded_shape(1)?, &dims![n, 1, h, w])?;
    ensure!(fits, "{} must have one value for each position of {}", layer.describe(1), layer.describe(0));
    Ok(vec![(x * layer.bottoms[1].reshape(&x.shape_with(1, 1))).assume(&x.shape())])
}

/// `x · a`, where each channel of `a` serves a run of those of `x` (xw-hu/CF-Caffe, eltwise_advance_layer.cu).
pub fn eltwise_adv<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<EltwiseParameter>();
    ensure!(p.operation() == EltwiseOp::Prod && p.coeff.is_empty(), "its `operation` must be PROD, with no coeff");
    let [n, c, h, w] = layer.shape(0)?;
    let channels = fixed(&c)?;
    let runs = fixed(&layer.shape::<4>(1)?[1])?;
    let fits = runs > 0 && channels % runs == 0 && shapes_agree(&layer.bottoms[1].shape(), &dims![n, runs, h, w])?;
    ensure!(fits, "{} must be like {}, with a divisor of its channels", layer.describe(1), layer.describe(0));
    if runs != channels && fixed(&n)? != 1 {
        return Err(error!(Unsupported: "with a batch of more than 1, this fork reads outside its second bottom")
            .remedy("give a batch of 1 in --input-shape"));
    }
    let area = &h * &w;
    let grouped = layer.x().reshape(&dims![n, runs, channels / runs, area]);
    let product = (grouped * layer.bottoms[1].reshape(&dims![n, runs, 1, area])).assume(&grouped.shape());
    Ok(vec![product.reshape(&layer.x().shape())])
}

/// `h = ReLU(w·h + x)` from pixel to pixel: leftwards, upwards, rightwards and downwards, each with one `w` for each
/// channel (xw-hu/CF-Caffe, irnn_layer.cu).
pub fn irnn<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let channels = fixed(&layer.shape::<4>(0)?[1])?;
    let weights = layer.weight("weight", &[channels.saturating_mul(4)], None)?;
    let weight = |top: i64| weights.slice(0, top * channels, (top + 1) * channels).unsqueeze(&[1]);
    let x = layer.x();
    let left = sweep(x.reverse(3), 3, weight(0)).reverse(3);
    let up = sweep(x.reverse(2), 2, weight(1)).reverse(2);
    Ok(vec![left, up, sweep(x, 3, weight(2)), sweep(x, 2, weight(3))])
}

fn sweep<'g>(x: Var<'g>, axis: usize, weight: Var<'g>) -> Var<'g> {
    let (to_front, back) = if axis == 2 { ([2, 0, 1, 3], [1, 2, 0, 3]) } else { ([3, 0, 1, 2], [1, 2, 3, 0]) };
    let lines = x.transpose(&to_front);
    let zeros = x.g.filled(DType::FLOAT, 0.0, &lines.shape().into_iter().skip(1).collect::<Vec<_>>());
    let (_, hidden) = x.g.scan(vec![zeros], &[lines], |states, items| {
        let hidden = (states[0] * weight + items[0]).apply("Relu");
        (vec![hidden], hidden)
    });
    hidden.transpose(&back)
}

/// The best class of each pixel, the last of equals (Engineering-Course/LIP_SSL, mask_create_layer.cpp).
pub fn mask_create<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let shape = layer.padded_shape(0)?;
    let classes = layer.param::<MaskCreateParameter>().num_cls();
    ensure!(agree(&shape[1], &classes.into())?, "`num_cls` must be the number of channels of {}", layer.describe(0));
    Ok(vec![layer.x().reshape(&shape).last_max(1)])
}
