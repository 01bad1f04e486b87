//! A row of the layer table: one fork's version of one layer type.

use std::ops::RangeInclusive;

use crate::caffe::LayerDefinition;
use crate::caffe::text::Parameter;
use crate::layers::parameters::{Block, Parameters};
use crate::layers::{Layer, Tops};

/// As the end of a range of bottoms or tops: no limit.
pub const ANY: usize = usize::MAX;
const MAX_BLOCKS: usize = 5;

type Convert = for<'g> fn(&Layer<'g>) -> Tops<'g>;
type Test = fn(&Layer) -> bool;

/// What the planner and the tools need to know of a layer.
#[derive(Clone, Copy, PartialEq)]
pub enum Trait {
    /// It learns filters or a matrix, so that what follows it is a result and not a label.
    Weights,
    /// Its tops live in its bottom's memory.
    SharesMemory,
    /// The same, if it has one bottom and one top.
    SharesMemoryAlone,
    /// Its second bottom gives only a size, so a label that it resizes to a result stays a label.
    SizedBySecond,
    /// What it becomes suits one size of its bottoms, though the nodes may not show that: at some sizes it needs none.
    HoldsSizes,
    /// It changes its first bottom's values. Its function gives the new ones after its tops.
    OverwritesBottom,
    /// Its tops become inputs.
    Data,
    /// It scores its bottoms for training. It is cut, and they become outputs.
    Loss,
    /// It matches its first bottom with labels for training. At inference its first top is that bottom, and its other
    /// bottoms and tops play no part.
    Bypassed,
    /// It only discards its bottoms. It is cut.
    Sink,
    /// It only writes its bottoms to a file. It is cut.
    Writer,
    /// Its top is rows of detections, followed by rows of zeros.
    Detections,
}

/// How much a clue says for a variant, against the usual one: the first of its type that can read the layer.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Strength {
    /// It is rarer, and computes something else. It is taken if only it fits the shapes and the weights.
    Rival,
    /// It is as common, and computes something else. If both fit, the user must choose.
    Tie,
    /// It is taken if it fits.
    Likely,
    /// It is taken.
    Marker,
}

#[derive(Clone, Copy)]
struct Clue {
    strength: Strength,
    /// When it holds, as a clause for the summary and the docs.
    why: &'static str,
    holds: Test,
}

/// One fork's version of a layer type.
pub struct Variant {
    /// The `type` in the prototxt; for a Python layer, its module and class.
    pub layer_type: &'static str,
    /// What `--variant` calls it.
    pub fork: &'static str,
    /// The projects that define it.
    pub origin: &'static str,
    /// Well-known models that use it, if any.
    pub serves: &'static str,
    /// Its limits, or what else sets it apart.
    pub note: &'static str,
    blocks: [Option<Block>; MAX_BLOCKS],
    bottoms: RangeInclusive<usize>,
    tops: RangeInclusive<usize>,
    traits: &'static [Trait],
    /// One of each strength at most, the weakest first.
    clues: [Option<Clue>; 4],
    convert: Convert,
}

/// The words of a row.
impl Variant {
    /// BVLC's, with one bottom, one top and no parameters.
    pub(in crate::layers) const fn new(layer_type: &'static str, convert: Convert) -> Self {
        Self {
            layer_type,
            fork: "bvlc",
            origin: "BVLC",
            serves: "",
            note: "",
            blocks: [None; MAX_BLOCKS],
            bottoms: 1..=1,
            tops: 1..=1,
            traits: &[],
            clues: [None; 4],
            convert,
        }
    }

    pub(in crate::layers) const fn fork(self, fork: &'static str, origin: &'static str) -> Self {
        Self { fork, origin, ..self }
    }

    pub(in crate::layers) const fn serves(self, serves: &'static str) -> Self {
        Self { serves, ..self }
    }

    pub(in crate::layers) const fn note(self, note: &'static str) -> Self {
        Self { note, ..self }
    }

    pub(in crate::layers) const fn bottoms(self, bottoms: RangeInclusive<usize>) -> Self {
        Self { bottoms, ..self }
    }

    pub(in crate::layers) const fn tops(self, tops: RangeInclusive<usize>) -> Self {
        Self { tops, ..self }
    }

    pub(in crate::layers) const fn traits(self, traits: &'static [Trait]) -> Self {
        Self { traits, ..self }
    }

    /// Reads the block `name` as the message `M`. A second message for one name adds fields to the first.
    pub(in crate::layers) const fn block<M: Parameter>(self, name: &'static str) -> Self {
        self.with_block(Block { name, schema: M::SCHEMA, may_repeat: false })
    }

    /// [`Self::block`] for one that a layer may have several times.
    pub(in crate::layers) const fn repeated_block<M: Parameter>(self, name: &'static str) -> Self {
        self.with_block(Block { name, schema: M::SCHEMA, may_repeat: true })
    }

