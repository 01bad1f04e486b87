//! BatchNorm (batch_norm_layer.cpp in each fork). The variants differ in their blobs:
//!
//! | variant | blobs |
//! |---|---|
//! | BVLC/caffe | mean, variance, and a factor that both are divided by |
//! | BVLC/caffe from 22 October to 14 November 2015 | the same, with the mean of the squares for the variance |
//! | happynear/caffe-windows | BVLC's |
//! | intel/caffe | BVLC's, then a scale and a shift |
//! | NVIDIA/caffe from 0.16 | mean, variance, an unused element, and perhaps a scale and a shift |
//! | NVIDIA/caffe 0.15 | scale, shift, mean, variance, an unused element |
//! | NVIDIA/caffe 0.14 with cuDNN | scale, shift, an unused element, mean, variance |

use super::statistics::{Affine, Moments, batch_axes, batch_normalized, by_batch, channels, with_channel_axis};
use crate::Result;
use crate::caffe::proto::{
    BatchNormParameter, FillerParameter, HappynearBatchNormFields, IntelBatchNormFields, NvcaffeBatchNormFields,
};
use crate::files::Data;
use crate::graph::Reduce;
use crate::layers::{Layer, NetLayer, Tops};

/// The least epsilon of cuDNN, which NVCaffe adopts.
const CUDNN_EPSILON: f32 = 1e-5;
/// No ordinary model with this many layers has been seen to keep the early form's bound in all of them.
const DEEP: usize = 10;

/// Normalises by `moments` or, without them, by the batch.
fn normalize<'g>(layer: &Layer<'g>, moments: Option<Moments>, affine: Option<Affine>, epsilon: f32) -> Tops<'g> {
    let x = layer.x();
    if moments.is_none() && affine.is_none() {
        return Ok(vec![by_batch(layer, with_channel_axis(x), epsilon)[0].reshape(&x.shape())]);
    }
    let affine = affine.unwrap_or(Affine::identity(channels(layer)?));
    Ok(vec![batch_normalized(layer, x, moments, affine, epsilon)?])
}

fn take_factor(layer: &Layer) -> Result<f32> {
    Ok(layer.blob("factor", &[1], None)?.to_floats()?[0])
}

/// BVLC's three blobs, unless the layer takes its statistics from the batch.
fn take_running_moments(layer: &Layer) -> Result<Option<Moments>> {
    let uses_stored = layer.param::<BatchNormParameter>().use_global_stats.unwrap_or(!layer.is_training());
    if !uses_stored && layer.blob_count() == 0 && !layer.wants_only_shapes() {
        return Ok(None);
    }
    let moments = Moments::take(layer, channels(layer)?)?.divided_by(take_factor(layer)?);
    Ok(uses_stored.then_some(moments))
}

pub fn bvlc<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let is_deep = |layers: &[NetLayer]| layers.iter().filter(|other| other.is_a("BatchNorm")).count() >= DEEP;
    if layer.is_guess.get() && may_be_early(layer) && layer.net.ask("has many BatchNorms", is_deep) {
        layer.note(
            "no variance in the net is below its mean squared, which is rare unless the model was trained in late \
             2015; if it was, pass --variant BatchNorm=early",
        );
    }
    normalize(layer, take_running_moments(layer)?, None, layer.param::<BatchNormParameter>().eps())
}

pub fn early<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let mut moments = take_running_moments(layer)?;
    if let Some(Moments { mean, variance }) = &mut moments {
        let pairs = variance.to_floats()?.into_iter().zip(mean.to_floats()?);
        let variances: Vec<f32> = pairs.map(|(square, mean)| square - mean * mean).collect();
        *variance = Data::from_floats(&variances);
    }
    normalize(layer, moments, None, layer.param::<BatchNormParameter>().eps())
}

/// BVLC's, but it can leave out either the subtraction or the division.
pub fn happynear<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<HappynearBatchNormFields>();
    let mut epsilon = layer.param::<BatchNormParameter>().eps();
    let channels = channels(layer)? as u64;
    if let Some(mut moments) = take_running_moments(layer)? {
        if p.disable_mean() {
            moments.mean = Data::filled(0.0, channels);
        }
        if p.disable_variance() {
            // The two add up to 1.
            moments.variance = Data::filled(0.5, channels);
            epsilon = 0.5;
        }
        return normalize(layer, Some(moments), None, epsilon);
    }
    let mut y = with_channel_axis(layer.x());
    if !p.disable_mean() {
        y = y - y.reduce(Reduce::Mean, batch_axes(y), true);
    }
    if !p.disable_variance() {
        y = y / ((y * y).reduce(Reduce::Mean, batch_axes(y), true) + epsilon).apply("Sqrt");
    }
    Ok(vec![y.reshape(&layer.x().shape())])
}

