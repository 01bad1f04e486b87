//! A [`Net`]'s blobs as Caffe holds them: who owns each, how it would start, and a caffemodel of just these.

use std::path::Path;

use prost::Message;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Net;
use crate::Result;
use crate::caffe::LayerDefinition;
use crate::caffe::proto::{BlobShape, FillerParameter, LayerParameter};
use crate::caffe::text::bind;
use crate::files::wire::put_bytes;
use crate::files::{Kind, Output, Stream, numpy};
use crate::jobs::inspect::Survey;

/// One of a layer's blobs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Parameter {
    /// The layer, as [`Net::weight`] takes it.
    pub layer: String,
    /// The layer's position in [`Net::layers`].
    pub position: usize,
    /// Which of the layer's blobs it is.
    pub index: usize,
    /// As the layer needs it, whatever the file says.
    pub shape: Vec<i64>,
    /// As the file says, if it has the blob. Old files pad every shape to four axes.
    pub stored_shape: Option<Vec<i64>>,
    /// The position among the parameters of the first that is this same blob, since layers can share one by name.
    pub owner: usize,
    /// Whether a file or an option gave it values when the net was opened, be they of the wrong shape.
    pub is_given: bool,
    /// How Caffe would have filled it, if nothing gives it values and the conversion cannot either.
    pub filler: Option<Filler>,
}

/// Caffe's `FillerParameter`, with its defaults.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Filler {
    /// `constant`, `gaussian`, `xavier` and so on.
    #[serde(rename = "type")]
    pub kind: String,
    /// The constant.
    pub value: f32,
    /// The least and the greatest of a uniform distribution.
    pub range: [f32; 2],
    /// The mean of a Gaussian.
    pub mean: f32,
    /// Its standard deviation.
    pub std: f32,
    /// `FAN_IN`, `FAN_OUT` or `AVERAGE`.
    pub variance_norm: &'static str,
}

impl Filler {
    fn of(layer: &LayerDefinition, index: usize) -> Self {
        let blocks = || layer.own_fields.iter().flat_map(|block| block.value.fields());
        // With a second bottom, a Scale's only blob is its bias.
        let is_scale = layer.proto.r#type() == "Scale";
        let is_bias = index == 1 || (is_scale && layer.proto.bottom.len() > 1);
        let names: &[&str] = if is_bias { &["bias_filler"] } else { &["weight_filler", "filler"] };
        let written = blocks().find(|field| names.contains(&&*field.name));
        let default = match layer.proto.r#type() {
            "Scale" if !is_bias => 1.0,
            "PReLU" => 0.25,
            _ => 0.0,
        };
        let filler = match written {
            Some(field) => bind(&field.name, field.value.fields(), &mut Vec::new()),
            None => FillerParameter { value: Some(default), ..FillerParameter::default() },
        };
        Self {
            kind: filler.r#type().to_owned(),
            value: filler.value(),
            range: [filler.min(), filler.max()],
            mean: filler.mean(),
            std: filler.std(),
            variance_norm: filler.variance_norm().as_str_name(),
        }
    }
}

/// Field numbers of `NetParameter`, `LayerParameter` and `BlobProto`.
const NET_LAYER: u32 = 100;
const LAYER_BLOB: u32 = 7;
const BLOB_SHAPE: u32 = 7;
const BLOB_DATA: u32 = 5;

impl Net {
    /// Every layer's blobs, in order.
    pub fn parameters(&self) -> Vec<Parameter> {
        let Survey { steps, keys, layers, shared_names, .. } = &self.survey;
        let written = self.model.definition.layers.iter();
        let written: FxHashMap<_, _> =
            written.map(|layer| ((layer.proto.name(), layer.proto.r#type()), layer)).collect();
        let mut owners = FxHashMap::default();
        let mut parameters = Vec::new();
        for (position, step) in steps.iter().enumerate() {
            let definition = written.get(&(&*layers[position].name, &*layers[position].kind));
            for (index, blob) in step.weights.iter().enumerate() {
                let shared_name = shared_names[position].get(index).filter(|name| !name.is_empty());
                let owner = match shared_name {
                    Some(name) => *owners.entry(name).or_insert(parameters.len()),
                    None => parameters.len(),
                };
                let stored = step.found.blobs.get(index).and_then(Option::as_ref);
                let is_given = step.found.position.is_some() || stored.is_some();
                let filler =
                    definition.filter(|_| !is_given && blob.is_missing()).map(|layer| Filler::of(layer, index));
                let layer = keys[position].clone();
                parameters.push(Parameter {
                    layer,
                    position,
                    index,
                    shape: blob.dims.clone(),
                    stored_shape: stored.map(|stored| stored.dims.clone()),
                    owner,
                    is_given,
                    filler,
                });
            }
        }
        parameters
    }

    /// Writes a new caffemodel of this net's layers and their present weights, as Caffe does. Unlike [`Self::save`],
    /// it keeps nothing else of the file that the net was opened from, which may be HDF5.
    pub fn save_anew(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.guard_for_saving.clone().writes(path)?;
        let mut file = Stream::default();
        for (position, layer) in self.layers().iter().enumerate() {
            let header = LayerParameter {
                name: Some(layer.name.clone()),
                r#type: Some(layer.kind.clone()),
                bottom: layer.bottoms.clone(),
                top: layer.tops.iter().map(|top| top.name.clone()).collect(),
                ..LayerParameter::default()
            };
            let mut record = Stream::default();
            record.bytes().extend(header.encode_to_vec());
            for index in 0..self.survey.steps[position].weights.len() {
                let values = self.weight(&self.survey.keys[position], index)?;
                let mut blob = Stream::default();
                blob.nest(BLOB_DATA, numpy::data_of(&values).into());
                put_bytes(BLOB_SHAPE, &BlobShape { dim: numpy::dims_of(&values) }.encode_to_vec(), blob.bytes());
                record.nest(LAYER_BLOB, blob);
            }
            file.nest(NET_LAYER, record);
        }
        let output = Output::create(path, Kind::Caffemodel)?.filled(file)?;
        if path.exists() { output.durable()?.commit() } else { output.commit() }
    }
}
