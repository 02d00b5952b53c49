//! Sentences compiled against a layout: the linear map from weights to scores, and its transpose.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::input::Observations;
use super::lattice::{Buffers, Counts, Lattice, Transitions};
use super::layout::Layout;
use crate::runtime::memory::prefetch;
use crate::runtime::simd::{MAX_LANES, load, store, vectors, weighted_sum};
use crate::runtime::{Ragged, Result, ensure};

/// The most scores in one lattice: 4 GiB of them.
const MAX_CELLS: usize = 1 << 30;

/// `scores[cell] += value · weights[slot]`
#[derive(Clone, Copy, Default)]
struct Entry {
    slot: u32,
    cell: u32,
    value: f32,
}

/// Sparse rows are spelt out entry by entry, so that applying them is one loop with no branches.
pub struct Features {
    stride: usize,
    /// For each token, the first slot and the value of each dense row.
    dense: Ragged<(u32, f32)>,
    /// For each sentence.
    states: Ragged<Entry>,
    edges: Ragged<Entry>,
    offsets: Vec<usize>,
}

/// One thread's memory for scoring sentences.
#[derive(Default)]
pub struct Workspace {
    buffers: Buffers,
    by_step: Transitions,
}

/// Weights that are `scale` times `values`, with the transitions among them made ready.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    pub values: &'a [f32],
    pub scale: f32,
    pub transitions: &'a Transitions,
}

impl Features {
    /// `attributes` gives the layout's attribute for each name, or one that it lacks.
    pub fn new(observations: &Observations, attributes: &[u32], layout: &Layout) -> Result<Self> {
        let (stride, rows) = (layout.stride, layout.rows_of(attributes));
        let (mut dense, mut states, mut edges) = <(Ragged<_>, Ragged<_>, Ragged<_>)>::default();
        dense.offsets.reserve(observations.tokens.len());
        dense.values.reserve(observations.tokens.values.len());
        states.values.reserve(observations.tokens.values.len());
        let (mut own_dense, mut own_sparse) = (Vec::new(), Vec::new());
        for ends in observations.offsets.windows(2) {
            for (step, token) in (ends[0]..ends[1]).enumerate() {
                // Which kind of row comes next cannot be predicted, so each is written to both lists.
                let named = &observations.tokens[token];
                own_dense.resize(own_dense.len().max(named.len()), (0, 0.0));
                own_sparse.resize(own_dense.len(), (0, 0.0));
                let (mut dense_count, mut sparse_count) = (0, 0);
                for &(name, value) in named {
                    let row = &rows[name as usize];
                    (own_dense[dense_count], own_sparse[sparse_count]) =
                        ((row.start, value), (name, value));
                    dense_count += usize::from(row.is_dense & (value != 0.0));
                    sparse_count += usize::from(!row.outcomes.is_empty() & (value != 0.0));
                }
                dense.values.extend_from_slice(&own_dense[..dense_count]);
                dense.end_row();
                for &(name, value) in &own_sparse[..sparse_count] {
                    let row = &rows[name as usize];
                    for (slot, &outcome) in (row.start..).zip(row.outcomes) {
                        let entry = |cell: usize| Entry { slot, cell: cell as u32, value };
                        match (outcome as usize).checked_sub(stride) {
                            None => states.values.push(entry(step * stride + outcome as usize)),
                            Some(pair) => {
                                edges.values.push(entry(step * layout.labels * stride + pair))
                            }
                        }
                    }
                }
            }
            states.end_row();
            edges.end_row();
            let rows_per_step = if edges[edges.len() - 1].is_empty() { 1 } else { layout.labels };
            let (len, most) = (ends[1] - ends[0], MAX_CELLS / (rows_per_step * stride));
            ensure!(len <= most, "a sentence of {len} tokens is over this model's limit of {most}");
        }
        Ok(Self { stride, dense, states, edges, offsets: observations.offsets.clone() })
    }

    pub fn shrink_to_fit(&mut self) {
        self.dense.values.shrink_to_fit();
        self.states.values.shrink_to_fit();
        self.edges.values.shrink_to_fit();
    }

    /// Makes a sentence of every `part_len(len)` tokens in each sentence of `len` tokens. Returns
    /// where each one's parts start within it.
    pub fn divide(&mut self, labels: usize, part_len: impl Fn(usize) -> usize) -> Ragged<usize> {
        let (mut starts, mut offsets, mut firsts) = (Ragged::default(), Vec::new(), Vec::new());
        for &[start, end] in self.offsets.array_windows() {
            let own = (0..(end - start).max(1)).step_by(part_len(end - start));
            firsts.push((offsets.len(), part_len(end - start)));
            offsets.extend(own.clone().map(|within| start + within));
            starts.push_row(own);
        }
        if offsets.len() == firsts.len() {
            return starts;
        }
        for (entries, rows_per_step) in [(&mut self.states, 1), (&mut self.edges, labels)] {
            let moved = entries.rows().zip(&firsts).flat_map(|(own, &(first, len))| {
                let cells = (len * rows_per_step * self.stride) as u64;
                own.iter().map(move |&entry| {
                    let (part, cell) =
                        (u64::from(entry.cell) / cells, u64::from(entry.cell) % cells);
                    (first + part as usize, Entry { cell: cell as u32, ..entry })
                })
            });
            *entries = Ragged::grouped(offsets.len(), moved);
        }
        offsets.extend(self.offsets.last());
        self.offsets = offsets;
        starts
    }

