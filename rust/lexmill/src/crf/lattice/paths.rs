//! Single paths: the best, the n best, and random ones.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use rand::{Rng, RngExt};

use super::{Buffers, Lattice};
use crate::runtime::simd::{load, maximum, offset_max, store, vectors};

/// The first place where `a + b` is largest. With no finite sum, it may be any number.
#[inline(always)]
fn best_of_sum<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> usize {
    let b = &b[..a.len()];
    let mut largest = S::f32s::splat(simd, f32::NEG_INFINITY);
    for at in vectors::<S>(a.len()) {
        largest = largest.max(load(simd, a, at) + load(simd, b, at));
    }
    let (largest, none) = (largest.reduce_max(), S::u32s::splat(simd, u32::MAX));
    let (mut places, mut best) = (S::u32s::from_fn(simd, |lane| lane as u32), none);
    for at in vectors::<S>(a.len()) {
        let is_largest = (load(simd, a, at) + load(simd, b, at)).simd_eq(largest);
        best = best.min(is_largest.select(places, none));
        places += S::f32s::LEN as u32;
    }
    best.reduce_min() as usize
}

/// A path that follows its parent after `step`, has `label` there, and is the best before it.
struct Detour {
    /// How far its score is below the best path's.
    loss: f64,
    parent: usize,
    step: usize,
    label: u32,
}

impl Lattice<'_> {
    /// Viterbi: δₜ(j) = stateₜ(j) + maxᵢ (δₜ₋₁(i) + transition(i, j)). Appends the best path, and
    /// returns its score, which is -∞ if there is none.
    #[simd]
    pub fn best_path<S: Simd>(&mut self, simd: S, path: &mut Vec<u32>) -> f64 {
        let Self { transitions, len, labels, stride, .. } = *self;
        let Buffers { states, potentials, survivors, row, .. } = self.buffers;
        let (delta, row) = (potentials.scratch(len * stride), row.scratch(stride));
        let (at, blank) =
            (|step: usize| step * stride..(step + 1) * stride, transitions.blank_row());
        row.copy_from_slice(blank);
        let mut score = 0.0;
        for step in 0..len {
            let (states, delta) = (&states[at(step)], &mut delta[at(step)]);
            for lane in vectors::<S>(stride) {
                store::<S>(load(simd, row, lane) + load(simd, states, lane), delta, lane);
            }
            // Keeping the largest δ at zero keeps a long sequence precise.
            let largest = maximum(simd, delta);
            score += f64::from(largest);
            for lane in vectors::<S>(stride) {
                store::<S>(load(simd, delta, lane) - largest.max(f32::MIN), delta, lane);
            }
            let matrix = &transitions.scores()[transitions.before(step + 1)];
            let term = |from: usize| (delta[from], &matrix[from * stride..]);
            if transitions.slack.is_empty() {
                offset_max(simd, row, (0..labels).map(term));
                continue;
            }
            // A label that trails the leader by more than it can gain in one step is out.
            let slack = &transitions.slack[at(best_of_sum(simd, delta, blank).min(labels - 1))];
            survivors.clear();
            for first in (0..stride).step_by(u64::BITS as usize) {
                let mut alive = 0;
                for lane in vectors::<S>((stride - first).min(u64::BITS as usize)) {
                    let hope = load(simd, delta, first + lane) + load(simd, slack, first + lane);
                    alive |= hope.simd_ge(0.0).to_bitmask() << lane;
                }
                while alive != 0 {
                    survivors.push(first as u32 + alive.trailing_zeros());
                    alive &= alive - 1;
                }
            }
            offset_max(simd, row, survivors.iter().map(|&from| term(from as usize)));
        }
        let start = path.len();
        path.resize(start + len, 0);
        self.complete(simd, &mut path[start..], len);
        score
    }

    /// The scores that each label at `step` adds on its way into the rest of `path`.
    #[inline(always)]
    fn onward(&self, path: &[u32], step: usize) -> &[f32] {
        let transitions = self.transitions;
        path.get(step + 1).map_or(transitions.blank_row(), |&next| {
            &transitions.incoming[transitions.before(step + 1)][next as usize * self.stride..]
        })
    }

    #[inline(always)]
    fn delta(&self, step: usize) -> &[f32] {
        &self.buffers.potentials[step * self.stride..][..self.stride]
    }

    /// Fills the steps before `end` with the best way into the rest of the path. Finding each label
    /// again costs less than keeping a back-pointer for every one.
    #[inline(always)]
    fn complete<S: Simd>(&self, simd: S, path: &mut [u32], end: usize) {
        for step in (0..end).rev() {
            let best = best_of_sum(simd, self.delta(step), self.onward(path, step));
            path[step] = best.min(self.labels - 1) as u32;
        }
    }

    /// Up to `count` paths and their scores, the best first, by Lawler's (1972) partitioning.
    #[simd]
    pub fn best_paths<S: Simd>(&mut self, simd: S, count: usize) -> Vec<(Vec<u32>, f64)> {
        let mut path = Vec::new();
        let best = self.best_path(simd, &mut path);
        let (mut found, mut detours) = (Vec::<(Vec<u32>, f64)>::new(), Vec::<Detour>::new());
        let (mut loss, mut free_steps) = (0.0, self.len);
        while best > f64::NEG_INFINITY && found.len() < count {
            let wanted = count - found.len() - 1;
            let mut bound = detours.first().filter(|_| detours.len() == wanted);
            let bound = bound.take().map_or(f64::INFINITY, |worst| worst.loss);
            for step in 0..if wanted > 0 { free_steps } else { 0 } {
                let (delta, onward) = (self.delta(step), self.onward(&path, step));
                let value = |label: u32| f64::from(delta[label as usize] + onward[label as usize]);
                for label in (0..self.labels as u32).filter(|&label| label != path[step]) {
                    let loss = loss + (value(path[step]) - value(label));
                    if loss < bound {
                        detours.push(Detour { loss, parent: found.len(), step, label });
                    }
                }
            }
            found.push((path, best - loss));
            if detours.len() > wanted {
                detours.select_nth_unstable_by(wanted, |a, b| a.loss.total_cmp(&b.loss));
                detours.truncate(wanted);
            }
            detours.sort_by(|a, b| b.loss.total_cmp(&a.loss));
            let Some(detour) = detours.pop() else { break };
            path = found[detour.parent].0.clone();
            path[detour.step] = detour.label;
            self.complete(simd, &mut path, detour.step);
            (loss, free_steps) = (detour.loss, detour.step);
        }
        found
    }

    /// Draws a path from its distribution, backwards, after [`Self::sum_paths`].
    pub fn sample(&self, rng: &mut impl Rng, path: &mut [u32]) {
        let mut weights = Vec::new();
        for step in (0..self.len).rev() {
            self.conditional(step, path.get(step + 1).copied(), &mut weights);
            let mut rest = rng.random::<f64>() * weights.iter().sum::<f64>();
            for (label, &weight) in (0..).zip(&weights).filter(|(_, weight)| **weight > 0.0) {
                path[step] = label;
                rest -= weight;
                if rest < 0.0 {
                    break;
                }
            }
        }
    }
}
