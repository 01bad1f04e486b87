//! Removes what nothing reads.

use crate::graph::{Body, Graph, ValueId, Values};

/// Removes every node and initializer that no output depends on, and counts them.
pub fn drop_dead_nodes(graph: &mut Graph) -> usize {
    sweep(graph, |_| true)
}

/// Removes the unread ones among the values that `may_go`, and then whatever only they read.
pub(super) fn sweep(graph: &mut Graph, may_go: impl Fn(ValueId) -> bool) -> usize {
    let count = graph.values.len();
    let mut sweeper =
        Sweeper { values: &graph.values, reads: vec![0; count], lost_reader: vec![false; count], may_go, removed: 0 };
    graph.body.for_each_read(&mut |id| sweeper.reads[id.index()] += 1);
    sweeper.body(&mut graph.body);
    sweeper.removed
}

struct Sweeper<'a, F> {
    values: &'a Values,
    reads: Vec<u32>,
    lost_reader: Vec<bool>,
    may_go: F,
    removed: usize,
}

impl<F: Fn(ValueId) -> bool> Sweeper<'_, F> {
    fn are_dead(&self, ids: &[ValueId]) -> bool {
        ids.iter().all(|id| self.reads[id.index()] == 0)
            && ids.iter().any(|&id| id != ValueId::ABSENT && (self.lost_reader[id.index()] || (self.may_go)(id)))
    }

    fn body(&mut self, body: &mut Body) {
        let mut is_dead = vec![false; body.nodes.len()];
        for (node, is_dead) in body.nodes.iter_mut().zip(&mut is_dead).rev() {
            *is_dead = self.are_dead(&node.outputs);
            if *is_dead {
                self.removed += 1;
                node.for_each_read(&mut |id| {
                    self.reads[id.index()] -= 1;
                    self.lost_reader[id.index()] = true;
                });
            } else {
                node.subgraphs_mut().for_each(|inner| self.body(inner));
            }
        }
        let mut is_dead = is_dead.into_iter();
        body.nodes.retain(|_| is_dead.next() == Some(false));
        // Annotations refer to initializers by name.
        if body.rest.quantization_annotation.is_empty() {
            let before = body.initializers.len();
            body.initializers.retain(|&id| self.values[id].is_overridable || !self.are_dead(&[id]));
            self.removed += before - body.initializers.len();
        }
    }
}
