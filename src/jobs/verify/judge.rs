//! Turns pairs of arrays into a verdict. Two arrays can agree without proving anything, when they hold no detections
//! or only NaN, and can disagree without a fault, when they hold only rounding noise.

use ndarray::ArrayD;

use super::probe::{before_activation, before_selection, evaluate, follows_suppression, producer};
use crate::Result;
use crate::graph::{DType, Graph, ValueId};
use crate::run::{Blobs, Detections, Difference, Reference, Verification, random_input};

/// Folding changes the rounding by about 1e-6; deep nets raise that a hundredfold.
pub const TOLERANCE: f64 = 1e-4;
pub const TOLERANCE_OF_FLOAT16: f64 = 2e-2;

/// Noise is measured by moving the inputs by this share of the tolerance.
const NUDGE: f64 = 0.1;

/// One tensor as the model and its reference give it.
pub struct Pair {
    pub name: String,
    pub layer: Option<String>,
    pub is_output: bool,
    pub holds_detections: bool,
    pub got: Side,
    pub wanted: Side,
}

pub struct Side {
    pub array: ArrayD<f32>,
    /// Where the array comes from in that side's graph, if it does.
    pub tensor: Option<ValueId>,
}

impl Side {
    pub fn of_outputs(graph: &Graph, arrays: Vec<ArrayD<f32>>) -> impl Iterator<Item = Self> {
        arrays.into_iter().zip(&graph.body.outputs).map(|(array, &id)| Self { array, tensor: Some(id) })
    }
}

pub struct Judge<'a> {
    /// The model under test.
    pub graph: &'a Graph,
    pub reference_graph: Option<&'a Graph>,
    pub inputs: &'a Blobs,
    pub tolerance: f64,
}

