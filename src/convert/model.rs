//! A net with its weights, and the steps from there to a checked graph.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::plan::{Plan, Top};
use super::roles::{Role, refuse_obstacles};
use super::translate::{Mode, Translation, translate};
use super::{Options, Preprocessing, Summary, inputs};
use crate::caffe::Definition;
use crate::caffe::weights::Weights;
use crate::graph::{Dim, Graph};
use crate::layers::Dialect;
use crate::words::{count, join};
use crate::{Error, Result, onnx, passes};

pub const OPSETS: std::ops::RangeInclusive<i64> = 11..=21;

pub struct Model {
    pub definition: Definition,
    /// `None` where only the net's structure matters.
    pub weights: Option<Weights>,
}

/// A graph that is ready to be written.
pub struct Converted {
    pub graph: Graph,
    /// Complete but for what writing adds.
    pub summary: Summary,
    /// The blobs that its outputs stand for.
    pub blobs: Vec<String>,
    pub data_files: Vec<std::path::PathBuf>,
}

impl Model {
    pub fn open(prototxt: &Path, caffemodel: Option<&Path>) -> Result<Self> {
        Ok(Self { definition: Definition::read(prototxt)?, weights: caffemodel.map(Weights::open).transpose()? })
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.weights.iter().map(Weights::path).chain([&*self.definition.path])
    }

    pub fn convert(&self, options: &Options) -> Result<Converted> {
        ensure!(
            OPSETS.contains(&options.opset),
            "the opset must be from {} to {}, not {}",
            OPSETS.start(),
            OPSETS.end(),
            options.opset
        );
        let selected = match &options.passes {
            Some(names) => passes::select(names)?,
            None => passes::select(&["default"][..options.optimize.into()])?,
        };
        let mode = if self.weights.is_some() { Mode::Full } else { Mode::Shapes };
        let (plan, translation) = self.translate(options, mode).map_err(|error| self.advise(error, options))?;
        let Translation { mut graph, notes, data_files, .. } = translation;
        passes::drop_dead_nodes(&mut graph);
        let counts = passes::run(&mut graph, &selected)?;
        let mut notes = grouped(notes);
        if options.fp16 {
            let kept = passes::halve_weights(&mut graph)?;
            let listed = format!(
                "{} left float32, being outside float16's range: {:.200}",
                count(kept.len(), "weight"),
                join(&kept, ", ")
            );
            notes.extend((!kept.is_empty()).then_some(listed));
        }
        graph.settle();
        onnx::check(&graph)?;

        let layers = plan.steps.iter().filter(|step| step.is_needed && !matches!(step.role, Role::Data)).count();
        let summary = Summary { layers: Some(layers), passes: counts, notes, ..Summary::of(&graph) };
        Ok(Converted {
            graph,
            summary,
            blobs: plan.outputs.iter().map(|(name, _)| name.to_string()).collect(),
            data_files,
        })
    }

    fn translate<'a>(&'a self, options: &'a Options, mode: Mode) -> Result<(Plan<'a>, Translation)> {
        let in_prototxt = |error: Error| error.in_file(&self.definition.path);
        let mut plan = Plan::wire(&self.definition, options).map_err(in_prototxt)?;
        plan.select(&options.inputs, &options.outputs).map_err(in_prototxt)?;
        refuse_obstacles(&self.definition, &plan, options)?;
        let cut_shapes = self.cut_shapes(&plan, options)?;
        let translation = translate(self, &plan, options, &cut_shapes, mode).map_err(in_prototxt)?;
        Ok((plan, translation))
    }

    /// The shapes of the inner blobs at which the graph starts, from the layers before them.
    fn cut_shapes(&self, plan: &Plan, options: &Options) -> Result<FxHashMap<Top, Vec<Dim>>> {
        let given = inputs::given_shapes(plan, options).map_err(|error| error.in_file(&self.definition.path))?;
        let is_inner = |top: &Top| !matches!(plan.steps[top.step].role, Role::Data);
        let cuts: Vec<_> = plan
            .inputs
            .iter()
            .zip(given)
            .filter(|((_, top), shape)| is_inner(top) && shape.is_none())
            .map(|cut| *cut.0)
            .collect();
        if cuts.is_empty() {
            return Ok(FxHashMap::default());
        }
        let outputs = cuts.iter().map(|(name, _)| name.to_string()).collect();
        let mut before =
            Options { inputs: Vec::new(), outputs, preprocessing: Preprocessing::default(), ..options.clone() };
        before.input_shapes.retain(|shape| {
            shape.name.as_ref().is_some_and(|name| {
                !options.inputs.contains(name) || plan.inputs.iter().any(|(input, top)| input == name && !is_inner(top))
            })
        });
        let graph =
            self.translate(&before, Mode::Shapes).map(|(_, translation)| translation.graph).map_err(|error| {
                let advice = error!("the shape of \"{}\" depends on the layers before it", cuts[0].0);
                error.followed_by(advice.remedy(format!("give it with --input-shape {}=SIZES", cuts[0].0)))
            })?;
        let shape = |(&(name, top), &id): (&(&str, Top), _)| {
            // A size that was a formula is now a size of its own.
            let own =
                |(axis, size): (usize, &Dim)| match size.to_string().chars().all(|c| c.is_alphanumeric() || c == '_') {
                    true => size.clone(),
                    false => Dim::named(&format!("{}_{axis}", name.replace(|c: char| !c.is_alphanumeric(), "_"))),
                };
            let value: &crate::graph::Value = &graph.values[id];
            (top, value.shape.iter().flatten().enumerate().map(own).collect())
        };
        Ok(cuts.iter().zip(&graph.body.outputs).map(shape).collect())
    }

    /// Gives an error in a layer its remedy: a dialect under which the net does fit, if there is one.
    fn advise(&self, error: Error, options: &Options) -> Error {
        let dialects = [
            (Dialect::Faceboxes, "faceboxes", "PriorBox"),
            (Dialect::Openvino, "openvino", "Interp"),
            (Dialect::Darknet, "darknet", "Pooling"),
        ];
        let [problem] = error.problems() else { return error };
        if problem.layer.is_none() {
            return error;
        }
        let has = |kind| self.definition.layers.iter().any(|layer| layer.proto.r#type() == kind);
        let fits =
            |dialect| self.translate(&Options { dialect: Some(dialect), ..options.clone() }, Mode::Shapes).is_ok();
        // Shapes alone pass over missing weights, which is no reason to blame the dialect.
        let is_about_shapes = || options.dialect.is_none() && self.translate(options, Mode::Shapes).is_err();
        match dialects.iter().find(|(dialect, _, kind)| has(*kind) && is_about_shapes() && fits(*dialect)) {
            Some((_, name, kind)) => {
                error.with_remedy(format!("the shapes fit if {kind} is read as that fork's: pass --dialect {name}"))
            }
            None => error.remedy("correct the layer or the input's shape, or end the graph before it with --outputs"),
        }
    }
}

/// One line for each kind of note, however many layers it is about.
fn grouped(notes: Vec<(String, String)>) -> Vec<String> {
    let (mut groups, mut places) = (Vec::<(String, String, usize)>::new(), FxHashMap::default());
    for (layer, note) in notes {
        let at = *places.entry(note.clone()).or_insert(groups.len());
        match groups.get_mut(at) {
            Some((_, _, others)) => *others += 1,
            None => groups.push((layer, note, 0)),
        }
    }
    let line = |(layer, note, others)| match others {
        0 => format!("layer \"{layer}\": {note}"),
        _ => format!("layer \"{layer}\" and {}: {note}", count(others, "other")),
    };
    groups.into_iter().map(line).collect()
}
