//! InnerProduct: `y = x·Wᵀ + b`, where the axes from `axis` on form one feature vector.

use crate::Result;
use crate::caffe::proto::InnerProductParameter;
use crate::graph::{Dim, Var};
use crate::layers::context::{fixed, positive};
use crate::layers::{Layer, Tops};

pub fn inner_product<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (weight, bias) = weights(layer)?;
    Ok(vec![multiply(layer, layer.x(), weight, bias)?])
}

pub fn weight_shape(layer: &Layer) -> Result<[i64; 2]> {
    let p = layer.param::<InnerProductParameter>();
    let features = &layer.x().shape()[layer.axis("axis", p.axis())?..];
    features.iter().try_for_each(|size| fixed(size).map(drop))?;
    let outputs = positive("num_output", p.num_output())?;
    let inputs = fixed(&Dim::product(features))?;
    Ok(if p.transpose() { [inputs, outputs] } else { [outputs, inputs] })
}

/// Takes the weight and the bias.
pub fn weights<'g>(layer: &Layer<'g>) -> Result<(Var<'g>, Option<Var<'g>>)> {
    let p = layer.param::<InnerProductParameter>();
    let weight = layer.weight("weight", &weight_shape(layer)?, p.weight_filler.as_ref())?;
    Ok((weight, layer.bias(p.bias_term(), p.num_output().into(), p.bias_filler.as_ref())?))
}

/// `x` stands for the first bottom.
pub fn multiply<'g>(layer: &Layer<'g>, x: Var<'g>, weight: Var<'g>, bias: Option<Var<'g>>) -> Result<Var<'g>> {
    let p = layer.param::<InnerProductParameter>();
    let shape = layer.x().shape();
    let (items, features) = shape.split_at(layer.axis("axis", p.axis())?);
    let rows = x.reshape(&dims![Dim::product(items), Dim::product(features)]);
    let y = rows.linear(weight, bias, p.transpose());
    Ok(y.reshape(&[items, &dims![y.dim(1)]].concat()))
}
