//! The keys that an [`Index`] has for the attributes of some tokens.

use super::Index;
use super::extract::Extraction;
use super::index::NO_KEY;
use super::syntax::Template;

/// Tokens at a time: enough to overlap their cache misses, and few enough to stay in the caches.
pub const BLOCK: usize = 32;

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
    /// Replaces `keys` with those of up to `BLOCK` tokens, token by token.
    #[inline(always)]
    pub fn write(&self, templates: &[Reading], tokens: &[usize], keys: &mut Vec<u64>) {
        let Self { extraction, index, .. } = *self;
        let (mut places, count) = ([0; BLOCK], tokens.len().min(BLOCK));
        places.iter_mut().zip(tokens).for_each(|(place, &token)| *place = extraction.places[token]);
        let (places, with_digit) = (&places[..count], index.with_digit());
        // The tokens of one sentence lie side by side, so their digits are read as vectors.
        let is_run = places.array_windows().all(|[place, next]| place + 1 == *next);
        keys.resize(count * templates.len(), 0);
        for (column, Reading(template, views)) in templates.iter().enumerate() {
            let mut own = [0; BLOCK];
            for (term, &view) in template.terms.iter().zip(views) {
                let (digits, offset) = (&self.digits[view][..], term.offset);
                let append = |(key, digit): (&mut u64, &u32)| *key = with_digit(*key, *digit);
                let from = |place: &usize| &digits[place.wrapping_add_signed(offset)..];
                match places.first().filter(|_| is_run) {
                    Some(first) => own.iter_mut().zip(&from(first)[..count]).for_each(append),
                    None => {
                        own.iter_mut().zip(places.iter().map(|at| &from(at)[0])).for_each(append)
                    }
                }
            }
            let with_template = Index::with_template(extraction.templates, template);
            own.iter_mut().for_each(|key| *key = with_template(*key));
            if template.is_rare {
                for (key, &token) in own.iter_mut().zip(tokens) {
                    *key = if extraction.is_rare(token) { *key } else { NO_KEY };
                }
            }
            for (row, key) in keys.chunks_exact_mut(templates.len()).zip(own) {
                row[column] = key;
            }
        }
    }
}