pub fn intel<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<IntelBatchNormFields>();
    let channels = channels(layer)?;
    let moments = take_running_moments(layer)?;
    let mut affine = Affine::identity(channels);
    // Its CAFFE engine has three blobs, and a Scale that it absorbs replaces `bias_term`, so the file knows best.
    let declared = 3 + usize::from(p.use_weight_bias()) + usize::from(p.use_weight_bias() && p.bias_term());
    let count = if layer.blob_count() == 0 { declared } else { layer.blob_count() };
    if count > 3 {
        affine.scale = layer.blob("scale", &[channels], p.filler.as_ref())?;
    }
    if count > 4 {
        affine.shift = layer.blob("shift", &[channels], p.bias_filler.as_ref())?;
    }
    normalize(layer, moments, Some(affine), layer.param::<BatchNormParameter>().eps())
}

/// In the test phase it uses the stored statistics whatever `use_global_stats` says.
pub fn nvcaffe<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<NvcaffeBatchNormFields>();
    let has_fillers = p.scale_filler.is_some() || p.bias_filler.is_some();
    let is_stored_without_affine = layer.blob_count() == 3;
    if is_stored_without_affine && has_fillers && !p.scale_bias() && are_neutral(&p) {
        // Builds without cuDNN, of 0.14 and of happynear's fork, know the fillers but have BVLC's layer.
        return bvlc(layer);
    }
    let channels = channels(layer)?;
    let moments = Moments::take(layer, channels)?;
    let factor = take_factor(layer)?;
    let epsilon = layer.param::<BatchNormParameter>().eps().max(CUDNN_EPSILON);
    if p.scale_bias() || has_fillers || layer.blob_count() > 3 {
        ensure!(!is_stored_without_affine, "`batch_norm_param` asks for a scale and a shift, which its weights lack");
        let affine = Affine::take(layer, channels)?;
        return normalize(layer, (!layer.is_training()).then_some(moments), Some(affine), epsilon);
    }
    // It reads BVLC's files too. Its own have a factor of 1, or of 0 from 0.16.1 to 0.16.4.
    let moments = if factor == 0.0 { moments } else { moments.divided_by(factor) };
    normalize(layer, (!layer.is_training()).then_some(moments), None, epsilon)
}

fn are_neutral(p: &NvcaffeBatchNormFields) -> bool {
    let gives = |filler: &FillerParameter, value| filler.r#type() == "constant" && filler.value() == value;
    p.scale_filler.iter().all(|filler| gives(filler, 1.0)) && p.bias_filler.iter().all(|filler| gives(filler, 0.0))
}

pub fn nvcaffe_015<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<BatchNormParameter>();
    let affine = Affine::take(layer, channels(layer)?)?;
    let moments = Moments::take(layer, channels(layer)?)?;
    take_factor(layer)?;
    // Only without cuDNN does it heed `use_global_stats`.
    if engine(layer).as_deref() == Some("CAFFE") {
        let uses_stored = p.use_global_stats.unwrap_or(!layer.is_training());
        return normalize(layer, uses_stored.then_some(moments), Some(affine), p.eps());
    }
    normalize(layer, (!layer.is_training()).then_some(moments), Some(affine), p.eps().max(CUDNN_EPSILON))
}

pub fn nvcaffe_014<'g>(layer: &Layer<'g>) -> Tops<'g> {
    const EPSILON: f32 = 1e-4;
    let affine = Affine::take(layer, channels(layer)?)?;
    take_factor(layer)?;
    let moments = Moments::take(layer, channels(layer)?)?;
    normalize(layer, (!layer.is_training()).then_some(moments), Some(affine), EPSILON)
}

/// A Scale that Intel Caffe has absorbed into the BatchNorm before it (net.cpp).
pub fn absorbed_scale<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x()])
}

