//! Layers that scale or select the features of a face or a person.

use crate::caffe::proto::{ChannelScaleParameter, GuidedDropoutParameter, InsanityParameter};
use crate::graph::{DType, Reduce};
use crate::layers::context::shapes_agree;
use crate::layers::segmentation::attention::spatial_product;
use crate::layers::stock::activation::leaky_relu;
use crate::layers::{Layer, Tops};

/// Divides negative values by the logarithmic mean of two bounds (happynear/caffe-windows, insanity_layer.cu).
pub fn insanity<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<InsanityParameter>();
    ensure!(p.lb() < p.ub() && p.lb() != 0.0 && p.ub() != 0.0, "`lb` must be below ub, and neither may be 0");
    layer.refuse_randomness_of_training()?;
    let slope = (p.ub() / p.lb()).abs().ln() / (p.ub() - p.lb());
    Ok(vec![leaky_relu(layer.x(), slope)])
}

/// `x · a`, with one `a` for each position, or one stored for all (happynear/caffe-windows, channel_scale_layer.cu).
pub fn channel_scale<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ChannelScaleParameter>();
    let stored = if p.global_scale() { Some(layer.weight("scale", &[1], None)?) } else { None };
    if !p.do_forward() {
        return Ok(vec![layer.x()]);
    }
    let Some(scale) = stored else { return spatial_product(layer) };
    ensure!(!layer.is_training(), "in the TRAIN phase, `global_scale` changes with each batch");
    Ok(vec![layer.x() * scale, scale])
}

/// Keeps the channels whose guidance, the second bottom, is above a threshold, and scales them up to make up for
/// the others (Cysu/caffe, guided_dropout_layer.cpp).
pub fn guided_dropout<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<GuidedDropoutParameter>();
    let x = layer.x();
    if p.r#type() == "stochastic" {
        layer.refuse_randomness_of_training()?;
        return Ok(vec![x]);
    }
    ensure!(p.r#type() == "deterministic", "`guided_dropout_param` needs a type: stochastic or deterministic");
    let threshold = p.guidance_threshold.ok_or_else(|| error!("`guided_dropout_param` needs a guidance_threshold"))?;
    layer.require_rank(0, 2)?;
    let [n, c, ..] = layer.padded_shape(0)?;
    let fits = shapes_agree(&layer.padded_shape(1)?, &dims![n, c, 1, 1])?;
    ensure!(fits, "{} must have one value for each channel of {}", layer.describe(1), layer.describe(0));
    let kept = layer.bottoms[1].reshape(&dims![n, c]).above(threshold).cast(DType::FLOAT);
    let factors = kept * layer.g.float_size(c) / kept.reduce(Reduce::Sum, [1], true).at_least(1.0);
    Ok(vec![(x * factors.aligned(0, x.rank())).assume(&x.shape())])
}

/// Adds a margin to the score of the true class, in training only (happynear/caffe-windows, label_specific_add.cpp).
pub fn label_specific_add<'g>(layer: &Layer<'g>) -> Tops<'g> {
    if layer.is_training() {
        layer.note("its margin serves the loss, so the scores go on unchanged, as in the TEST phase");
    }
    Ok(vec![layer.x()])
}
