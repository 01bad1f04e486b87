//! Finds a net's outputs, marks the steps that lead to them, and accounts for the rest.

use rustc_hash::FxHashSet;

use super::wiring::{Plan, Read, Step, Top};
use crate::Result;
use crate::caffe::Phase;
use crate::convert::Options;
use crate::convert::roles::Role;
use crate::convert::summary::{CutLayer, CutReason};
use crate::layers::{Trait, type_name};
use crate::words::join;

impl<'a> Plan<'a> {
    /// For each step, whether it or a step that it depends on `is_source`.
    fn downstream(&self, is_source: impl Fn(&Step) -> bool) -> Vec<bool> {
        let mut marks: Vec<bool> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            marks.push(is_source(step) || step.reads.iter().any(|read| marks[read.written.step]));
        }
        marks
    }

    /// For each step, whether the values of its tops depend on weights.
    fn learned(&self) -> Vec<bool> {
        let mut marks: Vec<bool> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let with_values = if step.role.has(Trait::SizedBySecond) { 1 } else { step.reads.len() };
            let reads_learned = step.reads.iter().take(with_values).any(|read| marks[read.written.step]);
            marks.push(reads_learned || step.role.has(Trait::Weights));
        }
        marks
    }

    fn is_data(&self, top: Top) -> bool {
        matches!(self.steps[top.step].role, Role::Data)
    }

    fn may_be_output(&self, top: Top) -> bool {
        let step = &self.steps[top.step];
        !step.gives_for_training(top.index) && !step.is_on_labels && !self.is_data(top)
    }

    /// The blobs that no layer reads, and those that a loss scores. If there are none, those that are written to a
    /// file or, failing that, discarded.
    fn natural_outputs(&self) -> Vec<&'a str> {
        let is_learned = self.learned();
        let computed: Vec<_> = self.blobs().filter(|&(_, top)| self.may_be_output(top)).collect();
        let named = |is_wanted: &dyn Fn(&str, Top) -> bool| -> Vec<&'a str> {
            computed.iter().filter(|&&(name, top)| is_wanted(name, top)).map(|&(name, _)| name).collect()
        };
        // A layer's other bottoms are labels, which no weights lead to.
        let results_read_by = |is_reader: fn(&Role) -> bool| {
            let mut names = FxHashSet::default();
            for step in self.steps.iter().filter(|step| is_reader(&step.role)) {
                let learned: Vec<_> = step.reads.iter().filter(|read| is_learned[read.written.step]).collect();
                let results = if learned.is_empty() { step.reads.iter().take(1).collect() } else { learned };
                names.extend(results.into_iter().map(|read| self.name(read.named)));
            }
            names
        };

        let is_read: FxHashSet<Top> = self.steps.iter().flat_map(|step| &step.reads).map(|read| read.named).collect();
        let scored = results_read_by(|role| matches!(role, Role::Loss));
        let mut outputs = named(&|name, top| !is_read.contains(&top) || scored.contains(name));
        if outputs.is_empty() {
            let written = results_read_by(|role| matches!(role, Role::Writer));
            outputs = named(&|name, _| written.contains(name));
        }
        if outputs.is_empty() {
            let sinks = self.steps.iter().filter(|step| matches!(step.role, Role::Sink));
            let silenced: FxHashSet<Top> = sinks.flat_map(|step| &step.reads).map(|read| read.named).collect();
            let has_result = silenced.iter().any(|top| is_learned[top.step]);
            outputs = named(&|_, top| silenced.contains(&top) && (is_learned[top.step] || !has_result));
        }
        outputs
    }

    /// Picks the steps that lead from `inputs` and the data layers to `outputs`, or to the natural outputs.
    pub fn select(&mut self, inputs: &[String], outputs: &'a [String]) -> Result<()> {
        let cuts: FxHashSet<Top> = inputs.iter().map(|name| Ok(self.find(name)?.1.named)).collect::<Result<_>>()?;
        let follows_cut =
            self.downstream(|step| cuts.is_empty() || step.reads.iter().any(|read| cuts.contains(&read.named)));
        let mut names: Vec<&str> = outputs.iter().map(String::as_str).collect();
        if outputs.is_empty() {
            names = self.natural_outputs();
            names.retain(|name| self.read(name).is_some_and(|read| follows_cut[read.named.step]));
        }
        let mut seen = FxHashSet::default();
        names.retain(|name| seen.insert(*name));
        self.outputs = names.iter().map(|name| self.find_output(name)).collect::<Result<_>>()?;

        let is_bypassed = |top: Top| top.index > 0 && self.steps[top.step].role.has(Trait::Bypassed);
        if let Some((name, _)) = self.outputs.iter().find(|(_, read)| is_bypassed(read.named)) {
            return Err(error!("the blob \"{name}\" exists only in training").remedy("leave it out of --outputs"));
        }

        let used = self.mark_needed(&cuts);
        if outputs.is_empty() {
            self.mark_topless(&follows_cut);
        }
        if self.outputs.is_empty() && self.steps.iter().all(|step| !step.is_needed) {
            return Err(error!("the net has no output: every blob is an input, a loss, or read by another layer")
                .remedy(self.stage_advice().unwrap_or("name the blobs that you want with --outputs".into())));
        }
        let is_used = |name: &&String| self.read(name).is_some_and(|read| used.contains(&read.named));
        if let Some(unused) = inputs.iter().find(|name| !is_used(name)) {
            return Err(error!("no output depends on \"{unused}\"")
                .remedy("give --inputs a blob that comes before the outputs"));
        }
        let is_input = |top: &Top| used.contains(top) && (cuts.contains(top) || self.is_data(*top));
        self.inputs = self.tops().filter(is_input).map(|top| (self.name(top), top)).collect();
        Ok(())
    }

    /// Marks the steps between `cuts` and the outputs, and gives the tops that they use.
    fn mark_needed(&mut self, cuts: &FxHashSet<Top>) -> FxHashSet<Top> {
        self.steps.iter_mut().for_each(|step| step.is_needed = false);
        let mut wanted: Vec<Read> = self.outputs.iter().map(|&(_, read)| read).collect();
        let mut used = FxHashSet::default();
        while let Some(read) = wanted.pop() {
            for top in [read.named, read.written] {
                let step = &mut self.steps[top.step];
                if used.insert(top) && !cuts.contains(&top) && !step.is_needed {
                    step.is_needed = true;
                    wanted.extend(&step.reads);
                }
            }
        }
        used
    }

    /// A layer whose top was forgotten would take its branch with it. Once it is needed, it is refused.
    /// An unknown one may only show what it reads, and does no harm if the graph has all of that anyway.
    fn mark_topless(&mut self, follows_cut: &[bool]) {
        for index in (0..self.steps.len()).filter(|&index| follows_cut[index]) {
            let step = &self.steps[index];
            let is_lost = |read: &Read| !self.steps[read.named.step].is_needed && !self.is_data(read.named);
            let matters = match step.role {
                Role::Known(_) => true,
                Role::Unsupported => step.reads.iter().any(is_lost),
                _ => false,
            };
            if matters && step.layer.proto.top.is_empty() {
                self.steps[index].is_needed = true;
            }
        }
    }

    /// Picks every step, for a look at the whole net. The outputs stay those that were selected.
    pub fn select_all(&mut self) {
        self.steps.iter_mut().for_each(|step| step.is_needed = !step.role.is_cut());
        self.inputs = self.tops().filter(|&top| self.is_data(top)).map(|top| (self.name(top), top)).collect();
    }

    /// A blob, or else `BLOB@LAYER`: the blob as that layer left it, before any later one overwrote it.
    /// Where that text fits several layers, the later ones have `#2`, `#3` and so on after it.
    fn find_output(&self, name: &'a str) -> Result<(&'a str, Read)> {
        if self.read(name).is_some() {
            return self.find(name);
        }
        let numbered = name.rsplit_once('#').and_then(|(text, number)| Some((text, number.parse::<usize>().ok()?)));
        for (text, number) in [Some((name, 1)), numbered].into_iter().flatten() {
            let fits = |top: &Top| {
                let layer = text.strip_prefix(self.name(*top)).and_then(|rest| rest.strip_prefix('@'));
                layer == Some(self.steps[top.step].layer.proto.name())
            };
            if let Some(top) = number.checked_sub(1).and_then(|index| self.tops().filter(fits).nth(index)) {
                return Ok((name, Read { named: top, written: top }));
            }
        }
        self.find(name)
    }

    /// The layers of the phase that the graph does without, apart from data layers.
    pub fn cut_layers(&self) -> Vec<CutLayer> {
        let describe = |step: &Step| {
            let reason = match step.role {
                Role::Data => return None,
                Role::Loss | Role::AfterLoss => CutReason::Training,
                Role::Sink | Role::Writer => CutReason::Sink,
                Role::Known(_) | Role::Custom(_) => CutReason::Unneeded,
                Role::Unsupported => CutReason::UnneededAndUnsupported,
            };
            let proto = &step.layer.proto;
            Some(CutLayer { name: proto.name().to_owned(), kind: type_name(proto).into(), reason })
        };
        self.steps.iter().filter(|step| !step.is_needed).filter_map(describe).collect()
    }

    /// What the user should know about the layers that were picked.
    pub fn notes(&self, options: &Options) -> Vec<String> {
        let mut notes = Vec::new();
        if options.phase == Phase::Train {
            notes.push(
                "--phase train takes the layers of training, and normalises by each batch unless a layer says \
                 otherwise; for inference leave it out"
                    .to_owned(),
            );
        }
        let needed: FxHashSet<_> =
            self.steps.iter().filter(|step| step.is_needed).map(|step| step.layer.offset).collect();
        let borrowed: Vec<_> = self.borrowed.iter().rev().filter(|layer| needed.contains(&layer.offset)).collect();
        if !borrowed.is_empty() {
            let names = join(borrowed.iter().map(|layer| format!("\"{}\"", layer.proto.name())), ", ");
            notes.push(format!(
                "no layer of this phase and stage writes what is read from {names:.200}, so that is taken from another"
            ));
        }
        if let Some(advice) = self.stage_advice() {
            notes.push(format!("layers that wait for a stage are left out; {advice}"));
        }
        let is_whole = options.inputs.is_empty() && options.outputs.is_empty();
        let is_lost_branch = |step: &&Step| !step.is_needed && step.role.has(Trait::Weights);
        if let Some(step) = self.steps.iter().rfind(is_lost_branch).filter(|_| is_whole) {
            let proto = &step.layer.proto;
            notes.push(format!(
                "layer \"{}\" has weights, but its branch leads to no output and is cut; to keep it, name its blob in --outputs",
                proto.name()
            ));
        }
        notes
    }
}
