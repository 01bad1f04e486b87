//! One graph or subgraph while a pass changes it. Every look-up reflects the edits made so far.
//!
//! A node keeps its index until the pass is done. New nodes get the next free ones, wherever they are put.

use rustc_hash::FxHashMap;

use super::links::{Links, Read};
use crate::graph::{Attr, Body, Builder, Node, ValueId, Var};
use crate::words::printable;

/// Why a pass leaves a near match alone.
pub type Skip = &'static str;

/// What one run of a pass has done, over all bodies.
#[derive(Default)]
pub struct Outcome {
    pub changes: usize,
    /// The near matches, as lines for the log.
    pub skips: Vec<String>,
}

pub struct Edit<'a> {
    pub g: &'a Builder,
    /// Whether we built the graph, and so may know shapes that its operators' rules cannot tell.
    pub is_converted: bool,
    body: &'a mut Body,
    links: &'a mut Links,
    outcome: &'a mut Outcome,
    /// For each node, the one that stands before it.
    previous: Vec<Option<usize>>,
    last: Option<usize>,
    is_removed: Vec<bool>,
    /// What subgraphs must read in place of a value. They are brought up to date once, when the edit ends.
    successors: FxHashMap<ValueId, ValueId>,
}

impl<'a> Edit<'a> {
    pub fn new(
        g: &'a Builder,
        is_converted: bool,
        body: &'a mut Body,
        links: &'a mut Links,
        outcome: &'a mut Outcome,
    ) -> Self {
        links.begin_body();
        for (index, node) in body.nodes.iter().enumerate() {
            link(links, index, node);
        }
        for &id in &body.outputs {
            links.get_mut(id).is_output = true;
        }
        let count = body.nodes.len();
        Self {
            g,
            is_converted,
            body,
            links,
            outcome,
            previous: (0..count).map(|index| index.checked_sub(1)).collect(),
            last: count.checked_sub(1),
            is_removed: vec![false; count],
            successors: FxHashMap::default(),
        }
    }

    /// The indices of all nodes. Before any is inserted, they are in topological order.
    pub fn nodes(&self) -> Vec<usize> {
        (0..self.body.nodes.len()).filter(|&index| !self.is_removed[index]).collect()
    }

    /// The indices of the nodes with one of these standard operators.
    pub fn find(&self, ops: &[&str]) -> Vec<usize> {
        let mut found = self.nodes();
        found.retain(|&index| ops.contains(&self.node(index).standard_op()));
        found
    }

    pub fn node(&self, index: usize) -> &Node {
        &self.body.nodes[index]
    }

    pub fn is_removed(&self, index: usize) -> bool {
        self.is_removed[index]
    }

    /// The node of this body that computes a value.
    pub fn producer(&self, id: ValueId) -> Option<&Node> {
        self.links.get(id).producer.map(|index| self.node(index))
    }

    pub fn producer_if(&self, id: ValueId, op: &str) -> Option<&Node> {
        self.producer(id).filter(|node| node.standard_op() == op)
    }

    pub fn is_output(&self, id: ValueId) -> bool {
        self.links.get(id).is_output
    }

    pub fn is_unread(&self, id: ValueId) -> bool {
        self.links.get(id).read_count == 0 && !self.is_output(id)
    }

    /// Where this body's nodes, and their subgraphs, read a value. A read may come twice.
    fn reads(&self, id: ValueId) -> impl Iterator<Item = Read> {
        let lasts = move |read: &Read| {
            !self.is_removed[read.node] && read.input.is_none_or(|input| self.node(read.node).input(input) == id)
        };
        self.links.get(id).reads.iter().copied().filter(lasts)
    }

    /// The index of the one node that reads a value, once, if nothing else in this body does.
    pub fn only_reader(&self, id: ValueId) -> Option<usize> {
        if self.links.get(id).read_count != 1 || self.is_output(id) {
            return None;
        }
        self.reads(id).next().map(|read| read.node)
    }

    /// Names what the builder makes next after a node.
    pub fn name_after(&self, index: usize, suffix: &str) {
        self.g.set_scope(&format!("{}{suffix}", self.label(index)));
    }

    /// The node's name, or else that of an output.
    fn label(&self, index: usize) -> String {
        let node = self.node(index);
        if !node.name.is_empty() {
            return node.name.clone();
        }
        let values = self.g.values();
        let output = node.outputs.iter().map(|&id| &values[id].name).find(|name| !name.is_empty());
        output.cloned().unwrap_or_default()
    }

    /// Counts one place that the pass has changed. Passes run again until none does.
    pub fn count_change(&mut self) {
        self.outcome.changes += 1;
    }

    /// Whether this run of the pass has changed anything, here or in a body that it saw before.
    pub fn has_changed(&self) -> bool {
        self.outcome.changes > 0
    }

    pub fn skip(&mut self, index: usize, reason: Skip) {
        if log::log_enabled!(log::Level::Debug) {
            let line = format!("passed over {} \"{}\": {reason}", self.node(index).op, self.label(index));
            self.outcome.skips.push(printable(&line).into_owned());
        }
    }

    /// Makes a node read `value`, which may come from nodes that the builder has just made.
    pub fn redirect(&mut self, index: usize, input: usize, value: Var) {
        self.insert_before(index, self.g.take_nodes());
        self.set_input(index, input, value.id);
    }

    fn set_input(&mut self, index: usize, input: usize, id: ValueId) {
        let inputs = &mut self.body.nodes[index].inputs;
        inputs.resize(inputs.len().max(input + 1), ValueId::ABSENT);
        self.links.end_read(std::mem::replace(&mut inputs[input], id));
        self.links.begin_read(id, Read { node: index, input: Some(input) });
    }

