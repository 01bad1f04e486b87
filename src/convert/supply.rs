//! Finds each layer's blobs: in the options, the caffemodel or the prototxt itself.

use rustc_hash::FxHashMap;

use super::plan::Plan;
use super::{Options, SetWeight, Values};
use crate::Result;
use crate::caffe::proto::{BlobProto, LayerParameter};
use crate::caffe::weights::{Blob, Edit, Weights};
use crate::files::{Data, numpy};
use crate::layers::Trait;
use crate::words::unknown_name;

/// Only the longest DenseBlock has nearly as many.
const MAX_BLOBS: usize = 1024;
/// As a position in the caffemodel: after everything that it stores.
const FROM_OPTIONS: Option<usize> = Some(usize::MAX);

/// What there is for one step.
#[derive(Clone, Default)]
pub struct LayerBlobs {
    pub blobs: Vec<Option<Blob>>,
    /// The layer of the caffemodel that they come from.
    pub position: Option<usize>,
    /// Whether several stored layers have its name, and it is unclear which is meant.
    pub is_ambiguous: bool,
    /// Whether other layers with weights have its name.
    pub has_namesakes: bool,
    /// The indices of the blobs that come from the options.
    pub edited: Vec<usize>,
}

/// A parameter that layers share by name.
struct SharedBlob {
    blob: Blob,
    /// Caffe leaves in it what it loaded last.
    position: Option<usize>,
}

/// The index and the name of each blob that a layer shares.
fn shared_names(layer: &LayerParameter) -> impl Iterator<Item = (usize, &str)> {
    layer.param.iter().take(MAX_BLOBS).map(|spec| spec.name()).enumerate().filter(|(_, name)| !name.is_empty())
}

/// One for each step.
pub fn find(plan: &Plan, weights: Option<&Weights>, options: &Options) -> Result<Vec<LayerBlobs>> {
    let layers: Vec<&LayerParameter> = plan.steps.iter().map(|step| &step.layer.proto).collect();
    let mut all = vec![LayerBlobs::default(); layers.len()];
    if let Some(weights) = weights {
        match_by_name(plan, weights, &mut all);
    }
    let mut shared = FxHashMap::<&str, SharedBlob>::default();
    for (own, layer) in all.iter_mut().zip(&layers) {
        if own.position.is_none() {
            own.blobs = layer.blobs.iter().map(|blob| Some(inline_blob(blob))).collect();
        }
        for (index, name) in shared_names(layer) {
            let Some(Some(blob)) = own.blobs.get(index) else { continue };
            if !blob.is_missing() && shared.get(name).is_none_or(|earlier| earlier.position < own.position) {
                shared.insert(name, SharedBlob { blob: blob.clone(), position: own.position });
            }
        }
    }

    let mut edits = Vec::new();
    for weight in &options.set_weights {
        edits.push((step_with_key(&weight.layer, &layers, &all, weights)?, read_edit(weight)?));
    }
    for edit in weights.iter().flat_map(|weights| &weights.edits) {
        edits.push((step_with_key(&edit.layer, &layers, &all, weights)?, edit.clone()));
    }
    for (step, Edit { layer, index, blob }) in edits {
        ensure!(index < MAX_BLOBS, "--set-weight: layer \"{layer}\" has no blob {index}");
        if let Some((_, name)) = shared_names(layers[step]).find(|(own, _)| *own == index) {
            shared.insert(name, SharedBlob { blob: blob.clone(), position: FROM_OPTIONS });
        }
        all[step].set(index, blob, true);
    }

    for (own, layer) in all.iter_mut().zip(&layers) {
        for (index, name) in shared_names(layer) {
            if let Some(SharedBlob { blob, position }) = shared.get(name) {
                own.set(index, blob.clone(), *position == FROM_OPTIONS);
            }
        }
    }
    Ok(all)
}

fn read_edit(weight: &SetWeight) -> Result<Edit> {
    let blob = match &weight.values {
        Values::Array(array) => Blob::from_array(array),
        Values::File(path) => numpy::read_npy(path).map(|(dims, data)| Blob::new(dims, data))?,
    };
    Ok(Edit { layer: weight.layer.clone(), index: weight.index, blob })
}

