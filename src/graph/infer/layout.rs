//! Shape rules of the operators that move elements about.

use super::{MAX_RANK, Rule, Shape, Site, Stop, broadcast, known, require, unknowns};
use crate::graph::Dim;
use crate::graph::evaluate::shape_part;
use crate::words::list;

/// The shape that input `index` spells out, with unknowns if only its length is known.
pub fn target(site: &Site, index: usize) -> Rule {
    match (site.input(index).elements(), site.shape(index)?) {
        (Some(sizes), _) => Ok(sizes),
        (None, &[Dim::Known(rank)]) if (0..=MAX_RANK as i64).contains(&rank) => Ok(unknowns(rank as usize)),
        _ => Err(Stop::Unknown),
    }
}

pub fn shape(site: &Site) -> Rule {
    Ok(vec![shape_part(site).map_or_else(Dim::unknown, |part| part.len().into())])
}

pub fn reshape(site: &Site) -> Rule {
    let mut shape = target(site, 1)?;
    let input = site.shape(0).ok();
    for (axis, size) in shape.iter_mut().enumerate() {
        if *size == 0 && site.node.int("allowzero") != Some(1) {
            *size = input.and_then(|input| input.get(axis)).cloned().unwrap_or_else(Dim::unknown);
        }
    }
    // A computed size may turn out to be 0 or -1, which stand for other sizes. Where the counts agree as formulas,
    // only an empty tensor could have that happen.
    if input.is_none_or(|input| Dim::product(input) != Dim::product(&shape)) {
        for (axis, size) in shape.iter_mut().enumerate() {
            let is_copied = input.is_some_and(|input| input.get(axis) == Some(size));
            let is_literal = site.node.int("allowzero") == Some(1) && size.is_non_negative();
            if !(size.known().is_some() || is_copied || is_literal || site.values.is_positive(size)) {
                *size = Dim::unknown();
            }
        }
    }
    if let Some(axis) = shape.iter().position(|size| *size == -1) {
        shape.remove(axis);
        let size = input.and_then(|input| Dim::ratio(input, &shape));
        shape.insert(axis, size.unwrap_or_else(Dim::unknown));
    }
    let fits = |input: &[Dim]| !Dim::product(input).differs_from(&Dim::product(&shape));
    let is_valid = input.is_none_or(fits) && shape.iter().all(|size| size.known().is_none_or(|size| size >= 0));
    require(is_valid, || format!("{} does not fit {}", list(input.unwrap_or_default()), list(&shape)))?;
    Ok(shape)
}

pub fn flatten(site: &Site) -> Rule {
    let shape = site.shape(0)?;
    let axis = if site.node.int("axis").unwrap_or(1) == shape.len() as i64 { shape.len() } else { site.axis(1)? };
    Ok(vec![Dim::product(&shape[..axis]), Dim::product(&shape[axis..])])
}

pub fn squeeze(site: &Site) -> Rule {
    let shape = site.shape(0)?;
    match site.axes(1, shape.len())?.filter(|axes| !axes.is_empty()) {
        Some(axes) => {
            Ok((0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis].clone()).collect())
        }
        None => Ok(known(Dim::all_known(shape))?.into_iter().filter(|&size| size != 1).map(Dim::from).collect()),
    }
}

pub fn unsqueeze(site: &Site) -> Rule {
    let mut sizes = site.shape(0)?.iter().cloned();
    let rank = sizes.len() + known(site.argument("axes", 1)?)?.len();
    let axes = known(site.axes(1, rank)?.filter(|_| rank <= MAX_RANK))?;
    (0..rank).map(|axis| if axes.contains(&axis) { Ok(Dim::Known(1)) } else { known(sizes.next()) }).collect()
}

pub fn transpose(site: &Site) -> Rule {
    let shape = site.shape(0)?;
    let Some(order) = site.node.ints("perm") else { return Ok(shape.iter().rev().cloned().collect()) };
    let is_permutation = order.len() == shape.len() && (0..shape.len() as i64).all(|axis| order.contains(&axis));
    require(is_permutation, || format!("{} does not permute {} axes", list(order), shape.len()))?;
    Ok(order.iter().map(|&axis| shape[axis as usize].clone()).collect())
}

pub fn concat(site: &Site) -> Rule {
    let mut shape = site.shape(0)?.to_vec();
    let axis = site.axis(1)?;
    for index in 1..site.node.inputs.len() {
        let other = site.shape(index)?;
        let fits = |at: usize| at == axis || !shape[at].differs_from(&other[at]);
        let fit = shape.len() == other.len() && (0..shape.len()).all(fits);
        require(fit, || format!("{} and {} do not join on axis {axis}", list(&shape), list(other)))?;
        shape[axis] = (&shape[axis] + &other[axis]).bounded();
    }
    Ok(shape)
}

pub fn split(site: &Site) -> Rule<Vec<Shape>> {
    let shape = site.shape(0)?;
    let axis = site.axis(0)?;
    let count = site.node.outputs.len().max(1);
    let even = shape[axis].div_floor(count as i64);
    let sizes = match site.argument("split", 1) {
        Ok(Some(sizes)) => sizes,
        Ok(None) if site.opset < 18 || &even * count == shape[axis] => vec![even; count],
        _ => unknowns(count),
    };
    Ok(sizes.into_iter().map(|size| [&shape[..axis], &[size], &shape[axis + 1..]].concat()).collect())
}

