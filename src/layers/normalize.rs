//! Layers that divide by a statistic of their own input: Softmax, LRN, MVN and Normalize.

use super::context::{fixed, positive};
use super::{Layer, Tops, param};
use crate::caffe::proto::lrn_parameter::NormRegion;
use crate::graph::{Pool, Reduce, Var, Window};

pub fn softmax<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().softmax(layer.axis("axis", param(&layer.proto.softmax_param).axis())?)])
}

/// `x / (k + alpha · mean of the neighbours' squares)^beta`, with zeros beyond the edges.
pub fn lrn<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, x, [n, c, h, w]) = (param(&layer.proto.lrn_param), layer.x(), layer.shape(0)?);
    let size = positive("local_size", p.local_size())?;
    ensure!(size % 2 == 1, "`local_size` must be odd");
    let mean_square = |x: Var<'g>, kernel: [i64; 2]| {
        (x * x).pool(Pool::AverageWithPadding, &Window::new(&kernel, &[1, 1], &kernel.map(|size| size / 2)))
    };
    let (mean, k) = match p.norm_region() {
        NormRegion::WithinChannel => (mean_square(x, [size, size]), 1.0),
        // Engines take their own LRN only for these values.
        NormRegion::AcrossChannels if p.alpha() > 0.0 && p.beta() > 0.0 && p.k() > 0.0 => {
            // OpenVINO drops the fraction of k, so such a k is factored out.
            let factor = if p.k().fract() == 0.0 { 1.0 } else { p.k() };
            return Ok(vec![x.lrn(size, p.alpha() / factor, p.beta(), p.k() / factor) * factor.powf(-p.beta())]);
        }
        NormRegion::AcrossChannels => {
            (mean_square(x.reshape(&dims![n, 1, c, &h * &w]), [size, 1]).reshape(&x.shape()), p.k())
        }
    };
    Ok(vec![x * (mean * p.alpha() + k).with("Pow", -p.beta())])
}

pub fn mvn<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, x) = (param(&layer.proto.mvn_param), layer.x().reshape(&layer.padded_shape(0)?));
    let axes = if p.across_channels() { 1..4 } else { 2..4 };
    let centred = x - x.reduce(Reduce::Mean, axes.clone(), true);
    if !p.normalize_variance() {
        return Ok(vec![centred]);
    }
    // Caffe adds eps to the deviation, not to the variance.
    Ok(vec![centred / ((centred * centred).reduce(Reduce::Mean, axes, true).apply("Sqrt") + p.eps())])
}

pub fn normalize<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let is_ssd = layer.proto.norm_param.is_some() || (layer.proto.normalize_param.is_none() && layer.blob_count() > 0);
    if is_ssd { ssd_normalize(layer) } else { happynear_normalize(layer) }
}

fn ssd_normalize<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, x) = (param(&layer.proto.norm_param), layer.x());
    layer.require_rank(0, 2)?;
    let channels = if p.channel_shared() { 1 } else { fixed(&x.dim(1))? };
    let scale = layer.weight("scale", &[channels], p.scale_filler.as_ref())?.aligned(1, x.rank());
    let axes = if p.across_spatial() { 1..x.rank() } else { 1..2 };
    Ok(vec![x / ((x * x).reduce(Reduce::Sum, axes, true) + p.eps()).apply("Sqrt") * scale])
}

fn happynear_normalize<'g>(layer: &Layer<'g>) -> Tops<'g> {
    const EPSILON: f32 = 1e-6;
    let x = layer.x().reshape(&layer.padded_shape(0)?);
    if layer.proto.normalize_param.is_none() && x.dim(2) * x.dim(3) != 1 {
        layer.note("it has neither parameters nor weights, so it is read as happynear's: L2 across channels");
    }
    let norm = match param(&layer.proto.normalize_param).normalize_type() {
        "L2" => ((x * x).reduce(Reduce::Sum, [1], true) + EPSILON).apply("Sqrt"),
        "L1" => x.apply("Abs").reduce(Reduce::Sum, [1], true) + EPSILON,
        other => bail!("`normalize_type` must be L1 or L2, not {other}"),
    };
    Ok(vec![x / norm, norm])
}
