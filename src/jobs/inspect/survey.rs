//! Everything that can be said about a net without converting all of it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{LayerInfo, WeightInfo, work};
use crate::Result;
use crate::caffe::proto::{ConvolutionParameter, PoolingParameter};
use crate::convert::plan::{Plan, Top};
use crate::convert::roles::{Role, blocking_misfits};
use crate::convert::translate::{Built, Mode, translate};
use crate::convert::{Extent, Layout, Model, Options, Preprocessing, TensorInfo};
use crate::layers::type_name;
use crate::run::Slot;
use crate::words::join;

pub struct Survey {
    pub layers: Vec<LayerInfo>,
    /// For each layer: its weights, the name that they go by, and the names that it shares them under.
    pub steps: Vec<Built>,
    pub keys: Vec<String>,
    pub shared_names: Vec<Vec<String>>,
    pub blobs: Vec<TensorInfo>,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    /// The tops of data layers, labels included.
    pub data_blobs: Vec<String>,
    /// For each blob, the layer that wrote it last, and whether that serves only training.
    writers: FxHashMap<String, (usize, bool)>,
}

impl Survey {
    pub fn of(model: &Model, options: &Options) -> Result<Self> {
        let mut plan = Plan::wire(&model.definition, options)?;
        // What the outputs need, which leaves out labels.
        let inputs = plan.select(&options.inputs, &options.outputs).map(|()| plan.inputs.clone()).ok();
        plan.select_all();
        let inputs = inputs.unwrap_or_else(|| plan.inputs.clone());
        let mut bare = Options { preprocessing: Preprocessing::default(), ..options.clone() };
        // The layers before an inner blob give its shape.
        bare.input_shapes.retain(|shape| {
            shape.name.as_ref().map_or(options.inputs.is_empty(), |name| {
                plan.inputs.iter().any(|input| input.0 == name) || !options.inputs.contains(name)
            })
        });
        if let [(only, _)] = inputs[..] {
            bare.input_shapes.iter_mut().for_each(|shape| _ = shape.name.get_or_insert_with(|| only.to_owned()));
        }
        let translation = translate(model, &plan, &bare, &FxHashMap::default(), Mode::Survey)?;
        let (graph, mut steps) = (translation.graph, translation.steps);
        for step in steps.iter_mut().filter(|step| step.weights.is_empty()) {
            step.weights = step.found.blobs.iter().map_while(Option::clone).collect();
        }

        let tensor = |top: Top| {
            let shape = steps[top.step].tops[top.index].and_then(|(id, _)| graph.values[id].shape.as_deref());
            TensorInfo { name: plan.name(top).to_owned(), dtype: "float32".into(), shape: shape.map(Extent::of) }
        };
        let needed: FxHashSet<usize> = inputs.iter().map(|(_, top)| top.step).collect();
        let mut layers = Vec::new();
        for (index, (step, built)) in plan.steps.iter().zip(&steps).enumerate() {
            let (proto, supported) = (&step.layer.proto, !matches!(step.role, Role::Unsupported));
            let tops: Vec<_> = (0..proto.top.len()).map(|top| tensor(Top { step: index, index: top })).collect();
            let misfit =
                blocking_misfits(&step.layer.misfits, options).next().filter(|_| matches!(step.role, Role::Known(_)));
            let is_label_only = matches!(step.role, Role::Data)
                && (!needed.contains(&index) || tops.first().is_some_and(|top| top.shape.is_some()));
            let failure =
                misfit.map(|misfit| &misfit.fault.error).or(built.failure.as_ref().filter(|_| !is_label_only));
            let lacks_weights = model.weights.is_some() && built.weights.iter().any(|blob| blob.is_missing());
            let problem = match failure {
                _ if !supported => Some("unsupported".into()),
                Some(error) => Some(error.cause().to_owned()),
                None => lacks_weights.then(|| "the caffemodel has no weights for it".into()),
            };
            let is_built = tops.iter().all(|top| top.shape.is_some());
            layers.push(LayerInfo {
                name: proto.name().to_owned(),
                kind: proto.r#type().to_owned(),
                bottoms: proto.bottom.clone(),
                parameters: match proto.r#type() {
                    "Python" => vec![("class".into(), type_name(proto).into())],
                    _ => window_parameters(proto.convolution_param.as_deref(), proto.pooling_param.as_deref()),
                },
                weights: built.weights.iter().map(|blob| WeightInfo::of(&blob.dims)).collect(),
                multiply_adds: work::multiply_adds(&graph.body.nodes[built.nodes.clone()], &graph.values)
                    .filter(|_| is_built),
                tops,
                supported,
                problem,
            });
        }

        let key = |(step, layer): (&Built, &LayerInfo)| match (step.found.position, &model.weights) {
            (Some(position), Some(weights)) if step.found.has_namesakes => weights.key_name(position),
            _ => layer.name.clone(),
        };
        let is_data = |top: &Top| matches!(plan.steps[top.step].role, Role::Data);
        Ok(Self {
            keys: steps.iter().zip(&layers).map(key).collect(),
            shared_names: plan
                .steps
                .iter()
                .map(|step| step.layer.proto.param.iter().map(|spec| spec.name().to_owned()).collect())
                .collect(),
            blobs: plan.blobs().map(|(_, top)| tensor(top)).collect(),
            inputs: inputs.iter().map(|(_, top)| tensor(*top)).collect(),
            outputs: plan.outputs.iter().map(|(_, read)| tensor(read.named)).collect(),
            data_blobs: plan.inputs.iter().filter(|(_, top)| is_data(top)).map(|(name, _)| name.to_string()).collect(),
            writers: plan
                .blobs()
                .map(|(name, top)| (name.to_owned(), (top.step, is_data(&top) || plan.steps[top.step].role.is_cut())))
                .collect(),
            layers,
            steps,
        })
    }

    pub fn writer_of(&self, blob: &str) -> Option<&str> {
        self.writers.get(blob).map(|(step, _)| self.layers[*step].name.as_str())
    }

    /// Whether a blob is a loss, or comes from a data layer as a label does.
    pub fn is_for_training(&self, blob: &str) -> bool {
        self.writers.get(blob).is_some_and(|(_, is_for_training)| *is_for_training)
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
