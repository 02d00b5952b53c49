//! Applies templates to a unit of tokens, doing each piece of work once for each distinct value.
//!
//! The sentences are laid in one row of places, with margins that stand for what is outside them.
//! Each view numbers its distinct values, a conjunction numbers the distinct pairs of such numbers,
//! and an attribute's name is spelt only when its number first occurs.

use std::hint::select_unpredictable;

use foldhash::HashMap;

use super::syntax::{Template, Term};
use super::views::{OUTSIDE, View, push_lower};
use super::{Index, SEPARATOR, Templates};
use crate::crf::input::{Observations, Tokens};
use crate::runtime::input::Texts;
use crate::runtime::memory::extend_short;
use crate::runtime::{Ragged, Result, WordMap, ensure};

const ABSENT: u32 = u32::MAX;

/// The distinct cells of one column.
struct Column {
    cells: Texts,
    lower: Texts,
    /// For each token.
    ids: Vec<u32>,
}

impl Column {
    fn new(tokens: &Tokens, column: usize) -> Self {
        let (mut cells, mut lower) = (Texts::default(), Texts::default());
        let mut numbers = WordMap::with_capacity(tokens.count() / 4 + 32);
        let number = |token: usize| {
            let range = tokens.cells.range(token * tokens.columns + column);
            *numbers.entry(tokens.cells.joined.as_bytes(), range, || {
                cells.push(tokens.cell(token, column));
                push_lower(tokens.cell(token, column), &mut lower.joined);
                lower.end_text();
                cells.len() as u32 - 1
            })
        };
        let ids = (0..tokens.count()).map(number).collect();
        Self { cells, lower, ids }
    }
}

/// One view of one column.
pub(super) struct Values {
    /// The margins' come first.
    pub(super) distinct: Ragged<u8>,
    /// For each place, an index into `distinct`, or `ABSENT`.
    pub(super) ids: Vec<u32>,
}

pub struct Extraction<'a> {
    pub(super) templates: &'a Templates,
    tokens: &'a Tokens,
    /// The width of a margin.
    reach: usize,
    /// For each token.
    pub(super) places: Vec<usize>,
    columns: Vec<Option<Column>>,
    pub(super) views: Vec<((View, usize), Values)>,
    /// For each distinct word, if a template asks.
    is_rare: Vec<bool>,
}

impl Templates {
    pub(in crate::crf) fn extract<'a>(&'a self, tokens: &'a Tokens) -> Result<Extraction<'a>> {
        ensure!(tokens.columns >= self.columns(), "the templates need {} columns", self.columns());
        let reach = self.terms().map(|term| term.offset.unsigned_abs()).max().unwrap_or(0);
        let sentences = tokens.offsets.windows(2).enumerate();
        let places = sentences
            .flat_map(|(index, ends)| {
                (ends[0]..ends[1]).map(move |at| at + (2 * index + 1) * reach)
            })
            .collect();
        let is_used = |column| column == 0 || self.terms().any(|term| term.column == column);
        let columns = (0..self.columns())
            .map(|column| is_used(column).then(|| Column::new(tokens, column)))
            .collect();
        let mut extraction = Extraction {
            templates: self,
            tokens,
            reach,
            places,
            columns,
            views: Vec::new(),
            is_rare: Vec::new(),
        };
        self.terms().for_each(|term| extraction.add_view(term));
        if self.templates.iter().any(|template| template.is_rare) {
            let is_rare = |word: &str| self.resources.frequent.find(word.as_bytes()).is_none();
            extraction.is_rare = extraction.column(0).cells.iter().map(is_rare).collect();
        }
        Ok(extraction)
    }
}

