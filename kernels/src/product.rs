//! The matrix product that a convolution comes to: one row for each output pixel, and one column for each filter.
//!
//! The rows are not gathered first. With channels last, the inputs under a window are a few runs of neighbouring
//! floats, at the same distances from every pixel's start.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::{ArrayViewMut2, Axis};

use crate::filters::{Panel, most_vectors};
use crate::vector::{lanes, level, store};
use crate::{Finish, parallel};

/// The rows that are summed at once. With a panel's vectors they fill the registers.
const TILE_ROWS: usize = 6;
/// The rows that meet one panel before the next is taken, so that both stay in the cache.
const BLOCK_ROWS: usize = 32 * TILE_ROWS;
/// This many multiplications take about as long as copying one float.
const MULTIPLICATIONS_PER_COPY: usize = 24;

/// An axis of the output's pixels.
pub struct PixelAxis {
    pub size: usize,
    /// How far the window moves in the source from one pixel to the next.
    pub step: usize,
}

pub struct Product<'a> {
    pub source: &'a [f32],
    /// The batch, then the spatial axes.
    pub pixels: Vec<PixelAxis>,
    /// Where each run lies from a pixel's start, and the floats in each.
    pub runs: Vec<usize>,
    pub run_len: usize,
    pub outputs: usize,
    pub finish: &'a Finish,
    /// Laid out as the target is.
    pub residual: Option<&'a [f32]>,
}

/// The part of the product that one thread fills.
struct Piece<'a> {
    target: ArrayViewMut2<'a, f32>,
    first_row: usize,
    panels: &'a [Panel],
}

