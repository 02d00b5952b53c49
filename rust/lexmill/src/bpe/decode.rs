//! From ids back to text.

use serde::Deserialize;

use super::Tokenizer;
use super::byte_level;
use super::model::alphabet::fallback_byte;
use super::pre_tokenizers::{MetaspaceSpec, PrependScheme};
use super::regex::PatternSpec;
use crate::runtime::input::Texts;
use crate::runtime::{Job, Result, invalid};

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type")]
pub enum DecoderSpec {
    Sequence {
        decoders: Vec<DecoderSpec>,
    },
    Replace {
        pattern: PatternSpec,
        content: String,
    },
    Metaspace(MetaspaceSpec),
    #[serde(rename = "BPEDecoder")]
    Suffix {
        suffix: String,
    },
    ByteLevel,
    ByteFallback,
    Fuse,
    Strip {
        content: char,
        start: usize,
        stop: usize,
    },
}

/// How tokens name raw bytes.
#[derive(Clone, Copy, Default, PartialEq)]
enum Bytes {
    #[default]
    Never,
    Spelled,
    Fallback,
}

/// Replaces text within each token. The first or the last token may get nothing in its place.
struct Replacement {
    from: String,
    to: String,
    drops_in_first: bool,
    drops_in_last: bool,
}

/// A chain of decoders, in the one order that lets each token be decoded by itself.
#[derive(Default)]
pub struct Decoder {
    replacements: Vec<Replacement>,
    bytes: Bytes,
    is_fused: bool,
    /// Up to this many of this character are taken off the start of the text.
    strip: (char, usize),
    /// With no decoder at all, tokens are joined by spaces.
    is_absent: bool,
}

impl Decoder {
    pub fn new(spec: Option<DecoderSpec>) -> Result<Self> {
        let mut decoder = Self { is_absent: spec.is_none(), ..Self::default() };
        spec.map_or(Ok(()), |spec| decoder.add(spec))?;
        Ok(decoder)
    }

    fn add(&mut self, spec: DecoderSpec) -> Result<()> {
        let by_token = self.bytes == Bytes::Never && !self.is_fused;
        let mut replace = |from, to: &str, drops_in_first, drops_in_last| {
            self.replacements.push(Replacement {
                from,
                to: to.into(),
                drops_in_first,
                drops_in_last,
            });
        };
        match spec {
            DecoderSpec::Sequence { decoders } => {
                decoders.into_iter().try_for_each(|step| self.add(step))?
            }
            DecoderSpec::Replace { pattern: PatternSpec::String(from), content } if by_token => {
                replace(from, &content, false, false)
            }
            DecoderSpec::Metaspace(spec) if by_token => {
                replace(spec.replacement.into(), " ", spec.scheme() != PrependScheme::Never, false)
            }
            DecoderSpec::Suffix { suffix } if by_token => replace(suffix, " ", false, true),
            DecoderSpec::ByteLevel if by_token => {
                (self.bytes, self.is_fused) = (Bytes::Spelled, true)
            }
            DecoderSpec::ByteFallback if by_token => self.bytes = Bytes::Fallback,
            DecoderSpec::Fuse => self.is_fused = true,
            DecoderSpec::Strip { content, start, stop: 0 }
                if self.is_fused && self.strip.1 == 0 =>
            {
                self.strip = (content, start)
            }
            other => {
                return Err(invalid!(
                    "the decoder {other:?} is not supported at its place in the sequence"
                ));
            }
        }
        Ok(())
    }

    fn minds_position(&self) -> bool {
        self.is_absent
            || self.replacements.iter().any(|step| step.drops_in_first || step.drops_in_last)
    }

    fn push_token(&self, token: &str, is_first: bool, is_last: bool, out: &mut Vec<u8>) {
        let mut token = std::borrow::Cow::from(token);
        for step in self.replacements.iter() {
            let is_dropped = is_first && step.drops_in_first || is_last && step.drops_in_last;
            if token.contains(&step.from) {
                token = token.replace(&step.from, if is_dropped { "" } else { &step.to }).into();
            }
        }
        out.extend((self.is_absent && !is_first).then_some(b' '));
        if let Some(byte) =
            fallback_byte(token.as_bytes()).filter(|_| self.bytes == Bytes::Fallback)
        {
            out.push(byte);
        } else if !(self.bytes == Bytes::Spelled && byte_level::unspell(&token, out)) {
            out.extend_from_slice(token.as_bytes());
        }
    }

    /// How many bytes to take off the start, and how many characters that is.
    fn stripped(&self, text: &str, at_most: usize) -> (usize, usize) {
        let count = text.chars().take(at_most).take_while(|&char| char == self.strip.0).count();
        (count * self.strip.0.len_utf8(), count)
    }
}

