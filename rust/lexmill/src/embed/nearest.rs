//! Exact nearest neighbours: the largest scaled dot products, with no matrix of scores in between.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::best::{Best, Match};
use crate::runtime::memory::Aligned;
use crate::runtime::simd::{MAX_LANES, dispatch, load, store, vectors};
use crate::runtime::{Job, Result};

/// Rows that meet a panel in one step. Their sums fill the registers.
const ROWS: usize = 6;
/// Vectors in a panel, which is transposed so that each lane is one of them.
const PANEL: usize = 4 * MAX_LANES;
/// Values that stay in a CPU's cache.
const CACHED: usize = 1 << 15;

type Panel = [[f32; PANEL]];

fn transposed(values: &[f32], columns: usize) -> Aligned<f32> {
    let mut panels = Aligned::zeroed(values.len().next_multiple_of(PANEL * columns));
    for (index, vector) in values.chunks(columns).enumerate() {
        let start = index / PANEL * PANEL * columns + index % PANEL;
        panels[start..]
            .iter_mut()
            .step_by(PANEL)
            .zip(vector)
            .for_each(|(cell, &value)| *cell = value);
    }
    panels
}

/// Gives `take` a row's index, a first lane, and that row's products with the panel's vectors from
/// there on. It covers the first `used` lanes.
#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    rows: &[f32],
    panel: &Panel,
    used: usize,
    take: impl FnMut(usize, usize, S::f32s),
) {
    // AVX-512 has twice the registers.
    if S::f32s::LEN == MAX_LANES && used > 2 * MAX_LANES {
        multiply_by::<S, 4>(simd, rows, panel, used, take);
    } else {
        multiply_by::<S, 2>(simd, rows, panel, used, take);
    }
}

#[inline(always)]
fn multiply_by<S: Simd, const N: usize>(
    simd: S,
    rows: &[f32],
    panel: &Panel,
    used: usize,
    mut take: impl FnMut(usize, usize, S::f32s),
) {
    let (lanes, columns, count) = (S::f32s::LEN, panel.len(), rows.len() / panel.len());
    for offset in (0..used).step_by(N * lanes).map(|offset| offset.min(PANEL - N * lanes)) {
        for first in (0..count).step_by(ROWS) {
            let values: [&[f32]; ROWS] = std::array::from_fn(|row| {
                &rows[(first + row).min(count - 1) * columns..][..columns]
            });
            let mut sums = [[S::f32s::splat(simd, 0.0); N]; ROWS];
            for column in 0..columns {
                for (sums, values) in sums.iter_mut().zip(values) {
                    for (vector, sum) in sums.iter_mut().enumerate() {
                        *sum = load(simd, &panel[column], offset + vector * lanes)
                            .mul_add(values[column], *sum);
                    }
                }
            }
            for (row, sums) in (first..count).zip(sums) {
                for (vector, sum) in sums.into_iter().enumerate() {
                    take(row, offset + vector * lanes, sum);
                }
            }
        }
    }
}

/// The lanes whose scores are not barred.
#[inline(always)]
fn rising<S: Simd>(scores: S::f32s, bars: S::f32s) -> impl Iterator<Item = usize> {
    let mut lanes = (!scores.simd_le(bars)).to_bitmask();
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros() as usize)?;
        lanes &= lanes - 1;
        Some(lane)
    })
}

/// Rows of `columns` values, each of whose scores is multiplied by its scale.
#[derive(Clone, Copy)]
pub struct Candidates<'a> {
    pub values: &'a [f32],
    pub scales: &'a [f32],
    pub columns: usize,
}

