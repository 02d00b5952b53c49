//! Lays encoded texts out as rows of equal length.

use std::ops::Range;

use super::Tokenizer;
use super::encode::Encoded;
use super::segment::Span;
use super::template::{self, Content, Slot};
use super::truncation::{Side, Truncation};
use crate::runtime::{Error, Result, ensure, invalid};

#[derive(Clone, Copy, Debug, Default)]
pub struct Padding {
    pub id: u32,
    pub side: Side,
    /// Rows are at least this long, and otherwise as long as the longest.
    pub min_width: usize,
    pub multiple_of: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Ids,
    AttentionMask,
    TypeIds,
    SpecialTokensMask,
    /// -1 for special tokens and padding.
    WordIds,
}

pub struct Rows<'a> {
    slots: Vec<Slot>,
    /// The first texts and, for pairs, the second.
    texts: &'a [Encoded],
    /// For each row, its sample and the tokens that it takes from each text.
    rows: Vec<(usize, [Range<usize>; 2])>,
    padding: Padding,
    pub width: usize,
}

impl Tokenizer {
    fn slots(&self, is_pair: bool, add_special_tokens: bool) -> impl Iterator<Item = Slot> {
        let slots = if is_pair { &self.template.pair } else { &self.template.single };
        slots
            .iter()
            .copied()
            .filter(move |slot| add_special_tokens || matches!(slot.0, Content::Text(_)))
    }

    /// The room that `max_length` leaves beside the special tokens.
    pub fn budget(
        &self,
        max_length: usize,
        is_pair: bool,
        add_special_tokens: bool,
    ) -> Result<usize> {
        let added = self
            .slots(is_pair, add_special_tokens)
            .filter(|slot| matches!(slot.0, Content::Token(_)))
            .count();
        max_length.checked_sub(added).ok_or_else(|| {
            invalid!("max_length={max_length} is less than the {added} special tokens of a row")
        })
    }

    /// `texts` holds one batch, or two for pairs, encoded without special tokens.
    pub fn rows<'a>(
        &self,
        texts: &'a [Encoded],
        add_special_tokens: bool,
        truncation: Option<Truncation>,
        padding: Padding,
    ) -> Result<Rows<'a>> {
        let samples = texts[0].ids.len();
        if let [_, second] = texts {
            ensure!(
                second.ids.len() == samples,
                "there are {samples} texts but {} pairs",
                second.ids.len()
            );
        }
        let mut rows = Vec::with_capacity(samples);
        for sample in 0..samples {
            let [first, second] =
                [0, 1].map(|which| texts.get(which).map_or(0..0, |text| text.ids.range(sample)));
            let Some(truncation) = &truncation else {
                rows.push((sample, [first, second]));
                continue;
            };
            let named = |error: Error| error.at(format_args!("text {sample}"));
            let shares = truncation.shares([first.len(), second.len()]).map_err(named)?;
            let seconds = truncation.windows(second, shares[1]).map_err(named)?;
            for first in truncation.windows(first, shares[0]).map_err(named)? {
                rows.extend(seconds.clone().map(|second| (sample, [first.clone(), second])));
            }
        }
        let slots = self.slots(texts.len() == 2, add_special_tokens).collect();
        let mut rows = Rows { slots, texts, rows, padding, width: 0 };
        let longest =
            rows.rows.iter().map(|(_, ranges)| rows.unpadded_len(ranges)).max().unwrap_or(0);
        rows.width = longest.max(padding.min_width).next_multiple_of(padding.multiple_of.max(1));
        Ok(rows)
    }

    /// The file's pad id, else a pad token in the vocabulary, else its end token.
    pub fn default_pad_id(&self) -> Option<u32> {
        const PADS: [&str; 6] = [
            "<pad>",
            "[PAD]",
            "<|pad|>",
            "<|padding|>",
            "<|finetune_right_pad_id|>",
            "<|finetune_right_pad|>",
        ];
        let from_file = self.spec.padding["pad_id"].as_u64().and_then(|id| u32::try_from(id).ok());
        from_file
            .or_else(|| PADS.iter().find_map(|token| self.token_to_id(token)))
            .or_else(|| self.default_end_id())
    }

    pub fn default_end_id(&self) -> Option<u32> {
        const ENDS: [&str; 6] =
            ["<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>", "<｜end▁of▁sentence｜>", "[EOS]"];
        let [_, after] = self.template.around();
        after.last().or_else(|| ENDS.iter().find_map(|token| self.token_to_id(token)))
    }
}

impl Rows<'_> {
    /// The sample that each row came from.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = usize> {
        self.rows.iter().map(|row| row.0)
    }

    fn unpadded_len(&self, ranges: &[Range<usize>; 2]) -> usize {
        let text_len =
            |slot: &Slot| if let Content::Text(which) = slot.0 { ranges[which].len() } else { 0 };
        self.slots.iter().map(text_len).sum::<usize>() + template::tokens(&self.slots).count()
    }

    fn fill<T: Copy>(
        &self,
        pad: T,
        token: impl Fn(u32, u32) -> T,
        text: impl Fn(&Encoded, Range<usize>, u32, &mut Vec<T>),
    ) -> Result<Vec<T>> {
        let mut out = Vec::new();
        let cells = self.rows.len().saturating_mul(self.width);
        out.try_reserve_exact(cells).map_err(|_| {
            invalid!("{} rows of {} tokens do not fit in memory", self.rows.len(), self.width)
        })?;
        for (_, ranges) in &self.rows {
            let end = out.len() + self.width;
            if self.padding.side == Side::Left {
                out.resize(end - self.unpadded_len(ranges), pad);
            }
            for &(content, type_id) in &self.slots {
                match content {
                    Content::Token(id) => out.push(token(id, type_id)),
                    Content::Text(which) => {
                        text(&self.texts[which], ranges[which].clone(), type_id, &mut out)
                    }
                }
            }
            out.resize(end, pad);
        }
        Ok(out)
    }

    /// One field of every row, in row-major order.
    pub fn field<T: Copy>(&self, field: Field, cast: impl Fn(i64) -> T) -> Result<Vec<T>> {
        let constant = |pad: i64, token: &dyn Fn(u32) -> i64, text: &dyn Fn(u32) -> i64| {
            self.fill(
                cast(pad),
                |_, type_id| cast(token(type_id)),
                |_, range, type_id, out| {
                    out.resize(out.len() + range.len(), cast(text(type_id)));
                },
            )
        };
        match field {
            Field::Ids => self.fill(
                cast(self.padding.id.into()),
                |id, _| cast(id.into()),
                |text, range, _, out| {
                    out.extend(text.ids.values[range].iter().map(|&id| cast(id.into())));
                },
            ),
            Field::WordIds => self.fill(
                cast(-1),
                |_, _| cast(-1),
                |text, range, _, out| {
                    out.extend(text.words[range].iter().map(|&word| cast(word.into())));
                },
            ),
            Field::AttentionMask => constant(0, &|_| 1, &|_| 1),
            Field::SpecialTokensMask => constant(1, &|_| 1, &|_| 0),
            Field::TypeIds => constant(0, &i64::from, &i64::from),
        }
    }

    pub fn spans(&self) -> Result<Vec<Span>> {
        self.fill(
            [0, 0],
            |_, _| [0, 0],
            |text, range, _, out| out.extend_from_slice(&text.spans[range]),
        )
    }
}
