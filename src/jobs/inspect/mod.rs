//! What is in a prototxt, a caffemodel, a mean file or an ONNX file.

mod dot;
mod info;
mod survey;
mod work;

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use self::info::window_parameters;
pub use self::info::{Inspection, LayerInfo, MeanInfo, ValueRange, WeightInfo};
pub(crate) use self::survey::Survey;
use crate::Result;
use crate::caffe::Definition;
use crate::caffe::mean::{is_mean_file, mean_from};
use crate::caffe::weights::{Blob, Weights};
use crate::convert::{Extent, Model, Options, Summary, TensorInfo};
use crate::files::{Source, mixups};
use crate::graph::{Attr, Graph, Node, ValueId};
use crate::threads::in_pool;
use crate::words::join;

/// Describes each file, telling their kinds by their contents. One prototxt and one caffemodel count as one net.
/// The values of weights are read only if `with_ranges`.
///
/// ```
/// let found = caffe2onnx::inspect(&["examples/edges.prototxt"], &Default::default(), false)?;
/// assert_eq!(found[0].layers[1].weights[0].shape, [2, 1, 3, 3]);
/// # Ok::<(), caffe2onnx::Error>(())
/// ```
pub fn inspect(files: &[impl AsRef<Path>], options: &Options, with_ranges: bool) -> Result<Vec<Inspection>> {
    let mut found = Vec::new();
    let mut definitions = Vec::new();
    let mut weights = Vec::new();
    for path in files {
        let source = Source::open(path.as_ref())?;
        match source.head()? {
            head if mixups::is_text(&head) => definitions.push(Definition::from_source(&source)?),
            _ if is_mean_file(&source)? => found.push(of_mean(&source)?),
            head if mixups::is_onnx(&head) => {
                found.push(of_onnx(&crate::onnx::read_source(&source)?.graph, source.path()))
            }
            _ => weights.push(Weights::from_source(source)?),
        }
    }
    let mut partner = if (definitions.len(), weights.len()) == (1, 1) { weights.pop() } else { None };
    for definition in definitions {
        let net = of_net(&Model { definition, weights: partner.take() }, options, with_ranges);
        found.push(net.map_err(|error| options.interface.spell_error(error))?);
    }
    for weights in weights {
        found.push(of_weights(&weights, with_ranges)?);
    }
    Ok(found)
}

fn add_ranges<'a>(layers: &mut [LayerInfo], blobs: impl Iterator<Item = &'a Blob>) -> Result<()> {
    let pairs: Vec<_> = layers
        .iter_mut()
        .flat_map(|layer| &mut layer.weights)
        .zip(blobs)
        .filter(|(_, blob)| !blob.is_missing())
        .collect();
    in_pool(|| pairs.into_par_iter().try_for_each(|(info, blob)| add_range(info, blob)))
}

fn add_range(info: &mut WeightInfo, blob: &Blob) -> Result<()> {
    // Independent lanes let the compiler use vector instructions. A NaN fails both comparisons.
    const LANES: usize = 16;
    let mut least = [f32::INFINITY; LANES];
    let mut most = [f32::NEG_INFINITY; LANES];
    let mut nan = 0;
    blob.data.for_each_floats(|floats| {
        nan += floats.iter().map(|value| u32::from(value.is_nan())).sum::<u32>() as u64;
        for row in floats.chunks(LANES) {
            for ((least, most), &value) in least.iter_mut().zip(&mut most).zip(row) {
                (*least, *most) =
                    (if value < *least { value } else { *least }, if value > *most { value } else { *most });
            }
        }
    })?;
    let min = least.into_iter().fold(f32::INFINITY, f32::min);
    let max = most.into_iter().fold(f32::NEG_INFINITY, f32::max);
    info.range =
        Some(if min <= max { ValueRange { min, max, nan } } else { ValueRange { min: f32::NAN, max: f32::NAN, nan } });
    Ok(())
}

