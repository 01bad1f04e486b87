//! The native half of `Net`.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use caffe2onnx::ndarray::ArrayViewD;
use caffe2onnx::{Blobs, InputShape};
use numpy::{IntoPyArray, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::RwLockExt;
use pyo3::types::{PyBytes, PyDict};

use crate::options::options;
use crate::pace::{Load, Pace};
use crate::values::{Array, NamedArrays, copied, input, json, model_bytes};
use crate::waiting::{briefly, interruptibly};

#[pyclass(frozen)]
pub struct Net {
    net: Arc<RwLock<caffe2onnx::Net>>,
    pace: Pace,
}

fn read(net: &RwLock<caffe2onnx::Net>) -> RwLockReadGuard<'_, caffe2onnx::Net> {
    net.read().unwrap_or_else(PoisonError::into_inner)
}

impl Net {
    /// Lets other threads run while it waits: the job that has the net may be calling a layer's function.
    fn lock(&self, py: Python) -> RwLockReadGuard<'_, caffe2onnx::Net> {
        self.net.read_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    fn run<T: Send + 'static>(
        &self,
        py: Python,
        job: impl FnOnce(&caffe2onnx::Net) -> caffe2onnx::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let net = self.net.clone();
        interruptibly(py, move || job(&read(&net)))
    }
}

#[pymethods]
impl Net {
    #[new]
    fn new(py: Python, prototxt: &Bound<PyAny>, caffemodel: &Bound<PyAny>, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let prototxt = input(prototxt)?;
        let caffemodel = input(caffemodel)?;
        let options = options(keywords)?;
        let net = interruptibly(py, || caffe2onnx::Net::open_with(prototxt, caffemodel, options))?;
        Ok(Self { net: Arc::new(net.into()), pace: Pace::default() })
    }

    fn describe(&self, py: Python) -> PyResult<String> {
        let net = self.lock(py);
        json((net.layers(), net.blobs(), net.inputs(), net.outputs(), net.parameters()))
    }

    fn blobs_at(&self, py: Python, inputs: Vec<(String, Vec<usize>)>) -> PyResult<String> {
        let shapes: Vec<_> = inputs.iter().map(|(name, sizes)| InputShape::fixed(name, sizes)).collect();
        json(self.run(py, move |net| net.blobs_at(&shapes))?)
    }

    fn is_for_training(&self, py: Python, blob: &str) -> bool {
        self.lock(py).is_for_training(blob)
    }

    fn holds_detections(&self, py: Python, blob: &str) -> bool {
        self.lock(py).holds_detections(blob)
    }

    fn weight<'py>(&self, py: Python<'py>, layer: String, index: usize) -> PyResult<Array<'py>> {
        Ok(self.run(py, move |net| net.weight(&layer, index))?.into_pyarray(py))
    }

    fn set_weight(&self, py: Python, layer: &str, index: usize, array: PyReadonlyArrayDyn<f32>) -> PyResult<()> {
        let array = array.as_array().as_standard_layout().into_owned();
        self.pace.forget();
        briefly(py, || self.net.write().unwrap_or_else(PoisonError::into_inner).set_weight(layer, index, array))
    }

    fn forward<'py>(&self, py: Python<'py>, inputs: NamedArrays, blobs: Vec<String>) -> PyResult<Results<'py>> {
        let inputs = copied(inputs);
        let net = self.net.clone();
        let outcome = self.pace.run(py, Load::of(&inputs, &blobs), move || {
            let net = read(&net);
            Ok((net.forward(&views(&inputs), &names(&blobs))?, net.take_notes()))
        })?;
        Ok(results(py, outcome))
    }

    fn part(&self, py: Python, start: usize, stop: usize) -> PyResult<Part> {
        let part = self.run(py, move |net| net.part(start..stop))?;
        Ok(Part { part: Arc::new(part), pace: Pace::default() })
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.run(py, |net| net.save(path))
    }

    fn save_anew(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.run(py, |net| net.save_anew(path))
    }

    fn convert(&self, py: Python, output: PathBuf) -> PyResult<String> {
        json(self.run(py, |net| net.convert(output))?)
    }

    /// `shapes` are written as for `--input-shape`.
    fn convert_lazily(&self, py: Python, shapes: Vec<String>, outputs: Vec<String>) -> PyResult<Pending> {
        let model = self.run(py, move |net| {
            let shapes = shapes.iter().map(|shape| shape.parse()).collect::<Result<Vec<_>, _>>()?;
            net.convert_lazily(&shapes, &outputs)
        })?;
        Ok(Pending { summary: json(&model.summary)?, model: Some(model) })
    }
}

/// A conversion whose weights have not been read yet.
#[pyclass]
pub struct Pending {
    #[pyo3(get)]
    summary: String,
    model: Option<caffe2onnx::Pending>,
}

#[pymethods]
impl Pending {
    fn take_bytes<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let model = self.model.take().ok_or_else(|| PyValueError::new_err("the bytes have been taken"))?;
        Ok(model_bytes(py, model)?.0)
    }
}

#[pyclass(frozen)]
pub struct Part {
    part: Arc<caffe2onnx::Part>,
    pace: Pace,
}

#[pymethods]
impl Part {
    fn forward<'py>(&self, py: Python<'py>, inputs: NamedArrays, blobs: Vec<String>) -> PyResult<Results<'py>> {
        let inputs = copied(inputs);
        let part = self.part.clone();
        let load = Load::of(&inputs, &blobs);
        let job = move || Ok((part.forward(&views(&inputs), &names(&blobs))?, part.take_notes()));
        Ok(results(py, self.pace.run(py, load, job)?))
    }
}

/// A pass's blobs and its notes.
type Results<'py> = (Vec<(String, Array<'py>)>, Vec<String>);

fn results(py: Python, (blobs, notes): (Blobs, Vec<String>)) -> Results {
    (blobs.into_iter().map(|(name, array)| (name, array.into_pyarray(py))).collect(), notes)
}

fn views(inputs: &Blobs) -> Vec<(&str, ArrayViewD<'_, f32>)> {
    inputs.iter().map(|(name, array)| (name.as_str(), array.view())).collect()
}

fn names(blobs: &[String]) -> Vec<&str> {
    blobs.iter().map(String::as_str).collect()
}

/// Tells whether a contiguous array has changed, in one reading and without a copy to compare with.
#[pyfunction]
pub fn digest(array: PyReadonlyArrayDyn<f32>) -> PyResult<u128> {
    Ok(xxhash_rust::xxh3::xxh3_128(bytemuck::cast_slice(array.as_slice()?)))
}
