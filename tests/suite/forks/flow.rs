//! The flow and resizing layers against their formulas, in forms that have no recorded case.

use caffe2onnx::ndarray::{ArrayD, Axis, IxDyn, s};

use crate::support::{Scratch, after_input, array, assert_close, assert_mentions, noise};

/// A net whose one layer, `l`, reads `x` and writes `y`.
fn one_layer(shape: &[usize], layer: &str, blobs: &[ArrayD<f32>]) -> Scratch {
    let scratch = Scratch::new();
    let prototxt = after_input(shape, &format!("layer {{ name: 'l' bottom: 'x' top: 'y' {layer} }}"));
    let weights = [("l", blobs)];
    scratch.net(&prototxt, if blobs.is_empty() { &[] } else { &weights });
    scratch
}

fn top(scratch: &Scratch, words: &str, x: &ArrayD<f32>) -> ArrayD<f32> {
    scratch.results(words, &[("x", x)]).remove("y").unwrap()
}

/// Checks a layer without weights at a fixed size and with dynamic axes.
#[track_caller]
fn assert_gives(layer: &str, x: &ArrayD<f32>, wanted: &ArrayD<f32>) {
    let scratch = one_layer(x.shape(), layer, &[]);
    for words in ["", "--dynamic"] {
        assert_close(&top(&scratch, words, x), wanted);
    }
}

/// Each top pixel as a weighted mean of the bottom's, by `weight(top row, top column, row, column)`.
fn weighted_means(x: &ArrayD<f32>, [height, width]: [usize; 2], weight: impl Fn([f32; 4]) -> f32) -> ArrayD<f32> {
    ArrayD::from_shape_fn(IxDyn(&[x.shape()[0], x.shape()[1], height, width]), |at| {
        let mut sum = 0.0;
        let mut total = 0.0;
        for ((row, column), value) in x.slice(s![at[0], at[1], .., ..]).indexed_iter() {
            let weight = weight([at[2], at[3], row, column].map(|index| index as f32));
            sum += weight * value;
            total += weight;
        }
        if total == 0.0 { 0.0 } else { sum / total }
    })
}

fn triangle(offset: f32) -> f32 {
    (1.0 - offset.abs()).max(0.0)
}

#[test]
fn resample_stretches_its_kernel_on_both_axes_if_either_shrinks() {
    let x = noise(&[2, 2, 4, 31]);
    // The first shrinks by enough to be filtered by a matrix, and leaves rows that no pixel reaches.
    for (height, width, antialias) in [(15, 3, true), (3, 20, true), (3, 20, false), (7, 40, true), (8, 62, true)] {
        let fy = 4.0 / height as f32;
        let fx = 31.0 / width as f32;
        let [ay, ax] = if antialias && fx.max(fy) > 1.0 { [fy, fx] } else { [1.0, 1.0] };
        let wanted = weighted_means(&x, [height, width], |[y, x, row, column]| {
            triangle((y * fy + fx / 2.0 - 0.5 - row) / ay) * triangle((x * fx + fy / 2.0 - 0.5 - column) / ax)
        });
        let fields = format!("height: {height} width: {width} antialias: {antialias}");
        assert_gives(&format!("type: 'Resample' resample_param {{ {fields} }}"), &x, &wanted);
    }
}

#[test]
fn downsample_leaves_nan_out_unless_it_weighs_too_much() {
    let nan = f32::NAN;
    let x = array(&[1, 1, 2, 5], &[1.0, 2.0, 3.0, nan, 5.0, nan, 2.0, 3.0, 4.0, 5.0]);
    // The weights along a row are 4, 3, 2, 1, 0 for the first top pixel, and their mirror image for the second.
    let wanted = array(&[1, 1, 2, 2], &[16.0 / 9.0, 28.0 / 7.0, nan, 4.0]);
    assert_gives("type: 'Downsample' downsample_param { top_height: 2 top_width: 2 }", &x, &wanted);
}

