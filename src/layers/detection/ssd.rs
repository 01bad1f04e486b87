//! DetectionOutput (weiliu89/caffe, detection_output_layer.cpp): each variant's way from the bottoms to boxes and
//! scores. `ssd_rows.rs` turns those into rows.

use super::boxes::{Decoded, cells, corners, pairs, spread_over, with_end_pixels};
use super::ssd_rows::detect;
use crate::Result;
use crate::caffe::proto::prior_box_parameter::CodeType;
use crate::caffe::proto::{
    DeepDetectOutputFields, DetectionOutputParameter, NonMaximumSuppressionParameter, OpencvOutputFields,
    OpenvinoOutputFields, RefineDetOutputFields,
};
use crate::graph::{DType, Dim, Var};
use crate::layers::context::{agree, divided, positive};
use crate::layers::{Layer, Tops};

/// The first three bottoms, with Q priors and L sets of offsets: one, or one for each class.
pub struct Predictions<'g> {
    /// (1, Q, 1, 4)
    pub priors: Var<'g>,
    /// (1, Q, 1, 4), unless they are part of the offsets.
    pub variances: Option<Var<'g>>,
    /// (N, Q, L, 4 or more)
    pub offsets: Var<'g>,
    /// (N, Q, classes)
    pub scores: Var<'g>,
    /// Whether priors and variances are applied without their first axis. OpenCV 4.6 miscomputes a constant that is
    /// broadcast over the batch from a size of 1, and ncnn one that has the batch's size.
    omits_batch_axis: bool,
}

impl<'g> Predictions<'g> {
    /// Each prior is `prior_width` numbers, of which the corners are the last. A set of offsets is `offset_width`.
    pub fn read(layer: &Layer<'g>, p: &DetectionOutputParameter, prior_width: i64, offset_width: i64) -> Result<Self> {
        if layer.settings.nms && p.nms_param.unwrap_or_default().eta() < 1.0 {
            let error = error!(Unsupported: "`eta` below 1 lowers the threshold box by box, which ONNX's suppression cannot do");
            return Err(error.remedy("remove eta, or end the graph before suppression with --no-nms"));
        }
        let classes = positive("num_classes", p.num_classes())?;
        layer.require_rank(2, 3)?;
        let [_, rows, length, last] = layer.padded_shape(2)?;
        let has_variances = !p.variance_encoded_in_target();
        ensure!(!has_variances || rows == 2, "the priors {} have no row of variances", layer.describe(2));
        let count = divided("the length of the priors", &(length * last), "bottom", prior_width)?;
        let row = |index: i64| layer.bottoms[2].crop(&[(0, 0.into(), 1.into()), (1, index.into(), (index + 1).into())]);
        let sets = if p.share_location() { 1 } else { classes };
        Ok(Self {
            priors: row(0).reshape(&dims![1, count, 1, prior_width]).slice(3, prior_width - 4, prior_width),
            variances: has_variances.then(|| row(1).reshape(&dims![1, count, 1, 4])),
            offsets: per_prior(layer, 0, "offsets", &count, &dims![sets, offset_width])?,
            scores: per_prior(layer, 1, "scores", &count, &dims![classes])?,
            omits_batch_axis: !layer.settings.nms && layer.x().dim(0).known().is_some_and(|batch| batch > 1),
        })
    }

    /// The priors moved by `offsets`.
    pub fn moved(&self, code: CodeType, offsets: Var<'g>) -> Var<'g> {
        let bare = |x: Var<'g>| if self.omits_batch_axis && x.dim(0) == 1 { x.squeeze(0) } else { x };
        let offsets = self.variances.map_or(offsets, |variances| offsets * bare(variances));
        let [low, high] = pairs(self.priors);
        let size = high - low;
        match code {
            CodeType::Corner => bare(self.priors) + offsets,
            CodeType::CornerSize => bare(self.priors) + offsets * bare(offsets.g.concat(&[size, size], 3)),
            CodeType::CenterSize => {
                let [shift, growth] = pairs(offsets);
                corners(shift * bare(size) + bare((low + high) * 0.5), growth.apply("Exp") * bare(size))
            }
        }
    }

    fn decoded(&self, code: CodeType) -> Decoded<'g> {
        Decoded { boxes: self.moved(code, self.offsets), scores: self.scores, counts_end_pixels: false }
    }
}

/// A bottom as (N, `count` priors, …`shape`).
fn per_prior<'g>(layer: &Layer<'g>, bottom: usize, what: &str, count: &Dim, shape: &[Dim]) -> Result<Var<'g>> {
    layer.require_rank(bottom, 1)?;
    let batch = layer.x().dim(0);
    let own = layer.bottoms[bottom].shape();
    let each = Dim::product(shape);
    let fits = agree(&own[0], &batch)? && agree(&Dim::product(&own[1..]), &(count * &each))?;
    ensure!(fits, "{} must have {each} {what} for each of the {count} priors", layer.describe(bottom));
    Ok(layer.bottoms[bottom].reshape(&[&dims![batch, count], shape].concat()))
}

pub fn ssd<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<DetectionOutputParameter>();
    detect(layer, &p, Predictions::read(layer, &p, 4, 4)?.decoded(p.code_type()))
}

