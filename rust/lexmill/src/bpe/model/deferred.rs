//! Pieces that are set aside to be worked on together, and the places where their ids belong.

use std::ops::Range;

use super::cache::{self, Key, Packed};
use crate::runtime::Ragged;
use crate::runtime::memory::extend_short;

const RECENT: usize = 2048;

/// A piece's key and hashes, and the caches that could have it.
pub struct Keys {
    pub key: Key<4>,
    pub short_hash: u32,
    pub long_hash: u32,
    pub is_short: bool,
    pub may_be_long: bool,
    pub is_ascii: bool,
}

impl Keys {
    #[inline(always)]
    pub fn short_key(&self) -> Key<2> {
        [self.key[0], self.key[1]]
    }
}

/// Whether the second cache is of no use for a piece. Short ASCII seldom has too many ids for the first.
#[inline(always)]
pub fn fits_first_cache(len: usize, is_ascii: bool) -> bool {
    len <= if is_ascii { 15 } else { Packed::<2>::MOST }
}

pub struct Deferred {
    /// Seldom with repeats.
    pub pieces: Ragged<u8>,
    pub keys: Vec<Keys>,
    /// A piece for each repeat that was left out.
    pub repeated: Vec<usize>,
    holes: Vec<Hole>,
    /// By hash, a piece that may be the same. Entries may be stale.
    recent: [u16; RECENT],
}

impl Default for Deferred {
    fn default() -> Self {
        Self {
            pieces: Ragged::default(),
            keys: Vec::new(),
            repeated: Vec::new(),
            holes: Vec::new(),
            recent: [u16::MAX; _],
        }
    }
}

#[derive(Clone, Copy)]
struct Hole {
    piece: usize,
    row: usize,
    /// Among the values.
    at: usize,
}

impl Deferred {
    pub fn holes(&self) -> usize {
        self.holes.len()
    }

    /// The piece's ids belong in `row`, before the value `at`. Returns its keys unless it is a repeat.
    /// The second cache is only for those whose hash has no bit of `long_sample`.
    #[inline(always)]
    pub fn push(
        &mut self,
        padded: &[u8],
        range: Range<usize>,
        row: usize,
        at: usize,
        long_sample: u32,
    ) -> Option<&Keys> {
        let len = range.end - range.start;
        let key = cache::key::<4>(cache::words(&padded[range.start..]), len as u32);
        let hash = cache::hash(key);
        let recent = &mut self.recent[hash as usize % RECENT];
        let piece = usize::from(*recent);
        if self.keys.get(piece).is_some_and(|other| other.key == key)
            && (len < 32 || self.pieces[piece] == padded[range.clone()])
        {
            self.repeated.push(piece);
            self.holes.push(Hole { piece, row, at });
            return None;
        }
        *recent = self.keys.len() as u16;
        self.holes.push(Hole { piece: self.keys.len(), row, at });
        extend_short(&mut self.pieces.values, padded, range.clone());
        self.pieces.end_row();
        let is_ascii = cache::is_ascii(key) && (len < 32 || padded[range].is_ascii());
        self.keys.push(Keys {
            key,
            short_hash: cache::hash([key[0], key[1]]),
            long_hash: hash,
            is_short: len < 16,
            may_be_long: (len < 32) & !fits_first_cache(len, is_ascii) & (hash & long_sample == 0),
            is_ascii,
        });
        self.keys.last()
    }

    /// Puts each piece's ids, which are the row of `found` that `answers` gives, in their places.
    /// Then forgets the pieces.
    #[inline(always)]
    pub fn fill(&mut self, found: &Ragged<u32>, answers: &[usize], rows: &mut Ragged<u32>) {
        const BLOCK: usize = 32;
        const FEW_IDS: usize = 16;
        let (mut end, mut end_row) = (rows.values.len(), rows.offsets.len());
        let mut shift: usize = self.holes.iter().map(|hole| found[answers[hole.piece]].len()).sum();
        rows.values.resize(end + shift, 0);
        let values = &mut rows.values[..];
        // From the back, so that nothing moves twice.
        for Hole { piece, row, at } in self.holes.drain(..).rev() {
            let ids = found.range(answers[piece]);
            // Copies of a fixed size need no call. What they bring in excess falls into the gap,
            // if that is still wide.
            if shift.min(at) >= BLOCK
                && ids.len() <= FEW_IDS
                && let Some(block) = found.values[..ids.end].last_chunk::<FEW_IDS>()
            {
                loop {
                    values.copy_within(end - BLOCK..end, end - BLOCK + shift);
                    end -= BLOCK;
                    if end <= at {
                        break;
                    }
                }
                values[at + shift - FEW_IDS..][..FEW_IDS].copy_from_slice(block);
            } else {
                values.copy_within(at..end, at + shift);
                values[at + shift - ids.len()..at + shift].copy_from_slice(&found[answers[piece]]);
            }
            rows.offsets[row + 1..end_row].iter_mut().for_each(|offset| *offset += shift);
            (end, end_row, shift) = (at, row + 1, shift - ids.len());
        }
        self.pieces.clear();
        self.keys.clear();
        self.repeated.clear();
    }
}
