//! `Net`, weights and verification.

use std::fs;

use caffe2onnx::ndarray::ArrayD;
use caffe2onnx::{Net, VerifyOptions};

use crate::support::{EXAMPLE, Scratch, after_input, array, assert_close, assert_mentions, noise, read_npz};

fn example() -> Net {
    Net::open(EXAMPLE[0], EXAMPLE[1]).unwrap()
}

/// Rows of 0, 1, 2, …: the first Sobel filter gives 8 everywhere, which the gain brings to 2.
fn ramp(size: usize) -> ArrayD<f32> {
    ArrayD::from_shape_fn(vec![1, 1, size, size], |at| at[2] as f32)
}

#[test]
fn a_blob_has_its_last_value_at_the_size_that_is_fed() {
    let blobs = example().forward(&[("data", ramp(3).view())], &["conv", "score", "data"]).unwrap();
    assert_close(&blobs[0].1, &array(&[1, 2, 1, 1], &[2.0, 0.0]));
    assert_close(&blobs[1].1, &array(&[1, 2], &[4.0, -4.0]));
    assert_close(&blobs[2].1, &ramp(3));
    let from_inside = example().forward(&[("pool", array(&[1, 2, 1, 1], &[0.0, 1.0]).view())], &["score"]).unwrap();
    assert_close(&from_inside[0].1, &array(&[1, 2], &[-2.0, 2.0]));
}

#[test]
fn unknown_names_get_a_suggestion() {
    let (net, x) = (example(), ramp(3));
    assert_mentions(
        &net.forward(&[("data", x.view())], &["porb"]).unwrap_err().to_string(),
        &["did you mean \"prob\""],
    );
    assert_mentions(&net.forward(&[("dta", x.view())], &[]).unwrap_err().to_string(), &["did you mean \"data\""]);
    assert_mentions(&net.weight("conv1", 0).unwrap_err().to_string(), &["did you mean \"conv\""]);
    assert_mentions(&net.forward(&[], &[]).unwrap_err().to_string(), &["\"data\" is not fed"]);
}

#[test]
fn saving_over_the_original_changes_only_the_edited_bytes() {
    let scratch = Scratch::new();
    let (original, path) = (fs::read(EXAMPLE[1]).unwrap(), scratch.path("net.caffemodel"));
    fs::write(&path, &original).unwrap();
    let mut net = Net::open(EXAMPLE[0], &path).unwrap();
    assert!(net.set_weight("gain", 0, noise(&[3])).is_err());
    net.set_weight("gain", 0, array(&[2], &[0.5, 0.25])).and_then(|()| net.save(&path)).unwrap();
    let saved = fs::read(&path).unwrap();
    assert_eq!(saved.len(), original.len());
    // 0.25 is 0x3e800000 and 0.5 is 0x3f000000.
    assert_eq!(saved.iter().zip(&original).filter(|(a, b)| a != b).count(), 2);
    let conv = Net::open(EXAMPLE[0], &path).unwrap().forward(&[("data", ramp(3).view())], &["conv"]).unwrap();
    assert_close(&conv[0].1, &array(&[1, 2, 1, 1], &[4.0, 0.0]));
}

#[test]
fn an_edit_reaches_the_layers_that_share_the_blob_and_those_that_the_file_lacks() {
    let gain = |name: &str, shared: &str| {
        format!("layer {{ name: '{name}' type: 'Scale' bottom: 'x' top: '{name}' {shared} }}\n")
    };
    let layers = gain("a", "param { name: 's' }") + &gain("b", "param { name: 's' }") + &gain("new", "");
    let (scratch, one) = (Scratch::new(), |value| array(&[1], &[value]));
    scratch.net(&after_input(&[1, 1], &layers), &[("a", &[one(2.0)]), ("b", &[one(2.0)])]);
    let mut net = Net::open(scratch.path("net.prototxt"), scratch.path("net.caffemodel")).unwrap();
    assert!(net.weight("new", 0).is_err());
    net.set_weight("a", 0, one(3.0)).and_then(|()| net.set_weight("new", 0, one(7.0))).unwrap();
    assert_eq!(net.weight("b", 0).unwrap(), one(3.0));
    net.save(scratch.path("edited"))
        .and_then(|()| caffe2onnx::export_weights(scratch.path("edited"), scratch.path("w.npz")))
        .unwrap();
    let saved: Vec<_> =
        read_npz(&scratch.path("w.npz")).into_iter().map(|(key, array)| format!("{key}={}", array[0])).collect();
    assert_eq!(saved, ["a:0=3", "b:0=3", "new:0=7"]);
}

