//! Sums the scores of plain templates straight away, which tagging can do as its weights are fixed.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::features::Features;
use super::input::Sentences;
use super::layout::{DENSE, Place};
use super::tagger::Tagger;
use super::templates::{BLOCK, Index, Keys, Probes, Reading};
use crate::Result;
use crate::runtime::memory::{Aligned, prefetch};
use crate::runtime::simd::{MAX_LANES, dispatch, load, store, vectors, weighted_sum};

/// Adds to a row of scores for each of some tokens what their [`Features`] leave out.
pub type AddScores<'a> = &'a mut dyn FnMut(Range<usize>, &mut [f32]);

/// One thread's memory.
#[derive(Default)]
pub struct Scratch {
    by_word: Aligned<f32>,
    work: Work,
}

impl Tagger {
    /// As [`Self::compile`], for scoring with this tagger's own weights only.
    pub(super) fn with_scores<T>(
        &self,
        sentences: Sentences,
        Scratch { by_word, work }: &mut Scratch,
        read: impl FnOnce(&Features, AddScores) -> Result<T>,
    ) -> Result<T> {
        let (Some(templates), Some(index), Sentences::Tokens(tokens)) =
            (self.templates(), &self.index, &sentences)
        else {
            return read(&self.compile(sentences)?, &mut |_, _| ());
        };
        let extraction = templates.extract(tokens)?;
        let others = extraction.observations(Some(index));
        let features = Features::new(&others, &self.numbers(&others.names), &self.layout)?;

        // What depends on the word alone is summed once for each distinct word.
        let (keys, words, stride) =
            (extraction.keys(index), extraction.words(), self.layout.stride);
        let (all, mut examples): (Vec<usize>, Vec<usize>) =
            ((0..words.len()).collect(), vec![0; words.len()]);
        all.iter().for_each(|&token| examples[words[token] as usize] = token);
        examples.truncate(words.iter().max().map_or(0, |&last| last as usize + 1));
        let by_word = by_word.try_scratch(examples.len() * stride)?;
        by_word.fill(0.0);
        let mut adder = RowAdder { tagger: self, index, source: &keys, work };
        dispatch!(simd => adder.add(simd, &keys.of_word, &examples, |_| None, by_word));
        let of_word = |token: usize| Some(&by_word[words[token] as usize * stride..][..stride]);
        read(
            &features,
            &mut |tokens, scores| dispatch!(simd => adder.add(simd, &keys.of_context, &all[tokens], of_word, scores)),
        )
    }
}

struct RowAdder<'a> {
    tagger: &'a Tagger,
    index: &'a Index,
    source: &'a Keys<'a>,
    work: &'a mut Work,
}

#[derive(Default)]
struct Work {
    keys: Vec<u64>,
    probes: Probes,
    /// The first slot of each dense row, token by token.
    dense: Vec<u32>,
    /// Where a token's scores start, and a row to add there.
    sparse: Vec<(usize, Place)>,
    sum: Aligned<f32>,
}

impl RowAdder<'_> {
    /// Adds to each token's row of `scores` the rows of the templates, and `extra`.
    #[simd]
    fn add<'a, S: Simd>(
        &mut self,
        simd: S,
        templates: &[Reading],
        tokens: &[usize],
        extra: impl Fn(usize) -> Option<&'a [f32]>,
        scores: &mut [f32],
    ) {
        let (layout, weights) = (&self.tagger.layout, &*self.tagger.weights);
        let (stride, row_at) = (layout.stride, layout.row_finder());
        let Work { keys, probes, dense, sparse, sum } = &mut *self.work;
        let sum = sum.scratch(layout.labels.next_multiple_of(S::f32s::LEN));
        dense.resize(BLOCK * templates.len(), 0);
        sparse.resize(dense.len(), Default::default());
        let (dense, sparse) = (&mut dense[..], &mut sparse[..]);
        for (tokens, scores) in tokens.chunks(BLOCK).zip(scores.chunks_mut(BLOCK * stride)) {
            self.source.write(templates, tokens, keys);
            let places = self.index.places(keys, probes);
            // Which kind of row comes next cannot be predicted, so each is written to both lists.
            let (mut dense_count, mut sparse_count, mut dense_ends) = (0, 0, [0; BLOCK + 1]);
            for token in 0..tokens.len() {
                for &place @ [start, outcomes] in
                    &places[token * templates.len()..][..templates.len()]
                {
                    prefetch(weights.as_ptr().wrapping_add(start as usize));
                    (dense[dense_count], sparse[sparse_count]) = (start, (token * stride, place));
                    dense_count += usize::from(outcomes == DENSE);
                    sparse_count += usize::from((1..DENSE).contains(&outcomes));
                }
                dense_ends[token + 1] = dense_count;
            }
            let sparse = &sparse[..sparse_count];
            sparse.iter().for_each(|&(_, place)| prefetch(row_at(place).outcomes.as_ptr()));
            for line in (MAX_LANES..stride.min(8 * MAX_LANES)).step_by(MAX_LANES) {
                for &start in &dense[..dense_count] {
                    prefetch(weights.as_ptr().wrapping_add(start as usize + line));
                }
            }
            let rows = scores.chunks_mut(stride).zip(dense_ends.array_windows());
            for (&token, (scores, &[first, end])) in tokens.iter().zip(rows) {
                let row = |&start: &u32| weights.get(start as usize..start as usize + stride);
                let rows = dense[first..end].iter().filter_map(row);
                weighted_sum(simd, sum, rows.map(|row| (1.0, row)));
                let extra = extra(token);
                for at in vectors::<S>(sum.len()) {
                    let total = load(simd, scores, at) + load(simd, sum, at);
                    store::<S>(extra.map_or(total, |row| total + load(simd, row, at)), scores, at);
                }
            }
            for &(at, place) in sparse {
                let own = weights.get(place[0] as usize..).unwrap_or_default();
                for (&outcome, weight) in row_at(place).outcomes.iter().zip(own) {
                    if let Some(score) = scores[at..at + stride].get_mut(outcome as usize) {
                        *score += weight;
                    }
                }
            }
        }
    }
}
