//! Layers that map each element on its own.

use crate::Result;
use crate::caffe::proto::{
    ClipParameter, DropoutParameter, EluParameter, ExpParameter, LogParameter, PReLuParameter, PowerParameter,
    ReLuParameter, SwishParameter, ThresholdParameter,
};
use crate::graph::{DType, Var};
use crate::layers::context::fixed;
use crate::layers::{Layer, Tops};

pub fn abs_val<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().apply("Abs")])
}

pub fn sigmoid<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().apply("Sigmoid")])
}

pub fn tanh<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().apply("Tanh")])
}

pub fn leaky_relu(x: Var, slope: f32) -> Var {
    if slope == 0.0 { x.apply("Relu") } else { x.apply_with_alpha("LeakyRelu", slope) }
}

pub fn relu<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![leaky_relu(layer.x(), layer.param::<ReLuParameter>().negative_slope())])
}

pub fn prelu<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<PReLuParameter>();
    let x = layer.x();
    layer.require_rank(0, 2)?;
    let channels = if p.channel_shared() { 1 } else { fixed(&x.dim(1))? };
    Ok(vec![x.with("PRelu", layer.weight("slope", &[channels], p.filler.as_ref())?.aligned(1, x.rank()))])
}

pub fn elu<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().apply_with_alpha("Elu", layer.param::<EluParameter>().alpha())])
}

/// `ln(1 + eˣ)`, in a form that cannot overflow on any engine.
pub fn bnll<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let x = layer.x();
    Ok(vec![x.apply("Relu") + x.apply("Abs").apply("Neg").apply("Softplus")])
}

pub fn swish<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x() * (layer.x() * layer.param::<SwishParameter>().beta()).apply("Sigmoid")])
}

pub fn clip<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ClipParameter>();
    let (Some(least), Some(most)) = (p.min, p.max) else { bail!("`clip_param` needs both min and max") };
    Ok(vec![layer.x().clip(least, most.max(least))])
}

pub fn threshold<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().above(layer.param::<ThresholdParameter>().threshold()).cast(DType::FLOAT)])
}

/// `(scale·x + shift)^power`
pub fn power<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<PowerParameter>();
    let x = layer.x();
    if p.power() * p.scale() == 0.0 {
        return Ok(vec![layer.g.filled(DType::FLOAT, p.shift().powf(p.power()), &x.shape())]);
    }
    let base = x * p.scale() + p.shift();
    Ok(vec![match p.power() {
        1.0 => base,
        2.0 => base * base,
        0.5 => base.apply("Sqrt"),
        power => base.with("Pow", power),
    }])
}

/// The natural logarithm of a base, for which -1 means e.
fn log_of_base(base: f32) -> Result<f32> {
    ensure!(base == -1.0 || (base > 0.0 && base.is_finite()), "`base` must be positive, or -1 for e");
    Ok(if base == -1.0 { 1.0 } else { base.ln() })
}

/// `base^(scale·x + shift)`
pub fn exp<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![exp_of(layer.x(), &layer.param())?])
}

pub fn exp_of<'g>(x: Var<'g>, p: &ExpParameter) -> Result<Var<'g>> {
    let log_base = log_of_base(p.base())?;
    Ok((x * (log_base * p.scale())).apply("Exp") * (log_base * p.shift()).exp())
}

/// `log_base(scale·x + shift)`
pub fn log<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<LogParameter>();
    ensure!(p.base() != 1.0, "`base` cannot be 1");
    // On an image, OpenCV also takes the logarithm of the zeros that fill up its blocks of channels, and the next
    // convolution turns those into NaN.
    let x = layer.x() * p.scale() + p.shift();
    let logarithm =
        if x.rank() > 2 { x.merge_axes(1, x.rank()) } else { x }.apply("Log") * log_of_base(p.base())?.recip();
    Ok(vec![logarithm.reshape(&x.shape())])
}

/// Caffe scales while it trains, so at inference Dropout copies.
pub fn dropout<'g>(layer: &Layer<'g>) -> Tops<'g> {
    if layer.is_training() && layer.param::<DropoutParameter>().dropout_ratio() != 0.0 {
        return Err(error!(Unsupported: "Dropout is random in the TRAIN `phase`, so no graph can equal it")
            .remedy("use the TEST phase"));
    }
    Ok(vec![layer.x()])
}
