//! How far one set of tensors is from another.

use std::fmt;

use ndarray::ArrayViewD;
use serde::Serialize;

use crate::words::{count, list, printable};
use crate::{Error, Result};

/// What a model was compared against.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    /// Our own unoptimised graph of the Caffe files. That is not Caffe itself.
    LiteralTranslation,
    /// Blobs that the user dumped from Caffe or OpenCV.
    ExpectedBlobs,
    /// The model before a rewrite.
    Original,
}

/// One tensor against its reference.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The tensor.
    pub name: String,
    /// The layer that wrote it last.
    pub layer: Option<String>,
    /// Whether it is an output of the model.
    pub is_output: bool,
    /// The largest absolute error. Infinite if the shapes differ, or a NaN stands on one side only.
    pub largest_error: f64,
    /// That, over the reference's largest magnitude.
    pub relative_error: f64,
    /// The cosine similarity.
    pub cosine: f64,
    /// The two shapes, if they differ.
    pub shapes: Option<[Vec<usize>; 2]>,
}

/// The result of a comparison. `Display` gives what the command prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// What the model was compared against.
    pub reference: Reference,
    /// The largest relative error that passes.
    pub tolerance: f64,
    /// In the order in which the net computes them.
    pub tensors: Vec<Difference>,
}

impl Difference {
    pub(crate) fn new(name: &str, got: ArrayViewD<f32>, wanted: ArrayViewD<f32>) -> Self {
        let (mut error, mut magnitude, mut sums) = (0.0f64, 0.0f64, [0.0f64; 3]);
        // Dumps from OpenCV often have other axes of size 1.
        let core = |shape: &[usize]| shape.iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
        let shapes =
            (core(got.shape()) != core(wanted.shape())).then(|| [got.shape().to_vec(), wanted.shape().to_vec()]);
        let (got, wanted) = (got.as_standard_layout(), wanted.as_standard_layout());
        let pairs = got.as_slice().unwrap_or_default().iter().zip(wanted.as_slice().unwrap_or_default());
        for (a, b) in pairs.map(|(&a, &b)| (f64::from(a), f64::from(b))).filter(|_| shapes.is_none()) {
            // Max pooling's lowest float must not set the scale for everything else.
            if a.abs() < f32::MAX.into() && b.abs() < f32::MAX.into() {
                let larger = |x: f64, y: f64| if x > y { x } else { y };
                (error, magnitude) = (larger((a - b).abs(), error), larger(b.abs(), magnitude));
                sums = [sums[0] + a * b, sums[1] + a * a, sums[2] + b * b];
            } else if a != b && !(a.is_nan() && b.is_nan()) {
                error = f64::INFINITY;
            }
        }
        let largest_error = if shapes.is_some() { f64::INFINITY } else { error };
        let relative_error = if largest_error == 0.0 { 0.0 } else { largest_error / magnitude };
        let cosine =
            if largest_error == 0.0 { 1.0 } else { sums[0] / (sums[1] * sums[2]).sqrt().max(f64::MIN_POSITIVE) };
        Self { name: name.to_owned(), layer: None, is_output: true, largest_error, relative_error, cosine, shapes }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, largest_error, relative_error, cosine, .. } = self;
        match &self.shapes {
            Some([got, wanted]) => write!(f, "{}: shape {}, not {}", printable(name), list(got), list(wanted)),
            None => write!(
                f,
                "{}: largest error {largest_error:.2e} ({relative_error:.2e} relative), cosine {cosine:.7}",
                printable(name)
            ),
        }
    }
}

impl Verification {
    /// The first tensor that is further from its reference than the tolerance allows.
    pub fn first_divergence(&self) -> Option<&Difference> {
        self.tensors.iter().find(|tensor| tensor.relative_error > self.tolerance)
    }

    /// Whether every tensor is within the tolerance.
    pub fn passed(&self) -> bool {
        self.first_divergence().is_none()
    }

    fn against(&self) -> &'static str {
        match self.reference {
            Reference::LiteralTranslation => {
                "the literal, unoptimised translation of the Caffe files (not against Caffe itself)"
            }
            Reference::ExpectedBlobs => "the expected blobs that you dumped",
            Reference::Original => "the model before the rewrite",
        }
    }

    fn verdict(&self) -> Option<String> {
        let first = self.first_divergence()?;
        let layer =
            first.layer.as_ref().map(|layer| format!("the first layer that diverges is \"{}\", at ", printable(layer)));
        Some(format!("beyond the tolerance of {:e}: {}{first}", self.tolerance, layer.unwrap_or_default()))
    }

    /// An error unless it passed.
    pub(crate) fn require(self) -> Result<Self> {
        match self.verdict() {
            None => Ok(self),
            Some(verdict) => Err(Error::new(format!("compared against {}, the result is {verdict}", self.against()))
                .remedy("nothing was written; raise --tolerance if that error is acceptable")),
        }
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "compared against {}", self.against())?;
        let is_listed = |tensor: &&Difference| tensor.is_output || self.reference == Reference::ExpectedBlobs;
        self.tensors.iter().filter(is_listed).try_for_each(|tensor| writeln!(f, "  {tensor}"))?;
        match self.verdict() {
            Some(verdict) => write!(f, "FAILED, {verdict}"),
            None => write!(
                f,
                "passed: {} within the tolerance of {:e}",
                count(self.tensors.len(), "tensor"),
                self.tolerance
            ),
        }
    }
}
