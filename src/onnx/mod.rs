//! ONNX files: reading any, checking ours, and writing both with the weights streamed.

mod check;
mod external;
mod inline;
mod read;
mod save;
mod tensor;
mod write;

pub use self::check::check;
pub use self::inline::inline_functions;
pub use self::read::{Loaded, declared_sizes, read, read_source};
pub use self::save::{Written, data_path, encode, encode_within_limit, save};
use crate::graph::proto::{ModelProto, OperatorSetIdProto};

/// The header of a model that we make, with the lowest IR version that its opset allows.
pub fn header(opset: i64) -> ModelProto {
    let ir_version = match opset {
        ..=11 => 6,
        12..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        _ => 10,
    };
    ModelProto {
        ir_version: Some(ir_version),
        opset_import: vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(opset) }],
        producer_name: Some(env!("CARGO_PKG_NAME").into()),
        producer_version: Some(env!("CARGO_PKG_VERSION").into()),
        ..ModelProto::default()
    }
}
