//! Sums and extremes along axes, and the normalisations that are made of them.

use fearless_simd::dispatch;

use crate::layout::Order;
use crate::vector::{MAX_LANES, level};
use crate::{Array, Binary, Unary, binary, parallel, unary};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Sum,
    Mean,
    /// These two pass over NaN.
    Max,
    Min,
}

/// The axes stay, with a size of 1.
pub fn reduce(reduction: Reduction, x: &Array, axes: &[usize]) -> Option<Array> {
    if axes.iter().any(|&axis| axis >= x.shape().len()) {
        return None;
    }
    let mut y = x.clone();
    for axis in (0..x.shape().len()).rev().filter(|axis| axes.contains(axis) && x.shape()[*axis] > 1) {
        y = match reduction {
            Reduction::Sum | Reduction::Mean => fold_axis(&y, axis, 0.0, |total, x| total + x)?,
            Reduction::Max => fold_axis(&y, axis, f32::NEG_INFINITY, |most, x| if x > most { x } else { most })?,
            Reduction::Min => fold_axis(&y, axis, f32::INFINITY, |least, x| if x < least { x } else { least })?,
        };
    }
    if reduction != Reduction::Mean {
        return Some(y);
    }
    binary(Binary::Div, &y, &Array::from_slice(&[], &[(x.count() / y.count()) as f32])?)
}

fn fold_axis(x: &Array, axis: usize, start: f32, fold: impl Fn(f32, f32) -> f32 + Sync) -> Option<Array> {
    let order = x.layout.nearest_order();
    let x = x.dense(order)?;
    let run = x.layout.strides[axis];
    let block_len = run * x.shape()[axis];
    let fold_runs = |totals: &mut [f32], block: &[f32]| {
        totals.fill(start);
        for values in block.chunks(totals.len()) {
            totals.iter_mut().zip(values).for_each(|(total, &value)| *total = fold(*total, value));
        }
    };
    let mut shape = x.shape().to_vec();
    shape[axis] = 1;
    Array::build(&shape, order, |floats, _| {
        parallel::fill_rows(floats, run, x.count(), &|first_block, floats| {
            let blocks = x.memory()[first_block * block_len..].chunks(block_len);
            for (totals, block) in floats.chunks_exact_mut(run).zip(blocks) {
                if run > 1 {
                    fold_runs(totals, block);
                } else {
                    // Totals side by side are faster than one, and round less.
                    let mut partial = [start; MAX_LANES];
                    fold_runs(&mut partial, block);
                    totals[0] = partial.into_iter().fold(start, &fold);
                }
            }
        });
        Some(())
    })
}

pub fn softmax(x: &Array, axis: usize) -> Option<Array> {
    // Few classes make short loops, unless the classes lie furthest apart in memory.
    if *x.shape().get(axis)? < MAX_LANES && axis > 0 {
        let inward: Vec<usize> =
            [axis].into_iter().chain((0..x.shape().len()).filter(|&other| other != axis)).collect();
        let outward: Vec<usize> = (1..=axis).chain([0]).chain(axis + 1..x.shape().len()).collect();
        return softmax(&x.permuted(&inward)?.dense(Order::Standard)?, 0)?.permuted(&outward);
    }
    let largest = reduce(Reduction::Max, x, &[axis])?;
    let powers = unary(Unary::Exp, &binary(Binary::Sub, x, &largest)?)?;
    binary(Binary::Div, &powers, &reduce(Reduction::Sum, &powers, &[axis])?)
}

/// `x / (bias + alpha · mean of the squares of the nearest channels)^beta`, with zeros beyond the edges.
pub fn normalise_locally(x: &Array, size: usize, alpha: f32, beta: f32, bias: f32) -> Option<Array> {
    let channels = *x.shape().get(1)?;
    let before = (size.checked_sub(1)? / 2).min(channels);
    let after = (size / 2).min(channels);
    let factor = alpha / size as f32;
    let x = x.dense(Order::ChannelsLast)?;
    Array::build(x.shape(), Order::ChannelsLast, |floats, _| {
        parallel::fill_rows(floats, channels, 4 * x.count(), &|first_pixel, floats| {
            let mut squares = vec![0.0; before + channels + after];
            let pixels = x.memory()[first_pixel * channels..].chunks(channels);
            dispatch!(level(), _ => for (target, pixel) in floats.chunks_exact_mut(channels).zip(pixels) {
                for (square, value) in squares[before..].iter_mut().zip(pixel) {
                    *square = value * value;
                }
                target.fill(0.0);
                for neighbour in 0..=before + after {
                    for (sum, square) in target.iter_mut().zip(&squares[neighbour..]) {
                        *sum += square;
                    }
                }
                for (sum, value) in target.iter_mut().zip(pixel) {
                    *sum = value / power(bias + factor * *sum, beta);
                }
            });
        });
        Some(())
    })
}

/// Nearly every net has an exponent of 0.75, for which roots are many times faster.
#[inline(always)]
fn power(base: f32, exponent: f32) -> f32 {
    if exponent == 0.75 { base.sqrt() * base.sqrt().sqrt() } else { base.powf(exponent) }
}
