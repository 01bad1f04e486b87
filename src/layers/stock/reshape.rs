//! Reshape and Flatten.

use crate::caffe::proto::{FlattenParameter, ReshapeParameter};
use crate::graph::Dim;
use crate::layers::context::agree;
use crate::layers::{Layer, Tops};
use crate::words::list;

pub fn flatten<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<FlattenParameter>();
    let first = layer.axis("axis", p.axis())?;
    let last = layer.axis("end_axis", p.end_axis())?;
    ensure!(first <= last + 1, "`end_axis` comes before axis");
    Ok(vec![layer.x().merge_axes(first, last + 1)])
}

pub fn reshape<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ReshapeParameter>();
    let own = layer.x().shape();
    let axis = i64::from(p.axis());
    let rank = own.len() as i64;
    let start = if axis < 0 { rank + axis + 1 } else { axis };
    ensure!((0..=rank).contains(&start), "`axis` {axis} is outside the axes of {}", layer.describe(0));
    let end = if p.num_axes() == -1 { rank } else { start + i64::from(p.num_axes()) };
    ensure!((start..=rank).contains(&end), "`num_axes` reaches outside the axes of {}", layer.describe(0));
    let start = start as usize;
    let end = end as usize;
    let wanted = p.shape.unwrap_or_default().dim;
    ensure!(wanted.len() <= crate::caffe::MAX_AXES, "`shape` has more axes than a blob can");

    let mut sizes = Vec::new();
    let mut inferred = None;
    for (index, &size) in wanted.iter().enumerate() {
        match size {
            0 => {
                sizes.push(own.get(start + index).cloned().ok_or_else(|| error!("a 0 in `shape` has no axis to copy"))?)
            }
            -1 if inferred.is_none() => inferred = Some(index),
            1.. => sizes.push(size.into()),
            _ => bail!("`shape` may hold one -1, and nothing else below 0"),
        }
    }
    let replaced = &own[start..end];
    if let Some(index) = inferred {
        sizes.insert(index, Dim::ratio(replaced, &sizes).unwrap_or_else(Dim::unknown));
    }
    let before = Dim::product(replaced);
    let after = Dim::product(&sizes);
    let fits = if inferred.is_some() { !before.differs_from(&after) } else { counts_agree(replaced, &sizes)? };
    ensure!(fits, "{} does not fit the `shape` {}", layer.describe(0), list(&wanted));
    Ok(vec![layer.x().reshape(&[&own[..start], &sizes, &own[end..]].concat())])
}

/// Axes that are copied say nothing about the others, so they are left out.
fn counts_agree(before: &[Dim], after: &[Dim]) -> crate::Result<bool> {
    let mut before = before.to_vec();
    let mut uncopied = Vec::new();
    for size in after {
        if let Some(at) = before.iter().position(|own| own == size) {
            before.remove(at);
        } else {
            uncopied.push(size.clone());
        }
    }
    agree(&Dim::product(&before), &Dim::product(&uncopied))
}
