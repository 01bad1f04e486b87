//! Graph rewrites, for converted models and for any ONNX file. A pass fires only where it has proved its precondition.

mod edit;
mod fold_batch_norm;
mod fold_constants;
mod half_precision;
mod half_weights;
mod legalize;
mod links;
mod magnitude;
mod no_ops;
mod softmax_guard;
mod split_bidirectional;
mod sweep;
mod unit_reshapes;

use serde::Serialize;

use self::edit::{Edit, Outcome};
pub(crate) use self::half_precision::{compute_in_half, emulate_half};
pub(crate) use self::half_weights::halve_weights;
pub(crate) use self::legalize::broadcasts::has_unusual_broadcast;
use self::links::Links;
pub(crate) use self::sweep::drop_dead_nodes;
use crate::graph::{Builder, Graph};
use crate::words::unknown_name;
use crate::{Result, onnx};

/// Real models come to rest in two or three rounds. The limit keeps the time linear for those that would not.
const MAX_ROUNDS: usize = 16;

const FIX_AVERAGE_DIVISORS: &str = "fix-average-divisors";
const SPELL_OUT_BROADCASTS: &str = "spell-out-broadcasts";

type Rewrite = fn(&mut Edit) -> Result<()>;

/// A rewrite of ONNX graphs.
pub struct Pass {
    /// What `--passes` calls it.
    pub name: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    /// Whether it runs when no passes are named.
    pub is_default: bool,
    /// Whether `portable` stands for it. A conversion runs those too when no passes are named.
    pub is_portable: bool,
    /// If any are listed, it has nothing to do in a graph without one of them.
    operators: &'static [&'static str],
    /// Works on one graph or subgraph. `None` stands for the sweep that follows every pass, made total.
    rewrite: Option<Rewrite>,
}