/// For each axis that a Slice cuts: the axis, the start and end as given, and the step.
pub fn slice_bounds(site: &Site) -> Rule<Vec<(usize, Dim, Dim, i64)>> {
    let rank = site.shape(0)?.len();
    let starts = known(site.argument("starts", 1)?)?;
    let ends = known(site.argument("ends", 2)?)?;
    let axes = site.axes(3, rank)?.unwrap_or_else(|| (0..starts.len().min(rank)).collect());
    let steps = site.argument("steps", 4)?.map_or(Some(vec![1; starts.len()]), |steps| Dim::all_known(&steps));
    let steps = known(steps)?;
    let are_distinct = (0..axes.len()).all(|at| !axes[..at].contains(&axes[at]));
    let agree = [ends.len(), axes.len(), steps.len()] == [starts.len(); 3] && !steps.contains(&0) && are_distinct;
    require(agree, || "the starts, ends, axes and steps do not agree".into())?;
    // Stepping back towards the largest integer takes nothing by the specification, and all in ONNX Runtime.
    let is_largest = |end: &Dim| *end == i64::MAX || *end == i64::from(i32::MAX);
    if ends.iter().zip(&steps).any(|(end, &step)| step < 0 && is_largest(end)) {
        return Err(Stop::Unknown);
    }
    Ok((0..axes.len()).map(|at| (axes[at], starts[at].clone(), ends[at].clone(), steps[at])).collect())
}

/// The first index and the number of elements that a Slice takes of `size`.
pub fn slice_extent(size: i64, start: i64, end: i64, step: i64) -> (i64, i64) {
    let from_front = |at: i64| if at < 0 { at.saturating_add(size) } else { at };
    let (start, span) = if step > 0 {
        let start = from_front(start).min(size).max(0);
        (start, from_front(end).min(size).max(0) - start)
    } else {
        let start = from_front(start).max(0).min(size - 1);
        (start, start - from_front(end).min(size - 1).max(-1))
    };
    (start, (span.max(0) as u64).div_ceil(step.unsigned_abs()) as i64)
}

pub fn slice(site: &Site) -> Rule {
    let mut shape = site.shape(0)?.to_vec();
    let bounds = match slice_bounds(site) {
        Err(Stop::Unknown) => {
            let cut = site.axes(3, shape.len()).ok().flatten().unwrap_or_else(|| (0..shape.len()).collect());
            cut.into_iter().for_each(|axis| shape[axis] = Dim::unknown());
            return Ok(shape);
        }
        bounds => bounds?,
    };
    const FAR: i64 = i32::MAX as i64;
    for (axis, start, end, step) in bounds {
        let size = &shape[axis];
        shape[axis] = match (size.known(), start.known(), end.known(), step) {
            (Some(size @ 0..), Some(start), Some(end), _) => slice_extent(size, start, end, step).1.into(),
            (_, Some(0), Some(FAR..), 1) => size.clone(),
            (_, Some(-1), Some(end), -1) if end <= -FAR => size.clone(),
            (_, Some(0), _, 1) if end.is_non_negative() => size.at_most(end),
            _ => Dim::unknown(),
        };
    }
    Ok(shape)
}

pub fn gather(site: &Site) -> Rule {
    let shape = site.shape(0)?;
    let axis = site.axis(0)?;
    Ok([&shape[..axis], site.shape(1)?, &shape[axis + 1..]].concat())
}

pub fn expand(site: &Site) -> Rule {
    broadcast(site.shape(0)?, &target(site, 1)?)
}

pub fn tile(site: &Site) -> Rule {
    let shape = site.shape(0)?;
    let repeats = target(site, 1)?;
    require(shape.len() == repeats.len(), || "there must be one count for each axis".into())?;
    Ok(shape.iter().zip(repeats).map(|(size, times)| size * times).collect())
}

pub fn pad(site: &Site) -> Rule {
    let shape = site.shape(0)?;
    match site.argument("pads", 1) {
        Ok(Some(pads)) if !site.has_input(3) && pads.len() == 2 * shape.len() => {
            Ok(shape.iter().enumerate().map(|(axis, size)| size + &pads[axis] + &pads[axis + shape.len()]).collect())
        }
        _ => Ok(unknowns(shape.len())),
    }
}

pub fn depth_to_space(site: &Site) -> Rule {
    let block = known(site.node.int("blocksize").filter(|block| (1..1 << 31).contains(block)))?;
    let [n, c, h, w] = site.shape(0)? else { return Err(Stop::Unknown) };
    Ok(vec![n.clone(), c.div_floor(block * block), h * block, w * block])
}

pub fn space_to_depth(site: &Site) -> Rule {
    let block = known(site.node.int("blocksize").filter(|block| (1..1 << 31).contains(block)))?;
    let [n, c, h, w] = site.shape(0)? else { return Err(Stop::Unknown) };
    Ok(vec![n.clone(), c * (block * block), h.div_floor(block), w.div_floor(block)])
}

pub fn gather_nd(site: &Site) -> Rule {
    let (tuple_size, tuples) = known(site.shape(1)?.split_last())?;
    let indexed = known(tuple_size.known())?.saturating_add(site.node.int("batch_dims").unwrap_or(0));
    let rest = known(site.shape(0)?.get(known(usize::try_from(indexed).ok())?..))?;
    Ok([tuples, rest].concat())
}

pub fn range(site: &Site) -> Rule {
    let number = |index| site.input(index).elements().and_then(|mut elements| elements.pop());
    Ok(vec![match (number(0), number(1), number(2)) {
        (Some(start), Some(end), Some(Dim::Known(step @ 1..))) => (end - start).div_ceil(step).at_least(0),
        _ => Dim::unknown(),
    }])
}

pub fn non_zero(site: &Site) -> Rule {
    let rank = known(Some(site.shape(0)?.len()).filter(|&rank| rank > 0))?;
    Ok(vec![rank.into(), Dim::unknown()])
}
