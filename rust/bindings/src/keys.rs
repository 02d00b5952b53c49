//! The keys of a model: words or integers, numbered from zero.

use lexmill::embed::{Ngrams, Vocabulary, item_key};
use lexmill::runtime::Lexicon;
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyType};

use crate::arrays::{RaggedOut, Vector, ragged_out, slice};
use crate::error::{Result, value_error, wrong_type};
use crate::source::word;

#[pyclass(frozen, module = "lexmill._native")]
pub struct Keys {
    pub lexicon: Lexicon,
    #[pyo3(get)]
    pub has_items: bool,
}

/// Keys and how often each occurs.
pub type CountsIn<'py> = (Bound<'py, Keys>, PyReadonlyArray1<'py, i64>);
pub type CountsOut<'py> = (Keys, Vector<'py, i64>);

pub fn vocabulary_in((keys, counts): &CountsIn) -> Result<Vocabulary> {
    let (Keys { lexicon, has_items }, counts) = (keys.get(), slice(counts)?);
    if counts.len() != lexicon.len() {
        return Err(value_error("every key needs one count"));
    }
    let counts = counts.iter().map(|&count| count.max(0) as u64).collect();
    Ok(Vocabulary { keys: lexicon.clone(), counts, has_items: *has_items })
}

pub fn vocabulary_out(py: Python, Vocabulary { keys, counts, has_items }: Vocabulary) -> CountsOut {
    (Keys { lexicon: keys, has_items }, bytemuck::cast_vec(counts).into_pyarray(py))
}

/// Calls `read` with the stored form of `key`, if it is of the right kind.
fn with_key<T>(key: &Bound<PyAny>, has_items: bool, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
    match has_items {
        true => key.extract().ok().map(|item| read(&item_key(item))),
        false => word(key.cast().ok()?).ok().map(|text| read(text.as_bytes())),
    }
}

#[pymethods]
impl Keys {
    #[new]
    fn new(keys: Vec<Bound<PyAny>>) -> PyResult<Self> {
        let has_items = keys.first().is_some_and(|key| !key.is_instance_of::<PyString>());
        let mut lexicon = Lexicon::with_capacity(keys.len());
        for (index, key) in keys.iter().enumerate() {
            with_key(key, has_items, |key| lexicon.push(key)).ok_or_else(|| {
                wrong_type(format_args!("key {index}"), "str, or int if all keys are", key)
            })?;
        }
        Ok(Self { lexicon, has_items })
    }

    fn __len__(&self) -> usize {
        self.lexicon.len()
    }

    fn __getitem__<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyAny>> {
        if index >= self.lexicon.len() {
            return Err(PyIndexError::new_err(index));
        }
        match self.lexicon.get(index as u32).try_into() {
            Ok(item) if self.has_items => i64::from_be_bytes(item).into_bound_py_any(py),
            _ => self.lexicon.text(index as u32).into_bound_py_any(py),
        }
    }

    fn __reduce__<'py>(
        this: &Bound<'py, Self>,
    ) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyList>,))> {
        Ok((this.get_type(), (this.get().tolist(this.py(), usize::MAX)?,)))
    }

    #[pyo3(signature = (limit=usize::MAX))]
    fn tolist<'py>(&self, py: Python<'py>, limit: usize) -> PyResult<Bound<'py, PyList>> {
        let keys = (0..self.lexicon.len().min(limit)).map(|index| self.__getitem__(py, index));
        PyList::new(py, keys.collect::<PyResult<Vec<_>>>()?)
    }

    #[pyo3(signature = (key, /))]
    fn find(&self, key: &Bound<PyAny>) -> Option<u32> {
        with_key(key, self.has_items, |key| self.lexicon.find(key))?
    }

    /// The index here of each of the other keys, or -1.
    fn find_all<'py>(&self, py: Python<'py>, others: &Self) -> Vector<'py, i64> {
        let found = self.lexicon.find_all(others.lexicon.iter()).into_iter();
        let same_kind = self.has_items == others.has_items;
        let indices = found.map(|index| index.filter(|_| same_kind).map_or(-1, i64::from));
        indices.collect::<Vec<_>>().into_pyarray(py)
    }

    /// The fastText buckets of each key's character n-grams.
    fn ngram_buckets<'py>(
        &self,
        py: Python<'py>,
        min_n: usize,
        max_n: usize,
        bucket: u32,
    ) -> RaggedOut<'py, u32> {
        ragged_out(py, py.detach(|| Ngrams { min_n, max_n, bucket }.buckets_of_all(&self.lexicon)))
    }

    #[staticmethod]
    fn merge_counts<'py>(py: Python<'py>, shards: Vec<CountsIn>) -> Result<CountsOut<'py>> {
        let mut total = Vocabulary::default();
        for shard in &shards {
            total.merge(&vocabulary_in(shard)?);
        }
        Ok(vocabulary_out(py, total))
    }

    #[staticmethod]
    fn select<'py>(
        py: Python<'py>,
        counts: CountsIn,
        min_count: u64,
        max_size: Option<usize>,
        known: Option<&Self>,
    ) -> Result<CountsOut<'py>> {
        let known = known.map(|Self { lexicon, has_items }| Vocabulary {
            keys: lexicon.clone(),
            counts: Vec::new(),
            has_items: *has_items,
        });
        let counts = vocabulary_in(&counts)?;
        Ok(vocabulary_out(py, py.detach(|| counts.select(min_count, max_size, known.as_ref()))?))
    }
}
