//! Tries the readings that are in doubt on the whole net, one for all the layers of a type.

use std::collections::BTreeMap;

use super::choose::{Basis, Choice, Pick, Picks, Rival};
use crate::Result;
use crate::convert::Options;
use crate::layers::{Strength, Variant};

/// How a walk through the whole net went.
pub struct Attempt {
    /// The number of layers that fit.
    pub built: usize,
    pub has_failed: bool,
    /// By layer type.
    doubts: BTreeMap<&'static str, Doubt>,
}

/// What the layers of one type leave open.
struct Doubt {
    usual: &'static Variant,
    /// Each with the strongest clue that any layer has for it.
    rivals: Vec<Rival>,
}

impl Attempt {
    pub fn new<'a>(built: usize, has_failed: bool, choices: impl Iterator<Item = &'a Choice>) -> Self {
        let mut doubts = BTreeMap::new();
        for choice in choices.filter(|choice| choice.is_in_doubt()) {
            let first = || Doubt { usual: choice.usual, rivals: Vec::new() };
            let doubt = doubts.entry(choice.usual.layer_type).or_insert_with(first);
            for &rival in &choice.rivals {
                match doubt.rivals.iter_mut().find(|known| known.variant == rival.variant) {
                    Some(known) if known.strength < rival.strength => *known = rival,
                    Some(_) => {}
                    None => doubt.rivals.push(rival),
                }
            }
        }
        Self { built, has_failed, doubts }
    }
}

impl Doubt {
    fn current(&self, picks: &Picks) -> &'static Variant {
        picks.get(self.usual.layer_type).map_or(self.usual, |pick| pick.variant)
    }

    /// The readings besides the current one.
    fn others(&self, picks: &Picks) -> Vec<&'static Variant> {
        let all = [self.usual].into_iter().chain(self.rivals.iter().map(|rival| rival.variant));
        all.filter(|variant| *variant != self.current(picks)).collect()
    }
}

/// Whether a walk that went through may still have read a layer wrongly: it has seen only a part of the net, or
/// another size than the declared one.
pub fn needs_settling<'a>(mut choices: impl Iterator<Item = &'a Choice>, options: &Options) -> bool {
    let is_as_declared = options.inputs.is_empty() && options.outputs.is_empty() && options.input_shapes.is_empty();
    choices.any(|choice| !choice.undecided.is_empty() || (choice.is_in_doubt() && !is_as_declared))
}

fn with(picks: &Picks, variant: &'static Variant, basis: Basis) -> Picks {
    let mut picks = picks.clone();
    picks.insert(variant.layer_type, Pick { variant, basis, equals: Vec::new() });
    picks
}

/// The picks under which most of the net fits, and the walk that they give.
pub fn settle(walk: impl Fn(&Picks) -> Result<Attempt>) -> Result<(Picks, Attempt)> {
    let mut picks = Picks::new();
    let mut best = walk(&picks)?;

    let rivals = best.doubts.values().flat_map(|doubt| &doubt.rivals);
    for likely in rivals.filter(|rival| rival.strength == Strength::Likely) {
        picks = with(&picks, likely.variant, Basis::Clue(likely.why));
    }
    if !picks.is_empty() {
        best = walk(&picks)?;
    }

    // Each round builds more layers, so the rounds end.
    while let Some((better_picks, better)) = improve(&picks, &best, &walk)? {
        picks = better_picks;
        best = better;
    }

    for (&layer_type, doubt) in &best.doubts {
        let is_tied = doubt.rivals.iter().any(|rival| rival.strength >= Strength::Tie);
        let lacks_favourite = picks.get(layer_type).map_or(is_tied, |pick| pick.basis == Basis::OnlyFit);
        if !lacks_favourite {
            continue;
        }
        let mut equals = Vec::new();
        for other in doubt.others(&picks) {
            if walk(&with(&picks, other, Basis::OnlyFit))?.built == best.built {
                equals.push(other);
            }
        }
        picks.insert(layer_type, Pick { variant: doubt.current(&picks), basis: Basis::OnlyFit, equals });
    }
    Ok((picks, best))
}

/// Picks under which more layers fit than in `best`: with one type's reading changed or, failing that, two types'.
fn improve(
    picks: &Picks,
    best: &Attempt,
    walk: impl Fn(&Picks) -> Result<Attempt>,
) -> Result<Option<(Picks, Attempt)>> {
    if !best.has_failed {
        return Ok(None);
    }
    let others: Vec<_> = best.doubts.values().flat_map(|doubt| doubt.others(picks)).collect();
    let mut singles = Vec::new();
    let mut pairs = Vec::new();
    for (index, first) in others.iter().enumerate() {
        let single = with(picks, first, Basis::OnlyFit);
        let seconds = others[..index].iter().filter(|second| second.layer_type != first.layer_type);
        pairs.extend(seconds.map(|second| with(&single, second, Basis::OnlyFit)));
        singles.push(single);
    }
    for trials in [singles, pairs] {
        let mut leader: Option<(Picks, Attempt)> = None;
        for trial in trials {
            let attempt = walk(&trial)?;
            if attempt.built > leader.as_ref().map_or(best.built, |(_, leading)| leading.built) {
                leader = Some((trial, attempt));
            }
        }
        if leader.is_some() {
            return Ok(leader);
        }
    }
    Ok(None)
}