#[test]
fn an_import_checks_names_and_shapes() {
    let scratch = Scratch::new();
    for (key, expected) in
        [("gain:0", "[3]"), ("gian:0", "did you mean \"gain\""), ("gain:1", "no blob 1"), ("gain", "LAYER:INDEX")]
    {
        let npz = scratch.npz("w.npz", &[(key, &noise(&[3]))]);
        assert_mentions(
            &caffe2onnx::import_weights(EXAMPLE[1], npz, scratch.path("out")).unwrap_err().to_string(),
            &[expected],
        );
    }
    assert_eq!(scratch.listing(""), ["w.npz"]);
}

#[test]
fn verify_fails_on_one_altered_weight() {
    let (scratch, [prototxt, caffemodel]) = (Scratch::new(), EXAMPLE);
    let command = format!("verify {prototxt} {caffemodel} @net.onnx");
    let mut net = example();
    net.convert(scratch.path("net.onnx")).unwrap();
    let (status, report, _) = scratch.command(&command);
    assert_eq!(status, 0);
    assert_mentions(&report, &["literal", "not against Caffe itself", "prob: largest error", "cosine"]);

    let mut weight = net.weight("score", 0).unwrap();
    weight[[1, 0]] += 0.01;
    net.set_weight("score", 0, weight).and_then(|()| net.convert(scratch.path("net.onnx"))).unwrap();
    let (status, report, _) = scratch.command(&command);
    assert_eq!(status, 1);
    assert_mentions(&report, &["FAILED", "first layer that diverges is \"score\""]);
    assert_eq!(scratch.command(&format!("{command} --tolerance 0.9")).0, 0);
}

#[test]
fn expected_blobs_name_the_first_layer_that_diverges() {
    let (scratch, options) = (Scratch::new(), Default::default());
    example().convert(scratch.path("net.onnx")).unwrap();
    let check = |pool: f32| {
        let (conv, pool) = (array(&[1, 2, 1, 1], &[2.0, 0.0]), array(&[1, 2], &[pool, 0.0]));
        let expect = scratch.npz(
            "blobs.npz",
            &[("score", &array(&[1, 2], &[4.0, -4.0])), ("pool", &pool), ("conv", &conv), ("data", &ramp(3))],
        );
        let against = VerifyOptions { expect: Some(expect), ..Default::default() };
        caffe2onnx::verify(EXAMPLE[0], EXAMPLE[1], scratch.path("net.onnx"), &options, &against)
    };
    assert_mentions(&check(2.0).unwrap_err().to_string(), &["[1, 1, 16, 16]", "[1, 1, 3, 3]"]);
    let dynamic = crate::support::options(["--input-shape=N,1,H,W".into()]);
    caffe2onnx::convert(EXAMPLE[0], EXAMPLE[1], scratch.path("net.onnx"), &dynamic).unwrap();
    assert!(check(2.0).unwrap().passed());
    assert_eq!(check(2.1).unwrap().first_divergence().unwrap().layer.as_deref(), Some("pool"));
}

#[test]
fn a_conversion_that_fails_verification_writes_nothing() {
    let (scratch, [prototxt, caffemodel]) = (Scratch::new(), EXAMPLE);
    scratch.write("w.npy", crate::support::npy(&noise(&[2, 2])));
    let command = format!("{prototxt} {caffemodel} @net.onnx --verify --fp16 --set-weight score:0=@w.npy");
    assert_eq!(scratch.command(&format!("{command} --tolerance 1e-9")).0, 1);
    assert_eq!(scratch.listing(""), ["w.npy"]);
    assert_mentions(&scratch.command(&command).2, &["passed"]);
}
