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

use self::edit::{Edit, Links};
pub(crate) use self::half_weights::halve_weights;
pub(crate) use self::sweep::drop_dead_nodes;
use crate::Result;
use crate::graph::{Body, Builder, Graph};
use crate::words::unknown_name;

type Rewrite = fn(&mut Edit) -> Result<()>;

/// A rewrite of ONNX graphs.
pub struct Pass {
    /// What `--passes` calls it.
    pub name: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    /// Whether it runs when no passes are named.
    pub is_default: bool,
    /// Works on one graph or subgraph. `None` stands for the sweep that follows every pass, made total.
    rewrite: Option<Rewrite>,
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
    let before = in_use(graph);
    let count = |pass: &&Pass| Ok(PassCount { name: pass.name, changes: pass.run(graph)? });
    let counts = passes.iter().map(count).collect::<Result<_>>()?;

    // What a file declares about a tensor must not outlive it: a new one may take its name.
    if !graph.is_converted {
        let after = in_use(graph);
        let gone = graph.values.iter().zip(before.iter().zip(after)).filter(|(_, (before, after))| **before && !after);
        let gone: FxHashSet<&str> = gone.map(|(value, _)| value.name.as_str()).collect();
        graph.body.walk_mut(&mut |body| body.rest.value_info.retain(|info| !gone.contains(info.name())));
    }
    Ok(counts)
}

/// For each value, whether the graph defines or reads it.
fn in_use(graph: &Graph) -> Vec<bool> {
    let mut is_used = vec![false; graph.values.len()];
    graph.body.walk(&mut |body| body.defined().for_each(|id| is_used[id.index()] = true));
    graph.body.for_each_read(&mut |id| is_used[id.index()] = true);
    is_used
}

impl Pass {
    fn run(&self, graph: &mut Graph) -> Result<usize> {
        let Some(rewrite) = self.rewrite else { return Ok(drop_dead_nodes(graph)) };
        let (mut links, g) =
            (Links::new(graph.values.len()), Builder::new(std::mem::take(&mut graph.values), graph.opset));
        let changes = self.rewrite_all(rewrite, &g, &mut graph.body, &mut links);
        graph.values = g.finish().0;
        let changes = changes.map_err(|error| error.context(self.name))?;
        if changes > 0 {
            sweep::sweep(graph, |id| links.may_go(id));
        }
        Ok(changes)
    }

    fn rewrite_all(&self, rewrite: Rewrite, g: &Builder, body: &mut Body, links: &mut Links) -> Result<usize> {
        let mut edit = Edit::new(self.name, g, body, links);
        rewrite(&mut edit)?;
        g.check()?;
        let mut changes = edit.finish();
        for inner in body.nodes.iter_mut().flat_map(|node| node.subgraphs_mut()) {
            changes += self.rewrite_all(rewrite, g, inner, links)?;
        }
        Ok(changes)
    }
}
