//! Counts which words occur near which, in bounded memory.
//!
//! The corpus is taken a stretch at a time. For each word, its places in the stretch are visited
//! and its neighbours summed in a dense row, so nothing is hashed or sorted. Words are dealt to
//! shards, and each shard's counts from all the stretches are summed at the end.

use super::corpus::{Blocks, Corpus, END};
use super::sparse::Sparse;
use crate::runtime::memory::prefetch;
use crate::runtime::{Job, Ragged, Result, ensure};

pub(super) const SHARDS: usize = 512;

#[derive(Clone, Copy, Debug)]
pub struct WindowOptions {
    pub window: usize,
    /// Whether a neighbour at distance d counts 1/d, as in GloVe, rather than 1.
    pub harmonic: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct PmiOptions {
    /// log(shift) is subtracted, as negative sampling with that many noise words does.
    pub shift: f64,
    /// Context counts are raised to this power.
    pub smoothing: f64,
}

/// A word, a neighbour and their count, whose bits are those of an `f32`.
pub(super) type Entry = [u32; 3];

/// Symmetric. Shard `s` holds the entries of the words `s`, `s + SHARDS` and so on, in that order.
pub struct Cooccurrences {
    pub(super) shards: Blocks,
    pub(super) words: usize,
}

/// One word's neighbours.
struct DenseRow {
    counts: Vec<f64>,
    /// The first `used` are the neighbours with a count.
    neighbours: Vec<u32>,
    used: usize,
}

impl DenseRow {
    fn new(words: usize) -> Self {
        Self { counts: vec![0.0; words], neighbours: vec![0; words + 1], used: 0 }
    }

    #[inline(always)]
    fn add(&mut self, neighbour: u32, count: f64) {
        let total = &mut self.counts[neighbour as usize];
        self.neighbours[self.used] = neighbour;
        self.used += usize::from(*total == 0.0);
        *total += count;
    }

    fn drain_into(&mut self, word: u32, entries: &mut Vec<Entry>) {
        let mut entry = |&neighbour: &u32| {
            [
                word,
                neighbour,
                (std::mem::take(&mut self.counts[neighbour as usize]) as f32).to_bits(),
            ]
        };
        entries.extend(self.neighbours[..std::mem::take(&mut self.used)].iter().map(&mut entry));
    }
}

impl Cooccurrences {
    pub fn count(corpus: Corpus, options: WindowOptions, job: &Job) -> Result<Self> {
        ensure!((1..=10_000).contains(&options.window), "window must be between 1 and 10000");
        corpus.check_neighbours()?;
        let (words, budget) = (corpus.vocabulary.len(), corpus.memory_budget);
        // A stretch and its index take 8 bytes a word.
        let stretch_len = (budget / 8).clamp(1 << 16, 1 << 30);
        let (mut runs, mut stretch, mut carried) = (Blocks::new(budget), Vec::new(), 0);
        job.begin("counting", "blocks", Some(corpus.blocks.len() as u64));
        for block in 0..corpus.blocks.len() {
            stretch.extend_from_slice(&corpus.blocks.get(block)?);
            if stretch.len() >= stretch_len || block + 1 == corpus.blocks.len() {
                count_stretch(&stretch, carried, words, options, &mut runs, job)?;
                carried = stretch.len().min(options.window);
                stretch.drain(..stretch.len() - carried);
            }
            job.advance(1)?;
        }
        drop((stretch, corpus));
        if runs.len() == SHARDS {
            return Ok(Self { shards: runs, words });
        }

        let mut shards = Blocks::new(budget);
        let merge = |row: &mut DenseRow, shard: usize| {
            let mut entries: Vec<Entry> = Vec::new();
            // One run at a time, so that memory follows the distinct pairs, not the corpus.
            for run in (shard..runs.len()).step_by(SHARDS) {
                entries.extend_from_slice(runs.get(run)?.as_chunks().0);
                entries.sort_by_key(|entry| entry[0]);
                for same_word in std::mem::take(&mut entries).chunk_by(|a, b| a[0] == b[0]) {
                    same_word.iter().for_each(|&[_, neighbour, count]| {
                        row.add(neighbour, f32::from_bits(count).into())
                    });
                    row.drain_into(same_word[0][0], &mut entries);
                }
            }
            Ok(entries.into_flattened())
        };
        job.stream(
            (0..SHARDS).map(Ok),
            || DenseRow::new(words),
            merge,
            |shard| shards.push(shard),
        )?;
        Ok(Self { shards, words })
    }

