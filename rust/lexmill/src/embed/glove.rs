//! GloVe (Pennington et al., 2014): minimises Σ f(x)·(w·w̃ + b + b̃ − ln x)² / 2 by AdaGrad.
//!
//! AdaGrad keeps one sum of squares for each row instead of one for each value, which halves the
//! memory traffic. A thread takes a shard at a time, so the words' own rows stay in its cache.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use rand::seq::SliceRandom;
use serde::Deserialize;

use super::cooccurrence::{Cooccurrences, Entry, SHARDS, WindowOptions};
use super::corpus::{Blocks, Corpus};
use super::hogwild::{Matrix, Row, SharedMatrix, Weights};
use super::train::diverged;
use crate::runtime::simd::{MAX_LANES, dispatch, exp, load, vectors};
use crate::runtime::{Job, Result, ensure, seeded_rng};

#[derive(Clone, Debug, Deserialize)]
pub struct GloveOptions {
    pub vector_size: usize,
    pub window: usize,
    /// f(x) = min(1, x / x_max)^power
    pub x_max: f32,
    pub power: f32,
    pub alpha: f32,
    pub epochs: usize,
    pub seed: u64,
}

/// The columns after the vector: the bias, and the sums of squared gradients.
const BIAS: usize = 0;
const VECTOR_SQUARES: usize = 1;
const BIAS_SQUARES: usize = 2;
const EXTRA_COLUMNS: usize = 3;

pub struct Glove {
    options: GloveOptions,
    /// Shuffled, and with ln x in place of x.
    counts: Cooccurrences,
    /// Each row is a vector, its bias, and AdaGrad's two sums.
    pub weights: Weights,
}

impl Glove {
    pub fn new(options: GloveOptions, corpus: Corpus, job: &Job) -> Result<Self> {
        let (window, memory_budget) = (options.window, corpus.memory_budget);
        let counts = Cooccurrences::count(corpus, WindowOptions { window, harmonic: true }, job)?;
        ensure!(counts.len() > 0, "no two words occur together: every sentence has at most one");
        let (size, words) = (options.vector_size, counts.words);
        let matrix = |seed| {
            let mut matrix = Matrix::zeros(words, size + EXTRA_COLUMNS)?;
            matrix.randomize(size, 0.5 / size as f32, seed, job).map(|()| matrix)
        };
        let weights = Weights { input: matrix(options.seed)?, output: matrix(!options.seed)? };
        let prepare = |(): &mut (), (index, mut shard): (u64, Vec<u32>)| {
            let entries: &mut [Entry] = shard.as_chunks_mut().0;
            entries.shuffle(&mut seeded_rng(options.seed, index));
            entries.iter_mut().for_each(|entry| entry[2] = f32::from_bits(entry[2]).ln().to_bits());
            Ok(shard)
        };
        let mut shards = Blocks::new(memory_budget);
        let source =
            (0..).zip(counts.shards.into_blocks()).map(|(index, shard)| Ok((index, shard?)));
        job.stream(source, || (), prepare, |shard| shards.push(shard))?;
        Ok(Self { options, counts: Cooccurrences { shards, words }, weights })
    }

    /// Returns the summed loss and the number of entries.
    pub fn train(&mut self, epoch: usize, job: &Job) -> Result<(f64, u64)> {
        let Self { options, counts, weights } = self;
        job.resume("training", "pairs", epoch * counts.len(), options.epochs * counts.len())?;
        let mut order: Vec<usize> = (0..SHARDS).collect();
        order.shuffle(&mut seeded_rng(options.seed, (SHARDS + epoch) as u64));
        let matrices = [weights.input.share(), weights.output.share()];
        let losses = job.map(order, |shard| {
            let entries = counts.shards.get(shard)?;
            let entries = entries.as_chunks().0;
            let loss = dispatch!(simd => train_entries(simd, options, matrices, entries));
            job.advance(entries.len()).map(|()| loss)
        })?;
        let loss: f64 = losses.iter().sum();
        ensure!(
            loss < 1e3 * counts.len() as f64
                && weights.input.is_finite()
                && weights.output.is_finite(),
            "{}",
            diverged(options.alpha.into())
        );
        Ok((loss, counts.len() as u64))
    }
}

