//! Reads any ONNX file into a graph, leaving its weights on disk and losing nothing.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use prost::Message;
use rustc_hash::FxHashMap;

use super::check::sort_nodes;
use super::external::DataFiles;
use super::tensor::{DOUBLE_DATA, FLOAT_DATA, Inliner, RAW_DATA, assemble};
use crate::Result;
use crate::files::wire::{Field, Wire};
use crate::files::{Data, Source, mixups};
use crate::graph::proto::attribute_proto::AttributeType;
use crate::graph::proto::tensor_shape_proto::{Dimension, dimension};
use crate::graph::proto::{AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, type_proto};
use crate::graph::{Attr, Attribute, Body, DType, Dim, Graph, Node, Tensor, Value, ValueId, Values, infer};

/// The newest IR version whose fields `proto/onnx.proto` has.
const NEWEST_IR_VERSION: i64 = 14;
const MAX_SUBGRAPH_DEPTH: usize = 32;
/// Tensors up to this size are read at once: passes look into them.
const SMALL_TENSOR: u64 = 256;

/// Field numbers of `GraphProto`.
const NODES: u32 = 1;
const INITIALIZERS: u32 = 5;

/// A model that was read from a file.
pub struct Loaded {
    pub graph: Graph,
    /// The files that hold its external data.
    pub data_files: Vec<PathBuf>,
}

pub fn read(path: &Path) -> Result<Loaded> {
    read_source(&Source::open(path)?)
}

pub fn read_source(source: &Arc<Source>) -> Result<Loaded> {
    mixups::refuse(source.path(), &source.head()?)?;
    let files = DataFiles::beside(source.path());
    let reader = Reader { wire: Wire::new(source), files, values: Values::default(), scopes: Vec::new() };
    reader.model().map_err(|error| error.remedy("export the model again").in_file(source.path()))
}

struct Reader {
    wire: Wire,
    files: DataFiles,
    values: Values,
    /// The names that each enclosing graph defines.
    scopes: Vec<FxHashMap<String, ValueId>>,
}

/// A node whose inputs are still names, and whose attributes are unread.
struct Unlinked {
    node: Node,
    inputs: Vec<String>,
    attributes: Vec<Field>,
}

impl Reader {
    /// Decodes a message, except for the fields with these numbers, which are returned unread.
    fn split<M: Message + Default>(&mut self, mut rest: Range<u64>, numbers: &[u32]) -> Result<(M, Vec<Field>)> {
        let mut message = M::default();
        let mut unread = Vec::new();
        while let Some(field) = self.wire.next(&mut rest)? {
            if numbers.iter().any(|&number| field.is_bytes(number)) {
                unread.push(field);
            } else if message.merge(self.wire.bytes(field.start..field.payload.end)?).is_err() {
                return Err(self.wire.damaged(field.start));
            }
        }
        Ok((message, unread))
    }

    fn model(mut self) -> Result<Loaded> {
        let not_onnx = || error!("this is not an ONNX model").remedy("pass an .onnx file; convert a Caffe model first");
        let source = self.wire.source.clone();
        let starts_as_onnx = mixups::is_onnx(&source.head()?);
        let split = self.split::<ModelProto>(0..source.len(), &[7]);
        let (mut header, graphs) = split.map_err(|error| if starts_as_onnx { error } else { not_onnx() })?;
        let (Some(version), [graph]) = (header.ir_version, &graphs[..]) else { return Err(not_onnx()) };
        if version > NEWEST_IR_VERSION {
            let cause = error!("its IR version, {version}, is newer than {NEWEST_IR_VERSION}, so fields could be lost");
            return Err(cause.remedy("update caffe2onnx, or export the model with an older IR version"));
        }
        Inliner(&mut self.files).model(&mut header)?;
        let standard = header.opset_import.iter().find(|entry| matches!(entry.domain(), "" | "ai.onnx"));
        let opset = standard.map_or(1, |entry| entry.version());

        let mut body = self.body(graph.payload.clone())?;
        if !header.training_info.is_empty() {
            // The training graphs read and update them by name.
            body.initializers.iter().for_each(|&id| self.values[id].is_overridable = true);
        }
        infer::propagate(&mut body, &mut self.values, opset);
        let data_files = self.files.open.values().map(|source| source.path().to_owned()).collect();
        Ok(Loaded { graph: Graph { values: self.values, body, opset, header, is_converted: false }, data_files })
    }

    fn define(&mut self, value: Value) -> Result<ValueId> {
        let name = value.name.clone();
        ensure!(!name.is_empty(), "an input or initializer has no name");
        let id = self.values.add(Value { is_named: true, ..value });
        let earlier = self.scopes.last_mut().and_then(|scope| scope.insert(name, id));
        ensure!(earlier.is_none(), "the tensor \"{}\" is defined twice", self.values[id].name);
        Ok(id)
    }