impl Candidates<'_> {
    /// The `k` best matches of each query, the best first. `k` must be from 1 to the number of rows.
    pub fn nearest(self, queries: &[f32], k: usize, job: &Job) -> Result<Vec<Match>> {
        let group = (CACHED / self.columns).clamp(1, 4 * PANEL).next_multiple_of(PANEL);
        let block = (CACHED / self.columns).max(1).next_multiple_of(ROWS);
        self.search(queries.len() / self.columns, group, k, job, |own, rows, best| {
            let panels = transposed(
                &queries[own.start * self.columns..own.end * self.columns],
                self.columns,
            );
            for start in rows.clone().step_by(block) {
                let rows = start..rows.end.min(start + block);
                for (panel, best) in
                    panels.as_chunks().0.chunks(self.columns).zip(best.chunks_mut(PANEL))
                {
                    dispatch!(simd => self.offer_products(simd, rows.clone(), panel, best));
                }
                job.advance(rows.len() * best.len())?;
            }
            Ok(())
        })
    }

    /// As [`Self::nearest`], for the queries b − a + c, where `[a, b, c]` are rows of `words`. Many
    /// analogies share few words, so each word is multiplied once and the products are added.
    pub fn nearest_to_analogies(
        self,
        words: &[f32],
        analogies: &[[u32; 3]],
        k: usize,
        job: &Job,
    ) -> Result<Vec<Match>> {
        self.search(analogies.len(), analogies.len().max(1), k, job, |_, rows, best| {
            let mut products = Aligned::try_zeroed(words.len() / self.columns * PANEL)?;
            for start in rows.clone().step_by(PANEL) {
                let rows = start..rows.end.min(start + PANEL);
                dispatch!(simd => self.offer_sums(simd, rows.clone(), words, analogies, products.as_chunks_mut().0, best));
                job.advance(rows.len() * best.len())?;
            }
            Ok(())
        })
    }

    /// Has `scan` offer a range of rows to each `group` of the `count` queries. Where the groups are
    /// too few for the threads, the rows are shared out too.
    fn search(
        self,
        count: usize,
        group: usize,
        k: usize,
        job: &Job,
        scan: impl Fn(Range<usize>, Range<usize>, &mut [Best]) -> Result<()> + Sync,
    ) -> Result<Vec<Match>> {
        let (rows, groups) = (self.scales.len(), count.div_ceil(group));
        let shares = (job.threads() / groups.max(1)).min(self.values.len() / (8 * CACHED)).max(1);
        job.begin("searching", "scores", Some(count as u64 * rows as u64));
        let mut parts = job
            .map(0..groups * shares, |task| {
                let (first, share) = (task / shares * group, task % shares);
                let own = first..count.min(first + group);
                let mut best: Vec<_> = own.clone().map(|_| Best::new(k)).collect();
                scan(own, rows * share / shares..rows * (share + 1) / shares, &mut best)
                    .map(|()| best)
            })?
            .into_iter();
        let mut found = Vec::with_capacity(count * k);
        while let Some(mut best) = parts.next() {
            for later in parts.by_ref().take(shares - 1) {
                best.iter_mut().zip(later).for_each(|(best, later)| best.absorb(later));
            }
            found.extend(best.into_iter().flat_map(Best::finish));
        }
        Ok(found)
    }

    #[inline(always)]
    fn rows(&self, rows: &Range<usize>) -> &[f32] {
        &self.values[rows.start * self.columns..rows.end * self.columns]
    }

    #[simd]
    fn offer_products<S: Simd>(
        self,
        simd: S,
        rows: Range<usize>,
        queries: &Panel,
        best: &mut [Best],
    ) {
        let mut bars: [f32; PANEL] =
            std::array::from_fn(|lane| best.get(lane).map_or(f32::INFINITY, |best| best.bar));
        multiply(
            simd,
            self.rows(&rows),
            queries,
            best.len(),
            #[inline(always)]
            |row, at, products| {
                let scores = products * self.scales[rows.start + row];
                for lane in rising::<S>(scores, load(simd, &bars, at)) {
                    if let Some(best) = best.get_mut(at + lane) {
                        best.offer(rows.start + row, scores[lane]);
                        bars[at + lane] = best.bar;
                    }
                }
            },
        );
    }

    #[simd]
    fn offer_sums<S: Simd>(
        self,
        simd: S,
        rows: Range<usize>,
        words: &[f32],
        analogies: &[[u32; 3]],
        products: &mut Panel,
        best: &mut [Best],
    ) {
        let (panel, mut scales) = (transposed(self.rows(&rows), self.columns), [0.0; PANEL]);
        scales[..rows.len()].copy_from_slice(&self.scales[rows.clone()]);
        multiply(
            simd,
            words,
            panel.as_chunks().0,
            PANEL,
            #[inline(always)]
            |word, at, own| {
                store::<S>(own * load(simd, &scales, at), &mut products[word], at);
            },
        );
        for (analogy, best) in analogies.iter().zip(best) {
            let [a, b, c] = analogy.map(|word| &products[word as usize]);
            for at in vectors::<S>(PANEL) {
                let scores = load(simd, b, at) - load(simd, a, at) + load(simd, c, at);
                for lane in rising::<S>(scores, S::f32s::splat(simd, best.bar))
                    .filter(|lane| at + lane < rows.len())
                {
                    best.offer(rows.start + at + lane, scores[lane]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::runtime::simd::Level;

    /// Small whole numbers make every sum exact, and many scores equal.
    #[test]
    fn both_searches_match_sorting_every_score() {
        let mut rng = SmallRng::seed_from_u64(5);
        for (rows, columns, count, k) in
            [(1, 1, 1, 1), (7, 3, 70, 7), (200, 17, 300, 3), (6001, 100, 5, 10)]
        {
            let mut random =
                |len| (0..len).map(|_| rng.random_range(-3..4) as f32).collect::<Vec<_>>();
            let (values, words) = (random(rows * columns), random(9 * columns));
            let scales: Vec<f32> = random(rows).iter().map(|value| value + 4.0).collect();
            let analogies: Vec<[u32; 3]> =
                (0..count).map(|_| [0; 3].map(|_| rng.random_range(0..9))).collect();
            let word = |word: u32, column| words[word as usize * columns + column];
            let queries: Vec<f32> = (analogies.iter())
                .flat_map(|&[a, b, c]| {
                    (0..columns).map(move |at| word(b, at) - word(a, at) + word(c, at))
                })
                .collect();
            let sorted = |query: &[f32]| {
                let dot =
                    |row: &[f32]| row.iter().zip(query).map(|(a, b)| a * b).sum::<f32>() + 0.0;
                let mut all: Vec<Match> = values
                    .chunks(columns)
                    .zip(&scales)
                    .map(|(row, scale)| dot(row) * scale)
                    .enumerate()
                    .collect();
                all.sort_by(|a, b| b.1.total_cmp(&a.1));
                all.into_iter().take(k)
            };
            let expected: Vec<Match> = queries.chunks(columns).flat_map(sorted).collect();
            let (candidates, job) =
                (Candidates { values: &values, scales: &scales, columns }, Job::new(Some(3)));
            for level in Level::available().iter().rev() {
                Level::force(level.name()).unwrap();
                assert_eq!(candidates.nearest(&queries, k, &job).unwrap(), expected);
                assert_eq!(
                    candidates.nearest_to_analogies(&words, &analogies, k, &job).unwrap(),
                    expected
                );
            }
        }
    }
}