static PASSES: &[Pass] = &[
    Pass {
        name: "fold-constants",
        summary: "computes shape arithmetic and small constant expressions ahead of time",
        is_default: true,
        is_portable: false,
        operators: &[],
        rewrite: Some(fold_constants::run),
    },
    Pass {
        name: "drop-no-ops",
        summary: "removes Identity, Dropout and nodes that change nothing, and merges chains of reshapes",
        is_default: true,
        is_portable: false,
        operators: &[],
        rewrite: Some(no_ops::run),
    },
    Pass {
        name: "fold-batch-norm",
        summary: "folds batch normalisation, scales and biases into the convolution or Gemm before them",
        is_default: true,
        is_portable: false,
        operators: &[],
        rewrite: Some(fold_batch_norm::run),
    },
    Pass {
        name: "drop-dead-nodes",
        summary: "removes nodes and initializers that no output depends on",
        is_default: true,
        is_portable: false,
        operators: &[],
        rewrite: None,
    },
    Pass::portable(
        "pad-before-average",
        "gives an AveragePool that counts its padding a Pad instead",
        &["AveragePool"],
        legalize::average::run,
    ),
    Pass::portable(
        "pad-before-max",
        "gives a MaxPool a Pad instead of uneven pads that ncnn would misread",
        &["MaxPool"],
        legalize::max::run,
    ),
    Pass::portable(
        "slice-uneven-splits",
        "turns a Split into parts of different sizes into Slices",
        &["Split"],
        legalize::slices::run,
    ),
    Pass::portable(
        "slice-channel-order",
        "turns a Gather that reorders an image's channels into Slices and a Concat",
        &["Gather"],
        legalize::channel_order::run,
    ),
    Pass::portable(
        "join-bidirectional",
        "turns a forward and a reversed LSTM into one bidirectional node",
        &["LSTM"],
        legalize::bidirectional::run,
    ),
    Pass::portable("name-lstm-outputs", "gives each LSTM all three outputs", &["LSTM"], legalize::lstm_outputs::run),
    Pass::portable(
        "bias-as-batch-norm",
        "turns a per-channel Add after a Relu into a BatchNormalization",
        &["Add"],
        legalize::bias::run,
    ),
    Pass::portable(
        "spread-deconvolutions",
        "fills a dilated ConvTranspose's kernel out with zeros",
        &["ConvTranspose"],
        legalize::spread::run,
    ),
    Pass::portable(
        "reduce-in-two-steps",
        "sums or averages an image's planes first, and then its channels",
        &["ReduceSum", "ReduceMean"],
        legalize::reductions::run,
    ),
    Pass::portable("name-pad-mode", "spells out a Pad's default mode", &["Pad"], legalize::pad_mode::run),
    Pass {
        name: FIX_AVERAGE_DIVISORS,
        summary: "turns an AveragePool that leaves its padding out into one without padding, for one input size",
        is_default: false,
        is_portable: false,
        operators: &["AveragePool"],
        rewrite: Some(legalize::overhang::run),
    },
    Pass {
        name: "repeat-by-concat",
        summary: "turns a Tile of one axis, or a Gather that repeats a single entry, into a Concat",
        is_default: false,
        is_portable: false,
        operators: &["Gather", "Tile"],
        rewrite: Some(legalize::repeats::run),
    },
    Pass {
        name: SPELL_OUT_BROADCASTS,
        summary: "brings the operands of Add, Sub, Mul and Div to the result's shape, for one input size",
        is_default: false,
        is_portable: false,
        operators: legalize::broadcasts::ARITHMETIC,
        rewrite: Some(legalize::broadcasts::run),
    },
    Pass {
        name: "split-bidirectional",
        summary: "turns a bidirectional or reverse GRU, LSTM or RNN into forward-only nodes",
        is_default: false,
        is_portable: false,
        operators: &[],
        rewrite: Some(split_bidirectional::run),
    },
    Pass {
        name: "drop-softmax-guard",
        summary: "removes the ReduceMax and Sub before a Softmax",
        is_default: false,
        is_portable: false,
        operators: &[],
        rewrite: Some(softmax_guard::run),
    },
    Pass {
        name: "drop-unit-reshapes",
        summary: "removes the reshapes around an attention mask's Add, and the mask path's unit axis",
        is_default: false,
        is_portable: false,
        operators: &[],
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

impl PassCount {
    /// Whether the graph is now right only at the sizes that it declares.
    pub(crate) fn has_fixed_sizes(&self) -> bool {
        [FIX_AVERAGE_DIVISORS, SPELL_OUT_BROADCASTS].contains(&self.name) && self.changes > 0
    }
}

/// The passes of these names, where `default` and `portable` each stand for all of that kind.
pub(crate) fn select(names: &[impl AsRef<str>]) -> Result<Vec<&'static Pass>> {
    let mut selected = Vec::new();
    for name in names.iter().map(|name| name.as_ref().trim()) {
        let before = selected.len();
        selected.extend(PASSES.iter().filter(|pass| pass.answers_to(name)));
        if selected.len() == before {
            return Err(unknown_name("pass", name, PASSES.iter().map(|pass| pass.name)));
        }
    }
    Ok(selected)
}

/// Runs the passes in order, round after round, until none of them finds anything more to change.
pub(crate) fn run(graph: &mut Graph, passes: &[&Pass]) -> Result<Vec<PassCount>> {
    let mut totals: Vec<Outcome> = passes.iter().map(|_| Outcome::default()).collect();
    let mut links = Links::default();
    let mut runs_without_change = 0;
    for index in (0..passes.len()).cycle().take(MAX_ROUNDS * passes.len()) {
        let pass = passes[index];
        let outcome = pass.run(graph, &mut links).map_err(|error| error.context(pass.name))?;
        runs_without_change = if outcome.changes == 0 { runs_without_change + 1 } else { 0 };
        totals[index].changes += outcome.changes;
        // A near match of an earlier round may have been rewritten since.
        totals[index].skips = outcome.skips;
        if runs_without_change == passes.len() {
            break;
        }
    }

    let mut counts = Vec::new();
    for (pass, total) in passes.iter().zip(totals) {
        total.skips.iter().for_each(|line| log::debug!("{}: {line}", pass.name));
        counts.push(PassCount { name: pass.name, changes: total.changes });
    }
    Ok(counts)
}

impl Pass {
    const fn portable(
        name: &'static str,
        summary: &'static str,
        operators: &'static [&'static str],
        rewrite: Rewrite,
    ) -> Self {
        Self { name, summary, is_default: false, is_portable: true, operators, rewrite: Some(rewrite) }
    }

    fn answers_to(&self, name: &str) -> bool {
        match name {
            "default" => self.is_default,
            "portable" => self.is_portable,
            _ => self.name == name,
        }
    }

    /// Far cheaper than linking the graph up for an edit.
    fn may_have_work(&self, graph: &Graph) -> bool {
        let mut is_found = self.operators.is_empty();
        graph.body.walk(&mut |body| {
            is_found = is_found || body.nodes.iter().any(|node| self.operators.contains(&&*node.op));
        });
        is_found
    }

    fn run(&self, graph: &mut Graph, links: &mut Links) -> Result<Outcome> {
        if !self.may_have_work(graph) {
            return Ok(Outcome::default());
        }
        let outcome = match self.rewrite {
            Some(rewrite) => apply(rewrite, graph, links)?,
            None => Outcome { changes: drop_dead_nodes(graph), ..Outcome::default() },
        };
        // In tests a fault shows at the pass that made it, even if a later one would hide it.
        if cfg!(debug_assertions) && outcome.changes > 0 {
            let mut settled = graph.clone();
            settled.settle();
            onnx::check(&settled)?;
        }
        Ok(outcome)
    }
}

/// Rewrites every body once, and removes what that leaves unread.
fn apply(rewrite: Rewrite, graph: &mut Graph, links: &mut Links) -> Result<Outcome> {
    links.begin_pass(graph.values.len());
    let g = Builder::new(std::mem::take(&mut graph.values), graph.opset);
    let mut outcome = Outcome::default();
    let result = graph.body.try_walk_mut(&mut |body| {
        let mut edit = Edit::new(&g, graph.is_converted, body, links, &mut outcome);
        rewrite(&mut edit)?;
        edit.finish();
        g.check()
    });
    graph.values = g.finish().0;
    result?;
    if outcome.changes > 0 {
        sweep::sweep(graph, |id| links.may_go(id));
    }
    Ok(outcome)
}
