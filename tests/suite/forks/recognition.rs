//! The layers for faces, segmentation and normalisation, against their formulas, where no recorded case reaches.

use caffe2onnx::ndarray::{Array4, ArrayD, Axis, concatenate, s};

use crate::support::{Scratch, array, assert_close, assert_mentions, noise};

/// A net of one layer `l`, whose bottoms are the inputs `x` and `z`, and whose first top is `y`.
fn net(inputs: &[&ArrayD<f32>], layer: &str, blobs: &[ArrayD<f32>]) -> Scratch {
    let mut text = String::new();
    let mut bottoms = String::new();
    for (name, input) in ["x", "z"].iter().zip(inputs) {
        text += &format!("input: '{name}' input_shape {{ dim: {:?} }}\n", input.shape());
        bottoms += &format!("bottom: '{name}' ");
    }
    let scratch = Scratch::new();
    scratch.net(&format!("{text} layer {{ name: 'l' {bottoms} top: 'y' {layer} }}"), &[("l", blobs)]);
    scratch
}

fn top(name: &str, words: &str, inputs: &[&ArrayD<f32>], layer: &str, blobs: &[ArrayD<f32>]) -> ArrayD<f32> {
    let named: Vec<_> = ["x", "z"].into_iter().zip(inputs.iter().copied()).collect();
    net(inputs, layer, blobs).results(words, &named).remove(name).unwrap()
}

fn y(inputs: &[&ArrayD<f32>], layer: &str, blobs: &[ArrayD<f32>]) -> ArrayD<f32> {
    top("y", "", inputs, layer, blobs)
}

fn image(shape: [usize; 4], value: impl Fn(usize, usize, usize, usize) -> f32) -> ArrayD<f32> {
    Array4::from_shape_fn(shape, |(n, c, h, w)| value(n, c, h, w)).into_dyn()
}

#[test]
fn deconvnet_unpools_without_a_mask_at_any_size() {
    let x = noise(&[2, 2, 4, 3]);
    for (kernel, stride, size) in [([3, 2], [2, 3], [6, 11]), ([1, 4], [3, 1], [5, 2]), ([2, 2], [2, 2], [7, 5])] {
        for mode in ["MAX", "TILE", "AVE"] {
            let mut wanted = ArrayD::zeros(vec![2, 2, size[0], size[1]]);
            for (at, value) in x.indexed_iter() {
                let start = [at[2] * stride[0], at[3] * stride[1]];
                let end = [0, 1].map(|axis| size[axis].min(start[axis] + kernel[axis]));
                if mode == "MAX" {
                    wanted[[at[0], at[1], start[0].min(size[0] - 1), start[1].min(size[1] - 1)]] = *value;
                } else if start[0] < end[0] && start[1] < end[1] {
                    let mut window = wanted.slice_mut(s![at[0], at[1], start[0]..end[0], start[1]..end[1]]);
                    window += if mode == "AVE" { value / window.len() as f32 } else { *value };
                }
            }
            let layer = format!(
                "type: 'UnPooling' unpooling_param {{ unpool: {mode} kernel_h: {} kernel_w: {} stride_h: {}
                 stride_w: {} unpool_h: {} unpool_w: {} }}",
                kernel[0], kernel[1], stride[0], stride[1], size[0], size[1]
            );
            assert_close(&y(&[&x], &layer, &[]), &wanted);
        }
    }
}

#[test]
fn merge_crop_keeps_its_order_of_unequal_channels_and_can_drop_a_bottom() {
    for (first, second) in [(2, 5), (3, 2)] {
        let a = noise(&[2, first, 2, 3]);
        let b = noise(&[2, second, 5, 5]);
        for keeps_first in [true, false] {
            let wanted = image([2, first + second, 2, 3], |n, c, h, w| {
                let plane = n * (first + second) + c;
                if c / first % 2 == 1 {
                    return b[[n, plane % second, h + 1, w + 1]];
                }
                if keeps_first { a[[n, plane % first, h, w]] } else { 0.0 }
            });
            let layer = format!("type: 'MergeCrop' mergecrop_param {{ forward: {keeps_first} }}");
            assert_close(&y(&[&a, &b], &layer, &[]), &wanted);
        }
    }
}

