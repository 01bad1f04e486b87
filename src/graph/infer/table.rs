//! The operators that we know.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{Rule, Shape, Site, broadcast, layout, network};
use crate::graph::DType;

pub struct Operator {
    /// The first opset that has it.
    pub since: i64,
    pub(super) types: Types,
    rule: Shapes,
}

/// Where the outputs' types come from.
#[derive(Clone, Copy)]
pub(super) enum Types {
    First,
    /// The first output has the first input's type, and the others this one.
    FirstThen(DType),
    /// The inputs from this one on share a type.
    Common {
        from: usize,
    },
    Comparison,
    Always(DType),
    Cast,
    Filler,
    /// The one that `output_dtype` names, or else that of this input, or else uint8.
    Quantisation(usize),
    Unknown,
}

#[derive(Clone, Copy)]
enum Shapes {
    One(fn(&Site) -> Rule),
    Several(fn(&Site) -> Rule<Vec<Shape>>),
}

impl Operator {
    pub(super) fn shapes(&self, site: &Site) -> Rule<Vec<Shape>> {
        match self.rule {
            Shapes::One(rule) => Ok(vec![rule(site)?]),
            Shapes::Several(rule) => rule(site),
        }
    }

    /// Whether each output element comes from the inputs' elements at its own position.
    pub fn is_elementwise(name: &str) -> bool {
        ELEMENTWISE.iter().any(|(names, ..)| names.split(' ').any(|known| known == name))
    }
}

