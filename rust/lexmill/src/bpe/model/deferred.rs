//! Pieces that are set aside to be worked on together, and the places where their ids belong.

use std::ops::Range;

use crate::runtime::Ragged;
use crate::runtime::memory::extend_short;

const RECENT: usize = 2048;

pub struct Deferred {
    /// Seldom with repeats.
    pub pieces: Ragged<u8>,
    holes: Vec<Hole>,
    /// By hash, a piece that may be the same. Entries may be stale.
    recent: [u16; RECENT],
}

impl Default for Deferred {
    fn default() -> Self {
        Self { pieces: Ragged::default(), holes: Vec::new(), recent: [u16::MAX; _] }
    }
}

#[derive(Clone, Copy)]
struct Hole {
    piece: usize,
    row: usize,
    /// Among the values.
    at: usize,
}

impl Deferred {
    pub fn holes(&self) -> usize {
        self.holes.len()
    }

    /// The piece's ids belong `ahead` values past the present end of `rows`.
    #[cold]
    #[inline(never)]
    pub fn push(
        &mut self,
        padded: &[u8],
        range: Range<usize>,
        hash: u32,
        rows: &Ragged<u32>,
        ahead: usize,
    ) {
        let (text, pieces) = (&padded[range.clone()], &mut self.pieces);
        let recent = &mut self.recent[(hash as usize ^ text.len()) % RECENT];
        let mut piece = usize::from(*recent);
        if piece >= pieces.len() || pieces[piece] != *text {
            (piece, *recent) = (pieces.len(), pieces.len() as u16);
            extend_short(&mut pieces.values, padded, range);
            pieces.end_row();
        }
        self.holes.push(Hole { piece, row: rows.len(), at: rows.values.len() + ahead });
    }

    /// Lets keys be loaded from any piece with no regard for the end of the text.
    #[inline]
    pub fn pad(&mut self) {
        self.pieces.values.extend_from_slice(&[0; 32]);
    }

    /// Puts each piece's ids in their places, and forgets the pieces.
    #[inline(always)]
    pub fn fill<'a>(&mut self, ids_of: impl Fn(usize) -> &'a [u32], rows: &mut Ragged<u32>) {
        let (mut end, mut end_row) = (rows.values.len(), rows.offsets.len());
        let mut shift: usize = self.holes.iter().map(|hole| ids_of(hole.piece).len()).sum();
        rows.values.resize(end + shift, 0);
        // From the back, so that nothing moves twice.
        for Hole { piece, row, at } in self.holes.drain(..).rev() {
            let ids = ids_of(piece);
            rows.values.copy_within(at..end, at + shift);
            rows.offsets[row + 1..end_row].iter_mut().for_each(|offset| *offset += shift);
            shift -= ids.len();
            rows.values[at + shift..][..ids.len()].copy_from_slice(ids);
            (end, end_row) = (at, row + 1);
        }
        self.pieces.clear();
    }
}
