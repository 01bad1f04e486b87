//! ONNX files: reading any, checking ours, and writing both with the weights streamed.

mod check;
mod external;
mod read;
mod tensor;
mod write;

use std::path::{Path, PathBuf};

pub use self::check::check;
pub use self::external::data_path;
pub use self::read::{Loaded, declared_sizes, read, read_source};
use self::write::Encoder;
use crate::Result;
use crate::files::{Output, Stream, refuse_to_overwrite};
use crate::graph::Graph;
use crate::graph::proto::{ModelProto, OperatorSetIdProto};

/// The newest IR version whose fields `proto/onnx.proto` has.
const NEWEST_IR_VERSION: i64 = 14;
/// Protobuf's limit on a message.
const MAX_MESSAGE: u64 = i32::MAX as u64;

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

/// What was written.
pub struct Written {
    /// Of both files together.
    pub bytes: u64,
    pub data_file: Option<PathBuf>,
}

/// The whole model as one message, whatever its size. The graph has been settled and checked.
pub fn encode(graph: &Graph) -> Stream {
    Encoder::inline(graph).model()
}

/// [`encode`], for readers that keep to protobuf's limit.
pub fn encode_within_limit(graph: &Graph) -> Result<Stream> {
    let stream = encode(graph);
    if stream.len() > MAX_MESSAGE {
        return Err(error!("the model is over protobuf's limit of 2 GiB").remedy("write it to a file instead"));
    }
    Ok(stream)
}

/// Writes the model, with its weights in a second file if `external` or if they need one. Spares `inputs`.
pub fn save(graph: &Graph, path: &Path, external: bool, inputs: &[&Path]) -> Result<Written> {
    refuse_to_overwrite(path, inputs.iter().copied())?;
    match (!external).then(|| encode(graph)).filter(|stream| stream.len() <= MAX_MESSAGE) {
        Some(stream) => {
            let bytes = stream.len();
            Output::save(path, stream)?;
            Ok(Written { bytes, data_file: None })
        }
        None => external::save_pair(graph, path, inputs),
    }
}
