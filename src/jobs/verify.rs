//! Runs a model and a reference on the same inputs, and compares them.

use std::path::{Path, PathBuf};

use ndarray::{ArrayD, ArrayViewD, Axis, Slice};
use rustc_hash::FxHashMap;

use super::inspect::Survey;
use super::rewrite::RewriteOptions;
use crate::convert::{Converted, Extent, Layout, Model, Options, Summary, TensorInfo};
use crate::files::{Source, numpy};
use crate::graph::{DType, Graph};
use crate::run::{
    Blobs, Difference, Engine, Feed, ImageFormat, Reference, Slot, Verification, load_feeds, random_input,
};
use crate::words::{list, unknown_name};
use crate::{Result, onnx};

/// Folding changes the rounding by about 1e-6; deep nets raise that a hundredfold.
const TOLERANCE: f64 = 1e-4;
/// Another implementation adds up in another order.
const TOLERANCE_AGAINST_DUMP: f64 = 1e-3;
const TOLERANCE_OF_FLOAT16: f64 = 2e-2;

/// What [`verify`] compares, and on what.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// Inputs in place of seeded random ones.
    pub feeds: Vec<Feed>,
    /// An `.npz` of blobs from Caffe or OpenCV, to compare with in place of the literal translation.
    /// Inputs that it holds are fed.
    pub expect: Option<PathBuf>,
}

/// Compares an ONNX file with the Caffe model that it was converted from, given the `options` of that conversion.
/// A difference is a result, not an error. Needs the `engine` feature.
///
/// ```
/// # if cfg!(feature = "engine") {
/// # let folder = tempfile::tempdir().unwrap();
/// # let onnx = folder.path().join("edges.onnx");
/// let (prototxt, caffemodel, options) = ("examples/edges.prototxt", "examples/edges.caffemodel", Default::default());
/// caffe2onnx::convert(prototxt, caffemodel, &onnx, &options)?;
/// assert!(caffe2onnx::verify(prototxt, caffemodel, &onnx, &options, &Default::default())?.passed());
/// # }
/// # Ok::<(), caffe2onnx::Error>(())
/// ```
pub fn verify(
    prototxt: impl AsRef<Path>,
    caffemodel: impl AsRef<Path>,
    onnx: impl AsRef<Path>,
    options: &Options,
    verify_options: &VerifyOptions,
) -> Result<Verification> {
    let model = Model::open(prototxt.as_ref(), Some(caffemodel.as_ref()))?;
    compare(&model, &onnx::read(onnx.as_ref())?.graph, options, verify_options)
}

pub(super) fn verify_conversion(model: &Model, converted: &Converted, options: &Options) -> Result<Verification> {
    compare(model, &converted.graph, options, &VerifyOptions::default())
}

pub(super) fn verify_rewrite(before: &Graph, after: &Graph, options: &RewriteOptions) -> Result<Verification> {
    let fed = load_feeds(&options.feeds, &slots(before), ImageFormat { is_rgb: true, is_channels_last: false })?;
    let inputs = inputs_for(before, fed, &[])?;
    let (wanted, got) = (run(before, &inputs)?, run(after, &inputs)?);
    let tensors =
        got.iter().zip(&wanted).map(|((name, got), (_, wanted))| Difference::new(name, got.view(), wanted.view()));
    Ok(Verification {
        reference: Reference::Original,
        tolerance: options.tolerance.unwrap_or(TOLERANCE),
        tensors: tensors.collect(),
    })
}

