//! The library for Python. Options arrive as the command's words, and reports leave as JSON, so that neither is
//! spelt out a second time here. `python/caffe2onnx` puts the typed face on it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use caffe2onnx::{Feed, Options, RewriteOptions, SetWeight, Values, VerifyOptions};
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

pyo3::create_exception!(
    caffe2onnx,
    Error,
    PyException,
    "A job failed. The message is the one that the command prints."
);

type Array<'py> = Bound<'py, PyArrayDyn<f32>>;

fn raise(error: caffe2onnx::Error) -> PyErr {
    Error::new_err(error.to_string())
}

/// Runs `work` while other Python threads go on.
fn detached<T: Send>(py: Python, work: impl FnOnce() -> caffe2onnx::Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(raise)
}

fn json(report: impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(&report).map_err(|error| Error::new_err(error.to_string()))
}

/// The command's words, with the arrays that words cannot hold: a mean, and blobs by `LAYER:INDEX`.
#[derive(FromPyObject)]
struct Request<'py>(Vec<OsString>, Option<PyReadonlyArrayDyn<'py, f32>>, Vec<(String, PyReadonlyArrayDyn<'py, f32>)>);

impl Request<'_> {
    fn options(self) -> PyResult<Options> {
        let Self(words, mean, weights) = self;
        let values = |array: PyReadonlyArrayDyn<f32>| Values::Array(array.as_array().to_owned());
        let mut options = caffe2onnx::cli::parse_options(words).map_err(raise)?;
        options.preprocessing.mean = mean.map(values).or(options.preprocessing.mean);
        for (key, array) in weights {
            options.set_weights.push(SetWeight::new(&key, values(array)).map_err(raise)?);
        }
        Ok(options)
    }
}

fn feeds(files: Vec<(Option<String>, PathBuf)>) -> Vec<Feed> {
    files.into_iter().map(|(name, path)| Feed { name, path }).collect()
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| caffe2onnx::cli::main(arguments))
}

#[pyfunction]
fn convert(py: Python, prototxt: PathBuf, caffemodel: PathBuf, output: PathBuf, request: Request) -> PyResult<String> {
    let options = request.options()?;
    json(detached(py, || caffe2onnx::convert(prototxt, caffemodel, output, &options))?)
}

#[pyfunction]
fn convert_to_bytes<'py>(
    py: Python<'py>,
    prototxt: PathBuf,
    caffemodel: PathBuf,
    request: Request,
) -> PyResult<(Bound<'py, PyBytes>, String)> {
    let options = request.options()?;
    let model = detached(py, || caffe2onnx::convert_lazily(prototxt, caffemodel, &options))?;
    let (len, summary) = (model.summary.bytes as usize, json(&model.summary)?);
    Ok((PyBytes::new_with(py, len, |buffer| detached(py, || model.fill(buffer)))?, summary))
}

#[pyfunction]
fn rewrite(
    py: Python,
    input: PathBuf,
    output: PathBuf,
    passes: Option<Vec<String>>,
    verify: bool,
    tolerance: Option<f64>,
) -> PyResult<String> {
    let options = RewriteOptions { passes, verify, tolerance, feeds: Vec::new() };
    json(detached(py, || caffe2onnx::rewrite(input, output, &options))?)
}

#[pyfunction]
fn verify(
    py: Python,
    files: [PathBuf; 3],
    feed: Vec<(Option<String>, PathBuf)>,
    expect: Option<PathBuf>,
    request: Request,
) -> PyResult<(bool, String, String)> {
    let ([prototxt, caffemodel, onnx], options) = (files, request.options()?);
    let against = VerifyOptions { feeds: feeds(feed), expect };
    let result = detached(py, || caffe2onnx::verify(prototxt, caffemodel, onnx, &options, &against))?;
    Ok((result.passed(), result.to_string(), json(&result)?))
}

#[pyfunction]
fn inspect(py: Python, files: Vec<PathBuf>, request: Request) -> PyResult<String> {
    let options = request.options()?;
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
    fn new(py: Python, prototxt: PathBuf, caffemodel: PathBuf, request: Request) -> PyResult<Self> {
        let options = request.options()?;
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
    use super::{Error, Net, convert, convert_to_bytes, inspect, main, read_mean, rewrite, verify};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
