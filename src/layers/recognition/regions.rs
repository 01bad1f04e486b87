//! JAA-Net's layers for regions of a face (ZhiwenShao/JAANet: division_layer.cpp, combination_layer.cpp and
//! au_mask_based_land_layer.cpp).

use crate::Result;
use crate::caffe::proto::{AuMaskBasedLandParameter, CombinationParameter, DivisionParameter};
use crate::graph::{Dim, Reduce, Var};
use crate::layers::context::{fixed, positive, shapes_agree};
use crate::layers::{Layer, Tops};

/// The two centres of each action unit: two landmarks, moved down by this many times the distance between the eyes.
const ACTION_UNITS: [([i64; 2], f32); 12] = [
    ([4, 5], -1.0 / 2.0),
    ([1, 8], -1.0 / 3.0),
    ([2, 7], 1.0 / 3.0),
    ([24, 29], 1.0),
    ([21, 26], 0.0),
    ([43, 45], 0.0),
    ([31, 37], 0.0),
    ([31, 37], 0.0),
    ([31, 37], 0.0),
    ([39, 41], 1.0 / 2.0),
    ([34, 40], 0.0),
    ([34, 40], 0.0),
];
const INNER_EYE_CORNERS: [i64; 2] = [22, 25];
const LANDMARKS_READ: i64 = 46;

/// (top, left) of each of `count` tiles.
fn corners(rows: &[u32], columns: &[u32], count: usize) -> Result<Vec<[i64; 2]>> {
    ensure!(rows.len() >= count && columns.len() >= count, "there must be an `xcoord` and a ycoord for each tile");
    Ok((0..count).map(|tile| [rows[tile].into(), columns[tile].into()]).collect())
}

/// Cuts tiles of one size out of a map.
pub fn division<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<DivisionParameter>();
    let [_, _, h, w] = layer.shape(0)?;
    let height = positive("height", p.height())?;
    let width = positive("width", p.width())?;
    let mut tiles = Vec::new();
    for [top, left] in corners(&p.ycoord, &p.xcoord, layer.proto.top.len())? {
        let fits = top + height <= fixed(&h)? && left + width <= fixed(&w)?;
        ensure!(fits, "the tile at `xcoord` {left}, ycoord {top} reaches outside {}", layer.describe(0));
        tiles.push(layer.x().crop(&[(2, top.into(), (top + height).into()), (3, left.into(), (left + width).into())]));
    }
    Ok(tiles)
}

/// Puts tiles together again.
pub fn combination<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<CombinationParameter>();
    let [n, c, ..] = layer.shape::<4>(0)?;
    let corners = corners(&p.ycoord, &p.xcoord, layer.bottoms.len())?;
    let numbered: Vec<(usize, [i64; 2])> = corners.into_iter().enumerate().collect();
    let mut rows: Vec<Var> = Vec::new();
    let mut top = 0;
    for row in numbered.chunk_by(|(_, a), (_, b)| a[0] == b[0]) {
        let height = fixed(&layer.shape::<4>(row[0].0)?[2])?;
        let mut left = 0;
        for &(tile, corner) in row {
            let width = fixed(&layer.shape::<4>(tile)?[3])?;
            let fits =
                corner == [top, left] && shapes_agree(&layer.bottoms[tile].shape(), &dims![n, c, height, width])?;
            ensure!(
                fits,
                "by `xcoord` and ycoord the tiles must fill a map row by row: {} does not",
                layer.describe(tile)
            );
            left += width;
        }
        ensure!(rows.first().is_none_or(|first| first.dim(3) == left), "the rows of tiles differ in width");
        rows.push(layer.g.concat(&row.iter().map(|&(tile, _)| layer.bottoms[tile]).collect::<Vec<_>>(), 3));
        top += height;
    }
    Ok(vec![layer.g.concat(&rows, 2)])
}

/// From landmarks as (x, y) pairs, a mask for each action unit and then their maximum. Within a square around each
/// centre, a mask falls from 1 with the Manhattan distance; the second square overwrites the first.
pub fn action_unit_masks<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<AuMaskBasedLandParameter>();
    let g = layer.g;
    ensure!(p.fill_type() == "manhattan", "`fill_type` must be manhattan");
    layer.require_rank(0, 2)?;
    let landmarks = layer.x().merge_axes(1, layer.x().rank());
    ensure!(
        fixed(&landmarks.dim(1))? >= 2 * LANDMARKS_READ,
        "{} must hold {LANDMARKS_READ} landmarks",
        layer.describe(0)
    );
    let [left_eye, right_eye] = INNER_EYE_CORNERS.map(|landmark| landmarks.slice(1, 2 * landmark, 2 * landmark + 1));
    let eye_distance = (left_eye - right_eye).apply("Abs");
    let drops = eye_distance * g.floats(&[12], &ACTION_UNITS.map(|(_, drop)| drop));

    let image = positive("img_size", p.img_size())? as f32;
    let side = positive("spatial_scale", (image * p.spatial_scale()).round() as i64)?;
    let ruler = Ruler { side, scale: p.spatial_scale(), reach: (image - 1.0) / 2.0 * p.spatial_ratio() };
    let slope = p.fill_coeff() * 100.0 / (image * p.spatial_scale());
    let mut masks = g.floats(&[1], &[p.fill_value()]);
    let mut highest = masks;
    for centre in 0..2 {
        let coordinate = |axis| landmarks.gather(1, g.integers(&ACTION_UNITS.map(|(pair, _)| 2 * pair[centre] + axis)));
        let (across, is_in_columns) = ruler.measure(coordinate(0), 3);
        let (down, is_in_rows) = ruler.measure(coordinate(1) + drops, 2);
        let is_inside = is_in_rows.and(is_in_columns);
        let values = ((down + across) * -slope + 1.0).at_least(p.fill_value());
        masks = values.only_if(is_inside, masks);
        highest = masks.at_least(highest);
    }
    let mut tops = masks.split(1, &vec![Dim::from(1); ACTION_UNITS.len()]);
    tops.push(highest.reduce(Reduce::Max, [1], true));
    Ok(tops)
}

/// One axis of the masks.
struct Ruler {
    side: i64,
    /// Pixels of a mask for one of the image.
    scale: f32,
    /// Half a square, in the image's pixels.
    reach: f32,
}

impl Ruler {
    /// For `centres` (item, unit), each pixel's distance along `axis`, and whether it lies within the square.
    fn measure<'g>(&self, centres: Var<'g>, axis: usize) -> (Var<'g>, Var<'g>) {
        let centres = centres.unsqueeze(&[2, 3]);
        let pixels = centres.g.count_up(self.side).aligned(axis, 4);
        let edge = |offset: f32| ((centres + offset) * self.scale).round().clip(0.0, (self.side - 1) as f32);
        let is_inside = pixels.above(edge(-self.reach) - 0.5).and(pixels.below(edge(self.reach) + 0.5));
        ((pixels - centres * self.scale).apply("Abs"), is_inside)
    }
}
