//! Closes the gaps between pieces, so that they can be handed on in full batches.

use super::classes::{Classes, SPACE};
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
        let classes = Classes::get();
        for piece in pieces(bounds) {
            let is_white = match source.padded().as_bytes()[piece.start] {
                first @ ..0x80 => classes.of(first.into()) & SPACE != 0,
                _ => source.padded()[piece.start..].starts_with(char::is_whitespace),
            };
            let is_wanted = !(drops_white_space & is_white);
            self.segment.copy_if(is_wanted, source, piece);
            self.bounds.grow::<1>(is_wanted.into())[0] = self.segment.padded().len() as u32;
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
