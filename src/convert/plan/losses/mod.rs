//! Tells the forks' losses from their other unknown layers, and cuts what follows a loss.

mod labels;

use self::labels::find_label_readers;
use super::wiring::{Read, Step};
use crate::convert::Options;
use crate::convert::roles::{Role, is_loss};
use crate::layers::{Trait, type_name};

/// What lies after a step.
#[derive(Clone, Copy, Default)]
struct Downstream {
    is_read: bool,
    /// Whether its tops are used for more than to be discarded or added to the total loss.
    goes_on: bool,
    has_weights: bool,
}

pub fn cut_losses(steps: &mut [Step], options: &Options) {
    find_unknown_losses(steps);
    find_label_readers(steps, options);
    for index in 0..steps.len() {
        let is_for_training = |read: &Read| steps[read.named.step].gives_for_training(read.named.index);
        if !steps[index].role.is_cut() && steps[index].reads.iter().any(is_for_training) {
            steps[index].role = Role::AfterLoss;
        }
    }
}

/// An unknown layer is a loss if it looks like one and the net does not go on after it.
fn find_unknown_losses(steps: &mut [Step]) {
    let mut after = vec![Downstream::default(); steps.len()];
    for (index, step) in steps.iter_mut().enumerate().rev() {
        let own = after[index];
        let is_guess = matches!(step.role, Role::Unsupported) && is_unknown_loss(step, own);
        if is_guess {
            step.role = Role::Loss;
        }
        let is_end = matches!(step.role, Role::Sink) || (has_loss_weight(step) && !step.role.is_cut() && !own.is_read);
        let passes_on = matches!(step.role, Role::Known(_)) && own.is_read && !own.goes_on;
        let has_weights = own.has_weights || step.role.has(Trait::Weights);
        for read in &step.reads {
            let before = &mut after[read.named.step];
            before.is_read = true;
            before.goes_on |= has_weights || !(is_end || passes_on);
            before.has_weights |= has_weights;
        }
    }
}

fn has_loss_weight(step: &Step) -> bool {
    step.layer.proto.loss_weight.first().is_some_and(|&weight| weight != 0.0)
}

fn is_unknown_loss(step: &Step, after: Downstream) -> bool {
    let proto = &step.layer.proto;
    let layer_type = type_name(proto);
    if !is_loss(&layer_type) {
        return has_loss_weight(step) && !after.goes_on;
    }
    // In "Gloss" the ending is no word of its own.
    let has_the_word = !layer_type.contains("loss") || layer_type.contains("_loss") || layer_type.contains(".loss");
    let compares = proto.bottom.len() > 1;
    if after.goes_on {
        // Losses are often scaled or summed for the log.
        has_the_word && compares && !after.has_weights
    } else {
        has_the_word || compares || has_loss_weight(step)
    }
}
