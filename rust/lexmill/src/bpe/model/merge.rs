//! Applies merges to rows of symbols: always the pair of lowest rank, the leftmost among equals.
//!
//! Within a row, each merge waits for the table lookups of the one before. So many rows take their
//! merges together, in rounds: the loops of a round have no branches, and their lookups overlap.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use fearless_simd_macros::simd;

use super::pairs::{NO_ID, NO_RANK, PairRanks};
use crate::runtime::Ragged;

/// The longest row that is merged in rounds, each of which scans all of it.
pub(super) const MAX_ROW: usize = 128;
const LANES: usize = 16;
const LANE_BITS: u32 = 8;

#[derive(Clone, Copy)]
pub struct Merger<'a> {
    pub pairs: PairRanks<'a>,
}

#[derive(Clone, Copy)]
struct Row {
    start: u32,
    len: u32,
    /// One for each symbol, then one for each stale candidate that dropout keeps.
    lanes: u32,
    /// Dropout has refused the candidates below this.
    least: u32,
}

/// Rows that are being merged, as linked lists with `NO_ID` between them. Kept between calls.
#[derive(Default)]
pub struct Lists {
    ids: Vec<u32>,
    /// The previous symbol and the next.
    links: Vec<[u32; 2]>,
    /// Of each symbol with its next.
    ranks: Vec<u32>,
    starts: Vec<u32>,
    active: Vec<Row>,
    /// A round's merges: the left symbol, the rank, and a spare lane.
    chosen: Vec<[u32; 3]>,
    /// The pairs that those merges make: left ids, right ids, ranks, and places.
    made: [Vec<u32>; 4],
}

impl Lists {
    #[inline(always)]
    pub(super) fn load<'a, const DROPS: bool>(&mut self, rows: impl Iterator<Item = &'a [u32]>) {
        self.ids.clear();
        self.ids.push(NO_ID);
        self.starts.clear();
        self.active.clear();
        for symbols in rows {
            let (start, len) = (self.ids.len() as u32, symbols.len() as u32);
            self.ids.extend_from_slice(symbols);
            self.ids.resize(self.ids.len() + if DROPS { symbols.len().max(1) } else { 1 }, NO_ID);
            self.starts.push(start);
            self.active.push(Row { start, len, lanes: len, least: 0 });
        }
        self.ids.resize(self.ids.len().next_multiple_of(LANES) + LANES + 1, NO_ID);
        self.ranks.resize(self.ids.len() - 1, 0);
        self.links.clear();
        self.links.extend((0..self.ids.len() as u32).map(|at| [at.wrapping_sub(1), at + 1]));
        self.chosen.resize(self.active.len(), [0; 3]);
        self.made.iter_mut().for_each(|own| own.resize(2 * self.active.len() + LANES, 0));
    }

    /// The tokens of a row, each with the symbol where it starts.
    #[inline(always)]
    pub(super) fn tokens(&self, row: usize) -> impl Iterator<Item = (u32, usize)> {
        let start = self.starts[row] as usize;
        let places = std::iter::successors(Some(start), |&at| Some(self.links[at][1] as usize));
        places.map(move |at| (self.ids[at], at - start)).take_while(|token| token.0 != NO_ID)
    }
}

impl Merger<'_> {
    /// Adds a row of ids for each row of symbols.
    #[simd]
    pub fn merge<S: Simd>(
        self,
        simd: S,
        symbols: &Ragged<u32>,
        lists: &mut Lists,
        ids: &mut Ragged<u32>,
    ) {
        let long = |row: &[u32], ids: &mut Vec<u32>| self.merge_by_windows(simd, row, ids);
        lists.load::<false>(symbols.rows().filter(|row| row.len() <= MAX_ROW));
        self.run_rounds::<S, false>(simd, lists, || true);
        collect(symbols, lists, long, ids);
    }

    /// BPE-dropout: `keep` is asked about each candidate, and those that it refuses are offered
    /// again once it accepts one. As in the reference, that includes candidates which an earlier
    /// merge has made stale. Leaving them out would make the same probability drop more.
    #[simd]
    pub fn merge_some<S: Simd>(
        self,
        simd: S,
        symbols: &Ragged<u32>,
        mut keep: impl FnMut() -> bool,
        lists: &mut Lists,
        ids: &mut Ragged<u32>,
    ) {
        lists.load::<true>(symbols.rows().filter(|row| row.len() <= MAX_ROW));
        self.run_rounds::<S, true>(simd, lists, &mut keep);
        let long = |row: &[u32], ids: &mut Vec<u32>| {
            self.merge_with_heap(row, &mut keep, |id, _| ids.push(id))
        };
        collect(symbols, lists, long, ids);
    }

    #[simd]
    pub(super) fn run_rounds<S: Simd, const DROPS: bool>(
        self,
        simd: S,
        lists: &mut Lists,
        mut keep: impl FnMut() -> bool,
    ) {
        let Lists { ids, links, ranks, active, chosen, made, .. } = lists;
        let (ids, links, ranks, mut active) =
            (&mut ids[..], &mut links[..], &mut ranks[..], &mut active[..]);
        let (chosen, [lefts, rights, new_ranks, places]) =
            (&mut chosen[..], made.each_mut().map(|own| &mut own[..]));
        self.pairs.rank_all(simd, ids, &ids[1..], ranks);
        while !active.is_empty() {
            let (mut going_on, mut merging) = (0, 0);
            for index in 0..active.len() {
                let mut row = active[index];
                let best = best_candidate::<S, DROPS>(simd, ranks, row);
                let (lane, rank) = (best % (1 << LANE_BITS), best >> LANE_BITS);
                let (at, exists) = (row.start + lane, rank != NO_RANK);
                chosen[merging] = [at, rank, row.start + row.lanes];

                let mut merges = exists;
                if DROPS {
                    let is_kept = exists & keep();
                    let at = (at * u32::from(is_kept)) as usize;
                    (ranks[at], merges) = (NO_RANK, (lane < row.len) & (ids[at] != NO_ID));
                    row.least = best.wrapping_add(1) * u32::from(!is_kept);
                    row.lanes += u32::from(merges);
                }
                active[going_on] = row;
                going_on += usize::from(exists);
                merging += usize::from(merges);
            }
            let pairs = lefts.as_chunks_mut().0.iter_mut().zip(rights.as_chunks_mut().0);
            for ((&[at, rank, spare], (lefts, rights)), places) in
                chosen[..merging].iter().zip(pairs).zip(places.as_chunks_mut().0)
            {
                let ([previous, right], merged) = (links[at as usize], self.pairs.merged(rank));
                let next = links[right as usize][1];
                if DROPS {
                    (ranks[spare as usize], ids[right as usize]) =
                        (ranks[previous as usize], NO_ID);
                } else {
                    ranks[right as usize] = NO_RANK;
                }
                (ids[at as usize], links[at as usize][1], links[next as usize][0]) =
                    (merged, next, at);
                (*lefts, *rights, *places) = (
                    [ids[previous as usize], merged],
                    [merged, ids[next as usize]],
                    [previous, at],
                );
            }
            // Whole vectors are quicker than a scalar remainder, unless there is nothing else.
            let count =
                if merging < 3 { 2 * merging } else { (2 * merging).next_multiple_of(LANES) };
            self.pairs.rank_all(simd, lefts, rights, &mut new_ranks[..count]);
            places[..2 * merging]
                .iter()
                .zip(&*new_ranks)
                .for_each(|(&at, &rank)| ranks[at as usize] = rank);
            active = &mut active[..going_on];
        }
    }
}

