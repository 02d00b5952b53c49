//! Turns a character of several bytes straight into the symbols that its own merges would make.
//!
//! That changes no result unless a neighbour could interfere: by taking a symbol at the edge of
//! the character before its next merge, or by taking one sooner because it is there early. Both
//! depend only on ranks and on the bytes next to the character, so each character lists the kinds
//! of byte beside which it is left as it is.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use foldhash::HashMap;

use super::Model;
use super::alphabet::Spelling;
use super::pairs::{ID_BITS, NO_ID, NO_RANK};
use crate::bpe::byte_level;
use crate::runtime::memory::prefetch;

const KINDS: usize = 32;
const COUNT_SHIFT: u32 = 60;

/// A space, other ASCII, or the rest by their remainder.
static KIND_OF: [u8; 256] = {
    let (mut kinds, mut byte) = ([1; 256], 0x80);
    kinds[b' ' as usize] = 0;
    while byte < 256 {
        kinds[byte] = (2 + byte % (KINDS - 2)) as u8;
        byte += 1;
    }
    kinds
};

pub struct Folds {
    /// For a symbol within a character, the least rank of a merge with a neighbour of each kind:
    /// one before it, and one after.
    threats: HashMap<u32, [[u32; KINDS]; 2]>,
    /// For each character below U+10000, once it has been met: its symbols below their number,
    /// and a bit for each kind of byte that bars it, before it and then after.
    entries: Box<[[AtomicU64; 2]]>,
}

impl Folds {
    fn new(model: &Model) -> Self {
        let mut threats = HashMap::<u32, _>::default();
        if model.alphabet.spelling == Spelling::Bytes {
            let edges: Vec<_> = model.tables.tokens.iter().map(edges).collect();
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
                        let least = &mut own[side][usize::from(KIND_OF[usize::from(neighbour)])];
                        *least = model.merger().pairs.rank(left, right).min(*least);
                    }
                }
            }
        }
        Self { threats, entries: bytemuck::zeroed_slice_box(1 << 16) }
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

    #[cold]
    fn work_out(&self, model: &Model, char: &[u8]) -> [u64; 2] {
        let (pairs, mut symbols) = (model.merger().pairs, Vec::new());
        model.alphabet.push_symbols(&model.tables.tokens, char, &mut symbols);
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
        let packed = symbols.iter().rev().fold(0, |word, &id| word << ID_BITS | u64::from(id));
        [packed | (symbols.len() as u64) << COUNT_SHIFT, barred]
    }

    /// Starts loading what [`Self::push_symbols`] needs for the 3-byte characters that end a piece.
    /// Scripts of shorter ones have few, and they stay in the CPU's cache.
    #[inline(always)]
    pub fn prefetch(&self, piece: &[u8]) {
        for &char in
            piece.as_rchunks().1.iter().rev().take_while(|[lead, _, _]| lead & 0xf0 == 0xe0)
        {
            prefetch(&self.entries[of_three(char)]);
        }
    }

    /// Appends the symbols of `piece`.
    #[inline(always)]
    pub fn push_symbols(&self, model: &Model, piece: &[u8], symbols: &mut Vec<u32>) {
        let kind = |at: usize| piece.get(at).map_or(0, |&byte| 1 << KIND_OF[usize::from(byte)]);
        let mut at = 0;
        while at < piece.len() {
            let (width, code_point) = match piece[at..] {
                [a @ 0xe0..0xf0, b, c, ..] => (3, of_three([a, b, c])),
                [a @ 0xc0..0xe0, b, ..] => (2, of_three([0, a, b])),
                [0xf0..=0xff, _, _, _, ..] => (4, 0),
                _ => (1, 0),
            };
            let char = &piece[at..at + width];
            let neighbours = || -> u64 { kind(at.wrapping_sub(1)) | kind(at + width) << KINDS };
            if code_point != 0
                && let [ids, barred] = self.entry(model, code_point, char)
                && (barred == 0 || barred & neighbours() == 0)
            {
                let len = symbols.len() + (ids >> COUNT_SHIFT) as usize;
                let id = |index: u32| (ids >> (index * ID_BITS)) as u32 & NO_ID;
                symbols.extend_from_slice(&[id(0), id(1), id(2)]);
                symbols.truncate(len);
            } else {
                model.alphabet.push_symbols(&model.tables.tokens, char, symbols);
            }
            at += width;
        }
    }

    #[inline(always)]
    fn entry(&self, model: &Model, code_point: usize, char: &[u8]) -> [u64; 2] {
        let [ids, barred] = &self.entries[code_point];
        match ids.load(Acquire) {
            0 => {
                let entry = self.work_out(model, char);
                barred.store(entry[1], Relaxed);
                ids.store(entry[0], Release);
                entry
            }
            ids => [ids, barred.load(Relaxed)],
        }
    }
}

/// The code point that three bytes of UTF-8 spell.
#[inline(always)]
fn of_three([a, b, c]: [u8; 3]) -> usize {
    usize::from(a & 0xf) << 12 | usize::from(b & 0x3f) << 6 | usize::from(c & 0x3f)
}

/// The first and last bytes that a token spells, and whether it could lie within one character.
fn edges(token: &[u8]) -> Option<([u8; 2], bool)> {
    let text = str::from_utf8(token).ok()?;
    let first = byte_level::byte_of(text.chars().next()?)?;
    let last = byte_level::byte_of(text.chars().next_back()?)?;
    Some(([first, last], first & last >= 0x80 && text.len() <= 6))
}

impl Model {
    /// `None` if a character's symbols depend on its place in the piece, or if a byte can vanish
    /// for want of a symbol, which would give the bytes around it other neighbours.
    #[inline]
    pub(super) fn folds(&self) -> Option<&Folds> {
        (self.alphabet.keeps_all && self.alphabet.unknown.is_none())
            .then(|| self.folds.get_or_init(|| Box::new(Folds::new(self))))
    }
}
