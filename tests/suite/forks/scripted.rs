//! Published models' Python layers, against their formulas.

use caffe2onnx::ndarray::{ArrayD, s};

use crate::support::{Scratch, array, assert_close, noise};

/// The result of one Python layer on `bottoms`.
fn run(module: &str, class: &str, arguments: &str, bottoms: &[&ArrayD<f32>]) -> ArrayD<f32> {
    let named: Vec<_> = ["a", "b"].into_iter().zip(bottoms.iter().copied()).collect();
    let mut text = String::new();
    let mut wiring = String::new();
    for (name, array) in &named {
        text += &format!("input: '{name}' input_shape {{ dim: {:?} }}\n", array.shape());
        wiring += &format!("bottom: '{name}' ");
    }
    let python = format!("python_param {{ module: '{module}' layer: '{class}' param_str: '{arguments}' }}");
    text += &format!("layer {{ name: 'l' type: 'Python' {wiring} top: 'y' {python} }}");
    Scratch::new().net(&text, &[]).results("", &named).remove("y").unwrap()
}

#[test]
fn demosaicnet_crops_the_middle_and_spreads_the_noise_level() {
    let x = noise(&[1, 2, 7, 6]);
    let middle = x.slice(s![.., .., 1..5, 2..4]).to_owned().into_dyn();
    assert_close(&run("demosaicnet.layers", "CropLikeLayer", "", &[&x, &noise(&[1, 2, 4, 2])]), &middle);
    let wider = run("demosaicnet.layers", "CropLikeLayer", "", &[&array(&[1, 1, 1, 1], &[7.0]), &noise(&[1, 2, 1, 1])]);
    assert_close(&wider, &array(&[1, 2, 1, 1], &[7.0, 0.0]));
    let planes =
        run("demosaicnet.layers", "ReplicateLikeLayer", "", &[&array(&[2], &[3.0, 5.0]), &noise(&[2, 4, 1, 2])]);
    assert_close(&planes, &array(&[2, 1, 1, 2], &[3.0, 3.0, 5.0, 5.0]));
}

#[test]
fn dorn_counts_the_pairs_whose_second_is_greater() {
    let x = array(&[1, 5, 1, 2], &[0.0, 1.0, 1.0, 1.0, -2.0, 3.0, -1.0, 4.0, 9.0, 9.0]);
    assert_close(&run("ordinal_decode_layer", "OrdinalDecodeLayer", "", &[&x]), &array(&[1, 1, 1, 2], &[2.0, 1.0]));
}

#[test]
fn yolos_upsampling_repeats_pixels() {
    let y = run("interp", "UpsamplingBilinear2d", r#"{"zoom_factor":2}"#, &[&array(&[1, 2, 1, 1], &[1.0, 2.0])]);
    assert_close(&y, &array(&[1, 2, 2, 2], &[1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 2.0]));
}

#[test]
fn the_triplet_norm_keeps_a_row_of_zeros() {
    let y = run("triplet.l2norm_layer", "L2NormLayer", "", &[&array(&[2, 2], &[3.0, -4.0, 0.0, 0.0])]);
    assert_close(&y, &array(&[2, 2], &[0.6, -0.8, 0.0, 0.0]));
}
