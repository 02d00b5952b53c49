//! Sentences as they arrive, and their division into words.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x64;
use fearless_simd_macros::simd;
use regex_syntax::is_word_character;

use crate::Result;
use crate::embed::{Phrases, item_key};
use crate::runtime::input::{Chunk, Recut, Texts, Unit};
use crate::runtime::simd::dispatch;

/// One unit of work from a corpus.
pub enum Sentences {
    /// Each text is a sentence, still to be split.
    Text(Chunk),
    Words(Words),
}

pub type SentenceSource<'a> = &'a mut dyn Iterator<Item = Result<Sentences>>;

/// Words, or items, in one buffer.
#[derive(Default)]
pub struct Words {
    pub(in crate::embed) text: Vec<u8>,
    pub(in crate::embed) ranges: Vec<Range<usize>>,
    /// Counts of words. Any after the last belong to a sentence that the next unit continues.
    pub(in crate::embed) sentence_ends: Vec<usize>,
    pub has_items: bool,
}

impl Words {
    pub fn count(&self) -> usize {
        self.ranges.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.sentence_ends.is_empty()
    }

    #[inline]
    pub fn push(&mut self, word: &[u8]) {
        self.ranges.push(self.text.len()..self.text.len() + word.len());
        self.text.extend_from_slice(word);
    }

    #[inline]
    pub fn push_item(&mut self, item: i64) {
        self.has_items = true;
        self.push(&item_key(item));
    }

    pub fn end_sentence(&mut self) {
        self.sentence_ends.push(self.ranges.len());
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.text[self.ranges[index].clone()]
    }

    /// The indices of each sentence's words, and whether it ends here.
    pub fn sentences(&self) -> impl Iterator<Item = (Range<usize>, bool)> {
        let ends = self.sentence_ends.iter().map(|&end| (end, true));
        let open = (self.count() > *self.sentence_ends.last().unwrap_or(&0))
            .then_some((self.count(), false));
        ends.chain(open)
            .scan(0, |start, (end, is_end)| Some((std::mem::replace(start, end)..end, is_end)))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Splitting<'a> {
    pub lowercase: bool,
    /// Words are runs of letters, digits and `_`, not everything between white space.
    pub letters_only: bool,
    pub phrases: Option<&'a Phrases>,
}

/// What Python's `str.split` takes for white space.
fn is_space(char: char) -> bool {
    char.is_whitespace() || matches!(char, '\x1c'..='\x1f')
}

impl Splitting<'_> {
    pub fn words(&self, sentences: Sentences) -> Result<Words> {
        let words = match sentences {
            Sentences::Text(chunk) => self.split(chunk.into_texts()?),
            Sentences::Words(words) if self.lowercase && !words.has_items => {
                let mut lower = Words::default();
                (0..words.count()).for_each(|index| {
                    lower.push(String::from_utf8_lossy(words.get(index)).to_lowercase().as_bytes())
                });
                Words { sentence_ends: words.sentence_ends, ..lower }
            }
            Sentences::Words(words) => words,
        };
        Ok(match self.phrases {
            Some(phrases) if !words.has_items => phrases.join(&words),
            _ => words,
        })
    }

    fn split(&self, texts: Texts) -> Words {
        let mut words = Words::default();
        words.text.reserve(texts.joined.len() + texts.len() + 128);
        // Each sentence gets a space after it, and every separator becomes an ASCII one.
        let mut ends = Vec::with_capacity(texts.len());
        for part in texts.parts() {
            self.push_plain(part.text, &mut words.text);
            words.text.push(b' ');
            ends.extend(part.is_end.then_some(words.text.len()));
        }
        words.text.resize(words.text.len().next_multiple_of(64) + 64, b' ');
        dispatch!(simd => find_words(simd, &words.text, &mut words.ranges));
        let mut count = 0;
        for end in ends {
            count += words.ranges[count..].iter().take_while(|word| word.end < end).count();
            words.sentence_ends.push(count);
        }
        words
    }

    fn push_plain(&self, text: &str, out: &mut Vec<u8>) {
        let start = out.len();
        if text.is_ascii() {
            out.extend_from_slice(text.as_bytes());
            if self.lowercase {
                out[start..].make_ascii_lowercase();
            }
            if self.letters_only {
                out[start..].iter_mut().for_each(|byte| {
                    *byte = if byte.is_ascii_alphanumeric() || *byte == b'_' { *byte } else { b' ' }
                });
            }
            return;
        }
        let lower = self.lowercase.then(|| text.to_lowercase());
        let separates =
            |char| if self.letters_only { !is_word_character(char) } else { is_space(char) };
        for word in lower.as_deref().unwrap_or(text).split(separates) {
            out.extend_from_slice(word.as_bytes());
            out.push(b' ');
        }
    }
}

/// `text` is whole blocks of 64 bytes, and ends in a space.
#[simd]
fn find_words<S: Simd>(simd: S, text: &[u8], words: &mut Vec<Range<usize>>) {
    let (mut edges, mut in_word) = (Vec::with_capacity(text.len() / 2), 0);
    for (index, block) in text.as_chunks().0.iter().enumerate() {
        let bytes = u8x64::load_array_ref(simd, block);
        let word = !((bytes - b'\t').simd_le(b'\r' - b'\t') | (bytes - 0x1c).simd_le(b' ' - 0x1c))
            .to_bitmask();
        let mut changes = word ^ (word << 1 | std::mem::replace(&mut in_word, word >> 63));
        edges.extend((0..changes.count_ones()).map(|_| {
            let at = 64 * index + changes.trailing_zeros() as usize;
            changes &= changes - 1;
            at
        }));
    }
    words.extend(edges.as_chunks().0.iter().map(|&[start, end]| start..end));
}

impl Sentences {
    /// Moves the ends of units so that a long line is cut only between words.
    pub fn cut_between_words(
        source: impl Iterator<Item = Result<Self>>,
    ) -> impl Iterator<Item = Result<Self>> {
        Recut::new(source, |text| text.rfind(is_space).filter(|&at| at > 0))
    }
}

impl Unit for Sentences {
    fn texts(&mut self) -> Option<&mut Texts> {
        if let Self::Text(chunk) = self { chunk.texts() } else { None }
    }
}