#[test]
fn attention_masks_may_be_smaller_or_larger_than_the_map() {
    let x = noise(&[2, 2, 4, 2]);
    let masks = noise(&[2, 15, 4, 2]);
    let attention = |n: usize, p: [usize; 2], q: [usize; 2]| {
        let is_inside = p[0].abs_diff(q[0]) <= 1;
        if is_inside { masks[[n, (q[0] + 1 - p[0]) * 5 + q[1] + 2 - p[1], p[0], p[1]]] } else { 0.0 }
    };
    for kind in ["COLLECT", "DISTRIBUTE"] {
        let wanted = image([2, 2, 4, 2], |n, c, h, w| {
            let mut sum = 0.0;
            let mut total = 0.0;
            for source in (0..8).map(|at| [at / 2, at % 2]) {
                let raw = if kind == "COLLECT" { attention(n, [h, w], source) } else { attention(n, source, [h, w]) };
                sum += raw.exp() * x[[n, c, source[0], source[1]]];
                total += raw.exp();
            }
            sum / total / 15.0
        });
        let layer = format!(
            "type: 'PointwiseSpatialAttention' pointwise_spatial_attention_param {{ psa_type: {kind} is_softmax: true
             attention_mask_height: 3 attention_mask_width: 5 }}"
        );
        assert_close(&y(&[&x, &masks], &layer, &[]), &wanted);
    }
}

#[test]
fn irnn_sweeps_in_four_directions() {
    let x = noise(&[2, 2, 3, 4]);
    let weights = [noise(&[8])];
    let layer = "top: 'up' top: 'right' top: 'down' type: 'IRNN'";
    for (index, name) in ["y", "up", "right", "down"].into_iter().enumerate() {
        let wanted = image([2, 2, 3, 4], |n, c, h, w| {
            let way: Vec<[usize; 2]> = match index {
                0 => (w..4).rev().map(|at| [h, at]).collect(),
                1 => (h..3).rev().map(|at| [at, w]).collect(),
                2 => (0..=w).map(|at| [h, at]).collect(),
                _ => (0..=h).map(|at| [at, w]).collect(),
            };
            way.iter()
                .fold(0.0, |state: f32, at| (state * weights[0][2 * index + c] + x[[n, c, at[0], at[1]]]).max(0.0))
        });
        assert_close(&top(name, "", &[&x], layer, &weights), &wanted);
    }
}

#[test]
fn maps_are_scaled_by_position() {
    let x = noise(&[1, 4, 2, 3]);
    let one = noise(&[1, 1, 2, 3]);
    for layer in ["type: 'SpatialProduct'", "type: 'ChannelScale'"] {
        assert_close(&y(&[&x, &one], layer, &[]), &(&x * &one));
    }
    let global = "type: 'ChannelScale' channel_scale_param { global_scale: true }";
    assert_close(&y(&[&x, &one], global, &[array(&[1], &[3.0])]), &(&x * 3.0));

    let two = noise(&[1, 2, 2, 3]);
    let layer = "type: 'EltwiseAdv' eltwise_param { operation: PROD }";
    assert_close(
        &y(&[&x, &two], layer, &[]),
        &image([1, 4, 2, 3], |n, c, h, w| x[[n, c, h, w]] * two[[n, c / 2, h, w]]),
    );
    let batch = net(&[&noise(&[2, 4, 2, 3]), &noise(&[2, 2, 2, 3])], layer, &[]);
    assert_mentions(&batch.refusal(""), &["reads outside", "batch of 1"]);
}

