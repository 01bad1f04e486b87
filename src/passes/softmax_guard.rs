//! `softmax(x − max(x)) = softmax(x)`, since a shift that a whole row shares cancels.

use super::edit::{Edit, Skip};
use crate::Result;
use crate::graph::infer::Site;
use crate::graph::{Node, ValueId};

/// The exponential of anything below this is 0 in every floating-point type.
const NEGLIGIBLE: f32 = -1000.0;
/// Exporters write a clamp as one or two Clips.
const MAX_CLIPS: usize = 8;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["Softmax", "LogSoftmax"]) {
        let mut shifted = edit.node(index).input(0);
        let mut clips = Vec::new();
        while let Some(clip) = edit.producer_if(shifted, "Clip").filter(|_| clips.len() < MAX_CLIPS) {
            shifted = clip.input(0);
            clips.push(clip);
        }
        let Some(sub) = edit.producer_if(shifted, "Sub") else { continue };
        match unguarded(edit, edit.node(index), &clips, sub) {
            Ok(x) => {
                edit.redirect(index, 0, edit.g.var(x));
                edit.count_change();
            }
            Err(reason) => edit.skip(index, reason),
        }
    }
    Ok(())
}

/// The tensor that the softmax can read instead.
fn unguarded(edit: &Edit, softmax: &Node, clips: &[&Node], sub: &Node) -> Result<ValueId, Skip> {
    let values = edit.g.values();
    let opset = edit.g.opset();
    let site = |node| Site { node, values: &values, opset };
    let x = sub.input(0);
    let expand = edit.producer_if(sub.input(1), "Expand");
    let maximum = expand.map_or(sub.input(1), |expand| expand.input(0));
    let unsqueeze = edit.producer_if(maximum, "Unsqueeze");
    let reduce = edit.producer_if(unsqueeze.map_or(maximum, |unsqueeze| unsqueeze.input(0)), "ReduceMax");
    let Some(reduce) = reduce.filter(|reduce| reduce.input(0) == x) else {
        return Err("what is subtracted is not a maximum of the same tensor");
    };
    if opset < 7 {
        return Err("before opset 7, Sub broadcasts by other rules");
    }

    let rank = values[x].shape.as_ref().ok_or("the rank of its input is not known")?.len();
    let reduced = sorted(site(reduce).reduced_axes().map_err(|_| "the reduced axes are not constant")?);
    let normalised = normalised_axes(softmax, rank, opset).ok_or("its axis is outside its input")?;
    if !normalised.iter().all(|axis| reduced.contains(axis)) {
        return Err("the maximum does not cover every axis that it normalises");
    }

    let keeps_axes = reduce.int("keepdims") != Some(0);
    let lines_up = match unsqueeze {
        None => keeps_axes || reduced.iter().copied().eq(0..reduced.len()),
        Some(unsqueeze) => {
            let restored = site(unsqueeze).axes(1, rank).ok().flatten();
            !keeps_axes && restored.is_some_and(|axes| sorted(axes) == reduced)
        }
    };
    if !lines_up {
        return Err("the maximum does not line up with the rows that it came from");
    }
    if expand.is_some() && values[sub.input(1)].shape != values[x].shape {
        return Err("the expanded maximum is not proved to have the input's shape");
    }

    if !clips.is_empty() && (softmax.op != "Softmax" || reduced != normalised) {
        return Err("a Clip is harmless only before a Softmax over exactly the reduced axes");
    }
    clips.iter().try_for_each(|clip| require_wide(site(clip)))?;
    Ok(x)
}

fn sorted(mut axes: Vec<usize>) -> Vec<usize> {
    axes.sort_unstable();
    axes.dedup();
    axes
}

/// Before opset 13, a softmax spans its axis and all later ones.
fn normalised_axes(softmax: &Node, rank: usize, opset: i64) -> Option<Vec<usize>> {
    let axis = softmax.int("axis").unwrap_or(if opset >= 13 { -1 } else { 1 });
    let axis = if axis < 0 { axis + rank as i64 } else { axis };
    let axis = usize::try_from(axis).ok().filter(|&axis| axis < rank)?;
    Some(if opset >= 13 { vec![axis] } else { (axis..rank).collect() })
}

fn require_wide(clip: Site) -> Result<(), Skip> {
    let bound = |name, index, default| {
        if !clip.has_input(index) {
            return Ok(clip.node.float(name).unwrap_or(default));
        }
        clip.input(index).scalar().ok_or("a Clip's bounds are not constant")
    };
    let is_wide = bound("min", 1, f32::MIN)? <= NEGLIGIBLE && bound("max", 2, f32::MAX)? >= 0.0;
    if is_wide { Ok(()) } else { Err("a Clip is tight enough to change the result") }
}
