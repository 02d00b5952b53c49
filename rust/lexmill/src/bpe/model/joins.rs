//! Where a piece can be cut without changing its tokens.

use super::Tables;
use super::alphabet::{Alphabet, Spelling};
use crate::bpe::byte_level;
use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::{Buffer, Result, ensure};

const PAIR_BITS: usize = 1 << 16;
const CONTEXT_BITS: usize = 1 << 18;
const WORDS: usize = (PAIR_BITS + CONTEXT_BITS) / 64;

/// Whether a merge could ever join across the place between two characters.
///
/// There is a bit for each two bytes. Those say little about characters that are several bytes
/// long, so a merge of such characters sets a bit for the hash of two bytes on each side instead.
#[derive(Clone)]
pub struct Joins(Buffer<u64>);

/// The byte at one end of a token, and the next one inwards if both are beyond ASCII.
type Edge = (u8, Option<u8>);

#[inline(always)]
fn pair_bit(left: u8, right: u8) -> usize {
    usize::from(left) << 8 | usize::from(right)
}

#[inline(always)]
fn context_bit(bytes: [u8; 4]) -> usize {
    PAIR_BITS
        + (u32::from_le_bytes(bytes).wrapping_mul(0x9e37_79b1) >> (32 - CONTEXT_BITS.ilog2()))
            as usize
}

impl Joins {
    pub fn new(tables: &Tables, alphabet: &Alphabet) -> Self {
        let everywhere = || Self(vec![u64::MAX; WORDS].into());
        // Parts of a piece would each get a word suffix, or their own unknown token.
        if !alphabet.suffix.is_empty()
            || alphabet.spelling != Spelling::Bytes && !alphabet.is_complete()
        {
            return everywhere();
        }
        let mut words = vec![0; WORDS];
        let mut set = |bit: usize| words[bit / 64] |= 1 << (bit % 64);
        let edges: Vec<_> = (0..)
            .zip(tables.tokens.texts())
            .map(|(id, token)| Self::edges(alphabet, id, token?))
            .collect();
        for &[left, right, _] in tables.merges() {
            let (Some([_, lasts]), Some([firsts, _])) =
                (edges[left as usize], edges[right as usize])
            else {
                return everywhere();
            };
            for ends in lasts.into_iter().flat_map(|last| firsts.map(|first| (last, first))) {
                set(match ends {
                    ((b, Some(a)), (c, Some(d))) => context_bit([a, b, c, d]),
                    ((last, _), (first, _)) => pair_bit(last, first),
                });
            }
        }
        // A byte with no symbol vanishes, and its neighbours meet.
        if alphabet.spelling == Spelling::Bytes && !alphabet.is_complete() {
            words[PAIR_BITS / 64..].fill(u64::MAX);
            for bit in (0..PAIR_BITS)
                .filter(|bit| !alphabet.has((bit >> 8) as u8) || !alphabet.has(*bit as u8))
            {
                words[bit / 64] |= 1 << (bit % 64);
            }
        }
        Self(words.into())
    }

    /// The ways that a token's text may start, and those that it may end.
    fn edges(alphabet: &Alphabet, id: u32, token: &str) -> Option<[[Edge; 2]; 2]> {
        fn edge(mut bytes: impl Iterator<Item = u8>) -> Option<Edge> {
            let outer = bytes.next()?;
            Some((outer, bytes.next().filter(|inner| inner & outer >= 0x80)))
        }
        if alphabet.is_fallback(id, token.as_bytes()) || alphabet.unknown == Some(id) {
            return None;
        }
        let Spelling::Chars { space } = alphabet.spelling else {
            let first = edge(token.chars().map_while(byte_level::byte_of))?;
            return Some([
                [first; 2],
                [edge(token.chars().rev().map_while(byte_level::byte_of))?; 2],
            ]);
        };
        let or_space = |is_space: bool, own: Edge| [own, if is_space { (b' ', None) } else { own }];
        Some([
            or_space(token.starts_with(space), edge(token.bytes())?),
            or_space(token.ends_with(space), edge(token.bytes().rev())?),
        ])
    }

    /// The test takes a text, and the start of a character in it other than the first.
    #[inline(always)]
    pub fn test(&self) -> impl Fn(&[u8], usize) -> bool + Copy {
        let words: &[u64; WORDS] = self.0.first_chunk().expect("checked when built");
        move |text, at| {
            let is_set = |bit: usize| words[bit / 64] >> (bit % 64) & 1 != 0;
            let (last, first) = (text[at - 1], text[at]);
            is_set(pair_bit(last, first))
                | (last & first >= 0x80
                    && is_set(context_bit(text[at - 2..at + 2].try_into().expect("four bytes"))))
        }
    }

    pub fn write<'a>(&'a self, writer: &mut ModelWriter<'a>) {
        writer.vector("joins", &self.0);
    }

    pub fn read(file: &ModelFile) -> Result<Self> {
        let words = file.array("joins")?;
        ensure!(words.len() == WORDS, "the file is damaged: its joins are cut short");
        Ok(Self(words))
    }
}