#[test]
fn unit_rows_are_runs_of_the_stored_weight_however_long() {
    let x = noise(&[1, 40_001]);
    let rows = noise(&[3, 40_001]);
    let lengths = rows.map_axis(Axis(1), |row| row.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt());
    let unit = &rows / &lengths.mapv(|length| length as f32).insert_axis(Axis(1));
    for transpose in [false, true] {
        let shape = if transpose { vec![40_001, 3] } else { vec![3, 40_001] };
        let stored = |weight: &ArrayD<f32>| [weight.clone().into_shape_with_order(shape.clone()).unwrap(), noise(&[3])];
        let layer = |more| {
            format!("type: 'InnerProduct' inner_product_param {{ num_output: 3 transpose: {transpose} {more} }}")
        };
        assert_close(&y(&[&x], &layer("normalize: true"), &stored(&rows)), &y(&[&x], &layer(""), &stored(&unit)));
    }
}

#[test]
fn sint_leaves_a_zero_item_alone() {
    let x = array(&[2, 2], &[0.0, 0.0, 3e-9, -4e-9]);
    let got = top("y", "--variant Normalize=sint", &[&x], "type: 'Normalize'", &[]);
    assert_close(&got, &array(&[2, 2, 1, 1], &[0.0, 0.0, 0.6, -0.8]));
}

#[test]
fn instance_norm_has_its_own_epsilon() {
    let got = y(&[&array(&[1, 2, 2], &[1.0, 1.02, -3.0, 3.0])], "type: 'InstanceNorm'", &[]);
    let small = 0.5f32.sqrt();
    assert_close(&got, &array(&[1, 2, 2, 1], &[-small, small, -0.999_994, 0.999_994]));
}

#[test]
fn happynears_batch_norm_can_skip_either_step() {
    let x = array(&[2, 1], &[1.0, 7.0]);
    let blobs = [array(&[1], &[4.0]), array(&[1], &[8.0]), array(&[1], &[2.0])];
    for (fields, wanted) in [
        ("disable_mean: true", [0.5, 3.5]),
        ("disable_variance: true", [-1.0, 5.0]),
        ("disable_mean: true use_global_stats: false", [0.2, 1.4]),
        ("disable_variance: true use_global_stats: false", [-3.0, 3.0]),
    ] {
        let layer = format!("type: 'BatchNorm' batch_norm_param {{ {fields} }}");
        assert_close(&y(&[&x], &layer, &blobs), &array(&[2, 1], &wanted));
    }
}

#[test]
fn ctpns_bn_uses_the_batch_unless_told_and_can_normalise_rows() {
    let x = array(&[1, 1, 2, 2], &[1.0, 3.0, 0.0, 8.0]);
    let blobs = [[2.0, 3.0], [0.5, 0.0], [1.0, 2.0], [4.0, 16.0]].map(|values| array(&[1, 1, 2, 1], &values));
    let run = |fields| y(&[&x], &format!("type: 'BN' bn_param {{ axis: 2 {fields} }}"), &blobs);
    assert_close(&run(""), &array(&[1, 1, 2, 2], &[-1.5, 2.5, -3.0, 3.0]));
    assert_close(&run("moving_average: true"), &array(&[1, 1, 2, 2], &[0.5, 2.5, -1.5, 4.5]));
}

#[test]
fn a_dense_block_trained_on_the_cpu_divides_by_its_count() {
    let x = array(&[1, 1, 1, 2], &[4.0, 6.0]);
    let filter = array(&[1, 1, 3, 3], &[0.0, 0.0, 0.0, 1.0, 10.0, 100.0, 0.0, 0.0, 0.0]);
    let [scale, shift, mean, variance] = [1.0, 0.0, 4.0, 8.0].map(|value| array(&[1, 1, 1, 1], &[value]));
    let layer = "type: 'DenseBlock' denseblock_param { numTransition: 1 growthRate: 1 }";
    let got = y(&[&x], layer, &[filter, scale, shift, mean, variance, array(&[1], &[2.0])]);
    assert_close(&got, &array(&[1, 2, 1, 2], &[4.0, 6.0, 12.0, 120.0]));
}

