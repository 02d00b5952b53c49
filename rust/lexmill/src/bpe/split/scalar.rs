//! Matches one piece of a known pattern, a character at a time.
//!
//! The vector scanner hands over to this for pieces longer than a block and for rare characters.

use super::classes::{Classes, DIGIT, HAN, LETTER, LOWER, NUMBER, SPACE, SYMBOL, UPPER};
use super::family::{Family, Style};

/// The end of the piece that starts at `start`.
pub fn piece_end(family: Family, classes: &Classes, text: &str, start: usize) -> usize {
    let cursor = Cursor { family: &family, classes, text };
    let word = match family.style {
        Style::Gpt2 => return cursor.gpt2(start),
        Style::DeepSeek => return cursor.deepseek(start),
        Style::Clip => return cursor.clip(start),
        Style::Words => {
            let first = cursor.class_at(start) & SPACE;
            cursor.run(start, |class| class & SPACE == first)
        }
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

    /// No class at the end of the text.
    fn class_at(&self, at: usize) -> u8 {
        self.text[at..].chars().next().map_or(0, |char| self.classes.of(char.into()))
    }

    fn after_char(&self, at: usize) -> usize {
        self.text.ceil_char_boundary(at + 1)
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
        let (body, walls) = (self.after_optional_space(start), self.family.walls());
        if self.class_at(start) & walls != 0 {
            return self.after_char(start);
        }
        self.contraction(start)
            .or_else(|| self.run(body, |class| class & LETTER != 0))
            .or_else(|| self.run(body, |class| class & (NUMBER | walls) == NUMBER))
            .or_else(|| self.run(body, |class| is_other(class) && class & walls == 0))
            .unwrap_or_else(|| self.space(start))
    }

    fn clip(&self, start: usize) -> usize {
        self.contraction(start)
            .or_else(|| self.run(start, |class| class & LETTER != 0))
            .or_else(|| self.run(start, is_other))
            .or_else(|| self.run(start, |class| class & SPACE != 0))
            .unwrap_or_else(|| self.after_char(start))
    }

    /// Numbers and runs of Han come first, and no other match crosses their edges.
    fn deepseek(&self, start: usize) -> usize {
        let (first, bytes) = (self.class_at(start), &self.text.as_bytes()[start..]);
        let is_near = |class: u8| class & (NUMBER | HAN) == first & HAN;
        let word = |at| self.run(at, |class| is_near(class) && class & (UPPER | LOWER) != 0);
        // `[[:punct:]][A-Za-z]+`
        let ascii_word = || {
            let letters = bytes[1..].iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
            (letters > 0).then_some(start + 1 + letters)
        };
        let is_prefix = first & SYMBOL == 0 && !matches!(bytes[0], b'\r' | b'\n');
        // ` ?[\p{P}\p{S}]+[\r\n]*`
        let symbols = || {
            let end = self.run(self.after_optional_space(start), |class| {
                is_near(class) && class & SYMBOL != 0
            })?;
            Some(if first & HAN == 0 { self.after_trail(end) } else { end })
        };
        // What is in no class matches nothing, unless as the prefix of a word.
        let gap = || {
            let mut end = self.after_char(start);
            while end < self.text.len()
                && self.class_at(end) & !DIGIT == first & HAN
                && word(self.after_char(end)).is_none()
            {
                end = self.after_char(end);
            }
            end
        };
        self.digits(start)
            .or_else(|| bytes[0].is_ascii_punctuation().then(ascii_word)?)
            .or_else(|| word(start))
            .or_else(|| is_prefix.then(|| word(self.after_char(start)))?)
            .or_else(symbols)
            .unwrap_or_else(|| if first & SPACE != 0 { self.space(start) } else { gap() })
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
        self.run(self.after_optional_space(start), is_other).map(|end| self.after_trail(end))
    }

    fn after_trail(&self, end: usize) -> usize {
        let trails =
            |char| matches!(char, '\r' | '\n') || char == '/' && self.family.style == Style::O200k;
        self.text.len() - self.text[end..].trim_start_matches(trails).len()
    }

    /// `\s*[\r\n]+|\s+(?!\S)|\s+`; GPT-2 lacks the first.
    fn space(&self, start: usize) -> usize {
        let end = self.run(start, |class| class & SPACE != 0).expect("all else has been tried");
        let is_final = end == self.text.len() || self.class_at(end) & self.family.walls() != 0;
        let run = &self.text[start..end];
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
