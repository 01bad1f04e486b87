//! Each option of a conversion, against its formula.

use std::fs;

use caffe2onnx::ndarray::{ArrayD, s};

use crate::support::{
    Scratch, after_input, array, assert_close, assert_mentions, blob, compare, noise, npy, onnx, operators,
};

const COPY: &str = "layer { name: 'copy' type: 'Power' bottom: 'x' top: 'y' }";

/// `y = tanh(x·Wᵀ + b)`, through the blob `h`.
fn dense(weight: ArrayD<f32>) -> Scratch {
    let (outputs, inputs) = (weight.shape()[0], weight.shape()[1]);
    let layers = format!(
        "layer {{ name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'h' inner_product_param {{ num_output: {outputs} }} }}
         layer {{ name: 'act' type: 'TanH' bottom: 'h' top: 'y' }}"
    );
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, inputs], &layers), &[("fc", &[weight, ArrayD::zeros(vec![outputs])])]);
    scratch
}

fn product(x: &ArrayD<f32>, weight: &ArrayD<f32>) -> ArrayD<f32> {
    ArrayD::from_shape_fn(vec![1, weight.shape()[0]], |at| (&x.slice(s![0, ..]) * &weight.slice(s![at[1], ..])).sum())
}

#[test]
fn preprocessing_follows_caffes_formula_on_an_image_file() {
    let image = image::open("tests/data/colours.png").unwrap().into_rgb8();
    let (height, width) = (image.height() as usize, image.width() as usize);
    let pixel = |y: usize, x: usize, channel: usize| f32::from(image[(x as u32, y as u32)][channel]);
    let (mean, scale) = ([104.0, 117.0, 123.0], [0.5, 0.25, 0.017]);
    let wanted = ArrayD::from_shape_fn(vec![1, 3, height, width], |at| {
        (pixel(at[2], at[3], 2 - at[1]) - mean[at[1]]) * scale[at[1]]
    });

    let (scratch, words) = (Scratch::new(), "--mean 104,117,123 --scale 0.5,1/4,0.017");
    scratch.net(&after_input(wanted.shape(), COPY), &[]);
    let decoded = ArrayD::from_shape_fn(vec![1, height, width, 3], |at| pixel(at[1], at[2], at[3]));
    let as_decoded = format!("{words} --rgb --input-layout nhwc --input-type uint8");
    assert_close(&scratch.results(&as_decoded, &[("x", &decoded)])["y"], &wanted);
    assert_eq!(
        scratch.convert(&as_decoded).unwrap().inputs[0].to_string(),
        format!("x uint8 [1, {height}, {width}, 3]")
    );

    for words in [words, &as_decoded] {
        let (status, _, errors) = scratch.command(&format!(
            "run @net.prototxt @net.caffemodel --feed x=tests/data/colours.png --save @y.npz {words}"
        ));
        assert_eq!(status, 0, "{errors}");
        assert_close(&crate::support::read_npz(&scratch.path("y.npz"))["y"], &wanted);
    }
}

#[test]
fn a_mean_image_is_cropped_in_the_middle_at_any_size() {
    let (scratch, mean, x) = (Scratch::new(), noise(&[1, 2, 7, 8]), noise(&[1, 2, 4, 4]));
    scratch.net(&after_input(x.shape(), COPY), &[]).write("mean.binaryproto", blob(&mean));
    scratch.write("mean.npy", npy(&mean));
    for words in ["--mean @mean.binaryproto", "--mean @mean.npy", "--mean @mean.npy --input-shape N,2,H,W"] {
        assert_close(&scratch.results(words, &[("x", &x)])["y"], &(&x - &mean.slice(s![.., .., 1..5, 2..6])));
    }
    assert_mentions(&scratch.refusal("--mean @mean.npy --input-shape 1,2,9,9"), &["[2, 7, 8]", "[1, 2, 9, 9]"]);
}

#[test]
fn a_value_that_does_not_fit_the_net_is_explained() {
    let scratch = dense(noise(&[3, 2]));
    for (words, expected) in [
        ("--mean 1,2,3", "3 values"),
        ("--rgb", "three channels"),
        ("--input-layout nhwc", "four axes"),
        ("--input-shape N,C", "layer \"fc\": it needs a fixed size"),
        ("--input-shape xx=1,2", "no input named"),
        ("--outputs act", "its blob is \"y\""),
        ("--inputs y --outputs h", "no output depends on \"y\""),
        ("--set-weight fc1:0=w.npy", "did you mean \"fc\""),
        ("--alias A=Convolutoin", "did you mean \"Convolution\""),
    ] {
        assert_mentions(&scratch.refusal(words), &[expected]);
    }
}

