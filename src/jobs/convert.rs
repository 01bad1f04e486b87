//! Caffe to ONNX.

use std::path::Path;

use super::model_input::{Input, open_model};
use super::verify::verify_conversion;
use crate::convert::{Converted, Model, Options, Summary};
use crate::files::{Guard, Stream, memory_size};
use crate::{Result, onnx};

/// Converts a Caffe model and writes it to `output`, whole or not at all.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let output = folder.path().join("edges.onnx");
/// let summary = caffe2onnx::convert("examples/edges.prototxt", "examples/edges.caffemodel", &output, &Default::default())?;
/// assert_eq!(summary.outputs[0].name, "prob");
/// # Ok::<(), caffe2onnx::Error>(())
/// ```
pub fn convert(
    prototxt: impl Into<Input>,
    caffemodel: impl Into<Input>,
    output: impl AsRef<Path>,
    options: &Options,
) -> Result<Summary> {
    let model = open_model(prototxt.into(), caffemodel.into())?;
    let guard = Guard::reading(model.files().chain(options.files()));
    write(&model, output.as_ref(), options, guard)
}

/// Converts a Caffe model, and returns the ONNX file's bytes. The model must be under 2 GiB.
pub fn convert_to_bytes(
    prototxt: impl Into<Input>,
    caffemodel: impl Into<Input>,
    options: &Options,
) -> Result<(Vec<u8>, Summary)> {
    let model = convert_lazily(prototxt, caffemodel, options)?;
    let summary = model.summary.clone();
    let mut bytes = vec![0; memory_size(summary.bytes)?];
    model.fill(&mut bytes)?;
    Ok((bytes, summary))
}

/// A converted model whose bytes have not been produced yet.
pub struct Pending {
    /// Its `bytes` is the length of the buffer that [`Self::fill`] needs.
    pub summary: Summary,
    stream: Stream,
}

impl Pending {
    /// Writes the ONNX file's bytes into `buffer`.
    pub fn fill(self, buffer: &mut [u8]) -> Result<()> {
        ensure!(buffer.len() as u64 == self.stream.len(), Usage: "the buffer must hold {} bytes", self.stream.len());
        self.stream.fill(buffer)
    }
}

/// [`convert_to_bytes`] in two steps, for a caller that brings its own buffer.
pub fn convert_lazily(prototxt: impl Into<Input>, caffemodel: impl Into<Input>, options: &Options) -> Result<Pending> {
    if options.external_data {
        return Err(error!(Usage: "a model with external data is two files").remedy("give an output path"));
    }
    prepare(&open_model(prototxt.into(), caffemodel.into())?, options)
}

pub(super) fn prepare(model: &Model, options: &Options) -> Result<Pending> {
    let Converted { graph, summary, .. } = build(model, options)?;
    let stream = onnx::encode_within_limit(&graph)?;
    Ok(Pending { summary: Summary { bytes: stream.len(), ..summary }, stream })
}

/// With its error or its notes in the interface's spelling.
fn build(model: &Model, options: &Options) -> Result<Converted> {
    let interface = options.interface;
    let converted = convert_and_verify(model, options).map_err(|error| interface.spell_error(error))?;
    Ok(Converted { summary: interface.spell_summary(converted.summary), ..converted })
}

fn convert_and_verify(model: &Model, options: &Options) -> Result<Converted> {
    let (mut converted, options) = match options.target {
        Some(target) => model.convert_for(target, options)?,
        None => (model.convert(options)?, options.clone()),
    };
    if options.verify {
        converted.summary.verification = Some(verify_conversion(model, &converted, &options)?.require()?);
    }
    // Verification goes by Caffe's names.
    if !options.renames.is_empty() {
        converted.graph.rename_ends(&options.renames)?;
        onnx::check(&converted.graph)?;
        let Summary { inputs, outputs, .. } = Summary::of(&converted.graph);
        converted.summary = Summary { inputs, outputs, ..converted.summary };
    }
    Ok(converted)
}

/// `guard` knows the files that the job reads.
pub(super) fn write(model: &Model, output: &Path, options: &Options, mut guard: Guard) -> Result<Summary> {
    let Converted { graph, summary, data_files, .. } = build(model, options)?;
    guard.reads(data_files);
    Ok(summary.written(onnx::save(&graph, output, options.external_data, guard)?))
}
