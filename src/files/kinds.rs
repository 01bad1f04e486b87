//! Tells the files that Caffe's users hold, so that none is replaced by a file of another kind.
//!
//! A shell pattern that matches two snapshots, with the output forgotten, makes the second one the output.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use prost::encoding::WireType::{LengthDelimited, Varint};

use super::mixups::{self, HDF5_MAGIC, NPY_MAGIC};
use super::source::{Source, read_start_of_text};
use super::wire::{Field, Wire};
use crate::Result;

/// Enough to tell one message from another.
const FIELDS_READ: usize = 64;
const TEXT_READ: u64 = 256 << 10;
/// Of a net, a solver and a label map.
const PROTOTXT_FIELDS: &[&str] =
    &["layer", "layers", "input_dim", "input_shape", "net", "train_net", "base_lr", "max_iter", "item"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Caffemodel,
    Hdf5,
    Prototxt,
    Mean,
    /// A `.npy` file, which is how many nets' means come.
    Array,
    SolverState,
    /// None of Caffe's.
    Other,
}

/// Fails if `path` holds one of Caffe's files, unless that is of the kind that is to be written.
pub fn refuse_to_replace(path: &Path, new: Kind) -> Result<()> {
    if !path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
        return Ok(());
    }
    let by_contents = Source::open(path).and_then(|source| kind_by_contents(&source));
    let name = match by_contents.ok().flatten().unwrap_or_else(|| kind_by_name(path)) {
        old if old == new => return Ok(()),
        Kind::Other => return Ok(()),
        Kind::Caffemodel => "a caffemodel",
        Kind::Hdf5 => "an HDF5 file",
        Kind::Prototxt => "a prototxt",
        Kind::Mean => "a mean file",
        Kind::Array => "a NumPy array",
        Kind::SolverState => "a solver state",
    };
    Err(error!("the output would overwrite {name} with a file of another kind")
        .remedy("check that the output was not left out; if this file really is to go, delete it first")
        .in_file(path))
}

/// For a file that is damaged, unreadable, or still being written.
fn kind_by_name(path: &Path) -> Kind {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("caffemodel") => Kind::Caffemodel,
        Some("prototxt") => Kind::Prototxt,
        Some("binaryproto") => Kind::Mean,
        Some("solverstate") => Kind::SolverState,
        _ => Kind::Other,
    }
}

fn kind_by_contents(source: &Arc<Source>) -> Result<Option<Kind>> {
    let head = source.head()?;
    if head.starts_with(HDF5_MAGIC) {
        return Ok(Some(Kind::Hdf5));
    }
    if head.starts_with(NPY_MAGIC) {
        return Ok(Some(Kind::Array));
    }
    if mixups::is_text(&head) && is_prototxt(&read_start_of_text(source, TEXT_READ)?) {
        return Ok(Some(Kind::Prototxt));
    }
    let mut wire = Wire::new(source);
    let fields = first_fields(&mut wire, 0..source.len())?;
    Ok(if is_net(&mut wire, &fields) {
        Some(Kind::Caffemodel)
    } else if is_solver_state(&fields) {
        Some(Kind::SolverState)
    } else if is_blob(&fields) {
        Some(Kind::Mean)
    } else {
        None
    })
}

/// Looser than the parser, because a template or a net with a typo is somebody's work too.
fn is_prototxt(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    let lines: Vec<_> = text.split(['\n', '\r']).filter(|line| !line.trim_start().starts_with('#')).collect();
    let text = lines.join("\n");
    let is_json = text.trim_start().starts_with(['{', '[']);
    let has_field = |name: &&str| {
        text.match_indices(name).any(|(start, _)| {
            let starts_word = !text[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_');
            starts_word && text[start + name.len()..].trim_start().starts_with([':', '{', '<'])
        })
    };
    !is_json && PROTOTXT_FIELDS.iter().any(has_field)
}

fn first_fields(wire: &mut Wire, mut rest: Range<u64>) -> Result<Vec<Field>> {
    std::iter::from_fn(|| wire.next(&mut rest).transpose()).take(FIELDS_READ).collect()
}

/// An ONNX model starts with its version in this place, a solver state with its iteration, and a mean with its `num`.
fn has_leading_number(fields: &[Field]) -> bool {
    fields.iter().any(|field| (field.number, field.kind) == (1, Varint))
}

/// A `NetParameter` has `layer` or V1's `layers`, and the first of them a name or a V0 layer.
fn is_net(wire: &mut Wire, fields: &[Field]) -> bool {
    let Some(layer) = fields.iter().find(|field| field.is_bytes(100) || field.is_bytes(2)) else { return false };
    let inner = first_fields(wire, layer.payload.clone()).unwrap_or_default();
    !has_leading_number(fields) && inner.iter().any(|field| field.is_bytes(1) || field.is_bytes(4))
}

/// A `SolverState` has `iter`, `learned_net`, `history` and `current_step`; an ONNX model also has a graph.
fn is_solver_state(fields: &[Field]) -> bool {
    let has_history = fields.iter().any(|field| field.is_bytes(3) || (field.number, field.kind) == (4, Varint));
    let has_name_of_net = fields.iter().any(|field| field.is_bytes(2));
    let has_graph = fields.iter().any(|field| field.is_bytes(7));
    has_leading_number(fields) && has_name_of_net && has_history && !has_graph
}

/// A `BlobProto` has four sizes or a `shape`, and floats, doubles or NVCaffe's raw values.
fn is_blob(fields: &[Field]) -> bool {
    let has_sizes = fields.iter().any(|field| (field.number, field.kind) == (2, Varint));
    let has_shape = fields.iter().any(|field| (field.number, field.kind) == (7, LengthDelimited));
    let has_values = fields.iter().any(|field| matches!(field.number, 5 | 8 | 12) && field.kind != Varint);
    has_values && (has_sizes || (has_shape && !has_leading_number(fields)))
}
