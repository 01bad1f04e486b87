//! MergeCrop (naibaf7/caffe, mergecrop_layer.cu): joins or adds the first bottom and the middle of the second.

use crate::Result;
use crate::caffe::proto::MergeCropParameter;
use crate::caffe::proto::merge_crop_parameter::MergeOp;
use crate::graph::{DType, Var};
use crate::layers::context::{agree, fixed};
use crate::layers::{Layer, Tops};

pub fn merge_crop<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<MergeCropParameter>();
    ensure!(p.forward.len() <= 2, "there must be at most one `forward` for each bottom");
    let mut parts = [layer.x(), middle_of_second(layer)?];
    for (part, &is_passed_on) in parts.iter_mut().zip(&p.forward) {
        if !is_passed_on {
            *part = layer.g.filled(DType::FLOAT, 0.0, &part.shape());
        }
    }
    let [a, b] = parts;
    let has_equal_channels = agree(&a.dim(1), &b.dim(1))?;
    if p.operation() == MergeOp::Add {
        ensure!(has_equal_channels, "{} and {} must have equally many channels", layer.describe(0), layer.describe(1));
        return Ok(vec![(a + b).assume(&a.shape())]);
    }
    let joined = layer.g.concat(&parts, 1);
    if has_equal_channels {
        return Ok(vec![joined]);
    }
    layer.note("its bottoms have unequal channels, which this fork repeats and reorders; so does this model");
    Ok(vec![in_the_forks_order(joined, fixed(&a.dim(1))?, fixed(&b.dim(1))?)])
}

fn middle_of_second<'g>(layer: &Layer<'g>) -> Result<Var<'g>> {
    layer.require_rank(0, 3)?;
    let a = layer.x();
    let b = layer.bottoms[1];
    let fits = a.rank() == b.rank() && agree(&a.dim(0), &b.dim(0))?;
    ensure!(fits, "{} and {} must have the same axes and batch", layer.describe(0), layer.describe(1));
    let mut cuts = Vec::new();
    for axis in 2..a.rank() {
        let margin = b.dim(axis) - a.dim(axis);
        let covers = margin.known().is_none_or(|margin| margin >= 0);
        ensure!(covers, "{} does not cover {} on axis {axis}", layer.describe(1), layer.describe(0));
        let start = margin.div_floor(2);
        cuts.push((axis, start.clone(), start + a.dim(axis)));
    }
    Ok(b.crop(&cuts))
}

/// `joined` has `a` channels of the first bottom, then `b` of the second. The fork switches bottoms after every `a`
/// channels of an item, and takes the channel's number in the whole batch modulo that bottom's channels.
fn in_the_forks_order(joined: Var, a: i64, b: i64) -> Var {
    let g = joined.g;
    let planes = joined.merge_axes(0, 2);
    let plane = g.count_up(planes.dim(0)).cast(DType::INT64);
    let channel = modulo(plane, a + b);
    let is_of_second = modulo(channel / g.integers(&[a]), 2);
    let in_first = modulo(plane, a);
    let in_second = modulo(plane, b) + g.integers(&[a]);
    let source = plane - channel + in_first + (in_second - in_first) * is_of_second;
    planes.gather(0, source).reshape(&joined.shape())
}

fn modulo(numbers: Var, divisor: i64) -> Var {
    let divisor = numbers.g.integers(&[divisor]);
    numbers - numbers / divisor * divisor
}
