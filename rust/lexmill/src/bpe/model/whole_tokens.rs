//! Pieces that are tokens as they stand.

use super::Model;
use super::alphabet::Spelling;
use super::lookup::{PieceEncoder, PieceScratch};
use crate::bpe::byte_level;
use crate::bpe::split::MAX_PIECES;
use crate::runtime::Ragged;
use crate::runtime::memory::prefetch;

const FILTER_BITS: u32 = 20;

/// Tells of most pieces, by one load, that they are no token. The vocabulary would take three.
pub struct TokenFilter(Vec<u64>);

impl TokenFilter {
    fn new(model: &Model, texts: &Ragged<u8>) -> Self {
        // A character that stands for a space gives a token more than one text.
        if model.alphabet.spelling != Spelling::Bytes {
            return Self(Vec::new());
        }
        let mut words = vec![0; 1 << FILTER_BITS >> 6];
        for bit in texts.rows().map(Self::bit) {
            words[bit / 64] |= 1 << (bit % 64);
        }
        Self(words)
    }

    #[inline(always)]
    fn bit(text: &[u8]) -> usize {
        (xxhash_rust::xxh3::xxh3_64(text) >> (64 - FILTER_BITS)) as usize
    }

    #[inline(always)]
    fn has(&self, bit: usize) -> bool {
        self.0.get(bit / 64).is_none_or(|word| word >> (bit % 64) & 1 != 0)
    }
}

impl Model {
    /// The piece that each token spells, for those that are whole characters.
    fn token_texts(&self) -> Ragged<u8> {
        let mut texts = Ragged::default();
        for token in self.tables.tokens.iter().filter_map(|token| str::from_utf8(token).ok()) {
            match self.alphabet.spelling {
                Spelling::Bytes => drop(byte_level::unspell(token, &mut texts.values)),
                Spelling::Chars { space } => texts.values.extend(token.replace(space, " ").bytes()),
            }
            if str::from_utf8(texts.open_row()).is_ok_and(|text| !text.is_empty()) {
                texts.end_row();
            }
            texts.values.truncate(texts.offsets[texts.len()]);
        }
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
        self.folds();
        let Ragged { values: mut padded, offsets } = texts;
        padded.extend([0; 64]);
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

    /// Each piece's own id, if it has one. Empty unless the model takes that before any merges.
    pub(super) fn whole_tokens<'a>(
        &self,
        pieces: impl Iterator<Item = &'a [u8]> + Clone,
        spelled: &mut Ragged<u8>,
    ) -> Vec<Option<u32>> {
        if !self.ignore_merges {
            return Vec::new();
        }
        let filter =
            self.token_filter.get_or_init(|| Box::new(TokenFilter::new(self, &self.token_texts())));
        // The loads have a loop of their own, so that they overlap.
        let mut ids: Vec<_> =
            pieces.clone().map(|piece| Some(TokenFilter::bit(piece) as u32)).collect();
        ids.iter()
            .flatten()
            .for_each(|&bit| prefetch(filter.0.as_ptr().wrapping_add(bit as usize / 64)));
        ids.iter_mut().for_each(|own| *own = own.filter(|&bit| filter.has(bit as usize)));
        spelled.clear();
        for (piece, _) in pieces.zip(&ids).filter(|(_, id)| id.is_some()) {
            self.alphabet.spelling.write(piece, &mut spelled.values);
            spelled.end_row();
        }
        let found = self.tables.tokens.find_all(spelled.rows());
        ids.iter_mut().filter(|id| id.is_some()).zip(found).for_each(|(id, found)| *id = found);
        ids
    }
}
