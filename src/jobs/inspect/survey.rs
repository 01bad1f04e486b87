//! Everything that can be said about a net without converting all of it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::info::{LayerInfo, WeightInfo, window_parameters};
use super::work;
use crate::Result;
use crate::convert::plan::{Plan, Step, Top, blocking_fields};
use crate::convert::roles::Role;
use crate::convert::translate::{Built, Translation};
use crate::convert::variants::{Choice, Picks, Requests, report};
use crate::convert::whole_net::WholeNetPlan;
use crate::convert::{Extent, Layout, Model, Options, Preprocessing, TensorInfo, VariantChoice};
use crate::graph::Graph;
use crate::layers::{Trait, type_name};
use crate::run::Slot;

pub struct Survey {
    pub layers: Vec<LayerInfo>,
    /// For each layer, its weights.
    pub steps: Vec<Built>,
    /// For each layer, the name that its weights go by.
    pub keys: Vec<String>,
    /// For each layer, the names that it shares its blobs under.
    pub shared_names: Vec<Vec<String>>,
    pub blobs: Vec<TensorInfo>,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub variants: Vec<VariantChoice>,
    /// The variants under which the whole net fits, if it does. They hold for every size and cut.
    pub settled: Option<Picks>,
    /// The tops of data layers, labels included.
    pub data_blobs: Vec<String>,
    /// For each blob, the layer that wrote it last.
    writers: FxHashMap<String, Writer>,
}

struct Writer {
    step: usize,
    /// Whether the blob is a loss, or comes from a data layer as a label does.
    is_for_training: bool,
    writes_detections: bool,
}

/// A finished walk through the whole net.
struct Walked<'a> {
    model: &'a Model,
    options: &'a Options,
    requests: Requests,
    plan: &'a Plan<'a>,
    graph: Graph,
    steps: Vec<Built>,
    /// The data layers that the outputs need.
    needed_data: FxHashSet<usize>,
}

impl Walked<'_> {
    fn tensor(&self, top: Top) -> TensorInfo {
        let shape = self.steps[top.step].tops[top.index].and_then(|(id, _)| self.graph.values[id].shape.as_deref());
        TensorInfo { name: self.plan.name(top).to_owned(), dtype: "float32".into(), shape: shape.map(Extent::of) }
    }

    /// What keeps a step from being converted.
    fn problem(&self, index: usize) -> Option<String> {
        let step = &self.plan.steps[index];
        let built = &self.steps[index];
        match step.role {
            Role::Unsupported => return Some("unsupported".into()),
            // Only a label lacks its shape then.
            Role::Data if !self.needed_data.contains(&index) || built.tops.first().is_some_and(Option::is_some) => {
                return None;
            }
            _ => {}
        }
        let bad_field = blocking_fields(step, self.options, &self.requests).first().map(|field| field.error().error);
        let error =
            bad_field.or_else(|| built.failure.clone()).or_else(|| built.choice.as_ref().and_then(Choice::question));
        if let Some(error) = error {
            return Some(error.cause().to_owned());
        }
        let lacks_weights = self.model.weights.is_some() && built.weights.iter().any(|blob| blob.is_missing());
        lacks_weights.then(|| "the caffemodel has no weights for it".into())
    }

    fn layer(&self, index: usize) -> LayerInfo {
        let Step { layer, role, .. } = &self.plan.steps[index];
        let built = &self.steps[index];
        let tops: Vec<_> = (0..layer.proto.top.len()).map(|top| self.tensor(Top { step: index, index: top })).collect();
        let has_shapes = tops.iter().all(|top| top.shape.is_some());
        let parameters = if layer.proto.python_param.is_some() {
            vec![("class".into(), type_name(&layer.proto).into())]
        } else {
            window_parameters(layer.block_as("convolution_param").as_ref(), layer.block_as("pooling_param").as_ref())
        };
        let nodes = &self.graph.body.nodes[built.nodes.clone()];
        LayerInfo {
            name: layer.proto.name().to_owned(),
            kind: layer.proto.r#type().to_owned(),
            bottoms: layer.proto.bottom.clone(),
            tops,
            parameters,
            weights: built.weights.iter().map(|blob| WeightInfo::of(&blob.dims)).collect(),
            multiply_adds: work::multiply_adds(nodes, &self.graph.values).filter(|_| has_shapes),
            supported: !matches!(role, Role::Unsupported),
            problem: self.problem(index),
        }
    }

    fn key(&self, index: usize) -> String {
        let found = &self.steps[index].found;
        match (found.position, &self.model.weights) {
            (Some(position), Some(weights)) if found.has_namesakes => weights.key_name(position),
            _ => self.plan.steps[index].layer.proto.name().to_owned(),
        }
    }

    fn writer(&self, top: Top) -> Writer {
        let role = &self.plan.steps[top.step].role;
        let variant = self.steps[top.step].choice.as_ref().map(|choice| choice.variant);
        Writer {
            step: top.step,
            is_for_training: matches!(role, Role::Data) || role.is_cut(),
            writes_detections: variant.map_or(role.has(Trait::Detections), |variant| variant.has(Trait::Detections)),
        }
    }
}