/// Each token's bytes in a slot of 16, so that decoding one is a single copy.
pub struct DecodeTable {
    /// The last byte is the length, or `IRREGULAR`.
    slots: Vec<[u8; 16]>,
    long: foldhash::HashMap<u32, Vec<u8>>,
}

/// The token is long, special or missing.
const IRREGULAR: u8 = u8::MAX;
const IDS_PER_BLOCK: usize = 256;

impl DecodeTable {
    fn new(tokenizer: &Tokenizer) -> Box<Self> {
        let (mut long, mut bytes) = (foldhash::HashMap::default(), Vec::new());
        let slot = |id: u32| {
            let mut slot = [IRREGULAR; 16];
            if let Some(token) = tokenizer.decodable(id) {
                bytes.clear();
                tokenizer.decoder.push_token(&token, false, false, &mut bytes);
                if bytes.len() < 16 && !tokenizer.is_special(id) {
                    slot[..bytes.len()].copy_from_slice(&bytes);
                    slot[15] = bytes.len() as u8;
                } else {
                    long.insert(id, bytes.clone());
                }
            }
            slot
        };
        let slots = (0..tokenizer.vocab_size() as u32).map(slot).collect();
        Box::new(Self { slots, long })
    }

    fn push_all(&self, mut ids: &[u32], out: &mut Vec<u8>) -> Result<()> {
        let mut staged = [0; 16 * IDS_PER_BLOCK];
        while !ids.is_empty() {
            let (mut len, mut done) = (0, 0);
            for &id in &ids[..ids.len().min(IDS_PER_BLOCK)] {
                let Some(slot) = self.slots.get(id as usize).filter(|slot| slot[15] != IRREGULAR)
                else {
                    break;
                };
                staged[len..len + 16].copy_from_slice(slot);
                len += usize::from(slot[15]);
                done += 1;
            }
            out.extend_from_slice(&staged[..len]);
            if let Some(id) = ids.get(done).filter(|_| done < IDS_PER_BLOCK) {
                out.extend_from_slice(self.long.get(id).ok_or_else(|| unknown_id(*id))?);
                done += 1;
            }
            ids = &ids[done..];
        }
        Ok(())
    }
}

fn unknown_id(id: u32) -> crate::Error {
    invalid!("the id {id} is not in the vocabulary")
}

impl Tokenizer {
    fn push_positioned(
        &self,
        id: u32,
        is_first: bool,
        is_last: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.decoder.push_token(
            &self.decodable(id).ok_or_else(|| unknown_id(id))?,
            is_first,
            is_last,
            out,
        );
        Ok(())
    }

    fn is_fallback(&self, id: u32) -> bool {
        self.decoder.bytes == Bytes::Fallback
            && self.decodable(id).is_some_and(|token| fallback_byte(token.as_bytes()).is_some())
    }

    fn push_bytes(
        &self,
        ids: &[u32],
        is_first: bool,
        is_last: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let table = self.decode_table.get_or_init(|| DecodeTable::new(self));
        match ids {
            _ if !self.decoder.minds_position() => table.push_all(ids, out),
            [] => Ok(()),
            &[only] => self.push_positioned(only, is_first, is_last, out),
            [first, middle @ .., last] => {
                self.push_positioned(*first, is_first, false, out)?;
                table.push_all(middle, out)?;
                self.push_positioned(*last, false, is_last, out)
            }
        }
    }

    /// Appends the text of `ids`. Bytes that are not UTF-8 become U+FFFD, as in the reference.
    pub fn decode_into(
        &self,
        ids: &[u32],
        skip_special_tokens: bool,
        scratch: &mut Vec<u8>,
        text: &mut String,
    ) -> Result<()> {
        if skip_special_tokens {
            let table = self.decode_table.get_or_init(|| DecodeTable::new(self));
            let is_regular =
                |id: u32| table.slots.get(id as usize).is_some_and(|slot| slot[15] != IRREGULAR);
            let kept: Vec<u32> =
                ids.iter().copied().filter(|&id| is_regular(id) || !self.is_special(id)).collect();
            return self.decode_into(&kept, false, scratch, text);
        }
        scratch.clear();
        scratch.reserve(ids.len() * 5);
        self.push_bytes(ids, true, true, scratch)?;
        let decoded = match simdutf8::basic::from_utf8(scratch) {
            Ok(valid) => valid.into(),
            Err(_) if self.decoder.bytes == Bytes::Fallback => self.decode_by_runs(ids)?.into(),
            Err(_) => String::from_utf8_lossy(scratch),
        };
        text.push_str(&decoded[self.decoder.stripped(&decoded, self.decoder.strip.1).0..]);
        Ok(())
    }

