//! Two-stage detectors' layers, in forms that have no recorded case, against their formulas.

use caffe2onnx::ndarray::{ArrayD, Axis};

use super::detection::{one_layer, run};
use crate::support::{array, assert_close, assert_mentions, compare, noise};

const MAP: [usize; 4] = [2, 70, 9, 11];
const SCALE: f32 = 0.5;
const POOLED: &str = "pooled_h: 2 pooled_w: 3";
/// Inside, over the borders, tiny, inverted, outside, and far larger than the map.
const REGIONS: [[f32; 5]; 8] = [
    [0.0, 2.3, 1.7, 15.2, 12.9],
    [0.0, 0.0, 0.0, 21.0, 17.0],
    [0.0, -5.1, 9.3, 30.7, 25.2],
    [0.0, 6.0, 4.0, 6.0, 4.0],
    [1.0, 14.2, 11.1, 3.3, 2.4],
    [1.0, 40.0, 40.0, 50.0, 50.0],
    [1.0, -90.3, -70.9, 120.1, 80.6],
    [1.0, 4.0, 2.0, 14.0, 8.0],
];

/// One channel of one image. A flat index may run on into the planes behind it.
struct Plane<'a>(&'a [f32]);

impl Plane<'_> {
    fn pixel(&self, y: f32, x: f32) -> f32 {
        *self.0.get(y as usize * MAP[3] + x as usize).unwrap_or(&0.0)
    }

    /// Bilinear, with the position clamped.
    fn sample(&self, y: f32, x: f32) -> f32 {
        let y = y.clamp(0.0, MAP[2] as f32 - 1.0);
        let x = x.clamp(0.0, MAP[3] as f32 - 1.0);
        let in_row = |row| self.pixel(row, x.floor()) * (1.0 - x.fract()) + self.pixel(row, x.ceil()) * x.fract();
        in_row(y.floor()) * (1.0 - y.fract()) + in_row(y.ceil()) * y.fract()
    }
}

/// One axis of an output cell: the region's ends in input pixels, and which bin of how many it is.
#[derive(Clone, Copy)]
struct Bin {
    low: f32,
    high: f32,
    index: f32,
    count: f32,
    size: f32,
}

impl Bin {
    /// Its ends within the map, where the region's length counts both end cells and is at least `least`.
    fn clamped(self, least: f32) -> [f32; 2] {
        let length = (self.high * SCALE - self.low * SCALE + 1.0).max(least) / self.count;
        [self.index, self.index + 1.0].map(|edge| (edge * length + self.low * SCALE).clamp(0.0, self.size))
    }
}

/// Checks a result, with `extra` more rows and columns than bins, against the `formula` for one cell.
#[track_caller]
fn check_pooled(got: &ArrayD<f32>, extra: usize, formula: fn(&Plane, Bin, Bin) -> f32) {
    let map = noise(&MAP);
    let wanted = ArrayD::from_shape_fn(vec![REGIONS.len(), MAP[1], 2 + extra, 3 + extra], |at| {
        let [image, x1, y1, x2, y2] = REGIONS[at[0]];
        let plane = Plane(&map.as_slice().unwrap()[(image as usize * MAP[1] + at[1]) * MAP[2] * MAP[3]..]);
        let down = Bin { low: y1, high: y2, index: at[2] as f32, count: 2.0, size: MAP[2] as f32 };
        let across = Bin { low: x1, high: x2, index: at[3] as f32, count: 3.0, size: MAP[3] as f32 };
        formula(&plane, down, across)
    });
    compare(got.view(), wanted.view(), 1e-4).unwrap();
}

fn regions(shape: &[usize]) -> ArrayD<f32> {
    array(shape, REGIONS.as_flattened())
}

#[test]
fn cascades_roi_align_pads_the_region() {
    let layer = format!("type: 'ROIAlign' roi_pooling_param {{ {POOLED} spatial_scale: {SCALE} pad_ratio: 0.125 }}");
    check_pooled(&run(&[("x", &noise(&MAP)), ("r", &regions(&[8, 5]))], &layer, "")["y"], 1, |plane, down, across| {
        let position = |bin: Bin| {
            let margin = (bin.high - bin.low + 1.0) * 0.125;
            let [start, end] = [bin.low - margin, bin.high + margin].map(|edge| edge * SCALE - 0.5);
            Some(start + bin.index * ((end - start) / bin.count))
                .filter(|at| end > start && (-0.5..=bin.size - 0.5).contains(at))
        };
        position(down).zip(position(across)).map_or(0.0, |(y, x)| plane.sample(y, x))
    });
}

