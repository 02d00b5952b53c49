//! Closes the gaps between pieces, so that they can be handed on in full batches.

use super::{Bounds, pieces};
use crate::bpe::segment::Segment;

#[derive(Default)]
pub struct Packed {
    segment: Segment,
    bounds: Bounds,
}

impl Packed {
    pub fn restart_from(&mut self, source: &Segment) {
        self.segment.restart_from(source);
        self.bounds.pieces = 0;
    }

    /// Copies pieces of `source`, but not those of white space if it `drops_white_space`.
    #[inline]
    pub fn extend(
        &mut self,
        source: &Segment,
        bounds: &[u32],
        drops_white_space: bool,
        emit: &mut impl FnMut(&Segment, &[u32]),
    ) {
        for piece in pieces(bounds) {
            if drops_white_space && source.padded()[piece.start..].starts_with(char::is_whitespace)
            {
                continue;
            }
            self.bounds.push(self.bounds.end() + piece.len());
            self.segment.copy(source, piece);
            if self.bounds.is_full() {
                self.flush(source, emit);
            }
        }
    }

    pub fn flush(&mut self, source: &Segment, emit: &mut impl FnMut(&Segment, &[u32])) {
        self.segment.seal();
        self.bounds.flush(&mut |bounds| emit(&self.segment, bounds));
        self.restart_from(source);
    }
}
