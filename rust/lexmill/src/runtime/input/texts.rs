//! A few texts in one buffer.

use super::Block;
use crate::Result;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Texts {
    /// The texts, joined. Anything past the last end starts a text that the next chunk continues.
    pub joined: String,
    pub ends: Vec<usize>,
    /// Whether the first text began in an earlier chunk.
    pub continues: bool,
}

/// A whole text, or the part of it that lies in one chunk.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub text: &'a str,
    pub is_start: bool,
    pub is_end: bool,
}

impl Texts {
    #[inline]
    pub fn push(&mut self, text: &str) {
        self.joined.push_str(text);
        self.end_text();
    }

    #[inline]
    pub fn end_text(&mut self) {
        self.ends.push(self.joined.len());
    }

    /// The number of texts that end here.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty() && self.joined.is_empty()
    }

    #[inline]
    pub fn range(&self, index: usize) -> std::ops::Range<usize> {
        index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]
    }

    #[inline]
    pub fn get(&self, index: usize) -> &str {
        &self.joined[self.range(index)]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Whether the next chunk continues the last text.
    pub fn is_open(&self) -> bool {
        self.open_start() < self.joined.len() || self.continues && self.is_empty()
    }

    /// Where the unfinished text starts.
    pub(super) fn open_start(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let open = Some(&self.joined[self.open_start()..]).filter(|text| !text.is_empty());
        self.iter().chain(open).enumerate().map(|(index, text)| Part {
            text,
            is_start: index > 0 || !self.continues,
            is_end: index < self.len(),
        })
    }
}

impl<T: AsRef<str>> FromIterator<T> for Texts {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut texts = Self::default();
        items.into_iter().for_each(|text| texts.push(text.as_ref()));
        texts
    }
}

/// One unit of work from a source. A block of whole lines is parsed by the thread that takes it.
pub enum Chunk {
    Texts(Texts),
    Block(Block),
}

impl Chunk {
    pub fn into_texts(self) -> Result<Texts> {
        match self {
            Self::Texts(texts) => Ok(texts),
            Self::Block(block) => block.parse(),
        }
    }
}
