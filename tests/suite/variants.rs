//! How a layer's variant is chosen and reported, and the forms of BatchNorm against their formulas.

use caffe2onnx::ErrorKind;
use caffe2onnx::ndarray::{ArrayD, s};

use crate::support::{Scratch, after_input, array, assert_close, assert_mentions, noise};

const JOIN: &str = "layer { name: 'sum' type: 'Eltwise' bottom: 'x' bottom: 'b' top: 'y' }";
const ZOOM: &str = "layer { name: 'z' type: 'Interp' bottom: 'a' top: 'b' interp_param { zoom_factor: 2 } }";

fn pool(bottom: &str, top: &str, kernel: u32, stride: u32) -> String {
    let fields = format!("pooling_param {{ kernel_size: {kernel} stride: {stride} }}");
    format!("layer {{ name: 'p_{top}' type: 'Pooling' bottom: '{bottom}' top: '{top}' {fields} }}")
}

fn net(shape: &[usize], layers: &str, weights: &[(&str, &[ArrayD<f32>])]) -> Scratch {
    let scratch = Scratch::new();
    scratch.net(&after_input(shape, layers), weights);
    scratch
}

/// Each reported variant as `TYPE=FORK`.
fn read_as(scratch: &Scratch, words: &str) -> Vec<String> {
    let variants = scratch.convert(words).unwrap().variants;
    variants.iter().map(|choice| format!("{}={}", choice.layer_type, choice.fork)).collect()
}

#[test]
fn the_only_reading_that_fits_is_taken_and_explained() {
    let scratch = net(&[1, 1, 2, 2], &(pool("x", "b", 2, 1) + JOIN), &[]);
    assert_mentions(
        &scratch.convert("").unwrap().to_string(),
        &["as darknet", "only that reading fits", "Pooling=bvlc"],
    );
    assert_mentions(&scratch.command("inspect @net.prototxt").1, &["as darknet", "only that reading fits"]);
    let x = array(&[1, 1, 2, 2], &[4.0, 1.0, 3.0, 2.0]);
    assert_close(&scratch.results("", &[("x", &x)])["y"], &array(&[1, 1, 2, 2], &[8.0, 3.0, 6.0, 4.0]));
    assert_mentions(&scratch.refusal("--variant Pooling=bvlc"), &["\"sum\"", "one shape"]);
}

#[test]
fn two_types_can_both_need_a_rarer_reading() {
    let layers = pool("x", "h", 2, 2) + &pool("h", "a", 2, 1) + ZOOM + JOIN;
    assert_eq!(read_as(&net(&[1, 1, 8, 8], &layers, &[]), ""), ["Pooling=darknet", "Interp=openvino"]);
}

#[test]
fn neither_a_cut_nor_another_size_changes_the_reading() {
    let scratch = net(&[1, 1, 4, 4], &(pool("x", "a", 2, 2) + ZOOM + JOIN), &[]);
    for words in ["", "--outputs b", "--input-shape N,1,H,W", "--dynamic", "--inputs a --outputs b"] {
        assert_eq!(read_as(&scratch, words), ["Interp=openvino"], "{words}");
    }
    // DeepLab's reading fits the declared size, and only OpenVINO's the other.
    let scratch = net(&[1, 1, 5, 5], &(pool("x", "a", 2, 2) + ZOOM + JOIN), &[]);
    assert_eq!(read_as(&scratch, ""), ["Interp=deeplab"]);
    assert_mentions(&scratch.refusal("--input-shape 1,1,4,4"), &["--input-shape", "does not fit"]);
}

#[test]
fn readings_that_agree_are_not_mentioned() {
    assert!(read_as(&net(&[1, 1, 4, 4], &pool("x", "y", 3, 2), &[]), "").is_empty());
    let normalize = "layer { name: 'n' type: 'Normalize' bottom: 'x' top: 'y' }";
    assert!(read_as(&net(&[1, 4], normalize, &[]), "").is_empty());
    assert_eq!(net(&[1, 4, 2, 2], normalize, &[]).convert("").unwrap().variants[0].others, ["yjxiong", "sint"]);
}

