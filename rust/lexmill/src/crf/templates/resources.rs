//! What templates look words up in. It is saved with the tagger.

use super::{SEPARATOR, TemplateOptions};
use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::{Buffer, Lexicon, Result, ensure};

#[derive(Clone, Default)]
pub struct Resources {
    /// The training words that are not rare.
    pub(super) frequent: Lexicon,
    /// Each phrase in lower case, and each of its beginnings with `SEPARATOR` after it.
    gazetteers: Vec<Lexicon>,
    vector_keys: Lexicon,
    vectors: Buffer<f32>,
    pub(super) vector_size: usize,
}

impl Resources {
    pub fn add_gazetteer<'a>(&mut self, phrases: impl Iterator<Item = &'a str>) {
        let (mut entries, mut entry) = (Lexicon::default(), Vec::new());
        for phrase in phrases {
            entry.clear();
            for word in phrase.to_lowercase().split_whitespace() {
                if !entry.is_empty() {
                    entry.push(SEPARATOR);
                    entries.intern(&entry);
                }
                entry.extend_from_slice(word.as_bytes());
            }
            entries.intern(&entry);
        }
        self.gazetteers.push(entries);
    }

    /// `vectors` has a row for each key.
    pub fn set_vectors(&mut self, keys: Lexicon, vectors: Buffer<f32>) -> Result<()> {
        self.vector_size = vectors.len() / keys.len().max(1);
        ensure!(
            vectors.len() == keys.len() * self.vector_size
                && vectors.iter().fold(true, |all, value| all & value.is_finite()),
            "every key needs a vector of finite numbers"
        );
        (self.vector_keys, self.vectors) = (keys, vectors);
        Ok(())
    }

    /// The vector of a word, or else of its lower case. It is empty if there is neither.
    pub(super) fn vector(&self, word: &str, lower: &str) -> &[f32] {
        let row = [word, lower].iter().find_map(|key| self.vector_keys.find(key.as_bytes()));
        row.map_or(&[], |row| &self.vectors[row as usize * self.vector_size..][..self.vector_size])
    }

    /// The number of words in the longest phrase that `words` starts with.
    pub(super) fn longest_phrase<'a>(
        &self,
        gazetteer: usize,
        words: impl Iterator<Item = &'a str>,
        entry: &mut Vec<u8>,
    ) -> usize {
        let (entries, mut longest) = (&self.gazetteers[gazetteer], 0);
        entry.clear();
        for (count, word) in (1..).zip(words) {
            // A token may have spaces in it, as in Vietnamese.
            entry.extend(word.bytes().map(|byte| if byte == b' ' { SEPARATOR } else { byte }));
            longest = if entries.find(entry).is_some() { count } else { longest };
            entry.push(SEPARATOR);
            if entries.find(entry).is_none() {
                break;
            }
        }
        longest
    }

    pub fn write<'a>(&'a self, writer: &mut ModelWriter<'a>) {
        self.frequent.write("frequent_words", writer);
        for (index, gazetteer) in self.gazetteers.iter().enumerate() {
            gazetteer.write(&format!("gazetteer{index}"), writer);
        }
        self.vector_keys.write("vector_keys", writer);
        writer.array("word_vectors", &[self.vector_keys.len(), self.vector_size], &self.vectors);
    }

    pub fn read(file: &ModelFile, options: &TemplateOptions) -> Result<Self> {
        let gazetteer = |index| Lexicon::read(&format!("gazetteer{index}"), file);
        let mut resources = Self {
            frequent: Lexicon::read("frequent_words", file)?,
            gazetteers: (0..options.gazetteers.len()).map(gazetteer).collect::<Result<_>>()?,
            ..Self::default()
        };
        resources.set_vectors(Lexicon::read("vector_keys", file)?, file.array("word_vectors")?)?;
        Ok(resources)
    }
}
