//! The one loop over arrays of any layout, which copying and broadcasting arithmetic share.

use crate::layout::Layout;
use crate::{Array, parallel};

/// Columns that are visited together when they are not neighbours, so that their cache lines serve several rows.
const COLUMN_BLOCK: usize = 32;
/// A loop over fewer elements costs more to start than to run.
const SHORTEST_RUN: usize = 8;

/// An axis, with its stride in the target and in both sources.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    target: usize,
    left: usize,
    right: usize,
}

/// The memory of the target and both sources, from one element on.
struct Operands<'a> {
    target: &'a mut [f32],
    left: &'a [f32],
    right: &'a [f32],
}

/// Does the two innermost axes: rows, then columns.
type Plane<'a> = &'a (dyn Fn(Operands, Axis, Axis) + Sync);

/// Copies `source` into the part of `target` that `layout` describes, which has its shape.
pub fn copy(source: &Array, target: &mut [f32], layout: &Layout) {
    combine(source, source, target, layout, |value, _| value);
}

/// As [`copy`], of `function` of two sources.
pub fn combine(
    left: &Array,
    right: &Array,
    target: &mut [f32],
    layout: &Layout,
    function: impl Fn(f32, f32) -> f32 + Sync,
) {
    let axes = loop_axes(layout, &left.layout, &right.layout);
    let operands = Operands { target: &mut target[layout.offset..], left: left.memory(), right: right.memory() };
    let plane = |operands: Operands, rows, columns| combine_plane(operands, rows, columns, &function);
    visit_in_pieces(operands, &axes, parallel::pieces(layout.count()), &plane);
}

/// At least two axes in the order of the target's memory, with neighbours merged wherever all three layouts allow.
fn loop_axes(target: &Layout, left: &Layout, right: &Layout) -> Vec<Axis> {
    let axis_at = |index: usize| Axis {
        size: target.shape[index],
        target: target.strides[index],
        left: left.strides[index],
        right: right.strides[index],
    };
    let mut axes: Vec<Axis> = (0..target.shape.len()).map(axis_at).filter(|axis| axis.size > 1).collect();
    axes.sort_by_key(|axis| std::cmp::Reverse(axis.target));
    axes.dedup_by(|inner, outer| {
        let spans = [inner.target, inner.left, inner.right].map(|stride| stride * inner.size);
        let is_continuous = spans == [outer.target, outer.left, outer.right];
        if is_continuous {
            *outer = Axis { size: outer.size * inner.size, ..*inner };
        }
        is_continuous
    });
    while axes.len() < 2 {
        axes.insert(0, Axis { size: 1, target: 0, left: 0, right: 0 });
    }
    axes
}

fn visit_in_pieces(operands: Operands, axes: &[Axis], pieces: usize, plane: Plane) {
    let Some(outermost) = axes.iter().position(|axis| axis.size > 1).filter(|_| pieces > 1) else {
        return visit(operands, axes, plane);
    };
    let axis = axes[outermost];
    let half = axis.size / 2;
    let with_size = |size| {
        let mut axes = axes.to_vec();
        axes[outermost].size = size;
        axes
    };
    let Operands { target, left, right } = operands;
    let (front, back) = target.split_at_mut(half * axis.target);
    let front = Operands { target: front, left, right };
    let back = Operands { target: back, left: &left[half * axis.left..], right: &right[half * axis.right..] };
    rayon::join(
        || visit_in_pieces(front, &with_size(half), pieces / 2, plane),
        || visit_in_pieces(back, &with_size(axis.size - half), pieces / 2, plane),
    );
}

fn visit(mut operands: Operands, axes: &[Axis], plane: Plane) {
    if let [rows, columns] = *axes {
        return plane(operands, rows, columns);
    }
    for index in 0..axes[0].size {
        visit(operands.advanced(axes[0], index), &axes[1..], plane);
    }
}

impl Operands<'_> {
    #[inline(always)]
    fn advanced(&mut self, axis: Axis, steps: usize) -> Operands<'_> {
        Operands {
            target: &mut self.target[steps * axis.target..],
            left: &self.left[steps * axis.left..],
            right: &self.right[steps * axis.right..],
        }
    }
}

fn combine_plane(mut operands: Operands, rows: Axis, columns: Axis, function: &impl Fn(f32, f32) -> f32) {
    if columns.size < SHORTEST_RUN && rows.size > columns.size {
        return combine_scattered(operands, columns, rows, function);
    }
    if columns.target != 1 || columns.left > 1 || columns.right > 1 {
        return combine_scattered(operands, rows, columns, function);
    }
    for row in 0..rows.size {
        let Operands { target, left, right } = operands.advanced(rows, row);
        let target = &mut target[..columns.size];
        match (columns.left, columns.right) {
            (0, 0) => target.fill(function(left[0], right[0])),
            (0, _) => target.iter_mut().zip(right).for_each(|(out, &value)| *out = function(left[0], value)),
            (_, 0) => target.iter_mut().zip(left).for_each(|(out, &value)| *out = function(value, right[0])),
            _ => target.iter_mut().zip(left).zip(right).for_each(|((out, &a), &b)| *out = function(a, b)),
        }
    }
}

fn combine_scattered(mut operands: Operands, rows: Axis, columns: Axis, function: &impl Fn(f32, f32) -> f32) {
    for first in (0..columns.size).step_by(COLUMN_BLOCK) {
        let mut block = operands.advanced(columns, first);
        for row in 0..rows.size {
            let Operands { target, left, right } = block.advanced(rows, row);
            for column in 0..COLUMN_BLOCK.min(columns.size - first) {
                target[column * columns.target] = function(left[column * columns.left], right[column * columns.right]);
            }
        }
    }
}
