//! `a·(W·x + b) + c = (a·W)·x + (a·b + c)` for each output channel.
//!
//! The weights are not touched here: they get a factor per channel, which is applied while they are written.

use super::edit::{Edit, Skip};
use crate::Result;
use crate::files::{Channels, Data};
use crate::graph::{DType, Node, Tensor, ValueId};

/// Bounds the work that is lost when a fold turns out to be unsafe.
const MAX_FOLLOWERS: usize = 32;

/// A node that can take in a scale and a shift of its output's channels.
struct Head {
    weight: Tensor,
    layout: Channels,
    channels: usize,
    /// Of its output.
    rank: usize,
}

/// `scale·x + shift` for one channel.
#[derive(Clone, Copy)]
struct Affine {
    scale: f64,
    shift: f64,
}

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["Conv", "ConvTranspose", "Gemm", "BatchNormalization"]) {
        if !edit.is_removed(index) && edit.g.opset() >= 7 {
            fold_into(edit, index)?.unwrap_or_else(|reason| edit.skip(index, reason));
        }
    }
    Ok(())
}

fn fold_into(edit: &mut Edit, index: usize) -> Result<Result<(), Skip>> {
    let node = edit.node(index);
    let Some(head) = head(edit, node) else { return Ok(Ok(())) };
    let (mut total, mut followers, mut end) = (Vec::new(), Vec::new(), node.output(0));
    while let Some(follower) = edit.only_reader(end).filter(|_| followers.len() < MAX_FOLLOWERS) {
        let Some(step) = affine(edit, edit.node(follower), end, &head)? else { break };
        total.resize(head.channels, Affine { scale: 1.0, shift: 0.0 });
        for (total, step) in total.iter_mut().zip(step) {
            *total = Affine { scale: step.scale * total.scale, shift: step.scale * total.shift + step.shift };
        }
        followers.push(follower);
        end = edit.node(follower).output(0);
    }
    if followers.is_empty() {
        return Ok(Ok(()));
    }
    let bias = match node.input(2) {
        ValueId::ABSENT => Some(vec![0.0; head.channels]),
        bias => vector(edit, bias, head.channels, |dims| dims.len() < 2 || dims[0] == 1)?,
    };
    let Some(bias) = bias else { return Ok(Err("its bias is not one constant per channel")) };
    let bias: Vec<f32> = bias.iter().zip(&total).map(|(bias, all)| (all.scale * bias + all.shift) as f32).collect();
    let factors: Vec<f32> = total.iter().map(|all| all.scale as f32).collect();
    let scales = factors.iter().any(|&factor| factor != 1.0);
    if !bias.iter().chain(&factors).all(|value| value.is_finite()) {
        return Ok(Err("the folded weights would not be finite"));
    }
    // Folding copies a shared weight. Our own models accept that: OpenCV 5.0 would fold into the shared one.
    if scales && node.is_from_file && edit.only_reader(node.input(1)).is_none() {
        return Ok(Err("its weights are shared"));
    }

    let (g, weight) = (edit.g, head.weight);
    let roles = if node.op == "BatchNormalization" { ["scale", "shift"] } else { ["weight", "bias"] };
    edit.name_after(index, "");
    edit.redirect(
        index,
        2,
        g.named_constant(roles[1], weight.derived(vec![bias.len() as i64], Data::from_floats(&bias))),
    );
    if scales {
        let scaled = weight.derived(weight.dims.clone(), weight.data.clone().scaled(head.layout, factors));
        edit.redirect(index, 1, g.named_constant(roles[0], scaled));
    }
    edit.body.nodes[index].outputs[0] = end;
    edit.changes += followers.len();
    followers.into_iter().for_each(|follower| edit.remove(follower));
    Ok(Ok(()))
}

fn is_inference(batch_norm: &Node) -> bool {
    batch_norm.outputs.len() == 1 && batch_norm.int("training_mode") != Some(1) && batch_norm.int("spatial") != Some(0)
}

