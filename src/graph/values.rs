//! What is known about each tensor that flows through a graph.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashSet;

use super::dim::Atom;
use super::{DType, Dim, Tensor};

/// Integer tensors up to this size are followed element by element, since shapes are computed with them.
pub(super) const MAX_SIZES: i64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(u32);

impl ValueId {
    /// An optional input or output that is left out.
    pub const ABSENT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, Default)]
pub struct Value {
    pub name: String,
    /// Whether the name is the user's, which only a subgraph's value can lose. Any other gets a number if it is taken.
    pub is_named: bool,
    pub dtype: DType,
    pub shape: Option<Vec<Dim>>,
    /// The contents of an initializer or of a Constant node's output.
    pub tensor: Option<Tensor>,
    /// Whether a caller may feed another value, so that `tensor` proves nothing.
    pub is_overridable: bool,
    /// The elements of a small integer tensor that is computed from shapes.
    pub sizes: Option<Vec<Dim>>,
}

impl Value {
    pub fn from_tensor(name: String, tensor: Tensor) -> Self {
        let shape = Some(tensor.dims.iter().map(Dim::from).collect());
        Self { name, dtype: tensor.dtype, shape, tensor: Some(tensor), ..Self::default() }
    }

    /// Makes it a constant under the same name.
    pub fn set_constant(&mut self, tensor: Tensor) {
        *self = Self { is_named: self.is_named, ..Self::from_tensor(std::mem::take(&mut self.name), tensor) };
    }

    pub fn constant(&self) -> Option<&Tensor> {
        self.tensor.as_ref().filter(|tensor| !self.is_overridable && tensor.is_plain())
    }

    /// The elements of a small integer tensor, be it constant or computed from shapes.
    pub fn elements(&self) -> Option<Vec<Dim>> {
        if self.sizes.is_some() {
            return self.sizes.clone();
        }
        let integers = self.constant().filter(|tensor| tensor.count() <= MAX_SIZES)?.integers()?;
        Some(integers.into_iter().map(Dim::from).collect())
    }

    pub fn integers(&self) -> Option<Vec<i64>> {
        Dim::all_known(&self.elements()?)
    }

    /// The number in a floating-point constant of one element.
    pub fn scalar(&self) -> Option<f32> {
        self.constant().filter(|tensor| tensor.count() == 1)?.floats().ok()?.pop()
    }
}

#[derive(Clone)]
pub struct Values {
    values: Vec<Value>,
    /// The unnamed sizes of a file's inputs.
    input_sizes: FxHashSet<Dim>,
}

impl Default for Values {
    fn default() -> Self {
        let absent = Value { is_named: true, ..Value::default() };
        Self { values: vec![absent], input_sizes: FxHashSet::default() }
    }
}

impl Values {
    pub fn add(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        self.next_id(1)
    }

    /// The id that was given out `back` additions ago; with 0, the next one.
    pub fn next_id(&self, back: usize) -> ValueId {
        ValueId((self.values.len() - back) as u32)
    }

    /// In the order of their ids.
    #[cfg(feature = "engine")]
    pub fn iter(&self) -> impl Iterator<Item = &Value> {
        self.values.iter()
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Records that a value is an input of the model, and so is not empty.
    pub fn note_input(&mut self, id: ValueId) {
        self.input_sizes.extend(self.values[id.index()].shape.iter().flatten().cloned());
    }

    /// Whether a size is at least 1 whenever no input of the model is empty.
    pub fn is_positive(&self, size: &Dim) -> bool {
        let is_positive = |atom: &Atom| match atom {
            Atom::Named(_) => true,
            Atom::Unknown(_) => self.input_sizes.contains(&Dim::from(atom.clone())),
            Atom::Quotient(dividend, divisor) => self.is_positive(&(dividend - (divisor - 1))),
            Atom::Positive(_) => false,
        };
        size.is_non_negative() && size.terms().keys().any(|product| product.iter().all(is_positive))
    }
}

impl Index<ValueId> for Values {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.index()]
    }
}

impl IndexMut<ValueId> for Values {
    fn index_mut(&mut self, id: ValueId) -> &mut Value {
        &mut self.values[id.index()]
    }
}
