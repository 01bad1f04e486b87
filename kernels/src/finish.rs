//! What usually follows a convolution, done while its sums are still at hand.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::layout::Order;
use crate::vector::{MAX_LANES, lanes, level, load, store};
use crate::{Array, parallel};

/// For each channel: `x · scale + shift`, plus a residual if one is given, times a slope if negative, kept in bounds.
pub struct Finish {
    channels: usize,
    /// These three are padded, so that a whole vector can be read at any channel.
    scale: Vec<f32>,
    shift: Vec<f32>,
    slope: Option<Vec<f32>>,
    bounds: Option<[f32; 2]>,
}

impl Finish {
    /// Each slice has one number for each channel.
    pub fn new(scale: &[f32], shift: &[f32], slope: Option<&[f32]>, bounds: Option<[f32; 2]>) -> Self {
        let padded = |values: &[f32]| [values, &[0.0; MAX_LANES]].concat();
        Self { channels: scale.len(), scale: padded(scale), shift: padded(shift), slope: slope.map(padded), bounds }
    }

    /// One that changes nothing.
    pub fn identity(channels: usize) -> Self {
        Self::new(&vec![1.0; channels], &vec![0.0; channels], None, None)
    }

    /// Checks that it suits a result of this shape, and gives the residual with its channels last.
    pub(crate) fn fit(&self, shape: &[usize], residual: Option<&Array>) -> Option<Option<Array>> {
        if shape.get(1) != Some(&self.channels) {
            return None;
        }
        match residual {
            Some(residual) if residual.shape() == shape => residual.dense(Order::ChannelsLast).map(Some),
            Some(_) => None,
            None => Some(None),
        }
    }

    /// Finishes an array in a pass of its own.
    pub fn apply(&self, x: &Array, residual: Option<&Array>) -> Option<Array> {
        let residual = self.fit(x.shape(), residual)?;
        let x = x.dense(Order::ChannelsLast)?;
        Array::build(x.shape(), Order::ChannelsLast, |floats, _| {
            parallel::fill_rows(floats, self.channels, x.count(), &|first_pixel, floats| {
                let start = first_pixel * self.channels;
                let residual = residual.as_ref().map(|residual| &residual.memory()[start..]);
                dispatch!(level(), simd => self.apply_to_pixels(simd, &x.memory()[start..], residual, floats));
            });
            Some(())
        })
    }

    #[inline(always)]
    fn apply_to_pixels<S: Simd>(&self, simd: S, source: &[f32], residual: Option<&[f32]>, target: &mut [f32]) {
        for pixel in (0..target.len()).step_by(self.channels) {
            // A pixel's last vector may spill into the next pixel, which is written after it.
            for channel in (0..self.channels).step_by(lanes(simd)) {
                let at = pixel + channel;
                let finished = self.at(simd, channel).apply(load(simd, source, at), residual, at);
                store(simd, finished, &mut target[at..]);
            }
        }
    }

    /// The numbers for the vector of channels that starts at `channel`.
    #[inline(always)]
    pub(crate) fn at<S: Simd>(&self, simd: S, channel: usize) -> Lanes<S> {
        let slope = match &self.slope {
            Some(slope) => load(simd, slope, channel),
            None => S::f32s::splat(simd, 1.0),
        };
        let [least, most] = self.bounds.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        Lanes {
            simd,
            scale: load(simd, &self.scale, channel),
            shift: load(simd, &self.shift, channel),
            is_leaky: self.slope.is_some(),
            slope,
            least: S::f32s::splat(simd, least),
            most: S::f32s::splat(simd, most),
        }
    }
}

/// A [`Finish`] for one vector of channels.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<S: Simd> {
    simd: S,
    scale: S::f32s,
    shift: S::f32s,
    is_leaky: bool,
    slope: S::f32s,
    least: S::f32s,
    most: S::f32s,
}

impl<S: Simd> Lanes<S> {
    /// `position` is that of `x` in the residual. It compares and selects, so that NaN stays NaN on every processor.
    #[inline(always)]
    pub(crate) fn apply(&self, x: S::f32s, residual: Option<&[f32]>, position: usize) -> S::f32s {
        let mut y = x.mul_add(self.scale, self.shift);
        if let Some(residual) = residual {
            y += load(self.simd, residual, position);
        }
        if self.is_leaky {
            y = y.simd_lt(0.0).select(y * self.slope, y);
        }
        y = y.simd_lt(self.least).select(self.least, y);
        y.simd_gt(self.most).select(self.most, y)
    }
}