/// The least rank of a row, above its lane.
#[inline(always)]
fn best_candidate<S: Simd, const DROPS: bool>(simd: S, ranks: &[u32], row: Row) -> u32 {
    // Subtracting the least makes refused candidates wrap around, to beyond all the others.
    let least = if DROPS { row.least } else { 0 };
    let (mut best, mut at) = (u32x16::splat(simd, u32::MAX), 0);
    loop {
        let lanes = u32x16::from_fn(simd, |lane| lane as u32) + at;
        let vector = u32x16::from_slice(simd, &ranks[(row.start + at) as usize..][..LANES]);
        best = lanes
            .simd_lt(row.lanes)
            .select(best.min(((vector << LANE_BITS) | lanes) - least), best);
        at += LANES as u32;
        if at >= row.lanes {
            return best.reduce_min().saturating_add(least);
        }
    }
}

#[inline(always)]
fn collect(
    symbols: &Ragged<u32>,
    lists: &Lists,
    mut merge_long: impl FnMut(&[u32], &mut Vec<u32>),
    ids: &mut Ragged<u32>,
) {
    let mut short_rows = 0..;
    for row in symbols.rows() {
        if row.len() > MAX_ROW {
            merge_long(row, &mut ids.values);
        } else if let Some(index) = short_rows.next() {
            lists.tokens(index).for_each(|(id, _)| ids.values.push(id));
        }
        ids.end_row();
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::runtime::simd::{Level, dispatch};

    fn textbook(merges: &[[u32; 3]], mut ids: Vec<u32>) -> Vec<u32> {
        let rank = |pair: &[u32]| merges.iter().rposition(|merge| merge[..2] == *pair);
        while let Some((rank, at)) =
            ids.windows(2).enumerate().filter_map(|(at, pair)| Some((rank(pair)?, at))).min()
        {
            ids.splice(at..at + 2, [merges[rank][2]]);
        }
        ids
    }

    #[test]
    fn merging_matches_the_textbook_for_merges_in_any_order() {
        let mut rng = SmallRng::seed_from_u64(7);
        for round in 0..400 {
            let letters = rng.random_range(1..4);
            let new_merge = |id| [rng.random_range(0..id), rng.random_range(0..id), id];
            let mut merges: Vec<[u32; 3]> = (letters..letters + 30).map(new_merge).collect();
            if round % 2 == 0 {
                merges.shuffle(&mut rng);
            }
            let mut row = |_| {
                (0..rng.random_range(0..round + 1))
                    .map(|_| rng.random_range(0..letters))
                    .collect::<Vec<u32>>()
            };
            let symbols: Ragged<u32> = (0..3).map(&mut row).collect();
            let expected: Ragged<u32> =
                symbols.rows().map(|row| textbook(&merges, row.to_vec())).collect();
            let table = crate::bpe::model::pairs::Pairs::new(&merges);
            let merger = Merger { pairs: table.ranks(&merges) };
            for &level in Level::available() {
                let (mut plain, mut kept, mut lists) =
                    <(Ragged<u32>, Ragged<u32>, Lists)>::default();
                dispatch!(level, simd => merger.merge(simd, &symbols, &mut lists, &mut plain));
                dispatch!(level, simd => merger.merge_some(simd, &symbols, || true, &mut lists, &mut kept));
                assert_eq!((&plain, &kept), (&expected, &expected), "{level:?}");
            }
        }
    }
}
