//! Pieces that are set aside to be worked on together, and the places where their ids belong.

use crate::runtime::Ragged;

#[derive(Default)]
pub struct Deferred {
    pub pieces: Ragged<u8>,
    holes: Vec<Hole>,
}

#[derive(Clone, Copy)]
struct Hole {
    row: usize,
    /// Among the values.
    at: usize,
}

impl Deferred {
    /// The piece's ids belong `ahead` values past the present end of `rows`.
    #[inline(always)]
    pub fn push(&mut self, piece: &[u8], rows: &Ragged<u32>, ahead: usize) {
        self.pieces.values.extend_from_slice(piece);
        self.pieces.end_row();
        self.holes.push(Hole { row: rows.len(), at: rows.values.len() + ahead });
    }

    /// Lets keys be loaded from any piece with no regard for the end of the text.
    #[inline]
    pub fn pad(&mut self) {
        self.pieces.values.extend_from_slice(&[0; 32]);
    }

    /// Puts each piece's ids in their place, and forgets the pieces.
    pub fn fill(&mut self, ids: &Ragged<u32>, rows: &mut Ragged<u32>) {
        let (mut end, mut end_row) = (rows.values.len(), rows.offsets.len());
        rows.values.resize(end + ids.values.len(), 0);
        // From the back, so that nothing moves twice.
        for (index, &Hole { row, at }) in self.holes.iter().enumerate().rev() {
            let own = ids.range(index);
            rows.values.copy_within(at..end, at + own.end);
            rows.offsets[row + 1..end_row].iter_mut().for_each(|offset| *offset += own.end);
            rows.values[at + own.start..at + own.end].copy_from_slice(&ids.values[own]);
            (end, end_row) = (at, row + 1);
        }
        self.pieces.clear();
        self.holes.clear();
    }
}
