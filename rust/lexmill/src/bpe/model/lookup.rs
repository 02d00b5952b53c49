//! From pieces to ids: out of the cache if possible, else by merging.
//!
//! A piece that the cache lacks is deferred. Once there are enough, they are cut into fragments
//! wherever no merge can cross, and the fragments that the cache lacks too are merged together.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Model;
use super::cache::{self, Packed, Slots, Table};
use super::deferred::Deferred;
use super::merge::Lists;
use crate::bpe::split::{MAX_PIECES, pieces};
use crate::runtime::memory::prefetch;
use crate::runtime::simd::dispatch;
use crate::runtime::{Ragged, ShortKey};

/// Set in the keys of fragments, to which `ignore_merges` does not apply.
const FRAGMENT: u64 = 1 << 63;
const MAX_LONG_LEN: usize = 31;
/// Deferring more pieces overlaps more work, but a new word is merged for each time it is among them.
const ENOUGH_DEFERRED: usize = 64;

/// One thread's memory.
#[derive(Default)]
pub struct PieceScratch {
    stage: Stage,
    missing: Deferred,
    /// A row for each of `missing`.
    answers: Ragged<u32>,
    /// For each of `missing`, whether it is still to be cached.
    is_new: Vec<bool>,
    cuts: Vec<u32>,
    unmerged: Deferred,
    /// For each of `unmerged`, whether it is a whole piece.
    is_whole: Vec<bool>,
    symbols: Ragged<u32>,
    merged: Ragged<u32>,
    lists: Lists,
    spelled: Ragged<u8>,
}

struct Stage {
    keys: [([u64; 2], usize); MAX_PIECES],
    ids: [u32; MAX_PIECES * 8 + 8],
}

impl Default for Stage {
    fn default() -> Self {
        Self { keys: [([0; 2], 0); _], ids: [0; _] }
    }
}

/// Appends the ids of pieces to the open row. Texts must be padded as a segment's are.
pub struct PieceEncoder<'a> {
    pub model: &'a Model,
    pub scratch: &'a mut PieceScratch,
    pub rows: &'a mut Ragged<u32>,
}

impl PieceEncoder<'_> {
    /// Some ids may be missing from the rows until [`Self::settle`].
    pub fn push(&mut self, padded: &[u8], bounds: &[u32]) {
        let (table, PieceScratch { stage, missing, .. }) =
            (self.model.short.table(), &mut *self.scratch);
        dispatch!(simd => stage.look_up::<_, false>(simd, (table.slots(), 0), padded, bounds, self.rows, missing));
        if missing.pieces.len() >= ENOUGH_DEFERRED {
            self.settle();
        }
    }

    /// Adds a whole row for each piece.
    pub fn push_rows(&mut self, padded: &[u8], bounds: &[u32]) {
        let (table, PieceScratch { stage, missing, .. }) =
            (self.model.short.table(), &mut *self.scratch);
        dispatch!(simd => stage.look_up::<_, true>(simd, (table.slots(), 0), padded, bounds, self.rows, missing));
        self.settle();
    }

    /// Adds a whole row for each piece, making only the merges that `keep` allows.
    pub fn push_rows_with_dropout(
        &mut self,
        padded: &[u8],
        bounds: &[u32],
        keep: impl FnMut() -> bool,
    ) {
        let PieceScratch { symbols, lists, .. } = self.scratch;
        self.model.symbols(pieces(bounds).map(|piece| &padded[piece]), symbols);
        dispatch!(simd => self.model.merger().merge_some(simd, symbols, keep, lists, self.rows));
    }

    /// Works out the deferred pieces.
    pub fn settle(&mut self) {
        if !self.scratch.missing.pieces.is_empty() {
            dispatch!(simd => self.scratch.answer_missing(simd, self.model));
            self.scratch.missing.fill(&self.scratch.answers, self.rows);
        }
    }
}

impl Stage {
    /// Nearly every piece is in its home slot. Those cost a comparison and one vector store.
    #[inline(never)]
    #[simd]
    fn look_up<S: Simd, const ENDS_ROWS: bool>(
        &mut self,
        simd: S,
        (slots, flag): (Slots<2>, u64),
        padded: &[u8],
        bounds: &[u32],
        rows: &mut Ragged<u32>,
        missing: &mut Deferred,
    ) {
        for (piece, (key, home)) in pieces(bounds).zip(&mut self.keys) {
            // A longer piece gets a key of 16 bytes, which nothing in the table has.
            let window = padded[piece.start..piece.start + 16].try_into().expect("16 bytes");
            let ShortKey([low, high]) =
                ShortKey::from_window(window, (piece.end - piece.start).min(16));
            (*key, *home) = ([low, high | flag], slots.home([low, high | flag]));
            prefetch(slots.address(*home));
        }
        let mut len = 0;
        for (index, &(key, home)) in self.keys[..bounds.len() - 1].iter().enumerate() {
            match cache::read(slots.at(home), key).or_else(|| slots.get_near(home, key)) {
                Some(ids) => {
                    self.ids[len % (8 * MAX_PIECES)..][..8].copy_from_slice(&ids.unpack(simd, 0));
                    len += ids.len();
                }
                None => defer(missing, padded, &bounds[index..], rows, len),
            }
            if ENDS_ROWS {
                rows.offsets.push(rows.values.len() + len);
            }
        }
        rows.values.extend_from_slice(&self.ids[..len]);
    }
}

