//! Scale and Bias. Their operand, a weight or a second bottom, lines up with the axes from `axis` on.

use crate::Result;
use crate::caffe::proto::{BiasParameter, FillerParameter, ScaleParameter};
use crate::graph::{Dim, Var};
use crate::layers::context::{fixed, shapes_agree};
use crate::layers::{Layer, Tops};

/// The axes that the operand covers.
struct Span {
    axis: usize,
    sizes: Vec<Dim>,
}

impl Span {
    fn of(layer: &Layer, axis: i32, num_axes: i32) -> Result<Self> {
        let shape = layer.x().shape();
        let count = layer.bottoms.get(1).map_or(i64::from(num_axes), |operand| operand.rank() as i64);
        ensure!(count >= -1, "`num_axes` must be -1 or more");
        let axis = if count == 0 { 0 } else { layer.axis("axis", axis)? };
        let end = if count == -1 { shape.len() } else { axis + count as usize };
        let sizes = shape.get(axis..end);
        let sizes = sizes.ok_or_else(|| error!("from `axis` on, {} has fewer than {count} axes", layer.describe(0)))?;
        if let Some(operand) = layer.bottoms.get(1) {
            let fits = shapes_agree(sizes, &operand.shape())?;
            ensure!(fits, "{} must match {} from `axis` {axis} on", layer.describe(1), layer.describe(0));
        }
        Ok(Self { axis, sizes: sizes.to_vec() })
    }

    fn weight<'g>(&self, layer: &Layer<'g>, role: &str, filler: &Option<FillerParameter>) -> Result<Var<'g>> {
        let dims = self.sizes.iter().map(fixed).collect::<Result<Vec<_>>>()?;
        Ok(layer.weight(role, &dims, filler.as_ref())?.aligned(self.axis, layer.x().rank()))
    }

    fn operand<'g>(&self, layer: &Layer<'g>, role: &str, filler: &Option<FillerParameter>) -> Result<Var<'g>> {
        match layer.bottoms.get(1) {
            Some(operand) => Ok(operand.aligned(self.axis, layer.x().rank())),
            None => self.weight(layer, role, filler),
        }
    }
}

pub fn scale<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ScaleParameter>();
    let x = layer.x();
    let span = Span::of(layer, p.axis(), p.num_axes())?;
    let y = (x * span.operand(layer, "scale", &p.filler)?).assume(&x.shape());
    Ok(vec![if p.bias_term() { y + span.weight(layer, "bias", &p.bias_filler)? } else { y }])
}

pub fn bias<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<BiasParameter>();
    let x = layer.x();
    let span = Span::of(layer, p.axis(), p.num_axes())?;
    Ok(vec![(x + span.operand(layer, "bias", &p.filler)?).assume(&x.shape())])
}
