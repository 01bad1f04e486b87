//! Computes nodes whose inputs are known: to fold constants, and to follow shape arithmetic with symbols.
//!
//! It covers the few operators that sizes, priors and anchors are made of. Layers run on the engine instead.
//! What ONNX leaves undefined, such as an integer that overflows or a NaN cast to one, is left to the engine too.

use ndarray::{ArrayD, ArrayViewD, Axis, IxDyn, Zip};

use super::infer::{Site, slice_bounds, slice_extent};
use super::values::MAX_SIZES;
use super::{Attr, DType, Dim, Node, Tensor, Value, ValueId};
use crate::files::Data;

/// A weight of more elements is left on disk.
const MAX_READ: i64 = 1 << 14;

enum Array {
    Floats(ArrayD<f32>),
    /// Booleans are 0 and 1.
    Integers(ArrayD<Dim>),
}

/// The element that a ConstantOfShape repeats, if it names one.
pub(super) fn filler(node: &Node) -> Option<&Tensor> {
    if let Attr::Tensor(tensor) = node.attr("value")? { Some(tensor) } else { None }
}

/// The sizes that a Shape node gives.
pub(super) fn shape_part<'a>(site: &Site<'a>) -> Option<&'a [Dim]> {
    let shape = site.input(0).shape.as_deref()?;
    let start = site.node.int("start").unwrap_or(0);
    let end = site.node.int("end").unwrap_or(i64::MAX);
    let (start, count) = slice_extent(shape.len() as i64, start, end, 1);
    Some(&shape[start as usize..][..count as usize])
}

/// The one output, with its shape and number of elements, if that shape is known.
fn output<'a>(site: &Site<'a>) -> Option<(&'a Value, Vec<i64>, i64)> {
    let [id] = site.node.outputs[..] else { return None };
    let dims = Dim::all_known(site.values[id].shape.as_ref()?)?;
    // An empty tensor must not hide huge axes either.
    let extent = dims.iter().try_fold(1i64, |count, &size| count.checked_mul(size.max(1)).filter(|_| size >= 0))?;
    Some((&site.values[id], dims, extent))
}

/// The elements of the node's output, if it is a small integer tensor that follows from shapes and constants.
pub(super) fn sizes(site: Site) -> Option<Vec<Dim>> {
    let (_, dims, _) = output(&site).filter(|(value, _, count)| value.dtype.is_index() && *count <= MAX_SIZES)?;
    match evaluate(&site, &dims, MAX_SIZES)? {
        Array::Integers(sizes) => Some(sizes.iter().cloned().collect()),
        Array::Floats(_) => None,
    }
}

/// The node's output as a constant, if computing it takes no tensor of more than `limit` elements.
pub fn fold(site: Site, limit: i64) -> Option<Tensor> {
    let (value, dims, count) = output(&site)?;
    if let Some(view) = view(&site, &dims) {
        return Some(view);
    }
    if count > limit {
        return None;
    }
    if site.node.standard_op() == "ConstantOfShape" {
        let element = match filler(site.node) {
            None => Data::from_floats(&[0.0]),
            Some(tensor) if tensor.is_plain() && tensor.count() == 1 => tensor.data.clone(),
            Some(_) => return None,
        };
        let len = element.len() * dims.iter().product::<i64>() as u64;
        return Some(Tensor::new(value.dtype, dims, element.repeated(len)));
    }
    let integers = |sizes: &[Dim]| Some(Tensor::from_integers(value.dtype, dims.clone(), &Dim::all_known(sizes)?));
    if let Some(sizes) = &value.sizes {
        return integers(sizes);
    }
    match evaluate(&site, &dims, limit)? {
        Array::Floats(floats) if value.dtype == DType::FLOAT => {
            Some(Tensor::from_floats(dims, floats.as_standard_layout().as_slice()?))
        }
        Array::Integers(sizes) if value.dtype.is_index() => integers(sizes.as_standard_layout().as_slice()?),
        _ => None,
    }
}

