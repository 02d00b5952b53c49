//! The training loop of Word2Vec, FastText and the language model.

mod architecture;
mod kernel;
mod objective;
mod sampling;
mod text;

use std::ops::Range;

use rand::seq::SliceRandom;
use serde::Deserialize;

use super::corpus::Corpus;
use super::hogwild::{Matrix, Weights};
use crate::runtime::simd::dispatch;
use crate::runtime::{Job, Ragged, Result, ensure, seeded_rng};
use architecture::{Walk, input_rows, scratch_rows};
use objective::{Predictor, Task};
use text::Text;

/// The exact softmax visits every word at every step.
const MAX_SOFTMAX_WORDS: usize = 20_000;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Architecture {
    SkipGram,
    Cbow,
    /// A language model. Word 0 is the sentence boundary, the input matrix ends with a row for
    /// each place in the window, and both matrices have one more column, for the bias.
    Causal,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    /// Negative sampling: the logit is u·u′.
    Negative,
    /// Noise contrastive estimation: the logit is u·u′ − log(k·P(c)).
    Nce,
    Softmax,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Options {
    pub architecture: Architecture,
    pub objective: Objective,
    pub vector_size: usize,
    /// `None` is the whole sentence.
    pub window: Option<u32>,
    /// Whether each window's reach is drawn between 1 and `window`.
    pub shrink_windows: bool,
    pub negative: usize,
    pub ns_exponent: f64,
    /// `None` is 1e-4, but less on a small corpus.
    pub sample: Option<f64>,
    pub alpha: f64,
    pub min_alpha: f64,
    pub epochs: usize,
    pub seed: u64,
}

impl Options {
    /// The learning rate after this many epochs.
    pub fn rate(&self, epochs: f64) -> f64 {
        self.alpha + (self.min_alpha - self.alpha) * (epochs / self.epochs as f64).min(1.0)
    }
}

pub struct Trainer {
    pub options: Options,
    corpus: Corpus,
    /// For each word, the input rows whose mean stands for it.
    subwords: Option<Ragged<u32>>,
    task: Task,
    keep: Vec<u32>,
    pub weights: Weights,
}

impl Trainer {
    pub fn new(
        options: Options,
        corpus: Corpus,
        subwords: Option<Ragged<u32>>,
        job: &Job,
    ) -> Result<Self> {
        let (words, size) = (corpus.vocabulary.len(), options.vector_size);
        ensure!(options.window != Some(0), "window must be at least 1");
        ensure!((1..=10_000).contains(&options.negative), "negative must be between 1 and 10000");
        ensure!(
            options.objective != Objective::Softmax || words <= MAX_SOFTMAX_WORDS,
            "the exact softmax takes up to {MAX_SOFTMAX_WORDS} words, and there are {words}; set max_vocab_size or use objective=\"nce\""
        );
        let is_causal = options.architecture == Architecture::Causal;
        if !is_causal {
            corpus.check_neighbours()?;
        }
        let places = if is_causal { options.window.unwrap_or(1) as usize } else { 0 };
        let parts = subwords
            .iter()
            .flat_map(|rows| &rows.values)
            .map(|&row| row as usize + 1)
            .fold(words, usize::max);
        let columns = size + usize::from(is_causal);
        let mut weights = Weights {
            input: Matrix::zeros(parts + places, columns)?,
            output: Matrix::zeros(words, columns)?,
        };
        weights.input.randomize(size, 1.0 / size as f32, options.seed, job)?;
        if is_causal {
            weights.input.randomize(size, 1.0 / (size as f32).sqrt(), options.seed, job)?;
            (0..places).for_each(|place| {
                weights.input.row_mut(words + place)[..size].fill(1.0 / (place + 1) as f32)
            });
        }
        let counts = &corpus.vocabulary.counts;
        Ok(Self {
            task: Task::new(&options, counts, counts)?,
            keep: sampling::keep_thresholds(counts, options.sample),
            options,
            corpus,
            subwords,
            weights,
        })
    }

    /// Draws noise words by these counts, and not by the vocabulary's.
    pub fn set_noise(&mut self, counts: &[u64]) -> Result<()> {
        let own = &self.corpus.vocabulary.counts;
        ensure!(counts.len() == own.len(), "every word needs one count");
        self.task = Task::new(&self.options, own, counts)?;
        Ok(())
    }

    /// For each input row, the share of all predictions that move it.
    pub fn row_shares(&self) -> Vec<f32> {
        let kept = self
            .corpus
            .vocabulary
            .counts
            .iter()
            .zip(&self.keep)
            .map(|(&count, &keep)| count as f64 * f64::from(keep));
        let (total, mut shares) = (kept.clone().sum::<f64>(), vec![0.0; self.weights.input.rows()]);
        for (word, kept) in (0..).zip(kept) {
            for &row in input_rows(&word, self.subwords.as_ref()) {
                shares[row as usize] += (kept / total) as f32;
            }
        }
        shares
    }

    /// Trains on a part of one epoch, given as fractions of the corpus. Returns the summed loss and
    /// the number of predictions.
    pub fn train(&mut self, epoch: usize, part: Range<f64>, job: &Job) -> Result<(f64, u64)> {
        /// How many times worse than knowing nothing a model may be, before it counts as lost.
        const DIVERGED: f64 = 10.0;
        let Self { options, corpus, subwords, task, keep, weights } = self;
        let blocks = corpus.blocks.len();

        let [first, end] = [part.start, part.end]
            .map(|fraction| ((fraction * blocks as f64) as usize).min(blocks));

        let (words, columns, rows) =
            (corpus.vocabulary.len(), weights.input.columns, weights.input.rows());
        let (input, output) = (weights.input.share(), weights.output.share());
        task.limit_contention(job.threads().min(end - first.min(end)));
        // A corpus is often sorted by source or subject, which SGD would follow.
        let mut order: Vec<usize> = (0..blocks).collect();
        order.shuffle(&mut seeded_rng(!options.seed, epoch as u64));
        let mut starts = vec![0];
        order
            .iter()
            .for_each(|&block| starts.push(starts[starts.len() - 1] + corpus.blocks.len_of(block)));
        let total = starts[blocks];
        job.resume("training", "words", epoch * total + starts[first], options.epochs * total)?;
        let train_block = |(text, loss, predictions): &mut (Text, f64, u64), block: usize| {
            let ids = corpus.blocks.get(order[block])?;
            let rng = seeded_rng(options.seed, (epoch * blocks + block) as u64);
            let mut discard = Matrix::zeros(1, columns)?;
            let mut predictor = Predictor::new(task, output, discard.share().row(0), rng, job);
            let done = (starts[block] + ids.len() / 2) as f64 / total as f64;
            predictor.rate = options.rate(epoch as f64 + done) as f32;
            text.prepare(&ids, keep, options, &mut predictor.rng);
            let reach = text.reach();
            let mut scratch =
                Matrix::zeros(scratch_rows(options, subwords.is_some(), reach), columns)?;
            let mut walk = Walk {
                text,
                input,
                subwords: subwords.as_ref(),
                scratch: scratch.share(),
                predictor: &mut predictor,
            };
            match options.architecture {
                Architecture::SkipGram => dispatch!(simd => walk.skip_gram(simd, reach)),
                Architecture::Cbow => dispatch!(simd => walk.cbow(simd, reach)),
                Architecture::Causal => {
                    dispatch!(simd => walk.causal(simd, words..rows, options.vector_size))
                }
            }?;
            (*loss, *predictions) = (*loss + predictor.loss, *predictions + predictor.predictions);
            ensure!(loss.is_finite(), "{}", diverged(options.alpha));
            job.advance(ids.len())
        };
        let totals = job.for_each(first..end, Default::default, train_block)?;
        let (loss, predictions) =
            totals.iter().fold((0.0, 0), |sum, part| (sum.0 + part.1, sum.1 + part.2));
        let is_sane = loss <= DIVERGED * task.initial_loss() * predictions as f64;
        ensure!(
            is_sane && weights.input.is_finite() && weights.output.is_finite(),
            "{}",
            diverged(options.alpha)
        );
        Ok((loss, predictions))
    }
}

pub(super) fn diverged(alpha: f64) -> String {
    format!("training diverged at the learning rate alpha={alpha}; lower it")
}