/// Names with spaces between them, the first opset, and the rules.
type Row = (&'static str, i64, Types, Shapes);

use Shapes::{One, Several};
use Types::{Always, Cast, Common, Comparison, Filler, First, FirstThen};
const SAME: Types = Common { from: 0 };
const INDEX: Types = Always(DType::INT64);

const ELEMENTWISE: &[Row] = &[
    ("Abs Ceil Clip Elu Exp Floor HardSigmoid Identity LeakyRelu Log Neg Not", 1, First, One(unchanged)),
    ("Reciprocal Relu Selu Sigmoid Softplus Softsign Sqrt Tanh", 1, First, One(unchanged)),
    ("Acos Asin Atan Cos Sin Tan", 7, First, One(unchanged)),
    ("Acosh Asinh Atanh Cosh Erf Shrink Sign Sinh", 9, First, One(unchanged)),
    ("ThresholdedRelu", 10, First, One(unchanged)),
    ("Celu", 12, First, One(unchanged)),
    ("Round", 11, First, One(unchanged)),
    ("HardSwish", 14, First, One(unchanged)),
    ("Mish", 18, First, One(unchanged)),
    ("Gelu", 20, First, One(unchanged)),
    ("IsNaN", 9, Always(DType::BOOL), One(unchanged)),
    ("IsInf", 10, Always(DType::BOOL), One(unchanged)),
    ("Cast", 1, Cast, One(unchanged)),
    ("Add And Div Max Mean Min Mul Or PRelu Sub Sum Xor", 1, SAME, One(broadcasting)),
    ("Mod", 10, SAME, One(broadcasting)),
    ("Pow", 1, First, One(broadcasting)),
    ("Equal Greater Less", 1, Comparison, One(broadcasting)),
    ("GreaterOrEqual LessOrEqual", 12, Comparison, One(broadcasting)),
    ("Where", 9, Common { from: 1 }, One(broadcasting)),
];

const OTHERS: &[Row] = &[
    ("BatchNormalization InstanceNormalization LRN LpNormalization", 1, First, One(unchanged)),
    ("Hardmax LogSoftmax Softmax", 1, First, One(unchanged)),
    ("ReverseSequence", 10, First, One(unchanged)),
    ("CumSum ScatterElements ScatterND", 11, First, One(unchanged)),
    ("Trilu", 14, First, One(unchanged)),
    ("LayerNormalization", 17, FirstThen(DType::UNKNOWN), One(unchanged)),
    ("CastLike", 15, Common { from: 1 }, One(unchanged)),
    ("MeanVarianceNormalization", 9, First, One(unchanged)),
    ("GroupNormalization", 18, First, One(unchanged)),
    ("QuantizeLinear", 10, Types::Quantisation(2), One(unchanged)),
    ("DequantizeLinear", 10, Types::Quantisation(1), One(unchanged)),
    ("Einsum", 12, SAME, One(|_| Err(super::Stop::Unknown))),
    ("Dropout", 1, FirstThen(DType::UNKNOWN), One(unchanged)),
    ("Scan", 9, Types::Unknown, One(|_| Err(super::Stop::Unknown))),
    ("Shape", 1, INDEX, One(layout::shape)),
    ("Size", 1, INDEX, One(|_| Ok(Vec::new()))),
    ("Reshape", 1, First, One(layout::reshape)),
    ("Flatten", 1, First, One(layout::flatten)),
    ("Squeeze", 1, First, One(layout::squeeze)),
    ("Unsqueeze", 1, First, One(layout::unsqueeze)),
    ("Transpose", 1, First, One(layout::transpose)),
    ("Concat", 1, SAME, One(layout::concat)),
    ("Split", 1, First, Several(layout::split)),
    ("Slice", 1, First, One(layout::slice)),
    ("Gather", 1, First, One(layout::gather)),
    ("GatherElements", 11, First, One(|site| Ok(site.shape(1)?.to_vec()))),
    ("GatherND", 11, First, One(layout::gather_nd)),
    ("Expand", 8, First, One(layout::expand)),
    ("Tile", 1, First, One(layout::tile)),
    ("Pad", 1, First, One(layout::pad)),
    ("DepthToSpace", 1, First, One(layout::depth_to_space)),
    ("SpaceToDepth", 1, First, One(layout::space_to_depth)),
    ("ConstantOfShape", 9, Filler, One(|site| layout::target(site, 0))),
    ("Range", 11, SAME, One(layout::range)),
    ("NonZero", 9, INDEX, One(layout::non_zero)),
    ("Conv", 1, SAME, One(network::convolution)),
    ("ConvTranspose", 1, SAME, One(network::transposed_convolution)),
    ("AveragePool MaxPool", 1, FirstThen(DType::INT64), Several(network::pool)),
    ("GlobalAveragePool GlobalMaxPool", 1, First, One(network::global_pool)),
    ("Resize", 10, First, One(network::resize)),
    ("GridSample", 16, First, One(network::grid_sample)),
    ("RoiAlign", 10, First, One(network::roi_align)),
    ("Gemm", 1, SAME, One(network::gemm)),
    ("MatMul", 1, SAME, One(network::matmul)),
    ("GRU LSTM RNN", 1, First, Several(network::recurrent)),
    ("ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin", 1, First, One(network::reduce)),
    ("ReduceLogSum ReduceLogSumExp ReduceProd ReduceSum ReduceSumSquare", 1, First, One(network::reduce)),
    ("ArgMax ArgMin", 1, INDEX, One(network::arg_reduce)),
    ("TopK", 1, FirstThen(DType::INT64), Several(network::top_k)),
    ("NonMaxSuppression", 10, INDEX, One(network::suppression)),
];

pub fn operator(name: &str) -> Option<&'static Operator> {
    static OPERATORS: LazyLock<FxHashMap<&str, Operator>> = LazyLock::new(|| {
        let expand = |&(names, since, types, rule): &'static Row| {
            names.split(' ').map(move |name| (name, Operator { since, types, rule }))
        };
        ELEMENTWISE.iter().chain(OTHERS).flat_map(expand).collect()
    });
    OPERATORS.get(name)
}

/// For an operator whose list argument moved from an attribute to its second input: the attribute's name,
/// and whether it has moved by `opset`.
pub fn argument_is_input(op: &str, opset: i64) -> Option<(&'static str, bool)> {
    match op {
        "Squeeze" | "Unsqueeze" | "ReduceSum" => Some(("axes", opset >= 13)),
        "Split" => Some(("split", opset >= 13)),
        _ if op.starts_with("Reduce") => Some(("axes", opset >= 18)),
        _ => None,
    }
}

fn unchanged(site: &Site) -> Rule {
    Ok(site.shape(0)?.to_vec())
}

fn broadcasting(site: &Site) -> Rule {
    // Before opset 7 an attribute said how to align the operands.
    if site.opset < 7 {
        return unchanged(site);
    }
    (1..site.node.inputs.len()).try_fold(unchanged(site)?, |shape, index| broadcast(&shape, site.shape(index)?))
}
