//! All of a tokenizer but its vocabulary and merges, in tokenizer.json's terms.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::bpe::added::AddedToken;
use crate::bpe::decode::DecoderSpec;
use crate::bpe::dialect::in_common_syntax;
use crate::bpe::model::alphabet::ModelOptions;
use crate::bpe::normalize::NormalizerSpec;
use crate::bpe::pre_tokenizers::PreTokenizerSpec;
use crate::bpe::regex::{Pattern, PatternSpec};
use crate::bpe::split::Behavior;
use crate::bpe::split::family::{Family, GPT2, portable_spelling};
use crate::bpe::template::PostProcessorSpec;
use crate::runtime::{Lexicon, Result, invalid};

/// Components stay as JSON, so that saving writes back what was read.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Spec {
    pub truncation: Value,
    pub padding: Value,
    /// In order of id.
    pub added_tokens: Vec<AddedToken>,
    pub normalizer: Value,
    pub pre_tokenizer: Value,
    pub post_processor: Value,
    pub decoder: Value,
    pub model: ModelOptions,
    /// Whether text that spells a special token stays text by default, as in tiktoken.
    pub specials_are_text: bool,
}

fn component<T: DeserializeOwned>(role: &str, value: &Value) -> Result<Option<T>> {
    Option::deserialize(value).map_err(|error| {
        let cause = error
            .to_string()
            .replace("unknown variant", "lexmill lacks")
            .replace("expected one of", "and has");
        invalid!("the {role} is not supported: {cause}")
    })
}

impl Spec {
    /// A byte-level tokenizer that splits by this regex, or by the known pattern of this name.
    pub fn byte_level(pattern: &str) -> Result<Self> {
        let regex = in_common_syntax(portable_spelling(pattern)?);
        let byte_level = |use_regex| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": use_regex});
        let split = json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": false});
        let pre_tokenizer = match Family::of(&regex) {
            Some(GPT2) => byte_level(true),
            _ => json!({"type": "Sequence", "pretokenizers": [split, byte_level(false)]}),
        };
        Ok(Self { pre_tokenizer, decoder: byte_level(true), ..Self::default() })
    }

    /// A tokenizer of characters that marks the end of each word. Words are the matches of
    /// `pattern`, or else what white space separates.
    pub fn with_word_suffix(suffix: &str, unknown: &str, pattern: Option<&str>) -> Result<Self> {
        let keep_matches = |regex| json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": "Removed", "invert": true});
        let regex = pattern.map(portable_spelling).transpose()?.map(in_common_syntax);
        Ok(Self {
            pre_tokenizer: regex.map_or(json!({"type": "WhitespaceSplit"}), keep_matches),
            decoder: json!({"type": "BPEDecoder", "suffix": suffix}),
            model: ModelOptions {
                end_of_word_suffix: Some(suffix.into()),
                unk_token: Some(unknown.into()),
                ..ModelOptions::default()
            },
            ..Self::default()
        })
    }

    pub fn normalizers(&self) -> Result<Vec<NormalizerSpec>> {
        Ok(component("normalizer", &self.normalizer)?.map_or(Vec::new(), NormalizerSpec::flatten))
    }

    pub fn pre_tokenizers(&self) -> Result<Vec<PreTokenizerSpec>> {
        Ok(component("pre-tokenizer", &self.pre_tokenizer)?
            .map_or(Vec::new(), PreTokenizerSpec::flatten))
    }

    /// A regex whose matches are a byte-level tokenizer's pieces, if it does nothing else to the text.
    pub fn sole_pattern(&self) -> Result<Option<String>> {
        use PreTokenizerSpec::{ByteLevel, Split};
        Ok(match &self.pre_tokenizers()?[..] {
            _ if !self.normalizers()?.is_empty() => None,
            [ByteLevel { add_prefix_space: false, use_regex: None | Some(true) }] => {
                Some(portable_spelling("gpt2")?.into())
            }
            [
                Split { pattern: spec @ PatternSpec::Regex(regex), behavior, invert },
                ByteLevel { add_prefix_space: false, use_regex: Some(false) },
            ] => match (behavior, invert) {
                (Behavior::Isolated, _)
                    if Family::of(regex).is_none() && !Pattern::new(spec)?.leaves_no_gaps()? =>
                {
                    None
                }
                (Behavior::Isolated, _) | (Behavior::Removed, true) => Some(regex.clone()),
                _ => None,
            },
            _ => None,
        })
    }

    pub fn post_processor(&self) -> Result<Option<PostProcessorSpec>> {
        component("post-processor", &self.post_processor)
    }

    pub fn decoder(&self) -> Result<Option<DecoderSpec>> {
        component("decoder", &self.decoder)
    }

    /// Numbers tokens as the reference does, whatever ids they claim: one that is known keeps its
    /// id, and the others count on from `next_id`.
    pub fn add_tokens(
        &mut self,
        tokens: Vec<AddedToken>,
        vocabulary: &Lexicon,
        mut next_id: usize,
    ) {
        let mut contents: Lexicon = self.added_tokens.iter().map(|token| &token.content).collect();
        for token in tokens.into_iter().filter(|token| !token.content.is_empty()) {
            let index = contents.intern(token.content.as_bytes()) as usize;
            if let Some(known) = self.added_tokens.get_mut(index) {
                *known =
                    AddedToken { id: known.id, special: known.special || token.special, ..token };
                continue;
            }
            let id = vocabulary.find(token.content.as_bytes()).unwrap_or_else(|| {
                next_id += 1;
                next_id as u32 - 1
            });
            self.added_tokens.push(AddedToken { id, ..token });
        }
        self.added_tokens.sort_by_key(|token| token.id);
    }
}
