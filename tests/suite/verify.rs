//! What verification must not pass, and what it must not fail.

use std::io::Cursor;

use caffe2onnx::ndarray::ArrayD;
use caffe2onnx::{Options, Verification};

use crate::support::{EXAMPLE, Scratch, after_input, array, assert_mentions, noise, npy, onnx};

const VERIFY: &str = "verify @net.prototxt @net.caffemodel @net.onnx";
const PRODUCT: &str = "layer { name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'fc'
    inner_product_param { num_output: 2 bias_term: false } }";

/// Runs the command, checks its status, and gives all that it printed.
#[track_caller]
fn report(scratch: &Scratch, command: &str, status: i32) -> String {
    let (got, output, messages) = scratch.command(command);
    assert_eq!(got, status, "{output}{messages}");
    output + &messages
}

fn against(scratch: &Scratch, expected: &[(&str, &ArrayD<f32>)]) -> caffe2onnx::Result<Verification> {
    let expected = expected.iter().map(|(name, array)| (name.to_string(), (*array).clone())).collect();
    let [prototxt, caffemodel, file] = ["net.prototxt", "net.caffemodel", "net.onnx"].map(|name| scratch.path(name));
    caffe2onnx::verify_against(prototxt, caffemodel, file, &Options::default(), expected, &[])
}

#[test]
fn an_output_without_a_number_fails() {
    let scratch = Scratch::new();
    for value in [f32::NAN, f32::INFINITY] {
        scratch.net(&after_input(&[1, 1], PRODUCT), &[("fc", &[array(&[2, 1], &[value, value])])]);
        scratch.convert("").unwrap();
        assert_mentions(&report(&scratch, VERIFY, 1), &["FAILED", "fc: all NaN or infinite"]);
        assert_mentions(&scratch.refusal("--verify"), &["all NaN", "nothing was written"]);
    }
    scratch.net(&after_input(&[1, 1], PRODUCT), &[("fc", &[array(&[2, 1], &[f32::NAN, 1.0])])]);
    scratch.convert("").unwrap();
    assert_mentions(&report(&scratch, VERIFY, 0), &["1 NaN on both sides"]);
}

#[test]
fn a_net_that_needs_positive_input_gets_it() {
    let scratch = Scratch::new();
    let layers = "layer { name: 'log' type: 'Log' bottom: 'x' top: 'log' }
        layer { name: 'sum' type: 'Reduction' bottom: 'log' top: 'sum' }";
    scratch.net(&after_input(&[1, 2, 4, 4], layers), &[]);
    let verification = scratch.convert("--verify").unwrap().verification.unwrap();
    assert!(verification.tensors.iter().all(|tensor| tensor.shared_nans == 0));
}

/// `fc = x · (1, 2)`, `double = 2 · fc` and `prob = relu(double)`. The file has folded `fc` away.
fn folded_net() -> Scratch {
    let scratch = Scratch::new();
    let layers = "layer { name: 'double' type: 'Scale' bottom: 'fc' top: 'double' }
        layer { name: 'prob' type: 'ReLU' bottom: 'double' top: 'prob' }";
    let weights = [("fc", &[array(&[2, 1], &[1.0, 2.0])][..]), ("double", &[array(&[2], &[2.0, 2.0])])];
    scratch.net(&after_input(&[1, 1], &format!("{PRODUCT} {layers}")), &weights).convert("").unwrap();
    scratch
}

#[test]
fn expected_blobs_must_include_one_that_the_file_computes() {
    let scratch = folded_net();
    let x = array(&[1, 1], &[1.0]);
    let fc = array(&[1, 2], &[1.0, 2.0]);
    scratch.npz("blobs.npz", &[("x", &x), ("fc", &fc)]);
    let refusal = report(&scratch, &format!("{VERIFY} --expect @blobs.npz"), 1);
    assert_mentions(&refusal, &["none of the expected arrays", "[prob]"]);

    let verification = against(&scratch, &[("x", &x), ("fc", &fc), ("double", &(&fc * 2.0))]).unwrap();
    assert!(verification.passed());
    assert_mentions(&verification.to_string(), &["(not in the file", "not compared: prob (not among the expected"]);
}

#[test]
fn every_expected_array_is_compared_or_accounted_for() {
    let scratch = folded_net();
    let x = array(&[1, 1], &[1.0]);
    let right = array(&[1, 2], &[2.0, 4.0]);
    let misspelt = against(&scratch, &[("x", &x), ("double", &right), ("porb", &x)]).unwrap_err();
    assert_mentions(&misspelt.to_string(), &["\"porb\"", "did you mean \"prob\""]);

    let dump = [("x", &x), ("prob", &right), ("double_double_0_split_1", &right), ("image", &x)];
    let verification = against(&scratch, &dump).unwrap();
    assert!(verification.passed());
    let omitted: Vec<_> = verification.not_compared.iter().map(|omission| &omission.name).collect();
    assert_eq!(omitted, ["double_double_0_split_1", "image"]);
}

