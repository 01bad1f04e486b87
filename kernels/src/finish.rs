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
                let residual = residual.map(|residual| &residual[at..]);
                let finished = self.at(simd, channel).apply(load(simd, &source[at..]), residual);
                store(simd, finished, &mut target[at..]);
            }
        }
    }

    /// The numbers for the vector of channels that starts at `channel`.
    #[inline(always)]
    pub(crate) fn at<S: Simd>(&self, simd: S, channel: usize) -> Lanes<S> {
        let channels = channel..channel + lanes(simd);
        let scale = S::f32s::from_slice(simd, &self.scale[channels.clone()]);
        let shift = S::f32s::from_slice(simd, &self.shift[channels.clone()]);
        let slope = match &self.slope {
            Some(slope) => S::f32s::from_slice(simd, &slope[channels]),
            None => S::f32s::splat(simd, 1.0),
        };
        Lanes { simd, scale, shift, slope, is_leaky: self.slope.is_some(), bounds: self.bounds }
    }
}

/// A [`Finish`] for one vector of channels.
pub(crate) struct Lanes<S: Simd> {
    simd: S,
    scale: S::f32s,
    shift: S::f32s,
    slope: S::f32s,
    is_leaky: bool,
    bounds: Option<[f32; 2]>,
}

impl<S: Simd> Lanes<S> {
    /// Compares and selects, so that NaN stays NaN on every processor.
    #[inline(always)]
    pub(crate) fn apply(&self, x: S::f32s, residual: Option<&[f32]>) -> S::f32s {
        let mut y = x.mul_add(self.scale, self.shift);
        if let Some(residual) = residual {
            y += load(self.simd, residual);
        }
        if self.is_leaky {
            y = y.simd_lt(0.0).select(y * self.slope, y);
        }
        if let Some([least, most]) = self.bounds {
            let least = S::f32s::splat(self.simd, least);
            let most = S::f32s::splat(self.simd, most);
            y = y.simd_lt(least).select(least, y);
            y = y.simd_gt(most).select(most, y);
        }
        y
    }
}