    /// A run of byte tokens that is not UTF-8 as a whole gives one U+FFFD for each of them.
    fn decode_by_runs(&self, ids: &[u32]) -> Result<String> {
        let (mut text, mut done) = (String::new(), 0);
        for run in ids.chunk_by(|&a, &b| self.is_fallback(a) == self.is_fallback(b)) {
            let mut bytes = Vec::new();
            self.push_bytes(run, done == 0, done + run.len() == ids.len(), &mut bytes)?;
            text += &String::from_utf8(bytes).unwrap_or_else(|_| "\u{fffd}".repeat(run.len()));
            done += run.len();
        }
        Ok(text)
    }

    pub fn decode(&self, ids: &[u32], skip_special_tokens: bool) -> Result<String> {
        let mut text = String::new();
        self.decode_into(ids, skip_special_tokens, &mut Vec::new(), &mut text)?;
        Ok(text)
    }

    /// Hands the texts of `rows` to `sink` a chunk at a time, in order.
    pub fn decode_batch<'a>(
        &self,
        mut rows: impl Iterator<Item = &'a [u32]>,
        skip_special_tokens: bool,
        job: &Job,
        sink: impl FnMut(Texts) -> Result<()>,
    ) -> Result<()> {
        let chunks = std::iter::from_fn(|| {
            let (mut chunk, mut ids) = (Vec::new(), 0);
            while let Some(row) = (ids < 1 << 14).then(|| rows.next()).flatten() {
                ids += row.len() + 1;
                chunk.push(row);
            }
            (ids > 0).then_some(Ok((chunk, ids)))
        });
        let decode = |scratch: &mut Vec<u8>, (chunk, ids): (Vec<&[u32]>, usize)| {
            let mut texts = Texts { joined: String::with_capacity(ids * 5), ..Texts::default() };
            for row in chunk {
                self.decode_into(row, skip_special_tokens, scratch, &mut texts.joined)?;
                texts.end_text();
            }
            Ok(texts)
        };
        job.stream(chunks, Vec::new, decode, sink).map(drop)
    }
}

/// Decodes ids as they arrive. The pieces that it returns join to the text of all the ids.
#[derive(Default)]
pub struct DecodeStream {
    pub skip_special_tokens: bool,
    has_begun: bool,
    /// Bytes of a character that is not complete yet.
    pending: Vec<u8>,
    /// What the last token adds only if another follows: the space of a word suffix.
    withheld: Vec<u8>,
    stripped: usize,
}

impl DecodeStream {
    pub fn new(skip_special_tokens: bool) -> Self {
        Self { skip_special_tokens, ..Self::default() }
    }

    /// The text that `id` completes.
    pub fn step(&mut self, tokenizer: &Tokenizer, id: u32) -> Result<String> {
        if self.skip_special_tokens && tokenizer.is_special(id) {
            return Ok(String::new());
        }
        let (mut as_last, mut as_inner) = (Vec::new(), Vec::new());
        tokenizer.push_positioned(id, !self.has_begun, true, &mut as_last)?;
        tokenizer.push_positioned(id, !self.has_begun, false, &mut as_inner)?;
        self.has_begun = true;
        self.pending.append(&mut self.withheld);
        self.withheld = as_inner.strip_prefix(&as_last[..]).unwrap_or_default().to_vec();
        self.pending.append(&mut as_last);
        let is_unfinished = |bytes: &[u8]| {
            std::str::from_utf8(bytes).is_err_and(|error| error.error_len().is_none())
        };
        let tail = self
            .pending
            .utf8_chunks()
            .last()
            .map(|chunk| chunk.invalid())
            .filter(|tail| is_unfinished(tail));
        Ok(self.take(tokenizer, self.pending.len() - tail.map_or(0, <[u8]>::len)))
    }

    /// What is left when the ids end inside a character.
    pub fn finish(&mut self, tokenizer: &Tokenizer) -> String {
        self.take(tokenizer, self.pending.len())
    }

    fn take(&mut self, tokenizer: &Tokenizer, len: usize) -> String {
        let (decoder, mut text) = (&tokenizer.decoder, String::new());
        for chunk in self.pending[..len].utf8_chunks() {
            let marks = if decoder.bytes == Bytes::Fallback { usize::MAX } else { 1 };
            text += chunk.valid();
            text.extend(chunk.invalid().iter().take(marks).map(|_| char::REPLACEMENT_CHARACTER));
        }
        self.pending.drain(..len);
        let (bytes, count) = decoder.stripped(&text, decoder.strip.1 - self.stripped);
        self.stripped = if bytes < text.len() { decoder.strip.1 } else { self.stripped + count };
        text.split_off(bytes)
    }
}
