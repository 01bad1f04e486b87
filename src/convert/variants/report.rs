//! Tells the user how the types that have several variants were read.

use super::choose::{Basis, Choice};
use crate::convert::summary::VariantChoice;
use crate::layers::{Variant, variants_of};

/// One entry for each variant that is worth a word. Where the readings agree, there is none.
pub fn report<'a>(choices: impl Iterator<Item = &'a Choice>) -> Vec<VariantChoice> {
    let mut entries = Vec::<VariantChoice>::new();
    for choice in choices.filter(|choice| is_worth_telling(choice)) {
        let Variant { layer_type, fork, origin, .. } = *choice.variant;
        let is_same = |entry: &VariantChoice| entry.layer_type == layer_type && entry.fork == fork;
        let at = entries.iter().position(is_same).unwrap_or_else(|| {
            entries.push(VariantChoice { layer_type, fork, origin, reason: reason(choice), others: Vec::new() });
            entries.len() - 1
        });
        for other in [choice.usual].into_iter().chain(choice.rivals.iter().map(|rival| rival.variant)) {
            if other.fork != fork && !entries[at].others.contains(&other.fork) {
                entries[at].others.push(other.fork);
            }
        }
    }
    entries
}

fn is_worth_telling(choice: &Choice) -> bool {
    let is_commonest = variants_of(choice.variant.layer_type)[0] == choice.variant;
    !is_commonest || choice.is_in_doubt() || choice.basis == Basis::Requested
}

fn reason(choice: &Choice) -> String {
    let reason = match choice.basis {
        _ if !choice.undecided.is_empty() => "nothing tells which is meant",
        Basis::Requested => "you asked for it",
        Basis::Clue(why) => why,
        Basis::Fields => "it has that fork's fields or bottoms",
        Basis::OnlyFit => "only that reading fits the shapes and the weights",
        Basis::Commonest => "that is the commonest reading",
    };
    reason.to_owned()
}
