//! Matrices that all threads update at once, without locks (Hogwild: Niu et al., 2011).
//!
//! # The shared access
//!
//! Threads read and write the same floats with plain vector instructions, and this file is the
//! only place that does so. Rust has no relaxed atomic vectors, so formally these are data races.
//! What makes them harmless here:
//!
//! - The floats sit in `UnsafeCell`s and are reached only through raw pointers. No `&f32` or
//!   `&mut f32` exists, so the compiler is promised nothing about them.
//! - Every bit pattern is a valid `f32`, and an aligned 4-byte lane is never torn on any supported
//!   CPU. A race therefore gives an old value or loses an update, which SGD absorbs as noise.
//! - No address, length or loop bound is ever computed from these values.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;

use fearless_simd::prelude::*;
use rand::RngExt;

use crate::runtime::memory::{Aligned, prefetch_to_write};
use crate::runtime::simd::{MAX_LANES, vectors};
use crate::runtime::{Job, Result, ensure, seeded_rng};

#[repr(transparent)]
struct Racy(UnsafeCell<f32>);

// SAFETY: see the module's documentation.
unsafe impl Sync for Racy {}

/// Floats that other threads may be changing.
#[derive(Clone, Copy)]
pub struct Row<'a>(&'a [Racy]);

impl<'a> Row<'a> {
    pub fn new(values: &'a mut [f32]) -> Self {
        // SAFETY: `Racy` has the layout of `f32`, and the exclusive borrow lasts as long as the
        // row, so nothing else reaches these floats meanwhile.
        Self(unsafe { std::slice::from_raw_parts(values.as_mut_ptr().cast(), values.len()) })
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn part(self, start: usize, len: usize) -> Self {
        Self(&self.0[start..start + len])
    }

    #[inline(always)]
    pub fn load<S: Simd>(self, simd: S, at: usize) -> S::f32s {
        let lanes =
            self.0[at..at + S::f32s::LEN].as_ptr().cast::<<S::f32s as SimdBase<S>>::Array>();
        // SAFETY: the array is `LEN` floats, which the slice has. For races, see above.
        S::f32s::load_array(simd, unsafe { lanes.read_unaligned() })
    }

    #[inline(always)]
    pub fn store<S: Simd>(self, vector: S::f32s, at: usize) {
        let lanes =
            self.0[at..at + S::f32s::LEN].as_ptr().cast::<<S::f32s as SimdBase<S>>::Array>();
        // SAFETY: as for `load`; the floats are in cells, so a shared reference may write them.
        unsafe { lanes.cast_mut().write_unaligned(vector.to_array()) }
    }

    #[inline(always)]
    pub fn get(self, at: usize) -> f32 {
        // SAFETY: a valid cell. For races, see above.
        unsafe { self.0[at].0.get().read() }
    }

    #[inline(always)]
    pub fn set(self, at: usize, value: f32) {
        // SAFETY: a valid cell. For races, see above.
        unsafe { self.0[at].0.get().write(value) }
    }

    /// Starts loading a row that is about to be updated. Asking for it as its only holder saves a
    /// second exchange with the core that wrote it last.
    #[inline(always)]
    pub fn prefetch(self) {
        self.prefetch_part(0, self.len());
    }

    #[inline(always)]
    pub fn prefetch_part(self, start: usize, len: usize) {
        for line in 0..len.div_ceil(MAX_LANES) {
            prefetch_to_write(self.0.as_ptr().wrapping_add(start + line * MAX_LANES));
        }
    }

    /// `self += scale · other`
    #[inline(always)]
    pub fn add_scaled<S: Simd>(self, simd: S, other: Row, scale: f32) {
        let other = other.part(0, self.len());
        for at in vectors::<S>(self.len()) {
            self.store::<S>(other.load(simd, at).mul_add(scale, self.load(simd, at)), at);
        }
    }
}

/// Rows that start on cache lines, padded with zeros to whole vectors.
pub struct Matrix {
    values: Aligned<f32>,
    pub columns: usize,
    stride: usize,
}

#[derive(Clone, Copy)]
pub struct SharedMatrix<'a> {
    values: Row<'a>,
    pub columns: usize,
    stride: usize,
}

impl<'a> SharedMatrix<'a> {
    #[inline(always)]
    pub fn row(self, index: usize) -> Row<'a> {
        self.values.part(index * self.stride, self.stride)
    }
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Result<Self> {
        ensure!(
            (1..=1 << 20).contains(&columns),
            "vector_size must be between 1 and {}, not {columns}",
            1 << 20
        );
        let stride = columns.next_multiple_of(MAX_LANES);
        Ok(Self { values: Aligned::try_zeroed(rows.saturating_mul(stride))?, columns, stride })
    }

    pub fn rows(&self) -> usize {
        self.values.len() / self.stride
    }

    pub fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.stride..][..self.columns]
    }

    pub fn row_mut(&mut self, index: usize) -> &mut [f32] {
        &mut self.values[index * self.stride..][..self.columns]
    }

    /// The rows that differ from those of a contiguous matrix, and their differences.
    pub fn changes_since(&self, base: &[f32]) -> (Vec<usize>, Vec<f32>) {
        let (mut rows, mut changes) = (Vec::new(), Vec::new());
        for (index, before) in (0..self.rows()).zip(base.chunks_exact(self.columns)) {
            if self.row(index) != before {
                rows.push(index);
                changes.extend(self.row(index).iter().zip(before).map(|(now, then)| now - then));
            }
        }
        (rows, changes)
    }

    pub(super) fn share(&mut self) -> SharedMatrix<'_> {
        SharedMatrix {
            values: Row::new(&mut self.values),
            columns: self.columns,
            stride: self.stride,
        }
    }

    /// Draws the first `columns` of every row from (-`bound`, `bound`), whatever the threads.
    pub(super) fn randomize(
        &mut self,
        columns: usize,
        bound: f32,
        seed: u64,
        job: &Job,
    ) -> Result<()> {
        let stride = self.stride;
        let fill = |(index, rows): (usize, &mut [f32])| {
            let mut rng = seeded_rng(seed, !(index as u64));
            for row in rows.chunks_mut(stride) {
                row[..columns].fill_with(|| (2.0 * rng.random::<f32>() - 1.0) * bound);
            }
            Ok(())
        };
        job.map(self.values.chunks_mut(1024 * stride).enumerate(), fill).map(drop)
    }

    pub(super) fn is_finite(&self) -> bool {
        self.values.iter().fold(true, |all, value| all & value.is_finite())
    }

    /// The rows without their padding, in the same memory.
    pub fn into_contiguous(self) -> Vec<f32> {
        self.values.into_unpadded(self.stride, self.columns)
    }
}

/// The two matrices of a model.
pub struct Weights {
    pub input: Matrix,
    pub output: Matrix,
}
