//! Arguments and results that several functions have.

use caffe2onnx::{Blobs, Error, Input, Pending};
use numpy::{PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::raise;
use crate::waiting::interruptibly_in_scope;

pub type Array<'py> = Bound<'py, PyArrayDyn<f32>>;
pub type NamedArrays<'py> = Vec<(String, PyReadonlyArrayDyn<'py, f32>)>;

/// Copies, which Python can neither change nor free while a job reads them.
pub fn copied(arrays: NamedArrays) -> Blobs {
    arrays.into_iter().map(|(name, array)| (name, array.as_array().as_standard_layout().into_owned())).collect()
}

/// A path, or the file's contents in anything that has the buffer protocol.
pub fn input(object: &Bound<PyAny>) -> PyResult<Input> {
    if let Ok(bytes) = object.cast::<PyBytes>() {
        return Ok(Input::Bytes(bytes.as_bytes().to_owned()));
    }
    match object.py().import("builtins")?.call_method1("memoryview", (object,)) {
        // NumPy's strings have the protocol too.
        Ok(view) if !object.is_instance_of::<pyo3::types::PyString>() => input(&view.call_method0("tobytes")?),
        _ => object.extract().map(Input::Path),
    }
}

pub fn json(report: impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(&report).map_err(|error| raise(Error::new(error.to_string())))
}

/// A converted model, and its summary as JSON.
pub fn model_bytes(py: Python, model: Pending) -> PyResult<(Bound<PyBytes>, String)> {
    let summary = json(&model.summary)?;
    let len = model.summary.bytes as usize;
    Ok((PyBytes::new_with(py, len, |buffer| interruptibly_in_scope(py, || model.fill(buffer)))?, summary))
}
