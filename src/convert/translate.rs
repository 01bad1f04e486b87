//! Walks a plan and builds the literal graph, layer by layer.

use std::cell::Cell;
use std::ops::Range;
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::custom::StandIns;
use super::plan::{Plan, Read, Step, Top};
use super::roles::Role;
use super::supply::LayerBlobs;
use super::variants::{Choice, Picks, Requests, choose};
use super::{InputShape, Options, Size, inputs, no_nms, preprocess, supply};
use crate::caffe::weights::{Blob, Weights};
use crate::caffe::{Definition, MAX_AXES, MAX_ELEMENTS};
use crate::graph::{Body, Builder, DType, Dim, Graph, Node, Value, ValueId, Values, Var};
use crate::layers::{Grid, Layer, NetLayer, Parameters, Settings, Shared, Supply, WholeNet};
use crate::words::{join, list, printable};
use crate::{Error, Result, onnx};

/// How much of a net must be there.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Full,
    /// Weights that are missing are zeros.
    Shapes,
    /// Weights that are missing are zeros, and a layer that fails only keeps the layers after it from being built.
    Survey,
}

/// What a walk is given.
#[derive(Clone, Copy)]
pub struct Walk<'a> {
    pub definition: &'a Definition,
    pub weights: Option<&'a Weights>,
    pub plan: &'a Plan<'a>,
    pub options: &'a Options,
    pub picks: &'a Picks,
    pub mode: Mode,
}

pub struct Translation {
    pub graph: Graph,
    /// What the user should know, each with the layer that it is about.
    pub notes: Vec<(String, String)>,
    /// One for each step.
    pub steps: Vec<Built>,
    /// The files that were read besides the prototxt and the caffemodel.
    pub data_files: Vec<PathBuf>,
}

/// What became of a step.
#[derive(Default)]
pub struct Built {
    pub tops: Vec<Option<(ValueId, Grid)>>,
    /// In a survey, the blobs that there are for it.
    pub found: LayerBlobs,
    /// In a survey, the blobs that it took, in the shapes that it needs.
    pub weights: Vec<Blob>,
    /// The indices of its nodes.
    pub nodes: Range<usize>,
    /// The variant that it was read as.
    pub choice: Option<Choice>,
    /// The boxes and scores of a detector that ends before suppression.
    pub decoded: Option<[ValueId; 2]>,
    pub is_built: bool,
    pub failure: Option<Error>,
}

impl Translation {
    pub fn choices(&self) -> impl Iterator<Item = &Choice> {
        self.steps.iter().filter_map(|step| step.choice.as_ref())
    }

    pub fn built_count(&self) -> usize {
        self.steps.iter().filter(|step| step.is_built).count()
    }

    /// Whether a layer has failed. A data layer does not count, since labels seldom have a shape.
    pub fn has_failed(&self, plan: &Plan) -> bool {
        let computing = self.steps.iter().zip(&plan.steps).filter(|(_, step)| !matches!(step.role, Role::Data));
        computing.map(|(built, _)| built).any(|built| built.failure.is_some())
    }

    /// The shapes that the plan's inputs had, in Caffe's order.
    pub fn input_shapes(&self, plan: &Plan) -> Vec<InputShape> {
        let size =
            |size: &Dim| size.known().map_or_else(|| Size::Named(size.to_string()), |size| Size::Fixed(size as usize));
        let shape = |&(name, top): &(&str, Top)| {
            let (id, _) = self.steps[top.step].tops[top.index]?;
            let sizes = self.graph.values[id].shape.as_ref()?.iter().map(size).collect();
            Some(InputShape { name: Some(name.to_owned()), sizes })
        };
        plan.inputs.iter().filter_map(shape).collect()
    }
}

struct Translator<'a> {
    walk: Walk<'a>,
    g: &'a Builder,
    net: &'a WholeNet<'a>,
    settings: &'a Settings,
    shared: &'a Shared,
    requests: Requests,
    stand_ins: StandIns<'a>,
    input_names: FxHashSet<&'a str>,
    steps: Vec<Built>,
    notes: Vec<(String, String)>,
}