#[test]
fn symbols_reach_the_outputs() {
    let pool = "layer { name: 'p' type: 'Pooling' bottom: 'x' top: 'y' pooling_param { kernel_size: 2 stride: 2 } }";
    let summary = Scratch::new().net(&after_input(&[1, 3, 8, 8], pool), &[]).convert("--input-shape N,3,H,W").unwrap();
    assert_eq!(summary.outputs[0].to_string(), "y float32 [N, 3, floor((H+1)/2), floor((W+1)/2)]");
}

#[test]
fn a_recurrent_layer_takes_a_dynamic_length() {
    let (case, scratch) = (std::path::Path::new("tests/cases/own/lstm-with-resets"), Scratch::new());
    ["net.prototxt", "net.caffemodel"]
        .iter()
        .for_each(|name| _ = scratch.write(name, fs::read(case.join(name)).unwrap()));
    scratch.convert("--input-shape x=T,N,2 --input-shape cont=T,N").unwrap();
    assert_mentions(&operators(&scratch.path("net.onnx")), &["Scan"]);
    let [inputs, wanted] = ["inputs-0.npz", "expected-0.npz"].map(|name| crate::support::read_npz(&case.join(name)));
    assert_close(&crate::support::execute(&scratch.path("net.onnx"), &inputs)["y"], &wanted["y"]);
}

#[test]
fn each_opset_gets_its_lowest_ir_version() {
    let scratch = dense(noise(&[3, 2]));
    for (opset, ir_version) in (11..=21).zip([6, 7, 7, 7, 8, 8, 8, 8, 9, 9, 10]) {
        scratch.convert(&format!("--opset {opset}")).unwrap();
        assert_eq!(
            onnx::decode(&scratch.path("net.onnx")).get_field_by_name("ir_version").unwrap().as_i64(),
            Some(ir_version)
        );
    }
}

#[test]
fn fp16_halves_the_file_except_for_what_would_overflow() {
    let (weight, x) = (noise(&[100, 200]), noise(&[1, 200]));
    let scratch = dense(weight.clone());
    let (full, half) = (scratch.convert("").unwrap().bytes, scratch.convert("--fp16").unwrap().bytes);
    assert!(half < full * 51 / 100);
    let rounded = weight.mapv(|value| half::f16::from_f32(value).to_f32());
    assert_close(&scratch.results("--fp16 --outputs h", &[("x", &x)])["h"], &product(&x, &rounded));

    let scratch = dense(&weight * 1e5);
    assert_mentions(&scratch.convert("--fp16").unwrap().notes[0], &["fc/weight", "float32"]);
    assert_close(&scratch.results("--fp16 --outputs h", &[("x", &x)])["h"], &product(&x, &(weight * 1e5)));
}

#[test]
fn a_weight_of_many_chunks_is_folded_while_it_streams() {
    let (weight, x, factors) = (noise(&[1201, 1003]), noise(&[1, 1003]), noise(&[1201]));
    let layers = "layer { name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'y' inner_product_param { num_output: 1201 bias_term: false } }
        layer { name: 'gain' type: 'Scale' bottom: 'y' top: 'y' }";
    let scratch = Scratch::new();
    scratch.net(
        &after_input(x.shape(), layers),
        &[("fc", std::slice::from_ref(&weight)), ("gain", std::slice::from_ref(&factors))],
    );
    compare(scratch.results("", &[("x", &x)])["y"].view(), (product(&x, &weight) * &factors).view(), 1e-4).unwrap();
    assert_eq!(operators(&scratch.path("net.onnx")), "Gemm");
    let in_memory =
        caffe2onnx::convert_to_bytes(scratch.path("net.prototxt"), scratch.path("net.caffemodel"), &Default::default());
    assert!(in_memory.unwrap().0 == fs::read(scratch.path("net.onnx")).unwrap(), "the same input gives the same bytes");
}

#[test]
fn external_data_replaces_an_earlier_pair_or_leaves_it() {
    let (weight, x) = (noise(&[30, 20]), noise(&[1, 20]));
    let scratch = dense(weight.clone());
    scratch.convert("--external-data").unwrap();
    scratch.write("w.npy", npy(&(&weight * 2.0)));
    let results = scratch.results("--external-data --outputs h --set-weight fc:0=@w.npy", &[("x", &x)]);
    assert_close(&results["h"], &(product(&x, &weight) * 2.0));
    assert_eq!(scratch.listing(""), ["net.caffemodel", "net.onnx", "net.onnx.data", "net.prototxt", "w.npy"]);
    assert!(fs::metadata(scratch.path("net.onnx")).unwrap().len() < 1000);

    let earlier = fs::read(scratch.path("net.onnx")).unwrap();
    fs::remove_file(scratch.path("net.onnx.data"))
        .and_then(|()| fs::create_dir(scratch.path("net.onnx.data")))
        .unwrap();
    assert_mentions(&scratch.refusal("--external-data"), &["net.onnx.data", "cannot write"]);
    assert_eq!(fs::read(scratch.path("net.onnx")).unwrap(), earlier);
}

