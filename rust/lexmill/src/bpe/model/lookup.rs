//! From pieces to ids: out of the caches if possible, else by merging.
//!
//! A piece that the first cache lacks is deferred. Once there are enough, they are looked for in the
//! second. The rest are cut into fragments wherever no merge can cross, and the fragments that the
//! first cache lacks too are merged together.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Model;
use super::cache::{self, Key, Packed, Slots, Table};
use super::deferred::Deferred;
use super::hits::{Batch, Stage};
use super::merge::Lists;
use crate::bpe::split::{MAX_PIECES, pieces};
use crate::runtime::Ragged;
use crate::runtime::simd::dispatch;

/// Set in the keys of fragments, to which `ignore_merges` does not apply. No text has that byte.
const FRAGMENT: u64 = 1 << 56;
/// More deferred pieces overlap more of their cache misses, until they outgrow the CPU's caches.
const ENOUGH_DEFERRED: usize = 512;

/// One thread's memory.
#[derive(Default)]
pub struct PieceScratch {
    missing: Deferred,
    work: Work,
}

/// Where the ids of a deferred piece are.
#[derive(Clone)]
enum Answer {
    /// These rows of `Work::found`.
    Found(Range<usize>),
    /// This row of `Work::merged`.
    Merged(usize),
}

#[derive(Default)]
struct Work {
    stage: Stage,
    /// One for each deferred piece.
    answers: Vec<Answer>,
    long_keys: Vec<Option<(u32, Key<4>)>>,
    /// The deferred pieces that neither cache has.
    new: Vec<usize>,
    /// Those of them that fall into fragments, and the starts and ends of all their fragments.
    divided: Vec<(usize, Range<usize>)>,
    fragments: [Vec<u32>; 2],
    unmerged: Deferred,
    found: Ragged<u32>,
    symbols: Ragged<u32>,
    merged: Ragged<u32>,
    cuts: Vec<u32>,
    lists: Lists,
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
        let batch =
            Batch { padded, starts: &bounds[..bounds.len() - 1], ends: &bounds[1..], flag: 0 };
        dispatch!(simd => work.stage.look_up::<_, ENDS_ROWS>(simd, table.slots(), batch, self.rows, missing));
        if missing.holes() >= ENOUGH_DEFERRED {
            self.settle();
        }
    }

    /// Adds a whole row for each piece, making only the merges that `keep` allows.
    pub fn push_rows_with_dropout(
        &mut self,
        padded: &[u8],
        bounds: &[u32],
        keep: impl FnMut() -> bool,
    ) {
        let Work { symbols, lists, .. } = &mut self.scratch.work;
        symbols.clear();
        self.model.symbols(pieces(bounds).map(|piece| &padded[piece]), symbols);
        dispatch!(simd => self.model.merger().merge_some(simd, symbols, keep, lists, self.rows));
    }

    /// Works out the deferred pieces.
    pub fn settle(&mut self) {
        let PieceScratch { missing, work } = &mut *self.scratch;
        if missing.holes() > 0 {
            missing.pad();
            dispatch!(simd => work.answer(simd, self.model, &missing.pieces));
            missing.fill(|piece| work.ids_of(piece), self.rows);
        }
    }
}

/// The key in the second cache. Short ASCII pieces get none: they seldom have many ids, or a cut.
#[inline(always)]
fn long_key(padded: &[u8], piece: Range<usize>) -> Option<Key<4>> {
    // Inverted, a continuation byte starts with the bits 01.
    let is_ascii = |word: u64| !word & word << 1 & 0x8080_8080_8080_8080 == 0;
    cache::key(padded, piece.clone())
        .filter(|key| piece.len() >= 16 || !(is_ascii(key[0]) & is_ascii(key[1])))
}

impl Work {
    #[inline(always)]
    fn ids_of(&self, piece: usize) -> &[u32] {
        match &self.answers[piece] {
            Answer::Found(rows) => {
                &self.found.values[self.found.offsets[rows.start]..self.found.offsets[rows.end]]
            }
            Answer::Merged(row) => &self.merged[*row],
        }
    }

