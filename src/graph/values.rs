//! What is known about each tensor that flows through a graph.

use std::ops::{Index, IndexMut};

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
    /// Whether the name is final. Any other is a wish, and gets a number if it is taken.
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

    pub fn constant(&self) -> Option<&Tensor> {
        self.tensor.as_ref().filter(|tensor| !self.is_overridable && tensor.is_plain())
    }

    /// The elements of a small integer tensor, be it constant or computed from shapes.
    pub fn elements(&self) -> Option<Vec<Dim>> {
        let constant = || self.constant().filter(|tensor| tensor.count() <= MAX_SIZES)?.integers();
        self.sizes.clone().or_else(|| Some(constant()?.into_iter().map(Dim::from).collect()))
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
pub struct Values(Vec<Value>);

impl Default for Values {
    fn default() -> Self {
        Self(vec![Value { is_named: true, ..Value::default() }])
    }
}

impl Values {
    pub fn add(&mut self, value: Value) -> ValueId {
        self.0.push(value);
        self.next_id(1)
    }

    /// The id that was given out `back` additions ago; with 0, the next one.
    pub fn next_id(&self, back: usize) -> ValueId {
        ValueId((self.0.len() - back) as u32)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Value> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl Index<ValueId> for Values {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.0[id.index()]
    }
}

impl IndexMut<ValueId> for Values {
    fn index_mut(&mut self, id: ValueId) -> &mut Value {
        &mut self.0[id.index()]
    }
}
