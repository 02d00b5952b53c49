//! The character classes of the split patterns, at the reference's Unicode version.

use once_cell::race::OnceBox;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::family::DEEPSEEK_PATTERNS;

pub const LETTER: u8 = 1;
pub const NUMBER: u8 = 2;
pub const SPACE: u8 = 4;
/// May stand in the upper-case part of an o200k word. Marks and caseless letters may do both.
pub const UPPER: u8 = 8;
/// May stand in the lower-case part of an o200k word.
pub const LOWER: u8 = 16;
/// Punctuation too.
pub const SYMBOL: u8 = 32;
/// In the ranges of Han and kana that DeepSeek sets apart.
pub const HAN: u8 = 64;
/// A number to the `Digits` pre-tokenizer, which knows Unicode 17.
pub const DIGIT: u8 = 128;

const NUMBERS_OF_UNICODE_17: &str = r"[\u{11DE0}-\u{11DE9}\u{16FF4}-\u{16FF6}]";
const CAPITALS_OF_UNICODE_17: &str = r"[\uA7CE\uA7D2\uA7D4\u{16EA0}-\u{16EB8}]";

/// Oniguruma in `tokenizers` 0.23 knows Unicode 16. Newer characters are in no class.
const UNICODE_VERSION: &str = "16.0";

pub struct Classes {
    basic_plane: [u8; 0x10000],
    /// First character, last character and class, in order.
    beyond: Vec<(u32, u32, u8)>,
}

impl Classes {
    pub fn get() -> &'static Self {
        static CLASSES: OnceBox<Classes> = OnceBox::new();
        CLASSES.get_or_init(Self::build)
    }

    fn build() -> Box<Self> {
        let mut classes = Box::new(Self { basic_plane: [0; 0x10000], beyond: Vec::new() });
        let known = ranges(&format!(r"\p{{Age={UNICODE_VERSION}}}"));
        for (pattern, class) in [
            (r"[\p{Lu}\p{Lt}]", LETTER | UPPER),
            (r"\p{Ll}", LETTER | LOWER),
            (r"[\p{Lm}\p{Lo}]", LETTER | UPPER | LOWER),
            (r"\p{M}", UPPER | LOWER),
            (r"\p{N}", NUMBER | DIGIT),
            (r"\s", SPACE),
            (r"[\p{P}\p{S}]", SYMBOL),
            (DEEPSEEK_PATTERNS[1].trim_end_matches('+'), HAN),
            (NUMBERS_OF_UNICODE_17, DIGIT),
        ] {
            let mut members = ranges(pattern);
            if !matches!(class, HAN | DIGIT) {
                members.intersect(&known);
            }
            for range in members.iter() {
                let (first, last) = (range.start() as usize, range.end() as usize);
                match classes.basic_plane.get_mut(first..=last) {
                    Some(entries) => entries.iter_mut().for_each(|entry| *entry |= class),
                    None => classes.beyond.push((first as u32, last as u32, class)),
                }
            }
        }
        classes.beyond.sort_unstable();
        classes
    }

    #[inline(always)]
    pub fn of(&self, code_point: u32) -> u8 {
        match self.basic_plane.get(code_point as usize) {
            Some(&class) => class,
            None => self.of_rare(code_point),
        }
    }

    fn of_rare(&self, code_point: u32) -> u8 {
        let index = self.beyond.partition_point(|&(_, last, _)| last < code_point);
        self.beyond.get(index).filter(|range| range.0 <= code_point).map_or(0, |range| range.2)
    }
}

/// Whether the reference's case tables have the character. They are those of Unicode 17,
/// whereas ours come with the compiler, and would else make ids depend on it.
pub fn is_known_to_reference(char: char) -> bool {
    static KNOWN: OnceBox<ClassUnicode> = OnceBox::new();
    let build =
        || Box::new(ranges(&format!(r"[\p{{Age={UNICODE_VERSION}}}{CAPITALS_OF_UNICODE_17}]")));
    let known = KNOWN.get_or_init(build).ranges();
    let has = |range: &ClassUnicodeRange| range.start() <= char;
    char <= known[0].end()
        || known.get(known.partition_point(|range| range.end() < char)).is_some_and(has)
}

fn ranges(pattern: &str) -> ClassUnicode {
    match regex_syntax::parse(pattern).map(|hir| hir.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class,
        _ => unreachable!("{pattern} is a class"),
    }
}
