//! Helpers for the processor's vectors.
//!
//! Code that is generic over [`Simd`] is compiled once for each instruction set. It must be `#[inline(always)]`,
//! since only then does it come under the target features of the `dispatch!` or `vectorize` above it.

use fearless_simd::Level;
use fearless_simd::prelude::*;

/// The floats in the widest vector of any processor.
pub const MAX_LANES: usize = 16;

#[cfg(test)]
thread_local! {
    /// Lets tests try the instruction sets below the best one.
    pub static FORCED_LEVEL: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) };
}

/// The best instruction set that this processor has.
pub fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = FORCED_LEVEL.get() {
        return level;
    }
    Level::new()
}

#[inline(always)]
pub fn lanes<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, floats: &[f32], start: usize) -> S::f32s {
    S::f32s::from_slice(simd, &floats[start..start + lanes(simd)])
}

/// Writes as many lanes as the slice has room for.
#[inline(always)]
pub fn store<S: Simd>(simd: S, vector: S::f32s, floats: &mut [f32]) {
    if let Some(whole) = floats.get_mut(..lanes(simd)) {
        return vector.store_slice(whole);
    }
    let mut padded = [0.0; MAX_LANES];
    vector.store_slice(&mut padded[..lanes(simd)]);
    copy_few(&padded[..floats.len()], floats);
}

/// Copies fewer than [`MAX_LANES`] floats. A call of `memcpy` would make the caller put its vectors on the stack.
#[inline(always)]
fn copy_few(source: &[f32], target: &mut [f32]) {
    let mut done = 0;
    for piece in [8, 4, 2, 1] {
        if source.len() & piece != 0 {
            target[done..done + piece].copy_from_slice(&source[done..done + piece]);
            done += piece;
        }
    }
}
