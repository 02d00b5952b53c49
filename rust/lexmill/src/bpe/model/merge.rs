//! Applies merges to a row of symbols: always the pair of lowest rank, the leftmost among equals.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use fearless_simd_macros::simd;

use super::pairs::{self, NO_ID, NO_RANK};

/// The most symbols whose ranks are kept in vector registers.
const WINDOW: usize = 64;

#[derive(Clone, Copy)]
pub struct Merger<'a> {
    pub table: &'a [u64],
    /// Left id, right id and merged id, by rank.
    pub merges: &'a [[u32; 3]],
}

impl Merger<'_> {
    #[inline(always)]
    pub fn merge<S: Simd>(self, simd: S, symbols: &[u32], ids: &mut Vec<u32>) {
        if symbols.len() <= WINDOW {
            self.merge_at_once::<S, false>(simd, symbols, || true, |id, _| ids.push(id));
        } else {
            self.merge_by_windows(simd, symbols, ids);
        }
    }

    /// `emit` gets each token and the symbol where it starts.
    ///
    /// With `DROPS`, `keep` is asked about each candidate, and those that it refuses are offered
    /// again once it accepts one. As in the reference, that includes candidates which an earlier
    /// merge has made stale: leaving them out would make the same dropout stronger.
    #[inline(always)]
    pub fn merge_at_once<S: Simd, const DROPS: bool>(
        self,
        simd: S,
        symbols: &[u32],
        keep: impl FnMut() -> bool,
        mut emit: impl FnMut(u32, usize),
    ) {
        match symbols.len() {
            0 => {}
            1 => emit(symbols[0], 0),
            2..=16 => self.merge_in_registers::<S, 1, DROPS>(simd, symbols, keep, emit),
            17..=32 => self.merge_in_registers::<S, 2, DROPS>(simd, symbols, keep, emit),
            33..=WINDOW => self.merge_in_registers::<S, 4, DROPS>(simd, symbols, keep, emit),
            _ => self.merge_with_heap(symbols, keep, emit),
        }
    }

    #[simd]
    fn merge_in_registers<S: Simd, const N: usize, const DROPS: bool>(
        self,
        simd: S,
        symbols: &[u32],
        mut keep: impl FnMut() -> bool,
        mut emit: impl FnMut(u32, usize),
    ) {
        // A candidate is its rank above its position. Slot `WINDOW` stands for "no neighbour".
        let candidate =
            |at: usize, left, right| pairs::rank(self.table, left, right) << 8 | at as u32;
        let mut ids = [NO_ID; WINDOW + 1];
        let mut initial = [[u32::MAX; 16]; N];
        for (at, pair) in symbols.windows(2).enumerate() {
            initial.as_flattened_mut()[at] = candidate(at, pair[0], pair[1]);
            (ids[at], ids[at + 1]) = (pair[0], pair[1]);
        }
        let mut candidates = Lanes::<S, N>::new(simd, initial);
        // A merge makes two candidates stale. Both go to the lane of the symbol that it removes.
        let mut stale = [Lanes::<S, N>::new(simd, [[u32::MAX; 16]; N]); 2];
        let mut alive = u64::MAX >> (WINDOW - symbols.len());
        'merging: loop {
            let mut best = candidates.min();
            if DROPS {
                let mut least = 0;
                loop {
                    best = Lanes::min_from([candidates, stale[0], stale[1]], least);
                    if best >> 8 == NO_RANK || keep() {
                        break;
                    }
                    least = best + 1;
                }
                if best >> 8 != NO_RANK && !candidates.has(best) {
                    stale = [stale[0].without(best), stale[1].without(best)];
                    continue 'merging;
                }
            }
            let (rank, at) = (best >> 8, best as usize % WINDOW);
            if rank == NO_RANK {
                break;
            }
            let later = alive & !1 << at;
            let right = later.trailing_zeros() as usize;
            let next = (later & later.wrapping_sub(1)).trailing_zeros() as usize;
            let previous = (alive & !(!0 << at)).checked_ilog2().map_or(WINDOW, |at| at as usize);
            let merged = self.merges[rank as usize][2];
            if DROPS {
                stale[0].set(right, candidates.get(right));
                stale[1].set(right, candidates.get(previous));
            }
            alive &= !(later & later.wrapping_neg());
            ids[at] = merged;
            candidates.set(right, u32::MAX);
            candidates.set(at, candidate(at, merged, ids[next]));
            candidates.set(previous, candidate(previous, ids[previous], merged));
        }
        while alive != 0 {
            let at = alive.trailing_zeros() as usize;
            emit(ids[at], at);
            alive &= alive - 1;
        }
    }

    #[inline(never)]
    fn merge_with_heap(
        self,
        symbols: &[u32],
        mut keep: impl FnMut() -> bool,
        mut emit: impl FnMut(u32, usize),
    ) {
        // A linked list from position 1 on, between two ends that never merge.
        let mut ids = [&[NO_ID], symbols, &[NO_ID]].concat();
        let mut next: Vec<usize> = (1..=ids.len()).collect();
        let mut previous: Vec<usize> = (0..ids.len()).map(|at| at.saturating_sub(1)).collect();
        let candidate = |ids: &[u32], at: usize, right: usize| {
            let rank = pairs::rank(self.table, ids[at], ids[right]);
            (rank != NO_RANK).then_some(Reverse((rank, at as u32)))
        };
        let mut queue: BinaryHeap<_> =
            (1..symbols.len()).filter_map(|at| candidate(&ids, at, at + 1)).collect();
        let mut refused = Vec::new();
        while let Some(best @ Reverse((rank, at))) = queue.pop() {
            let (at, right) = (at as usize, next[at as usize]);
            if !keep() {
                refused.push(best);
                continue;
            }
            queue.extend(refused.drain(..));
            if candidate(&ids, at, right) != Some(best) {
                continue;
            }
            (ids[at], ids[right]) = (self.merges[rank as usize][2], NO_ID);
            (next[at], previous[next[right]]) = (next[right], at);
            queue.extend(candidate(&ids, previous[at], at));
            queue.extend(candidate(&ids, at, next[at]));
        }
        ids.iter()
            .skip(1)
            .enumerate()
            .filter(|&(_, &id)| id != NO_ID)
            .for_each(|(at, &id)| emit(id, at));
    }

    /// Merges a long row in linear time, a window at a time.
    ///
    /// Tokens are the right result exactly when each two neighbours are what merging those two
    /// alone gives. So a window may start at a token of the one before, and if it begins with that
    /// same token, the two results join. If not, it starts again twice as far back.
    #[inline(never)]
    fn merge_by_windows<S: Simd>(self, simd: S, symbols: &[u32], ids: &mut Vec<u32>) {
        let (mut tokens, mut window): (Vec<(u32, u32)>, Vec<_>) = Default::default();
        let (mut done, mut overlap) = (0, 1);
        while done < symbols.len() {
            let redone =
                tokens.iter().rev().take_while(|token| done - (token.1 as usize) < overlap).count()
                    + 1;
            let kept = tokens.len().saturating_sub(redone);
            let start = tokens.get(kept).map_or(0, |token| token.1 as usize);
            let end = symbols.len().min(start + WINDOW.max(2 * (done - start)));
            window.clear();
            self.merge_at_once::<S, false>(
                simd,
                &symbols[start..end],
                || true,
                |id, at| window.push((id, (start + at) as u32)),
            );
            if kept == 0 || window[0] == tokens[kept] {
                tokens.truncate(kept);
                tokens.append(&mut window);
                (done, overlap) = (end, 8);
            } else {
                overlap = 2 * (done - start);
            }
        }
        ids.extend(tokens.iter().map(|token| token.0));
    }
}

