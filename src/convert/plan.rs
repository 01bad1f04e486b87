//! Wires a net's layers together and decides which of them the graph needs.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Options;
use super::roles::Role;
use crate::caffe::{Definition, LayerDefinition, State};
use crate::words::{did_you_mean, unknown_name};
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
    /// Gives the values.
    pub written: Top,
}

pub struct Step<'a> {
    pub layer: &'a LayerDefinition,
    pub role: Role<'a>,
    /// One for each bottom, unless the layer is miswired.
    pub reads: Vec<Read>,
    pub miswired: Option<Error>,
    pub is_needed: bool,
}

pub struct Plan<'a> {
    /// The layers of the chosen phase.
    pub steps: Vec<Step<'a>>,
    /// The graph's inputs, in order, and its outputs.
    pub inputs: Vec<(&'a str, Top)>,
    pub outputs: Vec<(&'a str, Read)>,
    /// Each name's latest top, and the memory that it lives in.
    names: FxHashMap<&'a str, (Top, usize)>,
    /// For each piece of memory, the last top that wrote to it in place.
    memories: Vec<Option<Top>>,
}

impl<'a> Plan<'a> {
    /// Wires the layers, but does not pick any yet.
    pub fn wire(definition: &'a Definition, options: &'a Options) -> Result<Self> {
        let stages = definition.stages.iter().chain(&options.stages).collect();
        let state = State { phase: options.phase, level: options.level, stages };
        let (steps, inputs, outputs, names, memories) = Default::default();
        let mut plan = Self { steps, inputs, outputs, names, memories };
        super::roles::check_overrides(definition, options)?;
        for layer in definition.layers.iter().filter(|layer| state.includes(&layer.proto)) {
            plan.add(layer, Role::of(&layer.proto, options));
        }
        Ok(plan)
    }

    fn add(&mut self, layer: &'a LayerDefinition, mut role: Role<'a>) {
        let (proto, step, mut miswired) = (&layer.proto, self.steps.len(), None);
        let reads: Vec<_> = proto.bottom.iter().map_while(|name| self.read(name)).collect();
        if let Some(name) = proto.bottom.get(reads.len()) {
            miswired = Some(error!("no earlier layer of this phase has its `bottom`, \"{name}\", as a top"));
        }
        if reads.iter().any(|read| self.steps[read.named.step].role.is_cut()) {
            role = Role::AfterLoss;
        }
        let shares_memory = match proto.r#type() {
            "Split" | "Reshape" | "Flatten" => true,
            "Concat" | "Slice" => proto.bottom.len() == 1 && proto.top.len() == 1,
            _ => false,
        };
        let bottoms: FxHashSet<_> = proto.bottom.iter().collect();
        let shared =
            proto.bottom.first().and_then(|name| self.names.get(&**name)).filter(|_| shares_memory).map(|blob| blob.1);
        for (index, name) in proto.top.iter().enumerate() {
            let top = Top { step, index };
            let memory = match (self.names.get(&**name), shared) {
                (Some(&(_, memory)), None) if bottoms.contains(name) => {
                    self.memories[memory] = Some(top);
                    memory
                }
                (earlier, _) => {
                    if let Some((earlier, _)) = earlier.filter(|_| !bottoms.contains(name)) {
                        let other = self.steps.get(earlier.step).map_or(layer, |step| step.layer).proto.name();
                        let error = error!("its `top`, \"{name}\", is written by layer \"{other}\" too");
                        miswired = Some(error.remedy("give each top a name of its own"));
                    }
                    shared.unwrap_or_else(|| {
                        self.memories.push(None);
                        self.memories.len() - 1
                    })
                }
            };
            self.names.insert(name, (top, memory));
        }
        self.steps.push(Step { layer, role, reads, miswired, is_needed: false });
    }

    /// What a blob holds after the steps so far.
    pub fn read(&self, name: &str) -> Option<Read> {
        let &(named, memory) = self.names.get(name)?;
        Some(Read { named, written: self.memories[memory].map_or(named, |written| written.max(named)) })
    }

    pub fn name(&self, top: Top) -> &'a str {
        &self.steps[top.step].layer.proto.top[top.index]
    }

    fn tops(&self) -> impl Iterator<Item = Top> {
        let of_step =
            |(step, own): (usize, &Step)| (0..own.layer.proto.top.len()).map(move |index| Top { step, index });
        self.steps.iter().enumerate().flat_map(of_step)
    }

    /// Every blob's name once, in the order in which they get their last values.
    pub fn blobs(&self) -> impl Iterator<Item = (&'a str, Top)> {
        self.tops().map(|top| (self.name(top), top)).filter(|(name, top)| self.names[name].0 == *top)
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

    /// A miswired step's error, with a remedy that takes a search.
    pub fn miswiring(&self, index: usize) -> Option<Error> {
        let step = &self.steps[index];
        let error = step.miswired.clone()?;
        let Some(bottom) = step.layer.proto.bottom.get(step.reads.len()) else { return Some(error) };
        let near = did_you_mean(bottom, self.tops().take_while(|top| top.step < index).map(|top| self.name(top)));
        Some(error.remedy(format!("{near}Correct the name, or pick the layers with --phase, --stage and --level")))
    }

    /// For each step, whether it or a step that it depends on `is_source`.
    fn downstream(&self, is_source: impl Fn(&Step) -> bool) -> Vec<bool> {
        let mut marks: Vec<bool> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            marks.push(is_source(step) || step.reads.iter().any(|read| marks[read.written.step]));
        }
        marks
    }

    /// The blobs that no layer reads, and those that a loss or accuracy layer scores.
    fn natural_outputs(&self) -> Vec<&'a str> {
        let is_read: FxHashSet<Top> = self.steps.iter().flat_map(|step| &step.reads).map(|read| read.named).collect();
        let is_learned = self.downstream(|step| step.role.has_weights());
        let mut scored = FxHashSet::default();
        for step in self.steps.iter().filter(|step| matches!(step.role, Role::Loss)) {
            // The other bottoms are labels, which no weights lead to.
            let learned: Vec<_> = step.reads.iter().filter(|read| is_learned[read.written.step]).collect();
            let reads = if learned.is_empty() { step.reads.iter().take(1).collect() } else { learned };
            scored.extend(reads.into_iter().map(|read| self.name(read.named)));
        }
        let is_output = |(name, top): &(&str, Top)| {
            let role = &self.steps[top.step].role;
            !role.is_cut() && !matches!(role, Role::Data) && (!is_read.contains(top) || scored.contains(name))
        };
        self.blobs().filter(is_output).map(|(name, _)| name).collect()
    }

    /// Picks the steps that lead from `inputs` and the data layers to `outputs`, or to the natural outputs.
    pub fn select(&mut self, inputs: &[String], outputs: &[impl AsRef<str>]) -> Result<()> {
        let cuts: FxHashSet<Top> = inputs.iter().map(|name| Ok(self.find(name)?.1.named)).collect::<Result<_>>()?;
        let mut names: Vec<&str> = outputs.iter().map(AsRef::as_ref).collect();
        if names.is_empty() {
            let follows_cut = self.downstream(|step| step.reads.iter().any(|read| cuts.contains(&read.named)));
            names = self.natural_outputs();
            names.retain(|name| cuts.is_empty() || follows_cut[self.names[name].0.step]);
        }
        let mut seen = FxHashSet::default();
        self.outputs =
            names.iter().filter(|name| seen.insert(**name)).map(|name| self.find(name)).collect::<Result<_>>()?;
        if self.outputs.is_empty() {
            return Err(error!("the net has no output: every blob is an input, a loss, or read by another layer")
                .remedy("name the blobs that you want with --outputs"));
        }

        let (mut wanted, mut used): (Vec<Read>, FxHashSet<Top>) =
            (self.outputs.iter().map(|output| output.1).collect(), Default::default());
        self.steps.iter_mut().for_each(|step| step.is_needed = false);
        while let Some(read) = wanted.pop() {
            for top in [read.named, read.written].into_iter().filter(|&top| used.insert(top) && !cuts.contains(&top)) {
                let step = &mut self.steps[top.step];
                if !std::mem::replace(&mut step.is_needed, true) {
                    wanted.extend(&step.reads);
                }
            }
        }
        if let Some(unused) = inputs.iter().find(|name| !used.contains(&self.names[name.as_str()].0)) {
            return Err(error!("no output depends on \"{unused}\"")
                .remedy("give --inputs a blob that comes before the outputs"));
        }
        let is_input =
            |top: &Top| used.contains(top) && (cuts.contains(top) || matches!(self.steps[top.step].role, Role::Data));
        self.inputs = self.tops().filter(is_input).map(|top| (self.name(top), top)).collect();
        Ok(())
    }

    /// Picks every step, for a look at the whole net. The outputs stay those that were selected.
    pub fn select_all(&mut self) {
        self.steps.iter_mut().for_each(|step| step.is_needed = !step.role.is_cut());
        let is_input = |top: &Top| matches!(self.steps[top.step].role, Role::Data);
        self.inputs = self.tops().filter(is_input).map(|top| (self.name(top), top)).collect();
    }
}
