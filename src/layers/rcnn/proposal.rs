//! Proposal layers: anchors moved by a net's deltas and clamped to the image. The bottoms are scores (1, 2A, H, W),
//! of which the last A channels are foreground, then deltas, then the image's height, width and scale.

use crate::Result;
use crate::caffe::proto::ProposalParameter;
use crate::graph::{DType, Dim, Reduce, Var};
use crate::layers::context::{agree, fixed, positive, shapes_agree};
use crate::layers::detection::boxes::{cells, corners, pairs};
use crate::layers::python::Arguments;
use crate::layers::{Layer, ProposalOptions, Tops};

/// An anchor's centre and size in the first cell, each as (x, y).
type Anchor = ([f32; 2], [f32; 2]);

/// All boxes, ordered by row, column and anchor.
struct Candidates<'g> {
    boxes: Var<'g>,
    /// (count, 1)
    scores: Var<'g>,
    /// The third bottom, as a list.
    info: Var<'g>,
}

impl<'g> Candidates<'g> {
    /// `split` turns an anchor's `deltas` numbers into its shift and the logarithm of its growth.
    fn new(
        layer: &Layer<'g>,
        anchors: &[Anchor],
        stride: f32,
        deltas: i64,
        split: impl Fn(Var<'g>) -> [Var<'g>; 2],
    ) -> Result<Self> {
        let g = layer.g;
        let [batch, _, height, width] = layer.shape(0)?;
        let count = anchors.len() as i64;
        ensure!(agree(&batch, &1.into())?, "it takes one image at a time, but the `bottom` is {}", layer.describe(0));
        for (bottom, each) in [(0, 2), (1, deltas)] {
            let fits = shapes_agree(&layer.bottoms[bottom].shape(), &dims![1, count * each, height, width])?;
            ensure!(fits, "{} must have {each} channels for each of the {count} anchors", layer.describe(bottom));
        }
        let info = layer.bottoms[2].merge_axes(0, layer.bottoms[2].rank());
        ensure!(fixed(&info.dim(0))? >= 3, "{} must hold the image's height, width and scale", layer.describe(2));

        let total = &height * &width * count;
        let scores = layer.x().slice(1, count, 2 * count).transpose(&[0, 2, 3, 1]).reshape(&dims![total, 1]);
        let [shift, growth] =
            split(layer.bottoms[1].transpose(&[0, 2, 3, 1]).reshape(&dims![height, width, count, deltas]));
        let table =
            |pair: fn(&Anchor) -> [f32; 2]| g.floats(&[count, 2], &anchors.iter().flat_map(pair).collect::<Vec<_>>());
        let centre = cells(g, &height, &width) * stride + table(|anchor| anchor.0);
        let size = table(|anchor| anchor.1);
        let boxes = corners(shift * size + centre, growth.apply("Exp") * size).reshape(&dims![total, 4]);
        let limits = info.gather(0, g.integers(&[1, 0, 1, 0])) - 1.0;
        Ok(Self { boxes: boxes.at_most(limits).at_least(0.0), scores, info })
    }

