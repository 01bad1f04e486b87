//! The names of inputs and outputs, and what the metadata records.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, after_input, array, assert_close, assert_mentions, npy, onnx};

fn two_layers() -> Scratch {
    let layers = "layer { name: 'a' type: 'ReLU' bottom: 'x' top: 'inner' }
        layer { name: 'b' type: 'Power' bottom: 'inner' top: 'y' power_param { scale: 2 } }";
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 2], layers), &[]);
    scratch
}

fn metadata(scratch: &Scratch) -> BTreeMap<String, String> {
    let model = onnx::decode(&scratch.path("net.onnx"));
    let text = |entry: &prost_reflect::Value, field| {
        entry.as_message().unwrap().get_field_by_name(field).unwrap().as_str().unwrap().to_owned()
    };
    let entries = model.get_field_by_name("metadata_props").unwrap();
    entries.as_list().unwrap().iter().map(|entry| (text(entry, "key"), text(entry, "value"))).collect()
}

#[test]
fn names_can_swap_and_take_that_of_an_inner_blob() {
    let scratch = two_layers();
    let x = array(&[1, 2], &[-1.0, 3.0]);
    let wanted = array(&[1, 2], &[0.0, 6.0]);
    assert_close(&scratch.results("--rename x=y --rename y=x", &[("y", &x)])["x"], &wanted);
    assert_close(&scratch.results("--rename y=inner", &[("x", &x)])["inner"], &wanted);
    assert_eq!(scratch.convert("--rename x=image").unwrap().inputs[0].name, "image");
}

#[test]
fn bad_names_get_a_message() {
    let scratch = two_layers();
    assert_mentions(&scratch.refusal("--rename inner=z"), &["--rename", "inner"]);
    assert_mentions(&scratch.refusal("--rename x=y"), &["two inputs or outputs called \"y\""]);
    assert_mentions(&scratch.refusal("--rename x=a --rename x=b"), &["two different names"]);
    scratch.convert("").unwrap();
    assert_mentions(&scratch.command("rewrite @net.onnx @new.onnx --rename x=").2, &["empty"]);
}

#[cfg(feature = "engine")]
#[test]
fn a_model_is_verified_however_often_it_was_renamed() {
    let scratch = two_layers();
    scratch.convert("--rename x=y --rename y=x --verify").unwrap();
    let (status, _, summary) = scratch.command("rewrite @net.onnx @new.onnx --rename x=inner --verify");
    assert_eq!(status, 0, "{summary}");
    assert_mentions(&summary, &["output inner"]);
    let (status, report, errors) = scratch.command("verify @net.prototxt @net.caffemodel @new.onnx");
    assert_eq!(status, 0, "{report}{errors}");
}

#[cfg(feature = "engine")]
#[test]
fn priors_need_no_feed() {
    let scratch = Scratch::new();
    let layer = "layer { name: 'p' type: 'PriorBox' bottom: ['x', 'x'] top: 'p' prior_box_param { min_size: 1 } }";
    scratch.net(&after_input(&[1, 3, 1, 1], layer), &[]);
    let (status, _, errors) = scratch.command("run @net.prototxt @net.caffemodel --save @p.npz");
    assert_eq!(status, 0, "{errors}");
    let priors = &crate::support::read_npz(&scratch.path("p.npz"))["p"];
    assert_close(priors, &array(&[1, 2, 4], &[0.0, 0.0, 1.0, 1.0, 0.1, 0.1, 0.1, 0.1]));
}

#[test]
fn the_metadata_says_what_was_done_and_what_is_due() {
    let scratch = Scratch::new();
    let net = "layer { name: 'data' type: 'Data' top: 'x'
          transform_param { mean_file: '/home/me/mean.binaryproto' scale: 0.017 crop_size: 2 } }
        layer { name: 'relu' type: 'ReLU' bottom: 'x' top: 'y' }";
    scratch.net(net, &[]).write("means/m.npy", npy(&array(&[3], &[1.0, 2.0, 3.0])));
    let parsed = |key: &str| serde_json::from_str::<Value>(&metadata(&scratch)[key]).unwrap();

    scratch.convert("--input-shape N,3,2,2 --opset 13").unwrap();
    let due = json!({ "mean_file": "mean.binaryproto", "scale": 0.017, "crop_size": 2 });
    assert_eq!(parsed("caffe2onnx.preprocessing"), json!({ "x": { "built_in": [], "due": due } }));
    assert_eq!(parsed("caffe2onnx.options"), json!(["--input-shape=N,3,2,2"]));
    assert_eq!(metadata(&scratch)["caffe2onnx.prototxt"], "net.prototxt");
    assert_eq!(metadata(&scratch)["caffe2onnx.caffemodel"], "net.caffemodel");
    assert_eq!(metadata(&scratch)["caffe2onnx.version"], env!("CARGO_PKG_VERSION"));

    scratch.convert("--no-optimize --mean @means/m.npy --input-shape x=1,3,2,2").unwrap();
    let left = json!({ "built_in": ["--mean=m.npy"], "due": { "scale": 0.017, "crop_size": 2 } });
    assert_eq!(parsed("caffe2onnx.preprocessing")["x"], left);
    assert_eq!(parsed("caffe2onnx.options"), json!(["--input-shape=x=1,3,2,2", "--mean=m.npy", "--no-optimize"]));
}

#[test]
fn neither_the_folder_nor_how_the_model_is_stored_changes_it() {
    let bytes = |words: &str| {
        let scratch = two_layers();
        scratch.convert(words).unwrap();
        fs::read(scratch.path("net.onnx")).unwrap()
    };
    assert_eq!(bytes(""), bytes("--external-data"));
    if cfg!(feature = "engine") {
        assert_eq!(bytes(""), bytes("--verify --tolerance 0.1"));
    }
}
