//! Decides which rows predict which words: skip-gram, CBOW, and the causal language model.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::kernel::MAX_INPUTS;
use super::objective::{GROUP, Predictor};
use super::text::Text;
use super::{Architecture, Options};
use crate::embed::hogwild::{Row, SharedMatrix};
use crate::runtime::simd::vectors;
use crate::runtime::{Ragged, Result};

/// Rows of scratch space that one walk needs.
pub fn scratch_rows(options: &Options, has_subwords: bool, reach: usize) -> usize {
    if has_subwords && options.architecture == Architecture::SkipGram {
        2 * ring_size(reach)
    } else {
        2 * GROUP
    }
}

fn ring_size(reach: usize) -> usize {
    (2 * reach + GROUP).next_power_of_two()
}

/// The input rows whose mean stands for a word.
#[inline(always)]
pub fn input_rows<'a>(word: &'a u32, subwords: Option<&'a Ragged<u32>>) -> &'a [u32] {
    subwords.map_or(std::slice::from_ref(word), |rows| &rows[*word as usize])
}

/// One thread's pass over a text.
pub struct Walk<'a, 'b> {
    pub text: &'a Text,
    pub input: SharedMatrix<'a>,
    /// For each word, the input rows whose mean stands for it. If absent, a word is its own row.
    pub subwords: Option<&'a Ragged<u32>>,
    pub scratch: SharedMatrix<'a>,
    pub predictor: &'a mut Predictor<'b>,
}

/// The mean of some input rows, and a copy of it. The objective trains the mean in place; what it
/// gained then goes to each of the rows in full, as in word2vec and fastText.
#[derive(Clone, Copy)]
struct Mean<'a> {
    value: Row<'a>,
    before: Row<'a>,
}

impl<'a> Mean<'a> {
    #[inline(always)]
    fn at(scratch: SharedMatrix<'a>, slot: usize) -> Self {
        Self { value: scratch.row(2 * slot), before: scratch.row(2 * slot + 1) }
    }

    #[inline(always)]
    fn gather<S: Simd>(self, simd: S, rows: &[Row]) {
        let scale = 1.0 / rows.len().max(1) as f32;
        for at in vectors::<S>(self.value.len()) {
            let mut sum = S::f32s::splat(simd, 0.0);
            for row in rows {
                sum += row.load(simd, at);
            }
            self.value.store::<S>(sum * scale, at);
            self.before.store::<S>(sum * scale, at);
        }
    }

    /// Leaves the gain in `value`, and returns it.
    #[inline(always)]
    fn gain<S: Simd>(self, simd: S) -> Row<'a> {
        self.value.add_scaled(simd, self.before, -1.0);
        self.value
    }

    #[inline(always)]
    fn scatter<S: Simd>(self, simd: S, rows: &[Row]) {
        let gain = self.gain(simd);
        for row in rows {
            row.add_scaled(simd, gain, 1.0);
        }
    }
}

/// Input `i` predicts target `i`, if it is active.
fn diagonal(is_active: impl Fn(usize) -> bool) -> [u8; MAX_INPUTS] {
    std::array::from_fn(|input| if input < GROUP && is_active(input) { 1 << input } else { 0 })
}

