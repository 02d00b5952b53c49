//! Splitters: they divide text into the pieces that merges never cross.

pub(super) mod classes;
pub(super) mod family;
mod packed;
mod scalar;
mod vector;

use std::ops::Range;

use memchr::memmem::Finder;
use serde::Deserialize;

use super::regex::{Pattern, PatternSpec};
use crate::Result;
use crate::runtime::simd::dispatch;
use classes::{Classes, DIGIT};
use family::Family;
pub use packed::Packed;

/// The most pieces that are handed on at once.
pub const MAX_PIECES: usize = FULL_AT + 66;
const FULL_AT: usize = 446;

/// Adjacent pieces: piece `i` runs from bound `i` to bound `i + 1`.
pub struct Bounds {
    positions: [u32; MAX_PIECES + 1],
    pieces: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { positions: [0; MAX_PIECES + 1], pieces: 0 }
    }
}

impl Bounds {
    #[inline(always)]
    fn end(&self) -> usize {
        self.positions[self.pieces] as usize
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.pieces >= FULL_AT
    }

    #[inline(always)]
    fn push(&mut self, end: usize) {
        self.grow::<1>(1)[0] = end as u32;
    }

    /// Adds `count` bounds, and returns `N` slots of which they are the first.
    #[inline(always)]
    fn grow<const N: usize>(&mut self, count: usize) -> &mut [u32; N] {
        let first = self.pieces + 1;
        self.pieces += count;
        self.positions[first..].first_chunk_mut().expect("a block fits while not full")
    }

    /// Makes room for a piece that starts at `start`.
    #[inline]
    fn resume_at(&mut self, start: usize, emit: Emit) {
        if self.is_full() || self.end() != start {
            self.flush(emit);
            self.positions[0] = start as u32;
        }
    }

    #[inline(always)]
    fn add(&mut self, piece: Range<usize>, emit: Emit) {
        self.resume_at(piece.start, emit);
        self.push(piece.end);
    }

    fn flush(&mut self, emit: Emit) {
        if self.pieces > 0 {
            emit(&mut self.positions[..=std::mem::take(&mut self.pieces)]);
        }
    }
}

#[inline(always)]
pub fn pieces(bounds: &[u32]) -> impl Iterator<Item = Range<usize>> {
    bounds.array_windows().map(|&[start, end]| start as usize..end as usize)
}

type Emit<'a> = &'a mut dyn FnMut(&mut [u32]);

/// What becomes of the matches of a splitter's pattern.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub enum Behavior {
    Removed,
    Isolated,
    MergedWithPrevious,
    MergedWithNext,
    Contiguous,
}

pub enum Splitter {
    Known(Family),
    /// The family stands for these steps, except on a text that has the needle.
    KnownUnless(Family, Box<Finder<'static>>, Vec<Splitter>),
    Pattern {
        pattern: Pattern,
        behavior: Behavior,
        invert: bool,
    },
    Digits(Behavior),
}

impl Splitter {
    pub fn new(spec: &PatternSpec, behavior: Behavior, invert: bool) -> Result<Self> {
        // A known pattern matches every character, so keeping only its matches changes nothing.
        if let PatternSpec::Regex(regex) = spec
            && (behavior == Behavior::Isolated || behavior == Behavior::Removed && invert)
            && let Some(family) = Family::of(regex)
        {
            return Ok(Self::Known(family));
        }
        Ok(Self::Pattern { pattern: Pattern::new(spec)?, behavior, invert })
    }

    /// Whether its pieces of white space are to be dropped.
    pub fn drops_white_space(&self) -> bool {
        matches!(self, Self::Known(family) | Self::KnownUnless(family, ..) if !family.keeps_white_space())
    }

    /// Whether some of the text may end up in no piece.
    pub fn removes(&self) -> bool {
        self.drops_white_space()
            || matches!(self, Self::Pattern { behavior: Behavior::Removed, .. })
    }

