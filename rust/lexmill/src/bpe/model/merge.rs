//! Applies merges to rows of symbols: always the pair of lowest rank, the leftmost among equals.
//!
//! Within a row, each merge waits for the table lookups of the one before. So rows of like length
//! are stood side by side, one in each lane of a vector, and all take their next merge together.
//! A round has no branch that depends on a row, and its lookups overlap.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use fearless_simd_macros::simd;

use super::dropout::{self, Dropper};
use super::pairs::{NO_ID, NO_RANK, PairRanks};
use crate::runtime::Ragged;

/// The longest row that is merged in rounds, each of which scans all of it.
const MAX_ROW: usize = 128;
/// So few short rows, as in one short text, are quicker one at a time.
const FEW_ROWS: usize = 3;
pub(super) const LANES: usize = 16;
/// A candidate is a rank above this many bits of place, so the least is the one to merge.
pub(super) const PLACE_BITS: u32 = 8;
/// Above the candidate of every pair that merges.
pub(super) const NO_CANDIDATE: u32 = NO_RANK << PLACE_BITS;

/// What each row of a group has at one place.
pub(super) type Lanes = [u32; LANES];

#[derive(Clone, Copy)]
pub struct Merger<'a> {
    pub pairs: PairRanks<'a>,
}

/// Rows that stand side by side.
#[derive(Clone, Copy)]
struct Group {
    number: usize,
    first: usize,
    /// No row that can still merge is longer. One more place follows, with no symbol.
    height: usize,
    /// The least candidate of each row, and within a round the place of its merge.
    best: Lanes,
}

/// Kept between calls.
#[derive(Default)]
pub struct Columns {
    /// Of each symbol with its next, as the rows lie in the input.
    first_ranks: Vec<Lanes>,
    /// The length and number of each row that is given a lane.
    order: Vec<u64>,
    /// For each row, where its column starts among the ids, if it has one.
    starts: Vec<Option<usize>>,
    ids: Vec<Lanes>,
    ranks: Vec<Lanes>,
    groups: Vec<Group>,
    /// The two pairs that a round makes in each row: left ids, right ids, and ranks.
    made: [Vec<Lanes>; 3],
}

