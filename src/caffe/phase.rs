//! Which layers of a train_val file take part.

use super::proto::{self, LayerParameter, NetStateRule};

/// Whether a net is read for inference or for training.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Phase {
    /// Inference.
    #[default]
    Test,
    /// Training: its own layers, and statistics from the batch.
    Train,
}

impl From<proto::Phase> for Phase {
    fn from(phase: proto::Phase) -> Self {
        if phase == proto::Phase::Train { Self::Train } else { Self::Test }
    }
}

/// What the layers' `include` and `exclude` rules are held against.
pub struct State<'a> {
    pub phase: Phase,
    pub level: i32,
    pub stages: Vec<&'a String>,
}

impl<'a> State<'a> {
    /// The same in the other phase.
    pub fn in_other_phase(&self) -> State<'a> {
        let phase = if self.phase == Phase::Test { Phase::Train } else { Phase::Test };
        State { phase, level: self.level, stages: self.stages.clone() }
    }

    pub fn includes(&self, layer: &LayerParameter) -> bool {
        if layer.include.is_empty() {
            !layer.exclude.iter().any(|rule| self.meets(rule))
        } else {
            layer.include.iter().any(|rule| self.meets(rule))
        }
    }

    fn meets(&self, rule: &NetStateRule) -> bool {
        (rule.phase.is_none() || self.phase == rule.phase().into())
            && rule.min_level.is_none_or(|least| self.level >= least)
            && rule.max_level.is_none_or(|most| self.level <= most)
            && rule.stage.iter().all(|stage| self.stages.contains(&stage))
            && !rule.not_stage.iter().any(|stage| self.stages.contains(&stage))
    }
}