impl Extraction<'_> {
    fn column(&self, column: usize) -> &Column {
        self.columns[column].as_ref().expect("built for every term")
    }

    /// Which of the views a term reads.
    pub(super) fn view_of(&self, term: &Term) -> Option<usize> {
        self.views.iter().position(|view| view.0 == (term.view, term.column))
    }

    fn values(&self, term: &Term) -> Option<&Values> {
        self.view_of(term).map(|view| &self.views[view].1)
    }

    /// For each token, the number of its word. Words are numbered as they first occur.
    pub fn words(&self) -> &[u32] {
        &self.column(0).ids
    }

    /// Only if a template asks.
    #[inline]
    pub(super) fn is_rare(&self, token: usize) -> bool {
        self.is_rare[self.words()[token] as usize]
    }

    fn add_view(&mut self, term: &Term) {
        if self.values(term).is_some() {
            return;
        }
        let (column, reach) = (self.column(term.column), self.reach as isize);
        let mut distinct = Ragged::default();
        for distance in (-reach..0).chain(1..=reach) {
            let (sign, steps) =
                (if distance < 0 { b'-' } else { b'+' }, distance.unsigned_abs() as u8);
            let digits = [b'0' + steps / 10, b'0' + steps % 10];
            distinct.push_row(
                [OUTSIDE, sign].into_iter().chain(digits.into_iter().skip(usize::from(steps < 10))),
            );
        }
        let by_token = match term.view {
            View::Gazetteer(gazetteer) => self.phrase_places(gazetteer, column, &mut distinct),
            view => {
                let by_cell = distinct_views(view, column, &mut distinct);
                column.ids.iter().map(|&cell| by_cell[cell as usize]).collect()
            }
        };
        let mut ids =
            Vec::with_capacity(self.places.last().map_or(0, |last| last + self.reach + 1));
        for ends in self.tokens.offsets.windows(2) {
            ids.extend(0..reach as u32);
            ids.extend_from_slice(&by_token[ends[0]..ends[1]]);
            ids.extend(reach as u32..2 * reach as u32);
        }
        self.views.push(((term.view, term.column), Values { distinct, ids }));
    }

    /// Marks the longest phrases, from left to right: as Single, or as Begin, Inside and End.
    fn phrase_places(
        &self,
        gazetteer: usize,
        column: &Column,
        distinct: &mut Ragged<u8>,
    ) -> Vec<u32> {
        let [single, begin, inside, end] = b"SBIE".map(|mark| {
            distinct.push_row([mark]);
            distinct.len() as u32 - 1
        });
        let (mut marks, mut entry) = (Vec::new(), Vec::new());
        for &sentence_end in &self.tokens.offsets[1..] {
            while marks.len() < sentence_end {
                let cells = column.ids[marks.len()..sentence_end].iter();
                let words = cells.map(|&cell| column.lower.get(cell as usize));
                match self.templates.resources.longest_phrase(gazetteer, words, &mut entry) {
                    0 => marks.push(ABSENT),
                    1 => marks.push(single),
                    len => {
                        marks.push(begin);
                        marks.extend(std::iter::repeat_n(inside, len - 2).chain([end]));
                    }
                }
            }
        }
        marks
    }

    /// The number of a term's value at each token.
    #[inline]
    fn ids_of<'a>(&'a self, term: &Term, values: &'a Values) -> impl Iterator<Item = u32> + 'a {
        let offset = term.offset;
        self.places.iter().map(move |place| values.ids[place.wrapping_add_signed(offset)])
    }

    /// Appends, for each token, the index of the name of the template's attribute, or `ABSENT`.
    fn apply(&self, template: &Template, names: &mut Ragged<u8>, out: &mut Vec<u32>) {
        let terms: Vec<(&Term, &Values)> =
            template.terms.iter().filter_map(|term| Some((term, self.values(term)?))).collect();
        let (start, mut distinct) = (out.len(), 1);
        match terms.first() {
            None => out.resize(start + self.places.len(), 0),
            Some(&(term, values)) => {
                out.extend(self.ids_of(term, values));
                distinct = values.distinct.len();
            }
        }
        let ids = &mut out[start..];
        for &(term, values) in terms.iter().skip(1) {
            distinct = join(ids, distinct, self.ids_of(term, values), values.distinct.len());
        }
        if template.is_rare {
            for (token, id) in ids.iter_mut().enumerate() {
                *id |= ABSENT * u32::from(!self.is_rare(token));
            }
        }
        // New numbers come unpredictably, so they are only noted here, with no branch.
        let (mut name_of, mut firsts) = (vec![ABSENT; distinct + 1], vec![0; ids.len() + 1]);
        let (base, mut new) = (names.len(), 0);
        for (id, &place) in ids.iter_mut().zip(&self.places) {
            let name = &mut name_of[distinct.min(*id as usize)];
            let is_new = (*name == ABSENT) & (*id != ABSENT);
            *name = select_unpredictable(is_new, (base + new) as u32, *name);
            (*id, firsts[new]) = (*name, place);
            new += usize::from(is_new);
        }
        for place in &firsts[..new] {
            names.values.extend_from_slice(&template.number.to_le_bytes());
            for (index, (term, values)) in terms.iter().enumerate() {
                names.values.extend((index > 0).then_some(SEPARATOR));
                let value = values.ids[place.wrapping_add_signed(term.offset)];
                extend_short(
                    &mut names.values,
                    &values.distinct.values,
                    values.distinct.range(value as usize),
                );
            }
            names.end_row();
        }
    }

    /// The attributes of each token, but for those that `index` covers.
    pub fn observations(&self, index: Option<&Index>) -> Observations {
        let (count, resources) = (self.places.len(), &self.templates.resources);
        let mut out = Observations { offsets: self.tokens.offsets.clone(), ..Default::default() };
        let wanted =
            self.templates.templates.iter().filter(|template| {
                index.is_none_or(|index| !index.covers(self.templates, template))
            });
        let (dense, sparse): (Vec<_>, Vec<_>) = wanted.partition(|template| template.is_vector());
        let mut names = Vec::with_capacity(count * sparse.len());
        out.names.values.reserve(4 * count * sparse.len());
        out.names.offsets.reserve(count * sparse.len() / 2);
        sparse.iter().for_each(|template| self.apply(template, &mut out.names, &mut names));

        let vectors: Vec<_> =
            dense.iter().map(|template| self.vectors(template, &mut out.names)).collect();
        let (entries, mut own) = (&mut out.tokens, vec![(ABSENT, 1.0); sparse.len()]);
        entries.values.reserve(count * (sparse.len() + dense.len() * resources.vector_size));
        for token in 0..count {
            let mut len = 0;
            for template in 0..sparse.len() {
                own[len].0 = names[template * count + token];
                len += usize::from(own[len].0 != ABSENT);
            }
            entries.values.extend_from_slice(&own[..len]);
            for (first_name, vectors) in &vectors {
                entries.values.extend((*first_name..).zip(vectors[token].iter().copied()));
            }
            entries.end_row();
        }
        out
    }

    /// Names each dimension. Returns the first name's index, and each token's vector.
    fn vectors(&self, template: &Template, names: &mut Ragged<u8>) -> (u32, Vec<&[f32]>) {
        let (term, resources, first) = (&template.terms[0], &self.templates.resources, names.len());
        for dimension in 0..resources.vector_size {
            let number = template.number.to_le_bytes();
            names.push_row(number.into_iter().chain(dimension.to_string().into_bytes()));
        }
        let Column { cells, lower, .. } = self.column(term.column);
        let found =
            cells.iter().zip(lower.iter()).map(|(cell, lower)| resources.vector(cell, lower));
        let by_value: Vec<&[f32]> =
            std::iter::repeat_n(&[][..], 2 * self.reach).chain(found).collect();
        let values = self.values(term).expect("built for every term");
        (first as u32, self.ids_of(term, values).map(|id| by_value[id as usize]).collect())
    }
}