impl<'a> Walk<'a, '_> {
    /// The input rows of the word at a position, if there is one.
    #[inline(always)]
    fn rows_of(&self, at: usize) -> impl Iterator<Item = Row<'a>> {
        let rows = self.text.words.get(at).map_or(&[][..], |word| input_rows(word, self.subwords));
        rows.iter().map(|&row| self.input.row(row as usize))
    }

    #[inline(always)]
    fn prefetch(&self, at: usize) {
        for row in self.rows_of(at) {
            row.prefetch();
        }
    }

    #[inline(always)]
    fn collect_rows(&self, positions: impl Iterator<Item = usize>, rows: &mut Vec<Row<'a>>) {
        rows.clear();
        for at in positions {
            rows.extend(self.rows_of(at));
        }
    }

    /// Each word in a window predicts the word at its centre. A word with subwords is gathered once
    /// when it first comes within `reach`, and scattered once when it has left.
    #[simd]
    pub fn skip_gram<S: Simd>(&mut self, simd: S, reach: usize) -> Result<()> {
        let (text, scratch) = (self.text, self.scratch);
        let mean = |at: usize| Mean::at(scratch, at & (ring_size(reach) - 1));
        let (mut entered, mut left, mut rows) = (0, 0, Vec::new());
        for first in (0..text.words.len() + reach + GROUP).step_by(GROUP) {
            while self.subwords.is_some() && left < first.saturating_sub(reach).min(entered) {
                self.collect_rows(left..left + 1, &mut rows);
                mean(left).scatter(simd, &rows);
                left += 1;
            }
            while entered < (first + GROUP + reach).min(text.words.len()) {
                self.prefetch(entered + 1);
                if self.subwords.is_some() {
                    self.collect_rows(entered..entered + 1, &mut rows);
                    mean(entered).gather(simd, &rows);
                }
                entered += 1;
            }
            let centres = first..(first + GROUP).min(text.words.len());
            let Some(seen) = centres
                .clone()
                .map(|at| text.window(at))
                .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            else {
                continue;
            };
            // Along a run of one word, all the steps fall on the same two rows, and would overshoot.
            let targets = &text.words[centres.clone()];
            let at_once = if *targets == [targets[0]; GROUP] { 2 } else { MAX_INPUTS };
            for start in seen.clone().step_by(at_once) {
                let len = (seen.end - start).min(at_once);
                let mut inputs = [scratch.row(0); MAX_INPUTS];
                for (input, at) in inputs.iter_mut().zip(start..start + len) {
                    *input = if self.subwords.is_some() {
                        mean(at).value
                    } else {
                        self.input.row(text.words[at] as usize)
                    };
                }
                let mut predicts = [0; MAX_INPUTS];
                for (bit, centre) in centres.clone().enumerate() {
                    let (Range { start: from, end: to }, start) =
                        (text.windows[centre].clone(), start as u32);
                    for (offset, targets) in predicts.iter_mut().enumerate() {
                        let at = start + offset as u32;
                        *targets |=
                            u8::from((at >= from) & (at < to) & (at != centre as u32)) << bit;
                    }
                }
                self.predictor.train(
                    simd,
                    &inputs[..len],
                    &predicts,
                    targets,
                    text.words_from(first + GROUP, GROUP),
                )?;
            }
        }
        Ok(())
    }

    /// The mean of a window predicts the word at its centre.
    #[simd]
    pub fn cbow<S: Simd>(&mut self, simd: S, reach: usize) -> Result<()> {
        let text = self.text;
        let means: [Mean; GROUP] = std::array::from_fn(|slot| Mean::at(self.scratch, slot));
        let mut contexts: [Vec<Row>; GROUP] = Default::default();
        for first in (0..text.words.len()).step_by(GROUP) {
            let targets = text.words_from(first, GROUP);
            for (slot, centre) in (first..first + targets.len()).enumerate() {
                self.prefetch(centre + GROUP + reach);
                self.collect_rows(
                    text.window(centre).filter(|&at| at != centre),
                    &mut contexts[slot],
                );
                means[slot].gather(simd, &contexts[slot]);
            }
            let predicts = diagonal(|slot| slot < targets.len() && !contexts[slot].is_empty());
            self.predictor.train(
                simd,
                &means.map(|mean| mean.value)[..targets.len()],
                &predicts,
                targets,
                text.words_from(first + GROUP, GROUP),
            )?;
            for (mean, context) in means.iter().zip(&contexts).take(targets.len()) {
                mean.scatter(simd, context);
            }
        }
        Ok(())
    }

    /// The log-bilinear model of Mnih and Kavukcuoglu (2013): h = Σₖ cₖ ⊙ r(word k places back).
    ///
    /// The rows cₖ are `places`. Word 0 fills the window before a sentence starts. Column `bias` of
    /// h is held at 1, which makes that column of the outputs a bias.
    #[simd]
    pub fn causal<S: Simd>(&mut self, simd: S, places: Range<usize>, bias: usize) -> Result<()> {
        /// Every step moves the rows of the places, so they move by less.
        const PLACE_RATE: f32 = 0.05;
        let (text, input) = (self.text, self.input);
        let hidden: [Mean; GROUP] = std::array::from_fn(|slot| Mean::at(self.scratch, slot));
        let context = |target: usize| {
            let earlier = text.words[text.window(target).start..target]
                .iter()
                .rev()
                .chain(std::iter::repeat(&0));
            places
                .clone()
                .zip(earlier)
                .map(move |(place, &word)| (input.row(place), input.row(word as usize)))
        };
        for first in (0..text.words.len()).step_by(GROUP) {
            let targets = text.words_from(first, GROUP);
            for (hidden, target) in hidden.iter().zip(first..first + targets.len()) {
                self.prefetch(target + GROUP);
                hidden.gather(simd, &[]);
                for (place, word) in context(target) {
                    for at in vectors::<S>(word.len()) {
                        hidden.value.store::<S>(
                            place
                                .load(simd, at)
                                .mul_add(word.load(simd, at), hidden.value.load(simd, at)),
                            at,
                        );
                    }
                }
                hidden.value.set(bias, 1.0);
                hidden.before.add_scaled(simd, hidden.value, 1.0);
            }
            let predicts = diagonal(|slot| slot < targets.len());
            self.predictor.train(
                simd,
                &hidden.map(|mean| mean.value)[..targets.len()],
                &predicts,
                targets,
                text.words_from(first + GROUP, GROUP),
            )?;
            for (hidden, target) in hidden.iter().zip(first..first + targets.len()) {
                let gain = hidden.gain(simd);
                for (place, word) in context(target) {
                    for at in vectors::<S>(word.len()) {
                        let (gain, weight, value) =
                            (gain.load(simd, at), place.load(simd, at), word.load(simd, at));
                        word.store::<S>(gain.mul_add(weight, value), at);
                        place.store::<S>((gain * PLACE_RATE).mul_add(value, weight), at);
                    }
                }
            }
        }
        Ok(())
    }
}
