//! The size of a resized top.

use crate::Result;
use crate::graph::Dim;
use crate::layers::Layer;
use crate::layers::context::{fixed, positive};

/// The longest side that a top can be given, since tables of that length are computed at conversion.
const MAX_SIDE: i64 = 1 << 17;
/// A scale can multiply a dynamic size if it is a fraction with at most this denominator…
const MAX_DENOMINATOR: i64 = 1024;
/// …that gives the fork's result for every size up to this one.
const MAX_CHECKED_SIZE: i64 = 1 << 14;

/// A side that `field` gives as a number.
pub fn given(field: &str, side: impl Into<i64>) -> Result<Dim> {
    checked(field, positive(field, side)?.into())
}

/// The height and width of a bottom.
pub fn of_bottom(layer: &Layer, bottom: usize) -> Result<[Dim; 2]> {
    let [_, _, height, width] = layer.padded_shape(bottom)?;
    Ok([height, width])
}

/// `size · scale` in float32, rounded down.
pub fn scaled(size: &Dim, field: &str, scale: f32) -> Result<Dim> {
    ensure!(scale > 0.0 && scale <= MAX_SIDE as f32, "`{field}` must be above 0 and at most {MAX_SIDE}, not {scale}");
    if size.known().is_none()
        && let Some((numerator, denominator)) = as_fraction(scale)
    {
        return Ok((size * numerator).div_floor(denominator));
    }
    checked(field, product(fixed(size)?, scale).into())
}

/// Layers that align the corners divide by a top side less 1.
pub fn require_two_pixels(top: &[Dim; 2]) -> Result<()> {
    ensure!(top.iter().all(|side| *side != 1), "its `top` would have a side of 1, for which the fork divides by zero");
    Ok(())
}

fn product(size: i64, scale: f32) -> i64 {
    (size as f32 * scale) as i64
}

fn as_fraction(scale: f32) -> Option<(i64, i64)> {
    let mut fractions = (1..=MAX_DENOMINATOR).map(|below| ((scale * below as f32).round() as i64, below));
    let (above, below) = fractions.find(|&(above, below)| above as f32 / below as f32 == scale)?;
    let always_agrees = below == 1 || (1..=MAX_CHECKED_SIZE).all(|size| size * above / below == product(size, scale));
    always_agrees.then_some((above, below))
}

fn checked(field: &str, side: Dim) -> Result<Dim> {
    let is_usable = side.known().is_none_or(|side| (1..=MAX_SIDE).contains(&side));
    ensure!(is_usable, "`{field}` gives the top a side of {side}, which must be from 1 to {MAX_SIDE}");
    Ok(side)
}
