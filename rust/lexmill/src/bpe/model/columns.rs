//! Merges many short rows at once.
//!
//! Within a row, each merge waits for the table lookups of the one before. So rows of like length
//! are stood side by side, one in each lane of a vector, and all take their next merge together.
//! A round has no branch that depends on a row, and its lookups overlap.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use fearless_simd_macros::simd;

use super::dropout::Dropper;
use super::pairs::{ID_BITS, LANES, Lanes, NO_ID, NO_RANK, PairRanks};

/// A candidate is a rank above this many bits of place, so the least is the one to merge.
pub const PLACE_BITS: u32 = 8;
pub const PLACE_MASK: u32 = (1 << PLACE_BITS) - 1;
/// Above the candidate of every pair that merges.
pub const NO_CANDIDATE: u32 = NO_RANK << PLACE_BITS;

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

#[derive(Default)]
pub struct Columns {
    /// The length and number of each row that is given a lane.
    order: Vec<u64>,
    /// For each row, where its column starts among the tokens, if it has one.
    starts: Vec<Option<usize>>,
    /// The place where each token started out, above its id.
    tokens: Vec<Lanes>,
    /// Of each token with its next.
    ranks: Vec<Lanes>,
    groups: Vec<Group>,
    /// The two pairs that a round makes in each row: left ids, right ids, and ranks.
    made: [Vec<Lanes>; 3],
}

impl Columns {
    /// Gives a lane to each row that has a merge to make. `ranks` has each symbol's with its next,
    /// and a vector more.
    #[inline(always)]
    pub fn load<S: Simd>(
        &mut self,
        simd: S,
        rows: &[Range<usize>],
        symbols: &[u32],
        ranks: &[u32],
    ) {
        self.order.resize(rows.len(), 0);
        let (lanes, mut count) = (u32x16::from_fn(simd, |lane| lane as u32), 0);
        for (number, row) in (0..).zip(rows) {
            let (mut at, mut merges) = (row.start, false);
            while at + 1 < row.end {
                let is_rank = u32x16::from_slice(simd, &ranks[at..][..LANES]).simd_lt(NO_RANK);
                merges |= (is_rank & lanes.simd_lt((row.end - 1 - at) as u32)).any_true();
                at += LANES;
            }
            self.order[count] = (row.len() as u64) << 32 | number;
            count += usize::from(merges);
        }
        self.order.truncate(count);
        self.order.sort_unstable();
        self.starts.clear();
        self.starts.resize(rows.len(), None);
        self.tokens.clear();
        self.ranks.clear();
        self.groups.clear();
        for (number, members) in self.order.rchunks(LANES).enumerate() {
            let (first, height) = (self.tokens.len(), (members[members.len() - 1] >> 32) as usize);
            self.tokens.resize(first + height + 1, [NO_ID; LANES]);
            self.ranks.resize(first + height + 1, [NO_RANK; LANES]);
            for (lane, member) in (0..LANES).zip(members.iter().map(|&own| own as u32 as usize)) {
                let row = &rows[member];
                let cells = self.tokens[first..].iter_mut().zip(&mut self.ranks[first..]);
                let own = symbols[row.clone()].iter().zip(&ranks[row.clone()]);
                for (place, ((tokens, ranks), (&id, &rank))) in (0..).zip(cells.zip(own)) {
                    (tokens[lane], ranks[lane]) = (place << ID_BITS | id, rank);
                    // Keeps the loop scalar. Scatters are slower.
                    std::hint::black_box(());
                }
                self.ranks[first + row.len() - 1][lane] = NO_RANK;
                self.starts[member] = Some(first * LANES + lane);
            }
            self.groups.push(Group { number, first, height, best: [0; LANES] });
        }
        self.made.iter_mut().for_each(|own| own.resize(2 * self.groups.len(), [0; LANES]));
    }

    /// Each id of a merged row, with the symbol where it starts. `None` if nothing in it merges.
    #[inline(always)]
    pub fn tokens(&self, row: usize) -> Option<impl Iterator<Item = (u32, usize)>> {
        let (all, mut at) = (self.tokens.as_flattened(), self.starts[row]?);
        Some(std::iter::from_fn(move || {
            let token = all[at];
            at += LANES;
            (token != NO_ID).then_some((token & NO_ID, (token >> ID_BITS) as usize))
        }))
    }

    #[inline(never)]
    #[simd]
    pub fn merge<S: Simd>(&mut self, simd: S, pairs: PairRanks, mut dropper: Option<&mut Dropper>) {
        let Self { tokens, ranks, groups, made: [lefts, rights, new_ranks], .. } = self;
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
                    let [before, joined, after] = group.join(simd, pairs, best, tokens);
                    lefts[2 * active..][..2].copy_from_slice(&[before, joined]);
                    rights[2 * active..][..2].copy_from_slice(&[joined, after]);
                    groups[active] = group;
                    active += 1;
                }
            }
            groups.truncate(active);
            pairs.rank_all(simd, lefts, rights, &mut new_ranks[..2 * active]);
            for (group, &new_ranks) in groups.iter_mut().zip(new_ranks.as_chunks().0) {
                group.enter_ranks(simd, new_ranks, ranks);
            }
        }
    }
}

impl Group {
    #[inline(always)]
    fn span(&self) -> Range<usize> {
        self.first..self.first + self.height + 1
    }

    /// Makes each row's chosen merge. Returns the new ids, between those of their neighbours.
    #[inline(always)]
    fn join<S: Simd>(
        &mut self,
        simd: S,
        pairs: PairRanks,
        chosen: u32x16<S>,
        tokens: &mut [Lanes],
    ) -> [Lanes; 3] {
        let (merges, none) = (chosen.simd_lt(NO_CANDIDATE), u32x16::splat(simd, NO_ID));
        let at = merges.select(chosen & PLACE_MASK, u32x16::splat(simd, 1 << 16));
        let joined = merges.select(pairs.merged_all(simd, chosen >> PLACE_BITS), none);
        let (tokens, mut before, mut after) = (&mut tokens[self.span()], none, none);
        let (mut here, mut distance) = (u32x16::load_array(simd, tokens[0]), at.cast_signed());
        for place in 0..tokens.len() - 1 {
            let next = u32x16::load_array(simd, tokens[place + 1]);
            before = distance.simd_eq(1).select(here, before);
            after = distance.simd_eq(-1).select(next, after);
            let moved = distance.simd_eq(0).select(here & !NO_ID | joined, next);
            tokens[place] = distance.simd_gt(0).select(here, moved).to_array();
            (here, distance) = (next, distance - 1);
        }
        self.best = at.to_array();
        [(before & NO_ID).to_array(), joined.to_array(), (after & NO_ID).to_array()]
    }

    /// Closes up the ranks as the tokens were, and finds the next candidates.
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
pub fn least_candidates<S: Simd>(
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
