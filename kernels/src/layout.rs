//! Where an array's elements lie in its buffer.

/// The two ways in which a new array is laid out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// The last axis runs fastest.
    Standard,
    /// Axis 1 runs fastest, and the others follow as usual.
    ChannelsLast,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub offset: usize,
    pub shape: Vec<usize>,
    /// In elements. That of an axis of size 1 means nothing.
    pub strides: Vec<usize>,
}

pub fn element_count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))
}

impl Layout {
    /// A layout without gaps.
    pub fn dense(shape: &[usize], order: Order) -> Self {
        let mut strides = vec![1; shape.len()];
        let is_channels_last = order == Order::ChannelsLast && shape.len() > 2;
        let mut stride = if is_channels_last { shape[1] } else { 1 };
        for axis in (0..shape.len()).rev() {
            if !(is_channels_last && axis == 1) {
                strides[axis] = stride;
                stride *= shape[axis];
            }
        }
        Self { offset: 0, shape: shape.to_vec(), strides }
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_dense(&self, order: Order) -> bool {
        let dense = Self::dense(&self.shape, order);
        (0..self.shape.len()).all(|axis| self.shape[axis] == 1 || self.strides[axis] == dense.strides[axis])
    }

    /// The order that is cheapest to copy it into.
    pub fn nearest_order(&self) -> Order {
        let has_pixels = self.shape.iter().skip(2).any(|&size| size > 1);
        if has_pixels && self.shape[1] > 1 && self.strides[1] == 1 { Order::ChannelsLast } else { Order::Standard }
    }

    pub fn permuted(&self, axes: &[usize]) -> Option<Self> {
        let rank = self.shape.len();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return None;
        }
        let shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        let strides = axes.iter().map(|&axis| self.strides[axis]).collect();
        Some(Self { offset: self.offset, shape, strides })
    }

    /// `count` positions along an axis, `step` apart.
    pub fn sliced(&self, axis: usize, start: usize, count: usize, step: usize) -> Option<Self> {
        let last = count.checked_sub(1)?.checked_mul(step)?.checked_add(start)?;
        if last >= *self.shape.get(axis)? {
            return None;
        }
        let mut layout = self.clone();
        layout.offset += start * self.strides[axis];
        layout.shape[axis] = count;
        if count > 1 {
            layout.strides[axis] *= step;
        }
        Some(layout)
    }

    /// Repeated to fill `shape`, by NumPy's rules.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        element_count(shape).filter(|&count| count > 0)?;
        let added = shape.len().checked_sub(self.shape.len())?;
        let mut strides = vec![0; shape.len()];
        for (axis, &size) in self.shape.iter().enumerate() {
            if size == shape[added + axis] {
                strides[added + axis] = self.strides[axis];
            } else if size != 1 {
                return None;
            }
        }
        Some(Self { offset: self.offset, shape: shape.to_vec(), strides })
    }

    /// The same elements in another shape of their count, if strides can express that.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut old_axes = self.shape.iter().zip(&self.strides).filter(|(size, _)| **size > 1).rev();
        let mut strides = vec![1; shape.len()];
        // What is left of the old axes that have been taken so far: this many elements, `stride` apart.
        let mut left = 1;
        let mut stride = 1;
        for (axis, &size) in shape.iter().enumerate().rev() {
            while left % size != 0 {
                let (&old_size, &old_stride) = old_axes.next()?;
                if left == 1 {
                    stride = old_stride;
                } else if old_stride != stride * left {
                    return None;
                }
                left *= old_size;
            }
            strides[axis] = stride;
            stride *= size;
            left /= size;
        }
        Some(Self { offset: self.offset, shape: shape.to_vec(), strides })
    }
}
