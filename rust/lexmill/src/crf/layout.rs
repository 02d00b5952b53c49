//! Where each weight lies: the transitions, then dense rows, then sparse ones.
//!
//! An attribute has a weight for each of its outcomes. An outcome is a label or, for an attribute
//! of an edge, a pair of labels. A dense row has room for every label, and is added as vectors.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::lattice::stride;
use crate::runtime::memory::prefetch;
use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::{Buffer, Result, ensure};

pub const MAX_LABELS: usize = 4096;
pub const DENSE: u32 = u32::MAX;

/// A row's first slot, and its length or `DENSE`.
pub type Place = [u32; 2];

#[derive(Clone)]
pub struct Layout {
    pub labels: usize,
    pub stride: usize,
    /// A `Place` for each attribute.
    rows: Buffer<u32>,
    /// For each sparse slot.
    outcomes: Buffer<u32>,
    /// The number of slots.
    pub size: usize,
}

pub struct Row<'a> {
    /// The first slot.
    pub start: u32,
    pub is_dense: bool,
    /// Of a sparse row.
    pub outcomes: &'a [u32],
}

pub fn check_labels(labels: usize) -> Result<()> {
    ensure!(labels > 0, "there are no labels to learn");
    ensure!(
        labels <= MAX_LABELS,
        "there are {labels} distinct labels, and the limit is {MAX_LABELS}; is the label column right?"
    );
    Ok(())
}

/// Outcomes from `stride` on are pairs, numbered as the cells of a transition matrix.
pub fn pair_outcome(labels: usize, from: u32, to: u32) -> u32 {
    (from + 1) * stride(labels) as u32 + to
}

impl Layout {
    /// `rows` gives each attribute's outcomes in rising order, or `None` for a dense row.
    pub fn new(
        labels: usize,
        rows: impl Iterator<Item = Option<impl Iterator<Item = u32>>> + Clone,
    ) -> Result<Self> {
        let stride = stride(labels);
        let sparse_start = (labels + rows.clone().filter(Option::is_none).count()) * stride;
        let (mut places, mut outcomes, mut next_dense) = (Vec::new(), Vec::new(), labels * stride);
        for row in rows {
            let start = outcomes.len();
            places.extend(match row {
                Some(row) => {
                    outcomes.extend(row);
                    [(sparse_start + start) as u32, (outcomes.len() - start) as u32]
                }
                None => {
                    next_dense += stride;
                    [(next_dense - stride) as u32, DENSE]
                }
            });
        }
        let size = sparse_start + outcomes.len();
        ensure!(
            size < DENSE as usize,
            "{size} features are over the limit of {DENSE}; raise min_freq"
        );
        Ok(Self { labels, stride, rows: places.into(), outcomes: outcomes.into(), size })
    }

    pub fn attributes(&self) -> usize {
        self.rows.len() / 2
    }

    /// An unknown attribute's is that of an empty row.
    #[inline]
    pub fn place(&self, attribute: u32) -> Place {
        *self.rows.as_chunks().0.get(attribute as usize).unwrap_or(&[0, 0])
    }

    /// A function from a place to its row, with no branch that is hard to predict.
    #[inline]
    pub fn row_finder<'a>(&'a self) -> impl Fn(Place) -> Row<'a> + Copy {
        let outcomes = &*self.outcomes;
        let sparse_start = self.size - outcomes.len();
        move |[start, len]| {
            let (first, is_dense) = ((start as usize).saturating_sub(sparse_start), len == DENSE);
            let len = select_unpredictable(is_dense, 0, len as usize);
            Row { start, is_dense, outcomes: outcomes.get(first..first + len).unwrap_or_default() }
        }
    }

    /// The rows of many attributes, with their cache misses overlapped.
    pub fn rows_of(&self, attributes: &[u32]) -> Vec<Row<'_>> {
        let (row_of, places) = (self.row_finder(), self.rows.as_chunks::<2>().0);
        let mut rows = Vec::with_capacity(attributes.len());
        for batch in attributes.chunks(128) {
            for &attribute in batch {
                prefetch(places.as_ptr().wrapping_add(places.len().min(attribute as usize)));
            }
            rows.extend(batch.iter().map(|&attribute| {
                let row = row_of(self.place(attribute));
                prefetch(row.outcomes.as_ptr());
                row
            }));
        }
        rows
    }

    /// Each of an attribute's outcomes, with its slot.
    pub fn slots(&self, attribute: u32) -> impl Iterator<Item = (u32, usize)> + Clone {
        let Row { start, is_dense, outcomes } = self.row_finder()(self.place(attribute));
        let dense = 0..if is_dense { self.labels as u32 } else { 0 };
        dense.chain(outcomes.iter().copied()).zip(start as usize..)
    }

    pub fn slot(&self, attribute: u32, outcome: u32) -> Option<usize> {
        let Row { start, is_dense, outcomes } = self.row_finder()(self.place(attribute));
        let index =
            if is_dense { outcome as usize } else { outcomes.binary_search(&outcome).ok()? };
        Some(start as usize + index)
    }

    pub fn transitions(&self) -> Range<usize> {
        0..self.labels * self.stride
    }

    /// The previous label, if the outcome is a pair, and the label.
    pub fn labels_of(&self, outcome: u32) -> (Option<u32>, u32) {
        ((outcome / self.stride as u32).checked_sub(1), outcome % self.stride as u32)
    }

    pub fn write<'a>(&'a self, writer: &mut ModelWriter<'a>) {
        writer.array("rows", &[self.attributes(), 2], &self.rows);
        writer.vector("outcomes", &self.outcomes);
    }

    pub fn read(file: &ModelFile, labels: usize, size: usize) -> Result<Self> {
        check_labels(labels)?;
        let (rows, outcomes) = (file.array("rows")?, file.array("outcomes")?);
        let layout = Self { labels, stride: stride(labels), rows, outcomes, size };
        let sparse_start = size.saturating_sub(layout.outcomes.len());
        let fits = |&[start, len]: &[u32; 2]| match (start as usize, len) {
            (start, DENSE) => start + layout.stride <= sparse_start,
            (start, len) => start >= sparse_start && start + len as usize <= size,
        };
        let is_outcome = |&outcome: &u32| {
            let (from, to) = layout.labels_of(outcome);
            from.unwrap_or(0).max(to) < labels as u32
        };
        ensure!(
            layout.transitions().end <= sparse_start
                && layout.rows.as_chunks().0.iter().all(fits)
                && layout.outcomes.iter().all(is_outcome),
            "the file is damaged: its features do not fit its weights"
        );
        Ok(layout)
    }
}
