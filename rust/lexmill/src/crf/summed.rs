//! Sums the scores of plain templates straight away, which tagging can do as its weights are fixed.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::features::Features;
use super::input::Sentences;
use super::layout::{DENSE, Place};
use super::tagger::Tagger;
use super::templates::{Index, Keys, Reading};
use crate::Result;
use crate::runtime::memory::{Aligned, prefetch};
use crate::runtime::simd::{MAX_LANES, dispatch, load, store, vectors};

/// Tokens at a time: enough to overlap their cache misses, and few enough to stay in the caches.
const BLOCK: usize = 32;

impl Tagger {
    /// As [`Self::compile`], for scoring with this tagger's own weights only.
    pub(super) fn compile_with_weights(&self, sentences: Sentences) -> Result<Features> {
        let (Some(templates), Some(index), Sentences::Tokens(tokens)) =
            (self.templates(), &self.index, &sentences)
        else {
            return self.compile(sentences);
        };
        let extraction = templates.extract(tokens)?;
        let others = extraction.observations(Some(index));
        let mut features = Features::new(&others, &self.numbers(&others.names), &self.layout)?;

        // What depends on the word alone is summed once for each distinct word.
        let (keys, words, stride) =
            (extraction.keys(index), extraction.words(), self.layout.stride);
        let (all, mut examples): (Vec<usize>, Vec<usize>) =
            ((0..words.len()).collect(), vec![0; words.len()]);
        all.iter().for_each(|&token| examples[words[token] as usize] = token);
        examples.truncate(words.iter().max().map_or(0, |&last| last as usize + 1));
        let mut by_word = Aligned::try_zeroed(examples.len() * stride)?;
        dispatch!(simd => self.add_rows(simd, index, (&keys, &keys.of_word), &examples, |_| &[], &mut by_word));
        let start = |token: usize| &by_word[words[token] as usize * stride..][..stride];
        features.summed = Aligned::try_zeroed(all.len() * stride)?;
        dispatch!(simd => self.add_rows(simd, index, (&keys, &keys.of_context), &all, start, &mut features.summed));
        Ok(features)
    }

    /// Gives each of the tokens a row of `scores`: its `start`, if any, plus the rows of the templates.
    #[simd]
    fn add_rows<'a, S: Simd>(
        &self,
        simd: S,
        index: &Index,
        (source, templates): (&Keys, &[Reading]),
        tokens: &[usize],
        start: impl Fn(usize) -> &'a [f32],
        scores: &mut [f32],
    ) {
        let (stride, weights, row_at) =
            (self.layout.stride, &*self.weights, self.layout.row_finder());
        let (mut keys, mut homes) = Default::default();
        let [mut dense, mut sparse] = [(); 2].map(|()| Vec::<(usize, Place)>::new());
        for (tokens, scores) in tokens.chunks(BLOCK).zip(scores.chunks_mut(BLOCK * stride)) {
            source.write(templates, tokens, &mut keys);
            let places = index.places(&keys, &mut homes);
            for (&token, scores) in tokens.iter().zip(scores.chunks_mut(stride)) {
                scores[..start(token).len()].copy_from_slice(start(token));
            }
            dense.resize(keys.len(), Default::default());
            sparse.resize(keys.len(), Default::default());
            // Which kind of row comes next cannot be predicted, so each is written to both lists.
            let (mut dense_count, mut sparse_count, mut at) = (0, 0, 0);
            for place @ [start, outcomes] in places {
                prefetch(weights.as_ptr().wrapping_add(start as usize));
                (dense[dense_count], sparse[sparse_count]) = ((at, place), (at, place));
                dense_count += usize::from(outcomes == DENSE);
                sparse_count += usize::from((1..DENSE).contains(&outcomes));
                at = if at + stride == scores.len() { 0 } else { at + stride };
            }
            let (dense, sparse) = (&dense[..dense_count], &sparse[..sparse_count]);
            sparse.iter().for_each(|&(_, place)| prefetch(row_at(place).outcomes.as_ptr()));
            for line in (MAX_LANES..stride.min(8 * MAX_LANES)).step_by(MAX_LANES) {
                dense.iter().for_each(|&(_, [start, _])| {
                    prefetch(weights.as_ptr().wrapping_add(start as usize + line))
                });
            }
            for &(at, [start, _]) in dense {
                let Some(row) = weights.get(start as usize..start as usize + stride) else {
                    continue;
                };
                let scores = &mut scores[at..at + stride];
                for lane in vectors::<S>(stride) {
                    store::<S>(load(simd, scores, lane) + load(simd, row, lane), scores, lane);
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