#[test]
fn a_map_seven_wide_is_no_list_of_detections() {
    let scratch = Scratch::new();
    let layer = "layer { name: 'y' type: 'ReLU' bottom: 'x' top: 'y' }";
    scratch.net(&after_input(&[1, 1, 7, 7], layer), &[]).convert("").unwrap();
    let x = ArrayD::from_shape_fn(vec![1, 1, 7, 7], |at| if at[2] < 6 { 1.0 } else { 0.0 });
    let mut wrong = x.clone();
    wrong[[0, 0, 6, 0]] = 5.0;
    assert!(!against(&scratch, &[("x", &x), ("y", &wrong)]).unwrap().passed());

    scratch.write("x.npy", npy(&x));
    let printed = report(&scratch, "run @net.prototxt @net.caffemodel --feed @x.npy", 0);
    assert!(printed.starts_with("y [1, 1, 7, 7]: min 0, mean 0.857"), "{printed}");
}

#[test]
fn swapped_channels_show_behind_a_mean() {
    let scratch = Scratch::new();
    let pool = "layer { name: 'y' type: 'Pooling' bottom: 'x' top: 'y'
        pooling_param { pool: AVE global_pooling: true } }";
    scratch.net(&after_input(&[1, 3, 32, 32], pool), &[]).convert("--mean 104,117,123 --rgb").unwrap();
    let command = format!("{VERIFY} --tolerance 2e-2 --mean 104,117,123");
    report(&scratch, &command, 1);
    report(&scratch, &format!("{command} --rgb"), 0);

    // The same, with the mean among the net's own layers.
    let shift = "layer { name: 'shift' type: 'Power' bottom: 'x' top: 'y' power_param { shift: -128 } }";
    scratch.net(&after_input(&[1, 3, 8, 8], shift), &[]).convert("--rgb").unwrap();
    report(&scratch, &format!("{VERIFY} --tolerance 2e-2"), 1);
}

/// Two priors side by side, each half of the image. `x` holds their offsets and `scores` has 90 classes for each.
fn detector(variance: f32, threshold: f32) -> String {
    format!(
        "input: 'x' input_shape {{ dim: [1, 8] }} input: 'scores' input_shape {{ dim: [1, 180] }}
        layer {{ name: 'map' type: 'Reshape' bottom: 'x' top: 'map' reshape_param {{ shape {{ dim: [1, 4, 1, 2] }} }} }}
        layer {{ name: 'priors' type: 'PriorBox' bottom: 'map' bottom: 'map' top: 'priors'
            prior_box_param {{ min_size: 1 variance: {variance} }} }}
        layer {{ name: 'found' type: 'DetectionOutput' bottom: 'x' bottom: 'scores' bottom: 'priors' top: 'found'
            detection_output_param {{ num_classes: 90 code_type: CENTER_SIZE keep_top_k: 5
                confidence_threshold: {threshold} nms_param {{ nms_threshold: 0.5 top_k: 2 }} }} }}"
    )
}

#[test]
fn a_detector_that_finds_nothing_is_compared_before_suppression() {
    let scratch = Scratch::new();
    scratch.net(&detector(0.1, 2.0), &[]).convert("").unwrap();
    assert_mentions(&report(&scratch, VERIFY, 0), &["before suppression", "not compared: found", "--feed"]);
    let rewritten = report(&scratch, "rewrite @net.onnx @again.onnx --verify", 0);
    assert_mentions(&rewritten, &["before suppression", "not compared: found"]);
    scratch.net(&detector(0.2, 2.0), &[]);
    report(&scratch, VERIFY, 1);

    let nothing = array(&[1, 1, 1, 7], &[0.0, -1.0, -1.0, -1.0, -1.0, -1.0, -1.0]);
    let dump = [("x", &noise(&[1, 8])), ("scores", &noise(&[1, 180])), ("found", &nothing)];
    let verification = against(&scratch, &dump).unwrap();
    assert!(!verification.passed());
    assert_mentions(&verification.to_string(), &["nothing of the model could be compared", "no detections"]);
}

