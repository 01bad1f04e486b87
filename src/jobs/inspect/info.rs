//! What an inspection reports.

use std::path::Path;

use serde::Serialize;

use crate::caffe::proto::{ConvolutionParameter, PoolingParameter};
use crate::convert::{TensorInfo, VariantChoice};
use crate::words::join;

/// The contents of one file, or of a prototxt with its caffemodel.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// `net`, `weights`, `mean` or `onnx`.
    pub kind: &'static str,
    /// The net's name, or else the file's.
    pub name: String,
    /// For an ONNX file, its nodes.
    pub layers: Vec<LayerInfo>,
    /// The inputs of a net or an ONNX file.
    pub inputs: Vec<TensorInfo>,
    /// The outputs of a net or an ONNX file.
    pub outputs: Vec<TensorInfo>,
    /// How a net's layer types that differ between forks are read.
    pub variants: Vec<VariantChoice>,
    /// The number of learned values.
    pub weight_count: u64,
    /// Summed over the layers for which they are known.
    pub multiply_adds: u64,
    /// Of an ONNX file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opset: Option<i64>,
    /// Of a mean file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean: Option<MeanInfo>,
}

/// A layer, or a node of an ONNX file.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LayerInfo {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: String,
    /// The blobs that it reads.
    pub bottoms: Vec<String>,
    /// The blobs that it writes.
    pub tops: Vec<TensorInfo>,
    /// Kernel, stride, pad, group and the like, as (name, value).
    #[serde(serialize_with = "as_map")]
    pub parameters: Vec<(String, String)>,
    /// Its blobs.
    pub weights: Vec<WeightInfo>,
    /// Of convolutions and matrix products, if the shapes are fixed.
    pub multiply_adds: Option<u64>,
    /// False for a type that cannot be converted.
    pub supported: bool,
    /// What keeps it from being converted.
    pub problem: Option<String>,
}

/// One of a layer's blobs.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct WeightInfo {
    /// Its shape.
    pub shape: Vec<i64>,
    /// Its number of values.
    pub count: u64,
    /// What its values are like, if they were read.
    #[serde(flatten)]
    pub range: Option<ValueRange>,
}

/// The extremes of a blob.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct ValueRange {
    /// The least value that is not NaN.
    pub min: f32,
    /// The greatest.
    pub max: f32,
    /// How many are NaN.
    pub nan: u64,
}

/// A mean file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MeanInfo {
    /// Its shape.
    pub shape: Vec<usize>,
    /// The mean of each channel.
    pub channel_means: Vec<f32>,
}

fn as_map<S: serde::Serializer>(pairs: &[(String, String)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

impl Inspection {
    pub(super) fn new(kind: &'static str, name: &str, path: &Path, layers: Vec<LayerInfo>) -> Self {
        let name = if name.is_empty() { path.display().to_string() } else { name.to_owned() };
        let weight_count =
            layers.iter().flat_map(|layer| &layer.weights).map(|weight| weight.count).fold(0, u64::saturating_add);
        let multiply_adds = layers.iter().filter_map(|layer| layer.multiply_adds).fold(0, u64::saturating_add);
        Self { kind, name, layers, weight_count, multiply_adds, ..Self::default() }
    }
}

impl WeightInfo {
    pub(super) fn of(dims: &[i64]) -> Self {
        Self {
            shape: dims.to_vec(),
            count: dims.iter().fold(1, |count, &size| count.saturating_mul(size as u64)),
            range: None,
        }
    }
}

/// Kernel, stride, pad and group, as far as a layer has them.
pub fn window_parameters(
    convolution: Option<&ConvolutionParameter>,
    pooling: Option<&PoolingParameter>,
) -> Vec<(String, String)> {
    let sizes = |all: &[u32], h: Option<u32>, w: Option<u32>, default: u32| match (all, h.or(w)) {
        (_, Some(_)) => format!("{}x{}", h.unwrap_or(0), w.unwrap_or(0)),
        ([], _) => default.to_string(),
        _ => join(all, "x"),
    };
    let pairs = match (convolution, pooling) {
        (Some(p), _) => {
            let mut pairs = vec![
                ("outputs", p.num_output().to_string()),
                ("kernel", sizes(&p.kernel_size, p.kernel_h, p.kernel_w, 0)),
                ("stride", sizes(&p.stride, p.stride_h, p.stride_w, 1)),
                ("pad", sizes(&p.pad, p.pad_h, p.pad_w, 0)),
                ("group", p.group().to_string()),
            ];
            pairs.extend(p.dilation.iter().any(|&gap| gap != 1).then(|| ("dilation", join(&p.dilation, "x"))));
            pairs
        }
        (_, Some(p)) if p.global_pooling() => {
            vec![("pool", p.pool().as_str_name().into()), ("kernel", "global".into())]
        }
        (_, Some(p)) => vec![
            ("pool", p.pool().as_str_name().into()),
            ("kernel", sizes(p.kernel_size.as_slice(), p.kernel_h, p.kernel_w, 0)),
            ("stride", sizes(p.stride.as_slice(), p.stride_h, p.stride_w, 1)),
            ("pad", sizes(p.pad.as_slice(), p.pad_h, p.pad_w, 0)),
        ],
        _ => Vec::new(),
    };
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