    /// Whether a box has a side shorter than `least` times `scale`. Sides count both end pixels.
    fn is_small(&self, least: f32, scale: Var<'g>) -> Var<'g> {
        let [low, high] = pairs(self.boxes);
        (scale * least - (high - low + 1.0)).reduce(Reduce::Max, [1], true).above(0.0)
    }

    /// The regions that survive suppression, and their scores. A score of `f32::MIN` rules a box out.
    fn best(&self, scores: Var<'g>, limits: &ProposalOptions) -> Result<[Var<'g>; 2]> {
        ensure!((0.0..=1.0).contains(&limits.nms_threshold), "the threshold for suppression must lie between 0 and 1");
        let before = positive("pre_nms_topn", limits.pre_nms)?;
        let after = positive("post_nms_topn", limits.post_nms)?;
        let g = scores.g;
        let (scores, order) = scores.merge_axes(0, 2).top(0, scores.dim(0).at_most(before));
        let boxes = self.boxes.gather(0, order);
        let with_end_pixels = (boxes + g.floats(&[4], &[0.0, 0.0, 1.0, 1.0])).unsqueeze(&[0]);
        let selected = with_end_pixels.suppress(scores.unsqueeze(&[0, 1]), after, limits.nms_threshold, f32::MIN);
        let chosen = selected.gather(1, g.scalar(DType::INT64, 2.0));
        Ok([boxes.pad(&dims![1], &dims![0], 0.0).gather(0, chosen), scores.gather(0, chosen)])
    }
}

/// Anchors around the middle of a `base` × `base` cell, ratio by ratio. `sides` gives those of a ratio at a scale.
fn anchors(
    layer: &Layer,
    base: f32,
    ratios: &[f32],
    scales: &[f32],
    sides: impl Fn(f32, f32) -> [f32; 2],
) -> Result<Vec<Anchor>> {
    let count = ratios.len() * scales.len();
    let channels = layer.shape::<4>(0)?[1].clone();
    ensure!(channels == 2 * count as i64, "{} must have 2 channels for each of the {count} anchors", layer.describe(0));
    let sides = &sides;
    // A side counts both end pixels, so the centre lies half a pixel past the middle.
    Ok(ratios
        .iter()
        .flat_map(|&ratio| scales.iter().map(move |&scale| ([base / 2.0; 2], sides(ratio, scale))))
        .collect())
}

/// py-faster-rcnn's, which drops small boxes.
pub fn python_proposal<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let arguments = Arguments::parse(layer, &["feat_stride", "scales", "ratios"])?;
    let limits = &layer.settings.proposal;
    let ratios = arguments.numbers("ratios")?.unwrap_or(vec![0.5, 1.0, 2.0]);
    let scales = arguments.numbers("scales")?.unwrap_or(vec![8.0, 16.0, 32.0]);
    let anchors = anchors(layer, 16.0, &ratios, &scales, |ratio, scale| {
        // Through its decimal form, as Python reads it: a product that ends in a half must stay one.
        let ratio: f64 = ratio.to_string().parse().unwrap_or(f64::NAN);
        let width = (256.0 / ratio).sqrt().round_ties_even();
        [width, (width * ratio).round_ties_even()].map(|side| side as f32 * scale)
    })?;
    let all = Candidates::new(layer, &anchors, arguments.number("feat_stride")?, 4, pairs)?;
    let ProposalOptions { pre_nms, post_nms, nms_threshold, min_size } = limits;
    layer.note(format!(
        "the prototxt does not hold its limits, so it has --proposal-pre-nms {pre_nms} --proposal-post-nms {post_nms} \
         --proposal-nms-threshold {nms_threshold} --proposal-min-size {min_size}"
    ));
    let is_small = all.is_small(*min_size, all.info.slice(0, 2, 3));
    let [regions, scores] = all.best(all.scores.only_if(is_small.apply("Not"), f32::MIN), limits)?;
    Ok(vec![regions, scores.unsqueeze(&[1])])
}

/// sanghoon/caffe's (proposal_layer.cpp), whose scales are multiples of the base size.
pub fn pvanet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    configured_proposal(layer, |base, ratio, scale| {
        let width = (base * base / ratio).sqrt().round();
        [width, (width * ratio).round()].map(|side| side * scale)
    })
}

/// happynear/caffe-windows' (proposal_layer.cpp), whose scales are pixels.
pub fn happynear<'g>(layer: &Layer<'g>) -> Tops<'g> {
    configured_proposal(layer, |base, ratio, scale| {
        let width = (base * base / ratio).sqrt();
        [width, width * ratio].map(|side| (side * scale / base).round())
    })
}

/// As a multiple of the base size, a scale of 128 would make anchors of 2000 pixels.
pub fn has_scales_in_pixels(layer: &Layer) -> bool {
    layer.param::<ProposalParameter>().scale.iter().any(|&scale| scale >= 128.0)
}

/// These give small boxes a score of 0. `sides` gives an anchor's from the base size, a ratio and a scale.
fn configured_proposal<'g>(layer: &Layer<'g>, sides: fn(f32, f32, f32) -> [f32; 2]) -> Tops<'g> {
    let p = layer.param::<ProposalParameter>();
    let base = positive("base_size", p.base_size())? as f32;
    let anchors = anchors(layer, base, &p.ratio, &p.scale, |ratio, scale| sides(base, ratio, scale))?;
    let all = Candidates::new(layer, &anchors, p.feat_stride() as f32, 4, pairs)?;
    // A fourth value is the horizontal scale.
    let scales = all.info.gather(0, layer.g.integers(&[if all.info.dim(0) == Dim::Known(3) { 2 } else { 3 }, 2]));
    let limits = ProposalOptions {
        pre_nms: p.pre_nms_topn(),
        post_nms: p.post_nms_topn(),
        nms_threshold: p.nms_thresh(),
        min_size: p.min_size() as f32,
    };
    let scores = all.scores.only_if(all.is_small(limits.min_size, scales).apply("Not"), 0.0);
    Ok(all.best(scores, &limits)?.to_vec())
}

/// CTPN's: ten anchors of one width, moved only vertically, and all of them kept.
pub fn text_proposal<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let anchors = [11, 16, 23, 33, 48, 68, 97, 139, 198, 283].map(|height| {
        let [top, bottom] = [-1.0, 1.0].map(|side| (7.5 + side * (height / 2) as f32).trunc());
        ([7.5, (top + bottom) / 2.0], [15.0, bottom - top + 1.0])
    });
    let stride = Arguments::parse(layer, &["feat_stride"])?.number("feat_stride")?;
    let vertical =
        |deltas: Var<'g>| deltas.parts(3, dims![1, 1]).map(|delta| delta * layer.g.floats(&[2], &[0.0, 1.0]));
    let all = Candidates::new(layer, &anchors, stride, 2, vertical)?;
    Ok(vec![all.boxes, all.scores])
}
