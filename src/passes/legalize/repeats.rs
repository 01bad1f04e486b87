//! ncnn (pnnx 20261020) and OpenCV 4.6 can neither Tile nor Gather one entry many times, so the copies are concatenated.

use super::{ask, data_input, replace};
use crate::Result;
use crate::graph::infer::Site;
use crate::passes::edit::Edit;

const MAX_COPIES: usize = 1024;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["Gather", "Tile"]) {
        let Some(x) = data_input(edit, index) else { continue };
        let repeats = if edit.node(index).op == "Tile" { tiled } else { gathered };
        let Some((axis, copies @ 2..=MAX_COPIES)) = ask(edit, index, repeats) else { continue };
        edit.name_after(index, "");
        replace(edit, index, edit.g.concat(&vec![x; copies], axis));
    }
    Ok(())
}

/// The axis and the number of copies, if only one axis is repeated.
fn tiled(site: Site) -> Option<(usize, usize)> {
    let repeats = site.input(1).integers()?;
    let axis = repeats.iter().position(|&copies| copies != 1)?;
    let is_alone = repeats[axis + 1..].iter().all(|&copies| copies == 1);
    let fits = repeats.len() == site.input(0).shape.as_ref()?.len();
    (is_alone && fits).then_some((axis, repeats[axis].try_into().ok()?))
}

/// The same for a Gather from an axis of size 1.
fn gathered(site: Site) -> Option<(usize, usize)> {
    let axis = site.axis(0).ok()?;
    let indices = site.input(1).constant().filter(|indices| indices.dims.len() == 1)?;
    if site.input(0).shape.as_ref()?[axis] != 1 || indices.count() > MAX_COPIES as i64 {
        return None;
    }
    let indices = indices.integers()?;
    indices.iter().all(|&at| at == 0).then_some((axis, indices.len()))
}
