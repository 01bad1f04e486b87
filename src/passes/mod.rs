//! Graph rewrites, for converted models and for any ONNX file. A pass fires only where it has proved its precondition.

mod edit;
mod fold_batch_norm;
mod fold_constants;
mod half_weights;
mod no_ops;
mod softmax_guard;
mod split_bidirectional;
mod sweep;
mod unit_reshapes;

use rustc_hash::FxHashSet;
use serde::Serialize;

use self::edit::Edit;
pub(crate) use self::half_weights::halve_weights;
pub(crate) use self::sweep::drop_dead_nodes;
use crate::Result;
use crate::graph::{Body, Builder, Graph, ValueId};
use crate::words::unknown_name;

/// A rewrite of ONNX graphs.
pub struct Pass {
    /// What `--passes` calls it.
    pub name: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    /// Whether it runs when no passes are named.
    pub is_default: bool,
    /// Works on one graph or subgraph. `None` stands for the sweep that follows every pass, made total.
    rewrite: Option<fn(&mut Edit) -> Result<()>>,
}

static PASSES: &[Pass] = &[
    Pass {
        name: "fold-constants",
        summary: "computes shape arithmetic and small constant expressions ahead of time",
        is_default: true,
        rewrite: Some(fold_constants::run),
    },
    Pass {
        name: "drop-no-ops",
        summary: "removes Identity, Dropout and nodes that change nothing, and merges chains of reshapes",
        is_default: true,
        rewrite: Some(no_ops::run),
    },
    Pass {
        name: "fold-batch-norm",
        summary: "folds batch normalisation, scales and biases into the convolution or Gemm before them",
        is_default: true,
        rewrite: Some(fold_batch_norm::run),
    },
    Pass {
        name: "drop-dead-nodes",
        summary: "removes nodes and initializers that no output depends on",
        is_default: true,
        rewrite: None,
    },
    Pass {
        name: "split-bidirectional",
        summary: "turns a bidirectional or reverse GRU, LSTM or RNN into forward-only nodes",
        is_default: false,
        rewrite: Some(split_bidirectional::run),
    },
    Pass {
        name: "drop-softmax-guard",
        summary: "removes the ReduceMax and Sub before a Softmax",
        is_default: false,
        rewrite: Some(softmax_guard::run),
    },
    Pass {
        name: "drop-unit-reshapes",
        summary: "removes the reshapes around an attention mask's Add, and the mask path's unit axis",
        is_default: false,
        rewrite: Some(unit_reshapes::run),
    },
];

/// Every pass, with the default ones first and in the order in which they run.
pub fn passes() -> &'static [Pass] {
    PASSES
}

/// How often a pass fired.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PassCount {
    /// The pass.
    pub name: &'static str,
    /// The places that it changed.
    pub changes: usize,
}

/// The passes of these names, where `default` stands for all the default ones.
pub(crate) fn select(names: &[impl AsRef<str>]) -> Result<Vec<&'static Pass>> {
    let mut selected = Vec::new();
    for name in names.iter().map(|name| name.as_ref().trim()) {
        let before = selected.len();
        selected.extend(PASSES.iter().filter(|pass| pass.name == name || (name == "default" && pass.is_default)));
        if selected.len() == before {
            return Err(unknown_name("pass", name, PASSES.iter().map(|pass| pass.name)));
        }
    }
    Ok(selected)
}

pub(crate) fn run(graph: &mut Graph, passes: &[&Pass]) -> Result<Vec<PassCount>> {
    let before = defined_names(graph);
    let count = |pass: &&Pass| Ok(PassCount { name: pass.name, changes: pass.run(graph)? });
    let counts = passes.iter().map(count).collect::<Result<_>>()?;
    // What a file declares about a tensor must not outlive it: a new one may take its name.
    let after = defined_names(graph);
    graph.body.walk_mut(&mut |body| {
        body.rest.value_info.retain(|info| after.contains(info.name()) || !before.contains(info.name()));
    });
    Ok(counts)
}

fn defined_names(graph: &Graph) -> FxHashSet<String> {
    let mut names = FxHashSet::default();
    if !graph.is_converted {
        graph.body.walk(&mut |body| {
            let used = body.nodes.iter().flat_map(|node| node.inputs.iter().copied());
            let named = body.defined().chain(used).map(|id| &graph.values[id]).filter(|value| value.is_named);
            names.extend(named.map(|value| value.name.clone()));
        });
    }
    names
}

impl Pass {
    fn run(&self, graph: &mut Graph) -> Result<usize> {
        let Some(rewrite) = self.rewrite else { return Ok(drop_dead_nodes(graph)) };
        let first_new = graph.values.next_id(0);
        let (g, mut released) = (Builder::new(std::mem::take(&mut graph.values), graph.opset), FxHashSet::default());
        let changes = self.rewrite_all(rewrite, &g, &mut graph.body, &mut released);
        graph.values = g.finish().0;
        let changes = changes.map_err(|error| error.context(self.name))?;
        if changes > 0 {
            sweep::sweep(graph, |id| id >= first_new || released.contains(&id));
        }
        Ok(changes)
    }

    fn rewrite_all(
        &self,
        rewrite: fn(&mut Edit) -> Result<()>,
        g: &Builder,
        body: &mut Body,
        released: &mut FxHashSet<ValueId>,
    ) -> Result<usize> {
        let mut edit = Edit::new(self.name, g, body, released);
        rewrite(&mut edit)?;
        g.check()?;
        let mut changes = edit.finish();
        for inner in body.nodes.iter_mut().flat_map(|node| node.subgraphs_mut()) {
            changes += self.rewrite_all(rewrite, g, inner, released)?;
        }
        Ok(changes)
    }
}
