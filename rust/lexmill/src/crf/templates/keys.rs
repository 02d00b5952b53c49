//! The keys that an [`Index`] has for the attributes of some tokens.

use std::ops::Range;

use super::Index;
use super::extract::Extraction;
use super::index::NO_KEY;
use super::syntax::Template;

pub struct Keys<'a> {
    extraction: &'a Extraction<'a>,
    index: &'a Index,
    /// For each view and place, the index's number for the value.
    digits: Vec<Vec<u32>>,
    /// Those that the index covers, each with the views of its terms.
    templates: Vec<(&'a Template, Vec<usize>)>,
}

impl Extraction<'_> {
    pub fn keys<'a>(&'a self, index: &'a Index) -> Keys<'a> {
        let unknown = index.values.len() as u32;
        let digits = self.views.iter().map(|(_, values)| {
            let found = index.values.find_all(values.distinct.rows());
            let digit = |&id: &u32| found.get(id as usize).copied().flatten().unwrap_or(unknown);
            values.ids.iter().map(digit).collect()
        });
        let views_of = |template: &Template| {
            let terms = template.terms.iter();
            terms
                .filter_map(|term| {
                    self.views.iter().position(|view| view.0 == (term.view, term.column))
                })
                .collect()
        };
        let covered =
            self.templates.templates.iter().filter(|own| index.covers(self.templates, own));
        let templates = covered.map(|template| (template, views_of(template))).collect();
        Keys { extraction: self, index, digits: digits.collect(), templates }
    }
}

impl Keys<'_> {
    /// Replaces `keys` with those of the tokens, template by template.
    #[inline(always)]
    pub fn write(&self, tokens: Range<usize>, keys: &mut Vec<u64>) {
        let Self { extraction, index, .. } = *self;
        let places = &extraction.places[tokens.clone()];
        keys.clear();
        keys.resize(places.len() * self.templates.len(), 0);
        for ((template, views), keys) in self.templates.iter().zip(keys.chunks_mut(places.len())) {
            for (term, &view) in template.terms.iter().zip(views) {
                let (digits, with_digit) = (&self.digits[view][..], index.with_digit());
                for (key, place) in keys.iter_mut().zip(places) {
                    *key = with_digit(*key, digits[place.wrapping_add_signed(term.offset)]);
                }
            }
            keys.iter_mut()
                .for_each(|key| *key = Index::with_template(*key, extraction.templates, template));
            for (key, token) in keys.iter_mut().zip(tokens.clone()).take_while(|_| template.is_rare)
            {
                *key = if extraction.is_rare(token) { *key } else { NO_KEY };
            }
        }
    }
}
