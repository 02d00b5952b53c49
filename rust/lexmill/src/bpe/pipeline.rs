//! From text to pieces: added tokens, then normalizers, a prefix, and splitters.

use std::ops::Range;

use super::added::{AddedToken, Matcher, Specials};
use super::formats::Spec;
use super::model::Joins;
use super::model::alphabet::Spelling;
use super::normalize::{Normalizer, NormalizerSpec};
use super::pre_tokenizers::{self, PreTokenizerSpec, PrependScheme};
use super::regex::PatternSpec;
use super::segment::Segment;
use super::split::{self, Bounds, Packed, Splitter};
use crate::runtime::{Result, ensure};

/// Positions are 32 bits wide. The limit is on a stretch of text that cannot be cut.
const MAX_TEXT_BYTES: usize = i32::MAX as usize;

/// What a ByteLevel or Metaspace step does to each stretch of text between added tokens.
struct Prefix {
    /// Put first, unless the text starts with it or with a space.
    mark: char,
    scheme: PrependScheme,
    /// Writes spaces as the mark.
    replace_spaces: Option<Normalizer>,
}

pub trait Sink {
    fn added(&mut self, id: u32, segment: &Segment, range: Range<usize>);
    fn pieces(&mut self, segment: &Segment, bounds: &[u32]);

    /// Takes a stretch that the model has no splitter for. `split` sends any part back as pieces.
    fn unsplit(
        &mut self,
        _segment: &Segment,
        range: Range<usize>,
        mut split: impl FnMut(&mut Self, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        split(self, range)
    }
}

#[derive(Default)]
pub struct Workspace {
    source: Segment,
    normalized: [Segment; 2],
    prefixed: Segment,
    splitting: Splitting,
}

#[derive(Default)]
struct Splitting {
    bounds: Bounds,
    packed: Packed,
}

impl Workspace {
    pub fn is_large(&self) -> bool {
        self.source.capacity() > 1 << 20
    }
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// False for the later parts of a long text that was cut.
    pub is_start: bool,
    pub specials: Specials<'a>,
    pub tracks_origins: bool,
    /// Lets a model with no splitter, such as Llama 2's, still work a word at a time.
    pub joins: Option<&'a Joins>,
    /// Proposes where its words end. Cuts that a merge could cross are dropped.
    pub words: &'a Splitter,
}

pub struct Pipeline {
    pub spelling: Spelling,
    pub raw_tokens: Matcher,
    normalizers: Vec<Normalizer>,
    pub normalized_tokens: Matcher,
    prefix: Option<Prefix>,
    splitters: Vec<Splitter>,
}

impl Pipeline {
    pub fn new(spec: &Spec) -> Result<Self> {
        let (mut normalizers, mut steps) = (spec.normalizers()?, spec.pre_tokenizers()?);
        let (normalized, raw): (Vec<_>, Vec<_>) =
            spec.added_tokens.iter().cloned().partition(|token| token.normalized);
        let folded = normalized
            .is_empty()
            .then(|| fold_space_replacement(&mut normalizers, &mut steps))
            .flatten();
        let (mut spelling, mut prefix) = (Spelling::Chars { space: folded.unwrap_or(' ') }, None);
        for (index, step) in steps.iter().enumerate() {
            match step {
                &PreTokenizerSpec::ByteLevel { add_prefix_space, .. } => {
                    ensure!(
                        index + 1 == steps.len(),
                        "a pre-tokenizer after ByteLevel is not supported"
                    );
                    ensure!(
                        index == 0 || !add_prefix_space,
                        "ByteLevel's add_prefix_space after another pre-tokenizer is not supported"
                    );
                    spelling = Spelling::Bytes;
                    if add_prefix_space {
                        prefix = Some(Prefix {
                            mark: ' ',
                            scheme: PrependScheme::Always,
                            replace_spaces: None,
                        });
                    }
                }
                PreTokenizerSpec::Metaspace(metaspace) => {
                    ensure!(index == 0, "Metaspace after another pre-tokenizer is not supported");
                    let (mark, mut replace_spaces) = (metaspace.replacement, None);
                    if steps.len() == 1 && metaspace.split == Some(false) {
                        spelling = Spelling::Chars { space: mark };
                    } else {
                        let pattern = PatternSpec::String(" ".into());
                        replace_spaces = Some(Normalizer::new(&NormalizerSpec::Replace {
                            pattern,
                            content: mark.into(),
                        })?);
                    }
                    prefix = Some(Prefix { mark, scheme: metaspace.scheme(), replace_spaces });
                }
                _ => {}
            }
        }
        let splitters = pre_tokenizers::splitters(&steps)?;
        let sees_white_space = |token: &AddedToken| {
            token.lstrip
                || token.rstrip
                || token.content.contains(|char: char| !char.is_ascii_graphic())
        };
        if splitters.iter().any(Splitter::drops_white_space)
            && !normalized.iter().any(sees_white_space)
        {
            skip_idle_collapse(&mut normalizers);
        }
        let normalizers: Vec<_> = normalizers.iter().map(Normalizer::new).collect::<Result<_>>()?;
        let normalize_content = |token: AddedToken| {
            let (mut source, mut spares) = <(Segment, [Segment; 2])>::default();
            let range = source.load(&token.content, false);
            let (segment, range) = normalize(&normalizers, &source, range, true, &mut spares)?;
            Ok(AddedToken { content: segment.padded()[range].to_owned(), ..token })
        };
        Ok(Self {
            spelling,
            raw_tokens: Matcher::new(raw),
            normalized_tokens: Matcher::new(
                normalized.into_iter().map(normalize_content).collect::<Result<_>>()?,
            ),
            normalizers,
            prefix,
            splitters,
        })
    }

