//! What every batch normalisation is made of: `scale · (x − mean) / √(variance + eps) + shift` for each channel.

use crate::Result;
use crate::files::Data;
use crate::graph::{Reduce, Var};
use crate::layers::Layer;
use crate::layers::context::fixed;

/// One value per channel each.
#[derive(Clone)]
pub struct Moments {
    pub mean: Data,
    pub variance: Data,
}

/// One value per channel each.
#[derive(Clone)]
pub struct Affine {
    pub scale: Data,
    pub shift: Data,
}

/// The number of channels. A vector has one.
pub fn channels(layer: &Layer) -> Result<i64> {
    layer.require_rank(0, 1)?;
    fixed(&with_channel_axis(layer.x()).dim(1))
}

pub fn with_channel_axis(x: Var) -> Var {
    if x.rank() == 1 { x.unsqueeze(&[1]) } else { x }
}

impl Moments {
    /// From the layer's next two blobs.
    pub fn take(layer: &Layer, channels: i64) -> Result<Self> {
        Ok(Self { mean: layer.blob("mean", &[channels], None)?, variance: layer.blob("variance", &[channels], None)? })
    }

    /// Caffe stores running sums, and the sum of their weights. A factor of 0 gives 0.
    pub fn divided_by(self, factor: f32) -> Self {
        let times = if factor == 0.0 { 0.0 } else { factor.recip() };
        Self { mean: self.mean.times(times), variance: self.variance.times(times) }
    }

    /// Such statistics come from a training run that diverged, or from reading one fork's blobs in another's order.
    fn refuse_nan(&self, epsilon: f32) -> Result<()> {
        let has_no_root = |variance: &f32| (variance + epsilon).sqrt().is_nan();
        let cause = if let Some(variance) = self.variance.to_floats()?.into_iter().find(has_no_root) {
            format!("a variance of {variance}")
        } else if self.mean.to_floats()?.iter().any(|mean| mean.is_nan()) {
            "a mean of NaN".to_owned()
        } else {
            return Ok(());
        };
        Err(error!("its stored statistics have {cause}, so the model would give NaN").remedy(
            "use a snapshot from before the training diverged, or pass --variant if another fork wrote these blobs",
        ))
    }
}

impl Affine {
    /// From the layer's next two blobs.
    pub fn take(layer: &Layer, channels: i64) -> Result<Self> {
        Ok(Self { scale: layer.blob("scale", &[channels], None)?, shift: layer.blob("shift", &[channels], None)? })
    }

    /// The one that changes nothing.
    pub fn identity(channels: i64) -> Self {
        Self { scale: Data::filled(1.0, channels as u64), shift: Data::filled(0.0, channels as u64) }
    }

    pub fn apply<'g>(self, layer: &Layer<'g>, x: Var<'g>) -> Var<'g> {
        let aligned = |role, data| per_channel(layer, role, data).aligned(1, x.rank().max(2));
        x * aligned("scale", self.scale) + aligned("shift", self.shift)
    }
}

fn per_channel<'g>(layer: &Layer<'g>, role: &str, data: Data) -> Var<'g> {
    layer.learned(role, &[data.len() as i64 / 4], data)
}

/// `x` normalised by stored statistics.
fn by_stored<'g>(layer: &Layer<'g>, x: Var<'g>, moments: Moments, affine: Affine, epsilon: f32) -> Result<Var<'g>> {
    moments.refuse_nan(epsilon)?;
    let vectors =
        [("scale", affine.scale), ("shift", affine.shift), ("mean", moments.mean), ("variance", moments.variance)];
    Ok(x.batch_norm(vectors.map(|(role, data)| per_channel(layer, role, data)), epsilon))
}

/// `x` normalised by the batch's own statistics, and that mean and variance.
pub fn by_batch<'g>(layer: &Layer<'g>, x: Var<'g>, epsilon: f32) -> [Var<'g>; 3] {
    if layer.is_training() {
        layer.note("in the TRAIN phase it takes its statistics from each batch, and not the stored ones");
    }
    standardized(x, &batch_axes(x), epsilon)
}

/// All but the channels.
pub fn batch_axes(x: Var) -> Vec<usize> {
    (0..x.rank()).filter(|&axis| axis != 1).collect()
}

/// `x` normalised by its own statistics along `axes`, and that mean and variance.
pub fn standardized<'g>(x: Var<'g>, axes: &[usize], epsilon: f32) -> [Var<'g>; 3] {
    let mean = x.reduce(Reduce::Mean, axes.to_vec(), true);
    let centred = x - mean;
    let variance = (centred * centred).reduce(Reduce::Mean, axes.to_vec(), true);
    [centred / (variance + epsilon).apply("Sqrt"), mean, variance]
}

/// `x` normalised by `moments` or, without them, by the batch; then scaled and shifted.
pub fn batch_normalized<'g>(
    layer: &Layer<'g>,
    x: Var<'g>,
    moments: Option<Moments>,
    affine: Affine,
    epsilon: f32,
) -> Result<Var<'g>> {
    let with_channels = with_channel_axis(x);
    let y = match moments {
        Some(moments) => by_stored(layer, with_channels, moments, affine, epsilon)?,
        None => affine.apply(layer, by_batch(layer, with_channels, epsilon)[0]),
    };
    Ok(y.reshape(&x.shape()))
}
