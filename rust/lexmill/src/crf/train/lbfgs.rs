//! L-BFGS, with an L1 penalty by OWL-QN (Andrew and Gao, 2007).
//!
//! The variables are the weights divided by their scales, which evens out the curvature. The
//! two-loop recursion runs on the dot products of the stored vectors (Chen, Wang and Zhou, 2014),
//! so an iteration reads those only twice, a block at a time and on every thread.

use std::collections::VecDeque;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::{Objective, Report, Trainer};
use crate::runtime::memory::Aligned;
use crate::runtime::simd::{dispatch, load, store, vectors, weighted_sum};
use crate::runtime::{Job, Result, ensure};

/// Variables in a block: three of its vectors fit in the first-level cache.
const BLOCK: usize = 2048;
/// The share of the expected decrease that a step must achieve (Armijo's condition).
const SUFFICIENT: f64 = 1e-4;
/// The loss is known to about this share. A step is not refused for less, or one value that was
/// rounded down would bar all later steps.
const ROUNDING: f64 = 2e-7;
/// A step that promises less than this share of the loss is not worth taking.
const NOISE: f64 = 1e-8;

/// Once an iteration gains less than this share of the loss, the zeros have been found.
const SETTLED: f64 = 1e-5;

type Vector = [f32; BLOCK];

/// One block's part of every vector.
struct Block<'a> {
    scales: &'a mut Vector,
    position: &'a mut Vector,
    trial: &'a mut Vector,
    /// Of the loss with its L2 penalty.
    gradient: &'a mut Vector,
    direction: &'a mut Vector,
    /// The pseudo-gradient, which includes the L1 penalty. Then, for each memory, a step and the
    /// change of the gradient over it.
    basis: &'a mut [Vector],
}

const OWN_VECTORS: usize = 5;
const STEEPEST: usize = 0;

/// The indices in the basis of a memory's step and change.
fn pair(memory: usize) -> [usize; 2] {
    [1 + 2 * memory, 2 + 2 * memory]
}

#[derive(Clone, Copy)]
struct Penalties {
    c1: f32,
    c2: f32,
    /// Under L1, whether every variable may only go downhill, as in the paper and CRFsuite. That
    /// finds the zeros quickly but then crawls, so in the end it holds only for those at zero.
    is_strict: bool,
}

impl Block<'_> {
    /// Sets the direction to a combination of the basis.
    #[simd]
    fn aim<S: Simd>(&mut self, simd: S, terms: &[(usize, f32)], penalties: Penalties) {
        let rows = terms.iter().map(|&(index, factor)| (factor, &self.basis[index][..]));
        weighted_sum(simd, self.direction, rows);
        if penalties.c1 > 0.0 {
            for at in 0..BLOCK {
                let is_uphill = self.direction[at] * self.basis[STEEPEST][at] >= 0.0;
                let is_barred = is_uphill & (penalties.is_strict | (self.position[at] == 0.0));
                self.direction[at] = if is_barred { 0.0 } else { self.direction[at] };
            }
        }
    }

    /// Takes a trial step, stopping at zero under L1. Returns its penalty and its expected change.
    #[simd]
    fn step<S: Simd>(
        &mut self,
        simd: S,
        length: f32,
        penalties: Penalties,
        weights: &mut [f32],
    ) -> [f64; 2] {
        let [zero, mut penalty, mut change] = [S::f32s::splat(simd, 0.0); 3];
        let least_product = if penalties.c1 > 0.0 { 0.0 } else { f32::NEG_INFINITY };
        for at in vectors::<S>(BLOCK) {
            let from = load(simd, self.position, at);
            let to = load(simd, self.direction, at).mul_add(length, from);
            let to = (from * to).simd_lt(least_product).select(zero, to);
            let weight = to * load(simd, self.scales, at);
            store::<S>(to, self.trial, at);
            store::<S>(weight, weights, at);
            penalty =
                weight.abs().mul_add(weight.abs().mul_add(penalties.c2, penalties.c1), penalty);
            change = (to - from).mul_add(load(simd, &self.basis[STEEPEST], at), change);
        }
        [penalty.reduce_sum().into(), change.reduce_sum().into()]
    }

    /// Moves to the trial point, whose gradient is the sum of `parts`, and records that in a memory.
    /// Returns the products of the three new basis vectors with each of the basis, then |position|².
    #[simd]
    fn accept<S: Simd>(
        &mut self,
        simd: S,
        parts: &[&[f32]],
        memory: usize,
        penalties: Penalties,
    ) -> Vec<[f32; 3]> {
        let [step, change] = pair(memory);
        // The direction has served, and holds the gradient of the likelihood for now.
        self.direction.fill(0.0);
        for part in parts {
            self.direction.iter_mut().zip(*part).for_each(|(sum, value)| *sum += value);
        }
        let [zero, mut square] = [S::f32s::splat(simd, 0.0); 2];
        for at in vectors::<S>(BLOCK) {
            let (to, scale) = (load(simd, self.trial, at), load(simd, self.scales, at));
            let gradient =
                (to * scale).mul_add(2.0 * penalties.c2, load(simd, self.direction, at)) * scale;
            let (rising, falling) =
                (gradient + scale * penalties.c1, gradient - scale * penalties.c1);
            let at_zero = rising.min(zero) + falling.max(zero);
            let steepest = to.simd_gt(0.0).select(rising, to.simd_lt(0.0).select(falling, at_zero));
            store::<S>(steepest, &mut self.basis[STEEPEST], at);
            store::<S>(to - load(simd, self.position, at), &mut self.basis[step], at);
            let mut difference = gradient - load(simd, self.gradient, at);
            if !penalties.is_strict {
                // A variable that stays at zero takes no part in the curvature.
                let largest = to.abs().max(load(simd, self.position, at).abs()).max(steepest.abs());
                difference = largest.simd_eq(0.0).select(zero, difference);
            }
            store::<S>(difference, &mut self.basis[change], at);
            store::<S>(gradient, self.gradient, at);
            square = to.mul_add(to, square);
        }
        std::mem::swap(&mut self.position, &mut self.trial);
        let mut products = Vec::with_capacity(self.basis.len() + 1);
        for other in &*self.basis {
            let mut sums = [zero; 3];
            for at in vectors::<S>(BLOCK) {
                for (sum, new) in sums.iter_mut().zip([STEEPEST, step, change]) {
                    *sum = load(simd, other, at).mul_add(load(simd, &self.basis[new], at), *sum);
                }
            }
            products.push([sums[0].reduce_sum(), sums[1].reduce_sum(), sums[2].reduce_sum()]);
        }
        products.push([square.reduce_sum(); 3]);
        products
    }
}

