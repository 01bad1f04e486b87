//! Layers that pick rows by the values of a bottom.

use crate::caffe::proto::EmbedParameter;
use crate::graph::Dim;
use crate::layers::context::{agree, positive};
use crate::layers::{Layer, Tops};

pub fn embed<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<EmbedParameter>();
    let dims = [positive("input_dim", p.input_dim())?, positive("num_output", p.num_output())?];
    let rows = layer.weight("weight", &dims, p.weight_filler.as_ref())?.gather(0, layer.x());
    let bias = layer.bias(p.bias_term(), dims[1], p.bias_filler.as_ref())?;
    Ok(vec![bias.map_or(rows, |bias| rows + bias)])
}

pub fn batch_reindex<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.require_rank(0, 1)?;
    layer.shape::<1>(1)?;
    Ok(vec![layer.x().gather(0, layer.bottoms[1])])
}

/// Keeps the items whose selector, the last bottom, is not zero.
pub fn filter<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let last = layer.bottoms.len() - 1;
    let selector = layer.bottoms[last];
    for (index, bottom) in layer.bottoms.iter().enumerate() {
        layer.require_rank(index, 1)?;
        let fits = agree(&bottom.dim(0), &Dim::product(&selector.shape()))?;
        ensure!(
            fits,
            "the selector {} must have one value for each item of {}",
            layer.describe(last),
            layer.describe(index)
        );
    }
    let chosen = selector.merge_axes(0, selector.rank()).differs(0.0).apply("NonZero").merge_axes(0, 2);
    Ok(layer.bottoms[..last].iter().map(|bottom| bottom.gather(0, chosen)).collect())
}
