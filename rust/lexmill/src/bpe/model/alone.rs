//! Merges one row by itself, for when there are too few to fill the lanes of `columns`.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use fearless_simd_macros::simd;

use super::columns::{NO_CANDIDATE, PLACE_BITS};
use super::merge::Merger;
use super::pairs::{LANES, NO_ID, NO_RANK};

/// Up to this many rows are quicker one at a time.
pub const FEW_ROWS: usize = 8;
pub const MOST_SYMBOLS: usize = u64::BITS as usize;

impl Merger<'_> {
    /// Appends the ids of up to [`MOST_SYMBOLS`] symbols.
    #[inline(always)]
    pub fn merge_alone<S: Simd>(&self, simd: S, symbols: &[u32], merged: &mut Vec<u32>) {
        match symbols.len() {
            0 => {}
            1..=LANES => self.merge_along::<S, 1>(simd, symbols, merged),
            _ => self.merge_along::<S, { MOST_SYMBOLS / LANES }>(simd, symbols, merged),
        }
    }

    /// The row's candidates lie along `N` vectors.
    #[inline(never)]
    #[simd]
    fn merge_along<S: Simd, const N: usize>(
        &self,
        simd: S,
        symbols: &[u32],
        merged: &mut Vec<u32>,
    ) {
        // A neighbour that is missing stands past the end.
        let (mut ids, mut ranks) = ([NO_ID; MOST_SYMBOLS + 1], [[NO_RANK; LANES]; N]);
        let (pairs, none) = (self.pairs, u32x16::splat(simd, u32::MAX));
        ids[0] = symbols[0];
        for (at, &[left, right]) in (0..N * LANES).zip(symbols.array_windows()) {
            (ids[at + 1], ranks.as_flattened_mut()[at]) = (right, pairs.rank(left, right));
            // Keeps the loop scalar. Gathers are slower.
            std::hint::black_box(());
        }
        let (mut places, mut candidates, mut least) = ([none; N], [none; N], none);
        for index in 0..N {
            places[index] = u32x16::from_fn(simd, |lane| (index * LANES + lane) as u32);
            candidates[index] =
                u32x16::load_array(simd, ranks[index]) << PLACE_BITS | places[index];
            least = least.min(candidates[index]);
        }
        // A bit for each symbol that is left.
        let (mut live, mut best) = (u64::MAX >> (MOST_SYMBOLS - symbols.len()), least.reduce_min());
        while best < NO_CANDIDATE {
            let (at, id) = (best % (N * LANES) as u32, pairs.merged(best >> PLACE_BITS));
            let later = live & !1 << at;
            let before = ((live & ((1 << at) - 1)).leading_zeros() ^ 63).min(u64::BITS);
            let (right, after) = (later.trailing_zeros(), (later & (later - 1)).trailing_zeros());
            let first = pairs.rank(ids[before as usize], id) << PLACE_BITS | before;
            let second = pairs.rank(id, ids[after as usize]) << PLACE_BITS | at;
            // The least of the others is found while those two lookups are under way.
            least = none;
            for (own, places) in candidates.iter_mut().zip(&places) {
                let (is_before, is_at) = (places.simd_eq(before), places.simd_eq(at));
                *own = (is_before | is_at | places.simd_eq(right)).select(none, *own);
                least = least.min(*own);
                *own = is_at.select(u32x16::splat(simd, second), *own);
                *own = is_before.select(u32x16::splat(simd, first), *own);
            }
            best = least.reduce_min().min(first.min(second));
            (ids[at as usize], live) = (id, live ^ 1 << right);
        }
        while live != 0 {
            merged.push(ids[live.trailing_zeros() as usize]);
            live &= live - 1;
        }
    }
}
