//! Tagging: a tagger's answers about sentences, under hard constraints.

use std::cell::RefCell;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::features::{Features, Weights, Workspace};
use super::input::{Labels, SentenceSource, Sentences};
use super::lattice::{Lattice, Transitions};
use super::layout::Layout;
use super::summed::{AddScores, Scratch};
use super::tagger::Tagger;
use crate::runtime::simd::dispatch;
use crate::runtime::{Job, Ragged, Result, ensure};

/// Scores that are 0 where a label or a transition is allowed, and -∞ where it is not.
#[derive(Clone)]
pub struct Constraints {
    /// `[from][to]`
    pub transitions: Vec<f32>,
    pub start: Vec<f32>,
    pub end: Vec<f32>,
}

impl Constraints {
    pub(super) fn apply(&self, layout: &Layout, weights: &[f32]) -> Result<Transitions> {
        let labels = layout.labels;
        ensure!(
            [self.transitions.len(), self.start.len(), self.end.len()]
                == [labels * labels, labels, labels],
            "the constraints do not fit the labels"
        );
        let learnt = weights.chunks(layout.stride).flat_map(|row| &row[..labels]);
        let scores: Vec<f32> = self.transitions.iter().zip(learnt).map(|(a, b)| a + b).collect();
        let mut transitions = Transitions::default();
        transitions.set(labels, &scores, labels, 1.0);
        transitions.enable_pruning();
        Ok(transitions)
    }
}

#[derive(Clone, Copy)]
pub enum Query {
    /// The best path.
    Best,
    /// The best path, and for each token the probability of its label, then that of the label
    /// before it given its own.
    Confidence,
    /// For each token, the probability of each label.
    Marginals,
    /// Up to this many paths for each sentence, and the probability of each.
    Ranked(usize),
    /// For each sentence, the log-probability of the fixed labels.
    Likelihood,
}

#[derive(Default)]
pub struct Tagged {
    pub paths: Ragged<u32>,
    /// A row for each sentence.
    pub values: Ragged<f64>,
}

pub struct Decoder {
    pub tagger: Arc<Tagger>,
    constraints: Constraints,
    transitions: Transitions,
}

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::default();
}

impl Decoder {
    pub fn new(tagger: Arc<Tagger>, constraints: Constraints) -> Result<Self> {
        let transitions = constraints.apply(&tagger.layout, &tagger.weights)?;
        Ok(Self { tagger, constraints, transitions })
    }

    /// Only paths that agree with the `fixed` labels count.
    pub fn run(
        &self,
        source: SentenceSource,
        query: Query,
        fixed: Option<&Labels>,
        job: &Job,
    ) -> Result<Tagged> {
        job.begin("tagging", "sentences", None);
        let (mut all, mut count) = (Tagged::default(), 0);
        let numbered = source.map(|sentences| {
            let sentences = sentences?;
            count += sentences.count();
            Ok((count - sentences.count(), sentences))
        });
        let weights =
            Weights { values: &self.tagger.weights, scale: 1.0, transitions: &self.transitions };
        let tag = |scratch: &mut Scratch, (first, sentences): (usize, Sentences)| {
            let count = sentences.count();
            let request = Request { query, constraints: &self.constraints, fixed, first };
            let tagged = self.tagger.with_scores(sentences, scratch, |features, add_scores| {
                request.answer(features, weights, add_scores)
            })?;
            job.advance(count).map(|()| tagged)
        };
        let keep = |tagged: Tagged| {
            all.paths.append(&tagged.paths);
            all.values.append(&tagged.values);
            Ok(())
        };
        job.stream(numbered, Scratch::default, tag, keep)?;
        fixed.map_or(Ok(()), |fixed| fixed.check_count(count)).map(|()| all)
    }
}

pub(super) struct Request<'a> {
    pub query: Query,
    pub constraints: &'a Constraints,
    pub fixed: Option<&'a Labels>,
    /// The number of the first sentence.
    pub first: usize,
}

impl Request<'_> {
    pub fn answer(
        &self,
        features: &Features,
        weights: Weights,
        add_scores: AddScores,
    ) -> Result<Tagged> {
        /// The memory of a longer sentence is not kept for the next call.
        const KEPT_STEPS: usize = 1000;
        let (mut tagged, mut workspace, mut longest) = (Tagged::default(), WORKSPACE.take(), 0);
        for sentence in 0..features.sentences() {
            features.prefetch(sentence, weights.values);
            let mut lattice =
                dispatch!(simd => features.score(simd, sentence, weights, &mut workspace));
            add_scores(features.tokens(sentence), lattice.states_mut());
            let number = self.first + sentence;
            longest = longest.max(lattice.len());
            let score =
                dispatch!(simd => self.answer_one(simd, &mut lattice, number, &mut tagged))?;
            ensure!(
                score != f64::NEG_INFINITY,
                "no labels for sentence {number} meet the constraints and the fixed labels"
            );
            ensure!(
                score.is_finite(),
                "the scores of sentence {number} overflow; scale its features"
            );
            tagged.values.end_row();
        }
        if longest <= KEPT_STEPS {
            WORKSPACE.set(workspace);
        }
        Ok(tagged)
    }

    /// Returns a score that is finite if all went well.
    #[simd]
    fn answer_one<S: Simd>(
        &self,
        simd: S,
        lattice: &mut Lattice,
        sentence: usize,
        Tagged { paths, values }: &mut Tagged,
    ) -> Result<f64> {
        lattice.add_ends(&self.constraints.start, &self.constraints.end);
        let unfixed = matches!(self.query, Query::Likelihood).then(|| lattice.sum_paths(simd));
        if let Some(fixed) = self.fixed {
            let start = fixed.start_of(sentence, lattice.len())?;
            if let Some((path, log_z)) = fixed.path(start, lattice.len()).zip(unfixed) {
                values.values.push((lattice.path_score(path) - log_z).min(0.0));
                return Ok(log_z);
            }
            lattice.restrict(&fixed.tokens, start);
        }
        if let Query::Best = self.query {
            let score = lattice.best_path(simd, &mut paths.values);
            paths.end_row();
            return Ok(score);
        }
        let (log_z, values) = (lattice.sum_paths(simd), &mut values.values);
        match self.query {
            Query::Marginals => {
                let marginals = (0..lattice.len()).flat_map(|step| lattice.marginals(step));
                values.extend(marginals.map(|&probability| f64::from(probability)));
            }
            Query::Ranked(count) => {
                for (path, score) in lattice.best_paths(simd, count) {
                    paths.push_row(path);
                    values.push((score - log_z).min(0.0).exp());
                }
            }
            Query::Confidence => {
                lattice.best_path(simd, &mut paths.values);
                paths.end_row();
                let (path, mut before) = (&paths[paths.len() - 1], Vec::new());
                for (step, &label) in path.iter().enumerate() {
                    let given = step.checked_sub(1).map_or(1.0, |previous| {
                        lattice.conditional(previous, Some(label), &mut before);
                        before[path[previous] as usize]
                    });
                    values.extend([lattice.marginals(step)[label as usize].into(), given]);
                }
            }
            Query::Best | Query::Likelihood => {
                values.extend(unfixed.map(|unfixed| (log_z - unfixed).min(0.0)));
            }
        }
        Ok(unfixed.unwrap_or(log_z))
    }
}
