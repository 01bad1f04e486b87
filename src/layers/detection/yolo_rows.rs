//! YOLO's way from decoded boxes to rows. Suppression ignores the class and treats the batch as one image, so each
//! box can appear once, under its best class, and there is one output row for each box.

use super::boxes::{Decoded, joined, pairs};
use super::flags::numbered_rows;
use super::suppression::{RULED_OUT, Suppression, in_listed_order};
use crate::graph::{DType, Reduce};
use crate::layers::{Layer, Tops};

/// How a fork suppresses, and what its rows hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The best score goes first. Rows are (0, class + 1, score, corners).
    MobilenetYolo,
    /// Nothing is sorted, so a box removes better ones further on in the map. Rows are (1, class + 1, score, corners).
    SsdWindows,
    /// Nothing is sorted, and overlaps count only within the image. Rows are (0, class, score, centre, size).
    CaffeYolov2,
}

pub struct Selection {
    pub form: Form,
    /// A box takes part if its score is above this.
    pub least_score: f32,
    /// A box goes if its overlap with a survivor is this or more.
    pub overlap: f32,
}

impl Selection {
    fn in_words(&self) -> String {
        let threshold = match self.least_score.next_up() {
            // A threshold that a score may equal is held as the number just below it.
            written if written.to_string().len() < self.least_score.to_string().len() => format!("{written} or more"),
            _ => format!("over {}", self.least_score),
        };
        let order = match self.form {
            Form::MobilenetYolo => "best first",
            Form::SsdWindows => "in the listed order",
            Form::CaffeYolov2 => "in the listed order, with the boxes clipped to the image",
        };
        format!(
            "give each box its best class, take those that score {threshold}, \
             and suppress overlaps of {} or more across all classes, {order}",
            self.overlap
        )
    }

    pub fn detect<'g>(&self, layer: &Layer<'g>, decoded: Decoded<'g>) -> Tops<'g> {
        ensure!(self.overlap > 0.0 && self.overlap < 1.0, "`nms_threshold` must lie between 0 and 1");
        if !layer.settings.nms {
            return decoded.leave_to_caller(layer, &self.in_words());
        }
        let g = decoded.scores.g;
        let by_class = decoded.scores.merge_axes(0, 2);
        let count = by_class.dim(0);
        let scores = by_class.reduce(Reduce::Max, [1], true);
        let boxes = decoded.boxes.merge_axes(0, 3);

        let listed_scores = scores.reshape(&dims![1, count]);
        let is_confident = listed_scores.above(self.least_score.max(0.0));
        let priorities = match self.form {
            Form::MobilenetYolo => listed_scores.only_if(is_confident, RULED_OUT),
            Form::SsdWindows | Form::CaffeYolov2 => in_listed_order(is_confident),
        };
        let compared = if self.form == Form::CaffeYolov2 { boxes.clip(0.0, 1.0) } else { boxes };
        let suppression = Suppression { overlap: self.overlap.next_down(), limit: None };
        let survivors = suppression.survivors(compared.unsqueeze(&[0]), priorities)?;

        let image = g.filled(DType::FLOAT, if self.form == Form::SsdWindows { 1.0 } else { 0.0 }, &dims![count, 1]);
        let labels = g.count_up(by_class.dim(1));
        let best_class = by_class.first_max(1);
        let columns = if self.form == Form::CaffeYolov2 {
            let [low, high] = pairs(boxes);
            [image, labels.gather(0, best_class), scores, joined((low + high) * 0.5, high - low)]
        } else {
            [image, (labels + 1.0).gather(0, best_class), scores, boxes]
        };
        Ok(vec![numbered_rows(g.concat(&columns, 1), survivors).unsqueeze(&[0, 1])])
    }
}
