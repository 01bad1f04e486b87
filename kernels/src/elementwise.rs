//! Functions of one element, and of two with broadcasting.

use fearless_simd::dispatch;

use crate::layout::Order;
use crate::vector::level;
use crate::{Array, parallel, strided};

#[derive(Clone, Copy, Debug)]
pub enum Unary {
    Abs,
    /// The least and the largest result.
    Clip(f32, f32),
    /// With its alpha.
    Elu(f32),
    Exp,
    /// With the slope below zero.
    Leaky(f32),
    Log,
    Neg,
    Sigmoid,
    Softplus,
    Sqrt,
    Tanh,
}

#[derive(Clone, Copy, Debug)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    Pow,
    /// The right operand is the slope below zero.
    Leaky,
}

pub fn unary(function: Unary, x: &Array) -> Option<Array> {
    let order = x.layout.nearest_order();
    let x = x.dense(order)?;
    Array::build(x.shape(), order, |floats, _| {
        parallel::fill_rows(floats, 1, x.count(), &|first, floats| {
            dispatch!(level(), _ => apply(function, &x.memory()[first..], floats));
        });
        Some(())
    })
}

/// The compiler turns these loops into vector instructions.
#[inline(always)]
fn apply(function: Unary, source: &[f32], target: &mut [f32]) {
    macro_rules! each {
        ($x:ident => $result:expr) => {
            for (out, &$x) in target.iter_mut().zip(source) {
                *out = $result;
            }
        };
    }
    match function {
        Unary::Abs => each!(x => x.abs()),
        Unary::Clip(least, most) => each!(x => smaller(larger(x, least), most)),
        Unary::Elu(alpha) => each!(x => if x > 0.0 { x } else { alpha * (exp(x) - 1.0) }),
        Unary::Exp => each!(x => exp(x)),
        Unary::Leaky(slope) => each!(x => leaky(x, slope)),
        Unary::Log => each!(x => x.ln()),
        Unary::Neg => each!(x => -x),
        Unary::Sigmoid => each!(x => 1.0 / (1.0 + exp(-x))),
        Unary::Softplus => each!(x => larger(x, 0.0) + ln_of_one_plus(exp(-x.abs()))),
        Unary::Sqrt => each!(x => x.sqrt()),
        Unary::Tanh => each!(x => tanh(x)),
    }
}

/// The shape that two shapes are broadcast to, if they can be.
pub fn broadcast_shape(left: &[usize], right: &[usize]) -> Vec<usize> {
    let size_from_end = |shape: &[usize], back: usize| shape.iter().rev().nth(back).copied().unwrap_or(1);
    let rank = left.len().max(right.len());
    (0..rank).rev().map(|back| size_from_end(left, back).max(size_from_end(right, back))).collect()
}

pub fn binary(function: Binary, left: &Array, right: &Array) -> Option<Array> {
    let shape = broadcast_shape(left.shape(), right.shape());
    let whole = [left, right].into_iter().find(|operand| operand.shape() == shape);
    let order = whole.map_or(Order::Standard, |operand| operand.layout.nearest_order());
    let left = &left.broadcast(&shape)?;
    let right = &right.broadcast(&shape)?;
    Array::build(&shape, order, |floats, layout| {
        match function {
            Binary::Add => strided::combine(left, right, floats, layout, |a, b| a + b),
            Binary::Sub => strided::combine(left, right, floats, layout, |a, b| a - b),
            Binary::Mul => strided::combine(left, right, floats, layout, |a, b| a * b),
            Binary::Div => strided::combine(left, right, floats, layout, |a, b| a / b),
            Binary::Max => strided::combine(left, right, floats, layout, larger),
            Binary::Min => strided::combine(left, right, floats, layout, smaller),
            Binary::Pow => strided::combine(left, right, floats, layout, f32::powf),
            Binary::Leaky => strided::combine(left, right, floats, layout, leaky),
        }
        Some(())
    })
}

/// NaN if either is, unlike `f32::max`.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b || a.is_nan() { a } else { b }
}

#[inline(always)]
fn smaller(a: f32, b: f32) -> f32 {
    if a < b || a.is_nan() { a } else { b }
}

#[inline(always)]
fn leaky(x: f32, slope: f32) -> f32 {
    if x < 0.0 { x * slope } else { x }
}

/// The polynomial with these coefficients, the constant first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum * x + coefficients[index];
    }
    sum
}

/// `2ⁿ · eʳ` with |r| ≤ ln(2) / 2, where Taylor's series is exact to float32. The standard library's is not vectorised.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    // ln(2) in two parts, of which the first has so few bits that its multiples are exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

    // Beyond these the result is zero or infinite.
    let x = x.clamp(-104.0, 89.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let n = rounded - ROUNDER;
    let r = x - n * LN_2_HIGH - n * LN_2_LOW;
    let series = polynomial(r, [1.0, 1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0]);
    // 2ⁿ itself may be out of range, so it is applied in halves.
    let exponent = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()).cast_signed();
    let half = exponent >> 1;
    series * power_of_two(half) * power_of_two(exponent - half)
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent + 127).cast_unsigned() << 23)
}

/// For x from 0 to 1, as `2 · artanh(x / (2 + x))`.
#[inline(always)]
fn ln_of_one_plus(x: f32) -> f32 {
    let s = x / (2.0 + x);
    2.0 * s * polynomial(s * s, [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0, 1.0 / 13.0])
}

#[inline(always)]
fn tanh(x: f32) -> f32 {
    // Near zero the difference below would cancel, and Taylor's series takes over.
    let series = x * polynomial(x * x, [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0]);
    let by_exp = (1.0 - 2.0 / (exp(2.0 * x.abs()) + 1.0)).copysign(x);
    if x.abs() < 0.3 { series } else { by_exp }
}
