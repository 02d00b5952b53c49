//! Where a piece can be cut without changing its tokens.

use super::Tables;
use super::alphabet::{Alphabet, Spelling};
use crate::bpe::byte_level;
use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::{Buffer, Result, ensure};

const BYTE_PAIR_WORDS: usize = 256 * 256 / 64;

/// One bit for each two bytes: whether a merge could ever join across them.
#[derive(Clone)]
pub struct Joins(Buffer<u64>);

impl Joins {
    pub fn new(tables: &Tables, alphabet: &Alphabet) -> Self {
        let everywhere = || Self(vec![u64::MAX; BYTE_PAIR_WORDS].into());
        // Parts of a piece would each get a word suffix, or their own unknown token.
        if !alphabet.suffix.is_empty()
            || alphabet.spelling != Spelling::Bytes && !alphabet.is_complete()
        {
            return everywhere();
        }
        let mut joins = vec![0; BYTE_PAIR_WORDS];
        let mut join = |left: u8, right: u8| {
            let pair = usize::from(left) << 8 | usize::from(right);
            joins[pair / 64] |= 1 << (pair % 64);
        };
        let edges: Vec<_> =
            (0..tables.tokens.len() as u32).map(|id| Self::edges(tables, alphabet, id)).collect();
        for &[left, right, _] in tables.merges() {
            let (Some([_, lasts]), Some([firsts, _])) =
                (edges[left as usize], edges[right as usize])
            else {
                return everywhere();
            };
            lasts
                .into_iter()
                .for_each(|last| firsts.into_iter().for_each(|first| join(last, first)));
        }
        let is_complete = alphabet.is_complete();
        for (left, right) in (0..=255).flat_map(|left| (0..=255).map(move |right| (left, right))) {
            let is_joined = match alphabet.spelling {
                Spelling::Chars { .. } => right & 0xc0 == 0x80,
                // A byte with no symbol vanishes, and its neighbours meet.
                Spelling::Bytes => {
                    !is_complete
                        && (!alphabet.has(left) || !alphabet.has(right) || right & 0xc0 == 0x80)
                }
            };
            if is_joined {
                join(left, right);
            }
        }
        Self(joins.into())
    }

    /// The bytes that a token's text may start with, and those it may end with.
    fn edges(tables: &Tables, alphabet: &Alphabet, id: u32) -> Option<[[u8; 2]; 2]> {
        let bytes = tables.tokens.get(id);
        let token = std::str::from_utf8(bytes)
            .ok()
            .filter(|_| !alphabet.is_fallback(id, bytes) && alphabet.unknown != Some(id))?;
        let edge = |char: char, byte: u8| match alphabet.spelling {
            Spelling::Bytes => byte_level::byte_of(char).map(|byte| [byte; 2]),
            Spelling::Chars { space } => Some([byte, if char == space { b' ' } else { byte }]),
        };
        Some([
            edge(token.chars().next()?, bytes[0])?,
            edge(token.chars().next_back()?, bytes[bytes.len() - 1])?,
        ])
    }

    #[inline(always)]
    pub fn test(&self) -> impl Fn(u8, u8) -> bool + Copy {
        let words: &[u64; BYTE_PAIR_WORDS] = self.0.first_chunk().expect("checked when built");
        move |left, right| {
            words[usize::from(left) * 4 + usize::from(right / 64)] >> (right % 64) & 1 != 0
        }
    }

    pub fn write<'a>(&'a self, writer: &mut ModelWriter<'a>) {
        writer.vector("joins", &self.0);
    }

    pub fn read(file: &ModelFile) -> Result<Self> {
        let words = file.array("joins")?;
        ensure!(words.len() == BYTE_PAIR_WORDS, "the file is damaged: its joins are cut short");
        Ok(Self(words))
    }
}
