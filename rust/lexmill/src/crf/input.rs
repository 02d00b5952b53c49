//! Sentences and labels as they arrive.

use std::ops::Range;

use crate::runtime::input::Texts;
use crate::runtime::memory::extend_short;
use crate::runtime::{Ragged, Result, ensure};

/// One unit of work: whole sentences.
pub enum Sentences {
    Tokens(Tokens),
    Observed(Observations),
}

pub type SentenceSource<'a> = &'a mut (dyn Iterator<Item = Result<Sentences>> + Send);

/// Tokens with one or more columns each. Column 0 is the word.
pub struct Tokens {
    /// Token by token.
    pub cells: Texts,
    pub columns: usize,
    /// Sentence `i` is the tokens from `offsets[i]` to `offsets[i + 1]`.
    pub offsets: Vec<usize>,
}

impl Tokens {
    pub fn new(columns: usize) -> Self {
        Self { cells: Texts::default(), columns, offsets: vec![0] }
    }

    pub fn end_sentence(&mut self) {
        self.offsets.push(self.cells.len() / self.columns);
    }

    /// The number of tokens.
    pub fn count(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    #[inline]
    pub fn cell(&self, token: usize, column: usize) -> &str {
        self.cells.get(token * self.columns + column)
    }
}

/// The attributes of tokens, such as "suffix:ing", and their values.
pub struct Observations {
    pub names: Ragged<u8>,
    /// A row for each token. An entry is an index into `names`, and a value.
    pub tokens: Ragged<(u32, f32)>,
    /// Sentence `i` is the tokens from `offsets[i]` to `offsets[i + 1]`.
    pub offsets: Vec<usize>,
    /// A value of zero adds nothing to a score. In training it still makes a feature, as in CRFsuite.
    pub drops_zeros: bool,
}

impl Default for Observations {
    fn default() -> Self {
        Self {
            names: Ragged::default(),
            tokens: Ragged::default(),
            offsets: vec![0],
            drops_zeros: false,
        }
    }
}

impl Observations {
    pub fn with_capacity(attributes: usize) -> Self {
        let mut observations = Self::default();
        observations.names.values.reserve(16 * attributes);
        observations.names.offsets.reserve(attributes);
        observations.tokens.values.reserve(attributes);
        observations.tokens.offsets.reserve(attributes / 8);
        observations
    }

    /// Gives the open token the attribute whose name is these parts joined.
    #[inline(always)]
    pub fn push(&mut self, name: &[&[u8]], value: f32) {
        if value == 0.0 && self.drops_zeros {
            return;
        }
        self.tokens.values.push((self.names.len() as u32, value));
        for part in name {
            self.names.values.extend_from_slice(part);
        }
        self.names.end_row();
    }

    /// As [`Self::push`], for a name that starts with `keys[key]`.
    #[inline(always)]
    pub fn push_keyed(&mut self, keys: &[u8], key: Range<usize>, rest: &[u8], value: f32) {
        if value != 0.0 || !self.drops_zeros {
            extend_short(&mut self.names.values, keys, key);
            self.push(&[rest], value);
        }
    }

    pub fn end_sentence(&mut self) {
        self.offsets.push(self.tokens.len());
    }
}

impl Sentences {
    /// The number of sentences.
    pub fn count(&self) -> usize {
        match self {
            Self::Tokens(Tokens { offsets, .. }) | Self::Observed(Observations { offsets, .. }) => {
                offsets.len() - 1
            }
        }
    }
}

/// What is known of the labels of some sentences.
#[derive(Clone, Default)]
pub struct Labels {
    /// For each token, the labels that it may have. An empty row allows them all.
    pub tokens: Ragged<u32>,
    /// Sentence `i` is the tokens from `offsets[i]` to `offsets[i + 1]`.
    pub offsets: Vec<usize>,
}

impl Labels {
    /// The first token of a sentence, which must have `len` of them.
    pub(super) fn start_of(&self, sentence: usize, len: usize) -> Result<usize> {
        let count = self.offsets.len().saturating_sub(1);
        ensure!(sentence < count, "there are more sentences than the {count} lists of labels");
        let found = self.offsets[sentence + 1] - self.offsets[sentence];
        ensure!(found == len, "sentence {sentence} has {len} tokens but {found} labels");
        Ok(self.offsets[sentence])
    }

    pub(super) fn check_count(&self, sentences: usize) -> Result<()> {
        let count = self.offsets.len().saturating_sub(1);
        ensure!(count == sentences, "there are {sentences} sentences but {count} lists of labels");
        Ok(())
    }

    /// The one label of each of these tokens, if each has just one.
    #[inline]
    pub(super) fn path(&self, start: usize, len: usize) -> Option<&[u32]> {
        let ends = &self.tokens.offsets[start..=start + len];
        let is_full = ends.array_windows().fold(true, |all, [start, end]| all & (end - start == 1));
        is_full.then(|| &self.tokens.values[ends[0]..ends[len]])
    }
}
