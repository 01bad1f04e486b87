//! How a net is read: phases, data and loss layers, weights by name, and unknown fields.

use crate::support::{Scratch, after_input, array, assert_close, assert_mentions, noise, operators};

const DENSE: &str = "layer { name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'y' inner_product_param { num_output: 1 bias_term: false } }";

fn names(tensors: &[caffe2onnx::TensorInfo]) -> Vec<&str> {
    tensors.iter().map(|tensor| tensor.name.as_str()).collect()
}

#[test]
fn a_forks_data_layer_is_an_input_and_its_label_is_dropped() {
    let text = format!(
        "layer {{ name: 'feed' type: 'CPMData' top: 'x' top: 'label' cpm_param {{ stride: 8 }} data_param {{ backend: ROCKS }}
                  transform_param {{ mean_value: [104, 117] scale: 0.5 odd {{ a: 1 }} }} }}
         {DENSE}
         layer {{ name: 'flat' type: 'Mystery' bottom: 'label' top: 'target' }}
         layer {{ name: 'loss' type: 'SmoothL1Loss' bottom: 'target' bottom: 'y' top: 'loss' smooth_l1_loss_param {{ sigma: 3 }} }}
         layer {{ name: 'total' type: 'Power' bottom: 'loss' top: 'total' }}"
    );
    let scratch = Scratch::new();
    assert_mentions(&scratch.net(&text, &[("fc", &[noise(&[1, 2])])]).refusal(""), &["feed", "--input-shape x="]);
    let summary = scratch.convert("--input-shape 1,2").unwrap();
    assert_eq!((names(&summary.inputs), names(&summary.outputs)), (vec!["x"], vec!["y"]));
    assert_mentions(&summary.notes.concat(), &["--mean 104,117 --scale 0.5"]);
}

#[test]
fn phase_stage_and_level_pick_the_layers() {
    let layer =
        |top: &str, rule: &str| format!("layer {{ name: '{top}' type: 'TanH' bottom: 'x' top: '{top}' {rule} }}\n");
    let rules = [
        ("a", ""),
        ("b", "include { phase: TRAIN }"),
        ("c", "include { stage: 'extra' }"),
        ("d", "exclude { max_level: 1 }"),
    ];
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1], &rules.map(|(top, rule)| layer(top, rule)).concat()), &[]);
    for (words, outputs) in [("", "a"), ("--phase TRAIN", "a b"), ("--stage extra", "a c"), ("--level 2", "a d")] {
        assert_eq!(names(&scratch.convert(words).unwrap().outputs).join(" "), outputs);
    }
}

#[test]
fn all_obstacles_are_listed_at_once_unless_the_outputs_avoid_them() {
    let layers = "layer { name: 'a' type: 'TanH' bottom: 'x' top: 'a' }
        layer { name: 'b' type: 'ReLU' bottom: 'a' top: 'b' relu_param { melt: true } }
        layer { name: 'c' type: 'Wobble' bottom: 'b' top: 'c' }
        layer { name: 'd' type: 'Wobble' bottom: 'c' top: 'd' }
        layer { name: 'e' type: 'Relu' bottom: 'd' top: 'e' }";
    let scratch = Scratch::new();
    insta::assert_snapshot!("obstacles", scratch.net(&after_input(&[1], layers), &[]).refusal(""));
    scratch.convert("--outputs a").unwrap();
    scratch.convert("--ignore-field melt --alias Wobble=Sigmoid --alias Relu=ReLU").unwrap();
    assert_eq!(operators(&scratch.path("net.onnx")), "Tanh Relu Sigmoid Sigmoid Relu");
}

