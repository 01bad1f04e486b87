//! The largest elements along an axis. TensorRT refuses a TopK of over 3,840, so more are found in several rounds.

use super::Var;
use super::layout::axis_attr;
use crate::graph::{DType, Dim};

const MAX_AT_ONCE: i64 = 3840;
const MAX_ROUNDS: i64 = 1024;

impl Var<'_> {
    /// The `count` largest along `axis`, best first and the earlier of equals first, with their positions.
    /// A `count` that grows with a dynamic axis without limit takes a single TopK.
    pub fn top(self, axis: usize, count: impl Into<Dim>) -> (Self, Self) {
        let count = count.into();
        let Some(most) = upper_bound(&count).filter(|&most| most > MAX_AT_ONCE) else {
            return self.top_at_once(axis, count);
        };
        if most > MAX_AT_ONCE * MAX_ROUNDS {
            let failed = self.g.fail(error!("it would sort {most} values, which is over {}", MAX_AT_ONCE * MAX_ROUNDS));
            return (failed, failed);
        }

        // Each round strikes out what it has found with −∞, which no value may then equal.
        let mut remaining = self.at_least(f32::MIN);
        let mut rounds = Vec::new();
        for found in (0..most).step_by(MAX_AT_ONCE as usize) {
            // OpenCV takes no TopK of 0, which a short dynamic axis would ask for.
            let wanted = (&count - found).at_least(1).at_most(MAX_AT_ONCE);
            let (_, positions) = remaining.top_at_once(axis, wanted);
            let struck = self.g.filled(DType::FLOAT, f32::NEG_INFINITY, &positions.shape());
            remaining = remaining.scatter(axis, positions, struck);
            rounds.push(positions);
        }
        let positions = self.g.concat(&rounds, axis).slice(axis, 0, count);
        (self.gather_elements(axis, positions), positions)
    }

    fn top_at_once(self, axis: usize, count: Dim) -> (Self, Self) {
        let outputs = self.g.emit_all("TopK", &[self, self.g.sizes(&[count])], vec![axis_attr(axis)], 2);
        (outputs[0], outputs[1])
    }
}

/// The most that a size can be, if it is a number less terms that are never negative, as `Dim::at_most` makes it.
fn upper_bound(size: &Dim) -> Option<i64> {
    let mut terms = size.terms();
    let number = terms.remove(&Vec::new()).unwrap_or(0);
    terms.values().all(|&coefficient| coefficient < 0).then_some(number)
}