#[test]
fn correlation_heeds_both_strides() {
    let x = noise(&[2, 3, 6, 7]);
    let padded = |n: usize, c: usize, row: usize, column: usize| {
        x.get([n, c, row.wrapping_sub(4), column.wrapping_sub(4)]).copied().unwrap_or(0.0)
    };
    for kind in ["MULTIPLY", "SUBTRACT"] {
        let wanted = ArrayD::from_shape_fn(IxDyn(&[2, 9, 4, 5]), |at| {
            let [row, column] = [at[2] * 2 + 3, at[3] * 2 + 3];
            let cost = |c| {
                let a = padded(at[0], c, row, column);
                let b = padded(at[0], c, row + at[1] / 3 * 2 - 2, column + at[1] % 3 * 2 - 2);
                if kind == "MULTIPLY" { a * b } else { (a - b).abs() }
            };
            (0..3).map(cost).sum::<f32>() / 3.0
        });
        let fields =
            format!("pad: 4 kernel_size: 1 max_displacement: 3 stride_1: 2 stride_2: 2 correlation_type: {kind}");
        assert_gives(&format!("type: 'Correlation' bottom: 'x' correlation_param {{ {fields} }}"), &x, &wanted);
    }
}

#[test]
fn a_flow_that_leaves_the_image_or_is_nan_gives_the_fill_value() {
    let x = array(&[1, 2, 1, 4], &[0.5, f32::NAN, 1e30, 0.5, 0.0, 0.0, 0.0, 0.25]);
    let scratch =
        one_layer(x.shape(), "type: 'FlowWarp' bottom: 'x' flow_warp_param { fill_value: NOT_A_NUMBER }", &[]);
    let y = top(&scratch, "", &x);
    assert_close(&y.slice(s![0, 1, 0, ..]).to_owned().into_dyn(), &array(&[4], &[0.0, f32::NAN, f32::NAN, 0.25]));
}

#[test]
fn a_grid_layer_marks_the_warp_as_liteflownets() {
    let x = noise(&[1, 2, 3, 4]);
    let scratch = Scratch::new();
    let layers = "layer { name: 'g' type: 'Grid' bottom: 'x' top: 'g' }
                  layer { name: 'w' type: 'Warp' bottom: 'x' bottom: 'g' top: 'y' }";
    scratch.net(&after_input(x.shape(), layers), &[]);
    assert_close(&top(&scratch, "", &x), &x);
}

#[test]
fn exp_max_subtracts_the_maximum_only_in_the_first_item() {
    let x = array(&[2, 2, 1, 1], &[1.0, 3.0, 1.0, 3.0]);
    assert_gives("type: 'ExpMax' expmax_param { base: 2 shift: 1 }", &x, &array(x.shape(), &[0.5, 2.0, 4.0, 16.0]));
}

#[test]
fn a_mean_image_applies_only_at_its_own_size() {
    let image = noise(&[1, 2, 2, 3]);
    let blobs = [array(&[1, 1, 1, 1], &[10.0]), image.clone(), noise(&[1, 2, 1, 1])];
    let scratch =
        one_layer(&[1, 2, 2, 3], "type: 'DataAugmentation' augmentation_param { recompute_mean: 10 }", &blobs);
    let x = noise(&[2, 2, 2, 3]);
    assert_close(&top(&scratch, "--dynamic", &x), &(&x - &image));
    let x = noise(&[1, 2, 4, 3]);
    let averages = image.sum_axis(Axis(3)).sum_axis(Axis(2)) / 6.0;
    assert_close(&top(&scratch, "--dynamic", &x), &(&x - &averages.into_shape_with_order(IxDyn(&[2, 1, 1])).unwrap()));
}

#[test]
fn an_unfinished_mean_takes_in_the_batch() {
    let blobs = [array(&[1, 1, 1, 1], &[3.0]), array(&[1, 1, 1, 1], &[4.0]), array(&[1, 1, 1, 1], &[4.0])];
    let x = array(&[2, 1, 1, 1], &[6.0, 10.0]);
    let scratch = one_layer(x.shape(), "type: 'DataAugmentation' augmentation_param { recompute_mean: 10 }", &blobs);
    assert_close(&top(&scratch, "", &x), &array(x.shape(), &[1.0, 5.0]));
}

