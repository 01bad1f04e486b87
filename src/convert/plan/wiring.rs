//! Connects each bottom to the top that it reads.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::phases::Picked;
use crate::caffe::LayerDefinition;
use crate::convert::roles::Role;
use crate::layers::Trait;
use crate::words::{did_you_mean, join, unknown_name};
use crate::{Error, Result};

/// One top of one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Top {
    pub step: usize,
    pub index: usize,
}

/// What a name means at some point. Caffe's Split, Reshape and Flatten share memory with their bottoms, so a blob
/// can hold what an in-place layer has written under another name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Read {
    /// Gives the shape.
    pub named: Top,
    /// Gives the values. For [`Trait::OverwritesBottom`] it is a nameless top after the step's last.
    pub written: Top,
}

pub struct Step<'a> {
    pub layer: &'a LayerDefinition,
    pub role: Role<'a>,
    /// One for each bottom that an earlier step writes.
    pub reads: Vec<Read>,
    pub miswiring: Option<Miswiring<'a>>,
    /// Whether Caffe gives the first top the first bottom's memory. It does so only if no other layer reads that
    /// bottom. If one does, Caffe refuses the net, and whoever wrote it means a new blob of the old name.
    pub is_in_place: bool,
    /// Whether it computes from labels alone.
    pub is_on_labels: bool,
    pub is_needed: bool,
}

#[derive(Clone, Copy)]
pub enum Miswiring<'a> {
    BottomMissing(&'a str),
    TopTaken { top: &'a str, by: &'a str },
}

impl Step<'_> {
    /// Whether its top at `index` exists only in training.
    pub fn gives_for_training(&self, index: usize) -> bool {
        matches!(self.role, Role::Loss | Role::AfterLoss) || (index > 0 && self.role.has(Trait::Bypassed))
    }
}

/// The index of a piece of memory, which several blobs may share.
#[derive(Clone, Copy)]
struct MemoryId(usize);

/// A name's latest top, and the memory that it lives in.
#[derive(Clone, Copy)]
struct Binding {
    top: Top,
    memory: MemoryId,
}

