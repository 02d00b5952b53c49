//! tiktoken's rank files: on each line, a token's bytes in base64 and its rank, which is its id.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::Spec;
use crate::bpe::added::AddedToken;
use crate::bpe::dialect::{Dialect, translate};
use crate::bpe::model::alphabet::Spelling;
use crate::bpe::model::{Model, Tables};
use crate::bpe::split::family::portable_spelling;
use crate::bpe::{Tokenizer, byte_level};
use crate::runtime::input::{lines, read_to_string};
use crate::runtime::{Lexicon, Result, ensure, invalid};

impl Tokenizer {
    pub fn from_tiktoken(
        path: &Path,
        pattern: &str,
        special_tokens: &[(String, u32)],
    ) -> Result<Self> {
        let tokens =
            read_ranks(&read_to_string(path, None)?).map_err(|error| error.at(path.display()))?;
        let mut spec = Spec::byte_level(&translate(portable_spelling(pattern)?, Dialect::Rust)?)?;
        (spec.model.ignore_merges, spec.specials_are_text) = (true, true);
        // tiktoken drops what its pattern does not match.
        if let Some(split) = spec.pre_tokenizer.pointer_mut("/pretokenizers/0") {
            (split["behavior"], split["invert"]) = ("Removed".into(), true.into());
        }
        for (content, id) in special_tokens {
            ensure!(
                !content.is_empty() && tokens.get(*id).is_empty(),
                "the special token {content:?} is empty, or its id {id} is taken"
            );
            spec.added_tokens.push(AddedToken { id: *id, ..AddedToken::special(content) });
        }
        spec.added_tokens.sort_by_key(|token| token.id);
        // tiktoken joins any two neighbours that spell a token.
        let mut merges = Vec::new();
        for (id, token) in (0..).zip(tokens.iter()) {
            let halves = (1..token.len())
                .filter(|&at| token[at] & 0xc0 != 0x80)
                .map(|at| token.split_at(at));
            merges.extend(
                halves.filter_map(|(left, right)| {
                    Some([tokens.find(left)?, tokens.find(right)?, id])
                }),
            );
        }
        let tokenizer = Self::imported(spec, Tables::new(tokens, merges)?)?;
        ensure!(
            tokenizer.model.alphabet.is_complete(),
            "{}: some single bytes have no rank; is the file cut short?",
            path.display()
        );
        Ok(tokenizer)
    }

    /// The rank file, and the pattern that goes with it.
    pub fn to_tiktoken(&self) -> Result<(String, String)> {
        let tables = &self.model.tables;
        let pattern = self.spec.sole_pattern()?.filter(|_| {
            self.pipeline.spelling == Spelling::Bytes && self.model.alphabet.suffix.is_empty()
        });
        let pattern = pattern.ok_or_else(|| invalid!("tiktoken needs a byte-level tokenizer with one split pattern that matches every character, and no normalizer, prefix or suffix"))?;
        ensure!(
            tables.merges().is_sorted_by_key(|merge| merge[2]),
            "tiktoken needs ids in the order of the merges, and these are not"
        );
        self.spec.added_tokens.iter().try_for_each(|token| self.check_for_tiktoken(token))?;
        let (mut ranks, mut bytes) = (String::new(), Vec::new());
        for id in (0..tables.tokens.len() as u32).filter(|&id| !self.is_special(id)) {
            bytes.clear();
            if byte_level::unspell(&tables.tokens.text(id), &mut bytes) && !bytes.is_empty() {
                ranks += &format!("{} {id}\n", BASE64.encode(&bytes));
            }
        }
        Ok((ranks, translate(&pattern, Dialect::Oniguruma)?))
    }

    fn check_for_tiktoken(&self, token: &AddedToken) -> Result<()> {
        let (Model { tables, alphabet, .. }, AddedToken { id, content, .. }) = (&self.model, token);
        ensure!(
            token.special,
            "tiktoken has no added tokens but special ones, and {content:?} is not; add it with special=True"
        );
        ensure!(
            !(token.lstrip || token.rstrip || token.single_word),
            "tiktoken has no lstrip, rstrip or single_word, and {content:?} has one; add it again without them"
        );
        let is_ordinary = tables.tokens.has(*id)
            && ((0..=u8::MAX).any(|byte| alphabet.of_byte(byte) == *id)
                || tables.merges().as_flattened().contains(id));
        ensure!(
            !is_ordinary,
            "in tiktoken a special token has an id of its own, and {content:?} has that of an ordinary token"
        );
        Ok(())
    }
}

fn read_ranks(text: &str) -> Result<Lexicon> {
    let mut entries = Vec::new();
    for (number, line) in (1..).zip(lines(text)).filter(|(_, line)| !line.trim().is_empty()) {
        let parse = |(token, rank): (&str, &str)| {
            Some((
                rank.trim().parse::<u32>().ok()?,
                byte_level::spell(&BASE64.decode(token).ok()?).collect::<String>(),
            ))
        };
        let entry = line.trim().split_once([' ', '\t']).and_then(parse);
        entries.push(
            entry.ok_or_else(|| {
                invalid!("line {number}: expected a token in base64, then its rank")
            })?,
        );
    }
    super::numbered(entries)
}
