//! Weights, laid out in the order in which the loops read them. The layout serves inputs of every size.

use std::ops::Range;

use fearless_simd::dispatch;
use rayon::prelude::*;

use crate::buffer::Buffer;
use crate::layout::{Layout, Order, element_count};
use crate::vector::{lanes, level};
use crate::{Array, parallel, strided};

/// The most vectors of outputs that are summed at once. The sums must stay in registers, of which AVX-512 and NEON
/// have 32, and the others 16.
#[inline(always)]
pub(crate) fn most_vectors(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// The weights of a convolution, or of a matrix product, which is one without spatial axes.
pub struct Filters {
    pub(crate) outputs: usize,
    /// The input channels of one group.
    pub(crate) inputs: usize,
    pub(crate) groups: usize,
    pub(crate) kernel: Vec<usize>,
    pub(crate) packing: Packing,
}

pub(crate) enum Packing {
    Panels(Vec<Panel>),
    /// One filter for each channel, as (kernel positions, channels).
    Depthwise(Buffer),
}

/// The filters of a few neighbouring outputs of one group.
pub(crate) struct Panel {
    pub outputs: Range<usize>,
    pub first_input: usize,
    /// How many it takes to hold the outputs.
    pub vectors: usize,
    /// As (kernel positions, inputs, outputs), with zeros to fill up the last vector.
    pub weights: Buffer,
}

/// Gives the filters of these outputs, as (outputs, inputs, kernel…).
type ReadFilters<'a> = &'a (dyn Fn(Range<usize>) -> Option<Array> + Sync);

impl Filters {
    /// Packs weights of the shape (outputs, inputs of a group, kernel…).
    pub fn new(weights: &Array, groups: usize) -> Option<Self> {
        Self::read(weights.shape(), groups, &|outputs| weights.sliced(0, outputs.start, outputs.len(), 1))
    }

    /// As [`Self::new`], for weights that are read piece by piece and so are never in memory twice.
    pub fn read(shape: &[usize], groups: usize, read: ReadFilters) -> Option<Self> {
        let count = element_count(shape).filter(|&count| count > 0)?;
        let [outputs, inputs, ref kernel @ ..] = *shape else { return None };
        if !outputs.is_multiple_of(groups) {
            return None;
        }
        let packing = if inputs == 1 && outputs == groups && !kernel.is_empty() {
            Packing::Depthwise(pack(&read(0..outputs)?, outputs)?)
        } else {
            let lanes = dispatch!(level(), simd => lanes(simd));
            let panel = |own: Range<usize>| {
                let vectors = own.len().div_ceil(lanes);
                let weights = pack(&read(own.clone())?, vectors * lanes)?;
                Some(Panel { first_input: own.start / (outputs / groups) * inputs, outputs: own, vectors, weights })
            };
            let ranges = panel_outputs(outputs, groups, lanes);
            if parallel::pieces(count) > 1 {
                Packing::Panels(ranges.into_par_iter().map(panel).collect::<Option<_>>()?)
            } else {
                Packing::Panels(ranges.into_iter().map(panel).collect::<Option<_>>()?)
            }
        };
        Some(Self { outputs, inputs, groups, kernel: kernel.to_vec(), packing })
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }
}

/// Cuts each group's outputs into panels of about one width.
fn panel_outputs(outputs: usize, groups: usize, lanes: usize) -> Vec<Range<usize>> {
    let group_size = outputs / groups;
    let vectors = group_size.div_ceil(lanes);
    let width = vectors.div_ceil(vectors.div_ceil(most_vectors(lanes))) * lanes;
    let mut ranges = Vec::new();
    for group in (0..outputs).step_by(group_size) {
        let end = group + group_size;
        ranges.extend((group..end).step_by(width).map(|start| start..end.min(start + width)));
    }
    ranges
}

/// Turns (outputs, inputs, kernel…) into (kernel…, inputs, `width`), with zeros after the outputs.
fn pack(filters: &Array, width: usize) -> Option<Buffer> {
    let rank = filters.shape().len();
    let axes: Vec<usize> = (2..rank).chain([1, 0]).collect();
    let source = filters.permuted(&axes)?;
    let mut shape = source.shape().to_vec();
    shape[rank - 1] = width;
    let mut packed = Buffer::zeroed(element_count(&shape)?)?;
    let layout = Layout::dense(&shape, Order::Standard).sliced(rank - 1, 0, filters.shape()[0], 1)?;
    strided::copy(&source, &mut packed, &layout);
    Some(packed)
}