#[test]
fn a_training_nets_augmentation_is_a_centre_crop_when_testing() {
    let layers = "
        layer { name: 'a' type: 'DataAugmentation' bottom: 'x' top: 'a' top: 'p'
                augmentation_param { crop_width: 2 crop_height: 2 rotate { spread: 0.4 } } }
        layer { name: 'q' type: 'GenerateAugmentationParameters' bottom: 'p' bottom: 'x' bottom: 'a' top: 'q'
                augmentation_param { zoom { spread: 0.1 } } }
        layer { name: 'f' type: 'FlowAugmentation' bottom: 'x' bottom: 'p' bottom: 'q' top: 'y'
                augmentation_param { crop_width: 2 crop_height: 2 } }";
    let x = noise(&[1, 2, 4, 5]);
    let scratch = Scratch::new();
    scratch.net(&after_input(x.shape(), layers), &[]);
    assert_close(&top(&scratch, "--outputs y", &x), &x.slice(s![.., .., 1..3, 2..4]).to_owned().into_dyn());
    assert_mentions(&scratch.refusal("--outputs y --phase train"), &["random"]);
}

#[test]
fn the_diagonal_filler_scales_each_channel_of_a_flow() {
    let filler = "weight_filler { type: 'diagonal' diag_val: 0.5 } bias_filler { type: 'constant' }";
    let layer = format!("type: 'Convolution' convolution_param {{ num_output: 3 kernel_h: 1 kernel_w: 2 {filler} }}");
    let x = array(&[1, 2, 1, 2], &[1.0, 3.0, 5.0, 7.0]);
    assert_gives(&layer, &x, &array(&[1, 3, 1, 1], &[1.0, 6.0, 0.0]));
}

#[test]
fn numbers_from_a_side_file_are_supplied_as_a_weight() {
    let x = noise(&[2, 2, 1, 3]);
    let numbers = noise(&[1, 2, 1, 3]);
    let shifted = "type: 'PowerFile' power_file_param { shift_file: 'shift.txt' }";
    let centred = "type: 'Mean' mean_param { operation: ADD file: 'mean.binaryproto' }";
    for (layer, shape) in [(shifted, &[6][..]), (centred, &[2, 1, 3])] {
        let scratch = one_layer(x.shape(), layer, &[]);
        assert_mentions(&scratch.refusal(""), &["--set-weight l:0=FILE.npy", &format!("{shape:?}")]);
        scratch.write("numbers.npy", crate::support::npy(&array(shape, numbers.as_slice().unwrap())));
        assert_close(&top(&scratch, "--set-weight l:0=@numbers.npy", &x), &(&x + &numbers));
    }
}

#[test]
fn accum_grows_only_if_both_sides_do() {
    let x = array(&[1, 1, 2, 2], &[0.0, 2.0, 4.0, 6.0]);
    let grown = array(&[1, 1, 3, 3], &[0.0, 1.0, 2.0, 2.0, 3.0, 4.0, 4.0, 5.0, 6.0]);
    assert_gives("type: 'Accum' accum_param { size_divisible_by: 3 }", &x, &grown);
    assert_gives("type: 'Accum' accum_param { top_height: 5 top_width: 2 }", &x, &x);
}

#[test]
fn a_resize_without_a_type_needs_its_variant() {
    let x = array(&[1, 1, 1, 2], &[2.0, 4.0]);
    let scratch = one_layer(x.shape(), "type: 'Resize' resize_param { height: 1 width: 4 }", &[]);
    assert_mentions(&scratch.refusal(""), &["Resize=densebox", "Resize=maskyolo"]);
    assert_close(&top(&scratch, "--variant Resize=densebox", &x), &array(&[1, 1, 1, 4], &[2.0, 3.0, 4.0, 2.0]));
    assert_close(&top(&scratch, "--variant Resize=maskyolo", &x), &array(&[1, 1, 1, 4], &[2.0, 2.0, 4.0, 4.0]));
    let by_ratio = "type: 'Resize' resize_param { resize_ratio: 1.5 }";
    assert_gives(by_ratio, &x, &array(&[1, 1, 1, 3], &[2.0, 2.0, 4.0]));
}

