//! Lays a graph out as protobuf. Tensors become references to their data, which is read when the file is written.

use std::borrow::Cow;

use prost::Message;
use rustc_hash::FxHashSet;

use super::tensor::RAW_DATA;
use crate::files::Stream;
use crate::files::wire::{put_bytes, put_integer};
use crate::graph::proto::attribute_proto::AttributeType;
use crate::graph::proto::tensor_proto::DataLocation;
use crate::graph::proto::tensor_shape_proto::{Dimension, dimension};
use crate::graph::proto::{
    AttributeProto, GraphProto, StringStringEntryProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto,
    type_proto,
};
use crate::graph::{Attr, Attribute, Body, DType, Dim, Graph, Node, Place, Tensor, ValueId};

/// Smaller tensors stay in the model, where shape inference can read them.
const SMALLEST_EXTERNAL: u64 = 1024;
/// External tensors start on a page, so that an engine can map them.
const PAGE: u64 = 4096;
/// A longer formula for a size helps no reader, so its axis is left unnamed.
const MAX_SIZE_NAME: usize = 100;

pub(super) struct Encoder<'a> {
    graph: &'a Graph,
    /// The name of the data file, if there is one.
    location: Option<&'a str>,
    /// Its contents.
    pub data: Stream,
}

fn stream_of(message: &impl Message) -> Stream {
    let mut stream = Stream::default();
    *stream.bytes() = message.encode_to_vec();
    stream
}

impl<'a> Encoder<'a> {
    pub fn inline(graph: &'a Graph) -> Self {
        Self { graph, location: None, data: Stream::default() }
    }

    pub fn external(graph: &'a Graph, location: &'a str) -> Self {
        Self { location: Some(location), ..Self::inline(graph) }
    }

    pub fn model(&mut self) -> Stream {
        let mut stream = stream_of(&self.graph.header);
        stream.nest(7, self.body(&self.graph.body));
        stream
    }

