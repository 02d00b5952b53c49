//! Skips the characters that a normalizer leaves as they are, which in most text is nearly all.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::runtime::simd::find_at_least;

const UNKNOWN: u8 = 0;
const INERT: u8 = 1;
const ACTIVE: u8 = 2;

pub struct Inert {
    test: fn(char) -> bool,
    /// A character whose first byte is lower is inert.
    least_lead: u8,
    /// For each character below U+10000, once it has been met.
    verdicts: Box<[AtomicU8; 1 << 16]>,
}

impl Inert {
    /// ASCII counts as inert, whatever `test` says.
    pub fn new(test: fn(char) -> bool) -> Self {
        let first = ('\u{80}'..'\u{800}').find(|&char| !test(char)).unwrap_or('\u{800}');
        let least_lead = first.encode_utf8(&mut [0; 4]).as_bytes()[0];
        Self { test, least_lead, verdicts: bytemuck::zeroed_box() }
    }

    #[inline(always)]
    pub fn has(&self, char: char) -> bool {
        let Some(verdict) = self.verdicts.get(char as usize) else { return (self.test)(char) };
        if verdict.load(Relaxed) == UNKNOWN {
            verdict
                .store(if char.is_ascii() || (self.test)(char) { INERT } else { ACTIVE }, Relaxed);
        }
        verdict.load(Relaxed) == INERT
    }

    /// The first character from byte `at` on that is not inert, and its place.
    #[inline]
    pub fn find_active(&self, text: &str, mut at: usize) -> Option<(usize, char)> {
        /// Such bytes come in runs, so after one this many are gone through without a search.
        const STRETCH: usize = 32;
        loop {
            at += find_at_least(&text.as_bytes()[at..], self.least_lead)?;
            let end = text.ceil_char_boundary(at + STRETCH);
            if let Some((offset, char)) = text[at..end].char_indices().find(|own| !self.has(own.1))
            {
                return Some((at + offset, char));
            }
            at = end;
        }
    }
}