    pub fn sentences(&self) -> usize {
        self.states.len()
    }

    #[inline]
    pub fn tokens(&self, sentence: usize) -> Range<usize> {
        self.offsets[sentence]..self.offsets[sentence + 1]
    }

    /// Starts loading the slots of `values` that a sentence uses, and the next sentence's entries.
    #[inline(always)]
    pub fn prefetch(&self, sentence: usize, values: &[f32]) {
        let tokens = self.tokens(sentence);
        let dense =
            &self.dense.values[self.dense.offsets[tokens.start]..self.dense.offsets[tokens.end]];
        let sparse = &self.states[sentence];
        for line in (0..self.stride.min(2 * MAX_LANES)).step_by(MAX_LANES) {
            dense
                .iter()
                .for_each(|row| prefetch(values.as_ptr().wrapping_add(row.0 as usize + line)));
        }
        sparse.iter().for_each(|entry| prefetch(values.as_ptr().wrapping_add(entry.slot as usize)));
        dense
            .iter()
            .step_by(8)
            .for_each(|row| prefetch(std::ptr::from_ref(row).wrapping_add(dense.len())));
        sparse
            .iter()
            .step_by(5)
            .for_each(|entry| prefetch(std::ptr::from_ref(entry).wrapping_add(sparse.len())));
    }

    #[simd]
    pub fn score<'a, S: Simd>(
        &self,
        simd: S,
        sentence: usize,
        Weights { values, scale, mut transitions }: Weights<'a>,
        Workspace { buffers, by_step }: &'a mut Workspace,
    ) -> Lattice<'a> {
        let add_entries = |entries: &[Entry], scores: &mut [f32]| {
            for &Entry { slot, cell, value } in entries {
                scores[cell as usize] += scale * value * values[slot as usize];
            }
        };
        let (tokens, edges) = (self.tokens(sentence), &self.edges[sentence]);
        if !edges.is_empty() {
            by_step.set_by_step(transitions, tokens.len(), |scores| add_entries(edges, scores));
            transitions = by_step;
        }
        let mut lattice = Lattice::new(transitions, buffers, tokens.len());
        let (states, blank) = (lattice.states_mut(), transitions.blank_row());
        for (token, scores) in tokens.zip(states.chunks_exact_mut(self.stride)) {
            let rows = self.dense[token].iter();
            weighted_sum(
                simd,
                scores,
                rows.map(|&(slot, value)| (value, &values[slot as usize..])),
            );
            for at in vectors::<S>(self.stride) {
                store::<S>(
                    load(simd, scores, at).mul_add(scale, load(simd, blank, at)),
                    scores,
                    at,
                );
            }
        }
        add_entries(&self.states[sentence], states);
        lattice
    }

    /// Adds `scale` times the counts to the slots of `target` that they came from, each times its
    /// entry in `mask`, if there is one.
    #[inline(always)]
    pub fn add_counts<S: Simd>(
        &self,
        simd: S,
        sentence: usize,
        counts: &Counts,
        scale: f32,
        mask: Option<&[f32]>,
        target: &mut [f32],
    ) {
        for (token, counts) in self.tokens(sentence).zip(counts.states().chunks_exact(self.stride))
        {
            add_to_rows(simd, counts, &self.dense[token], scale, mask, target);
        }
        for (entries, counts) in [(&self.states, counts.states()), (&self.edges, counts.pairs())] {
            for &Entry { slot, cell, value } in &entries[sentence] {
                target[slot as usize] += scale * value * counts[cell as usize];
            }
        }
        for matrix in counts.matrices() {
            add_to_rows(simd, matrix, &[(0, 1.0)], scale, mask, target);
        }
    }
}

/// Adds `scale` · value · `counts` at each of the slots, a few vectors at a time from registers.
#[inline(always)]
fn add_to_rows<S: Simd>(
    simd: S,
    counts: &[f32],
    rows: &[(u32, f32)],
    scale: f32,
    mask: Option<&[f32]>,
    target: &mut [f32],
) {
    let mut at = 0;
    while at < counts.len() {
        at += match (counts.len() - at) / S::f32s::LEN {
            1 => add_columns::<S, 1>(simd, counts, at, rows, scale, mask, target),
            2 => add_columns::<S, 2>(simd, counts, at, rows, scale, mask, target),
            3 => add_columns::<S, 3>(simd, counts, at, rows, scale, mask, target),
            _ => add_columns::<S, 4>(simd, counts, at, rows, scale, mask, target),
        };
    }
}

#[inline(always)]
fn add_columns<S: Simd, const N: usize>(
    simd: S,
    counts: &[f32],
    at: usize,
    rows: &[(u32, f32)],
    scale: f32,
    mask: Option<&[f32]>,
    target: &mut [f32],
) -> usize {
    let (lanes, mut scaled) = (S::f32s::LEN, [S::f32s::splat(simd, 0.0); N]);
    for (index, vector) in scaled.iter_mut().enumerate() {
        *vector = load(simd, counts, at + index * lanes) * scale;
    }
    for &(slot, value) in rows {
        let start = slot as usize + at;
        let target = &mut target[start..start + N * lanes];
        for (index, &vector) in scaled.iter().enumerate() {
            let vector = match mask {
                Some(mask) => vector * load(simd, mask, start + index * lanes),
                None => vector,
            };
            store::<S>(
                vector.mul_add(value, load(simd, target, index * lanes)),
                target,
                index * lanes,
            );
        }
    }
    N * lanes
}
