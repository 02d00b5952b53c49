//! The lattice on batches of scores that were computed elsewhere, such as by a neural network.

use super::lattice::{Buffers, Counts, Lattice, Transitions, stride};
use crate::runtime::simd::dispatch;
use crate::runtime::{Job, Result, ensure, seeded_rng};

/// Lattice cells × labels worth handing to another thread.
const WORK_PER_SHARE: usize = 1 << 20;

pub struct Batch<'a> {
    /// Sequences, steps and labels.
    pub shape: [usize; 3],
    pub emissions: &'a [f32],
    /// Sequences × steps. The steps where it is false are skipped.
    pub mask: &'a [bool],
    /// `[from][to]`
    pub transitions: &'a [f32],
    pub start: &'a [f32],
    pub end: &'a [f32],
}

/// The label of a skipped step, or of a path that does not exist.
pub const NO_LABEL: i64 = -1;

fn are_scores(scores: &[f32]) -> bool {
    scores.iter().fold(true, |all, &score| all & (score < f32::INFINITY))
}

fn scatter(path: &[u32], steps: &[usize], out: &mut [i64]) {
    steps.iter().zip(path).for_each(|(&step, &label)| out[step] = label.into());
}

/// Exactly `count` parts of equal length, which may be empty.
fn parts<T>(mut values: &mut [T], count: usize) -> impl Iterator<Item = &mut [T]> {
    let len = values.len() / count.max(1);
    (0..count).map(move |_| values.split_off_mut(..len).expect("the parts fit"))
}