    pub fn has_splitter(&self) -> bool {
        !self.splitters.is_empty()
    }

    /// Whether the start of a stretch of text is treated unlike the rest.
    pub fn marks_starts(&self) -> bool {
        self.prefix.is_some()
            || self.normalizers.iter().any(|step| matches!(step, Normalizer::Prepend(_)))
    }

    pub fn run(
        &self,
        text: &str,
        run: Run,
        workspace: &mut Workspace,
        sink: &mut impl Sink,
    ) -> Result<()> {
        ensure!(
            text.len() <= MAX_TEXT_BYTES,
            "a text of over 2 GiB that cannot be cut; divide it into documents"
        );
        let Workspace { source, normalized: spares, prefixed, splitting } = workspace;
        // After normalizers, only the origins tell whether a stretch starts the text.
        let first_only =
            self.prefix.as_ref().is_some_and(|prefix| prefix.scheme == PrependScheme::First);
        let asks_origins = first_only && !self.normalizers.is_empty();
        let whole = source.load(text, run.tracks_origins || asks_origins);
        self.raw_tokens.split(source.padded(), whole, run.specials, |range, id| {
            if let Some(id) = id {
                sink.added(id, source, range);
                return Ok(());
            }
            let continues = !run.is_start && range.start == 0;
            let (segment, range) = normalize(&self.normalizers, source, range, !continues, spares)?;
            ensure!(
                range.end <= MAX_TEXT_BYTES,
                "a text of over 2 GiB once normalized; divide it into documents"
            );
            self.normalized_tokens.split(segment.padded(), range, run.specials, |range, id| {
                if let Some(id) = id {
                    sink.added(id, segment, range);
                    return Ok(());
                }
                let Some(prefix) = &self.prefix else {
                    return self.split(segment, range, &run, splitting, sink);
                };
                let is_wanted = match prefix.scheme {
                    PrependScheme::Always => !(continues && range.start == 0),
                    PrependScheme::First if asks_origins => {
                        run.is_start && segment.span(range.clone())[0] == 0
                    }
                    PrependScheme::First => run.is_start && range.start == 0,
                    PrependScheme::Never => false,
                };
                let range = prefix.apply(segment, range, is_wanted, prefixed)?;
                self.split(prefixed, range, &run, splitting, sink)
            })
        })
    }