#[test]
fn missing_weights_come_from_a_spelt_out_filler_only() {
    let up = |filler: &str| {
        let fields =
            format!("num_output: 1 kernel_size: 4 stride: 2 bias_term: false weight_filler {{ type: '{filler}' }}");
        after_input(
            &[1, 1, 1, 1],
            &format!(
                "layer {{ name: 'up' type: 'Deconvolution' bottom: 'x' top: 'y' convolution_param {{ {fields} }} }}"
            ),
        )
    };
    let scratch = Scratch::new();
    assert_mentions(
        &scratch.net(&up("xavier"), &[("up_2", &[noise(&[1])])]).refusal(""),
        &["no weights", "did you mean \"up_2\""],
    );
    assert_mentions(&scratch.net(&up("bilinear"), &[]).convert("").unwrap().notes[0], &["bilinear filler"]);
    let ramp = [0.25, 0.75, 0.75, 0.25];
    let kernel: Vec<f32> = ramp.iter().flat_map(|row| ramp.map(|column| row * column)).collect();
    assert_close(&scratch.results("", &[("x", &array(&[1, 1, 1, 1], &[1.0]))])["y"], &array(&[1, 1, 4, 4], &kernel));
}

#[test]
fn a_kernel_of_the_right_count_but_another_shape_is_refused() {
    let conv = "layer { name: 'c' type: 'Convolution' bottom: 'x' top: 'y' convolution_param { num_output: 2 kernel_h: 1 kernel_w: 3 bias_term: false } }";
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 1, 4, 4], conv), &[("c", &[noise(&[2, 1, 3, 1])])]);
    assert_mentions(&scratch.refusal(""), &["[2, 1, 1, 3]", "[2, 1, 3, 1]"]);
}

#[test]
fn layers_of_one_name_take_the_stored_ones_in_order() {
    let twice = format!("{DENSE}\n{}", DENSE.replace("'y'", "'z'").replace("'x'", "'y'"));
    let (scratch, one) = (Scratch::new(), |value| [array(&[1, 1], &[value])]);
    scratch.net(&after_input(&[1, 1], &twice), &[("fc", &one(2.0)), ("fc", &one(5.0))]);
    let results = scratch.results("--outputs y,z", &[("x", &one(1.0)[0])]);
    assert_eq!((results["y"][[0, 0]], results["z"][[0, 0]]), (2.0, 10.0));
    assert_mentions(&scratch.net(&after_input(&[1, 1], &twice), &[("fc", &one(2.0))]).refusal(""), &["several layers"]);
}

#[test]
fn names_that_are_not_utf8_stay_apart() {
    let scratch = Scratch::new();
    scratch.net("", &[]).write(
        "net.prototxt",
        b"input: 'x' input_shape { dim: 1 }
          layer { name: 'a' type: 'TanH' bottom: 'x' top: '\xb0\xa1' } layer { name: 'b' type: 'ReLU' bottom: 'x' top: '\xb0\xa2' }",
    );
    assert_eq!(names(&scratch.convert("").unwrap().outputs), [r"\xb0\xa1", r"\xb0\xa2"]);
}

#[test]
fn an_output_that_overwrote_the_input_gets_another_name() {
    let scratch = Scratch::new();
    scratch.net(&after_input(&[2], "layer { name: 'r' type: 'ReLU' bottom: 'x' top: 'x' }"), &[]);
    assert_close(&scratch.results("", &[("x", &array(&[2], &[-1.0, 3.0]))])["x_output"], &array(&[2], &[0.0, 3.0]));
}

#[test]
fn deep_nesting_and_swapped_arguments_are_named() {
    let scratch = Scratch::new();
    assert_mentions(&scratch.net(&"a { ".repeat(100_000), &[]).refusal(""), &["net.prototxt:1", "nested more than 64"]);
    let [prototxt, caffemodel] = crate::support::EXAMPLE;
    for (first, second) in [(caffemodel, prototxt), (prototxt, prototxt)] {
        let error = caffe2onnx::convert(first, second, scratch.path("out"), &Default::default()).unwrap_err();
        assert_mentions(&error.to_string(), &["order of the arguments"]);
    }
}
