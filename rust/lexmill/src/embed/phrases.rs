//! Finds collocations such as `new_york`, with gensim's counts and scores.

use std::ops::Range;

use serde::Deserialize;

use super::corpus::{SentenceSource, Splitting, Words};
use crate::runtime::{Job, Lexicon, Result, TotalCounts, WordCounts, ensure};

/// Between the words of a phrase while counting. It never occurs in UTF-8, so a word that holds
/// the delimiter is not mistaken for a phrase.
const JOINT: u8 = 0xff;

#[derive(Clone, Debug, Deserialize)]
pub struct PhraseOptions {
    pub min_count: u64,
    pub threshold: f64,
    /// Scores by normalised PMI, not by Mikolov et al.'s (2013) formula.
    pub npmi: bool,
    pub delimiter: String,
    /// Words such as "of", which may stand inside a phrase but not at its ends.
    pub connector_words: Vec<String>,
}

pub struct Phrases {
    /// With the delimiter between their words.
    pub phrases: Lexicon,
    delimiter: String,
    connectors: Lexicon,
}

fn spell(words: &Words, span: Range<usize>, delimiter: &[u8], out: &mut Vec<u8>) {
    out.clear();
    for index in span.clone() {
        out.extend_from_slice(if index > span.start { delimiter } else { &[] });
        out.extend_from_slice(words.get(index));
    }
}

impl Phrases {
    pub fn new(phrases: Lexicon, options: &PhraseOptions) -> Self {
        Self {
            phrases,
            delimiter: options.delimiter.clone(),
            connectors: options.connector_words.iter().collect(),
        }
    }

    fn is_content(&self, word: &[u8]) -> bool {
        self.connectors.is_empty() || self.connectors.find(word).is_none()
    }

    /// The phrases, best first, and their scores.
    pub fn learn(
        source: SentenceSource,
        splitting: Splitting,
        options: &PhraseOptions,
        job: &Job,
    ) -> Result<(Self, Vec<f64>)> {
        job.begin("counting", "words", None);
        let mut model = Self::new(Lexicon::default(), options);
        let count_chunk = |counts: &mut WordCounts, sentences| {
            let (words, mut key) = (splitting.words(sentences)?, Vec::new());
            ensure!(!words.has_items, "phrases are made of words, not integers");
            let mut counter = counts.counter();
            for (sentence, _) in words.sentences() {
                let mut previous = None;
                for index in sentence.filter(|&index| model.is_content(words.get(index))) {
                    counter.add(&words.text, words.ranges[index].clone(), 1);
                    if let Some(start) = previous.replace(index) {
                        spell(&words, start..index + 1, &[JOINT], &mut key);
                        counter.add(&key, 0..key.len(), 1);
                    }
                }
            }
            job.advance(words.count()).map(|()| words.count())
        };
        let mut total = 0;
        let shards = job.stream(source, WordCounts::default, count_chunk, |words| {
            total += words;
            Ok(())
        })?;
        ensure!(total > 0, "the corpus is empty: it holds no words");
        let counts = TotalCounts::new(shards, job)?;

        let mut found = Vec::new();
        counts.for_each(|key, together| {
            if together < options.min_count || !key.contains(&JOINT) {
                return;
            }
            let parts: Vec<&[u8]> = key.split(|&byte| byte == JOINT).collect();
            let apart: f64 = [parts[0], parts[parts.len() - 1]]
                .map(|word| counts.get(word) as f64)
                .iter()
                .product();
            let joint = together as f64 / total as f64;
            let score = match options.npmi {
                true => (together as f64 * total as f64 / apart).ln() / -joint.ln(),
                false => (together - options.min_count) as f64 / apart * counts.len() as f64,
            };
            found.extend(
                (score > options.threshold)
                    .then(|| (score, parts.join(options.delimiter.as_bytes()))),
            );
        });
        found.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        model.phrases = found.iter().map(|entry| &entry.1).collect();
        Ok((model, found.into_iter().map(|entry| entry.0).collect()))
    }

    /// Joins phrases greedily, from left to right.
    pub fn join(&self, words: &Words) -> Words {
        let (mut joined, mut key) = (Words::default(), Vec::new());
        for (mut rest, is_end) in words.sentences() {
            while let Some(start) = rest.next() {
                let last = self
                    .is_content(words.get(start))
                    .then(|| rest.clone().find(|&index| self.is_content(words.get(index))));
                let phrase_end = last.flatten().map(|last| last + 1).filter(|&end| {
                    spell(words, start..end, self.delimiter.as_bytes(), &mut key);
                    self.phrases.find(&key).is_some()
                });
                joined.push(if phrase_end.is_some() { &key } else { words.get(start) });
                rest.start = phrase_end.unwrap_or(rest.start);
            }
            if is_end {
                joined.end_sentence();
            }
        }
        joined
    }
}
