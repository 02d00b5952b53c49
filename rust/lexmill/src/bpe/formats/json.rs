//! Hugging Face's tokenizer.json, and the older vocab.json with merges.txt.

use std::fmt;
use std::path::Path;

use serde::de::{DeserializeSeed, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Spec;
use crate::bpe::added::AddedToken;
use crate::bpe::model::Tables;
use crate::bpe::model::alphabet::ModelOptions;
use crate::bpe::{Tokenizer, byte_level};
use crate::runtime::input::{Append, Texts, lines, read_to_string};
use crate::runtime::{Result, ensure, invalid};

#[derive(Deserialize, serde::Serialize)]
struct File<Part, Tokens, Vocab, Merges> {
    #[serde(default)]
    version: String,
    #[serde(default)]
    truncation: Part,
    #[serde(default)]
    padding: Part,
    #[serde(default)]
    added_tokens: Tokens,
    #[serde(default)]
    normalizer: Part,
    #[serde(default)]
    pre_tokenizer: Part,
    #[serde(default)]
    post_processor: Part,
    #[serde(default)]
    decoder: Part,
    model: ModelEntry<Vocab, Merges>,
}

#[derive(Deserialize, serde::Serialize)]
struct ModelEntry<Vocab, Merges> {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(flatten)]
    options: ModelOptions,
    vocab: Vocab,
    merges: Option<Merges>,
}

impl Tokenizer {
    pub fn from_json(json: &str) -> Result<Self> {
        let file: File<Value, Vec<AddedToken>, Vocab, Merges> = serde_json::from_str(json).map_err(|error| {
            invalid!("not a tokenizer.json ({error}); for a rank file use from_tiktoken, and for vocab.json use from_vocab_merges")
        })?;
        let File {
            truncation,
            padding,
            normalizer,
            pre_tokenizer,
            post_processor,
            decoder,
            model,
            ..
        } = file;
        // Old files do not name their model.
        let guess = if model.merges.is_some() {
            "BPE"
        } else if model.vocab.is_list {
            "Unigram"
        } else {
            "WordPiece"
        };
        let kind = model.kind.as_deref().unwrap_or(guess);
        ensure!(
            kind == "BPE",
            "the model is {kind}, which is not supported: lexmill runs BPE models only"
        );
        let tables = tables(&model.vocab, &model.merges.unwrap_or_default())?;
        let mut spec = Spec {
            truncation,
            padding,
            normalizer,
            pre_tokenizer,
            post_processor,
            decoder,
            model: model.options,
            ..Spec::default()
        };
        spec.add_tokens(file.added_tokens, &tables.tokens, model.vocab.ids.len());
        Self::imported(spec, tables)
    }

    /// Reads a byte-level vocabulary. `special_tokens` that it lacks get new ids.
    pub fn from_vocab_merges(
        vocab_path: &Path,
        merges_path: &Path,
        pattern: &str,
        special_tokens: &[String],
    ) -> Result<Self> {
        let vocab: Vocab = serde_json::from_str(&read_to_string(vocab_path, None)?)
            .map_err(|error| invalid!("{}: not a vocab.json ({error})", vocab_path.display()))?;
        let mut merges = Merges::default();
        for (number, line) in (1..).zip(lines(&read_to_string(merges_path, None)?)) {
            let is_merge = !(line.starts_with("#version") || line.trim_ascii().is_empty());
            ensure!(
                !is_merge || merges.push_line(line.trim_ascii()),
                "{}, line {number}: expected two tokens with a space between them",
                merges_path.display()
            );
        }
        ensure!(!merges.0.is_empty(), "{}: the file has no merges", merges_path.display());
        ensure!(
            merges.are_of_bytes(),
            "{}: the merges are of characters or marked words, not of bytes; load the model's \
             tokenizer.json",
            merges_path.display()
        );
        let tables = tables(&vocab, &merges).map_err(|error| error.at(merges_path.display()))?;
        let mut spec = Spec::byte_level(pattern)?;
        spec.add_tokens(
            special_tokens.iter().map(|token| AddedToken::special(token)).collect(),
            &tables.tokens,
            tables.tokens.len(),
        );
        Self::imported(spec, tables)
    }

