//! The library's public functions, one file for each thing that a user asks for.

pub mod batch;
pub mod convert;
pub mod inputs;
pub mod inspect;
pub mod model_input;
pub mod net;
pub mod rewrite;
pub mod verify;
pub mod weights;
