//! From pieces to ids: out of the caches if possible, else by merging.
//!
//! A piece that the first cache lacks is deferred. Once there are enough, they are looked for in the
//! second, and the rest are merged together.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::alone::{FEW_ROWS, MOST_SYMBOLS};
use super::cache::{self, Key, Packed, Table};
use super::characters::Characters;
use super::deferred::{Deferred, Keys, fits_first_cache};
use super::favourites::Favourites;
use super::fragments::{Spanned, is_wide};
use super::hits::Stage;
use super::merge::MergeScratch;
use super::{Dropper, Model};
use crate::bpe::split::pieces;
use crate::runtime::Ragged;
use crate::runtime::memory::extend_short;
use crate::runtime::simd::dispatch;

/// More deferred pieces overlap more of their cache misses, until they outgrow the CPU's caches.
const ENOUGH_DEFERRED: usize = 512;

const UNANSWERED: usize = usize::MAX;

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
    /// Some of those, for a step that only they take.
    chosen: Vec<usize>,
    found: Ragged<u32>,
    first_new_row: usize,
    unfolded: Characters,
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
    /// As [`Self::push`], with no rows, which leaves it free to divide the pieces further.
    #[inline]
    pub fn push_text<const IS_LONE: bool>(&mut self, padded: &[u8], bounds: &[u32]) {
        dispatch!(simd => self.push_divided::<_, IS_LONE>(simd, padded, bounds));
    }

    #[simd]
    fn push_divided<S: Simd, const IS_LONE: bool>(
        &mut self,
        simd: S,
        padded: &[u8],
        bounds: &[u32],
    ) {
        match is_wide(simd, padded, bounds).then(|| self.model.spanned()).flatten() {
            Some(spanned) => self.push_fragments(spanned, padded, bounds),
            None if IS_LONE => self.push_at_once(simd, padded, bounds),
            None => self.push::<false>(padded, bounds),
        }
    }

    #[inline(never)]
    fn push_fragments(&mut self, spanned: &Spanned, padded: &[u8], bounds: &[u32]) {
        spanned.divide(padded, bounds, |finer| self.push::<false>(padded, finer));
    }

    /// With no more text to come, a few new pieces have nothing to wait for.
    #[inline(always)]
    fn push_at_once<S: Simd>(&mut self, simd: S, padded: &[u8], bounds: &[u32]) {
        let (model, row, ids) = (self.model, self.rows.len(), &mut self.rows.values);
        let (short, PieceScratch { stage, missing, work }) =
            (model.short.table(), &mut *self.scratch);
        let hits = stage.look_up::<S, false>(simd, model.number, &short, padded, bounds);
        let mut done = 0;
        for [index, before] in hits.misses.iter().map(|miss| miss.map(usize::from)) {
            extend_short(ids, hits.ids, std::mem::replace(&mut done, before)..before);
            let piece = bounds[index] as usize..bounds[index + 1] as usize;
            let (key, hash) = (hits.keys[index], hits.hashes[index]);
            if piece.len() < size_of_val(&key) && hits.misses.len() <= FEW_ROWS {
                if let Some(found) = short.slots().get(hash, key) {
                    found.append_to(simd, ids);
                    continue;
                }
                let (start, symbols) = (ids.len(), &mut work.symbols.values);
                if model.merge_plain(simd, &padded[piece.clone()], key, symbols, ids) {
                    if let Some(found) = Packed::new(&ids[start..]) {
                        model.short.insert(&short, hash, key, found);
                    }
                    continue;
                }
            }
            missing.push(padded, piece, row, ids.len(), 0);
        }
        extend_short(ids, hits.ids, done..hits.id_count);
    }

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
        let hits = stage.look_up::<S, ENDS_ROWS>(simd, self.model.number, &short, padded, bounds);
        self.rows.values.extend_from_slice(&hits.ids[..hits.id_count]);
        if ENDS_ROWS {
            self.rows.offsets.extend(hits.ends.iter().map(|&end| first_id + usize::from(end)));
        }
        if hits.misses.is_empty() {
            return;
        }
        let long = self.model.long.table();
        // A few go there even so, to notice when the text changes.
        let long_sample = if long.is_paying() { 0 } else { 15 << 20 };
        let (short, long) = (short.slots(), long.slots());
        for [index, before] in hits.misses.iter().map(|miss| miss.map(usize::from)) {
            let piece = bounds[index] as usize..bounds[index + 1] as usize;
            let row = first_row + if ENDS_ROWS { index } else { 0 };
            if let Some(keys) = missing.push(padded, piece, row, first_id + before, long_sample) {
                short.prefetch_further(keys.short_hash * u32::from(keys.is_short));
                long.prefetch_both(keys.long_hash * u32::from(keys.may_be_long));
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
        let PieceScratch { stage, missing, work } = &mut *self.scratch;
        if missing.holes() > 0 {
            dispatch!(simd => work.answer(simd, self.model, missing));
            work.choose_favourites(self.model, missing, &mut stage.favourites);
            missing.fill(&work.found, &work.answers, self.rows);
        }
    }
}