impl Survey {
    pub fn of(model: &Model, options: &Options) -> Result<Self> {
        let whole = WholeNetPlan::new(model, options)?;
        let plan = &whole.plan;
        let (translation, picks) = whole.survey()?;
        let settled = if translation.has_failed(plan) { None } else { Some(picks) };
        let variants = report(translation.choices());
        let Translation { graph, mut steps, .. } = translation;
        for step in steps.iter_mut().filter(|step| step.weights.is_empty()) {
            step.weights = step.found.blobs.iter().map_while(Option::clone).collect();
        }
        let needed_data = whole.needed_inputs.iter().map(|(_, top)| top.step).collect();
        let walked = Walked { model, options, requests: Requests::of(options)?, plan, graph, steps, needed_data };

        let shared_names = |step: &Step| step.layer.proto.param.iter().map(|spec| spec.name().to_owned()).collect();
        Ok(Self {
            layers: (0..plan.steps.len()).map(|index| walked.layer(index)).collect(),
            keys: (0..plan.steps.len()).map(|index| walked.key(index)).collect(),
            shared_names: plan.steps.iter().map(shared_names).collect(),
            blobs: plan.blobs().map(|(_, top)| walked.tensor(top)).collect(),
            inputs: whole.needed_inputs.iter().map(|&(_, top)| walked.tensor(top)).collect(),
            outputs: plan.outputs.iter().map(|(_, read)| walked.tensor(read.named)).collect(),
            variants,
            settled,
            data_blobs: plan.inputs.iter().map(|(name, _)| name.to_string()).collect(),
            writers: plan.blobs().map(|(name, top)| (name.to_owned(), walked.writer(top))).collect(),
            steps: walked.steps,
        })
    }

    pub fn writer_of(&self, blob: &str) -> Option<&str> {
        self.writers.get(blob).map(|writer| self.layers[writer.step].name.as_str())
    }

    /// Whether a blob is a loss, or comes from a data layer as a label does.
    pub fn is_for_training(&self, blob: &str) -> bool {
        self.writers.get(blob).is_some_and(|writer| writer.is_for_training)
    }

    /// Whether a blob is rows of detections, followed by rows of zeros.
    pub fn holds_detections(&self, blob: &str) -> bool {
        self.writers.get(blob).is_some_and(|writer| writer.writes_detections)
    }

    /// The inputs' shapes in the order of axes that a graph with this preprocessing takes.
    pub fn shapes_as_fed(&self, preprocessing: &Preprocessing) -> Vec<Slot> {
        let slot = |input: &TensorInfo| {
            let mut shape: Vec<_> = input.shape.iter().flatten().map(Extent::fixed).collect();
            if preprocessing.layout == Layout::Nhwc && shape.len() == 4 {
                shape[1..].rotate_left(1);
            }
            Slot { name: input.name.clone(), shape }
        };
        self.inputs.iter().map(slot).collect()
    }
}