    fn name(&self, id: ValueId) -> &'a str {
        &self.graph.values[id].name
    }

    fn body(&mut self, body: &Body) -> Stream {
        let mut stream = Stream::default();
        body.nodes.iter().for_each(|node| stream.nest(1, self.node(node)));
        for &id in &body.initializers {
            if let Some(tensor) = &self.graph.values[id].tensor {
                stream.nest(5, self.tensor(tensor, Some(self.name(id))));
            }
        }

        // A subgraph's output may be an outer value, which a pass may have exchanged for another.
        let is_declared = |(&id, info): (&ValueId, &ValueInfoProto)| self.name(id) == info.name();
        let mut rest = Cow::Borrowed(&*body.rest);
        let is_complete = (rest.input.len(), rest.output.len()) == (body.inputs.len(), body.outputs.len());
        if !is_complete || !body.outputs.iter().zip(&rest.output).all(is_declared) || self.graph.is_converted {
            let GraphProto { input, output, .. } = rest.to_mut();
            for (ids, declared) in [(&body.inputs, input), (&body.outputs, output)] {
                declared.extend(ids.iter().skip(declared.len()).map(|&id| self.describe(id)));
                declared.iter_mut().zip(ids).for_each(|(info, &id)| info.name = Some(self.name(id).to_owned()));
            }
        }
        if self.graph.is_converted {
            let outputs: FxHashSet<_> = body.outputs.iter().collect();
            let inner = body.nodes.iter().flat_map(|node| &node.outputs).filter(|id| !outputs.contains(id));
            for &id in inner.filter(|&&id| self.graph.values[id].dtype != DType::UNKNOWN) {
                put_bytes(13, &self.describe(id).encode_to_vec(), stream.bytes());
            }
        }
        stream.append(stream_of(&*rest));
        stream
    }

    fn describe(&self, id: ValueId) -> ValueInfoProto {
        let value = &self.graph.values[id];
        let dimension = |size: &Dim| {
            let formula = || size.is_determined().then(|| size.to_string()).filter(|text| text.len() <= MAX_SIZE_NAME);
            let value =
                size.known().map(dimension::Value::DimValue).or_else(|| formula().map(dimension::Value::DimParam));
            Dimension { value, denotation: None }
        };
        let shape = value.shape.as_ref().map(|shape| TensorShapeProto { dim: shape.iter().map(dimension).collect() });
        let tensor = type_proto::Value::TensorType(type_proto::Tensor { elem_type: Some(value.dtype.0), shape });
        let kind = TypeProto { value: Some(tensor), denotation: None };
        ValueInfoProto { name: Some(value.name.clone()), r#type: Some(kind), ..ValueInfoProto::default() }
    }

    fn node(&mut self, node: &Node) -> Stream {
        let mut stream = node.rest.as_deref().map(stream_of).unwrap_or_default();
        let bytes = stream.bytes();
        bytes.reserve(256);
        node.inputs.iter().for_each(|&id| put_bytes(1, self.name(id).as_bytes(), bytes));
        node.outputs.iter().for_each(|&id| put_bytes(2, self.name(id).as_bytes(), bytes));
        if !node.name.is_empty() {
            put_bytes(3, node.name.as_bytes(), bytes);
        }
        put_bytes(4, node.op.as_bytes(), bytes);
        node.attributes.iter().for_each(|attribute| stream.nest(5, self.attribute(attribute)));
        stream
    }

    fn attribute(&mut self, Attribute { name, value, rest }: &Attribute) -> Stream {
        let mut stream = rest.as_deref().map_or_else(|| stream_of(&plain_attribute(name, value)), stream_of);
        match value {
            Attr::Tensor(tensor) => stream.nest(5, self.tensor(tensor, None)),
            Attr::Graph(body) => stream.nest(6, self.body(body)),
            Attr::Graphs(bodies) => bodies.iter().for_each(|body| stream.nest(11, self.body(body))),
            _ => {}
        }
        stream
    }

    fn tensor(&mut self, tensor: &Tensor, name: Option<&str>) -> Stream {
        let is_large = tensor.data.len() >= SMALLEST_EXTERNAL;
        let (mut rest, place, belongs_outside) = match &tensor.stored {
            Some(stored) => {
                let outside = stored.place == Place::External || (is_large && self.graph.is_converted);
                (stored.rest.clone(), stored.place, outside && stored.place != Place::List)
            }
            None => {
                let rest = TensorProto {
                    dims: tensor.dims.clone(),
                    data_type: Some(tensor.dtype.0),
                    ..TensorProto::default()
                };
                (rest, Place::Field(RAW_DATA), is_large)
            }
        };
        rest.name = name.map(str::to_owned).or(rest.name);
        if place == Place::External {
            rest.external_data.clear();
            rest.data_location = None;
        }
        let mut stream = stream_of(&rest);
        match (self.location.filter(|_| belongs_outside), place) {
            (Some(location), _) => {
                let end = self.data.len();
                let offset = self.data.len().next_multiple_of(PAGE);
                self.data.push(vec![0; (offset - end) as usize].into());
                self.data.push(tensor.data.clone());
                let offset = offset.to_string();
                let length = tensor.data.len().to_string();
                for (key, value) in [("location", location), ("offset", &offset), ("length", &length)] {
                    let entry = StringStringEntryProto { key: Some(key.into()), value: Some(value.into()) };
                    put_bytes(13, &entry.encode_to_vec(), stream.bytes());
                }
                put_integer(14, DataLocation::External as i64, stream.bytes());
            }
            (None, Place::List) => {}
            (None, Place::External) => stream.nest(RAW_DATA, tensor.data.clone().into()),
            (None, Place::Field(number)) => stream.nest(number, tensor.data.clone().into()),
        }
        stream
    }
}

/// The message of an attribute, less any tensor or graph.
pub(super) fn plain_attribute(name: &str, value: &Attr) -> AttributeProto {
    let mut proto = AttributeProto { name: Some(name.to_owned()), ..AttributeProto::default() };
    let kind = match value {
        Attr::Int(_) => AttributeType::Int,
        Attr::Float(_) => AttributeType::Float,
        Attr::Text(_) => AttributeType::String,
        Attr::Ints(_) => AttributeType::Ints,
        Attr::Floats(_) => AttributeType::Floats,
        Attr::Texts(_) => AttributeType::Strings,
        Attr::Tensor(_) => AttributeType::Tensor,
        Attr::Graph(_) => AttributeType::Graph,
        Attr::Graphs(_) => AttributeType::Graphs,
        Attr::Other => AttributeType::Undefined,
    };
    proto.set_type(kind);
    match value {
        Attr::Int(value) => proto.i = Some(*value),
        Attr::Float(value) => proto.f = Some(*value),
        Attr::Text(text) => proto.s = Some(text.clone().into_bytes()),
        Attr::Ints(values) => proto.ints.clone_from(values),
        Attr::Floats(values) => proto.floats.clone_from(values),
        Attr::Texts(texts) => proto.strings = texts.iter().map(|text| text.clone().into_bytes()).collect(),
        _ => {}
    }
    proto
}
