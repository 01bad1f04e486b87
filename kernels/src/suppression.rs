//! Greedy non-maximum suppression.

use fearless_simd::dispatch;

use crate::Array;
use crate::vector::level;

/// When a box is dropped.
pub struct Suppression {
    /// Of one class in one image.
    pub most_kept: usize,
    /// If its intersection over union with a better box is above this.
    pub most_overlap: f32,
    /// Unless its score is above this.
    pub least_score: f32,
}

/// A box with its corners in order.
#[derive(Clone, Copy)]
struct Bounds {
    low: [f32; 2],
    high: [f32; 2],
    area: f32,
}

impl Bounds {
    fn new(corners: [f32; 4]) -> Self {
        let low = [corners[0].min(corners[2]), corners[1].min(corners[3])];
        let high = [corners[0].max(corners[2]), corners[1].max(corners[3])];
        Self { low, high, area: (high[0] - low[0]) * (high[1] - low[1]) }
    }

    /// Has no branch, so that it is worked out for many boxes at once.
    #[inline(always)]
    fn overlaps(&self, other: &Self, most_overlap: f32) -> bool {
        let common = |axis: usize| self.high[axis].min(other.high[axis]) - self.low[axis].max(other.low[axis]);
        let intersection = common(0) * common(1);
        (common(0) > 0.0) & (common(1) > 0.0) & (intersection / (self.area + other.area - intersection) > most_overlap)
    }
}

impl Suppression {
    /// `boxes` are (images, boxes, 4), each as two opposite corners, and `scores` are (images, classes, boxes).
    /// Gives the image, the class and the index of each box that is kept. Of equal scores, the first box wins.
    pub fn select(&self, boxes: &Array, scores: &Array) -> Option<Vec<[usize; 3]>> {
        let [images, classes, count] = *scores.shape() else { return None };
        if boxes.shape() != [images, count, 4] {
            return None;
        }
        let boxes = boxes.to_vec()?;
        let mut selected = Vec::new();
        for (row, scores) in scores.to_vec()?.chunks(count).enumerate() {
            let image = row / classes;
            let kept = self.select_in_class(&boxes.as_chunks().0[image * count..], scores);
            selected.extend(kept.into_iter().map(|index| [image, row % classes, index]));
        }
        Some(selected)
    }

    fn select_in_class(&self, boxes: &[[f32; 4]], scores: &[f32]) -> Vec<usize> {
        /// The boxes that are compared before the search may stop.
        const BATCH: usize = 32;
        let mut candidates: Vec<usize> = (0..scores.len()).filter(|&index| scores[index] > self.least_score).collect();
        // Adding zero makes the two zeros equal.
        candidates.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
        let mut kept = Vec::new();
        let mut kept_bounds: Vec<Bounds> = Vec::new();
        dispatch!(level(), _ => 'candidates: for index in candidates {
            if kept.len() == self.most_kept {
                break;
            }
            let bounds = Bounds::new(boxes[index]);
            for batch in kept_bounds.chunks(BATCH) {
                let mut is_covered = false;
                for better in batch {
                    is_covered |= bounds.overlaps(better, self.most_overlap);
                }
                if is_covered {
                    continue 'candidates;
                }
            }
            kept.push(index);
            kept_bounds.push(bounds);
        });
        kept
    }
}
