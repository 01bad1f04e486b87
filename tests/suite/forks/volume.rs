//! Windows over volumes and C3D's files, against the forks' formulas spelt out element by element.

use caffe2onnx::Net;
use caffe2onnx::ndarray::{ArrayD, Dimension, IxDyn, indices};

use crate::support::*;

/// A pooling's window along one axis.
#[derive(Clone, Copy)]
struct Slide {
    kernel: i64,
    stride: i64,
    dilation: i64,
    before: i64,
    after: i64,
}

fn slide(kernel: i64, stride: i64, pad: i64) -> Slide {
    Slide { kernel, stride, dilation: 1, before: pad, after: pad }
}

#[derive(Clone, Copy)]
enum Pooled {
    Max,
    Position,
    Average,
    AverageOfInside,
}

/// Pools the last axes of `x` into `sizes` windows.
fn pooled(x: &ArrayD<f32>, kind: Pooled, slides: &[Slide], sizes: &[usize]) -> ArrayD<f32> {
    let first = x.ndim() - slides.len();
    let map = &x.shape()[first..];
    let kernel: Vec<_> = slides.iter().map(|slide| slide.kernel as usize).collect();
    ArrayD::from_shape_fn([&x.shape()[..first], sizes].concat(), |at| {
        let mut inside = Vec::new();
        let mut counted = 0;
        for tap in indices(IxDyn(&kernel)) {
            let place = |axis: usize| {
                let Slide { stride, dilation, before, .. } = slides[axis];
                at[first + axis] as i64 * stride - before + tap[axis] as i64 * dilation
            };
            let axes = 0..slides.len();
            counted += usize::from(axes.clone().all(|axis| place(axis) < map[axis] as i64 + slides[axis].after));
            if axes.clone().all(|axis| (0..map[axis] as i64).contains(&place(axis))) {
                let mut index = at.slice()[..first].to_vec();
                index.extend(axes.clone().map(|axis| place(axis) as usize));
                inside.push((x[&index[..]], axes.fold(0, |flat, axis| flat * map[axis] + index[first + axis])));
            }
        }
        let sum: f32 = inside.iter().map(|(value, _)| value).sum();
        let best = inside.iter().rev().max_by(|a, b| a.0.total_cmp(&b.0));
        match kind {
            Pooled::Max => best.map_or(f32::MIN, |best| best.0),
            Pooled::Position => best.map_or(-1.0, |best| best.1 as f32),
            Pooled::Average => sum / counted as f32,
            Pooled::AverageOfInside => sum / inside.len() as f32,
        }
    })
}

fn run(x: &ArrayD<f32>, layer: &str, options: &str) -> Arrays {
    let text = after_input(x.shape(), &format!("layer {{ name: 'l' bottom: 'x' top: 'y' {layer} }}"));
    Scratch::new().net(&text, &[]).results(options, &[("x", x)])
}

fn pooling(x: &ArrayD<f32>, fields: &str) -> ArrayD<f32> {
    run(x, &format!("type: 'Pooling' pooling_param {{ {fields} }}"), "").remove("y").unwrap()
}

#[test]
fn a_volume_has_a_mask_of_positions_within_each_channel() {
    let x = noise(&[2, 2, 5, 4, 6]);
    let layer = "top: 'mask' type: 'Pooling' pooling_param { kernel_size: [2, 3, 3] stride: 2 pad: [0, 1, 1] }";
    let slides = [slide(2, 2, 0), slide(3, 2, 1), slide(3, 2, 1)];
    let got = run(&x, layer, "");
    assert_close(&got["y"], &pooled(&x, Pooled::Max, &slides, &[3, 3, 4]));
    assert_close(&got["mask"], &pooled(&x, Pooled::Position, &slides, &[3, 3, 4]));
}

#[test]
fn axis_names_the_channels() {
    let x = noise(&[2, 3, 2, 5, 6]);
    let wanted = pooled(&x, Pooled::Average, &[slide(3, 2, 1); 2], &[3, 4]);
    assert_close(&pooling(&x, "pool: AVE axis: 2 kernel_size: 3 stride: 2 pad: 1"), &wanted);
}

