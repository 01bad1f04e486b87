//! The layers that divide their input by its own norm. With S = Σx², they differ in the axes of the sum, and in
//! how they keep from dividing by 0.

use crate::caffe::proto::{GrnParameter, HappynearNormalizeParameter, L2NormParameter, SsdNormalizeParameter};
use crate::files::Data;
use crate::graph::{DType, Reduce, Tensor, Var, Window};
use crate::layers::context::fixed;
use crate::layers::python::Arguments;
use crate::layers::{Layer, Tops};

/// What one norm is taken of.
#[derive(Clone, Copy, PartialEq)]
enum Vector {
    /// The channels at one position.
    Channels,
    /// All but the first axis.
    Item,
}

/// Where the epsilon goes.
#[derive(Clone, Copy)]
enum Guard {
    /// `√(S + eps)`
    Added(f32),
    /// `√max(S, eps)`
    Floor(f32),
    /// `√S + eps`
    AddedToRoot(f32),
    /// `√S`, or 1 if that is 0.
    SkipsZero,
}

/// `x` over its L2 norm.
fn normalized(x: Var, vector: Vector, guard: Guard) -> Var {
    let squares = x * x;
    let channels = x.dim(1).known().filter(|_| vector == Vector::Channels && x.rank() == 4);
    if let (Some(channels), Guard::Added(epsilon)) = (channels, guard) {
        // ncnn and OpenCV 4 cannot sum over channels, and ONNX Runtime is faster with a convolution too.
        let ones = Tensor::new(DType::FLOAT, vec![1, channels, 1, 1], Data::filled(1.0, channels as u64));
        let pointwise = Window::new(&[1, 1], &[1, 1], &[0, 0]);
        let sum = squares.conv(x.g.constant(ones), Some(x.g.floats(&[1], &[epsilon])), &pointwise, 1);
        return x * sum.with("Pow", -0.5);
    }
    x / length(squares, vector, guard)
}

fn length(squares: Var, vector: Vector, guard: Guard) -> Var {
    let end = if vector == Vector::Channels { 2 } else { squares.rank() };
    let sum = squares.reduce(Reduce::Sum, 1..end, true);
    match guard {
        Guard::Added(epsilon) => (sum + epsilon).apply("Sqrt"),
        Guard::Floor(epsilon) => sum.at_least(epsilon).apply("Sqrt"),
        Guard::AddedToRoot(epsilon) => sum.apply("Sqrt") + epsilon,
        Guard::SkipsZero => sum.only_if(sum.above(0.0), 1.0).apply("Sqrt"),
    }
}

/// Each whole item over its norm, with four axes.
fn of_items<'g>(layer: &Layer<'g>, guard: Guard) -> Tops<'g> {
    Ok(vec![normalized(layer.x().reshape(&layer.padded_shape(0)?), Vector::Item, guard)])
}

/// Normalize, `scale · x / √(S + eps)` (weiliu89/caffe, normalize_layer.cpp).
pub fn ssd<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<SsdNormalizeParameter>();
    let x = layer.x();
    layer.require_rank(0, 2)?;
    let channels = if p.channel_shared() { 1 } else { fixed(&x.dim(1))? };
    let scale = layer.weight("scale", &[channels], p.scale_filler.as_ref())?.aligned(1, x.rank());
    let vector = if p.across_spatial() { Vector::Item } else { Vector::Channels };
    Ok(vec![normalized(x, vector, Guard::Added(p.eps())) * scale])
}

/// Normalize by the L2 or L1 norm, which is its second top (happynear/caffe-windows, normalize_layer.cpp).
pub fn happynear<'g>(layer: &Layer<'g>) -> Tops<'g> {
    const EPSILON: f32 = 1e-6;
    let x = layer.x().reshape(&layer.padded_shape(0)?);
    let guard = Guard::Added(EPSILON);
    let norm = match layer.param::<HappynearNormalizeParameter>().normalize_type() {
        "L2" if layer.proto.top.len() == 1 => return Ok(vec![normalized(x, Vector::Channels, guard)]),
        "L2" => length(x * x, Vector::Channels, guard),
        "L1" => x.apply("Abs").reduce(Reduce::Sum, [1], true) + EPSILON,
        other => bail!("`normalize_type` must be L1 or L2, not {other}"),
    };
    Ok(vec![x / norm, norm])
}

/// Normalize (yjxiong/caffe, normalize_layer.cpp).
pub fn yjxiong<'g>(layer: &Layer<'g>) -> Tops<'g> {
    of_items(layer, Guard::Added(0.0))
}

/// Normalize (taotaoorange/SINT).
pub fn sint<'g>(layer: &Layer<'g>) -> Tops<'g> {
    of_items(layer, Guard::SkipsZero)
}

/// L2Norm (zlmzju/caffe).
pub fn part_reid<'g>(layer: &Layer<'g>) -> Tops<'g> {
    of_items(layer, Guard::Floor(1e-12))
}

/// L2Norm (Liusifei/Face_Parsing_2016).
pub fn face_parsing<'g>(layer: &Layer<'g>) -> Tops<'g> {
    of_items(layer, Guard::AddedToRoot(layer.param::<L2NormParameter>().eps()))
}

/// L2Normalize (gy20073/compact_bilinear_pooling, l2_normalize_layer.cpp) and NormL2 (xialuxi/arcface-caffe,
/// normL2_layer.cpp).
pub fn l2_normalize<'g>(layer: &Layer<'g>) -> Tops<'g> {
    of_items(layer, Guard::Added(1e-7))
}

/// L2Normalization (binLearning/caffe-tea), which keeps its bottom's axes.
pub fn l2_normalization<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.require_rank(0, 1)?;
    Ok(vec![normalized(layer.x(), Vector::Item, Guard::Added(0.0))])
}

/// A Python layer that calls scikit-learn's `normalize` (hizhangp/triplet, l2norm_layer.py).
pub fn triplet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Arguments::parse(layer, &[])?;
    layer.shape::<2>(0)?;
    Ok(vec![normalized(layer.x(), Vector::Item, Guard::SkipsZero)])
}

/// GRN (openvinotoolkit/training_toolbox_caffe, grn_layer.cpp).
pub fn grn<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.require_rank(0, 2)?;
    Ok(vec![normalized(layer.x(), Vector::Channels, Guard::Added(layer.param::<GrnParameter>().bias()))])
}

pub fn has_a_weight(layer: &Layer) -> bool {
    layer.blob_count() > 0
}

/// Without a map, a norm for each position is one for the whole item.
pub fn has_a_map(layer: &Layer) -> bool {
    layer.x().shape().iter().skip(2).any(|size| *size != 1)
}
