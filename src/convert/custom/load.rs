//! Reads a user's graph, with its local functions expanded.

use std::path::Path;

use prost::Message;

use crate::Result;
use crate::files::Source;
use crate::graph::Graph;
use crate::graph::proto::ModelProto;
use crate::onnx::{self, Loaded};

/// What messages call a graph that is in no file.
const IN_MEMORY: &str = "<the graph of its function>";

/// Its weights stay on disk.
pub fn file(path: &Path) -> Result<Loaded> {
    let loaded = onnx::read(path)?;
    Ok(Loaded { graph: without_functions(loaded.graph, &path.to_string_lossy())?, ..loaded })
}

/// Reads it whole, since a function may write the same file again for the next layer.
pub fn temporary_file(path: &Path) -> Result<Graph> {
    bytes(encode(&onnx::read(path)?.graph)?)
}

pub fn bytes(bytes: Vec<u8>) -> Result<Graph> {
    without_functions(decode(IN_MEMORY, bytes)?, IN_MEMORY)
}

fn encode(graph: &Graph) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    onnx::encode(graph).write_to(&mut bytes)?;
    Ok(bytes)
}

fn decode(name: &str, bytes: Vec<u8>) -> Result<Graph> {
    Ok(onnx::read_source(&Source::from_bytes(name, bytes))?.graph)
}

fn without_functions(graph: Graph, name: &str) -> Result<Graph> {
    if graph.header.functions.is_empty() {
        return Ok(graph);
    }
    let mut model = ModelProto::decode(&encode(&graph)?[..]).map_err(|error| error!("{name}: {error}"))?;
    onnx::inline_functions(&mut model).map_err(|error| error.context(name))?;
    decode(name, model.encode_to_vec())
}
