//! Normalizers. Each rewrites a range of one segment into another.

use std::iter::{Once, once};
use std::ops::Range;

use serde::Deserialize;
use unicode_normalization_alignments::{self as unicode, IsNormalized, UnicodeNormalization};

use super::inert::Inert;
use super::regex::{Pattern, PatternSpec};
use super::segment::Segment;
use super::split::classes::is_known_to_reference;
use crate::Result;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(tag = "type")]
pub enum NormalizerSpec {
    Sequence {
        normalizers: Vec<NormalizerSpec>,
    },
    #[serde(rename = "NFC")]
    Nfc,
    #[serde(rename = "NFD")]
    Nfd,
    #[serde(rename = "NFKC")]
    Nfkc,
    #[serde(rename = "NFKD")]
    Nfkd,
    Lowercase,
    StripAccents,
    Strip {
        strip_left: bool,
        strip_right: bool,
    },
    Prepend {
        prepend: String,
    },
    Replace {
        pattern: PatternSpec,
        content: String,
    },
}

impl NormalizerSpec {
    pub fn flatten(self) -> Vec<Self> {
        match self {
            Self::Sequence { normalizers } => {
                normalizers.into_iter().flat_map(Self::flatten).collect()
            }
            single => vec![single],
        }
    }

    /// The one character that this step writes for each space, if that is what it does.
    pub fn space_mark(&self) -> Option<char> {
        let Self::Replace { pattern: PatternSpec::String(text), content } = self else {
            return None;
        };
        content.parse().ok().filter(|&mark| text == " " && mark != ' ')
    }

    pub fn collapses_white_space(&self) -> bool {
        matches!(self, Self::Replace { pattern: PatternSpec::Regex(regex), content } if regex == r"\s+" && content == " ")
    }
}

pub enum Normalizer {
    Unicode { composed: bool, compatible: bool, inert: Inert },
    Lowercase(Inert),
    StripAccents(Inert),
    Strip { left: bool, right: bool },
    Prepend(String),
    Replace(Pattern, String),
}

impl Normalizer {
    /// `spec` must have been flattened.
    pub fn new(spec: &NormalizerSpec) -> Result<Self> {
        use NormalizerSpec as Spec;
        let form = |composed, compatible, test| Self::Unicode {
            composed,
            compatible,
            inert: Inert::new(test),
        };
        Ok(match spec {
            Spec::Nfc => form(true, false, |char| is_boundary(char, unicode::is_nfc_quick)),
            Spec::Nfkc => form(true, true, |char| is_boundary(char, unicode::is_nfkc_quick)),
            Spec::Nfd => form(false, false, |char| is_boundary(char, unicode::is_nfd_quick)),
            Spec::Nfkd => form(false, true, |char| is_boundary(char, unicode::is_nfkd_quick)),
            Spec::Lowercase => Self::Lowercase(Inert::new(|char| {
                char.to_lowercase().eq([char]) || !is_known_to_reference(char)
            })),
            Spec::StripAccents => {
                Self::StripAccents(Inert::new(|char| !unicode::char::is_combining_mark(char)))
            }
            &Spec::Strip { strip_left, strip_right } => {
                Self::Strip { left: strip_left, right: strip_right }
            }
            Spec::Prepend { prepend } => Self::Prepend(prepend.clone()),
            Spec::Replace { pattern, content } => {
                Self::Replace(Pattern::new(pattern)?, content.clone())
            }
            Spec::Sequence { .. } => unreachable!("flattened"),
        })
    }

    /// `is_start` is false for the later parts of a long text that was cut.
    pub fn apply(
        &self,
        source: &Segment,
        range: Range<usize>,
        is_start: bool,
        out: &mut Segment,
    ) -> Result<()> {
        let text = &source.padded()[range.clone()];
        match self {
            &Self::Unicode { composed, compatible, ref inert } => {
                unicode_form(source, range, (composed, compatible), inert, out)
            }
            Self::Lowercase(inert) => {
                rewrite(source, range, inert, out, char::to_lowercase);
                out.make_ascii_lowercase();
            }
            Self::StripAccents(inert) => rewrite(source, range, inert, out, |_| []),
            &Self::Strip { left, right } => {
                let kept = if right { text.trim_end() } else { text };
                let end = range.start + kept.len();
                out.copy(source, end - if left { kept.trim_start() } else { kept }.len()..end);
            }
            Self::Prepend(prefix) => {
                if is_start && !text.is_empty() {
                    out.push(prefix, source, range.start);
                }
                out.copy(source, range);
            }
            Self::Replace(..) if text.is_empty() => {}
            Self::Replace(pattern, content) => {
                let mut copied = range.start;
                pattern.find_all(text, |found| {
                    out.copy(source, copied..range.start + found.start);
                    copied = range.start + found.end;
                    out.push(content, source, range.start + found.end.saturating_sub(1));
                    Ok(())
                })?;
                out.copy(source, copied..range.end);
            }
        }
        Ok(())
    }
}

/// Replaces each character that is not inert.
fn rewrite<Chars: IntoIterator<Item = char>>(
    source: &Segment,
    Range { start: mut copied, end }: Range<usize>,
    inert: &Inert,
    out: &mut Segment,
    replace: impl Fn(char) -> Chars,
) {
    while let Some((at, char)) = inert.find_active(&source.padded()[..end], copied) {
        out.copy(source, copied..at);
        replace(char).into_iter().for_each(|new| out.push_char(new, source, at));
        copied = at + char.len_utf8();
    }
    out.copy(source, copied..end);
}

/// Whether a character stays as it is, and never combines with what precedes it.
fn is_boundary(char: char, quick_check: fn(Once<char>) -> IsNormalized) -> bool {
    unicode::char::canonical_combining_class(char) == 0
        && quick_check(once(char)) == IsNormalized::Yes
}

/// Only the runs of characters that are not inert are looked at, each with the one before it.
fn unicode_form(
    source: &Segment,
    range: Range<usize>,
    (composed, compatible): (bool, bool),
    inert: &Inert,
    out: &mut Segment,
) {
    let (text, mut copied) = (&source.padded()[..range.end], range.start);
    while let Some((first, _)) = inert.find_active(text, copied) {
        let start = text.floor_char_boundary(first.saturating_sub(1)).max(copied);
        let end = text[first..].find(|char| inert.has(char)).map_or(text.len(), |len| first + len);
        let run = &text[start..end];
        out.copy(source, copied..start);
        copied = end;
        let (mut originals, mut last) = (run.char_indices().map(|(at, _)| start + at), start);
        // `change` is 1 for an inserted character, and -n for one that absorbs n more.
        let push = |(char, change): (char, isize)| {
            if change > 0 {
                return out.push_char(char, source, last);
            }
            last = originals.next().unwrap_or(last);
            out.push_char(char, source, last);
            last = originals.by_ref().take(change.unsigned_abs()).last().unwrap_or(last);
        };
        match (composed, compatible) {
            (true, false) => run.nfc().for_each(push),
            (true, true) => run.nfkc().for_each(push),
            (false, false) => run.nfd().for_each(push),
            (false, true) => run.nfkd().for_each(push),
        }
    }
    out.copy(source, copied..range.end);
}
