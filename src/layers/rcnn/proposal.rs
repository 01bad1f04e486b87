//! Proposal layers: each fork's anchors, and its choice among the boxes that they become.

use super::anchors::{Anchors, Candidates, Deltas};
use crate::Result;
use crate::caffe::proto::ProposalParameter;
use crate::graph::{Dim, Var};
use crate::layers::context::positive;
use crate::layers::detection::boxes::with_end_pixels;
use crate::layers::detection::flags::numbered_rows;
use crate::layers::detection::suppression::{Suppression, in_listed_order};
use crate::layers::python::Arguments;
use crate::layers::{Layer, NetLayer, ProposalOptions, Tops};

/// The number of boxes that all of SSH's published configurations keep.
const SSH_PROPOSALS: i64 = 1000;

/// py-faster-rcnn's (lib/rpn/proposal_layer.py), which drops small boxes.
pub fn python_proposal<'g>(layer: &Layer<'g>) -> Tops<'g> {
    dropping_small_boxes(layer, &Arguments::parse(layer, &["feat_stride", "scales", "ratios"])?)
}

/// daijifeng001/MNC's (lib/pylayer/proposal_layer.py): the same with the default anchors. Its own keys clip gradients.
pub fn mnc<'g>(layer: &Layer<'g>) -> Tops<'g> {
    dropping_small_boxes(layer, &Arguments::parse(layer, &["feat_stride", "use_clip", "clip_base"])?)
}

fn dropping_small_boxes<'g>(layer: &Layer<'g>, arguments: &Arguments) -> Tops<'g> {
    let all = python_anchors(layer, arguments, 16.0, false)?.moved(layer, Deltas::Both)?;
    let ProposalOptions { pre_nms, post_nms, nms_threshold, min_size } = layer.settings.proposal;
    layer.note(format!(
        "the prototxt does not hold its limits, so it has --proposal-pre-nms {pre_nms} --proposal-post-nms {post_nms} \
         --proposal-nms-threshold {nms_threshold} --proposal-min-size {min_size}"
    ));
    let least_side = all.info.slice(0, 2, 3) * min_size;
    let best = all.scoring_small(least_side, f32::MIN).best(positive("pre_nms_topn", pre_nms)?);
    let [regions, scores] = survivors(&best, &suppression(nms_threshold, post_nms)?);
    Ok(vec![regions, scores.unsqueeze(&[1])])
}

/// mahyarnajibi/SSH's (SSH/layers/proposal_layer.py), which neither drops nor suppresses.
pub fn ssh<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let arguments = Arguments::parse(layer, &["feat_stride", "scales", "ratios", "base_size"])?;
    let base = if arguments.words("base_size").is_some() { arguments.number("base_size")? } else { 16.0 };
    let are_integers = |words: &[String]| words.iter().all(|word| word.parse::<i64>().is_ok());
    let has_integer_ratios = arguments.words("ratios").is_some_and(are_integers);
    let anchors = python_anchors(layer, &arguments, base, has_integer_ratios)?;
    let best = anchors.moved(layer, Deltas::Both)?.best(SSH_PROPOSALS);
    Ok(vec![best.regions(), best.scores.unsqueeze(&[1])])
}

/// With `divides_integers`, the area over a ratio is rounded down, as Python 2 does for two integers.
fn python_anchors(layer: &Layer, arguments: &Arguments, base: f32, divides_integers: bool) -> Result<Anchors> {
    let ratios = arguments.numbers("ratios")?.unwrap_or(vec![0.5, 1.0, 2.0]);
    let scales = arguments.numbers("scales")?.unwrap_or(vec![8.0, 16.0, 32.0]);
    Anchors::of_ratios(layer, base, arguments.number("feat_stride")?, [&ratios, &scales], |ratio, scale| {
        // Through its decimal form, as Python reads it: a product that ends in a half must stay one.
        let ratio: f64 = ratio.to_string().parse().unwrap_or(f64::NAN);
        let mut squared_width = f64::from(base).powi(2) / ratio;
        if divides_integers {
            squared_width = squared_width.floor();
        }
        let width = squared_width.sqrt().round_ties_even();
        [width, (width * ratio).round_ties_even()].map(|side| side as f32 * scale)
    })
}

/// tianzhi0549/CTPN's (src/layers/text_proposal_layer.py): ten anchors of one width, moved only vertically, and all
/// of them kept.
pub fn text_proposal<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let stride = Arguments::parse(layer, &["feat_stride"])?.number("feat_stride")?;
    let mut anchors = Anchors { centres: Vec::new(), sizes: Vec::new(), stride };
    for height in [11, 16, 23, 33, 48, 68, 97, 139, 198, 283] {
        let reach = (height / 2) as f32;
        let top = (7.5 - reach).trunc();
        let bottom = (7.5 + reach).trunc();
        anchors.centres.push([7.5, (top + bottom) / 2.0]);
        anchors.sizes.push([15.0, bottom - top + 1.0]);
    }
    let all = anchors.moved(layer, Deltas::Vertical)?;
    Ok(vec![all.boxes, all.scores.unsqueeze(&[1])])
}

