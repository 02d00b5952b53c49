//! Sentences for a tagger: of words, of column tuples, or of sklearn-crfsuite's feature dicts.

use std::collections::VecDeque;

use lexmill::crf::{Observations, Sentences, Tokens};
use lexmill::runtime::input::TextReader;
use numpy::{AllowTypeChange, PyArrayLike1, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyIterator, PyList, PyMapping, PyString};
use pyo3::types::{PyFrozenSet, PySet, PyTuple};

use super::strings::word;
use super::{FileUnits, PartReader};
use crate::error::wrong_type;

/// A larger value would overflow when it is squared and summed.
const MAX_VALUE: f64 = 1e15;
const MAX_NESTING: usize = 32;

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
            Some(_) => 3 << 10,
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

/// Calls `read` with the bytes of a `str` or `bytes`.
#[inline(always)]
fn with_name<T>(name: &Bound<PyAny>, read: impl FnOnce(&[u8]) -> PyResult<T>) -> PyResult<T> {
    match name.cast::<PyString>() {
        Ok(text) => read(word(text)?.as_bytes()),
        Err(_) => {
            let bytes = name.cast::<PyBytes>();
            read(bytes.map_err(|_| wrong_type("a feature's name", "str", name))?.as_bytes())
        }
    }
}

#[inline]
fn push_number(name: &[&[u8]], value: f64, out: &mut Observations) -> PyResult<()> {
    if value.abs() <= MAX_VALUE {
        out.push(name, value as f32);
        return Ok(());
    }
    let name = String::from_utf8_lossy(&name.concat()).into_owned();
    Err(PyValueError::new_err(format!(
        "the feature {name:?} has the value {value:e}; it must be a number within ±{MAX_VALUE:e}"
    )))
}

/// A dict's entries, or a list's names, each after `prefix`.
fn push_features(
    features: &Bound<PyAny>,
    prefix: &[u8],
    depth: usize,
    out: &mut Observations,
) -> PyResult<()> {
    if let Ok(dict) = features.cast::<PyDict>() {
        // Reading a value may run Python code that changes the dict, which its iterator forbids.
        let mut others = Vec::new();
        for (key, value) in dict.iter() {
            if !with_name(&key, |key| push_plain([prefix, key], &value, out))? {
                others.push((key, value));
            }
        }
        others.iter().try_for_each(|(key, value)| {
            with_name(key, |key| push_other(&[prefix, key].concat(), value, depth, out))
        })
    } else if is_collection(features) {
        let mut push = |name: &[u8]| push_number(&[prefix, name], 1.0, out);
        features.try_iter()?.try_for_each(|name| with_name(&name?, &mut push))
    } else if let Ok(mapping) = features.cast::<PyMapping>() {
        push_features(
            PyDict::from_sequence(mapping.items()?.as_any())?.as_any(),
            prefix,
            depth,
            out,
        )
    } else {
        Err(wrong_type("it", "a dict or a list of features, as in training", features))
    }
}

fn is_collection(value: &Bound<PyAny>) -> bool {
    value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PySet>()
        || value.is_instance_of::<PyFrozenSet>()
}

/// Takes a string, a bool or a float, and returns whether the value was one.
#[inline(always)]
fn push_plain(
    [prefix, key]: [&[u8]; 2],
    value: &Bound<PyAny>,
    out: &mut Observations,
) -> PyResult<bool> {
    if let Ok(text) = value.cast_exact::<PyString>() {
        out.push(&[prefix, key, b":", word(text)?.as_bytes()], 1.0);
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        out.push(&[prefix, key], flag.is_true().into());
    } else if let Ok(number) = value.cast_exact::<PyFloat>() {
        push_number(&[prefix, key], number.value(), out)?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

fn push_other(
    name: &[u8],
    value: &Bound<PyAny>,
    depth: usize,
    out: &mut Observations,
) -> PyResult<()> {
    let describe = || format!("the feature {:?}", String::from_utf8_lossy(name));
    let is_number = |item: Bound<PyAny>| item.extract::<f64>().is_ok();
    let is_list = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
    if value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>() {
        with_name(value, |text| push_number(&[name, b":", text], 1.0, out))
    } else if value.is_instance_of::<PyUntypedArray>()
        || is_list && value.get_item(0).is_ok_and(is_number)
    {
        let vector = value.extract::<PyArrayLike1<f64, AllowTypeChange>>();
        let vector = vector.map_err(|_| wrong_type(describe(), "a 1-D array of numbers", value))?;
        vector.as_array().iter().enumerate().try_for_each(|(index, &value)| {
            push_number(&[name, b":", itoa::Buffer::new().format(index).as_bytes()], value, out)
        })
    } else if let Ok(number) = value.extract() {
        push_number(&[name], number, out)
    } else if depth == MAX_NESTING {
        Err(PyValueError::new_err(format!("features are nested more than {MAX_NESTING} deep")))
    } else if is_collection(value) || value.cast::<PyMapping>().is_ok() {
        push_features(value, &[name, b":"].concat(), depth + 1, out)
    } else {
        Err(wrong_type(describe(), "a str, a number, an array, a list or a dict", value))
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
                ..Observations::with_capacity(self.unit_tokens)
            }),
        };
        let (mut sentences, mut size) = (sentences.bind(py).clone(), 0);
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
                        push_features(&token?, b"", 0, observations)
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

    fn file_units(_: TextReader) -> FileUnits<Sentences> {
        unreachable!("a tagger's sentences come from Python")
    }
}
