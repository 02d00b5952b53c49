//! Decodes many pieces at once, to each character's code point and the kinds of byte beside it.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use crate::runtime::memory::extend_short;

pub const KINDS: usize = 32;
/// Surrogates are no characters. One follows each piece, and one stands for all above U+FFFF.
pub const GAP: u16 = 0xd800;
pub const BEYOND: u16 = 0xd801;
/// UTF-8 has no such byte.
const GAP_BYTE: u8 = 0xff;
const BLOCK: usize = 64;

/// A space, other ASCII, or the rest by their remainder.
#[inline(always)]
pub fn kind_of(byte: u32) -> u32 {
    let remainder = u32::from(byte as u8 % (KINDS as u8 - 2));
    if byte < 0x80 { u32::from(byte != 0x20) } else { 2 + remainder }
}

pub struct Character<'a> {
    pub code_point: u16,
    /// A bit for the kind of byte before it, and one for the kind after, within the piece.
    pub neighbours: u64,
    window: &'a u64,
}

impl Character<'_> {
    /// Four bytes from its first on.
    #[inline(always)]
    pub fn bytes(&self) -> [u8; 4] {
        ((self.window >> 8) as u32).to_le_bytes()
    }
}

#[derive(Default)]
pub struct Characters {
    /// A gap comes before each piece.
    text: Vec<u8>,
    pieces: usize,
    /// For each character, eight bytes from the one before it.
    windows: Vec<u64>,
    code_points: Vec<u16>,
    neighbours: Vec<u64>,
}

impl Characters {
    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8], piece: Range<usize>) {
        self.text.push(GAP_BYTE);
        extend_short(&mut self.text, bytes, piece);
        self.pieces += 1;
    }

    pub fn pieces(&self) -> usize {
        self.pieces
    }

    /// No fewer than the pieces have.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Empties the text. `ahead` sees all the code points before the first is given.
    #[inline(always)]
    pub fn take<S: Simd>(
        &mut self,
        simd: S,
        ahead: impl Fn(u16),
    ) -> impl Iterator<Item = Character<'_>> {
        let count = self.find_windows(simd);
        self.text.clear();
        self.pieces = 0;
        self.code_points.resize(count, 0);
        self.neighbours.resize(count, 0);
        let decoded = self.code_points.iter_mut().zip(&mut self.neighbours);
        for ((code_point, neighbours), &window) in decoded.zip(&self.windows) {
            (*code_point, *neighbours) = decode(window);
        }
        self.code_points.iter().for_each(|&code_point| ahead(code_point));
        let decoded = self.code_points.iter().zip(&self.neighbours).zip(&self.windows);
        decoded.map(|((&code_point, &neighbours), window)| Character {
            code_point,
            neighbours,
            window,
        })
    }

    /// Returns their number.
    #[inline(always)]
    fn find_windows<S: Simd>(&mut self, simd: S) -> usize {
        let (blocks, mut count) = (self.text.len().div_ceil(BLOCK), 0);
        self.text.push(GAP_BYTE);
        // Continuation bytes start nothing.
        self.text.resize(blocks * BLOCK + 8, 0x80);
        self.windows.resize(self.windows.len().max(blocks * BLOCK), 0);
        for start in (0..blocks).map(|block| block * BLOCK) {
            let (block, windows) =
                (&self.text[start..][..BLOCK + 8], &mut self.windows[count..][..BLOCK]);
            let mut starts =
                !(u8x64::from_slice(simd, &block[1..=BLOCK]) & 0xc0).simd_eq(0x80).to_bitmask();
            count += starts.count_ones() as usize;
            for window in &mut windows[..starts.count_ones() as usize] {
                let bytes = block[starts.trailing_zeros() as usize..].first_chunk();
                *window = u64::from_le_bytes(*bytes.expect("a block has eight bytes more"));
                starts &= starts - 1;
            }
        }
        count
    }
}

/// Has no branch and no table, so that a loop of it compiles to vectors.
#[inline(always)]
fn decode(window: u64) -> (u16, u64) {
    let [before, first, second, third, fourth] =
        [0, 8, 16, 24, 32].map(|shift| (window >> shift) as u32 & 0xff);
    let two = (first & 0x1f) << 6 | second & 0x3f;
    let (mut code_point, mut after) = (first, second);
    if first >= 0xc0 {
        (code_point, after) = (two, third);
    }
    if first >= 0xe0 {
        (code_point, after) = (two << 6 | third & 0x3f, fourth);
    }
    if first >= 0xf0 {
        code_point = u32::from(if first == u32::from(GAP_BYTE) { GAP } else { BEYOND });
    }
    let bit = |byte: u32| u64::from(u32::from(byte != u32::from(GAP_BYTE)) << kind_of(byte));
    (code_point as u16, bit(before) | bit(after) << KINDS)
}
