//! Encodes one text at a time.

use std::cell::Cell;
use std::ops::Range;

use super::Tokenizer;
use super::added::Specials;
use super::model::{Dropper, PieceEncoder, PieceScratch};
use super::offsets::SpanFinder;
use super::pipeline::{Run, Sink, Workspace};
use super::segment::{Segment, Span};
use super::split::{Splitter, family, pieces};
use crate::runtime::input::Part;
use crate::runtime::memory::reserve_ahead;
use crate::runtime::{Ragged, Result};

/// BPE-dropout (Provilkov et al., 2020): at every step, each merge is skipped with `probability`.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    pub probability: f64,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct EncodeOptions<'a> {
    /// Whether the post-processor's tokens go around each text.
    pub add_special_tokens: bool,
    pub specials: Specials<'a>,
    pub dropout: Option<Dropout>,
    pub with_spans: bool,
    /// Ends every text that does not end in it already.
    pub end_token: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Encoded {
    /// A row for each text.
    pub ids: Ragged<u32>,
    /// One for each id, if asked for. Tokens that the text does not spell have `[0, 0]`.
    pub spans: Vec<Span>,
    /// For each id the index of its word, if the texts came as words.
    pub words: Vec<i32>,
}

impl Encoded {
    pub fn append(&mut self, other: &Self) {
        reserve_ahead(&mut self.ids.values, other.ids.values.len());
        reserve_ahead(&mut self.spans, other.spans.len());
        self.ids.append(&other.ids);
        self.spans.extend_from_slice(&other.spans);
    }
}

#[derive(Default)]
struct Scratch {
    workspace: Workspace,
    pieces: PieceScratch,
    by_piece: Ragged<u32>,
}

impl Scratch {
    /// Inlined, its stack frame would be probed on every call.
    #[cold]
    #[inline(never)]
    fn allocate() -> Box<Self> {
        Box::default()
    }
}

thread_local! {
    static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

pub(super) struct Encoder<'a> {
    tokenizer: &'a Tokenizer,
    options: &'a EncodeOptions<'a>,
    dropout: Option<Dropper>,
    scratch: Box<Scratch>,
    /// Lacks the ids of deferred pieces until [`Self::settle`].
    pub out: Encoded,
}

impl<'a> Encoder<'a> {
    /// Encoders with different `stream` numbers draw independent dropout.
    pub fn new(
        tokenizer: &'a Tokenizer,
        options: &'a EncodeOptions<'a>,
        stream: usize,
    ) -> Result<Self> {
        let start = |Dropout { probability, seed }| Dropper::new(probability, seed, stream as u64);
        let dropout =
            options.dropout.filter(|dropout| dropout.probability != 0.0).map(start).transpose()?;
        let scratch = SCRATCH.take().unwrap_or_else(Scratch::allocate);
        Ok(Self { tokenizer, options, dropout, scratch, out: Encoded::default() })
    }

    pub fn settle(&mut self) {
        let (model, scratch) = (&self.tokenizer.model, &mut self.scratch.pieces);
        PieceEncoder { model, scratch, rows: &mut self.out.ids }.settle();
    }

    pub fn finish(mut self) -> Encoded {
        self.settle();
        if !self.scratch.workspace.is_large() {
            SCRATCH.set(Some(self.scratch));
        }
        self.out
    }

    /// Encodes a text, or a part of one, with the tokens that go around it.
    pub fn push(&mut self, part: Part) -> Result<()> {
        let [before, after] = self.tokenizer.template.around();
        let adds = self.options.add_special_tokens;
        self.push_tokens(before.filter(|_| adds && part.is_start));
        self.push_text(part.text, part.is_start)?;
        if part.is_end {
            let mut last = None;
            self.push_tokens(after.filter(|_| adds).inspect(|&id| last = Some(id)));
            self.push_tokens(self.options.end_token.filter(|&id| last != Some(id)).into_iter());
            self.out.ids.end_row();
        }
        Ok(())
    }

    fn push_tokens(&mut self, ids: impl Iterator<Item = u32>) {
        self.out.ids.values.extend(ids);
        if self.options.with_spans {
            self.out.spans.resize(self.out.ids.values.len(), [0, 0]);
        }
    }

    /// Adds the text's own tokens to the open row.
    pub fn push_text(&mut self, text: &str, is_start: bool) -> Result<()> {
        let Tokenizer { pipeline, model, spec, .. } = self.tokenizer;
        let specials = match self.options.specials {
            Specials::AsLoaded if spec.specials_are_text => Specials::Only(&[]),
            chosen => chosen,
        };
        let run = Run {
            is_start,
            specials,
            tracks_origins: self.options.with_spans,
            joins: model.word_joins(),
            words: &Splitter::Known(family::GPT2),
        };
        let Scratch { workspace, pieces: scratch, by_piece } = &mut *self.scratch;
        let mut sink = TokenSink {
            encoder: PieceEncoder { model, scratch, rows: &mut self.out.ids },
            by_piece,
            spans: run.tracks_origins.then(|| SpanFinder::new(self.tokenizer, &mut self.out.spans)),
            dropout: self.dropout.as_mut(),
        };
        pipeline.run(text, run, workspace, &mut sink)
    }
}

struct TokenSink<'a> {
    encoder: PieceEncoder<'a>,
    by_piece: &'a mut Ragged<u32>,
    spans: Option<SpanFinder<'a>>,
    dropout: Option<&'a mut Dropper>,
}

impl TokenSink<'_> {
    fn needs_each_piece(&self) -> bool {
        self.dropout.is_some() || self.spans.is_some()
    }
}

impl Sink for TokenSink<'_> {
    fn added(&mut self, id: u32, segment: &Segment, range: Range<usize>) {
        self.encoder.rows.values.push(id);
        if let Some(spans) = &mut self.spans {
            spans.added(segment, range);
        }
    }

    fn pieces(&mut self, segment: &Segment, bounds: &[u32]) {
        let padded = segment.padded().as_bytes();
        if !self.needs_each_piece() {
            return self.encoder.push_text(padded, bounds);
        }
        let PieceEncoder { model, scratch, rows } = &mut self.encoder;
        self.by_piece.clear();
        let mut encoder = PieceEncoder { model, scratch, rows: self.by_piece };
        match &mut self.dropout {
            Some(dropper) => encoder.push_rows_with_dropout(padded, bounds, dropper),
            None => {
                encoder.push::<true>(padded, bounds);
                encoder.settle();
            }
        }
        rows.values.extend_from_slice(&self.by_piece.values);
        if let Some(spans) = &mut self.spans {
            pieces(bounds)
                .zip(self.by_piece.rows())
                .for_each(|(piece, ids)| spans.piece(segment, piece, ids));
        }
    }

    fn unsplit(
        &mut self,
        segment: &Segment,
        Range { mut start, end }: Range<usize>,
        mut split: impl FnMut(&mut Self, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (model, text) = (self.encoder.model, &segment.padded()[..end]);
        while !self.needs_each_piece()
            && let Some(before) = model.find_solitary(&text[start..])
        {
            split(self, start..start + before)?;
            start += before;
            start += model.push_solitary(&text[start..], &mut self.encoder.rows.values);
        }
        split(self, start..end)
    }
}

impl Tokenizer {
    /// Encodes one text on this thread.
    pub fn encode(&self, text: &str, options: &EncodeOptions) -> Result<Encoded> {
        let mut encoder = Encoder::new(self, options, 0)?;
        encoder.out.ids.values.reserve(text.len() / 2 + 16);
        encoder.push(Part { text, is_start: true, is_end: true })?;
        Ok(encoder.finish())
    }
}
