//! Memory for arrays.
//!
//! Fresh pages cost more than most layers do, so a pass takes its buffers from a [`Workspace`] and gives them back.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use crate::vector::MAX_LANES;

/// A cache line, in floats.
const ALIGNMENT: usize = 16;
/// Room to align the start, and to read a whole vector at the last float.
const SPARE: usize = ALIGNMENT + MAX_LANES;
/// The allocator is quick enough for fewer floats than this.
const SMALLEST_KEPT: usize = 4096;

/// Buffers that are free to be used again.
#[derive(Default)]
pub struct Workspace {
    /// Those at index `i` hold 2^i floats. The pages that an array does not reach are never touched.
    free: Vec<Vec<Vec<f32>>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Workspace>> = const { RefCell::new(None) };
}

impl Workspace {
    /// Runs `work`, during which the arrays that this thread makes and drops use this workspace.
    pub fn serve<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(std::mem::take(self)));
        let result = work();
        *self = CURRENT.replace(outer).unwrap_or_default();
        result
    }

    fn of_capacity(&mut self, capacity: usize) -> &mut Vec<Vec<f32>> {
        self.free.resize_with(usize::BITS as usize, Vec::new);
        &mut self.free[capacity.ilog2() as usize]
    }
}

/// Floats that start on a cache line.
pub struct Buffer {
    floats: Vec<f32>,
    start: usize,
    len: usize,
    is_borrowed: bool,
}

impl Buffer {
    /// A buffer from the current workspace, with whatever an earlier array has left in it.
    pub fn dirty(len: usize) -> Option<Self> {
        if len < SMALLEST_KEPT || CURRENT.with_borrow(Option::is_none) {
            return Self::zeroed(len);
        }
        let capacity = len.checked_add(SPARE)?.checked_next_power_of_two()?;
        let floats = match CURRENT.with_borrow_mut(|workspace| workspace.as_mut()?.of_capacity(capacity).pop()) {
            Some(floats) => floats,
            None => bytemuck::try_zeroed_vec(capacity).ok()?,
        };
        Some(Self::aligned(floats, len, true))
    }

    /// A buffer of its own, for what outlasts a pass.
    pub fn zeroed(len: usize) -> Option<Self> {
        let floats = bytemuck::try_zeroed_vec(len.checked_add(SPARE)?).ok()?;
        Some(Self::aligned(floats, len, false))
    }

    /// The floats, followed by a vector of meaningless ones.
    pub fn padded(&self) -> &[f32] {
        &self.floats[self.start..][..self.len + MAX_LANES]
    }

    fn aligned(floats: Vec<f32>, len: usize, is_borrowed: bool) -> Self {
        let position = floats.as_ptr().addr() / size_of::<f32>();
        let start = position.next_multiple_of(ALIGNMENT) - position;
        Self { floats, start, len, is_borrowed }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if !self.is_borrowed {
            return;
        }
        let floats = std::mem::take(&mut self.floats);
        // A thread that is ending has no workspace any more.
        _ = CURRENT.try_with(|current| {
            if let Some(workspace) = current.borrow_mut().as_mut() {
                workspace.of_capacity(floats.len()).push(floats);
            }
        });
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.floats[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.floats[self.start..][..self.len]
    }
}
