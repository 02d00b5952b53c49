//! The split patterns that have a vector scanner.

use super::classes::{DIGIT, HAN, NUMBER};
use crate::runtime::{Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Gpt2,
    Cl100k,
    O200k,
    /// Its three patterns, one after the other.
    DeepSeek,
    /// Runs of white space are pieces, for the caller to drop.
    Clip,
    /// Runs of white space, for the caller to drop, and runs of anything else.
    Words,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Family {
    pub style: Style,
    pub contractions: bool,
    /// The longest number, 1 or 3 digits. GPT-2 has no limit, unless `Digits` comes before it.
    pub max_digits: usize,
    /// Whether white space at the end of a text is one piece even if it holds a line end.
    pub whole_final_space: bool,
}

pub struct KnownPattern {
    pub name: &'static str,
    pub family: Family,
    /// The first means the same in every regex dialect. The others are tiktoken's spellings.
    pub spellings: &'static [&'static str],
}

const fn family(style: Style, contractions: bool, max_digits: usize) -> Family {
    Family { style, contractions, max_digits, whole_final_space: false }
}

pub const GPT2: Family = family(Style::Gpt2, true, usize::MAX);
pub const GPT2_AFTER_DIGITS: Family = family(Style::Gpt2, true, 1);
pub const DEEPSEEK: Family = family(Style::DeepSeek, false, 3);
pub const CLIP: Family = family(Style::Clip, true, 1);
pub const WORDS: Family = family(Style::Words, false, usize::MAX);

pub const DEEPSEEK_PATTERNS: [&str; 3] = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
];
/// They agree on a text that lacks [`CLIP_TOKEN_END`].
pub const CLIP_PATTERNS: [&str; 2] = [
    r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
];
pub const CLIP_TOKEN_END: &str = "oftext|>";

pub const KNOWN: &[KnownPattern] = &[
    KnownPattern {
        name: "gpt2",
        family: GPT2,
        spellings: &[
            r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
            r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
            r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s",
        ],
    },
    KnownPattern {
        name: "cl100k",
        family: family(Style::Cl100k, true, 3),
        spellings: &[
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
            r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+",
        ],
    },
    KnownPattern {
        name: "cl100k_base",
        family: Family { whole_final_space: true, ..family(Style::Cl100k, true, 3) },
        spellings: &[
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+\z|\s*[\r\n]+|\s+(?!\S)|\s+",
            r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
        ],
    },
    KnownPattern {
        name: "qwen",
        family: family(Style::Cl100k, true, 1),
        spellings: &[
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
        ],
    },
    KnownPattern {
        name: "o200k",
        family: family(Style::O200k, true, 3),
        spellings: &[
            r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
        ],
    },
    KnownPattern {
        name: "tekken",
        family: family(Style::O200k, false, 1),
        spellings: &[
            r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
        ],
    },
];

/// The regex to store for a pattern's name, for one of tiktoken's spellings, or for any other.
pub fn portable_spelling(pattern: &str) -> Result<&str> {
    let name = match pattern {
        "r50k_base" | "p50k_base" | "p50k_edit" => "gpt2",
        "o200k_base" | "o200k_harmony" => "o200k",
        other => other,
    };
    let known = KNOWN.iter().find(|known| known.name == name || known.spellings.contains(&pattern));
    // As a regex, a bare word would match next to nothing.
    let is_bare = pattern.chars().all(|char| char.is_ascii_alphanumeric() || "_-".contains(char));
    ensure!(
        known.is_some() || !is_bare,
        "no pattern is named {pattern:?}; give a regex, or one of {}",
        KNOWN.iter().map(|known| known.name).collect::<Vec<_>>().join(", ")
    );
    Ok(known.map_or(pattern, |known| known.spellings[0]))
}

impl Family {
    pub fn of(regex: &str) -> Option<Self> {
        // Oniguruma gives `$` and `{1,3}+` another meaning than tiktoken does.
        let known =
            KNOWN.iter().find(|known| known.spellings.contains(&regex) && !regex.contains('$'));
        known.map(|known| known.family)
    }

    pub fn keeps_white_space(&self) -> bool {
        !matches!(self.style, Style::Clip | Style::Words)
    }

    /// The classes that an earlier step has set apart, so that the text ends before them.
    #[inline(always)]
    pub fn walls(&self) -> u8 {
        match self.style {
            Style::Gpt2 if self.max_digits == 1 => DIGIT,
            Style::DeepSeek => NUMBER | HAN,
            _ => 0,
        }
    }

    /// The length of the `'s`, `'ll` or the like that `text` starts with.
    #[inline]
    pub fn contraction(&self, text: &[u8]) -> Option<usize> {
        let ignores_case = matches!(self.style, Style::Cl100k | Style::O200k);
        let letter = |at: usize| {
            text.get(at)
                .map_or(0, |byte| if ignores_case { byte.to_ascii_lowercase() } else { *byte })
        };
        match (text.first().filter(|_| self.contractions)?, letter(1), letter(2)) {
            (b'\'', b's' | b't' | b'm' | b'd', _) => Some(2),
            (b'\'', b'r' | b'v', b'e') | (b'\'', b'l', b'l') => Some(3),
            // The long s, ſ, folds to s.
            (b'\'', 0xc5, 0xbf) if ignores_case => Some(3),
            _ => None,
        }
    }
}
