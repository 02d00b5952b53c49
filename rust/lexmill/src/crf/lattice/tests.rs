//! The lattice against the enumeration of every path.

use fearless_simd::prelude::*;
use rand::prelude::*;

use super::*;
use crate::runtime::simd::{Level, dispatch};

struct Case {
    labels: usize,
    states: Vec<Vec<f32>>,
    /// By step, then `[from][to]`.
    pairs: Vec<Vec<f32>>,
    is_shared: bool,
}

impl Case {
    fn random(rng: &mut SmallRng) -> Self {
        let (labels, len) =
            *[(1, 4), (2, 7), (3, 5), (5, 1), (17, 3), (35, 2)].choose(rng).unwrap();
        let (scale, holes) = (*[0.0, 1.0, 8.0, 300.0].choose(rng).unwrap(), rng.random_bool(0.4));
        let is_shared = rng.random();
        let mut draw = |count: usize| -> Vec<f32> {
            let score = |_| match holes && rng.random_bool(0.3) {
                true => f32::NEG_INFINITY,
                false => scale * rng.random_range(-1.0..1.0),
            };
            (0..count).map(score).collect()
        };
        let states = (0..len).map(|_| draw(labels)).collect();
        let mut pairs: Vec<_> = (0..len).map(|_| draw(labels * labels)).collect();
        if is_shared {
            pairs = vec![pairs[0].clone(); len];
        }
        Self { labels, states, pairs, is_shared }
    }

    fn score(&self, path: &[u32]) -> f64 {
        let label = |step: usize| path[step] as usize;
        let pair = |step: usize| self.pairs[step][label(step - 1) * self.labels + label(step)];
        let states = (0..path.len()).map(|step| self.states[step][label(step)]);
        states.chain((1..path.len()).map(pair)).map(f64::from).sum()
    }

    /// Every possible path with its score, the best first.
    fn enumerate(&self) -> Vec<(Vec<u32>, f64)> {
        let (labels, len) = (self.labels as u32, self.states.len() as u32);
        let digits = |code: u32| (0..len).map(|step| code / labels.pow(step) % labels).collect();
        let paths = (0..labels.pow(len)).map(digits);
        let mut all: Vec<_> =
            paths.map(|path: Vec<u32>| (path.clone(), self.score(&path))).collect();
        all.retain(|path| path.1.is_finite());
        all.sort_by(|a, b| b.1.total_cmp(&a.1));
        all
    }

    fn transitions(&self) -> Transitions {
        let (mut shared, mut by_step) = <(Transitions, Transitions)>::default();
        shared.set(self.labels, &self.pairs[0], self.labels, 1.0);
        shared.enable_pruning();
        by_step.set_by_step(&shared, self.states.len(), |scores| {
            let rows = self.pairs.iter().flat_map(|matrix| matrix.chunks(self.labels));
            for (row, from) in scores.chunks_mut(stride(self.labels)).zip(rows) {
                row[..self.labels].copy_from_slice(from);
            }
        });
        if self.is_shared { shared } else { by_step }
    }
}

fn check<S: Simd>(simd: S, case: &Case) {
    let (all, transitions) = (case.enumerate(), case.transitions());
    let (mut buffers, stride) = (Buffers::default(), stride(case.labels));
    let mut lattice = Lattice::new(&transitions, &mut buffers, case.states.len());
    for (row, states) in lattice.states_mut().chunks_mut(stride).zip(&case.states) {
        row.copy_from_slice(transitions.blank_row());
        row[..case.labels].copy_from_slice(states);
    }
    let is_near = |a: f64, b: f64| a == b || (a - b).abs() < 1e-3;

    let ranked = lattice.best_paths(simd, 20);
    assert_eq!(ranked.len(), all.len().min(20));
    for (index, ((path, score), expected)) in ranked.iter().zip(&all).enumerate() {
        assert!(is_near(*score, expected.1) && is_near(case.score(path), *score));
        assert!(is_near(lattice.path_score(path), *score));
        assert!(ranked[..index].iter().all(|other| other.0 != *path));
    }

    let best = all.first().map_or(0.0, |path| path.1);
    let log_z = best + all.iter().map(|path| (path.1 - best).exp()).sum::<f64>().ln();
    assert!(is_near(lattice.sum_paths(simd), log_z));
    let mut difference = Counts::default();
    difference.reset(&lattice);
    lattice.add_expectations(simd, 2.0, &mut difference);
    for (path, score) in &all {
        lattice.add_path(path, -2.0 * (score - log_z).exp() as f32, &mut difference);
    }
    assert!(difference.states().iter().chain(difference.pairs()).all(|gap| gap.abs() < 1e-3));
}

#[test]
fn paths_and_sums_match_enumeration() {
    let mut rng = SmallRng::seed_from_u64(11);
    for _ in 0..400 {
        let case = Case::random(&mut rng);
        for &level in Level::available() {
            dispatch!(level, simd => check(simd, &case));
        }
    }
}
