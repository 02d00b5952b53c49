//! Which tokens of a text or pair are kept, and how to encode little more than those.

use std::ops::Range;

use super::Tokenizer;
use super::encode::{EncodeOptions, Encoded, Encoder};
use crate::runtime::input::{Chunk, Recut};
use crate::runtime::{Job, Result, ensure, invalid};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Side {
    Left,
    #[default]
    Right,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Strategy {
    #[default]
    LongestFirst,
    OnlyFirst,
    OnlySecond,
}

impl Strategy {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "longest_first" => Ok(Self::LongestFirst),
            "only_first" => Ok(Self::OnlyFirst),
            "only_second" => Ok(Self::OnlySecond),
            _ => Err(invalid!(
                "truncation must be \"longest_first\", \"only_first\" or \"only_second\", not {name:?}"
            )),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Truncation {
    /// The room for the texts' own tokens, special tokens aside.
    pub budget: usize,
    /// The side that loses tokens.
    pub side: Side,
    pub strategy: Strategy,
    /// If set, what is cut off goes to further rows, which overlap by this many tokens.
    pub stride: Option<usize>,
}

impl Truncation {
    /// A number of tokens past which a text makes no difference, if there is one.
    pub fn enough_tokens(&self, is_pair: bool) -> Option<usize> {
        // An odd token goes to the longer of two texts, and only reading both tells which that is.
        let needs_lengths =
            is_pair && self.strategy == Strategy::LongestFirst && self.budget % 2 == 1;
        (self.stride.is_none() && !needs_lengths).then_some(self.budget + 1)
    }

    /// How many tokens of each text fit in one row.
    pub(super) fn shares(&self, [first, second]: [usize; 2]) -> Result<[usize; 2]> {
        let budget = self.budget;
        if first + second <= budget {
            return Ok([first, second]);
        }
        let uncut = match self.strategy {
            Strategy::OnlyFirst => second,
            Strategy::OnlySecond => first,
            Strategy::LongestFirst => {
                let shorter = first.min(second).min(budget / 2);
                return Ok(if first > second {
                    [budget - shorter, shorter]
                } else {
                    [shorter, budget - shorter]
                });
            }
        };
        ensure!(
            second > 0 || self.strategy == Strategy::OnlyFirst,
            "truncation=\"only_second\" has no second text to cut, or an empty one; pass pairs=, or use \"longest_first\""
        );
        ensure!(
            uncut < budget,
            "the text that may not be cut leaves no room for the other; raise max_length or use truncation=\"longest_first\""
        );
        Ok(if self.strategy == Strategy::OnlyFirst {
            [budget - uncut, uncut]
        } else {
            [uncut, budget - uncut]
        })
    }

    /// The windows of `share` tokens that cover `tokens`, the kept one first.
    pub(super) fn windows(
        &self,
        tokens: Range<usize>,
        share: usize,
    ) -> Result<impl Iterator<Item = Range<usize>> + Clone> {
        let (mut count, mut step, side) = (1, 0, self.side);
        if let Some(stride) = self.stride.filter(|_| share < tokens.len()) {
            ensure!(
                stride < share,
                "stride={stride} must be less than the {share} tokens that fit in a row"
            );
            step = share - stride;
            count += (tokens.len() - share).div_ceil(step);
        }
        Ok((0..count).map(move |index| match side {
            Side::Right => {
                tokens.start + index * step..tokens.end.min(tokens.start + index * step + share)
            }
            Side::Left => {
                tokens.start.max((tokens.end - index * step).saturating_sub(share))
                    ..tokens.end - index * step
            }
        }))
    }
}

/// Permission for a source to drop `side` of each text, as long as `bytes` bytes remain.
#[derive(Clone, Copy, Debug)]
pub struct Clip {
    pub bytes: usize,
    pub side: Side,
}

impl Tokenizer {
    /// Encodes each text until it has given at least `limit` tokens, counting from the side
    /// opposite `side`.
    ///
    /// `read` supplies the texts with these indices, or all of them. It is called again for those
    /// that were clipped too short.
    pub fn encode_at_least<I: Iterator<Item = Result<Chunk>>>(
        &self,
        mut read: impl FnMut(Option<&[usize]>, Clip) -> Result<I>,
        limit: usize,
        side: Side,
        options: &EncodeOptions,
        job: &Job,
    ) -> Result<Encoded> {
        let mut clip = Clip { bytes: limit.saturating_mul(6).saturating_add(256), side };
        let (mut all, mut pending) =
            self.encode_clipped(read(None, clip)?, clip, limit, options, job)?;
        while !pending.is_empty() {
            clip.bytes = clip.bytes.saturating_mul(8);
            let (again, short) =
                self.encode_clipped(read(Some(&pending), clip)?, clip, limit, options, job)?;
            ensure!(
                again.ids.len() == pending.len(),
                "the texts changed while they were being encoded"
            );
            let row = |index| {
                pending.binary_search(&index).map_or(&all.ids[index], |redone| &again.ids[redone])
            };
            all.ids = (0..all.ids.len()).map(|index| row(index).iter().copied()).collect();
            pending = short.into_iter().map(|redone| pending[redone]).collect();
        }
        Ok(all)
    }

    /// The tokens, and the indices of the texts of which more is needed.
    fn encode_clipped(
        &self,
        source: impl Iterator<Item = Result<Chunk>>,
        clip: Clip,
        limit: usize,
        options: &EncodeOptions,
        job: &Job,
    ) -> Result<(Encoded, Vec<usize>)> {
        let (mut all, mut short) = (Encoded::default(), Vec::new());
        let chunks =
            Recut::new(source, |_| None).enumerate().map(|(index, chunk)| Ok((index, chunk?)));
        let encode = |(): &mut (), (index, chunk): (usize, Chunk)| {
            let (mut encoder, mut short) = (Encoder::new(self, options, index)?, Vec::new());
            let texts = chunk.into_texts()?;
            encoder.out.ids.values.reserve(texts.joined.len() / 2);
            for (row, text) in texts.iter().enumerate() {
                let is_whole = text.len() < clip.bytes;
                let is_enough = match clip.side {
                    Side::Right => self.encode_head(&mut encoder, text, is_whole, limit)?,
                    Side::Left => self.encode_tail(&mut encoder, text, is_whole, limit)?,
                };
                short.extend((!is_enough).then_some(row));
                encoder.out.ids.end_row();
            }
            Ok((encoder.finish(), short))
        };
        job.stream(
            chunks,
            || (),
            encode,
            |(chunk, rows)| {
                short.extend(rows.into_iter().map(|row| all.ids.len() + row));
                all.append(&chunk);
                Ok(())
            },
        )?;
        Ok((all, short))
    }

    fn encode_head(
        &self,
        encoder: &mut Encoder,
        text: &str,
        is_whole: bool,
        limit: usize,
    ) -> Result<bool> {
        let mut done = 0;
        while done < text.len() {
            if done > 0 {
                encoder.settle();
            }
            let Some(wanted @ 1..) = limit.checked_sub(encoder.out.ids.open_row().len()) else {
                break;
            };
            let guess = wanted.saturating_mul(4).saturating_add(done + 32);
            let Some(end) = self.cuts.first_from(text, guess).or(is_whole.then_some(text.len()))
            else {
                return Ok(false);
            };
            encoder.push_text(&text[done..end], done == 0)?;
            done = end;
        }
        Ok(true)
    }

    /// Encodes backwards, a part at a time, and moves each part before the last.
    fn encode_tail(
        &self,
        encoder: &mut Encoder,
        text: &str,
        is_whole: bool,
        limit: usize,
    ) -> Result<bool> {
        let mut end = text.len();
        while end > 0 && encoder.out.ids.open_row().len() < limit {
            let have = encoder.out.ids.open_row().len();
            let guess = end.saturating_sub((limit - have).saturating_mul(4).saturating_add(32));
            let Some(start) = self.cuts.last_before(text, guess).or(is_whole.then_some(0)) else {
                return Ok(false);
            };
            encoder.push_text(&text[start..end], start == 0)?;
            if start > 0 || have > 0 {
                encoder.settle();
                encoder.out.ids.open_row().rotate_left(have);
            }
            end = start;
        }
        Ok(true)
    }
}