/// A constant of any type and size that is only reshaped, or cut along its first axis: no byte is read.
fn view(site: &Site, dims: &[i64]) -> Option<Tensor> {
    let tensor = site.input(0).constant()?;
    let data = match site.node.standard_op() {
        "Identity" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => tensor.data.clone(),
        "Slice" => {
            let [(0, Dim::Known(start), Dim::Known(end), 1)] = slice_bounds(site).ok()?[..] else { return None };
            let (start, count) = slice_extent(tensor.dims[0], start, end, 1);
            let row = tensor.data.len().checked_div(tensor.dims[0] as u64)?;
            tensor.data.part(start as u64 * row..(start + count) as u64 * row)
        }
        _ => return None,
    };
    Some(tensor.derived(dims.to_vec(), data)).filter(Tensor::is_plain)
}

fn to_shape(dims: &[i64]) -> IxDyn {
    IxDyn(&dims.iter().map(|&size| size as usize).collect::<Vec<_>>())
}

fn load(value: &Value, limit: i64) -> Option<Array> {
    let shape = to_shape(&Dim::all_known(value.shape.as_ref()?)?);
    if let Some(sizes) = &value.sizes {
        return ArrayD::from_shape_vec(shape, sizes.clone()).ok().map(Array::Integers);
    }
    let tensor = value.constant()?;
    let is_on_disk = tensor.is_learned || tensor.stored.is_some();
    match tensor.dtype {
        _ if tensor.count() > if is_on_disk { limit.min(MAX_READ) } else { limit } => None,
        DType::FLOAT => ArrayD::from_shape_vec(shape, tensor.floats().ok()?).ok().map(Array::Floats),
        _ => {
            ArrayD::from_shape_vec(shape, tensor.integers()?.iter().map(Dim::from).collect()).ok().map(Array::Integers)
        }
    }
}

fn evaluate(site: &Site, dims: &[i64], limit: i64) -> Option<Array> {
    let op = site.node.standard_op();
    let shape = to_shape(dims);
    let dtype = site.values[site.node.output(0)].dtype;
    let integers = |sizes: Vec<Dim>| ArrayD::from_shape_vec(shape.clone(), sizes).ok().map(Array::Integers);
    match op {
        "Shape" => return integers(shape_part(site)?.to_vec()),
        "Size" => return integers(vec![Dim::product(site.input(0).shape.as_ref()?).bounded()]),
        "ConstantOfShape" => {
            let element = filler(site.node).filter(|tensor| tensor.count() == 1)?.integers()?.pop()?;
            return Some(Array::Integers(ArrayD::from_elem(shape, element.into())));
        }
        _ => {}
    }
    let is_known = |&id: &ValueId| site.values[id].sizes.is_some() || site.values[id].constant().is_some();
    if site.opset < 7 || !site.node.inputs.iter().all(is_known) {
        return None;
    }
    if op == "Cast" {
        return cast(load(site.input(0), limit)?, dtype);
    }
    let mut floats = Vec::new();
    let mut sizes = Vec::new();
    for &id in &site.node.inputs {
        match load(&site.values[id], limit)? {
            Array::Floats(array) => floats.push(array),
            Array::Integers(array) => sizes.push(array),
        }
    }
    let result = if floats.is_empty() {
        let moved = rearrange(site, &sizes, sizes.get(1..)?, &shape);
        Array::Integers(moved.or_else(|| integer_math(op, &sizes, &shape, dtype))?)
    } else if site.input(0).dtype == DType::FLOAT {
        let moved = rearrange(site, &floats, &sizes, &shape);
        Array::Floats(moved.or_else(|| float_math(op, &floats, &shape))?)
    } else {
        return None;
    };
    let result_shape = match &result {
        Array::Floats(array) => array.raw_dim(),
        Array::Integers(array) => array.raw_dim(),
    };
    (result_shape == shape).then_some(result)
}