fn head(edit: &Edit, node: &Node) -> Option<Head> {
    let weight =
        edit.g.var(node.input(1)).constant().filter(|weight| weight.dtype == DType::FLOAT && weight.count() > 0)?;
    let (count, dims) = (weight.count() as u64, weight.dims.iter().map(|&size| size as u64).collect::<Vec<_>>());
    let by_rows = |rows: u64| Channels { run: count / rows, cycle: rows, group: count };
    let is_plain = |factor| node.float(factor).is_none_or(|factor| factor == 1.0);
    let (layout, rank) = match (&*node.op, &dims[..]) {
        ("Conv", [outputs, _, _, ..]) => (by_rows(*outputs), dims.len()),
        // Stored as (inputs, outputs / groups, …).
        ("ConvTranspose", [inputs, outputs, _, ..]) => {
            let groups =
                u64::try_from(node.int("group").unwrap_or(1)).ok().filter(|&groups| inputs.is_multiple_of(groups))?;
            (Channels { run: count / inputs / outputs, cycle: *outputs, group: count / groups }, dims.len())
        }
        ("Gemm", [rows, columns]) if is_plain("alpha") && is_plain("beta") => match node.int("transB") {
            Some(1) => (by_rows(*rows), 2),
            _ => (Channels { run: 1, cycle: *columns, group: count }, 2),
        },
        ("BatchNormalization", [_]) if is_inference(node) => (by_rows(count), edit.g.var(node.input(0)).rank()),
        _ => return None,
    };
    (rank >= 2).then(|| Head { weight, layout, channels: (count / layout.group * layout.cycle) as usize, rank })
}

/// A float constant of one value, or of one per channel, whose shape `fits`.
fn vector(edit: &Edit, id: ValueId, channels: usize, fits: impl Fn(&[i64]) -> bool) -> Result<Option<Vec<f64>>> {
    let is_usable = |tensor: &Tensor| tensor.dtype == DType::FLOAT && [1, channels as i64].contains(&tensor.count());
    let Some(tensor) = edit.g.var(id).constant().filter(|tensor| is_usable(tensor) && fits(&tensor.dims)) else {
        return Ok(None);
    };
    Ok(Some(tensor.floats()?.into_iter().map(f64::from).cycle().take(channels).collect()))
}

/// What `node` does to each channel of `x`, if that is all it does.
fn affine(edit: &Edit, node: &Node, x: ValueId, head: &Head) -> Result<Option<Vec<Affine>>> {
    let (op, is_first) = (node.standard_op(), node.input(0) == x);
    if op == "BatchNormalization" && is_first && is_inference(node) {
        let input = |index| vector(edit, node.input(index), head.channels, |dims| dims.len() == 1);
        let (Some(scale), Some(shift), Some(mean), Some(variance)) = (input(1)?, input(2)?, input(3)?, input(4)?)
        else {
            return Ok(None);
        };
        let channel = |at: usize| {
            let scale = scale[at] / (variance[at] + f64::from(node.float("epsilon").unwrap_or(1e-5))).sqrt();
            Affine { scale, shift: shift[at] - scale * mean[at] }
        };
        return Ok(Some((0..head.channels).map(channel).collect()));
    }
    let step: fn(f64) -> Affine = match (op, is_first) {
        _ if node.inputs.len() != 2 || node.outputs.len() != 1 => return Ok(None),
        ("Mul", _) => |scale| Affine { scale, shift: 0.0 },
        ("Div", true) => |divisor| Affine { scale: divisor.recip(), shift: 0.0 },
        ("Add", _) => |shift| Affine { scale: 1.0, shift },
        ("Sub", true) => |subtrahend| Affine { scale: 1.0, shift: -subtrahend },
        _ => return Ok(None),
    };
    // Broadcasting aligns from the right, and only the channel axis may be longer than 1.
    let is_per_channel = |dims: &[i64]| {
        dims.len() <= head.rank && (head.rank - dims.len()..).zip(dims).all(|(axis, &size)| size == 1 || axis == 1)
    };
    let operand = vector(edit, node.input(is_first.into()), head.channels, is_per_channel)?;
    Ok(operand.map(|operand| operand.into_iter().map(step).collect()))
}
