//! Encodes one text at a time.

use std::cell::Cell;

use super::Tokenizer;
use super::added::Specials;
use super::model::{Dropper, PieceEncoder, PieceScratch};
use super::offsets::SpanFinder;
use super::pipeline::{Run, Workspace};
use super::segment::Span;
use super::sinks::{IdSink, PieceSink};
use super::split::{Splitter, family};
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
    /// Ends every text, unless the post-processor has just added it.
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
    rows: Ragged<u32>,
}

impl Scratch {
    /// This thread's. After an error it is not put back, as it may hold deferred pieces.
    #[inline]
    fn take() -> Box<Self> {
        SCRATCH.take().unwrap_or_else(Self::allocate)
    }

    #[inline]
    fn put_back(self: Box<Self>) {
        if !self.workspace.is_large() {
            SCRATCH.set(Some(self));
        }
    }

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
        Ok(Self { tokenizer, options, dropout, scratch: Scratch::take(), out: Encoded::default() })
    }

    pub fn settle(&mut self) {
        let (model, scratch) = (&self.tokenizer.model, &mut self.scratch.pieces);
        PieceEncoder { model, scratch, rows: &mut self.out.ids }.settle();
    }

    pub fn finish(mut self) -> Encoded {
        self.settle();
        self.scratch.put_back();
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
        let Tokenizer { pipeline, model, .. } = self.tokenizer;
        let run = self.tokenizer.run(self.options, is_start);
        let Scratch { workspace, pieces: scratch, rows } = &mut *self.scratch;
        let Encoded { ids, spans, .. } = &mut self.out;
        if !run.tracks_origins && self.dropout.is_none() {
            let mut sink = IdSink::<false>(PieceEncoder { model, scratch, rows: ids });
            return pipeline.run(text, run, workspace, &mut sink);
        }
        if let Some(dropper) = &mut self.dropout {
            dropper.begin(text);
        }
        let mut sink = PieceSink {
            encoder: PieceEncoder { model, scratch, rows },
            ids: &mut ids.values,
            spans: run.tracks_origins.then(|| SpanFinder::new(self.tokenizer, spans)),
            dropout: self.dropout.as_mut(),
        };
        pipeline.run(text, run, workspace, &mut sink)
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

    /// Lends the ids of one text to `read`. For a short text, that is quicker than [`Self::encode`].
    #[inline]
    pub fn with_ids<T>(
        &self,
        text: &str,
        add_special_tokens: bool,
        read: impl FnOnce(&[u32]) -> T,
    ) -> Result<T> {
        let mut scratch = Scratch::take();
        self.encode_lone(text, add_special_tokens, &mut scratch)?;
        let result = read(&scratch.rows.values);
        scratch.put_back();
        Ok(result)
    }

    fn encode_lone(&self, text: &str, adds: bool, scratch: &mut Scratch) -> Result<()> {
        let Scratch { workspace, pieces: scratch, rows } = scratch;
        let ([before, after], options) = (self.template.around(), EncodeOptions::default());
        rows.clear();
        rows.values.extend(before.filter(|_| adds));
        let mut sink = IdSink::<true>(PieceEncoder { model: &self.model, scratch, rows });
        self.pipeline.run(text, self.run(&options, true), workspace, &mut sink)?;
        sink.0.settle();
        rows.values.extend(after.filter(|_| adds));
        Ok(())
    }

    #[inline]
    fn run<'a>(&'a self, options: &EncodeOptions<'a>, is_start: bool) -> Run<'a> {
        let specials = match options.specials {
            Specials::AsLoaded if self.spec.specials_are_text => Specials::Only(&[]),
            chosen => chosen,
        };
        Run {
            is_start,
            specials,
            tracks_origins: options.with_spans,
            joins: self.model.word_joins(),
            words: &Splitter::Known(family::GPT2),
        }
    }
}
