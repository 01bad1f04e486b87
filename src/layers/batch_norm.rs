//! BatchNorm, in BVLC's and NVCaffe's forms, and the two layers called BN.

use super::context::fixed;
use super::{Layer, Tops, param};
use crate::Result;
use crate::caffe::filler;
use crate::caffe::proto::FillerParameter;
use crate::caffe::proto::bn_parameter::BnMode;
use crate::files::Data;
use crate::graph::{Reduce, Var};

/// One value per channel each.
struct Moments {
    mean: Data,
    variance: Data,
}

struct Affine {
    scale: Data,
    shift: Data,
}

/// The bottom with a channel axis, which a vector lacks, and the number of channels.
fn with_channels<'g>(layer: &Layer<'g>) -> Result<(Var<'g>, i64)> {
    layer.require_rank(0, 1)?;
    let x = if layer.x().rank() == 1 { layer.x().unsqueeze(&[1]) } else { layer.x() };
    Ok((x, fixed(&x.dim(1))?))
}

pub fn batch_norm<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, (x, channels)) = (param(&layer.proto.batch_norm_param), with_channels(layer)?);
    let declares_affine = p.scale_bias() || p.scale_filler.is_some() || p.bias_filler.is_some();
    let has_five_blobs = layer.blob_count() == 5 || (declares_affine && layer.blob_count() == 0);
    let epsilon = if declares_affine || has_five_blobs { p.eps().max(1e-5) } else { p.eps() };
    let uses_stored = p.use_global_stats.unwrap_or(!layer.is_training());

    let vector = |role| layer.blob(role, &[channels], None);
    let moments = || Ok::<_, crate::Error>(Moments { mean: vector("mean")?, variance: vector("variance")? });
    let affine = || Ok::<_, crate::Error>(Affine { scale: vector("scale")?, shift: vector("shift")? });
    let factor = || layer.blob("factor", &[1], None);
    let (moments, affine) = if has_five_blobs && layer.blob_len(4) == Some(1) && channels > 1 {
        let (affine, moments, _) = (affine()?, moments()?, factor()?);
        (Some(moments), Some(affine))
    } else if has_five_blobs {
        let (moments, _, affine) = (moments()?, factor()?, affine()?);
        (Some(moments), Some(affine))
    } else {
        let is_needed = uses_stored || layer.blob_count() > 0 || layer.wants_only_shapes();
        let moments = is_needed.then(|| moments()?.divided_by(factor()?)).transpose()?;
        // NVCaffe leaves the scale and shift of a three-blob file at their initial values.
        let initial = |filler: &Option<FillerParameter>, default| match filler {
            Some(filler) => {
                filler::fill(filler, &[channels]).ok_or_else(|| error!("its weights lack the scale and shift"))
            }
            None => Ok(Data::filled(default, channels as u64)),
        };
        let affine = Affine { scale: initial(&p.scale_filler, 1.0)?, shift: initial(&p.bias_filler, 0.0)? };
        (moments, (uses_stored || declares_affine).then_some(affine))
    };
    let y = match (moments.filter(|_| uses_stored), affine) {
        (Some(moments), Some(affine)) => by_stored(layer, x, moments, affine, epsilon),
        (_, Some(affine)) => affine.apply(layer, by_batch(x, epsilon)[0]),
        (_, None) => by_batch(x, epsilon)[0],
    };
    Ok(vec![y.reshape(&layer.x().shape())])
}

pub fn bn<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, (x, channels)) = (param(&layer.proto.bn_param), with_channels(layer)?);
    let says_segnet = p.bn_mode.is_some() || p.scale_filler.is_some() || p.shift_filler.is_some();
    let says_pspnet =
        p.slope_filler.is_some() || p.bias_filler.is_some() || p.frozen.is_some() || p.momentum.or(p.eps).is_some();
    ensure!(!(says_segnet && says_pspnet), "`bn_param` mixes the fields of SegNet's BN and PSPNet's");
    let vector = |role, filler: &Option<FillerParameter>| layer.blob(role, &[channels], filler.as_ref());
    let x = x.reshape(&layer.padded_shape(0)?);

    if says_pspnet || (!says_segnet && layer.blob_count() == 4) {
        let affine = Affine { scale: vector("slope", &p.slope_filler)?, shift: vector("bias", &p.bias_filler)? };
        let moments = Moments { mean: vector("mean", &None)?, variance: vector("variance", &None)? };
        let y = match layer.is_training() && !p.frozen() {
            true => affine.apply(layer, by_batch(x, p.eps())[0]),
            false => by_stored(layer, x, moments, affine, p.eps()),
        };
        return Ok(vec![y.reshape(&layer.x().shape())]);
    }
    let affine = Affine { scale: vector("scale", &p.scale_filler)?, shift: vector("shift", &p.shift_filler)? };
    if p.bn_mode() == BnMode::Inference {
        return Ok(vec![affine.apply(layer, x)]);
    }
    let [normalised, mean, variance] = by_batch(x, 1e-9);
    Ok(vec![affine.apply(layer, normalised), mean, variance])
}

impl Moments {
    /// Caffe stores running sums, and the sum of their weights. A factor of 0 gives 0.
    fn divided_by(self, factor: Data) -> Result<Self> {
        let factor = factor.to_floats()?[0];
        let scaled = |sums: Data| sums.times(if factor == 0.0 { 0.0 } else { factor.recip() });
        Ok(Self { mean: scaled(self.mean), variance: scaled(self.variance) })
    }
}

fn per_channel<'g>(layer: &Layer<'g>, role: &str, data: Data) -> Var<'g> {
    layer.learned(role, &[data.len() as i64 / 4], data)
}

impl Affine {
    fn apply<'g>(self, layer: &Layer<'g>, x: Var<'g>) -> Var<'g> {
        let aligned = |role, data| per_channel(layer, role, data).aligned(1, x.rank().max(2));
        x * aligned("scale", self.scale) + aligned("shift", self.shift)
    }
}

fn by_stored<'g>(layer: &Layer<'g>, x: Var<'g>, moments: Moments, affine: Affine, epsilon: f32) -> Var<'g> {
    let vectors =
        [("scale", affine.scale), ("shift", affine.shift), ("mean", moments.mean), ("variance", moments.variance)];
    x.batch_norm(vectors.map(|(role, data)| per_channel(layer, role, data)), epsilon)
}

/// `x` normalised by the batch's own statistics, and that mean and variance.
fn by_batch(x: Var, epsilon: f32) -> [Var; 3] {
    let others = (0..x.rank()).filter(|&axis| axis != 1);
    let mean = x.reduce(Reduce::Mean, others.clone(), true);
    let centred = x - mean;
    let variance = (centred * centred).reduce(Reduce::Mean, others, true);
    [centred / (variance + epsilon).apply("Sqrt"), mean, variance]
}
