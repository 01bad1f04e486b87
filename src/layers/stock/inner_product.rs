//! InnerProduct: `y = x·Wᵀ + b`, where the axes from `axis` on form one feature vector.

use crate::caffe::proto::InnerProductParameter;
use crate::graph::Dim;
use crate::layers::context::{fixed, positive};
use crate::layers::{Layer, Tops};

pub fn inner_product<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<InnerProductParameter>();
    let shape = layer.x().shape();
    let (items, features) = shape.split_at(layer.axis("axis", p.axis())?);
    features.iter().try_for_each(|size| fixed(size).map(drop))?;
    let outputs = positive("num_output", p.num_output())?;
    let inputs = fixed(&Dim::product(features))?;
    let dims = if p.transpose() { [inputs, outputs] } else { [outputs, inputs] };
    let weight = layer.weight("weight", &dims, p.weight_filler.as_ref())?;
    let bias = layer.bias(p.bias_term(), outputs, p.bias_filler.as_ref())?;
    let rows = layer.x().reshape(&dims![Dim::product(items), inputs]);
    Ok(vec![rows.linear(weight, bias, p.transpose()).reshape(&[items, &dims![outputs]].concat())])
}
