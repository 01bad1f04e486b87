//! The operators that run on our own kernels.
//!
//! Each takes the usual float32 cases only. It gives `None` for anything else, invalid input included, and the node
//! then goes to tract. So an operator belongs here only for the sake of speed.

mod call;
mod layout;
mod math;
mod network;
mod resize;

use caffe2onnx_kernels::{Binary, Reduction, Unary};

pub use self::call::Call;
pub use self::math::{batch_norm_as_affine, leaky_slope};
pub use self::network::{finished_convolution, finished_gemm};
use super::tensor::Tensor;
use crate::graph::ValueId;

/// Before this opset, operators broadcast by other rules.
const OLDEST_OPSET: i64 = 7;

/// Gives one tensor for each output.
pub fn run(call: &Call) -> Option<Vec<Tensor>> {
    let node = call.node;
    if call.opset() < OLDEST_OPSET || node.outputs.contains(&ValueId::ABSENT) {
        return None;
    }
    let result = match node.standard_op() {
        "Split" => return layout::split(call),
        _ if node.outputs.len() != 1 => return None,
        "Identity" => return Some(vec![call.tensor(0)?]),
        "NonMaxSuppression" => return Some(vec![network::suppression(call)?]),
        "Cast" => return Some(vec![math::cast(call)?]),

        "Conv" => network::convolution(call),
        "ConvTranspose" => network::transposed_convolution(call),
        "Gemm" => network::gemm(call),
        "MatMul" => network::matmul(call),
        "MaxPool" | "AveragePool" => network::pool(call),
        "GlobalAveragePool" => network::global_pool(call, Reduction::Mean),
        "GlobalMaxPool" => network::global_pool(call, Reduction::Max),
        "LRN" => network::lrn(call),
        "Resize" => resize::resize(call),

        "Abs" => math::unary(call, Unary::Abs),
        "Clip" => math::clip(call),
        "Elu" => math::unary(call, Unary::Elu(node.float("alpha").unwrap_or(1.0))),
        "Exp" => math::unary(call, Unary::Exp),
        "LeakyRelu" => math::unary(call, Unary::Leaky(leaky_slope(node))),
        "Log" => math::unary(call, Unary::Log),
        "Neg" => math::unary(call, Unary::Neg),
        "Relu" => math::unary(call, Unary::Clip(0.0, f32::INFINITY)),
        "Sigmoid" => math::unary(call, Unary::Sigmoid),
        "Softplus" => math::unary(call, Unary::Softplus),
        "Sqrt" => math::unary(call, Unary::Sqrt),
        "Tanh" => math::unary(call, Unary::Tanh),

        "Add" | "Sum" => math::binary(call, Binary::Add),
        "Div" => math::binary(call, Binary::Div),
        "Max" => math::binary(call, Binary::Max),
        "Min" => math::binary(call, Binary::Min),
        "Mul" => math::binary(call, Binary::Mul),
        "PRelu" => math::binary(call, Binary::Leaky),
        "Pow" => math::binary(call, Binary::Pow),
        "Sub" => math::binary(call, Binary::Sub),

        "BatchNormalization" => math::batch_norm(call),
        "ReduceMax" => math::reduce(call, Reduction::Max),
        "ReduceMean" => math::reduce(call, Reduction::Mean),
        "ReduceMin" => math::reduce(call, Reduction::Min),
        "ReduceSum" => math::reduce(call, Reduction::Sum),
        "Softmax" => math::softmax(call),

        "Concat" => layout::concat(call),
        "Expand" => call.floats(0)?.broadcast(&call.output_shape(0)?),
        "Flatten" | "Reshape" | "Squeeze" | "Unsqueeze" => call.floats(0)?.reshaped(&call.output_shape(0)?),
        "Gather" => layout::gather(call),
        "Pad" => layout::pad(call),
        "Slice" => layout::slice(call),
        "Transpose" => call.floats(0)?.permuted(&call.sizes("perm")?),
        _ => None,
    };
    Some(vec![Tensor::Floats(result?)])
}
