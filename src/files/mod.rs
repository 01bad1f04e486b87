//! Bytes in and out, in constant memory. Knows of Caffe and ONNX only how their files start.

mod data;
mod draft;
mod guard;
mod interrupt;
mod kinds;
mod lock;
pub mod mixups;
pub mod numpy;
mod output;
pub mod place;
mod source;
mod stamp;
mod stop;
mod stream;
pub mod wire;

pub use data::{Channels, Data, Encoding};
pub use guard::Guard;
#[cfg(feature = "cli")]
pub use interrupt::with_tidy_interrupts;
pub use kinds::Kind;
#[cfg(feature = "cli")]
pub use kinds::refuse_to_replace;
pub use output::Output;
pub use source::{Source, memory_size, read_text};
pub use stop::Stop;
pub use stream::Stream;