#[test]
fn rfcn_privs_roi_align_takes_its_scale_from_a_third_bottom() {
    let inputs = [("x", &noise(&MAP)), ("r", &regions(&[8, 5])), ("s", &array(&[1, 2], &[-SCALE, 7.0]))];
    let y = &run(&inputs, &format!("type: 'ROIAlign' roi_align_param {{ {POOLED} }}"), "")["y"];
    check_pooled(y, 0, |plane, down, across| {
        let steps = |bin: Bin| {
            let [start, end] = bin.clamped(f32::MIN);
            (0..).map(move |step| start + step as f32).take_while(move |&at| at < end)
        };
        let neighbours = |at: f32, size: f32| [at.floor(), at.ceil()].into_iter().filter(move |&pixel| pixel < size);
        let mut samples = Vec::new();
        for y in steps(down) {
            for x in steps(across) {
                let mut sum = 0.0;
                for row in neighbours(y, down.size) {
                    for column in neighbours(x, across.size) {
                        sum += plane.pixel(row, column) * (1.0 - (y - row).abs()) * (1.0 - (x - column).abs());
                    }
                }
                samples.push(sum);
            }
        }
        samples.into_iter().reduce(f32::max).unwrap_or(0.0)
    });
}

#[test]
fn cambricons_roi_align_is_told_by_its_regions_for_each_image() {
    let layer = format!("type: 'ROIAlign' roi_align_param {{ {POOLED} spatial_scale: {SCALE} }}");
    let y = &run(&[("x", &noise(&MAP)), ("r", &regions(&[2, 4, 1, 5]))], &layer, "")["y"];
    check_pooled(y, 0, |plane, down, across| {
        let positions = |bin: Bin| -> Vec<f32> {
            let length = (bin.high * SCALE - bin.low * SCALE).max(1.0) / bin.count;
            let place = |sample: i32| bin.index + (sample as f32 + 0.5) / length.ceil();
            (0..length.ceil() as i32).map(|sample| bin.low * SCALE + place(sample) * length).collect()
        };
        let rows = positions(down);
        let columns = positions(across);
        let mut sum = 0.0;
        for &y in rows.iter().filter(|y| (-1.0..=down.size).contains(*y)) {
            for &x in columns.iter().filter(|x| (-1.0..=across.size).contains(*x)) {
                sum += plane.sample(y, x);
            }
        }
        sum / (rows.len() * columns.len()) as f32
    });
    let flat = one_layer(&[("x", &noise(&MAP)), ("r", &regions(&[8, 5]))], &layer);
    assert_mentions(&flat.refusal("--variant ROIAlign=cambricon"), &["(N, R, 1, 5)"]);
}

#[test]
fn synopsys_roi_align_weighs_a_bins_first_four_pixels() {
    let layer = format!("type: 'ROIAlign' roi_align_param {{ {POOLED} spatial_scale: {SCALE} }}");
    let y = &run(&[("x", &noise(&MAP)), ("r", &regions(&[8, 5]))], &layer, "--variant ROIAlign=synopsys")["y"];
    check_pooled(y, 0, |plane, down, across| {
        let [top, bottom] = down.clamped(1.0);
        let [left, right] = across.clamped(1.0);
        let mut pixels = Vec::new();
        for row in top.ceil() as i32..=bottom as i32 {
            pixels.extend((left.ceil() as i32..=right as i32).map(|column| [row as f32, column as f32]));
        }
        let weight = |bin: Bin, pixel: f32, q: f32| {
            let length = (bin.high - bin.low) * SCALE;
            let place = if length == 0.0 { 0.0 } else { 2.0 * (pixel - bin.low * SCALE) / length - 1.0 };
            (1.0 - (q - place.clamp(-1.0, 1.0)).abs()).max(0.0)
        };
        let mut largest = if bottom <= top || right <= left { 0.0 } else { f32::MIN };
        for [qy, qx] in [[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]] {
            let terms = pixels.iter().map(|&[y, x]| plane.pixel(y, x) * weight(down, y, qy) * weight(across, x, qx));
            largest = largest.max(terms.take(4).sum());
        }
        largest
    });
}