    const fn with_block(mut self, block: Block) -> Self {
        let mut free = 0;
        while self.blocks[free].is_some() {
            free += 1;
        }
        self.blocks[free] = Some(block);
        self
    }

    /// See [`Strength::Marker`]. A field that earlier rows lack is a marker already.
    pub(in crate::layers) const fn when(self, why: &'static str, holds: Test) -> Self {
        self.with_clue(Strength::Marker, why, holds)
    }

    /// See [`Strength::Likely`].
    pub(in crate::layers) const fn likely_when(self, why: &'static str, holds: Test) -> Self {
        self.with_clue(Strength::Likely, why, holds)
    }

    /// See [`Strength::Tie`].
    pub(in crate::layers) const fn tied_when(self, why: &'static str, holds: Test) -> Self {
        self.with_clue(Strength::Tie, why, holds)
    }

    /// See [`Strength::Rival`].
    pub(in crate::layers) const fn rival_when(self, why: &'static str, holds: Test) -> Self {
        self.with_clue(Strength::Rival, why, holds)
    }

    const fn with_clue(mut self, strength: Strength, why: &'static str, holds: Test) -> Self {
        self.clues[strength as usize] = Some(Clue { strength, why, holds });
        self
    }
}

impl PartialEq for Variant {
    fn eq(&self, other: &Self) -> bool {
        self.layer_type == other.layer_type && self.fork == other.fork
    }
}

impl Variant {
    /// What tells it from the other variants of its type besides its fields and bottoms, as a phrase.
    pub fn told_by(&self) -> String {
        let phrase = |clue: &Clue| match clue.strength {
            Strength::Marker => format!("taken if {}", clue.why),
            Strength::Likely => format!("taken if it fits and {}", clue.why),
            Strength::Tie => format!("you are asked if {}", clue.why),
            Strength::Rival if clue.why.is_empty() => "taken if it alone fits".to_owned(),
            Strength::Rival => format!("taken if it alone fits and {}", clue.why),
        };
        crate::words::join(self.clues.iter().flatten().rev().map(phrase), "; ")
    }

    pub(crate) fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }

    pub(crate) fn has_clues(&self) -> bool {
        self.clues.iter().any(Option::is_some)
    }

    /// The strongest clue that holds, with its reason. The layer's parameters must be bound to this variant.
    pub(crate) fn strongest_clue(&self, layer: &Layer) -> Option<(Strength, &'static str)> {
        let clue = self.clues.iter().flatten().rfind(|clue| (clue.holds)(layer))?;
        Some((clue.strength, clue.why))
    }

    pub(super) fn block_names(&self) -> impl Iterator<Item = &'static str> {
        self.blocks.iter().flatten().map(|block| block.name)
    }

    pub(crate) fn parameters<'a>(&'static self, layer: &'a LayerDefinition, is_aliased: bool) -> Parameters<'a> {
        Parameters::new(layer, &self.blocks, is_aliased)
    }

    /// Whether it takes as many bottoms and tops as the layer has.
    pub(crate) fn takes_wiring_of(&self, layer: &LayerDefinition) -> bool {
        self.bottoms.contains(&layer.proto.bottom.len()) && self.tops.contains(&layer.proto.top.len())
    }

    pub(crate) fn check_wiring(&self, layer: &LayerDefinition) -> crate::Result<()> {
        let counts = [("bottom", &self.bottoms, layer.proto.bottom.len()), ("top", &self.tops, layer.proto.top.len())];
        let Some((side, allowed, given)) = counts.into_iter().find(|(_, allowed, given)| !allowed.contains(given))
        else {
            return Ok(());
        };
        let wanted = match (*allowed.start(), *allowed.end()) {
            (least, ANY) => format!("at least {least}"),
            (least, most) if least == most => format!("{least}"),
            (least, most) => format!("{least} to {most}"),
        };
        bail!("{} takes {wanted} `{side}`, not {given}", self.layer_type)
    }

    /// Gives one value for each top, or none if a detector ends before suppression.
    pub(crate) fn convert<'g>(&self, layer: &Layer<'g>) -> Tops<'g> {
        self.check_wiring(layer.itself().definition)?;
        let mut tops = (self.convert)(layer)?;
        if layer.decoded.get().is_some() {
            return Ok(Vec::new());
        }
        let named = if self.has(Trait::Bypassed) { 1 } else { layer.proto.top.len() };
        ensure!(tops.len() >= named, "with these bottoms and parameters it has {} `top`, not {named}", tops.len());
        if !self.has(Trait::OverwritesBottom) {
            tops.truncate(named);
        }
        Ok(tops)
    }
}

/// For a variant that differs from the usual one in every layer that it can read.
pub fn always(_: &Layer) -> bool {
    true
}
