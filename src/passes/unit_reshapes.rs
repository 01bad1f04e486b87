//! `merge(split(x) + mask) = x + mask`, where `split` views (B·H, …) as (B, H, …), if the mask does not tell
//! the two axes apart.

use rustc_hash::FxHashMap;

use super::edit::{Edit, Skip};
use crate::Result;
use crate::graph::infer::{Operator, Site};
use crate::graph::{Dim, Node, ValueId, Var};

/// How far up its path a mask is rebuilt. What lies beyond gets a Squeeze.
const MAX_DEPTH: usize = 64;

pub fn run(edit: &mut Edit) -> Result<()> {
    // Every attention layer of a model adds the same mask.
    let (g, mut lowered) = (edit.g, FxHashMap::default());
    for index in edit.find(&["Softmax", "LogSoftmax"]) {
        let Some(outer) = edit.producer_if(edit.node(index).input(0), "Reshape") else { continue };
        let Some(add) = edit.producer_if(outer.input(0), "Add") else { continue };
        let attempt = |side: usize| {
            let inner = edit.producer_if(add.input(side), "Reshape")?;
            Some(prove(edit, inner, add.input(1 - side), outer).map(|rank| (inner.input(0), add.input(1 - side), rank)))
        };
        match [0, 1].into_iter().filter_map(attempt).min_by_key(Result::is_err) {
            Some(Ok((x, mask, view_rank))) => {
                edit.name_after(index, "/mask");
                let mask = g.var(mask);
                let mask = if mask.rank() == view_rank { lower(edit, mask, &mut lowered, 0) } else { mask };
                edit.redirect(index, 0, g.var(x) + mask);
                edit.changes += 1;
            }
            Some(Err(reason)) => edit.skip(index, reason),
            None => {}
        }
    }
    Ok(())
}

/// The rank of the view, if the precondition holds.
fn prove(edit: &Edit, inner: &Node, mask: ValueId, outer: &Node) -> Result<usize, Skip> {
    let values = edit.g.values();
    let shape = |id: ValueId| values[id].shape.as_deref().ok_or("a rank is not known");
    let (x, view, mask) = (shape(inner.input(0))?, shape(inner.output(0))?, shape(mask)?);
    let (sum, result) = (shape(outer.input(0))?, shape(outer.output(0))?);
    let merged = |shape: &[Dim]| shape.split_at_checked(2).map(|(pair, rest)| [&[Dim::product(pair)], rest].concat());
    // A reshape keeps the number of elements, which settles one axis.
    let is_reshape_to = |wanted: Option<Vec<Dim>>, shape: &[Dim]| {
        wanted.is_some_and(|wanted| {
            wanted.len() == shape.len() && wanted.iter().zip(shape).filter(|(a, b)| a != b).count() <= 1
        })
    };
    if edit.g.opset() < 7 || !is_reshape_to(merged(view), x) {
        return Err("the inner Reshape is not proved to split only the first axis");
    }
    if mask.len() > view.len() {
        return Err("the mask has more axes than the view");
    }
    let is_unit = |axis: usize| (axis + mask.len()).checked_sub(view.len()).is_none_or(|at| mask[at] == 1);
    if !(is_unit(0) && (is_unit(1) || view[0] == 1)) {
        return Err("the mask may differ between the items of a batch, or between heads");
    }
    if !(result == x || merged(view).as_deref() == Some(result) || is_reshape_to(merged(sum), result)) {
        return Err("the outer Reshape is not proved to merge the first two axes again");
    }
    Ok(view.len())
}

/// `value` without its first axis, which has size 1, removed as close to the source as can be.
fn lower<'g>(edit: &Edit, value: Var<'g>, done: &mut FxHashMap<ValueId, ValueId>, depth: usize) -> Var<'g> {
    if let Some(&id) = done.get(&value.id) {
        return value.g.var(id);
    }
    let producer = edit.producer(value.id).filter(|_| depth < MAX_DEPTH && value.constant().is_none());
    let rebuilt = producer.and_then(|node| rebuild(edit, node, value, done, depth + 1));
    let lowered = rebuilt.unwrap_or_else(|| value.squeeze(0));
    done.insert(value.id, lowered.id);
    lowered
}

fn rebuild<'g>(
    edit: &Edit,
    node: &Node,
    value: Var<'g>,
    done: &mut FxHashMap<ValueId, ValueId>,
    depth: usize,
) -> Option<Var<'g>> {
    let (g, shape, op) = (value.g, value.shape(), node.standard_op());
    let has_rank = |id: ValueId| id == ValueId::ABSENT || g.values()[id].shape.is_some();
    if !node.inputs.iter().all(|&id| has_rank(id)) {
        return None;
    }
    // An operand with fewer axes broadcasts as before.
    let mut operand =
        |id| if g.var(id).rank() == shape.len() { lower(edit, g.var(id), done, depth) } else { g.var(id) };
    match op {
        "Expand" => {
            let (source, mut target) = (operand(node.input(0)), g.var(node.input(1)));
            if target.dim(0).known()? == shape.len() as i64 {
                target = target.gather(0, g.integers(&(1..shape.len() as i64).collect::<Vec<_>>()));
            }
            Some(g.emit("Expand", &[source, target], vec![]))
        }
        "Unsqueeze" => {
            let mut axes = Site { node, values: &g.values(), opset: g.opset() }.axes(1, shape.len()).ok()??;
            axes.sort_unstable();
            // Among leading axes of size 1, it does not matter which one goes.
            let is_leading = shape[..*axes.first()?].iter().all(|size| *size == 1);
            let source = g.var(node.input(0));
            let source = if is_leading { source } else { lower(edit, source, done, depth) };
            Some(
                source.unsqueeze(&axes.iter().skip(is_leading.into()).map(|&axis| axis as i64 - 1).collect::<Vec<_>>()),
            )
        }
        _ if Operator::is_elementwise(op) => {
            let inputs = node.inputs.iter().map(|&id| operand(id).id).collect();
            Some(g.push(Node { inputs, ..node.clone() }, 1)[0])
        }
        _ => None,
    }
}
