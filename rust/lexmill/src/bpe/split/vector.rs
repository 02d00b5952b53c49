//! Finds the pieces of a known pattern 64 bytes at a time, by arithmetic on class masks.
//!
//! Bit `i` of a mask describes byte `i`, so `mask << 1` means "comes after". Every block begins
//! where a piece could begin, and no pattern looks behind, so nothing is carried between blocks.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64, u32x8, u32x16};
use fearless_simd_macros::simd;

use super::classes::{Classes, DIGIT, HAN, LETTER, LOWER, SPACE, SYMBOL, UPPER};
use super::family::{Family, Style};
use super::{Bounds, scalar};
use crate::runtime::simd::has_compress;

const BLOCK: usize = 64;
/// Ranges of the first bytes of characters that are all letters: much of Latin, Cyrillic, Han and Hangul.
pub(super) const LETTER_LEADS: [(u8, u8); 4] =
    [(0xc4, 0xca), (0xd0, 0xd1), (0xe5, 0xe9), (0xeb, 0xec)];
/// More letters, by the ranges of their two bytes: most of Latin-1 and of Greek.
pub(super) const LETTER_PAIRS: [[(u8, u8); 2]; 4] = [
    [(0xc3, 0xc3), (0x98, 0xb6)],
    [(0xc3, 0xc3), (0xb8, 0xbf)],
    [(0xce, 0xce), (0xa3, 0xbf)],
    [(0xcf, 0xcf), (0x80, 0xb5)],
];
/// More letters, by the ranges of their three bytes: kana, and the rest of Han.
pub(super) const LETTER_TRIPLES: [[(u8, u8); 3]; 4] = [
    [(0xe3, 0xe3), (0x81, 0x83), (0x81, 0x96)],
    [(0xe3, 0xe3), (0x81, 0x83), (0xa1, 0xba)],
    [(0xe3, 0xe3), (0x81, 0x81), (0x97, 0xbf)],
    [(0xe4, 0xe4), (0xb8, 0xbf), (0x80, 0xbf)],
];

/// Punctuation and symbols: dashes and quotes, box drawing, and the punctuation of Chinese and Japanese.
pub(super) const OTHER_TRIPLES: [[(u8, u8); 3]; 6] = [
    [(0xe2, 0xe2), (0x80, 0x80), (0x90, 0xa7)],
    [(0xe2, 0xe2), (0x94, 0x9c), (0x80, 0xbf)],
    [(0xe3, 0xe3), (0x80, 0x80), (0x81, 0x84)],
    [(0xe3, 0xe3), (0x80, 0x80), (0x88, 0xa0)],
    [(0xef, 0xef), (0xbc, 0xbc), (0x81, 0x8f)],
    [(0xef, 0xef), (0xbc, 0xbc), (0x9a, 0xa0)],
];

/// Adds piece ends to `bounds`, from its last one on, until it is full or reaches `end`.
/// `padded` must go on for a block and a byte past `end`.
#[simd]
pub fn scan<S: Simd>(simd: S, family: &Family, padded: &str, end: usize, bounds: &mut Bounds) {
    // Each style gets a loop of its own, without the masks that only others need.
    macro_rules! by_style {
        ($($style:ident)*) => {
            match family.style {
                $(Style::$style => scan_as(simd, &Family { style: Style::$style, ..*family }, padded, end, bounds),)*
            }
        };
    }
    by_style!(Gpt2 Cl100k O200k DeepSeek Clip Words)
}

#[inline(always)]
fn scan_as<S: Simd>(simd: S, family: &Family, padded: &str, end: usize, bounds: &mut Bounds) {
    let classes = Classes::get();
    let mut at = bounds.end();
    while at < end && !bounds.is_full() {
        // Masks that are built a byte at a time cost more than they save.
        if simd.level().is_fallback() {
            at = scalar::piece_end(*family, classes, &padded[..end], at);
            bounds.push(at);
            continue;
        }
        let rest = &padded.as_bytes()[at..];
        let masks = Masks::new(simd, family.style, classes, rest, end - at);
        let mut starts = masks.piece_starts(family, &rest[..end - at]);
        let is_last = at + masks.len == end && !family.whole_final_space;
        let decided = below(if is_last { masks.len } else { masks.decided_len() }) & !1;
        starts &= decided;
        push_positions(simd, starts, at, bounds);
        if is_last {
            at = end;
            bounds.push(at);
        } else if let Some(last) = (starts | masks.wide_letters() & decided).checked_ilog2() {
            at += last as usize;
        } else {
            at = scalar::piece_end(*family, classes, &padded[..end], bounds.end());
            bounds.push(at);
        }
    }
}

