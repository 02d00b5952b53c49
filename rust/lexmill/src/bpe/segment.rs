//! Text on its way through the pipeline, and where each of its bytes came from.

use std::ops::Range;

/// Start and end, in characters of the caller's text.
pub type Span = [i32; 2];

/// Zero bytes kept after the text, so that vector loads may run past its end.
const PADDING: &str = match std::str::from_utf8(&[0; 72]) {
    Ok(zeros) => zeros,
    Err(_) => unreachable!(),
};

#[derive(Default)]
pub struct Segment {
    text: String,
    /// One for each byte, if `tracked`.
    origins: Vec<Span>,
    tracked: bool,
}

impl Segment {
    /// Fills the segment with `text`, seals it, and returns its range.
    pub fn load(&mut self, text: &str, tracked: bool) -> Range<usize> {
        self.clear(tracked);
        self.text.push_str(text);
        if tracked {
            let mut end = 0;
            self.origins.extend(text.bytes().map(|byte| {
                end += i32::from(byte & 0xc0 != 0x80);
                [end - 1, end]
            }));
        }
        self.seal()
    }

    /// Empties the segment, to take a rewritten copy of `source`.
    pub fn restart_from(&mut self, source: &Self) {
        self.clear(source.tracked);
    }

    fn clear(&mut self, tracked: bool) {
        self.text.clear();
        self.origins.clear();
        self.tracked = tracked;
    }

    /// Adds the padding, and returns the range of the text before it.
    pub fn seal(&mut self) -> Range<usize> {
        let range = 0..self.text.len();
        self.text.push_str(PADDING);
        range
    }

    /// The text, with its padding.
    #[inline]
    pub fn padded(&self) -> &str {
        &self.text
    }

    pub fn copy(&mut self, source: &Self, range: Range<usize>) {
        self.text.push_str(&source.text[range.clone()]);
        if self.tracked {
            self.origins.extend_from_slice(&source.origins[range]);
        }
    }

    /// As [`Self::copy`] if `is_wanted`. A short range is copied as one vector, with no branch on that.
    #[inline(always)]
    pub fn copy_if(&mut self, is_wanted: bool, source: &Self, range: Range<usize>) {
        const WIDE: usize = 16;
        let (len, end) = (range.end - range.start, self.text.len());
        match source.text.get(range.start..range.start + WIDE) {
            Some(window) if len <= WIDE && !self.tracked => {
                self.text.push_str(window);
                self.text.truncate(end + len * usize::from(is_wanted));
            }
            _ if is_wanted => self.copy(source, range),
            _ => {}
        }
    }

    /// Appends `text` in place of the character that holds byte `at` of `source`.
    #[inline]
    pub fn push(&mut self, text: &str, source: &Self, at: usize) {
        self.text.push_str(text);
        if self.tracked {
            self.origins.resize(self.text.len(), source.origins[at]);
        }
    }

    #[inline]
    pub fn push_char(&mut self, char: char, source: &Self, at: usize) {
        self.push(char.encode_utf8(&mut [0; 4]), source, at);
    }

    pub fn make_ascii_lowercase(&mut self) {
        self.text.make_ascii_lowercase();
    }

    /// Where a range of bytes came from. The segment must be tracked, and the range not empty.
    #[inline]
    pub fn span(&self, range: Range<usize>) -> Span {
        [self.origins[range.start][0], self.origins[range.end - 1][1]]
    }

    pub fn capacity(&self) -> usize {
        self.text.capacity()
    }
}
