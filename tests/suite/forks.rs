//! Forks' layers and variants that have no recorded case, against their formulas.

mod detection;
mod flow;
mod rcnn;
mod recognition;
mod scripted;
mod vendors;
mod volume;

use caffe2onnx::ndarray::{ArrayD, s};

use crate::support::{Scratch, after_input, array, assert_close, assert_mentions, noise};

fn one_layer(shape: &[usize], layer: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.net(&after_input(shape, &format!("layer {{ name: 'l' bottom: 'x' top: 'y' {layer} }}")), &[]);
    scratch
}

/// The boxes of a one-cell map on a 100 × 100 image, in pixels.
fn priors(fields: &str, words: &str) -> ArrayD<f32> {
    let layers = format!(
        "layer {{ name: 'map' type: 'Pooling' bottom: 'x' top: 'map' pooling_param {{ global_pooling: true }} }}
         layer {{ name: 'priors' type: 'PriorBox' bottom: 'map' bottom: 'x' top: 'y' prior_box_param {{ {fields} }} }}"
    );
    let (scratch, x) = (Scratch::new(), noise(&[1, 1, 100, 100]));
    let y = scratch.net(&after_input(x.shape(), &layers), &[]).results(words, &[("x", &x)]).remove("y").unwrap();
    (y.slice(s![0, 0, ..]).to_owned() * 100.0).into_dyn()
}

#[test]
fn prior_sizes_are_truncated_except_by_openvino() {
    assert_close(&priors("min_size: 10.8", ""), &array(&[4], &[45.0, 45.0, 55.0, 55.0]));
    assert_close(&priors("min_size: 10.8", "--dialect openvino"), &array(&[4], &[44.6, 44.6, 55.4, 55.4]));
}

#[test]
fn faceboxes_repeats_its_small_priors() {
    let corners =
        [[-16.0, -16.0], [0.0, -16.0], [-16.0, 0.0], [0.0, 0.0]].map(|[x, y]| [x + 18.5, y + 18.5, x + 81.5, y + 81.5]);
    assert_close(&priors("min_size: 64", "--dialect faceboxes"), &array(&[16], corners.as_flattened()));
}

#[test]
fn opencvs_priors_have_their_own_sizes_and_offsets_and_are_clipped() {
    let fields = "width: [20, 120] height: [10, 30] offset_w: [0.5, 0.25] offset_h: [0.5, 1.0] img_size: 7";
    let corners =
        [[40.0, 45.0, 60.0, 55.0], [15.0, 95.0, 35.0, 100.0], [0.0, 35.0, 100.0, 65.0], [0.0, 85.0, 85.0, 100.0]];
    assert_close(&priors(fields, ""), &array(&[16], corners.as_flattened()));
}

#[test]
fn heds_crop_and_auto_crop_undo_the_padding() {
    let (scratch, x) = (Scratch::new(), noise(&[1, 1, 4, 5]));
    for kind in ["Crop", "AutoCrop"] {
        let layers = format!(
            "layer {{ name: 'c' type: 'Convolution' bottom: 'x' top: 'c' convolution_param {{ num_output: 1 kernel_size: 1 pad: 3 bias_term: false }} }}
             layer {{ name: 'crop' type: '{kind}' bottom: 'c' bottom: 'x' top: 'y' }}"
        );
        scratch.net(&after_input(x.shape(), &layers), &[("c", &[array(&[1, 1, 1, 1], &[1.0])])]);
        assert_eq!(scratch.convert("").unwrap().to_string().contains("HED"), kind == "Crop");
        assert_close(&scratch.results("", &[("x", &x)])["y"], &x);
    }
}

#[test]
fn enets_dropout_divides_at_test_time() {
    let python = |phase| {
        format!(
            r#"type: 'Python' python_param {{ module: 'spatial_dropout' layer: 'SpatialDropoutLayer' param_str: "{{'phase': '{phase}', 'p': '0.2'}}" }}"#
        )
    };
    let x = noise(&[1, 3]);
    assert_close(&one_layer(x.shape(), &python("TEST")).results("", &[("x", &x)])["y"], &(&x / 0.8));
    assert_mentions(&one_layer(x.shape(), &python("TRAIN")).refusal(""), &["random"]);
}

#[test]
fn stochastic_pooling_weights_each_value_by_itself() {
    let x = array(&[1, 1, 2, 3], &[1.0, 2.0, 0.0, 3.0, 4.0, 0.0]);
    let scratch = one_layer(x.shape(), "type: 'Pooling' pooling_param { pool: STOCHASTIC kernel_size: 2 stride: 2 }");
    assert_close(&scratch.results("", &[("x", &x)])["y"], &array(&[1, 1, 1, 2], &[30.0 / 10.0, 0.0]));
}