#[test]
fn a_dialect_is_a_set_of_variants_and_a_variant_overrides_it() {
    let scratch = net(&[1, 1, 4, 4], &(pool("x", "a", 2, 2) + ZOOM), &[]);
    assert_eq!(read_as(&scratch, "--dialect openvino"), ["Interp=openvino"]);
    assert_eq!(
        read_as(&scratch, "--dialect darknet --variant Interp=OpenVINO"),
        ["Pooling=darknet", "Interp=openvino"]
    );
    assert_mentions(&scratch.refusal("--variant Interp=intel"), &["deeplab, rfcn-priv, openvino"]);
    assert_eq!(scratch.convert("--variant Interpp=openvino").unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn one_forks_field_is_not_accepted_in_anothers_layer() {
    let scratch = net(
        &[1, 1, 2, 2],
        "layer { name: 'l' type: 'BN' bottom: 'x' top: 'y' bn_param { bn_mode: INFERENCE frozen: true } }",
        &[],
    );
    assert_mentions(&scratch.refusal(""), &["unknown field"]);
}

#[test]
fn only_stock_layers_pass_over_another_layers_block() {
    let with_block = |kind: &str| {
        net(
            &[1, 2],
            &format!("layer {{ name: 'l' type: '{kind}' bottom: 'x' top: 'y' power_param {{ scale: 2 }} }}"),
            &[],
        )
    };
    with_block("ReLU").convert("").unwrap();
    assert_mentions(&with_block("ReLU6").refusal(""), &["`power_param`"]);
    with_block("ReLU6").convert("--ignore-field power_param").unwrap();
    assert_mentions(&with_block("Mine").refusal("--alias Mine=ReLU"), &["`power_param`"]);
}

#[test]
fn an_alias_reads_the_block_that_is_named_after_the_type() {
    let scratch =
        net(&[2], "layer { name: 'l' type: 'MyPower' bottom: 'x' top: 'y' my_power_param { scale: 3 } }", &[]);
    let y = scratch.results("--alias MyPower=Power", &[("x", &array(&[2], &[1.0, 2.0]))]);
    assert_close(&y["y"], &array(&[2], &[3.0, 6.0]));
}

#[test]
fn intels_fused_concat_is_refused() {
    let layer =
        "layer { name: 'l' type: 'Concat' bottom: 'x' bottom: 'x' top: 'y' concat_param { per_fla_fuse: true } }";
    assert_mentions(&net(&[1, 2, 2, 2], layer, &[]).refusal(""), &["per_fla_fuse", "Permute"]);
}

/// A net whose Crop cuts a padded copy of the input down to the input, after `between`.
fn padded_and_cropped(pad: usize, between: &str) -> Scratch {
    let layers = format!(
        "layer {{ name: 'c' type: 'Convolution' bottom: 'x' top: 'c' convolution_param {{ num_output: 1 kernel_size: 1 pad: {pad} bias_term: false }} }}
         layer {{ name: 'b' bottom: 'c' top: 'b' {between} }}
         layer {{ name: 'crop' type: 'Crop' bottom: 'b' bottom: 'x' top: 'y' }}"
    );
    net(&[1, 1, 4, 4], &layers, &[("c", &[array(&[1, 1, 1, 1], &[1.0])])])
}

#[test]
fn a_bare_crop_follows_the_whole_net() {
    let x = noise(&[1, 1, 4, 4]);
    let corner = |pad: usize| {
        let mut y = ArrayD::zeros(x.shape());
        y.slice_mut(s![.., .., pad.., pad..]).assign(&x.slice(s![.., .., ..4 - pad, ..4 - pad]));
        y
    };
    let run = |scratch: Scratch, words| scratch.results(words, &[("x", &x)]).remove("y").unwrap();
    assert_close(&run(padded_and_cropped(2, "type: 'Power'"), ""), &x);
    assert_close(&run(padded_and_cropped(2, "type: 'Clip' clip_param { min: -9 max: 9 }"), ""), &corner(2));
    assert_close(&run(padded_and_cropped(2, "type: 'Power' convolution_param { dilation: 2 }"), ""), &corner(2));

    assert_mentions(
        &padded_and_cropped(1, "type: 'Power'").refusal(""),
        &["--variant Crop=bvlc", "--variant Crop=hed"],
    );
    assert_close(&run(padded_and_cropped(1, "type: 'Power'"), "--variant Crop=hed"), &x);
    assert_close(&run(padded_and_cropped(1, "type: 'Power'"), "--variant Crop=bvlc"), &corner(1));
}

const NORM: &str = "layer { name: 'n' type: 'BatchNorm' bottom: 'x' top: 'y' batch_norm_param { eps: 1 FIELDS } }";

/// What a BatchNorm with an epsilon of 1 makes of the values 3 and 5.
fn normalized(layers: &str, blobs: &[&[f32]]) -> ArrayD<f32> {
    let blobs: Vec<_> = blobs.iter().map(|values| array(&[values.len()], values)).collect();
    let results = net(&[1, 2], layers, &[("n", &blobs)]).results("", &[("x", &array(&[1, 2], &[3.0, 5.0]))]);
    results["y"].clone()
}

#[test]
fn five_blobs_are_divided_by_a_factor_that_has_grown() {
    let plain = NORM.replace("FIELDS", "");
    let wanted = array(&[1, 2], &[10.0 * (3.0 - 1.0) / 2.0 + 0.5, 20.0 * (5.0 - 2.0) / 3.0]);
    let (scale, shift) = (&[10.0, 20.0], &[0.5, 0.0]);
    assert_close(&normalized(&plain, &[&[4.0, 8.0], &[12.0, 32.0], &[4.0], scale, shift]), &wanted);
    for factor in [0.0, 1.0] {
        assert_close(&normalized(&plain, &[&[1.0, 2.0], &[3.0, 8.0], &[factor], scale, shift]), &wanted);
    }
    assert_close(&normalized(&plain, &[scale, shift, &[1.0, 2.0], &[3.0, 8.0], &[7.0]]), &wanted);

    // Intel's engines keep the Scale's weights in the BatchNorm.
    let absorbed = plain
        + "layer { name: 's' type: 'Scale' bottom: 'y' top: 'y' scale_param { filler { value: 7 } bias_term: true } }";
    assert_close(&normalized(&absorbed, &[&[4.0, 8.0], &[12.0, 32.0], &[4.0], scale, shift]), &wanted);
}

#[test]
fn an_mkl_engine_at_any_level_makes_a_factor_of_zero_count() {
    let blobs: [&[f32]; 5] = [&[1.0, 2.0], &[3.0, 8.0], &[0.0], &[10.0, 20.0], &[0.5, 0.0]];
    let plain = NORM.replace("FIELDS", "");
    let nets = [
        NORM.replace("FIELDS", "engine: MKLDNN"),
        plain.replace("top:", "engine: 'MKL2017' top:"),
        format!("engine: 'MKLDNN' {plain}"),
    ];
    for layers in nets {
        assert_close(&normalized(&layers, &blobs), &array(&[1, 2], &[30.5, 100.0]));
    }
}

#[test]
fn statistics_that_must_give_nan_are_refused() {
    for (mean, variance) in [(0.0, -2.0), (0.0, f32::NAN), (f32::NAN, 1.0)] {
        let blobs = [array(&[2], &[0.0, mean]), array(&[2], &[1.0, variance]), array(&[1], &[1.0])];
        assert_mentions(
            &net(&[1, 2], &NORM.replace("FIELDS", ""), &[("n", &blobs)]).refusal(""),
            &["\"n\"", "give NaN"],
        );
    }
}

#[test]
fn a_deep_net_that_may_have_the_early_batch_norm_gets_a_note() {
    let notes = |variance: f32, words| {
        let blobs = [array(&[1], &[2.0]), array(&[1], &[variance]), array(&[1], &[1.0])];
        let names: Vec<_> = (0..12).map(|index| format!("n{index}")).collect();
        let layers: String = names
            .iter()
            .map(|name| format!("layer {{ name: '{name}' type: 'BatchNorm' bottom: 'x' top: 'x' }}"))
            .collect();
        let weights: Vec<_> = names.iter().map(|name| (name.as_str(), &blobs[..])).collect();
        net(&[1, 1], &layers, &weights).convert(words).unwrap().notes.concat()
    };
    assert!(notes(5.0, "").contains("BatchNorm=early"));
    assert!(!notes(3.0, "").contains("early"));
    assert!(!notes(5.0, "--variant BatchNorm=bvlc").contains("early"));
}

#[test]
fn opencv_clips_boxes_in_pixels_to_the_image() {
    let text = "input: 'l' input_shape { dim: [1, 4] } input: 's' input_shape { dim: [1, 2] }
        input: 'p' input_shape { dim: [1, 1, 4] } input: 'image' input_shape { dim: [1, 1, 20, 30] }
        layer { name: 'd' type: 'DetectionOutput' bottom: ['l', 's', 'p', 'image'] top: 'y' detection_output_param {
            num_classes: 2 code_type: CENTER_SIZE variance_encoded_in_target: true normalized_bbox: false clip: true } }";
    let inputs = [
        ("l", &array(&[1, 4], &[0.0; 4])),
        ("s", &array(&[1, 2], &[0.25, 0.75])),
        ("p", &array(&[1, 1, 4], &[-5.0, 2.0, 9.0, 40.0])),
        ("image", &noise(&[1, 1, 20, 30])),
    ];
    let rows = Scratch::new().net(text, &[]).results("", &inputs);
    assert_close(&rows["y"], &array(&[1, 1, 1, 7], &[0.0, 1.0, 0.75, 0.0, 2.0, 10.0, 19.0]));
}

#[test]
fn pytorchs_upsample_takes_the_nearest_pixel_at_any_ratio() {
    let layer =
        "layer { name: 'u' type: 'Upsample' bottom: 'x' top: 'y' upsample_param { upsample_h: 1 upsample_w: 5 } }";
    let y = net(&[1, 1, 1, 3], layer, &[]).results("", &[("x", &array(&[1, 1, 1, 3], &[1.0, 2.0, 3.0]))]);
    assert_close(&y["y"], &array(&[1, 1, 1, 5], &[1.0, 1.0, 2.0, 2.0, 3.0]));
}
