//! A detector's result: rows of (image, class, score, four numbers for the box), and in some forks more numbers.

use ndarray::{Array2, ArrayView2, ArrayViewD, Axis};

pub const IMAGE: usize = 0;
pub const CLASS: usize = 1;
pub const SCORE: usize = 2;
pub const BOX: usize = 3;
pub const LEAST_WIDTH: usize = 7;

/// The rows without their padding, of which Caffe, OpenCV and we have different amounts.
pub struct Detections(Array2<f32>);

impl Detections {
    /// `None` if the last axis is too short for a row.
    pub fn of(blob: ArrayViewD<f32>) -> Option<Self> {
        let width = *blob.shape().last().filter(|&&width| width >= LEAST_WIDTH)?;
        let mut found = Array2::zeros((0, width));
        for row in blob.rows() {
            let is_all = |filler: f32| row.iter().skip(CLASS).all(|&value| value == filler);
            if !is_all(0.0) && !is_all(-1.0) {
                found.push_row(row).ok()?;
            }
        }
        Some(Self(found))
    }

    pub fn rows(&self) -> ArrayView2<'_, f32> {
        self.0.view()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// By image, then class, then falling score, as SSD's Caffe has them. OpenCV puts each image's best first.
    pub fn sorted(&self) -> Self {
        let rows = &self.0;
        let mut order: Vec<usize> = (0..rows.nrows()).collect();
        order.sort_by(|&a, &b| {
            let by = |column: usize| rows[[a, column]].total_cmp(&rows[[b, column]]);
            by(IMAGE).then(by(CLASS)).then(by(SCORE).reverse())
        });
        Self(rows.select(Axis(0), &order))
    }

    /// Rounding decides the order of rows whose scores are within `margin`. This puts those in the order of `other`,
    /// which has the same shape.
    pub fn order_ties_as(&mut self, other: &Self, margin: f32) {
        let rows = &mut self.0;
        for (place, wanted) in other.0.rows().into_iter().enumerate() {
            let distance = |row: usize| rows.row(row).iter().zip(wanted).map(|(a, b)| (a - b).abs()).sum::<f32>();
            let is_tied = |row: &usize| (rows[[*row, SCORE]] - wanted[SCORE]).abs() <= margin;
            if distance(place) == 0.0 {
                continue;
            }
            let tied = (place..rows.nrows()).take_while(is_tied);
            let nearest = tied.min_by(|&a, &b| distance(a).total_cmp(&distance(b)));
            if let Some(nearest) = nearest {
                (0..rows.ncols()).for_each(|column| rows.swap([place, column], [nearest, column]));
            }
        }
    }
}