/// The dot products of the basis, and which memories are in use.
struct History {
    products: Vec<Vec<f64>>,
    /// The oldest first.
    memories: VecDeque<usize>,
    capacity: usize,
}

impl History {
    fn new(capacity: usize) -> Self {
        let size = 1 + 2 * capacity;
        Self { products: vec![vec![0.0; size]; size], memories: VecDeque::new(), capacity }
    }

    /// Frees the memory to write next.
    fn vacate(&mut self) -> usize {
        let unused = (0..self.capacity).find(|memory| !self.memories.contains(memory));
        unused.or_else(|| self.memories.pop_front()).expect("there is at least one memory")
    }

    /// Takes in what [`Block::accept`] returned. Returns |position|².
    fn record(&mut self, memory: usize, blocks: &[Vec<[f32; 3]>]) -> f64 {
        let total = |row: usize, column: usize| {
            blocks.iter().map(|block| f64::from(block[row][column])).sum()
        };
        let [step, change] = pair(memory);
        for (column, new) in [STEEPEST, step, change].into_iter().enumerate() {
            for other in 0..self.products.len() {
                self.products[new][other] = total(other, column);
                self.products[other][new] = self.products[new][other];
            }
        }
        // Without positive curvature the pair would spoil the direction.
        if self.products[step][change] > 0.0 && self.products[change][change] > 0.0 {
            self.memories.push_back(memory);
        }
        total(self.products.len(), 0)
    }

    /// The two-loop recursion: −H·gradient, as factors of the basis.
    fn direction(&self) -> Vec<(usize, f32)> {
        let products = &self.products;
        let dot = |factors: &[f64], index: usize| {
            factors.iter().zip(&products[index]).map(|(a, b)| a * b).sum::<f64>()
        };
        let mut factors = vec![0.0; products.len()];
        factors[STEEPEST] = -1.0;
        let mut alphas = Vec::new();
        for [step, change] in self.memories.iter().rev().map(|&memory| pair(memory)) {
            let alpha = dot(&factors, step) / products[step][change];
            factors[change] -= alpha;
            alphas.push(alpha);
        }
        let scale = match self.memories.back().map(|&memory| pair(memory)) {
            Some([step, change]) => products[step][change] / products[change][change],
            None => products[STEEPEST][STEEPEST].sqrt().recip(),
        };
        factors.iter_mut().for_each(|factor| *factor *= scale);
        for ([step, change], alpha) in
            self.memories.iter().map(|&memory| pair(memory)).zip(alphas.iter().rev())
        {
            factors[step] += alpha - dot(&factors, change) / products[step][change];
        }
        factors
            .into_iter()
            .map(|factor| factor as f32)
            .enumerate()
            .filter(|term| term.1 != 0.0)
            .collect()
    }
}

