//! Code points, as Python holds them, to UTF-8. CPython's own encoder takes a branch for each
//! character, which on most European text costs as much as looking all its words up.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u32x16};
use fearless_simd_macros::simd;

use super::push_replacing_surrogates;
use crate::runtime::simd::{dispatch, has_compress};

const LANES: usize = 16;
const BLOCK: usize = 512;

/// Appends the characters. Each surrogate becomes U+FFFD.
pub fn push_code_points(text: &mut String, code_points: &[u32]) {
    let mut bytes = [0; 4 * BLOCK];
    for block in code_points.chunks(BLOCK) {
        let len = dispatch!(simd => encode_block(simd, block, &mut bytes));
        push_replacing_surrogates(text, &bytes[..len]);
    }
}

#[simd]
fn encode_block<S: Simd>(simd: S, block: &[u32], bytes: &mut [u8; 4 * BLOCK]) -> usize {
    let ((vectors, rest), mut len) = (block.as_chunks::<LANES>(), 0);
    for &vector in vectors {
        len += encode_vector(simd, vector, &mut bytes[len..]);
    }
    if !rest.is_empty() {
        let mut padded = [0; LANES];
        padded[..rest.len()].copy_from_slice(rest);
        len += encode_vector(simd, padded, &mut bytes[len..]) - (LANES - rest.len());
    }
    len
}

/// Spells each character in the last bytes of its lane, then squeezes the unused bytes out.
#[inline(always)]
fn encode_vector<S: Simd>(simd: S, code_points: [u32; LANES], out: &mut [u8]) -> usize {
    let all = u32x16::load_array(simd, code_points);
    if !has_compress::<S>() && all.simd_lt(0x80).all_true() {
        let (low, high) = all.split();
        let (low, high) = low.narrow(high).split();
        low.narrow(high).store_slice(&mut out[..LANES]);
        return LANES;
    }
    let sixes = all >> 18 | all >> 4 & 0x3f00 | all << 10 & 0x3f_0000 | all << 24 & 0x3f00_0000;
    // The marks of each byte, with 0xff in those that are not used.
    let mut spelled = all << 24 | 0x00ff_ffff;
    for (least, marks) in [(0x80u32, 0x80c0_ffffu32), (0x800, 0x8080_e0ff), (0x1_0000, 0x8080_80f0)]
    {
        spelled = all.simd_ge(least).select(sixes | marks, spelled);
    }
    let bytes = spelled.to_bytes();
    let is_used: mask8x64<S> = bytes.simd_lt(0xff);
    bytes.compress(is_used).store_slice(&mut out[..4 * LANES]);
    is_used.to_bitmask().count_ones() as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::Level;

    #[test]
    fn every_code_point_is_spelt_as_the_standard_library_does() {
        // The stride mixes the widths.
        let all: Vec<u32> = (0..0x11_0000u64).map(|n| (n * 0x1_0003 % 0x11_0000) as u32).collect();
        let to_char = |&code_point| char::from_u32(code_point).unwrap_or('\u{fffd}');
        let mostly_ascii: Vec<u32> = (0..2000).map(|n| n % 0x81).collect();
        for block in all.chunks(BLOCK - 7).chain(mostly_ascii.chunks(BLOCK - 7)) {
            for &level in Level::available() {
                let (mut bytes, mut text) = ([0; 4 * BLOCK], String::new());
                let len = dispatch!(level, simd => encode_block(simd, block, &mut bytes));
                push_replacing_surrogates(&mut text, &bytes[..len]);
                assert_eq!(text, block.iter().map(to_char).collect::<String>());
            }
        }
    }
}
