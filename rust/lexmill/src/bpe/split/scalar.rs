//! Matches one piece of a known pattern, a character at a time.
//!
//! The vector scanner hands over to this for pieces longer than a block and for rare characters.

use super::classes::{Classes, LETTER, LOWER, NUMBER, SPACE, UPPER};
use super::family::{Family, Style};

/// The end of the piece that starts at `start`.
pub fn piece_end(family: &Family, classes: &Classes, text: &str, start: usize) -> usize {
    let cursor = Cursor { family, classes, text };
    let word = match family.style {
        Style::Gpt2 => return cursor.gpt2(start),
        Style::Cl100k => cursor.contraction(start).or_else(|| cursor.letters(start)),
        Style::O200k => cursor.cased_word(start).map(|end| cursor.contraction(end).unwrap_or(end)),
    };
    word.or_else(|| cursor.digits(start))
        .or_else(|| cursor.punctuation(start))
        .unwrap_or_else(|| cursor.space(start))
}

fn is_other(class: u8) -> bool {
    class & (LETTER | NUMBER | SPACE) == 0
}

struct Cursor<'a> {
    family: &'a Family,
    classes: &'a Classes,
    text: &'a str,
}

impl Cursor<'_> {
    /// The end of the run of such characters at `start`, if there is one.
    #[inline]
    fn run(&self, start: usize, belongs: impl Fn(u8) -> bool) -> Option<usize> {
        let rest = &self.text[start..];
        let len =
            rest.find(|char| !belongs(self.classes.of(u32::from(char)))).unwrap_or(rest.len());
        (len > 0).then_some(start + len)
    }

    fn after_optional_space(&self, start: usize) -> usize {
        start + usize::from(self.text.as_bytes()[start] == b' ')
    }

    /// `[^\r\n\p{L}\p{N}]`
    fn after_prefix(&self, start: usize) -> Option<usize> {
        let first = self.text[start..].chars().next()?;
        let is_prefix =
            self.classes.of(first.into()) & (LETTER | NUMBER) == 0 && !matches!(first, '\r' | '\n');
        is_prefix.then(|| start + first.len_utf8())
    }

    fn contraction(&self, start: usize) -> Option<usize> {
        self.family.contraction(&self.text.as_bytes()[start..]).map(|len| start + len)
    }

    fn gpt2(&self, start: usize) -> usize {
        let body = self.after_optional_space(start);
        self.contraction(start)
            .or_else(|| self.run(body, |class| class & LETTER != 0))
            .or_else(|| self.run(body, |class| class & NUMBER != 0))
            .or_else(|| self.run(body, is_other))
            .unwrap_or_else(|| self.space(start))
    }

    /// `[^\r\n\p{L}\p{N}]?\p{L}+`
    fn letters(&self, start: usize) -> Option<usize> {
        self.run(self.after_prefix(start).unwrap_or(start), |class| class & LETTER != 0)
    }

    /// `prefix? upper* lower+ | prefix? upper+ lower*`. A mark can be any of the three.
    fn cased_word(&self, start: usize) -> Option<usize> {
        let upper = |body| self.run(body, |class| class & UPPER != 0);
        let ending_in_lower = |body| {
            let upper_end = upper(body).unwrap_or(body);
            self.run(upper_end, |class| class & LOWER != 0).or_else(|| {
                let is_upper_only = |char: char| self.classes.of(char.into()) & LOWER == 0;
                let kept = self.text[body..upper_end].trim_end_matches(is_upper_only);
                (!kept.is_empty()).then_some(body + kept.len())
            })
        };
        let bodies = || self.after_prefix(start).into_iter().chain([start]);
        bodies().find_map(ending_in_lower).or_else(|| bodies().find_map(upper))
    }

    fn digits(&self, start: usize) -> Option<usize> {
        let chars = self.text[start..].chars().take(self.family.max_digits);
        let digits = chars.take_while(|&char| self.classes.of(char.into()) & NUMBER != 0);
        Some(start + digits.map(char::len_utf8).sum::<usize>()).filter(|&end| end > start)
    }

    /// ` ?[^\s\p{L}\p{N}]+[\r\n]*`, and o200k lets `/` trail as well.
    fn punctuation(&self, start: usize) -> Option<usize> {
        let end = self.run(self.after_optional_space(start), is_other)?;
        let trails =
            |char| matches!(char, '\r' | '\n') || char == '/' && self.family.style == Style::O200k;
        Some(self.text.len() - self.text[end..].trim_start_matches(trails).len())
    }

    /// `\s*[\r\n]+|\s+(?!\S)|\s+`; GPT-2 lacks the first.
    fn space(&self, start: usize) -> usize {
        let end = self.run(start, |class| class & SPACE != 0).expect("all else has been tried");
        let (run, is_final) = (&self.text[start..end], end == self.text.len());
        if self.family.style != Style::Gpt2
            && !(is_final && self.family.whole_final_space)
            && let Some(newline) = memchr::memrchr2(b'\r', b'\n', run.as_bytes())
        {
            return start + newline + 1;
        }
        match run.char_indices().next_back() {
            Some((last, _)) if last > 0 && !is_final => start + last,
            _ => end,
        }
    }
}
