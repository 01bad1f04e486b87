//! Protobuf's text format: tokens, a tree with positions, and that tree bound to the schema.

mod bind;
mod harmless;
mod lexer;
mod parser;

pub use bind::{Misfit, bind, tables};
pub use parser::{Field, Parser, Value};

/// Something wrong at a byte offset of the text.
#[derive(Clone, Debug)]
pub struct Fault {
    pub offset: usize,
    pub error: crate::Error,
}

impl Fault {
    pub fn new(offset: usize, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { offset, error: crate::Error::new(cause).remedy(remedy) }
    }
}
