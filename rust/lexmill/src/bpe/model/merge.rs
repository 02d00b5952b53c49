//! Applies merges to rows of symbols: always the pair of lowest rank, the leftmost among equals.
//!
//! Rows are merged side by side, in `columns`. A long one goes there as overlapping windows, which
//! `long_rows` joins again.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::alone::{FEW_ROWS, MOST_SYMBOLS};
use super::columns::Columns;
use super::dropout::{self, Dropper};
use super::long_rows::LongRow;
use super::pairs::{LANES, Lanes, PairRanks};
use crate::runtime::Ragged;

/// The most symbols in a column, and how far it is to the next window. In a run of one symbol,
/// tokens of up to 32 keep in step.
const WIDE: (usize, usize) = (128, 96);
/// Each merge scans a whole column, so these cost less for a symbol. Only runs have tokens too long
/// for them.
const NARROW: (usize, usize) = (48, 32);
/// The symbols that are merged together stay within the CPU's cache.
const BATCH_SYMBOLS: usize = 8192;

#[derive(Clone, Copy)]
pub struct Merger<'a> {
    pub pairs: PairRanks<'a>,
}

/// Kept between calls.
#[derive(Default)]
pub struct MergeScratch {
    /// A batch's rows and windows, from its first symbol on, and the row that each is of.
    windows: Vec<Range<usize>>,
    rows: Vec<usize>,
    /// The windows again, but empty for one that repeats the one before, as in a run.
    distinct: Vec<Range<usize>>,
    symbols: Vec<Lanes>,
    ranks: Vec<Lanes>,
    columns: Columns,
}

impl Merger<'_> {
    /// Adds a row of ids for each row of symbols. With a `dropper`, some merges are skipped.
    #[inline(never)]
    #[simd]
    pub fn merge<S: Simd>(
        self,
        simd: S,
        symbols: &Ragged<u32>,
        mut dropper: Option<&mut Dropper>,
        scratch: &mut MergeScratch,
        merged: &mut Ragged<u32>,
    ) {
        let MergeScratch { windows, rows, distinct, symbols: padded, ranks, columns } = scratch;
        let are_few =
            symbols.len() <= FEW_ROWS && symbols.ranges().all(|row| row.len() <= MOST_SYMBOLS);
        if are_few && dropper.is_none() {
            for row in symbols.rows() {
                self.merge_alone(simd, row, &mut merged.values);
                merged.end_row();
            }
            return;
        }
        let (mut next, mut long_row) = ((0, 0), LongRow::default());
        while next.0 < symbols.len() {
            let batch = next_batch(symbols, dropper.is_some(), &mut next, windows, rows);
            let own = &symbols.values[batch.clone()];
            distinct.clone_from(windows);
            for index in (1..rows.len()).filter(|&index| rows[index] == rows[index - 1]) {
                if own[windows[index].clone()] == own[windows[index - 1].clone()] {
                    distinct[index] = 0..0;
                }
            }
            columns.load(simd, distinct, own, self.rank_neighbours(simd, own, padded, ranks));
            columns.merge(simd, self.pairs, dropper.as_deref_mut());
            let mut column = 0;
            for (index, (window, &row)) in windows.iter().zip(&*rows).enumerate() {
                if distinct[index].len() == window.len() {
                    column = index;
                }
                let (whole, tokens) = (&symbols[row], columns.tokens(column));
                if window.len() == whole.len() {
                    match tokens {
                        Some(tokens) => tokens.for_each(|(id, _)| merged.values.push(id)),
                        None => merged.values.extend_from_slice(whole),
                    }
                } else if let Some(dropper) = &mut dropper {
                    self.merge_with_heap(whole, || dropper.keeps(), |id, _| merged.values.push(id));
                } else {
                    let start = batch.start + window.start - symbols.offsets[row];
                    long_row.add(self, whole, start..start + window.len(), tokens);
                    if start + window.len() < whole.len() {
                        continue;
                    }
                    long_row.finish(&mut merged.values);
                }
                merged.end_row();
            }
        }
    }

    /// The rank of each symbol with its next, and a vector of no meaning.
    #[inline(always)]
    fn rank_neighbours<'a, S: Simd>(
        self,
        simd: S,
        symbols: &[u32],
        padded: &mut Vec<Lanes>,
        ranks: &'a mut Vec<Lanes>,
    ) -> &'a [u32] {
        let vectors = symbols.len().div_ceil(LANES);
        ranks.resize(vectors + 1, [0; LANES]);
        padded.resize(vectors + 1, [0; LANES]);
        padded.as_flattened_mut()[..symbols.len()].copy_from_slice(symbols);
        let nexts = padded.as_flattened()[1..].as_chunks().0;
        self.pairs.rank_all(simd, padded, nexts, &mut ranks[..vectors]);
        ranks.as_flattened()
    }
}

