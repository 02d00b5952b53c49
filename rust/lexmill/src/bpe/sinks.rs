//! What becomes of the pipeline's pieces: ids alone, or ids that are found piece by piece.

use std::ops::Range;

use super::model::{Dropper, PieceEncoder};
use super::offsets::SpanFinder;
use super::pipeline::Sink;
use super::segment::Segment;
use super::split::pieces;
use crate::runtime::{Ragged, Result};

/// Appends ids to the open row. `IS_LONE` says that no other text follows this one.
pub struct IdSink<'a, const IS_LONE: bool>(pub PieceEncoder<'a>);

impl<const IS_LONE: bool> Sink for IdSink<'_, IS_LONE> {
    fn added(&mut self, id: u32, _: &Segment, _: Range<usize>) {
        self.0.rows.values.push(id);
    }

    #[inline(always)]
    fn pieces(&mut self, segment: &Segment, bounds: &[u32]) {
        self.0.push_text::<IS_LONE>(segment.padded().as_bytes(), bounds);
    }

    fn unsplit(
        &mut self,
        segment: &Segment,
        Range { mut start, end }: Range<usize>,
        mut split: impl FnMut(&mut Self, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (model, text) = (self.0.model, &segment.padded()[..end]);
        while let Some(before) = model.find_solitary(&text[start..]) {
            split(self, start..start + before)?;
            start += before;
            start += model.push_solitary(&text[start..], &mut self.0.rows.values);
        }
        split(self, start..end)
    }
}

/// Keeps the pieces apart, as spans and dropout need.
pub struct PieceSink<'a> {
    /// Its rows hold one batch of pieces at a time.
    pub encoder: PieceEncoder<'a>,
    pub ids: &'a mut Vec<u32>,
    pub spans: Option<SpanFinder<'a>>,
    pub dropout: Option<&'a mut Dropper>,
}

impl Sink for PieceSink<'_> {
    fn added(&mut self, id: u32, segment: &Segment, range: Range<usize>) {
        self.ids.push(id);
        if let Some(spans) = &mut self.spans {
            spans.added(segment, range);
        }
    }

    fn pieces(&mut self, segment: &Segment, bounds: &[u32]) {
        let padded = segment.padded().as_bytes();
        self.encoder.rows.clear();
        match &mut self.dropout {
            Some(dropper) => self.encoder.push_rows_with_dropout(padded, bounds, dropper),
            None => {
                self.encoder.push::<true>(padded, bounds);
                self.encoder.settle();
            }
        }
        let by_piece: &Ragged<u32> = self.encoder.rows;
        self.ids.extend_from_slice(&by_piece.values);
        if let Some(spans) = &mut self.spans {
            pieces(bounds)
                .zip(by_piece.rows())
                .for_each(|(piece, ids)| spans.piece(segment, piece, ids));
        }
    }
}
