//! Training a sentence at a time: SGD, and the averaged perceptron.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use rand::seq::SliceRandom;

use super::examples::{Example, Examples, Scratch};
use super::{Report, Trainer};
use crate::crf::features::Weights;
use crate::crf::lattice::Transitions;
use crate::runtime::memory::Aligned;
use crate::runtime::simd::dispatch;
use crate::runtime::{Job, Result, seeded_rng};

struct Learner<'a> {
    examples: &'a Examples,
    job: &'a Job<'a>,
    /// 1 for each slot that is a feature, else 0.
    mask: Aligned<f32>,
    values: Aligned<f32>,
    transitions: Transitions,
    scratch: Scratch,
    /// Sentences seen so far.
    steps: f64,
}

impl<'a> Learner<'a> {
    fn new(trainer: &Trainer, examples: &'a Examples, job: &'a Job) -> Self {
        let mut mask = Aligned::from(&*trainer.scales);
        mask.iter_mut().for_each(|scale| *scale = f32::from(*scale > 0.0));
        let values = Aligned::from(&*trainer.start.weights);
        let (transitions, scratch) = Default::default();
        Self { examples, job, mask, values, transitions, scratch, steps: 0.0 }
    }

    /// One pass of SGD with the rate η = 1 / (1 / `first_rate` + λ·t), after Bottou (2012).
    ///
    /// The L2 penalty shrinks every weight at every step, which is kept as one common factor.
    /// Returns the sum of the losses as they were met, plus the penalty.
    #[simd]
    fn descend<S: Simd>(
        &mut self,
        simd: S,
        order: &[Example],
        first_rate: f64,
        lambda: f64,
    ) -> Result<f64> {
        let (mut loss, mut factor) = (0.0, 1.0);
        for (index, &example) in order.iter().enumerate() {
            self.examples.prefetch(*order.get(index + 1).unwrap_or(&example), &self.values);
            let rate = 1.0 / (1.0 / first_rate + lambda * self.steps);
            self.steps += 1.0;
            factor /= 1.0 + rate * lambda;
            self.examples.set_transitions(&mut self.transitions, &self.values, factor as f32);
            let weights = Weights {
                values: &self.values,
                scale: factor as f32,
                transitions: &self.transitions,
            };
            let own = self.examples.likelihood(simd, example, weights, &mut self.scratch);
            loss += f64::from(example.weight) * own;
            let (step, mask) = ((-rate / factor) as f32, Some(&*self.mask));
            self.examples.add_gradient(simd, example, &self.scratch, step, mask, &mut self.values);
            if factor < 1e-6 || index + 1 == order.len() {
                self.values.iter_mut().for_each(|value| *value *= factor as f32);
                factor = 1.0;
            }
            if index % 32 == 0 {
                self.job.check()?;
            }
        }
        let square: f64 = self.values.iter().map(|&value| f64::from(value * value)).sum();
        Ok(loss + 0.5 * lambda * order.len() as f64 * square)
    }

    /// One pass of the perceptron (Collins, 2002). `lags` sums each update times its step number,
    /// so that the mean of all the weights so far is `values` − `lags` / `steps`.
    #[simd]
    fn correct<S: Simd>(
        &mut self,
        simd: S,
        order: &[Example],
        rate: f32,
        lags: &mut [f32],
    ) -> Result<f64> {
        let mut loss = 0.0;
        self.examples.set_transitions(&mut self.transitions, &self.values, 1.0);
        for (index, &example) in order.iter().enumerate() {
            self.examples.prefetch(*order.get(index + 1).unwrap_or(&example), &self.values);
            let weights =
                Weights { values: &self.values, scale: 1.0, transitions: &self.transitions };
            let wrong = self.examples.mistakes(simd, example, weights, &mut self.scratch);
            if wrong > 0.0 {
                for (scale, target) in
                    [(-rate, &mut *self.values), (-rate * self.steps as f32, lags)]
                {
                    let mask = Some(&*self.mask);
                    self.examples.add_gradient(simd, example, &self.scratch, scale, mask, target);
                }
                self.examples.set_transitions(&mut self.transitions, &self.values, 1.0);
            }
            loss += f64::from(example.weight) * wrong;
            self.steps += 1.0;
            if index % 32 == 0 {
                self.job.check()?;
            }
        }
        Ok(loss)
    }
}

