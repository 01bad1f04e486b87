//! Reduction: one number for all the axes from `axis` on.

use crate::caffe::proto::ReductionParameter;
use crate::caffe::proto::reduction_parameter::ReductionOp;
use crate::graph::Reduce;
use crate::layers::{Layer, Tops};

pub fn reduction<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ReductionParameter>();
    let x = layer.x();
    let (terms, kind) = match p.operation() {
        ReductionOp::Sum => (x, Reduce::Sum),
        ReductionOp::Asum => (x.apply("Abs"), Reduce::Sum),
        ReductionOp::Sumsq => (x * x, Reduce::Sum),
        ReductionOp::Mean => (x, Reduce::Mean),
    };
    // With the axes dropped at once, OpenVINO fuses a following Bias along the wrong axis.
    let axis = layer.axis("axis", p.axis())?;
    Ok(vec![(terms.reduce(kind, axis..x.rank(), true) * p.coeff()).reshape(&x.shape()[..axis])])
}
