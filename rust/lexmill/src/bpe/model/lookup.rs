//! From pieces to ids: out of the cache if possible, else by merging.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Model;
use super::cache::{self, Packed, Table};
use crate::bpe::split::{MAX_PIECES, pieces};
use crate::runtime::ShortKey;
use crate::runtime::memory::prefetch;
use crate::runtime::simd::dispatch;

/// Set in the keys of fragments, to which `ignore_merges` does not apply.
const FRAGMENT: u64 = 1 << 63;
const MAX_LONG_LEN: usize = 31;
const MAX_SHORT_IDS: usize = 6;

pub struct PieceScratch {
    keys: [[u64; 2]; MAX_PIECES],
    staged: [u32; MAX_PIECES * MAX_SHORT_IDS + 8],
    symbols: Vec<u32>,
    spelled: String,
}

impl Default for PieceScratch {
    fn default() -> Self {
        Self {
            keys: [[0; 2]; MAX_PIECES],
            staged: [0; _],
            symbols: Vec::new(),
            spelled: String::new(),
        }
    }
}

/// Appends the ids of pieces to `ids`. Texts must be padded as a segment's are.
pub struct PieceEncoder<'a> {
    pub model: &'a Model,
    pub scratch: &'a mut PieceScratch,
    pub ids: &'a mut Vec<u32>,
}

