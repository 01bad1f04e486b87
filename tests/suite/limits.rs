//! A small file cannot ask for a large amount of memory.

use std::fs;

use crate::support::{Scratch, after_input, assert_mentions, caffemodel, noise, operators};

const RELU: &str = "layer { name: 'a' type: 'ReLU' bottom: 'x' top: 'y' }";

/// A net of one LSTM for each name, over `steps` steps.
fn lstms(names: &[String], steps: usize) -> Scratch {
    let mut layers = format!("input: 'keep' input_shape {{ dim: [{steps}, 1] }}");
    for (index, name) in names.iter().enumerate() {
        let wiring = format!("bottom: 'x' bottom: 'keep' top: 'y{index}'");
        layers += &format!("layer {{ name: '{name}' type: 'LSTM' {wiring} recurrent_param {{ num_output: 1 }} }}");
    }
    let blobs = [noise(&[4, 1]), noise(&[4]), noise(&[4, 1])];
    let weights: Vec<_> = names.iter().map(|name| (name.as_str(), &blobs[..])).collect();
    let scratch = Scratch::new();
    scratch.net(&after_input(&[steps, 1, 1], &layers), &weights);
    scratch
}

#[test]
fn nodes_take_only_the_start_of_a_long_name() {
    let size = |length: usize| lstms(&["é".repeat(length)], 20).convert("").unwrap().bytes;
    // Only the main node has the whole name.
    assert!(size(500) - size(200) < 1000);

    let twins = lstms(&["a", "b"].map(|end| "n".repeat(300) + end), 2);
    assert_eq!(twins.convert("").unwrap().outputs.len(), 2);
    assert_mentions(&operators(&twins.path("net.onnx")), &["Sigmoid"]);
}

#[test]
fn a_caffemodel_with_a_long_name_or_countless_records_is_refused() {
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1], RELU), &[(&"n".repeat(10_000), &[noise(&[1])])]);
    assert_mentions(&scratch.refusal(""), &["net.caffemodel", "10000 bytes is over the limit"]);

    let in_layer = |fields: Vec<u8>| {
        let mut file = caffemodel(&[]);
        prost::encoding::bytes::encode(100, &fields, &mut file);
        file
    };
    let many = |field: &[u8]| field.repeat(2_000_001);
    let long_keys = [b"\x0a\x80\x08".to_vec(), vec![b'n'; 1024], b"\x3a\0".repeat(200_000)].concat();
    for file in [in_layer(long_keys), many(b"\x12\0"), in_layer(many(b"\x3a\0")), in_layer(many(b"\x1a\0"))] {
        fs::write(scratch.path("net.caffemodel"), file).unwrap();
        assert_mentions(&scratch.refusal(""), &["net.caffemodel", "over the limit"]);
    }
}

#[test]
fn a_prototxt_with_a_long_name_or_countless_fields_is_refused() {
    let long = "n".repeat(10_000);
    let scratch = Scratch::new();
    for fields in [
        format!("name: '{long}'"),
        format!("top: '{long}'"),
        format!("{long}: [1, 2]"),
        format!("loss_weight: [{}1]", "1,".repeat(3_000_000)),
        "blobs{}".repeat(3_000_000),
    ] {
        scratch.net(&after_input(&[1], &format!("layer {{ type: 'ReLU' bottom: 'x' {fields} }}")), &[]);
        assert_mentions(&scratch.refusal(""), &["net.prototxt:2", "over the limit"]);
    }
}
