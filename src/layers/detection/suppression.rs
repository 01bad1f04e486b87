//! SSD's way from decoded boxes to rows, in three stages: each class's best candidates, those that survive
//! suppression within their class, and each image's best of these. Rows are ordered as Caffe orders them: by image,
//! then class, then falling score.
//!
//! N is the batch, Q the number of priors, C that of classes without the background, and K that of a class's
//! candidates. A candidate's slot is its place among all N·C·K, which is in the rows' order.

use super::boxes::{pairs, survivors};
use crate::Result;
use crate::caffe::proto::DetectionOutputParameter;
use crate::caffe::proto::prior_box_parameter::CodeType;
use crate::graph::{DType, Dim, Var};
use crate::layers::Tops;
use crate::layers::context::positive;

pub struct Decoded<'g> {
    /// (N, Q, 1 or classes, 4)
    pub boxes: Var<'g>,
    /// (N, Q, classes)
    pub scores: Var<'g>,
    /// Whether a box from 3 to 5 is 3 wide.
    pub counts_end_pixels: bool,
}

struct Candidates<'g> {
    /// (C)
    labels: Var<'g>,
    /// (N, C, K), falling along K.
    scores: Var<'g>,
    /// (N·C, K, 4)
    boxes: Var<'g>,
}

pub fn detect<'g>(p: &DetectionOutputParameter, decoded: Decoded<'g>) -> Tops<'g> {
    let g = decoded.scores.g;
    let nms = p.nms_param.unwrap_or_default();
    ensure!(nms.nms_threshold() >= 0.0, "`nms_threshold` must not be negative");

    let batch = decoded.scores.dim(0);
    let priors = decoded.scores.dim(1);
    let classes = positive("num_classes", p.num_classes())?;
    let background = Some(i64::from(p.background_label_id())).filter(|label| (0..classes).contains(label));
    let foreground = classes - i64::from(background.is_some());
    let per_class = match nms.top_k {
        Some(most @ 0..) => priors.at_most(most),
        _ => priors,
    };
    let rows_per_image = if p.keep_top_k() >= 0 { p.keep_top_k().into() } else { &per_class * foreground };
    if foreground == 0 || per_class == 0 || rows_per_image == 0 {
        return Ok(vec![g.filled(DType::FLOAT, 0.0, &dims![1, 1, (batch * rows_per_image).at_least(1), 7])]);
    }

    let candidates = Candidates::best_of_each_class(&decoded, classes, background, &per_class);
    let marks = candidates.mark_survivors(p, decoded.counts_end_pixels)?;
    let rows = candidates.rows(candidates.best_of_each_image(marks, &rows_per_image));
    let all_rows = batch * rows_per_image;
    let padded = rows.pad(&dims![0, 0], &dims![&all_rows - rows.dim(0), 0], 0.0);
    Ok(vec![padded.reshape(&dims![1, 1, all_rows, 7])])
}

impl<'g> Candidates<'g> {
    /// Caffe cuts to `top_k` before it suppresses.
    fn best_of_each_class(decoded: &Decoded<'g>, classes: i64, background: Option<i64>, count: &Dim) -> Self {
        let g = decoded.scores.g;
        let batch = decoded.scores.dim(0);
        let mut labels = g.count_up(classes - i64::from(background.is_some()));
        let mut by_class = decoded.scores.transpose(&[0, 2, 1]);
        if let Some(background) = background {
            let is_past_background = (labels - (background - 1) as f32).at_least(0.0).at_most(1.0);
            labels = labels + is_past_background;
            by_class = if background == 0 { by_class.slice(1, 1, classes) } else { by_class.gather(1, labels) };
        }
        let (scores, prior) = by_class.top(2, count);

        let image = g.count_up(&batch).reshape(&dims![batch, 1, 1]).cast(DType::INT64);
        let mut row = prior + image * g.sizes(&[decoded.scores.dim(1)]);
        if decoded.boxes.dim(2) != 1 {
            row = row * classes as f32 + labels.cast(DType::INT64).unsqueeze(&[1]);
        }
        let boxes = decoded.boxes.merge_axes(0, 3).gather(0, row.reshape(&dims![batch * labels.dim(0), count]));
        Self { labels, scores, boxes }
    }

    /// (N, C·K): 1 + its slot for each survivor, and 0 for the others.
    fn mark_survivors(&self, p: &DetectionOutputParameter, counts_end_pixels: bool) -> Result<Var<'g>> {
        let g = self.scores.g;
        let mut boxes = self.boxes;
        if counts_end_pixels {
            boxes = boxes + g.floats(&[4], &[0.0, 0.0, 1.0, 1.0]);
        }
        // ONNX turns an inside-out box around, whereas for Caffe it overlaps nothing.
        if p.code_type() != CodeType::CenterSize {
            let [low, high] = pairs(boxes);
            boxes = g.concat(&[low, high.at_least(low)], 2);
        }
        let scores = self.scores.reshape(&dims![boxes.dim(0), 1, boxes.dim(1)]);
        let limit = Some(i64::from(p.keep_top_k())).filter(|&limit| limit >= 0);
        let overlap = p.nms_param.unwrap_or_default().nms_threshold().min(1.0);
        let found = survivors(boxes, scores, limit, overlap, p.confidence_threshold.unwrap_or(f32::MIN))?;

        // The zeros after the survivors all land in a first place, which is cut off.
        let end = Dim::product(&self.scores.shape()) + 1;
        let marks = g.filled(DType::FLOAT, 0.0, &dims![end]).scatter(0, found, found).slice(0, 1, &end);
        Ok(marks.reshape(&dims![self.scores.dim(0), self.scores.dim(1) * self.scores.dim(2)]))
    }

    /// The marks of each image's best `count` survivors, as one list in no order.
    fn best_of_each_image(&self, marks: Var<'g>, count: &Dim) -> Var<'g> {
        let kept = marks.dim(1).at_most(count);
        if kept == marks.dim(1) {
            return marks.merge_axes(0, 2);
        }
        let surviving_scores = self.scores.reshape(&marks.shape()).only_if(marks.above(0.0), f32::MIN);
        let (_, places) = surviving_scores.top(1, &kept);
        marks.gather_elements(1, places).merge_axes(0, 2)
    }

    /// (marks, 7): the marked candidates in the order of their slots, then rows of zeros.
    fn rows(&self, marks: Var<'g>) -> Var<'g> {
        let g = marks.g;
        // TopK puts the largest first, so the marks are negated, and the zeros made the least of all.
        let keys = marks.apply("Neg").only_if(marks.above(0.0), f32::MIN);
        let (sorted, _) = keys.top(0, keys.dim(0));
        let is_found = sorted.above(f32::MIN);
        let slots = (sorted.apply("Neg") - 1.0).only_if(is_found, 0.0).cast(DType::INT64);

        let batch = self.scores.dim(0);
        let images = g.count_up(&batch).reshape(&dims![batch, 1, 1]) * g.floats(&[2], &[1.0, 0.0]);
        let images_and_labels = images + self.labels.unsqueeze(&[1]) * g.floats(&[2], &[0.0, 1.0]);
        let columns = [
            images_and_labels.merge_axes(0, 2).gather(0, slots / g.sizes(&[self.scores.dim(2)])),
            self.scores.reshape(&dims![Dim::product(&self.scores.shape()), 1]).gather(0, slots),
            self.boxes.merge_axes(0, 2).gather(0, slots),
        ];
        g.concat(&columns, 1).only_if(is_found.unsqueeze(&[1]), 0.0)
    }
}
