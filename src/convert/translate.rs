//! Walks a plan and builds the literal graph, layer by layer.

use std::collections::hash_map::Entry;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::{Plan, Read, Step, Top};
use super::roles::Role;
use super::supply::Found;
use super::{Model, Options, custom, inputs, preprocess, supply};
use crate::caffe::weights::Blob;
use crate::caffe::{MAX_AXES, MAX_ELEMENTS};
use crate::graph::{Body, Builder, DType, Dim, Graph, Value, ValueId, Values, Var};
use crate::layers::{Grid, Layer, Settings, Shared, Supply};
use crate::words::{join, list, printable};
use crate::{Error, Result, onnx};

/// How much of a net must be there.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Full,
    /// Weights that are missing are zeros.
    Shapes,
    /// Likewise, and a layer that fails only keeps the layers after it from being built.
    Survey,
}

pub struct Translation {
    pub graph: Graph,
    /// What the user should know, each with the layer that it is about.
    pub notes: Vec<(String, String)>,
    /// One for each step.
    pub steps: Vec<Built>,
    /// The files that were read besides the prototxt and the caffemodel.
    pub data_files: Vec<std::path::PathBuf>,
}

/// What became of a step.
#[derive(Default)]
pub struct Built {
    pub tops: Vec<Option<(ValueId, Grid)>>,
    /// In a survey, the blobs that there are for it, and those that it took, in the shapes that it needs.
    pub found: Found,
    pub weights: Vec<Blob>,
    /// The indices of its nodes.
    pub nodes: std::ops::Range<usize>,
    pub failure: Option<Error>,
}

struct Translator<'a> {
    model: &'a Model,
    plan: &'a Plan<'a>,
    g: &'a Builder,
    mode: Mode,
    settings: Settings,
    shared: Shared,
    custom: FxHashMap<&'a Path, onnx::Loaded>,
    input_names: FxHashSet<&'a str>,
    steps: Vec<Built>,
    notes: Vec<(String, String)>,
}

/// `cut_shapes` has the shapes of inner blobs at which the graph starts.
pub fn translate(
    model: &Model,
    plan: &Plan,
    options: &Options,
    cut_shapes: &FxHashMap<Top, Vec<Dim>>,
    mode: Mode,
) -> Result<Translation> {
    let g = Builder::new(Values::default(), options.opset);
    let mut translator = Translator {
        model,
        plan,
        g: &g,
        mode,
        settings: Settings { phase: options.phase, dialect: options.dialect, proposal: options.proposal.clone() },
        shared: Shared::default(),
        custom: FxHashMap::default(),
        input_names: plan.inputs.iter().map(|(name, _)| *name).collect(),
        steps: plan
            .steps
            .iter()
            .map(|step| Built { tops: vec![None; step.layer.proto.top.len()], ..Built::default() })
            .collect(),
        notes: Vec::new(),
    };
    let inputs = translator.inputs(options, cut_shapes)?;
    for (index, found) in supply::find(plan, model.weights.as_ref(), options)?.into_iter().enumerate() {
        let step = &plan.steps[index];
        if mode == Mode::Survey {
            translator.steps[index].found = found.clone();
        }
        if step.is_needed && !matches!(step.role, Role::Data) {
            let first = g.edit(|_, nodes| nodes.len());
            let result = translator.step(index, step, found);
            translator.steps[index].nodes = first..g.edit(|_, nodes| nodes.len());
            translator.tolerate(index, result)?;
        }
    }
    let outputs = plan.outputs.iter().filter_map(|&(name, read)| translator.output(name, read)).collect();
    g.check()?;

    let Translator { steps, notes, custom, .. } = translator;
    let data_files = custom.into_values().flat_map(|loaded| loaded.data_files).collect();
    let (values, nodes) = g.finish();
    let mut body = Body { nodes, inputs, outputs, ..Body::default() };
    body.rest.name = Some(Some(model.definition.name.clone()).filter(|name| !name.is_empty()).unwrap_or("net".into()));
    let graph = Graph { values, body, opset: options.opset, header: onnx::header(options.opset), is_converted: true };
    Ok(Translation { graph, notes, steps, data_files })
}

