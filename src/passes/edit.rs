//! One graph or subgraph while a pass changes it. Nodes keep their indices until the pass is done.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Body, Builder, Node, ValueId, Var};
use crate::words::printable;

/// Why a pass leaves a near match alone.
pub type Skip = &'static str;

pub struct Edit<'a> {
    pub g: &'a Builder,
    pub body: &'a mut Body,
    pub changes: usize,
    pass: &'static str,
    producers: FxHashMap<ValueId, usize>,
    /// How often each value was read when the pass began, and the last node that read it.
    readers: FxHashMap<ValueId, (usize, usize)>,
    outputs: FxHashSet<ValueId>,
    /// New nodes, by the index of the node that they go before.
    inserted: FxHashMap<usize, Vec<Node>>,
    is_removed: Vec<bool>,
    /// Values that have lost a reader, and go if it was their last.
    released: &'a mut FxHashSet<ValueId>,
}

impl<'a> Edit<'a> {
    pub fn new(pass: &'static str, g: &'a Builder, body: &'a mut Body, released: &'a mut FxHashSet<ValueId>) -> Self {
        let (mut producers, mut readers) = (FxHashMap::default(), FxHashMap::<_, (usize, usize)>::default());
        producers.reserve(body.nodes.len());
        readers.reserve(2 * body.nodes.len());
        for (index, node) in body.nodes.iter().enumerate() {
            producers.extend(node.outputs.iter().filter(|&&id| id != ValueId::ABSENT).map(|&id| (id, index)));
            node.for_each_read(&mut |id| {
                let entry = readers.entry(id).or_default();
                *entry = (entry.0 + 1, index);
            });
        }
        let (outputs, is_removed) = (body.outputs.iter().copied().collect(), vec![false; body.nodes.len()]);
        Self {
            g,
            body,
            changes: 0,
            pass,
            producers,
            readers,
            outputs,
            inserted: FxHashMap::default(),
            is_removed,
            released,
        }
    }

    /// The indices of the nodes with one of these standard operators.
    pub fn find(&self, ops: &[&str]) -> Vec<usize> {
        (0..self.body.nodes.len()).filter(|&index| ops.contains(&self.node(index).standard_op())).collect()
    }

    pub fn node(&self, index: usize) -> &Node {
        &self.body.nodes[index]
    }

    /// The node of this body that computes a value.
    pub fn producer(&self, id: ValueId) -> Option<&Node> {
        self.producers.get(&id).map(|&index| self.node(index))
    }

    pub fn producer_if(&self, id: ValueId, op: &str) -> Option<&Node> {
        self.producer(id).filter(|node| node.standard_op() == op)
    }

    pub fn is_output(&self, id: ValueId) -> bool {
        self.outputs.contains(&id)
    }

    pub fn is_unread(&self, id: ValueId) -> bool {
        !self.readers.contains_key(&id) && !self.is_output(id)
    }

    /// The index of the one node that reads a value, once, if nothing else does.
    pub fn only_reader(&self, id: ValueId) -> Option<usize> {
        self.readers.get(&id).filter(|(count, _)| *count == 1 && !self.is_output(id)).map(|(_, index)| *index)
    }

    /// Names what the builder makes next after a node.
    pub fn name_after(&self, index: usize, suffix: &str) {
        self.g.set_scope(&format!("{}{suffix}", self.label(index)));
    }

    fn label(&self, index: usize) -> String {
        let node = self.node(index);
        let output = || node.outputs.iter().map(|&id| self.g.values()[id].name.clone()).find(|name| !name.is_empty());
        Some(node.name.clone()).filter(|name| !name.is_empty()).or_else(output).unwrap_or_default()
    }

    pub fn skip(&self, index: usize, reason: Skip) {
        log::debug!(
            "{}: passed over {} \"{}\": {reason}",
            self.pass,
            self.node(index).op,
            printable(&self.label(index))
        );
    }

    /// Makes a node read `value`, which may come from nodes that the builder has just made.
    pub fn redirect(&mut self, index: usize, input: usize, value: Var) {
        self.insert_built(index, self.g.take_nodes());
        let inputs = &mut self.body.nodes[index].inputs;
        inputs.resize(inputs.len().max(input + 1), ValueId::ABSENT);
        self.released.insert(std::mem::replace(&mut inputs[input], value.id));
    }

    /// Puts the nodes that the builder has just made in a node's place. Each of `outputs` pairs one of its outputs
    /// with the new value that takes over.
    pub fn replace(&mut self, index: usize, outputs: &[(ValueId, Var)]) {
        let mut built = Body { nodes: self.g.take_nodes(), ..Body::default() };
        built.rename(&|id| outputs.iter().find(|(_, new)| new.id == id).map_or(id, |(old, _)| *old));
        self.insert_built(index, built.nodes);
        self.remove(index);
    }

    fn insert_built(&mut self, index: usize, nodes: Vec<Node>) {
        if !nodes.is_empty() {
            self.inserted.entry(index).or_default().extend(nodes);
        }
    }

    pub fn remove(&mut self, index: usize) {
        self.is_removed[index] = true;
        self.body.nodes[index].for_each_read(&mut |id| _ = self.released.insert(id));
    }

    pub fn is_removed(&self, index: usize) -> bool {
        self.is_removed[index]
    }

    /// Applies the insertions and removals, and gives the number of changes.
    pub fn finish(mut self) -> usize {
        if self.changes > 0 {
            for (index, node) in std::mem::take(&mut self.body.nodes).into_iter().enumerate() {
                self.body.nodes.extend(self.inserted.remove(&index).unwrap_or_default());
                self.body.nodes.extend((!self.is_removed[index]).then_some(node));
            }
        }
        self.changes
    }
}