    fn own(&self, name: &str) -> Option<ValueId> {
        self.scopes.last()?.get(name).copied()
    }

    fn find(&self, name: &str) -> Option<ValueId> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name)).copied()
    }

    fn resolve(&self, name: &str) -> Result<ValueId> {
        if name.is_empty() {
            return Ok(ValueId::ABSENT);
        }
        self.find(name).ok_or_else(|| error!("the tensor \"{name}\" is read but never defined"))
    }

    fn body(&mut self, range: Range<u64>) -> Result<Body> {
        ensure!(self.scopes.len() <= MAX_SUBGRAPH_DEPTH, "subgraphs are nested more than {MAX_SUBGRAPH_DEPTH} deep");
        let (mut rest, fields) = self.split::<GraphProto>(range, &[NODES, INITIALIZERS])?;
        let (nodes, initializers): (Vec<_>, Vec<_>) = fields.into_iter().partition(|field| field.number == NODES);
        Inliner(&mut self.files).graph(&mut rest)?;
        self.scopes.push(FxHashMap::default());
        let mut body = Body { rest: Box::new(rest), ..Body::default() };
        self.define_given(&mut body, initializers)?;

        // All outputs are defined first, since a node may stand before the one that feeds it.
        let first_computed = self.values.next_id(0);
        let unlinked = nodes.into_iter().map(|field| self.node(field.payload)).collect::<Result<Vec<_>>>()?;
        // Declared sizes are often stale, so only types and ranks are believed, and only where no rule answers.
        for info in body.rest.value_info.iter().chain(&body.rest.output) {
            if let Some(id) = self.own(info.name()).filter(|&id| id >= first_computed) {
                (self.values[id].dtype, self.values[id].shape) = declared(info, false);
            }
        }
        body.nodes = unlinked.into_iter().map(|node| self.link(node)).collect::<Result<_>>()?;
        body.outputs = body.rest.output.iter().map(|output| self.resolve(output.name())).collect::<Result<_>>()?;
        ensure!(!body.outputs.contains(&ValueId::ABSENT), "an output has no name");
        let described = body.rest.value_info.iter().map(|info| self.find(info.name()).unwrap_or(ValueId::ABSENT));
        body.described = described.collect();
        self.scopes.pop();
        sort_nodes(&mut body, &self.values)?;
        Ok(body)
    }

    /// Defines the values that no node computes: initializers and inputs.
    fn define_given(&mut self, body: &mut Body, initializers: Vec<Field>) -> Result<()> {
        for field in initializers {
            let tensor = self.tensor(field.payload)?;
            let name = tensor.stored.as_ref().map_or("", |stored| stored.rest.name()).to_owned();
            body.initializers.push(self.define(Value::from_tensor(name, tensor))?);
        }
        for sparse in &body.rest.sparse_initializer {
            let name = sparse.values.as_ref().map_or("", |values| values.name()).to_owned();
            body.sparse.push(self.define(Value { name, ..Value::default() })?);
        }
        let is_main = self.scopes.len() == 1;
        let first_input = self.values.next_id(0);
        for input in &body.rest.input {
            let id = match self.own(input.name()).filter(|&id| id < first_input) {
                Some(initializer) => initializer,
                None => self.define(Value { name: input.name().to_owned(), ..Value::default() })?,
            };
            let value = &mut self.values[id];
            // What a loop carries may change its size from turn to turn.
            (value.dtype, value.shape) = declared(input, is_main);
            value.is_overridable = true;
            if is_main {
                self.values.note_input(id);
            }
            body.inputs.push(id);
        }
        Ok(())
    }

    /// Reads a node as far as its outputs, and defines those.
    fn node(&mut self, range: Range<u64>) -> Result<Unlinked> {
        let (mut rest, attributes) = self.split::<NodeProto>(range, &[5])?;
        let name = rest.name.take().unwrap_or_default();
        let op = rest.op_type.take().unwrap_or_default();
        ensure!(!op.is_empty(), "the node \"{name}\" has no operator");
        let mut node = Node { name, op: op.into(), is_from_file: true, ..Node::default() };
        for name in std::mem::take(&mut rest.output) {
            let id = if name.is_empty() { ValueId::ABSENT } else { self.define(Value { name, ..Value::default() })? };
            node.outputs.push(id);
        }
        let inputs = std::mem::take(&mut rest.input);
        if rest != NodeProto::default() {
            node.rest = Some(Box::new(rest));
        }
        Ok(Unlinked { node, inputs, attributes })
    }

    fn link(&mut self, Unlinked { mut node, inputs, attributes }: Unlinked) -> Result<Node> {
        node.inputs = inputs.iter().map(|name| self.resolve(name)).collect::<Result<_>>()?;
        for field in attributes {
            node.attributes.push(self.attribute(field.payload)?);
        }
        if let (Some(tensor), &[id]) = (constant_of(&node), &node.outputs[..])
            && id != ValueId::ABSENT
        {
            self.values[id].set_constant(tensor);
        }
        Ok(node)
    }

    fn attribute(&mut self, range: Range<u64>) -> Result<Attribute> {
        let (mut rest, fields) = self.split::<AttributeProto>(range, &[5, 6, 11])?;
        Inliner(&mut self.files).attribute(&mut rest)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let value = match (&fields[..], rest.r#type()) {
            ([], AttributeType::Int) => Attr::Int(rest.i()),
            ([], AttributeType::Float) => Attr::Float(rest.f()),
            ([], AttributeType::String) => Attr::Text(text(rest.s())),
            ([], AttributeType::Ints) => Attr::Ints(rest.ints.clone()),
            ([], AttributeType::Floats) => Attr::Floats(rest.floats.clone()),
            ([], AttributeType::Strings) => Attr::Texts(rest.strings.iter().map(|bytes| text(bytes)).collect()),
            ([], _) => Attr::Other,
            ([field], _) if field.number == 5 => Attr::Tensor(Box::new(self.tensor(field.payload.clone())?)),
            ([field], _) if field.number == 6 => Attr::Graph(Box::new(self.body(field.payload.clone())?)),
            _ => {
                ensure!(
                    fields.iter().all(|field| field.number == 11),
                    "the attribute \"{}\" has two values",
                    rest.name()
                );
                Attr::Graphs(fields.into_iter().map(|field| self.body(field.payload)).collect::<Result<_>>()?)
            }
        };
        let name = rest.name().to_owned().into();
        // Most attributes say no more than their value does, and a large graph has many.
        let is_plain = !matches!(value, Attr::Other) && rest == super::write::plain_attribute(rest.name(), &value);
        Ok(Attribute { name, value, rest: (!is_plain).then(|| Box::new(rest)) })
    }

    fn tensor(&mut self, range: Range<u64>) -> Result<Tensor> {
        let (rest, fields) = self.split::<TensorProto>(range, &[FLOAT_DATA, RAW_DATA, DOUBLE_DATA])?;
        let mut bulk = Vec::new();
        for field in fields {
            let data = if field.len() <= SMALL_TENSOR {
                self.wire.bytes(field.payload)?.to_vec().into()
            } else {
                Data::from_file(&self.wire.source, field.payload)
            };
            bulk.push((field.number, data));
        }
        assemble(rest, bulk, &mut self.files)
    }
}

