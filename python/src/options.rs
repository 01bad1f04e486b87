//! Keyword arguments as the library's options.

use caffe2onnx::interface::{Declaration, Form, OPTIONS, Request, Value};
use caffe2onnx::{Interface, LayerFunction, Options};
use numpy::PyReadonlyArrayDyn;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyMapping, PyString};

use crate::errors::raise;
use crate::function::layer_function;

/// The keywords, which Python's `Options` must match.
#[pyfunction]
pub fn keywords() -> Vec<(String, Vec<&'static str>)> {
    let choices = |option: &Declaration| if let Form::Choice(words) = option.form() { words } else { Vec::new() };
    OPTIONS.iter().map(|option| (option.keyword(), choices(option))).collect()
}

pub fn options(keywords: &Bound<PyDict>) -> PyResult<Options> {
    let keywords = keywords.copy()?;
    let functions = take_functions(&keywords)?;
    let options = request(&keywords)?.checked_options(Interface::Python).map_err(raise)?;
    Ok(Options { layer_functions: functions, ..options })
}

/// Leaves only the files in `layer=`, since a request holds nothing that the command could not say.
fn take_functions(keywords: &Bound<PyDict>) -> PyResult<Vec<(String, LayerFunction)>> {
    let Some(option) = keywords.get_item("layer")? else { return Ok(Vec::new()) };
    let parts = keywords.py().import("caffe2onnx._own_layers")?.call_method1("split", (option,))?;
    let (files, functions): (Bound<PyAny>, Vec<(String, Py<PyAny>)>) = parts.extract()?;
    keywords.set_item("layer", files)?;
    Ok(functions.into_iter().map(|(key, function)| (key, layer_function(function))).collect())
}

/// For `verify`, which verifies whether or not a keyword says so.
pub fn options_to_verify(keywords: &Bound<PyDict>) -> PyResult<Options> {
    let keywords = keywords.copy()?;
    keywords.set_item("verify", true)?;
    Ok(Options { verify: false, ..options(&keywords)? })
}

fn request(keywords: &Bound<PyDict>) -> PyResult<Request> {
    let mut request = Request::default();
    for (keyword, object) in keywords {
        let keyword: String = keyword.extract()?;
        let Some(option) = OPTIONS.iter().find(|option| option.keyword() == keyword) else {
            let known: Vec<String> = OPTIONS.iter().map(Declaration::keyword).collect();
            let hint = helper(keywords.py(), "suggestion")?.call1((&keyword, known))?;
            return Err(PyTypeError::new_err(format!("unexpected option '{keyword}'{hint}")));
        };
        if !object.is_none() {
            request.add(option, value(&object, &option.form(), 0)?);
        }
    }
    Ok(request)
}

fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("caffe2onnx._options")?.getattr(name)
}

fn value(object: &Bound<PyAny>, form: &Form, depth: usize) -> PyResult<Value> {
    // No option goes deeper than a mapping of lists, and a list can hold itself.
    if depth > 2 {
        return Err(PyTypeError::new_err("an option's value is nested too deeply"));
    }
    if object.is_instance_of::<PyString>() {
        // Only a file's name can be other than Unicode.
        return object.extract().map(Value::Text).or_else(|_| object.extract().map(Value::Path));
    }
    if object.hasattr("__fspath__")? || object.is_instance_of::<PyBytes>() {
        return Ok(Value::Path(object.py().import("os")?.call_method1("fsdecode", (object,))?.extract()?));
    }
    if *form == Form::Switch || object.is_instance_of::<PyBool>() {
        return Ok(Value::Switch(object.is_truthy()?));
    }
    if let Ok(mapping) = object.cast::<PyMapping>() {
        let mut pairs = Vec::new();
        for key in mapping.keys()? {
            pairs.push((key.extract()?, value(&mapping.get_item(&key)?, form, depth + 1)?));
        }
        return Ok(Value::Map(pairs));
    }
    if *form == Form::Array || (*form == Form::Weights && depth > 0) {
        let array: PyReadonlyArrayDyn<f32> = helper(object.py(), "floats")?.call1((object,))?.extract()?;
        return Ok(Value::Array(array.as_array().to_owned()));
    }
    match object.try_iter() {
        Ok(items) => items.map(|item| value(&item?, form, depth + 1)).collect::<PyResult<_>>().map(Value::List),
        // A number, be it Python's or NumPy's.
        Err(_) => Ok(Value::Text(object.str()?.extract()?)),
    }
}
