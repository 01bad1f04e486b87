//! Vendors' fields and number formats. The expected values are worked out from each fork's formula.

use caffe2onnx::ndarray::ArrayD;

use crate::support::*;

fn row(values: &[f32]) -> ArrayD<f32> {
    array(&[1, 1, 1, values.len()], values)
}

fn net(x: &ArrayD<f32>, layer: &str, blobs: &[ArrayD<f32>]) -> Scratch {
    let scratch = Scratch::new();
    let text = after_input(x.shape(), &format!("layer {{ name: 'l' bottom: 'x' top: 'y' {layer} }}"));
    scratch.net(&text, &[("l", blobs)]);
    scratch
}

/// The values of a net of one layer.
fn values(x: &ArrayD<f32>, layer: &str, blobs: &[ArrayD<f32>]) -> Vec<f32> {
    net(x, layer, blobs).results("", &[("x", x)])["y"].iter().copied().collect()
}

/// A convolution along a row, by the filter 1, 10, 100.
fn digits(x: &[f32], fields: &str) -> Vec<f32> {
    let layer = format!(
        "type: 'Convolution' convolution_param {{ num_output: 1 kernel_h: 1 kernel_w: 3 bias_term: false {fields} }}"
    );
    values(&row(x), &layer, &[row(&[1.0, 10.0, 100.0])])
}

#[test]
fn convolutions_take_each_forks_padding_and_dilation() {
    let x = [1.0, 2.0, 3.0, 4.0, 5.0];
    assert_eq!(digits(&x, "dilation_h: 1 dilation_w: 2"), [531.0]);
    assert_eq!(digits(&x, "stride: 2 pad: 3 tf_pad: VALID"), [321.0, 543.0]);
    assert_eq!(digits(&x, "stride: 2 tf_pad: SAME"), [210.0, 432.0, 54.0]);
    assert_eq!(digits(&x[..4], "stride: 2 tf_pad: SAME"), [321.0, 43.0]);
    assert_eq!(digits(&x, "stride: 2 dilation: 2 tf_pad: SAME"), [310.0, 531.0, 53.0]);
    assert_eq!(digits(&x, "stride: 2 dilation: 2 pad_type: 1"), [420.0, 42.0, 4.0]);
    assert_eq!(digits(&[1.0, 1.0, 1.0, -1.0], "relu: true negative_slope: 0.5"), [111.0, -44.5]);
}

#[test]
fn synopsys_relu_caps_and_then_floors() {
    let x = row(&[-8.0, -1.0, 3.0, 9.0]);
    let layer = "type: 'ReLU' relu_param { negative_slope: 0.5 relu6: true maximum: 7 minimum: -2 input_scale: 1 }";
    assert_eq!(values(&x, layer, &[]), [-2.0, -0.5, 3.0, 6.0]);

    let text = after_input(
        x.shape(),
        "input: 'cap' input_shape { dim: 2 }
        layer { name: 'l' type: 'ReLU' bottom: 'x' bottom: 'cap' top: 'y' relu_param { maximum: 1 } }",
    );
    for (cap, wanted) in [(4.0, [0.0, 0.0, 3.0, 4.0]), (0.0, [0.0, 0.0, 3.0, 9.0])] {
        let got = Scratch::new().net(&text, &[]).results("", &[("x", &x), ("cap", &array(&[2], &[cap, 2.0]))]);
        assert_eq!(got["y"], row(&wanted));
    }
}

#[test]
fn integer_arithmetic_and_random_rounding_are_refused() {
    let x = row(&[1.0]);
    let scaled = net(&x, "type: 'ReLU' relu_param { output_scale: 0.5 }", &[]);
    assert_mentions(&scaled.refusal(""), &["output_scale", "integer"]);
    let random = net(&x, &ristretto("rounding_scheme: STOCHASTIC"), &[row(&[1.0])]);
    assert_mentions(&random.refusal(""), &["rounding_scheme", "random"]);
}

/// A convolution by one weight.
fn ristretto(fields: &str) -> String {
    format!(
        "type: 'ConvolutionRistretto' convolution_param {{ num_output: 1 kernel_size: 1 bias_term: false }}
        quantization_param {{ {fields} }}"
    )
}

