//! How the operators changed from opset 9 to 29, after the schemas of onnx 1.24. `tools/check_opsets.py` tests it.
//!
//! A version that only adds types beyond the plain ones is left out. So is whatever would matter only on the way down
//! to an opset below 11, which no output has.

use self::Change::{Attribute, Break, Form, New, SameIf, Types, Widened};
use super::forms::{self, Rewrite};
use crate::graph::infer::Site;
use crate::graph::proto::tensor_proto::DataType::{self, *};
use crate::graph::{DType, ValueId};

pub enum Change {
    /// The operator came.
    New,
    /// An attribute came.
    Attribute(&'static str, Neutral),
    /// The first input may now be of these types too.
    Types(&'static [DataType]),
    /// More is allowed now. The function tells whether a node keeps to what was allowed before.
    Widened(fn(&Site) -> bool),
    /// The meaning changed, except for the nodes that the function accepts.
    SameIf(fn(&Site) -> bool),
    /// The same thing is written in another way.
    Form { up: Rewrite, down: Rewrite },
    /// A change that is not translated.
    Break,
}

/// The value at which a new attribute changes nothing.
#[derive(Clone, Copy)]
pub enum Neutral {
    Int(i64),
    Float(f32),
    Text(&'static str),
    Ones,
    Absent,
    /// It matters only to nodes that are refused for another reason.
    Any,
}

/// The listed operators that opset 9 has, or can say in another form.
const OLD: &str = "Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast \
    CastLike Ceil Clip Compress Concat ConstantOfShape Conv ConvTranspose Cos Cosh DepthToSpace Div Dropout Elu Equal \
    Erf Exp Expand Flatten Floor GRU Gather Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater HardSigmoid \
    Hardmax Identity InstanceNormalization IsNaN LRN LSTM LeakyRelu Less Log LogSoftmax LpNormalization LpPool MatMul \
    Max MaxPool MaxRoiPool MaxUnpool Mean MeanVarianceNormalization Min Mul Neg NonZero Not OneHot Or PRelu Pad Pow \
    RNN Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum \
    ReduceSumSquare Relu Reshape Selu Shape Shrink Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign \
    SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh Tile TopK Transpose Unsqueeze Where Xor";

const REDUCTIONS: &str =
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare";
const INTEGERS: &[DataType] = &[Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64];
const QUANTISERS: &str = "DequantizeLinear QuantizeLinear";

/// The opset, the operators with spaces between them, and what happened to them. In the order of the opsets.
static HISTORY: &[(i64, &str, Change)] = &[
    (10, "DequantizeLinear IsInf Mod NonMaxSuppression QuantizeLinear Resize ReverseSequence RoiAlign", New),
    (10, "ThresholdedRelu", New),
    (10, "Dropout Slice TopK", Break),
    (11, "CumSum Det GatherElements GatherND Range Round ScatterElements ScatterND", New),
    (11, "Clip OneHot Pad Resize", Break),
    (11, "ConvTranspose", SameIf(has_explicit_pads)),
    (12, "Celu Einsum GreaterOrEqual LessOrEqual", New),
    (12, "ArgMax ArgMin", Attribute("select_last_index", Neutral::Int(0))),
    (12, "Clip Max Min", Types(INTEGERS)),
    (12, "Dropout", Break),
    (12, "GatherND", Attribute("batch_dims", Neutral::Int(0))),
    (12, "MaxPool ReduceMax ReduceMin", Types(&[Int8, Uint8])),
    (12, "Pow", Widened(has_one_float_type)),
    (13, QUANTISERS, Widened(has_one_scale)),
    (13, QUANTISERS, Attribute("axis", Neutral::Any)),
    (13, "Erf", SameIf(has_one_float_type)),
    (13, "Hardmax LogSoftmax Softmax", Form { up: forms::last_axis_up, down: forms::last_axis_down }),
    (13, "Pad", Types(&[Bool])),
    (13, "ReduceSum Split Squeeze Unsqueeze", Form { up: forms::list_to_input, down: forms::list_to_attribute }),
    (13, "Resize", Break),
    (14, "HardSwish Trilu", New),
    (14, "Add Div Mul Sub", Types(&[Int8, Int16, Uint8, Uint16])),
    (14, "BatchNormalization", SameIf(|site| site.node.outputs.len() == 1)),
    (14, "BatchNormalization", Attribute("training_mode", Neutral::Int(0))),
    (14, "CumSum", Types(&[Float16])),
    (14, "GRU LSTM RNN", Attribute("layout", Neutral::Int(0))),
    (14, "Relu", Types(INTEGERS)),
    (14, "Reshape", Form { up: forms::keep, down: forms::without_allowzero }),
    (15, "BatchNormalization", Widened(has_one_float_type)),
    (15, "CastLike", Form { up: forms::keep, down: forms::cast_like_as_cast }),
    (15, "Shape", Form { up: forms::keep, down: forms::shape_part_as_slice }),
    (16, "GridSample", New),
    (16, "RoiAlign", Form { up: forms::roi_align_up, down: forms::roi_align_down }),
    (16, "ScatterElements ScatterND", Attribute("reduction", Neutral::Text("none"))),
    (17, "LayerNormalization", New),
    (18, "Col2Im GroupNormalization Mish", New),
    (18, "LpPool", Attribute("ceil_mode", Neutral::Int(0))),
    (18, "LpPool", Attribute("dilations", Neutral::Ones)),
    (18, "Pad", Widened(|site| site.node.inputs.len() <= 3)),
    (18, REDUCTIONS, Form { up: forms::list_to_input, down: forms::list_to_attribute }),
    (18, "Resize", Attribute("antialias", Neutral::Int(0))),
    (18, "Resize", Attribute("axes", Neutral::Absent)),
    (18, "Resize", Attribute("keep_aspect_ratio_policy", Neutral::Text("stretch"))),
    (18, "ScatterElements ScatterND", Widened(|site| !matches!(site.node.text("reduction"), Some("max" | "min")))),
    (18, "Split", Form { up: forms::split_up, down: forms::split_down }),
    (19, "DeformConv", New),
    (19, "AveragePool", Attribute("dilations", Neutral::Ones)),
    (19, "AveragePool", SameIf(rounds_down)),
    (19, "Cast CastLike QuantizeLinear", Attribute("saturate", Neutral::Any)),
    (19, QUANTISERS, Widened(|site| site.input(1).dtype == DType::FLOAT && is_input_of_opset_13(site))),
    (19, "Pad", Widened(|site| site.node.text("mode") != Some("wrap"))),
    (19, "Resize", Widened(|site| site.node.text("coordinate_transformation_mode") != Some("half_pixel_symmetric"))),
    (20, "AffineGrid Gelu", New),
    (20, "GridSample", Form { up: forms::grid_sample_up, down: forms::grid_sample_down }),
    (20, "IsInf", Types(&[Float16])),
    (20, "ReduceMax ReduceMin", Types(&[Bool])),
    (21, QUANTISERS, Attribute("block_size", Neutral::Int(0))),
    (21, "DequantizeLinear", Types(&[Int16, Uint16])),
    (21, "QuantizeLinear", Attribute("output_dtype", Neutral::Int(0))),
    (21, "QuantizeLinear", Widened(|site| is_one_of(site.values[site.node.output(0)].dtype, &[Int8, Uint8]))),
    (21, "GroupNormalization", Break),
    // A last window that starts in the padding no longer counts.
    (22, "AveragePool MaxPool", SameIf(rounds_down)),
    (23, "DequantizeLinear", Attribute("output_dtype", Neutral::Int(0))),
    (23, "QuantizeLinear", Attribute("precision", Neutral::Int(0))),
    (23, "QuantizeLinear", Widened(|site| [0, 1].iter().all(|&input| site.input(input).dtype == DType::FLOAT))),
    (24, "Cast CastLike", Attribute("round_mode", Neutral::Any)),
    (27, "Range", Types(&[Float16])),
    (27, "Range", Attribute("stash_type", Neutral::Any)),
    (28, "Celu", Types(&[Float16, Double])),
    (28, "Mod", Widened(|site| site.node.int("fmod") == Some(1) || is_one_of(site.input(0).dtype, INTEGERS))),
    (28, "SpaceToDepth", Attribute("mode", Neutral::Text("DCR"))),
    (29, "GatherND ScatterND", Widened(|site| site.input(1).dtype == DType::INT64)),
    (29, "Gemm", Widened(is_given_a_matrix)),
    (29, "MeanVarianceNormalization", Attribute("epsilon", Neutral::Float(1e-9))),
    (29, "MeanVarianceNormalization", Form { up: forms::with_default_axes, down: forms::with_default_axes }),
    (29, "MeanVarianceNormalization", Types(&[Float16])),
];

/// `None` if the operator is not listed.
pub fn changes_of(op: &str) -> Option<Vec<(i64, &'static Change)>> {
    let is_among = |names: &str| names.split(' ').any(|name| name == op);
    let rows = HISTORY.iter().filter(|(_, names, _)| is_among(names));
    let changes: Vec<_> = rows.map(|(version, _, change)| (*version, change)).collect();
    let is_listed = is_among(OLD) || matches!(changes.first(), Some((_, New)));
    is_listed.then_some(changes)
}

fn is_given_a_matrix(site: &Site) -> bool {
    site.input(0).shape.as_ref().is_some_and(|shape| shape.len() == 2)
}

fn is_one_of(dtype: DType, types: &[DataType]) -> bool {
    types.iter().any(|&known| dtype.0 == known as i32)
}

fn has_one_float_type(site: &Site) -> bool {
    let dtype = site.input(0).dtype;
    let mut inputs = site.node.inputs.iter().filter(|&&id| id != ValueId::ABSENT);
    is_one_of(dtype, &[Float16, Float, Double]) && inputs.all(|&id| site.values[id].dtype == dtype)
}

fn has_one_scale(site: &Site) -> bool {
    site.input(1).shape.as_ref().is_some_and(Vec::is_empty)
}

fn is_input_of_opset_13(site: &Site) -> bool {
    is_one_of(site.input(0).dtype, &[Float, Int8, Uint8, Int32])
}

/// Opset 11 moved the odd row of a derived padding to the other side.
fn has_explicit_pads(site: &Site) -> bool {
    site.node.attr("output_shape").is_none() && matches!(site.node.text("auto_pad"), None | Some("NOTSET" | "VALID"))
}

fn rounds_down(site: &Site) -> bool {
    site.node.int("ceil_mode").is_none_or(|mode| mode == 0)
}