impl Walk<'_> {
    /// `cut_shapes` has the shapes of inner blobs at which the graph starts.
    pub fn run(self, cut_shapes: &FxHashMap<Top, Vec<Dim>>) -> Result<Translation> {
        let Self { definition, plan, options, .. } = self;
        let g = Builder::new(Values::default(), options.opset);
        let blobs = supply::find(plan, self.weights, options)?;
        let layers =
            plan.steps.iter().zip(&blobs).map(|(step, own)| NetLayer { definition: step.layer, blobs: &own.blobs });
        let net = WholeNet::new(layers.collect(), definition.engine.as_deref());
        let settings = Settings { phase: options.phase, proposal: options.proposal.clone(), nms: options.nms };
        let shared = Shared::default();
        let unbuilt = |step: &Step| Built { tops: vec![None; step.layer.proto.top.len()], ..Built::default() };
        let mut translator = Translator {
            walk: self,
            g: &g,
            net: &net,
            settings: &settings,
            shared: &shared,
            requests: Requests::of(options)?,
            stand_ins: StandIns::new(definition),
            input_names: plan.inputs.iter().map(|(name, _)| *name).collect(),
            steps: plan.steps.iter().map(unbuilt).collect(),
            notes: Vec::new(),
        };

        let inputs = translator.inputs(cut_shapes)?;
        for (index, step) in plan.steps.iter().enumerate() {
            if step.is_needed && matches!(step.role, Role::Known(_) | Role::Custom(_)) {
                let first = g.edit(|_, nodes| nodes.len());
                let result = translator.step(index, &blobs[index]);
                translator.steps[index].nodes = first..g.edit(|_, nodes| nodes.len());
                translator.tolerate(index, result)?;
            }
        }
        let mut outputs = Vec::new();
        for &(name, read) in &plan.outputs {
            match translator.steps[read.written.step].decoded {
                Some(decoded) => outputs.extend(decoded),
                None => outputs.extend(translator.output(name, read)),
            }
        }
        g.check()?;

        let Translator { mut steps, notes, stand_ins, .. } = translator;
        let data_files = stand_ins.data_files();
        if self.mode == Mode::Survey {
            steps.iter_mut().zip(blobs).for_each(|(step, own)| step.found = own);
        }
        let (values, nodes) = g.finish();
        let mut body = Body { nodes, inputs, outputs, ..Body::default() };
        body.rest.name = Some(if definition.name.is_empty() { "net".into() } else { definition.name.clone() });
        let graph =
            Graph { values, body, opset: options.opset, header: onnx::header(options.opset), is_converted: true };
        Ok(Translation { graph, notes, steps, data_files })
    }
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
        if self.walk.mode == Mode::Survey {
            self.steps[index].failure.get_or_insert(error);
            return Ok(());
        }
        Err(self.walk.definition.blame(self.walk.plan.steps[index].layer, error))
    }

    /// For each of the plan's inputs, its shape. In a survey it may have none.
    fn input_shapes(&mut self, cut_shapes: &FxHashMap<Top, Vec<Dim>>) -> Result<Vec<Option<Vec<Dim>>>> {
        let Walk { plan, options, .. } = self.walk;
        let mut shapes = Vec::new();
        for (given, &(name, top)) in inputs::given_shapes(plan, options)?.into_iter().zip(&plan.inputs) {
            let shape = match given.or_else(|| cut_shapes.get(&top).cloned()) {
                Some(shape) => Ok(shape),
                None => inputs::declared_shape(plan, top),
            };
            match shape.and_then(|shape| check_size(name, &shape).map(|()| shape)) {
                Ok(shape) => shapes.push(Some(shape)),
                Err(error) => {
                    self.tolerate(top.step, Err(error.remedy("give its shape with --input-shape")))?;
                    shapes.push(None);
                }
            }
        }
        Ok(shapes)
    }

    fn inputs(&mut self, cut_shapes: &FxHashMap<Top, Vec<Dim>>) -> Result<Vec<ValueId>> {
        let plan = self.walk.plan;
        let preprocessing = &self.walk.options.preprocessing;
        let shapes = self.input_shapes(cut_shapes)?;
        let described: Vec<_> =
            plan.inputs.iter().zip(&shapes).map(|((name, _), shape)| (*name, shape.as_deref())).collect();
        let targets = preprocess::targets(preprocessing, &described)?;

        let mut ids = Vec::new();
        for ((&(name, top), shape), is_target) in plan.inputs.iter().zip(shapes).zip(targets) {
            let Some(shape) = shape else { continue };
            self.g.set_scope(&format!("{name}/preprocess"));
            let [input, blob] = if is_target {
                preprocess::build(self.g, name, &shape, preprocessing)?
            } else {
                [self.g.input(name, DType::FLOAT, shape); 2]
            };
            self.g.check()?;
            self.rename(input, name, true);
            self.steps[top.step].tops[top.index] = Some((blob.id, Grid::new(top.step)));
            ids.push(input.id);

            let layer = &plan.steps[top.step].layer.proto;
            let is_raw = top.index == 0 && preprocessing.mean.is_none() && preprocessing.scale.is_empty();
            if let Some(note) = inputs::transform_note(layer).filter(|_| is_raw) {
                self.notes.push((layer.name().into(), note));
            }
        }
        Ok(ids)
    }

    fn rename(&self, var: Var, name: &str, is_final: bool) {
        self.g.edit(|values, _| {
            values[var.id].name = name.to_owned();
            values[var.id].is_named = is_final && !name.is_empty();
        });
    }

    /// `None` if the step that writes it was not built.
    fn read(&self, read: Read) -> Option<(Var<'a>, Grid)> {
        let top = |top: Top| {
            let (id, grid) = (*self.steps[top.step].tops.get(top.index)?)?;
            Some((self.g.var(id), grid))
        };
        let (named, grid) = top(read.named)?;
        if read.written == read.named {
            return Some((named, grid));
        }
        let (written, _) = top(read.written)?;
        Some((written.reshape(&named.shape()), grid))
    }

    /// What a step's function is given, unless a step before it was not built.
    fn context(&self, index: usize, own: &'a LayerBlobs) -> Option<Layer<'a>> {
        let step = &self.walk.plan.steps[index];
        let (bottoms, grids) = step.reads.iter().map(|&read| self.read(read)).collect::<Option<_>>()?;
        Some(Layer {
            g: self.g,
            proto: &step.layer.proto,
            parameters: Cell::new(Parameters::none(step.layer)),
            bottoms,
            settings: self.settings,
            supply: Supply {
                blobs: &own.blobs,
                is_stored: own.position.is_some(),
                file: self.walk.weights.filter(|_| self.walk.mode == Mode::Full),
                shared: self.shared,
                taken: Default::default(),
            },
            grids,
            top_grid: Default::default(),
            notes: Default::default(),
            net: self.net,
            index,
            writers: step.reads.iter().map(|read| read.written.step).collect(),
            is_in_place: step.is_in_place,
            is_guess: Cell::new(false),
            decoded: Cell::new(None),
        })
    }

    fn step(&mut self, index: usize, own: &'a LayerBlobs) -> Result<()> {
        let g = self.g;
        let name = self.walk.plan.steps[index].layer.proto.name();
        g.set_scope(name);
        let Some(layer) = self.context(index, own) else { return Ok(()) };
        if self.walk.plan.steps[index].miswiring.is_some() {
            // The full message takes a search, and has been given unless this is a survey.
            bail!("one of its bottoms has no writer, or one of its tops has two");
        }
        if own.is_ambiguous {
            return Err(error!(
                "several layers with weights have this `name`, and the caffemodel has another number of them"
            )
            .remedy("give each a name of its own, and its blobs with --set-weight"));
        }

        let first_value = g.edit(|values, _| values.next_id(0));
        let first_node = g.edit(|_, nodes| nodes.len());
        let tops = self.compute(&layer);
        let built = g.check();
        let tops = tops?;
        built?;
        layer.check_all_taken()?;
        self.record_tops(&layer, tops, first_value)?;
        if !self.settings.nms {
            self.steps[index].decoded = no_nms::outputs_of(&layer, self.walk.plan)?;
            if self.walk.mode != Mode::Survey {
                no_nms::refuse_inner_suppression(&layer, self.walk.plan, first_node)?;
            }
        }
        g.edit(|_, nodes| name_main_node(&mut nodes[first_node..], name));

        self.notes.extend(layer.notes.take().into_iter().map(|note| (name.to_owned(), note)));
        let built = &mut self.steps[index];
        built.is_built = true;
        if self.walk.mode == Mode::Survey {
            built.weights = layer.supply.taken.take();
        } else if log::log_enabled!(log::Level::Debug) {
            let shapes = join(built.tops.iter().flatten().map(|&(id, _)| list(g.var(id).shape())), " ");
            log::debug!("{}", printable(&format!("{} {name}: {shapes}", layer.proto.r#type())));
        }
        Ok(())
    }

    fn compute(&mut self, layer: &Layer<'a>) -> Result<Vec<Var<'a>>> {
        let step = &self.walk.plan.steps[layer.index];
        match step.role {
            Role::Known(readings) => {
                let choice = choose(layer, &readings, self.walk.options, &self.requests, self.walk.picks);
                // A survey goes on with one reading, so that the layers after it have shapes.
                if let Some(question) = choice.question().filter(|_| self.walk.mode != Mode::Survey) {
                    return Err(question);
                }
                layer.parameters.set(choice.variant.parameters(step.layer, readings.is_aliased));
                layer.is_guess.set(choice.is_guess());
                self.steps[layer.index].choice.insert(choice).variant.convert(layer)
            }
            Role::Custom(stand_in) => self.stand_ins.build(stand_in, step.layer, layer),
            _ => Ok(Vec::new()),
        }
    }

    /// Names a layer's results, and keeps them for its readers. Values from `first_value` on are the layer's own.
    fn record_tops(&mut self, layer: &Layer<'a>, tops: Vec<Var<'a>>, first_value: ValueId) -> Result<()> {
        let left_in_bottom = tops.get(layer.proto.top.len()).map(|var| (var.id, layer.grids[0]));
        let mut claimed = FxHashSet::default();
        for (position, (var, name)) in tops.into_iter().zip(&layer.proto.top).enumerate() {
            let shape = var.shape();
            check_size(name, &shape)?;
            // Each top is a value of its own, so that it can carry its blob's name.
            let var = match var.constant() {
                Some(tensor) => self.g.add(Value::from_tensor(String::new(), tensor)),
                None if var.id >= first_value && claimed.insert(var.id) => var,
                None => var.copy(),
            };
            let top = Top { step: layer.index, index: position };
            let is_final = self.walk.plan.read(name) == Some(Read { named: top, written: top });
            if is_final && !self.input_names.contains(name.as_str()) {
                self.rename(var, name, true);
            } else {
                self.rename(var, &[layer.proto.name(), "/output"].concat(), false);
            }
            // A top at which the graph starts stays the input that it is.
            self.steps[layer.index].tops[position].get_or_insert((var.id, grid_of_top(layer, &shape)));
        }
        if left_in_bottom.is_some() {
            self.steps[layer.index].tops.push(left_in_bottom);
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
            let layer = self.walk.plan.steps[read.named.step].layer.proto.name();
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
fn name_main_node(nodes: &mut [Node], name: &str) {
    const MAIN: [&str; 7] =
        ["Conv", "ConvTranspose", "Gemm", "MaxPool", "AveragePool", "BatchNormalization", "Softmax"];
    let main = nodes.iter().position(|node| MAIN.contains(&&*node.op)).or(nodes.len().checked_sub(1));
    if let Some(main) = main.filter(|_| !name.is_empty()) {
        name.clone_into(&mut nodes[main].name);
    }
}

/// The grid that the layer reports, else its first bottom's if the map keeps its size, else a new one.
fn grid_of_top(layer: &Layer, shape: &[Dim]) -> Grid {
    let keeps_pixels =
        |x: &Var| x.rank() == shape.len() && shape.iter().enumerate().skip(2).all(|(axis, size)| x.dim(axis) == *size);
    match layer.top_grid.get() {
        Some(grid) => grid,
        None if layer.bottoms.first().is_some_and(keeps_pixels) => {
            let is_in_place = layer.proto.top.first() == layer.proto.bottom.first();
            layer.grids[0].past(layer.index, layer.proto.r#type(), is_in_place)
        }
        None => Grid::new(layer.index),
    }
}
