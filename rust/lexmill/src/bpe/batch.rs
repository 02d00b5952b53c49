//! Encodes a stream of texts on many threads.

use super::Tokenizer;
use super::encode::{EncodeOptions, Encoded, Encoder};
use crate::runtime::input::{Chunk, Recut, Source};
use crate::runtime::memory::Runway;
use crate::runtime::{Job, Result};

impl Tokenizer {
    /// Hands the results to `sink` a chunk at a time, in order. A long text spans several chunks:
    /// [`Encoded::append`] joins them.
    pub fn encode_chunks(
        &self,
        source: Source,
        options: &EncodeOptions,
        job: &Job,
        sink: impl FnMut(Encoded) -> Result<()>,
    ) -> Result<()> {
        self.encode_onto(&Runway::default(), source, options, job, sink)
    }

    fn encode_onto(
        &self,
        runway: &Runway,
        source: Source,
        options: &EncodeOptions,
        job: &Job,
        sink: impl FnMut(Encoded) -> Result<()>,
    ) -> Result<()> {
        job.begin("encoding", "B", None);
        // Spans count from the start of a text, so those texts stay whole.
        let last_cut =
            |text: &str| self.cuts.last_before(text, text.len()).filter(|_| !options.with_spans);
        let chunks =
            Recut::new(source, last_cut).enumerate().map(|(index, chunk)| Ok((index, chunk?)));
        let encode = |(): &mut (), (index, chunk): (usize, Chunk)| {
            runway.prepare();
            let texts = chunk.into_texts()?;
            let mut encoder = Encoder::new(self, options, index)?;
            encoder.out.ids.values.reserve(texts.joined.len() / 2);
            texts.parts().try_for_each(|part| encoder.push(part))?;
            job.advance(texts.joined.len())?;
            Ok(encoder.finish())
        };
        job.stream(chunks, || (), encode, sink).map(drop)
    }

    pub fn encode_batch(
        &self,
        source: Source,
        options: &EncodeOptions,
        job: &Job,
    ) -> Result<Encoded> {
        let (mut all, runway) = <(Encoded, Runway)>::default();
        self.encode_onto(&runway, source, options, job, |chunk| {
            all.append(&chunk);
            runway.offer(&all.ids.values, job.threads());
            Ok(())
        })?;
        all.ids.values.shrink_to_fit();
        all.spans.shrink_to_fit();
        Ok(all)
    }

    /// The number of tokens in each text. The tokens themselves are not kept.
    pub fn count_tokens(
        &self,
        source: Source,
        options: &EncodeOptions,
        job: &Job,
    ) -> Result<Vec<usize>> {
        let (mut counts, mut open) = (Vec::new(), 0);
        self.encode_chunks(source, options, job, |Encoded { ids, .. }| {
            counts.extend(ids.rows().map(|row| row.len() + std::mem::take(&mut open)));
            open += ids.values.len() - ids.offsets[ids.len()];
            Ok(())
        })?;
        Ok(counts)
    }
}

impl Encoded {
    /// Joins rows that are single words into sentences of these lengths, and records each id's word.
    pub fn group_words(&mut self, sentence_lengths: &[usize]) {
        let mut words = self.ids.rows();
        let mut offsets = vec![0];
        for &len in sentence_lengths {
            for (index, word) in (0..).zip(words.by_ref().take(len)) {
                self.words.extend(word.iter().map(|_| index));
            }
            offsets.push(self.words.len());
        }
        drop(words);
        self.ids.offsets = offsets;
    }
}
