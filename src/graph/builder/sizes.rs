//! Sizes as tensors: constants where they are known, arithmetic on `Shape` where they are not.

use super::{Builder, Var, number};
use crate::graph::dim::Atom;
use crate::graph::{Attr, DType, Dim};

impl Builder {
    /// The sizes as a list of int64.
    pub fn sizes(&self, dims: &[Dim]) -> Var<'_> {
        if let Some(numbers) = Dim::all_known(dims) {
            return self.integers(&numbers);
        }
        if let Some(&id) = self.state.borrow().memory.sizes.get(dims) {
            return self.var(id);
        }
        let list = match dims {
            [size] => self.compute(size),
            _ => {
                let runs = dims.chunk_by(|a, b| a.known().is_some() && b.known().is_some());
                self.concat(&runs.map(|run| self.sizes(run)).collect::<Vec<_>>(), 0)
            }
        };
        self.remember(dims, list)
    }

    /// Whether the size follows from the named axes, or is that of a tensor which exists already.
    pub(super) fn can_compute(&self, size: &Dim) -> bool {
        size.is_determined() || self.state.borrow().memory.axes.contains_key(size)
    }

    fn remember<'g>(&'g self, dims: &[Dim], list: Var<'g>) -> Var<'g> {
        let mut state = self.state.borrow_mut();
        state.values[list.id].sizes = Some(dims.to_vec());
        state.memory.sizes.insert(dims.to_vec(), list.id);
        list
    }

    fn compute(&self, size: &Dim) -> Var<'_> {
        let seen = self.state.borrow().memory.axes.get(size).copied();
        if let Some((id, axis)) = seen {
            let tensor = self.var(id);
            let dims = self.var(id).shape();
            let earlier = self.state.borrow().memory.sizes.get(&dims).copied();
            let shape = earlier.map_or_else(|| self.remember(&dims, tensor.apply("Shape")), |id| self.var(id));
            return shape.gather(0, self.integers(&[axis as i64]));
        }
        let terms = size.terms();
        let product = |(atoms, coefficient): (&Vec<Atom>, &i64)| match (&atoms[..], coefficient) {
            ([atom], 1) if terms.len() == 1 => self.compute_atom(atom),
            _ => {
                let factors = atoms.iter().map(|atom| self.sizes(&dims![atom]));
                let number = (*coefficient != 1 || atoms.is_empty()).then(|| self.integers(&[*coefficient]));
                factors.chain(number).reduce(|a, b| a * b).unwrap_or(self.absent())
            }
        };
        terms.iter().rev().map(product).reduce(|a, b| a + b).unwrap_or(self.absent())
    }

    fn compute_atom(&self, atom: &Atom) -> Var<'_> {
        match atom {
            Atom::Quotient(dividend, divisor) => self.sizes(&dims![dividend]) / self.integers(&[*divisor]),
            // Max takes integers only from opset 12.
            Atom::Positive(size) if self.opset < 12 => self.float_size(size).at_least(0.0).cast(DType::INT64),
            Atom::Positive(size) => self.sizes(&dims![size]).at_least(0.0),
            Atom::Named(_) | Atom::Unknown(_) => self.fail(
                error!("a size here is too involved to compute at run time").remedy("give the input a fixed shape"),
            ),
        }
    }

    /// The size as a list of one float.
    pub fn float_size(&self, size: impl Into<Dim>) -> Var<'_> {
        self.sizes(&[size.into()]).cast(DType::FLOAT)
    }

    /// 0, 1, …, `count` − 1 as floats.
    pub fn count_up(&self, count: impl Into<Dim>) -> Var<'_> {
        self.positions(count).cast(DType::FLOAT)
    }

    /// The same as int64.
    pub fn positions(&self, count: impl Into<Dim>) -> Var<'_> {
        let count = [count.into()];
        let bounds = [self.scalar(DType::INT64, 0.0), self.sizes(&count).squeeze(0), self.scalar(DType::INT64, 1.0)];
        self.emit("Range", &bounds, vec![]).assume(&count)
    }

    /// One number everywhere.
    pub fn filled(&self, dtype: DType, value: f32, shape: &[Dim]) -> Var<'_> {
        let value = Attr::Tensor(Box::new(number(dtype, vec![1], value)));
        self.emit("ConstantOfShape", &[self.sizes(shape)], vec![("value", value)])
    }
}