/// Adds the view's distinct values to `distinct`, and returns the index of each cell's.
fn distinct_views(view: View, column: &Column, distinct: &mut Ragged<u8>) -> Vec<u32> {
    // Whole words are distinct already, and long affixes so nearly that looking costs more than it saves.
    let is_whole = matches!(
        view,
        View::Word | View::Lower | View::Vector | View::Prefix(3..) | View::Suffix(3..)
    );
    let mut numbers =
        WordMap::with_capacity(if is_whole { 0 } else { column.cells.len() / 2 + 16 });
    let mut scratch = String::new();
    let number = |(cell, lower)| {
        let Some(value) = view.of(cell, lower, &mut scratch) else { return ABSENT };
        // With the text that follows it, a short value is read in one wide load.
        let around = column.lower.joined.substr_range(value);
        let (text, range) =
            around.map_or((value, 0..value.len()), |own| (&column.lower.joined, own.into()));
        let mut add = || {
            extend_short(&mut distinct.values, text.as_bytes(), range.clone());
            distinct.end_row();
            distinct.len() as u32 - 1
        };
        if is_whole { add() } else { *numbers.entry(text.as_bytes(), range.clone(), add) }
    };
    column.cells.iter().zip(column.lower.iter()).map(number).collect()
}

/// Replaces each of `ids` by a number for its pair with the next of `others`. Takes and returns
/// bounds on the numbers.
fn join(
    ids: &mut [u32],
    bound: usize,
    others: impl Iterator<Item = u32>,
    other_bound: usize,
) -> usize {
    let (is_small, mut pairs) = (bound * other_bound <= 32 * ids.len(), HashMap::default());
    pairs.reserve(if is_small { 0 } else { ids.len() });
    for (id, other) in ids.iter_mut().zip(others) {
        let next = pairs.len() as u32;
        *id = match (*id, other) {
            (ABSENT, _) | (_, ABSENT) => ABSENT,
            _ if is_small => *id * other_bound as u32 + other,
            (first, second) => {
                *pairs.entry(u64::from(first) << 32 | u64::from(second)).or_insert(next)
            }
        };
    }
    if is_small { bound * other_bound } else { pairs.len() }
}
