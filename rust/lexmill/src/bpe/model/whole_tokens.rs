//! Pieces that are tokens as they stand.

use super::Model;
use super::alphabet::Spelling;
use super::cache;
use super::lookup::{PieceEncoder, PieceScratch};
use crate::bpe::byte_level;
use crate::bpe::split::MAX_PIECES;
use crate::runtime::Ragged;

const FILTER_WORDS: usize = 1 << 14;

/// Tells of most pieces, by one load, that they are no token. The vocabulary would take three.
pub struct TokenFilter(Box<[u64; FILTER_WORDS]>);

impl TokenFilter {
    fn new(model: &Model, texts: &Ragged<u8>) -> Self {
        let mut words: Box<[u64; FILTER_WORDS]> = bytemuck::zeroed_box();
        // A character that stands for a space gives a token more than one text.
        if model.alphabet.spelling != Spelling::Bytes {
            words.fill(u64::MAX);
        }
        for text in texts.ranges() {
            let key = cache::key::<4>(cache::words(&texts.values[text.start..]), text.len() as u32);
            let (word, bits) = Self::place(cache::hash(key));
            words[word] |= bits;
        }
        Self(words)
    }

    #[inline(always)]
    fn place(hash: u32) -> (usize, u64) {
        ((hash >> 18) as usize, 1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63))
    }

    /// `hash` is that of the piece's long key.
    #[inline(always)]
    pub fn may_have(&self, hash: u32) -> bool {
        let (word, bits) = Self::place(hash);
        self.0[word] & bits == bits
    }
}

impl Model {
    /// The piece that each token spells, for those that are whole characters. Padding follows.
    fn token_texts(&self) -> Ragged<u8> {
        let mut texts = Ragged::default();
        // Only a token with the suffix ends a word, but `ignore_merges` looks pieces up without it.
        let suffix = if self.ignore_merges { "" } else { &self.alphabet.suffix };
        let words = self.tables.tokens.texts().filter_map(|token| token?.strip_suffix(suffix));
        for token in words.filter(|token| !token.is_empty()) {
            let is_text = match self.alphabet.spelling {
                Spelling::Bytes => {
                    byte_level::unspell(token, &mut texts.values);
                    let text = texts.open_row();
                    !text.is_empty() && (text.is_ascii() || str::from_utf8(text).is_ok())
                }
                Spelling::Chars { space } => {
                    for char in token.chars().map(|char| if char == space { ' ' } else { char }) {
                        texts.values.extend(char.encode_utf8(&mut [0; 4]).bytes());
                    }
                    true
                }
            };
            if is_text {
                texts.end_row();
            }
            texts.values.truncate(texts.offsets[texts.len()]);
        }
        texts.values.extend([0; 64]);
        texts
    }

    /// Encodes the vocabulary itself, so that the most frequent words are cached from the start.
    pub fn seed_cache(&self) {
        /// Later tokens are too rare to be worth their room.
        const MOST: usize = 100_000;
        let texts = self.token_texts();
        if self.ignore_merges {
            self.token_filter.get_or_init(|| Box::new(TokenFilter::new(self, &texts)));
        }
        self.can_fold().then(|| self.folds());
        self.spanned();
        let Ragged { values: padded, offsets } = texts;
        let bounds: Vec<u32> =
            offsets.into_iter().take(MOST).map_while(|at| at.try_into().ok()).collect();
        self.short.reset(2 * bounds.len());
        let (mut scratch, mut rows) = <(Box<PieceScratch>, Ragged<u32>)>::default();
        let mut encoder = PieceEncoder { model: self, scratch: &mut scratch, rows: &mut rows };
        for start in (0..bounds.len() - 1).step_by(MAX_PIECES) {
            encoder
                .push::<false>(&padded, &bounds[start..bounds.len().min(start + MAX_PIECES + 1)]);
        }
        encoder.settle();
    }

    /// `None` unless the model takes a piece's own id before any merges.
    #[inline(always)]
    pub(super) fn token_filter(&self) -> Option<&TokenFilter> {
        let build = || Box::new(TokenFilter::new(self, &self.token_texts()));
        self.ignore_merges.then(|| self.token_filter.get_or_init(build))
    }

    /// Each piece's own id, if it has one.
    pub(super) fn whole_tokens<'a>(
        &self,
        pieces: impl Iterator<Item = &'a [u8]>,
        spelled: &mut Ragged<u8>,
    ) -> Vec<Option<u32>> {
        spelled.clear();
        for piece in pieces {
            self.alphabet.spelling.write(piece, &mut spelled.values);
            spelled.end_row();
        }
        self.tables.tokens.find_all(spelled.rows())
    }
}
