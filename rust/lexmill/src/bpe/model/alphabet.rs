//! Turns a piece into the symbols that merging starts from.

use serde::{Deserialize, Serialize};

use super::pairs::NO_ID;
use crate::bpe::byte_level;
use crate::runtime::{Lexicon, Result, ensure, invalid};

/// The settings of tokenizer.json's `model`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ModelOptions {
    pub dropout: Option<f32>,
    pub unk_token: Option<String>,
    pub continuing_subword_prefix: Option<String>,
    pub end_of_word_suffix: Option<String>,
    pub fuse_unk: bool,
    pub byte_fallback: bool,
    pub ignore_merges: bool,
}

/// How the vocabulary writes the text of a piece.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    Bytes,
    /// As it is, except that a space may be written as another character, such as `▁`. Pieces keep
    /// their spaces, which saves rewriting the text.
    Chars {
        space: char,
    },
}

impl Spelling {
    /// The characters that spell `piece`.
    pub fn units(self, piece: &str) -> impl Iterator<Item = char> {
        let (bytes, chars, space) = match self {
            Self::Bytes => (piece.as_bytes(), "", ' '),
            Self::Chars { space } => (&[][..], piece, space),
        };
        byte_level::spell(bytes)
            .chain(chars.chars().map(move |char| if char == ' ' { space } else { char }))
    }

    /// Appends the UTF-8 of the piece's spelling.
    #[inline]
    pub fn write(self, piece: &[u8], out: &mut Vec<u8>) {
        if self == Self::Bytes {
            return byte_level::write_spelling(piece, out);
        }
        out.extend(self.units(&String::from_utf8_lossy(piece)).collect::<String>().bytes());
    }

    /// How many bytes of a token's string this byte of a piece accounts for.
    #[inline]
    pub fn width(self, byte: u8) -> usize {
        match self {
            Self::Bytes => byte_level::char_of(byte).len_utf8(),
            Self::Chars { space } if byte == b' ' => space.len_utf8(),
            Self::Chars { .. } => 1,
        }
    }
}

/// The byte that a token such as `<0x0A>` stands for.
pub fn fallback_byte(token: &[u8]) -> Option<u8> {
    let [b'<', b'0', b'x', digits @ .., b'>'] = token else { return None };
    u8::from_str_radix(std::str::from_utf8(digits).ok().filter(|_| digits.len() == 2)?, 16).ok()
}

pub struct Alphabet {
    pub spelling: Spelling,
    pub suffix: String,
    /// The symbol of each byte that is one alone, else `NO_ID`.
    by_byte: [u32; 256],
    /// The same at the end of a piece, where it has the suffix.
    by_last_byte: [u32; 256],
    /// `<0x00>` to `<0xFF>`.
    fallback: [u32; 256],
    pub unknown: Option<u32>,
    fuse_unknown: bool,
    /// Whether no character can vanish for want of a symbol.
    pub keeps_all: bool,
}

impl Alphabet {
    pub fn new(tokens: &Lexicon, options: &ModelOptions, spelling: Spelling) -> Result<Self> {
        ensure!(
            options.dropout.is_none_or(|p| p == 0.0),
            "the model sets dropout; set it to null there, and pass dropout= when encoding"
        );
        ensure!(
            options.continuing_subword_prefix.as_deref().is_none_or(str::is_empty),
            "continuing_subword_prefix is not supported"
        );
        let find = |token: &str| tokens.find(token.as_bytes()).unwrap_or(NO_ID);
        let symbols = |suffix: &str| {
            let mut name = Vec::new();
            std::array::from_fn(|byte| {
                name.clear();
                spelling.write(&[byte as u8], &mut name);
                name.extend_from_slice(suffix.as_bytes());
                let is_whole = spelling == Spelling::Bytes || byte < 0x80;
                tokens.find(&name).filter(|_| is_whole).unwrap_or(NO_ID)
            })
        };
        let fallback = std::array::from_fn(|byte| {
            if options.byte_fallback { find(&format!("<0x{byte:02X}>")) } else { NO_ID }
        });
        let suffix = options.end_of_word_suffix.clone().unwrap_or_default();
        let by_byte = symbols("");
        let mut alphabet = Self {
            spelling,
            by_byte,
            by_last_byte: if suffix.is_empty() { by_byte } else { symbols(&suffix) },
            suffix,
            fallback,
            unknown: None,
            fuse_unknown: options.fuse_unk,
            keeps_all: false,
        };
        if let Some(token) = options
            .unk_token
            .as_ref()
            .filter(|_| !alphabet.suffix.is_empty() || !alphabet.is_complete())
        {
            let missing = || invalid!("the unknown token {token:?} is not in the vocabulary");
            alphabet.unknown = Some(tokens.find(token.as_bytes()).ok_or_else(missing)?);
        }
        alphabet.keeps_all =
            alphabet.unknown.is_some() || alphabet.suffix.is_empty() && alphabet.is_complete();
        Ok(alphabet)
    }