impl Model {
    /// Appends the ids of a short piece, unless it may be a whole token or be in the second cache.
    #[inline(always)]
    fn merge_plain<S: Simd>(
        &self,
        simd: S,
        piece: &[u8],
        key: Key<2>,
        symbols: &mut Vec<u32>,
        ids: &mut Vec<u32>,
    ) -> bool {
        let long_hash = || cache::hash([key[0], key[1], 0, 0]);
        if !fits_first_cache(piece.len(), cache::is_ascii(key))
            || self.token_filter().is_some_and(|filter| filter.may_have(long_hash()))
        {
            return false;
        }
        symbols.clear();
        self.alphabet.push_symbols(&self.tables.tokens, piece, symbols);
        (symbols.len() <= MOST_SYMBOLS)
            .then(|| self.merger().merge_alone(simd, symbols, ids))
            .is_some()
    }
}

impl Work {
    #[inline(never)]
    #[simd]
    fn answer<S: Simd>(&mut self, simd: S, model: &Model, missing: &Deferred) {
        let (short, long) = (model.short.table(), model.long.table());
        self.find_cached(simd, &short, &long, &missing.keys);
        if !self.new.is_empty() {
            self.take_whole_tokens(model, missing);
            self.list_symbols(simd, model, missing);
            model.merger().merge(simd, &self.symbols, None, &mut self.merging, &mut self.found);
            self.remember_new(model, &short, &long, &missing.keys);
        }
    }

    /// A new piece is left out if the first cache has room for its ids: it is most likely there now.
    fn choose_favourites(&self, model: &Model, missing: &Deferred, favourites: &mut Favourites) {
        for &piece in &missing.repeated {
            let (own, row) = (&missing.keys[piece], self.answers[piece]);
            if row < self.first_new_row
                || !own.is_short
                || self.found[row].len() > Packed::<2>::MOST
            {
                favourites.add(
                    model.number,
                    own.key,
                    missing.pieces[piece].len(),
                    &self.found[row],
                );
            }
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
            if own.is_short
                && let Some(ids) = short.slots().get(own.short_hash, own.short_key())
            {
                ids.append_to(simd, &mut found.values);
            } else if own.may_be_long
                && let Some(ids) = long.slots().get(own.long_hash, own.key)
            {
                long_hits += 1;
                ids.append_to(simd, &mut found.values);
            } else {
                answers[piece] = UNANSWERED;
                new.push(piece);
                continue;
            }
            found.end_row();
        }
        long.note_hits(long_hits);
        self.first_new_row = self.found.len();
    }

    /// Answers the new pieces that are tokens as they stand, if the model takes those first.
    #[inline(always)]
    fn take_whole_tokens(&mut self, model: &Model, Deferred { pieces, keys, .. }: &Deferred) {
        let Some(filter) = model.token_filter() else { return };
        let Self { answers, new, chosen, found, spelled, .. } = self;
        chosen.clear();
        chosen.extend(new.iter().filter(|&&piece| filter.may_have(keys[piece].long_hash)));
        if chosen.is_empty() {
            return;
        }
        let ids = model.whole_tokens(chosen.iter().map(|&piece| &pieces[piece]), spelled);
        for (&piece, id) in chosen.iter().zip(ids).filter(|(_, id)| id.is_some()) {
            answers[piece] = found.len();
            found.push_row(id);
        }
    }

    /// Gives each piece that is still unanswered a row of symbols: first ASCII, then the others.
    #[inline(always)]
    fn list_symbols<S: Simd>(
        &mut self,
        simd: S,
        model: &Model,
        Deferred { pieces, keys, .. }: &Deferred,
    ) {
        let Self { answers, new, chosen, found, unfolded, symbols, .. } = self;
        symbols.clear();
        chosen.clear();
        for &piece in new.iter() {
            if answers[piece] != UNANSWERED {
                continue;
            }
            if keys[piece].is_ascii || !model.can_fold_piece(&pieces[piece]) {
                answers[piece] = found.len() + symbols.len();
                model.alphabet.push_symbols(
                    &model.tables.tokens,
                    &pieces[piece],
                    &mut symbols.values,
                );
                symbols.end_row();
            } else {
                unfolded.push(&pieces.values, pieces.range(piece));
                chosen.push(piece);
            }
        }
        if !chosen.is_empty() {
            (found.len() + symbols.len()..)
                .zip(chosen)
                .for_each(|(row, piece)| answers[*piece] = row);
            model.folds().fold(simd, model, unfolded, symbols);
        }
    }

    #[inline(always)]
    fn remember_new(&self, model: &Model, short: &Table<2>, long: &Table<4>, keys: &[Keys]) {
        for own in self.new.iter().map(|&piece| &keys[piece]).filter(|own| own.is_short) {
            short.slots().prefetch_to_write(own.short_hash);
        }
        for &piece in &self.new {
            let (own, ids) = (&keys[piece], &self.found[self.answers[piece]]);
            if own.is_short
                && let Some(ids) = Packed::new(ids)
            {
                model.short.insert(short, own.short_hash, own.short_key(), ids);
            } else if own.may_be_long
                && let Some(ids) = Packed::new(ids)
            {
                model.long.insert(long, own.long_hash, own.key, ids);
            }
        }
    }
}