impl Product<'_> {
    pub fn compute(&self, panels: &[Panel], target: &mut [f32]) -> Option<()> {
        let rows = target.len() / self.outputs;
        let multiplications = (rows.max(TILE_ROWS) * self.outputs).saturating_mul(self.runs.len() * self.run_len);
        let pieces = parallel::pieces(multiplications / MULTIPLICATIONS_PER_COPY + target.len());
        let target = ArrayViewMut2::from_shape((rows, self.outputs), target).ok()?;
        self.compute_in_pieces(Piece { target, first_row: 0, panels }, pieces);
        Some(())
    }

    /// Halves the piece so that each thread reads as little as possible.
    fn compute_in_pieces(&self, piece: Piece, pieces: usize) {
        let (rows, columns) = piece.target.dim();
        let can_split_rows = rows > TILE_ROWS;
        let can_split_columns = piece.panels.len() > 1;
        if pieces < 2 || !(can_split_rows || can_split_columns) {
            return dispatch!(level(), simd => self.compute_piece(simd, piece));
        }
        let [front, back] =
            if can_split_columns && (columns > rows || !can_split_rows) { piece.by_columns() } else { piece.by_rows() };
        rayon::join(|| self.compute_in_pieces(front, pieces / 2), || self.compute_in_pieces(back, pieces / 2));
    }

    #[inline(always)]
    fn compute_piece<S: Simd>(&self, simd: S, mut piece: Piece) {
        let mut starts = [0; BLOCK_ROWS];
        for block in (0..piece.target.nrows()).step_by(BLOCK_ROWS) {
            let starts = &mut starts[..BLOCK_ROWS.min(piece.target.nrows() - block)];
            self.find_starts(piece.first_row + block, starts);
            for panel in piece.panels {
                match panel.vectors {
                    1 => self.compute_block::<S, 1>(simd, starts, panel, &mut piece, block),
                    2 => self.compute_block::<S, 2>(simd, starts, panel, &mut piece, block),
                    3 if most_vectors(lanes(simd)) > 2 => {
                        self.compute_block::<S, 3>(simd, starts, panel, &mut piece, block)
                    }
                    4 if most_vectors(lanes(simd)) > 2 => {
                        self.compute_block::<S, 4>(simd, starts, panel, &mut piece, block)
                    }
                    _ => unreachable!("panels are packed for this processor's registers"),
                }
            }
        }
    }

    /// Finds where the windows of the pixels from `first` on start in the source.
    fn find_starts(&self, first: usize, starts: &mut [usize]) {
        let Some((line, outer)) = self.pixels.split_last() else { return };
        let mut done = 0;
        while done < starts.len() {
            let column = (first + done) % line.size;
            let mut index = (first + done) / line.size;
            let mut start = column * line.step;
            for axis in outer.iter().rev() {
                start += index % axis.size * axis.step;
                index /= axis.size;
            }
            let count = (line.size - column).min(starts.len() - done);
            for (place, slot) in starts[done..done + count].iter_mut().enumerate() {
                *slot = start + place * line.step;
            }
            done += count;
        }
    }

    /// `first_row` counts within the piece.
    #[inline(always)]
    fn compute_block<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        starts: &[usize],
        panel: &Panel,
        piece: &mut Piece,
        first_row: usize,
    ) {
        for (first_row, starts) in (first_row..).step_by(TILE_ROWS).zip(starts.chunks(TILE_ROWS)) {
            if let [start] = *starts {
                let sums = self.sum_tile::<S, 1, VECTORS>(simd, [start], panel);
                self.finish_tile(simd, &sums, panel, piece, first_row);
            } else {
                // A short tile repeats its last row.
                let filled = std::array::from_fn(|row| starts[row.min(starts.len() - 1)]);
                let sums = self.sum_tile::<S, TILE_ROWS, VECTORS>(simd, filled, panel);
                self.finish_tile(simd, &sums[..starts.len()], panel, piece, first_row);
            }
        }
    }

    /// Nearly all of a forward pass is spent here. The slices have known lengths, so the inner loop checks no bounds.
    #[inline(always)]
    fn sum_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        starts: [usize; ROWS],
        panel: &Panel,
    ) -> [[S::f32s; VECTORS]; ROWS] {
        let width = VECTORS * lanes(simd);
        let zero = S::f32s::splat(simd, 0.0);
        let mut sums = [[zero; VECTORS]; ROWS];
        let mut weights: &[f32] = &panel.weights;
        for &run in &self.runs {
            let (of_run, rest) = weights.split_at(self.run_len * width);
            weights = rest;
            let of_run = of_run.chunks_exact(width);
            let source = &self.source[run + panel.first_input..];
            let mut inputs = [source; ROWS];
            for row in 0..ROWS {
                inputs[row] = &source[starts[row]..][..of_run.len()];
            }
            for (index, of_input) in (0..of_run.len()).zip(of_run) {
                let mut factors = [zero; VECTORS];
                for vector in 0..VECTORS {
                    factors[vector] = S::f32s::from_slice(simd, &of_input[vector * lanes(simd)..][..lanes(simd)]);
                }
                for row in 0..ROWS {
                    let input = S::f32s::splat(simd, inputs[row][index]);
                    for vector in 0..VECTORS {
                        sums[row][vector] = input.mul_add(factors[vector], sums[row][vector]);
                    }
                }
            }
        }
        sums
    }

    /// `first_row` counts within the piece.
    #[inline(always)]
    fn finish_tile<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        sums: &[[S::f32s; VECTORS]],
        panel: &Panel,
        piece: &mut Piece,
        first_row: usize,
    ) {
        let output = panel.outputs.start;
        let column = output - piece.panels[0].outputs.start;
        let residual = self.residual;
        let mut finishes = [self.finish.at(simd, output); VECTORS];
        for (vector, finish) in finishes.iter_mut().enumerate().skip(1) {
            *finish = self.finish.at(simd, output + vector * lanes(simd));
        }
        for (row, sums) in (first_row..).zip(sums) {
            let position = (piece.first_row + row) * self.outputs + output;
            let Some(target) = piece.target.row_mut(row).into_slice() else { continue };
            let (whole, last) = target[column..].split_at_mut((VECTORS - 1) * lanes(simd));
            let mut results = [sums[0]; VECTORS];
            for vector in 0..VECTORS {
                results[vector] = finishes[vector].apply(sums[vector], residual, position + vector * lanes(simd));
            }
            for (result, target) in results.iter().zip(whole.chunks_exact_mut(lanes(simd))) {
                result.store_slice(target);
            }
            // The lanes beyond a group's outputs land on the next panel's, which are written later.
            store(simd, results[VECTORS - 1], last);
        }
    }
}

impl Piece<'_> {
    fn by_rows(self) -> [Self; 2] {
        let half = self.target.nrows().div_ceil(TILE_ROWS) / 2 * TILE_ROWS;
        let (front, back) = self.target.split_at(Axis(0), half);
        [
            Self { target: front, first_row: self.first_row, panels: self.panels },
            Self { target: back, first_row: self.first_row + half, panels: self.panels },
        ]
    }

    fn by_columns(self) -> [Self; 2] {
        let (first, second) = self.panels.split_at(self.panels.len() / 2);
        let (front, back) = self.target.split_at(Axis(1), second[0].outputs.start - first[0].outputs.start);
        [
            Self { target: front, first_row: self.first_row, panels: first },
            Self { target: back, first_row: self.first_row, panels: second },
        ]
    }
}
