//! The library for Python. Reports leave as JSON, so that they are not spelt out a second time here.
//! `python/caffe2onnx` puts the typed face on it.

mod errors;
mod function;
mod net;
mod options;
mod pace;
mod values;
mod waiting;

use std::ffi::OsString;
use std::path::PathBuf;

use caffe2onnx::{Feed, Interface, Options, RewriteOptions, VerifyOptions};
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::options::{options, options_to_verify};
use crate::values::{Array, NamedArrays, copied, input, json, model_bytes};
use crate::waiting::interruptibly;

/// Spells the options in a message as keywords.
#[pyfunction]
fn spell(message: &str) -> String {
    Interface::Python.spell(message)
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| caffe2onnx::cli::main(arguments))
}

#[pyfunction]
fn convert(
    py: Python,
    prototxt: &Bound<PyAny>,
    caffemodel: &Bound<PyAny>,
    output: PathBuf,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let prototxt = input(prototxt)?;
    let caffemodel = input(caffemodel)?;
    let options = options(keywords)?;
    json(interruptibly(py, move || caffe2onnx::convert(prototxt, caffemodel, output, &options))?)
}

#[pyfunction]
fn convert_to_bytes<'py>(
    py: Python<'py>,
    prototxt: &Bound<PyAny>,
    caffemodel: &Bound<PyAny>,
    keywords: &Bound<PyDict>,
) -> PyResult<(Bound<'py, PyBytes>, String)> {
    let prototxt = input(prototxt)?;
    let caffemodel = input(caffemodel)?;
    let options = options(keywords)?;
    let model = interruptibly(py, move || caffe2onnx::convert_lazily(prototxt, caffemodel, &options))?;
    model_bytes(py, model)
}

#[pyfunction]
fn rewrite(py: Python, input: PathBuf, output: PathBuf, keywords: &Bound<PyDict>) -> PyResult<String> {
    let Options { passes, target, keep_nms, verify, tolerance, renames, .. } = options(keywords)?;
    let options = RewriteOptions { passes, target, keep_nms, verify, tolerance, feeds: Vec::new(), renames };
    json(interruptibly(py, move || caffe2onnx::rewrite(input, output, &options))?)
}

#[derive(FromPyObject)]
enum Expected<'py> {
    File(Option<PathBuf>),
    Arrays(NamedArrays<'py>),
}

#[pyfunction]
fn verify(
    py: Python,
    files: [PathBuf; 3],
    feed: Vec<(Option<String>, PathBuf)>,
    expect: Expected,
    keywords: &Bound<PyDict>,
) -> PyResult<(bool, String, String)> {
    let [prototxt, caffemodel, onnx] = files;
    let options = options_to_verify(keywords)?;
    let feeds: Vec<Feed> = feed.into_iter().map(|(name, path)| Feed { name, path }).collect();
    let result = match expect {
        Expected::File(expect) => {
            let against = VerifyOptions { feeds, expect };
            interruptibly(py, move || caffe2onnx::verify(prototxt, caffemodel, onnx, &options, &against))?
        }
        Expected::Arrays(arrays) => {
            let arrays = copied(arrays);
            interruptibly(py, move || caffe2onnx::verify_against(prototxt, caffemodel, onnx, &options, arrays, &feeds))?
        }
    };
    Ok((result.passed(), spell(&result.to_string()), json(&result)?))
}

#[pyfunction]
fn inspect(py: Python, files: Vec<PathBuf>, keywords: &Bound<PyDict>) -> PyResult<String> {
    let options = options(keywords)?;
    json(interruptibly(py, move || caffe2onnx::inspect(&files, &options, true))?)
}

#[pyfunction]
fn read_mean(py: Python, path: PathBuf) -> PyResult<Array> {
    Ok(interruptibly(py, || caffe2onnx::read_mean(path))?.into_pyarray(py))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{convert, convert_to_bytes, inspect, main, read_mean, rewrite, spell, verify};
    #[pymodule_export]
    use crate::net::{Net, Part, digest};
    #[pymodule_export]
    use crate::options::keywords;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