fn cast(array: Array, to: DType) -> Option<Array> {
    match (array, to) {
        (Array::Floats(floats), DType::FLOAT) => Some(Array::Floats(floats)),
        (Array::Floats(floats), DType::INT64) if floats.iter().all(|value| value.abs() < i64::MAX as f32) => {
            Some(Array::Integers(floats.mapv(|value| Dim::Known(value as i64))))
        }
        (Array::Integers(sizes), DType::INT64) => Some(Array::Integers(sizes)),
        (Array::Integers(sizes), DType::INT32) if sizes.iter().all(|size| fits(size, to)) => {
            Some(Array::Integers(sizes))
        }
        (Array::Integers(sizes), DType::FLOAT) => {
            let floats = sizes.iter().map(|size| Some(size.known()? as f32)).collect::<Option<_>>()?;
            ArrayD::from_shape_vec(sizes.raw_dim(), floats).ok().map(Array::Floats)
        }
        _ => None,
    }
}

/// The operators that only move elements, whatever their type.
fn rearrange<T: Clone>(site: &Site, data: &[ArrayD<T>], indices: &[ArrayD<Dim>], shape: &IxDyn) -> Option<ArrayD<T>> {
    let first = &data[0];
    let reshaped = |view: ArrayViewD<T>| ArrayD::from_shape_vec(shape.clone(), view.iter().cloned().collect()).ok();
    match site.node.standard_op() {
        "Identity" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => reshaped(first.view()),
        "Expand" => Some(first.broadcast(shape.clone())?.to_owned()),
        "Transpose" => {
            let order: Vec<usize> = site.node.ints("perm")?.iter().map(|&axis| axis as usize).collect();
            let is_permutation = order.len() == first.ndim() && (0..first.ndim()).all(|axis| order.contains(&axis));
            if is_permutation { reshaped(first.view().permuted_axes(order)) } else { None }
        }
        "Concat" => {
            let parts: Vec<_> = data.iter().map(|part| part.view()).collect();
            if parts.iter().any(|part| part.ndim() != first.ndim()) {
                return None;
            }
            ndarray::concatenate(Axis(site.axis(1).ok()?), &parts).ok()
        }
        "Gather" => {
            let axis = Axis(site.axis(0).ok()?);
            let size = first.len_of(axis) as i64;
            let position = |index: &Dim| {
                index.known().filter(|at| (-size..size).contains(at)).map(|at| at.rem_euclid(size) as usize)
            };
            let positions: Vec<usize> = indices.first()?.iter().map(position).collect::<Option<_>>()?;
            reshaped(first.select(axis, &positions).view())
        }
        "Slice" => {
            let mut view = first.view();
            for (axis, start, end, step) in slice_bounds(site).ok()? {
                let (start, count) = slice_extent(view.shape()[axis] as i64, start.known()?, end.known()?, step);
                let step = if count > 1 { step } else { 1 };
                let last = start + (count - 1) * step;
                let range = if count == 0 { 0..0 } else { start.min(last) as isize..start.max(last) as isize + 1 };
                view.slice_axis_inplace(Axis(axis), ndarray::Slice::from(range).step_by(step as isize));
            }
            reshaped(view)
        }
        _ => None,
    }
}

fn float_math(op: &str, inputs: &[ArrayD<f32>], shape: &IxDyn) -> Option<ArrayD<f32>> {
    let unary = |function: fn(f32) -> f32| Some(inputs[0].mapv(function));
    let binary = |function: fn(f32, f32) -> f32| {
        let [a, b] = inputs else { return None };
        Some(
            Zip::from(a.broadcast(shape.clone())?)
                .and(b.broadcast(shape.clone())?)
                .map_collect(|a, b| function(*a, *b)),
        )
    };
    match op {
        "Add" => binary(|a, b| a + b),
        "Sub" => binary(|a, b| a - b),
        "Mul" => binary(|a, b| a * b),
        "Div" => binary(|a, b| a / b),
        // Rust's own `max` and `min` pass over a NaN, which ONNX Runtime keeps.
        "Max" => binary(|a, b| if a >= b || a.is_nan() { a } else { b }),
        "Min" => binary(|a, b| if a <= b || a.is_nan() { a } else { b }),
        "Neg" => unary(|a| -a),
        "Abs" => unary(f32::abs),
        "Sqrt" => unary(f32::sqrt),
        "Floor" => unary(f32::floor),
        "Ceil" => unary(f32::ceil),
        "Reciprocal" => unary(f32::recip),
        _ => None,
    }
}

