//! Normalizers. Each rewrites a range of one segment into another.

use std::ops::Range;

use serde::Deserialize;
use unicode_normalization_alignments::{self as unicode, IsNormalized, UnicodeNormalization};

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
}

pub enum Normalizer {
    Unicode { composed: bool, compatible: bool },
    Lowercase,
    StripAccents,
    Strip { left: bool, right: bool },
    Prepend(String),
    Replace(Pattern, String),
}

impl Normalizer {
    /// `spec` must have been flattened.
    pub fn new(spec: &NormalizerSpec) -> Result<Self> {
        use NormalizerSpec as Spec;
        Ok(match spec {
            Spec::Nfc | Spec::Nfd | Spec::Nfkc | Spec::Nfkd => Self::Unicode {
                composed: matches!(spec, Spec::Nfc | Spec::Nfkc),
                compatible: matches!(spec, Spec::Nfkc | Spec::Nfkd),
            },
            Spec::Lowercase => Self::Lowercase,
            Spec::StripAccents => Self::StripAccents,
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
        let chars = || text.char_indices().map(|(at, char)| (range.start + at, char));
        match self {
            &Self::Unicode { composed, compatible } => {
                unicode_form(source, range, composed, compatible, out)
            }
            Self::Lowercase => chars().for_each(|(at, char)| {
                let lower = char.to_lowercase();
                if char.is_ascii() || lower.clone().eq([char]) || is_known_to_reference(char) {
                    lower.for_each(|lower| out.push_char(lower, source, at));
                } else {
                    out.push_char(char, source, at);
                }
            }),
            Self::StripAccents => chars()
                .filter(|&(_, char)| !unicode::char::is_combining_mark(char))
                .for_each(|(at, char)| out.push_char(char, source, at)),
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

/// ASCII never combines with what precedes it, so only the runs of other characters are looked
/// at, each with the character before it.
fn unicode_form(
    source: &Segment,
    range: Range<usize>,
    composed: bool,
    compatible: bool,
    out: &mut Segment,
) {
    let text = &source.padded()[..range.end];
    let find = |from: usize, ascii: bool| {
        text.as_bytes()[from..].iter().position(|byte| byte.is_ascii() == ascii).map(|at| from + at)
    };
    let (mut copied, mut end) = (range.start, range.start);
    while let Some(first) = find(end, false) {
        let start = first.saturating_sub(1).max(end);
        end = find(first, true).unwrap_or(text.len());
        let run = &text[start..end];
        let verdict = match (composed, compatible) {
            (true, false) => unicode::is_nfc_quick(run.chars()),
            (true, true) => unicode::is_nfkc_quick(run.chars()),
            (false, false) => unicode::is_nfd_quick(run.chars()),
            (false, true) => unicode::is_nfkd_quick(run.chars()),
        };
        if verdict == IsNormalized::Yes {
            continue;
        }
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
