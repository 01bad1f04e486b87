//! `a·(W·x + b) + c = (a·W)·x + (a·b + c)` for each output channel.
//!
//! The weights are not touched here: they get a factor per channel, which is applied while they are written.

use super::edit::{Edit, Skip};
use super::magnitude::largest_magnitude;
use crate::Result;
use crate::files::{Channels, Data};
use crate::graph::{DType, Node, Tensor, ValueId};

/// Only a weight above 5e33 overflows under such a factor. Scanning for one would make a conversion read its weights
/// twice, so large weights are left to the writer, which fails on an overflow.
const ORDINARY_FACTOR: f32 = 65536.0;
/// A weight of no more elements costs nothing to scan.
const SMALL_WEIGHT: i64 = 1 << 10;

/// A node that can take in a scale and a shift of its output's channels.
struct Head {
    weight: Tensor,
    layout: Channels,
    channels: usize,
    /// Of its output.
    rank: usize,
    may_be_scaled: bool,
    /// The factor above which the weight is scanned for an overflow.
    trusted_factor: f32,
    /// What that scan found.
    largest: Option<f32>,
}

/// `scale·x + shift` for one channel.
#[derive(Clone, Copy)]
struct Affine {
    scale: f64,
    shift: f64,
}

impl Affine {
    fn then(self, next: Self) -> Self {
        Self { scale: next.scale * self.scale, shift: next.scale * self.shift + next.shift }
    }
}

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["Conv", "ConvTranspose", "Gemm", "BatchNormalization"]) {
        if !edit.is_removed(index) && edit.g.opset() >= 7 {
            fold_into(edit, index)?;
        }
    }
    Ok(())
}

/// Takes in one follower after another, for as long as that is safe.
fn fold_into(edit: &mut Edit, index: usize) -> Result<()> {
    let Some(mut head) = head(edit, edit.node(index)) else { return Ok(()) };
    let mut folded = None;
    loop {
        let output = edit.node(index).output(0);
        let Some(follower) = edit.only_reader(output) else { break };
        let Some(steps) = affine(edit, edit.node(follower), output, &head)? else { break };
        let so_far = if folded.is_some() { folded.clone() } else { bias(edit, edit.node(index), &head)? };
        let Some(so_far) = so_far else {
            edit.skip(index, "its bias is not one constant per channel");
            break;
        };
        let total: Vec<Affine> = so_far.into_iter().zip(steps).map(|(so_far, step)| so_far.then(step)).collect();
        if let Some(reason) = head.obstacle(&total)? {
            edit.skip(index, reason);
            break;
        }
        folded = Some(total);
        let result = edit.node(follower).output(0);
        edit.remove(follower);
        edit.hand_over(output, result);
        edit.count_change();
    }
    if let Some(total) = folded {
        set_weights(edit, index, &head, &total);
    }
    Ok(())
}

fn set_weights(edit: &mut Edit, index: usize, head: &Head, total: &[Affine]) {
    let g = edit.g;
    let weight = &head.weight;
    let is_batch_norm = edit.node(index).op == "BatchNormalization";
    let [weight_role, bias_role] = if is_batch_norm { ["scale", "shift"] } else { ["weight", "bias"] };
    edit.name_after(index, "");

    let shifts: Vec<f32> = total.iter().map(|channel| channel.shift as f32).collect();
    let bias = weight.derived(vec![shifts.len() as i64], Data::from_floats(&shifts));
    edit.redirect(index, 2, g.named_constant(bias_role, bias));

    let factors: Vec<f32> = total.iter().map(|channel| channel.scale as f32).collect();
    if factors.iter().any(|&factor| factor != 1.0) {
        let scaled = weight.derived(weight.dims.clone(), weight.data.clone().scaled(head.layout, factors));
        edit.redirect(index, 1, g.named_constant(weight_role, scaled));
    }
}

impl Head {
    /// Why the weights cannot take in `total`.
    fn obstacle(&mut self, total: &[Affine]) -> Result<Option<Skip>> {
        const NOT_FINITE: Skip = "the folded weights would not be finite";
        let factors = total.iter().map(|channel| channel.scale as f32);
        let shifts = total.iter().map(|channel| channel.shift as f32);
        if !factors.clone().chain(shifts).all(f32::is_finite) {
            return Ok(Some(NOT_FINITE));
        }
        if !self.may_be_scaled && factors.clone().any(|factor| factor != 1.0) {
            return Ok(Some("its weights are shared"));
        }
        let factor = factors.map(f32::abs).fold(0.0, f32::max);
        if factor > self.trusted_factor && !(factor * self.largest_weight()?).is_finite() {
            return Ok(Some(NOT_FINITE));
        }
        Ok(None)
    }

    fn largest_weight(&mut self) -> Result<f32> {
        match self.largest {
            Some(largest) => Ok(largest),
            None => Ok(*self.largest.insert(largest_magnitude(&self.weight.data)?)),
        }
    }
}

fn is_inference(batch_norm: &Node) -> bool {
    batch_norm.outputs.len() == 1 && batch_norm.int("training_mode") != Some(1) && batch_norm.int("spatial") != Some(0)
}

