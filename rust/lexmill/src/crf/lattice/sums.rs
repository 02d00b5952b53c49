//! Sums over all paths: the forward-backward algorithm with scaled probabilities (Rabiner, 1989).
//!
//! With ψₜ = exp(statesₜ − their maximum) and M = exp(transitions − their maximum):
//!
//! - αₜ = ψₜ ⊙ (αₜ₋₁ M) / cₜ, where cₜ makes it sum to 1, so that log Z = Σ log cₜ + the maxima;
//! - βₜ = M γₜ₊₁, and γₜ is ψₜ ⊙ βₜ scaled to sum to 1;
//! - P(yₜ) = αₜ ⊙ βₜ / nₜ, and P(yₜ₋₁ = i, yₜ = j) = αₜ₋₁ᵢ Mᵢⱼ γₜⱼ / nₜ₋₁.
//!
//! No factor exceeds 1. So one that was raised to e^`FLOOR`, or that underflowed, carries a
//! probability of at most e^`FLOOR` / (cₜ nₜ). If that is not negligible, log space takes over.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::{Buffers, Counts, Lattice, LogSpace};
use crate::runtime::simd::{exp, load, maximum, store, vectors, weighted_sum};

const FLOOR: f32 = -50.0;
/// Cells of a matrix, two of which fit in a first-level cache.
const MAX_INTERLEAVED: usize = 4096;
/// About e⁻³⁴, which leaves an error of e⁻¹⁶.
const LEAST_MASS: f32 = 2e-15;

/// Writes exp(scores − their maximum), with 0 for -∞, and returns the maximum.
#[inline(always)]
pub(super) fn exponentiate<S: Simd>(simd: S, scores: &[f32], out: &mut [f32]) -> f32 {
    let (largest, zero) = (maximum(simd, scores).max(f32::MIN), S::f32s::splat(simd, 0.0));
    for at in vectors::<S>(scores.len()) {
        let score = load(simd, scores, at);
        let power = exp(simd, (score - largest).max(FLOOR));
        store::<S>(score.simd_eq(f32::NEG_INFINITY).select(zero, power), out, at);
    }
    largest
}

/// Writes a ⊙ b, scaled to sum to 1, and returns the sum before scaling.
#[inline(always)]
fn normalized_product<S: Simd>(simd: S, a: &[f32], b: &[f32], out: &mut [f32]) -> f32 {
    let (a, b) = (&a[..out.len()], &b[..out.len()]);
    let mut total = S::f32s::splat(simd, 0.0);
    for at in vectors::<S>(out.len()) {
        total = load(simd, a, at).mul_add(load(simd, b, at), total);
    }
    let total = total.reduce_sum();
    let scale = 1.0 / total;
    for at in vectors::<S>(out.len()) {
        store::<S>(load(simd, a, at) * load(simd, b, at) * scale, out, at);
    }
    total
}

/// `out` = `vector` × `matrix`, whose rows are as long as `out`.
#[inline(always)]
fn multiply<S: Simd>(simd: S, vector: &[f32], matrix: &[f32], out: &mut [f32]) {
    let mut rest = matrix;
    let stride = out.len();
    let rows = vector.iter().map(move |&weight| {
        let row;
        (row, rest) = rest.split_at(stride);
        (weight, row)
    });
    weighted_sum(simd, out, rows);
}

