//! Builds the user's preprocessing into the graph.

use super::{InputType, Layout, Preprocessing, Values};
use crate::Result;
use crate::caffe::mean::read_mean;
use crate::files::numpy;
use crate::graph::{Builder, DType, Dim, Tensor, Var};
use crate::words::{list, unknown_name};

/// For each input, whether it is to be preprocessed.
pub fn targets(options: &Preprocessing, inputs: &[(&str, Option<&[Dim]>)]) -> Result<Vec<bool>> {
    let names = || inputs.iter().map(|(name, _)| *name);
    if let Some(unknown) = options.inputs.iter().find(|name| !names().any(|input| input == *name)) {
        return Err(unknown_name("input", unknown, names()).context("--preprocess"));
    }
    if !options.is_wanted() || !options.inputs.is_empty() {
        return Ok(names()
            .map(|name| options.is_wanted() && options.inputs.iter().any(|wanted| wanted == name))
            .collect());
    }
    let is_image = |shape: Option<&[Dim]>| matches!(shape, Some([_, _, height, width]) if height * width != 1);
    let chosen: Vec<bool> = inputs.iter().map(|(_, shape)| inputs.len() == 1 || is_image(*shape)).collect();
    if chosen.iter().filter(|&&is_chosen| is_chosen).count() != 1 {
        return Err(error!("it is not clear which of the inputs {} to preprocess", list(names()))
            .remedy("name them with --preprocess"));
    }
    Ok(chosen)
}

/// The graph's input, and the blob of shape `shape` that the net gets from it.
pub fn build<'g>(g: &'g Builder, name: &str, shape: &[Dim], options: &Preprocessing) -> Result<[Var<'g>; 2]> {
    let dtype = if options.input_type == InputType::Uint8 { DType::UINT8 } else { DType::FLOAT };
    let described = format!("the input \"{name}\" is {}", list(shape));
    let (input, mut x);
    if options.layout == Layout::Nhwc {
        let [n, c, h, w] = shape else { bail!("--input-layout nhwc needs four axes, but {described}") };
        input = g.input(name, dtype, dims![n, h, w, c].to_vec());
        x = input.cast(DType::FLOAT).transpose(&[0, 3, 1, 2]);
    } else {
        input = g.input(name, dtype, shape.to_vec());
        x = input.cast(DType::FLOAT);
    }
    let has_channels = |count: usize| shape.get(1).is_some_and(|channels| *channels == count as i64);
    let advice = "--input-shape is in Caffe's order, with the channels second, whatever the layout";
    if options.rgb {
        if !has_channels(3) {
            return Err(error!("--rgb needs three channels, but {described}").remedy(advice));
        }
        x = x.gather(1, g.integers(&[2, 1, 0]));
    }
    let per_channel = |option: &str, values: &[f32]| {
        ensure!(values.iter().all(|value| value.is_finite()), "--{option} has a value that is not finite");
        if values.len() != 1 && !has_channels(values.len()) {
            return Err(error!("--{option} has {} values, but {described}", values.len())
                .remedy("give one value, or one for each channel"));
        }
        let dims = if values.len() == 1 { Vec::new() } else { vec![values.len() as i64] };
        Ok(g.named_constant(option, Tensor::from_floats(dims, values)).aligned(1, shape.len()))
    };
    if let Some(mean) = &options.mean {
        let mean = match mean {
            Values::Array(array) => array.clone(),
            Values::File(path) => read_mean(path)?,
        };
        let dims = numpy::dims_of(&mean);
        let data = numpy::data_of(&mean);
        x = x - match dims[..] {
            [] | [_] | [_, 1, 1] | [1, _, 1, 1] => per_channel("mean", &data.to_floats()?)?,
            [h, w] => cropped(g, shape, Tensor::new(DType::FLOAT, vec![1, h, w], data), &described)?,
            [c, h, w] | [1, c, h, w] => cropped(g, shape, Tensor::new(DType::FLOAT, vec![c, h, w], data), &described)?,
            _ => bail!("the mean is {}, which is neither a list nor an image", list(dims)),
        };
    }
    if !options.scale.is_empty() {
        x = x * per_channel("scale", &options.scale)?;
    }
    Ok([input, x.assume(shape)])
}

/// The middle of a mean image, as Caffe takes it at test time.
fn cropped<'g>(g: &'g Builder, shape: &[Dim], mean: Tensor, described: &str) -> Result<Var<'g>> {
    let covers = |axis: usize| shape[axis + 1].known().is_none_or(|size| size <= mean.dims[axis]);
    if !(shape.len() == 4 && shape[1] == mean.dims[0] && covers(1) && covers(2)) {
        return Err(error!("the mean image is {}, but {described}", list(&mean.dims)).remedy(
            "a mean image is channels × height × width and no smaller than the input; `inspect` prints its channels' means",
        ));
    }
    let cuts = [1, 2].map(|axis| {
        // For a larger input the cut then comes out too small, and stops the engine. From a negative start it
        // could come out as one pixel, which would be subtracted everywhere.
        let start = (Dim::from(mean.dims[axis]) - &shape[axis + 1]).at_least(0).div_floor(2);
        (axis, start.clone(), start + &shape[axis + 1])
    });
    Ok(g.named_constant("mean", mean).crop(&cuts))
}
