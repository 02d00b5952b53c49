//! Divides pieces of Chinese, Japanese, Thai and the like where no token could span the gap.
//!
//! Such a piece is a whole clause, which seldom occurs twice. Its fragments are about as short as
//! words, and the cache has nearly all of them. Only gaps between two characters of three bytes are
//! tried. A token may hold just a part of either.

use std::ops::RangeInclusive;

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::Model;
use super::alphabet::Spelling;
use crate::bpe::byte_level;
use crate::bpe::split::{MAX_PIECES, pieces};
use crate::runtime::Ragged;
use crate::runtime::memory::Aligned;

const LEADS: RangeInclusive<u8> = 0xe0..=0xef;
const CONTINUATIONS: RangeInclusive<u8> = 0x80..=0xbf;
const LINES: usize = 2048;
/// Shorter pieces are words that the first cache takes as they are, unless they are of Han or kana.
const LEAST_BYTES: usize = 16;

/// A Bloom filter of the gaps that some token could span. All that is known of a character is in
/// one cache line.
pub struct Spanned(Aligned<u32>);

/// Three bits for a gap, any of which bars it: by both characters, by the first and the byte after
/// it, and by the second and the byte before it. `window` starts with their six bytes.
#[inline(always)]
fn places(window: u64) -> [(usize, u32); 3] {
    let hash = |bytes: u64| ((bytes as u32) << 8).wrapping_mul(0x9e37_79b1);
    let (first, second) = (hash(window), hash(window >> 24));
    let place = |own: u32, other: u32| ((own >> 21) as usize, (own >> 12 ^ other) % 512);
    [
        place(first, second >> 23),
        place(first, (window >> 24) as u32 & 0xff),
        place(second, (window >> 16) as u32 & 0xff),
    ]
}

impl Spanned {
    fn new(model: &Model) -> Self {
        let (mut spanned, mut token) = (Self(Aligned::zeroed(16 * LINES)), Vec::new());
        let (mut wholes, mut ids) = (Ragged::default(), Vec::new());
        for (id, spelling) in (0..).zip(model.tables.tokens.texts().map(Option::unwrap_or_default))
        {
            token.clear();
            if !spelling.contains(|char| matches!(char, 'à'..='ï'))
                || !byte_level::unspell(spelling, &mut token)
            {
                continue;
            }
            for at in (1..token.len()).filter(|&at| LEADS.contains(&token[at])) {
                spanned.add(&token[at.saturating_sub(3)..at], &token[at..token.len().min(at + 3)]);
            }
            if model.ignore_merges && str::from_utf8(&token).is_ok() {
                wholes.push_row(token.iter().copied());
                ids.push(id);
            }
        }
        // A fragment is looked up as a piece is, so it must not be a token that merges would not build.
        let merged = model.merge_uncached(&wholes);
        for ((token, built), id) in wholes.rows().zip(merged.rows()).zip(ids) {
            if built != [id] {
                spanned.add(&[], &token[..3]);
                spanned.add(&token[token.len() - 3..], &[]);
            }
        }
        spanned
    }

    /// Adds all gaps with these bytes before and after them, as far as they fit two characters.
    fn add(&mut self, before: &[u8], after: &[u8]) {
        let mut choices =
            [LEADS, CONTINUATIONS, CONTINUATIONS, LEADS, CONTINUATIONS, CONTINUATIONS];
        for (choice, &byte) in
            choices[3 - before.len()..].iter_mut().zip(before.iter().chain(after))
        {
            if !choice.contains(&byte) {
                return;
            }
            *choice = byte..=byte;
        }
        // A token is entered under the bit that leaves the fewest bytes to run through.
        let (which, unused) = match (before.len(), after.len()) {
            (2, 3) | (3, 2..) => (0, 0..0),
            (_, 2..) => (2, 0..2),
            _ => (1, 4..6),
        };
        choices[unused].fill(0..=0);
        for number in 0..choices.iter().map(|choice| choice.len()).product() {
            let mut rest: usize = number;
            let window = choices.iter().rev().fold(0, |window, choice| {
                let byte = usize::from(*choice.start()) + rest % choice.len();
                rest /= choice.len();
                window << 8 | byte as u64
            });
            let (line, bit) = places(window)[which];
            self.0[16 * line + bit as usize / 32] |= 1 << (bit % 32);
        }
    }

    /// Hands the same text on, with more bounds.
    #[inline(always)]
    pub fn divide(&self, padded: &[u8], bounds: &[u32], mut emit: impl FnMut(&[u32])) {
        let lines: &[[_; 16]; LINES] = self.0.as_chunks().0.first_chunk().expect("as built");
        let word = |(line, bit): (usize, u32)| lines[line][bit as usize / 32] >> (bit % 32);
        let (mut finer, mut count) = ([bounds[0]; MAX_PIECES + 1], 0);
        let mut push = |end: usize, is_wanted: bool| {
            finer[count + 1] = end as u32;
            count += usize::from(is_wanted);
            if count == MAX_PIECES {
                emit(&finer);
                (finer[0], count) = (finer[count], 0);
            }
        };
        for piece in pieces(bounds) {
            let ends_in_han = matches!(padded[piece.end.saturating_sub(3)], 0xe3..=0xe9);
            let mut at =
                if (piece.len() < LEAST_BYTES) & !ends_in_han { piece.end } else { piece.start };
            while at + 6 <= piece.end {
                let window = u64::from_le_bytes(*padded[at..].first_chunk().expect("padded"));
                if window & 0xf000_00f0 == 0xe000_00e0 {
                    at += 3;
                    let [both, first, second] = places(window);
                    push(at, (word(both) | word(first) | word(second)) & 1 == 0);
                } else {
                    at += 1;
                }
            }
            push(piece.end, true);
        }
        emit(&finer[..=count]);
    }
}

/// Whether the text has characters of three bytes, other than the punctuation that any text may have.
#[inline(always)]
pub fn is_wide<S: Simd>(simd: S, padded: &[u8], bounds: &[u32]) -> bool {
    let (mut at, end) = (bounds[0] as usize, bounds[bounds.len() - 1] as usize);
    // As a closure, the test would be compiled without vector instructions.
    while at < end {
        let bytes = u8x64::from_slice(simd, &padded[at..][..64]);
        if ((bytes & 0xf0).simd_eq(0xe0) & !bytes.simd_eq(0xe2)).any_true() {
            return true;
        }
        at += 64;
    }
    false
}

impl Model {
    /// `None` unless each byte of such a character is a symbol, wherever it stands.
    #[inline]
    pub(super) fn spanned(&self) -> Option<&Spanned> {
        let (own, mut bytes) = (&self.alphabet, LEADS.chain(CONTINUATIONS));
        let is_plain = own.spelling == Spelling::Bytes && own.suffix.is_empty();
        let mut build =
            || (is_plain && bytes.all(|byte| own.has(byte))).then(|| Spanned::new(self));
        self.spanned.get_or_init(|| Box::new(build())).as_ref()
    }
}
