//! Bytes in and out, in constant memory. Knows neither Caffe nor ONNX.

mod data;
pub mod mixups;
pub mod numpy;
mod output;
mod source;
mod stream;
pub mod wire;

pub use data::{Channels, Data, Encoding};
pub use output::{Output, refuse_to_overwrite};
pub use source::{Source, read_text};
pub use stream::Stream;
