//! Pieces that are set aside to be worked on together, and the places where their ids belong.

use std::ops::Range;

use super::cache::{self, Key};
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
        // Inverted, a continuation byte starts with the bits 01.
        let beyond_ascii = key.iter().fold(0, |any, word| any | !word & word << 1);
        let is_ascii =
            beyond_ascii & 0x8080_8080_8080_8080 == 0 && (len < 32 || padded[range].is_ascii());
        self.keys.push(Keys {
            key,
            short_hash: cache::hash([key[0], key[1]]),
            long_hash: hash,
            is_short: len < 16,
            // Short ASCII seldom has too many ids for the first cache.
            may_be_long: (len < 32) & ((len >= 16) | !is_ascii) & (hash & long_sample == 0),
            is_ascii,
        });
        self.keys.last()
    }

    /// Puts each piece's ids in their places, and forgets the pieces.
    #[inline(always)]
    pub fn fill<'a>(&mut self, ids_of: impl Fn(usize) -> &'a [u32], rows: &mut Ragged<u32>) {
        let (mut end, mut end_row) = (rows.values.len(), rows.offsets.len());
        let mut shift: usize = self.holes.iter().map(|hole| ids_of(hole.piece).len()).sum();
        rows.values.resize(end + shift, 0);
        // From the back, so that nothing moves twice.
        for Hole { piece, row, at } in self.holes.drain(..).rev() {
            let ids = ids_of(piece);
            rows.values.copy_within(at..end, at + shift);
            rows.offsets[row + 1..end_row].iter_mut().for_each(|offset| *offset += shift);
            shift -= ids.len();
            rows.values[at + shift..][..ids.len()].copy_from_slice(ids);
            (end, end_row) = (at, row + 1);
        }
        self.pieces.clear();
        self.keys.clear();
        self.repeated.clear();
    }
}