/// sanghoon/caffe's (proposal_layer.cpp), whose scales are multiples of the base size.
pub fn pvanet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    scoring_small_boxes_zero(layer, sides_in_bases)
}

/// happynear/caffe-windows' (proposal_layer.cpp), whose scales are pixels.
pub fn happynear<'g>(layer: &Layer<'g>) -> Tops<'g> {
    scoring_small_boxes_zero(layer, sides_in_pixels)
}

/// OpenCV's (modules/dnn, proposal_layer.cpp), which has PVANet's anchors and ignores `min_size`. It always gives
/// `post_nms_topn` rows, of which the last may be zeros.
pub fn opencv<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ProposalParameter>();
    let best = configured_candidates(layer, &p, sides_in_bases)?.best(positive("pre_nms_topn", p.pre_nms_topn())?);
    let boxes = with_end_pixels(best.boxes).unsqueeze(&[0]);
    let priorities = in_listed_order(best.scores.unsqueeze(&[0]).above(0.0));
    let numbers = suppression(p.nms_thresh(), p.post_nms_topn())?.survivors(boxes, priorities)?;
    let missing_rows = Dim::from(p.post_nms_topn()) - numbers.dim(0);
    let top = |table| {
        let rows = numbered_rows(table, numbers).pad(&dims![0, 0], &dims![missing_rows, 0], 0.0);
        rows.assume(&rows.shape_with(0, p.post_nms_topn()))
    };
    Ok(vec![top(best.regions()), top(best.scores.unsqueeze(&[1]))])
}

/// As a multiple of the base size, a scale of 128 would make anchors of 2000 pixels.
pub fn has_scales_in_pixels(layer: &Layer) -> bool {
    layer.param::<ProposalParameter>().scale.iter().any(|&scale| scale >= 128.0)
}

pub fn net_has_opencvs_output(layer: &Layer) -> bool {
    let is_opencvs = |other: &NetLayer| other.definition.written("detection_output_param", "normalized_bbox").is_some();
    layer.net.ask("has OpenCV's DetectionOutput", |layers| layers.iter().any(is_opencvs))
}

/// An anchor's width and height, from the base size, a ratio and a scale.
type Sides = fn(f32, f32, f32) -> [f32; 2];

fn sides_in_bases(base: f32, ratio: f32, scale: f32) -> [f32; 2] {
    let width = (base * base / ratio).sqrt().round();
    [width, (width * ratio).round()].map(|side| side * scale)
}

fn sides_in_pixels(base: f32, ratio: f32, scale: f32) -> [f32; 2] {
    let width = (base * base / ratio).sqrt();
    [width, width * ratio].map(|side| (side * scale / base).round())
}

fn configured_candidates<'g>(layer: &Layer<'g>, p: &ProposalParameter, sides: Sides) -> Result<Candidates<'g>> {
    let base = positive("base_size", p.base_size())? as f32;
    let stride = p.feat_stride() as f32;
    let anchors =
        Anchors::of_ratios(layer, base, stride, [&p.ratio, &p.scale], |ratio, scale| sides(base, ratio, scale))?;
    anchors.moved(layer, Deltas::Both)
}

fn scoring_small_boxes_zero<'g>(layer: &Layer<'g>, sides: Sides) -> Tops<'g> {
    let p = layer.param::<ProposalParameter>();
    let all = configured_candidates(layer, &p, sides)?;
    // A fourth value is the horizontal scale.
    let horizontal = if all.info.dim(0) == 3 { 2 } else { 3 };
    let least_sides = all.info.gather(0, layer.g.integers(&[horizontal, 2])) * p.min_size() as f32;
    let best = all.scoring_small(least_sides, 0.0).best(positive("pre_nms_topn", p.pre_nms_topn())?);
    Ok(survivors(&best, &suppression(p.nms_thresh(), p.post_nms_topn())?).to_vec())
}

fn suppression(overlap: f32, limit: u32) -> Result<Suppression> {
    ensure!((0.0..=1.0).contains(&overlap), "the threshold for suppression must lie between 0 and 1");
    Ok(Suppression { overlap, limit: Some(positive("post_nms_topn", limit)?) })
}

/// The regions that survive among sorted candidates, and their scores. A score of `f32::MIN` rules a box out.
fn survivors<'g>(sorted: &Candidates<'g>, suppression: &Suppression) -> [Var<'g>; 2] {
    let priorities = in_listed_order(sorted.scores.unsqueeze(&[0]).above(f32::MIN));
    let chosen = suppression.survivor_positions(with_end_pixels(sorted.boxes).unsqueeze(&[0]), priorities);
    [sorted.regions().gather(0, chosen), sorted.scores.gather(0, chosen)]
}