#[derive(Default)]
pub struct Plan<'a> {
    /// The layers of the chosen phase.
    pub steps: Vec<Step<'a>>,
    /// The graph's inputs, in order.
    pub inputs: Vec<(&'a str, Top)>,
    pub outputs: Vec<(&'a str, Read)>,
    /// The layers that come from another phase or stage.
    pub(super) borrowed: Vec<&'a LayerDefinition>,
    /// The stages that the file's layers wait for, if none is switched on.
    pub(super) idle_stages: BTreeSet<&'a str>,
    names: FxHashMap<&'a str, Binding>,
    /// For each piece of memory, the last top that wrote to it in place.
    last_writers: Vec<Option<Top>>,
}

impl<'a> Plan<'a> {
    pub(super) fn connect(Picked { layers, borrowed, idle_stages }: Picked<'a>) -> Self {
        let mut plan = Self { borrowed, idle_stages, steps: Vec::with_capacity(layers.len()), ..Self::default() };
        for (layer, role) in layers {
            plan.add(layer, role);
        }
        let mut readers = FxHashMap::<Top, usize>::default();
        for read in plan.steps.iter().flat_map(|step| &step.reads) {
            *readers.entry(read.named).or_default() += 1;
        }
        for step in &mut plan.steps {
            let proto = &step.layer.proto;
            let is_only_reader = step.reads.first().is_some_and(|read| readers[&read.named] == 1);
            step.is_in_place = is_only_reader && proto.top.first() == proto.bottom.first();
        }
        plan
    }

    fn add(&mut self, layer: &'a LayerDefinition, role: Role<'a>) {
        let proto = &layer.proto;
        let bottoms = match role {
            Role::Data => &[],
            _ if role.has(Trait::Bypassed) => &proto.bottom[..proto.bottom.len().min(1)],
            _ => &proto.bottom[..],
        };
        let reads = bottoms.iter().filter_map(|name| self.read(name)).collect();
        let mut miswiring =
            bottoms.iter().find(|name| self.read(name).is_none()).map(|name| Miswiring::BottomMissing(name));

        let is_alone = bottoms.len() == 1 && proto.top.len() == 1;
        let shares_memory = role.has(Trait::SharesMemory) || (is_alone && role.has(Trait::SharesMemoryAlone));
        let shared = bottoms.first().and_then(|name| self.names.get(name.as_str())).filter(|_| shares_memory).copied();
        if role.has(Trait::OverwritesBottom)
            && let Some(bottom) = bottoms.first().and_then(|name| self.names.get(name.as_str()))
        {
            self.overwrite(bottom.memory, Top { step: self.steps.len(), index: proto.top.len() });
        }
        let bottoms: FxHashSet<_> = proto.bottom.iter().collect();
        for (index, name) in proto.top.iter().enumerate() {
            let top = Top { step: self.steps.len(), index };
            let earlier = self.names.get(name.as_str()).copied();
            let overwritten = earlier.filter(|_| bottoms.contains(name));
            if let (Some(earlier), None) = (earlier, overwritten) {
                let other = self.steps.get(earlier.top.step).map_or(layer, |step| step.layer);
                miswiring = Some(Miswiring::TopTaken { top: name, by: other.proto.name() });
            }
            let memory = match (shared, overwritten) {
                (Some(bottom), _) => bottom.memory,
                (None, Some(bottom)) => self.overwrite(bottom.memory, top),
                (None, None) => self.new_memory(),
            };
            self.names.insert(name, Binding { top, memory });
        }
        self.steps.push(Step {
            layer,
            role,
            reads,
            miswiring,
            is_in_place: false,
            is_on_labels: false,
            is_needed: false,
        });
    }

    fn new_memory(&mut self) -> MemoryId {
        self.last_writers.push(None);
        MemoryId(self.last_writers.len() - 1)
    }

    fn overwrite(&mut self, memory: MemoryId, writer: Top) -> MemoryId {
        self.last_writers[memory.0] = Some(writer);
        memory
    }

    /// What a blob holds after the steps so far.
    pub fn read(&self, name: &str) -> Option<Read> {
        let Binding { top, memory } = *self.names.get(name)?;
        Some(Read { named: top, written: self.last_writers[memory.0].map_or(top, |writer| writer.max(top)) })
    }

    pub fn name(&self, top: Top) -> &'a str {
        &self.steps[top.step].layer.proto.top[top.index]
    }

    pub(super) fn tops(&self) -> impl Iterator<Item = Top> {
        let of_step =
            |(step, own): (usize, &Step)| (0..own.layer.proto.top.len()).map(move |index| Top { step, index });
        self.steps.iter().enumerate().flat_map(of_step)
    }

    /// Every blob's name once, in the order in which they get their last values.
    pub fn blobs(&self) -> impl Iterator<Item = (&'a str, Top)> {
        self.tops().map(|top| (self.name(top), top)).filter(|(name, top)| self.names[name].top == *top)
    }

    pub fn find(&self, name: &str) -> Result<(&'a str, Read)> {
        let read = self.read(name).ok_or_else(|| {
            let error = unknown_name("blob", name, self.blobs().map(|(name, _)| name));
            let layer = self.steps.iter().map(|step| &step.layer.proto).find(|layer| layer.name() == name);
            match layer.and_then(|layer| layer.top.first()) {
                Some(top) => Error::new(error.cause()).remedy(format!("that is a layer; its blob is \"{top}\"")),
                None => error,
            }
        })?;
        Ok((self.name(read.named), read))
    }

    /// The advice for a net whose layers wait for a stage.
    pub(super) fn stage_advice(&self) -> Option<String> {
        let first = self.idle_stages.get("deploy").or(self.idle_stages.first())?;
        Some(format!(
            "the net has the stages {:.200}: pick one, as with --stage {first}",
            join(&self.idle_stages, ", ")
        ))
    }

    /// The error for a step that is miswired.
    pub fn miswiring(&self, index: usize) -> Option<Error> {
        Some(match self.steps[index].miswiring? {
            Miswiring::TopTaken { top, by } => error!("its `top`, \"{top}\", is written by layer \"{by}\" too")
                .remedy("give each top a name of its own"),
            Miswiring::BottomMissing(bottom) => {
                let earlier = self.tops().take_while(|top| top.step < index).map(|top| self.name(top));
                let usual_advice = || {
                    let near = did_you_mean(bottom, earlier);
                    format!("{near}Correct the name or, if it is an input, pass --input-shape {bottom}=SIZES")
                };
                error!("no earlier layer of this phase has its `bottom`, \"{bottom}\", as a top")
                    .remedy(self.stage_advice().unwrap_or_else(usual_advice))
            }
        })
    }
}
