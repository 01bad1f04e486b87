//! Concat and Tile.

use super::eltwise::with_old_axes;
use crate::caffe::proto::{ConcatParameter, TileParameter};
use crate::layers::context::{positive, shapes_agree};
use crate::layers::{Layer, Tops};

pub fn concat<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ConcatParameter>();
    // `axis` came together with blobs of any rank.
    let bottoms = if p.axis.is_none() { with_old_axes(layer)? } else { layer.bottoms.clone() };
    let axis = match (p.axis, p.concat_dim) {
        (None, Some(axis)) if (axis as usize) < bottoms[0].rank() => axis as usize,
        _ => layer.axis_or(p.axis, ("concat_dim", p.concat_dim))?,
    };
    let others = bottoms[0].shape_with(axis, 0);
    for (index, bottom) in bottoms.iter().enumerate() {
        let fits = shapes_agree(&others, &bottom.shape_with(axis, 0))?;
        ensure!(fits, "{} and {} may differ only on axis {axis}", layer.describe(0), layer.describe(index));
    }
    Ok(vec![layer.g.concat(&bottoms, axis)])
}

pub fn tile<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<TileParameter>();
    let axis = layer.axis("axis", p.axis())?;
    let times = positive("tiles", p.tiles())?;
    Ok(vec![if times == 1 { layer.x() } else { layer.x().tile(axis, times) }])
}