/// The rows of (image, corners, score) that one group of anchors gives, with a stride of 4 and the default limits.
fn group_boxes(probabilities: &ArrayD<f32>, offsets: &ArrayD<f32>, anchors: &[[f32; 2]]) -> Vec<[f32; 6]> {
    let mut rows = Vec::new();
    let backgrounds = probabilities.index_axis(Axis(1), 0);
    for (at, background) in backgrounds.indexed_iter() {
        let mut row = [(at[0] / anchors.len()) as f32, 0.0, 0.0, 0.0, 0.0, 1.0 - background];
        for axis in 0..2 {
            let anchor = anchors[at[0] % anchors.len()][axis];
            let shift = (offsets[[at[0], axis, at[1], at[2]]] * 0.6 + 0.1).clamp(-0.5, 0.5);
            let growth = (offsets[[at[0], axis + 2, at[1], at[2]]] * 0.9).clamp(-2f32.ln(), 2f32.ln());
            let size = growth.exp() * anchor;
            let low = (at[2 - axis] as f32 + 0.5) * 4.0 + shift * anchor - size / 2.0;
            row[1 + axis] = low.max(0.0);
            row[3 + axis] = (low + size - 1.0).min(offsets.shape()[3 - axis] as f32 * 4.0);
        }
        rows.push(row);
    }
    rows
}

fn group_overlap(a: &[f32; 6], b: &[f32; 6]) -> f32 {
    let across = a[3].min(b[3]) - a[1].max(b[1]);
    let down = a[4].min(b[4]) - a[2].max(b[2]);
    let area = |row: &[f32; 6]| (row[3] - row[1] + 1.0) * (row[4] - row[2] + 1.0);
    let intersection = if across < 0.0 || down <= 0.0 { 0.0 } else { (across + 1.0) * (down + 1.0) };
    intersection / (area(a) + area(b) - intersection)
}

#[test]
fn box_groups_are_suppressed_together_within_each_image() {
    let arrays = [[4, 2, 3, 5], [4, 4, 3, 5], [2, 2, 2, 3], [2, 4, 2, 3]].map(|shape| noise(&shape));
    let inputs: Vec<_> = ["p", "o", "q", "t"].into_iter().zip(&arrays).collect();
    let mut all = group_boxes(&arrays[0], &arrays[1], &[[4.0, 6.0], [7.0, 3.0]]);
    all.extend(group_boxes(&arrays[2], &arrays[3], &[[9.0, 9.0]]));
    all.sort_by(|a, b| a[0].total_cmp(&b[0]).then(b[5].total_cmp(&a[5])));

    // At the low threshold, it matters that boxes less than a pixel apart do not overlap.
    for (overlap, min_size, limit) in [(0.3, 3.0, 9), (0.02, 1.0, 100), (0.02, 1.0, 4)] {
        let mut wanted: Vec<[f32; 6]> = Vec::new();
        for row in all.iter().filter(|row| row[5] >= 0.2 && (row[3] - row[1]).min(row[4] - row[2]) + 1.0 >= min_size) {
            let rivals: Vec<_> = wanted.iter().filter(|kept| kept[0] == row[0]).collect();
            if rivals.len() < limit && rivals.iter().all(|kept| group_overlap(kept, row) <= overlap) {
                wanted.push(*row);
            }
        }
        let layer = format!(
            "type: 'BoxGroupOutput' top: 'scored' box_group_output_param {{
                fg_thr: 0.2 iou_thr: {overlap} min_size: {min_size} max_post_nms_num: {limit}
                box_group_param {{ field_w: [4, 7] field_h: [6, 3] stride: 4 }}
                box_group_param {{ field_w: 9 field_h: 9 stride: 4 }} }}
             bbox_reg_param {{ bbox_mean: [0.1, 0.1, 0, 0] bbox_std: [0.6, 0.6, 0.9, 0.9] }}"
        );
        assert_close(&run(&inputs, &layer, "")["scored"], &array(&[wanted.len(), 6, 1, 1], wanted.as_flattened()));
    }
}

#[test]
fn box_output_takes_the_later_of_equal_scores() {
    let x = ArrayD::zeros(vec![1, 6, 4, 4]);
    let layer = "type: 'BoxOutput' box_output_param { field_w: 16 field_h: 16 downsample_rate: 16 max_nms_num: 1 }";
    assert_close(&run(&[("x", &x)], layer, "")["y"], &array(&[1, 5, 1, 1], &[0.0, 48.0, 48.0, 64.0, 64.0]));
}