/// sfzhang15/RefineDet's, whose first stage rules out priors by a fourth bottom, and moves the others by a fifth.
pub fn refinedet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<DetectionOutputParameter>();
    let mut all = Predictions::read(layer, &p, 4, 4)?;
    let count = all.priors.dim(1);
    if layer.bottoms.len() > 3 {
        let objectness = per_prior(layer, 3, "scores", &count, &dims![2])?.slice(2, 1, 2);
        let least = layer.param::<RefineDetOutputFields>().objectness_score();
        let only_background = (layer.g.count_up(all.scores.dim(2)) * -1.0 + 1.0).at_least(0.0);
        all.scores = if layer.settings.nms {
            all.scores.only_if(objectness.below(least).apply("Not"), only_background)
        } else {
            let is_object = spread_over(layer, one_unless_positive(objectness * -1.0 + least), all.scores);
            let only_background = spread_over(layer, only_background, all.scores);
            all.scores * is_object + (is_object * -1.0 + 1.0) * only_background
        };
    }
    if layer.bottoms.len() > 4 {
        all.priors = all.moved(p.code_type(), per_prior(layer, 4, "offsets", &count, &dims![1, 4])?);
    }
    detect(layer, &p, all.decoded(p.code_type()))
}

/// 1 up to zero and 0 from 2⁻⁴⁵ on, without a comparison, which ncnn lacks. Each factor fits float16.
fn one_unless_positive(x: Var) -> Var {
    (x.apply("Relu") * 32768.0 * 32768.0 * -32768.0 + 1.0).apply("Relu")
}

/// openvinotoolkit/training_toolbox_caffe's. Unless `normalized`, its priors are regions in pixels, each with an
/// image index in front.
pub fn openvino<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let own = layer.param::<OpenvinoOutputFields>();
    if own.normalized() {
        return ssd(layer);
    }
    let p = layer.param::<DetectionOutputParameter>();
    ensure!(p.variance_encoded_in_target(), "`normalized` false needs variance_encoded_in_target");
    let width = positive("input_width", own.input_width())? as f32;
    let height = positive("input_height", own.input_height())? as f32;
    let image = layer.g.floats(&[4], &[width, height, width, height]);
    let mut all = Predictions::read(layer, &p, 5, 4)?;
    all.priors = all.priors / image;
    all.offsets = all.offsets / image;
    detect(layer, &p, all.decoded(p.code_type()))
}

/// DetectionOutputExtended (openvinotoolkit/training_toolbox_caffe, detection_output_extended_layer.cpp). Its offsets
/// are one map, (N, H, W, 4 × anchors), and each row goes on with its box's anchor, column and row in that map.
pub fn extended<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let g = layer.g;
    let p = DetectionOutputParameter { background_label_id: Some(0), ..layer.param() };
    ensure!(p.num_classes() == 2, "`num_classes` must be 2");
    ensure!(p.share_location(), "without `share_location` the layer misreads its scores");
    let decoded = Predictions::read(layer, &p, 4, 4)?.decoded(p.code_type());

    let [batch, height, width, offsets] = layer.shape(0)?;
    let anchors = divided("the last axis of the offsets", &offsets, "bottom", 4)?;
    let anchor = g.count_up(&anchors).unsqueeze(&[1]) * g.floats(&[3], &[1.0, 0.0, 0.0]);
    let cell = cells(g, &height, &width).pad(&dims![1], &dims![0], 0.0);
    let count = decoded.boxes.dim(1);
    let places = (anchor + cell).reshape(&dims![1, count, 1, 3]).expand(&dims![batch, count, 1, 3]);
    detect(layer, &p, Decoded { boxes: g.concat(&[decoded.boxes, places], 3), ..decoded })
}

/// jolibrain/caffe's, which is SSD's unless `soft_nms` is set.
pub fn deepdetect<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let own = layer.param::<DeepDetectOutputFields>().nms_param.unwrap_or_default();
    if own.soft_nms() && !layer.settings.nms {
        layer.note("its suppression is soft: it lowers the scores of boxes that overlap, instead of dropping them");
    } else if own.soft_nms() {
        let error = error!(Unsupported: "`soft_nms` lowers the scores box by box, which ONNX's suppression cannot do");
        return Err(error.remedy("set soft_nms to false, or end the graph before suppression with --no-nms"));
    }
    let nms = NonMaximumSuppressionParameter { nms_threshold: own.nms_threshold, top_k: own.top_k, eta: own.eta };
    let p = DetectionOutputParameter { nms_param: Some(nms), ..layer.param() };
    detect(layer, &p, Predictions::read(layer, &p, 4, 4)?.decoded(p.code_type()))
}

/// OpenCV's (modules/dnn). Unless `normalized_bbox`, boxes are in pixels and their sizes count both ends. With `clip`
/// they are clamped to the image before suppression.
pub fn opencv<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let g = layer.g;
    let own = layer.param::<OpencvOutputFields>();
    let mut p = layer.param::<DetectionOutputParameter>();
    p.confidence_threshold.get_or_insert(0.0);
    let is_in_pixels = !own.normalized_bbox();

    let mut all = Predictions::read(layer, &p, 4, 4)?;
    if is_in_pixels && p.code_type() == CodeType::CenterSize {
        all.priors = with_end_pixels(all.priors);
    }
    let mut boxes = all.moved(p.code_type(), all.offsets);
    if own.clip() && is_in_pixels {
        ensure!(layer.bottoms.len() == 4, "to `clip` boxes in pixels it needs the image as a fourth bottom");
        let [_, _, height, width] = layer.shape(3)?;
        let last = g.sizes(&dims![width, height, width, height]).cast(DType::FLOAT) - 1.0;
        boxes = boxes.at_most(last).at_least(0.0);
    } else if own.clip() {
        boxes = boxes.clip(0.0, 1.0);
    }
    detect(layer, &p, Decoded { boxes, scores: all.scores, counts_end_pixels: is_in_pixels })
}
