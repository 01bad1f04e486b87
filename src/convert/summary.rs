//! What a conversion or a rewrite reports.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::graph::{Dim, Graph, ValueId};
use crate::onnx::{Written, declared_sizes};
use crate::passes::PassCount;
use crate::run::Verification;
use crate::words::{count, file_size, join, list, printable};

/// What was written. `Display` gives the lines that the command prints, less the notes.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The graph's inputs.
    pub inputs: Vec<TensorInfo>,
    /// Its outputs.
    pub outputs: Vec<TensorInfo>,
    /// The Caffe layers that were converted; `None` for a rewrite.
    pub layers: Option<usize>,
    /// The nodes that were written.
    pub nodes: usize,
    /// The model's opset.
    pub opset: i64,
    /// The size of the model, with its data file.
    pub bytes: u64,
    /// The file that holds the weights, if they are external.
    #[serde(serialize_with = "crate::words::serialize_optional_path")]
    pub data_file: Option<PathBuf>,
    /// What each pass changed.
    pub passes: Vec<PassCount>,
    /// What the user should know about how the model was read.
    pub notes: Vec<String>,
    /// How the layer types that differ between forks were read.
    pub variants: Vec<VariantChoice>,
    /// The layers of the phase that the graph does without.
    pub cut: Vec<CutLayer>,
    /// Under `dynamic`, the axes of the inputs that cannot vary.
    pub fixed_axes: Vec<FixedAxis>,
    /// The result of verification, if it was asked for.
    pub verification: Option<Verification>,
}

/// The fork that layers of one type were read as.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VariantChoice {
    /// The layers' type.
    #[serde(rename = "type")]
    pub layer_type: &'static str,
    /// The variant's name, as the `variants` option takes it.
    pub fork: &'static str,
    /// The projects that define the variant.
    pub origin: &'static str,
    /// Why it was chosen.
    pub reason: String,
    /// The names of the variants that read the same fields and compute something else.
    pub others: Vec<&'static str>,
}

/// A layer that was left out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CutLayer {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: String,
    /// Why it was left out.
    pub reason: CutReason,
}

/// Why a layer was left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CutReason {
    /// It is a loss or an accuracy, or reads one.
    Training,
    /// It only discards its bottoms, or writes them to a file.
    Sink,
    /// No output depends on it.
    Unneeded,
    /// No output depends on it, and it could not be converted if one did.
    UnneededAndUnsupported,
}

/// An axis of an input that keeps its size.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FixedAxis {
    /// The input's name.
    pub input: String,
    /// Counted from 0, in Caffe's order.
    pub axis: usize,
    /// Why it cannot vary.
    pub reason: String,
}

/// An input or output of a graph.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name in the graph.
    pub name: String,
    /// Its element type, such as `float32`.
    #[serde(rename = "type")]
    pub dtype: String,
    /// Its shape, if even the rank is known.
    pub shape: Option<Vec<Extent>>,
}

/// The size of an axis, for display.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Extent {
    /// Always this.
    Fixed(i64),
    /// A name, a formula of names, or `?` for a size that depends on the data.
    Dynamic(String),
}

impl Extent {
    /// The number, unless the axis is dynamic.
    pub fn fixed(&self) -> Option<usize> {
        if let Self::Fixed(size) = self { usize::try_from(*size).ok() } else { None }
    }

    pub(crate) fn of(shape: &[Dim]) -> Vec<Self> {
        shape.iter().map(|size| size.known().map_or_else(|| Self::Dynamic(size.to_string()), Self::Fixed)).collect()
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Dynamic(formula) => printable(formula).fmt(f),
        }
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {}", printable(&self.name), self.dtype, self.shape.as_ref().map_or("?".into(), list))
    }
}

