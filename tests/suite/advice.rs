//! Messages that must name the real cause, and give advice that leads to a right model.

use crate::support::{Scratch, after_input, assert_mentions, noise};

fn refusal(layers: &str) -> String {
    Scratch::new().net(&after_input(&[1, 1, 4, 4], layers), &[]).refusal("")
}

fn convolution(name: &str, bottom: &str, fields: &str) -> String {
    let block = format!("convolution_param {{ num_output: 2 bias_term: false {fields} }}");
    format!("layer {{ name: '{name}' type: 'Convolution' bottom: '{bottom}' top: '{name}' {block} }}\n")
}

#[test]
fn only_a_misspelling_gets_a_suggestion() {
    let of_type = |kind| refusal(&format!("layer {{ name: 'l' type: '{kind}' bottom: 'x' top: 'y' }}"));
    for (kind, meant) in [("Relu", "ReLU"), ("Sigmiod", "Sigmoid"), ("inner_product", "InnerProduct")] {
        assert_mentions(&of_type(kind), &[&format!("--alias {kind}={meant}")]);
    }
    for kind in ["Regional", "Resampling", "Correlator", "CReLU", "Pooling4D", "Deconvolutions2"] {
        assert!(!of_type(kind).contains("did you mean"), "{kind}");
    }
    assert_mentions(&refusal(&convolution("c", "x", "kernal_size: 1")), &["did you mean `kernel_size`"]);
    assert!(!refusal(&convolution("c", "x", "kernel_size: 1 pad_q: 1")).contains("did you mean"));
}

#[test]
fn a_template_is_called_one() {
    for placeholder in
        ["$WIDTH$", "$WIDTH", "${N}", "{height}", "{{ size }}", "{}", "%d", "%(size)s", "$#batch#$", "<W>"]
    {
        let layers = convolution("c", "x", &format!("kernel_size: {placeholder}\npad: $PAD # ${{not}}\n"));
        let message = refusal(&layers.replace("name: 'c'", "name: '$c'"));
        assert_mentions(
            &message,
            &["net.prototxt:", &format!("template whose placeholders are not filled in: {placeholder}, $PAD\n")],
        );
    }
    let text =
        "input: 'x' input_dim: 1 input_dim: 1 input_dim: {} input_dim: {}".to_owned() + &convolution("c", "x", "");
    assert_mentions(&Scratch::new().net(&text, &[]).refusal(""), &["template"]);
}

fn two_convolutions(weights: &[(&str, &[caffe2onnx::ndarray::ArrayD<f32>])]) -> Scratch {
    let scratch = Scratch::new();
    let layers = convolution("a", "x", "kernel_size: 3") + &convolution("b", "a", "kernel_size: 1");
    scratch.net(&after_input(&[1, 3, 4, 4], &layers), weights);
    scratch
}

#[test]
fn another_nets_weights_are_called_that() {
    for name in ["a", "conv1"] {
        let message = two_convolutions(&[(name, &[noise(&[5, 3, 3, 3])])]).refusal("");
        assert_mentions(&message, &["net.caffemodel: these are the weights of another net", "0 of the 2 layers"]);
        assert!(!message.contains("--"), "{message}");
    }
    assert!(!two_convolutions(&[("a", &[noise(&[2, 3, 3, 3])])]).refusal("").contains("another net"));
}

#[test]
fn a_wrong_input_shape_is_blamed() {
    let scratch = two_convolutions(&[("a", &[noise(&[2, 3, 3, 3])]), ("b", &[noise(&[2, 2, 1, 1])])]);
    for shape in ["1,4,4,3", "1,3,1,1"] {
        let message = scratch.refusal(&format!("--input-shape {shape}"));
        assert!(message.starts_with(&format!("--input-shape x={shape} does not fit the net")), "{message}");
        assert_mentions(&message, &["layer \"a\"", "[1, 3, 4, 4]"]);
    }
}