fn tensor_type(info: &ValueInfoProto) -> Option<&type_proto::Tensor> {
    if let type_proto::Value::TensorType(tensor) = info.r#type.as_ref()?.value.as_ref()? { Some(tensor) } else { None }
}

/// The shape that a file declares for a tensor, with its own names for dynamic axes.
pub fn declared_sizes(info: &ValueInfoProto) -> Option<Vec<Dim>> {
    let size = |axis: &Dimension| match &axis.value {
        Some(dimension::Value::DimValue(size @ 0..)) => Dim::Known(*size),
        Some(dimension::Value::DimParam(name)) if !name.is_empty() => Dim::named(name),
        _ => Dim::unknown(),
    };
    let shape = tensor_type(info)?.shape.as_ref().filter(|shape| shape.dim.len() <= infer::MAX_RANK)?;
    Some(shape.dim.iter().map(size).collect())
}

/// The declared type and shape. Each dynamic axis is its own unknown, as files reuse one name for different sizes.
fn declared(info: &ValueInfoProto, believe_sizes: bool) -> (DType, Option<Vec<Dim>>) {
    let believed = |size: Dim| if believe_sizes && size.known().is_some() { size } else { Dim::unknown() };
    let shape = declared_sizes(info).map(|sizes| sizes.into_iter().map(believed).collect());
    (tensor_type(info).map_or(DType::UNKNOWN, |tensor| DType(tensor.elem_type())), shape)
}

fn constant_of(node: &Node) -> Option<Tensor> {
    let ("Constant", [attribute]) = (node.standard_op(), &node.attributes[..]) else { return None };
    Some(match &attribute.value {
        Attr::Tensor(tensor) => Tensor::clone(tensor),
        Attr::Int(value) => Tensor::from_integers(DType::INT64, Vec::new(), &[*value]),
        Attr::Ints(values) => Tensor::from_integers(DType::INT64, vec![values.len() as i64], values),
        Attr::Float(value) => Tensor::from_floats(Vec::new(), &[*value]),
        Attr::Floats(values) => Tensor::from_floats(vec![values.len() as i64], values),
        _ => return None,
    })
}