impl Batch<'_> {
    /// Calls `visit` with each sequence's lattice, the steps that it is made of, and its output.
    fn for_each<T: Send>(
        &self,
        outputs: impl Iterator<Item = T>,
        job: &Job,
        visit: impl Fn(&mut Lattice, &[usize], &mut Counts, T) -> Result<()> + Sync,
    ) -> Result<()> {
        let [sequences, steps, labels] = self.shape;
        ensure!(
            labels > 0
                && (self.emissions.len(), self.mask.len())
                    == (sequences * steps * labels, sequences * steps)
                && self.transitions.len() == labels * labels
                && (self.start.len(), self.end.len()) == (labels, labels),
            "the shapes of the scores do not fit together"
        );
        ensure!(
            [self.transitions, self.start, self.end].into_iter().all(are_scores),
            "the transition, start or end scores hold NaN or +inf"
        );
        let mut transitions = Transitions::default();
        transitions.set(labels, self.transitions, labels, 1.0);
        let per_share = (WORK_PER_SHARE / (steps * labels * stride(labels)).max(1)).max(1);
        let mut outputs = outputs.enumerate();
        let shares: Vec<Vec<_>> = (0..sequences.div_ceil(per_share))
            .map(|_| outputs.by_ref().take(per_share).collect())
            .collect();
        let work = |(buffers, counts, kept): &mut (Buffers, Counts, Vec<usize>), share: Vec<_>| {
            for (index, output) in share {
                kept.clear();
                kept.extend((0..steps).filter(|step| self.mask[index * steps + step]));
                let mut lattice = Lattice::new(&transitions, buffers, kept.len());
                for (row, step) in lattice.states_mut().chunks_mut(stride(labels)).zip(&*kept) {
                    row[labels..].fill(f32::NEG_INFINITY);
                    row[..labels].copy_from_slice(
                        &self.emissions[(index * steps + step) * labels..][..labels],
                    );
                }
                lattice.add_ends(self.start, self.end);
                ensure!(
                    are_scores(lattice.states_mut()),
                    "the emissions of sequence {index} hold NaN or +inf"
                );
                visit(&mut lattice, kept, counts, output)?;
            }
            Ok(())
        };
        job.for_each(shares, Default::default, work).map(drop)
    }

    /// Writes each sequence's best paths and their scores. The outputs set how many.
    pub fn best_paths(&self, paths: &mut [i64], scores: &mut [f64], job: &Job) -> Result<()> {
        let [sequences, ..] = self.shape;
        paths.fill(NO_LABEL);
        scores.fill(f64::NEG_INFINITY);
        let outputs = parts(paths, sequences).zip(parts(scores, sequences));
        self.for_each(outputs, job, |lattice, steps, _, (paths, scores)| {
            let found = dispatch!(simd => lattice.best_paths(simd, scores.len()));
            for ((path, score), (out, out_score)) in
                found.iter().zip(parts(paths, scores.len()).zip(scores))
            {
                scatter(path, steps, out);
                *out_score = *score;
            }
            Ok(())
        })
    }

    /// Writes `count` random paths for each sequence.
    pub fn sample(&self, count: usize, seed: u64, paths: &mut [i64], job: &Job) -> Result<()> {
        paths.fill(NO_LABEL);
        let outputs = (0..).zip(parts(paths, self.shape[0]));
        self.for_each(outputs, job, |lattice, steps, _, (index, paths)| {
            let (mut rng, mut path) = (seeded_rng(seed, index), vec![0; steps.len()]);
            if dispatch!(simd => lattice.sum_paths(simd)) > f64::NEG_INFINITY {
                for out in parts(paths, count) {
                    lattice.sample(&mut rng, &mut path);
                    scatter(&path, steps, out);
                    job.check()?;
                }
            }
            Ok(())
        })
    }

    /// Writes log Z and the expected counts of labels and transitions, which are its gradient.
    ///
    /// Given `tags`, the score and the counts of that path are subtracted, which leaves its negative
    /// log-likelihood. The outputs must start as zeros.
    pub fn expectations(&self, tags: Option<&[i64]>, out: Expectations, job: &Job) -> Result<()> {
        let [sequences, steps, labels] = self.shape;
        ensure!(tags.is_none_or(|tags| tags.len() == self.mask.len()), "every step needs a tag");
        let outputs = (out.values.iter_mut().enumerate())
            .zip(parts(out.states, sequences).zip(parts(out.pairs, sequences)))
            .zip(parts(out.ends, sequences));
        self.for_each(outputs, job, |lattice, kept, counts, output| {
            let (((index, value), (states, pairs)), ends) = output;
            *value = dispatch!(simd => lattice.sum_paths(simd));
            counts.reset(lattice);
            dispatch!(simd => lattice.add_expectations(simd, 1.0, counts));
            if let Some(tags) = tags {
                let tags = kept.iter().map(|step| tags[index * steps + step]);
                if let Some(tag) = tags.clone().find(|&tag| tag as u64 >= labels as u64) {
                    ensure!(
                        false,
                        "sequence {index} has the tag {tag} at a step that is not masked"
                    );
                }
                let path: Vec<u32> = tags.map(|tag| tag as u32).collect();
                let score = lattice.path_score(&path);
                *value = if score.is_finite() { (*value - score).max(0.0) } else { f64::INFINITY };
                lattice.add_path(&path, -1.0, counts);
            }
            let rows = || counts.states().chunks(stride(labels)).map(|row| &row[..labels]);
            for (row, step) in rows().zip(kept) {
                states[step * labels..][..labels].copy_from_slice(row);
            }
            for (out, row) in pairs.chunks_mut(labels).zip(counts.pairs().chunks(stride(labels))) {
                out.copy_from_slice(&row[..labels]);
            }
            for (out, row) in ends.chunks_mut(labels).zip(rows().take(1).chain(rows().next_back()))
            {
                out.copy_from_slice(row);
            }
            Ok(())
        })
    }
}

pub struct Expectations<'a> {
    /// One for each sequence.
    pub values: &'a mut [f64],
    /// In the shape of the emissions.
    pub states: &'a mut [f32],
    /// For each sequence, `[from][to]`.
    pub pairs: &'a mut [f32],
    /// For each sequence, the rows of `states` for its first step and its last.
    pub ends: &'a mut [f32],
}
