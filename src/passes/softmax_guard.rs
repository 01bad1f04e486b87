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
        let (mut shifted, mut clips) = (edit.node(index).input(0), Vec::new());
        while let Some(clip) = edit.producer_if(shifted, "Clip").filter(|_| clips.len() < MAX_CLIPS) {
            shifted = clip.input(0);
            clips.push(clip);
        }
        let Some(sub) = edit.producer_if(shifted, "Sub") else { continue };
        match unguarded(edit, edit.node(index), &clips, sub) {
            Ok(x) => {
                edit.redirect(index, 0, edit.g.var(x));
                edit.changes += 1;
            }
            Err(reason) => edit.skip(index, reason),
        }
    }
    Ok(())
}

fn unguarded(edit: &Edit, softmax: &Node, clips: &[&Node], sub: &Node) -> Result<ValueId, Skip> {
    let (values, opset, x) = (edit.g.values(), edit.g.opset(), sub.input(0));
    let site = |node| Site { node, values: &values, opset };
    let expand = edit.producer_if(sub.input(1), "Expand");
    let maximum = expand.map_or(sub.input(1), |expand| expand.input(0));
    let unsqueeze = edit.producer_if(maximum, "Unsqueeze");
    let reduce = edit.producer_if(unsqueeze.map_or(maximum, |unsqueeze| unsqueeze.input(0)), "ReduceMax");
    let reduce =
        reduce.filter(|reduce| reduce.input(0) == x).ok_or("what is subtracted is not a maximum of the same tensor")?;
    if opset < 7 {
        return Err("before opset 7, Sub broadcasts by other rules");
    }

    let rank = values[x].shape.as_ref().ok_or("the rank of its input is not known")?.len();
    let sorted = |mut axes: Vec<usize>| {
        axes.sort_unstable();
        axes.dedup();
        axes
    };
    let reduced = sorted(site(reduce).reduced_axes().map_err(|_| "the reduced axes are not constant")?);
    let axis = softmax.int("axis").unwrap_or(if opset >= 13 { -1 } else { 1 });
    let axis = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&axis| axis < rank);
    let axis = axis.ok_or("its axis is outside its input")?;
    let normalised: Vec<usize> = (axis..if opset >= 13 { axis + 1 } else { rank }).collect();
    if !normalised.iter().all(|axis| reduced.contains(axis)) {
        return Err("the maximum does not cover every axis that it normalises");
    }

    let lines_up = match (reduce.int("keepdims") != Some(0), unsqueeze) {
        (keeps_axes, None) => keeps_axes || reduced.iter().copied().eq(0..reduced.len()),
        (false, Some(unsqueeze)) => {
            site(unsqueeze).axes(1, rank).is_ok_and(|axes| axes.map(sorted).as_ref() == Some(&reduced))
        }
        (true, Some(_)) => false,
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
    for &clip in clips {
        let bound = |name, index, none| match clip.input(index) {
            ValueId::ABSENT => Ok(clip.float(name).unwrap_or(none)),
            id => values[id].scalar().ok_or("a Clip's bounds are not constant"),
        };
        if !(bound("min", 1, f32::MIN)? <= NEGLIGIBLE && bound("max", 2, f32::MAX)? >= 0.0) {
            return Err("a Clip is tight enough to change the result");
        }
    }
    Ok(x)
}