impl Columns {
    /// Gives a lane to each row that has a merge to make and is not too long.
    #[inline(always)]
    fn load(&mut self, symbols: &Ragged<u32>, max_row: usize) {
        let Self { first_ranks, order, starts, ids, ranks, groups, made } = self;
        let first_ranks = first_ranks.as_flattened();
        order.clear();
        for (row, range) in symbols.ranges().enumerate() {
            if (2..=max_row).contains(&range.len())
                && first_ranks[range.start..range.end - 1].iter().any(|&rank| rank != NO_RANK)
            {
                order.push((range.len() as u64) << 32 | row as u64);
            }
        }
        if order.len() > LANES {
            order.sort_unstable();
        }
        starts.clear();
        starts.resize(symbols.len(), None);
        ids.clear();
        ranks.clear();
        groups.clear();
        for (number, members) in order.rchunks(LANES).enumerate() {
            let height = members.iter().max().map_or(0, |longest| (longest >> 32) as usize);
            let first = ids.len();
            ids.resize(first + height + 1, [NO_ID; LANES]);
            ranks.resize(first + height + 1, [NO_RANK; LANES]);
            for (lane, row) in (0..LANES).zip(members.iter().map(|&own| own as u32 as usize)) {
                let cells = ids[first..].iter_mut().zip(&mut ranks[first..]);
                let range = symbols.range(row);
                let own = symbols.values[range.clone()].iter().zip(&first_ranks[range.clone()]);
                cells.zip(own).for_each(|((ids, ranks), (&id, &rank))| {
                    (ids[lane], ranks[lane]) = (id, rank);
                });
                ranks[first + range.len() - 1][lane] = NO_RANK;
                starts[row] = Some(first * LANES + lane);
            }
            groups.push(Group { number, first, height, best: [0; LANES] });
        }
        made.iter_mut().for_each(|own| own.resize(2 * groups.len(), [0; LANES]));
    }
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
        columns: &mut Columns,
        merged: &mut Ragged<u32>,
    ) {
        let max_row = if dropper.is_some() { dropout::MAX_ROW } else { MAX_ROW };
        let Columns { first_ranks, made: [lefts, ..], .. } = columns;
        let vectors = symbols.values.len().div_ceil(LANES);
        lefts.resize(vectors + 1, [0; LANES]);
        first_ranks.resize(vectors, [0; LANES]);
        lefts.as_flattened_mut()[..symbols.values.len()].copy_from_slice(&symbols.values);
        self.pairs.rank_all(simd, lefts, lefts.as_flattened()[1..].as_chunks().0, first_ranks);
        if dropper.is_none()
            && symbols.len() <= FEW_ROWS
            && symbols.ranges().all(|row| row.len() <= LANES)
        {
            for row in symbols.ranges() {
                let ranks = &first_ranks.as_flattened()[row.clone()];
                self.merge_alone(simd, &symbols.values[row], ranks, &mut merged.values);
                merged.end_row();
            }
            return;
        }
        columns.load(symbols, max_row);
        self.run_rounds(simd, columns, dropper.as_deref_mut());
        let ids = columns.ids.as_flattened();
        for (row, &start) in symbols.rows().zip(&columns.starts) {
            match (start, dropper.as_deref_mut()) {
                (Some(mut at), _) => {
                    while ids[at] != NO_ID {
                        merged.values.push(ids[at]);
                        at += LANES;
                    }
                }
                _ if row.len() <= max_row => merged.values.extend_from_slice(row),
                (_, None) => self.merge_by_windows(row, &mut merged.values),
                (_, Some(dropper)) => {
                    self.merge_with_heap(row, || dropper.keeps(), |id, _| merged.values.push(id))
                }
            }
            merged.end_row();
        }
    }

    /// Merges a row that lies along one vector. `live` has a bit for each symbol that is left.
    #[inline(always)]
    fn merge_alone<S: Simd>(self, simd: S, symbols: &[u32], ranks: &[u32], merged: &mut Vec<u32>) {
        let (mut ids, mut padded_ranks) = ([NO_ID; u32::BITS as usize + 1], [NO_RANK; LANES]);
        for (at, (&id, &rank)) in (0..LANES).zip(symbols.iter().zip(ranks)) {
            (ids[at], padded_ranks[at]) = (id, if at + 1 < symbols.len() { rank } else { NO_RANK });
        }
        let (places, mut live) =
            (u32x16::from_fn(simd, |lane| lane as u32), (1u32 << symbols.len()) - 1);
        let mut ranks = u32x16::load_array(simd, padded_ranks);
        while let best @ ..NO_CANDIDATE = (ranks << PLACE_BITS | places).reduce_min() {
            let (at, id) = (best % (1 << PLACE_BITS), self.pairs.merged(best >> PLACE_BITS));
            let later = live & u32::MAX << (at + 1);
            // A neighbour that is missing gets a place beyond the row.
            let before = (live & ((1 << at) - 1)).leading_zeros() ^ 31;
            let (right, after) = (later.trailing_zeros(), (later & (later - 1)).trailing_zeros());
            let id_at = |place: u32| ids[place.min(u32::BITS) as usize];
            let changes = [
                (before, self.pairs.rank(id_at(before), id)),
                (at, self.pairs.rank(id, id_at(after))),
                (right, NO_RANK),
            ];
            for (place, rank) in changes {
                ranks = places.simd_eq(place).select(u32x16::splat(simd, rank), ranks);
            }
            (ids[at as usize], live) = (id, live ^ 1 << right);
        }
        while live != 0 {
            merged.push(ids[live.trailing_zeros() as usize]);
            live &= live - 1;
        }
    }

    #[inline(always)]
    fn run_rounds<S: Simd>(
        self,
        simd: S,
        columns: &mut Columns,
        mut dropper: Option<&mut Dropper>,
    ) {
        let Columns { ids, ranks, groups, made: [lefts, rights, new_ranks], .. } = columns;
        for group in groups.iter_mut() {
            group.best = least_candidates(simd, &ranks[group.span()], 0).to_array();
        }
        if let Some(dropper) = &mut dropper {
            dropper.start(groups.len());
        }
        while !groups.is_empty() {
            let mut active = 0;
            for index in 0..groups.len() {
                let mut group = groups[index];
                let mut best = u32x16::load_array(simd, group.best);
                if let Some(dropper) = &mut dropper {
                    best = dropper.choose(simd, group.number, &ranks[group.span()], best);
                }
                if best.simd_lt(NO_CANDIDATE).any_true() {
                    let [before, joined, after] = self.join(simd, &mut group, best, ids);
                    lefts[2 * active..][..2].copy_from_slice(&[before, joined]);
                    rights[2 * active..][..2].copy_from_slice(&[joined, after]);
                    groups[active] = group;
                    active += 1;
                }
            }
            groups.truncate(active);
            let new_ranks = &mut new_ranks[..2 * active];
            self.pairs.rank_all(simd, lefts, rights, new_ranks);
            for (group, &new_ranks) in groups.iter_mut().zip(new_ranks.as_chunks().0) {
                group.enter_ranks(simd, new_ranks, ranks);
            }
        }
    }

    /// Makes each row's chosen merge. Returns the new ids, between those of their neighbours.
    #[inline(always)]
    fn join<S: Simd>(
        self,
        simd: S,
        group: &mut Group,
        chosen: u32x16<S>,
        ids: &mut [Lanes],
    ) -> [Lanes; 3] {
        let (merges, none) = (chosen.simd_lt(NO_CANDIDATE), u32x16::splat(simd, NO_ID));
        let at = merges.select(chosen & ((1 << PLACE_BITS) - 1), u32x16::splat(simd, 1 << 16));
        let joined = merges.select(self.pairs.merged_all(simd, chosen >> PLACE_BITS), none);
        let (ids, mut before, mut after) = (&mut ids[group.span()], none, none);
        let (mut here, mut distance) = (u32x16::load_array(simd, ids[0]), at.cast_signed());
        for place in 0..ids.len() - 1 {
            let next = u32x16::load_array(simd, ids[place + 1]);
            before = distance.simd_eq(1).select(here, before);
            after = distance.simd_eq(-1).select(next, after);
            let moved = distance.simd_eq(0).select(joined, next);
            ids[place] = distance.simd_gt(0).select(here, moved).to_array();
            (here, distance) = (next, distance - 1);
        }
        group.best = at.to_array();
        [before.to_array(), joined.to_array(), after.to_array()]
    }
}