    /// Makes every reader of `old` read `new`, which is computed before them all. The body's outputs stay.
    pub fn redirect_readers(&mut self, old: ValueId, new: ValueId) {
        for read in self.reads(old).collect::<Vec<_>>() {
            match read.input {
                Some(input) => self.set_input(read.node, input, new),
                None => {
                    self.links.end_read(old);
                    self.links.begin_read(new, read);
                    self.successors.insert(old, new);
                }
            }
        }
        self.links.get_mut(old).reads.clear();
    }

    /// Makes the node that computes `old` compute `new` instead, whose own producer has been removed.
    pub fn hand_over(&mut self, old: ValueId, new: ValueId) {
        let Some(index) = self.links.get_mut(old).producer.take() else { return };
        for output in self.body.nodes[index].outputs.iter_mut().filter(|output| **output == old) {
            *output = new;
        }
        self.links.get_mut(new).producer = Some(index);
        self.redirect_readers(old, new);
    }

    pub fn set_attribute(&mut self, index: usize, name: &'static str, value: Attr) {
        self.body.nodes[index].set(name, value);
    }

    /// Gives a node another operator, and no attributes.
    pub fn set_operator(&mut self, index: usize, op: &'static str) {
        let node = &mut self.body.nodes[index];
        node.op = op.into();
        node.attributes.clear();
    }

    /// Puts the nodes that the builder has just made in a node's place. Each of `outputs` pairs one of its outputs
    /// with the value, computed by those nodes, that takes over.
    pub fn replace(&mut self, index: usize, outputs: &[(ValueId, Var)]) {
        self.insert_before(index, self.g.take_nodes());
        self.remove(index);
        for &(old, new) in outputs {
            self.hand_over(new.id, old);
        }
    }

    /// Removes a node whose one output has become a constant.
    pub fn replace_with_initializer(&mut self, index: usize) {
        self.body.initializers.push(self.node(index).output(0));
        self.remove(index);
    }

    fn insert_before(&mut self, anchor: usize, nodes: Vec<Node>) {
        for node in nodes {
            let index = self.body.nodes.len();
            link(self.links, index, &node);
            self.body.nodes.push(node);
            self.is_removed.push(false);
            let before = self.previous[anchor].replace(index);
            self.previous.push(before);
        }
    }

    pub fn remove(&mut self, index: usize) {
        self.is_removed[index] = true;
        let node = &self.body.nodes[index];
        for &id in &node.inputs {
            self.links.end_read(id);
        }
        for inner in node.subgraphs() {
            inner.for_each_read(&mut |id| self.links.end_read(latest(&self.successors, id)));
        }
        for &id in &node.outputs {
            self.links.get_mut(id).producer = None;
        }
    }

    /// Puts the nodes in their order, without the removed ones.
    pub fn finish(self) {
        if !self.has_changed() {
            return;
        }
        let backwards = std::iter::successors(self.last, |&index| self.previous[index]);
        let kept = backwards.filter(|&index| !self.is_removed[index]);
        let mut nodes: Vec<Node> = kept.map(|index| std::mem::take(&mut self.body.nodes[index])).collect();
        nodes.reverse();
        if !self.successors.is_empty() {
            for inner in nodes.iter_mut().flat_map(Node::subgraphs_mut) {
                inner.rename(&|id| latest(&self.successors, id));
            }
        }
        self.body.nodes = nodes;
    }
}

fn link(links: &mut Links, index: usize, node: &Node) {
    for &id in &node.outputs {
        links.get_mut(id).producer = Some(index);
    }
    for (input, &id) in node.inputs.iter().enumerate() {
        links.begin_read(id, Read { node: index, input: Some(input) });
    }
    for inner in node.subgraphs() {
        inner.for_each_read(&mut |id| links.begin_read(id, Read { node: index, input: None }));
    }
}

fn latest(successors: &FxHashMap<ValueId, ValueId>, mut id: ValueId) -> ValueId {
    while let Some(&next) = successors.get(&id) {
        id = next;
    }
    id
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{DType, Values};

    #[test]
    fn look_ups_follow_every_edit() {
        let g = Builder::new(Values::default(), 13);
        let x = g.input("x", DType::FLOAT, vec![2.into()]);
        let relu = x.apply("Relu");
        let negated = relu.apply("Neg");
        let sum = negated + relu;
        let mut body = Body { nodes: g.take_nodes(), outputs: vec![sum.id], ..Body::default() };
        let mut links = Links::default();
        let mut outcome = Outcome::default();
        let mut edit = Edit::new(&g, true, &mut body, &mut links, &mut outcome);
        assert_eq!(edit.only_reader(relu.id), None);

        let exp = x.apply("Exp");
        edit.redirect(2, 1, exp);
        assert_eq!(edit.only_reader(relu.id), Some(1));
        assert_eq!(edit.only_reader(exp.id), Some(2));
        assert_eq!(edit.only_reader(x.id), None);
        assert!(edit.producer_if(exp.id, "Exp").is_some());

        edit.remove(1);
        edit.redirect_readers(negated.id, relu.id);
        assert!(edit.producer(negated.id).is_none() && edit.is_unread(negated.id));
        assert_eq!(edit.only_reader(relu.id), Some(2));

        edit.count_change();
        edit.finish();
        assert_eq!(body.nodes.iter().map(|node| &*node.op).collect::<Vec<_>>(), ["Relu", "Exp", "Add"]);
    }
}
