//! Counts the pieces of a corpus. Memory follows the number of distinct pieces.

use std::ops::Range;

use crate::bpe::Tokenizer;
use crate::bpe::added::Specials;
use crate::bpe::pipeline::{Run, Sink, Workspace};
use crate::bpe::regex::PatternSpec;
use crate::bpe::segment::Segment;
use crate::bpe::split::{Behavior, Splitter, family, pieces};
use crate::runtime::input::{Chunk, Recut, Source};
use crate::runtime::{Counter, Job, Result, TotalCounts, WordCounts, ensure};

/// What can become a token in a model with no splitter. It is GPT-2's pattern, except that marks
/// and joiners are part of words, as the vowels of Hindi and Thai have to be. A normalizer may
/// have written its spaces as `▁`.
const WORDS: &str = r"'s|'t|'re|'ve|'m|'ll|'d|[ ▁]?(?:[\p{L}\p{M}\p{Join_Control}]+|\p{N}+|[^\s▁\p{L}\p{M}\p{N}]+)|\s+(?!\S)|[\s\S]";

impl Sink for Counter<'_> {
    fn added(&mut self, _: u32, _: &Segment, _: Range<usize>) {}

    fn pieces(&mut self, segment: &Segment, bounds: &[u32]) {
        let text = segment.padded().as_bytes();
        pieces(bounds).for_each(|piece| self.add(text, piece, 1));
    }
}

pub fn count(
    tokenizer: &Tokenizer,
    source: Source,
    limit: usize,
    job: &Job,
) -> Result<TotalCounts> {
    let check_size = |distinct: usize| {
        ensure!(
            distinct <= limit,
            "the corpus has more than {limit} distinct words; train on a sample, or raise max_distinct_words"
        );
        Ok(())
    };
    let words = match tokenizer.pipeline.has_splitter() {
        true => Splitter::Known(family::GPT2),
        false => Splitter::new(&PatternSpec::Regex(WORDS.into()), Behavior::Isolated, false)?,
    };
    job.begin("counting", "B", None);
    let chunks = Recut::new(source, |text| tokenizer.cuts.last_before(text, text.len()));
    let count_chunk = |(counts, workspace): &mut (WordCounts, Workspace), chunk: Chunk| {
        let texts = chunk.into_texts()?;
        let mut counter = counts.counter();
        for part in texts.parts() {
            let run = Run {
                is_start: part.is_start,
                specials: Specials::All,
                tracks_origins: false,
                joins: tokenizer.model.word_joins(),
                words: &words,
            };
            tokenizer.pipeline.run(part.text, run, workspace, &mut counter)?;
        }
        drop(counter);
        check_size(counts.len())?;
        job.advance(texts.joined.len())
    };
    let shards = job.stream(chunks, Default::default, count_chunk, Ok)?;
    let shards = shards.into_iter().map(|(counts, _)| counts).collect();
    let counts = TotalCounts::new(shards, job)?;
    check_size(counts.len()).map(|()| counts)
}
