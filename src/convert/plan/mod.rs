//! Picks a net's layers, wires them together, and decides which of them the graph needs.

mod losses;
mod obstacles;
mod outputs;
mod phases;
mod wiring;

pub use self::obstacles::{blocking_fields, refuse_obstacles};
pub use self::wiring::{Plan, Read, Step, Top};
use super::Options;
use super::custom::ANY_UNSUPPORTED;
use super::roles::{Role, check_overrides};
use crate::Result;
use crate::caffe::Definition;

impl<'a> Plan<'a> {
    /// Wires the layers of the chosen phase, but does not mark any as needed yet.
    pub fn wire(definition: &'a Definition, options: &'a Options) -> Result<Self> {
        check_overrides(definition, options)?;
        let mut plan = Self::connect(phases::pick_layers(definition, options));
        losses::cut_losses(&mut plan.steps, options);
        if let Some((_, stand_in)) = options.stand_ins().rfind(|&(key, _)| key == ANY_UNSUPPORTED) {
            for step in plan.steps.iter_mut().filter(|step| matches!(step.role, Role::Unsupported)) {
                step.role = Role::Custom(stand_in);
            }
        }
        Ok(plan)
    }
}
