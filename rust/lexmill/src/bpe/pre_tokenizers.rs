//! The pre-tokenizers of tokenizer.json, and the splitters that do their work.

use memchr::memmem::Finder;
use serde::Deserialize;

use super::regex::PatternSpec;
use super::split::family::{self, CLIP_PATTERNS, CLIP_TOKEN_END, DEEPSEEK_PATTERNS};
use super::split::{Behavior, Splitter};
use crate::Result;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum PrependScheme {
    #[default]
    Always,
    First,
    Never,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct MetaspaceSpec {
    pub replacement: char,
    add_prefix_space: Option<bool>,
    #[serde(default)]
    prepend_scheme: PrependScheme,
    pub split: Option<bool>,
}

impl MetaspaceSpec {
    pub fn scheme(&self) -> PrependScheme {
        if self.add_prefix_space == Some(false) {
            PrependScheme::Never
        } else {
            self.prepend_scheme
        }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(tag = "type")]
pub enum PreTokenizerSpec {
    Sequence { pretokenizers: Vec<PreTokenizerSpec> },
    ByteLevel { add_prefix_space: bool, use_regex: Option<bool> },
    Metaspace(MetaspaceSpec),
    Split { pattern: PatternSpec, behavior: Behavior, invert: bool },
    Digits { individual_digits: bool },
    Whitespace,
    WhitespaceSplit,
}

impl PreTokenizerSpec {
    pub fn flatten(self) -> Vec<Self> {
        match self {
            Self::Sequence { pretokenizers } => {
                pretokenizers.into_iter().flat_map(Self::flatten).collect()
            }
            single => vec![single],
        }
    }

    fn splitter(&self) -> Result<Option<Splitter>> {
        let keep_matches =
            |regex: &str| Splitter::new(&PatternSpec::Regex(regex.into()), Behavior::Removed, true);
        Ok(Some(match self {
            Self::ByteLevel { use_regex: Some(false), .. } => return Ok(None),
            Self::ByteLevel { .. } => Splitter::Known(family::GPT2),
            Self::Metaspace(MetaspaceSpec { split: Some(false), .. }) => return Ok(None),
            Self::Metaspace(MetaspaceSpec { replacement, .. }) => Splitter::new(
                &PatternSpec::String(replacement.to_string()),
                Behavior::MergedWithNext,
                false,
            )?,
            Self::Split { pattern, behavior, invert } => {
                Splitter::new(pattern, *behavior, *invert)?
            }
            Self::Digits { individual_digits: true } => Splitter::Digits(Behavior::Isolated),
            Self::Digits { individual_digits: false } => Splitter::Digits(Behavior::Contiguous),
            // This one pattern is not Oniguruma's in the reference, so joiners are part of words.
            Self::Whitespace => keep_matches(r"[\w\p{Join_Control}]+|[^\w\p{Join_Control}\s]+")?,
            Self::WhitespaceSplit => keep_matches(r"\S+")?,
            Self::Sequence { .. } => unreachable!("flattened"),
        }))
    }

    fn is_split(&self, regex: &str, wanted: (Behavior, bool)) -> bool {
        matches!(self, Self::Split { pattern: PatternSpec::Regex(own), behavior, invert } if own == regex && (*behavior, *invert) == wanted)
    }
}

/// The splitters of flattened steps. Some sequences have a vector scanner that does them at once.
pub fn splitters(steps: &[PreTokenizerSpec]) -> Result<Vec<Splitter>> {
    use PreTokenizerSpec::{ByteLevel, Digits, WhitespaceSplit};
    let in_turn =
        || -> Result<_> { steps.iter().filter_map(|step| step.splitter().transpose()).collect() };
    let is_clip = |step: &PreTokenizerSpec| {
        CLIP_PATTERNS.iter().any(|own| step.is_split(own, (Behavior::Removed, true)))
    };
    let is_deepseek = |steps: &[PreTokenizerSpec]| {
        let isolates = |(step, regex): (&PreTokenizerSpec, _)| {
            step.is_split(regex, (Behavior::Isolated, false))
        };
        steps.len() == DEEPSEEK_PATTERNS.len() && steps.iter().zip(DEEPSEEK_PATTERNS).all(isolates)
    };
    Ok(vec![match steps {
        [WhitespaceSplit] | [WhitespaceSplit, ByteLevel { use_regex: Some(false), .. }] => {
            Splitter::Known(family::WORDS)
        }
        [Digits { individual_digits: true }, ByteLevel { use_regex: None | Some(true), .. }] => {
            Splitter::Known(family::GPT2_AFTER_DIGITS)
        }
        [splits @ .., ByteLevel { use_regex: Some(false), .. }] if is_deepseek(splits) => {
            Splitter::Known(family::DEEPSEEK)
        }
        // GPT-2's pattern leaves CLIP's pieces whole.
        [split, ByteLevel { .. }] if is_clip(split) => {
            Splitter::KnownUnless(family::CLIP, Box::new(Finder::new(CLIP_TOKEN_END)), in_turn()?)
        }
        _ => return in_turn(),
    }])
}
