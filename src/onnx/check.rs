//! The checker that every model passes before it is written.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::graph::infer::{Site, argument_is_input, operator};
use crate::graph::{Body, DType, Graph, Node, ValueId, Values};
use crate::words::list;

/// Checks that no name is used twice in a body and those around it, and that nodes stand in topological order. Of the nodes that we made, it also
/// checks that the operator exists in that form in the opset, and that types and shapes follow from the inputs.
pub fn check(graph: &Graph) -> Result<()> {
    let mut checker = Checker {
        graph,
        is_visible: vec![false; graph.values.len()],
        value_names: FxHashMap::default(),
        node_names: FxHashSet::default(),
    };
    checker.body(&graph.body).map_err(|error| {
        error.context("the model fails its final check").remedy("this is a fault in caffe2onnx; please report it")
    })
}

struct Checker<'a> {
    graph: &'a Graph,
    is_visible: Vec<bool>,
    /// Those of the body that is being checked, and of the bodies around it.
    value_names: FxHashMap<&'a str, ValueId>,
    node_names: FxHashSet<&'a str>,
}

impl<'a> Checker<'a> {
    fn body(&mut self, body: &'a Body) -> Result<()> {
        let values = &self.graph.values;
        for id in body.defined() {
            let name = &*values[id].name;
            let is_unique = !name.is_empty() && *self.value_names.entry(name).or_insert(id) == id;
            ensure!(is_unique, "two tensors are named \"{name}\"");
        }
        for id in body.inputs.iter().chain(&body.initializers).chain(&body.sparse) {
            self.is_visible[id.index()] = true;
        }
        for node in &body.nodes {
            self.node(node).map_err(|error| error.context(format_args!("node \"{}\"", node.name)))?;
        }
        body.outputs.iter().try_for_each(|&id| self.require_visible(id))?;
        for id in body.defined() {
            self.is_visible[id.index()] = false;
            self.value_names.remove(&*values[id].name);
        }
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
        let site = Site { node, values: &self.graph.values, opset: self.graph.opset };
        ensure!(has_its_form(site), "opset {} has no such {}", site.opset, node.op);
        for (&id, (dtype, shape)) in node.outputs.iter().zip(site.infer()?) {
            let value = &site.values[id];
            let is_described = value.dtype != DType::UNKNOWN && value.shape.is_some();
            ensure!(is_described || !self.graph.is_converted, "its output has no type or shape");
            let is_either_unknown = [dtype, value.dtype].contains(&DType::UNKNOWN);
            ensure!(is_either_unknown || dtype == value.dtype, "it gives {dtype}, not {}", value.dtype);
            if let (Some(shape), Some(declared)) = (&shape, &value.shape) {
                let differs = shape.iter().zip(declared).any(|(a, b)| a.differs_from(b));
                ensure!(shape.len() == declared.len() && !differs, "it gives {}, not {}", list(shape), list(declared));
            }
        }
        Ok(())
    }
}

/// Whether the opset has the operator, with its list argument where the node has it.
fn has_its_form(Site { node, opset, .. }: Site) -> bool {
    if operator(&node.op).is_none_or(|operator| operator.since > opset) {
        return false;
    }
    match argument_is_input(&node.op, opset) {
        Some((name, true)) => node.attr(name).is_none(),
        Some((_, false)) => node.inputs.len() == 1,
        None => true,
    }
}

/// Puts the nodes in topological order, which leaves sorted ones as they are. Fails on a cycle.
pub(super) fn sort_nodes(body: &mut Body, values: &Values) -> Result<()> {
    let mut producers = FxHashMap::<ValueId, usize>::default();
    for (index, node) in body.nodes.iter().enumerate() {
        producers.extend(node.outputs.iter().map(|&id| (id, index)));
    }
    let mut is_sorted = true;
    for (index, node) in body.nodes.iter().enumerate() {
        node.for_each_read(&mut |id| is_sorted &= producers.get(&id).is_none_or(|&producer| producer < index));
    }
    if is_sorted {
        return Ok(());
    }

    // For each node, how many of its reads are still to be computed, and which nodes read from it.
    let mut waiting = vec![0; body.nodes.len()];
    let mut readers = vec![Vec::new(); body.nodes.len()];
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
            if waiting[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    match unplaced.into_iter().flatten().next() {
        Some(node) => bail!("the graph has a cycle, on which \"{}\" depends", values[node.output(0)].name),
        None => Ok(()),
    }
}
