//! Runs a model and a reference on the same inputs, and compares them.
//!
//! There is one file for each kind of reference: `literal`, `expected` and `original`. Each lines up pairs of
//! arrays, and `judge` turns those into a verdict.

mod conversion;
mod expected;
mod inputs;
mod judge;
mod literal;
mod original;
mod probe;

use std::path::{Path, PathBuf};

use self::conversion::Conversion;
pub(super) use self::original::compare_with_original;
use crate::convert::{Converted, Model, Options};
use crate::files::{Source, numpy};
use crate::graph::Graph;
use crate::run::{Blobs, Feed, Verification};
use crate::{Result, onnx};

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
    let feeds = &verify_options.feeds;
    if let Some(path) = &verify_options.expect {
        let expected = numpy::npz_from(&Source::open(path)?)?;
        return verify_against(prototxt, caffemodel, onnx, options, expected, feeds);
    }
    let model = Model::open(prototxt.as_ref(), Some(caffemodel.as_ref()))?;
    let graph = read_under_caffes_names(onnx.as_ref())?;
    let conversion = Conversion::new(&model, &graph, options);
    options.interface.spell_verification(conversion.and_then(|conversion| literal::compare(&conversion, feeds)))
}

/// [`verify`] with `expected` blobs from memory. Inputs that are among them are fed, unless `feeds` has others.
pub fn verify_against(
    prototxt: impl AsRef<Path>,
    caffemodel: impl AsRef<Path>,
    onnx: impl AsRef<Path>,
    options: &Options,
    expected: Blobs,
    feeds: &[Feed],
) -> Result<Verification> {
    let model = Model::open(prototxt.as_ref(), Some(caffemodel.as_ref()))?;
    let graph = read_under_caffes_names(onnx.as_ref())?;
    let conversion = Conversion::new(&model, &graph, options);
    let verification = conversion.and_then(|conversion| expected::compare(&conversion, expected, feeds));
    options.interface.spell_verification(verification)
}

fn read_under_caffes_names(path: &Path) -> Result<Graph> {
    let mut graph = onnx::read(path)?.graph;
    graph.restore_names().map_err(|error| error.in_file(path))?;
    Ok(graph)
}

pub(super) fn verify_conversion(model: &Model, converted: &Converted, options: &Options) -> Result<Verification> {
    literal::compare(&Conversion::new(model, &converted.graph, options)?, &[])
}
