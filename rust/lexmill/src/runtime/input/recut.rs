//! Moves the ends of chunks to places where a text may be cut.

use super::{CHUNK_BYTES, Chunk, Texts};
use crate::Result;

/// A unit of work, which may hold plain texts.
pub trait Unit {
    fn texts(&mut self) -> Option<&mut Texts>;
}

impl Unit for Chunk {
    fn texts(&mut self) -> Option<&mut Texts> {
        if let Self::Texts(texts) = self { Some(texts) } else { None }
    }
}

/// Sources cut a long text wherever a chunk is full. This holds back what follows the last
/// harmless cut, so that each part can be processed alone.
pub struct Recut<I, F> {
    source: I,
    /// The last position inside a string where it may be cut.
    last_cut: F,
    held: Texts,
}

impl<I, F: Fn(&str) -> Option<usize>> Recut<I, F> {
    pub fn new(source: I, last_cut: F) -> Self {
        Self { source, last_cut, held: Texts::default() }
    }

    fn join_held(&mut self, texts: &mut Texts) {
        if !self.held.is_empty() {
            let rest = std::mem::replace(texts, std::mem::take(&mut self.held));
            texts.ends.extend(rest.ends.iter().map(|end| texts.joined.len() + end));
            texts.joined.push_str(&rest.joined);
        }
    }
}

impl<T: Unit, I: Iterator<Item = Result<T>>, F: Fn(&str) -> Option<usize>> Iterator
    for Recut<I, F>
{
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let mut unit = self.source.next()?;
            let Some(texts) = unit.as_mut().ok().and_then(T::texts) else { return Some(unit) };
            self.join_held(texts);
            let open = texts.open_start();
            // Looking back no further than one chunk keeps a text without cuts linear.
            let recent = texts.joined.len().saturating_sub(CHUNK_BYTES).max(open);
            let from = (recent..).find(|&at| texts.joined.is_char_boundary(at))?;
            let cut = (self.last_cut)(&texts.joined[from..]).map_or(open, |cut| from + cut);
            if cut == 0 && texts.ends.is_empty() {
                self.held = std::mem::take(texts);
                continue;
            }
            let joined = texts.joined.split_off(cut);
            self.held = Texts { joined, ends: Vec::new(), continues: cut > open };
            return Some(unit);
        }
    }
}
