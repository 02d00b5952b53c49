//! Sentences for a tagger: of words, of column tuples, or of sklearn-crfsuite's feature dicts.

use std::collections::VecDeque;

use lexmill::crf::{Observations, Sentences, Tokens};
use lexmill::runtime::input::Chunks;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyList, PyString, PyTuple};

use super::features::{RecentKeys, push_features};
use super::unicode::word;
use super::{FileUnits, PartReader};
use crate::error::wrong_type;

pub struct TokenReader {
    /// How many columns to take, or `None` for features.
    columns: Option<usize>,
    sentences: Option<Py<PyIterator>>,
    count: usize,
    /// Units start small, so that a small batch is shared among threads too.
    unit_tokens: usize,
    is_for_training: bool,
}

impl TokenReader {
    pub fn new(columns: Option<usize>, is_for_training: bool) -> Self {
        Self { columns, sentences: None, count: 0, unit_tokens: 512, is_for_training }
    }

    /// Tagging wants a unit to stay in the CPU's caches, and training wants few to merge. A token with
    /// its features is many times the size of a word.
    fn max_unit_tokens(&self) -> usize {
        match self.columns {
            None => 1 << 11,
            Some(_) if self.is_for_training => 1 << 14,
            Some(_) => 1 << 12,
        }
    }
}

fn push_cells(token: &Bound<PyAny>, tokens: &mut Tokens) -> PyResult<()> {
    let columns = tokens.columns;
    let expected = || match columns {
        1 => "a word, or a tuple of columns".to_owned(),
        _ => format!("a tuple of {columns} columns, as in training"),
    };
    let mut push = |cell: &Bound<PyAny>| {
        let text = cell.cast().map_err(|_| wrong_type("each column", "str", cell))?;
        word(text).map(|text| tokens.cells.push(&text))
    };
    if token.is_instance_of::<PyString>() && columns == 1 {
        return push(token);
    } else if !(token.is_instance_of::<PyTuple>() || token.is_instance_of::<PyList>()) {
        return Err(wrong_type("it", &expected(), token));
    } else if token.len()? < columns {
        let message = format!("it has {} columns, and the tagger needs {columns}", token.len()?);
        return Err(PyValueError::new_err(message));
    }
    match token.cast::<PyTuple>() {
        Ok(cells) => cells.iter_borrowed().take(columns).try_for_each(|cell| push(&cell)),
        Err(_) => (0..columns).try_for_each(|column| push(&token.get_item(column)?)),
    }
}

impl PartReader for TokenReader {
    type Unit = Sentences;

    fn open(&mut self, part: Bound<PyAny>) -> PyResult<()> {
        self.sentences = Some(part.try_iter()?.unbind());
        Ok(())
    }

    fn read(&mut self, py: Python, units: &mut VecDeque<Sentences>) -> PyResult<bool> {
        let Some(sentences) = &self.sentences else { return Ok(false) };
        let mut unit = match self.columns {
            Some(columns) => Sentences::Tokens(Tokens::new(columns)),
            None => Sentences::Observed(Observations {
                drops_zeros: !self.is_for_training,
                ..Observations::with_capacity(2 * self.unit_tokens)
            }),
        };
        let (mut sentences, mut size) = (sentences.bind(py).clone(), 0);
        let mut keys = RecentKeys::new(py);
        while let Some(sentence) = (size < self.unit_tokens).then(|| sentences.next()).flatten() {
            let (sentence, number) = (sentence?, self.count);
            let is_token =
                sentence.is_instance_of::<PyString>() || sentence.is_instance_of::<PyDict>();
            let Some(tokens) = sentence.try_iter().ok().filter(|_| !is_token) else {
                let expected = "a list of tokens (put a single sentence in a list of its own)";
                return Err(wrong_type(format_args!("sentence {number}"), expected, &sentence));
            };
            for (index, token) in tokens.enumerate() {
                let pushed = match &mut unit {
                    Sentences::Tokens(tokens) => push_cells(&token?, tokens),
                    Sentences::Observed(observations) => {
                        push_features(&token?, b"", 0, &mut keys, observations)
                            .map(|()| observations.tokens.end_row())
                    }
                };
                pushed.map_err(|error| {
                    let message = format!("sentence {number}, token {index}: {}", error.value(py));
                    PyErr::from_type(error.get_type(py), message)
                })?;
                size += 1;
            }
            match &mut unit {
                Sentences::Tokens(tokens) => tokens.end_sentence(),
                Sentences::Observed(observations) => observations.end_sentence(),
            }
            (self.count, size) = (number + 1, size + 1);
        }
        units.extend((size > 0).then_some(unit));
        let has_more = size >= self.unit_tokens;
        self.unit_tokens = self.max_unit_tokens().min(self.unit_tokens + self.unit_tokens / 2);
        Ok(has_more)
    }

    fn file_units(_: Chunks) -> FileUnits<Sentences> {
        unreachable!("a tagger's sentences come from Python")
    }
}