fn head(edit: &Edit, node: &Node) -> Option<Head> {
    let weight = edit.g.var(node.input(1)).constant()?;
    if weight.dtype != DType::FLOAT || weight.count() == 0 {
        return None;
    }
    let layout = layout(node, &weight)?;
    let rank = if node.op == "BatchNormalization" { edit.g.var(node.input(0)).rank() } else { weight.dims.len() };
    if rank < 2 {
        return None;
    }
    let channels = (weight.count() as u64 / layout.group * layout.cycle) as usize;
    // Folding copies a shared weight. Our own models accept that: OpenCV 5.0 would fold into the shared one.
    let may_be_scaled = !node.is_from_file || edit.only_reader(node.input(1)).is_some();
    let trusted_factor = if edit.is_converted && weight.count() > SMALL_WEIGHT { ORDINARY_FACTOR } else { 1.0 };
    Some(Head { weight, layout, channels, rank, may_be_scaled, trusted_factor, largest: None })
}

/// Where each output channel lies in a node's weight.
fn layout(node: &Node, weight: &Tensor) -> Option<Channels> {
    let count = weight.count() as u64;
    let dims: Vec<u64> = weight.dims.iter().map(|&size| size as u64).collect();
    let by_rows = |rows: u64| Channels { run: count / rows, cycle: rows, group: count };
    let is_one = |factor| node.float(factor).is_none_or(|factor| factor == 1.0);
    match (&*node.op, &dims[..]) {
        ("Conv", &[outputs, _, _, ..]) => Some(by_rows(outputs)),
        // Stored as (inputs, outputs / groups, …).
        ("ConvTranspose", &[inputs, outputs, _, ..]) => {
            let groups = u64::try_from(node.int("group").unwrap_or(1)).ok()?;
            if !inputs.is_multiple_of(groups) {
                return None;
            }
            Some(Channels { run: count / inputs / outputs, cycle: outputs, group: count / groups })
        }
        ("Gemm", &[rows, columns]) if is_one("alpha") && is_one("beta") => match node.int("transB") {
            None | Some(0) => Some(Channels { run: 1, cycle: columns, group: count }),
            Some(_) => Some(by_rows(rows)),
        },
        ("BatchNormalization", [_]) if is_inference(node) => Some(by_rows(count)),
        _ => None,
    }
}

/// What the head's own bias does to each channel.
fn bias(edit: &Edit, node: &Node, head: &Head) -> Result<Option<Vec<Affine>>> {
    let shifts = match node.input(2) {
        ValueId::ABSENT => Some(vec![0.0; head.channels]),
        bias => vector(edit, bias, head.channels, |dims| dims.len() < 2 || dims[0] == 1)?,
    };
    Ok(shifts.map(|shifts| shifts.into_iter().map(|shift| Affine { scale: 1.0, shift }).collect()))
}

/// A float constant of one value, or of one per channel, whose shape `fits`.
fn vector(edit: &Edit, id: ValueId, channels: usize, fits: impl Fn(&[i64]) -> bool) -> Result<Option<Vec<f64>>> {
    let Some(tensor) = edit.g.var(id).constant() else { return Ok(None) };
    if tensor.dtype != DType::FLOAT || ![1, channels as i64].contains(&tensor.count()) || !fits(&tensor.dims) {
        return Ok(None);
    }
    Ok(Some(tensor.floats()?.into_iter().map(f64::from).cycle().take(channels).collect()))
}

/// What `node` does to each channel of `x`, if that is all it does.
fn affine(edit: &Edit, node: &Node, x: ValueId, head: &Head) -> Result<Option<Vec<Affine>>> {
    let is_first = node.input(0) == x;
    if node.output(0) == ValueId::ABSENT {
        return Ok(None);
    }
    let step: fn(f64) -> Affine = match node.standard_op() {
        "BatchNormalization" if is_first && is_inference(node) => return normalisation(edit, node, head.channels),
        _ if node.inputs.len() != 2 || node.outputs.len() != 1 => return Ok(None),
        "Mul" => |scale| Affine { scale, shift: 0.0 },
        "Div" if is_first => |divisor| Affine { scale: divisor.recip(), shift: 0.0 },
        "Add" => |shift| Affine { scale: 1.0, shift },
        "Sub" if is_first => |subtrahend| Affine { scale: 1.0, shift: -subtrahend },
        _ => return Ok(None),
    };
    // Broadcasting aligns from the right, and only the channel axis may be longer than 1.
    let is_per_channel = |dims: &[i64]| {
        dims.len() <= head.rank && (head.rank - dims.len()..).zip(dims).all(|(axis, &size)| size == 1 || axis == 1)
    };
    let operand = if is_first { node.input(1) } else { node.input(0) };
    let operand = vector(edit, operand, head.channels, is_per_channel)?;
    Ok(operand.map(|operand| operand.into_iter().map(step).collect()))
}

fn normalisation(edit: &Edit, batch_norm: &Node, channels: usize) -> Result<Option<Vec<Affine>>> {
    let input = |index| vector(edit, batch_norm.input(index), channels, |dims| dims.len() == 1);
    let [Some(scale), Some(shift), Some(mean), Some(variance)] = [input(1)?, input(2)?, input(3)?, input(4)?] else {
        return Ok(None);
    };
    let epsilon = f64::from(batch_norm.float("epsilon").unwrap_or(1e-5));
    let channel = |at: usize| {
        let scale = scale[at] / (variance[at] + epsilon).sqrt();
        Affine { scale, shift: shift[at] - scale * mean[at] }
    };
    Ok(Some((0..channels).map(channel).collect()))
}
