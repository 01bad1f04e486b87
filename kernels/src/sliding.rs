//! Windows that keep to their own channel: pooling and depthwise convolution.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::layout::Order;
use crate::vector::{lanes, level, load, store};
use crate::window::{Reach, output_shape};
use crate::{Array, Finish, Window, parallel};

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

    /// Those of the taps, as (kernel positions, channels).
    fn weights(&self) -> Option<&[f32]> {
        None
    }

    fn add<S: Simd>(total: S::f32s, x: S::f32s, weight: S::f32s) -> S::f32s;

    fn end<S: Simd>(&self, simd: S, total: S::f32s, pixel: &Pixel, channel: usize) -> S::f32s;
}

struct Largest;

impl Fold for Largest {
    const START: f32 = f32::MIN;

    #[inline(always)]
    fn add<S: Simd>(total: S::f32s, x: S::f32s, _: S::f32s) -> S::f32s {
        x.simd_gt(total).select(x, total)
    }

    #[inline(always)]
    fn end<S: Simd>(&self, _: S, total: S::f32s, _: &Pixel, _: usize) -> S::f32s {
        total
    }
}

struct Average {
    /// `None` for the number of taps inside the input.
    divisor: Option<f32>,
}

impl Fold for Average {
    const START: f32 = 0.0;

    #[inline(always)]
    fn add<S: Simd>(total: S::f32s, x: S::f32s, _: S::f32s) -> S::f32s {
        total + x
    }

    #[inline(always)]
    fn end<S: Simd>(&self, _: S, total: S::f32s, pixel: &Pixel, _: usize) -> S::f32s {
        total / self.divisor.unwrap_or(pixel.taps.len() as f32)
    }
}

struct Weighted<'a> {
    weights: &'a [f32],
    finish: &'a Finish,
    residual: Option<&'a [f32]>,
}

impl Fold for Weighted<'_> {
    const START: f32 = 0.0;

    #[inline(always)]
    fn weights(&self) -> Option<&[f32]> {
        Some(self.weights)
    }

    #[inline(always)]
    fn add<S: Simd>(total: S::f32s, x: S::f32s, weight: S::f32s) -> S::f32s {
        x.mul_add(weight, total)
    }

    #[inline(always)]
    fn end<S: Simd>(&self, simd: S, total: S::f32s, pixel: &Pixel, channel: usize) -> S::f32s {
        let residual = self.residual.map(|residual| &residual[pixel.output + channel..]);
        self.finish.at(simd, channel).apply(total, residual)
    }
}

/// A position of the kernel that lies inside the input.
#[derive(Clone, Copy)]
struct Tap {
    /// Where its first channel is in the source, and in the weights.
    source: usize,
    weight: usize,
}

/// One pixel of the result.
struct Pixel<'a> {
    /// What the taps count from.
    source: &'a [f32],
    taps: &'a [Tap],
    /// Where its first channel is in the whole result.
    output: usize,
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
                for reach in alike {
                    let output = line * line_len + column * channels;
                    let pixel = Pixel { source: &source[reach.start * channels..], taps: &taps, output };
                    fold_pixel(simd, fold, &pixel, channels, &mut target[column * channels..]);
                    column += 1;
                }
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

/// `target` reaches to the end of the line. The last vector may spill into the next pixel, which is written later.
#[inline(always)]
fn fold_pixel<S: Simd, F: Fold>(simd: S, fold: &F, pixel: &Pixel, channels: usize, target: &mut [f32]) {
    let mut channel = 0;
    while channel + 4 * lanes(simd) <= channels {
        fold_vectors::<S, F, 4>(simd, fold, pixel, channel, target);
        channel += 4 * lanes(simd);
    }
    if channel + 2 * lanes(simd) <= channels {
        fold_vectors::<S, F, 2>(simd, fold, pixel, channel, target);
        channel += 2 * lanes(simd);
    }
    while channel < channels {
        fold_vectors::<S, F, 1>(simd, fold, pixel, channel, target);
        channel += lanes(simd);
    }
}

/// Only a single vector may reach beyond the channels.
#[inline(always)]
fn fold_vectors<S: Simd, F: Fold, const VECTORS: usize>(
    simd: S,
    fold: &F,
    pixel: &Pixel,
    channel: usize,
    target: &mut [f32],
) {
    let mut totals = [S::f32s::splat(simd, F::START); VECTORS];
    for tap in pixel.taps {
        let inputs = load_vectors::<S, VECTORS>(simd, pixel.source, tap.source + channel);
        let weights = match fold.weights() {
            Some(weights) => load_vectors(simd, weights, tap.weight + channel),
            None => inputs,
        };
        for vector in 0..VECTORS {
            totals[vector] = F::add::<S>(totals[vector], inputs[vector], weights[vector]);
        }
    }
    for (vector, &total) in totals.iter().enumerate() {
        let channel = channel + vector * lanes(simd);
        store(simd, fold.end(simd, total, pixel, channel), &mut target[channel..]);
    }
}

#[inline(always)]
fn load_vectors<S: Simd, const VECTORS: usize>(simd: S, floats: &[f32], start: usize) -> [S::f32s; VECTORS] {
    let floats = if VECTORS == 1 { &floats[start..] } else { &floats[start..start + VECTORS * lanes(simd)] };
    let mut vectors = [S::f32s::splat(simd, 0.0); VECTORS];
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = load(simd, &floats[index * lanes(simd)..]);
    }
    vectors
}
