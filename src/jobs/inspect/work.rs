//! Counts the multiply-adds of convolutions and matrix products.

use crate::graph::{Dim, Node, Values};

/// `None` if a shape that matters is not fixed.
pub fn multiply_adds(nodes: &[Node], values: &Values) -> Option<u64> {
    let of_node = |node: &Node| {
        let input = |index| values[node.input(index)].shape.as_deref();
        let outputs = || values[node.output(0)].shape.as_ref().map(Dim::product);
        let count = match node.standard_op() {
            "Conv" => outputs()? * Dim::product(input(1)?.get(1..)?),
            "ConvTranspose" => Dim::product(input(0)?) * Dim::product(input(1)?.get(1..)?),
            "Gemm" => outputs()? * input(0)?.get(usize::from(node.int("transA") != Some(1)))?,
            "MatMul" => outputs()? * input(0)?.last()?,
            "LSTM" | "GRU" | "RNN" => {
                Dim::product(input(0)?.get(..2)?) * (Dim::product(input(1)?) + Dim::product(input(2)?))
            }
            "Scan" => return None,
            _ => Dim::Known(0),
        };
        u64::try_from(count.known()?).ok()
    };
    nodes.iter().try_fold(0u64, |total, node| Some(total.saturating_add(of_node(node)?)))
}