#[inline(always)]
fn push_positions<S: Simd>(simd: S, starts: u64, base: usize, bounds: &mut Bounds) {
    /// For each byte, the positions of its bits.
    static POSITIONS: [[u32; 8]; 256] = {
        let (mut table, mut byte) = ([[0; 8]; 256], 1);
        while byte < 256 {
            let [a, b, c, d, e, f, g, _] = table[byte & (byte - 1)];
            table[byte] = [byte.trailing_zeros(), a, b, c, d, e, f, g];
            byte += 1;
        }
        table
    };
    let count = starts.count_ones() as usize;
    let slots = bounds.grow::<BLOCK>(count);
    if !has_compress::<S>() {
        let mut base = u32x8::splat(simd, base as u32);
        for first in (0..BLOCK / 8).map(|byte| 8 * byte) {
            let positions = POSITIONS[usize::from((starts >> first) as u8)];
            let before = (starts & below(first)).count_ones() as usize;
            (u32x8::load_array(simd, positions) + base).store_slice(&mut slots[before..][..8]);
            base += 8;
        }
        return;
    }
    let positions =
        u8x64::from_fn(simd, |lane| lane as u8).compress(mask8x64::from_bitmask(simd, starts));
    let (low, high) = positions.widen();
    let quarters: [u32x16<S>; 4] = [low.widen().0, low.widen().1, high.widen().0, high.widen().1];
    let slots = slots.as_chunks_mut::<16>().0;
    for (index, quarter) in quarters.into_iter().enumerate() {
        if index < 2 || count > 32 {
            (quarter + base as u32).store_array(&mut slots[index]);
        }
    }
}

/// Where one of the sequences of ranges starts. `shifted` has the bytes from each offset on.
#[inline(always)]
fn starts_of<S: Simd, const LEN: usize, const COUNT: usize>(
    simd: S,
    shifted: [u8x64<S>; 3],
    sequences: [[(u8, u8); LEN]; COUNT],
) -> u64 {
    let mut any = mask8x64::from_bitmask(simd, 0);
    for ranges in sequences {
        let mut all = mask8x64::from_bitmask(simd, u64::MAX);
        for index in 0..LEN {
            let (first, last) = ranges[index];
            all &= (shifted[index] - first).simd_le(last - first);
        }
        any |= all;
    }
    bits(any)
}

/// Hidden from the compiler, which otherwise turns arithmetic on the bits back into vectors, and
/// builds those a byte at a time.
#[inline(always)]
fn bits<S: Simd>(mask: mask8x64<S>) -> u64 {
    std::hint::black_box(mask.to_bitmask())
}

/// The lowest `len` bits.
#[inline(always)]
fn below(len: usize) -> u64 {
    if len >= BLOCK { u64::MAX } else { (1 << len) - 1 }
}

#[inline(always)]
fn run_starts(mask: u64) -> u64 {
    mask & !(mask << 1)
}

/// The bits of `runs` from each seed to the end of its run: an addition carries through them.
#[inline(always)]
fn fill_forward(seeds: u64, runs: u64) -> u64 {
    (runs.wrapping_add(seeds) ^ runs | seeds) & runs
}

/// Every byte of a character has that character's class.
struct Masks {
    /// How many bytes are described. It stops short at a character that the masks cannot express.
    len: usize,
    letter: u64,
    upper: u64,
    number: u64,
    white: u64,
    newline: u64,
    space: u64,
    apostrophe: u64,
    slash: u64,
    continuation: u64,
    ascii: u64,
    /// For o200k. They count as lower case, which is right unless a capital follows.
    caseless: u64,
    /// For DeepSeek, whose letters include marks. These are among them.
    han: u64,
}