#[simd]
fn train_entries<S: Simd>(
    simd: S,
    options: &GloveOptions,
    [input, output]: [SharedMatrix; 2],
    entries: &[Entry],
) -> f64 {
    const AHEAD: usize = 6;
    let (size, log_x_max) = (options.vector_size, options.x_max.ln());
    // 1 in the columns of the vector, and 0 in the rest.
    let mask: Vec<f32> = (0..input.row(0).len()).map(|column| f32::from(column < size)).collect();
    let mut loss = 0.0;
    for (batch, chunk) in entries.chunks(S::f32s::LEN).enumerate() {
        let mut logs = [0.0; MAX_LANES];
        logs.iter_mut().zip(chunk).for_each(|(log, entry)| *log = f32::from_bits(entry[2]));
        let excess = (load(simd, &logs, 0) - log_x_max).min(0.0);
        let weights = exp(simd, (excess * options.power).max(-80.0));
        for (lane, &[word, context, _]) in chunk.iter().enumerate() {
            if let Some(later) = entries.get(batch * S::f32s::LEN + lane + AHEAD) {
                output.row(later[1] as usize).prefetch();
            }
            let rows = [input.row(word as usize), output.row(context as usize)];
            loss +=
                f64::from(step(simd, rows, &mask, size, logs[lane], weights[lane], options.alpha));
        }
    }
    loss
}

#[inline(always)]
fn step<S: Simd>(
    simd: S,
    [word, context]: [Row; 2],
    mask: &[f32],
    size: usize,
    log_count: f32,
    weight: f32,
    alpha: f32,
) -> f32 {
    let (word, context) = (word.part(0, mask.len()), context.part(0, mask.len()));
    let masked = |row: Row, at: usize| row.load(simd, at) * load(simd, mask, at);
    let [mut dot, mut word_square, mut context_square] = [S::f32s::splat(simd, 0.0); 3];
    for at in vectors::<S>(mask.len()) {
        let (x, y) = (masked(word, at), masked(context, at));
        (dot, word_square, context_square) =
            (x.mul_add(y, dot), x.mul_add(x, word_square), y.mul_add(y, context_square));
    }
    let extras = [word, context]
        .map(|row| [BIAS, VECTOR_SQUARES, BIAS_SQUARES].map(|column| row.get(size + column)));
    let error = dot.reduce_sum() + extras[0][BIAS] + extras[1][BIAS] - log_count;
    let slope = (weight * error).clamp(-100.0, 100.0);
    // As in the authors' code, the sums start at 1, and a vector's gradient includes the rate.
    let rates = extras.map(|extra| -alpha * slope / (1.0 + extra[VECTOR_SQUARES]).sqrt());
    for at in vectors::<S>(mask.len()) {
        let (x, y) = (masked(word, at), masked(context, at));
        word.store::<S>(y.mul_add(rates[0], word.load(simd, at)), at);
        context.store::<S>(x.mul_add(rates[1], context.load(simd, at)), at);
    }
    for (row, extra, other_square) in
        [(word, extras[0], context_square), (context, extras[1], word_square)]
    {
        row.set(size + BIAS, extra[BIAS] - slope / (1.0 + extra[BIAS_SQUARES]).sqrt());
        row.set(
            size + VECTOR_SQUARES,
            extra[VECTOR_SQUARES]
                + (alpha * slope).powi(2) * other_square.reduce_sum() / size as f32,
        );
        row.set(size + BIAS_SQUARES, extra[BIAS_SQUARES] + slope * slope);
    }
    0.5 * weight * error * error
}