#[test]
fn a_minifloat_rounds_to_even_underflows_and_saturates() {
    // Exponents run from -3 to 4, in steps of a quarter.
    let x = [0.0, 0.124, 0.125, -0.99, 1.0, 1.125, 1.375, -1.9, 2.3, 3.7, 31.0, 32.0, -1000.0];
    let once = [0.0, 0.0, 0.125, -1.0, 1.0, 1.0, 1.5, -2.0, 2.5, 3.5, 32.0, 28.0, -28.0];
    let twice = once.map(|value: f32| value.min(28.0));
    let format = "precision: MINIFLOAT mant_bits: 2 exp_bits: 3";
    assert_eq!(values(&row(&x), &ristretto(format), &[row(&[1.1])]), twice);

    let layer = format!(
        "type: 'FcRistretto' inner_product_param {{ num_output: 13 bias_term: false }} quantization_param {{ {format} }}"
    );
    assert_eq!(values(&row(&[1.0]), &layer, &[array(&[13, 1], &x)]), twice);
    assert_eq!(values(&row(&x), &ristretto("precision: MINIFLOAT"), &[row(&[1.0])]), x);
}

#[test]
fn weights_become_powers_of_two_and_the_bias_stays() {
    let layer = "type: 'FcRistretto' inner_product_param { num_output: 4 }
        quantization_param { precision: INTEGER_POWER_OF_2_WEIGHTS exp_min: -4 fl_params: 0 }";
    let blobs = [array(&[4, 1], &[0.0, -0.17, 0.18, 3.0]), array(&[4], &[0.375; 4])];
    assert_eq!(values(&row(&[1.0]), layer, &blobs), [0.4375, 0.25, 0.625, 0.875]);
}

#[test]
fn ristretto_leaves_its_bottom_rounded_for_later_readers_only() {
    let layers = format!(
        "layer {{ name: 'before' type: 'AbsVal' bottom: 'x' top: 'before' }}
        layer {{ name: 'l' bottom: 'x' top: 'y' {} }}
        layer {{ name: 'after' type: 'AbsVal' bottom: 'x' top: 'after' }}",
        ristretto("bw_layer_in: 3 fl_layer_in: -1")
    );
    let x = row(&[0.9, 3.0, 5.0, 20.0]);
    let scratch = Scratch::new();
    scratch.net(&after_input(x.shape(), &layers), &[("l", &[row(&[1.0])])]);
    for options in ["", "--outputs before,after"] {
        let got = scratch.results(options, &[("x", &x)]);
        assert_eq!(got["before"], x);
        assert_eq!(got["after"], row(&[0.0, 4.0, 4.0, 6.0]));
    }
}

#[test]
fn a_neuron_that_follows_the_data_truncates() {
    let x = row(&[-0.9, 0.7, 100.3]);
    let layer = "type: 'FixedNeuron' fixed_param { bit_width: 4 follow_data_layer: true }";
    assert_eq!(values(&x, layer, &[array(&[1], &[1.5])]), [-0.5, 0.5, 100.0]);
    assert_eq!(values(&x, "type: 'FixedNeuron' fixed_param { enable: false }", &[]), [-0.9, 0.7, 100.3]);
}

#[test]
fn xilinx_finds_a_position_for_each_weight() {
    // With three bits nothing overflows at position 1. Position 2 cuts the largest value, but serves the rest better.
    let blobs = [array(&[4, 1], &[0.9, 0.25, -0.25, 0.3]), array(&[4], &[6.0, 0.0, 0.0, 1.0])];
    let layer = |method| {
        format!(
            "type: 'InnerProductFixed' inner_product_param {{ num_output: 4 }}
            fixed_param {{ bit_width: 3 fixed_method: {method} }}"
        )
    };
    assert_eq!(values(&row(&[1.0]), &layer("OVER_FLOW"), &blobs), [7.0, 0.5, -0.5, 2.5]);
    assert_eq!(values(&row(&[1.0]), &layer("DIFF_S"), &blobs), [6.75, 0.25, -0.25, 2.25]);
}
