//! How far a tensor is from its reference.

use std::fmt;

use ndarray::{ArrayViewD, Axis};
use serde::Serialize;

use super::detections::{BOX, Detections, SCORE};
use crate::words::{count, list, printable};

/// One tensor against its reference.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The tensor.
    pub name: String,
    /// The layer that wrote it last.
    pub layer: Option<String>,
    /// Whether it is an output of the model, or stands in for one that shows too little.
    pub is_output: bool,
    /// Whether the ONNX file computed it. If not, the literal translation did.
    pub is_in_file: bool,
    /// The largest absolute error. Infinite if the shapes differ, or a NaN stands on one side only.
    pub largest_error: f64,
    /// That, over the reference's largest magnitude. Integers and classes are not scaled, and the scores and boxes of
    /// detections each have their own magnitude.
    pub relative_error: f64,
    /// Whether the tensor is near zero and its error mere rounding, so that it passes whatever the relative error.
    pub is_noise: bool,
    /// The cosine similarity.
    pub cosine: f64,
    /// How many values are NaN on both sides.
    pub shared_nans: usize,
    /// The two shapes, if they differ.
    pub shapes: Option<[Vec<usize>; 2]>,
}

/// What one pass over two arrays gathers.
#[derive(Default)]
struct Totals {
    largest_error: f64,
    magnitude: f64,
    shared_nans: usize,
    products: f64,
    squares_got: f64,
    squares_wanted: f64,
}

impl Totals {
    fn add(&mut self, got: f32, wanted: f32) {
        // Max pooling's lowest float must not set the scale for everything else.
        if got.abs() < f32::MAX && wanted.abs() < f32::MAX {
            let got = f64::from(got);
            let wanted = f64::from(wanted);
            self.largest_error = self.largest_error.max((got - wanted).abs());
            self.magnitude = self.magnitude.max(wanted.abs());
            self.products += got * wanted;
            self.squares_got += got * got;
            self.squares_wanted += wanted * wanted;
        } else if got.is_nan() && wanted.is_nan() {
            self.shared_nans += 1;
        } else if got != wanted {
            self.largest_error = f64::INFINITY;
        }
    }
}

impl Difference {
    pub(crate) fn new(name: &str, got: ArrayViewD<f32>, wanted: ArrayViewD<f32>) -> Self {
        // Dumps from OpenCV often have other axes of size 1.
        let squeezed = |shape: &[usize]| shape.iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
        let mut totals = Totals::default();
        let mut shapes = None;
        if squeezed(got.shape()) == squeezed(wanted.shape()) {
            got.iter().zip(&wanted).for_each(|(&got, &wanted)| totals.add(got, wanted));
        } else {
            shapes = Some([got.shape().to_vec(), wanted.shape().to_vec()]);
            totals.largest_error = f64::INFINITY;
        }

        let is_exact = totals.largest_error == 0.0;
        let lengths = (totals.squares_got * totals.squares_wanted).sqrt().max(f64::MIN_POSITIVE);
        Self {
            name: name.to_owned(),
            layer: None,
            is_output: true,
            is_in_file: true,
            largest_error: totals.largest_error,
            relative_error: if is_exact { 0.0 } else { totals.largest_error / totals.magnitude },
            is_noise: false,
            cosine: if is_exact { 1.0 } else { totals.products / lengths },
            shared_nans: totals.shared_nans,
            shapes,
        }
    }

    /// An index that is off by one is wrong, however large it is.
    pub(crate) fn of_integers(name: &str, got: ArrayViewD<f32>, wanted: ArrayViewD<f32>) -> Self {
        let difference = Self::new(name, got, wanted);
        Self { relative_error: difference.largest_error, ..difference }
    }

    /// On one scale, a high class number or a box in pixels would hide every error in the scores.
    pub(crate) fn of_detections(name: &str, got: &Detections, wanted: &Detections, tolerance: f64) -> Self {
        if got.rows().shape() != wanted.rows().shape() {
            return Self::new(name, got.rows().into_dyn(), wanted.rows().into_dyn());
        }
        let mut got = got.sorted();
        let wanted = wanted.sorted();
        got.order_ties_as(&wanted, tolerance as f32);
        let got = got.rows();
        let wanted = wanted.rows();
        let [labels, scores, boxes] = [0..SCORE, SCORE..BOX, BOX..got.ncols()].map(|columns| {
            let [got, wanted] = [got, wanted].map(|rows| rows.slice_axis_move(Axis(1), columns.clone().into()));
            Self::new(name, got.into_dyn(), wanted.into_dyn())
        });
        let relative_error = labels.largest_error.max(scores.relative_error).max(boxes.relative_error);
        Self { relative_error, ..Self::new(name, got.into_dyn(), wanted.into_dyn()) }
    }

    pub(crate) fn is_within(&self, tolerance: f64) -> bool {
        self.is_noise || (self.relative_error <= tolerance && self.largest_error.is_finite())
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { largest_error, relative_error, cosine, .. } = self;
        write!(f, "{}: ", printable(&self.name))?;
        match &self.shapes {
            Some([got, wanted]) => write!(f, "shape {}, not {}", list(got), list(wanted))?,
            None if largest_error.is_infinite() => write!(f, "NaN or infinite on one side only")?,
            None if self.is_noise => write!(f, "largest error {largest_error:.2e}, which is rounding near zero")?,
            None => write!(f, "largest error {largest_error:.2e} ({relative_error:.2e} relative), cosine {cosine:.7}")?,
        }
        if self.shared_nans > 0 {
            write!(f, ", apart from {} on both sides", count(self.shared_nans, "NaN"))?;
        }
        if !self.is_in_file {
            write!(f, " (not in the file: from the literal translation)")?;
        }
        Ok(())
    }
}
