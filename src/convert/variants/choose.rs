//! Chooses one layer's variant.

use std::collections::BTreeMap;

use crate::convert::Options;
use crate::convert::roles::Readings;
use crate::layers::{Layer, Strength, Variant, type_names, variants_of};
use crate::words::{join, unknown_name};
use crate::{Error, ErrorKind, Result};

/// Why a variant was chosen.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    Requested,
    /// A marker, or a clue that makes it likely.
    Clue(&'static str),
    /// It is the first that takes the layer's fields and bottoms, and no other would compute anything else.
    Fields,
    OnlyFit,
    Commonest,
}

/// Another reading of a layer, which computes something else.
#[derive(Clone, Copy)]
pub struct Rival {
    pub variant: &'static Variant,
    pub strength: Strength,
    pub why: &'static str,
}

#[derive(Clone)]
pub struct Choice {
    pub variant: &'static Variant,
    pub basis: Basis,
    /// The first variant that can read the layer.
    pub usual: &'static Variant,
    pub rivals: Vec<Rival>,
    /// The readings among which only the user can choose, if it has come to that.
    pub undecided: Vec<&'static Variant>,
}

/// What the whole net has shown about a type.
#[derive(Clone)]
pub struct Pick {
    pub variant: &'static Variant,
    pub basis: Basis,
    /// Others that fit as well, with none of them clearly the commonest.
    pub equals: Vec<&'static Variant>,
}

/// By layer type.
pub type Picks = BTreeMap<&'static str, Pick>;

/// The variants that the user has asked for.
pub struct Requests {
    by_option: Vec<&'static Variant>,
    by_dialect: Vec<&'static Variant>,
}

impl Requests {
    pub fn of(options: &Options) -> Result<Self> {
        let by_option = options.variants.iter().map(|(layer_type, fork)| find(layer_type, fork));
        let by_dialect = options.dialect.iter().flat_map(|dialect| dialect.variants());
        Ok(Self {
            by_option: by_option.collect::<Result<_>>()?,
            by_dialect: by_dialect.map(|(layer_type, fork)| find(layer_type, fork)).collect::<Result<_>>()?,
        })
    }

    /// The variant that `--variant` names for a type.
    pub fn by_option(&self, layer_type: &str) -> Option<&'static Variant> {
        self.by_option.iter().copied().rfind(|variant| variant.layer_type == layer_type)
    }
}

fn find(layer_type: &str, fork: &str) -> Result<&'static Variant> {
    let variants = variants_of(layer_type);
    let error = match variants.iter().find(|variant| variant.fork.eq_ignore_ascii_case(fork)) {
        Some(variant) => return Ok(variant),
        None if variants.is_empty() => {
            unknown_name("layer type", layer_type, type_names().filter(|name| variants_of(name).len() > 1))
        }
        None => error!("{layer_type} has no variant named \"{fork}\"")
            .remedy(format!("choose among {}", join(variants.iter().map(|variant| variant.fork), ", "))),
    };
    Err(error.context("--variant").with_kind(ErrorKind::Usage))
}

/// Takes the variant that the user has asked for, else one with a marker, else the one that fits the whole net, else
/// the commonest.
pub fn choose(layer: &Layer, readings: &Readings, options: &Options, requests: &Requests, picks: &Picks) -> Choice {
    let definition = layer.itself().definition;
    let usual = readings.usual;
    let can_read = |variant: &'static Variant| variant == usual || readings.can_read(variant, definition, options);
    let certain = |variant, basis| Choice { variant, basis, usual, rivals: Vec::new(), undecided: Vec::new() };

    let is_of_type = |variant: &&Variant| variant.layer_type == usual.layer_type;
    let by_dialect = || requests.by_dialect.iter().copied().filter(is_of_type).find(|variant| can_read(variant));
    if let Some(variant) = requests.by_option(usual.layer_type).or_else(by_dialect) {
        return certain(variant, Basis::Requested);
    }

    let mut rivals = Vec::new();
    for &variant in readings.all.iter().filter(|variant| variant.has_clues() && variant.takes_wiring_of(definition)) {
        layer.parameters.set(variant.parameters(definition, readings.is_aliased));
        match variant.strongest_clue(layer).filter(|_| can_read(variant)) {
            Some((Strength::Marker, why)) => return certain(variant, Basis::Clue(why)),
            Some((strength, why)) if variant != usual => rivals.push(Rival { variant, strength, why }),
            _ => {}
        }
    }

    let mut choice = Choice { rivals, ..certain(usual, Basis::Fields) };
    if let Some(pick) = picks.get(usual.layer_type).filter(|pick| can_read(pick.variant)) {
        choice.variant = pick.variant;
        choice.basis = pick.basis;
        if !pick.equals.is_empty() && choice.is_in_doubt() {
            choice.undecided = [&[pick.variant], &pick.equals[..]].concat();
        }
    } else if choice.is_in_doubt() {
        choice.basis = Basis::Commonest;
        let equals: Vec<_> = choice.rivals.iter().filter(|rival| rival.strength >= Strength::Tie).collect();
        if !equals.is_empty() {
            choice.undecided = [usual].into_iter().chain(equals.iter().map(|rival| rival.variant)).collect();
        }
    }
    choice
}

impl Choice {
    pub fn is_in_doubt(&self) -> bool {
        !self.rivals.is_empty()
    }

    /// Whether it rests on the table's order or on trial, and not on the user's word or a marker.
    pub fn is_guess(&self) -> bool {
        self.is_in_doubt() || self.basis == Basis::OnlyFit
    }

    /// The error that lists the readings, if only the user can choose among them.
    pub fn question(&self) -> Option<Error> {
        let layer_type = self.undecided.first()?.layer_type;
        let option = |variant: &&Variant| match variant.serves {
            "" => format!("--variant {layer_type}={} for that of {}", variant.fork, variant.origin),
            models => format!("--variant {layer_type}={} for that of {} ({models})", variant.fork, variant.origin),
        };
        let error = error!(
            "several forks' {layer_type} fit this net and give different results, and nothing tells which is meant"
        );
        let remedy = format!("pass {}", join(self.undecided.iter().map(option), ", or "));
        Some(error.remedy(remedy).with_kind(ErrorKind::Unsupported))
    }
}
