//! The lattice of one sequence: a score for each step and label, and one for each transition.
//!
//! Rows are padded with -∞ to whole vectors, and a score of -∞ excludes the paths through it.

mod log_space;
mod paths;
mod sums;
mod transitions;

pub use transitions::Transitions;

use crate::runtime::Ragged;
use crate::runtime::memory::Aligned;
use crate::runtime::simd::MAX_LANES;
use log_space::LogSpace;

pub fn stride(labels: usize) -> usize {
    labels.next_multiple_of(MAX_LANES)
}

/// Memory that one thread's lattices reuse.
#[derive(Default)]
pub struct Buffers {
    states: Aligned<f32>,
    potentials: Aligned<f32>,
    forward: Aligned<f32>,
    backward: Aligned<f32>,
    marginals: Aligned<f32>,
    totals: Vec<f32>,
    survivors: Vec<u32>,
    row: Aligned<f32>,
}

pub struct Lattice<'a> {
    transitions: &'a Transitions,
    buffers: &'a mut Buffers,
    len: usize,
    labels: usize,
    stride: usize,
    /// Set if the sums were out of the reach of `f32`.
    exact: Option<LogSpace>,
}

/// Weighted counts of labels and of transitions: the gradient with respect to a lattice's scores.
#[derive(Default)]
pub struct Counts {
    states: Aligned<f32>,
    pairs: Aligned<f32>,
    /// Of the states, the pairs, and one matrix of pairs.
    lens: [usize; 3],
}

impl Counts {
    /// Zeros, in the shape of the lattice's scores.
    #[inline]
    pub fn reset(&mut self, lattice: &Lattice) {
        let pairs = lattice.transitions.scores().len();
        self.lens = [lattice.len * lattice.stride, pairs, lattice.labels * lattice.stride];
        self.states.scratch(self.lens[0]).fill(0.0);
        self.pairs.scratch(self.lens[1]).fill(0.0);
    }

    /// How many it has room for.
    pub fn cells(&self) -> usize {
        self.states.len() + self.pairs.len()
    }

    #[inline]
    pub fn states(&self) -> &[f32] {
        &self.states[..self.lens[0]]
    }

    #[inline]
    pub fn pairs(&self) -> &[f32] {
        &self.pairs[..self.lens[1]]
    }

    #[inline]
    pub fn matrices(&self) -> impl Iterator<Item = &[f32]> {
        self.pairs().chunks_exact(self.lens[2])
    }
}

impl<'a> Lattice<'a> {
    /// A lattice whose state scores are yet to be written.
    #[inline]
    pub fn new(transitions: &'a Transitions, buffers: &'a mut Buffers, len: usize) -> Self {
        let (labels, stride) = (transitions.labels(), stride(transitions.labels()));
        buffers.states.scratch(len * stride);
        Self { transitions, buffers, len, labels, stride, exact: None }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Each row must end as [`Transitions::blank_row`] does.
    #[inline]
    pub fn states_mut(&mut self) -> &mut [f32] {
        &mut self.buffers.states[..self.len * self.stride]
    }

    #[inline]
    fn state(&self, step: usize, label: usize) -> f32 {
        self.buffers.states[step * self.stride + label]
    }

    /// Adds to the scores of the first step and of the last.
    pub fn add_ends(&mut self, start: &[f32], end: &[f32]) {
        let last = self.len.saturating_sub(1) * self.stride;
        for (at, scores) in [(0, start), (last, end)] {
            self.states_mut()[at..].iter_mut().zip(scores).for_each(|(state, add)| *state += add);
        }
    }

    /// Excludes, at each step, the labels that its row of `allowed` lacks, unless that is empty.
    pub fn restrict(&mut self, allowed: &Ragged<u32>, first_row: usize) {
        let stride = self.stride;
        for (row, states) in (first_row..).zip(self.states_mut().chunks_mut(stride)) {
            for (label, state) in (0..).zip(states).filter(|_| !allowed[row].is_empty()) {
                *state = if allowed[row].contains(&label) { *state } else { f32::NEG_INFINITY };
            }
        }
    }

    #[inline]
    pub fn path_score(&self, path: &[u32]) -> f64 {
        let states = path.iter().enumerate().map(|(step, &label)| self.state(step, label as usize));
        let scores = self.transitions.scores();
        states.chain(self.pair_cells(path).map(|cell| scores[cell])).map(f64::from).sum()
    }

    #[inline]
    pub fn add_path(&self, path: &[u32], weight: f32, counts: &mut Counts) {
        for (step, &label) in path.iter().enumerate() {
            counts.states[step * self.stride + label as usize] += weight;
        }
        self.pair_cells(path).for_each(|cell| counts.pairs[cell] += weight);
    }

    #[inline]
    fn pair_cells(&self, path: &[u32]) -> impl Iterator<Item = usize> {
        (1..).zip(path.windows(2)).map(|(step, pair)| {
            self.transitions.before(step).start + pair[0] as usize * self.stride + pair[1] as usize
        })
    }
}

#[cfg(test)]
mod tests;
