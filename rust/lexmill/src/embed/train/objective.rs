//! Trains input rows to predict a group of target words.
//!
//! The targets of a group are neighbours in the text, and share their noise words, so a step is a
//! small matrix product. Sharing makes each noise word's update larger and so noisier, which costs
//! accuracy. A group therefore draws more words than `negative`, and weighs each by less: the
//! expected gradient is the usual one.

use std::iter::once;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use rand::Rng;
use rand::rngs::Xoshiro256PlusPlus;

use super::kernel::{self, Grid, Labels, MAX_INPUTS, TILE, Tile};
use super::sampling::Noise;
use super::{Architecture, Objective, Options};
use crate::embed::hogwild::{Row, SharedMatrix};
use crate::runtime::simd::exponentiate;
use crate::{Job, Result};

/// Targets in a step: one tile of outputs.
pub const GROUP: usize = TILE;
/// Steps' worth of noise words drawn at a time.
const DRAWN_AHEAD: usize = 64;

/// What all threads share of the objective.
pub struct Task {
    is_softmax: bool,
    negative: usize,
    /// Noise words that a group shares.
    drawn: usize,
    noise: Noise,
    /// By word, added to its score. Empty for negative sampling.
    offsets: Vec<f32>,
    /// By tile, then by the set of targets that an input predicts: how often it meets each output.
    weights: Vec<[[f32; TILE]; 1 << GROUP]>,
    /// For the first words, the largest random `u32` at which the output row is written.
    write_odds: Vec<u32>,
    vocabulary_size: usize,
}

impl Task {
    pub fn new(options: &Options, counts: &[u64], noise_counts: &[u64]) -> Result<Self> {
        let (noise, negative) = (Noise::new(noise_counts, options.ns_exponent)?, options.negative);
        let drawn = (negative + (3 * negative / 2).min(7)).next_multiple_of(TILE);
        // A language model's scores are relative to the unigram distribution, so it starts normalised.
        let total = counts.iter().sum::<u64>() as f64;
        let prior = |count: u64| {
            if options.architecture == Architecture::Causal {
                count.max(1) as f64 / total
            } else {
                1.0
            }
        };
        let offset = |(&count, &p): (&u64, &f64)| {
            (prior(count) / (negative as f64 * p.max(1e-30))).ln() as f32
        };
        let offsets = match options.objective {
            Objective::Nce => counts.iter().zip(&noise.probabilities).map(offset).collect(),
            _ => Vec::new(),
        };
        let weight = |output: usize, targets: usize| {
            if output < GROUP {
                (targets >> output & 1) as f32
            } else {
                (targets.count_ones() as usize * negative) as f32 / drawn as f32
            }
        };
        let tile = |tile| {
            std::array::from_fn(|targets| {
                std::array::from_fn(|lane| weight(tile * TILE + lane, targets))
            })
        };
        let weights = (0..(GROUP + drawn) / TILE).map(tile).collect();
        Ok(Self {
            is_softmax: options.objective == Objective::Softmax,
            negative,
            drawn,
            noise,
            offsets,
            weights,
            write_odds: Vec::new(),
            vocabulary_size: counts.len(),
        })
    }

    /// Keeps many threads from fighting over the cache lines of the most frequent output rows.
    ///
    /// Such a row is still read at every visit, but written only so often that all the threads
    /// together write it once in two steps. That lowers its learning rate, and leaves its optimum.
    pub fn limit_contention(&mut self, threads: usize) {
        const HARMLESS_THREADS: usize = 4;
        let rivals = (self.drawn * threads.saturating_sub(HARMLESS_THREADS)) as f64;
        let odds = self
            .noise
            .probabilities
            .iter()
            .map(|p| (0.5 / (rivals * p) * f64::from(u32::MAX)) as u32);
        let limited = odds.clone().rposition(|odds| odds < u32::MAX).map_or(0, |last| last + 1);
        self.write_odds = odds.take(limited).collect();
    }

    /// A bound on the mean loss of a model that has learnt nothing.
    pub fn initial_loss(&self) -> f64 {
        let worst_offset =
            self.offsets.iter().map(|&offset| f64::from(offset.abs())).fold(1.0, f64::max);
        if self.is_softmax {
            (self.vocabulary_size as f64).ln() + 1.0
        } else {
            (self.negative + 1) as f64 * worst_offset
        }
    }
}

/// One thread's side of the objective.
pub struct Predictor<'a> {
    task: &'a Task,
    output: SharedMatrix<'a>,
    /// Takes the changes that are not written.
    discard: Row<'a>,
    job: &'a Job<'a>,
    pub rng: Xoshiro256PlusPlus,
    pub rate: f32,
    pub loss: f64,
    pub predictions: u64,
    noise_words: Vec<u32>,
    noise_used: usize,
    softmax_scores: Vec<Grid>,
}

impl<'a> Predictor<'a> {
    pub fn new(
        task: &'a Task,
        output: SharedMatrix<'a>,
        discard: Row<'a>,
        rng: Xoshiro256PlusPlus,
        job: &'a Job,
    ) -> Self {
        Self {
            task,
            output,
            discard,
            job,
            rng,
            rate: 0.0,
            loss: 0.0,
            predictions: 0,
            noise_words: Vec::new(),
            noise_used: 0,
            softmax_scores: Vec::new(),
        }
    }

