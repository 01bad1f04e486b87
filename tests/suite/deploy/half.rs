//! Graphs that compute in float16.

use crate::support::{Scratch, after_input, array, assert_close, assert_mentions, operators};

/// Two convolutions that multiply by `first` and by 2, with a ReLU and `between` between them, and then a bias.
fn net(first: f32, between: &str) -> Scratch {
    let convolution = |name: &str, bottom: &str| {
        format!(
            "layer {{ name: '{name}' type: 'Convolution' bottom: '{bottom}' top: '{name}'
               convolution_param {{ num_output: 1 kernel_size: 1 bias_term: false }} }}"
        )
    };
    let layers = [
        &convolution("a", "x"),
        "layer { name: 'relu' type: 'ReLU' bottom: 'a' top: 'a' }",
        between,
        &convolution("b", "a"),
        "layer { name: 'shift' type: 'Power' bottom: 'b' top: 'y' power_param { shift: 4096 } }",
    ];
    let weight = |value| [array(&[1, 1, 1, 1], &[value])];
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 1, 1, 2], &layers.join("\n")), &[("a", &weight(first)), ("b", &weight(2.0))]);
    scratch
}

#[test]
fn the_mean_and_the_tail_stay_float32() {
    let scratch = net(0.25, "");
    // Float16 holds neither the input nor the result.
    let x = array(&[1, 1, 1, 2], &[100_001.0, 99_000.0]);
    let results = scratch.results("--half --mean 100000 --no-optimize", &[("x", &x)]);
    assert_close(&results["y"], &array(&[1, 1, 1, 2], &[4096.5, 4096.0]));
    assert_eq!(operators(&scratch.path("net.onnx")), "Sub Cast Conv Relu Conv Cast Add");
}

#[test]
fn lrn_and_weights_out_of_range_stay_float32() {
    let scratch = net(0.25, "layer { name: 'lrn' type: 'LRN' bottom: 'a' top: 'a' }");
    scratch.convert("--half").unwrap();
    assert_mentions(&operators(&scratch.path("net.onnx")), &["Relu Cast LRN Cast Conv"]);

    let scratch = net(1e-7, "");
    assert_mentions(&scratch.convert("--half").unwrap().notes.concat(), &["1 node left float32", ": a"]);
    assert!(operators(&scratch.path("net.onnx")).starts_with("Conv Relu Cast Conv"));
}

#[cfg(feature = "engine")]
#[test]
fn verification_finds_a_blob_that_overflows() {
    let scratch = net(1000.0, "");
    scratch.write("small.npy", crate::support::npy(&array(&[1, 1, 1, 2], &[1.0, 2.0])));
    scratch.write("large.npy", crate::support::npy(&array(&[1, 1, 1, 2], &[1.0, 200.0])));
    scratch.convert("--half").unwrap();
    let status = |feed| scratch.command(&format!("verify @net.prototxt @net.caffemodel @net.onnx --feed @{feed}")).0;
    assert_eq!([status("small.npy"), status("large.npy")], [0, 1]);
}