#[test]
fn inputs_starts_the_graph_at_an_inner_blob() {
    let (scratch, h) = (dense(noise(&[3, 2])), noise(&[1, 3]));
    assert_close(&scratch.results("--inputs h", &[("h", &h)])["y"], &h.tanh());
    assert_eq!(scratch.convert("--inputs h --input-shape x=N,2").unwrap().inputs[0].to_string(), "h float32 [N, 3]");
    assert_eq!(scratch.convert("--inputs h --input-shape 5,7").unwrap().inputs[0].to_string(), "h float32 [5, 7]");
}

#[test]
fn set_weight_supplies_a_layer_that_the_caffemodel_lacks() {
    let conv = "layer { name: 'ab' type: 'Convolution' bottom: 'x' top: 'y' convolution_param { num_output: 2 kernel_size: 1 } }";
    let (scratch, centres) = (Scratch::new(), noise(&[2, 3]));
    scratch.net(&after_input(&[1, 3, 1, 1], conv), &[]).write("centres.npy", npy(&centres));
    let y = &scratch.results("--set-weight ab:0=@centres.npy", &[("x", &array(&[1, 3, 1, 1], &[0.0, 1.0, 0.0]))])["y"];
    assert_close(y, &array(&[1, 2, 1, 1], &[centres[[0, 1]], centres[[1, 1]]]));
    scratch.write("centres.npy", npy(&noise(&[3, 2])));
    assert_mentions(&scratch.refusal("--set-weight ab:0=@centres.npy"), &["transposing"]);
}

#[test]
fn a_users_graph_stands_in_for_a_layer_at_any_opset() {
    let python =
        "layer { name: 'mine' type: 'Python' bottom: 'x' top: 'y' python_param { module: 'm' layer: 'Mine' } odd: 1 }";
    let (scratch, x, gain) = (Scratch::new(), noise(&[2, 3]), noise(&[3]));
    scratch.net(&after_input(x.shape(), python), &[("mine", std::slice::from_ref(&gain))]);
    assert_mentions(&scratch.refusal(""), &["--layer m.Mine=", "--alias", "--outputs"]);
    scratch.write(
        "own.onnx",
        onnx::model(18, "in a B 3\n in w 3\n out x B 1\n ints axes 1\n p = Mul a w\n x = ReduceMax p axes"),
    );
    let wanted = (&x * &gain).map_axis(caffe2onnx::ndarray::Axis(1), |row| row.fold(f32::MIN, |a, &b| a.max(b)));
    for words in [
        "--layer Mine=@own.onnx",
        "--layer mine=@own.onnx --opset 21 --input-shape N,3",
        "--layer Python=@own.onnx --opset 11",
    ] {
        assert_close(
            &scratch.results(words, &[("x", &x)])["y"],
            &wanted.clone().insert_axis(caffe2onnx::ndarray::Axis(1)),
        );
    }
    scratch.write("own.onnx", onnx::model(20, "in a 2 3\n in w 3\n out y 2 3\n y = Gelu a"));
    assert_mentions(&scratch.refusal("--layer Mine=@own.onnx"), &["Gelu", "--opset 20"]);
    scratch.write("own.onnx", onnx::model(13, "in a 2 3\n out y 2 3\n y = Relu a"));
    assert_mentions(&scratch.refusal("--layer Mine=@own.onnx"), &["1 input", "1 bottom and 1 weight"]);
}

#[test]
fn an_output_can_be_a_blob_before_it_is_overwritten() {
    let scratch = Scratch::new();
    let layers = "layer { name: 'step' type: 'Power' bottom: 'x' top: 'y' power_param { shift: -10 } }
        layer { name: 'step' type: 'Power' bottom: 'y' top: 'y' power_param { scale: 2 } }
        layer { name: 'abs' type: 'AbsVal' bottom: 'y' top: 'y' }";
    scratch.net(&after_input(&[1, 1], layers), &[]);
    let convert = |outputs: &[&str]| {
        let outputs = outputs.iter().map(|name| name.to_string()).collect();
        let options = caffe2onnx::Options { outputs, verify: true, ..Default::default() };
        let [prototxt, caffemodel, onnx] =
            ["net.prototxt", "net.caffemodel", "net.onnx"].map(|name| scratch.path(name));
        caffe2onnx::convert(prototxt, caffemodel, onnx, &options)
    };
    let names = ["y@step", "y@step#2", "y@abs", "y"];
    convert(&names).unwrap();
    let inputs = crate::support::arrays(&[("x", &array(&[1, 1], &[3.0]))]);
    let results = crate::support::execute(&scratch.path("net.onnx"), &inputs);
    assert_eq!(names.map(|name| results[name][[0, 0]]), [-7.0, -14.0, 14.0, 14.0]);
    assert_mentions(&convert(&["y@step#3"]).unwrap_err().to_string(), &["no blob named \"y@step#3\""]);
}
