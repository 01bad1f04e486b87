//! What a deployer asks for: detectors without suppression here, and the rest in the modules.

mod half;
mod names;

use caffe2onnx::ndarray::ArrayD;

use crate::support::{Scratch, after_input, array, assert_close, assert_mentions, operators};

/// Two priors and two classes.
fn ssd(more_bottoms: &str, fields: &str, after: &str) -> Scratch {
    let scratch = Scratch::new();
    let net = format!(
        "input: 'loc' input_shape {{ dim: [1, 8] }} input: 'conf' input_shape {{ dim: [1, 4] }}
         input: 'priors' input_shape {{ dim: [1, 2, 8] }} input: 'arm' input_shape {{ dim: [1, 4] }}
         layer {{ name: 'detect' type: 'DetectionOutput' bottom: ['loc', 'conf', 'priors'] {more_bottoms} top: 'out'
           detection_output_param {{ num_classes: 2 code_type: CENTER_SIZE confidence_threshold: 0.25 keep_top_k: 5
             nms_param {{ nms_threshold: 0.45 top_k: 7 }} {fields} }} }} {after}"
    );
    scratch.net(&net, &[]);
    scratch
}

fn ssd_results(scratch: &Scratch) -> crate::support::Arrays {
    let loc = array(&[1, 8], &[0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 2.0 * 2f32.ln()]);
    let conf = array(&[1, 4], &[0.9, 0.1, 0.3, 0.7]);
    let priors = array(&[1, 2, 8], &[[0.1, 0.1, 0.3, 0.3, 0.4, 0.4, 0.6, 0.6], [0.5; 8]].concat());
    let arm = array(&[1, 4], &[0.5, 0.5, 0.5, 0.5f32.next_down()]);
    scratch.results("--no-nms", &[("loc", &loc), ("conf", &conf), ("priors", &priors), ("arm", &arm)])
}

#[test]
fn ssd_ends_at_its_boxes_and_scores() {
    let scratch = ssd("", "", "");
    let results = ssd_results(&scratch);
    assert_close(&results["out_boxes"], &array(&[1, 2, 4], &[0.1, 0.1, 0.3, 0.3, 0.5, 0.3, 0.7, 0.7]));
    assert_close(&results["out_scores"], &array(&[1, 2, 2], &[0.9, 0.1, 0.3, 0.7]));
    let notes = scratch.convert("--no-nms --dynamic").unwrap().notes.concat();
    assert_mentions(&notes, &["but 0", "best 7", "over 0.25", "over 0.45", "best 5"]);
}

#[test]
fn refinedet_rules_priors_out_without_a_comparison() {
    let scratch = ssd("bottom: 'arm'", "objectness_score: 0.5", "");
    assert_close(&ssd_results(&scratch)["out_scores"], &array(&[1, 2, 2], &[0.9, 0.1, 1.0, 0.0]));
    let operators = operators(&scratch.path("net.onnx"));
    assert!(["Less", "Where", "Cast", "TopK"].iter().all(|op| !operators.contains(op)), "{operators}");
}

#[test]
fn yolo_ends_at_its_boxes_and_scores() {
    let scratch = Scratch::new();
    let head = "layer { name: 'yolo' type: 'Yolov3DetectionOutput' bottom: 'x' top: 'out'
        yolov3_detection_output_param { num_classes: 1 num_box: 1 mask_group_num: 1 mask: 0 biases: [8, 16]
          anchors_scale: 32 confidence_threshold: 0.3 nms_threshold: 0.4 } }";
    let results = scratch
        .net(&after_input(&[1, 6, 1, 1], head), &[])
        .results("--no-nms", &[("x", &ArrayD::zeros(vec![1, 6, 1, 1]))]);
    assert_close(&results["out_boxes"], &array(&[1, 1, 4], &[0.375, 0.25, 0.625, 0.75]));
    assert_close(&results["out_scores"], &array(&[1, 1, 1], &[0.25]));
    assert_mentions(&scratch.convert("--no-nms").unwrap().notes.concat(), &["over 0.3", "0.4 or more"]);
}

#[test]
fn rows_that_the_net_goes_on_with_cannot_be_left_out() {
    let scratch = ssd("", "", "layer { name: 'after' type: 'ReLU' bottom: 'out' top: 'y' }");
    assert_mentions(&scratch.refusal("--no-nms"), &["detect", "\"after\" reads its rows"]);
    assert_eq!(scratch.convert("--no-nms --outputs out").unwrap().outputs.len(), 2);
}

#[cfg(feature = "engine")]
#[test]
fn boxes_and_scores_are_verified() {
    let scratch = ssd("", "", "");
    let verification = scratch.convert("--no-nms --verify").unwrap().verification.unwrap();
    assert_mentions(&format!("{verification:?}"), &["out_boxes", "out_scores"]);
    assert!(verification.not_compared.is_empty());
    assert_eq!(scratch.command("verify @net.prototxt @net.caffemodel @net.onnx").0, 0);
}