    #[inline(never)]
    #[simd]
    fn answer<S: Simd>(&mut self, simd: S, model: &Model, pieces: &Ragged<u8>) {
        let (short, long) = (model.short.table(), model.long.table());
        self.find_cached(simd, long.slots(), pieces);
        if self.new.is_empty() {
            return;
        }
        self.sort_new(model, pieces);
        self.merge_new(simd, model, &short, &pieces.values);
        for &piece in &self.new {
            let (key, ids) = (cache::key(&pieces.values, pieces.range(piece)), self.ids_of(piece));
            if let Some(key) = key
                && let Some(ids) = Packed::new(ids)
            {
                model.short.insert(&short, key, ids);
            } else if let Some((_, key)) = self.long_keys[piece]
                && let Some(ids) = Packed::new(ids)
            {
                model.long.insert(&long, key, ids);
            }
        }
    }

    /// Answers the pieces that the second cache has, and lists the others as new.
    #[inline(always)]
    fn find_cached<S: Simd>(&mut self, simd: S, slots: Slots<4>, pieces: &Ragged<u8>) {
        let Self { answers, long_keys, new, found, .. } = self;
        long_keys.clear();
        for piece in pieces.ranges() {
            let key = long_key(&pieces.values, piece).map(|key| (cache::hash(key), key));
            long_keys.push(key.inspect(|&(hash, _)| slots.prefetch(hash)));
        }
        answers.clear();
        new.clear();
        found.clear();
        for (piece, key) in long_keys.iter().enumerate() {
            answers.push(Answer::Found(found.len()..found.len() + 1));
            if let Some(ids) = key.and_then(|(hash, key)| slots.get(hash, key)) {
                ids.append_to(simd, &mut found.values);
                found.end_row();
            } else {
                new.push(piece);
            }
        }
    }

    /// A new piece is a token as it stands, or falls into fragments, or is merged whole.
    #[inline(always)]
    fn sort_new(&mut self, model: &Model, pieces: &Ragged<u8>) {
        let Self { answers, new, divided, fragments: [starts, ends], found, symbols, .. } = self;
        let whole_tokens =
            model.whole_tokens(new.iter().map(|&piece| &pieces[piece]), &mut self.spelled);
        divided.clear();
        starts.clear();
        ends.clear();
        symbols.clear();
        for (index, &piece) in new.iter().enumerate() {
            let range = pieces.range(piece);
            if let Some(&Some(id)) = whole_tokens.get(index) {
                answers[piece] = Answer::Found(found.len()..found.len() + 1);
                found.push_row([id]);
            } else if (self.long_keys[piece].is_some() || range.len() >= 16)
                && let Some(cuts) = model.joins.cut(&pieces.values, range, &mut self.cuts)
            {
                divided.push((piece, starts.len()..starts.len() + cuts.len() - 1));
                starts.extend_from_slice(&cuts[..cuts.len() - 1]);
                ends.extend_from_slice(&cuts[1..]);
            } else {
                answers[piece] = Answer::Merged(symbols.len());
                model.symbols(std::iter::once(&pieces[piece]), symbols);
            }
        }
        for (piece, own) in divided {
            answers[*piece] = Answer::Found(found.len() + own.start..found.len() + own.end);
        }
    }

    /// Looks the fragments up, and merges those that are missing together with the whole pieces.
    #[inline(always)]
    fn merge_new<S: Simd>(&mut self, simd: S, model: &Model, short: &Table<2>, padded: &[u8]) {
        let Self {
            stage, fragments: [starts, ends], unmerged, found, symbols, merged, lists, ..
        } = self;
        let flag = if model.ignore_merges { FRAGMENT } else { 0 };
        for (starts, ends) in starts.chunks(MAX_PIECES).zip(ends.chunks(MAX_PIECES)) {
            stage.look_up::<S, true>(
                simd,
                short.slots(),
                Batch { padded, starts, ends, flag },
                found,
                unmerged,
            );
        }
        unmerged.pad();
        let first = symbols.len();
        model.symbols(unmerged.pieces.rows(), symbols);
        merged.clear();
        model.merger().merge(simd, symbols, lists, merged);
        for (fragment, ids) in unmerged.pieces.ranges().zip(merged.rows().skip(first)) {
            if let Some([low, high]) = cache::key(&unmerged.pieces.values, fragment)
                && let Some(ids) = Packed::new(ids)
            {
                model.short.insert(short, [low, high | flag], ids);
            }
        }
        unmerged.fill(|fragment| &merged[first + fragment], found);
    }
}
