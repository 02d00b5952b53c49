//! Pieces that are set aside to be worked on together, and the places where their ids belong.

use std::ops::Range;

use super::cache::{self, Key};
use crate::runtime::Ragged;
use crate::runtime::memory::extend_short;

const RECENT: usize = 2048;

/// A piece's key, and its hash in each cache that could have it.
pub struct Keys {
    pub key: Key<4>,
    pub short: Option<u32>,
    pub long: Option<u32>,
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
    holes: Vec<Hole>,
    /// By hash, a piece that may be the same. Entries may be stale.
    recent: [u16; RECENT],
}

impl Default for Deferred {
    fn default() -> Self {
        Self {
            pieces: Ragged::default(),
            keys: Vec::new(),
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
    #[inline(always)]
    pub fn push(
        &mut self,
        padded: &[u8],
        range: Range<usize>,
        row: usize,
        at: usize,
    ) -> Option<&Keys> {
        let len = range.end - range.start;
        let key @ [low, high, ..] =
            cache::key::<4>(cache::words(&padded[range.start..]), len as u32);
        let hash = cache::hash(key);
        let recent = &mut self.recent[hash as usize % RECENT];
        let piece = usize::from(*recent);
        if self.keys.get(piece).is_some_and(|other| other.key == key)
            && (len < 32 || self.pieces[piece] == padded[range.clone()])
        {
            self.holes.push(Hole { piece, row, at });
            return None;
        }
        *recent = self.keys.len() as u16;
        self.holes.push(Hole { piece: self.keys.len(), row, at });
        extend_short(&mut self.pieces.values, padded, range);
        self.pieces.end_row();
        // Inverted, a continuation byte starts with the bits 01.
        let is_ascii = |word: u64| !word & word << 1 & 0x8080_8080_8080_8080 == 0;
        // Short ASCII seldom has too many ids for the first cache.
        let may_be_long = (len < 32) & ((len >= 16) | !(is_ascii(low) & is_ascii(high)));
        let short = (len < 16).then_some(cache::hash([low, high]));
        self.keys.push(Keys { key, short, long: may_be_long.then_some(hash) });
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
    }
}
