//! Protobuf's text format: tokens, a tree with positions, and that tree bound to the schema.

mod bind;
mod error;
mod harmless;
mod lexer;
mod parser;
mod schema;
pub mod template;

pub use bind::{BadField, Complaint, bind, check, integer, real};
pub use error::TextError;
pub use harmless::is_harmless;
pub use parser::{Field, Parser, Value};
pub use schema::{Parameter, Schema};