fn compare(
    model: &Model,
    graph: &Graph,
    options: &Options,
    VerifyOptions { feeds, expect }: &VerifyOptions,
) -> Result<Verification> {
    let (preprocessing, summary) = (&options.preprocessing, Summary::of(graph));
    let format = ImageFormat { is_rgb: preprocessing.rgb, is_channels_last: preprocessing.layout == Layout::Nhwc };
    let is_input = |name: &str| summary.inputs.iter().any(|input| input.name == name);
    let dump = expect.as_deref().map(|path| numpy::npz_from(&Source::open(path)?)).transpose()?;
    let mut fed: Blobs = dump.iter().flatten().filter(|(name, _)| is_input(name)).cloned().collect();
    fed.extend(load_feeds(feeds, &slots(graph), format)?);
    if let Some(unfed) =
        summary.inputs.iter().find(|input| dump.is_some() && fed.iter().all(|(name, _)| *name != input.name))
    {
        return Err(error!("the input \"{}\" that gave the expected blobs is not known", unfed.name)
            .remedy("save it in the same .npz file, or pass it with --feed"));
    }
    let declared = Survey::of(model, &Options { input_shapes: Vec::new(), ..options.clone() })?;
    let inputs = inputs_for(graph, fed, &declared.shapes_as_fed(preprocessing))?;

    // Blobs are compared in the net's order. In our own files, inner tensors are named after their blobs too.
    let blob_of =
        |tensor: &str| tensor.strip_suffix("_output").filter(|name| is_input(name)).unwrap_or(tensor).to_owned();
    let outputs: Vec<String> = summary.outputs.iter().map(|output| blob_of(&output.name)).collect();
    let mut tensors: FxHashMap<String, _> = outputs.iter().cloned().zip(graph.body.outputs.iter().copied()).collect();
    if graph.header.producer_name() == env!("CARGO_PKG_NAME") {
        for &id in graph.body.nodes.iter().flat_map(|node| &node.outputs) {
            tensors.entry(graph.values[id].name.clone()).or_insert(id);
        }
    }
    let blob_names = || declared.blobs.iter().map(|blob| blob.name.as_str());
    if let Some(stranger) = outputs.iter().find(|output| !blob_names().any(|name| name == *output)) {
        return Err(unknown_name("blob", stranger, blob_names()).context("the ONNX file's outputs are not this net's"));
    }
    let dumped: Option<FxHashMap<&str, _>> =
        dump.as_ref().map(|dump| dump.iter().map(|(name, array)| (name.as_str(), array)).collect());
    let is_compared = |name: &&str| match &dumped {
        Some(dumped) => dumped.contains_key(name) && !is_input(name) && !declared.is_for_training(name),
        None => tensors.contains_key(*name),
    };
    let names: Vec<&str> = blob_names().filter(is_compared).collect();
    if names.is_empty() {
        return Err(error!("none of the expected arrays is named after a blob that the net computes")
            .remedy(format!("name them after blobs, such as {}", list(&outputs))));
    }

    let mut exposed = graph.clone();
    let (in_file, folded_away): (Vec<&str>, Vec<&str>) = names.iter().partition(|name| tensors.contains_key(**name));
    exposed.body.outputs = in_file.iter().map(|name| tensors[*name]).collect();
    exposed.body.rest.output.clear();
    let got = if in_file.is_empty() { Vec::new() } else { run(&exposed, &inputs)? };
    let mut got: FxHashMap<&str, ArrayD<f32>> =
        in_file.into_iter().zip(got.into_iter().map(|(_, array)| array)).collect();
    let literal = |blobs: &[&str]| run_literal(model, options, &declared, &inputs, blobs);
    let wanted = match &dumped {
        Some(dumped) => {
            // The literal translation stands in for tensors that the file does not have.
            got.extend(folded_away.iter().copied().zip(literal(&folded_away)?));
            names.iter().map(|name| dumped[name].clone()).collect()
        }
        None => literal(&names)?,
    };

    let difference = |(name, wanted): (&&str, &ArrayD<f32>)| Difference {
        layer: declared.writer_of(name).map(str::to_owned),
        is_output: outputs.iter().any(|output| output == name),
        ..Difference::new(name, found_rows(got[name].view()), found_rows(wanted.view()))
    };
    let is_halved = graph.body.initializers.iter().any(|&id| graph.values[id].dtype == DType::FLOAT16);
    let (reference, tolerance) = match dump {
        Some(_) => (Reference::ExpectedBlobs, TOLERANCE_AGAINST_DUMP),
        None => (Reference::LiteralTranslation, TOLERANCE),
    };
    let tolerance = options.tolerance.unwrap_or(if is_halved { TOLERANCE_OF_FLOAT16 } else { tolerance });
    Ok(Verification { reference, tolerance, tensors: names.iter().zip(&wanted).map(difference).collect() })
}

/// Detections without their padding, of which Caffe, OpenCV and we have different amounts.
fn found_rows(blob: ArrayViewD<f32>) -> ArrayViewD<f32> {
    let &[1, 1, rows, 7] = blob.shape() else { return blob };
    let is_padding =
        |row: usize| (1..7).all(|at| blob[[0, 0, row, at]] == 0.0) || (1..7).all(|at| blob[[0, 0, row, at]] == -1.0);
    let found = (0..rows).rfind(|&row| !is_padding(row)).map_or(0, |last| last + 1);
    blob.slice_axis_move(Axis(2), Slice::from(..found))
}