impl Judge<'_> {
    pub fn verdict(&self, reference: Reference, pairs: impl Iterator<Item = Pair>) -> Result<Verification> {
        let mut verification = Verification::new(reference, self.tolerance);
        let mut near_zero = Vec::new();
        for pair in pairs {
            if self.found_nothing(&pair) {
                self.compare_candidates(&pair, &mut verification)?;
                continue;
            }
            let difference = self.difference(&pair);
            let agrees = difference.is_within(self.tolerance);
            if agrees && !pair.wanted.array.iter().any(|value| value.is_finite()) {
                omit_without_numbers(&pair, &mut verification);
                continue;
            }

            let may_be_noise = !agrees && difference.largest_error <= self.tolerance && !pair.holds_detections;
            if pair.is_output && (may_be_noise || pair.wanted.array.iter().all(|&value| value == 0.0)) {
                verification.tensors.extend(self.look_inside(&pair, before_activation, "before its activation")?);
            }
            let index = verification.tensors.len();
            verification.tensors.push(difference);
            if may_be_noise {
                near_zero.push((index, pair.got));
            }
        }
        self.allow_for_noise(&near_zero, &mut verification.tensors)?;
        Ok(verification)
    }

    fn difference(&self, pair: &Pair) -> Difference {
        let got = pair.got.array.view();
        let wanted = pair.wanted.array.view();
        let dtype = pair.got.tensor.map_or(DType::FLOAT, |id| self.graph.values[id].dtype);
        let difference = match pair.detections() {
            Some([got, wanted]) => Difference::of_detections(&pair.name, &got, &wanted, self.tolerance),
            None if dtype.is_index() => Difference::of_integers(&pair.name, got, wanted),
            None => Difference::new(&pair.name, got, wanted),
        };
        let is_in_file = pair.got.tensor.is_some();
        Difference { layer: pair.layer.clone(), is_output: pair.is_output, is_in_file, ..difference }
    }

    /// Whether the tensor is a detector's result, and has no detection on either side.
    fn found_nothing(&self, pair: &Pair) -> bool {
        if let Some([got, wanted]) = pair.detections() {
            return got.is_empty() && wanted.is_empty();
        }
        // Without a layer to ask, the graph tells.
        let is_padding = |value: &f32| *value == 0.0 || *value == -1.0;
        let is_blank = pair.is_output && pair.got.array == pair.wanted.array && pair.got.array.iter().all(is_padding);
        is_blank && pair.got.tensor.is_some_and(|id| follows_suppression(self.graph, id))
    }

    fn compare_candidates(&self, pair: &Pair, verification: &mut Verification) -> Result<()> {
        let candidates = self.look_inside(pair, before_selection, "before suppression")?;
        let reason = if candidates.is_empty() {
            "no detections on either side; pass an image that has some with --feed"
        } else {
            "no detections on either side, so suppression is unchecked; pass an image that has some with --feed"
        };
        verification.tensors.extend(candidates);
        verification.omit(&pair.name, reason);
        Ok(())
    }

    /// Compares the tensors that `find` gives for a pair in either graph, if they correspond.
    fn look_inside(
        &self,
        pair: &Pair,
        find: fn(&Graph, ValueId) -> Vec<ValueId>,
        place: &str,
    ) -> Result<Vec<Difference>> {
        let (Some(reference), Some(own), Some(other)) = (self.reference_graph, pair.got.tensor, pair.wanted.tensor)
        else {
            return Ok(Vec::new());
        };
        let own = find(self.graph, own);
        let other = find(reference, other);
        if own.is_empty() || own.len() != other.len() {
            return Ok(Vec::new());
        }
        let got = evaluate(self.graph, &own, self.inputs)?;
        let wanted = evaluate(reference, &other, self.inputs)?;

        let mut differences = Vec::new();
        for (index, (got, wanted)) in got.iter().zip(&wanted).enumerate() {
            let number = if own.len() > 1 { format!(" {}", index + 1) } else { String::new() };
            let difference = Difference::new(&format!("{} ({place}{number})", pair.name), got.view(), wanted.view());
            let has_numbers = wanted.iter().any(|value| value.is_finite());
            if difference.shapes.is_none() && (has_numbers || !difference.is_within(self.tolerance)) {
                differences.push(Difference { layer: pair.layer.clone(), is_output: pair.is_output, ..difference });
            }
        }
        Ok(differences)
    }

    /// A tensor near zero, such as a sigmoid's tail or a difference of equals, has errors that are large only beside
    /// itself. It passes if they are no larger than what an error of the tolerance in the inputs would cause.
    fn allow_for_noise(&self, near_zero: &[(usize, Side)], differences: &mut [Difference]) -> Result<()> {
        let in_file: Vec<_> = near_zero.iter().filter_map(|(index, got)| Some((*index, got, got.tensor?))).collect();
        if in_file.is_empty() {
            return Ok(());
        }
        let tensors: Vec<_> = in_file.iter().map(|(_, _, id)| *id).collect();
        let nudged = evaluate(self.graph, &tensors, &self.nudged_inputs())?;
        for ((index, got, id), nudged) in in_file.into_iter().zip(nudged) {
            let mut noise = Difference::new("", nudged.view(), got.array.view()).largest_error / NUDGE;
            // Engines approximate these to a fixed number of decimals.
            if producer(self.graph, id).is_some_and(|node| matches!(node.standard_op(), "Sigmoid" | "Tanh")) {
                noise = noise.max(4.0 * f64::from(f32::EPSILON));
            }
            let difference = &mut differences[index];
            difference.is_noise = noise.is_finite() && difference.largest_error <= noise;
        }
        Ok(())
    }

    fn nudged_inputs(&self) -> Blobs {
        let step = (self.tolerance * NUDGE) as f32;
        let mut inputs = self.inputs.clone();
        for ((_, array), id) in inputs.iter_mut().zip(self.graph.fed_inputs()) {
            if self.graph.values[id].dtype.encoding().is_some() {
                *array *= &random_input(array.shape(), u64::MAX, [1.0 - step, 1.0 + step]);
            }
        }
        inputs
    }
}

impl Pair {
    fn detections(&self) -> Option<[Detections; 2]> {
        if !self.holds_detections {
            return None;
        }
        Some([Detections::of(self.got.array.view())?, Detections::of(self.wanted.array.view())?])
    }
}

fn omit_without_numbers(pair: &Pair, verification: &mut Verification) {
    if pair.wanted.array.is_empty() {
        verification.omit(&pair.name, "empty on both sides");
    } else if pair.is_output {
        verification.reject(
            &pair.name,
            "all NaN or infinite on both sides; check the weights, or pass a real input with --feed",
        );
    } else {
        verification.omit(&pair.name, "all NaN or infinite on both sides");
    }
}
