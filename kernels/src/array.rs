//! [`Array`], and the views of one that copy nothing.

use std::sync::Arc;

use crate::buffer::Buffer;
use crate::layout::{Layout, Order, element_count};
use crate::strided;

/// A view of floats that never change. It has at least one element.
#[derive(Clone)]
pub struct Array {
    buffer: Arc<Buffer>,
    pub(crate) layout: Layout,
}

impl Array {
    /// A dense array. `fill` must write every element, since the memory may have been used before.
    pub(crate) fn build(
        shape: &[usize],
        order: Order,
        fill: impl FnOnce(&mut [f32], &Layout) -> Option<()>,
    ) -> Option<Self> {
        let mut buffer = Buffer::dirty(element_count(shape).filter(|&count| count > 0)?)?;
        let layout = Layout::dense(shape, order);
        fill(&mut buffer, &layout)?;
        Some(Self { buffer: Arc::new(buffer), layout })
    }

    /// An array whose elements `fill` writes, with the last axis running fastest.
    pub fn from_fill(shape: &[usize], fill: &mut dyn FnMut(&mut [f32]) -> Option<()>) -> Option<Self> {
        Self::build(shape, Order::Standard, |floats, _| fill(floats))
    }

    /// A copy of `values`, in which the last axis runs fastest.
    pub fn from_slice(shape: &[usize], values: &[f32]) -> Option<Self> {
        element_count(shape).filter(|&count| count == values.len())?;
        Self::build(shape, Order::Standard, |floats, _| {
            floats.copy_from_slice(values);
            Some(())
        })
    }

    /// The elements, with the last axis running fastest.
    pub fn to_vec(&self) -> Option<Vec<f32>> {
        let mut floats = bytemuck::try_zeroed_vec(self.count()).ok()?;
        self.copy_to(&mut floats);
        Some(floats)
    }

    /// As [`Self::to_vec`], into a slice of the array's length.
    pub fn copy_to(&self, floats: &mut [f32]) {
        strided::copy(self, floats, &Layout::dense(self.shape(), Order::Standard));
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub fn count(&self) -> usize {
        self.layout.count()
    }

    /// The buffer from the first element on. A whole vector can be read at any element.
    pub(crate) fn memory(&self) -> &[f32] {
        &self.buffer.padded()[self.layout.offset..]
    }

    fn view(&self, layout: Layout) -> Self {
        Self { buffer: self.buffer.clone(), layout }
    }

    /// The same elements without gaps and in this order, copied only if need be.
    pub(crate) fn dense(&self, order: Order) -> Option<Self> {
        if self.layout.is_dense(order) {
            // Axes of size 1 get their usual strides too.
            return Some(self.view(Layout { offset: self.layout.offset, ..Layout::dense(self.shape(), order) }));
        }
        Self::build(self.shape(), order, |floats, layout| {
            strided::copy(self, floats, layout);
            Some(())
        })
    }

    pub fn permuted(&self, axes: &[usize]) -> Option<Self> {
        Some(self.view(self.layout.permuted(axes)?))
    }

    /// `count` positions along an axis, `step` apart.
    pub fn sliced(&self, axis: usize, start: usize, count: usize, step: usize) -> Option<Self> {
        Some(self.view(self.layout.sliced(axis, start, count, step)?))
    }

    /// Repeated to fill `shape`, by NumPy's rules.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        Some(self.view(self.layout.broadcast(shape)?))
    }

    /// Copies only if strides cannot express the new shape.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        element_count(shape).filter(|&count| count == self.count())?;
        if let Some(layout) = self.layout.reshaped(shape) {
            return Some(self.view(layout));
        }
        // A shuffle of an image's channels or pixels stays ready for the next convolution.
        let is_shuffled_image = shape.len() > 3 && self.layout.strides.last() != Some(&1);
        let can_stay = is_shuffled_image && Layout::dense(shape, Order::ChannelsLast).reshaped(self.shape()).is_some();
        let order = if can_stay { Order::ChannelsLast } else { Order::Standard };
        Self::build(shape, order, |floats, layout| {
            strided::copy(self, floats, &layout.reshaped(self.shape())?);
            Some(())
        })
    }
}
