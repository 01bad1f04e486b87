//! Graphs that a function makes for a layer, and graphs with local functions.

use std::error::Error as _;
use std::sync::{Arc, Mutex};

use caffe2onnx::{Extent, FieldValue, LayerFunction, LayerGraph, Net, Options, OwnLayer};

use crate::support::{Scratch, after_input, array, arrays, assert_close, assert_mentions, execute, onnx, options};

const LAYER: &str = "layer { name: 'mine' type: 'Mine' bottom: 'x' top: 'y' my_param { size: 4 size: 5 eps: 0.5 } }";
const PRODUCT: &str = "in x N 2\n in w 2\n out y N 2\n y = Mul x w";

type Calls = Arc<Mutex<Vec<OwnLayer>>>;

fn net() -> Scratch {
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 2], LAYER), &[("mine", &[array(&[2], &[10.0, 100.0])])]);
    scratch
}

/// Options whose function gives the graph of `lines`, and a record of its calls.
fn with_function(words: &str, lines: fn(&OwnLayer) -> String) -> (Options, Calls) {
    let calls = Calls::default();
    let record = calls.clone();
    let function = LayerFunction::new(move |layer| {
        record.lock().unwrap().push(layer.clone());
        Ok(LayerGraph::Bytes(onnx::model(18, &lines(layer))))
    });
    let base = options(words.split_whitespace().map(String::from));
    (Options { layer_functions: vec![("Mine".into(), function)], ..base }, calls)
}

fn convert(scratch: &Scratch, options: &Options) -> caffe2onnx::Result<caffe2onnx::Summary> {
    caffe2onnx::convert(scratch.path("net.prototxt"), scratch.path("net.caffemodel"), scratch.path("net.onnx"), options)
}

fn open(scratch: &Scratch, options: Options) -> caffe2onnx::Result<Net> {
    Net::open_with(scratch.path("net.prototxt"), scratch.path("net.caffemodel"), options)
}

/// Holds the layer's first weight as a constant.
fn built_in(layer: &OwnLayer) -> String {
    format!("in x N 2\n out y N 2\n float w {}\n y = Mul x w", layer.weight(0).unwrap()[0])
}

#[test]
fn options_with_functions_can_be_shared() {
    fn require<T: Clone + std::fmt::Debug + Send + Sync>(_: T) {}
    require(Options::default());
}

#[test]
fn the_function_is_told_about_the_layer_once() {
    let scratch = net();
    let (options, calls) = with_function("--input-shape B,2", |_| PRODUCT.into());
    convert(&scratch, &options).unwrap();
    let x = array(&[2, 2], &[1.0, 2.0, 3.0, 4.0]);
    let results = execute(&scratch.path("net.onnx"), &arrays(&[("x", &x)]));
    assert_close(&results["y"], &array(&[2, 2], &[10.0, 200.0, 30.0, 400.0]));

    let calls = calls.lock().unwrap();
    let [layer] = &calls[..] else { panic!("{} calls", calls.len()) };
    assert_eq!([&layer.name, &layer.kind], ["mine", "Mine"]);
    assert_eq!(layer.bottoms, [("x".to_owned(), vec![Extent::Dynamic("B".into()), Extent::Fixed(2)])]);
    assert_eq!(layer.parameters.all("my_param.size"), [&FieldValue::Integer(4), &FieldValue::Integer(5)]);
    assert_eq!(layer.parameters.number("my_param.eps"), Some(0.5));
    assert_eq!(layer.weight_shapes, [[2]]);
}

#[test]
fn an_edited_weight_calls_the_function_again_only_if_it_was_read() {
    let x = array(&[1, 2], &[1.0, 1.0]);
    for (lines, wanted_calls) in [(built_in as fn(&OwnLayer) -> String, 2), (|_| PRODUCT.into(), 1)] {
        let scratch = net();
        let (options, calls) = with_function("", lines);
        let mut net = open(&scratch, options).unwrap();
        assert_eq!(net.forward(&[("x", x.view())], &[]).unwrap()[0].1[[0, 0]], 10.0);
        net.set_weight("mine", 0, array(&[2], &[7.0, 8.0])).unwrap();
        assert_eq!(net.forward(&[("x", x.view())], &[]).unwrap()[0].1[[0, 0]], 7.0);
        assert_eq!(calls.lock().unwrap().len(), wanted_calls);
    }
}

#[test]
fn weights_that_are_neither_read_nor_taken_are_an_error() {
    let (options, _) = with_function("", |_| "in x N 2\n out y N 2\n y = Relu x".into());
    assert_mentions(&convert(&net(), &options).unwrap_err().to_string(), &["1 input", "1 bottom and 1 weight"]);
}

