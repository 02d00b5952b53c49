//! Subsamples a block of the corpus and draws its windows.

use std::ops::Range;

use rand::{Rng, RngExt};

use super::{Architecture, Options};
use crate::embed::corpus::END;

/// The words of a block that survive subsampling, each with the positions that it can see.
#[derive(Default)]
pub struct Text {
    pub words: Vec<u32>,
    pub windows: Vec<Range<u32>>,
}

impl Text {
    pub fn prepare(&mut self, block: &[u32], keep: &[u32], options: &Options, rng: &mut impl Rng) {
        let is_causal = options.architecture == Architecture::Causal;
        self.words.resize(block.len(), 0);
        self.windows.clear();
        for sentence in block.split_inclusive(|&id| id == END) {
            let (start, mut end) = (self.windows.len() as u32, self.windows.len());
            for &id in sentence {
                // A language model predicts the end of a sentence too, as word 0.
                self.words[end] = if id == END { 0 } else { id };
                end += usize::from(
                    keep.get(id as usize).map_or(is_causal, |&keep| rng.next_u32() <= keep),
                );
            }
            self.windows.extend((start..end as u32).map(|at| {
                let reach = match options.window {
                    Some(window) if options.shrink_windows => rng.random_range(1..=window),
                    window => window.unwrap_or(u32::MAX),
                };
                start.max(at.saturating_sub(reach))
                    ..(end as u32).min(at.saturating_add(reach).saturating_add(1))
            }));
        }
        self.words.truncate(self.windows.len());
    }

    /// The farthest that any word sees.
    pub fn reach(&self) -> usize {
        (0..)
            .zip(&self.windows)
            .map(|(at, window)| (at - window.start).max(window.end - 1 - at))
            .max()
            .unwrap_or(0) as usize
    }

    #[inline(always)]
    pub fn window(&self, at: usize) -> Range<usize> {
        self.windows[at].start as usize..self.windows[at].end as usize
    }

    /// Up to `len` words from `start` on.
    #[inline(always)]
    pub fn words_from(&self, start: usize, len: usize) -> &[u32] {
        &self.words[start.min(self.words.len())..(start + len).min(self.words.len())]
    }
}
