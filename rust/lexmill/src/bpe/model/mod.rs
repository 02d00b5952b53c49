//! The vocabulary and its merges.

pub(super) mod alphabet;
mod cache;
mod joins;
mod lookup;
mod merge;
pub(super) mod pairs;

pub(super) use joins::Joins;
pub(super) use lookup::{PieceEncoder, PieceScratch};

use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::{Buffer, Lexicon, Result, ensure};
use alphabet::{Alphabet, ModelOptions, Spelling};
use cache::Cache;
use merge::Merger;
use pairs::{NO_ID, NO_RANK};

const SHORT_CACHE_BYTES: usize = 32 << 20;
const LONG_CACHE_BYTES: usize = 16 << 20;

/// What is stored of a model: flat arrays that work in place from a mapped file.
#[derive(Clone)]
pub struct Tables {
    /// As tokenizer.json spells them. An id that no token has is empty.
    pub tokens: Lexicon,
    /// Left id, right id and merged id, by rank.
    merges: Buffer<u32>,
    pairs: Buffer<u64>,
}

impl Tables {
    pub fn new(tokens: Lexicon, merges: Vec<[u32; 3]>) -> Result<Self> {
        check_size(tokens.len(), merges.len())?;
        Ok(Self {
            tokens,
            pairs: pairs::build(&merges).into(),
            merges: merges.into_flattened().into(),
        })
    }

    pub fn merges(&self) -> &[[u32; 3]] {
        self.merges.as_chunks().0
    }

    pub fn write<'a>(&'a self, writer: &mut ModelWriter<'a>) {
        self.tokens.write("tokens", writer);
        writer.array("merges", &[self.merges().len(), 3], &self.merges);
        writer.vector("pairs", &self.pairs);
    }

    pub fn read(file: &ModelFile) -> Result<Self> {
        let tables = Self {
            tokens: Lexicon::read("tokens", file)?,
            merges: file.array("merges")?,
            pairs: file.array("pairs")?,
        };
        check_size(tables.tokens.len(), tables.merges().len())?;
        ensure!(
            tables.merges.iter().max().is_none_or(|&id| (id as usize) < tables.tokens.len())
                && pairs::is_sound(&tables.pairs, tables.merges().len()),
            "the file is damaged: its merges do not fit its vocabulary"
        );
        Ok(tables)
    }
}

pub fn check_size(tokens: usize, merges: usize) -> Result<()> {
    ensure!(
        tokens <= NO_ID as usize,
        "a vocabulary of {tokens} tokens is over the limit of {NO_ID}"
    );
    ensure!(merges < NO_RANK as usize, "{merges} merges are over the limit of {}", NO_RANK - 1);
    Ok(())
}

pub struct Model {
    pub tables: Tables,
    pub alphabet: Alphabet,
    pub joins: Joins,
    /// A piece that is in the vocabulary is that token, even if the merges would not build it.
    pub ignore_merges: bool,
    /// Pieces of up to 15 bytes and 6 ids.
    short: Cache<2>,
    /// Pieces of up to 31 bytes and 12 ids.
    long: Cache<4>,
}

impl Model {
    pub fn new(
        tables: Tables,
        joins: Option<Joins>,
        options: &ModelOptions,
        spelling: Spelling,
    ) -> Result<Self> {
        let alphabet = Alphabet::new(&tables.tokens, options, spelling)?;
        Ok(Self {
            joins: joins.unwrap_or_else(|| Joins::new(&tables, &alphabet)),
            tables,
            alphabet,
            ignore_merges: options.ignore_merges,
            short: Cache::new(SHORT_CACHE_BYTES),
            long: Cache::new(LONG_CACHE_BYTES),
        })
    }

    /// The joins, if a text with no splitter may be divided by them.
    pub fn word_joins(&self) -> Option<&Joins> {
        (!self.ignore_merges).then_some(&self.joins)
    }

    fn merger(&self) -> Merger<'_> {
        Merger { table: &self.tables.pairs, merges: self.tables.merges() }
    }
}
