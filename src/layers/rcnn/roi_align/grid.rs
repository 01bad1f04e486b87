//! Bilinear samples on a grid within each region.

use crate::graph::{Border, Var};
use crate::layers::rcnn::regions::Regions;

/// The grid's lines along one axis, each (R, lines).
pub struct Lines<'g> {
    pub positions: Var<'g>,
    /// A sample is 0 unless this holds for both its lines.
    pub are_inside: Var<'g>,
}

impl<'g> Lines<'g> {
    /// Those within `least..=most` are inside.
    pub fn within(positions: Var<'g>, least: f32, most: Var<'g>) -> Self {
        let are_outside = positions.below(least).with("Or", positions.above(most));
        Self { positions, are_inside: are_outside.apply("Not") }
    }
}

/// (R, C, rows, columns), with positions clamped to the map.
pub fn samples<'g>(map: Var<'g>, regions: &Regions<'g>, rows: Var<'g>, columns: Var<'g>) -> Var<'g> {
    map.sample_items(regions.image.merge_axes(0, 2), rows.unsqueeze(&[2]), columns.unsqueeze(&[1]), Border::Clamp)
}

/// The same, with zeros on the lines that are not inside.
pub fn samples_inside<'g>(map: Var<'g>, regions: &Regions<'g>, rows: &Lines<'g>, columns: &Lines<'g>) -> Var<'g> {
    let is_inside = rows.are_inside.unsqueeze(&[1, 3]).and(columns.are_inside.unsqueeze(&[1, 2]));
    samples(map, regions, rows.positions, columns.positions).only_if(is_inside, 0.0)
}