#[test]
fn detections_are_compared_column_by_column_and_ties_in_any_order() {
    let scratch = Scratch::new();
    scratch.net(&detector(0.1, 0.1), &[]).convert("").unwrap();
    let x = ArrayD::zeros(vec![1, 8]);
    let scores = ArrayD::from_shape_fn(vec![1, 180], |at| if at[1] % 90 == 89 { 0.5 } else { 0.0 });
    let passes = |rows: [[f32; 7]; 2]| {
        let found = array(&[1, 1, 2, 7], rows.as_flattened());
        against(&scratch, &[("x", &x), ("scores", &scores), ("found", &found)]).unwrap().passed()
    };
    let left = [0.0, 89.0, 0.5, 0.0, 0.0, 0.5, 1.0];
    let right = [0.0, 89.0, 0.5, 0.5, 0.0, 1.0, 1.0];
    assert!(passes([left, right]) && passes([right, left]));
    assert!(!passes([left, [0.0, 89.0, 0.45, 0.5, 0.0, 1.0, 1.0]]));
    assert!(!passes([left, [0.0, 89.0, 0.5, 0.55, 0.0, 1.0, 1.0]]));

    // OpenCV puts the best first, and Caffe the lowest class.
    let mut two_classes = ArrayD::zeros(vec![1, 180]);
    two_classes[[0, 1]] = 0.25;
    two_classes[[0, 179]] = 0.5;
    let best_first = array(&[1, 1, 2, 7], [right, [0.0, 1.0, 0.25, 0.0, 0.0, 0.5, 1.0]].as_flattened());
    assert!(against(&scratch, &[("x", &x), ("scores", &two_classes), ("found", &best_first)]).unwrap().passed());

    scratch.npz("in.npz", &[("x", &x), ("scores", &scores)]);
    let printed = report(&scratch, "run @net.prototxt @net.caffemodel --feed @in.npz", 0);
    assert_mentions(&printed, &["2 detections", "0.5000  image 0  box [0.500, 0.000, 1.000, 1.000]  class 89"]);
}

#[track_caller]
fn rewrite_passes(lines: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("in.onnx", onnx::model(17, lines));
    let printed = report(&scratch, "rewrite @in.onnx @out.onnx --verify", 0);
    assert!(!printed.contains("panicked"), "{printed}");
    printed
}

#[test]
fn random_operators_draw_alike_before_and_after_a_rewrite() {
    for draw in ["RandomNormal : shape=[8]", "RandomUniformLike x", "Bernoulli x"] {
        rewrite_passes(&format!("in x 8\n out y 8\n r = {draw}\n s = Identity r\n y = Add x s"));
    }
}

#[test]
fn integers_that_divide_are_not_zero() {
    let divide = "lengths a 64\n lengths b 64\n out y 64\n q = Div a b\n";
    rewrite_passes(&format!("{divide} y = Cast q : to=1"));
    rewrite_passes(&format!("{divide} noise table 2\n y = Gather table a\n out z 64\n z = Cast q : to=1"));
}

#[test]
fn rounding_near_zero_passes_but_a_small_wrong_result_does_not() {
    // Folding rounds `c` otherwise than `f`, and their difference is zero before it.
    let printed = rewrite_passes(
        "in x 1 4 8 8\n out y 1 4 8 8\n noise w 4 4 1 1\n noise v 4 4 1 1\n float k 0.7
        a = Conv x w\n c = Mul a k\n d = Conv x v\n e = Abs d\n s = Sign d\n g = Mul e s\n f = Mul g k\n y = Sub c f",
    );
    assert_mentions(&printed, &["rounding near zero"]);

    let scratch = Scratch::new();
    let net = after_input(&[1, 1], PRODUCT);
    scratch.net(&net, &[("fc", &[array(&[2, 1], &[1e-9, 2e-9])])]).convert("").unwrap();
    scratch.net(&net, &[("fc", &[array(&[2, 1], &[1e-9, 2.1e-9])])]);
    report(&scratch, VERIFY, 1);
}

#[test]
fn an_output_that_is_all_zero_is_compared_before_its_activation() {
    let printed = rewrite_passes("in x 1 2 3\n out y 1 2 3\n a = Abs x\n b = Neg a\n y = Relu b");
    assert_mentions(&printed, &["y (before its activation)"]);
}

#[test]
fn an_image_that_is_cut_off_is_refused() {
    let scratch = Scratch::new();
    let run = format!("run {} {} --feed @photo", EXAMPLE[0], EXAMPLE[1]);
    let photo = image::RgbImage::from_fn(64, 64, |x, y| image::Rgb([(x * y) as u8, (x * 37) as u8, (y * 91) as u8]));
    let encoded = |format| {
        let mut file = Cursor::new(Vec::new());
        photo.write_to(&mut file, format).unwrap();
        file.into_inner()
    };
    let png = encoded(image::ImageFormat::Png);
    scratch.write("photo", &png[..png.len() / 2]);
    report(&scratch, &run, 1);

    let jpeg = encoded(image::ImageFormat::Jpeg);
    let half = &jpeg[..jpeg.len() / 2];
    for damaged in [half, &jpeg[..jpeg.len() - 40], &[half, b"\xff\xd9"].concat()] {
        scratch.write("photo", damaged);
        assert_mentions(&report(&scratch, &run, 1), &["photo", "cut off"]);
    }
    // Phones append their own data, and some writers leave bytes after the first header.
    let header_end = 4 + usize::from(jpeg[5]);
    for whole in [[&jpeg, &b"trailer"[..]].concat(), [&jpeg[..header_end], b"stray", &jpeg[header_end..]].concat()] {
        scratch.write("photo", whole);
        report(&scratch, &run, 0);
    }
}