#[test]
fn resize_bilinear_has_four_ways_to_place_a_lone_pixel() {
    let x = array(&[1, 2, 2, 1], &[0.0, 4.0, 8.0, 12.0]);
    let modes = [
        ("", [0.0, 2.0, 4.0, 4.0]),
        ("align_corners: true", [0.0, 4.0 / 3.0, 8.0 / 3.0, 4.0]),
        ("half_pixel_centers: true", [4.0, 5.0, 7.0, 8.0]),
        ("pytorch_half_pixel: true", [0.0, 1.0, 3.0, 4.0]),
    ];
    for (mode, wanted) in modes {
        let layer =
            format!("type: 'ResizeBilinear' resize_bilinear_param {{ scale_height: 0.5 scale_width: 2 {mode} }}");
        assert_gives(&layer, &x, &array(&[1, 1, 4, 1], &wanted));
    }
}

#[test]
fn a_second_bottom_that_is_no_mask_gives_upsample_its_size() {
    let layers = "input: 'like' input_shape { dim: [1, 1, 2, 3] }
                  layer { name: 'l' type: 'Upsample' bottom: 'x' bottom: 'like' top: 'y' }";
    let x = array(&[1, 1, 1, 2], &[2.0, 4.0]);
    let scratch = Scratch::new();
    let results =
        scratch.net(&after_input(x.shape(), layers), &[]).results("", &[("x", &x), ("like", &noise(&[1, 1, 2, 3]))]);
    assert_close(&results["y"], &array(&[1, 1, 2, 3], &[2.0, 3.0, 4.0, 2.0, 3.0, 4.0]));
}

#[test]
fn the_forks_accidents_and_absurd_sizes_are_refused() {
    let leftwards = "kernel_size: 1 max_displacement: 1 single_direction: -1";
    let refusals = [
        ("type: 'Resample' resample_param { height: 1 width: 6 type: NEAREST }", "outside the image"),
        ("type: 'Resample' resample_param { height: 2000000000 width: 6 }", "`height`"),
        ("type: 'Downsample' downsample_param { top_height: 1 top_width: 2 }", "divides by zero"),
        (&format!("type: 'Correlation1D' bottom: 'x' correlation_param {{ {leftwards} }}"), "row before"),
        (
            "type: 'Correlation' bottom: 'x' correlation_param { kernel_size: 1 max_displacement: 4000000000 }",
            "at most",
        ),
        ("type: 'Transformer' bottom: 'x'", "square"),
        ("type: 'Eltwise' eltwise_param { operation: MAX }", "SUM"),
        ("type: 'ImResize' imresize_param { start_scale: 1.5 }", "at most 1"),
        ("type: 'Resize' resize_param { type: NEAREST height: 8 width: 12 }", "reads past"),
    ];
    for (layer, words) in refusals {
        assert_mentions(&one_layer(&[1, 1, 4, 6], layer, &[]).refusal(""), &[words]);
    }
}

#[test]
fn ground_truth_that_is_resized_to_a_result_is_no_output() {
    let layers = "
        layer { name: 'data' type: 'CustomData' top: 'x' top: 'blob2' }
        layer { name: 'c' type: 'Convolution' bottom: 'x' top: 'y' reshape_every_iter: false
                convolution_param { num_output: 1 kernel_size: 1 bias_term: false } }
        layer { name: 'd' type: 'Downsample' bottom: 'blob2' bottom: 'y' top: 'small' }
        layer { name: 'loss' type: 'L1Loss' bottom: 'y' bottom: 'small' top: 'loss' }";
    let x = noise(&[1, 1, 2, 3]);
    let scratch = Scratch::new();
    let results =
        scratch.net(layers, &[("c", &[array(&[1, 1, 1, 1], &[2.0])])]).results("--input-shape x=1,1,2,3", &[("x", &x)]);
    assert_eq!(results.keys().collect::<Vec<_>>(), ["y"]);
    assert_close(&results["y"], &(&x * 2.0));
}
