//! Finds the layers that prepare a loss by combining the net's results with labels, as margins, masks and
//! Faster R-CNN's anchor targets do. They count as part of the loss, so the results that they read become outputs.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::convert::Options;
use crate::convert::plan::wiring::{Read, Step, Top};
use crate::convert::roles::Role;
use crate::layers::{Trait, variants_of};

const LABEL_WORDS: &[&str] = &["label", "labels", "gt", "target", "targets", "truth"];

/// Whether a top that no weights ever see is a label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// It may be a second input, such as the image that a residual is added to.
    Perhaps,
    /// Its name says so.
    Surely,
}

/// What the tops of a step are used for.
#[derive(Clone, Copy, Default)]
struct Uses {
    is_read: bool,
    /// Whether they lead to a loss, and whether to a layer with weights or an output.
    loss: bool,
    result: bool,
}

pub fn find_label_readers(steps: &mut [Step], options: &Options) {
    let mut labels = data_labels(steps);
    if labels.is_empty() {
        return;
    }
    let uses = uses(steps);
    let mut is_learned = Vec::with_capacity(steps.len());
    for (index, step) in steps.iter_mut().enumerate() {
        let reads_learned = step.reads.iter().any(|read| is_learned[read.written.step]);
        is_learned.push(reads_learned || step.role.has(Trait::Weights));
        let label_of = |read: &Read| labels.get(&read.named).copied();
        let Some(label) = step.reads.iter().filter_map(label_of).max() else {
            continue;
        };
        if step.reads.iter().all(|read| label_of(read).is_some()) {
            step.is_on_labels = true;
            labels.extend((0..step.layer.proto.top.len()).map(|top| (Top { step: index, index: top }, label)));
            continue;
        }
        // A layer that we can convert is kept if there is doubt, or if the outputs are named and it may be among them.
        // For any other, the choice is a refusal.
        let is_for_loss = match step.role {
            Role::Known(_) => label == Label::Surely && uses[index].loss && options.outputs.is_empty(),
            Role::Unsupported => label == Label::Surely || uses[index].loss,
            _ => false,
        };
        if is_for_loss && reads_learned && !uses[index].result {
            step.role = Role::Loss;
        }
    }
}

/// The tops of data layers that lead to no weights. A plain Input layer's count only if the net has a loss.
fn data_labels(steps: &[Step]) -> FxHashMap<Top, Label> {
    let mut labels = FxHashMap::default();
    let has_loss = steps.iter().any(|step| matches!(step.role, Role::Loss));
    let is_for_training = |step: &Step| {
        matches!(step.role, Role::Data) && (has_loss || variants_of(step.layer.proto.r#type()).is_empty())
    };
    if !steps.iter().any(is_for_training) {
        return labels;
    }

    let mut feeds_weights = FxHashSet::default();
    for (index, step) in steps.iter().enumerate().rev() {
        let mut tops = (0..step.layer.proto.top.len()).map(|top| Top { step: index, index: top });
        if step.role.has(Trait::Weights) || tops.any(|top| feeds_weights.contains(&top)) {
            feeds_weights.extend(step.reads.iter().map(|read| read.named));
        }
    }
    if feeds_weights.is_empty() {
        return labels;
    }
    for (index, step) in steps.iter().enumerate().filter(|(_, step)| is_for_training(step)) {
        for (position, name) in step.layer.proto.top.iter().enumerate() {
            let top = Top { step: index, index: position };
            let name = name.to_lowercase();
            let says_so = name.split(|c: char| !c.is_alphabetic()).any(|word| LABEL_WORDS.contains(&word));
            if !feeds_weights.contains(&top) {
                labels.insert(top, if says_so { Label::Surely } else { Label::Perhaps });
            }
        }
    }
    labels
}

fn uses(steps: &[Step]) -> Vec<Uses> {
    let mut uses = vec![Uses::default(); steps.len()];
    for (index, step) in steps.iter().enumerate().rev() {
        let own = uses[index];
        let is_loss =
            matches!(step.role, Role::Loss) || step.layer.proto.loss_weight.iter().any(|&weight| weight != 0.0);
        let is_output = !own.is_read && !is_loss && !step.role.is_cut();
        let gives_result =
            own.result || is_output || step.role.has(Trait::Weights) || matches!(step.role, Role::Writer);
        for read in &step.reads {
            let before = &mut uses[read.named.step];
            before.is_read = true;
            before.loss |= is_loss || own.loss;
            before.result |= gives_result && !matches!(step.role, Role::Loss);
        }
    }
    uses
}
