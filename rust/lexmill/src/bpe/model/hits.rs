//! Looks a batch of pieces up in the first cache. Most of the time on familiar text is spent here.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::cache::{self, Key, Packed, Table};
use super::deferred::Deferred;
use crate::bpe::split::MAX_PIECES;
use crate::runtime::Ragged;

pub struct Stage {
    keys: [(Key<2>, u32); MAX_PIECES],
    ids: [u32; MAX_PIECES * 8 + 8],
}

impl Default for Stage {
    fn default() -> Self {
        Self { keys: [Default::default(); _], ids: [0; _] }
    }
}

impl Stage {
    /// Appends the ids of the pieces that are cached, and adds the others to `missing`.
    #[inline(never)]
    #[simd]
    pub fn look_up<S: Simd, const ENDS_ROWS: bool>(
        &mut self,
        simd: S,
        table: &Table<2>,
        (padded, bounds): (&[u8], &[u32]),
        rows: &mut Ragged<u32>,
        missing: &mut Deferred,
    ) {
        let (slots, keys) = (table.slots(), &mut self.keys[..bounds.len() - 1]);
        let last_start = padded.len().checked_sub(16).expect("the text is padded");
        let mut start = bounds[0] as usize;
        for (&end, own) in bounds[1..].iter().zip(&mut *keys) {
            assert!(start <= last_start);
            let key = cache::key(&padded[start..], (end as usize).wrapping_sub(start));
            (*own, start) = ((key, cache::hash(key)), end as usize);
            slots.prefetch(own.1);
        }

        let mut len = 0;
        for (index, &(key, hash)) in keys.iter().enumerate() {
            let found = cache::read(slots.at(hash), key).or_else(|| further(table, &keys[index]));
            if let Some(ids) = found {
                self.ids[len % (8 * MAX_PIECES)..][..8].copy_from_slice(&ids.unpack(simd, 0));
                len += ids.len();
            } else {
                let piece = bounds[index] as usize..bounds[index + 1] as usize;
                missing.push(padded, piece, hash, rows, len);
            }
            if ENDS_ROWS {
                rows.offsets.push(rows.values.len() + len);
            }
        }
        rows.values.extend_from_slice(&self.ids[..len]);
    }
}

/// Further probes may wait for memory, so a piece that is too long is spared them.
#[cold]
#[inline(always)]
fn further(table: &Table<2>, &(key, hash): &(Key<2>, u32)) -> Option<Packed<2>> {
    (key[1] >> 56 == 0).then(|| table.slots().get(hash, key))?
}