pub fn is_absorbed(layer: &Layer) -> bool {
    let before = layer.writer(0);
    if layer.blob_count() > 0 || !before.is_a("BatchNorm") || !has_intels_blobs(before) {
        return false;
    }
    let fields = before.definition.block_as::<NvcaffeBatchNormFields>("batch_norm_param").unwrap_or_default();
    fields.scale_bias.is_none() && fields.scale_filler.is_none()
}

/// The engine that the layer's block, the layer or the net names.
fn engine(layer: &Layer) -> Option<String> {
    let definition = layer.itself().definition;
    let own = definition.written("batch_norm_param", "engine").filter(|engine| engine != "DEFAULT");
    own.or_else(|| definition.own_field("engine")?.value.scalar()).or_else(|| layer.net.engine.map(str::to_owned))
}

fn stored_factor(layer: &NetLayer) -> Option<f32> {
    let blob = layer.blob(2).filter(|_| layer.blob_len(2) == Some(1))?;
    blob.data.to_floats().ok()?.pop()
}

fn has_intels_blobs(layer: &NetLayer) -> bool {
    (4..=5).contains(&layer.blobs.len()) && layer.blob_len(2) == Some(1) && !has_blobs_of_014(layer)
}

fn has_blobs_of_014(layer: &NetLayer) -> bool {
    let is_image_shaped = |index| layer.blob(index).is_some_and(|blob| matches!(blob.dims[..], [1, _, 1, 1]));
    layer.blobs.len() == 5 && layer.blob_len(2) == Some(1) && (0..5).all(is_image_shaped)
}

/// NVCaffe sets its factor to 0 or 1 and never updates it, whereas Intel's grows towards 1000.
pub fn is_intels(layer: &Layer) -> bool {
    if !has_intels_blobs(layer.itself()) {
        return false;
    }
    match engine(layer).as_deref() {
        Some("CUDNN") => false,
        Some(engine) if engine.starts_with("MKL") => true,
        _ => {
            layer.blob_count() == 4
                || stored_factor(layer.itself()).is_some_and(|factor| factor != 0.0 && factor != 1.0)
        }
    }
}

pub fn is_of_014(layer: &Layer) -> bool {
    has_blobs_of_014(layer.itself())
}

/// With one channel all blobs have one element, so the net's other layers tell.
pub fn is_of_015(layer: &Layer) -> bool {
    let shows_it =
        |other: &NetLayer| other.is_a("BatchNorm") && other.blob_len(4) == Some(1) && other.blob_len(0) > Some(1);
    layer.itself().blob_len(4) == Some(1) && layer.net.ask("is of NVCaffe 0.15", |layers| layers.iter().any(shows_it))
}

/// BVLC Caffe can neither write `raw_data` nor read it.
pub fn is_nvcaffes(layer: &Layer) -> bool {
    if layer.blob_count() == 5 {
        return !is_of_014(layer) && !is_of_015(layer) && !is_intels(layer);
    }
    layer.itself().blob(0).is_some_and(|blob| blob.is_raw)
}

/// With a factor of 0 BVLC's layer disregards the statistics, which a trained model has no reason to do.
pub fn has_statistics_but_no_factor(layer: &Layer) -> bool {
    let variances = || layer.itself().blob(1)?.data.to_floats().ok();
    stored_factor(layer.itself()) == Some(0.0) && variances().is_some_and(|all| all.iter().any(|&one| one != 0.0))
}

/// The values can only rule the early form out: a mean of squares is never below the square of the mean.
pub fn may_be_early(layer: &Layer) -> bool {
    /// `None` where the two forms agree or nothing is stored.
    fn keeps_the_bound(layer: &NetLayer) -> Option<bool> {
        let factor = stored_factor(layer).filter(|&factor| factor != 0.0)?;
        let means = layer.blob(0)?.data.to_floats().ok().filter(|means| means.iter().any(|&mean| mean != 0.0))?;
        let squares = layer.blob(1)?.data.to_floats().ok()?;
        Some(means.iter().zip(squares).all(|(mean, square)| square / factor >= (mean / factor).powi(2) * 0.999))
    }
    layer.net.ask("may have the early BatchNorm", |layers| {
        let mut answers = layers.iter().filter(|other| other.is_a("BatchNorm")).filter_map(keeps_the_bound).peekable();
        answers.peek().is_some() && answers.all(|keeps| keeps)
    })
}
