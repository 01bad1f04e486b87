//! The portable forms, and `--target`.

use crate::support::*;

fn pooling(fields: &str) -> String {
    format!("layer {{ name: 'pool' type: 'Pooling' bottom: 'x' top: 'y' pooling_param {{ {fields} }} }}")
}

/// The operators of the net under `words`, once it is seen to compute what the literal translation does.
#[track_caller]
fn checked_operators(scratch: &Scratch, shape: &[usize], words: &str) -> String {
    let x = noise(shape);
    let wanted = scratch.results("--no-optimize", &[("x", &x)]);
    let got = scratch.results(words, &[("x", &x)]);
    assert_eq!(got.len(), wanted.len());
    wanted.iter().for_each(|(name, wanted)| assert_close(&got[name], wanted));
    operators(&scratch.path("net.onnx"))
}

#[test]
fn padding_that_tools_get_wrong_comes_from_a_pad() {
    let shape = [1, 2, 6, 7];
    for (fields, wanted) in [
        ("pool: AVE kernel_size: 3 pad: 1", "Pad AveragePool"),
        ("pool: MAX kernel_size: 3 pad: 1 stride: 2", "Pad MaxPool"),
        ("pool: MAX kernel_size: 3 pad: 1", "MaxPool"),
        ("pool: MAX kernel_size: 3 stride: 2", "Pad MaxPool"),
        ("pool: MAX kernel_h: 3 kernel_w: 2 stride: 2", "MaxPool"),
        ("pool: MAX kernel_h: 2 kernel_w: 3 stride: 2", "MaxPool"),
    ] {
        let scratch = Scratch::new();
        scratch.net(&after_input(&shape, &pooling(fields)), &[]);
        assert_eq!(checked_operators(&scratch, &shape, ""), wanted);
        assert_eq!(outline(&scratch.path("net.onnx")).contains("mode="), wanted.contains("Pad"));
    }
}

#[test]
fn an_overhanging_average_gets_factors_and_a_size_check_under_a_target() {
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 1, 3, 3], &pooling("pool: AVE kernel_size: 2 stride: 2")), &[]);
    let x = array(&[1, 1, 3, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]);
    let got = scratch.results("--target ncnn", &[("x", &x)]);
    assert_close(&got["y"], &array(&[1, 1, 2, 2], &[3.0, 4.5, 7.5, 9.0]));
    assert_eq!(operators(&scratch.path("net.onnx")), "Reshape Reshape Pad AveragePool Mul");

    scratch.net(&after_input(&[1, 2, 4, 4], &pooling("pool: AVE kernel_size: 2 stride: 2")), &[]);
    assert_eq!(checked_operators(&scratch, &[1, 2, 4, 4], "--target rknn"), "Reshape Reshape AveragePool");
}

#[test]
fn channels_are_cut_and_reordered_by_slices() {
    let scratch = Scratch::new();
    let slice = "layer { type: 'Slice' bottom: 'x' top: 'a' top: 'b' slice_param { slice_point: 1 } }";
    scratch.net(&after_input(&[1, 3, 1, 1], slice), &[]);
    let got = scratch.results("--rgb", &[("x", &array(&[1, 3, 1, 1], &[1.0, 2.0, 3.0]))]);
    assert_close(&got["a"], &array(&[1, 1, 1, 1], &[3.0]));
    assert_close(&got["b"], &array(&[1, 2, 1, 1], &[2.0, 1.0]));
    assert_eq!(operators(&scratch.path("net.onnx")), "Slice Slice Slice Concat Slice Slice");
}

#[test]
fn a_bias_a_dilated_deconvolution_and_a_reduction_take_portable_forms() {
    let layers = "
        layer { name: 'up' type: 'Deconvolution' bottom: 'x' top: 'u' convolution_param {
            num_output: 3 kernel_size: [2, 3] stride: 2 dilation: [3, 2] bias_term: false } }
        layer { type: 'ReLU' bottom: 'u' top: 'r' }
        layer { name: 'bias' type: 'Bias' bottom: 'r' top: 'b' }
        layer { type: 'Reduction' bottom: 'b' top: 'sum' reduction_param { axis: 1 } }";
    let scratch = Scratch::new();
    scratch.net(&after_input(&[2, 2, 3, 4], layers), &[("up", &[noise(&[2, 3, 2, 3])]), ("bias", &[noise(&[3])])]);
    assert_mentions(&checked_operators(&scratch, &[2, 2, 3, 4], ""), &["Relu BatchNormalization ReduceSum ReduceMean"]);
    assert_mentions(&outline(&scratch.path("net.onnx")), &["kernel_shape=4,5"]);

    let wanted = scratch.results("--no-optimize --outputs b", &[("x", &noise(&[2, 2, 3, 4]))]);
    assert_close(&scratch.results("--outputs b", &[("x", &noise(&[2, 2, 3, 4]))])["b"], &wanted["b"]);
}