#[test]
fn scale_route_takes_the_same_rows_of_every_bottom() {
    let labels = array(&[8], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    let routed = |limits: &str| {
        let layer = format!("type: 'ScaleRoute' top: 'routed' scale_route_param {{ {limits} }}");
        run(&[("r", &regions(&[8, 5])), ("labels", &labels)], &layer, "").remove("routed").unwrap()
    };
    assert_close(&routed("high_scale: 11"), &array(&[3, 1, 1, 1], &[3.0, 4.0, 7.0]));
    assert_close(&routed("low_scale: 30 high_scale: 100"), &array(&[1, 1, 1, 1], &[2.0]));
}

/// Runs a proposal layer on one cell of a 200 × 200 image, with deltas of 0 and the first anchor scoring best.
fn propose(layer: &str, anchors: usize, words: &str) -> ArrayD<f32> {
    let scores: Vec<f32> = (0..2 * anchors).map(|at| 1.0 / (1 + at) as f32).collect();
    let inputs = [
        ("s", &array(&[1, 2 * anchors, 1, 1], &scores)),
        ("d", &ArrayD::zeros(vec![1, 4 * anchors, 1, 1])),
        ("i", &array(&[1, 3], &[200.0, 200.0, 1.0])),
    ];
    run(&inputs, layer, words).remove("y").unwrap()
}

#[test]
fn opencvs_proposal_keeps_small_boxes_and_fills_its_rows() {
    let layer = "type: 'Proposal' proposal_param { ratio: 1 scale: [0.25, 4] post_nms_topn: 3 }";
    let rows = [[0.0, 6.0, 6.0, 10.0, 10.0], [0.0, 0.0, 0.0, 40.0, 40.0], [0.0; 5]];
    assert_close(&propose(layer, 2, "--variant Proposal=opencv"), &array(&[3, 5], rows.as_flattened()));
}

#[test]
fn ssh_divides_by_integer_ratios_as_python_2_does() {
    let layer = |ratio| {
        format!(
            r#"type: 'Python' python_param {{ module: 'SSH.layers.proposal_layer' layer: 'ProposalLayer'
               param_str: "{{'feat_stride': 8, 'base_size': 5, 'scales': [1], 'ratios': [{ratio},]}}" }}"#
        )
    };
    // The width is the rounded root of 12, or of 12.5.
    assert_close(&propose(&layer("2"), 1, ""), &array(&[1, 5], &[0.0, 1.0, 0.0, 4.0, 5.5]));
    assert_close(&propose(&layer("2.0"), 1, ""), &array(&[1, 5], &[0.0, 0.5, 0.0, 4.5, 6.5]));
}

#[test]
fn mncs_proposal_layer_is_faster_rcnns() {
    let layer = |module, more| {
        let arguments = format!("{{'feat_stride': 16, {more}}}");
        format!(
            r#"type: 'Python' python_param {{ module: '{module}' layer: 'ProposalLayer' param_str: "{arguments}" }}"#
        )
    };
    let mnc = propose(&layer("pylayer.proposal_layer", "'use_clip': 1, 'clip_base': 512"), 9, "");
    assert_close(&mnc, &propose(&layer("rpn.proposal_layer", ""), 9, ""));
}

#[test]
fn roi_gen_suppresses_by_objectness_and_keeps_the_maps_order() {
    // Two images of two cells. In the first, the better box of a cell removes the other; the second has one box.
    let mut x = ArrayD::zeros(vec![2, 10, 1, 2]);
    for (at, objectness) in [([0, 4, 0, 0], 2.0), ([0, 9, 0, 0], 3.0), ([0, 4, 0, 1], 1.0), ([1, 9, 0, 1], 1.0)] {
        x[at] = objectness;
    }
    let layer = "type: 'RoiGen' top: 'labels' roi_gen_param {
        num_class: 0 prop_num: 4 anchor_x: [1, 1.2] anchor_y: [0.5, 0.6] net_w: 200 net_h: 100 }";
    let tops = run(&[("x", &x)], layer, "");
    let rows =
        [[0.0, 100.0, 25.0, 200.0, 75.0], [0.0, 0.0, 20.0, 110.0, 80.0], [1.0, 90.0, 20.0, 200.0, 80.0], [0.0; 5]];
    assert_close(&tops["y"], &array(&[4, 5], rows.as_flattened()));
    assert_close(&tops["labels"], &array(&[4], &[1.0, 1.0, 1.0, 0.0]));
}
