//! An array that is either owned or part of a mapping.

use std::ops::{Deref, Range};
use std::sync::Arc;

use bytemuck::Pod;
use memmap2::Mmap;

use super::{Result, invalid, memory};

/// Less is not worth a mapping. A smaller file is read, so it can be deleted or rewritten while in use.
pub const MAP_FROM_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub enum Buffer<T> {
    Owned(Vec<T>),
    /// A byte range that is aligned for `T`.
    Mapped(Arc<Mmap>, Range<usize>),
}

impl<T: Pod> Buffer<T> {
    /// A large copy starts on a page, as a mapped file does.
    pub fn copy_of(values: &[T]) -> Result<Self> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        if bytes.len() < MAP_FROM_BYTES {
            return Ok(values.to_vec().into());
        }
        let pages = memory::copy_to_pages(bytes);
        Ok(pages.map_err(|error| invalid!("cannot hold the model in memory ({error})"))?.into())
    }

    /// The values as a vector, copied first if they are mapped.
    pub fn to_mut(&mut self) -> &mut Vec<T> {
        match self {
            Self::Owned(values) => values,
            Self::Mapped(..) => {
                *self = Self::Owned(self.to_vec());
                self.to_mut()
            }
        }
    }
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Self::Owned(Vec::new())
    }
}

impl<T> From<Vec<T>> for Buffer<T> {
    fn from(values: Vec<T>) -> Self {
        Self::Owned(values)
    }
}

impl<T> From<Mmap> for Buffer<T> {
    fn from(map: Mmap) -> Self {
        let whole = 0..map.len();
        Self::Mapped(Arc::new(map), whole)
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Owned(values) => values,
            Self::Mapped(map, range) => bytemuck::cast_slice(&map[range.clone()]),
        }
    }
}
