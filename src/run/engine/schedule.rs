//! Puts the nodes that the outputs need into steps, and finds when each tensor can be let go.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::cache::Constant;
use super::fusion::{Fused, Fuser};
use crate::Result;
use crate::graph::{Graph, Node, ValueId};

pub struct Step {
    /// By their indices. Several are a chain that `fused` does at once, or that runs one by one if it cannot.
    pub nodes: Vec<usize>,
    pub fused: Option<Fused>,
    /// The values that no later step reads.
    pub last_uses: Vec<ValueId>,
}

/// The values that a node takes from outside itself, its subgraphs included, each once.
pub fn operands(node: &Node) -> Vec<ValueId> {
    let mut known = FxHashSet::default();
    for subgraph in node.subgraphs() {
        subgraph.walk(&mut |body| known.extend(body.defined()));
    }
    let mut operands = Vec::new();
    node.for_each_read(&mut |id| {
        if known.insert(id) {
            operands.push(id);
        }
    });
    operands
}

pub fn schedule(graph: &Graph, constants: &[Option<Arc<Constant>>]) -> Result<Vec<Step>> {
    let needed = needed_nodes(graph);
    let mut fuser = Fuser::new(graph, constants, &needed);
    let mut steps = Vec::new();
    for &index in &needed {
        if !fuser.is_taken(index) {
            let (nodes, fused) = fuser.chain_from(index)?;
            steps.push(Step { nodes, fused, last_uses: Vec::new() });
        }
    }
    // A chain runs where its last node stood, since only there is all that it reads sure to be ready.
    steps.sort_by_key(|step| step.nodes.last().copied());

    let mut is_used_later = marked_outputs(graph);
    for step in steps.iter_mut().rev() {
        let mut note_use = |id: ValueId| {
            if !std::mem::replace(&mut is_used_later[id.index()], true) {
                step.last_uses.push(id);
            }
        };
        for node in step.nodes.iter().map(|&index| &graph.body.nodes[index]) {
            node.for_each_read(&mut note_use);
            node.outputs.iter().copied().for_each(&mut note_use);
        }
    }
    Ok(steps)
}

/// For each value, whether it is an output of the graph.
fn marked_outputs(graph: &Graph) -> Vec<bool> {
    let mut marks = vec![false; graph.values.len()];
    graph.body.outputs.iter().for_each(|id| marks[id.index()] = true);
    marks
}

/// The indices of the nodes that the outputs depend on, in order. A Constant node's tensor is known without it.
fn needed_nodes(graph: &Graph) -> Vec<usize> {
    let mut is_read = marked_outputs(graph);
    let mut needed = Vec::new();
    for (index, node) in graph.body.nodes.iter().enumerate().rev() {
        if node.outputs.iter().any(|&id| is_read[id.index()] && graph.values[id].tensor.is_none()) {
            node.for_each_read(&mut |id| is_read[id.index()] = true);
            needed.push(index);
        }
    }
    needed.reverse();
    needed
}