    pub(super) fn len(&self) -> usize {
        (0..SHARDS).map(|shard| self.shards.len_of(shard) / 3).sum()
    }

    /// The matrix of `value(word, neighbour, count)`, where that is positive.
    pub fn to_sparse(
        &self,
        value: impl Fn(usize, usize, f32) -> f32 + Sync,
        job: &Job,
    ) -> Result<Sparse> {
        let convert = |shard: usize| {
            let entries = self.shards.get(shard)?;
            let mut entries = entries.as_chunks::<3>().0;
            let mut rows = Ragged::default();
            for word in (shard..self.words).step_by(SHARDS) {
                let row = entries
                    .split_off(..entries.partition_point(|entry| entry[0] as usize == word))
                    .unwrap_or_default();
                let values = row.iter().map(|&[_, neighbour, count]| {
                    (neighbour, value(word, neighbour as usize, f32::from_bits(count)))
                });
                rows.push_row(values.filter(|entry| entry.1 > 0.0));
            }
            Ok(rows)
        };
        let shards = job.map(0..SHARDS, convert)?;
        let rows = (0..self.words)
            .map(|word| shards[word % SHARDS][word / SHARDS].iter().copied())
            .collect();
        Ok(Sparse { rows, columns: self.words })
    }

    /// max(0, log(#(w,c) / (#(w)·P(c))) − log shift), with P(c) ∝ #(c)^smoothing (Levy et al., 2015).
    pub fn positive_pmi(&self, options: PmiOptions, job: &Job) -> Result<Sparse> {
        let mut totals = vec![0.0; self.words];
        for shard in 0..SHARDS {
            for &[word, _, count] in self.shards.get(shard)?.as_chunks().0 {
                totals[word as usize] += f64::from(f32::from_bits(count));
            }
        }
        let smoothed_total: f64 = totals.iter().map(|total| total.powf(options.smoothing)).sum();
        let base = (smoothed_total / options.shift).ln();
        let logs: Vec<f64> = totals.iter().map(|total| total.ln()).collect();
        self.to_sparse(
            |word, context, count| {
                count.ln() + (base - logs[word] - options.smoothing * logs[context]) as f32
            },
            job,
        )
    }
}

/// Adds a run to every shard. The first `carried` ids ended the last stretch, so pairs among them
/// have been counted.
fn count_stretch(
    ids: &[u32],
    carried: usize,
    words: usize,
    options: WindowOptions,
    runs: &mut Blocks,
    job: &Job,
) -> Result<()> {
    let places = Ragged::grouped(
        words,
        (0..).zip(ids).filter(|&(_, &id)| id != END).map(|(place, &id)| (id as usize, place)),
    );
    let weights: Vec<f64> = (1..=options.window)
        .map(|distance| if options.harmonic { 1.0 / distance as f64 } else { 1.0 })
        .collect();
    let count_shard = |row: &mut DenseRow, shard: usize| {
        let mut entries = Vec::new();
        for word in (shard..words).step_by(SHARDS) {
            let places: &[u32] = &places[word];
            for (index, &place) in places.iter().enumerate() {
                let later =
                    ids.as_ptr().wrapping_add(*places.get(index + 4).unwrap_or(&0) as usize);
                [later.wrapping_sub(options.window), later.wrapping_add(options.window)]
                    .into_iter()
                    .for_each(prefetch);
                let place = place as usize;
                let before = ids[..if place < carried { 0 } else { place }]
                    .iter()
                    .rev()
                    .take_while(|&&id| id != END);
                before.zip(&weights).for_each(|(&id, &weight)| row.add(id, weight));
                let after = ids[place + 1..].iter().take_while(|&&id| id != END).zip(&weights);
                after
                    .skip(carried.saturating_sub(place + 1))
                    .for_each(|(&id, &weight)| row.add(id, weight));
            }
            row.drain_into(word as u32, &mut entries);
        }
        Ok(entries.into_flattened())
    };
    job.stream((0..SHARDS).map(Ok), || DenseRow::new(words), count_shard, |run| runs.push(run))
        .map(drop)
}
