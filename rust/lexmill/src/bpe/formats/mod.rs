//! The files that a tokenizer is read from and written to.

mod json;
mod spec;
mod tiktoken;

use std::path::Path;

pub(super) use spec::Spec;

use super::Tokenizer;
use super::model::{self, Joins, Tables};
use crate::runtime::input::read_to_string;
use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::{Lexicon, Result, ensure};

const KIND: &str = "Tokenizer";

impl Tokenizer {
    /// Reads tokenizer.json, compressed or not, or lexmill's own file.
    pub fn load(path: &Path) -> Result<Self> {
        if ModelFile::is_at(path)? {
            return ModelFile::load(path, Self::from_model_file);
        }
        Self::from_json(&read_to_string(path, None)?).map_err(|error| error.at(path.display()))
    }

    /// From another tool's format. Our own file is not seeded, because it has to open at once.
    fn imported(spec: Spec, tables: Tables) -> Result<Self> {
        Self::new(spec, tables, None).inspect(|tokenizer| tokenizer.model.seed_cache())
    }

    pub fn from_model_file(file: ModelFile) -> Result<Self> {
        Self::new(file.settings(KIND)?, Tables::read(&file)?, Some(Joins::read(&file)?))
    }

    pub fn to_model_file(&self) -> ModelWriter<'_> {
        let mut writer = ModelWriter::new(KIND, &self.spec);
        self.model.tables.write(&mut writer);
        self.model.joins.write(&mut writer);
        writer
    }
}

/// A vocabulary of tokens with these ids. Ids may be left out, but not shared.
fn numbered<T: AsRef<str>>(mut entries: Vec<(u32, T)>) -> Result<Lexicon> {
    entries.sort_by_key(|entry| entry.0);
    model::check_size(entries.last().map_or(0, |last| last.0 as usize + 1), 0)?;
    let mut tokens = Lexicon::with_capacity(entries.len());
    for (id, token) in &entries {
        let (id, token) = (*id, token.as_ref());
        while tokens.len() < id as usize {
            tokens.push_unlisted(b"");
        }
        ensure!(
            tokens.len() == id as usize,
            "the tokens {:?} and {token:?} share the id {id}",
            tokens.text(id)
        );
        ensure!(tokens.intern(token.as_bytes()) == id, "the token {token:?} has two ids");
    }
    Ok(tokens)
}