impl PieceEncoder<'_> {
    pub fn encode_all(&mut self, padded: &str, bounds: &[u32]) {
        let table = self.model.short.table();
        dispatch!(simd => self.encode_batch(simd, &table, padded, bounds));
    }

    /// Calls `done` with each piece and its ids.
    pub fn encode_each(
        &mut self,
        padded: &str,
        bounds: &[u32],
        mut done: impl FnMut(Range<usize>, &[u32]),
    ) {
        let table = self.model.short.table();
        self.prefetch_slots(&table, padded, bounds);
        for piece in pieces(bounds) {
            let start = self.ids.len();
            dispatch!(simd => self.encode(simd, &table, padded, piece.clone(), true));
            done(piece, &self.ids[start..]);
        }
    }

    pub fn encode_uncached(&mut self, piece: &str) {
        let model = self.model;
        if let Some(id) = self.whole_token(piece) {
            self.ids.push(id);
        } else if model.tables.merges().is_empty() {
            model.alphabet.symbols(
                &model.tables.tokens,
                piece.as_bytes(),
                &mut self.scratch.symbols,
            );
            self.ids.extend_from_slice(&self.scratch.symbols);
        } else {
            model.alphabet.symbols(
                &model.tables.tokens,
                piece.as_bytes(),
                &mut self.scratch.symbols,
            );
            dispatch!(simd => model.merger().merge(simd, &self.scratch.symbols, self.ids));
        }
    }

    /// Merges afresh, making only the merges that `keep` allows.
    pub fn encode_with_dropout(&mut self, piece: &str, keep: impl FnMut() -> bool) {
        let (model, symbols) = (self.model, &mut self.scratch.symbols);
        model.alphabet.symbols(&model.tables.tokens, piece.as_bytes(), symbols);
        dispatch!(simd => model.merger().merge_at_once::<_, true>(simd, symbols, keep, |id, _| self.ids.push(id)));
    }

    #[inline(always)]
    fn prefetch_slots(&mut self, table: &Table<2>, padded: &str, bounds: &[u32]) {
        let slots = table.slots();
        for (piece, key) in pieces(bounds).zip(&mut self.scratch.keys) {
            // A longer piece gets a key of 16 bytes, which nothing in the table has.
            let window =
                padded.as_bytes()[piece.start..piece.start + 16].try_into().expect("16 bytes");
            *key = ShortKey::from_window(window, (piece.end - piece.start).min(16)).0;
            prefetch(slots.home(*key));
        }
    }

    /// Nearly every piece is in its home slot. Those cost a comparison and one vector store.
    #[simd]
    fn encode_batch<S: Simd>(&mut self, simd: S, table: &Table<2>, padded: &str, bounds: &[u32]) {
        self.prefetch_slots(table, padded, bounds);
        let (slots, count) = (table.slots(), bounds.len() - 1);
        let mut next = 0;
        while next < count {
            let PieceScratch { keys, staged, .. } = &mut *self.scratch;
            let mut len = 0;
            for &key in &keys[next..count] {
                let Some(ids) = cache::read(slots.home(key), key).or_else(|| slots.get(key)) else {
                    break;
                };
                staged[len..len + 8].copy_from_slice(&ids.unpack(simd, 0));
                len += ids.len();
                next += 1;
            }
            self.ids.extend_from_slice(&staged[..len]);
            if next < count {
                self.encode_missing(
                    simd,
                    table,
                    padded,
                    bounds[next] as usize..bounds[next + 1] as usize,
                    true,
                );
                next += 1;
            }
        }
    }

    #[simd]
    fn encode<S: Simd>(
        &mut self,
        simd: S,
        table: &Table<2>,
        padded: &str,
        piece: Range<usize>,
        is_whole: bool,
    ) {
        match self.short_key(padded, piece.clone(), is_whole).and_then(|key| table.slots().get(key))
        {
            Some(ids) => ids.append_to(simd, self.ids),
            None => self.encode_missing(simd, table, padded, piece, is_whole),
        }
    }

    #[inline(always)]
    fn flag(&self, is_whole: bool) -> u64 {
        if self.model.ignore_merges && !is_whole { FRAGMENT } else { 0 }
    }

    #[inline(always)]
    fn short_key(&self, padded: &str, piece: Range<usize>, is_whole: bool) -> Option<[u64; 2]> {
        ShortKey::new(padded.as_bytes(), piece)
            .map(|ShortKey([low, high])| [low, high | self.flag(is_whole)])
    }

    #[inline(always)]
    fn long_key(&self, padded: &str, piece: Range<usize>, is_whole: bool) -> Option<[u64; 4]> {
        let len = Some(piece.len()).filter(|&len| len <= MAX_LONG_LEN)?;
        let words = padded.as_bytes()[piece.start..piece.start + 32].as_chunks().0;
        let mut key: [u64; 4] = std::array::from_fn(|word| {
            let excess = (8 * word + 8).saturating_sub(len);
            u64::from_le_bytes(words[word]) & u64::MAX.checked_shr(8 * excess as u32).unwrap_or(0)
        });
        key[3] |= (len as u64) << 56 | self.flag(is_whole);
        Some(key)
    }

    /// Encodes a piece that the short cache lacks, and caches it where it fits.
    #[inline(never)]
    #[simd]
    fn encode_missing<S: Simd>(
        &mut self,
        simd: S,
        table: &Table<2>,
        padded: &str,
        piece: Range<usize>,
        is_whole: bool,
    ) {
        let (model, start) = (self.model, self.ids.len());
        let bytes = &padded.as_bytes()[piece.clone()];
        let long_table = model.long.table();
        let long_key = self.long_key(padded, piece.clone(), is_whole);
        if let Some(ids) = long_key.and_then(|key| long_table.slots().get(key)) {
            return ids.append_to(simd, self.ids);
        }
        if let Some(id) = is_whole.then(|| self.whole_token(&padded[piece.clone()])).flatten() {
            self.ids.push(id);
        } else if !(is_whole && self.encode_fragments(simd, table, padded, piece.clone())) {
            model.alphabet.symbols(&model.tables.tokens, bytes, &mut self.scratch.symbols);
            model.merger().merge(simd, &self.scratch.symbols, self.ids);
        }
        let ids = &self.ids[start..];
        if let Some((key, ids)) = self.short_key(padded, piece, is_whole).zip(Packed::new(ids)) {
            model.short.insert(table, key, ids);
        } else if let Some((key, ids)) = long_key.zip(Packed::new(ids)) {
            model.long.insert(&long_table, key, ids);
        }
    }

    /// The piece's own id, if the model takes that before any merges.
    #[inline]
    fn whole_token(&mut self, piece: &str) -> Option<u32> {
        self.model.ignore_merges.then_some(())?;
        self.scratch.spelled.clear();
        self.scratch.spelled.extend(self.model.alphabet.spelling.units(piece));
        self.model.tables.tokens.find(self.scratch.spelled.as_bytes())
    }

    /// Cuts a piece wherever no merge can cross, if there is such a place. Text in a script that
    /// the vocabulary hardly knows falls into fragments that are nearly always cached.
    #[inline(always)]
    fn encode_fragments<S: Simd>(
        &mut self,
        simd: S,
        table: &Table<2>,
        padded: &str,
        piece: Range<usize>,
    ) -> bool {
        let can_join = self.model.joins.test();
        let mut start = piece.start;
        for (cut, pair) in (piece.start + 1..).zip(padded.as_bytes()[piece.clone()].windows(2)) {
            if !can_join(pair[0], pair[1]) {
                self.encode(simd, table, padded, std::mem::replace(&mut start, cut)..cut, false);
            }
        }
        if start > piece.start {
            self.encode(simd, table, padded, start..piece.end, false);
        }
        start > piece.start
    }
}
