//! OpenCV 4.6 refuses or miscomputes most broadcasting, so the smaller operand is brought to the result's shape.

use super::{FIRST_OPSET, ask};
use crate::Result;
use crate::graph::infer::Site;
use crate::graph::{DType, Dim, Var};
use crate::passes::edit::Edit;

pub const ARITHMETIC: &[&str] = &["Add", "Sub", "Mul", "Div"];
const MAX_ELEMENTS: i64 = 1 << 22;
const MAX_COPIES: i64 = 1024;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(ARITHMETIC) {
        for input in 0..2 {
            if edit.g.opset() < FIRST_OPSET || !ask(edit, index, |site| is_unusual_broadcast(site, input)) {
                continue;
            }
            let operand = edit.g.var(edit.node(index).input(input));
            let shape = edit.g.var(edit.node(index).output(0)).shape();
            edit.name_after(index, "");
            match spelt_out(operand, &shape) {
                Some(full) => {
                    edit.redirect(index, input, full);
                    edit.count_change();
                }
                None => edit.skip(index, "it needs a result of a fixed and moderate size"),
            }
        }
    }
    Ok(())
}

/// Whether the pass would have work to do on a node.
pub fn has_unusual_broadcast(site: Site) -> bool {
    ARITHMETIC.contains(&site.node.standard_op()) && (0..2).any(|input| is_unusual_broadcast(site, input))
}

/// Whether an operand of arithmetic is broadcast in another way than the few that OpenCV 4.6 computes right.
fn is_unusual_broadcast(site: Site, input: usize) -> bool {
    let operand = site.input(input);
    let (Some(own), Some(result)) = (&operand.shape, &site.values[site.node.output(0)].shape) else { return false };
    if operand.dtype != DType::FLOAT || own == result || own.len() > result.len() {
        return false;
    }
    let aligned = [&vec![Dim::Known(1); result.len() - own.len()], &own[..]].concat();
    let spans_only = |axes: &[usize]| {
        let fits = |(axis, size): (usize, &Dim)| if axes.contains(&axis) { *size == result[axis] } else { *size == 1 };
        aligned.iter().enumerate().all(fits)
    };
    let is_usual = match operand.constant() {
        Some(_) => spans_only(&[]) || spans_only(&[1]),
        // A gate for each channel, or for each pixel, of one image.
        None => site.node.op == "Mul" && own.len() == 4 && result[0] == 1 && (spans_only(&[1]) || spans_only(&[2, 3])),
    };
    !is_usual
}

fn spelt_out<'g>(operand: Var<'g>, shape: &[Dim]) -> Option<Var<'g>> {
    let sizes = Dim::all_known(shape)?;
    let own = Dim::all_known(&operand.shape())?;
    let own = [vec![1; sizes.len() - own.len()], own].concat();
    if !(1..=MAX_ELEMENTS).contains(&sizes.iter().copied().fold(1, i64::saturating_mul)) {
        return None;
    }
    if operand.constant().is_some() {
        return Some(operand.expand(shape));
    }
    let repeated: Vec<usize> = (0..sizes.len()).filter(|&axis| own[axis] != sizes[axis]).collect();
    if repeated.iter().any(|&axis| sizes[axis] > MAX_COPIES) {
        return None;
    }
    let mut full = operand.reshape(&own.iter().map(Dim::from).collect::<Vec<_>>());
    for axis in repeated {
        full = full.g.concat(&vec![full; sizes[axis] as usize], axis);
    }
    Some(full)
}
