//! Concat and Tile.

use super::context::{positive, shapes_agree};
use super::{Layer, Tops, param};

pub fn concat<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = param(&layer.proto.concat_param);
    let axis = layer.axis_or(p.axis, ("concat_dim", p.concat_dim))?;
    let others = layer.x().shape_with(axis, 0);
    for (index, bottom) in layer.bottoms.iter().enumerate() {
        let fits = shapes_agree(&others, &bottom.shape_with(axis, 0))?;
        ensure!(fits, "{} and {} may differ only on axis {axis}", layer.describe(0), layer.describe(index));
    }
    Ok(vec![layer.g.concat(&layer.bottoms, axis)])
}

pub fn tile<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = param(&layer.proto.tile_param);
    let (axis, times) = (layer.axis("axis", p.axis())?, positive("tiles", p.tiles())?);
    Ok(vec![if times == 1 { layer.x() } else { layer.x().tile(axis, times) }])
}
