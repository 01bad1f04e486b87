//! An error in a text, before its line is known.

use crate::Error;

/// Something wrong at a byte offset of the text.
#[derive(Clone, Debug)]
pub struct TextError {
    pub offset: usize,
    pub error: Error,
}

impl TextError {
    pub fn new(offset: usize, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { offset, error: Error::new(cause).remedy(remedy) }
    }
}
