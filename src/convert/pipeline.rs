//! The steps from a net with its weights to a checked graph.

use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::model::Model;
use super::plan::{Plan, Top, refuse_obstacles};
use super::roles::Role;
use super::summary::Summary;
use super::translate::{Mode, Translation, Walk};
use super::variants::{Picks, needs_settling, report};
use super::whole_net::WholeNetPlan;
use super::{InputShape, Options, Preprocessing, advice, dynamic, inputs, metadata, size_guard};
use crate::graph::{Dim, Graph};
use crate::layers::Trait;
use crate::words::{count, join};
use crate::{Error, Result, onnx, passes};

/// A graph that is ready to be written.
pub struct Converted {
    pub graph: Graph,
    /// Complete but for what writing adds.
    pub summary: Summary,
    /// The blobs that its outputs stand for.
    pub blobs: Vec<String>,
    pub data_files: Vec<PathBuf>,
}

/// The literal graph, with the variants that the net as a whole has settled.
struct Settled {
    translation: Translation,
    picks: Picks,
}

impl Model {
    pub fn convert(&self, options: &Options) -> Result<Converted> {
        self.convert_as_settled(options, None)
    }

    /// Spares the search for the variants, if an earlier one has `settled` them.
    pub fn convert_as_settled(&self, options: &Options, settled: Option<&Picks>) -> Result<Converted> {
        options.check_opset()?;
        let selected = passes::select(&options.chosen_passes())?;
        let mode = if self.weights.is_some() { Mode::Full } else { Mode::Shapes };
        let plan = self.plan(options)?;
        let Settled { mut translation, picks } =
            self.translate(&plan, options, settled, mode).map_err(|error| advice::advise(self, options, error))?;

        let mut fixed_axes = Vec::new();
        if options.dynamic {
            let walk = |input_shapes: Vec<InputShape>, mode| {
                self.walk(&plan, &Options { input_shapes, ..options.clone() }, &picks, mode)
            };
            let freed = dynamic::free_axes(translation.input_shapes(&plan), |shapes| walk(shapes, Mode::Shapes).err());
            translation = walk(freed.shapes, mode)?;
            fixed_axes = freed.fixed;
        }

        let variants = report(translation.choices());
        let holds_sizes = translation.choices().any(|choice| choice.variant.has(Trait::HoldsSizes));
        let Translation { mut graph, notes, data_files, .. } = translation;
        let mut notes = [plan.notes(options), grouped(notes)].concat();
        passes::drop_dead_nodes(&mut graph);
        let counts = passes::run(&mut graph, &selected)?;
        if holds_sizes || counts.iter().any(passes::PassCount::has_fixed_sizes) || size_guard::spells_sizes(&graph) {
            size_guard::guard_inputs(&mut graph, options.preprocessing.layout);
        }
        notes.extend(lower_precision(&mut graph, options)?);
        metadata::record(&mut graph, self, &plan, options, &variants)?;
        graph.settle();
        onnx::check(&graph)?;

        let layers = plan.steps.iter().filter(|step| step.is_needed && !matches!(step.role, Role::Data)).count();
        let cut = plan.cut_layers();
        let summary =
            Summary { layers: Some(layers), passes: counts, notes, variants, cut, fixed_axes, ..Summary::of(&graph) };
        let blobs = plan.outputs.iter().map(|(name, _)| name.to_string()).collect();
        Ok(Converted { graph, summary, blobs, data_files })
    }

    fn in_prototxt(&self, error: Error) -> Error {
        error.in_file(&self.definition.path)
    }

    /// The layers that the outputs need, if all of them can be read.
    pub(super) fn plan<'a>(&'a self, options: &'a Options) -> Result<Plan<'a>> {
        let mut plan = Plan::wire(&self.definition, options).map_err(|error| self.in_prototxt(error))?;
        plan.select(&options.inputs, &options.outputs).map_err(|error| self.in_prototxt(error))?;
        refuse_obstacles(&self.definition, &plan, options)?;
        Ok(plan)
    }

