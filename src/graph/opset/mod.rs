//! Carries a node from one opset to another, where that is proved to change its form but not its meaning.

mod forms;
mod history;

use std::ops::RangeInclusive;

use self::history::{Change, Neutral, changes_of};
use super::infer::Site;
use super::proto::tensor_proto::DataType;
use super::{Builder, DType, Node};
use crate::Result;

/// The opsets that a conversion can write.
pub const OFFERED: RangeInclusive<i64> = 11..=21;
/// The opsets that [`history`] covers.
const KNOWN: RangeInclusive<i64> = 9..=29;

/// Why a node does not carry over.
pub struct Obstacle {
    /// The opset nearest to the wanted one that it does reach.
    pub reaches: i64,
}

/// Whether a node could mean different things in two opsets.
pub fn is_redefined(op: &str, a: i64, b: i64) -> bool {
    let redefines =
        |(_, change): &(i64, &Change)| matches!(change, Change::SameIf(_) | Change::Form { .. } | Change::Break);
    changes_between(op, a, b).is_some_and(|changes| changes.iter().any(redefines))
}

/// The changes on the way, in the order in which they are met. `None` for an operator whose history is not listed.
fn changes_between(op: &str, from: i64, to: i64) -> Option<Vec<(i64, &'static Change)>> {
    let mut changes = changes_of(op)?;
    changes.retain(|&(version, _)| (from < version) != (to < version));
    if to < from {
        changes.reverse();
    }
    Some(changes)
}

/// Rewrites `node`, which is of opset `from`, for the builder's opset. The types of its outputs have been inferred.
pub fn carry(node: &mut Node, from: i64, g: &Builder) -> Result<(), Obstacle> {
    let to = g.opset();
    if from == to {
        return Ok(());
    }
    let stays = Obstacle { reaches: from };
    let has_plain_types = node.inputs.iter().chain(&node.outputs).all(|&id| is_plain(g.var(id).dtype()));
    if !KNOWN.contains(&from) || !has_plain_types || node.subgraphs().next().is_some() {
        return Err(stays);
    }
    for (version, change) in changes_between(&node.op, from, to).ok_or(stays)? {
        if to > from {
            go_up(node, change, g).ok_or(Obstacle { reaches: version - 1 })?;
        } else {
            go_down(node, change, g).ok_or(Obstacle { reaches: version })?;
        }
    }
    Ok(())
}

/// Most new versions only admit bfloat16, float8, strings and the like. Leaving those types out leaves those versions
/// out. A value whose type is not known is computed from plain ones by a listed operator, and so is plain too.
fn is_plain(dtype: DType) -> bool {
    use DataType::*;
    let plain = [Undefined, Bool, Float16, Float, Double, Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64];
    plain.iter().any(|&plain| dtype.0 == plain as i32)
}

fn holds(condition: fn(&Site) -> bool, node: &Node, g: &Builder) -> bool {
    condition(&Site { node, values: &g.values(), opset: g.opset() })
}

fn go_up(node: &mut Node, change: &Change, g: &Builder) -> Option<()> {
    match *change {
        Change::Attribute(..) | Change::Types(_) | Change::Widened(_) => Some(()),
        Change::SameIf(condition) => holds(condition, node, g).then_some(()),
        Change::Form { up, .. } => up(node, g),
        Change::New | Change::Break => None,
    }
}

fn go_down(node: &mut Node, change: &Change, g: &Builder) -> Option<()> {
    let is_old = match *change {
        Change::Attribute(name, neutral) => {
            let is_neutral = node.attr(name).is_none() || is_neutral(node, name, neutral);
            node.unset(name);
            is_neutral
        }
        Change::Types(added) => {
            let dtype = g.var(node.input(0)).dtype();
            dtype != DType::UNKNOWN && added.iter().all(|&added| dtype.0 != added as i32)
        }
        Change::Widened(condition) | Change::SameIf(condition) => holds(condition, node, g),
        Change::Form { down, .. } => return down(node, g),
        Change::New | Change::Break => false,
    };
    is_old.then_some(())
}

fn is_neutral(node: &Node, name: &str, neutral: Neutral) -> bool {
    match neutral {
        Neutral::Int(value) => node.int(name) == Some(value),
        Neutral::Float(value) => node.float(name) == Some(value),
        Neutral::Text(value) => node.text(name) == Some(value),
        Neutral::Ones => node.ints(name).is_some_and(|values| values.iter().all(|&value| value == 1)),
        Neutral::Absent => false,
        Neutral::Any => true,
    }
}
