//! `--dynamic`: names every axis of the inputs that the layers allow to vary.
//!
//! The layers know what they need, so each axis is simply tried.

use std::collections::BTreeSet;

use super::summary::FixedAxis;
use super::{InputShape, Size};
use crate::Error;

pub struct Freed {
    pub shapes: Vec<InputShape>,
    pub fixed: Vec<FixedAxis>,
}

/// An axis of one of the inputs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    input: usize,
    axis: usize,
}

/// A name for an axis of a blob, which engines accept as a symbol.
pub fn axis_name(blob: &str, axis: &str) -> String {
    format!("{}_{axis}", blob.replace(|c: char| !c.is_alphanumeric(), "_"))
}

/// `shapes` fit the net. `failure` gives the error that other shapes lead to, if they lead to one.
pub fn free_axes(mut shapes: Vec<InputShape>, failure: impl Fn(Vec<InputShape>) -> Option<Error>) -> Freed {
    let mut fixed = BTreeSet::new();
    for (input, shape) in shapes.iter().enumerate() {
        let axes = shape.sizes.iter().enumerate().filter(|(_, size)| matches!(size, Size::Fixed(_)));
        fixed.extend(axes.map(|(axis, _)| Place { input, axis }));
    }
    let mut refusals = Vec::<(Vec<Place>, Error)>::new();
    for mut group in groups(&fixed) {
        group.retain(|place| fixed.contains(place));
        if group.is_empty() || refusals.iter().any(|(tried, _)| *tried == group) {
            continue;
        }
        let mut trial = shapes.clone();
        for &place in &group {
            trial[place.input].sizes[place.axis] = Size::Named(unused_name(&trial, place));
        }
        match failure(trial.clone()) {
            Some(error) => refusals.push((group, error)),
            None => {
                fixed.retain(|place| !group.contains(place));
                shapes = trial;
            }
        }
    }

    let explain = |(group, error): &(Vec<Place>, Error)| {
        let &[place] = &group[..] else { return None };
        let problem = error.problems().first().filter(|_| fixed.contains(&place))?;
        let reason = match &problem.layer {
            Some(layer) => format!("layer \"{layer}\" needs that size"),
            None => "the preprocessing needs that size".to_owned(),
        };
        Some(FixedAxis { input: shapes[place.input].name.clone()?, axis: place.axis, reason })
    };
    let mut fixed: Vec<_> = refusals.iter().filter_map(explain).collect();
    fixed.sort_by_key(|axis| (shapes.iter().position(|shape| shape.name.as_ref() == Some(&axis.input)), axis.axis));
    Freed { shapes, fixed }
}

/// Some axes can vary only together, as those of two images that are added. So the spatial axes of all inputs are
/// tried first, then each axis across the inputs, and then each one alone.
fn groups(places: &BTreeSet<Place>) -> Vec<Vec<Place>> {
    let those = |is_in: &dyn Fn(usize) -> bool| places.iter().copied().filter(|place| is_in(place.axis)).collect();
    let mut groups = vec![those(&|axis| axis >= 2)];
    for index in places.iter().map(|place| place.axis).collect::<BTreeSet<_>>() {
        groups.push(those(&|axis| axis == index));
    }
    groups.extend(places.iter().map(|&place| vec![place]));
    groups
}

/// Each axis gets a name of its own, since two that are equal at the declared size need not be so at another.
fn unused_name(shapes: &[InputShape], Place { input, axis }: Place) -> String {
    let letter = match shapes[input].sizes.len() {
        4 => ["N", "C", "H", "W"][axis].to_owned(),
        5 => ["N", "C", "D", "H", "W"][axis].to_owned(),
        _ if axis == 0 => "N".to_owned(),
        _ => format!("A{axis}"),
    };
    let mut name = match &shapes[input].name {
        Some(blob) if input > 0 => axis_name(blob, &letter),
        _ => letter,
    };
    while shapes.iter().flat_map(|shape| &shape.sizes).any(|size| matches!(size, Size::Named(own) if *own == name)) {
        name.push('_');
    }
    name
}
