//! Eltwise: the product, the weighted sum or the maximum of blobs of one shape.

use crate::Result;
use crate::caffe::proto::EltwiseParameter;
use crate::caffe::proto::eltwise_parameter::EltwiseOp;
use crate::graph::Var;
use crate::layers::context::shapes_agree;
use crate::layers::{Layer, Tops};

pub fn require_same_shape(layer: &Layer, a: usize, b: usize) -> Result<()> {
    require_same_shape_among(layer, &layer.bottoms, a, b)
}

fn require_same_shape_among(layer: &Layer, bottoms: &[Var], a: usize, b: usize) -> Result<()> {
    let is_same = shapes_agree(&bottoms[a].shape(), &bottoms[b].shape())?;
    ensure!(is_same, "{} and {} must have one shape: Caffe does not broadcast", layer.describe(a), layer.describe(b));
    Ok(())
}

/// The bottoms, all with four axes if one has and the layer is in V1 syntax. Until 2015 every blob had four, so the
/// top of an InnerProduct could meet an image of one pixel. Later Caffe refuses such a net.
pub fn with_old_axes<'g>(layer: &Layer<'g>) -> Result<Vec<Var<'g>>> {
    let most_axes = layer.bottoms.iter().map(|bottom| bottom.rank()).max();
    if !layer.itself().definition.is_legacy || most_axes != Some(4) {
        return Ok(layer.bottoms.clone());
    }
    layer.bottoms.iter().enumerate().map(|(index, bottom)| Ok(bottom.reshape(&layer.padded_shape(index)?))).collect()
}

pub fn eltwise<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<EltwiseParameter>();
    let bottoms = with_old_axes(layer)?;
    for index in 1..bottoms.len() {
        require_same_shape_among(layer, &bottoms, 0, index)?;
    }
    ensure!([0, layer.bottoms.len()].contains(&p.coeff.len()), "there must be one `coeff` for each bottom");
    ensure!(p.coeff.is_empty() || p.operation() != EltwiseOp::Prod, "`coeff` applies only to sums");
    let x = bottoms[0];
    let others = bottoms[1..].iter();
    let y = match p.operation() {
        EltwiseOp::Prod => others.fold(x, |product, &factor| (product * factor).assume(&x.shape())),
        EltwiseOp::Max if layer.is_in_place => {
            return Err(error!(Unsupported: "in place, Caffe's CPU and GPU give different maxima")
                .remedy("give the `top` its own name"));
        }
        EltwiseOp::Max => others.fold(x, |best, &other| best.at_least(other).assume(&x.shape())),
        EltwiseOp::Sum => weighted_sum(layer, &bottoms, &p.coeff),
    };
    Ok(vec![y])
}

fn weighted_sum<'g>(layer: &Layer<'g>, bottoms: &[Var<'g>], coefficients: &[f32]) -> Var<'g> {
    let coefficient = |index: usize| coefficients.get(index).copied().unwrap_or(1.0);
    let mut first = 0;
    if layer.is_in_place {
        layer.note("it works in place, so Caffe clears the first bottom before adding it; so does this model");
        first = 1;
    }
    let mut sum = bottoms[first] * coefficient(first);
    for (index, &term) in bottoms.iter().enumerate().skip(first + 1) {
        sum = if coefficient(index) == -1.0 { sum - term } else { sum + term * coefficient(index) };
        sum = sum.assume(&bottoms[0].shape());
    }
    sum
}