    /// One step. Bit `j` of `predicts[i]` says that input `i` predicts target `j`. The rows of
    /// `upcoming` targets are fetched meanwhile.
    #[inline(never)]
    #[simd]
    pub fn train<S: Simd>(
        &mut self,
        simd: S,
        inputs: &[Row],
        predicts: &[u8; MAX_INPUTS],
        targets: &[u32],
        upcoming: &[u32],
    ) -> Result<()> {
        self.predictions +=
            predicts.iter().map(|targets| u64::from(targets.count_ones())).sum::<u64>();
        if self.task.is_softmax {
            self.train_softmax(simd, inputs, predicts, targets);
            return self.job.check();
        }
        let drawn = self.task.drawn;
        if self.noise_words.len() - self.noise_used < 2 * drawn {
            self.noise_words.drain(..std::mem::take(&mut self.noise_used));
            self.job.check()?;
            self.task.noise.draw(DRAWN_AHEAD * drawn, &mut self.rng, &mut self.noise_words);
        }
        let (noise, next_noise) = self.noise_words[self.noise_used..].split_at(drawn);
        self.noise_used += drawn;
        // A short last group is filled with word 0, which no input predicts.
        let [targets, upcoming]: [[u32; TILE]; 2] = [targets, upcoming]
            .map(|words| std::array::from_fn(|lane| *words.get(lane).unwrap_or(&0)));
        let words = once(&targets).chain(noise.as_chunks().0);
        let next_words = once(&upcoming).chain(next_noise.as_chunks().0);

        let Self { task, output, discard, .. } = *self;
        let width = output.columns.next_multiple_of(S::f32s::LEN);
        let row = |word: u32| output.row(word as usize).part(0, width);
        let (mut scores, mut loss) = (Grid::default(), S::f32s::splat(simd, 0.0));
        let mut sign = 1.0;
        for ((words, next_words), weight_rows) in words.zip(next_words).zip(&task.weights) {
            let rows: [Row; TILE] = std::array::from_fn(|lane| row(words[lane]));
            let mut tile = Tile::from(rows);
            let mut labels = Labels { signs: [sign; TILE], offsets: [0.0; TILE] };
            for lane in 0..TILE {
                let (word, next) = (words[lane] as usize, next_words[lane]);
                labels.offsets[lane] = *task.offsets.get(word).unwrap_or(&0.0);
                if task.write_odds.get(word).is_some_and(|&odds| odds < self.rng.next_u32()) {
                    tile.sinks[lane] = discard;
                }
                // The other threads keep their copies of a row that is seldom written.
                let is_written =
                    task.write_odds.get(next as usize).is_none_or(|&odds| odds == u32::MAX);
                tile.upcoming[lane] = if is_written { row(next) } else { discard };
            }
            let weights = predicts.map(|targets| weight_rows[usize::from(targets) % (1 << GROUP)]);
            kernel::score(simd, inputs, &tile.outputs, &mut scores);
            loss += kernel::logistic(simd, inputs.len(), &mut scores, &weights, labels, self.rate);
            kernel::update(simd, inputs, &tile, &scores);
            sign = -1.0;
        }
        self.loss += f64::from(loss.reduce_sum());
        Ok(())
    }

    #[inline(never)]
    #[simd]
    fn train_softmax<S: Simd>(
        &mut self,
        simd: S,
        inputs: &[Row],
        predicts: &[u8; MAX_INPUTS],
        targets: &[u32],
    ) {
        let size = self.task.vocabulary_size;
        let rows = |tile: usize| {
            std::array::from_fn(|lane| self.output.row((tile * TILE + lane).min(size - 1)))
        };
        let grids = &mut self.softmax_scores;
        grids.resize(size.div_ceil(TILE), Grid::default());
        for (tile, grid) in grids.iter_mut().enumerate() {
            kernel::score(simd, inputs, &rows(tile), grid);
        }
        let mut scores = vec![0.0; size.next_multiple_of(S::f32s::LEN)];
        for (input, &predicted) in predicts[..inputs.len()].iter().enumerate() {
            scores
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(&*grids)
                .for_each(|(scores, grid)| *scores = grid[input]);
            scores[size..].fill(f32::NEG_INFINITY);
            let chosen = || {
                (0..)
                    .zip(targets)
                    .filter(|(bit, _)| predicted >> bit & 1 != 0)
                    .map(|(_, &word)| word as usize)
            };
            let chosen_scores: f32 = chosen().map(|word| scores[word]).sum();
            let (largest, total) = exponentiate(simd, &mut scores, -60.0);
            let count = predicted.count_ones() as f32;
            self.loss += f64::from(count * (largest + total.ln()) - chosen_scores);
            scores[size..].fill(0.0);
            let scale = -self.rate * count / total;
            scores
                .as_chunks::<TILE>()
                .0
                .iter()
                .zip(&mut *grids)
                .for_each(|(scores, grid)| grid[input] = scores.map(|score| score * scale));
            chosen().for_each(|word| grids[word / TILE][input][word % TILE] += self.rate);
        }
        for (tile, grid) in grids.iter().enumerate() {
            kernel::update(simd, inputs, &Tile::from(rows(tile)), grid);
        }
    }
}
