//! The small layers of these forks, which work on one pixel at a time.

use crate::Result;
use crate::caffe::proto::eltwise_parameter::EltwiseOp;
use crate::caffe::proto::mean_parameter::Operation;
use crate::caffe::proto::{EltwiseParameter, MeanParameter, PowerFileParameter, ReLuParameter};
use crate::graph::{Dim, Reduce, Var};
use crate::layers::context::{agree, divided, fixed};
use crate::layers::stock::activation::exp_of;
use crate::layers::{Layer, Tops};

/// `√Σx²` along the channels (lmb-freiburg/flownet2, channel_norm_layer.cu).
pub fn channel_norm<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let x = layer.x().reshape(&layer.padded_shape(0)?);
    Ok(vec![(x * x).reduce(Reduce::Sum, [1], true).apply("Sqrt")])
}

/// `min(x, 0) + slope · max(x, 0)` (lmb-freiburg/flownet2, neg_relu_layer.cu).
pub fn neg_relu<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let slope = layer.param::<ReLuParameter>().negative_slope();
    Ok(vec![layer.x().apply("Neg").apply_with_alpha("LeakyRelu", slope).apply("Neg")])
}

/// `coeff · x`: BVLC's Eltwise, allowed a single bottom (lmb-freiburg/flownet2, eltwise_layer.hpp).
pub fn lone_eltwise<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<EltwiseParameter>();
    ensure!(p.operation() == EltwiseOp::Sum, "with one `bottom`, the operation must be SUM");
    ensure!(p.coeff.len() <= 1, "there must be one `coeff` for each bottom");
    if layer.is_in_place {
        return Err(error!(Unsupported: "in place, the fork clears its one bottom and gives zeros")
            .remedy("give the `top` its own name"));
    }
    Ok(vec![layer.x() * p.coeff.first().copied().unwrap_or(1.0)])
}

/// `−x²` (twhui/LiteFlowNet, negsquare_layer.cu).
pub fn neg_square<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![(layer.x() * layer.x()).apply("Neg")])
}

/// Exp of x less its maximum along the channels, which the fork subtracts only in the first item of a batch
/// (twhui/LiteFlowNet, expmax_layer.cu).
pub fn exp_max<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [n, ..] = layer.padded_shape(0)?;
    layer.require_rank(0, 2)?;
    let x = layer.x();
    let mut maximum = x.reduce(Reduce::Max, [1], true);
    if n != 1 {
        let is_first = (layer.g.count_up(n).apply("Neg") + 1.0).at_least(0.0);
        maximum = maximum * is_first.aligned(0, x.rank());
    }
    Ok(vec![exp_of(x - maximum, &layer.param())?])
}

/// `output_scale · (input_scale · x ± mean_scale · mean)` for each bottom, with the mean repeated along the channels
/// (lmb-freiburg/flownet2, mean_layer.cpp).
pub fn mean<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<MeanParameter>();
    ensure!(layer.bottoms.len() == layer.proto.top.len(), "it needs one `top` for each bottom");
    ensure!(p.operation.is_some(), "`mean_param` needs an operation, ADD or SUBTRACT");
    let sign = if p.operation() == Operation::Add { 1.0 } else { -1.0 };
    let mean = if p.file.is_some() {
        mean_file(layer)?
    } else {
        ensure!(!p.value.is_empty(), "`mean_param` needs a value or a file");
        layer.g.floats(&[p.value.len() as i64, 1, 1], &p.value)
    };
    let mean = mean * (sign * p.mean_scale());

    let mut tops = Vec::new();
    for (index, x) in layer.bottoms.iter().enumerate() {
        let shape = layer.padded_shape(index)?;
        let fits = p.file.is_none() || (agree(&shape[2], &mean.dim(1))? && agree(&shape[3], &mean.dim(2))?);
        ensure!(fits, "the `bottom` {} must have the size of the mean image", layer.describe(index));
        let channels = fixed(&shape[1])?;
        let period = fixed(&mean.dim(0))?;
        divided("the number of channels", &shape[1], "mean_param", period)?;
        let repeated = if [1, channels].contains(&period) { mean } else { mean.tile(0, channels / period) };
        tops.push((x.reshape(&shape) * p.input_scale() + repeated) * p.output_scale());
    }
    Ok(tops)
}

/// (channels, H, W)
fn mean_file<'g>(layer: &Layer<'g>) -> Result<Var<'g>> {
    let [_, channels, h, w] = layer.padded_shape(0)?;
    let channels = match layer.itself().blob(0).map(|blob| &blob.dims[..]) {
        Some(&[.., channels, _, _]) => channels.max(1),
        Some(_) => 1,
        None => fixed(&channels)?,
    };
    from_side_file(layer, "file", "mean", &[channels, fixed(&h)?, fixed(&w)?])
}

/// Adds a list of numbers to each item (daerduoCarey/SpatialTransformerLayer, power_file_layer.cu).
pub fn power_file<'g>(layer: &Layer<'g>) -> Tops<'g> {
    if layer.param::<PowerFileParameter>().shift_file.is_none() {
        return Ok(vec![layer.x()]);
    }
    layer.require_rank(0, 2)?;
    let item = &layer.x().shape()[1..];
    let shift = from_side_file(layer, "shift_file", "shift", &[fixed(&Dim::product(item))?])?;
    Ok(vec![layer.x() + shift.reshape(item)])
}

/// Numbers that the fork reads from the file that `field` names. We open no file that only a prototxt names, so the
/// user supplies them as the layer's blob.
fn from_side_file<'g>(layer: &Layer<'g>, field: &str, role: &str, dims: &[i64]) -> Result<Var<'g>> {
    if layer.blob_count() == 0 && !layer.wants_only_shapes() {
        return Err(error!("its {role} is not in the weights but in the file that `{field}` names").remedy(format!(
            "save that file's numbers as an array of shape {}, and pass --set-weight {}:0=FILE.npy",
            crate::words::list(dims),
            layer.proto.name()
        )));
    }
    layer.weight(role, dims, None)
}
