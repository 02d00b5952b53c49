//! A sparse matrix, and its products with dense ones: the costly part of a randomized SVD.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Corpus;
use crate::runtime::memory::{Aligned, prefetch, try_zeroed};
use crate::runtime::simd::{MAX_LANES, dispatch, weighted_sum};
use crate::runtime::{Job, Ragged, Result, ensure};

pub struct Sparse {
    /// Each entry is a column and its value.
    pub rows: Ragged<(u32, f32)>,
    pub columns: usize,
}

impl Sparse {
    /// How often each word occurs in each sentence.
    pub fn term_counts(corpus: &Corpus, job: &Job) -> Result<Self> {
        let columns = corpus.vocabulary.len();
        let (mut rows, mut places) = (Ragged::<(u32, f32)>::default(), vec![0; columns]);
        corpus.for_each_id(job, |id| {
            let Some(id) = id else { return rows.end_row() };
            // A word's place counts from 1, and is stale if it lies in an earlier row.
            let place = &mut places[id as usize];
            if *place <= rows.offsets[rows.len()] {
                rows.values.push((id, 0.0));
                *place = rows.values.len();
            }
            rows.values[*place - 1].1 += 1.0;
        })?;
        Ok(Self { rows, columns })
    }

    /// The number of entries in each column.
    pub fn column_sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.columns];
        self.rows.values.iter().for_each(|&(column, _)| sizes[column as usize] += 1);
        sizes
    }

    /// Multiplies each column by its weight, then scales each row to length 1.
    pub fn weigh_and_normalize(&mut self, weights: &[f32]) -> Result<()> {
        ensure!(weights.len() == self.columns, "every column needs a weight");
        for index in 0..self.rows.len() {
            let range = self.rows.range(index);
            let row = &mut self.rows.values[range];
            row.iter_mut().for_each(|(column, value)| *value *= weights[*column as usize]);
            let norm = row
                .iter()
                .map(|entry| entry.1 * entry.1)
                .sum::<f32>()
                .sqrt()
                .max(f32::MIN_POSITIVE);
            row.iter_mut().for_each(|entry| entry.1 /= norm);
        }
        Ok(())
    }

    pub fn transposed(&self) -> Result<Self> {
        ensure!(self.rows.len() <= u32::MAX as usize, "more than {} documents", u32::MAX);
        let entries = (0..).zip(self.rows.rows()).flat_map(|(index, row)| {
            row.iter().map(move |&(column, value)| (column as usize, (index, value)))
        });
        Ok(Self { rows: Ragged::grouped(self.columns, entries), columns: self.rows.len() })
    }

    /// The product with a row-major matrix of `width` columns.
    pub fn multiply(&self, dense: &[f32], width: usize, job: &Job) -> Result<Vec<f32>> {
        const ROWS_PER_SHARE: usize = 128;
        ensure!(
            width > 0 && dense.len() == self.columns * width,
            "the shapes of the matrices do not match"
        );
        let stride = width.next_multiple_of(MAX_LANES);
        let mut padded =
            Aligned::try_zeroed(if stride == width { 0 } else { self.columns * stride })?;
        padded
            .chunks_mut(stride)
            .zip(dense.chunks(width))
            .for_each(|(to, from)| to[..width].copy_from_slice(from));
        let dense = if stride == width { dense } else { &padded };
        let mut product = try_zeroed(self.rows.len() * width)?;
        let shares = product.chunks_mut(ROWS_PER_SHARE * width).enumerate();
        job.for_each(shares, || vec![0.0; stride], |sum, (share, out)| {
            dispatch!(simd => self.multiply_rows(simd, share * ROWS_PER_SHARE, dense, sum, out, width));
            Ok(())
        })?;
        Ok(product)
    }

    #[simd]
    fn multiply_rows<S: Simd>(
        &self,
        simd: S,
        first: usize,
        dense: &[f32],
        sum: &mut [f32],
        out: &mut [f32],
        width: usize,
    ) {
        const AHEAD: usize = 8;
        let (stride, entries) = (sum.len(), &self.rows.values[..]);
        for (row, out) in (first..).zip(out.chunks_mut(width)) {
            let terms = self.rows.range(row).map(|index| {
                let later = entries.get(index + AHEAD).map_or(0, |entry| entry.0 as usize);
                (0..stride / MAX_LANES).for_each(|line| {
                    prefetch(dense.as_ptr().wrapping_add(later * stride + line * MAX_LANES))
                });
                (entries[index].1, &dense[entries[index].0 as usize * stride..])
            });
            weighted_sum(simd, sum, terms);
            out.copy_from_slice(&sum[..width]);
        }
    }
}