impl fmt::Display for VariantChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { layer_type, fork, origin, reason, others } = self;
        write!(f, "{layer_type} as {fork} ({origin}), since {reason}")?;
        if !others.is_empty() {
            let options = others.iter().map(|other| format!("--variant {layer_type}={other}"));
            write!(f, "; for another, pass {}", join(options, " or "))?;
        }
        Ok(())
    }
}

impl Summary {
    pub(crate) fn of(graph: &Graph) -> Self {
        let describe = |ids: &[ValueId], declared: &[crate::graph::proto::ValueInfoProto]| {
            let info = |(index, &id): (usize, &ValueId)| {
                let value = &graph.values[id];
                let shape = declared.get(index).and_then(declared_sizes).or_else(|| value.shape.clone());
                TensorInfo {
                    name: value.name.clone(),
                    dtype: value.dtype.to_string(),
                    shape: shape.as_deref().map(Extent::of),
                }
            };
            let is_weight = |id: ValueId| graph.values[id].is_overridable && graph.values[id].tensor.is_some();
            ids.iter().enumerate().filter(|(_, id)| !is_weight(**id)).map(info).collect()
        };
        let body = &graph.body;
        let inputs = describe(&body.inputs, &body.rest.input);
        let outputs = describe(&body.outputs, &body.rest.output);
        Self { inputs, outputs, nodes: body.node_count(), opset: graph.opset, ..Self::default() }
    }

    pub(crate) fn written(self, Written { bytes, data_file }: Written) -> Self {
        Self { bytes, data_file, ..self }
    }
}

/// The most tensors or layers that a summary names in one list.
const LISTED: usize = 16;

fn write_tensors(f: &mut fmt::Formatter, side: &str, tensors: &[TensorInfo]) -> fmt::Result {
    for tensor in tensors.iter().take(LISTED) {
        writeln!(f, "{side:6} {tensor}")?;
    }
    if tensors.len() > LISTED {
        writeln!(f, "{side:6} … and {} more", tensors.len() - LISTED)?;
    }
    Ok(())
}

fn write_cut(f: &mut fmt::Formatter, cut: &[CutLayer]) -> fmt::Result {
    let reasons = [
        (CutReason::Training, "for training only"),
        (CutReason::Sink, "only discarding or storing blobs"),
        (CutReason::Unneeded, "needed by no output"),
        (CutReason::UnneededAndUnsupported, "unsupported, and needed by no output"),
    ];
    for (reason, words) in reasons {
        let layers: Vec<_> = cut.iter().filter(|layer| layer.reason == reason).collect();
        let names =
            join(layers.iter().take(LISTED).map(|layer| format!("{:.100} ({:.100})", layer.name, layer.kind)), ", ");
        if layers.len() > LISTED {
            writeln!(f, "cut    {words}: {} and {} more", printable(&names), layers.len() - LISTED)?;
        } else if !layers.is_empty() {
            writeln!(f, "cut    {words}: {}", printable(&names))?;
        }
    }
    Ok(())
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_tensors(f, "input", &self.inputs)?;
        write_tensors(f, "output", &self.outputs)?;
        for FixedAxis { input, axis, reason } in &self.fixed_axes {
            writeln!(f, "fixed  axis {axis} of {}: {}", printable(input), printable(reason))?;
        }
        for variant in &self.variants {
            writeln!(f, "read   {variant}")?;
        }
        write_cut(f, &self.cut)?;
        if let Some(layers) = self.layers {
            write!(f, "{} -> ", count(layers, "layer"))?;
        } else {
            for pass in &self.passes {
                writeln!(f, "{}: {}", pass.name, count(pass.changes, "change"))?;
            }
        }
        write!(f, "{}, opset {}, {}", count(self.nodes, "node"), self.opset, file_size(self.bytes))?;
        if let Some(path) = &self.data_file {
            write!(f, ", with the weights in {}", printable(&path.to_string_lossy()))?;
        }
        if let Some(verification) = &self.verification {
            write!(f, "\n{verification}")?;
        }
        Ok(())
    }
}
