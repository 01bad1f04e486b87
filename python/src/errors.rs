//! The library's errors as the exceptions of `caffe2onnx._errors`.

use std::io;

use caffe2onnx::{Error, Interface, Problem};
use pyo3::prelude::*;

pub fn raise(error: Error) -> PyErr {
    let error = Interface::Python.spell_error(error);
    Python::attach(|py| exception(py, &error).map_or_else(|failure| failure, PyErr::from_value))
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
