//! The embedded engine: what it fuses, what it keeps between passes, and how it fails.

use std::fmt::Write;

use caffe2onnx::Net;
use caffe2onnx::ndarray::ArrayD;

use crate::support::{Scratch, after_input, array, assert_close, assert_mentions, noise, onnx};

const CHANNELS: usize = 20;

/// Every stage that can follow a convolution, then a chain that has no convolution before it.
const BLOCK: &str = "
    layer { name: 'conv' type: 'Convolution' bottom: 'x' top: 'conv'
            convolution_param { num_output: 20 kernel_size: 3 pad: 1 } }
    layer { name: 'norm' type: 'BatchNorm' bottom: 'conv' top: 'norm' }
    layer { name: 'scale' type: 'Scale' bottom: 'norm' top: 'scale' scale_param { bias_term: true } }
    layer { name: 'sum' type: 'Eltwise' bottom: 'x' bottom: 'scale' top: 'sum' }
    layer { name: 'prelu' type: 'PReLU' bottom: 'sum' top: 'prelu' }
    layer { name: 'relu' type: 'ReLU6' bottom: 'prelu' top: 'relu' relu6_param { negative_slope: 0.5 } }
    layer { name: 'late' type: 'Scale' bottom: 'relu' top: 'late' }
    layer { name: 'out' type: 'ReLU' bottom: 'late' top: 'out' }";

fn block_with(filters: ArrayD<f32>) -> Scratch {
    let scratch = Scratch::new();
    let vector = |offset: f32| noise(&[CHANNELS]) + offset;
    let weights: [(&str, &[ArrayD<f32>]); 5] = [
        ("conv", &[filters, vector(0.1)]),
        ("norm", &[vector(0.2), vector(3.0), array(&[1], &[2.0])]),
        ("scale", &[vector(0.3), vector(-0.4)]),
        ("prelu", &[vector(0.5)]),
        ("late", &[vector(-0.6)]),
    ];
    scratch.net(&after_input(&[1, CHANNELS, 4, 4], BLOCK), &weights);
    scratch
}

fn filters() -> ArrayD<f32> {
    noise(&[CHANNELS, CHANNELS, 3, 3])
}

fn open(scratch: &Scratch) -> Net {
    Net::open(scratch.path("net.prototxt"), scratch.path("net.caffemodel")).unwrap()
}

/// Compares a pass with the converted file as tract alone runs it.
#[track_caller]
fn assert_runs_as_converted(net: &Net, scratch: &Scratch, size: usize, blobs: &[&str]) {
    let x = noise(&[2, CHANNELS, size, 5]);
    let words = format!("--input-shape 2,{CHANNELS},{size},5 --outputs {}", blobs.join(","));
    let wanted = scratch.results(&words, &[("x", &x)]);
    for (name, got) in net.forward(&[("x", x.view())], blobs).unwrap() {
        assert_close(&got, &wanted[&name]);
    }
}

#[test]
fn a_chain_gives_the_same_wherever_a_blob_cuts_it() {
    let scratch = block_with(filters());
    let net = open(&scratch);
    for (size, blob) in (1..).zip(["out", "conv", "norm", "scale", "sum", "prelu", "relu", "late"]) {
        assert_runs_as_converted(&net, &scratch, size, &[blob, "out"]);
    }
}

#[test]
fn an_edit_reaches_every_size_that_has_been_run() {
    let scratch = block_with(filters());
    let mut net = open(&scratch);
    for factor in [1.0, -2.0, 0.5] {
        net.set_weight("conv", 0, filters() * factor).unwrap();
        let edited = block_with(filters() * factor);
        assert_runs_as_converted(&net, &edited, 3, &["out"]);
        assert_runs_as_converted(&net, &edited, 7, &["out"]);
    }
}

#[test]
fn threads_share_a_net_at_more_sizes_than_it_keeps() {
    let scratch = block_with(filters());
    let shared = open(&scratch);
    let run = |net: &Net, size: usize| net.forward(&[("x", noise(&[1, CHANNELS, size, 30]).view())], &[]).unwrap();
    let wanted: Vec<_> = (1..40).map(|size| run(&open(&scratch), size)).collect();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert!((1..40).map(|size| run(&shared, size)).eq(wanted.iter().cloned())));
        }
    });
}

#[test]
fn a_thousand_residual_blocks_run() {
    let mut layers = String::from("layer { name: 'start' type: 'Split' bottom: 'x' top: 'sum0' }");
    for block in 0..1000 {
        let next = block + 1;
        _ = write!(
            layers,
            "layer {{ name: 'one{block}' type: 'Power' bottom: 'sum{block}' top: 'one{block}'
                      power_param {{ power: 0 }} }}
             layer {{ name: 'sum{next}' type: 'Eltwise' bottom: 'sum{block}' bottom: 'one{block}' top: 'sum{next}' }}"
        );
    }
    let scratch = Scratch::new();
    scratch.net(&after_input(&[2], &layers), &[("unused", &[noise(&[1])])]);
    let blobs = open(&scratch).forward(&[("x", array(&[2], &[0.5, -1.0]).view())], &[]).unwrap();
    assert_close(&blobs[0].1, &array(&[2], &[1000.5, 999.0]));
}

#[test]
fn a_panic_of_the_library_is_an_error_that_names_the_node() {
    let scratch = Scratch::new();
    let division_by_zero = "in x 3
        out y 3
        ints zero 0
        whole = Cast x : to=7
        quotient = Div whole zero
        y = Cast quotient : to=1";
    scratch.write("in.onnx", onnx::model(13, division_by_zero));
    let (status, output, messages) = scratch.command("rewrite @in.onnx @out.onnx --verify");
    let text = output + &messages;
    assert_eq!(status, 1, "{text}");
    assert_mentions(&text, &["cannot run", "Div", "quotient"]);
    for raw in ["panicked", "attempt to", ".rs:", "RUST_BACKTRACE"] {
        assert!(!text.contains(raw), "{text}");
    }
}
