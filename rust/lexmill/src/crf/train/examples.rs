//! Labelled sentences, and their loss and gradient.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Objective;
use super::share::Share;
use crate::crf::features::{Features, Weights, Workspace};
use crate::crf::input::{Labels, SentenceSource};
use crate::crf::lattice::{Counts, Transitions};
use crate::crf::layout::Layout;
use crate::crf::tagger::Tagger;
use crate::runtime::memory::Aligned;
use crate::runtime::simd::dispatch;
use crate::runtime::{Job, Result, ensure};

/// Examples between looks at whether the job has been stopped.
const CHECK_EVERY: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Example {
    unit: usize,
    sentence: usize,
    /// Its first token among the labels.
    start: usize,
    pub weight: f32,
}

pub struct Examples {
    units: Vec<Features>,
    gold: Labels,
    pub(super) list: Vec<Example>,
    labels: usize,
    stride: usize,
    size: usize,
    /// One for each thread, kept between passes.
    gradients: Vec<Aligned<f32>>,
}

/// One thread's memory.
#[derive(Default)]
pub(super) struct Scratch {
    workspace: Workspace,
    counts: Counts,
    paths: Vec<u32>,
}

pub(super) fn compile(tagger: &Tagger, source: SentenceSource, job: &Job) -> Result<Vec<Features>> {
    let mut units = Vec::new();
    let keep = |unit| {
        units.push(unit);
        Ok(())
    };
    job.stream(source, || (), |(), sentences| tagger.compile(sentences), keep)?;
    Ok(units)
}

impl Examples {
    /// A shard of the training data, for the features of [`super::Trainer::start`].
    pub fn read(tagger: &Tagger, source: SentenceSource, gold: Labels, job: &Job) -> Result<Self> {
        Self::new(compile(tagger, source, job)?, gold, &tagger.layout)
    }

    pub(super) fn new(units: Vec<Features>, gold: Labels, layout: &Layout) -> Result<Self> {
        let mut list = Vec::new();
        for (unit, features) in units.iter().enumerate() {
            for sentence in 0..features.sentences() {
                let start = gold.start_of(list.len(), features.tokens(sentence).len())?;
                list.push(Example { unit, sentence, start, weight: 1.0 });
            }
        }
        gold.check_count(list.len())?;
        let &Layout { labels, stride, size, .. } = layout;
        ensure!(
            gold.tokens.values.iter().all(|&label| (label as usize) < labels),
            "an unknown label"
        );
        Ok(Self { units, gold, list, labels, stride, size, gradients: Vec::new() })
    }