#[test]
fn bilinear_layers_take_two_different_bottoms() {
    let a = array(&[1, 1, 1, 2], &[1.0, 2.0]);
    let b = array(&[1, 2, 1, 2], &[3.0, 4.0, 5.0, 6.0]);
    assert_close(&y(&[&a, &b], "type: 'Bilinear'", &[]), &array(&[1, 2, 1, 1], &[11.0, 17.0]));
    // rand() gives 1804289383, 846930886, 1681692777, 1714636915, 1957747793 and 424238335.
    let layer = "type: 'CompactBilinear' compact_bilinear_param { num_output: 4 }";
    assert_close(&y(&[&a, &b], layer, &[]), &array(&[1, 4, 1, 1], &[-44.0, 0.0, -68.0, 0.0]));
}

#[test]
fn small_layers_follow_their_formulas() {
    let x = array(&[1, 3], &[-2.0, 0.25, 3.0]);
    let z = array(&[1, 3], &[1.0, 0.0, 1.0]);
    let row = |values| array(&[1, 3], values);
    assert_close(&y(&[&x], "type: 'Sparsify' sparsify_param { thre: 0.5 }", &[]), &row(&[-1.5, 0.0, 2.5]));
    assert_close(&y(&[&x, &z], "type: 'Switch'", &[]), &z);
    assert_close(&top("t", "", &[&x, &z], "top: 't' type: 'Gather'", &[]), &z);
    assert_close(&y(&[&z], "type: 'MaskCreate' mask_create_param { num_cls: 3 }", &[]), &array(&[1, 1, 1, 1], &[2.0]));
    assert_close(&y(&[&x, &z], "type: 'LabelSpecificAdd' label_specific_add_param { bias: -0.35 }", &[]), &x);
    assert_close(&y(&[&x], "type: 'DataRandTransform'", &[]), &array(&[1, 3, 1, 1], &[-2.0, 0.25, 3.0]));
    let guided = "type: 'GuidedDropout' guided_dropout_param { type: 'deterministic' guidance_threshold: 0 }";
    assert_close(&y(&[&x, &z], guided, &[]), &row(&[-3.0, 0.0, 4.5]));
    let padded = y(&[&array(&[1, 1, 1, 1], &[5.0])], "type: 'PADDING' padding_param { pad_beg: 1 }", &[]);
    assert_close(&padded, &array(&[1, 1, 2, 2], &[0.0, 0.0, 0.0, 5.0]));
    for random in ["type: 'Insanity'", "type: 'ScaleFilter'"] {
        assert_mentions(&net(&[&x], random, &[]).refusal("--phase train"), &["random", "TEST"]);
    }
}

#[test]
fn the_sequence_filler_marks_starts_in_storage_order() {
    let scratch = Scratch::new();
    let text = "input: 'x' input_shape { dim: [2, 3] }
        layer { name: 'm' type: 'DummyData' top: 'm'
                dummy_data_param { shape { dim: [2, 3] } data_filler { type: 'sequence' value: 4 } } }
        layer { name: 'y' type: 'Eltwise' bottom: 'x' bottom: 'm' top: 'y' }";
    let got = scratch.net(text, &[]).results("", &[("x", &ArrayD::zeros(vec![2, 3]))]);
    assert_close(&got["y"], &array(&[2, 3], &[0.0, 1.0, 1.0, 1.0, 0.0, 1.0]));
}