#[test]
fn what_cannot_be_exact_is_refused_by_name() {
    let eta = "type: 'DetectionOutput' bottom: 'x' bottom: 'x' detection_output_param { num_classes: 2 nms_param { eta: 0.9 } }";
    assert_mentions(&one_layer(&[1, 4], eta).refusal(""), &["`eta`"]);
    assert_mentions(
        &one_layer(&[1], "type: 'Dropout' dropout_param { sample_weights_test: true }").refusal(""),
        &["sample_weights_test"],
    );
    assert_mentions(&one_layer(&[1], "type: 'Dropout'").refusal("--phase train"), &["random"]);
}

/// Runs a proposal layer on one cell of a 200 × 200 image, with the first anchor scoring best.
fn propose(layer: &str, deltas: &[f32], anchors: usize, words: &str) -> ArrayD<f32> {
    let scores: Vec<f32> = (0..2 * anchors).map(|at| 1.0 / (1 + at) as f32).collect();
    let inputs = [
        ("s", &array(&[1, 2 * anchors, 1, 1], &scores)),
        ("d", &array(&[1, deltas.len(), 1, 1], deltas)),
        ("i", &array(&[1, 4], &[200.0, 200.0, 1.0, 1.0])),
    ];
    let declared: String = inputs
        .iter()
        .map(|(name, array)| format!("input: '{name}' input_shape {{ dim: {:?} }}\n", array.shape()))
        .collect();
    let text = format!("{declared} layer {{ name: 'p' bottom: 's' bottom: 'd' bottom: 'i' top: 'y' {layer} }}");
    Scratch::new().net(&text, &[]).results(words, &inputs).remove("y").unwrap()
}

#[test]
fn the_python_proposal_layer_takes_its_limits_from_the_options() {
    let layer = r#"type: 'Python' python_param { module: 'rpn.proposal_layer' layer: 'ProposalLayer' param_str: "feat_stride: 16\nratios: [1]\nscales:\n- 1\n- 4" }"#;
    let (small, large) = ([0.0, 0.0, 0.0, 16.0, 16.0], [0.0, 0.0, 0.0, 40.0, 40.0]);
    assert_close(&propose(layer, &[0.0; 8], 2, ""), &array(&[2, 5], &[small, large].concat()));
    assert_close(&propose(layer, &[0.0; 8], 2, "--proposal-min-size 20"), &array(&[1, 5], &large));
    for words in ["--proposal-post-nms 1", "--proposal-pre-nms 1", "--proposal-nms-threshold 0.1"] {
        assert_close(&propose(layer, &[0.0; 8], 2, words), &array(&[1, 5], &small));
    }
}

#[test]
fn happynears_scales_are_pixels() {
    let layer = "type: 'Proposal' proposal_param { ratio: 1 scale: 128 }";
    assert_close(&propose(layer, &[0.0; 4], 1, ""), &array(&[1, 5], &[0.0, 0.0, 0.0, 72.0, 72.0]));
}

#[test]
fn ctpns_anchors_move_only_vertically() {
    let layer = r#"type: 'Python' python_param { module: 'layers.text_proposal_layer' layer: 'ProposalLayer' param_str: "'feat_stride': 16" }"#;
    let deltas = [[2.0, 2f32.ln()]; 10];
    // The first anchor spans rows 2 to 12: its middle moves from 7 by 2 × 11, and its height doubles to 22.
    let first = propose(layer, deltas.as_flattened(), 10, "").slice_move(s![0, ..]).into_dyn();
    assert_close(&first, &array(&[4], &[0.0, 18.0, 15.0, 40.0]));
}

#[test]
fn a_flag_of_zero_restarts_ctpns_lstm() {
    let weights = [noise(&[8, 3]), noise(&[8, 2]), noise(&[8])];
    let (x, scratch) = (noise(&[4, 1, 3]), Scratch::new());
    let lstm =
        |more| format!("layer {{ name: 'l' type: 'Lstm' bottom: 'x' {more} top: 'y' lstm_param {{ num_output: 2 }} }}");
    scratch.net(&after_input(&[2, 1, 3], &lstm("")), &[("l", &weights)]);
    let second_half = scratch.results("", &[("x", &x.slice(s![2.., .., ..]).to_owned().into_dyn())]);
    scratch.net(
        &after_input(x.shape(), &format!("input: 'f' input_shape {{ dim: [4, 1] }} {}", lstm("bottom: 'f'"))),
        &[("l", &weights)],
    );
    let whole = scratch.results("", &[("x", &x), ("f", &array(&[4, 1], &[0.0, 1.0, 0.0, 1.0]))]);
    assert_close(&whole["y"].slice(s![2.., .., ..]).to_owned().into_dyn(), &second_half["y"]);
}
