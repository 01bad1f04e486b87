//! From flags, which are floats of 0 or 1, to the positions that they mark.
//!
//! Positions stay integers, since a tool that converts to float16 or int8 takes any float for an activation. A list
//! of fixed length holds *numbers*: 1 + the position for each entry, and then zeros.

use crate::graph::{DType, Dim, Reduce, Var};

/// 1 where `condition` holds, and 0 elsewhere. A Cast to float would stop onnxconverter-common's float16 files loading.
pub fn flags(condition: Var) -> Var {
    condition.g.filled(DType::FLOAT, 1.0, &dims![1]).only_if(condition, 0.0)
}

/// `length` flags, set where a list of `numbers` says. The list is no longer than that.
pub fn flags_of<'g>(numbers: Var<'g>, length: &Dim) -> Var<'g> {
    let unset = numbers.g.filled(DType::FLOAT, 0.0, &dims![length + 1]);
    // The zeros all land in a first place, which is cut off.
    unset.scatter(0, numbers, flags(numbers.above(0.0))).slice(0, 1, length + 1)
}

/// Along the last axis, the numbers of the first `count` flags that are set.
pub fn numbers_of<'g>(flags: Var<'g>, count: &Dim) -> Var<'g> {
    let g = flags.g;
    let axis = flags.rank().saturating_sub(1);
    let length = flags.dim(axis);
    // Tract has no running sum of what is cast to int64.
    let is_set = flags.cast(DType::INT32);
    // Those that are set go to places 1, 2, …, and all others to place 0, which is cut off.
    let places = is_set.running_sum(axis) * is_set;
    let numbers = (g.positions(&length) + 1.0).cast(DType::INT32) * is_set;
    let empty = g.filled(DType::INT32, 0.0, &flags.shape_with(axis, length + count + 1));
    empty.scatter(axis, places, numbers).slice(axis, 1, count + 1).cast(DType::INT64)
}

/// The rows of a table that `numbers` name, with a row of zeros for each 0.
pub fn numbered_rows<'g>(table: Var<'g>, numbers: Var<'g>) -> Var<'g> {
    table.pad(&dims![1, 0], &dims![0, 0], 0.0).gather(0, numbers)
}

/// The positions of a list's flags that are set or, if none is, the one position past its end. Their count depends
/// on the data.
pub fn positions_or_end(flags: Var) -> Var {
    let none_is_set = flags.reduce(Reduce::Max, [0], true) * -1.0 + 1.0;
    flags.g.concat(&[flags, none_is_set], 0).apply("NonZero").merge_axes(0, 2)
}
