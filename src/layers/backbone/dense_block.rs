//! DenseBlock (senlinuc/caffe_ocr, from Tongcheng/caffe; DenseBlock_layer.cu): a whole block of a DenseNet.
//!
//! Each step appends `growthRate` channels, made by batch normalisation, ReLU and a 3 × 3 convolution. With `use_BC`
//! the same three with a 1 × 1 convolution come first. The blobs come in runs, with one for each step in a run.

use crate::Result;
use crate::caffe::proto::DenseBlockParameter;
use crate::files::Data;
use crate::graph::{Var, Window};
use crate::layers::context::{fixed, positive};
use crate::layers::normalization::statistics::{Affine, Moments, batch_normalized};
use crate::layers::{Layer, Tops};

/// The longest published block has 64.
const MAX_STEPS: i64 = 100;
const EPSILON: f32 = 1e-5;

pub fn dense_block<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<DenseBlockParameter>();
    let channels = fixed(&layer.shape::<4>(0)?[1])?;
    let steps = positive("numTransition", p.num_transition())?;
    ensure!(steps <= MAX_STEPS, "`numTransition` must be at most {MAX_STEPS}");
    let growth = positive("growthRate", p.growth_rate())?;
    if p.use_dropout() {
        layer.refuse_randomness_of_training()?;
    }

    let widths: Vec<i64> = (0..steps).map(|step| channels.saturating_add(step * growth)).collect();
    let narrow = vec![4 * growth; widths.len()];
    let filter_inputs = if p.use_bc() { &narrow } else { &widths };
    let filters = take_filters(layer, growth, filter_inputs, 3)?;
    let first_norms = take_norms(layer, &widths)?;
    let mut bottlenecks = Vec::new();
    let mut second_norms = Vec::new();
    if p.use_bc() {
        bottlenecks = take_filters(layer, 4 * growth, &widths, 1)?;
        second_norms = take_norms(layer, &narrow)?;
    }
    // Only the CPU code keeps running sums, and counts them. On the GPU the count stays 0 beside plain averages.
    let count = layer.blob("count", &[1], None)?.to_floats()?[0];
    let count = if count == 0.0 { 1.0 } else { count };

    let mut x = layer.x();
    for (step, filter) in filters.into_iter().enumerate() {
        let mut y = first_norms[step].rectified(layer, x, count)?;
        if p.use_bc() {
            y = y.conv(bottlenecks[step], None, &Window::new(&[1, 1], &[1, 1], &[0, 0]), 1);
            y = second_norms[step].rectified(layer, y, count)?;
        }
        let grown = y.conv(filter, None, &Window::new(&[3, 3], &[1, 1], &[1, 1]), 1);
        x = layer.g.concat(&[x, grown], 1);
    }
    Ok(vec![x])
}

/// One run of filters. They are stored flipped, since this layer does true convolution.
fn take_filters<'g>(layer: &Layer<'g>, outputs: i64, inputs: &[i64], side: i64) -> Result<Vec<Var<'g>>> {
    let take = |&inputs: &i64| {
        let dims = [outputs, inputs, side, side];
        let flipped = layer.blob("weight", &dims, None)?.reversed_in_runs((side * side) as usize);
        Ok(layer.learned("weight", &dims, flipped))
    };
    inputs.iter().map(take).collect()
}

/// One batch normalisation.
struct Norm {
    affine: Affine,
    sums: Moments,
}

/// Four runs: scales, shifts, means and variances.
fn take_norms(layer: &Layer, widths: &[i64]) -> Result<Vec<Norm>> {
    let run = |role| -> Result<Vec<Data>> { widths.iter().map(|&width| layer.blob(role, &[width], None)).collect() };
    let scales = run("scale")?;
    let shifts = run("shift")?;
    let means = run("mean")?;
    let variances = run("variance")?;
    let norm = |step: usize| Norm {
        affine: Affine { scale: scales[step].clone(), shift: shifts[step].clone() },
        sums: Moments { mean: means[step].clone(), variance: variances[step].clone() },
    };
    Ok((0..widths.len()).map(norm).collect())
}

impl Norm {
    fn rectified<'g>(&self, layer: &Layer<'g>, x: Var<'g>, count: f32) -> Result<Var<'g>> {
        let moments = (!layer.is_training()).then(|| self.sums.clone().divided_by(count));
        Ok(batch_normalized(layer, x, moments, self.affine.clone(), EPSILON)?.apply("Relu"))
    }
}