#[test]
fn forks_differ_in_dropping_a_window_on_an_axis_without_padding() {
    let x = noise(&[1, 1, 4, 4, 4]);
    let layer = "type: 'Pooling' pooling_param { kernel_size: [1, 3, 3] stride: [2, 1, 1] pad: [0, 1, 1] }";
    let slides = [slide(1, 2, 0), slide(3, 1, 1), slide(3, 1, 1)];
    assert_close(&run(&x, layer, "")["y"], &pooled(&x, Pooled::Max, &slides, &[2, 4, 4]));
    assert_close(&run(&x, layer, "--variant Pooling=r-c3d")["y"], &pooled(&x, Pooled::Max, &slides, &[3, 4, 4]));
}

#[test]
fn dilated_windows_overhang_and_may_be_padded_by_more_than_their_kernel() {
    let x = noise(&[1, 2, 9, 8]);
    let slides = [Slide { dilation: 3, ..slide(2, 3, 2) }, Slide { dilation: 2, ..slide(3, 2, 1) }];
    let fields = "kernel_size: [2, 3] stride: [3, 2] pad: [2, 1] dilation: [3, 2]";
    assert_close(&pooling(&x, fields), &pooled(&x, Pooled::Max, &slides, &[4, 4]));
    assert_close(&pooling(&x, &format!("pool: AVE {fields}")), &pooled(&x, Pooled::Average, &slides, &[4, 4]));
}

#[test]
fn vendors_pad_and_round_their_averages_in_their_own_ways() {
    let x = noise(&[1, 2, 6, 7]);
    let uneven = [Slide { after: 0, ..slide(3, 2, 2) }, Slide { after: 1, ..slide(3, 2, 0) }];
    let same = [Slide { after: 1, ..slide(3, 2, 0) }, slide(3, 2, 1)];
    let padded = [slide(3, 2, 1); 2];
    let cases = [
        ("pad_t: 2 pad_r: 1", Pooled::Average, uneven, [4, 4]),
        ("pad_t: 2 pad_r: 1 ceil_mode: false", Pooled::Average, uneven, [3, 3]),
        ("pad_type: 1", Pooled::Average, same, [3, 4]),
        ("pad: 1 torch_pooling: true", Pooled::Average, padded, [3, 4]),
        ("pad: 1 avg_include_pad: false", Pooled::AverageOfInside, padded, [4, 4]),
        ("pad: 1 avg_include_pad: false engine: CAFFE", Pooled::Average, padded, [4, 4]),
    ];
    for (fields, kind, slides, sizes) in cases {
        let got = pooling(&x, &format!("pool: AVE kernel_size: 3 stride: 2 {fields}"));
        compare(got.view(), pooled(&x, kind, &slides, &sizes).view(), 1e-5).expect(fields);
    }
}

#[test]
fn a_model_for_one_size_pools_another_as_caffe_does() {
    let layer = "layer { name: 'l' type: 'Pooling' bottom: 'x' top: 'y'
        pooling_param { pool: AVE kernel_size: 3 stride: 2 } }";
    let x = noise(&[1, 2, 6, 8]);
    let got = Scratch::new().net(&after_input(&[1, 2, 3, 3], layer), &[]).results("", &[("x", &x)]);
    assert_close(&got["y"], &pooled(&x, Pooled::Average, &[slide(3, 2, 0); 2], &[3, 4]));
}

#[test]
fn an_overhanging_average_that_cudnn_computed_is_refused() {
    let layer = "layer { name: 'l' type: 'NdPooling' bottom: 'x' top: 'y'
        pooling_param { pool: AVE kernel_shape { dim: [2, 2, 2] } stride_shape { dim: [2, 2, 2] } } }";
    let scratch = Scratch::new();
    assert_mentions(&scratch.net(&after_input(&[1, 1, 3, 4, 4], layer), &[]).refusal(""), &["cuDNN"]);
    scratch.convert("--input-shape 1,1,4,4,4").unwrap();
}

#[test]
fn c3ds_video_layer_gives_the_shape_of_a_clip() {
    let text = "layers { name: 'data' type: VIDEO_DATA top: 'x' top: 'label'
            image_data_param { batch_size: 2 crop_size: 4 new_height: 8 new_width: 9 new_length: 5 use_image: true } }
        layers { name: 'prob' type: VOXEL_SOFTMAX bottom: 'x' top: 'y' }";
    let scratch = Scratch::new();
    scratch.net(text, &[]).convert("").unwrap();
    assert_mentions(&outline(&scratch.path("net.onnx")), &["y [2, 3, 5, 4, 4] = Softmax(x) axis=1"]);
}

