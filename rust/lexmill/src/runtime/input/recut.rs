//! Moves the ends of chunks to places where a text may be cut.

use super::{CHUNK_BYTES, Chunk, Texts};
use crate::Result;

/// Sources cut a long text wherever a chunk is full. This holds back what follows the last
/// harmless cut, so that each part can be processed alone.
pub(crate) struct Recut<I, F> {
    source: I,
    /// The last position inside a string where it may be cut.
    last_cut: F,
    held: Texts,
}

impl<I, F: Fn(&str) -> Option<usize>> Recut<I, F> {
    pub fn new(source: I, last_cut: F) -> Self {
        Self { source, last_cut, held: Texts::default() }
    }

    fn join_held(&mut self, texts: Texts) -> Texts {
        if self.held.is_empty() {
            return texts;
        }
        let mut whole = std::mem::take(&mut self.held);
        whole.ends.extend(texts.ends.iter().map(|end| whole.joined.len() + end));
        whole.joined.push_str(&texts.joined);
        whole
    }
}

impl<I: Iterator<Item = Result<Chunk>>, F: Fn(&str) -> Option<usize>> Iterator for Recut<I, F> {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let mut texts = match self.source.next()? {
                Ok(Chunk::Texts(texts)) => self.join_held(texts),
                other => return Some(other),
            };
            let open = texts.open_start();
            // Looking back no further than one chunk keeps a text without cuts linear.
            let recent = texts.joined.len().saturating_sub(CHUNK_BYTES).max(open);
            let from = (recent..).find(|&at| texts.joined.is_char_boundary(at))?;
            let cut = (self.last_cut)(&texts.joined[from..]).map_or(open, |cut| from + cut);
            if cut == 0 && texts.ends.is_empty() {
                self.held = texts;
                continue;
            }
            let joined = texts.joined.split_off(cut);
            self.held = Texts { joined, ends: Vec::new(), continues: cut > open };
            return Some(Ok(Chunk::Texts(texts)));
        }
    }
}
