//! Finds each layer's blobs: in the options, the caffemodel or the prototxt itself.

use rustc_hash::FxHashMap;

use super::plan::Plan;
use super::{Options, Values};
use crate::Result;
use crate::caffe::proto::BlobProto;
use crate::caffe::weights::{Blob, Weights};
use crate::files::{Data, numpy};
use crate::words::unknown_name;

/// No layer has nearly as many.
const MAX_BLOBS: usize = 64;
/// As a position in the caffemodel: after everything that it stores.
const FROM_OPTIONS: Option<usize> = Some(usize::MAX);

/// What there is for one step.
#[derive(Clone, Default)]
pub struct Found {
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

/// One for each step.
pub fn find(plan: &Plan, weights: Option<&Weights>, options: &Options) -> Result<Vec<Found>> {
    let layers = || plan.steps.iter().map(|step| &step.layer.proto);
    let mut found = vec![Found::default(); plan.steps.len()];
    if let Some(weights) = weights {
        match_by_name(plan, weights, &mut found);
    }
    for (found, layer) in found.iter_mut().zip(layers()).filter(|(found, _)| found.position.is_none()) {
        found.blobs = layer.blobs.iter().map(|blob| Some(inline_blob(blob))).collect();
    }

    // Layers that name a parameter share one blob, and Caffe leaves in it what it loaded last.
    let names = |step: usize| {
        let specs = plan.steps[step].layer.proto.param.iter().take(MAX_BLOBS).enumerate();
        specs.map(|(index, spec)| (index, spec.name())).filter(|(_, name)| !name.is_empty())
    };
    let mut shared = FxHashMap::<&str, (Option<usize>, Blob)>::default();
    for (step, found) in found.iter().enumerate() {
        for (index, name) in names(step) {
            let blob = found.blobs.get(index).and_then(Option::as_ref).filter(|blob| !blob.is_missing());
            if let Some(blob) = blob.filter(|_| shared.get(name).is_none_or(|(position, _)| *position < found.position))
            {
                shared.insert(name, (found.position, blob.clone()));
            }
        }
    }
    for weight in &options.set_weights {
        let has_key = |step: usize| match (found[step].position, weights) {
            (Some(position), Some(weights)) if found[step].has_namesakes => weights.key_name(position) == weight.layer,
            (position, _) => position.is_some() && plan.steps[step].layer.proto.name() == weight.layer,
        };
        let step = (0..found.len())
            .find(|&step| has_key(step))
            .or_else(|| layers().position(|layer| layer.name() == weight.layer));
        let step = step.ok_or_else(|| {
            unknown_name("layer", &weight.layer, layers().map(|layer| layer.name())).context("--set-weight")
        })?;
        ensure!(weight.index < MAX_BLOBS, "--set-weight: layer \"{}\" has no blob {}", weight.layer, weight.index);
        let blob = match &weight.values {
            Values::Array(array) => Blob::from_array(array),
            Values::File(path) => numpy::read_npy(path).map(|(dims, data)| Blob::new(dims, data))?,
        };
        if let Some((_, name)) = names(step).find(|(index, _)| *index == weight.index) {
            shared.insert(name, (FROM_OPTIONS, blob.clone()));
        }
        found[step].set(weight.index, blob, true);
    }
    for (step, found) in found.iter_mut().enumerate() {
        for (index, (position, blob)) in names(step).filter_map(|(index, name)| Some((index, shared.get(name)?))) {
            found.set(index, blob.clone(), *position == FROM_OPTIONS);
        }
    }
    Ok(found)
}

impl Found {
    fn set(&mut self, index: usize, blob: Blob, is_edit: bool) {
        self.edited.extend(is_edit.then_some(index));
        self.blobs.resize(self.blobs.len().max(index + 1), None);
        self.blobs[index] = Some(blob);
    }
}

fn match_by_name(plan: &Plan, weights: &Weights, found: &mut [Found]) {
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
            let weighted = || steps.iter().copied().filter(|&step| plan.steps[step].role.has_weights()).collect();
            steps = if of_that_type.is_empty() { weighted() } else { of_that_type };
        }
        for (order, &step) in steps.iter().enumerate() {
            let position = if steps.len() == 1 {
                positions.last()
            } else {
                positions.get(order).filter(|_| positions.len() == steps.len())
            };
            let blobs = position.map_or(&[][..], |&at| &weights.layers[at].blobs);
            found[step] = Found {
                blobs: blobs.iter().cloned().map(Some).collect(),
                position: position.copied(),
                is_ambiguous: position.is_none(),
                has_namesakes: steps.len() > 1,
                edited: Vec::new(),
            };
        }
    }
}

/// A blob that is spelt out in the prototxt.
fn inline_blob(blob: &BlobProto) -> Blob {
    let padded = [blob.num, blob.channels, blob.height, blob.width];
    let dims = match padded.iter().any(Option::is_some) {
        true => padded.map(|size| size.unwrap_or(0).into()).to_vec(),
        false => blob.shape.clone().unwrap_or_default().dim,
    };
    let doubles: Vec<f32> = blob.double_data.iter().map(|&value| value as f32).collect();
    Blob::new(dims, Data::from_floats(if doubles.is_empty() { &blob.data } else { &doubles }))
}
