//! Added tokens: strings that become one id, whatever the merges say.

use std::collections::BTreeSet;
use std::iter::successors;
use std::ops::Range;

use aho_corasick::{AhoCorasick, Anchored, Input, Match, MatchKind, StartKind};
use once_cell::race::OnceBox;
use regex_automata::util::prefilter::Prefilter;
use regex_syntax::is_word_character;
use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct AddedToken {
    pub id: u32,
    pub content: String,
    /// Matches only between characters that are not part of a word.
    pub single_word: bool,
    /// Takes in the white space before it.
    pub lstrip: bool,
    /// Takes in the white space after it.
    pub rstrip: bool,
    /// Is looked for after normalization, not before.
    pub normalized: bool,
    pub special: bool,
}

impl AddedToken {
    pub fn special(content: &str) -> Self {
        Self { content: content.to_owned(), special: true, ..Self::default() }
    }
}

/// Which special tokens are recognised when a text spells them.
#[derive(Clone, Copy, Debug, Default)]
pub enum Specials<'a> {
    /// All of them, unless the tokenizer came from tiktoken, whose default is none.
    #[default]
    AsLoaded,
    All,
    /// In rising order.
    Only(&'a [u32]),
}

/// Finds added tokens whose `content` is the form to look for.
pub(super) struct Matcher {
    pub tokens: Vec<AddedToken>,
    first_bytes: Vec<u8>,
    /// Built on first need: thousands of tokens take milliseconds, and most texts hold none.
    search: OnceBox<Search>,
}

struct Search {
    automaton: AhoCorasick,
    /// A vector search for the tokens' first bytes. If there is one, the automaton starts only there.
    starts: Option<Prefilter>,
}

impl Search {
    fn new(tokens: &[AddedToken]) -> Self {
        /// Each false start may read as far as the longest token.
        const MAX_RESTARTED_BYTES: usize = 128;
        let contents = || tokens.iter().map(|token| token.content.as_bytes());
        let starts: BTreeSet<_> =
            contents().map(|content| &content[..content.len().min(2)]).collect();
        let starts =
            Prefilter::new(regex_automata::MatchKind::LeftmostFirst, &Vec::from_iter(starts))
                .filter(|_| contents().all(|content| content.len() <= MAX_RESTARTED_BYTES));
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .start_kind(if starts.is_some() { StartKind::Anchored } else { StartKind::Unanchored })
            .prefilter(starts.is_none())
            .build(contents());
        Self {
            automaton: automaton.expect("the tokens are within the size limit of a tokenizer file"),
            starts,
        }
    }

    /// The first match from byte `at` on, and the longest of those.
    #[inline]
    fn find(&self, text: &str, mut at: usize) -> Option<Match> {
        let from = |at: usize| Input::new(text).range(at..);
        let Some(starts) = &self.starts else { return self.automaton.find(from(at)) };
        loop {
            at = starts.find(text.as_bytes(), (at..text.len()).into())?.start;
            if let Some(found) = self.automaton.find(from(at).anchored(Anchored::Yes)) {
                return Some(found);
            }
            at += 1;
        }
    }
}

impl Matcher {
    pub fn new(mut tokens: Vec<AddedToken>) -> Self {
        tokens.retain(|token| !token.content.is_empty());
        let mut first_bytes: Vec<u8> =
            tokens.iter().map(|token| token.content.as_bytes()[0]).collect();
        first_bytes.sort_unstable();
        first_bytes.dedup();
        Self { tokens, first_bytes, search: OnceBox::new() }
    }

    #[inline]
    fn may_match(&self, text: &[u8]) -> bool {
        match self.first_bytes[..] {
            [] => false,
            [a] => memchr::memchr(a, text).is_some(),
            [a, b] => memchr::memchr2(a, b, text).is_some(),
            [a, b, c] => memchr::memchr3(a, b, c, text).is_some(),
            _ => true,
        }
    }

    /// Divides `padded[range]` into added tokens, with their ids, and the text between them.
    #[inline]
    pub fn split(
        &self,
        padded: &str,
        range: Range<usize>,
        specials: Specials,
        mut emit: impl FnMut(Range<usize>, Option<u32>) -> Result<()>,
    ) -> Result<()> {
        let (base, text) = (range.start, &padded[range]);
        let mut emit =
            |start, end, id| if start < end { emit(base + start..base + end, id) } else { Ok(()) };
        let mut done = 0;
        if self.may_match(text.as_bytes()) {
            let search = self.search.get_or_init(|| Box::new(Search::new(&self.tokens)));
            for found in successors(search.find(text, 0), |last| search.find(text, last.end())) {
                let token = &self.tokens[found.pattern()];
                let (before, after) = (&text[..found.start()], &text[found.end()..]);
                let barred = token.special
                    && matches!(specials, Specials::Only(ids) if ids.binary_search(&token.id).is_err());
                let in_word =
                    || before.ends_with(is_word_character) || after.starts_with(is_word_character);
                if barred || token.single_word && in_word() {
                    continue;
                }
                let start = if token.lstrip {
                    done + before.get(done..).map_or(0, |gap| gap.trim_end().len())
                } else {
                    before.len()
                };
                emit(done, start, None)?;
                done = match token.rstrip {
                    // Inside white space that the last token took, the end is known already.
                    true if found.end() <= done => done,
                    true => text.len() - after.trim_start().len(),
                    false => found.end(),
                };
                emit(start, done, Some(token.id))?;
            }
        }
        emit(done, text.len(), None)
    }
}
