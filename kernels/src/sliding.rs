//! Windows that keep to their own channel: pooling and depthwise convolution.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::finish::Lanes;
use crate::layout::Order;
use crate::vector::{lanes, level, load, store};
use crate::window::{Reach, output_shape};
use crate::{Array, Finish, Window, parallel};

/// The pixels that are folded at once, which keeps the processor busy while each waits for its last sum.
const TILE_PIXELS: usize = 4;
/// The pixels whose channels are all done before the next are begun, so that their inputs stay in the cache.
const BLOCK_PIXELS: usize = 4 * TILE_PIXELS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pooling {
    /// As in Caffe, NaN is passed over, and the least result is the least finite number.
    Max,
    /// The divisor counts the padding.
    AverageWithPadding,
    AverageOfInside,
}

pub fn pool(x: &Array, windows: &[Window], pooling: Pooling) -> Option<Array> {
    match pooling {
        Pooling::Max => slide(x, windows, Largest),
        Pooling::AverageOfInside => slide(x, windows, Average { divisor: None }),
        Pooling::AverageWithPadding => {
            slide(x, windows, Average { divisor: Some(windows.iter().map(|window| window.kernel as f32).product()) })
        }
    }
}

/// `weights` are (kernel positions, channels), and `residual` is laid out as the result is.
pub(crate) fn depthwise(
    x: &Array,
    weights: &[f32],
    windows: &[Window],
    finish: &Finish,
    residual: Option<&[f32]>,
) -> Option<Array> {
    slide(x, windows, Weighted { weights, finish, residual })
}

/// Makes one number of those under a window, for a vector of channels.
trait Fold: Sync {
    const START: f32;
    /// What [`Self::end`] needs for all pixels that have the same taps.
    type Ending<S: Simd>;

    /// Those of the taps, as (kernel positions, channels).
    #[inline(always)]
    fn weights(&self) -> Option<&[f32]> {
        None
    }

    fn add<S: Simd>(total: S::f32s, x: S::f32s, weight: S::f32s) -> S::f32s;

    fn ending<S: Simd>(&self, simd: S, channel: usize, taps: usize) -> Self::Ending<S>;

    /// `position` is the total's in the whole result.
    fn end<S: Simd>(&self, ending: &Self::Ending<S>, total: S::f32s, position: usize) -> S::f32s;
}

struct Largest;

impl Fold for Largest {
    const START: f32 = f32::MIN;
    type Ending<S: Simd> = ();

    #[inline(always)]
    fn add<S: Simd>(total: S::f32s, x: S::f32s, _: S::f32s) -> S::f32s {
        x.simd_gt(total).select(x, total)
    }

    #[inline(always)]
    fn ending<S: Simd>(&self, _: S, _: usize, _: usize) {}

    #[inline(always)]
    fn end<S: Simd>(&self, _: &(), total: S::f32s, _: usize) -> S::f32s {
        total
    }
}

struct Average {
    /// `None` for the number of taps inside the input.
    divisor: Option<f32>,
}

impl Fold for Average {
    const START: f32 = 0.0;
    type Ending<S: Simd> = f32;

    #[inline(always)]
    fn add<S: Simd>(total: S::f32s, x: S::f32s, _: S::f32s) -> S::f32s {
        total + x
    }

    #[inline(always)]
    fn ending<S: Simd>(&self, _: S, _: usize, taps: usize) -> f32 {
        self.divisor.unwrap_or(taps as f32)
    }

    #[inline(always)]
    fn end<S: Simd>(&self, divisor: &f32, total: S::f32s, _: usize) -> S::f32s {
        total / *divisor
    }
}

struct Weighted<'a> {
    weights: &'a [f32],
    finish: &'a Finish,
    residual: Option<&'a [f32]>,
}

impl Fold for Weighted<'_> {
    const START: f32 = 0.0;
    type Ending<S: Simd> = Lanes<S>;

    #[inline(always)]
    fn weights(&self) -> Option<&[f32]> {
        Some(self.weights)
    }

    #[inline(always)]
    fn add<S: Simd>(total: S::f32s, x: S::f32s, weight: S::f32s) -> S::f32s {
        x.mul_add(weight, total)
    }

    #[inline(always)]
    fn ending<S: Simd>(&self, simd: S, channel: usize, _: usize) -> Lanes<S> {
        self.finish.at(simd, channel)
    }

    #[inline(always)]
    fn end<S: Simd>(&self, finish: &Lanes<S>, total: S::f32s, position: usize) -> S::f32s {
        finish.apply(total, self.residual, position)
    }
}

/// A position of the kernel that lies inside the input.
#[derive(Clone, Copy)]
struct Tap {
    /// Where its first channel is in the source, and in the weights.
    source: usize,
    weight: usize,
}

/// Neighbouring pixels of the result that have the same taps.
struct Stretch<'a> {
    pixels: usize,
    channels: usize,
    taps: &'a [Tap],
    /// What the first pixel's taps count from, and how much further the next one's do.
    source: &'a [f32],
    step: usize,
    /// Of the first pixel in the whole result.
    position: usize,
}

/// A line is the pixels of the result along its last axis.
struct Lines<'a> {
    x: &'a Array,
    windows: &'a [Window],
    /// Of the result.
    shape: &'a [usize],
    /// For each pixel of a line.
    reaches: Vec<Reach>,
}

