//! Nodes and the lists that they stand in. Each keeps what it does not model of the message it was read from.

use std::borrow::Cow;

use super::proto::{AttributeProto, GraphProto, NodeProto};
use super::{Tensor, ValueId};
use crate::Result;

/// The main graph or a subgraph, with its nodes in topological order.
#[derive(Clone, Default)]
pub struct Body {
    pub nodes: Vec<Node>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// Constants that were made since [`super::Graph::settle`] last ran are not listed yet.
    pub initializers: Vec<ValueId>,
    /// The values of `rest.sparse_initializer`.
    pub sparse: Vec<ValueId>,
    /// The value that each entry of `rest.value_info` is about; absent if the file has none of that name.
    pub described: Vec<ValueId>,
    pub rest: Box<GraphProto>,
}

#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    pub op: Cow<'static, str>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub attributes: Vec<Attribute>,
    /// If so, its operator may be one that we do not know.
    pub is_from_file: bool,
    pub rest: Option<Box<NodeProto>>,
}

#[derive(Clone)]
pub struct Attribute {
    pub name: Cow<'static, str>,
    pub value: Attr,
    /// The message that it was read from, less the tensor or graphs that `value` has taken over.
    pub rest: Option<Box<AttributeProto>>,
}

#[derive(Clone)]
pub enum Attr {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    Tensor(Box<Tensor>),
    Graph(Box<Body>),
    Graphs(Vec<Body>),
    /// A kind that no pass looks into.
    Other,
}

impl Node {
    /// The operator if it is of the standard domain, else the empty string.
    pub fn standard_op(&self) -> &str {
        if self.rest.as_ref().is_none_or(|rest| matches!(rest.domain(), "" | "ai.onnx")) { &self.op } else { "" }
    }

    pub fn input(&self, index: usize) -> ValueId {
        self.inputs.get(index).copied().unwrap_or(ValueId::ABSENT)
    }

    pub fn output(&self, index: usize) -> ValueId {
        self.outputs.get(index).copied().unwrap_or(ValueId::ABSENT)
    }

    pub fn attr(&self, name: &str) -> Option<&Attr> {
        self.attributes.iter().find(|attribute| attribute.name == name).map(|attribute| &attribute.value)
    }

    pub fn set(&mut self, name: &'static str, value: Attr) {
        self.unset(name);
        self.attributes.push(Attribute { name: name.into(), value, rest: None });
    }

    pub fn unset(&mut self, name: &str) {
        self.attributes.retain(|attribute| attribute.name != name);
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        if let Attr::Int(value) = self.attr(name)? { Some(*value) } else { None }
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        if let Attr::Float(value) = self.attr(name)? { Some(*value) } else { None }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Attr::Text(value) = self.attr(name)? { Some(value) } else { None }
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        if let Attr::Ints(values) = self.attr(name)? { Some(values) } else { None }
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &Body> {
        self.attributes.iter().flat_map(|attribute| match &attribute.value {
            Attr::Graph(body) => std::slice::from_ref(&**body),
            Attr::Graphs(bodies) => bodies,
            _ => &[],
        })
    }

    pub fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Body> {
        self.attributes.iter_mut().flat_map(|attribute| match &mut attribute.value {
            Attr::Graph(body) => std::slice::from_mut(&mut **body),
            Attr::Graphs(bodies) => bodies,
            _ => &mut [],
        })
    }

    /// Visits its inputs, and whatever its subgraphs read.
    pub fn for_each_read(&self, visit: &mut impl FnMut(ValueId)) {
        self.inputs.iter().filter(|&&id| id != ValueId::ABSENT).for_each(|&id| visit(id));
        self.subgraphs().for_each(|body| body.for_each_read(visit));
    }
}

impl Body {
    /// Visits every use of a value, at any depth. Being an output is a use.
    pub fn for_each_read(&self, visit: &mut impl FnMut(ValueId)) {
        self.nodes.iter().for_each(|node| node.for_each_read(visit));
        self.outputs.iter().for_each(|&id| visit(id));
    }

    /// The values that this body itself brings in. An initializer that is also an input comes twice.
    pub fn defined(&self) -> impl Iterator<Item = ValueId> {
        let computed = self.nodes.iter().flat_map(|node| &node.outputs).filter(|&&id| id != ValueId::ABSENT);
        self.inputs.iter().chain(&self.initializers).chain(&self.sparse).chain(computed).copied()
    }

    /// Visits this body, then those below it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Body)) {
        visit(self);
        self.nodes.iter().flat_map(Node::subgraphs).for_each(|body| body.walk(visit));
    }

    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Body)) {
        visit(self);
        self.nodes.iter_mut().flat_map(Node::subgraphs_mut).for_each(|body| body.walk_mut(visit));
    }

    /// [`Self::walk_mut`], up to the first failure.
    pub fn try_walk_mut(&mut self, visit: &mut impl FnMut(&mut Body) -> Result<()>) -> Result<()> {
        visit(self)?;
        self.nodes.iter_mut().flat_map(Node::subgraphs_mut).try_for_each(|body| body.try_walk_mut(visit))
    }

    /// Nodes at any depth.
    pub fn node_count(&self) -> usize {
        let mut count = 0;
        self.walk(&mut |body| count += body.nodes.len());
        count
    }

    /// Replaces every value, at any depth, wherever it is read or defined.
    pub fn rename(&mut self, new: &impl Fn(ValueId) -> ValueId) {
        self.walk_mut(&mut |body| {
            let in_nodes = body.nodes.iter_mut().flat_map(|node| node.inputs.iter_mut().chain(&mut node.outputs));
            let listed = body.inputs.iter_mut().chain(&mut body.outputs).chain(&mut body.initializers);
            in_nodes.chain(listed).chain(&mut body.sparse).for_each(|id| *id = new(*id));
        });
    }
}
