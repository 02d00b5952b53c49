//! From pieces to ids: out of the caches if possible, else by merging.
//!
//! A piece that the first cache lacks is deferred. Once there are enough, they are looked for in the
//! second, and the rest are merged together.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::cache::{Packed, Table};
use super::deferred::{Deferred, Keys};
use super::hits::Stage;
use super::merge::MergeScratch;
use super::{Dropper, Model};
use crate::bpe::split::pieces;
use crate::runtime::Ragged;
use crate::runtime::simd::dispatch;

/// More deferred pieces overlap more of their cache misses, until they outgrow the CPU's caches.
const ENOUGH_DEFERRED: usize = 256;

/// One thread's memory.
#[derive(Default)]
pub struct PieceScratch {
    stage: Stage,
    missing: Deferred,
    work: Work,
}

#[derive(Default)]
struct Work {
    /// For each deferred piece, its row of `found`.
    answers: Vec<usize>,
    /// The deferred pieces that neither cache has.
    new: Vec<usize>,
    found: Ragged<u32>,
    symbols: Ragged<u32>,
    merging: MergeScratch,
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
        dispatch!(simd => self.push_cached::<_, ENDS_ROWS>(simd, padded, bounds));
        if self.scratch.missing.holes() >= ENOUGH_DEFERRED {
            self.settle();
        }
    }

    /// Appends the ids that the first cache has, and defers the other pieces.
    #[simd]
    fn push_cached<S: Simd, const ENDS_ROWS: bool>(
        &mut self,
        simd: S,
        padded: &[u8],
        bounds: &[u32],
    ) {
        let (short, PieceScratch { stage, missing, .. }) =
            (self.model.short.table(), &mut *self.scratch);
        let (first_row, first_id) = (self.rows.len(), self.rows.values.len());
        let hits = stage.look_up::<S, ENDS_ROWS>(simd, &short, padded, bounds);
        self.rows.values.extend_from_slice(hits.ids);
        if ENDS_ROWS {
            self.rows.offsets.extend(hits.ends.iter().map(|&end| first_id + usize::from(end)));
        }
        if hits.misses.is_empty() {
            return;
        }
        let long = self.model.long.table();
        let (short, long) = (short.slots(), long.slots());
        for [index, before] in hits.misses.iter().map(|miss| miss.map(usize::from)) {
            let piece = bounds[index] as usize..bounds[index + 1] as usize;
            let row = first_row + if ENDS_ROWS { index } else { 0 };
            if let Some(keys) = missing.push(padded, piece, row, first_id + before) {
                short.prefetch_further(keys.short.unwrap_or(0));
                long.prefetch(keys.long.unwrap_or(0));
                long.prefetch(keys.long.unwrap_or(0) ^ 1);
            }
        }
    }

    /// Adds a whole row for each piece, making only the merges that `dropper` allows.
    pub fn push_rows_with_dropout(&mut self, padded: &[u8], bounds: &[u32], dropper: &mut Dropper) {
        let Work { symbols, merging, .. } = &mut self.scratch.work;
        symbols.clear();
        self.model.symbols(pieces(bounds).map(|piece| &padded[piece]), symbols);
        dispatch!(simd => self.model.merger().merge(simd, symbols, Some(dropper), merging, self.rows));
    }

    /// Works out the deferred pieces.
    pub fn settle(&mut self) {
        let PieceScratch { missing, work, .. } = &mut *self.scratch;
        if missing.holes() > 0 {
            dispatch!(simd => work.answer(simd, self.model, missing));
            missing.fill(|piece| &work.found[work.answers[piece]], self.rows);
        }
    }
}

impl Work {
    #[inline(never)]
    #[simd]
    fn answer<S: Simd>(&mut self, simd: S, model: &Model, missing: &Deferred) {
        let (short, long) = (model.short.table(), model.long.table());
        self.find_cached(simd, &short, &long, &missing.keys);
        if !self.new.is_empty() {
            self.prepare_new(model, &missing.pieces);
            model.merger().merge(simd, &self.symbols, None, &mut self.merging, &mut self.found);
            self.remember_new(model, &short, &long, &missing.keys);
        }
    }

    /// Answers the pieces that a cache has after all, and lists the others as new.
    #[inline(always)]
    fn find_cached<S: Simd>(&mut self, simd: S, short: &Table<2>, long: &Table<4>, keys: &[Keys]) {
        let Self { answers, new, found, .. } = self;
        answers.clear();
        new.clear();
        found.clear();
        let mut long_hits = 0;
        for (piece, own) in keys.iter().enumerate() {
            answers.push(found.len());
            if let Some(ids) = own.short.and_then(|hash| short.slots().get(hash, own.short_key())) {
                ids.append_to(simd, &mut found.values);
            } else if let Some(ids) = own.long.and_then(|hash| long.slots().get(hash, own.key)) {
                long_hits += 1;
                ids.append_to(simd, &mut found.values);
            } else {
                new.push(piece);
                continue;
            }
            found.end_row();
        }
        long.note_hits(long_hits);
    }

    /// Lists the symbols of each new piece. One that is a token as it stands has only that.
    #[inline(always)]
    fn prepare_new(&mut self, model: &Model, pieces: &Ragged<u8>) {
        let Self { answers, new, found, symbols, .. } = self;
        let whole_tokens =
            model.whole_tokens(new.iter().map(|&piece| &pieces[piece]), &mut self.spelled);
        symbols.clear();
        let folds = if pieces.values.is_ascii() { None } else { model.folds() };
        if let Some(folds) = folds {
            new.iter().for_each(|&piece| folds.prefetch(&pieces[piece]));
        }
        for (index, &piece) in new.iter().enumerate() {
            answers[piece] = found.len() + index;
            let text = &pieces[piece];
            if let Some(&Some(id)) = whole_tokens.get(index) {
                symbols.values.push(id);
            } else if let Some(folds) = folds.filter(|_| !text.is_ascii()) {
                folds.push_symbols(model, text, &mut symbols.values);
            } else {
                model.alphabet.push_symbols(&model.tables.tokens, text, &mut symbols.values);
            }
            symbols.end_row();
        }
    }

    #[inline(always)]
    fn remember_new(&self, model: &Model, short: &Table<2>, long: &Table<4>, keys: &[Keys]) {
        for own in self.new.iter().map(|&piece| &keys[piece]) {
            if let Some(hash) = own.short {
                short.slots().prefetch_to_write(hash);
            }
        }
        // A few are added even so, to notice when the text changes.
        let one_in = if long.is_paying() { 1 } else { 16 };
        for &piece in &self.new {
            let (own, ids) = (&keys[piece], &self.found[self.answers[piece]]);
            if let Some(ids) = own.short.and_then(|_| Packed::new(ids)) {
                model.short.insert(short, own.short_key(), ids);
            } else if let Some(ids) =
                own.long.filter(|_| piece & (one_in - 1) == 0).and_then(|_| Packed::new(ids))
            {
                model.long.insert(long, own.key, ids);
            }
        }
    }
}