fn of_net(model: &Model, options: &Options, with_ranges: bool) -> Result<Inspection> {
    let Survey { mut layers, steps, inputs, outputs, variants, .. } = Survey::of(model, options)?;
    if with_ranges && model.weights.is_some() {
        add_ranges(&mut layers, steps.iter().flat_map(|step| &step.weights))?;
    }
    Ok(Inspection {
        inputs,
        outputs,
        variants,
        ..Inspection::new("net", &model.definition.name, &model.definition.path, layers)
    })
}

fn of_weights(weights: &Weights, with_ranges: bool) -> Result<Inspection> {
    let info = |layer: &crate::caffe::weights::StoredLayer| {
        let (convolution, pooling) = weights.stored_parameters(layer);
        let tensor = |name: &String| TensorInfo { name: name.clone(), dtype: "float32".into(), shape: None };
        let (bottoms, tops) = weights.stored_wiring(layer);
        LayerInfo {
            name: layer.name.clone(),
            kind: layer.kind.clone(),
            bottoms,
            tops: tops.iter().map(tensor).collect(),
            parameters: window_parameters(convolution.as_ref(), pooling.as_ref()),
            weights: layer.blobs.iter().map(|blob| WeightInfo::of(&blob.dims)).collect(),
            supported: true,
            problem: layer.blobs.iter().find_map(|blob| blob.check().err()).map(|error| error.cause().to_owned()),
            multiply_adds: None,
        }
    };
    let mut layers: Vec<_> = weights.layers.iter().map(info).collect();
    if with_ranges {
        add_ranges(&mut layers, weights.layers.iter().flat_map(|layer| &layer.blobs))?;
    }
    Ok(Inspection::new("weights", "", weights.path(), layers))
}

fn of_mean(source: &Arc<Source>) -> Result<Inspection> {
    let mean = mean_from(source)?;
    let average = |values: ndarray::ArrayViewD<f32>| {
        (values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64) as f32
    };
    let channel_means = if matches!(mean.ndim(), 0 | 2) {
        vec![average(mean.view())]
    } else {
        mean.outer_iter().map(average).collect()
    };
    Ok(Inspection {
        mean: Some(MeanInfo { shape: mean.shape().to_vec(), channel_means }),
        ..Inspection::new("mean", "", source.path(), Vec::new())
    })
}

fn of_onnx(graph: &Graph, path: &Path) -> Inspection {
    let values = &graph.values;
    let info = |node: &Node| {
        let present = |ids: &'_ [ValueId]| {
            ids.iter().filter(|&&id| id != ValueId::ABSENT).map(|&id| &values[id]).collect::<Vec<_>>()
        };
        let (constants, computed): (Vec<_>, Vec<_>) =
            present(&node.inputs).into_iter().partition(|value| value.tensor.is_some());
        let weights =
            constants.iter().filter_map(|value| value.tensor.as_ref()).filter(|tensor| !tensor.dtype.is_index());
        let parameter = |attribute: &crate::graph::Attribute| match &attribute.value {
            Attr::Int(value) => Some((attribute.name.to_string(), value.to_string())),
            Attr::Ints(list) if list.len() <= 8 => Some((attribute.name.to_string(), join(list, ","))),
            Attr::Text(text) => Some((attribute.name.to_string(), format!("{text:.40}"))),
            _ => None,
        };
        let tensor = |value: &crate::graph::Value| TensorInfo {
            name: value.name.clone(),
            dtype: value.dtype.to_string(),
            shape: value.shape.as_deref().map(Extent::of),
        };
        LayerInfo {
            name: node.name.clone(),
            kind: node.op.to_string(),
            bottoms: computed.iter().map(|value| value.name.clone()).collect(),
            tops: present(&node.outputs).into_iter().map(tensor).collect(),
            parameters: node.attributes.iter().filter_map(parameter).collect(),
            weights: weights.map(|tensor| WeightInfo::of(&tensor.dims)).collect(),
            multiply_adds: work::multiply_adds(std::slice::from_ref(node), values),
            supported: true,
            problem: None,
        }
    };
    let Summary { inputs, outputs, .. } = Summary::of(graph);
    let described = Inspection::new("onnx", graph.body.rest.name(), path, graph.body.nodes.iter().map(info).collect());
    Inspection { inputs, outputs, opset: Some(graph.opset), ..described }
}