impl Masks {
    #[inline(always)]
    fn new<S: Simd>(simd: S, style: Style, classes: &Classes, padded: &[u8], len: usize) -> Self {
        let bytes = u8x64::from_slice(simd, &padded[..BLOCK]);
        macro_rules! among {
            ($bytes:expr, $first:expr, $last:expr) => {
                bits(($bytes - $first).simd_le($last - $first))
            };
        }
        let space = bits(bytes.simd_eq(b' '));
        let mut masks = Self {
            len: len.min(BLOCK),
            letter: among!(bytes | 0x20, b'a', b'z'),
            upper: if style == Style::O200k { among!(bytes, b'A', b'Z') } else { 0 },
            number: among!(bytes, b'0', b'9'),
            white: among!(bytes, b'\t', b'\r') | space,
            newline: if style == Style::Gpt2 {
                0
            } else {
                bits(bytes.simd_eq(b'\n') | bytes.simd_eq(b'\r'))
            },
            space,
            apostrophe: bits(bytes.simd_eq(b'\'')),
            slash: if style == Style::O200k { bits(bytes.simd_eq(b'/')) } else { 0 },
            continuation: among!(bytes, 0x80, 0xbf),
            han: 0,
            caseless: 0,
            ascii: !bits(bytes.simd_ge(0x80)),
        };
        if style == Style::DeepSeek {
            let controls = masks.ascii & !(among!(bytes, b'!', b'~') | masks.white);
            masks.len = masks.len.min(controls.trailing_zeros() as usize);
        }
        let mut leads = !(masks.ascii | masks.continuation) & below(masks.len);
        if leads != 0 {
            let shifted = [
                bytes,
                u8x64::from_slice(simd, &padded[1..][..BLOCK]),
                u8x64::from_slice(simd, &padded[2..][..BLOCK]),
            ];
            let mut letters = starts_of(simd, shifted, LETTER_LEADS.map(|range| [range]));
            let mut others = 0;
            if bits(bytes.simd_ge(0xe0)) & leads != leads {
                letters |= starts_of(simd, shifted, LETTER_PAIRS);
            }
            if bytes.simd_ge(0xe2).any_true() {
                letters |= starts_of(simd, shifted, LETTER_TRIPLES);
                others = starts_of(simd, shifted, OTHER_TRIPLES);
            }
            letters &= leads;
            if style == Style::O200k {
                // It needs to know their case too, and those of three bytes have none.
                letters &= bits(bytes.simd_ge(0xe0));
                masks.caseless = masks.whole(letters);
            }
            if style == Style::DeepSeek {
                // Its range of Han ends among the characters that start with E9 BE.
                letters &= !bits(bytes.simd_eq(0xe9)) | among!(bytes, 0x80, 0xbd) >> 1;
                masks.han = masks.whole(letters & among!(bytes, 0xe3, 0xe9));
            }
            masks.letter |= masks.whole(letters);
            leads &= !(letters | others);
            masks.classify_multibyte(style, classes, padded, leads);
        }
        masks
    }

    /// All the bytes of the characters that start at `leads`.
    #[inline(always)]
    fn whole(&self, leads: u64) -> u64 {
        leads | fill_forward(leads << 1, self.continuation)
    }

    #[inline(always)]
    fn classify_multibyte(
        &mut self,
        style: Style,
        classes: &Classes,
        padded: &[u8],
        mut leads: u64,
    ) {
        let (mut letter, mut upper, mut han, mut caseless) = (0, 0, 0, 0);
        let letters = if style == Style::DeepSeek { UPPER | LOWER } else { LETTER };
        while leads != 0 {
            let at = leads.trailing_zeros() as usize;
            leads &= leads - 1;
            let class = classes.of(decode(padded[at..at + 4].try_into().expect("four bytes")));
            // The rules below count digits and white space in bytes, and leave o200k's marks out.
            if class & (SPACE | DIGIT) != 0
                || style == Style::DeepSeek
                    && class & LETTER == 0
                    && (class & HAN != 0 || class & (letters | SYMBOL) == 0)
                || style == Style::O200k && class & (LETTER | LOWER) == LOWER
            {
                self.len = at;
                break;
            }
            letter |= u64::from(class & letters != 0) << at;
            han |= u64::from(class & HAN != 0) << at;
            upper |= u64::from(class & (UPPER | LOWER) == UPPER) << at;
            caseless |= u64::from(class & (UPPER | LOWER) == UPPER | LOWER) << at;
        }
        self.letter |= self.whole(letter);
        self.upper |= self.whole(upper);
        self.han |= self.whole(han);
        if style == Style::O200k {
            self.caseless |= self.whole(caseless);
            self.len = self.len.min((self.upper & self.caseless << 1).trailing_zeros() as usize);
        }
    }

    /// Where letters of three or four bytes start. Their runs are long, and a run ends in the same
    /// place whichever of them it is taken up from.
    #[inline(always)]
    fn wide_letters(&self) -> u64 {
        self.letter & !self.continuation & self.continuation >> 1 & self.continuation >> 2
    }

    /// How many bytes are unaffected by what follows the block: a run of white space is divided
    /// according to how it ends.
    #[inline(always)]
    fn decided_len(&self) -> usize {
        let before_white = BLOCK - (!self.white & below(self.len)).leading_zeros() as usize;
        self.len.min(before_white + 1)
    }

