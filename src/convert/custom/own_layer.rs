//! What a user's function is told about a layer.

use std::fmt;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ndarray::ArrayD;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::caffe::Phase;
use crate::caffe::text::{Field, Value, integer, real};
use crate::caffe::weights::Blob;
use crate::convert::summary::Extent;
use crate::layers::Layer;

/// The fields that [`OwnLayer`] gives in another way.
const WIRING: [&str; 5] = ["name", "type", "bottom", "top", "blobs"];

/// A layer for which a [`LayerFunction`](crate::LayerFunction) is to make a graph.
#[derive(Clone)]
pub struct OwnLayer {
    /// Its name.
    pub name: String,
    /// Its `type`, which is `Python` for every Python layer.
    pub kind: String,
    /// Its other fields as they are written, whether or not any known schema has them.
    pub parameters: FieldValue,
    /// A Python layer's `param_str`, or else empty.
    pub param_str: String,
    /// The name and shape of each bottom.
    pub bottoms: Vec<(String, Vec<Extent>)>,
    /// The name of each top.
    pub tops: Vec<String>,
    /// The shape of each of its blobs, as it is stored. There are none when no caffemodel is given.
    pub weight_shapes: Vec<Vec<i64>>,
    /// The phase that it runs in.
    pub phase: Phase,
    /// The opset of the output, in which a graph is always accepted.
    pub opset: i64,
    /// Whether the walk has no weights for it, and needs none.
    pub(super) is_outline: bool,
    blobs: Vec<Option<Blob>>,
    has_read_weights: Arc<AtomicBool>,
}

/// The value of a field in a prototxt. With no schema to ask, it is what it looks like.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum FieldValue {
    /// `true` or `false`.
    Bool(bool),
    /// A number without a point or an exponent.
    Integer(i64),
    /// Any other number.
    Float(f64),
    /// A string, or an enum's value.
    Text(String),
    /// A block: each field with its values, of which a repeated field has several.
    Block(Vec<(String, Vec<FieldValue>)>),
}

impl FieldValue {
    /// The values at a path such as `my_param.axis`. There are none if the prototxt leaves the field out.
    pub fn all(&self, path: &str) -> Vec<&Self> {
        let mut found = vec![self];
        for name in path.split('.') {
            found = found.into_iter().flat_map(|value| value.field(name)).collect();
        }
        found
    }

    /// The first number at a path.
    pub fn number(&self, path: &str) -> Option<f64> {
        match self.all(path).first()? {
            Self::Integer(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    fn field(&self, name: &str) -> &[Self] {
        let Self::Block(fields) = self else { return &[] };
        fields.iter().find(|(own, _)| own == name).map_or(&[], |(_, values)| values)
    }

    fn block<'a>(written: impl IntoIterator<Item = &'a Field<'a>>) -> Self {
        let mut fields: Vec<(String, Vec<Self>)> = Vec::new();
        let mut places = FxHashMap::default();
        for field in written {
            let place = *places.entry(&*field.name).or_insert(fields.len());
            if place == fields.len() {
                fields.push((field.name.to_string(), Vec::new()));
            }
            fields[place].1.push(Self::of(&field.value));
        }
        Self::Block(fields)
    }

    fn of(value: &Value) -> Self {
        match value {
            Value::Message(fields) => Self::block(fields),
            Value::Text(_) => Self::Text(value.scalar().unwrap_or_default()),
            Value::Word(word) => match (&**word, integer(word), real(word)) {
                ("true" | "True", ..) => Self::Bool(true),
                ("false" | "False", ..) => Self::Bool(false),
                (_, Some(number), _) => Self::Integer(number),
                (_, _, Some(number)) => Self::Float(number),
                _ => Self::Text(word.to_string()),
            },
        }
    }
}

impl OwnLayer {
    pub(super) fn new(layer: &Layer, fields: &[Field]) -> Self {
        let proto = layer.proto;
        let shapes = layer.bottoms.iter().map(|bottom| Extent::of(&bottom.shape()));
        let blobs = layer.supply.blobs.to_vec();
        Self {
            name: proto.name().to_owned(),
            kind: proto.r#type().to_owned(),
            parameters: FieldValue::block(fields.iter().filter(|field| !WIRING.contains(&&*field.name))),
            param_str: proto.python_param.as_ref().map_or("", |python| python.param_str()).to_owned(),
            bottoms: proto.bottom.iter().cloned().zip(shapes).collect(),
            tops: proto.top.clone(),
            weight_shapes: blobs
                .iter()
                .map(|blob| blob.as_ref().map_or(Vec::new(), |blob| blob.dims.clone()))
                .collect(),
            phase: if layer.is_training() { Phase::Train } else { Phase::Test },
            opset: layer.g.opset(),
            is_outline: blobs.is_empty() && layer.wants_only_shapes(),
            blobs,
            has_read_weights: Arc::default(),
        }
    }

    /// Reads one of its blobs. A graph that takes the blobs as inputs has no need to.
    pub fn weight(&self, index: usize) -> Result<ArrayD<f32>> {
        self.has_read_weights.store(true, Ordering::Relaxed);
        let Some(Some(blob)) = self.blobs.get(index) else {
            let remedy =
                format!("give the caffemodel, or supply the blob with --set-weight {}:{index}=FILE.npy", self.name);
            return Err(error!("there is no blob {index} for it").remedy(remedy));
        };
        blob.to_array()
    }

    pub(super) fn has_read_weights(&self) -> bool {
        self.has_read_weights.load(Ordering::Relaxed)
    }

    /// Everything that the function can see but the weights. As text, a NaN equals itself.
    pub(super) fn description(&self) -> String {
        let Self { kind, parameters, param_str, bottoms, tops, phase, opset, .. } = self;
        format!("{:?}", (kind, parameters, param_str, bottoms, tops, phase, opset))
    }

    pub(super) fn digest_of_weights(&self) -> Result<u64> {
        let mut hasher = DefaultHasher::new();
        for blob in self.blobs.iter().flatten() {
            blob.data.for_each_floats(|floats| hasher.write(bytemuck::cast_slice(floats)))?;
        }
        Ok(hasher.finish())
    }
}

impl fmt::Debug for OwnLayer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "OwnLayer {:?} {}", self.name, self.description())
    }
}