/// `16 * N` values that stay in registers: setting one is a blend, not a store.
#[derive(Clone, Copy)]
struct Lanes<S: Simd, const N: usize>([u32x16<S>; N]);

impl<S: Simd, const N: usize> Lanes<S, N> {
    #[inline(always)]
    fn new(simd: S, values: [[u32; 16]; N]) -> Self {
        let mut vectors = [u32x16::splat(simd, 0); N];
        for (vector, values) in vectors.iter_mut().zip(values) {
            *vector = u32x16::load_array(simd, values);
        }
        Self(vectors)
    }

    #[inline(always)]
    fn min(&self) -> u32 {
        let mut least = self.0[0];
        for &vector in &self.0[1..] {
            least = least.min(vector);
        }
        least.reduce_min()
    }

    /// The least value that is at least `least`.
    #[inline(always)]
    fn min_from(groups: [Self; 3], least: u32) -> u32 {
        // Smaller values wrap around, to beyond all the others.
        let mut gaps = groups[0].0[0] - least;
        for group in groups {
            for vector in group.0 {
                gaps = gaps.min(vector - least);
            }
        }
        gaps.reduce_min().saturating_add(least)
    }

    #[inline(always)]
    fn has(&self, value: u32) -> bool {
        let mut found = false;
        for vector in self.0 {
            found |= vector.simd_eq(value).any_true();
        }
        found
    }

    #[inline(always)]
    fn without(mut self, value: u32) -> Self {
        for vector in &mut self.0 {
            *vector =
                vector.simd_eq(value).select(u32x16::splat(vector.token(), u32::MAX), *vector);
        }
        self
    }

    #[inline(always)]
    fn get(&self, at: usize) -> u32 {
        self.0.get(at / 16).map_or(u32::MAX, |vector| vector[at % 16])
    }

    #[inline(always)]
    fn set(&mut self, at: usize, value: u32) {
        for (index, vector) in self.0.iter_mut().enumerate() {
            let positions = u32x16::from_fn(vector.token(), |lane| (16 * index + lane) as u32);
            *vector =
                positions.simd_eq(at as u32).select(u32x16::splat(vector.token(), value), *vector);
        }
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
            let symbols: Vec<u32> =
                (0..rng.random_range(0..round + 1)).map(|_| rng.random_range(0..letters)).collect();
            let expected = textbook(&merges, symbols.clone());
            let merger = Merger { table: &pairs::build(&merges), merges: &merges };
            for &level in Level::available() {
                let (mut by_windows, mut at_once) = (Vec::new(), Vec::new());
                dispatch!(level, simd => merger.merge(simd, &symbols, &mut by_windows));
                dispatch!(level, simd => merger.merge_at_once::<_, false>(simd, &symbols, || true, |id, _| at_once.push(id)));
                assert_eq!((&by_windows, &at_once), (&expected, &expected), "{level:?}");
            }
        }
    }
}