pub fn minimize(
    trainer: &Trainer,
    objective: &mut dyn Objective,
    report: Report,
    job: &Job,
) -> Result<Aligned<f32>> {
    /// Blocks that a thread takes at a time. A small model then stays on one thread.
    const SHARE: usize = 8;
    let (options, size) = (&trainer.options, trainer.scales.len());
    let mut penalties =
        Penalties { c1: options.c1 as f32, c2: options.c2 as f32, is_strict: options.c1 > 0.0 };
    let mut history = History::new(options.num_memories.max(1));
    let per_block = OWN_VECTORS + history.products.len();
    let mut storage = Aligned::try_zeroed(size.next_multiple_of(BLOCK) * per_block)?;
    let mut weights = Aligned::try_zeroed(size.next_multiple_of(BLOCK))?;
    let starts = trainer.scales.chunks(BLOCK).zip(trainer.start.weights.chunks(BLOCK));
    let mut blocks = job.map(
        storage.as_chunks_mut().0.chunks_mut(per_block).zip(starts),
        |(vectors, start)| {
            let ([scales, position, trial, gradient, direction], basis) =
                vectors.split_first_chunk_mut().expect("every block has its own vectors");
            for (at, (&scale, &weight)) in start.0.iter().zip(start.1).enumerate() {
                (scales[at], position[at]) =
                    (scale, if scale > 0.0 { weight / scale } else { 0.0 });
            }
            Ok(Block { scales, position, trial, gradient, direction, basis })
        },
    )?;
    let step = |blocks: &mut [Block],
                weights: &mut [f32],
                terms: Option<&[(usize, f32)]>,
                length: f64,
                penalties: Penalties| {
        let sums = job.map(
            blocks.chunks_mut(SHARE).zip(weights.chunks_mut(SHARE * BLOCK)),
            |(blocks, weights)| {
                let sums =
                    blocks.iter_mut().zip(weights.chunks_mut(BLOCK)).map(|(block, weights)| {
                        if let Some(terms) = terms {
                            dispatch!(simd => block.aim(simd, terms, penalties));
                        }
                        dispatch!(simd => block.step(simd, length as f32, penalties, weights))
                    });
                Ok(sums.collect::<Vec<_>>())
            },
        )?;
        Result::Ok([0, 1].map(|which| sums.iter().flatten().map(|sums| sums[which]).sum::<f64>()))
    };

    // The first round takes a step of length zero, which only measures the starting point.
    let (mut losses, mut terms) = (Vec::<f64>::new(), Vec::new());
    'descent: loop {
        let (mut length, mut attempts) = (1.0, 0);
        let (loss, gradients) = loop {
            let [penalty, change] = step(
                &mut blocks,
                &mut weights,
                (attempts == 0).then_some(&terms),
                length,
                penalties,
            )?;
            let before = losses.last().copied();
            if before.is_some_and(|before| -change <= NOISE * before)
                || attempts > options.max_linesearch
            {
                step(&mut blocks, &mut weights, None, 0.0, penalties)?;
                break 'descent;
            }
            let (loss, gradients) = objective.evaluate(&weights[..size], job)?;
            let rise = loss + penalty - before.unwrap_or(f64::INFINITY);
            ensure!(
                before.is_some() || loss.is_finite(),
                "the scores overflow; scale the features down"
            );
            if rise <= SUFFICIENT * change + ROUNDING * before.unwrap_or(0.0) {
                break (loss + penalty, gradients);
            }
            // The paper halves the step. The minimum of the parabola through what is known is better.
            let lowest = if penalties.is_strict { 0.5 } else { -change / (2.0 * (rise - change)) };
            length *= lowest.clamp(0.1, 0.5).max(0.1);
            attempts += 1;
        };
        let memory = history.vacate();
        let products = job.map(blocks.chunks_mut(SHARE).enumerate(), |(share, blocks)| {
            let accept = |(index, block): (usize, &mut Block)| {
                let parts: Vec<&[f32]> =
                    gradients.iter().map(|part| &part[index * BLOCK..]).collect();
                dispatch!(simd => block.accept(simd, &parts, memory, penalties))
            };
            Ok((share * SHARE..).zip(blocks).map(accept).collect::<Vec<_>>())
        })?;
        let square = history.record(memory, &products.concat());
        penalties.is_strict &= losses.last().is_none_or(|before| before - loss > SETTLED * loss);
        losses.push(loss);
        let is_flat =
            history.products[STEEPEST][STEEPEST] <= options.epsilon.powi(2) * square.max(1.0);
        if losses.len() > 1 && !report(loss, &weights[..size])?
            || is_flat
            || losses.len() > options.max_iterations
            || options.has_levelled(&losses)
        {
            break;
        }
        terms = history.direction();
    }
    // A start that cannot be bettered still counts as an iteration, so that there is a last loss.
    if let [loss] = losses[..] {
        report(loss, &weights[..size])?;
    }
    drop(blocks);
    drop(storage);
    Ok(Aligned::from(&weights[..size]))
}
