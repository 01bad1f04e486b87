//! Operations that move elements about.

use super::{Builder, Var};
use crate::graph::{Attr, DType, Dim};

pub(super) fn axis_attr(axis: usize) -> (&'static str, Attr) {
    ("axis", Attr::Int(axis as i64))
}

impl Builder {
    pub fn concat<'g>(&'g self, parts: &[Var<'g>], axis: usize) -> Var<'g> {
        if let [only] = parts { *only } else { self.emit("Concat", parts, vec![axis_attr(axis)]) }
    }
}

impl<'g> Var<'g> {
    pub fn reshape(self, shape: &[Dim]) -> Self {
        let own = self.shape();
        if own == shape {
            return self;
        }
        if shape.len() == 2 && own.len() > 2 && shape[0] == own[0] {
            return self.g.emit("Flatten", &[self], vec![axis_attr(1)]).assume(shape);
        }
        // 0 copies a size and -1 takes what is left, which spares most run-time arithmetic.
        let copies = |axis: usize| shape[axis].known().is_none() && own.get(axis) == Some(&shape[axis]);
        let mut target: Vec<Dim> =
            (0..shape.len()).map(|axis| if copies(axis) { 0.into() } else { shape[axis].clone() }).collect();
        let inferred = target.iter().rposition(|size| size.known().is_none() && !self.g.can_compute(size));
        if let Some(axis) = inferred.or_else(|| target.iter().rposition(|size| size.known().is_none())) {
            target[axis] = Dim::Known(-1);
        }
        self.g.emit("Reshape", &[self, self.g.sizes(&target)], vec![]).assume(shape)
    }

    /// Makes one axis of the axes `start..end`.
    pub fn merge_axes(self, start: usize, end: usize) -> Self {
        let mut shape = self.shape();
        let merged = start.min(shape.len())..end.min(shape.len());
        shape.splice(merged.clone(), [Dim::product(&shape[merged])]);
        self.reshape(&shape)
    }

    /// Puts axes of size 1 around its own, so that they start at `axis` of `rank`.
    /// Leading ones are left to broadcasting.
    pub fn aligned(self, axis: usize, rank: usize) -> Self {
        let mut shape = self.shape();
        if !shape.is_empty() {
            shape.resize(rank - axis, Dim::Known(1));
        }
        self.reshape(&shape)
    }

    pub fn unsqueeze(self, axes: &[i64]) -> Self {
        if axes.is_empty() { self } else { self.g.emit_with_list("Unsqueeze", self, axes, vec![], 1)[0] }
    }

    pub fn squeeze(self, axis: usize) -> Self {
        self.g.emit_with_list("Squeeze", self, &[axis as i64], vec![], 1)[0]
    }

    pub fn transpose(self, order: &[usize]) -> Self {
        if order.is_sorted() {
            return self;
        }
        self.g.emit("Transpose", &[self], vec![("perm", Attr::Ints(order.iter().map(|&axis| axis as i64).collect()))])
    }

    pub fn swap_axes(self, a: usize, b: usize) -> Self {
        let order = (0..self.rank()).map(|axis| {
            if axis == a {
                b
            } else if axis == b {
                a
            } else {
                axis
            }
        });
        self.transpose(&order.collect::<Vec<_>>())
    }

    /// The elements `start..end` of one axis, which lie within it.
    pub fn slice(self, axis: usize, start: impl Into<Dim>, end: impl Into<Dim>) -> Self {
        self.crop(&[(axis, start.into(), end.into())])
    }

    /// [`Self::slice`] on several axes at once.
    pub fn crop(self, cuts: &[(usize, Dim, Dim)]) -> Self {
        let mut starts = Vec::new();
        let mut ends = Vec::new();
        let mut axes = Vec::new();
        let mut shape = self.shape();
        for (axis, start, end) in cuts {
            let size = self.dim(*axis);
            if *start == 0 && *end == size {
                continue;
            }
            starts.push(start.clone());
            // Counted from the back, the end of a symbolic axis is often a constant.
            ends.push(match (end.known(), (end - &size).known()) {
                (None, Some(0)) => i64::from(i32::MAX).into(),
                (None, Some(from_back @ ..0)) => from_back.into(),
                _ => end.clone(),
            });
            axes.push(*axis as i64);
            if let Some(size) = shape.get_mut(*axis) {
                *size = end - start;
            }
        }
        if axes.is_empty() {
            return self;
        }
        let g = self.g;
        g.emit("Slice", &[self, g.sizes(&starts), g.sizes(&ends), g.integers(&axes)], vec![]).assume(&shape)
    }

