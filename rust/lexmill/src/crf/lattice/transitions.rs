//! Transition scores, in the forms that the lattice reads.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::stride;
use super::sums::exponentiate;
use crate::runtime::memory::Aligned;
use crate::runtime::simd::{MAX_LANES, dispatch, load, vectors};

/// One matrix `[from][to]` for all steps, or one for each.
#[derive(Default)]
pub struct Transitions {
    labels: usize,
    size: usize,
    count: usize,
    blank_row: Aligned<f32>,
    scores: Aligned<f32>,
    /// `[to][from]`
    pub(super) incoming: Aligned<f32>,
    /// exp(`scores` − shift), and the same of `incoming`.
    pub(super) forward: Aligned<f32>,
    pub(super) backward: Aligned<f32>,
    pub(super) shifts: Vec<f32>,
    /// `[a][b]` is the most that label b can gain on label a in one transition. May be empty.
    pub(super) slack: Aligned<f32>,
}

impl Transitions {
    /// Sets one matrix for all steps, from `labels` rows that start `from_stride` apart.
    #[inline]
    pub fn set(&mut self, labels: usize, scores: &[f32], from_stride: usize, scale: f32) {
        let stride = stride(labels);
        self.resize(labels, 1);
        let rows = self.scores.chunks_mut(stride).zip(scores.chunks(from_stride));
        for (row, from) in rows.take(labels) {
            row[..labels].iter_mut().zip(from).for_each(|(score, from)| *score = scale * from);
            row[labels..].fill(f32::NEG_INFINITY);
        }
        dispatch!(simd => self.derive(simd));
    }

    /// Sets a matrix for each of `steps` steps: that of `shared`, as `change` alters it.
    pub fn set_by_step(&mut self, shared: &Self, steps: usize, change: impl FnOnce(&mut [f32])) {
        self.resize(shared.labels, steps);
        let scores = &mut self.scores[..steps * self.size];
        scores.chunks_mut(self.size).for_each(|matrix| matrix.copy_from_slice(shared.scores()));
        change(scores);
        dispatch!(simd => self.derive(simd));
    }

    fn resize(&mut self, labels: usize, count: usize) {
        let stride = stride(labels);
        (self.labels, self.size, self.count) = (labels, labels * stride, count);
        let blank_row = self.blank_row.scratch(stride);
        blank_row[..labels].fill(0.0);
        blank_row[labels..].fill(f32::NEG_INFINITY);
        for values in [&mut self.scores, &mut self.incoming, &mut self.forward, &mut self.backward]
        {
            values.scratch(count * self.size);
        }
        self.slack = Aligned::default();
    }

    #[simd]
    fn derive<S: Simd>(&mut self, simd: S) {
        let (labels, stride) = (self.labels, stride(self.labels));
        self.shifts.clear();
        for matrix in (0..self.count).map(|index| index * self.size..(index + 1) * self.size) {
            let (scores, incoming) =
                (&self.scores[matrix.clone()], &mut self.incoming[matrix.clone()]);
            for (to, row) in incoming.chunks_exact_mut(stride).enumerate() {
                for (from, score) in row[..labels].iter_mut().enumerate() {
                    *score = scores[from * stride + to];
                }
                row[labels..].fill(f32::NEG_INFINITY);
            }
            exponentiate(simd, incoming, &mut self.backward[matrix.clone()]);
            self.shifts.push(exponentiate(simd, scores, &mut self.forward[matrix]));
        }
    }

    /// Lets Viterbi pass over labels that cannot win. It takes labels³ steps, so it is for a matrix
    /// that will be used a good deal.
    pub fn enable_pruning(&mut self) {
        if self.labels > 2 * MAX_LANES && self.count == 1 {
            dispatch!(simd => self.find_slack(simd));
        }
    }

    #[simd]
    fn find_slack<S: Simd>(&mut self, simd: S) {
        let (stride, mut slack) = (stride(self.labels), Aligned::zeroed(self.size));
        let rows = || self.scores().chunks_exact(stride);
        for (leader, slack) in rows().zip(slack.chunks_exact_mut(stride)) {
            for (rival, slack) in rows().zip(slack) {
                let mut most = S::f32s::splat(simd, f32::MIN);
                for at in vectors::<S>(stride) {
                    // Where both are -∞ the gain is NaN, which fails the comparison.
                    let gain = load(simd, rival, at) - load(simd, leader, at);
                    most = gain.simd_gt(most).select(gain, most);
                }
                *slack = most.reduce_max().min(f32::MAX);
            }
        }
        self.slack = slack;
    }

    pub fn labels(&self) -> usize {
        self.labels
    }

    /// Zeros, padded with -∞.
    #[inline]
    pub fn blank_row(&self) -> &[f32] {
        &self.blank_row[..stride(self.labels)]
    }

    #[inline]
    pub fn scores(&self) -> &[f32] {
        &self.scores[..self.count * self.size]
    }

    #[inline]
    pub(super) fn is_shared(&self) -> bool {
        self.count == 1
    }

    #[inline]
    pub(super) fn index(&self, step: usize) -> usize {
        step.min(self.count - 1)
    }

    /// Where the matrix that leads into a step lies.
    #[inline]
    pub(super) fn before(&self, step: usize) -> Range<usize> {
        self.index(step) * self.size..(self.index(step) + 1) * self.size
    }
}