fn slide(x: &Array, windows: &[Window], fold: impl Fold) -> Option<Array> {
    let channels = *x.shape().get(1)?;
    let shape = output_shape(x.shape(), channels, windows)?;
    let window = windows.last()?;
    let last = shape.len() - 1;
    let x = x.dense(Order::ChannelsLast)?;
    Array::build(&shape, Order::ChannelsLast, |floats, _| {
        let reaches = (0..shape[last]).map(|place| window.reach(place, x.shape()[last])).collect();
        let lines = Lines { x: &x, windows, shape: &shape, reaches };
        parallel::fill_rows(floats, shape[last] * channels, floats.len() + x.count(), &|first_line, floats| {
            dispatch!(level(), simd => lines.fill(simd, &fold, first_line, floats));
        });
        Some(())
    })
}

impl Lines<'_> {
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, fold: &impl Fold, first_line: usize, target: &mut [f32]) {
        let channels = self.shape[1];
        let line_len = self.reaches.len() * channels;
        let last = self.shape.len() - 1;
        let source = self.x.memory();
        let mut taps = Vec::new();
        for (line, target) in (first_line..).zip(target.chunks_exact_mut(line_len)) {
            let rows = self.rows_under(line);
            let mut column = 0;
            // All but the pixels at the edges have the same taps.
            for alike in self.reaches.chunk_by(|a, b| (a.first_tap, a.taps) == (b.first_tap, b.taps)) {
                self.spread(&rows, last, Reach { start: 0, ..alike[0] }, &mut taps);
                let stretch = Stretch {
                    pixels: alike.len(),
                    channels,
                    taps: &taps,
                    source: &source[alike[0].start * channels..],
                    step: self.windows[last - 2].stride.saturating_mul(channels),
                    position: line * line_len + column * channels,
                };
                stretch.fill(simd, fold, &mut target[column * channels..]);
                column += alike.len();
            }
        }
    }

    /// The taps of a line's windows on all axes but the last.
    fn rows_under(&self, line: usize) -> Vec<Tap> {
        let last = self.shape.len() - 1;
        let mut lines_within: usize = self.shape[2..last].iter().product();
        let mut rows = vec![Tap { source: line / lines_within * self.x.layout.strides[0], weight: 0 }];
        for axis in 2..last {
            lines_within /= self.shape[axis];
            let reach = self.windows[axis - 2].reach(line / lines_within % self.shape[axis], self.x.shape()[axis]);
            self.spread(&std::mem::take(&mut rows), axis, reach, &mut rows);
        }
        rows
    }

    /// Makes `taps` of each of `outer`, once for each tap of `reach` along an axis.
    fn spread(&self, outer: &[Tap], axis: usize, reach: Reach, taps: &mut Vec<Tap>) {
        let window = self.windows[axis - 2];
        taps.clear();
        for outer in outer {
            taps.extend((0..reach.taps).map(|tap| Tap {
                source: outer.source + (reach.start + tap * window.dilation) * self.x.layout.strides[axis],
                weight: outer.weight * window.kernel + (reach.first_tap + tap) * self.shape[1],
            }));
        }
    }
}

impl Stretch<'_> {
    /// `target` reaches to the end of the line.
    #[inline(always)]
    fn fill<S: Simd, F: Fold>(&self, simd: S, fold: &F, target: &mut [f32]) {
        let vectors = self.channels.div_ceil(lanes(simd));
        for first in (0..self.pixels).step_by(BLOCK_PIXELS) {
            let end = self.pixels.min(first + BLOCK_PIXELS);
            // The last vector of channels may spill into the next pixel's first, so it is written before those.
            for channel in (0..vectors).rev().map(|vector| vector * lanes(simd)) {
                let ending = fold.ending(simd, channel, self.taps.len());
                let mut pixel = first;
                while pixel + TILE_PIXELS <= end {
                    self.fill_tile::<S, F, TILE_PIXELS>(simd, fold, &ending, pixel, channel, target);
                    pixel += TILE_PIXELS;
                }
                for pixel in pixel..end {
                    self.fill_tile::<S, F, 1>(simd, fold, &ending, pixel, channel, target);
                }
            }
        }
    }

    /// Does one vector of channels of some pixels.
    #[inline(always)]
    fn fill_tile<S: Simd, F: Fold, const PIXELS: usize>(
        &self,
        simd: S,
        fold: &F,
        ending: &F::Ending<S>,
        first: usize,
        channel: usize,
        target: &mut [f32],
    ) {
        let mut totals = [S::f32s::splat(simd, F::START); PIXELS];
        if let Some(furthest) = self.taps.last() {
            // With slices of one length, one check of bounds serves all pixels.
            let mut inputs = [self.source; PIXELS];
            for (pixel, input) in (first..).zip(&mut inputs) {
                *input = &self.source[pixel * self.step + channel..][..furthest.source + lanes(simd)];
            }
            for tap in self.taps {
                let weight = match fold.weights() {
                    Some(weights) => load(simd, weights, tap.weight + channel),
                    None => totals[0],
                };
                for (total, input) in totals.iter_mut().zip(inputs) {
                    *total = F::add::<S>(*total, load(simd, input, tap.source), weight);
                }
            }
        }
        for (pixel, total) in (first..).zip(totals) {
            let at = pixel * self.channels + channel;
            store(simd, fold.end::<S>(ending, total, self.position + at), &mut target[at..]);
        }
    }
}