impl Group {
    #[inline(always)]
    fn span(&self) -> std::ops::Range<usize> {
        self.first..self.first + self.height + 1
    }

    /// Closes up the ranks as the ids were, and finds the next candidates.
    #[inline(always)]
    fn enter_ranks<S: Simd>(&mut self, simd: S, [before, after]: [Lanes; 2], ranks: &mut [Lanes]) {
        let (before, after) = (u32x16::load_array(simd, before), u32x16::load_array(simd, after));
        let (ranks, mut best) = (&mut ranks[self.span()], u32x16::splat(simd, u32::MAX));
        let mut here = u32x16::load_array(simd, ranks[0]);
        let mut distance = u32x16::load_array(simd, self.best).cast_signed();
        for place in 0..ranks.len() - 1 {
            let next = u32x16::load_array(simd, ranks[place + 1]);
            let kept = distance.simd_eq(1).select(before, here);
            let rank = distance.simd_gt(0).select(kept, distance.simd_eq(0).select(after, next));
            ranks[place] = rank.to_array();
            best = best.min(rank << PLACE_BITS | place as u32);
            (here, distance) = (next, distance - 1);
        }
        (self.best, self.height) = (best.to_array(), self.height - 1);
    }
}

/// Each row's least candidate from `floor` up, less the floor. Those below wrap around, past all others.
#[inline(always)]
pub(super) fn least_candidates<S: Simd>(
    simd: S,
    ranks: &[Lanes],
    floor: impl SimdInto<u32x16<S>, S>,
) -> u32x16<S> {
    let (floor, mut best) = (floor.simd_into(simd), u32x16::splat(simd, u32::MAX));
    for (place, &ranks) in (0..).zip(ranks) {
        best = best.min((u32x16::load_array(simd, ranks) << PLACE_BITS | place) - floor);
    }
    best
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
            let (rows, longest) =
                [(3, round + 1), (40, 30), (1, 3 * round), (2, 18), (3, 17)][round % 5];
            let mut row = |_| {
                (0..rng.random_range(0..longest))
                    .map(|_| rng.random_range(0..letters))
                    .collect::<Vec<u32>>()
            };
            let symbols: Ragged<u32> = (0..rows).map(&mut row).collect();
            let expected: Ragged<u32> =
                symbols.rows().map(|row| textbook(&merges, row.to_vec())).collect();
            let table = crate::bpe::model::pairs::Pairs::new(&merges);
            let merger = Merger { pairs: table.ranks(&merges) };
            for &level in Level::available() {
                for dropper in [None, Some(&mut Dropper::new(0.0, 0, 0).unwrap())] {
                    let (mut merged, mut columns) = Default::default();
                    dispatch!(level, simd => merger.merge(simd, &symbols, dropper, &mut columns, &mut merged));
                    assert_eq!(merged, expected, "{level:?}");
                }
            }
        }
    }
}
