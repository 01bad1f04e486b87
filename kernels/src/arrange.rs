//! Joining, padding and picking.

use crate::layout::{Layout, Order};
use crate::{Array, parallel, strided};

/// Joins arrays along an axis.
pub fn concat(parts: &[Array], axis: usize) -> Option<Array> {
    let largest = parts.iter().max_by_key(|part| part.count())?;
    let mut shape = largest.shape().to_vec();
    *shape.get_mut(axis)? = parts.iter().map(|part| part.shape().get(axis)).sum::<Option<usize>>()?;
    Array::build(&shape, largest.layout.nearest_order(), |floats, layout| {
        let mut start = 0;
        for part in parts {
            let size = part.shape()[axis];
            let place = layout.sliced(axis, start, size, 1).filter(|place| place.shape == part.shape())?;
            strided::copy(part, floats, &place);
            start += size;
        }
        Some(())
    })
}

/// Puts `value` before and after `x`, by one amount for each axis.
pub fn pad(x: &Array, before: &[usize], after: &[usize], value: f32) -> Option<Array> {
    pad_into(x, before, after, value, x.layout.nearest_order())
}

/// As [`pad`], giving a dense array in this order.
pub(crate) fn pad_into(x: &Array, before: &[usize], after: &[usize], value: f32, order: Order) -> Option<Array> {
    let rank = x.shape().len();
    if before.len() != rank || after.len() != rank {
        return None;
    }
    if before.iter().chain(after).all(|&amount| amount == 0) {
        return x.dense(order);
    }
    let padded_size = |axis: usize| x.shape()[axis].checked_add(before[axis])?.checked_add(after[axis]);
    let shape: Vec<usize> = (0..rank).map(padded_size).collect::<Option<_>>()?;
    let filler = Array::from_slice(&[], &[value])?;
    Array::build(&shape, order, |floats, layout| {
        let mut inside: Layout = layout.clone();
        for (axis, &size) in x.shape().iter().enumerate() {
            let borders =
                [inside.sliced(axis, 0, before[axis], 1), inside.sliced(axis, before[axis] + size, after[axis], 1)];
            for border in borders.iter().flatten() {
                strided::copy(&filler.broadcast(&border.shape)?, floats, border);
            }
            inside = inside.sliced(axis, before[axis], size, 1)?;
        }
        strided::copy(x, floats, &inside);
        Some(())
    })
}

/// Picks these positions along an axis.
pub fn take(x: &Array, axis: usize, positions: &[usize]) -> Option<Array> {
    let size = *x.shape().get(axis)?;
    if positions.iter().any(|&position| position >= size) {
        return None;
    }
    let order = x.layout.nearest_order();
    let x = x.dense(order)?;
    let run = x.layout.strides[axis];
    let mut shape = x.shape().to_vec();
    shape[axis] = positions.len();
    Array::build(&shape, order, |floats, _| {
        parallel::fill_rows(floats, run, floats.len(), &|first_run, floats| {
            let source = x.memory();
            let mut block = first_run / positions.len();
            let mut index = first_run % positions.len();
            for target in floats.chunks_exact_mut(run) {
                let start = (block * size + positions[index]) * run;
                match target {
                    [only] => *only = source[start],
                    _ => target.copy_from_slice(&source[start..start + run]),
                }
                index += 1;
                if index == positions.len() {
                    index = 0;
                    block += 1;
                }
            }
        });
        Some(())
    })
}
