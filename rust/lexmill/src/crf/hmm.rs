//! A first-order hidden Markov model, written as the weights of a tagger.
//!
//! Unknown words are scored by their suffixes, as in TnT (Brants, 2000).

use serde::Deserialize;

use super::input::{Labels, Observations, SentenceSource, Sentences, Tokens};
use super::lattice::stride;
use super::layout::check_labels;
use super::tagger::{Extractor, Tagger};
use crate::runtime::{Job, Lexicon, Ragged, Result, ensure, invalid};

const START: &[u8] = b"start";
const END: &[u8] = b"end";
const WORD: &[u8] = b"word=";

#[derive(Clone, Debug, Deserialize)]
pub struct HmmOptions {
    /// Added to the count of every transition.
    pub smoothing: f64,
    pub max_suffix: usize,
    /// Words that occur at most this often stand in for the unknown ones.
    pub rare_count: usize,
}

/// The names of a word's suffixes, from the empty one up. Capitalised words have their own.
fn suffixes(word: &str) -> impl Iterator<Item = Vec<u8>> {
    let kind = if word.starts_with(char::is_uppercase) { "Suffix=" } else { "suffix=" };
    let starts = std::iter::once(word.len()).chain(word.char_indices().rev().map(|(at, _)| at));
    starts.map(move |at| [kind, &word[at..]].concat().into_bytes())
}

/// Each token has the attribute of its word if that is known, else that of its longest known suffix.
pub(super) fn observe(tokens: &Tokens, attributes: &Lexicon) -> Observations {
    let (mut out, mut name) = (Observations::default(), Vec::new());
    for ends in tokens.offsets.windows(2) {
        for token in ends[0]..ends[1] {
            let word = tokens.cell(token, 0);
            name.clear();
            name.extend(WORD.iter().chain(word.as_bytes()));
            if attributes.find(&name).is_none() {
                let known = suffixes(word).take_while(|suffix| attributes.find(suffix).is_some());
                name = known.last().unwrap_or_default();
            }
            out.push(&[&name], 1.0);
            for (name, applies) in [(START, token == ends[0]), (END, token + 1 == ends[1])] {
                if applies {
                    out.push(&[name], 1.0);
                }
            }
            out.tokens.end_row();
        }
        out.end_sentence();
    }
    out
}

/// A count for each name and label.
struct Table {
    names: Lexicon,
    counts: Vec<f64>,
    labels: usize,
}

impl Table {
    fn new(labels: usize) -> Self {
        Self { names: Lexicon::default(), counts: Vec::new(), labels }
    }

    fn row(&mut self, name: &[u8]) -> &mut [f64] {
        let start = self.names.intern(name) as usize * self.labels;
        self.counts.resize(self.names.len() * self.labels, 0.0);
        &mut self.counts[start..start + self.labels]
    }

    fn rows(&self) -> impl Iterator<Item = (&[u8], &[f64])> {
        self.names.iter().zip(self.counts.chunks(self.labels))
    }
}

/// (counts + strength · prior) / (their sum + strength)
fn smoothed(counts: &[f64], prior: &[f64], strength: f64) -> Vec<f64> {
    let total = counts.iter().sum::<f64>() + strength;
    counts.iter().zip(prior).map(|(count, prior)| (count + strength * prior) / total).collect()
}

/// The words' counts by label, and the transitions' with the sentence boundary as the last label.
fn count(
    source: SentenceSource,
    gold: &Labels,
    labels: usize,
    job: &Job,
) -> Result<(Table, Vec<f64>)> {
    let (mut words, mut pairs) = (Table::new(labels), vec![0.0; (labels + 1) * (labels + 1)]);
    let mut sentence = 0;
    for sentences in source {
        let Sentences::Tokens(tokens) = sentences? else {
            return Err(invalid!("an HMM takes words, not feature dicts"));
        };
        for ends in tokens.offsets.windows(2) {
            let len = ends[1] - ends[0];
            let path = gold.path(gold.start_of(sentence, len)?, len).ok_or_else(|| {
                invalid!("sentence {sentence} is only partly labelled, which an HMM cannot use")
            })?;
            let mut previous = labels;
            for (token, &label) in (ends[0]..).zip(path) {
                words.row(tokens.cell(token, 0).as_bytes())[label as usize] += 1.0;
                pairs[previous * (labels + 1) + label as usize] += 1.0;
                previous = label as usize;
            }
            pairs[previous * (labels + 1) + labels] += f64::from(len > 0);
            sentence += 1;
        }
        job.check()?;
    }
    gold.check_count(sentence).map(|()| (words, pairs))
}