    pub fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        let count = self.list.len();
        ensure!(
            weights.len() == count,
            "there are {count} sentences but {} weights",
            weights.len()
        );
        ensure!(
            weights.iter().all(|weight| (0.0..f32::INFINITY).contains(weight)),
            "sentence weights must be finite and not negative"
        );
        self.list.iter_mut().zip(weights).for_each(|(example, &weight)| example.weight = weight);
        Ok(())
    }

    /// Cuts very long sequences into parts, as a learner that takes one step for each example would
    /// take too few. That leaves out the transitions between the parts.
    pub(super) fn divide_long(&mut self) {
        const LONGEST_WHOLE: usize = 256;
        const PART: usize = 64;
        let part_len = |len: usize| if len <= LONGEST_WHOLE { LONGEST_WHOLE } else { PART };
        let mut wholes = std::mem::take(&mut self.list).into_iter();
        for features in &mut self.units {
            let starts = features.divide(self.labels, part_len);
            for (parts, whole) in starts.ranges().zip(&mut wholes) {
                self.list.extend(parts.map(|sentence| Example {
                    sentence,
                    start: whole.start + starts.values[sentence],
                    ..whole
                }));
            }
        }
    }

    pub(super) fn set_transitions(
        &self,
        transitions: &mut Transitions,
        values: &[f32],
        scale: f32,
    ) {
        transitions.set(self.labels, values, self.stride, scale);
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, example: Example, values: &[f32]) {
        self.units[example.unit].prefetch(example.sentence, values);
    }

    /// Returns −log P(labels), and leaves its gradient in `scratch`: the expected counts, minus
    /// those among the paths that agree with the labels.
    #[inline(always)]
    pub(super) fn likelihood<S: Simd>(
        &self,
        simd: S,
        example: Example,
        weights: Weights,
        Scratch { workspace, counts, .. }: &mut Scratch,
    ) -> f64 {
        let mut lattice =
            self.units[example.unit].score(simd, example.sentence, weights, workspace);
        let log_z = lattice.sum_paths(simd);
        counts.reset(&lattice);
        lattice.add_expectations(simd, 1.0, counts);
        if let Some(path) = self.gold.path(example.start, lattice.len()) {
            lattice.add_path(path, -1.0, counts);
            return log_z - lattice.path_score(path);
        }
        lattice.restrict(&self.gold.tokens, example.start);
        let agreeing = lattice.sum_paths(simd);
        lattice.add_expectations(simd, -1.0, counts);
        log_z - agreeing
    }

    /// Returns the share of tokens that Viterbi gets wrong. If there are any, leaves in `scratch`
    /// the counts of its path, minus those of the best path that agrees with the labels.
    #[inline(always)]
    pub(super) fn mistakes<S: Simd>(
        &self,
        simd: S,
        example: Example,
        weights: Weights,
        Scratch { workspace, counts, paths }: &mut Scratch,
    ) -> f64 {
        let mut lattice =
            self.units[example.unit].score(simd, example.sentence, weights, workspace);
        paths.clear();
        lattice.best_path(simd, paths);
        if let Some(path) = self.gold.path(example.start, lattice.len()) {
            paths.extend_from_slice(path);
        } else {
            lattice.restrict(&self.gold.tokens, example.start);
            lattice.best_path(simd, paths);
        }
        let (predicted, right) = paths.split_at(lattice.len());
        let wrong = predicted.iter().zip(right).filter(|(a, b)| a != b).count();
        if wrong > 0 {
            counts.reset(&lattice);
            lattice.add_path(predicted, 1.0, counts);
            lattice.add_path(right, -1.0, counts);
        }
        wrong as f64 / lattice.len().max(1) as f64
    }

    /// Adds `scale` times the example's weighted gradient to `target`, but for its masked slots.
    #[inline(always)]
    pub(super) fn add_gradient<S: Simd>(
        &self,
        simd: S,
        example: Example,
        scratch: &Scratch,
        scale: f32,
        mask: Option<&[f32]>,
        target: &mut [f32],
    ) {
        let (features, scale) = (&self.units[example.unit], scale * example.weight);
        features.add_counts(simd, example.sentence, &scratch.counts, scale, mask, target);
    }

    #[simd]
    fn add_gradients<S: Simd>(
        &self,
        simd: S,
        share: &Share,
        weights: Weights,
        gradient: &mut [f32],
        job: &Job,
    ) -> Result<f64> {
        let (mut scratch, mut loss) = (Scratch::default(), 0.0);
        gradient.fill(0.0);
        for (index, &example) in share.examples.clone().zip(&self.list[share.examples.clone()]) {
            self.prefetch(example, gradient);
            let own_loss;
            if let Some(worked) = share.reach(index) {
                (own_loss, scratch.counts) = worked;
            } else {
                self.prefetch(example, weights.values);
                own_loss = self.likelihood(simd, example, weights, &mut scratch);
            }
            loss += f64::from(example.weight) * own_loss;
            self.add_gradient(simd, example, &scratch, 1.0, None, gradient);
            if index % CHECK_EVERY == 0 {
                job.check()?;
            }
        }
        Ok(loss)
    }

    #[simd]
    fn help<S: Simd>(&self, simd: S, share: &Share, weights: Weights, job: &Job) -> Result<()> {
        let mut scratch = Scratch::default();
        while let Some(index) = share.take() {
            self.prefetch(self.list[index], weights.values);
            let loss = self.likelihood(simd, self.list[index], weights, &mut scratch);
            share.hand_in(index, (loss, std::mem::take(&mut scratch.counts)));
            job.check()?;
        }
        Ok(())
    }
}

impl Objective for Examples {
    /// Each thread takes a fixed share of the tokens, so that the result is repeatable.
    fn evaluate(&mut self, values: &[f32], job: &Job) -> Result<(f64, Vec<&[f32]>)> {
        /// A smaller share costs more in waking a thread and adding its gradient than it saves.
        const LEAST_TOKENS: usize = 1000;
        ensure!(values.len() == self.size, "the weights do not fit the features");
        let tokens = self.gold.tokens.len();
        let shares = job.threads().min(tokens / LEAST_TOKENS).max(1);
        let mut gradients = std::mem::take(&mut self.gradients);
        gradients.truncate(shares);
        while gradients.len() < shares {
            gradients.push(Aligned::try_zeroed(self.size)?);
        }
        let mut transitions = Transitions::default();
        self.set_transitions(&mut transitions, values, 1.0);
        let weights = Weights { values, scale: 1.0, transitions: &transitions };
        let bound =
            |share| self.list.partition_point(|example| example.start * shares < tokens * share);
        let shares: Vec<_> =
            (0..shares).map(|own| Share::new(bound(own)..bound(own + 1))).collect();
        let losses = job.map(gradients.iter_mut().enumerate(), |(own, gradient)| {
            let loss =
                dispatch!(simd => self.add_gradients(simd, &shares[own], weights, gradient, job))?;
            for other in shares[own + 1..].iter().chain(&shares[..own]) {
                dispatch!(simd => self.help(simd, other, weights, job))?;
            }
            Ok(loss)
        })?;
        self.gradients = gradients;
        Ok((losses.iter().sum(), self.gradients.iter().map(|gradient| &**gradient).collect()))
    }
}
