//! Scans a weight for its largest value, without holding it in memory.

use rayon::prelude::*;

use crate::Result;
use crate::files::Data;
use crate::threads::in_pool;

/// What one thread scans at a time.
const STRETCH: u64 = 4 << 20;

/// NaN if there is one.
pub fn largest_magnitude(floats: &Data) -> Result<f32> {
    let scan = |stretch: u64| {
        let start = stretch * STRETCH;
        let mut largest = 0;
        // Magnitudes order as their bits do, and integers compare in bulk.
        floats.part(start..floats.len().min(start + STRETCH)).for_each_floats(|floats| {
            largest = floats.iter().fold(largest, |largest, value| largest.max(value.abs().to_bits() as i32));
        })?;
        Ok(largest as u32)
    };
    let stretches = floats.len().div_ceil(STRETCH);
    let largest = if stretches <= 1 {
        scan(0)?
    } else {
        in_pool(|| (0..stretches).into_par_iter().map(scan).try_reduce(|| 0, |a, b| Ok(a.max(b))))?
    };
    Ok(f32::from_bits(largest))
}
