//! The syntax on which regex engines disagree.

use crate::runtime::{Result, invalid};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Of tokenizer.json.
    Oniguruma,
    /// Of tiktoken.
    Rust,
}

/// The escapes, counts, flags and single characters of a pattern, each with the brackets around it.
fn items(mut rest: &str) -> impl Iterator<Item = (&str, usize)> {
    let mut depth = 0usize;
    std::iter::from_fn(move || {
        let through = |end: &str| rest.find(end).map(|at| at + end.len());
        let after = |skip: usize, is_inner: fn(char) -> bool| {
            rest.len() - rest[skip..].trim_start_matches(is_inner).len()
        };
        let len = match (rest.as_bytes(), depth) {
            ([], _) => return None,
            ([b'\\', b'p' | b'P' | b'x' | b'u' | b'U', b'{', ..], _) => through("}"),
            ([b'\\', b'p' | b'P', ..], _) => Some(3),
            ([b'\\', b'x', ..], _) => Some(after(2, |char| char.is_ascii_hexdigit()).min(4)),
            ([b'\\', b'u', ..], _) => Some(6),
            ([b'\\', b'U', ..], _) => Some(10),
            ([b'\\', ..], _) => Some(2),
            ([b'[', b':', ..], 1..) => through(":]"),
            // A bracket that comes first in a class stands for itself.
            ([b'[', b']', ..] | [b'[', b'^', b']', ..], _) => through("]"),
            ([b'{', b'0'..=b'9' | b',', ..], 0) => through("}"),
            ([b'(', b'?', ..], 0) => {
                let end = after(2, |char| char.is_ascii_lowercase() || char == '-');
                rest[end..].starts_with([':', ')']).then_some(end + 1)
            }
            _ => None,
        };
        let (item, outer) = (&rest[..rest.ceil_char_boundary(len.unwrap_or(1))], depth);
        let opens = matches!(item, "[" | "[]" | "[^]");
        (rest, depth) = (
            &rest[item.len()..],
            (depth + usize::from(opens)).saturating_sub(usize::from(item == "]")),
        );
        Some((item, outer))
    })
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
    let mut out = String::new();
    for (item, depth) in items(pattern) {
        let extras = match (dialect, depth) {
            (Dialect::Rust, _) => r"\x{200C}\x{200D}",
            // Outside brackets, Oniguruma asks its Latin-1 table first.
            (Dialect::Oniguruma, 0) => "²³¹¼½¾",
            (Dialect::Oniguruma, _) => "",
        };
        let with_word = |template: &str| template.replace('w', &[WORD, extras].concat());
        match (item, depth) {
            (r"\w", _) => out += &with_word("[w]"),
            (r"\W", _) => out += &with_word("[^w]"),
            (r"\b", 0) => out += &with_word("(?:(?<=[w])(?![w])|(?<![w])(?=[w]))"),
            (r"\B", 0) => out += &with_word("(?:(?<=[w])(?=[w])|(?<![w])(?![w]))"),
            _ if let Some(name) = item.strip_circumfix("[:", ":]") => {
                let class =
                    POSIX.iter().find(|class| class.0 == name && dialect == Dialect::Oniguruma);
                out += class.ok_or_else(|| invalid!("the class [:{name}:] is not supported"))?.1;
            }
            _ => out += item,
        }
    }
    Ok(out)
}