/// Whether there is a run, of one symbol or a few, where the first two narrow windows would meet.
#[inline(always)]
fn repeats(symbols: &[u32]) -> bool {
    const PERIOD: usize = 12;
    symbols[NARROW.1..][..8] == symbols[NARROW.1 + PERIOD..][..8]
}

/// Lists the windows from `next` on, which is a row and a symbol in it. Returns what they cover.
#[inline(always)]
fn next_batch(
    symbols: &Ragged<u32>,
    drops: bool,
    next: &mut (usize, usize),
    windows: &mut Vec<Range<usize>>,
    rows: &mut Vec<usize>,
) -> Range<usize> {
    let (first, mut end) = (symbols.offsets[next.0] + next.1, 0);
    windows.clear();
    rows.clear();
    while next.0 < symbols.len() && symbols.offsets[next.0] + next.1 < first + BATCH_SYMBOLS {
        let (start, left) =
            (symbols.offsets[next.0] + next.1 - first, symbols[next.0].len() - next.1);
        let (window, stride) =
            if left <= WIDE.0 || repeats(&symbols[next.0][next.1..]) { WIDE } else { NARROW };
        // Windows that drop different merges would not join, so such a row gets an empty one.
        end = start + if drops && left > dropout::MAX_ROW { 0 } else { left.min(window) };
        windows.push(start..end);
        rows.push(next.0);
        *next = if drops || left <= window { (next.0 + 1, 0) } else { (next.0, next.1 + stride) };
    }
    first..first + end
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::runtime::simd::{Level, dispatch};

    fn textbook(merges: &[[u32; 3]], mut ids: Vec<u32>) -> Vec<u32> {
        let mut ranks = [[usize::MAX; 64]; 64];
        for (rank, &[left, right, _]) in merges.iter().enumerate() {
            ranks[left as usize][right as usize] = rank;
        }
        loop {
            let (mut best, mut at) = (usize::MAX, 0);
            for (place, &[left, right]) in ids.array_windows().enumerate() {
                if ranks[left as usize][right as usize] < best {
                    (best, at) = (ranks[left as usize][right as usize], place);
                }
            }
            let Some(merge) = merges.get(best) else { return ids };
            ids.splice(at..at + 2, [merge[2]]);
        }
    }

    #[test]
    fn merging_matches_the_textbook_for_merges_in_any_order() {
        let mut rng = SmallRng::seed_from_u64(7);
        let rounds = (0..400).step_by(7);
        for (round, shape) in rounds.flat_map(|round| (0..6).map(move |shape| (round, shape))) {
            let letters = rng.random_range(1..4);
            let new_merge = |id| [rng.random_range(0..id), rng.random_range(0..id), id];
            let mut merges: Vec<[u32; 3]> = (letters..letters + 30).map(new_merge).collect();
            if round % 2 == 0 {
                merges.shuffle(&mut rng);
            }
            let (rows, longest) =
                [(3, round + 1), (40, 30), (1, 3 * round + 1), (2, 18), (3, 17), (1, 1500)][shape];
            // The last shape is of long runs.
            let (odds, mut letter) = (if shape == 5 { 0.003 } else { 1.0 }, 0);
            let mut row = |_| {
                (0..rng.random_range(0..longest))
                    .map(|_| {
                        if rng.random_bool(odds) {
                            letter = rng.random_range(0..letters);
                        }
                        letter
                    })
                    .collect::<Vec<u32>>()
            };
            let symbols: Ragged<u32> = (0..rows).map(&mut row).collect();
            let expected: Ragged<u32> =
                symbols.rows().map(|row| textbook(&merges, row.to_vec())).collect();
            let table = crate::bpe::model::pairs::Pairs::new(&merges);
            let merger = Merger { pairs: table.ranks(&merges) };
            for &level in Level::available() {
                let mut scratch = MergeScratch::default();
                for dropper in [None, Some(&mut Dropper::new(0.0, 0, 0).unwrap())] {
                    let mut merged = Ragged::default();
                    dispatch!(level, simd => merger.merge(simd, &symbols, dropper, &mut scratch, &mut merged));
                    assert_eq!(merged, expected, "{level:?}");
                }
            }
        }
    }
}