#[test]
fn tsns_video_layer_stacks_its_frames_as_channels() {
    let text = "layer { name: 'data' type: 'VideoData' top: 'x' top: 'label' transform_param { crop_size: 4 }
            video_data_param { batch_size: 2 new_length: 5 num_segments: 3 modality: FLOW } }
        layer { name: 'l' type: 'TanH' bottom: 'x' top: 'y' }";
    let scratch = Scratch::new();
    scratch.net(text, &[]).convert("").unwrap();
    assert_mentions(&outline(&scratch.path("net.onnx")), &["y [2, 30, 4, 4]"]);
}

#[test]
fn c3ds_weights_survive_export_import_and_an_edit() {
    let [prototxt, caffemodel] =
        ["prototxt", "caffemodel"].map(|end| format!("tests/cases/tail/c3d-v1-net-a/net.{end}"));
    let scratch = Scratch::new();
    caffe2onnx::export_weights(&caffemodel, scratch.path("w.npz")).unwrap();
    assert_eq!(read_npz(&scratch.path("w.npz"))["conv1a:0"].shape(), [3, 3, 3, 3, 3]);
    caffe2onnx::import_weights(&caffemodel, scratch.path("w.npz"), scratch.path("copy")).unwrap();
    assert_eq!(std::fs::read(scratch.path("copy")).unwrap(), std::fs::read(&caffemodel).unwrap());

    // Under a new name the layer is appended, and C3D must be able to read that too.
    let renamed = std::fs::read_to_string(prototxt).unwrap().replacen("name: \"conv1a\"", "name: \"first\"", 1);
    let renamed = scratch.write("renamed.prototxt", renamed);
    let weight = noise(&[3, 3, 3, 3, 3]);
    let mut net = Net::open(&renamed, &caffemodel).unwrap();
    net.set_weight("first", 0, weight.clone()).unwrap();
    net.set_weight("first", 1, noise(&[3])).unwrap();
    net.save(scratch.path("edited")).unwrap();
    caffe2onnx::export_weights(scratch.path("edited"), scratch.path("w.npz")).unwrap();
    let saved = read_npz(&scratch.path("w.npz"));
    assert_eq!(saved["first:0"], weight);
    assert_eq!(saved["first:1"].shape(), [1, 1, 1, 1, 3]);
}

#[test]
fn conv_lstm_adds_its_static_input_at_every_step() {
    let text = "input: 'x' input_shape { dim: [2, 1, 1, 1, 1] } input: 'keep' input_shape { dim: [2, 1] }
        input: 'image' input_shape { dim: [1, 1, 1, 1, 1] }
        layer { name: 'l' type: 'ConvLSTM' bottom: 'x' bottom: 'keep' bottom: 'image' top: 'y'
            lstm_conv_param { num_output: 1 kernel_size: 1 } lstm_debug_param { disable_hadamard: true } }";
    let [of_x, of_image, of_output, bias] =
        [[0.5, -0.3, 0.8, 0.2], [0.1, 0.7, -0.6, 0.9], [-0.4, 0.3, 0.2, 0.6], [0.3, 0.1, -0.2, 0.4]];
    let filters = |values: [f32; 4]| array(&[4, 1, 1, 1], &values);
    let unused = || array(&[1], &[9.0]);
    let blobs = [
        filters(of_x),
        filters(of_image),
        unused(),
        unused(),
        filters(of_output),
        array(&[4], &bias),
        unused(),
        unused(),
    ];

    let sigmoid = |x: f32| 1.0 / (1.0 + (-x).exp());
    let frames = [0.7, -1.2];
    let mut outputs = vec![0.0];
    let mut cell = 0.0;
    for (step, frame) in frames.into_iter().enumerate() {
        let gate = |at: usize| of_x[at] * frame + of_image[at] * 1.5 + of_output[at] * outputs[step] + bias[at];
        cell = sigmoid(gate(1)) * cell + sigmoid(gate(0)) * gate(3).tanh();
        outputs.push(sigmoid(gate(2)) * cell.tanh());
    }

    let x = array(&[2, 1, 1, 1, 1], &frames);
    let inputs = [("x", &x), ("keep", &array(&[2, 1], &[0.0, 1.0])), ("image", &array(&[1; 5], &[1.5]))];
    let got = Scratch::new().net(text, &[("l", &blobs)]).results("", &inputs);
    assert_close(&got["y"], &array(x.shape(), &outputs[1..]));
}
