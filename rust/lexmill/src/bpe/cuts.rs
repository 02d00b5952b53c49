//! Places where a text can be cut, and its parts encoded alone, with the same result.
//!
//! They let a long text be streamed, shared among threads, and left unread past a length limit.
//! A cut lies between a letter or digit and one of a few following characters. For a pipeline
//! about which nothing is known, there are none.

use std::ops::Range;

use super::formats::Spec;
use super::model::Joins;
use super::model::alphabet::Spelling;
use super::normalize::NormalizerSpec;
use super::pipeline::Pipeline;
use super::pre_tokenizers::PreTokenizerSpec;
use super::regex::PatternSpec;
use super::split::classes::{Classes, LETTER};
use super::split::family::{CLIP_PATTERNS, DEEPSEEK_PATTERNS, Family};
use crate::Result;

/// Each ends a word or number in every known pattern, and stays of its kind under normalizers.
const FOLLOWERS: [char; 7] = [' ', '\n', ',', '.', '。', '、', '，'];
/// Whether some follower starts with this byte.
const FIRST_BYTES: [bool; 256] = {
    let (mut table, mut index) = ([false; _], 0);
    while index < FOLLOWERS.len() {
        table[FOLLOWERS[index].encode_utf8(&mut [0; 4]).as_bytes()[0] as usize] = true;
        index += 1;
    }
    table
};

#[derive(Default)]
pub struct Cuts {
    followers: Vec<char>,
    /// Normalizers may turn other letters into something that ends in a mark.
    stable_letters_only: bool,
    /// In lower case if ASCII. An added token could span a cut after one of these, or end there and
    /// affect what follows.
    barred: Vec<char>,
    /// With no splitter, the merges themselves must not cross.
    joins: Option<Joins>,
    /// What the merges see in place of a space.
    space: Option<char>,
}

impl Cuts {
    /// `joins` is `None` if a piece must be looked up whole.
    pub fn new(spec: &Spec, pipeline: &Pipeline, joins: Option<&Joins>) -> Result<Self> {
        let (normalizers, steps) = (spec.normalizers()?, spec.pre_tokenizers()?);
        let mut cuts = Self { followers: FOLLOWERS.into(), ..Self::default() };
        let keeps_text = |step: &NormalizerSpec| {
            matches!(step, NormalizerSpec::Prepend { .. })
                || step.space_mark().is_some() && !pipeline.has_splitter()
        };
        cuts.space = normalizers.iter().find_map(NormalizerSpec::space_mark);
        cuts.stable_letters_only = !normalizers.iter().all(keeps_text);
        if !pipeline.has_splitter() {
            cuts.joins = joins
                .filter(|_| !cuts.stable_letters_only && pipeline.spelling != Spelling::Bytes)
                .cloned();
            cuts.followers.retain(|_| cuts.joins.is_some());
        } else if steps == [PreTokenizerSpec::WhitespaceSplit] && normalizers.is_empty() {
            cuts.followers.retain(|char| char.is_whitespace());
        } else if !(normalizers.iter().all(is_local) && ends_words(&steps)) {
            cuts.followers.clear();
        }
        let space = cuts.space;
        for token in pipeline.raw_tokens.tokens.iter().chain(&pipeline.normalized_tokens.tokens) {
            let content = &token.content;
            if token.single_word && !content.starts_with(char::is_alphanumeric) {
                cuts.followers.clear();
            }
            let may_follow = |char: char| {
                FOLLOWERS.contains(&char) || char.is_whitespace() || char == space.unwrap_or('▁')
            };
            let inner =
                content.chars().zip(content.chars().skip(1)).filter(|two| may_follow(two.1));
            let last =
                content.chars().next_back().filter(|_| token.rstrip || pipeline.marks_starts());
            cuts.barred
                .extend(inner.map(|two| two.0).chain(last).map(|char| char.to_ascii_lowercase()));
        }
        cuts.barred.sort_unstable();
        cuts.barred.dedup();
        Ok(cuts)
    }

    fn is_cut(&self, text: &str, at: usize) -> bool {
        let Some(before) = text[..at].chars().next_back() else { return false };
        let is_letter = || match self.stable_letters_only {
            true => matches!(before, '\u{4e00}'..='\u{9fff}'),
            false => Classes::get().of(before.into()) & LETTER != 0,
        };
        let can_join = |joins: &Joins| match self.space.filter(|_| text[at..].starts_with(' ')) {
            Some(mark) => {
                joins.test()(String::from_iter([before, mark]).as_bytes(), before.len_utf8())
            }
            None => joins.test()(text.as_bytes(), at),
        };
        text[at..].starts_with(&self.followers[..])
            && (before.is_ascii_alphanumeric() || is_letter())
            && self.barred.binary_search(&before.to_ascii_lowercase()).is_err()
            && !self.joins.as_ref().is_some_and(can_join)
    }

    /// The cuts that lie in `range`.
    fn within(&self, text: &str, range: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        let range = if self.followers.is_empty() { 0..0 } else { range };
        let may_be_cut = move |&at: &usize| {
            let [before, first] = [at - 1, at].map(|at| text.as_bytes()[at]);
            FIRST_BYTES[usize::from(first)] & (before >= b'0')
        };
        (range.start.max(1)..range.end).filter(may_be_cut).filter(|&at| self.is_cut(text, at))
    }

    /// The first cut at or after byte `from`.
    pub fn first_from(&self, text: &str, from: usize) -> Option<usize> {
        self.within(text, from..text.len()).next()
    }

    /// The last cut before byte `until`.
    pub fn last_before(&self, text: &str, until: usize) -> Option<usize> {
        self.within(text, 0..until.min(text.len())).next_back()
    }
}

/// Whether a normalizer treats the two sides of a cut independently.
fn is_local(normalizer: &NormalizerSpec) -> bool {
    match normalizer {
        NormalizerSpec::Strip { .. } => false,
        NormalizerSpec::Replace { .. } => normalizer.collapses_white_space(),
        _ => true,
    }
}

/// Whether some step ends a piece at every cut, and those before it look only at their matches.
fn ends_words(steps: &[PreTokenizerSpec]) -> bool {
    use super::split::Behavior::{Isolated, Removed};
    for step in steps {
        match step {
            PreTokenizerSpec::Digits { .. } => {}
            PreTokenizerSpec::ByteLevel { use_regex, .. } => return *use_regex != Some(false),
            PreTokenizerSpec::Whitespace => return true,
            PreTokenizerSpec::Split { pattern: PatternSpec::Regex(regex), behavior, invert }
                if matches!((behavior, invert), (Isolated, _) | (Removed, true)) =>
            {
                // The matches of DeepSeek's first two never hold a follower.
                let ([local @ .., last], regex) = (DEEPSEEK_PATTERNS, &**regex);
                if !local.contains(&regex) {
                    return Family::of(regex).is_some()
                        || regex == last
                        || CLIP_PATTERNS.contains(&regex);
                }
            }
            _ => return false,
        }
    }
    false
}
