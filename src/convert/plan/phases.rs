//! Picks the layers of a phase, and finds what stands in for the bottoms that none of them writes.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::caffe::{Definition, LayerDefinition, State};
use crate::convert::Options;
use crate::convert::roles::Role;

pub struct Picked<'a> {
    /// In the file's order, after any inputs that the file only implies.
    pub layers: Vec<(&'a LayerDefinition, Role<'a>)>,
    /// The layers that come from another phase or stage.
    pub borrowed: Vec<&'a LayerDefinition>,
    /// The stages that the file's layers wait for, if none is switched on.
    pub idle_stages: BTreeSet<&'a str>,
}

struct Picker<'a> {
    definition: &'a Definition,
    options: &'a Options,
    state: State<'a>,
    /// One for each layer of the file, if it takes part.
    roles: Vec<Option<Role<'a>>>,
    /// For each blob, the layers that are left out and would write it, other than in place.
    absent_writers: FxHashMap<&'a str, Vec<usize>>,
    /// The tops of all the layers that take part, other than in place.
    tops: FxHashSet<&'a str>,
    implied: Vec<&'a LayerDefinition>,
    borrowed: Vec<&'a LayerDefinition>,
}

fn new_tops(layer: &LayerDefinition) -> impl Iterator<Item = &str> {
    let bottoms: FxHashSet<_> = layer.proto.bottom.iter().collect();
    layer.proto.top.iter().filter(move |top| !bottoms.contains(top)).map(String::as_str)
}

pub fn pick_layers<'a>(definition: &'a Definition, options: &'a Options) -> Picked<'a> {
    let stages = definition.stages.iter().chain(&options.stages).collect();
    let mut picker = Picker {
        definition,
        options,
        state: State { phase: options.phase, level: options.level, stages },
        roles: Vec::with_capacity(definition.layers.len()),
        absent_writers: FxHashMap::default(),
        tops: FxHashSet::default(),
        implied: Vec::new(),
        borrowed: Vec::new(),
    };
    for (index, layer) in definition.layers.iter().enumerate() {
        if picker.state.includes(&layer.proto) {
            picker.roles.push(Some(Role::of(layer, options)));
            picker.tops.extend(new_tops(layer));
        } else {
            picker.roles.push(None);
            new_tops(layer).for_each(|top| picker.absent_writers.entry(top).or_default().push(index));
        }
    }
    // Backwards, so that a layer which is brought in has its own bottoms seen to.
    for index in (0..definition.layers.len()).rev() {
        picker.supply_bottoms(index);
    }

    let mut idle_stages = BTreeSet::new();
    if picker.state.stages.is_empty() {
        let rules = definition.layers.iter().flat_map(|layer| &layer.proto.include);
        idle_stages.extend(rules.flat_map(|rule| &rule.stage).map(String::as_str));
    }
    let implied = picker.implied.into_iter().rev().map(|layer| (layer, Role::Data));
    let written = definition.layers.iter().zip(picker.roles).filter_map(|(layer, role)| Some((layer, role?)));
    Picked { layers: implied.chain(written).collect(), borrowed: picker.borrowed, idle_stages }
}

impl<'a> Picker<'a> {
    fn supply_bottoms(&mut self, reader: usize) {
        if matches!(self.roles[reader], None | Some(Role::Data)) {
            return;
        }
        for bottom in self.definition.layers[reader].proto.bottom.iter().rev() {
            if self.tops.contains(bottom.as_str()) {
                continue;
            }
            let has_shape = self.options.input_shapes.iter().any(|shape| shape.name.as_ref() == Some(bottom));
            if let Some((writer, role)) = self.stand_in(bottom, reader, has_shape) {
                let layer = &self.definition.layers[writer];
                self.roles[writer] = Some(role);
                self.tops.extend(new_tops(layer));
                self.borrowed.push(layer);
            } else if let Some(input) = self.definition.implied_input(bottom).filter(|_| has_shape || reader == 0) {
                // A file that starts with a layer which reads has left its input to the program that loads it.
                self.tops.insert(bottom);
                self.implied.push(input);
            }
        }
    }

    /// A layer that is left out and can write `bottom` for the layer at `reader`, with the role that it gets.
    fn stand_in(&self, bottom: &str, reader: usize, has_shape: bool) -> Option<(usize, Role<'a>)> {
        let layers = &self.definition.layers;
        let is_free =
            |&writer: &usize| writer < reader && new_tops(&layers[writer]).all(|top| !self.tops.contains(top));
        let writers: Vec<usize> = self.absent_writers.get(bottom)?.iter().copied().filter(is_free).collect();
        let role = |writer: usize| Role::of(&layers[writer], self.options);

        if has_shape {
            return writers.last().map(|&writer| (writer, Role::Data));
        }
        // Many training files have their data layer only in TRAIN. The other layers still behave as in TEST.
        let other_phase = self.state.in_other_phase();
        if let Some(&writer) = writers.iter().find(|&&writer| other_phase.includes(&layers[writer].proto)) {
            return Some((writer, role(writer)));
        }
        // DIGITS has no data layer at the stage "deploy".
        let data_layer = writers.iter().rfind(|&&writer| matches!(role(writer), Role::Data));
        data_layer.filter(|_| !self.state.stages.is_empty()).map(|&writer| (writer, Role::Data))
    }
}
