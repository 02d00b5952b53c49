//! Training: chooses the features, then minimises Σ weight·(−log P(labels)) + c1·‖w‖₁ + c2·‖w‖².

mod examples;
mod lbfgs;
mod online;
mod selection;
mod share;

use serde::Deserialize;

pub use examples::Examples;

use super::decode::{Constraints, Query, Request};
use super::features::{Features, Weights};
use super::input::{Labels, SentenceSource, Sentences};
use super::layout::check_labels;
use super::tagger::{Extractor, Tagger};
use super::templates::Templates;
use crate::runtime::memory::Aligned;
use crate::runtime::{Job, Lexicon, Result, ensure};
use selection::Tally;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    Lbfgs,
    Sgd,
    Perceptron,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Options {
    pub algorithm: Algorithm,
    pub c1: f64,
    pub c2: f64,
    /// Features whose values sum to less than this, in size, are left out.
    pub min_freq: f32,
    /// Whether an attribute has features for the labels that it was not seen with. `None` gives
    /// them to the frequent attributes, where they cost nothing.
    pub all_possible_states: Option<bool>,
    pub all_possible_transitions: bool,
    pub max_iterations: usize,
    pub num_memories: usize,
    /// Training ends when the gradient's length falls below this share of the weights'.
    pub epsilon: f64,
    /// It also ends when `period` iterations improve the loss by less than the share `delta`.
    pub period: usize,
    pub delta: f64,
    /// A sooner `period` and `delta`. They do not apply if an attribute has large values, as the loss
    /// then crosses plateaus on its way down.
    pub quick_stop: Option<(usize, f64)>,
    pub max_linesearch: usize,
    pub seed: u64,
}

impl Options {
    fn has_levelled(&self, losses: &[f64]) -> bool {
        let Some((last, earlier)) = losses.split_last() else { return false };
        let before = earlier.len().checked_sub(self.period).map(|index| earlier[index]);
        before.is_some_and(|before| (before - last).abs() <= self.delta * last)
    }
}

/// The negative log-likelihood of some examples, without the penalties.
pub trait Objective {
    /// The loss, and vectors that sum to its gradient.
    fn evaluate(&mut self, weights: &[f32], job: &Job) -> Result<(f64, Vec<&[f32]>)>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Continue,
    /// These weights are the result, unless later ones are kept too.
    Keep,
    Stop,
}

/// Is told the loss after each iteration, and the labels of the development set if there is one.
pub type Observer<'a> = &'a mut dyn FnMut(f64, Option<Vec<u32>>) -> Result<Verdict>;

/// Takes the loss and the weights after each iteration, and says whether to go on.
type Report<'a> = &'a mut dyn FnMut(f64, &[f32]) -> Result<bool>;

pub struct Trainer {
    options: Options,
    /// Has every feature, and the weights to start from.
    pub start: Tagger,
    /// For each slot, a factor that evens out the loss's curvature. It is 0 where there is no feature.
    scales: Aligned<f32>,
    development: Option<(Vec<Features>, Constraints)>,
}

