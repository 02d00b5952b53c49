//! Turns a character of several bytes straight into the symbols that its own merges would make.
//!
//! That changes no result unless a neighbour could interfere: by taking a symbol at the edge of
//! the character before its next merge, or by taking one sooner because it is there early. Both
//! depend only on ranks and on the bytes next to the character, so each character lists the kinds
//! of byte beside which it is left as it is.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use foldhash::HashMap;

use super::Model;
use super::alphabet::Spelling;
use super::cache::Packed;
use super::characters::{BEYOND, Characters, GAP, KINDS, kind_of};
use super::pairs::NO_RANK;
use crate::bpe::byte_level;
use crate::runtime::Ragged;
use crate::runtime::memory::prefetch;

pub struct Folds {
    /// For a symbol within a character, the least rank of a merge with a neighbour of each kind:
    /// one before it, and one after.
    threats: HashMap<u32, [[u32; KINDS]; 2]>,
    /// For each character below U+10000, once it has been met: its packed symbols,
    /// and a bit for each kind of byte that bars it, before it and then after.
    entries: Box<[[AtomicU64; 2]; 1 << 16]>,
}

impl Folds {
    fn new(model: &Model) -> Self {
        let mut threats = HashMap::<u32, _>::default();
        if model.alphabet.spelling == Spelling::Bytes {
            let edges: Vec<_> = model.tables.tokens.texts().map(|token| edges(token?)).collect();
            for &[left, right, _] in model.tables.merges() {
                let (Some(([_, last], left_is_inner)), Some(([first, _], right_is_inner))) =
                    (edges[left as usize], edges[right as usize])
                else {
                    continue;
                };
                let sides = [(right_is_inner, right, last), (left_is_inner, left, first)];
                for (side, (is_inner, id, neighbour)) in sides.into_iter().enumerate() {
                    // Before a continuation byte, the merge is within a character.
                    if is_inner && first & 0xc0 != 0x80 {
                        let own = threats.entry(id).or_insert([[NO_RANK; KINDS]; 2]);
                        let least = &mut own[side][kind_of(neighbour.into()) as usize];
                        *least = model.merger().pairs.rank(left, right).min(*least);
                    }
                }
            }
        }
        let folds = Self { threats, entries: bytemuck::zeroed_box() };
        // No symbols, and yet not zero.
        folds.entries[usize::from(GAP)][0].store(1, Relaxed);
        folds
    }

    /// The kinds of neighbour that could merge with an edge of `symbols` at `rank` or sooner.
    fn barred(&self, symbols: &[u32], rank: u32) -> u64 {
        let mut barred = 0;
        for (side, id) in [symbols[0], symbols[symbols.len() - 1]].iter().enumerate() {
            let ranks = self.threats.get(id).into_iter().flat_map(|own| own[side]);
            for (kind, least) in ranks.enumerate() {
                barred |= u64::from(least <= rank) << (side * KINDS + kind);
            }
        }
        barred
    }

    /// Fills a character's entry, and returns its first word.
    #[cold]
    fn work_out(&self, model: &Model, code_point: u16) -> u64 {
        let char = String::from_utf16_lossy(&[code_point]);
        let (pairs, mut symbols) = (model.merger().pairs, Vec::new());
        model.alphabet.push_symbols(&model.tables.tokens, char.as_bytes(), &mut symbols);
        let (mut barred, mut latest) = (0, None);
        while model.alphabet.spelling == Spelling::Bytes
            && let Some((rank, at)) =
                (1..symbols.len()).map(|at| (pairs.rank(symbols[at - 1], symbols[at]), at)).min()
            && rank != NO_RANK
        {
            barred |= self.barred(&symbols, rank);
            symbols.splice(at - 1..=at, [pairs.merged(rank)]);
            latest = latest.max(Some(rank));
        }
        barred |= latest.map_or(0, |rank| self.barred(&symbols, rank));
        let Packed([folded]) = Packed::new(&symbols).expect("at most a symbol for each byte");
        let entry = &self.entries[usize::from(code_point)];
        entry[1].store(barred, Relaxed);
        entry[0].store(folded, Release);
        folded
    }

    /// Adds a row of symbols for each piece, and forgets the pieces.
    #[inline(never)]
    #[simd]
    pub fn fold<S: Simd>(
        &self,
        simd: S,
        model: &Model,
        text: &mut Characters,
        rows: &mut Ragged<u32>,
    ) {
        let (mut len, mut row, entries) = (rows.values.len(), rows.offsets.len(), &*self.entries);
        rows.values.resize(len + text.bytes() + 8, 0);
        rows.offsets.resize(row + text.pieces(), 0);
        let (symbols, ends, mut rare) = (&mut rows.values[..], &mut rows.offsets[..], Vec::new());
        let ahead = |code_point: u16| prefetch(&entries[usize::from(code_point)]);
        for char in text.take(simd, ahead) {
            let [ids, barred] = &entries[usize::from(char.code_point)];
            let mut ids = ids.load(Acquire);
            if ids == 0 {
                if char.code_point == BEYOND {
                    model.alphabet.push_symbols(&model.tables.tokens, &char.bytes(), &mut rare);
                    symbols[len..][..rare.len()].copy_from_slice(&rare);
                    len += rare.drain(..).len();
                    continue;
                }
                ids = self.work_out(model, char.code_point);
            }
            if barred.load(Relaxed) & char.neighbours != 0 {
                let [lead, second, third, _] = char.bytes();
                let plain = [lead, second, third].map(|byte| model.alphabet.of_byte(byte));
                symbols[len..len + 3].copy_from_slice(&plain);
                len += lead.leading_ones() as usize;
                continue;
            }
            let ids = Packed([ids, 0]);
            symbols[len..len + 4].copy_from_slice(&ids.unpack(simd, 0)[..4]);
            ends[row] = len;
            (len, row) = (len + ids.len(), row + usize::from(char.code_point == GAP));
        }
        rows.values.truncate(len);
    }
}

/// The first and last bytes that a token spells, and whether it could lie within one character.
fn edges(text: &str) -> Option<([u8; 2], bool)> {
    let first = byte_level::byte_of(text.chars().next()?)?;
    let last = byte_level::byte_of(text.chars().next_back()?)?;
    Some(([first, last], first & last >= 0x80 && text.len() <= 6))
}

impl Model {
    /// Not if a character's symbols depend on its place in the piece, nor if a byte can vanish for
    /// want of a symbol, which would give the bytes around it other neighbours.
    #[inline]
    pub(super) fn can_fold(&self) -> bool {
        self.alphabet.keeps_all && self.alphabet.unknown.is_none()
    }

    /// A vocabulary that lacks a few bytes, as SmolLM2's does, can fold the pieces that have none.
    #[inline(always)]
    pub(super) fn can_fold_piece(&self, piece: &[u8]) -> bool {
        let own = &self.alphabet;
        self.can_fold()
            || own.spelling == Spelling::Bytes
                && own.suffix.is_empty()
                && piece.iter().fold(true, |all, &byte| all & own.has(byte))
    }

    #[inline]
    pub(super) fn folds(&self) -> &Folds {
        self.folds.get_or_init(|| Box::new(Folds::new(self)))
    }
}
