//! A tokenizer: its parts, and its vocabulary as users see it.

use std::borrow::Cow;

use foldhash::HashMap;
use once_cell::race::OnceBox;

use super::added::AddedToken;
use super::cuts::Cuts;
use super::decode::{DecodeTable, Decoder};
use super::formats::Spec;
use super::model::{self, Joins, Model, Tables};
use super::pipeline::Pipeline;
use super::template::{self, Template};
use crate::runtime::{Lexicon, Result, ensure};

pub struct Tokenizer {
    pub(super) spec: Spec,
    pub(super) pipeline: Pipeline,
    pub(super) model: Model,
    pub(super) template: Template,
    pub(super) cuts: Cuts,
    pub(super) decoder: Decoder,
    pub(super) decode_table: OnceBox<DecodeTable>,
    /// Indices into the spec's added tokens.
    added_by_id: HashMap<u32, usize>,
    added_contents: Lexicon,
    vocab_size: usize,
}

impl Tokenizer {
    pub(super) fn new(spec: Spec, tables: Tables, joins: Option<Joins>) -> Result<Self> {
        let ids = || spec.added_tokens.iter().map(|token| token.id);
        let vocab_size = ids().map(|id| id as usize + 1).fold(tables.tokens.len(), usize::max);
        model::check_size(vocab_size, 0)?;
        let pipeline = Pipeline::new(&spec)?;
        let model = Model::new(tables, joins, &spec.model, pipeline.spelling)?;
        let template = Template::new(spec.post_processor()?)?;
        let largest =
            template::tokens(&template.single).chain(template::tokens(&template.pair)).max();
        ensure!(
            largest.is_none_or(|id| (id as usize) < vocab_size),
            "the post-processor adds an id that is not in the vocabulary"
        );
        Ok(Self {
            cuts: Cuts::new(&spec, &pipeline, model.word_joins())?,
            decoder: Decoder::new(spec.decoder()?)?,
            decode_table: OnceBox::new(),
            added_by_id: ids().zip(0..).collect(),
            added_contents: spec.added_tokens.iter().map(|token| &token.content).collect(),
            spec,
            pipeline,
            model,
            template,
            vocab_size,
        })
    }

    /// A copy with more added tokens. Their `id`s are ignored: new ones follow the vocabulary.
    pub fn with_tokens(&self, tokens: Vec<AddedToken>) -> Result<Self> {
        let mut spec = self.spec.clone();
        spec.add_tokens(tokens, &self.model.tables.tokens, self.vocab_size);
        Self::new(spec, self.model.tables.clone(), Some(self.model.joins.clone()))
    }

    /// One more than the largest id, added tokens included.
    pub fn vocab_size(&self) -> usize {
        self.vocab_size
    }

    pub fn added_tokens(&self) -> &[AddedToken] {
        &self.spec.added_tokens
    }

    pub fn merges(&self) -> impl ExactSizeIterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        let tables = &self.model.tables;
        tables
            .merges()
            .iter()
            .map(|&[left, right, _]| (tables.tokens.text(left), tables.tokens.text(right)))
    }

    pub fn token_to_id(&self, token: &str) -> Option<u32> {
        let added = self
            .added_contents
            .find(token.as_bytes())
            .map(|index| self.spec.added_tokens[index as usize].id);
        added.or_else(|| self.model.tables.tokens.find(token.as_bytes()))
    }

    fn added(&self, id: u32) -> Option<&AddedToken> {
        self.added_by_id.get(&id).map(|&index| &self.spec.added_tokens[index])
    }

    pub fn id_to_token(&self, id: u32) -> Option<Cow<'_, str>> {
        let tokens = &self.model.tables.tokens;
        let added = self.added(id).map(|token| token.content.as_str().into());
        added.or_else(|| tokens.has(id).then(|| tokens.text(id)))
    }

    /// The string that decoders start from. For a normalized added token it is the normalized one.
    pub(super) fn decodable(&self, id: u32) -> Option<Cow<'_, str>> {
        let normalized = &self.pipeline.normalized_tokens.tokens;
        match normalized.binary_search_by_key(&id, |token| token.id) {
            Ok(index) => Some(normalized[index].content.as_str().into()),
            Err(_) => self.id_to_token(id),
        }
    }

    pub(super) fn is_special(&self, id: u32) -> bool {
        self.added(id).is_some_and(|token| token.special)
    }
}
