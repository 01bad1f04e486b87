//! Caffe's files: the net definition, weights and means. Knows nothing of ONNX.

mod definition;
pub mod filler;
mod limits;
pub mod mean;
mod phase;
pub mod text;
mod upgrade;
pub mod weights;

pub use definition::{Definition, LayerDefinition};
pub use phase::{Phase, State};

/// The types generated from `proto/caffe.proto`.
#[allow(clippy::all, dead_code)]
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/caffe.rs"));
}

/// Caffe's limit on the axes of a blob.
pub const MAX_AXES: usize = 32;
/// Caffe's limit on the elements of a blob.
pub const MAX_ELEMENTS: i64 = i32::MAX as i64;

/// The number of elements, if Caffe could hold a blob of this shape.
pub fn element_count(dims: &[i64]) -> Option<i64> {
    let count = dims.iter().try_fold(1i64, |count, &size| count.checked_mul(size).filter(|_| size >= 0))?;
    (dims.len() <= MAX_AXES && count <= MAX_ELEMENTS).then_some(count)
}
