//! What a comparison of two models found, and what it left out.

use std::fmt;

use serde::Serialize;

use super::compare::Difference;
use crate::Result;
use crate::words::{count, join, printable};

/// How many names are printed for one reason to leave tensors out.
const NAMES_LISTED: usize = 8;

/// What a model was compared against.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reference {
    /// Our own unoptimised graph of the Caffe files. That is not Caffe itself.
    LiteralTranslation,
    /// Blobs that the user dumped from Caffe or OpenCV.
    ExpectedBlobs,
    /// The model before a rewrite.
    Original,
}

/// The result of a comparison. `Display` gives what the command prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// What the model was compared against.
    pub reference: Reference,
    /// The largest relative error that passes.
    pub tolerance: f64,
    /// Those that were compared, in the order in which the net computes them.
    pub tensors: Vec<Difference>,
    /// The outputs and expected arrays that were not compared.
    pub not_compared: Vec<Omission>,
}

/// A tensor that was not compared.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Omission {
    /// The tensor.
    pub name: String,
    /// Why not.
    pub reason: String,
    /// Whether that alone fails the model.
    pub is_failure: bool,
}

impl Verification {
    pub(crate) fn new(reference: Reference, tolerance: f64) -> Self {
        Self { reference, tolerance, tensors: Vec::new(), not_compared: Vec::new() }
    }

    pub(crate) fn omit(&mut self, name: &str, reason: &str) {
        self.not_compared.push(Omission { name: name.to_owned(), reason: reason.to_owned(), is_failure: false });
    }

    pub(crate) fn reject(&mut self, name: &str, reason: &str) {
        self.not_compared.push(Omission { name: name.to_owned(), reason: reason.to_owned(), is_failure: true });
    }

    /// The first tensor that is further from its reference than the tolerance allows.
    pub fn first_divergence(&self) -> Option<&Difference> {
        self.tensors.iter().find(|tensor| !tensor.is_within(self.tolerance))
    }

    /// Whether something of the model was compared, all of that is within the tolerance, and no output is all NaN.
    pub fn passed(&self) -> bool {
        self.failure().is_none()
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

    /// What the result is, unless it passed.
    fn failure(&self) -> Option<String> {
        if let Some(first) = self.first_divergence() {
            let place = match &first.layer {
                Some(layer) => format!("the first layer that diverges is \"{}\", at ", printable(layer)),
                None => String::new(),
            };
            return Some(format!("beyond the tolerance of {:e}: {place}{first}", self.tolerance));
        }
        if let Some(omission) = self.not_compared.iter().find(|omission| omission.is_failure) {
            return Some(format!("not usable: {omission}"));
        }
        if self.tensors.iter().any(|tensor| tensor.is_in_file) {
            return None;
        }
        let why = self.not_compared.first().map(|omission| format!(": {omission}")).unwrap_or_default();
        Some(format!("unchecked, since nothing of the model could be compared{why}"))
    }

    /// An error unless it passed.
    pub(crate) fn require(self) -> Result<Self> {
        let Some(failure) = self.failure() else { return Ok(self) };
        let remedy = match self.first_divergence() {
            Some(_) => "nothing was written; raise --tolerance if that error is acceptable",
            None => "nothing was written; verify on a real input, or leave out --verify",
        };
        Err(error!(Mismatch: "compared against {}, the result is {failure}", self.against()).remedy(remedy))
    }

    /// One line for each reason.
    fn write_omissions(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut reasons = Vec::new();
        for omission in &self.not_compared {
            if !reasons.contains(&&omission.reason) {
                reasons.push(&omission.reason);
            }
        }
        for reason in reasons {
            let omissions = self.not_compared.iter().filter(|omission| omission.reason == *reason);
            let names: Vec<_> = omissions.map(|omission| printable(&omission.name)).collect();
            write!(f, "  not compared: {}", join(names.iter().take(NAMES_LISTED), ", "))?;
            if names.len() > NAMES_LISTED {
                write!(f, " and {} more", names.len() - NAMES_LISTED)?;
            }
            writeln!(f, " ({reason})")?;
        }
        Ok(())
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", printable(&self.name), self.reason)
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "compared against {}", self.against())?;
        for tensor in &self.tensors {
            if tensor.is_output || self.reference == Reference::ExpectedBlobs {
                writeln!(f, "  {tensor}")?;
            }
        }
        self.write_omissions(f)?;
        match self.failure() {
            Some(failure) => write!(f, "FAILED, {failure}"),
            None => {
                let tensors = count(self.tensors.len(), "tensor");
                write!(f, "passed: {tensors} within the tolerance of {:e}", self.tolerance)
            }
        }
    }
}