    /// Whether every character has symbols, leaving a word suffix aside.
    pub fn is_complete(&self) -> bool {
        let mut in_utf8 = (0..0xc0).chain(0xc2..0xf5);
        let falls_back =
            |byte: usize| self.spelling != Spelling::Bytes && self.fallback[byte] != NO_ID;
        in_utf8.all(|byte| self.by_byte[byte] != NO_ID || falls_back(byte))
    }

    pub fn is_fallback(&self, id: u32, token: &[u8]) -> bool {
        fallback_byte(token).is_some_and(|byte| self.fallback[usize::from(byte)] == id)
    }

    /// The symbol that the byte is by itself, else `NO_ID`.
    #[inline]
    pub fn of_byte(&self, byte: u8) -> u32 {
        self.by_byte[usize::from(byte)]
    }

    #[inline]
    pub fn has(&self, byte: u8) -> bool {
        self.of_byte(byte) != NO_ID
    }

    /// Appends the symbols of `piece`, which holds whole characters.
    #[inline(always)]
    pub fn push_symbols(&self, tokens: &Lexicon, piece: &[u8], symbols: &mut Vec<u32>) {
        let (start, mut any_missing) = (symbols.len(), false);
        symbols.extend(piece.iter().map(|&byte| {
            any_missing |= !self.has(byte);
            self.of_byte(byte)
        }));
        if let Some(&last) = piece.last().filter(|_| !self.suffix.is_empty()) {
            symbols[start + piece.len() - 1] = self.by_last_byte[usize::from(last)];
            any_missing |= self.by_last_byte[usize::from(last)] == NO_ID;
        }
        if any_missing {
            symbols.truncate(start);
            self.each_symbol(tokens, &String::from_utf8_lossy(piece), |id, _| symbols.push(id));
        }
    }

    /// Gives each symbol with its width, in bytes of the spelled piece.
    pub fn each_symbol(&self, tokens: &Lexicon, piece: &str, mut emit: impl FnMut(u32, usize)) {
        let mut unknown: Option<(u32, usize)> = None;
        let mut units = self.spelling.units(piece).peekable();
        while let Some(unit) = units.next() {
            let (mut buffer, suffixed) = ([0; 4], self.suffixed(unit, units.peek().is_none()));
            let name =
                suffixed.as_deref().unwrap_or_else(|| unit.encode_utf8(&mut buffer)).as_bytes();
            let fallback = name.iter().map(|&byte| self.fallback[usize::from(byte)]);
            if let Some(id) = tokens.find(name) {
                unknown
                    .take()
                    .into_iter()
                    .chain([(id, unit.len_utf8())])
                    .for_each(|(id, width)| emit(id, width));
            } else if fallback.clone().all(|id| id != NO_ID) {
                fallback.for_each(|id| emit(id, 1));
            } else if let Some(id) = self.unknown {
                unknown
                    .take_if(|_| !self.fuse_unknown)
                    .into_iter()
                    .for_each(|(id, width)| emit(id, width));
                unknown.get_or_insert((id, 0)).1 += unit.len_utf8();
            }
        }
        unknown.into_iter().for_each(|(id, width)| emit(id, width));
    }

    fn suffixed(&self, unit: char, is_last: bool) -> Option<String> {
        (is_last && !self.suffix.is_empty()).then(|| format!("{unit}{}", self.suffix))
    }
}
