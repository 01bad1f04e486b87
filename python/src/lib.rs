//! The library for Python. Reports leave as JSON, so that they are not spelt out a second time here.
//! `python/caffe2onnx` puts the typed face on it.

mod errors;
mod options;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use caffe2onnx::{Feed, Interface, RewriteOptions, VerifyOptions};
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::errors::raise;
use crate::options::{options, options_to_verify};

type Array<'py> = Bound<'py, PyArrayDyn<f32>>;

/// Runs `work` while other Python threads go on.
fn detached<T: Send>(py: Python, work: impl FnOnce() -> caffe2onnx::Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(raise)
}

fn json(report: impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(&report).map_err(|error| raise(caffe2onnx::Error::new(error.to_string())))
}

/// Spells the options in a message as keywords.
#[pyfunction]
fn spell(message: &str) -> String {
    Interface::Python.spell(message)
}

fn feeds(files: Vec<(Option<String>, PathBuf)>) -> Vec<Feed> {
    files.into_iter().map(|(name, path)| Feed { name, path }).collect()
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| caffe2onnx::cli::main(arguments))
}

#[pyfunction]
fn convert(py: Python, prototxt: PathBuf, caffemodel: PathBuf, output: PathBuf, keywords: &Bound<PyDict>) -> PyResult<String> {
    let options = options(keywords)?;
    json(detached(py, || caffe2onnx::convert(prototxt, caffemodel, output, &options))?)
}

#[pyfunction]
fn convert_to_bytes<'py>(
    py: Python<'py>,
    prototxt: PathBuf,
    caffemodel: PathBuf,
    keywords: &Bound<PyDict>,
) -> PyResult<(Bound<'py, PyBytes>, String)> {
    let options = options(keywords)?;
    let model = detached(py, || caffe2onnx::convert_lazily(prototxt, caffemodel, &options))?;
    let (len, summary) = (model.summary.bytes as usize, json(&model.summary)?);
    Ok((PyBytes::new_with(py, len, |buffer| detached(py, || model.fill(buffer)))?, summary))
}

#[pyfunction]
fn rewrite(
    py: Python,
    input: PathBuf,
    output: PathBuf,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let caffe2onnx::Options { passes, verify, tolerance, .. } = options(keywords)?;
    let options = RewriteOptions { passes, verify, tolerance, feeds: Vec::new() };
    json(detached(py, || caffe2onnx::rewrite(input, output, &options))?)
}

#[pyfunction]
fn verify(
    py: Python,
    files: [PathBuf; 3],
    feed: Vec<(Option<String>, PathBuf)>,
    expect: Option<PathBuf>,
    keywords: &Bound<PyDict>,
) -> PyResult<(bool, String, String)> {
    let [prototxt, caffemodel, onnx] = files;
    let options = options_to_verify(keywords)?;
    let against = VerifyOptions { feeds: feeds(feed), expect };
    let result = detached(py, || caffe2onnx::verify(prototxt, caffemodel, onnx, &options, &against))?;
    Ok((result.passed(), spell(&result.to_string()), json(&result)?))
}

#[pyfunction]
fn inspect(py: Python, files: Vec<PathBuf>, keywords: &Bound<PyDict>) -> PyResult<String> {
    let options = options(keywords)?;
    json(detached(py, || caffe2onnx::inspect(&files, &options, true))?)
}

#[pyfunction]
fn read_mean(py: Python, path: PathBuf) -> PyResult<Array> {
    Ok(detached(py, || caffe2onnx::read_mean(path))?.into_pyarray(py))
}

#[pyclass(frozen)]
struct Net(RwLock<caffe2onnx::Net>);

impl Net {
    fn read(&self) -> RwLockReadGuard<'_, caffe2onnx::Net> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Net {
    #[new]
    fn new(py: Python, prototxt: PathBuf, caffemodel: PathBuf, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let options = options(keywords)?;
        Ok(Self(detached(py, || caffe2onnx::Net::open_with(prototxt, caffemodel, options))?.into()))
    }

    fn describe(&self) -> PyResult<String> {
        let net = self.read();
        json((net.layers(), net.blobs(), net.inputs(), net.outputs(), net.weighted_layers().collect::<Vec<_>>()))
    }

    fn weight<'py>(&self, py: Python<'py>, layer: &str, index: usize) -> PyResult<Array<'py>> {
        Ok(detached(py, || self.read().weight(layer, index))?.into_pyarray(py))
    }

    fn set_weight(&self, py: Python, layer: &str, index: usize, array: PyReadonlyArrayDyn<f32>) -> PyResult<()> {
        let array = array.as_array().to_owned();
        detached(py, || self.0.write().unwrap_or_else(PoisonError::into_inner).set_weight(layer, index, array))
    }

    fn forward<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<(String, PyReadonlyArrayDyn<f32>)>,
        blobs: Vec<String>,
    ) -> PyResult<Vec<(String, Array<'py>)>> {
        let inputs: Vec<_> = inputs.iter().map(|(name, array)| (name.as_str(), array.as_array())).collect();
        let results =
            detached(py, || self.read().forward(&inputs, &blobs.iter().map(String::as_str).collect::<Vec<_>>()))?;
        Ok(results.into_iter().map(|(name, array)| (name, array.into_pyarray(py))).collect())
    }

    fn take_notes(&self) -> Vec<String> {
        self.read().take_notes()
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        detached(py, || self.read().save(path))
    }

    fn convert(&self, py: Python, output: PathBuf) -> PyResult<String> {
        json(detached(py, || self.read().convert(output))?)
    }
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Net, convert, convert_to_bytes, inspect, main, options::keywords, read_mean, rewrite, spell, verify};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
