//! The library's errors as the exceptions of `caffe2onnx._errors`.

use std::error::Error as _;
use std::io;

use caffe2onnx::{Error, Interface, Problem};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pub fn raise(error: Error) -> PyErr {
    let error = Interface::Python.spell_error(error);
    Python::attach(|py| {
        let raised = exception(py, &error).map_or_else(|failure| failure, PyErr::from_value);
        let Some(cause) = error.source().and_then(|source| source.downcast_ref::<PyErr>()) else { return raised };
        // The likes of SystemExit are not ours to wrap.
        if !cause.is_instance_of::<PyException>(py) {
            return cause.clone_ref(py);
        }
        raised.set_cause(py, Some(cause.clone_ref(py)));
        raised
    })
}

fn exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let fields = |problem: &Problem| {
        let file = problem.file.clone().map(std::path::PathBuf::into_os_string);
        let line = problem.excerpt.as_ref().map(|excerpt| excerpt.line);
        (problem.cause.clone(), problem.remedy.clone(), problem.layer.clone(), file, line)
    };
    let problems: Vec<_> = error.problems().iter().map(fields).collect();
    let kind = format!("{:?}", error.kind());
    let code = error.io_error().and_then(io::Error::raw_os_error);
    py.import("caffe2onnx._errors")?.call_method1("from_library", (error.to_string(), kind, problems, code))
}
