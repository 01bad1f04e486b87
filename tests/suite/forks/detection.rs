//! Single-shot detectors and pose layers, in forms that have no recorded case, against their formulas.

use caffe2onnx::ndarray::{ArrayD, Axis, s};

use crate::support::{Arrays, Scratch, array, assert_close, assert_mentions, noise, outline};

/// A net of one layer, whose bottoms are the `inputs` and whose first top is `y`.
pub fn one_layer(inputs: &[(&str, &ArrayD<f32>)], layer: &str) -> Scratch {
    let mut text = String::new();
    let mut bottoms = String::new();
    for (name, array) in inputs {
        text += &format!("input: '{name}' input_shape {{ dim: {:?} }}\n", array.shape());
        bottoms += &format!("bottom: '{name}' ");
    }
    let scratch = Scratch::new();
    scratch.net(&format!("{text} layer {{ name: 'l' {bottoms} top: 'y' {layer} }}"), &[]);
    scratch
}

pub fn run(inputs: &[(&str, &ArrayD<f32>)], layer: &str, words: &str) -> Arrays {
    one_layer(inputs, layer).results(words, inputs)
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn no_top_k_is_over_tensorrts_limit() {
    let mut x = noise(&[2, 9000]);
    x.slice_mut(s![1, ..4000]).fill(f32::NEG_INFINITY);
    let scratch = one_layer(&[("x", &x)], "type: 'ArgMax' argmax_param { axis: 1 top_k: 8000 }");
    let y = &scratch.results("", &[("x", &x)])["y"];
    for (values, got) in x.outer_iter().zip(y.outer_iter()) {
        let mut order: Vec<usize> = (0..9000).collect();
        order.sort_by(|&a, &b| values[b].total_cmp(&values[a]).then(b.cmp(&a)));
        assert!(got.iter().zip(order).all(|(&got, wanted)| got == wanted as f32));
    }
    let graph = outline(&scratch.path("net.onnx"));
    let rounds: Vec<_> = graph.lines().filter(|line| line.contains("= TopK")).collect();
    assert_eq!(rounds.len(), 3);
    assert!(rounds.iter().all(|round| round.contains("3840]") || round.contains("320]")), "{rounds:?}");
}

#[test]
fn ssd_holds_no_position_in_a_float() {
    let offsets = noise(&[2, 40]);
    let scores = noise(&[2, 30]);
    let priors = noise(&[1, 2, 40]);
    let layer =
        "type: 'DetectionOutput' detection_output_param { num_classes: 3 keep_top_k: 4 nms_param { top_k: 6 } }";
    let scratch = one_layer(&[("offsets", &offsets), ("scores", &scores), ("priors", &priors)], layer);
    scratch.convert("").unwrap();
    let graph = outline(&scratch.path("net.onnx"));
    let casts: Vec<_> = graph.lines().filter(|line| line.contains("= Cast")).collect();
    assert!(
        !casts.is_empty() && casts.iter().all(|cast| cast.contains("int64") || cast.contains("int32")),
        "{casts:?}"
    );
}

#[test]
fn gaussian_yolo_counts_the_first_uncertainty_twice() {
    let [tx, ux, ty, uy, tw, uw, th, uh, objectness, best] = [0.3, -2.0, -0.4, -1.0, 0.2, 0.5, -0.1, -3.0, 2.0, 1.5];
    let x = array(&[1, 11, 1, 1], &[tx, ux, ty, uy, tw, uw, th, uh, objectness, -1.0, best]);
    let layer = "type: 'Yolov3DetectionOutput' yolov3_detection_output_param {
        num_classes: 2 num_box: 1 gaussian_box: true mask_group_num: 1 mask: 0 biases: [8, 16] anchors_scale: 32 }";
    let certainty = (4.0 - 2.0 * sigmoid(ux) - sigmoid(uy) - sigmoid(uw) - sigmoid(uh)) / 4.0;
    let half_width = tw.exp() * 8.0 / 32.0 / 2.0;
    let half_height = th.exp() * 16.0 / 32.0 / 2.0;
    let score = sigmoid(best) * sigmoid(objectness) * certainty;
    let [x0, y0] = [tx, ty].map(sigmoid);
    let row = [0.0, 2.0, score, x0 - half_width, y0 - half_height, x0 + half_width, y0 + half_height];
    assert_close(&run(&[("x", &x)], layer, "")["y"], &array(&[1, 1, 1, 7], &row));
}

#[test]
fn ssd_windows_lets_an_earlier_box_remove_a_better_one() {
    let x = array(&[1, 12, 1, 1], &[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 3.0, 0.0]);
    let layer = "type: 'YoloDetectionOutput' yolo_detection_output_param {
        side: 1 num_classes: 1 num_box: 2 biases: [0.5, 0.5, 0.6, 0.6] }";
    let rows = |first: [f32; 7]| array(&[1, 1, 2, 7], &[first, [0.0; 7]].concat());
    assert_close(&run(&[("x", &x)], layer, "")["y"], &rows([0.0, 1.0, sigmoid(3.0), 0.2, 0.2, 0.8, 0.8]));
    let unsorted = run(&[("x", &x)], layer, "--variant YoloDetectionOutput=ssd-windows");
    assert_close(&unsorted["y"], &rows([1.0, 1.0, 0.5, 0.25, 0.25, 0.75, 0.75]));
}

#[test]
fn region_yolo_flattens_as_its_flatten_param_says() {
    let x = noise(&[2, 14, 2, 3]);
    let region = &run(&[("x", &x)], "type: 'Region' region_param { classes: 2 num: 2 }", "")["y"];
    let layer = "type: 'RegionYolo' region_yolo_param { classes: 2 num: 2 } flatten_param { axis: 2 }";
    assert_close(&run(&[("x", &x)], layer, "")["y"], &region.to_shape(vec![2, 14, 6]).unwrap().to_owned());
}