    /// Most nets are done after one walk, with each layer's usual variant. Only a doubt costs more.
    fn translate(&self, plan: &Plan, options: &Options, settled: Option<&Picks>, mode: Mode) -> Result<Settled> {
        if let Some(picks) = settled {
            return Ok(Settled { translation: self.walk(plan, options, picks, mode)?, picks: picks.clone() });
        }
        let first = self.walk(plan, options, &Picks::default(), mode);
        let picks = match &first {
            Ok(translation) if !needs_settling(translation.choices(), options) => Picks::default(),
            _ => WholeNetPlan::new(self, options).and_then(|whole| whole.settle()).unwrap_or_default(),
        };
        let translation = if picks.is_empty() { first? } else { self.walk(plan, options, &picks, mode)? };
        Ok(Settled { translation, picks })
    }

    fn walk(&self, plan: &Plan, options: &Options, picks: &Picks, mode: Mode) -> Result<Translation> {
        let cut_shapes = self.cut_shapes(plan, options, picks)?;
        let walk = Walk { definition: &self.definition, weights: self.weights.as_ref(), plan, options, picks, mode };
        walk.run(&cut_shapes).map_err(|error| self.in_prototxt(error))
    }

    /// The shapes of the inner blobs at which the graph starts, from the layers before them.
    fn cut_shapes(&self, plan: &Plan, options: &Options, picks: &Picks) -> Result<FxHashMap<Top, Vec<Dim>>> {
        let given = inputs::given_shapes(plan, options).map_err(|error| self.in_prototxt(error))?;
        let is_inner = |top: Top| !matches!(plan.steps[top.step].role, Role::Data);
        let unshaped = plan.inputs.iter().zip(given).filter(|(_, shape)| shape.is_none()).map(|(input, _)| *input);
        let cuts: Vec<_> = unshaped.filter(|&(_, top)| is_inner(top)).collect();
        let Some(&(first, _)) = cuts.first() else { return Ok(FxHashMap::default()) };

        let outputs = cuts.iter().map(|(name, _)| name.to_string()).collect();
        let mut before = Options {
            inputs: Vec::new(),
            outputs,
            nms: true,
            preprocessing: Preprocessing::default(),
            ..options.clone()
        };
        let is_cut = |name: &str| plan.inputs.iter().any(|&(input, top)| input == name && is_inner(top));
        before.input_shapes.retain(|shape| shape.name.as_deref().is_some_and(|name| !is_cut(name)));
        let walked = self.plan(&before).and_then(|plan| self.walk(&plan, &before, picks, Mode::Shapes));
        let graph = walked.map(|translation| translation.graph).map_err(|error| {
            let advice = error!("the shape of \"{first}\" depends on the layers before it");
            error.followed_by(advice.remedy(format!("give it with --input-shape {first}=SIZES")))
        })?;

        let mut shapes = FxHashMap::default();
        for (&(name, top), &id) in cuts.iter().zip(&graph.body.outputs) {
            let mut shape = graph.values[id].shape.clone().unwrap_or_default();
            // A size that was a formula is now a size of its own.
            for (axis, size) in shape.iter_mut().enumerate().filter(|(_, size)| size.is_formula()) {
                *size = Dim::named(&dynamic::axis_name(name, &axis.to_string()));
            }
            shapes.insert(top, shape);
        }
        Ok(shapes)
    }
}

/// Brings in float16 as the options ask, and gives notes on what had to stay float32.
fn lower_precision(graph: &mut Graph, options: &Options) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    let mut note = |kept: Vec<String>, noun: &str, reason: &str| {
        if !kept.is_empty() {
            notes.push(format!("{} left float32, {reason}: {:.200}", count(kept.len(), noun), join(&kept, ", ")));
        }
    };
    if options.half {
        note(passes::compute_in_half(graph)?, "node", "having weights outside float16's range");
    }
    if options.fp16 {
        note(passes::halve_weights(graph)?, "weight", "being outside float16's range");
    }
    Ok(notes)
}

/// One line for each kind of note, however many layers it is about.
fn grouped(notes: Vec<(String, String)>) -> Vec<String> {
    struct Group {
        first_layer: String,
        note: String,
        others: usize,
    }
    let mut groups = Vec::<Group>::new();
    let mut places = FxHashMap::default();
    for (layer, note) in notes {
        let at = *places.entry(note.clone()).or_insert(groups.len());
        match groups.get_mut(at) {
            Some(group) => group.others += 1,
            None => groups.push(Group { first_layer: layer, note, others: 0 }),
        }
    }
    let line = |Group { first_layer, note, others }| match others {
        0 => format!("layer \"{first_layer}\": {note}"),
        _ => format!("layer \"{first_layer}\" and {}: {note}", count(others, "other")),
    };
    groups.into_iter().map(line).collect()
}