#[test]
fn two_opposite_lstms_become_one() {
    let layers = "
        layer { name: 'f' type: 'Lstm' bottom: 'x' top: 'f' lstm_param { num_output: 2 } }
        layer { type: 'Reverse' bottom: 'x' top: 'r' reverse_param { axis: 0 } }
        layer { name: 'b' type: 'Lstm' bottom: 'r' top: 'b' lstm_param { num_output: 2 } }
        layer { type: 'Reverse' bottom: 'b' top: 'rb' reverse_param { axis: 0 } }
        layer { type: 'Concat' bottom: 'f' bottom: 'rb' top: 'y' concat_param { axis: 2 } }";
    let forward = [noise(&[8, 3]), noise(&[8, 2]), noise(&[8])];
    let backward = forward.clone().map(|weight| weight * -0.5);
    let scratch = Scratch::new();
    scratch.net(&after_input(&[5, 2, 3], layers), &[("f", &forward), ("b", &backward)]);
    assert_eq!(checked_operators(&scratch, &[5, 2, 3], ""), "LSTM Transpose Reshape");

    // With a half as an output, the two stay apart.
    scratch.convert("--outputs y,f").unwrap();
    assert_eq!(operators(&scratch.path("net.onnx")).matches("LSTM").count(), 2);
}

const LABELS: &str = "
    layer { name: 'relu' type: 'ReLU' bottom: 'x' top: 'scores' }
    layer { name: 'best' type: 'ArgMax' bottom: 'scores' top: 'label' }";

#[test]
fn a_target_ends_before_a_tail_that_it_cannot_run() {
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 4], LABELS), &[]);
    let summary = scratch.convert("--target ncnn").unwrap();
    assert_eq!(summary.outputs[0].name, "scores");
    assert_eq!(summary.opset, 12);
    assert_mentions(&summary.notes.join("\n"), &["\"best\"", "ArgMax", "caller"]);
    assert_eq!(scratch.convert("--target mnn").unwrap().outputs[0].name, "label");
    assert_mentions(&scratch.refusal("--target ncnn --opset 17"), &["opset 12"]);
}

#[test]
fn a_target_refuses_a_layer_in_the_middle_by_name() {
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 4], &format!("{LABELS} layer {{ type: 'Exp' bottom: 'label' top: 'y' }}")), &[]);
    assert_mentions(&scratch.refusal("--target ncnn"), &["net.prototxt", "\"best\"", "ncnn", "--outputs"]);
    assert!(!scratch.path("net.onnx").exists());
    scratch.convert("--target ncnn --outputs scores").unwrap();
}

#[test]
fn a_target_ends_a_detector_before_suppression_unless_it_is_kept() {
    let layers = "
        input: 'conf' input_shape { dim: [1, 4] }
        input: 'priors' input_shape { dim: [1, 2, 8] }
        layer { name: 'detect' type: 'DetectionOutput' bottom: 'x' bottom: 'conf' bottom: 'priors' top: 'rows'
            detection_output_param { num_classes: 2 keep_top_k: 2 nms_param { top_k: 2 } } }";
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 8], layers), &[]);
    let summary = scratch.convert("--target tensorrt").unwrap();
    assert_eq!(summary.outputs[0].name, "rows_boxes");
    assert_mentions(&summary.notes.join("\n"), &["suppression", "caller"]);

    assert_eq!(scratch.convert("--target tensorrt --keep-nms").unwrap().outputs[0].name, "rows");
    let (status, _, messages) = scratch.command("rewrite @net.onnx @out.onnx --target tensorrt");
    assert_eq!(status, 1);
    assert_mentions(&messages, &["NonMaxSuppression", "--keep-nms"]);
    assert_eq!(scratch.command("rewrite @net.onnx @out.onnx --target tensorrt --keep-nms").0, 0);
}

#[test]
fn rewrite_runs_the_passes_of_a_target() {
    let scratch = Scratch::new();
    let lines = "in x 1 2 5 5\nout y 1 2 3 3\ny = AveragePool x : kernel_shape=[3,3] strides=[2,2] pads=[1,1,1,1]";
    let before = scratch.write("in.onnx", onnx::model(13, lines));
    assert_eq!(scratch.command("rewrite @in.onnx @out.onnx --target ncnn").0, 0);
    assert_eq!(operators(&scratch.path("out.onnx")), "Pad AveragePool Mul");
    let inputs = arrays(&[("x", &noise(&[1, 2, 5, 5]))]);
    assert_close(&execute(&scratch.path("out.onnx"), &inputs)["y"], &execute(&before, &inputs)["y"]);
}

#[test]
fn broadcasts_are_spelt_out_for_opencv_4() {
    let scratch = Scratch::new();
    let lines = "in x 2 3 4\nin gate 3 1\nnoise row 4\nout y 2 3 4\ns = Add x row\ny = Mul s gate";
    let before = scratch.write("in.onnx", onnx::model(13, lines));
    assert_eq!(scratch.command("rewrite @in.onnx @out.onnx --target opencv4").0, 0);
    assert_eq!(operators(&scratch.path("out.onnx")), "Add Reshape Concat Concat Mul");
    let inputs = arrays(&[("x", &noise(&[2, 3, 4])), ("gate", &noise(&[3, 1]))]);
    assert_close(&execute(&scratch.path("out.onnx"), &inputs)["y"], &execute(&before, &inputs)["y"]);

    scratch.write("in.onnx", onnx::model(13, "in x N 3 4\nnoise row 4\nout y N 3 4\ny = Add x row"));
    assert_mentions(&scratch.command("rewrite @in.onnx @out.onnx --target opencv4").2, &["broadcasting", "\"y\""]);
}

#[test]
fn ncnn_gets_no_reduction_over_the_batch() {
    let scratch = Scratch::new();
    for (batch, status) in [(2, 1), (1, 0)] {
        let lines = format!("in x {batch} 3 4 4\nout y 1 3 1 1\ny = ReduceMean x : axes=[0,2,3]");
        scratch.write("in.onnx", onnx::model(13, &lines));
        assert_eq!(scratch.command("rewrite @in.onnx @out.onnx --target ncnn").0, status);
    }
}
