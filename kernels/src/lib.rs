//! The float32 loops behind caffe2onnx's forward passes. They know nothing of Caffe or ONNX.
//!
//! This is a crate of its own so that debug builds can optimise it. It is a part of caffe2onnx, and promises no stable
//! interface to anyone else.
//!
//! - Axes are batch, channels, then any number of spatial ones. Windows slide over arrays whose channels lie last in
//!   memory, so that a vector holds neighbouring channels of one pixel. No loop needs preparing for a size.
//! - A function gives `None` if its operands do not fit together, or if the result would be empty or too large for
//!   memory.
//! - Work is shared among the threads of the rayon pool that the caller is part of. Outside a pool it stays on the
//!   calling thread.

#![forbid(unsafe_code)]

mod arrange;
mod array;
mod buffer;
mod convolution;
mod elementwise;
mod filters;
mod finish;
mod layout;
mod parallel;
mod product;
mod reduce;
mod sliding;
mod strided;
mod suppression;
#[cfg(test)]
mod tests;
mod vector;
mod window;

pub use crate::arrange::{concat, pad, take};
pub use crate::array::Array;
pub use crate::buffer::Workspace;
pub use crate::convolution::{convolve, convolve_transposed, transposed_filters};
pub use crate::elementwise::{Binary, Unary, binary, broadcast_shape, unary};
pub use crate::filters::Filters;
pub use crate::finish::Finish;
pub use crate::reduce::{Reduction, normalise_locally, reduce, softmax};
pub use crate::sliding::{Pooling, pool};
pub use crate::suppression::Suppression;
pub use crate::window::Window;
