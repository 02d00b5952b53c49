//! The keys that an [`Index`] has for the attributes of some tokens.

use super::Index;
use super::extract::Extraction;
use super::index::NO_KEY;
use super::syntax::Template;

pub struct Keys<'a> {
    extraction: &'a Extraction<'a>,
    index: &'a Index,
    /// For each view and place, the index's number for the value.
    digits: Vec<Vec<u32>>,
    /// The covered templates that look at a token's own word and nothing else.
    pub of_word: Vec<Reading<'a>>,
    pub of_context: Vec<Reading<'a>>,
}

/// A template, and the view that each of its terms reads.
pub struct Reading<'a>(&'a Template, Vec<usize>);

impl Extraction<'_> {
    pub fn keys<'a>(&'a self, index: &'a Index) -> Keys<'a> {
        let unknown = index.values.len() as u32;
        let digits = self.views.iter().map(|(_, values)| {
            let found = index.values.find_all(values.distinct.rows());
            let found: Vec<u32> =
                found.into_iter().map(|id| id.unwrap_or(unknown)).chain([unknown]).collect();
            values.ids.iter().map(|&id| found[(id as usize).min(found.len() - 1)]).collect()
        });
        let views_of = |template: &Template| {
            template.terms.iter().filter_map(|term| self.view_of(term)).collect()
        };
        let covered =
            self.templates.templates.iter().filter(|own| index.covers(self.templates, own));
        let (of_word, of_context) = covered
            .map(|template| Reading(template, views_of(template)))
            .partition(|own| own.0.sees_only_the_word());
        Keys { extraction: self, index, digits: digits.collect(), of_word, of_context }
    }
}

impl Keys<'_> {
    /// Replaces `keys` with those of the tokens, template by template.
    #[inline(always)]
    pub fn write(&self, templates: &[Reading], tokens: &[usize], keys: &mut Vec<u64>) {
        let Self { extraction, index, .. } = *self;
        let places: Vec<usize> = tokens.iter().map(|&token| extraction.places[token]).collect();
        keys.clear();
        keys.resize(tokens.len() * templates.len(), 0);
        for (Reading(template, views), keys) in templates.iter().zip(keys.chunks_mut(tokens.len()))
        {
            for (term, &view) in template.terms.iter().zip(views) {
                let (digits, with_digit, offset) =
                    (&self.digits[view][..], index.with_digit(), term.offset);
                for (key, place) in keys.iter_mut().zip(&places) {
                    *key = with_digit(*key, digits[place.wrapping_add_signed(offset)]);
                }
            }
            keys.iter_mut()
                .for_each(|key| *key = Index::with_template(*key, extraction.templates, template));
            if template.is_rare {
                let frequent =
                    keys.iter_mut().zip(tokens).filter(|(_, token)| !extraction.is_rare(**token));
                frequent.for_each(|(key, _)| *key = NO_KEY);
            }
        }
    }
}
