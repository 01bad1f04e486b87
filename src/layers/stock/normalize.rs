//! Layers that divide by a statistic of their own input: Softmax, LRN and MVN.

use crate::caffe::proto::lrn_parameter::NormRegion;
use crate::caffe::proto::{LrnParameter, MvnParameter, SoftmaxParameter};
use crate::graph::{Pool, Reduce, Var, Window};
use crate::layers::context::positive;
use crate::layers::{Layer, Tops};

pub fn softmax<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().softmax(layer.axis("axis", layer.param::<SoftmaxParameter>().axis())?)])
}

/// `x / (k + alpha · mean of the neighbours' squares)^beta`, with zeros beyond the edges.
pub fn lrn<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<LrnParameter>();
    let x = layer.x();
    let [n, c, h, w] = layer.shape(0)?;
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
            let channels_as_rows = x.reshape(&dims![n, 1, c, &h * &w]);
            (mean_square(channels_as_rows, [size, 1]).reshape(&x.shape()), p.k())
        }
    };
    Ok(vec![x * (mean * p.alpha() + k).with("Pow", -p.beta())])
}

pub fn mvn<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<MvnParameter>();
    let x = layer.x().reshape(&layer.padded_shape(0)?);
    let axes = if p.across_channels() { 1..4 } else { 2..4 };
    let centred = x - x.reduce(Reduce::Mean, axes.clone(), true);
    if !p.normalize_variance() {
        return Ok(vec![centred]);
    }
    // Caffe adds eps to the deviation, not to the variance.
    let deviation = (centred * centred).reduce(Reduce::Mean, axes, true).apply("Sqrt");
    Ok(vec![centred / (deviation + p.eps())])
}
