//! The checker that every model passes before it is written.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::graph::infer::{Site, argument_is_input, operator};
use crate::graph::{Body, DType, Graph, Node, ValueId, Values};
use crate::words::list;

/// Checks that names are unique and that nodes stand in topological order. Of the nodes that we made, it also
/// checks that the operator exists in that form in the opset, and that types and shapes follow from the inputs.
pub fn check(graph: &Graph) -> Result<()> {
    let mut checker = Checker { graph, is_visible: vec![false; graph.values.len()], node_names: FxHashSet::default() };
    checker.body(&graph.body).map_err(|error| {
        error.context("the model fails its final check").remedy("this is a fault in caffe2onnx; please report it")
    })
}

struct Checker<'a> {
    graph: &'a Graph,
    is_visible: Vec<bool>,
    node_names: FxHashSet<&'a str>,
}

impl<'a> Checker<'a> {
    fn body(&mut self, body: &'a Body) -> Result<()> {
        let values = &self.graph.values;
        let mut names = FxHashMap::default();
        for id in body.defined() {
            let name = &*values[id].name;
            let is_unique = !name.is_empty() && *names.entry(name).or_insert(id) == id;
            ensure!(is_unique, "two tensors are named \"{name}\"");
        }
        body.inputs
            .iter()
            .chain(&body.initializers)
            .chain(&body.sparse)
            .for_each(|id| self.is_visible[id.index()] = true);
        for node in &body.nodes {
            self.node(node).map_err(|error| error.context(format_args!("node \"{}\"", node.name)))?;
        }
        body.outputs.iter().try_for_each(|&id| self.require_visible(id))?;
        body.defined().for_each(|id| self.is_visible[id.index()] = false);
        Ok(())
    }

    fn require_visible(&self, id: ValueId) -> Result<()> {
        let is_visible = id == ValueId::ABSENT || self.is_visible[id.index()];
        ensure!(is_visible, "\"{}\" is read before it is computed", self.graph.values[id].name);
        Ok(())
    }

    fn node(&mut self, node: &'a Node) -> Result<()> {
        node.inputs.iter().try_for_each(|&id| self.require_visible(id))?;
        node.subgraphs().try_for_each(|body| self.body(body))?;
        for &id in node.outputs.iter().filter(|&&id| id != ValueId::ABSENT) {
            let was_visible = std::mem::replace(&mut self.is_visible[id.index()], true);
            ensure!(!was_visible, "\"{}\" is computed twice", self.graph.values[id].name);
        }
        if node.is_from_file {
            return Ok(());
        }
        ensure!(self.node_names.insert(&node.name), "another node has that name");
        let Graph { values, opset, .. } = self.graph;
        let exists = operator(&node.op).is_some_and(|operator| operator.since <= *opset);
        let has_its_form = argument_is_input(&node.op, *opset)
            .is_none_or(|(name, is_input)| if is_input { node.attr(name).is_none() } else { node.inputs.len() == 1 });
        ensure!(exists && has_its_form, "opset {opset} has no such {}", node.op);

        let facts = Site { node, values, opset: *opset }.infer()?;
        for (&id, (dtype, shape)) in node.outputs.iter().zip(facts) {
            let value = &values[id];
            let is_described = value.dtype != DType::UNKNOWN && value.shape.is_some();
            ensure!(is_described || !self.graph.is_converted, "its output has no type or shape");
            let is_either_unknown = [dtype, value.dtype].contains(&DType::UNKNOWN);
            ensure!(is_either_unknown || dtype == value.dtype, "it gives {dtype}, not {}", value.dtype);
            if let (Some(shape), Some(declared)) = (&shape, &value.shape) {
                let agrees =
                    shape.len() == declared.len() && !shape.iter().zip(declared).any(|(a, b)| a.differs_from(b));
                ensure!(agrees, "it gives {}, not {}", list(shape), list(declared));
            }
        }
        Ok(())
    }
}

/// Puts the nodes in topological order, which leaves sorted ones as they are. Fails on a cycle.
pub(super) fn sort_nodes(body: &mut Body, values: &Values) -> Result<()> {
    let outputs =
        body.nodes.iter().enumerate().flat_map(|(index, node)| node.outputs.iter().map(move |&id| (id, index)));
    let producers: FxHashMap<ValueId, usize> = outputs.collect();
    let mut is_sorted = true;
    for (index, node) in body.nodes.iter().enumerate() {
        node.for_each_read(&mut |id| is_sorted &= producers.get(&id).is_none_or(|&producer| producer < index));
    }
    if is_sorted {
        return Ok(());
    }

    let (mut waiting, mut readers) = (vec![0; body.nodes.len()], vec![Vec::new(); body.nodes.len()]);
    for (index, node) in body.nodes.iter().enumerate() {
        node.for_each_read(&mut |id| {
            if let Some(&producer) = producers.get(&id) {
                waiting[index] += 1;
                readers[producer].push(index);
            }
        });
    }
    let mut ready: BinaryHeap<_> = (0..waiting.len()).filter(|&index| waiting[index] == 0).map(Reverse).collect();
    let mut unplaced: Vec<_> = std::mem::take(&mut body.nodes).into_iter().map(Some).collect();
    while let Some(Reverse(index)) = ready.pop() {
        body.nodes.extend(unplaced[index].take());
        for &reader in &readers[index] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(Reverse(reader)));
        }
    }
    match unplaced.into_iter().flatten().next() {
        Some(node) => bail!("the graph has a cycle, on which \"{}\" depends", values[node.output(0)].name),
        None => Ok(()),
    }
}