fn integer_math(op: &str, inputs: &[ArrayD<Dim>], shape: &IxDyn, dtype: DType) -> Option<ArrayD<Dim>> {
    let count = ndarray::Dimension::size(shape);
    let mut elements = Vec::with_capacity(count);
    if let ("Range", [start, end, step]) = (op, inputs) {
        // The count came from their difference.
        arithmetic("Sub", end.first()?, start.first()?, dtype)?;
        for index in 0..count {
            let offset = arithmetic("Mul", step.first()?, &index.into(), dtype)?;
            elements.push(arithmetic("Add", start.first()?, &offset, dtype)?);
        }
    } else {
        let views: Vec<_> = inputs.iter().map(|input| input.broadcast(shape.clone())).collect::<Option<_>>()?;
        let mut cursors: Vec<_> = views.iter().map(|view| view.iter()).collect();
        for _ in 0..count {
            let operands: Vec<&Dim> = cursors.iter_mut().flat_map(Iterator::next).collect();
            elements.push(integer_element(op, &operands, dtype)?);
        }
    }
    ArrayD::from_shape_vec(shape.clone(), elements).ok()
}

fn integer_element(op: &str, operands: &[&Dim], dtype: DType) -> Option<Dim> {
    match (op, operands) {
        ("Neg", &[a]) => arithmetic("Sub", &Dim::Known(0), a, dtype),
        ("Equal", &[a, b]) => are_equal(a, b).map(|are_equal| i64::from(are_equal).into()),
        ("Where", &[Dim::Known(condition), a, b]) => Some(if *condition != 0 { a.clone() } else { b.clone() }),
        (_, &[a, b]) => arithmetic(op, a, b, dtype),
        _ => None,
    }
}

fn are_equal(a: &Dim, b: &Dim) -> Option<bool> {
    if a == b || (a.known().is_some() && b.known().is_some()) {
        return Some(a == b);
    }
    let difference = arithmetic("Sub", a, b, DType::INT64)?;
    let is_never_zero = (&difference - 1).is_non_negative() || (difference * -1 - 1).is_non_negative();
    is_never_zero.then_some(false)
}

/// `None` wherever the result could overflow `dtype`: there, sizes saturate and engines wrap around.
fn arithmetic(op: &str, a: &Dim, b: &Dim, dtype: DType) -> Option<Dim> {
    let result = match (op, a, b) {
        ("Add", Dim::Known(a), Dim::Known(b)) => a.checked_add(*b)?.into(),
        ("Sub", Dim::Known(a), Dim::Known(b)) => a.checked_sub(*b)?.into(),
        ("Mul", Dim::Known(a), Dim::Known(b)) => a.checked_mul(*b)?.into(),
        ("Div", Dim::Known(a), Dim::Known(b)) => a.checked_div(*b)?.into(),
        _ if !is_moderate(a, dtype) || !is_moderate(b, dtype) => return None,
        ("Add", ..) => a + b,
        ("Sub", ..) => a - b,
        ("Mul", ..) => a * b,
        ("Div", _, &Dim::Known(divisor @ 1..)) if a.is_non_negative() => a.div_floor(divisor),
        ("Div", ..) => Dim::ratio(&dims![a], &dims![b]).filter(|ratio| ratio * b == *a)?,
        _ => return None,
    };
    // An unknown cannot stand in for a formula that has grown too long, since an unknown is never negative.
    let is_short = result.clone().bounded() == result;
    (is_short && fits(&result, dtype)).then_some(result)
}

fn fits(size: &Dim, dtype: DType) -> bool {
    match size {
        Dim::Known(number) => dtype != DType::INT32 || i32::try_from(*number).is_ok(),
        Dim::Sum(_) => is_moderate(size, dtype),
    }
}

/// Whether a formula's numbers take at most half of the type's bits, which leaves the other half for the sizes.
fn is_moderate(size: &Dim, dtype: DType) -> bool {
    let limit = if dtype == DType::INT32 { 1 << 15 } else { 1 << 31 };
    size.terms().values().all(|coefficient| coefficient.unsigned_abs() <= limit)
}