pub fn train_hmm(
    source: SentenceSource,
    gold: &Labels,
    labels: usize,
    options: &HmmOptions,
    job: &Job,
) -> Result<Tagger> {
    /// How many observations a shorter suffix counts for, and a known word's suffix.
    const SUFFIX_STRENGTH: f64 = 5.0;
    const WORD_STRENGTH: f64 = 0.3;
    check_labels(labels)?;
    ensure!(options.smoothing > 0.0, "smoothing must be positive");
    let (words, pairs) = count(source, gold, labels, job)?;
    let (mut totals, mut endings) = (vec![0.0; labels], Table::new(labels));
    let add = |sums: &mut [f64], row: &[f64]| sums.iter_mut().zip(row).for_each(|(a, b)| *a += b);
    let suffixes_of = |word: &[u8]| -> Vec<Vec<u8>> {
        suffixes(&String::from_utf8_lossy(word)).take(options.max_suffix + 1).collect()
    };
    for (word, counts) in words.rows() {
        add(&mut totals, counts);
        if counts.iter().sum::<f64>() <= options.rare_count as f64 {
            suffixes_of(word).iter().for_each(|suffix| add(endings.row(suffix), counts));
        }
    }
    let prior = smoothed(&totals, &vec![1.0 / labels as f64; labels], 1.0);

    // A row is log P(label | evidence) − log P(label): log P(evidence | label), but for a constant.
    let (mut names, mut rows) = (Lexicon::default(), Ragged::default());
    let mut push = |name: &[u8], weights: &mut dyn Iterator<Item = f64>| {
        names.push(name);
        rows.push_row((0..).zip(weights.map(|ratio| ratio.ln() as f32)));
    };
    let mut posteriors: Vec<Option<Vec<f64>>> = vec![None; endings.names.len()];
    for (word, counts) in words.rows() {
        let mut shorter = prior.clone();
        for id in suffixes_of(word).iter().map_while(|suffix| endings.names.find(suffix)) {
            let counts = &endings.counts[id as usize * labels..][..labels];
            let posterior = posteriors[id as usize].get_or_insert_with(|| {
                let posterior = smoothed(counts, &shorter, SUFFIX_STRENGTH);
                push(endings.names.get(id), &mut posterior.iter().zip(&prior).map(|(a, b)| a / b));
                posterior
            });
            shorter.clone_from(posterior);
        }
        let posterior = smoothed(counts, &shorter, WORD_STRENGTH);
        push(&[WORD, word].concat(), &mut posterior.iter().zip(&prior).map(|(a, b)| a / b));
        job.check()?;
    }
    let outcomes = (labels + 1) as f64;
    let next: Vec<Vec<f64>> = (pairs.chunks(labels + 1))
        .map(|row| smoothed(row, &vec![1.0 / outcomes; labels + 1], options.smoothing * outcomes))
        .collect();
    push(START, &mut next[labels][..labels].iter().copied());
    push(END, &mut next[..labels].iter().map(|row| row[labels]));
    let mut transitions = vec![0.0; labels * stride(labels)];
    for (weights, row) in transitions.chunks_mut(stride(labels)).zip(&next) {
        weights.iter_mut().zip(&row[..labels]).for_each(|(weight, p)| *weight = p.ln() as f32);
    }
    Tagger::new(Extractor::Hmm, names, &rows, labels, &transitions)
}