/// The step that the `LAYER` of `LAYER:INDEX` means: one with stored weights, if there is one.
fn step_with_key(
    key: &str,
    layers: &[&LayerParameter],
    all: &[LayerBlobs],
    weights: Option<&Weights>,
) -> Result<usize> {
    let is_stored_under_key = |&step: &usize| match (all[step].position, weights) {
        (Some(position), Some(weights)) if all[step].has_namesakes => weights.key_name(position) == key,
        (position, _) => position.is_some() && layers[step].name() == key,
    };
    let step = (0..all.len()).find(is_stored_under_key).or_else(|| layers.iter().position(|layer| layer.name() == key));
    step.ok_or_else(|| unknown_name("layer", key, layers.iter().map(|layer| layer.name())).context("--set-weight"))
}

impl LayerBlobs {
    fn set(&mut self, index: usize, blob: Blob, is_edit: bool) {
        if is_edit {
            self.edited.push(index);
        }
        self.blobs.resize(self.blobs.len().max(index + 1), None);
        self.blobs[index] = Some(blob);
    }
}

fn match_by_name(plan: &Plan, weights: &Weights, found: &mut [LayerBlobs]) {
    let mut namesakes = FxHashMap::<&str, Vec<usize>>::default();
    for (index, step) in plan.steps.iter().enumerate() {
        if !weights.positions(step.layer.proto.name()).is_empty() {
            namesakes.entry(step.layer.proto.name()).or_default().push(index);
        }
    }
    for (name, mut steps) in namesakes {
        let positions = weights.positions(name);
        if steps.len() > 1 {
            // Names may repeat, as for a convolution and its ReLU. The types tell which layers the blobs are for.
            let is_stored_type = |step: &usize| {
                positions.iter().any(|&at| weights.layers[at].kind == plan.steps[*step].layer.proto.r#type())
            };
            let of_that_type: Vec<usize> = steps.iter().copied().filter(is_stored_type).collect();
            let weighted = || steps.iter().copied().filter(|&step| plan.steps[step].role.has(Trait::Weights)).collect();
            steps = if of_that_type.is_empty() { weighted() } else { of_that_type };
        }
        if positions.len() != steps.len() && share_all_blobs(plan, &steps, weights.layers[positions[0]].blobs.len()) {
            // Caffe loads the first, and the others get its blobs by sharing them.
            steps.truncate(1);
        }
        for (order, &step) in steps.iter().enumerate() {
            let position = if steps.len() == 1 {
                positions.last()
            } else {
                positions.get(order).filter(|_| positions.len() == steps.len())
            };
            let blobs = position.map_or(&[][..], |&at| &weights.layers[at].blobs);
            found[step] = LayerBlobs {
                blobs: blobs.iter().cloned().map(Some).collect(),
                position: position.copied(),
                is_ambiguous: position.is_none(),
                has_namesakes: steps.len() > 1,
                edited: Vec::new(),
            };
        }
    }
}

/// Whether the steps name each of their `count` blobs, and all by the same names.
fn share_all_blobs(plan: &Plan, steps: &[usize], count: usize) -> bool {
    let names = |step: usize| shared_names(&plan.steps[step].layer.proto).take(count);
    steps.iter().all(|&step| names(step).count() == count && names(step).eq(names(steps[0])))
}

/// A blob that is spelt out in the prototxt.
fn inline_blob(blob: &BlobProto) -> Blob {
    let padded = [blob.num, blob.channels, blob.height, blob.width];
    let dims = if padded.iter().any(Option::is_some) {
        padded.map(|size| size.unwrap_or(0).into()).to_vec()
    } else {
        blob.shape.clone().unwrap_or_default().dim
    };
    let doubles: Vec<f32> = blob.double_data.iter().map(|&value| value as f32).collect();
    Blob::new(dims, Data::from_floats(if doubles.is_empty() { &blob.data } else { &doubles }))
}
