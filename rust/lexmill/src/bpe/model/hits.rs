//! Looks a batch of pieces up in the first cache. Most of the time on familiar text is spent here.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x64, u32x16};
use fearless_simd_macros::simd;

use super::cache::{self, Key, Table};
use super::favourites::{Favourites, MAX_IDS};
use crate::bpe::split::MAX_PIECES;

/// Keys are made this many at a time.
const GROUP: usize = 16;
const MOST_IDS: usize = MAX_PIECES * MAX_IDS;

#[repr(C, align(64))]
pub struct Stage {
    keys: [Key<2>; MAX_PIECES],
    hashes: [u32; MAX_PIECES],
    bounds: [u32; MAX_PIECES + GROUP + 1],
    misses: [[u16; 2]; MAX_PIECES],
    ends: [u16; MAX_PIECES],
    ids: [u32; MOST_IDS + MAX_IDS],
    pub favourites: Favourites,
}

impl Default for Stage {
    fn default() -> Self {
        Self {
            keys: [[0; 2]; _],
            hashes: [0; _],
            bounds: [0; _],
            misses: [[0; 2]; _],
            ends: [0; _],
            ids: [0; _],
            favourites: Favourites::default(),
        }
    }
}

pub struct Hits<'a> {
    /// The first `id_count` are those of the pieces that are cached.
    pub ids: &'a [u32],
    pub id_count: usize,
    /// Where each piece's ids end, if asked for.
    pub ends: &'a [u16],
    /// Each of the other pieces, and how many ids come before it.
    pub misses: &'a [[u16; 2]],
    pub keys: &'a [Key<2>; MAX_PIECES],
    pub hashes: &'a [u32; MAX_PIECES],
}

impl Stage {
    #[inline(always)]
    pub fn look_up<S: Simd, const WITH_ENDS: bool>(
        &mut self,
        simd: S,
        model: u64,
        table: &Table<2>,
        padded: &[u8],
        bounds: &[u32],
    ) -> Hits<'_> {
        let count = bounds.len() - 1;
        self.bounds[..=count].copy_from_slice(bounds);
        self.bounds[count + 1..][..GROUP].fill(bounds[count]);
        self.make_keys(simd, table, padded, count);
        let (id_count, misses) = self.probe::<S, WITH_ENDS>(simd, model, table, padded, count);
        let Self { ids, keys, hashes, ends, .. } = self;
        Hits { ids, id_count, ends: &ends[..count], misses: &self.misses[..misses], keys, hashes }
    }

    /// Each group's slots are on their way from memory while the later keys are made.
    #[inline(never)]
    #[simd]
    fn make_keys<S: Simd>(&mut self, simd: S, table: &Table<2>, padded: &[u8], count: usize) {
        // `#[simd]` makes the body a closure, which would else hold each field in a register.
        let stage = self;
        let (slots, last_start) = (table.slots(), padded.len().checked_sub(16).expect("padded"));
        let keys: &mut [[[u32; 16]; 4]] = bytemuck::cast_slice_mut(&mut stage.keys);
        let hashes = stage.hashes.as_chunks_mut::<GROUP>().0;
        let places = u8x64::from_fn(simd, |lane| (lane % 16) as u8);
        let blocks = u8x64::from_fn(simd, |lane| (lane / 16) as u8);
        for group in 0..count.min(MAX_PIECES).div_ceil(GROUP) {
            let bounds = &stage.bounds[GROUP * group..][..=GROUP];
            let lens =
                u32x16::from_slice(simd, &bounds[1..]) - u32x16::from_slice(simd, &bounds[..GROUP]);
            let lens = lens.min(16).split();
            let lens = lens.0.narrow(lens.1).split();
            let lens = u8x64::block_splat(lens.0.narrow(lens.1));
            let mut quarters = [u32x16::splat(simd, 0); 4];
            for (first, quarter) in quarters.iter_mut().enumerate() {
                let mut texts = [u8x16::splat(simd, 0); 4];
                for (index, text) in texts.iter_mut().enumerate() {
                    let start = bounds[4 * first + index] as usize;
                    assert!(start <= last_start);
                    *text = u8x16::from_slice(simd, &padded[start..][..16]);
                }
                let texts = texts[0].combine(texts[1]).combine(texts[2].combine(texts[3]));
                let lens = lens.swizzle_dyn_within_blocks(blocks + 4 * first as u8);
                let is_inside = places.cast_signed().simd_lt(lens.cast_signed());
                *quarter = is_inside.select(!texts, u8x64::splat(simd, 0)).bitcast();
                keys[group][first] = quarter.to_array();
            }
            let [a, b, c, d] = quarters;
            let ((ab_even, ab_odd), (cd_even, cd_odd)) = (a.deinterleave(b), c.deinterleave(d));
            let ((p0, p2), (p1, p3)) = (ab_even.deinterleave(cd_even), ab_odd.deinterleave(cd_odd));
            hashes[group] = cache::mix([p0, p1, p2, p3], |part, factor| part * factor).to_array();
            std::hint::black_box(&hashes[group]).iter().for_each(|&hash| slots.prefetch(hash));
        }
    }

    /// Returns the number of ids and of misses.
    #[inline(never)]
    #[simd]
    fn probe<S: Simd, const WITH_ENDS: bool>(
        &mut self,
        simd: S,
        model: u64,
        table: &Table<2>,
        padded: &[u8],
        count: usize,
    ) -> (usize, usize) {
        // As in `make_keys`.
        let stage = self;
        let (slots, mut ids, mut misses) = (table.slots(), 0, 0);
        for index in 0..count.min(MAX_PIECES) {
            if let Some(found) = slots.get_near(stage.hashes[index], stage.keys[index]) {
                stage.ids[ids % MOST_IDS..][..8].copy_from_slice(&found.unpack(simd, 0));
                ids += found.len();
            } else if let (start, end) = (stage.bounds[index], stage.bounds[index + 1])
                && let Some((found, len)) = stage.favourites.get(
                    model,
                    stage.hashes[index],
                    &padded[start as usize..],
                    end - start,
                )
            {
                stage.ids[ids % MOST_IDS..][..MAX_IDS].copy_from_slice(found);
                ids += len;
            } else {
                stage.misses[misses % MAX_PIECES] = [index as u16, ids as u16];
                misses += 1;
            }
            if WITH_ENDS {
                stage.ends[index] = ids as u16;
            }
        }
        (ids, misses)
    }
}
