//! From pieces to ids: out of the caches if possible, else by merging.
//!
//! A piece that the first cache lacks is deferred. Once there are enough, they are looked for in the
//! second, and the rest are merged together.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::cache::{self, Key, Packed, Slots, Table};
use super::deferred::Deferred;
use super::hits::Stage;
use super::merge::Columns;
use super::{Dropper, Model};
use crate::bpe::split::pieces;
use crate::runtime::Ragged;
use crate::runtime::simd::dispatch;

/// More deferred pieces overlap more of their cache misses, until they outgrow the CPU's caches.
const ENOUGH_DEFERRED: usize = 512;

/// One thread's memory.
#[derive(Default)]
pub struct PieceScratch {
    missing: Deferred,
    work: Work,
}

#[derive(Default)]
struct Work {
    stage: Stage,
    /// For each deferred piece, its row of `found`, and its key in the second cache.
    answers: Vec<usize>,
    long_keys: Vec<Option<(u32, Key<4>)>>,
    /// The deferred pieces that neither cache has.
    new: Vec<usize>,
    found: Ragged<u32>,
    symbols: Ragged<u32>,
    columns: Columns,
    spelled: Ragged<u8>,
}

/// Appends the ids of pieces to the open row. Texts must be padded as a segment's are.
pub struct PieceEncoder<'a> {
    pub model: &'a Model,
    pub scratch: &'a mut PieceScratch,
    pub rows: &'a mut Ragged<u32>,
}

impl PieceEncoder<'_> {
    /// With `ENDS_ROWS`, each piece ends a row. Some ids may be missing until [`Self::settle`].
    pub fn push<const ENDS_ROWS: bool>(&mut self, padded: &[u8], bounds: &[u32]) {
        let (table, PieceScratch { missing, work }) =
            (self.model.short.table(), &mut *self.scratch);
        dispatch!(simd => work.stage.look_up::<_, ENDS_ROWS>(simd, &table, (padded, bounds), self.rows, missing));
        if missing.holes() >= ENOUGH_DEFERRED {
            self.settle();
        }
    }

    /// Adds a whole row for each piece, making only the merges that `dropper` allows.
    pub fn push_rows_with_dropout(&mut self, padded: &[u8], bounds: &[u32], dropper: &mut Dropper) {
        let Work { symbols, columns, .. } = &mut self.scratch.work;
        symbols.clear();
        self.model.symbols(pieces(bounds).map(|piece| &padded[piece]), symbols);
        dispatch!(simd => self.model.merger().merge(simd, symbols, Some(dropper), columns, self.rows));
    }

    /// Works out the deferred pieces.
    pub fn settle(&mut self) {
        let PieceScratch { missing, work } = &mut *self.scratch;
        if missing.holes() > 0 {
            missing.pad();
            dispatch!(simd => work.answer(simd, self.model, &missing.pieces));
            missing.fill(|piece| &work.found[work.answers[piece]], self.rows);
        }
    }
}

/// The key of a deferred piece, if it is short enough.
#[inline(always)]
fn key<const N: usize>(pieces: &Ragged<u8>, piece: usize) -> Option<Key<N>> {
    let range = pieces.range(piece);
    (range.len() < 8 * N).then(|| cache::key(&pieces.values[range.start..], range.len()))
}

/// Whether a piece could have too many bytes or ids for the first cache. ASCII seldom has many ids.
#[inline(always)]
fn may_be_long(key: &Key<4>) -> bool {
    // Inverted, a continuation byte starts with the bits 01.
    let is_ascii = |word: u64| !word & word << 1 & 0x8080_8080_8080_8080 == 0;
    (key[1] >> 56 != 0) | !(is_ascii(key[0]) & is_ascii(key[1]))
}

impl Work {
    #[inline(never)]
    #[simd]
    fn answer<S: Simd>(&mut self, simd: S, model: &Model, pieces: &Ragged<u8>) {
        let (short, long) = (model.short.table(), model.long.table());
        self.find_cached(simd, long.slots(), pieces);
        if !self.new.is_empty() {
            self.prepare_new(model, pieces);
            model.merger().merge(simd, &self.symbols, None, &mut self.columns, &mut self.found);
            self.remember_new(model, &short, &long, pieces);
        }
    }

    /// Answers the pieces that the second cache has, and lists the others as new.
    #[inline(always)]
    fn find_cached<S: Simd>(&mut self, simd: S, slots: Slots<4>, pieces: &Ragged<u8>) {
        let Self { answers, long_keys, new, found, .. } = self;
        long_keys.clear();
        for piece in 0..pieces.len() {
            let key = key(pieces, piece).filter(may_be_long).map(|key| (cache::hash(key), key));
            long_keys.push(key.inspect(|&(hash, _)| slots.prefetch(hash)));
        }
        answers.clear();
        new.clear();
        found.clear();
        for (piece, key) in long_keys.iter().enumerate() {
            answers.push(found.len());
            if let Some(ids) = key.and_then(|(hash, key)| slots.get(hash, key)) {
                ids.append_to(simd, &mut found.values);
                found.end_row();
            } else {
                new.push(piece);
            }
        }
    }

    /// Lists the symbols of each new piece. One that is a token as it stands has only that.
    #[inline(always)]
    fn prepare_new(&mut self, model: &Model, pieces: &Ragged<u8>) {
        let Self { answers, new, found, symbols, .. } = self;
        let whole_tokens =
            model.whole_tokens(new.iter().map(|&piece| &pieces[piece]), &mut self.spelled);
        symbols.clear();
        for (index, &piece) in new.iter().enumerate() {
            answers[piece] = found.len() + index;
            let text = &pieces[piece];
            if let Some(&Some(id)) = whole_tokens.get(index) {
                symbols.values.push(id);
            } else if !text.is_ascii()
                && let Some(folds) = model.folds()
            {
                folds.push_symbols(model, text, &mut symbols.values);
            } else {
                model.alphabet.push_symbols(&model.tables.tokens, text, &mut symbols.values);
            }
            symbols.end_row();
        }
    }

    #[inline(always)]
    fn remember_new(&self, model: &Model, short: &Table<2>, long: &Table<4>, pieces: &Ragged<u8>) {
        for &piece in &self.new {
            key::<2>(pieces, piece)
                .inspect(|&key| short.slots().prefetch_to_write(cache::hash(key)));
            self.long_keys[piece].inspect(|&(hash, _)| long.slots().prefetch_to_write(hash));
        }
        for &piece in &self.new {
            let ids = &self.found[self.answers[piece]];
            if let Some(key) = key(pieces, piece)
                && let Some(ids) = Packed::new(ids)
            {
                model.short.insert(short, key, ids);
            } else if let Some((_, key)) = self.long_keys[piece]
                && let Some(ids) = Packed::new(ids)
            {
                model.long.insert(long, key, ids);
            }
        }
    }
}
