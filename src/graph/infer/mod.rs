//! Each ONNX operator's type and shape rule, shared by the builder, the passes and the checker.

mod layout;
mod network;
mod table;

pub use self::layout::{slice_bounds, slice_extent};
use self::table::Types;
pub use self::table::{Operator, argument_is_input, operator};
use super::{Body, DType, Dim, Node, Value, ValueId, Values};
use crate::{Error, Result};

type Shape = Vec<Dim>;

/// No model has more axes, and a damaged one could otherwise add one per node.
pub const MAX_RANK: usize = 64;

/// Why a rule has no answer.
pub enum Stop {
    /// It needs something that is not known.
    Unknown,
    Invalid(Error),
}

type Rule<T = Shape> = Result<T, Stop>;

fn known<T>(option: Option<T>) -> Rule<T> {
    option.ok_or(Stop::Unknown)
}

fn require(condition: bool, cause: impl FnOnce() -> String) -> Rule<()> {
    if condition { Ok(()) } else { Err(Stop::Invalid(Error::new(cause()))) }
}

/// A node in its graph.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub node: &'a Node,
    pub values: &'a Values,
    pub opset: i64,
}

impl<'a> Site<'a> {
    pub fn input(&self, index: usize) -> &'a Value {
        &self.values[self.node.input(index)]
    }

    pub fn has_input(&self, index: usize) -> bool {
        self.node.input(index) != ValueId::ABSENT
    }

    fn shape(&self, index: usize) -> Rule<&'a [Dim]> {
        known(self.input(index).shape.as_deref())
    }

    /// A list that old opsets give as the attribute `name` and new ones as input `index`. `None` if left out.
    pub fn argument(&self, name: &str, index: usize) -> Rule<Option<Vec<Dim>>> {
        match self.node.ints(name) {
            Some(values) => Ok(Some(values.iter().map(Dim::from).collect())),
            None if self.has_input(index) => known(self.input(index).elements()).map(Some),
            None => Ok(None),
        }
    }

    /// The argument `axes`, counted from the front of `rank` axes.
    pub fn axes(&self, index: usize, rank: usize) -> Rule<Option<Vec<usize>>> {
        let Some(axes) = self.argument("axes", index)? else { return Ok(None) };
        axes.iter().map(|axis| axis_index(known(axis.known())?, rank)).collect::<Rule<_>>().map(Some)
    }

    /// The attribute `axis`, counted from the front of the first input's axes.
    pub fn axis(&self, default: i64) -> Rule<usize> {
        axis_index(self.node.int("axis").unwrap_or(default), self.shape(0)?.len())
    }

    /// The axes that a Reduce operator reduces.
    pub fn reduced_axes(&self) -> Rule<Vec<usize>> {
        let rank = self.shape(0)?.len();
        Ok(match self.axes(1, rank)?.filter(|axes| !axes.is_empty()) {
            Some(axes) => axes,
            None if self.node.int("noop_with_empty_axes") == Some(1) => Vec::new(),
            None => (0..rank).collect(),
        })
    }

    /// The type and shape of each output, as far as they follow from the inputs.
    pub fn infer(&self) -> Result<Vec<(DType, Option<Shape>)>> {
        let count = self.node.outputs.len();
        let Some(operator) = operator(self.node.standard_op()) else { return Ok(vec![(DType::UNKNOWN, None); count]) };
        let mut shapes = match operator.shapes(self) {
            Ok(shapes) => shapes.into_iter(),
            Err(Stop::Unknown) => Vec::new().into_iter(),
            Err(Stop::Invalid(error)) => return Err(error.context(&self.node.op)),
        };
        let mut next_shape = || {
            let shape = shapes.next().filter(|shape| shape.len() <= MAX_RANK)?;
            Some(shape.into_iter().map(Dim::bounded).collect())
        };
        (0..count).map(|index| Ok((self.dtype(operator, index)?, next_shape()))).collect()
    }

    fn dtype(&self, operator: &Operator, output: usize) -> Result<DType> {
        let common = |from: usize| {
            let mut known = self.node.inputs.iter().skip(from).map(|&id| self.values[id].dtype);
            let first = known.find(|&dtype| dtype != DType::UNKNOWN).unwrap_or_default();
            match known.find(|&dtype| dtype != DType::UNKNOWN && dtype != first) {
                Some(other) => bail!("{} mixes {first} and {other}", self.node.op),
                None => Ok(first),
            }
        };
        Ok(match (operator.types, output) {
            (Types::First, _) | (Types::FirstThen(_), 0) => self.input(0).dtype,
            (Types::FirstThen(dtype) | Types::Always(dtype), _) => dtype,
            (Types::Common { from }, _) => common(from)?,
            (Types::Comparison, _) => common(0).map(|_| DType::BOOL)?,
            (Types::Cast, _) => DType(self.node.int("to").unwrap_or(0) as i32),
            (Types::Filler, _) => super::evaluate::filler(self.node).map_or(DType::FLOAT, |tensor| tensor.dtype),
            (Types::Quantisation(input), _) => match self.node.int("output_dtype") {
                Some(named @ 1..) => DType(named as i32),
                _ if self.has_input(input) => self.input(input).dtype,
                _ => DType::UINT8,
            },
            (Types::Unknown, _) => DType::UNKNOWN,
        })
    }
}

/// Follows types, shapes and shape arithmetic through a graph that was read from a file.
/// Where a rule has no answer, what the outputs already hold stays.
pub fn propagate(body: &mut Body, values: &mut Values, opset: i64) {
    for node in &mut body.nodes {
        node.subgraphs_mut().for_each(|body| propagate(body, values, opset));
        annotate(node, values, opset);
    }
}

/// Records what follows about the outputs of one node.
pub fn annotate(node: &Node, values: &mut Values, opset: i64) {
    let facts = Site { node, values, opset }.infer().unwrap_or_default();
    for (&id, (dtype, shape)) in node.outputs.iter().zip(facts).filter(|(id, _)| **id != ValueId::ABSENT) {
        let value = &mut values[id];
        value.dtype = if dtype == DType::UNKNOWN { value.dtype } else { dtype };
        value.shape = shape.or(value.shape.take());
    }
    if let Some(sizes) = super::evaluate::sizes(Site { node, values, opset }) {
        values[node.output(0)].sizes = Some(sizes);
    }
}

fn axis_index(axis: i64, rank: usize) -> Rule<usize> {
    let index = if axis < 0 { axis + rank as i64 } else { axis };
    require((0..rank as i64).contains(&index), || format!("axis {axis} is outside {rank} axes"))?;
    Ok(index as usize)
}

fn unknowns(rank: usize) -> Shape {
    (0..rank).map(|_| Dim::unknown()).collect()
}

/// NumPy's broadcasting.
fn broadcast(a: &[Dim], b: &[Dim]) -> Rule {
    let rank = a.len().max(b.len());
    let one = Dim::Known(1);
    let size =
        |shape: &'_ [Dim], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(&one, |at| &shape[at]).clone();
    let merge = |axis| match (size(a, axis), size(b, axis)) {
        (x, y) if x == y => Ok(x),
        (Dim::Known(1), other) | (other, Dim::Known(1)) => Ok(other),
        (Dim::Known(_), Dim::Known(_)) => {
            Err(Stop::Invalid(error!("{} and {} do not broadcast", crate::words::list(a), crate::words::list(b))))
        }
        (number @ Dim::Known(_), _) | (_, number @ Dim::Known(_)) => Ok(number),
        // Either may turn out to be 1.
        _ => Ok(Dim::unknown()),
    };
    (0..rank).map(merge).collect()
}
