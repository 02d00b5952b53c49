//! Counts the pieces of a corpus. Memory follows the number of distinct pieces.

use std::ops::Range;

use crate::bpe::Tokenizer;
use crate::bpe::added::Specials;
use crate::bpe::pipeline::{Run, Sink, Workspace};
use crate::bpe::segment::Segment;
use crate::bpe::split::pieces;
use crate::runtime::input::{Chunk, Recut, Source};
use crate::runtime::{Job, Result, WordMap, ensure};

#[derive(Default)]
pub struct PieceCounts(WordMap<u64>);

impl PieceCounts {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn add(&mut self, piece: &str, count: u64) {
        *self.0.entry(piece.as_bytes(), 0..piece.len(), || 0) += count;
    }

    /// Visits the pieces in no particular order.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], u64)) {
        self.0.for_each(|piece, &count| visit(piece, count));
    }
}

impl Sink for PieceCounts {
    fn added(&mut self, _: u32, _: &Segment, _: Range<usize>) {}

    fn pieces(&mut self, segment: &Segment, bounds: &[u32]) {
        let text = segment.padded().as_bytes();
        pieces(bounds).for_each(|piece| *self.0.entry(text, piece, || 0) += 1);
    }
}

pub fn count(
    tokenizer: &Tokenizer,
    source: Source,
    limit: usize,
    job: &Job,
) -> Result<PieceCounts> {
    let check_size = |counts: &PieceCounts| {
        ensure!(
            counts.len() <= limit,
            "the corpus has more than {limit} distinct words; train on a sample, or raise max_distinct_words"
        );
        Ok(())
    };
    job.begin("counting", "B", None);
    let chunks = Recut::new(source, |text| tokenizer.cuts.last_before(text, text.len()));
    let count_chunk = |(counts, workspace): &mut (PieceCounts, Workspace), chunk: Chunk| {
        let texts = chunk.into_texts()?;
        for part in texts.parts() {
            let run = Run {
                is_start: part.is_start,
                specials: Specials::All,
                tracks_origins: false,
                joins: tokenizer.model.word_joins(),
            };
            tokenizer.pipeline.run(part.text, run, workspace, counts)?;
        }
        check_size(counts)?;
        job.advance(texts.joined.len())
    };
    let shards = job.stream(chunks, Default::default, count_chunk, Ok)?;
    let shards = shards.into_iter().map(|(counts, _)| counts.0).collect();
    let counts = PieceCounts(job.reduce(shards, WordMap::add_counts)?.unwrap_or_default());
    check_size(&counts).map(|()| counts)
}
