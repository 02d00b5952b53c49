//! Finds the characters that each token came from, as the reference does.
//!
//! Each token takes up as much of the spelled piece as its own string is long.

use std::ops::Range;

use super::Tokenizer;
use super::segment::{Segment, Span};

pub struct SpanFinder<'a> {
    tokenizer: &'a Tokenizer,
    spans: &'a mut Vec<Span>,
    /// The index in `spans` of the text's first token.
    first: usize,
}

impl<'a> SpanFinder<'a> {
    pub fn new(tokenizer: &'a Tokenizer, spans: &'a mut Vec<Span>) -> Self {
        Self { tokenizer, first: spans.len(), spans }
    }

    pub fn added(&mut self, segment: &Segment, range: Range<usize>) {
        self.spans.push(segment.span(range.clone()));
        self.trim_last(&segment.padded()[range]);
    }

    #[inline]
    pub fn piece(&mut self, segment: &Segment, piece: Range<usize>, ids: &[u32]) {
        let model = &self.tokenizer.model;
        let (tokens, alphabet) = (&model.tables.tokens, &model.alphabet);
        let trims = !self.tokenizer.template.trims.is_empty();
        if ids.len() == 1 && alphabet.keeps_all && !trims {
            return self.spans.push(segment.span(piece));
        }
        let widths = (model.merges_unknown || alphabet.unknown.is_some_and(|id| ids.contains(&id)))
            .then(|| self.widths_by_symbols(&segment.padded()[piece.clone()], ids));
        // The byte `at` accounts for the spelled piece up to `covered`.
        let bytes = segment.padded().as_bytes();
        let (mut at, mut covered) = (piece.start, alphabet.spelling.width(bytes[piece.start]));
        let mut byte_at = |spelled: usize| {
            while covered <= spelled && at + 1 < piece.end {
                at += 1;
                covered += alphabet.spelling.width(bytes[at]);
            }
            at
        };
        let mut spelled = 0;
        for (index, &id) in ids.iter().enumerate() {
            let (token, start) = (tokens.get(id), byte_at(spelled));
            let is_spelt_out = alphabet.has(b'<') && bytes[start..piece.end].starts_with(token);
            let width = match &widths {
                Some(widths) => widths[index].max(1),
                // Merges can build "<0x41>" from text that spells it.
                None if alphabet.is_fallback(id, token) && !is_spelt_out => 1,
                None => token.len().max(1),
            };
            spelled += width;
            self.spans.push(segment.span(start..byte_at(spelled - 1) + 1));
            if trims {
                self.trim_last(&tokens.text(id));
            }
        }
    }

    /// Each token's width as the sum of its symbols': the unknown one is not as long as its string.
    #[cold]
    fn widths_by_symbols(&self, piece: &str, ids: &[u32]) -> Vec<usize> {
        let model = &self.tokenizer.model;
        let len = |id: u32| model.tables.tokens.get(id).len();
        let (mut widths, mut index, mut filled) = (vec![0; ids.len()], 0, 0);
        model.alphabet.each_symbol(&model.tables.tokens, piece, |symbol, width| {
            if index + 1 < ids.len() && filled >= len(ids[index]) {
                (index, filled) = (index + 1, 0);
            }
            widths[index] += width;
            filled += len(symbol);
        });
        widths
    }

    /// Leaves the token's leading and trailing spaces out of its span, if the file asks for that.
    fn trim_last(&mut self, token: &str) {
        let is_space = |char: &char| *char == 'Ġ' || char.is_whitespace();
        let is_first = self.spans.len() == self.first + 1;
        let Some([start, end]) = self.spans.last_mut() else { return };
        for &spares_prefix in &self.tokenizer.template.trims {
            let leading = token.chars().take_while(is_space).count() as i32;
            let trailing = token.chars().rev().take_while(is_space).count() as i32;
            if !(spares_prefix && leading == 1 && (is_first || *start == 0)) {
                *start = (*start + leading).min(*end);
            }
            if *end >= trailing {
                *end = (*end - trailing).max(*start);
            }
        }
    }
}
