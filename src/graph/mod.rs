//! The ONNX graph in memory: nodes, values with symbolic shapes, and weights that stay on disk.
//!
//! The converter builds it, the ONNX reader loads it, and passes, checker and writer work on it alike.

#[macro_use]
mod dim;
mod builder;
mod evaluate;
pub mod infer;
mod names;
mod node;
pub mod opset;
mod rename;
mod tensor;
mod values;

pub use builder::{Alignment, Border, Builder, Pool, Reduce, Var, Window};
pub use dim::Dim;
pub use evaluate::fold;
pub use node::{Attr, Attribute, Body, Node};
pub use tensor::{DType, Place, Stored, Tensor};
pub use values::{Value, ValueId, Values};

/// The types generated from `proto/onnx.proto`.
#[allow(clippy::all, dead_code)]
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/onnx.rs"));
}

/// A whole model.
#[derive(Clone, Default)]
pub struct Graph {
    /// Those of all subgraphs too.
    pub values: Values,
    pub body: Body,
    /// The version of the standard domain.
    pub opset: i64,
    /// Everything of the model but its graph.
    pub header: proto::ModelProto,
    /// Whether we built it, and so know every shape and operator, or read it from a file.
    pub is_converted: bool,
}

impl Graph {
    /// The inputs that a caller must feed. Old files list their weights as inputs too.
    pub fn fed_inputs(&self) -> impl Iterator<Item = ValueId> {
        self.body.inputs.iter().copied().filter(|&id| self.values[id].tensor.is_none())
    }
}
