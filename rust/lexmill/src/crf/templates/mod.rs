//! Feature templates: rules that give each token its attributes.

mod extract;
mod index;
mod keys;
mod presets;
mod resources;
mod syntax;
mod views;

use serde::{Deserialize, Serialize};

pub(super) use index::{Index, Probes};
pub(super) use keys::{BLOCK, Keys, Reading};
pub use presets::preset;
pub use resources::Resources;

use super::input::Tokens;
use crate::runtime::{Result, WordMap, ensure};
use syntax::{Template, Term};

/// Between the values of a conjunction. It never occurs in UTF-8.
const SEPARATOR: u8 = 0xff;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct TemplateOptions {
    /// In lexmill's syntax or CRF++'s. Blank lines and comments are passed over.
    pub lines: Vec<String>,
    /// The names of the gazetteers.
    pub gazetteers: Vec<String>,
    /// A word that training had at most this often is rare.
    pub rare_count: u64,
}

#[derive(Clone)]
pub struct Templates {
    options: TemplateOptions,
    resources: Resources,
    templates: Vec<Template>,
    /// Whether the plain transitions are learnt. A CRF++ file asks for them with `B`.
    pub(super) has_transitions: bool,
}

impl Templates {
    pub fn new(options: TemplateOptions, resources: Resources) -> Result<Self> {
        let (templates, has_transitions) = syntax::parse(&options)?;
        ensure!(
            resources.vector_size > 0 || !templates.iter().any(Template::is_vector),
            "a template uses vector[...], so the tagger needs vectors="
        );
        Ok(Self { options, resources, templates, has_transitions })
    }

    pub fn options(&self) -> &TemplateOptions {
        &self.options
    }

    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    fn terms(&self) -> impl Iterator<Item = &Term> {
        self.templates.iter().flat_map(|template| &template.terms)
    }

    /// How many columns a token needs.
    pub fn columns(&self) -> usize {
        self.terms().map(|term| term.column + 1).max().unwrap_or(1)
    }

    /// Notes which words of the training data are not rare, if a template asks.
    pub(super) fn count_words<'a>(&mut self, data: impl Iterator<Item = &'a Tokens>) {
        let mut counts = WordMap::default();
        for tokens in data.filter(|_| self.templates.iter().any(|template| template.is_rare)) {
            for token in 0..tokens.count() {
                let word = tokens.cell(token, 0).as_bytes();
                let count = counts.entry(word, 0..word.len(), || 0);
                *count += 1;
                if *count == self.options.rare_count + 1 {
                    self.resources.frequent.intern(word);
                }
            }
        }
    }

    /// An attribute's name is its template's number in two bytes, then its values.
    fn template_of<'a>(&self, name: &'a [u8]) -> Option<(&Template, &'a [u8])> {
        let (number, values) = name.split_first_chunk()?;
        Some((self.templates.get(usize::from(u16::from_le_bytes(*number)))?, values))
    }

    pub(super) fn is_edge(&self, name: &[u8]) -> bool {
        self.template_of(name).is_some_and(|(template, _)| template.is_edge)
    }

    /// Such as `lower[-1]|lower[0]=new|york`.
    pub(super) fn describe(&self, name: &[u8]) -> String {
        let Some((template, values)) = self.template_of(name) else { return String::new() };
        let readable = |value: &[u8]| match value {
            [views::OUTSIDE, distance @ ..] => format!("<{}>", distance.escape_ascii()),
            text => String::from_utf8_lossy(text).into_owned(),
        };
        let values: Vec<String> = values.split(|&byte| byte == SEPARATOR).map(readable).collect();
        let sign = if template.terms.is_empty() { "" } else { "=" };
        format!("{}{sign}{}", template.text, values.join("|"))
    }
}
