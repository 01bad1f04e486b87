//! The layers called BN (bn_layer.cpp in each fork), which hold their own scale and shift.

use super::statistics::{Affine, Moments, batch_normalized, by_batch, channels};
use crate::Result;
use crate::caffe::proto::segnet_bn_parameter::BnMode;
use crate::caffe::proto::{
    CtpnBnParameter, FillerParameter, MovingAverageBnParameter, PspnetBnParameter, SegnetBnParameter,
};
use crate::files::Data;
use crate::layers::context::fixed;
use crate::layers::{Layer, Tops};

fn take_affine(layer: &Layer, scale: Option<&FillerParameter>, shift: Option<&FillerParameter>) -> Result<Affine> {
    let dims = [channels(layer)?];
    Ok(Affine { scale: layer.blob("scale", &dims, scale)?, shift: layer.blob("shift", &dims, shift)? })
}

/// Normalises by `moments` or, without them, by the batch.
fn normalize<'g>(layer: &Layer<'g>, moments: Option<Moments>, affine: Affine, epsilon: f32) -> Tops<'g> {
    Ok(vec![batch_normalized(layer, layer.x(), moments, affine, epsilon)?])
}

/// hszhao/PSPNet's and yjxiong/caffe's, with the blobs scale, shift, mean and variance.
pub fn pspnet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<PspnetBnParameter>();
    let affine = take_affine(layer, p.slope_filler.as_ref(), p.bias_filler.as_ref())?;
    let moments = Moments::take(layer, channels(layer)?)?;
    let uses_stored = p.frozen() || !layer.is_training();
    normalize(layer, uses_stored.then_some(moments), affine, p.eps())
}

/// yjxiong/caffe's from 16 December 2015 to April 2016, whose fourth blob is `1 / √(variance + eps)`.
pub fn inverse_deviation<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<PspnetBnParameter>();
    let Affine { scale, shift } = take_affine(layer, p.slope_filler.as_ref(), p.bias_filler.as_ref())?;
    let Moments { mean, variance: inverses } = Moments::take(layer, channels(layer)?)?;
    if layer.is_training() && !p.frozen() {
        return normalize(layer, None, Affine { scale, shift }, p.eps());
    }
    let inverses = inverses.to_floats()?;
    ensure!(
        inverses.iter().all(|&inverse| inverse >= 0.0),
        "its fourth blob is no inverse deviation: it has a value below 0"
    );
    // The inverse goes into the scale, which leaves a variance and an epsilon that add up to 1.
    let scales: Vec<f32> = scale.to_floats()?.iter().zip(&inverses).map(|(scale, inverse)| scale * inverse).collect();
    let moments = Moments { mean, variance: Data::filled(0.5, scales.len() as u64) };
    normalize(layer, Some(moments), Affine { scale: Data::from_floats(&scales), shift }, 0.5)
}

/// yjxiong/caffe's before 16 December 2015, which keeps statistics only with `moving_average`.
pub fn moving_average<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<MovingAverageBnParameter>();
    let affine = take_affine(layer, p.slope_filler.as_ref(), p.bias_filler.as_ref())?;
    if !p.moving_average() {
        return normalize(layer, None, affine, p.eps());
    }
    let moments = Moments::take(layer, channels(layer)?)?;
    normalize(layer, (!layer.is_training()).then_some(moments), affine, p.eps())
}

/// alexgkendall/caffe-segnet's and HyeonwooNoh/caffe's. It stores no statistics: a script folds them into the scale
/// and shift for `INFERENCE`, and in the default mode they come from the batch even at test time.
pub fn segnet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<SegnetBnParameter>();
    let affine = take_affine(layer, p.scale_filler.as_ref(), p.shift_filler.as_ref())?;
    let x = layer.x().reshape(&layer.padded_shape(0)?);
    if p.bn_mode() == BnMode::Inference {
        return Ok(vec![affine.apply(layer, x)]);
    }
    let [normalised, mean, variance] = by_batch(layer, x, 1e-9);
    Ok(vec![affine.apply(layer, normalised), mean, variance])
}

/// tianzhi0549/CTPN's, which reads its stored statistics only with `moving_average`, and can normalise rows.
pub fn ctpn<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<CtpnBnParameter>();
    let axis = p.axis() as usize;
    ensure!(axis == 1 || axis == 2, "`axis` must be 1 or 2");
    let x = layer.x().reshape(&layer.padded_shape(0)?).swap_axes(1, axis);
    let mut dims = [1; 4];
    dims[axis] = fixed(&x.dim(1))?;
    let scale = layer.blob("scale", &dims, p.scale_filler.as_ref())?;
    let shift = layer.blob("shift", &dims, p.shift_filler.as_ref())?;
    let stored = Moments { mean: layer.blob("mean", &dims, None)?, variance: layer.blob("variance", &dims, None)? };
    let uses_stored = p.moving_average() && !layer.is_training();
    let y = batch_normalized(layer, x, uses_stored.then_some(stored), Affine { scale, shift }, p.var_eps())?;
    Ok(vec![y.swap_axes(1, axis).reshape(&layer.x().shape())])
}

pub fn has_statistics_and_segnets_fillers(layer: &Layer) -> bool {
    let p = layer.param::<CtpnBnParameter>();
    layer.blob_count() == 4 && (p.scale_filler.is_some() || p.shift_filler.is_some())
}

pub fn has_moving_average(layer: &Layer) -> bool {
    layer.param::<CtpnBnParameter>().moving_average.is_some()
}

pub fn lacks_statistics(layer: &Layer) -> bool {
    layer.blob_count() != 4
}
