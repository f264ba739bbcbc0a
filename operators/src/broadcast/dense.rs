//! Aligned memory that several threads fill, each its own range, and then share.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytemuck::Pod;

const ALIGNMENT: usize = 64;

/// A read-only slice of plain numbers that starts on a 64-byte boundary. Clones share the memory.
pub struct Dense<P> {
    buffer: Arc<Buffer>,
    element: PhantomData<fn() -> P>,
}

impl<P: Pod> Dense<P> {
    /// `len` numbers, which start as zeros and which `fill` writes in place.
    pub fn build(len: usize, fill: impl FnOnce(&mut [P])) -> Self {
        let buffer = Buffer::zeroed(len * size_of::<P>());
        // SAFETY: nobody else has the buffer, and this is the only write.
        unsafe {
            fill(bytemuck::cast_slice_mut(buffer.range_mut(0..buffer.len)));
            Self::sealed(Arc::new(buffer))
        }
    }

    /// The same memory as numbers of another type.
    pub(crate) fn cast<Q>(self) -> Dense<Q> {
        Dense { buffer: self.buffer, element: PhantomData }
    }

    pub(super) fn into_buffer(self) -> Arc<Buffer> {
        self.buffer
    }

    /// # Safety
    /// Nothing may write to `buffer` again.
    pub(super) unsafe fn sealed(buffer: Arc<Buffer>) -> Self {
        Self { buffer, element: PhantomData }
    }
}

impl<P: Pod> From<&[P]> for Dense<P> {
    fn from(numbers: &[P]) -> Self {
        Self::build(numbers.len(), |copy| copy.copy_from_slice(numbers))
    }
}

impl<P: Pod> Default for Dense<P> {
    fn default() -> Self {
        Self::from(&[][..])
    }
}

impl<P: Pod> Deref for Dense<P> {
    type Target = [P];

    fn deref(&self) -> &[P] {
        // SAFETY: the buffer is sealed.
        bytemuck::cast_slice(unsafe { self.buffer.range(0..self.buffer.len) })
    }
}

impl<P: Pod> AsRef<[P]> for Dense<P> {
    fn as_ref(&self) -> &[P] {
        self
    }
}

impl<P> Clone for Dense<P> {
    fn clone(&self) -> Self {
        Self { buffer: Arc::clone(&self.buffer), element: PhantomData }
    }
}

impl<P: Pod + fmt::Debug> fmt::Debug for Dense<P> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self[..].fmt(formatter)
    }
}

pub(super) struct Buffer {
    memory: Box<[UnsafeCell<u8>]>,
    start: usize,
    len: usize,
}

// SAFETY: the bytes are reached only through methods whose callers rule out races.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Aligns by hand, since an allocator clears over-aligned memory instead of mapping it lazily.
    pub fn zeroed(len: usize) -> Self {
        let memory = Box::into_raw(vec![0_u8; len + ALIGNMENT].into_boxed_slice());
        let start = memory.addr().wrapping_neg() % ALIGNMENT;
        // SAFETY: `UnsafeCell<u8>` has the layout of `u8`, and the box was given up just above.
        Self { memory: unsafe { Box::from_raw(memory as *mut [UnsafeCell<u8>]) }, start, len }
    }

    /// # Safety
    /// Nothing may write to `range` while the result lives.
    pub unsafe fn range(&self, range: Range<usize>) -> &[u8] {
        let cells = &self.memory[self.start..][range];
        // SAFETY: the cells are initialised and in bounds, and the caller excludes writers.
        unsafe { std::slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) }
    }

    /// # Safety
    /// Nothing else may read or write `range` while the result lives.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn range_mut(&self, range: Range<usize>) -> &mut [u8] {
        let cells = &self.memory[self.start..][range];
        // SAFETY: the cells are initialised and in bounds, and the caller excludes all others.
        unsafe { std::slice::from_raw_parts_mut(UnsafeCell::raw_get(cells.as_ptr()), cells.len()) }
    }
}
