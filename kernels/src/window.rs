//! The geometry of a sliding window.

/// A window along one spatial axis. Its kernel, stride and dilation are positive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad_before: usize,
    pub pad_after: usize,
}

/// The part of a window that lies within the input, at one of its places along an axis.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Reach {
    /// The first of the kernel's positions that is inside, and how many are.
    pub first_tap: usize,
    pub taps: usize,
    /// The input's position under the first of them.
    pub start: usize,
}

impl Window {
    /// The number of places that it takes on an input of this size.
    fn places(&self, size: usize) -> Option<usize> {
        let extent = self.kernel.checked_sub(1)?.checked_mul(self.dilation)?.checked_add(1)?;
        let padded = size.checked_add(self.pad_before)?.checked_add(self.pad_after)?;
        Some(padded.checked_sub(extent)?.checked_div(self.stride)? + 1)
    }

    pub(crate) fn reach(&self, place: usize, size: usize) -> Reach {
        // Positions count from the start of the padding.
        let origin = place * self.stride;
        let taps_before = |position: usize| position.saturating_sub(origin).div_ceil(self.dilation).min(self.kernel);
        let first_tap = taps_before(self.pad_before);
        let taps = taps_before(self.pad_before + size) - first_tap;
        let start = if taps == 0 { 0 } else { origin + first_tap * self.dilation - self.pad_before };
        Reach { first_tap, taps, start }
    }
}

/// The shape of what windows make of an input, with this many channels.
pub(crate) fn output_shape(input: &[usize], channels: usize, windows: &[Window]) -> Option<Vec<usize>> {
    if input.len() != windows.len() + 2 {
        return None;
    }
    let mut shape = vec![input[0], channels];
    for (window, &size) in windows.iter().zip(&input[2..]) {
        shape.push(window.places(size)?);
    }
    Some(shape)
}
