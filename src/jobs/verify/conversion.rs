//! An ONNX graph beside the Caffe net that it was converted from: which tensor stands for which blob.

use ndarray::ArrayD;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inputs::{Inputs, slots};
use super::judge::{Pair, Side, TOLERANCE_OF_FLOAT16};
use crate::Result;
use crate::convert::{Layout, Model, Options, no_nms};
use crate::graph::{DType, Graph, ValueId};
use crate::jobs::inspect::Survey;
use crate::run::{Blobs, Feed, ImageFormat, load_feeds};
use crate::words::unknown_name;

pub struct Conversion<'a> {
    pub graph: &'a Graph,
    pub survey: Survey,
    /// The blobs that the graph's outputs stand for.
    pub outputs: Vec<String>,
    model: &'a Model,
    options: &'a Options,
    /// By the name of the blob.
    tensors: FxHashMap<String, ValueId>,
    /// The outputs of the form `BLOB@LAYER`, and a detector's boxes and scores.
    other_outputs: Vec<String>,
}

impl<'a> Conversion<'a> {
    pub fn new(model: &'a Model, graph: &'a Graph, options: &'a Options) -> Result<Self> {
        let survey = Survey::of(model, &Options { input_shapes: Vec::new(), ..options.clone() })?;
        let outputs: Vec<String> = graph.body.outputs.iter().map(|&id| blob_of_output(graph, id).to_owned()).collect();
        let blobs: FxHashSet<&str> = survey.blobs.iter().map(|blob| blob.name.as_str()).collect();
        let others: Vec<String> = outputs.iter().filter(|output| !blobs.contains(output.as_str())).cloned().collect();
        let is_stranger = |output: &&String| !output.contains('@') && detector_of(&survey, output).is_none();
        if let Some(stranger) = others.iter().find(is_stranger) {
            let error = unknown_name("blob", stranger, survey.blobs.iter().map(|blob| blob.name.as_str()));
            return Err(error.context("the ONNX file's outputs are not this net's"));
        }

        let mut tensors: FxHashMap<_, _> = outputs.iter().cloned().zip(graph.body.outputs.iter().copied()).collect();
        // In our own files, inner tensors are named after their blobs too.
        if graph.header.producer_name() == env!("CARGO_PKG_NAME") {
            for &id in graph.body.nodes.iter().flat_map(|node| &node.outputs) {
                tensors.entry(graph.values[id].name.clone()).or_insert(id);
            }
        }
        Ok(Self { graph, survey, outputs, model, options, tensors, other_outputs: others })
    }

    /// The net's blobs, in the order in which it computes them, and then the graph's other outputs.
    pub fn blobs(&self) -> impl Iterator<Item = &str> {
        self.survey.blobs.iter().map(|blob| &blob.name).chain(&self.other_outputs).map(String::as_str)
    }

    /// The graph's tensor for a blob, unless that was folded away or cut off.
    pub fn tensor(&self, blob: &str) -> Option<ValueId> {
        self.tensors.get(blob).copied()
    }

    /// Whether the graph has a detector's boxes and scores in place of this blob.
    pub fn ends_before(&self, blob: &str) -> bool {
        self.other_outputs.iter().any(|output| detector_of(&self.survey, output) == Some(blob))
    }

    pub fn is_input(&self, blob: &str) -> bool {
        is_input(self.graph, blob)
    }

    pub fn read_feeds(&self, feeds: &[Feed]) -> Result<Blobs> {
        let preprocessing = &self.options.preprocessing;
        let format = ImageFormat { is_rgb: preprocessing.rgb, is_channels_last: preprocessing.layout == Layout::Nhwc };
        load_feeds(feeds, &slots(self.graph), format)
    }

    /// Those that are not `fed` have the sizes that the prototxt declares.
    pub fn inputs(&self, fed: Blobs) -> Result<Inputs> {
        Inputs::new(self.graph, fed, &self.survey.shapes_as_fed(&self.options.preprocessing))
    }

    /// The net without any optimisation, with `blobs` as its outputs.
    pub fn literal_translation(&self, inputs: &Inputs, blobs: &[&str]) -> Result<Graph> {
        let preprocessing = &self.options.preprocessing;
        let names = inputs.shapes().map(|(name, _)| name.to_owned());
        let literal = Options {
            input_shapes: inputs.shapes().map(|(name, shape)| preprocessing.net_shape(name, shape)).collect(),
            inputs: names.filter(|name| !self.survey.data_blobs.contains(name)).collect(),
            outputs: blobs.iter().map(|blob| detector_of(&self.survey, blob).unwrap_or(blob).to_owned()).collect(),
            nms: blobs.iter().all(|blob| detector_of(&self.survey, blob).is_none()),
            optimize: false,
            passes: None,
            fp16: false,
            half: false,
            ..self.options.clone()
        };
        Ok(self.model.convert(&literal)?.graph)
    }

    /// The user's tolerance, else the `usual` one or that of float16.
    pub fn tolerance(&self, usual: f64) -> f64 {
        let is_halved = self.graph.body.initializers.iter().any(|&id| self.graph.values[id].dtype == DType::FLOAT16);
        self.options.tolerance.unwrap_or(if is_halved { TOLERANCE_OF_FLOAT16 } else { usual })
    }

    pub fn pair(&self, blob: &str, got: ArrayD<f32>, wanted: Side) -> Pair {
        Pair {
            name: blob.to_owned(),
            layer: self.survey.writer_of(blob).map(str::to_owned),
            is_output: self.outputs.iter().any(|output| output == blob),
            holds_detections: self.survey.holds_detections(blob),
            got: Side { array: got, tensor: self.tensor(blob) },
            wanted,
        }
    }
}

/// The blob of detections whose boxes or scores go by this name.
fn detector_of<'n>(survey: &Survey, name: &'n str) -> Option<&'n str> {
    let blob = no_nms::SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix))?;
    (survey.holds_detections(blob) && survey.writer_of(name).is_none()).then_some(blob)
}

fn is_input(graph: &Graph, name: &str) -> bool {
    graph.fed_inputs().any(|id| graph.values[id].name == name)
}

/// A blob that is both an input and an output has a suffix as the latter.
fn blob_of_output(graph: &Graph, output: ValueId) -> &str {
    let name = &graph.values[output].name;
    name.strip_suffix("_output").filter(|blob| is_input(graph, blob)).unwrap_or(name)
}
