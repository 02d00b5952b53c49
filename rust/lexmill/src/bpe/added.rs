//! Added tokens: strings that become one id, whatever the merges say.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use once_cell::race::OnceBox;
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
    automaton: OnceBox<AhoCorasick>,
}

impl Matcher {
    pub fn new(mut tokens: Vec<AddedToken>) -> Self {
        tokens.retain(|token| !token.content.is_empty());
        let mut first_bytes: Vec<u8> =
            tokens.iter().map(|token| token.content.as_bytes()[0]).collect();
        first_bytes.sort_unstable();
        first_bytes.dedup();
        Self { tokens, first_bytes, automaton: OnceBox::new() }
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

    fn automaton(&self) -> &AhoCorasick {
        self.automaton.get_or_init(|| {
            let contents = self.tokens.iter().map(|token| &token.content);
            let built =
                AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(contents);
            Box::new(built.expect("the tokens are within the size limit of a tokenizer file"))
        })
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
            for found in self.automaton().find_iter(text) {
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
