//! Sums the scores of plain templates straight away, which tagging can do as its weights are fixed.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::features::Features;
use super::input::Sentences;
use super::layout::{DENSE, Place};
use super::tagger::Tagger;
use super::templates::{Index, Keys};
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
        features.summed = Aligned::try_zeroed(tokens.count() * self.layout.stride)?;
        dispatch!(simd => self.sum_rows(simd, index, &extraction.keys(index), &mut features.summed));
        Ok(features)
    }

    #[simd]
    fn sum_rows<S: Simd>(&self, simd: S, index: &Index, source: &Keys, scores: &mut [f32]) {
        let (stride, weights, row_at) =
            (self.layout.stride, &*self.weights, self.layout.row_finder());
        let mut keys = Vec::new();
        let [mut dense, mut sparse] = [(); 2].map(|()| Vec::<(usize, Place)>::new());
        for (block, scores) in scores.chunks_mut(BLOCK * stride).enumerate() {
            let len = scores.len() / stride;
            source.write(block * BLOCK..block * BLOCK + len, &mut keys);
            dense.resize(keys.len(), Default::default());
            sparse.resize(keys.len(), Default::default());
            // Which kind of row comes next cannot be predicted, so each is written to both lists.
            let (mut dense_count, mut sparse_count, mut at) = (0, 0, 0);
            for place @ [start, outcomes] in index.places(&keys) {
                prefetch(weights.as_ptr().wrapping_add(start as usize));
                (dense[dense_count], sparse[sparse_count]) = ((at, place), (at, place));
                dense_count += usize::from(outcomes == DENSE);
                sparse_count += usize::from((1..DENSE).contains(&outcomes));
                at = if at + stride == scores.len() { 0 } else { at + stride };
            }
            let (dense, sparse) = (&dense[..dense_count], &sparse[..sparse_count]);
            sparse.iter().for_each(|&(_, place)| prefetch(row_at(place).outcomes.as_ptr()));
            for &(_, [start, _]) in dense {
                prefetch(
                    weights.as_ptr().wrapping_add(start as usize + stride.min(2 * MAX_LANES) - 1),
                );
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
