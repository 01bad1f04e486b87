//! Arithmetic, comparisons and reductions.

use std::ops;

use super::Var;
use super::layout::axis_attr;
use crate::graph::{Attr, DType, Tensor};

/// The other side of an operation: a tensor, or a number, which takes the tensor's type.
pub trait Operand<'g>: Copy {
    fn beside(self, x: Var<'g>) -> Var<'g>;

    fn number(self) -> Option<f32> {
        None
    }
}

impl<'g> Operand<'g> for Var<'g> {
    fn beside(self, _: Var<'g>) -> Var<'g> {
        self
    }
}

impl<'g> Operand<'g> for f32 {
    fn beside(self, x: Var<'g>) -> Var<'g> {
        x.g.scalar(x.dtype(), self)
    }

    fn number(self) -> Option<f32> {
        Some(self)
    }
}

macro_rules! arithmetic {
    ($($op:ident $method:ident $neutral:literal),*) => {$(
        impl<'g, T: Operand<'g>> ops::$op<T> for Var<'g> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                if other.number() == Some($neutral) { self } else { self.with(stringify!($op), other) }
            }
        }
    )*};
}
arithmetic!(Add add 0.0, Sub sub 0.0, Mul mul 1.0, Div div 1.0);

#[derive(Clone, Copy)]
pub enum Reduce {
    Sum,
    Mean,
    Max,
}

impl<'g> Var<'g> {
    /// An operator of one input and no attributes.
    pub fn apply(self, op: &'static str) -> Self {
        self.g.emit(op, &[self], vec![])
    }

    /// An activation whose one parameter is called alpha.
    pub fn apply_with_alpha(self, op: &'static str, alpha: f32) -> Self {
        self.g.emit(op, &[self], vec![("alpha", Attr::Float(alpha))])
    }

    /// An operator of two inputs and no attributes.
    pub fn with(self, op: &'static str, other: impl Operand<'g>) -> Self {
        self.g.emit(op, &[self, other.beside(self)], vec![])
    }

    pub fn at_least(self, other: impl Operand<'g>) -> Self {
        self.with("Max", other)
    }

    pub fn at_most(self, other: impl Operand<'g>) -> Self {
        self.with("Min", other)
    }

    pub fn above(self, other: impl Operand<'g>) -> Self {
        self.with("Greater", other)
    }

    pub fn below(self, other: impl Operand<'g>) -> Self {
        self.with("Less", other)
    }

    pub fn differs(self, other: impl Operand<'g>) -> Self {
        self.with("Equal", other).apply("Not")
    }

    pub fn and(self, other: Self) -> Self {
        self.with("And", other)
    }

    /// This where `condition` holds, and `other` elsewhere.
    pub fn only_if(self, condition: Self, other: impl Operand<'g>) -> Self {
        self.g.emit("Where", &[condition, self, other.beside(self)], vec![])
    }

    pub fn clip(self, least: f32, most: f32) -> Self {
        self.g.emit("Clip", &[self, least.beside(self), most.beside(self)], vec![])
    }

    /// Rounds halves away from zero, as C does. ONNX's Round takes them to the even number.
    pub fn round(self) -> Self {
        (self.apply("Abs") + 0.5).apply("Floor") * self.apply("Sign")
    }

    /// A correctly rounded division. In float32, engines multiply by the reciprocal instead, which is enough to move
    /// a later floor or ceiling.
    pub fn divided_exactly(self, divisor: f32) -> Self {
        let divisor = Tensor::new(DType::DOUBLE, Vec::new(), f64::from(divisor).to_le_bytes().to_vec().into());
        (self.cast(DType::DOUBLE) / self.g.constant(divisor)).cast(DType::FLOAT)
    }

    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.g.emit("Cast", &[self], vec![("to", Attr::Int(dtype.0.into()))]) }
    }

    /// Reduces `axes`, and keeps them with size 1 if `keep`.
    pub fn reduce(self, kind: Reduce, axes: impl IntoIterator<Item = usize>, keep: bool) -> Self {
        let axes: Vec<i64> = axes.into_iter().map(|axis| axis as i64).collect();
        let op = match kind {
            _ if axes.is_empty() => return self,
            Reduce::Sum => "ReduceSum",
            Reduce::Mean => "ReduceMean",
            Reduce::Max => "ReduceMax",
        };
        self.g.emit_with_list(op, self, &axes, vec![("keepdims", Attr::Int(keep.into()))], 1)[0]
    }

    pub fn running_sum(self, axis: usize) -> Self {
        self.with("CumSum", self.g.scalar(DType::INT64, axis as f32))
    }

    /// Normalises one axis.
    pub fn softmax(self, axis: usize) -> Self {
        // Before opset 13 the operator normalises all axes from `axis` on together.
        let last = self.rank().saturating_sub(1);
        let stands_alone = self.g.opset >= 13 || (axis + 1..=last).all(|later| self.dim(later) == 1);
        let at = if stands_alone { axis } else { last };
        self.g.emit("Softmax", &[self.swap_axes(axis, at)], vec![axis_attr(at)]).swap_axes(axis, at)
    }

    /// The position of the first maximum along `axis`, which keeps size 1.
    pub fn first_max(self, axis: usize) -> Self {
        self.g.emit("ArgMax", &[self], vec![axis_attr(axis), ("keepdims", Attr::Int(1))])
    }

    /// The position of the last maximum along `axis`, as a float.
    pub fn last_max(self, axis: usize) -> Self {
        if self.g.opset < 12 {
            return self.g.float_size(self.dim(axis) - 1) - self.reverse(axis).first_max(axis).cast(DType::FLOAT);
        }
        let attrs = vec![axis_attr(axis), ("keepdims", Attr::Int(1)), ("select_last_index", Attr::Int(1))];
        self.g.emit("ArgMax", &[self], attrs).cast(DType::FLOAT)
    }
}