fn check_size(name: &str, shape: &[Dim]) -> Result<()> {
    let count = shape.iter().filter_map(Dim::known).fold(1, i64::saturating_mul);
    let fits = shape.len() <= MAX_AXES && count <= MAX_ELEMENTS;
    ensure!(
        fits,
        "\"{name}\" would be {:.300}, over Caffe's limits of {MAX_ELEMENTS} elements and {MAX_AXES} axes",
        list(shape)
    );
    Ok(())
}

impl<'a> Translator<'a> {
    /// Passes a step's failure on, with its place, unless this is a survey.
    fn tolerate(&mut self, index: usize, result: Result<()>) -> Result<()> {
        let Err(error) = result else { return Ok(()) };
        if self.mode == Mode::Survey {
            self.steps[index].failure.get_or_insert(error);
            return Ok(());
        }
        Err(self.model.definition.blame(self.plan.steps[index].layer, error))
    }

    fn inputs(&mut self, options: &Options, cut_shapes: &FxHashMap<Top, Vec<Dim>>) -> Result<Vec<ValueId>> {
        let plan = self.plan;
        let mut shapes = inputs::given_shapes(plan, options)?;
        for (shape, &(name, top)) in shapes.iter_mut().zip(&plan.inputs) {
            let found = shape
                .take()
                .or_else(|| cut_shapes.get(&top).cloned())
                .map_or_else(|| inputs::declared_shape(plan, top), Ok);
            let checked = found.and_then(|found| check_size(name, &found).map(|()| *shape = Some(found)));
            self.tolerate(top.step, checked.map_err(|error| error.remedy("give its shape with --input-shape")))?;
        }
        let described: Vec<_> =
            plan.inputs.iter().zip(&shapes).map(|((name, _), shape)| (*name, shape.as_deref())).collect();
        let targets = preprocess::targets(&options.preprocessing, &described)?;

        let mut ids = Vec::new();
        for ((&(name, top), shape), is_target) in plan.inputs.iter().zip(shapes).zip(targets) {
            let (Some(shape), layer) = (shape, &plan.steps[top.step].layer.proto) else { continue };
            self.g.set_scope(&format!("{name}/preprocess"));
            let [input, blob] = match is_target {
                true => preprocess::build(self.g, name, &shape, &options.preprocessing)?,
                false => [self.g.input(name, DType::FLOAT, shape); 2],
            };
            self.g.check()?;
            self.rename(input, name, true);
            self.steps[top.step].tops[top.index] = Some((blob.id, Grid::new(top.step)));
            ids.push(input.id);
            let is_bare =
                top.index == 0 && options.preprocessing.mean.is_none() && options.preprocessing.scale.is_empty();
            if let Some(equal) = inputs::equal_options(layer).filter(|_| is_bare) {
                self.notes.push((
                    layer.name().into(),
                    format!("its transform_param is not applied; to build it in, pass {equal}"),
                ));
            }
        }
        Ok(ids)
    }

    fn rename(&self, var: Var, name: &str, is_final: bool) {
        self.g.edit(|values, _| {
            (values[var.id].name, values[var.id].is_named) = (name.to_owned(), is_final && !name.is_empty())
        });
    }

    /// `None` if the step that writes it was not built.
    fn read(&self, read: Read) -> Option<(Var<'a>, Grid)> {
        let top = |top: Top| self.steps[top.step].tops[top.index].map(|(id, grid)| (self.g.var(id), grid));
        let (named, grid) = top(read.named)?;
        Some((if read.written == read.named { named } else { top(read.written)?.0.reshape(&named.shape()) }, grid))
    }