    pub fn reverse(self, axis: usize) -> Self {
        let lists = [-1, i32::MIN.into(), axis as i64, -1].map(|number| self.g.integers(&[number]));
        self.g.emit("Slice", &[&[self], &lists[..]].concat(), vec![])
    }

    /// Cuts an axis into parts of these sizes.
    pub fn split(self, axis: usize, sizes: &[Dim]) -> Vec<Self> {
        if let Some(numbers) = Dim::all_known(sizes).filter(|sizes| sizes.len() > 1 && self.constant().is_none()) {
            let parts = self.g.emit_with_list("Split", self, &numbers, vec![axis_attr(axis)], sizes.len());
            return parts
                .into_iter()
                .zip(sizes)
                .map(|(part, size)| part.assume(&self.shape_with(axis, size)))
                .collect();
        }
        let mut end = Dim::Known(0);
        let part = |size| {
            let start = end.clone();
            end = &start + size;
            self.slice(axis, start, &end)
        };
        sizes.iter().map(part).collect()
    }

    /// [`Self::split`] into a fixed number of parts.
    pub fn parts<const N: usize>(self, axis: usize, sizes: [Dim; N]) -> [Self; N] {
        let parts = self.split(axis, &sizes);
        std::array::from_fn(|index| parts[index])
    }

    /// The entries of `axis` at `indices`, which may be floats.
    pub fn gather(self, axis: usize, indices: Self) -> Self {
        self.g.emit("Gather", &[self, indices.cast(DType::INT64)], vec![axis_attr(axis)])
    }

    /// Each output element is the one at its own position, except that `indices` gives the position on `axis`.
    pub fn gather_elements(self, axis: usize, indices: Self) -> Self {
        self.g.emit("GatherElements", &[self, indices.cast(DType::INT64)], vec![axis_attr(axis)])
    }

    /// The inverse of [`Self::gather_elements`], over this tensor as the background.
    pub fn scatter(self, axis: usize, indices: Self, updates: Self) -> Self {
        self.g.emit("ScatterElements", &[self, indices.cast(DType::INT64), updates], vec![axis_attr(axis)])
    }

    pub fn expand(self, shape: &[Dim]) -> Self {
        if self.shape() == shape {
            self
        } else {
            self.g.emit("Expand", &[self, self.g.sizes(shape)], vec![]).assume(shape)
        }
    }

    pub fn tile(self, axis: usize, times: i64) -> Self {
        // Tract reads a Tile of one entry as a broadcast, and then leaves it out of a following sum of products.
        if self.dim(axis) == 1 {
            return self.gather(axis, self.g.filled(DType::INT64, 0.0, &dims![times]));
        }
        let repeats: Vec<i64> = (0..self.rank()).map(|at| if at == axis { times } else { 1 }).collect();
        self.g.emit("Tile", &[self, self.g.integers(&repeats)], vec![])
    }

    /// Adds `value` before and after the last axes.
    pub fn pad(self, before: &[Dim], after: &[Dim], value: f32) -> Self {
        if before.iter().chain(after).all(|size| *size == 0) {
            return self;
        }
        let leading = vec![Dim::Known(0); self.rank().saturating_sub(before.len())];
        let pads = self.g.sizes(&[&leading, before, &leading, after].concat());
        self.g.emit("Pad", &[self, pads, self.g.scalar(DType::FLOAT, value)], vec![])
    }

    /// Spreads channels over blocks of pixels. With `block_first`, the place in the block is the slower part of
    /// the channel's index.
    pub fn depth_to_space(self, block: i64, block_first: bool) -> Self {
        let mode = Attr::Text(if block_first { "DCR" } else { "CRD" }.into());
        self.g.emit("DepthToSpace", &[self], vec![("blocksize", Attr::Int(block)), ("mode", mode)])
    }

    /// The inverse of [`Self::depth_to_space`] with `block_first`.
    pub fn space_to_depth(self, block: i64) -> Self {
        self.g.emit("SpaceToDepth", &[self], vec![("blocksize", Attr::Int(block))])
    }

    /// Reverses each sequence of a (time, batch, …) tensor within its own length.
    pub fn reverse_sequences(self, lengths: Self) -> Self {
        let axes = vec![("time_axis", Attr::Int(0)), ("batch_axis", Attr::Int(1))];
        self.g.emit("ReverseSequence", &[self, lengths.cast(DType::INT64)], axes)
    }
}