/// Respells what only Rust's engines can read, so that Oniguruma reads it too, with that meaning.
pub fn in_common_syntax(pattern: &str) -> String {
    // Whether `.` takes a line end, here and when each open group of flags began. As in
    // fancy-regex, a flag outlasts any other group.
    let (mut out, mut takes_all, mut groups) = (String::new(), false, Vec::new());
    let (mut items, mut before) = (items(pattern).peekable(), [""; 2]);
    while let Some((item, depth)) = items.next() {
        let flags = item.strip_prefix("(?").filter(|_| depth == 0);
        if depth == 0 && item == "(" || flags.is_some_and(|flags| flags.ends_with(':')) {
            groups.push(flags.map(|_| takes_all));
        }
        let opens_group = before == ["(", "?"];
        before = [before[1], item];
        match (item.as_bytes(), depth) {
            (b")", 0) => {
                takes_all = groups.pop().flatten().unwrap_or(takes_all);
                out += item;
            }
            (b".", 0) if takes_all => out += r"[\s\S]",
            (b"P", 0) if opens_group && items.peek() == Some(&("<", 0)) => {}
            _ if let Some(at) = flags.and_then(|flags| flags.find('s')) => {
                takes_all = !item[..2 + at].contains('-');
                let rest = item.replace('s', "").replace("-)", ")").replace("-:", ":");
                out += rest.strip_prefix("(?)").unwrap_or(&rest);
            }
            ([b'\\', b'u', b'{', ..] | [b'\\', b'U', ..], _) => {
                out.extend([r"\x{", item[2..].trim_matches(['{', '}']), "}"]);
            }
            (&[b'\\', b'p' | b'P', class], _) => {
                out += &format!("{}{{{}}}", &item[..2], char::from(class));
            }
            ([b'\\', b'p' | b'P', b'{', ..], _)
                if let Some((name, value)) = item[3..].split_once(['=', ':'])
                    && matches!(
                        &*name.trim().to_lowercase(),
                        "script" | "sc" | "general_category" | "gc"
                    ) =>
            {
                out.extend([&item[..3], value.trim_start()]);
            }
            _ => out += item,
        }
    }
    out
}

/// Rewrites classes, anchors and counts so that the other dialect reads them as `dialect` does.
pub fn translate(pattern: &str, dialect: Dialect) -> Result<String> {
    let (is_rust, mut out, mut items) =
        (dialect == Dialect::Rust, String::new(), items(pattern).peekable());
    // Where in `out` the last thing that could be repeated starts, and whether `^` is at each line.
    let (mut atom, mut by_line) = (0, !is_rust);
    // A group keeps the first as it was when it began, and a group of flags both.
    let (mut groups, mut is_verbose) = (Vec::new(), false);
    while let Some((item, depth)) = items.next() {
        let is_flags = item.starts_with("(?");
        is_verbose |= is_flags && item.contains('x');
        match item {
            _ if depth > 0 || item.starts_with('{') || is_verbose && item.trim().is_empty() => {}
            ")" => {
                let (start, outer) = groups.pop().unwrap_or((atom, None));
                (atom, by_line) = (start, outer.unwrap_or(by_line));
            }
            _ if item == "(" || is_flags && item.ends_with(':') => {
                groups.push((out.len(), is_flags.then_some(by_line)))
            }
            _ => atom = out.len(),
        }
        if let Some(at) = item.find('m').filter(|_| is_flags && is_rust) {
            by_line = !item[..at].contains('-');
        }
        match (item, depth, by_line) {
            ("^" | "$", 0, true) => out += &format!("(?m:{item})"),
            ("^", 0, false) => out += r"\A",
            ("$", 0, false) => out += r"\z",
            (r"\b", 0, _) if is_rust && items.peek() == Some(&("{", 0)) => {
                return Err(invalid!(r"\b{{...}} is not supported; use \< or \>"));
            }
            (r"\<", 0, _) => out += if is_rust { r"(?:\b(?=\w))" } else { "[<]" },
            (r"\>", 0, _) => out += if is_rust { r"(?:\b(?!\w))" } else { "[>]" },
            // Possessive in Rust, and a repeat of the repeat in Oniguruma.
            (_, 0, _) if item.starts_with('{') && items.next_if_eq(&("+", 0)).is_some() => {
                out.insert_str(atom, if is_rust { "(?>" } else { "(?:" });
                out.extend([item, if is_rust { ")" } else { ")+" }]);
            }
            // Lazy in Rust, which changes nothing, and optional in Oniguruma.
            (_, 0, _) if is_rust && item.starts_with('{') && !item.contains(',') => {
                items.next_if_eq(&("?", 0)).and_then(|_| items.next_if_eq(&("+", 0)));
                out += item;
            }
            _ => out += item,
        }
    }
    spell_out_classes(&out, dialect)
}