/// The rows of one plane's peaks. `maps` holds all the planes, one after the other.
fn pose_peaks(maps: &[f32], plane: usize, [height, width]: [i32; 2], most: usize) -> Vec<f32> {
    let pixel = |x: i32, y: i32| *maps.get((plane as i32 * height * width + y * width + x) as usize).unwrap_or(&0.0);
    let around = |x: i32, y: i32, reach: i32| {
        (y - reach..=y + reach).flat_map(move |row| (x - reach..=x + reach).map(move |column| (column, row)))
    };
    let mut rows = vec![0.0; 3];
    for y in 1..height - 1 {
        for x in 1..width - 1 {
            let value = pixel(x, y);
            if value <= 0.5 || around(x, y, 1).any(|at| at != (x, y) && pixel(at.0, at.1) >= value) {
                continue;
            }
            let mut sums = [0.0; 3];
            for (column, row) in around(x, y, 3).filter(|at| (1..width).contains(&at.0) && (1..width).contains(&at.1)) {
                let weight = pixel(column, row).max(0.0);
                sums = [sums[0] + column as f32 * weight, sums[1] + row as f32 * weight, sums[2] + weight];
            }
            rows[0] += 1.0;
            rows.extend([sums[0] / sums[2], sums[1] / sums[2], value]);
        }
    }
    rows.resize(3 * (most + 1), 0.0);
    rows
}

#[test]
fn pose_peaks_are_limited_by_the_width_on_maps_of_any_shape() {
    for (height, width, most) in [(7, 16, 4), (21, 16, 60)] {
        let x = noise(&[2, 2, height, width]);
        let y = &run(&[("x", &x)], &format!("type: 'Nms' nms_param {{ num_parts: 2 max_peaks: {most} }}"), "")["y"];
        let size = [height as i32, width as i32];
        let wanted: Vec<_> = (0..4).flat_map(|plane| pose_peaks(x.as_slice().unwrap(), plane, size, most)).collect();
        assert!(y.index_axis(Axis(2), 0).sum() > 8.0);
        assert_close(y, &array(&[2, 2, most + 1, 3], &wanted));
    }
}

#[test]
fn a_forks_accidents_are_refused_by_name() {
    let yolov2 = "type: 'DetectionOutput' detection_output_param { num_classes: 1 num_box: 1 biases: [1, 1] }";
    let gaussian =
        "type: 'Yolov3DetectionOutput' yolov3_detection_output_param { gaussian_box: true mask_group_num: 1 }";
    for (shape, layer, word) in [
        ([1, 6, 4, 4], yolov2, "`side`"),
        ([2, 6, 4, 4], gaussian, "`gaussian_box`"),
        ([1, 25, 4, 4], "type: 'Region' region_param { softmax: 0 }", "`softmax`"),
        ([1, 25, 4, 4], "type: 'Region' region_param { background: 1 }", "`background`"),
        ([1, 4, 4, 4], "type: 'GSTiling' gs_tiling_param { stride: 2 }", "reverse"),
        ([1, 4, 4, 4], "type: 'Nms' nms_param { num_parts: 5 }", "past the end"),
        ([2, 4, 4, 4], "type: 'Nms' nms_param { num_parts: 3 }", "first image"),
    ] {
        assert_mentions(&one_layer(&[("x", &noise(&shape))], layer).refusal(""), &[word]);
    }
}

/// Runs a detection layer on two anchors in each cell of a 2 × 3 map, whose priors lie side by side.
fn detect_on_a_map(layer: &str) -> ArrayD<f32> {
    let mut priors = vec![0.1; 96];
    for (prior, corners) in priors[..48].chunks_mut(4).enumerate() {
        corners.copy_from_slice(&[prior as f32, 0.0, prior as f32 + 1.0, 1.0]);
    }
    let mut scores = ArrayD::zeros(vec![1, 24]);
    scores[[0, 2 * 11 + 1]] = 0.9;
    scores[[0, 2 * 2 + 1]] = 0.8;
    let inputs = [("o", &ArrayD::zeros(vec![1, 2, 3, 8])), ("s", &scores), ("p", &array(&[1, 2, 48], &priors))];
    run(&inputs, layer, "").remove("y").unwrap()
}

#[test]
fn extended_rows_say_where_their_box_came_from() {
    let layer = "type: 'DetectionOutputExtended' detection_output_param {
        num_classes: 2 background_label_id: -1 confidence_threshold: 0.5 keep_top_k: 3 }";
    let rows = [
        [0.0, 1.0, 0.9, 11.0, 0.0, 12.0, 1.0, 1.0, 2.0, 1.0],
        [0.0, 1.0, 0.8, 2.0, 0.0, 3.0, 1.0, 0.0, 1.0, 0.0],
        [0.0; 10],
    ];
    assert_close(&detect_on_a_map(layer), &array(&[1, 1, 3, 10], rows.as_flattened()));
}

#[test]
fn deepdetects_output_is_ssds_without_soft_suppression() {
    let layer = |more| {
        format!("type: 'DetectionOutput' detection_output_param {{ num_classes: 2 nms_param {{ top_k: 1 {more} }} }}")
    };
    let row = [0.0, 1.0, 0.9, 11.0, 0.0, 12.0, 1.0];
    assert_close(&detect_on_a_map(&layer("soft_nms: false theta: 0.5")), &array(&[1, 1, 1, 7], &row));
    let x = noise(&[1, 4]);
    assert_mentions(
        &one_layer(&[("o", &x), ("s", &x), ("p", &x)], &layer("soft_nms: true")).refusal(""),
        &["`soft_nms`"],
    );
}
