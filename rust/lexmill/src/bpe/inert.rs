//! Skips the characters that a normalizer leaves as they are, which in most text is nearly all.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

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
        const BLOCK: usize = 32;
        let is_lead = |byte: &u8| *byte >= self.least_lead;
        loop {
            // With no early exit, the test of a block compiles to vectors.
            let is_plain =
                |block: &&[u8; BLOCK]| !block.iter().fold(false, |any, byte| any | is_lead(byte));
            at += BLOCK * text.as_bytes()[at..].as_chunks().0.iter().take_while(is_plain).count();
            at += text.as_bytes()[at..].iter().position(is_lead)?;
            let end = text.ceil_char_boundary(at + 2 * BLOCK);
            if let Some((offset, char)) = text[at..end].char_indices().find(|own| !self.has(own.1))
            {
                return Some((at + offset, char));
            }
            at = end;
        }
    }
}
