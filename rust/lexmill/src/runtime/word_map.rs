//! A map from words to values, in which most words are compared as one 128-bit integer.

use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashMap;

/// Up to 15 bytes, zero-padded, with their number in the last byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShortKey(pub [u64; 2]);

/// `PREFIX_MASKS[n]` keeps the first `n` bytes.
static PREFIX_MASKS: [[u64; 2]; 16] = {
    let mut masks = [[0; 2]; 16];
    let mut len = 0;
    while len < 16 {
        let mask = (1u128 << (8 * len)) - 1;
        masks[len] = [mask as u64, (mask >> 64) as u64];
        len += 1;
    }
    masks
};

impl ShortKey {
    pub const MAX_LEN: usize = 15;

    /// The key of the first `len` of these bytes. `len` must be at most [`Self::MAX_LEN`].
    #[inline(always)]
    pub fn from_window(window: &[u8; 16], len: usize) -> Self {
        let (bytes, mask) = (u128::from_le_bytes(*window), PREFIX_MASKS[len & 15]);
        Self([bytes as u64 & mask[0], (bytes >> 64) as u64 & mask[1] | (len as u64) << 56])
    }

    /// The key of `text[range]`, if it is short enough.
    #[inline(always)]
    pub fn new(text: &[u8], range: Range<usize>) -> Option<Self> {
        let len = range.end - range.start;
        if len > Self::MAX_LEN {
            return None;
        }
        Some(match text[range.start..].first_chunk() {
            Some(window) => Self::from_window(window, len),
            None => Self::near_the_end(&text[range]),
        })
    }

    #[inline(never)]
    fn near_the_end(word: &[u8]) -> Self {
        let mut window = [0; 16];
        window[..word.len()].copy_from_slice(word);
        Self::from_window(&window, word.len())
    }

    #[inline(always)]
    pub fn with_word(self, visit: impl FnOnce(&[u8])) {
        let bytes = self.as_u128().to_le_bytes();
        visit(&bytes[..usize::from(bytes[15])]);
    }

    #[inline(always)]
    fn as_u128(self) -> u128 {
        u128::from(self.0[1]) << 64 | u128::from(self.0[0])
    }
}

impl std::hash::Hash for ShortKey {
    #[inline(always)]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u128(self.as_u128());
    }
}

pub struct WordMap<V> {
    short: HashMap<ShortKey, V, RandomState>,
    long: HashMap<Vec<u8>, V, RandomState>,
}

impl<V> Default for WordMap<V> {
    fn default() -> Self {
        Self { short: HashMap::default(), long: HashMap::default() }
    }
}

impl<V> WordMap<V> {
    pub fn with_capacity(words: usize) -> Self {
        let short = HashMap::with_capacity_and_hasher(words, RandomState::default());
        Self { short, long: HashMap::default() }
    }

    /// The value of the word `text[range]`. Passing the text around it allows one wide load.
    #[inline(always)]
    pub fn entry(&mut self, text: &[u8], range: Range<usize>, new: impl FnOnce() -> V) -> &mut V {
        match ShortKey::new(text, range.clone()) {
            Some(key) => self.short.entry(key).or_insert_with(new),
            None => self.long.entry_ref(&text[range]).or_insert_with(new),
        }
    }

    /// Visits the words in no particular order.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], &V)) {
        self.short.iter().for_each(|(key, value)| key.with_word(|word| visit(word, value)));
        self.long.iter().for_each(|(word, value)| visit(word, value));
    }
}