    #[inline(always)]
    fn piece_starts(&self, family: &Family, text: &[u8]) -> u64 {
        let not_white = !self.white & below(self.len);
        let mut other = not_white & !(self.letter | self.number);
        let walls = match family.walls() {
            0 => 0,
            DIGIT => self.number,
            _ => self.number | self.han,
        };
        // `\s+(?!\S)` leaves the last white character to what follows.
        let last_white = self.white & (not_white & !walls) >> 1;
        let words = run_starts(self.letter) | run_starts(self.number) | run_starts(other);
        let simple_starts = match family.style {
            Style::Gpt2 => Some(words & !(self.space << 1) | walls | last_white),
            Style::Clip => Some(words | self.number),
            Style::Words => Some(run_starts(not_white)),
            Style::Cl100k | Style::O200k | Style::DeepSeek => None,
        };
        if let Some(starts) = simple_starts.map(|starts| starts | run_starts(self.white)) {
            return self.with_contractions(family, text, starts, starts);
        }

        let trail = fill_forward(other << 1 & self.newline, self.newline | self.slash);
        other &= !trail;
        let (white, blank) = (self.white & !trail, self.white & !self.newline);
        let other_starts = run_starts(other) & !(self.space << 1);
        let mut starts = other_starts
            | self.number_starts(family.max_digits)
            | run_starts(white)
            | last_white & blank
            | self.after_last_newlines(blank);
        if family.style == Style::DeepSeek {
            return starts | self.deepseek_word_starts(blank, other_starts);
        }
        // A word takes the blank, or the lone other character, before it.
        let prefixes = blank
            | other_starts
            | fill_forward(other_starts << 1 & self.continuation, self.continuation);
        starts |= run_starts(self.letter) & !(prefixes << 1);
        if family.style == Style::Cl100k {
            return self.with_contractions(family, text, starts, other_starts);
        }
        starts |= self.upper & (self.letter & !self.upper) << 1;
        self.with_contractions(family, text, starts, self.letter << 1)
    }

    /// A word takes the blank before it. Lone ASCII punctuation takes the ASCII letters after it.
    #[inline(always)]
    fn deepseek_word_starts(&self, blank: u64, other_starts: u64) -> u64 {
        let (letter, plain) = (self.letter & !self.han, self.letter & self.ascii);
        let taken = fill_forward((other_starts & self.ascii) << 1 & plain, plain);
        run_starts(letter & !taken) & !(blank << 1) | run_starts(self.han)
    }

    #[inline(always)]
    fn number_starts(&self, max_digits: usize) -> u64 {
        if max_digits == 1 {
            return self.number;
        }
        let fourth = self.number & self.number << 1 & self.number << 2;
        let (mut starts, mut groups) = (0, run_starts(self.number));
        while groups != 0 {
            starts |= groups;
            groups = groups << 3 & fourth;
        }
        starts
    }

    /// `\s*[\r\n]+` ends at the last line end of a run of white space.
    #[inline(always)]
    fn after_last_newlines(&self, blank: u64) -> u64 {
        let after_newline = blank & self.newline << 1;
        let before_newline = blank & (self.newline & below(self.len)) >> 1;
        if before_newline == 0 {
            return after_newline;
        }
        after_newline
            & !fill_forward(before_newline.reverse_bits(), blank.reverse_bits()).reverse_bits()
    }

    /// Tries a contraction at each apostrophe among `places`. In o200k it joins the word before it.
    #[inline(always)]
    fn with_contractions(&self, family: &Family, text: &[u8], mut starts: u64, places: u64) -> u64 {
        let mut candidates = self.apostrophe & places & below(self.len);
        while candidates != 0 {
            let at = candidates.trailing_zeros() as usize;
            candidates &= candidates - 1;
            if let Some(len) = family.contraction(&text[at..]) {
                let joins = family.style == Style::O200k;
                let end = (1 << len) << at;
                starts = starts & !((below(len) - u64::from(!joins)) << at) | end;
                candidates &= !if joins { end } else { 0 };
            }
        }
        starts
    }
}

/// The code point of the multi-byte character that these bytes start with.
#[inline(always)]
fn decode(bytes: [u8; 4]) -> u32 {
    let word = u32::from_be_bytes(bytes);
    let len = word.leading_ones();
    let lead = u32::from(bytes[0]) & 0x7f >> len;
    (lead << 18 | word >> 4 & 0x3f000 | word >> 2 & 0xfc0 | word & 0x3f) >> (6 * (4 - len))
}
