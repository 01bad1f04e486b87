//! Forms that mean the same as a plain operator, for the engines that refuse or miscompute that one.
//!
//! Each file opens with the engines that need it.

pub mod average;
pub mod bias;
pub mod bidirectional;
pub mod broadcasts;
pub mod channel_order;
pub mod lstm_outputs;
pub mod max;
pub mod overhang;
pub mod pad_mode;
mod pooling;
pub mod reductions;
pub mod repeats;
pub mod slices;
pub mod spread;

use super::edit::Edit;
use crate::graph::infer::Site;
use crate::graph::{DType, Var};

/// The builder writes Pad and Slice as they are from this opset on.
const FIRST_OPSET: i64 = 11;

/// A node's first input, if forms can be built on it: it is float32, of a known rank, and not a constant.
fn data_input<'a>(edit: &Edit<'a>, index: usize) -> Option<Var<'a>> {
    let x = edit.g.var(edit.node(index).input(0));
    let is_fit = x.dtype() == DType::FLOAT && x.rank() > 0 && x.constant().is_none();
    (is_fit && edit.g.opset() >= FIRST_OPSET).then_some(x)
}

/// Answers a question about a node's arguments.
fn ask<T>(edit: &Edit, index: usize, question: impl FnOnce(Site) -> T) -> T {
    question(Site { node: edit.node(index), values: &edit.g.values(), opset: edit.g.opset() })
}

/// Puts the nodes that compute `y` in the place of a node with one output.
fn replace(edit: &mut Edit, index: usize, y: Var) {
    let output = edit.node(index).output(0);
    edit.replace(index, &[(output, y)]);
    edit.count_change();
}