    fn split(
        &self,
        segment: &Segment,
        range: Range<usize>,
        run: &Run,
        Splitting { bounds, packed }: &mut Splitting,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let padded = segment.padded();
        if self.splitters.iter().any(Splitter::removes) {
            let drops = self.splitters[0].drops_white_space();
            let emit = &mut |packed: &Segment, bounds: &[u32]| sink.pieces(packed, bounds);
            packed.restart_from(segment);
            split::split(&self.splitters, padded, range, bounds, &mut |bounds| {
                packed.extend(segment, bounds, drops, emit)
            })?;
            packed.flush(segment, emit);
            return Ok(());
        }
        let Some(joins) = run.joins.filter(|_| self.splitters.is_empty()) else {
            return split::split(&self.splitters, padded, range, bounds, &mut |bounds| {
                sink.pieces(segment, bounds)
            });
        };
        sink.unsplit(segment, range, |sink, range| {
            let (can_join, mut start, end) = (joins.test(), range.start as u32, range.end);
            split::split(std::slice::from_ref(run.words), padded, range, bounds, &mut |bounds| {
                let mut kept = 0;
                bounds[0] = start;
                for index in 1..bounds.len() {
                    let cut = bounds[index] as usize;
                    bounds[kept + 1] = cut as u32;
                    kept += usize::from((cut == end) | !can_join(padded.as_bytes(), cut));
                }
                start = bounds[kept];
                sink.pieces(segment, &bounds[..=kept]);
            })
        })
    }
}

impl Prefix {
    fn apply(
        &self,
        source: &Segment,
        range: Range<usize>,
        is_wanted: bool,
        out: &mut Segment,
    ) -> Result<Range<usize>> {
        out.restart_from(source);
        if is_wanted && !source.padded()[range.clone()].starts_with([' ', self.mark]) {
            out.push_char(
                if self.replace_spaces.is_some() { self.mark } else { ' ' },
                source,
                range.start,
            );
        }
        match &self.replace_spaces {
            Some(replace) => replace.apply(source, range, true, out)?,
            None => out.copy(source, range),
        }
        Ok(out.seal())
    }
}

fn normalize<'a>(
    normalizers: &[Normalizer],
    source: &'a Segment,
    mut range: Range<usize>,
    is_start: bool,
    [current, next]: &'a mut [Segment; 2],
) -> Result<(&'a Segment, Range<usize>)> {
    for (index, normalizer) in normalizers.iter().enumerate() {
        next.restart_from(source);
        normalizer.apply(if index == 0 { source } else { current }, range, is_start, next)?;
        range = next.seal();
        std::mem::swap(current, next);
    }
    Ok((if normalizers.is_empty() { source } else { current }, range))
}

/// Where all white space is dropped in the end, there is no need to collapse its runs first.
fn skip_idle_collapse(normalizers: &mut Vec<NormalizerSpec>) {
    let last = normalizers.iter().rposition(|step| *step != NormalizerSpec::Lowercase);
    if let Some(last) = last.filter(|&last| normalizers[last].collapses_white_space()) {
        normalizers.remove(last);
    }
}

/// If the last thing done to the text is to write spaces as one character, removes that step and
/// returns the character, for the model to do in passing.
fn fold_space_replacement(
    normalizers: &mut Vec<NormalizerSpec>,
    steps: &mut Vec<PreTokenizerSpec>,
) -> Option<char> {
    let space = PatternSpec::String(" ".into());
    let mark = normalizers.last()?.space_mark()?;
    // Gemma splits on the spaces that it has just replaced, which does nothing.
    let is_idle = |step: &PreTokenizerSpec| matches!(step, PreTokenizerSpec::Split { pattern, invert: false, .. } if *pattern == space);
    steps.iter().all(is_idle).then_some(())?;
    steps.clear();
    normalizers.pop();
    if let Some(NormalizerSpec::Prepend { prepend }) = normalizers.last_mut() {
        *prepend = prepend.replace(mark, " ");
    }
    Some(mark)
}