    fn step(&mut self, index: usize, step: &'a Step, found: Found) -> Result<()> {
        let (g, proto) = (self.g, &step.layer.proto);
        g.set_scope(proto.name());
        let Some(reads) = step.reads.iter().map(|&read| self.read(read)).collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        step.miswired.clone().map_or(Ok(()), Err)?;
        if found.is_ambiguous {
            return Err(error!(
                "several layers with weights have this `name`, and the caffemodel has another number of them"
            )
            .remedy("give each a name of its own, and its blobs with --set-weight"));
        }
        if let Role::Custom(path) = step.role
            && let Entry::Vacant(entry) = self.custom.entry(path)
        {
            entry.insert(onnx::read(path)?);
        }
        let file = self.model.weights.as_ref().filter(|_| self.mode == Mode::Full);
        let supply = Supply {
            blobs: found.blobs,
            is_stored: found.position.is_some(),
            file,
            shared: &self.shared,
            taken: Default::default(),
        };
        let (bottoms, grids) = reads.into_iter().unzip();
        let layer = Layer {
            g,
            proto,
            bottoms,
            settings: &self.settings,
            supply,
            grids,
            top_grid: Default::default(),
            notes: Default::default(),
        };
        let (first_value, first_node) = g.edit(|values, nodes| (values.next_id(0), nodes.len()));
        let tops = match step.role {
            Role::Known(known) => known.convert(&layer),
            Role::Custom(path) => custom::splice(&layer, path, &self.custom[path].graph),
            _ => return Ok(()),
        };
        let built = g.check();
        let tops = tops.and_then(|tops| built.and(layer.check_all_taken()).map(|()| tops))?;

        let mut claimed = FxHashSet::default();
        let mut ids = Vec::with_capacity(tops.len());
        for (position, (var, name)) in tops.into_iter().zip(&proto.top).enumerate() {
            let (top, shape) = (Top { step: index, index: position }, var.shape());
            check_size(name, &shape)?;
            // Each top is a value of its own, so that it can carry its blob's name.
            let var = match var.constant() {
                Some(tensor) => g.add(Value::from_tensor(String::new(), tensor)),
                None if var.id >= first_value && claimed.insert(var.id) => var,
                None => var.copy(),
            };
            if self.plan.read(name) == Some(Read { named: top, written: top }) && !self.input_names.contains(&**name) {
                self.rename(var, name, true);
            } else {
                self.rename(var, &[proto.name(), "/output"].concat(), false);
            }
            let keeps_pixels = |x: &Var| {
                x.rank() == shape.len() && shape.iter().enumerate().skip(2).all(|(axis, size)| x.dim(axis) == *size)
            };
            let inherited = || layer.bottoms.first().filter(|x| keeps_pixels(x)).map(|_| layer.grids[0]);
            ids.push(Some((var.id, layer.top_grid.get().or_else(inherited).unwrap_or(Grid::new(index)))));
        }
        g.edit(|_, nodes| name_main_node(&mut nodes[first_node..], proto.name()));

        log::debug!(
            "{}",
            printable(&format!(
                "{} {}: {}",
                proto.r#type(),
                proto.name(),
                join(ids.iter().flatten().map(|top| list(g.var(top.0).shape())), " ")
            ))
        );
        self.notes.extend(layer.notes.take().into_iter().map(|note| (proto.name().to_owned(), note)));
        let built = &mut self.steps[index];
        // A top at which the graph starts stays the input that it is.
        built.tops.iter_mut().zip(ids).for_each(|(slot, id)| *slot = slot.or(id));
        if self.mode == Mode::Survey {
            built.weights = layer.supply.taken.take();
        }
        Ok(())
    }

    fn output(&mut self, name: &str, read: Read) -> Option<ValueId> {
        self.g.set_scope(name);
        let (var, _) = self.read(read)?;
        let has_name = var.value().is_named && var.value().name == name;
        let is_input_name = self.input_names.contains(name);
        if has_name && var.constant().is_none() && !is_input_name {
            return Some(var.id);
        }
        // Engines want a node behind every output.
        let copy = var.copy();
        if is_input_name {
            let layer = self.plan.steps[read.named.step].layer.proto.name();
            self.notes
                .push((layer.into(), format!("\"{name}\" is an input too, so the output is called \"{name}_output\"")));
            self.rename(copy, &format!("{name}_output"), false);
        } else {
            if has_name {
                self.rename(var, &format!("{name}/constant"), false);
            }
            self.rename(copy, name, true);
        }
        Some(copy.id)
    }
}

/// The node that does a layer's work gets the layer's own name; the others keep `layer/Operator`.
fn name_main_node(nodes: &mut [crate::graph::Node], name: &str) {
    const MAIN: [&str; 7] =
        ["Conv", "ConvTranspose", "Gemm", "MaxPool", "AveragePool", "BatchNormalization", "Softmax"];
    let main = nodes.iter().position(|node| MAIN.contains(&&*node.op)).or(nodes.len().checked_sub(1));
    if let Some(main) = main.filter(|_| !name.is_empty()) {
        name.clone_into(&mut nodes[main].name);
    }
}
