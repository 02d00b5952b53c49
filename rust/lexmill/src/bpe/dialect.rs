//! The classes on which regex engines disagree.

use crate::runtime::{Result, invalid};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Of tokenizer.json.
    Oniguruma,
    /// Of tiktoken.
    Rust,
}

/// Rewrites `\w`, `\b` and POSIX classes so that every engine reads them as `dialect` does.
pub fn spell_out_classes(pattern: &str, dialect: Dialect) -> Result<String> {
    const WORD: &str = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}";
    const POSIX: [(&str, &str); 7] = [
        ("alpha", r"\p{Alphabetic}"),
        ("alnum", r"\p{Alphabetic}\p{Nd}"),
        ("digit", r"\p{Nd}"),
        ("lower", r"\p{Lowercase}"),
        ("upper", r"\p{Uppercase}"),
        ("space", r"\s"),
        ("word", WORD),
    ];
    let (mut out, mut depth, mut chars) = (String::new(), 0usize, pattern.chars());
    while let Some(char) = chars.next() {
        let extras = match (dialect, depth) {
            (Dialect::Rust, _) => r"\x{200C}\x{200D}",
            // Outside brackets, Oniguruma asks its Latin-1 table first.
            (Dialect::Oniguruma, 0) => "²³¹¼½¾",
            (Dialect::Oniguruma, _) => "",
        };
        let word = || [WORD, extras].concat();
        let posix = chars.as_str().strip_prefix(':').and_then(|rest| rest.split_once(":]"));
        match (char, posix) {
            ('\\', _) => match chars.next() {
                Some('w') => out += &format!("[{}]", word()),
                Some('W') => out += &format!("[^{}]", word()),
                Some('b') if depth == 0 => {
                    out += &"(?:(?<=[w])(?![w])|(?<![w])(?=[w]))".replace('w', &word())
                }
                Some('B') if depth == 0 => {
                    out += &"(?:(?<=[w])(?=[w])|(?<![w])(?![w]))".replace('w', &word())
                }
                escaped => out.extend([char].into_iter().chain(escaped)),
            },
            ('[', Some((name, rest))) if depth > 0 => {
                let class =
                    POSIX.iter().find(|class| class.0 == name && dialect == Dialect::Oniguruma);
                out += class.ok_or_else(|| invalid!("the class [:{name}:] is not supported"))?.1;
                chars = rest.chars();
            }
            _ => {
                depth = (depth + usize::from(char == '[')).saturating_sub(usize::from(char == ']'));
                out.push(char);
            }
        }
    }
    Ok(out)
}
