//! The syntax on which regex engines disagree.

use crate::runtime::{Result, invalid};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Of tokenizer.json.
    Oniguruma,
    /// Of tiktoken.
    Rust,
}

/// Rewrites `\w`, `\b`, POSIX classes, anchors and `{m,n}+` so that every engine reads them as
/// `dialect` does.
pub fn portable(pattern: &str, dialect: Dialect) -> Result<String> {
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
    // Where in `out` the last thing that could be repeated starts, and each open group.
    let (mut atom, mut groups) = (0, Vec::new());
    let is_rust = dialect == Dialect::Rust;
    while let Some(char) = chars.next() {
        if depth == 0 && char != '{' {
            groups.extend((char == '(').then_some(out.len()));
            atom = groups.pop_if(|_| char == ')').unwrap_or(out.len());
        }
        let braced = chars.as_str().split_once('}');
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
                Some(kind @ ('p' | 'P')) if is_rust && !chars.as_str().starts_with('{') => {
                    out.extend(['\\', kind, '{'].into_iter().chain(chars.next()).chain(['}']));
                }
                Some('p' | 'P' | 'x' | 'u')
                    if chars.as_str().starts_with('{')
                        && let Some((name, rest)) = braced =>
                {
                    out += &format!("\\{name}}}");
                    chars = rest.chars();
                }
                escaped => out.extend([char].into_iter().chain(escaped)),
            },
            ('[', Some((name, rest))) if depth > 0 => {
                let class =
                    POSIX.iter().find(|class| class.0 == name && dialect == Dialect::Oniguruma);
                out += class.ok_or_else(|| invalid!("the class [:{name}:] is not supported"))?.1;
                chars = rest.chars();
            }
            ('^' | '$', _) if depth == 0 => {
                out += match (is_rust && !pattern.contains("(?m"), char) {
                    (true, '^') => r"\A",
                    (true, _) => r"\z",
                    (false, '^') => "(?m:^)",
                    (false, _) => "(?m:$)",
                }
            }
            // Possessive in Rust, and a repeat of the repeat in Oniguruma.
            ('{', _)
                if depth == 0
                    && let Some((counts, rest)) = braced
                    && rest.starts_with('+') =>
            {
                out.insert_str(atom, if is_rust { "(?>" } else { "(?:" });
                out += &format!("{{{counts}}})");
                chars = rest[usize::from(is_rust)..].chars();
            }
            _ => {
                depth = (depth + usize::from(char == '[')).saturating_sub(usize::from(char == ']'));
                out.push(char);
            }
        }
    }
    Ok(out)
}
