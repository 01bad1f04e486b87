//! SSD's way from decoded boxes to rows, in three stages: each class's best candidates, those that survive
//! suppression within their class, and each image's best of these. Rows are ordered as Caffe orders them: by image,
//! then class, then falling score.
//!
//! N is the batch, Q the number of priors, C that of classes without the background, and K that of a class's
//! candidates. The N·C·K candidates are in the rows' order throughout, and the stages only clear their flags.

use super::boxes::{Decoded, pairs, with_end_pixels};
use super::flags::{numbered_rows, numbers_of};
use super::suppression::{Suppression, in_listed_order};
use crate::Result;
use crate::caffe::proto::DetectionOutputParameter;
use crate::caffe::proto::prior_box_parameter::CodeType;
use crate::graph::{DType, Dim, Reduce, Var};
use crate::layers::context::positive;
use crate::layers::{Layer, Tops};

/// A row of pixels that no real box is near.
const FAR_ABOVE: f32 = -1_000_000.0;

struct Candidates<'g> {
    /// (C)
    labels: Var<'g>,
    /// (N, C, K), falling along K.
    scores: Var<'g>,
    /// (N·C, K, 4 or more)
    boxes: Var<'g>,
}

pub fn detect<'g>(layer: &Layer<'g>, p: &DetectionOutputParameter, decoded: Decoded<'g>) -> Tops<'g> {
    let g = decoded.scores.g;
    let nms = p.nms_param.unwrap_or_default();
    ensure!(nms.nms_threshold() >= 0.0, "`nms_threshold` must not be negative");
    if !layer.settings.nms {
        return decoded.leave_to_caller(layer, &stages_in_words(p));
    }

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
    let all_rows = batch * &rows_per_image;
    if foreground == 0 || per_class == 0 || rows_per_image == 0 {
        return Ok(vec![g.filled(DType::FLOAT, 0.0, &dims![1, 1, all_rows.at_least(1), decoded.boxes.dim(3) + 3])]);
    }

    let candidates = Candidates::best_of_each_class(&decoded, classes, background, &per_class);
    let survivors = candidates.survivors(p, decoded.counts_end_pixels)?;
    let kept = candidates.best_of_each_image(survivors, &rows_per_image);
    Ok(vec![candidates.rows(kept, &all_rows).unsqueeze(&[0, 1])])
}

fn stages_in_words(p: &DetectionOutputParameter) -> String {
    let nms = p.nms_param.unwrap_or_default();
    let mut words = String::from("in each class");
    if u32::try_from(p.background_label_id()).is_ok_and(|label| label < p.num_classes()) {
        words += &format!(" but {}", p.background_label_id());
    }
    words += &match nms.top_k {
        Some(most @ 0..) => format!(", take the best {most} boxes"),
        _ => ", take all boxes".to_owned(),
    };
    if let Some(least) = p.confidence_threshold {
        words += &format!(" that score over {least}");
    }
    words += &format!(" and suppress overlaps over {}", nms.nms_threshold());
    if nms.eta() < 1.0 {
        words += &format!(" (times {} after each survivor, while that is over 0.5)", nms.eta());
    }
    if p.keep_top_k() >= 0 {
        words += &format!(", then keep each image's best {}", p.keep_top_k());
    }
    words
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

        let image = g.positions(&batch).reshape(&dims![batch, 1, 1]);
        let mut row = prior + image * g.sizes(&[decoded.scores.dim(1)]);
        if decoded.boxes.dim(2) != 1 {
            row = row * g.integers(&[classes]) + labels.cast(DType::INT64).unsqueeze(&[1]);
        }
        let boxes = decoded.boxes.merge_axes(0, 3).gather(0, row.reshape(&dims![batch * labels.dim(0), count]));
        Self { labels, scores, boxes }
    }

    /// Flags, (N, C·K).
    fn survivors(&self, p: &DetectionOutputParameter, counts_end_pixels: bool) -> Result<Var<'g>> {
        let mut boxes = self.boxes.slice(2, 0, 4);
        if counts_end_pixels {
            boxes = with_end_pixels(boxes);
        }
        if p.code_type() != CodeType::CenterSize {
            boxes = with_empty_ones_apart(boxes);
        }
        let is_confident = self.scores.merge_axes(0, 2).above(p.confidence_threshold.unwrap_or(f32::MIN));
        let suppression = Suppression {
            overlap: p.nms_param.unwrap_or_default().nms_threshold(),
            limit: Some(i64::from(p.keep_top_k())).filter(|&limit| limit >= 0),
        };
        let flags = suppression.survivor_flags(boxes, in_listed_order(is_confident))?;
        Ok(flags.reshape(&dims![self.scores.dim(0), self.scores.dim(1) * self.scores.dim(2)]))
    }

    /// Clears all but the flags of each image's best `count` survivors.
    fn best_of_each_image(&self, survivors: Var<'g>, count: &Dim) -> Var<'g> {
        let kept = survivors.dim(1).at_most(count);
        if kept == survivors.dim(1) {
            return survivors;
        }
        let surviving_scores = self.scores.merge_axes(1, 3).only_if(survivors.above(0.5), f32::MIN);
        let (_, places) = surviving_scores.top(1, &kept);
        let unset = survivors.g.filled(DType::FLOAT, 0.0, &survivors.shape());
        unset.scatter(1, places, survivors.gather_elements(1, places))
    }

    /// `count` rows: those of the flagged candidates, and then zeros.
    fn rows(&self, flags: Var<'g>, count: &Dim) -> Var<'g> {
        let g = flags.g;
        let numbers = numbers_of(flags.merge_axes(0, 2), count);
        let per_class = self.scores.dim(2);
        let class_numbers = (numbers + g.sizes(&dims![&per_class - 1])) / g.sizes(&[per_class]);

        let batch = self.scores.dim(0);
        let images = g.count_up(&batch).reshape(&dims![batch, 1, 1]) * g.floats(&[2], &[1.0, 0.0]);
        let images_and_labels = images + self.labels.unsqueeze(&[1]) * g.floats(&[2], &[0.0, 1.0]);
        let columns = [
            numbered_rows(images_and_labels.merge_axes(0, 2), class_numbers),
            numbered_rows(self.scores.reshape(&dims![Dim::product(&self.scores.shape()), 1]), numbers),
            numbered_rows(self.boxes.merge_axes(0, 2), numbers),
        ];
        g.concat(&columns, 1)
    }
}

/// For Caffe, a box that is empty or inside out overlaps nothing. ONNX would turn it around, and for OpenCV any two
/// empty boxes overlap fully. So each such box of (G, K, 4) makes way for a small one that stands alone.
fn with_empty_ones_apart(boxes: Var) -> Var {
    let g = boxes.g;
    let [low, high] = pairs(boxes);
    let has_area = (low - high).reduce(Reduce::Max, [2], true).below(0.0);
    let columns = g.count_up(boxes.dim(1)).unsqueeze(&[1]) * g.floats(&[4], &[1.0, 0.0, 1.0, 0.0]);
    boxes.only_if(has_area, columns + g.floats(&[4], &[0.0, FAR_ABOVE, 0.5, FAR_ABOVE + 1.0]))
}
