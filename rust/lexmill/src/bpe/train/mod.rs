//! Learns a vocabulary: counts the pieces of a corpus, then merges the most frequent pairs.

mod count;
mod learn;
mod queue;
mod words;

use std::collections::BTreeSet;

use super::added::AddedToken;
use super::formats::Spec;
use super::model::alphabet::Spelling;
use super::model::{self, Tables};
use super::{Tokenizer, byte_level};
use crate::runtime::input::Source;
use crate::runtime::{Job, Lexicon, Result, TotalCounts, ensure};
use learn::Limits;

const UNKNOWN_TOKEN: &str = "<unk>";

#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct TrainOptions {
    /// Special tokens and the alphabet count towards it.
    pub vocab_size: usize,
    /// A regex or the name of a known pattern. The default is GPT-2's, or white space with a suffix.
    pub pattern: Option<String>,
    pub special_tokens: Vec<String>,
    pub min_frequency: u64,
    /// As in the reference, merged tokens stay shorter than this, but any two symbols may merge.
    pub max_token_length: Option<usize>,
    /// If set, symbols are characters instead of bytes, and the last of a word carries this mark.
    pub end_of_word_suffix: Option<String>,
    /// A corpus with more distinct pieces is refused, before they exhaust the memory.
    pub max_distinct_words: Option<usize>,
}

/// Counting and learning are separate steps, so that shards can be counted apart.
pub struct Trainer {
    options: TrainOptions,
    /// What training starts from. A new vocabulary starts from its special tokens alone.
    base: Tokenizer,
    is_new: bool,
}

impl Trainer {
    pub fn new(options: TrainOptions, base: Option<&Tokenizer>) -> Result<Self> {
        model::check_size(options.vocab_size, 0)?;
        ensure!(
            options.special_tokens.iter().all(|token| !token.is_empty()),
            "a special token is empty"
        );
        let specials = options.special_tokens.iter().map(|token| AddedToken::special(token));
        if let Some(base) = base {
            ensure!(
                options.pattern.is_none() && options.end_of_word_suffix.is_none(),
                "an extended tokenizer keeps its own pattern and suffix"
            );
            return Ok(Self {
                base: base.with_tokens(specials.collect())?,
                options,
                is_new: false,
            });
        }
        let (pattern, mut tokens) = (options.pattern.as_deref(), Lexicon::default());
        let spec = match &options.end_of_word_suffix {
            Some(suffix) => Spec::with_word_suffix(suffix, UNKNOWN_TOKEN, pattern),
            None => Spec::byte_level(pattern.unwrap_or("gpt2")),
        }?;
        for token in options.special_tokens.iter().chain(&spec.model.unk_token) {
            tokens.intern(token.as_bytes());
        }
        // As in the reference, special tokens in the corpus are counted as text.
        Ok(Self {
            base: Tokenizer::new(spec, Tables::new(tokens, Vec::new())?, None)?,
            options,
            is_new: true,
        })
    }

    pub fn count(&self, source: Source, job: &Job) -> Result<TotalCounts> {
        count::count(&self.base, source, self.options.max_distinct_words.unwrap_or(usize::MAX), job)
    }

    pub fn learn(&self, counts: TotalCounts, job: &Job) -> Result<Tokenizer> {
        ensure!(!counts.is_empty(), "the corpus is empty, so there is nothing to learn from");
        let (mut spec, mut tokens) = (self.base.spec.clone(), self.starting_tokens(&counts));
        let (wanted, starting) = (self.options.vocab_size, tokens.len());
        ensure!(
            wanted >= starting,
            "vocab_size={wanted} is less than the {starting} tokens that training starts with"
        );
        let mut merges = self.base.model.tables.merges().to_vec();
        let start =
            Tokenizer::new(spec.clone(), Tables::new(tokens.clone(), merges.clone())?, None)?;
        let limits = Limits {
            vocab_size: wanted,
            min_count: self.options.min_frequency.max(1),
            length: self.options.max_token_length.unwrap_or(usize::MAX),
            reserved: spec.added_tokens.iter().map(|token| &token.content).collect(),
        };
        merges.extend(learn::learn(counts, &start.model, &mut tokens, limits, job)?);
        if self.is_new {
            let specials = self
                .base
                .model
                .tables
                .tokens
                .iter()
                .map(|token| AddedToken::special(&String::from_utf8_lossy(token)));
            spec.add_tokens(specials.collect(), &tokens, tokens.len());
        }
        Tokenizer::new(spec, Tables::new(tokens, merges)?, None)
    }

    /// The base's tokens, added ones included, then any missing symbols in order of code point.
    fn starting_tokens(&self, counts: &TotalCounts) -> Lexicon {
        let mut tokens = Lexicon::default();
        for id in 0..self.base.vocab_size() as u32 {
            match self.base.id_to_token(id) {
                Some(token) => tokens.push(token.as_bytes()),
                None => tokens.push_unlisted(b""),
            };
        }
        let alphabet = &self.base.model.alphabet;
        let (mut chars, mut finals) = (BTreeSet::new(), BTreeSet::new());
        if alphabet.spelling == Spelling::Bytes {
            chars.extend((0..=255).map(byte_level::char_of));
            finals.clone_from(&chars);
        } else {
            counts.for_each(|piece, _| {
                let piece = &String::from_utf8_lossy(piece);
                chars.extend(alphabet.spelling.units(piece));
                finals.extend(alphabet.spelling.units(piece).last());
            });
        }
        let finals = finals.into_iter().map(|char| format!("{char}{}", alphabet.suffix));
        for symbol in chars.into_iter().map(String::from).chain(finals) {
            tokens.intern(symbol.as_bytes());
        }
        tokens
    }
}