fn run_literal(
    model: &Model,
    options: &Options,
    survey: &Survey,
    inputs: &Blobs,
    blobs: &[&str],
) -> Result<Vec<ArrayD<f32>>> {
    if blobs.is_empty() {
        return Ok(Vec::new());
    }
    let literal = Options {
        input_shapes: inputs.iter().map(|(name, array)| options.preprocessing.net_shape(name, array.shape())).collect(),
        inputs: inputs.iter().map(|(name, _)| name.clone()).filter(|name| !survey.data_blobs.contains(name)).collect(),
        outputs: blobs.iter().map(|blob| blob.to_string()).collect(),
        optimize: false,
        passes: None,
        fp16: false,
        ..options.clone()
    };
    Ok(run(&model.convert(&literal)?.graph, inputs)?.into_iter().map(|(_, array)| array).collect())
}

fn run(graph: &Graph, inputs: &Blobs) -> Result<Blobs> {
    let array = |id| {
        let name = &graph.values[id].name;
        let found = inputs.iter().find(|(fed, _)| fed == name);
        found
            .map(|(_, array)| array.view())
            .ok_or_else(|| error!("the net needs the input \"{name}\", which the ONNX file lacks"))
    };
    let arrays = graph.fed_inputs().map(array).collect::<Result<Vec<_>>>()?;
    let names = graph.body.outputs.iter().map(|&id| graph.values[id].name.clone());
    Ok(names.zip(Engine::new(graph, &arrays)?.run(&arrays)?).collect())
}

fn slots(graph: &Graph) -> Vec<Slot> {
    let slot =
        |input: TensorInfo| Slot { shape: input.shape.iter().flatten().map(Extent::fixed).collect(), name: input.name };
    Summary::of(graph).inputs.into_iter().map(slot).collect()
}

/// An array for each input: the one that is `fed`, else a random one. A dynamic axis gets its size in `usual`.
fn inputs_for(graph: &Graph, fed: Blobs, usual: &[Slot]) -> Result<Blobs> {
    let (described, mut inputs, mut sizes) = (Summary::of(graph).inputs, Blobs::new(), FxHashMap::default());
    let names = || described.iter().map(|input| input.name.as_str());
    for (name, array) in &fed {
        let input =
            described.iter().find(|input| input.name == *name).ok_or_else(|| unknown_name("input", name, names()))?;
        let Some(shape) = &input.shape else { continue };
        let fits = shape.len() == array.ndim()
            && shape.iter().zip(array.shape()).all(|(own, size)| own.fixed().is_none_or(|own| own == *size));
        ensure!(fits, "the model takes \"{name}\" as {}, but the array is {}", list(shape), list(array.shape()));
        sizes.extend(shape.iter().map(Extent::to_string).zip(array.shape().iter().copied()));
    }
    for (index, (input, id)) in described.iter().zip(graph.fed_inputs()).enumerate() {
        let name = &input.name;
        if let Some((_, array)) = fed.iter().rfind(|(fed, _)| fed == name) {
            inputs.push((name.clone(), array.clone()));
            continue;
        }
        let declared = input
            .shape
            .as_ref()
            .ok_or_else(|| error!("the shape of \"{name}\" is not known").remedy("pass it with --feed"))?;
        let usual = usual.iter().find(|slot| slot.name == *name && slot.shape.len() == declared.len());
        let size = |(axis, extent): (usize, &Extent)| {
            let guess = if axis == 0 {
                1
            } else if declared.len() >= 4 {
                64
            } else {
                8
            };
            let guess = usual.and_then(|slot| slot.shape[axis]).unwrap_or(guess);
            let formula = extent.to_string();
            extent
                .fixed()
                .unwrap_or_else(|| if formula == "?" { guess } else { *sizes.entry(formula).or_insert(guess) })
        };
        let shape: Vec<usize> = declared.iter().enumerate().map(size).collect();
        let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
        ensure!(count.is_some_and(|count| count <= i32::MAX as usize), "the input \"{name}\" is too large to run");
        // Every value must do as an index, a marker or a length too.
        let mut array = match graph.values[id].dtype {
            DType::UINT8 => random_input(&shape, index as u64, [0.0, 256.0]).floor(),
            dtype if dtype.encoding().is_some() => {
                random_input(&shape, index as u64, [if shape.len() > 2 { -1.0 } else { 0.0 }, 1.0])
            }
            _ => random_input(&shape, index as u64, [0.8, 2.0]).floor(),
        };
        if let ("im_info", Some(&[_, _, height, width])) = (&**name, inputs.first().map(|(_, image)| image.shape())) {
            let info = [height as f32, width as f32].into_iter().chain(std::iter::repeat(1.0));
            array.iter_mut().zip(info).for_each(|(slot, value)| *slot = value);
        }
        inputs.push((name.clone(), array));
    }
    Ok(inputs)
}
