//! Layers that combine blobs element by element.

use super::context::shapes_agree;
use super::{Layer, Tops, param};
use crate::Result;
use crate::caffe::proto::eltwise_parameter::EltwiseOp;

fn require_same_shape(layer: &Layer, a: usize, b: usize) -> Result<()> {
    let is_same = shapes_agree(&layer.bottoms[a].shape(), &layer.bottoms[b].shape())?;
    ensure!(is_same, "{} and {} must have one shape: Caffe does not broadcast", layer.describe(a), layer.describe(b));
    Ok(())
}

pub fn eltwise<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, x, rest) = (param(&layer.proto.eltwise_param), layer.x(), &layer.bottoms[1..]);
    (1..layer.bottoms.len()).try_for_each(|index| require_same_shape(layer, 0, index))?;
    ensure!([0, layer.bottoms.len()].contains(&p.coeff.len()), "there must be one `coeff` for each bottom");
    ensure!(p.coeff.is_empty() || p.operation() != EltwiseOp::Prod, "`coeff` applies only to sums");
    let coefficient = |index: usize| p.coeff.get(index).copied().unwrap_or(1.0);
    let is_in_place = layer.proto.top[0] == layer.proto.bottom[0];
    let y = match p.operation() {
        EltwiseOp::Prod => rest.iter().fold(x, |product, &factor| (product * factor).assume(&x.shape())),
        EltwiseOp::Max if is_in_place => {
            return Err(
                error!("in place, Caffe's CPU and GPU give different maxima").remedy("give the `top` its own name")
            );
        }
        EltwiseOp::Max => rest.iter().fold(x, |best, &other| best.at_least(other).assume(&x.shape())),
        EltwiseOp::Sum => {
            if is_in_place {
                layer.note("it works in place, so Caffe clears the first bottom before adding it; so does this model");
            }
            let first = usize::from(is_in_place);
            let add = |sum, index| match coefficient(index) {
                -1.0 => sum - layer.bottoms[index],
                factor => sum + layer.bottoms[index] * factor,
            };
            let start = layer.bottoms[first] * coefficient(first);
            (first + 1..layer.bottoms.len())
                .fold(start, |sum, index| crate::graph::Var::assume(add(sum, index), &x.shape()))
        }
    };
    Ok(vec![y])
}

/// `a·x + y`, with one `a` for each channel of each item.
pub fn axpy<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let ([batch, channels, ..], x) = (layer.shape::<4>(1)?, layer.bottoms[1]);
    require_same_shape(layer, 1, 2)?;
    let per_channel = dims![batch, channels, 1, 1];
    let fits = shapes_agree(&layer.padded_shape(0)?, &per_channel)?;
    ensure!(fits, "{} must have one value for each channel of {}", layer.describe(0), layer.describe(1));
    Ok(vec![(x * layer.x().reshape(&per_channel) + layer.bottoms[2]).assume(&x.shape())])
}
