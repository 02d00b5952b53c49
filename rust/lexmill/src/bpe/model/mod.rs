//! The vocabulary and its merges.

mod alone;
pub(super) mod alphabet;
mod cache;
mod characters;
mod columns;
mod deferred;
mod dropout;
mod favourites;
mod folds;
mod fragments;
mod hits;
mod joins;
mod long_rows;
mod lookup;
mod merge;
pub(super) mod pairs;
mod solitary;
mod whole_tokens;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;

pub(super) use dropout::Dropper;
pub(super) use joins::Joins;
pub(super) use lookup::{PieceEncoder, PieceScratch};

use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::simd::dispatch;
use crate::runtime::{Buffer, Lexicon, Ragged, Result, ensure};
use alphabet::{Alphabet, ModelOptions, Spelling};
use cache::Cache;
use folds::Folds;
use fragments::Spanned;
use merge::Merger;
use pairs::{NO_ID, NO_RANK, Pairs};
use solitary::Solitary;
use whole_tokens::TokenFilter;

const SHORT_CACHE_BYTES: usize = 32 << 20;
const LONG_CACHE_BYTES: usize = 16 << 20;

/// What is stored of a model: flat arrays that work in place from a mapped file.
#[derive(Clone)]
pub struct Tables {
    /// As tokenizer.json spells them. An id that no token has is empty.
    pub tokens: Lexicon,
    /// Left id, right id and merged id, by rank.
    merges: Buffer<u32>,
    pairs: Pairs,
}

impl Tables {
    pub fn new(tokens: Lexicon, merges: Vec<[u32; 3]>) -> Result<Self> {
        check_size(tokens.len(), merges.len())?;
        Ok(Self { tokens, pairs: Pairs::new(&merges), merges: merges.into_flattened().into() })
    }

    pub fn merges(&self) -> &[[u32; 3]] {
        self.merges.as_chunks().0
    }

    pub fn write<'a>(&'a self, writer: &mut ModelWriter<'a>) {
        self.tokens.write("tokens", writer);
        writer.array("merges", &[self.merges().len(), 3], &self.merges);
        self.pairs.write(writer);
    }

    pub fn read(file: &ModelFile) -> Result<Self> {
        let merges: Buffer<u32> = file.array("merges")?;
        let tokens = Lexicon::read("tokens", file)?;
        let tables =
            Self { pairs: Pairs::read(file, tokens.len(), merges.len() / 3)?, tokens, merges };
        check_size(tables.tokens.len(), tables.merges().len())?;
        ensure!(
            tables.merges.iter().max().is_none_or(|&id| (id as usize) < tables.tokens.len()),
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
    /// Whether a longer token can be made of the unknown one.
    pub merges_unknown: bool,
    /// No other model of this process has it.
    number: u64,
    token_filter: OnceBox<TokenFilter>,
    folds: OnceBox<Folds>,
    solitary: OnceBox<Solitary>,
    spanned: OnceBox<Option<Spanned>>,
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
        static MODELS: AtomicU64 = AtomicU64::new(0);
        let alphabet = Alphabet::new(&tables.tokens, options, spelling)?;
        Ok(Self {
            joins: joins.unwrap_or_else(|| Joins::new(&tables, &alphabet)),
            merges_unknown: alphabet
                .unknown
                .is_some_and(|id| tables.merges().as_flattened().contains(&id)),
            tables,
            alphabet,
            ignore_merges: options.ignore_merges,
            number: MODELS.fetch_add(1, Relaxed),
            token_filter: OnceBox::new(),
            folds: OnceBox::new(),
            solitary: OnceBox::new(),
            spanned: OnceBox::new(),
            short: Cache::new(SHORT_CACHE_BYTES),
            long: Cache::new(LONG_CACHE_BYTES),
        })
    }

    /// The joins, if a text with no splitter may be divided by them.
    pub fn word_joins(&self) -> Option<&Joins> {
        (!self.ignore_merges).then_some(&self.joins)
    }

    /// Adds a row of symbols for each piece.
    #[inline(always)]
    fn symbols<'a>(&self, pieces: impl Iterator<Item = &'a [u8]>, symbols: &mut Ragged<u32>) {
        for piece in pieces {
            self.alphabet.push_symbols(&self.tables.tokens, piece, &mut symbols.values);
            symbols.end_row();
        }
    }

    fn merge_uncached(&self, pieces: &Ragged<u8>) -> Ragged<u32> {
        let (mut symbols, mut merged) = Default::default();
        self.symbols(pieces.rows(), &mut symbols);
        if self.tables.merges().is_empty() {
            return symbols;
        }
        dispatch!(simd => self.merger().merge(simd, &symbols, None, &mut Default::default(), &mut merged));
        merged
    }

    /// The ids of a few pieces, found without the caches.
    pub fn encode_uncached(&self, pieces: &Ragged<u8>) -> Ragged<u32> {
        let merged = self.merge_uncached(pieces);
        if !self.ignore_merges {
            return merged;
        }
        let whole = self.whole_tokens(pieces.rows(), &mut Ragged::default());
        let row = |index: usize| whole[index].as_ref().map_or(&merged[index], std::slice::from_ref);
        (0..pieces.len()).map(|index| row(index).iter().copied()).collect()
    }

    #[inline(always)]
    fn merger(&self) -> Merger<'_> {
        Merger { pairs: self.tables.pairs.ranks(self.tables.merges()) }
    }
}
