//! Looks a batch of pieces up in the first cache. Most of the time on familiar text is spent here.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::cache::{self, Table};
use crate::bpe::split::MAX_PIECES;

/// Keys are made this many at a time, by loops that compile to vectors.
const GROUP: usize = 16;

pub struct Stage {
    bounds: [u32; MAX_PIECES + GROUP + 1],
    /// The two words of each piece's key.
    lows: [u64; MAX_PIECES],
    highs: [u64; MAX_PIECES],
    hashes: [u32; MAX_PIECES],
    ids: [u32; MAX_PIECES * 8 + 8],
    ends: [u16; MAX_PIECES],
    misses: [[u16; 2]; MAX_PIECES],
}

impl Default for Stage {
    fn default() -> Self {
        Self {
            bounds: [0; _],
            lows: [0; _],
            highs: [0; _],
            hashes: [0; _],
            ids: [0; _],
            ends: [0; _],
            misses: [[0; 2]; _],
        }
    }
}

pub struct Hits<'a> {
    /// Those of the pieces that are cached.
    pub ids: &'a [u32],
    /// Where each piece's ids end, if asked for.
    pub ends: &'a [u16],
    /// Each of the other pieces, and how many ids come before it.
    pub misses: &'a [[u16; 2]],
}

impl Stage {
    #[inline(always)]
    pub fn look_up<S: Simd, const WITH_ENDS: bool>(
        &mut self,
        simd: S,
        table: &Table<2>,
        padded: &[u8],
        bounds: &[u32],
    ) -> Hits<'_> {
        let count = bounds.len() - 1;
        self.bounds[..=count].copy_from_slice(bounds);
        self.bounds[count + 1..][..GROUP].fill(bounds[count]);
        self.make_keys(simd, table, padded, count);
        let (ids, misses) = self.probe::<S, WITH_ENDS>(simd, table, count);
        Hits { ids: &self.ids[..ids], ends: &self.ends[..count], misses: &self.misses[..misses] }
    }

    /// Each group's slots are on their way from memory while the later keys are made.
    #[inline(never)]
    #[simd]
    fn make_keys<S: Simd>(&mut self, _simd: S, table: &Table<2>, padded: &[u8], count: usize) {
        let (slots, last_start) = (table.slots(), padded.len().checked_sub(16).expect("padded"));
        let [lows, highs] =
            [&mut self.lows, &mut self.highs].map(|own| own.as_chunks_mut::<GROUP>().0);
        let hashes = self.hashes.as_chunks_mut::<GROUP>().0;
        let groups = count.min(MAX_PIECES).div_ceil(GROUP);
        for group in 0..groups {
            for index in 0..GROUP {
                let start = self.bounds[GROUP * group + index] as usize;
                assert!(start <= last_start);
                [lows[group][index], highs[group][index]] = cache::words(&padded[start..]);
            }
        }
        for group in 0..groups {
            let bounds = &self.bounds[GROUP * group..][..=GROUP];
            let (lows, highs, hashes) = (&mut lows[group], &mut highs[group], &mut hashes[group]);
            for index in 0..GROUP {
                let len = bounds[index + 1].wrapping_sub(bounds[index]);
                let key = cache::key([lows[index], highs[index]], len);
                ([lows[index], highs[index]], hashes[index]) = (key, cache::hash(key));
            }
            std::hint::black_box(hashes).iter().for_each(|&hash| slots.prefetch(hash));
        }
    }

    /// Returns the number of ids and of misses.
    #[inline(never)]
    #[simd]
    fn probe<S: Simd, const WITH_ENDS: bool>(
        &mut self,
        simd: S,
        table: &Table<2>,
        count: usize,
    ) -> (usize, usize) {
        let (slots, mut ids, mut misses) = (table.slots(), 0, 0);
        for index in 0..count.min(MAX_PIECES) {
            let key = [self.lows[index], self.highs[index]];
            if let Some(found) = slots.get_near(self.hashes[index], key) {
                self.ids[ids % (8 * MAX_PIECES)..][..8].copy_from_slice(&found.unpack(simd, 0));
                ids += found.len();
            } else {
                self.misses[misses % MAX_PIECES] = [index as u16, ids as u16];
                misses += 1;
            }
            if WITH_ENDS {
                self.ends[index] = ids as u16;
            }
        }
        (ids, misses)
    }
}
