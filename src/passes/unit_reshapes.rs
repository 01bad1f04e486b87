//! `merge(split(x) + mask) = x + mask`, where `split` views (B·H, …) as (B, H, …), if the mask does not tell
//! the two axes apart.

use rustc_hash::FxHashMap;

use super::edit::{Edit, Skip};
use crate::Result;
use crate::graph::infer::{Operator, Site};
use crate::graph::{Dim, Node, ValueId, Var};

/// How far up its path a mask is rebuilt. What lies beyond gets a Squeeze.
const MAX_DEPTH: usize = 64;

/// The values that have lost their first axis, each with the result.
type Lowered = FxHashMap<ValueId, ValueId>;

/// The operands of an Add that needs no reshapes around it.
struct Sum {
    x: ValueId,
    mask: ValueId,
    view_rank: usize,
}

pub fn run(edit: &mut Edit) -> Result<()> {
    let g = edit.g;
    // Every attention layer of a model adds the same mask.
    let mut lowered = Lowered::default();
    for index in edit.find(&["Softmax", "LogSoftmax"]) {
        match find_sum(edit, edit.node(index)) {
            Some(Ok(sum)) => {
                edit.name_after(index, "/mask");
                let mut mask = g.var(sum.mask);
                if mask.rank() == sum.view_rank {
                    mask = lower(edit, mask, &mut lowered, 0);
                }
                edit.redirect(index, 0, g.var(sum.x) + mask);
                edit.count_change();
            }
            Some(Err(reason)) => edit.skip(index, reason),
            None => {}
        }
    }
    Ok(())
}

/// `None` if what the softmax reads is not even a near match.
fn find_sum(edit: &Edit, softmax: &Node) -> Option<Result<Sum, Skip>> {
    let outer = edit.producer_if(softmax.input(0), "Reshape")?;
    let add = edit.producer_if(outer.input(0), "Add")?;
    let attempt = |side: usize| {
        let inner = edit.producer_if(add.input(side), "Reshape")?;
        Some(prove(edit, inner, add.input(1 - side), outer))
    };
    [0, 1].into_iter().filter_map(attempt).min_by_key(Result::is_err)
}

fn prove(edit: &Edit, inner: &Node, mask_id: ValueId, outer: &Node) -> Result<Sum, Skip> {
    let values = edit.g.values();
    let shape = |id: ValueId| values[id].shape.as_deref().ok_or("a rank is not known");
    let x = shape(inner.input(0))?;
    let view = shape(inner.output(0))?;
    let mask = shape(mask_id)?;
    let sum = shape(outer.input(0))?;
    let result = shape(outer.output(0))?;
    if edit.g.opset() < 7 || !merges_first_axes(view, x) {
        return Err("the inner Reshape is not proved to split only the first axis");
    }
    if mask.len() > view.len() {
        return Err("the mask has more axes than the view");
    }
    let missing_axes = view.len() - mask.len();
    let is_unit = |axis: usize| axis < missing_axes || mask[axis - missing_axes] == 1;
    if !(is_unit(0) && (is_unit(1) || view[0] == 1)) {
        return Err("the mask may differ between the items of a batch, or between heads");
    }
    if !(result == x || merged(view).as_deref() == Some(result) || merges_first_axes(sum, result)) {
        return Err("the outer Reshape is not proved to merge the first two axes again");
    }
    Ok(Sum { x: inner.input(0), mask: mask_id, view_rank: view.len() })
}

/// The shape with its first two axes as one.
fn merged(shape: &[Dim]) -> Option<Vec<Dim>> {
    let (pair, rest) = shape.split_at_checked(2)?;
    Some([&[Dim::product(pair)], rest].concat())
}

/// The two shapes are those on either side of a Reshape. That keeps the number of elements, which settles one axis.
fn merges_first_axes(split: &[Dim], whole: &[Dim]) -> bool {
    let Some(wanted) = merged(split) else { return false };
    let unproved = wanted.iter().zip(whole).filter(|(a, b)| a != b).count();
    wanted.len() == whole.len() && unproved <= 1
}

/// `value` without its first axis, which has size 1, removed as close to the source as can be.
fn lower<'g>(edit: &Edit, value: Var<'g>, done: &mut Lowered, depth: usize) -> Var<'g> {
    if let Some(&id) = done.get(&value.id) {
        return value.g.var(id);
    }
    let producer = edit.producer(value.id).filter(|_| depth < MAX_DEPTH && value.constant().is_none());
    let rebuilt = producer.and_then(|node| rebuild(edit, node, value, done, depth + 1));
    let lowered = rebuilt.unwrap_or_else(|| value.squeeze(0));
    done.insert(value.id, lowered.id);
    lowered
}

/// Makes `node`, which computes `value`, anew with one axis fewer.
fn rebuild<'g>(edit: &Edit, node: &Node, value: Var<'g>, done: &mut Lowered, depth: usize) -> Option<Var<'g>> {
    let g = value.g;
    let shape = value.shape();
    let has_rank = |id: ValueId| id == ValueId::ABSENT || g.values()[id].shape.is_some();
    if !node.inputs.iter().all(|&id| has_rank(id)) {
        return None;
    }
    // An operand with fewer axes broadcasts as before.
    let mut operand =
        |id| if g.var(id).rank() == shape.len() { lower(edit, g.var(id), done, depth) } else { g.var(id) };
    match node.standard_op() {
        "Expand" => {
            let source = operand(node.input(0));
            let mut target = g.var(node.input(1));
            if target.dim(0).known()? == shape.len() as i64 {
                let later_axes: Vec<i64> = (1..shape.len() as i64).collect();
                target = target.gather(0, g.integers(&later_axes));
            }
            Some(g.emit("Expand", &[source, target], vec![]))
        }
        "Unsqueeze" => {
            let mut axes = Site { node, values: &g.values(), opset: g.opset() }.axes(1, shape.len()).ok()??;
            axes.sort_unstable();
            let mut source = g.var(node.input(0));
            // Among leading axes of size 1, it does not matter which one goes.
            if shape[..*axes.first()?].iter().all(|size| *size == 1) {
                axes.remove(0);
            } else {
                source = lower(edit, source, done, depth);
            }
            let shifted: Vec<i64> = axes.iter().map(|&axis| axis as i64 - 1).collect();
            Some(source.unsqueeze(&shifted))
        }
        op if Operator::is_elementwise(op) => {
            let inputs = node.inputs.iter().map(|&id| operand(id).id).collect();
            Some(g.push(Node { inputs, ..node.clone() }, 1)[0])
        }
        _ => None,
    }
}