impl Trainer {
    /// Reads the training data, and chooses the features: those that it shows, and those of `base`.
    /// The labels of `base` must be the first of the `labels`.
    pub fn new(
        source: SentenceSource,
        (gold, labels): (Labels, usize),
        mut templates: Option<Templates>,
        base: Option<&Tagger>,
        mut options: Options,
        job: &Job,
    ) -> Result<(Self, Examples)> {
        const LARGE_VALUE: f32 = 2.5;
        job.begin("reading", "sentences", Some(gold.offsets.len().saturating_sub(1) as u64));
        let mut held = Vec::new();
        if let Some(templates) = &mut templates {
            held = source.collect::<Result<_>>()?;
            templates.count_words(held.iter().filter_map(|sentences| match sentences {
                Sentences::Tokens(tokens) => Some(tokens),
                Sentences::Observed(_) => None,
            }));
        }
        let extractor = templates.map_or(Extractor::Given, |own| Extractor::Templates(own.into()));
        let (mut tally, mut units, none) = (Tally::new(labels), Vec::new(), Lexicon::default());
        let mut count = 0;
        let numbered = held.into_iter().map(Ok).chain(source).map(|sentences| {
            let sentences = sentences?;
            count += sentences.count();
            Ok((count - sentences.count(), sentences))
        });
        let observe = |(): &mut (), (first, sentences): (usize, Sentences)| {
            let mut observations = extractor.observe(sentences, &none)?;
            let tally = Tally::of_unit(&mut observations, &extractor, &gold, first, labels)?;
            job.advance(observations.offsets.len() - 1).map(|()| (observations, tally))
        };
        job.stream(
            numbered,
            || (),
            observe,
            |(observations, unit)| {
                units.push((observations, tally.absorb(unit)));
                Ok(())
            },
        )?;
        gold.check_count(count)?;
        ensure!(!gold.tokens.is_empty(), "there are no tokens to train on");
        check_labels(labels)?;

        let (start, scales, magnitude) = tally.select(extractor, base, &options, job)?;
        if let Some(quick) = options.quick_stop.filter(|_| magnitude < LARGE_VALUE) {
            (options.period, options.delta) = quick;
        }
        let features = job.map(units, |(observations, attributes)| {
            let mut features = Features::new(&observations, &attributes, &start.layout)?;
            features.shrink_to_fit();
            Ok(features)
        })?;
        let examples = Examples::new(features, gold, &start.layout)?;
        Ok((Self { options, start, scales, development: None }, examples))
    }

    pub fn set_development(
        &mut self,
        source: SentenceSource,
        constraints: Constraints,
        job: &Job,
    ) -> Result<()> {
        self.development = Some((examples::compile(&self.start, source, job)?, constraints));
        Ok(())
    }

    pub fn train(&self, examples: &mut Examples, observer: Observer, job: &Job) -> Result<Tagger> {
        let learn = match self.options.algorithm {
            Algorithm::Lbfgs => return self.minimize(examples, observer, job),
            Algorithm::Sgd => online::sgd,
            Algorithm::Perceptron => online::perceptron,
        };
        examples.divide_long();
        self.run(observer, job, |report| learn(self, examples, report, job))
    }

    /// Runs L-BFGS on an objective, whose examples may lie on other machines.
    pub fn minimize(
        &self,
        objective: &mut dyn Objective,
        observer: Observer,
        job: &Job,
    ) -> Result<Tagger> {
        self.run(observer, job, |report| lbfgs::minimize(self, objective, report, job))
    }

    fn run(
        &self,
        observer: Observer,
        job: &Job,
        optimize: impl FnOnce(Report) -> Result<Aligned<f32>>,
    ) -> Result<Tagger> {
        job.begin("training", "iterations", None);
        let mut kept = None;
        let last = optimize(&mut |loss, weights| {
            job.advance(1)?;
            let verdict = observer(loss, self.tag_development(weights, job)?)?;
            if verdict == Verdict::Keep {
                kept = Some(Aligned::from(weights));
            }
            Ok(verdict != Verdict::Stop)
        })?;
        let weights = kept.unwrap_or(last);
        ensure!(
            weights.iter().fold(true, |all, weight| all & weight.is_finite()),
            "training diverged; scale the features down, or raise c2"
        );
        self.start.pruned(&weights, job)
    }

    fn tag_development(&self, values: &[f32], job: &Job) -> Result<Option<Vec<u32>>> {
        let Some((units, constraints)) = &self.development else { return Ok(None) };
        let transitions = &constraints.apply(&self.start.layout, values)?;
        let request = Request { query: Query::Best, constraints, fixed: None, first: 0 };
        let weights = Weights { values, scale: 1.0, transitions };
        let paths =
            job.map(units, |unit| Ok(request.answer(unit, weights, &mut |_, _| ())?.paths.values))?;
        Ok(Some(paths.concat()))
    }
}
