//! Sentences from Python: lines of text, lists of words, and rows of integers.

use std::collections::VecDeque;

use lexmill::embed::{Sentences, Words};
use lexmill::runtime::input::{CHUNK_BYTES, Chunks};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyString};

use super::strings::Gatherer;
use super::unicode;
use super::{ArrowStrings, FileUnits, PartReader, StringReader};
use crate::arrays::slice;
use crate::error::wrong_type;

/// About as many words as a chunk of text holds.
const CHUNK_WORDS: usize = CHUNK_BYTES / 6;

/// Rows of integers, whose offsets start at zero.
#[pyclass(frozen, module = "lexmill._native")]
pub struct IntegerRows {
    values: Py<PyArray1<i64>>,
    offsets: Py<PyArray1<i64>>,
}

#[pymethods]
impl IntegerRows {
    #[new]
    fn new(values: Py<PyArray1<i64>>, offsets: Py<PyArray1<i64>>) -> Self {
        Self { values, offsets }
    }
}

enum Part {
    Items(Py<PyIterator>),
    Arrow(Box<StringReader>),
    /// With the number of values and of rows that have been read.
    Integers(Py<IntegerRows>, usize, usize),
}

#[derive(Default)]
pub struct SentenceReader {
    part: Option<Part>,
    lines: Gatherer,
    /// A sentence that is longer than a chunk.
    unfinished: Option<Py<PyIterator>>,
}

impl SentenceReader {
    /// Adds words until the chunk is full. Returns whether the sentence has ended.
    fn push_words(&self, sentence: &mut Bound<PyIterator>, words: &mut Words) -> PyResult<bool> {
        // Twice the usual size, so that only a very long sentence is ever cut.
        while words.count() < 2 * CHUNK_WORDS {
            let Some(word) = sentence.next().transpose()? else {
                words.end_sentence();
                return Ok(true);
            };
            let string = word.cast::<PyString>().ok();
            let mixes = words.count() > 0 && words.has_items == string.is_some();
            let wrong = || {
                let place = format_args!("a word of sentence {}", self.lines.count - 1);
                wrong_type(place, "str, or int in a corpus of integers only", &word)
            };
            match string {
                _ if mixes => return Err(wrong()),
                None => words.push_item(word.extract().map_err(|_| wrong())?),
                Some(string) => words.push(unicode::word(string)?.as_bytes()),
            }
        }
        Ok(false)
    }

    fn read_items(
        &mut self,
        mut items: Bound<PyIterator>,
        units: &mut VecDeque<Sentences>,
    ) -> PyResult<bool> {
        let (py, mut words, mut has_more) = (items.py(), Words::default(), true);
        let flush = |words: &mut Words, units: &mut VecDeque<_>| {
            units.extend((!words.is_empty()).then(|| Sentences::Words(std::mem::take(words))));
        };
        let mut size = 0;
        while words.count() + size < CHUNK_WORDS && self.lines.size() < CHUNK_BYTES {
            size += 1;
            let mut sentence = match self.unfinished.take() {
                Some(sentence) => sentence.into_bound(py),
                None if self.lines.resume(py)? => continue,
                None => {
                    let Some(item) = items.next().transpose()? else {
                        has_more = false;
                        break;
                    };
                    if self.lines.begin(&item)? {
                        flush(&mut words, units);
                        continue;
                    }
                    units.extend(self.lines.take().map(Sentences::Text));
                    let place = format_args!("the sentence at index {}", self.lines.count);
                    // A record, such as a row of a data set, would give its field names as words.
                    let sentence =
                        item.try_iter().ok().filter(|_| !item.is_instance_of::<PyDict>());
                    let sentence = sentence
                        .ok_or_else(|| wrong_type(place, "str or a list of words", &item))?;
                    self.lines.count += 1;
                    sentence
                }
            };
            if !self.push_words(&mut sentence, &mut words)? {
                self.unfinished = Some(sentence.unbind());
            }
        }
        flush(&mut words, units);
        units.extend(self.lines.take().map(Sentences::Text));
        Ok(has_more)
    }
}

impl PartReader for SentenceReader {
    type Unit = Sentences;

    fn open(&mut self, part: Bound<PyAny>) -> PyResult<()> {
        self.part = Some(if let Ok(rows) = part.cast::<IntegerRows>() {
            Part::Integers(rows.clone().unbind(), 0, 0)
        } else if part.is_instance_of::<ArrowStrings>() {
            let mut reader = StringReader::new(None, None);
            reader.open(part)?;
            Part::Arrow(reader.into())
        } else {
            Part::Items(part.try_iter()?.unbind())
        });
        Ok(())
    }

    fn read(&mut self, py: Python, units: &mut VecDeque<Sentences>) -> PyResult<bool> {
        match &mut self.part {
            None => Ok(false),
            Some(Part::Items(items)) => {
                let items = items.bind(py).clone();
                self.read_items(items, units)
            }
            Some(Part::Arrow(reader)) => {
                let mut chunks = VecDeque::new();
                let has_more = reader.read(py, &mut chunks)?;
                units.extend(chunks.into_iter().map(Sentences::Text));
                Ok(has_more)
            }
            Some(Part::Integers(rows, done, rows_done)) => {
                let values = rows.get().values.bind(py).try_readonly()?;
                let offsets = rows.get().offsets.bind(py).try_readonly()?;
                let (values, mut words) = (slice(&values)?, Words::default());
                let ends = slice(&offsets)?.get(1..).unwrap_or_default();
                while let Some(&end) = ends.get(*rows_done).filter(|_| words.count() < CHUNK_WORDS)
                {
                    let end = (end as usize).clamp(*done, values.len());
                    let until = end.min(*done + 2 * CHUNK_WORDS);
                    values[*done..until].iter().for_each(|&item| words.push_item(item));
                    *done = until;
                    if until == end {
                        words.end_sentence();
                        *rows_done += 1;
                    }
                }
                units.push_back(Sentences::Words(words));
                Ok(*rows_done < ends.len())
            }
        }
    }

    fn file_units(file: Chunks) -> FileUnits<Sentences> {
        Box::new(file.map(|chunk| chunk.map(Sentences::Text)))
    }
}