#[test]
fn tiles_are_cut_out_and_put_together() {
    let x = noise(&[1, 2, 4, 6]);
    let text = "input: 'x' input_shape { dim: [1, 2, 4, 6] }
        layer { name: 'd' type: 'Division' bottom: 'x' top: 'a' top: 'b' top: 'c' top: 'd'
                division_param { height: 2 width: 3 xcoord: [3, 0, 3, 0] ycoord: [0, 0, 2, 2] } }
        layer { name: 'y' type: 'Combination' bottom: 'a' bottom: 'b' bottom: 'c' bottom: 'd' top: 'y'
                combination_param { xcoord: [0, 3, 0, 3] ycoord: [0, 0, 2, 2] } }";
    let wanted = concatenate![Axis(3), x.slice(s![.., .., .., 3..]), x.slice(s![.., .., .., ..3])];
    let scratch = Scratch::new();
    assert_close(&scratch.net(text, &[]).results("", &[("x", &x)])["y"], &wanted.into_dyn());
    assert_mentions(&scratch.net(&text.replace("[0, 3, 0, 3]", "[0, 2, 0, 3]"), &[]).refusal(""), &["row by row"]);
}

#[test]
fn an_action_units_mask_falls_off_around_two_landmarks() {
    let landmarks = noise(&[2, 98]) * 6.0 + 10.0;
    let more_tops: String = (1..13).map(|unit| format!("top: 'm{unit}' ")).collect();
    let layer = format!(
        "{more_tops} type: 'AUMaskBasedLand' au_mask_based_land_param {{ img_size: 20 spatial_ratio: 0.4
         spatial_scale: 0.5 fill_coeff: 0.02 fill_value: 0.1 }}"
    );
    let wanted = image([2, 1, 10, 10], |n, _, h, w| {
        let eyes = (landmarks[[n, 44]] - landmarks[[n, 50]]).abs();
        let mut value = 0.1;
        for landmark in [4, 5] {
            let pairs =
                [(w as f32, landmarks[[n, 2 * landmark]]), (h as f32, landmarks[[n, 2 * landmark + 1]] - eyes / 2.0)];
            let edge = |at: f32| (at * 0.5).round().clamp(0.0, 9.0);
            if pairs.iter().all(|(pixel, centre)| (edge(centre - 3.8)..=edge(centre + 3.8)).contains(pixel)) {
                let distance: f32 = pairs.iter().map(|(pixel, centre)| (pixel - centre * 0.5).abs()).sum();
                value = (1.0 - distance * 0.2).max(0.1);
            }
        }
        value
    });
    let got = net(&[&landmarks], &layer, &[]).results("", &[("x", &landmarks)]);
    assert_close(&got["y"], &wanted);
    assert!(got["m12"].iter().zip(&wanted).all(|(all, first)| *all >= first - 1e-5));
}

#[test]
fn absurd_parameters_are_refused() {
    let x = noise(&[1, 2, 2, 2]);
    for (bottoms, layer, field) in [
        (1, "type: 'DenseBlock' denseblock_param { numTransition: 2000000000 }", "numTransition"),
        (1, "type: 'UNPOOLING' unpooling_param { kernel_size: 2 unpool_size: 2000000000 }", "unpool_size"),
        (2, "type: 'CompactBilinear' compact_bilinear_param { num_output: 2000000000 }", "num_output"),
        (1, "type: 'PADDING' padding_param { pad_beg: 1 pad_end: -1 }", "pad_beg"),
        (1, "type: 'GroupNorm'", "group_num"),
    ] {
        assert_mentions(&net(&vec![&x; bottoms], layer, &[]).refusal(""), &[field]);
    }
}

#[test]
fn opencl_caffes_memory_data_lists_its_sizes() {
    let text = "layer { name: 'x' type: 'MemoryData' top: 'x' top: 'label' memory_data_param { dim: [1, 2, 3, 4, 5] } }
        layer { name: 'y' type: 'AbsVal' bottom: 'x' top: 'y' }";
    let x = noise(&[1, 2, 3, 4, 5]);
    assert_close(&Scratch::new().net(text, &[]).results("", &[("x", &x)])["y"], &x.mapv(f32::abs));
}