    fn split(
        &self,
        padded: &str,
        range: Range<usize>,
        piece: &mut dyn FnMut(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let text = &padded[range.clone()];
        let mut shifted =
            |found: Range<usize>| piece(range.start + found.start..range.start + found.end);
        match self {
            Self::Known(_) | Self::KnownUnless(..) => {
                let mut outcome = Ok(());
                split(
                    std::slice::from_ref(self),
                    padded,
                    range.clone(),
                    &mut Bounds::default(),
                    &mut |bounds| {
                        if outcome.is_ok() {
                            outcome = pieces(bounds).try_for_each(&mut *piece);
                        }
                    },
                )?;
                outcome
            }
            &Self::Pattern { ref pattern, behavior, invert } => {
                let mut joiner = Joiner::new(behavior, invert, &mut shifted);
                pattern.find_all(text, |found| joiner.matched(found))?;
                joiner.finish(text.len())
            }
            &Self::Digits(behavior) => {
                let mut joiner = Joiner::new(behavior, false, &mut shifted);
                let classes = Classes::get();
                let is_digit = |char: char| classes.of(char.into()) & DIGIT != 0;
                for (at, digit) in text.match_indices(is_digit) {
                    joiner.matched(at..at + digit.len())?;
                }
                joiner.finish(text.len())
            }
        }
    }
}

/// Applies `splitters` in turn to `padded[range]`, and hands the pieces on in batches.
pub fn split(
    splitters: &[Splitter],
    padded: &str,
    range: Range<usize>,
    bounds: &mut Bounds,
    emit: Emit,
) -> Result<()> {
    bounds.pieces = 0;
    gather(splitters, padded, range, bounds, emit)?;
    bounds.flush(emit);
    Ok(())
}

fn gather(
    splitters: &[Splitter],
    padded: &str,
    range: Range<usize>,
    bounds: &mut Bounds,
    emit: Emit,
) -> Result<()> {
    match splitters {
        [] => bounds.add(range, emit),
        [Splitter::KnownUnless(_, needle, steps)]
            if needle.find(padded[range.clone()].as_bytes()).is_some() =>
        {
            gather(steps, padded, range, bounds, emit)?
        }
        [Splitter::Known(family) | Splitter::KnownUnless(family, ..)] => {
            let mut at = range.start;
            while at < range.end {
                bounds.resume_at(at, emit);
                dispatch!(simd => vector::scan(simd, family, padded, range.end, bounds));
                at = bounds.end();
            }
        }
        [last] => last.split(padded, range, &mut |piece| {
            bounds.add(piece, emit);
            Ok(())
        })?,
        [first, rest @ ..] => {
            first.split(padded, range, &mut |piece| gather(rest, padded, piece, bounds, emit))?
        }
    }
    Ok(())
}

/// Turns matches, and the gaps between them, into pieces as a [`Behavior`] says.
struct Joiner<'a> {
    behavior: Behavior,
    invert: bool,
    open: Range<usize>,
    ends_in_match: Option<bool>,
    piece: &'a mut dyn FnMut(Range<usize>) -> Result<()>,
}

impl<'a> Joiner<'a> {
    fn new(
        behavior: Behavior,
        invert: bool,
        piece: &'a mut dyn FnMut(Range<usize>) -> Result<()>,
    ) -> Self {
        Self { behavior, invert, open: 0..0, ends_in_match: None, piece }
    }

    #[inline(always)]
    fn matched(&mut self, found: Range<usize>) -> Result<()> {
        self.gap_until(found.start)?;
        self.extend_to(found.end, !self.invert)
    }

    #[inline(always)]
    fn gap_until(&mut self, end: usize) -> Result<()> {
        if end > self.open.end { self.extend_to(end, self.invert) } else { Ok(()) }
    }

    #[inline(always)]
    fn extend_to(&mut self, end: usize, is_match: bool) -> Result<()> {
        let joins = self.ends_in_match.is_some_and(|after_match| match self.behavior {
            Behavior::Removed | Behavior::Isolated => false,
            Behavior::MergedWithPrevious => is_match && !after_match,
            Behavior::MergedWithNext => after_match && !is_match,
            Behavior::Contiguous => after_match == is_match,
        });
        if !joins {
            self.close()?;
        }
        (self.open.end, self.ends_in_match) = (end, Some(is_match));
        Ok(())
    }

    #[inline(always)]
    fn close(&mut self) -> Result<()> {
        let closed = self.open.clone();
        self.open.start = closed.end;
        let removed = self.behavior == Behavior::Removed && self.ends_in_match == Some(true);
        if removed || closed.is_empty() { Ok(()) } else { (self.piece)(closed) }
    }

    fn finish(mut self, end: usize) -> Result<()> {
        self.gap_until(end)?;
        self.close()
    }
}

#[cfg(test)]
mod tests;
