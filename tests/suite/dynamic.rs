//! `--dynamic`, and what must hold at sizes other than the declared one.

use caffe2onnx::{Net, Summary};

use crate::support::{Scratch, after_input, assert_close, assert_mentions, noise, npy, operators, options};

const CONVOLUTION: &str = "layer { name: 'c' type: 'Convolution' bottom: 'x' top: 'c' convolution_param { num_output: 1 kernel_size: 1 bias_term: false } }";
const DENSE: &str = "layer { name: 'fc' type: 'InnerProduct' bottom: 'c' top: 'y' inner_product_param { num_output: 1 bias_term: false } }";

fn inputs(summary: &Summary) -> Vec<String> {
    summary.inputs.iter().map(|input| input.to_string().replace(" float32", "")).collect()
}

#[test]
fn every_axis_that_can_vary_is_freed() {
    let scratch = Scratch::new();
    let weights = [("c", &[noise(&[1, 3, 1, 1])][..]), ("fc", &[noise(&[1, 20])][..])];
    scratch.net(&after_input(&[1, 3, 4, 5], &(CONVOLUTION.to_owned() + DENSE)), &weights);
    let summary = scratch.convert("--dynamic").unwrap();
    assert_eq!(inputs(&summary), ["x [N, 3, 4, 5]"]);
    assert_mentions(
        &summary.to_string(),
        &["axis 1 of x: layer \"c\"", "axis 2 of x: layer \"fc\"", "axis 3 of x: layer \"fc\""],
    );
    assert_eq!(inputs(&scratch.convert("--dynamic --outputs c").unwrap()), ["x [N, 3, H, W]"]);
    assert_eq!(inputs(&scratch.convert("--dynamic --outputs c --input-shape B,3,8,8").unwrap()), ["x [B, 3, H, W]"]);
}

#[test]
fn axes_that_must_agree_are_freed_together() {
    let sum =
        "input: 'z' input_shape { dim: [1, 2] } layer { name: 's' type: 'Eltwise' bottom: 'x' bottom: 'z' top: 'y' }";
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 2], sum), &[]);
    assert_eq!(inputs(&scratch.convert("--dynamic").unwrap()), ["x [N, A1]", "z [z_N, z_A1]"]);
    let x = noise(&[3, 5]);
    assert_close(&scratch.results("--dynamic", &[("x", &x), ("z", &x)])["y"], &(&x * 2.0));
}

#[test]
fn an_input_larger_than_the_mean_image_stops_the_engine() {
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 1, 4, 4], "layer { name: 'p' type: 'Power' bottom: 'x' top: 'y' }"), &[]);
    let mean = noise(&[1, 4, 4]);
    let path = scratch.write("mean.npy", npy(&mean));
    let words = "--input-shape 1,1,H,W --mean @mean.npy";
    let x = noise(&[1, 1, 4, 4]);
    assert_close(&scratch.results(words, &[("x", &x)])["y"], &(&x - &mean));
    for side in [5, 6, 7] {
        let larger = noise(&[1, 1, side, side]);
        assert!(std::panic::catch_unwind(|| scratch.results(words, &[("x", &larger)])).is_err(), "{side}");
        let options = options(["--mean".into(), path.display().to_string()]);
        let net = Net::open_with(scratch.path("net.prototxt"), scratch.path("net.caffemodel"), options).unwrap();
        assert!(net.forward(&[("x", larger.view())], &[]).is_err());
    }
}

#[test]
fn only_a_model_that_holds_its_sizes_checks_them() {
    let scratch = Scratch::new();
    let pool = "layer { name: 'p' type: 'Pooling' bottom: 'x' top: 'p' pooling_param { kernel_size: 3 stride: 2 } }";
    let crop = "layer { name: 'c' type: 'Crop' bottom: 'x' bottom: 'p' top: 'c' crop_param { offset: 1 } }";
    scratch.net(&after_input(&[1, 1, 8, 9], &[pool, crop].concat()), &[]);
    let converted = |words: &str| {
        scratch.convert(words).unwrap();
        operators(&scratch.path("net.onnx"))
    };
    assert_eq!(converted("--outputs p"), "Pad MaxPool");
    assert_eq!(converted(""), "Reshape Reshape Slice");
    assert!(converted("--input-shape N,1,H,9").starts_with("Reshape "));
    assert!(!converted("--dynamic").contains("Reshape"));

    // At the declared size this Crop has nothing to cut.
    let pool = pool.replace("3 stride: 2", "1");
    scratch.net(&after_input(&[1, 1, 8, 9], &(pool + &crop.replace("offset: 1", ""))), &[]);
    assert!(converted("").starts_with("Reshape Reshape"));
}
