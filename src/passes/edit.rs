//! One graph or subgraph while a pass changes it. Nodes keep their indices until the pass is done.

use rustc_hash::FxHashMap;

use crate::graph::{Body, Builder, Node, ValueId, Var};
use crate::words::printable;

/// Why a pass leaves a near match alone.
pub type Skip = &'static str;

/// How a value stood in its body when the pass began.
#[derive(Clone, Copy, Default)]
struct Link {
    /// The number of the body that this was last noted for.
    body: u32,
    producer: Option<u32>,
    reads: u32,
    last_reader: u32,
    is_output: bool,
}

/// One table for all bodies, so that a small subgraph costs little in a large model.
pub struct Links {
    links: Vec<Link>,
    body: u32,
    /// Values that have lost a reader.
    is_released: Vec<bool>,
}

impl Links {
    pub fn new(values: usize) -> Self {
        Self { links: vec![Link::default(); values], body: 0, is_released: vec![false; values] }
    }

    /// Whether the pass has made or released a value, which then goes if nothing reads it.
    pub fn may_go(&self, id: ValueId) -> bool {
        self.is_released.get(id.index()).copied().unwrap_or(true)
    }

    fn release(&mut self, id: ValueId) {
        self.is_released.get_mut(id.index()).into_iter().for_each(|is_released| *is_released = true);
    }

    fn get(&self, id: ValueId) -> Link {
        self.links
            .get(id.index())
            .filter(|link| link.body == self.body && id != ValueId::ABSENT)
            .copied()
            .unwrap_or_default()
    }

    fn note(&mut self, id: ValueId, change: impl FnOnce(&mut Link)) {
        let mut link = Link { body: self.body, ..self.get(id) };
        change(&mut link);
        self.links.resize(self.links.len().max(id.index() + 1), Link::default());
        self.links[id.index()] = link;
    }
}

pub struct Edit<'a> {
    pub g: &'a Builder,
    pub body: &'a mut Body,
    pub changes: usize,
    pass: &'static str,
    links: &'a mut Links,
    /// New nodes, by the index of the node that they go before.
    inserted: FxHashMap<usize, Vec<Node>>,
    is_removed: Vec<bool>,
}

impl<'a> Edit<'a> {
    pub fn new(pass: &'static str, g: &'a Builder, body: &'a mut Body, links: &'a mut Links) -> Self {
        links.body += 1;
        for (index, node) in (0..).zip(&body.nodes) {
            node.outputs.iter().for_each(|&id| links.note(id, |link| link.producer = Some(index)));
            node.for_each_read(&mut |id| {
                links.note(id, |link| (link.reads, link.last_reader) = (link.reads + 1, index))
            });
        }
        body.outputs.iter().for_each(|&id| links.note(id, |link| link.is_output = true));
        Self {
            g,
            changes: 0,
            pass,
            links,
            inserted: FxHashMap::default(),
            is_removed: vec![false; body.nodes.len()],
            body,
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
        self.links.get(id).producer.map(|index| self.node(index as usize))
    }

    pub fn producer_if(&self, id: ValueId, op: &str) -> Option<&Node> {
        self.producer(id).filter(|node| node.standard_op() == op)
    }

    pub fn is_output(&self, id: ValueId) -> bool {
        self.links.get(id).is_output
    }

    pub fn is_unread(&self, id: ValueId) -> bool {
        self.links.get(id).reads == 0 && !self.is_output(id)
    }

    /// The index of the one node that reads a value, once, if nothing else does.
    pub fn only_reader(&self, id: ValueId) -> Option<usize> {
        Some(self.links.get(id)).filter(|link| link.reads == 1 && !link.is_output).map(|link| link.last_reader as usize)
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
        self.links.release(std::mem::replace(&mut inputs[input], value.id));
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
        self.body.nodes[index].for_each_read(&mut |id| self.links.release(id));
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