impl Lattice<'_> {
    /// Returns log Z, which is -∞ if there is no path, and readies the marginals.
    #[inline(always)]
    pub fn sum_paths<S: Simd>(&mut self, simd: S) -> f64 {
        self.exact = None;
        if self.len == 0 {
            return 0.0;
        }
        self.sum_scaled(simd).unwrap_or_else(|| {
            let exact = LogSpace::new(self);
            exact.write_marginals(&mut self.buffers.marginals);
            self.exact.insert(exact).log_z
        })
    }

    #[simd]
    fn sum_scaled<S: Simd>(&mut self, simd: S) -> Option<f64> {
        let Self { transitions, len, labels, stride, .. } = *self;
        let Buffers { states, potentials, forward, backward, marginals, totals, row, .. } =
            self.buffers;
        let [psi, alpha, gamma, beta] =
            [potentials, forward, backward, marginals].map(|values| values.scratch(len * stride));
        let (row, at) = (row.scratch(stride), |step: usize| step * stride..(step + 1) * stride);
        let mut log_z = 0.0;
        for step in 0..len {
            let shift = if step > 0 { transitions.shifts[transitions.index(step)] } else { 0.0 };
            let largest = exponentiate(simd, &states[at(step)], &mut psi[at(step)]);
            log_z += f64::from(largest) + f64::from(shift);
        }

        totals.clear();
        row.fill(1.0);
        beta[at(len - 1)].fill(1.0);
        // The two passes are independent, so taking them in turn hides the latency of each. Large
        // matrices would push each other out of the cache, so then one pass lags by all its length.
        let lag = if labels * stride > MAX_INTERLEAVED { len } else { 0 };
        for step in 0..len + lag {
            if step < len {
                if step > 0 {
                    multiply(
                        simd,
                        &alpha[at(step - 1)][..labels],
                        &transitions.forward[transitions.before(step)],
                        row,
                    );
                }
                totals.push(normalized_product(simd, &psi[at(step)], row, &mut alpha[at(step)]));
            }
            if step >= lag {
                let back = len + lag - 1 - step;
                if step > lag {
                    multiply(
                        simd,
                        &gamma[at(back + 1)][..labels],
                        &transitions.backward[transitions.before(back + 1)],
                        &mut beta[at(back)],
                    );
                }
                normalized_product(simd, &psi[at(back)], &beta[at(back)], &mut gamma[at(back)]);
            }
        }
        // β gives way to the marginals, and cₜ to 1 / nₜ.
        let (mut product, mut is_sound) = (1.0, true);
        for (step, total) in totals.iter_mut().enumerate() {
            let mass = normalized_product(simd, &alpha[at(step)], &beta[at(step)], row);
            vectors::<S>(stride)
                .for_each(|lane| store::<S>(load(simd, row, lane), &mut beta[at(step)], lane));
            is_sound &= *total * mass >= LEAST_MASS;
            product *= f64::from(std::mem::replace(total, 1.0 / mass));
            if !(1e-200..1e200).contains(&product) {
                log_z += std::mem::replace(&mut product, 1.0).ln();
            }
        }
        is_sound.then(|| log_z + product.ln())
    }

    /// P(yₜ = label) for each label, after [`Self::sum_paths`].
    #[inline]
    pub fn marginals(&self, step: usize) -> &[f32] {
        &self.buffers.marginals[step * self.stride..][..self.labels]
    }

    /// Adds `weight` times the expected counts, after [`Self::sum_paths`].
    #[simd]
    pub fn add_expectations<S: Simd>(&mut self, simd: S, weight: f32, counts: &mut Counts) {
        let Self { transitions, len, labels, stride, .. } = *self;
        let (marginals, states) =
            (&self.buffers.marginals[..len * stride], &mut counts.states[..len * stride]);
        for at in vectors::<S>(len * stride) {
            let sum = load(simd, marginals, at).mul_add(weight, load(simd, states, at));
            store::<S>(sum, states, at);
        }
        if let Some(exact) = &self.exact {
            return exact.add_pairs(self, weight, &mut counts.pairs);
        }
        let Buffers { forward, backward, potentials, totals, row, .. } = self.buffers;
        let (alpha, gamma, row) = (&forward[..], &mut potentials[..], row.scratch(stride));
        for (step, total) in (1..len).zip(&*totals) {
            for at in vectors::<S>(stride).map(|at| step * stride + at) {
                store::<S>(load(simd, backward, at) * (weight * total), gamma, at);
            }
        }
        // The steps that share a matrix are summed before it is multiplied in.
        let together = if transitions.is_shared() { len.max(1) } else { 1 };
        for first in (1..len).step_by(together) {
            let (steps, matrix) = (first..len.min(first + together), transitions.before(first));
            let (factors, pairs) =
                (&transitions.forward[matrix.clone()], &mut counts.pairs[matrix]);
            for from in 0..labels {
                let terms = steps
                    .clone()
                    .map(|step| (alpha[(step - 1) * stride + from], &gamma[step * stride..]));
                weighted_sum(simd, row, terms);
                for lane in vectors::<S>(stride) {
                    let at = from * stride + lane;
                    let (sum, factor) = (load(simd, row, lane), load(simd, factors, at));
                    store::<S>(sum.mul_add(factor, load(simd, pairs, at)), pairs, at);
                }
            }
        }
    }

    /// P(yₜ = label | yₜ₊₁ = next) for each label, after [`Self::sum_paths`]. At the last step it
    /// is the marginal.
    pub fn conditional(&self, step: usize, next: Option<u32>, out: &mut Vec<f64>) {
        out.clear();
        let Some(next) = next else {
            return out.extend(self.marginals(step).iter().map(|&p| f64::from(p)));
        };
        let row = self.transitions.before(step + 1).start + next as usize * self.stride;
        if let Some(exact) = &self.exact {
            exact.weigh(step, &self.transitions.incoming[row..], out);
        } else {
            let alpha = &self.buffers.forward[step * self.stride..][..self.labels];
            let factors = alpha.iter().zip(&self.transitions.backward[row..]);
            out.extend(factors.map(|(&alpha, &factor)| f64::from(alpha) * f64::from(factor)));
        }
        let total = out.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        out.iter_mut().for_each(|weight| *weight /= total);
    }
}