#[cold]
#[inline(never)]
fn defer(missing: &mut Deferred, padded: &[u8], bounds: &[u32], rows: &Ragged<u32>, ahead: usize) {
    missing.push(&padded[bounds[0] as usize..bounds[1] as usize], rows, ahead);
}

/// Whether a piece is short and ASCII. Those seldom have many ids, or a place to cut.
#[inline(always)]
fn is_plain(padded: &[u8], piece: Range<usize>) -> bool {
    ShortKey::new(padded, piece)
        .is_some_and(|ShortKey([low, high])| (low | high) & 0x8080_8080_8080_8080 == 0)
}

/// The key in the second cache, of a piece that may not fit in the first.
#[inline(always)]
fn long_key(padded: &[u8], piece: Range<usize>) -> Option<[u64; 4]> {
    let len =
        Some(piece.len()).filter(|&len| len <= MAX_LONG_LEN && !is_plain(padded, piece.clone()))?;
    let words = padded[piece.start..piece.start + 32].as_chunks().0;
    let mut key: [u64; 4] = std::array::from_fn(|word| {
        let excess = (8 * word + 8).saturating_sub(len);
        u64::from_le_bytes(words[word]) & u64::MAX.checked_shr(8 * excess as u32).unwrap_or(0)
    });
    key[3] |= (len as u64) << 56;
    Some(key)
}

impl PieceScratch {
    #[inline(never)]
    #[simd]
    fn answer_missing<S: Simd>(&mut self, simd: S, model: &Model) {
        let (short, long) = (model.short.table(), model.long.table());
        let flag = if model.ignore_merges { FRAGMENT } else { 0 };
        self.missing.pad();
        let Self { stage, missing, answers, is_new, cuts, unmerged, is_whole, spelled, .. } = self;
        let (text, ranges) = (&missing.pieces.values[..], || missing.pieces.ranges());
        for key in ranges().filter_map(|piece| long_key(text, piece)) {
            prefetch(long.slots().address(long.slots().home(key)));
        }
        let whole_tokens = model.whole_tokens(&missing.pieces, spelled);
        answers.clear();
        is_new.clear();
        is_whole.clear();
        for (index, piece) in ranges().enumerate() {
            let cached = long_key(text, piece.clone()).and_then(|key| long.slots().get(key));
            is_new.push(cached.is_none());
            if let Some(ids) = cached {
                ids.append_to(simd, &mut answers.values);
            } else if let Some(&Some(id)) = whole_tokens.get(index) {
                answers.values.push(id);
            } else if !is_plain(text, piece.clone())
                && let Some(cuts) = model.joins.cut(text, piece.clone(), cuts)
            {
                for start in (0..cuts.len() - 1).step_by(MAX_PIECES) {
                    let bounds = &cuts[start..cuts.len().min(start + MAX_PIECES + 1)];
                    stage.look_up::<S, false>(
                        simd,
                        (short.slots(), flag),
                        text,
                        bounds,
                        answers,
                        unmerged,
                    );
                }
                is_whole.resize(unmerged.pieces.len(), false);
            } else {
                unmerged.push(&text[piece], answers, 0);
                is_whole.push(true);
            }
            answers.end_row();
        }
        self.merge_fragments(simd, model, &short, flag);
        let Self { missing: Deferred { pieces, .. }, answers, is_new, .. } = self;
        for ((piece, ids), _) in
            pieces.ranges().zip(answers.rows()).zip(is_new).filter(|entry| *entry.1)
        {
            let key = ShortKey::new(&pieces.values, piece.clone());
            if let Some((key, ids)) = key.zip(Packed::new(ids)) {
                model.short.insert(&short, key.0, ids);
            } else if let Some((key, ids)) = long_key(&pieces.values, piece).zip(Packed::new(ids)) {
                model.long.insert(&long, key, ids);
            }
        }
    }

    #[inline(always)]
    fn merge_fragments<S: Simd>(&mut self, simd: S, model: &Model, short: &Table<2>, flag: u64) {
        let Self { unmerged, symbols, merged, lists, answers, is_whole, .. } = self;
        unmerged.pad();
        model.symbols(unmerged.pieces.rows(), symbols);
        merged.clear();

        model.merger().merge(simd, symbols, lists, merged);
        for ((piece, ids), _) in
            unmerged.pieces.ranges().zip(merged.rows()).zip(is_whole).filter(|entry| !*entry.1)
        {
            let key = ShortKey::new(&unmerged.pieces.values, piece);
            if let Some((ShortKey([low, high]), ids)) = key.zip(Packed::new(ids)) {
                model.short.insert(short, [low, high | flag], ids);
            }
        }
        unmerged.fill(merged, answers);
    }
}