    pub fn to_json(&self, pretty: bool) -> String {
        let Spec {
            truncation,
            padding,
            added_tokens,
            normalizer,
            pre_tokenizer,
            post_processor,
            decoder,
            model: options,
            ..
        } = &self.spec;
        let tokens = &self.model.tables.tokens;
        let texts: Vec<_> = tokens.texts().map(Option::unwrap_or_default).collect();
        let mut vocab: Vec<_> = texts.iter().copied().zip(0..).collect();
        vocab.retain(|&(text, id)| !text.is_empty() || tokens.has(id));
        // Readers number the other added tokens themselves, so where there are gaps they are listed.
        let unlisted = || added_tokens.iter().filter(|token| !tokens.has(token.id));
        if !unlisted().zip(vocab.len() as u32..).all(|(token, id)| token.id == id) {
            vocab.extend(unlisted().map(|token| (token.content.as_str(), token.id)));
        }
        let halves = |&[left, right, _]: &[u32; 3]| [left, right].map(|id| texts[id as usize]);
        let model = ModelEntry {
            kind: Some("BPE".into()),
            options: options.clone(),
            vocab: InOrder(vocab),
            merges: Some(self.model.tables.merges().iter().map(halves).collect::<Vec<_>>()),
        };
        let file = File {
            version: "1.0".into(),
            truncation,
            padding,
            added_tokens,
            normalizer,
            pre_tokenizer,
            post_processor,
            decoder,
            model,
        };
        let write = if pretty { serde_json::to_string_pretty } else { serde_json::to_string };
        write(&file).expect("plain data")
    }
}

fn tables(vocab: &Vocab, merges: &Merges) -> Result<Tables> {
    let tokens = super::numbered(vocab.ids.iter().copied().zip(vocab.tokens.iter()).collect())?;
    // The two halves of a merge lie side by side, which spells the merged token too.
    let halves = &merges.0;
    let mut names = (0..halves.len() / 2).flat_map(|rank| {
        let (left, right) = (halves.range(2 * rank), halves.range(2 * rank + 1));
        [left.clone(), right.clone(), left.start..right.end]
            .map(|range| &halves.joined.as_bytes()[range])
    });
    let ids = tokens.find_all(names.clone());
    if let Some(missing) = ids.iter().position(Option::is_none).and_then(|index| names.nth(index)) {
        return Err(invalid!(
            "a merge needs the token {:?}, which the vocabulary lacks",
            String::from_utf8_lossy(missing)
        ));
    }
    Tables::new(
        tokens,
        ids.as_chunks::<3>().0.iter().map(|ids| ids.map(Option::unwrap_or_default)).collect(),
    )
}

/// A JSON object whose entries keep their order.
struct InOrder<K>(Vec<(K, u32)>);

impl<K: Serialize> Serialize for InOrder<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, id)| (key, id)))
    }
}

type Parsed<T, E> = std::result::Result<T, E>;

/// Read into one buffer: an allocation for each token would take most of the loading time.
#[derive(Default)]
struct Vocab {
    tokens: Texts,
    ids: Vec<u32>,
    is_list: bool,
}

impl<'de> Deserialize<'de> for Vocab {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Parsed<Self, D::Error> {
        parser.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Vocab {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object of tokens and their ids")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Parsed<Self, A::Error> {
        while map.next_key_seed(Append(&mut self.tokens.joined))?.is_some() {
            self.tokens.end_text();
            self.ids.push(map.next_value()?);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Parsed<Self, A::Error> {
        IgnoredAny.visit_seq(list).map(|_| Self { is_list: true, ..self })
    }
}

/// Left and right halves, in turn.
#[derive(Default)]
struct Merges(Texts);

impl Merges {
    fn push_line(&mut self, line: &str) -> bool {
        let halves = line.split_once(' ').filter(|(_, right)| !right.contains(' '));
        halves.map(|(left, right)| [left, right].map(|half| self.0.push(half))).is_some()
    }

    /// Among bytes, a token that ends in an end-of-word mark could only come of a merge.
    fn are_of_bytes(&self) -> bool {
        let Self(halves) = self;
        let merged = |rank| &halves.joined[halves.range(2 * rank).start..halves.ends[2 * rank + 1]];
        let is_built = |marked| (0..halves.len() / 2).any(|rank| merged(rank) == marked);
        halves.iter().find(|half| half.ends_with("</w>")).is_none_or(is_built)
            && byte_level::unspell(&halves.joined, &mut Vec::new())
    }
}

impl<'de> Deserialize<'de> for Merges {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Parsed<Self, D::Error> {
        parser.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Merges {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of merges")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Parsed<Self, A::Error> {
        while list.next_element_seed(OneMerge(&mut self))?.is_some() {}
        Ok(self)
    }
}

/// `"a b"` or `["a", "b"]`.
struct OneMerge<'a>(&'a mut Merges);

impl<'de> DeserializeSeed<'de> for OneMerge<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Parsed<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for OneMerge<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a merge of two tokens")
    }

    fn visit_str<E: serde::de::Error>(self, line: &str) -> Parsed<(), E> {
        if self.0.push_line(line) {
            Ok(())
        } else {
            Err(E::custom(format!("the merge {line:?} is not two tokens")))
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Parsed<(), A::Error> {
        let halves = &mut self.0.0;
        for read in 0..2 {
            pair.next_element_seed(Append(&mut halves.joined))?
                .ok_or_else(|| A::Error::invalid_length(read, &"two tokens"))?;
            halves.end_text();
        }
        Ok(())
    }
}
