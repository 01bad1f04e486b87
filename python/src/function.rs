//! Python functions that make a layer's graph.

use std::path::PathBuf;

use caffe2onnx::{Extent, FieldValue, LayerFunction, LayerGraph, OwnLayer, Phase};
use numpy::IntoPyArray;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use crate::errors::raise;
use crate::values::Array;

/// Reads a layer's blobs once Python asks for them.
#[pyclass(frozen)]
struct WeightReader(OwnLayer);

#[pymethods]
impl WeightReader {
    fn __call__<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Array<'py>> {
        Ok(py.detach(|| self.0.weight(index)).map_err(raise)?.into_pyarray(py))
    }
}

pub fn layer_function(function: Py<PyAny>) -> LayerFunction {
    LayerFunction::new(move |layer| {
        // A job that Ctrl-C has left behind may get here while Python shuts down.
        let result = Python::try_attach(|py| call(function.bind(py), layer));
        Ok(result.ok_or("Python is shutting down")??)
    })
}

fn call(function: &Bound<PyAny>, layer: &OwnLayer) -> PyResult<LayerGraph> {
    let py = function.py();
    let bottoms = layer.bottoms.iter().map(|(name, sizes)| Ok((name, shape(py, sizes)?)));
    let fields = PyDict::new(py);
    fields.set_item("name", &layer.name)?;
    fields.set_item("type", &layer.kind)?;
    fields.set_item("parameters", value(py, &layer.parameters)?)?;
    fields.set_item("param_str", &layer.param_str)?;
    fields.set_item("bottoms", bottoms.collect::<PyResult<Vec<_>>>()?)?;
    fields.set_item("tops", &layer.tops)?;
    fields.set_item("weight_shapes", &layer.weight_shapes)?;
    fields.set_item("phase", if layer.phase == Phase::Train { "train" } else { "test" })?;
    fields.set_item("opset", layer.opset)?;
    let arguments = (function, fields, WeightReader(layer.clone()));
    let graph = py.import("caffe2onnx._own_layers")?.call_method1("call", arguments)?;
    match graph.cast::<PyBytes>() {
        Ok(bytes) => Ok(LayerGraph::Bytes(bytes.as_bytes().to_owned())),
        Err(_) => graph.extract::<PathBuf>().map(LayerGraph::File),
    }
}

fn shape<'py>(py: Python<'py>, sizes: &[Extent]) -> PyResult<Bound<'py, PyTuple>> {
    let size = |size: &Extent| match size.fixed() {
        Some(number) => number.into_bound_py_any(py),
        None => size.to_string().into_bound_py_any(py),
    };
    PyTuple::new(py, sizes.iter().map(size).collect::<PyResult<Vec<_>>>()?)
}

/// A block is a dictionary, in which a field that is written several times has a list.
fn value<'py>(py: Python<'py>, field: &FieldValue) -> PyResult<Bound<'py, PyAny>> {
    match field {
        FieldValue::Bool(flag) => flag.into_bound_py_any(py),
        FieldValue::Integer(number) => number.into_bound_py_any(py),
        FieldValue::Float(number) => number.into_bound_py_any(py),
        FieldValue::Text(text) => text.into_bound_py_any(py),
        FieldValue::Block(fields) => {
            let block = PyDict::new(py);
            for (name, values) in fields {
                let values = values.iter().map(|field| value(py, field)).collect::<PyResult<Vec<_>>>()?;
                match &values[..] {
                    [only] => block.set_item(name, only)?,
                    _ => block.set_item(name, values)?,
                }
            }
            Ok(block.into_any())
        }
        _ => Ok(py.None().into_bound(py)),
    }
}