#[test]
fn a_failure_of_the_function_is_the_source_of_an_error_that_names_the_layer() {
    let failing = LayerFunction::new(|_| Err(std::fmt::Error.into()));
    let options = Options { layer_functions: vec![("*".into(), failing)], ..Options::default() };
    let scratch = net();
    for error in [convert(&scratch, &options).unwrap_err(), open(&scratch, options).err().unwrap()] {
        assert_mentions(&error.to_string(), &["net.prototxt:2", "layer \"mine\"", "its function failed"]);
        assert!(error.source().unwrap().is::<std::fmt::Error>());
    }
}

#[test]
fn a_function_may_write_every_graph_to_one_file() {
    const COUNT: usize = 300_000;
    let scratch = Scratch::new();
    let layer = |name: &str| format!("layer {{ name: '{name}' type: 'Mine' bottom: 'x' top: 'x{name}' }}");
    scratch.net(&after_input(&[1], &[layer("1"), layer("2")].concat()), &[]);
    let path = scratch.path("own.onnx");
    let function = LayerFunction::new(move |layer| {
        // Large enough to be left on disk when it is read.
        let values = vec![&*layer.name; COUNT].join(",");
        let weight = format!("raw initializer {{ name: 'w' data_type: 1 dims: {COUNT} float_data: [{values}] }}");
        std::fs::write(&path, onnx::model(13, &format!("in x 1\n out y {COUNT}\n {weight}\n y = Add x w")))?;
        Ok(LayerGraph::File(path.clone()))
    });
    convert(&scratch, &Options { layer_functions: vec![("Mine".into(), function)], ..Options::default() }).unwrap();
    let results = execute(&scratch.path("net.onnx"), &arrays(&[("x", &array(&[1], &[0.0]))]));
    assert_eq!([results["x1"][COUNT - 1], results["x2"][COUNT - 1]], [1.0, 2.0]);
}

fn with_functions(calls: &str, functions: &str) -> Scratch {
    let scratch = net();
    let graph = onnx::graph(&format!("in x N 2\n in w 2\n out y N 2\n {calls}"));
    let imports = "opset_import { version: 18 } opset_import { domain: 'own' version: 1 }";
    scratch.write("own.onnx", onnx::from_text(&format!("ir_version: 9 {imports} graph {{ {graph} }} {functions}")));
    scratch
}

#[test]
fn local_functions_are_expanded_with_their_attributes() {
    let leaky = "functions { name: 'Leaky' domain: 'own' input: 'x' output: 'y' opset_import { version: 18 }
        attribute_proto { name: 'slope' type: FLOAT f: 0.5 }
        node { op_type: 'LeakyRelu' input: 'x' output: 'y' attribute { name: 'alpha' type: FLOAT ref_attr_name: 'slope' } } }";
    let twice = "functions { name: 'Twice' domain: 'own' input: 'y' output: 'x' attribute: 'first'
        node { op_type: 'Leaky' domain: 'own' input: 'y' output: 'w' attribute { name: 'slope' type: FLOAT ref_attr_name: 'first' } }
        node { op_type: 'Leaky' domain: 'own' input: 'w' output: 'x' } }";
    let calls = "raw node { op_type: 'Twice' domain: 'own' input: 'x' output: 't' attribute { name: 'first' type: FLOAT f: 0.25 } }
        y = Mul t w";
    let scratch = with_functions(calls, &[leaky, twice].concat());
    let results = scratch.results("--layer Mine=@own.onnx", &[("x", &array(&[1, 2], &[-8.0, 2.0]))]);
    assert_close(&results["y"], &array(&[1, 2], &[-10.0, 200.0]));
}

#[test]
fn functions_that_never_end_or_disagree_on_the_opset_are_refused() {
    let call = "node { op_type: 'F' domain: 'own' input: 'x' output: 'y' }";
    let refusal = |body: &str| {
        let function = format!("functions {{ name: 'F' domain: 'own' input: 'x' output: 'y' {body} }}");
        with_functions(&format!("raw {call}"), &function).refusal("--layer Mine=@own.onnx")
    };
    assert_mentions(&refusal(call), &["own.onnx", "nested more than 32 deep"]);
    let old = "opset_import { version: 11 } node { op_type: 'Softmax' input: 'x' output: 'y' }";
    assert_mentions(&refusal(old), &["Softmax of opset 11", "one opset"]);
}