/// The first rate that does best on a sample, searched for by factors of two.
fn calibrate(
    trainer: &Trainer,
    examples: &Examples,
    sample: &[Example],
    lambda: f64,
    job: &Job,
) -> Result<f64> {
    let loss_at = |rate: f64| {
        let mut learner = Learner::new(trainer, examples, job);
        let loss = dispatch!(simd => learner.descend(simd, sample, rate, lambda))?;
        Ok(if loss.is_nan() { f64::INFINITY } else { loss })
    };
    // The largest scale belongs to the rarest feature, and the smallest to the steepest.
    let steepest = trainer.scales.iter().copied().filter(|&scale| scale > 0.0).fold(1.0, f32::min);
    let mut rate = f64::from(steepest * 10.0).powi(2).min(0.1);
    let losses: Vec<f64> = job.map([rate, 2.0 * rate], loss_at)?;
    let (factor, mut best) =
        if losses[1] < losses[0] { (2.0, losses[1]) } else { (0.5, losses[0]) };
    rate *= f64::max(factor, 1.0);
    for _ in 0..40 {
        let loss = loss_at(rate * factor)?;
        if loss >= best && best.is_finite() {
            break;
        }
        (rate, best) = (rate * factor, loss);
    }
    Ok(rate)
}

pub fn sgd(
    trainer: &Trainer,
    examples: &Examples,
    report: Report,
    job: &Job,
) -> Result<Aligned<f32>> {
    /// The loss of a first step does not depend on the rate, so a few examples are repeated.
    const LEAST_SAMPLE: usize = 8;
    const MOST_SAMPLE: usize = 1000;
    let (options, mut order) = (&trainer.options, examples.list.clone());
    let (lambda, mut rng) = (2.0 * options.c2 / order.len() as f64, seeded_rng(options.seed, 0));
    order.shuffle(&mut rng);
    let sample = order.iter().copied().cycle().take(order.len().clamp(LEAST_SAMPLE, MOST_SAMPLE));
    let rate = calibrate(trainer, examples, &sample.collect::<Vec<_>>(), lambda, job)?;
    let (mut learner, mut losses) = (Learner::new(trainer, examples, job), Vec::new());
    while losses.len() < options.max_iterations && !options.has_levelled(&losses) {
        order.shuffle(&mut rng);
        let loss = dispatch!(simd => learner.descend(simd, &order, rate, lambda))?;
        losses.push(loss);
        if !loss.is_finite() || !report(loss, &learner.values)? {
            break;
        }
    }
    Ok(learner.values)
}

/// The first rate from earlier weights, which a larger one would swamp. `None` if all are zero.
fn warm_rate(start: &[f32]) -> Option<f32> {
    const SHARE_OF_TYPICAL_WEIGHT: f64 = 0.1;
    let squares = start.iter().filter(|&&weight| weight != 0.0).map(|&own| f64::from(own).powi(2));
    let count = squares.clone().count() as f64;
    (count > 0.0).then(|| (SHARE_OF_TYPICAL_WEIGHT * (squares.sum::<f64>() / count).sqrt()) as f32)
}

pub fn perceptron(
    trainer: &Trainer,
    examples: &Examples,
    report: Report,
    job: &Job,
) -> Result<Aligned<f32>> {
    let (options, mut order) = (&trainer.options, examples.list.clone());
    let (mut learner, mut rng) =
        (Learner::new(trainer, examples, job), seeded_rng(options.seed, 0));
    let (mut lags, mut mean) =
        (Aligned::zeroed(learner.values.len()), Aligned::from(&*learner.values));
    let warm_rate = warm_rate(&learner.values);
    let (mut rate, mut last_loss) = (warm_rate.unwrap_or(1.0), f64::INFINITY);
    for _ in 0..options.max_iterations {
        order.shuffle(&mut rng);
        let loss = dispatch!(simd => learner.correct(simd, &order, rate, &mut lags))?;
        for ((mean, value), lag) in mean.iter_mut().zip(&*learner.values).zip(&*lags) {
            *mean = value - lag / learner.steps as f32;
        }
        if warm_rate.is_some() {
            // Steps that mend nothing are too short. The mean would lag behind the one that does.
            if loss == std::mem::replace(&mut last_loss, loss) {
                rate = (2.0 * rate).min(rate.max(1.0));
            } else if loss == 0.0 {
                mean.copy_from_slice(&learner.values);
            }
        }
        if !report(loss, &mean)? || loss <= options.epsilon * order.len() as f64 {
            break;
        }
    }
    Ok(mean)
}
