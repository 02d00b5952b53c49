//! Looks a batch of pieces up in the first cache. Most of the time on familiar text is spent here.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u64x2};
use fearless_simd_macros::simd;

use super::cache::{self, Key, PREFIXES, Slots};
use super::deferred::Deferred;
use crate::bpe::split::MAX_PIECES;
use crate::runtime::Ragged;

/// Loops over whole groups compile to vectors with no remainder.
const GROUP: usize = 16;

/// Piece `i` is `padded[starts[i]..ends[i]]`. There are at most `MAX_PIECES`.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub padded: &'a [u8],
    pub starts: &'a [u32],
    pub ends: &'a [u32],
    /// Set in the last word of every key.
    pub flag: u64,
}

pub struct Stage {
    keys: [Key<2>; MAX_PIECES],
    hashes: [u32; MAX_PIECES],
    ids: [u32; MAX_PIECES * 8 + 8],
}

impl Default for Stage {
    fn default() -> Self {
        Self { keys: [[0; 2]; _], hashes: [0; _], ids: [0; _] }
    }
}

impl Stage {
    /// Appends the ids of the pieces that are cached, and adds the others to `missing`.
    #[inline(never)]
    #[simd]
    pub fn look_up<S: Simd, const ENDS_ROWS: bool>(
        &mut self,
        simd: S,
        slots: Slots<2>,
        batch: Batch,
        rows: &mut Ragged<u32>,
        missing: &mut Deferred,
    ) {
        let count = batch.starts.len();
        self.load_keys(simd, batch);
        let whole_groups = self.hashes[..count.next_multiple_of(GROUP)].iter_mut();
        whole_groups.zip(&self.keys).for_each(|(hash, &key)| *hash = cache::hash(key));
        self.hashes[..count].iter().for_each(|&hash| slots.prefetch(hash));

        let mut len = 0;
        for index in 0..count {
            let (key, hash) = (self.keys[index], self.hashes[index]);
            // Further probes may wait for memory, so a key of 16 bytes is spared them.
            let further = || (key[1] >> 56 == batch.flag >> 56).then(|| slots.get(hash, key))?;
            match cache::read(slots.at(hash), key).or_else(further) {
                Some(ids) => {
                    self.ids[len % (8 * MAX_PIECES)..][..8].copy_from_slice(&ids.unpack(simd, 0));
                    len += ids.len();
                }
                None => defer(missing, &batch, index, hash, rows, len),
            }
            if ENDS_ROWS {
                rows.offsets.push(rows.values.len() + len);
            }
        }
        rows.values.extend_from_slice(&self.ids[..len]);
    }

    /// As [`cache::key`], but a longer piece gets a key of 16 bytes, which nothing cached has.
    #[inline(always)]
    fn load_keys<S: Simd>(&mut self, simd: S, Batch { padded, starts, ends, flag }: Batch) {
        let flag = u64x2::load_array(simd, [0, flag]);
        let last_start = padded.len().checked_sub(16).expect("the text is padded");
        for ((&start, &end), key) in starts.iter().zip(ends).zip(&mut self.keys) {
            assert!(start as usize <= last_start);
            let text = u8x16::from_slice(simd, &padded[start as usize..][..16]);
            let mask = u8x16::from_slice(
                simd,
                &PREFIXES[32 - end.wrapping_sub(start).min(16) as usize..][..16],
            );
            *key = ((!text & mask).bitcast::<u64x2<S>>() | flag).to_array();
        }
    }
}

#[cold]
#[inline(never)]
fn defer(
    missing: &mut Deferred,
    batch: &Batch,
    index: usize,
    hash: u32,
    rows: &Ragged<u32>,
    ahead: usize,
) {
    missing.push(
        batch.padded,
        batch.starts[index] as usize..batch.ends[index] as usize,
        hash,
        rows,
        ahead,
    );
}
