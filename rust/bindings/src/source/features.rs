//! A token's features in the forms that sklearn-crfsuite takes.

use std::fmt::NumBuffer;
use std::ops::Range;
use std::ptr::null_mut;

use lexmill::crf::Observations;
use numpy::{AllowTypeChange, PyArrayLike1, PyArrayMethods, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyList, PyMapping, PyString};
use pyo3::types::{PyFrozenSet, PySet, PyTuple};

use super::unicode::word;
use crate::error::wrong_type;

/// A larger value would overflow when it is squared and summed.
const MAX_VALUE: f64 = 1e15;
const MAX_NESTING: usize = 32;

/// The last dict's keys, in order, each spelt after its prefix and before a colon. The next dict
/// usually has the very same objects.
pub struct RecentKeys<'py> {
    keys: Vec<(Bound<'py, PyAny>, Range<usize>)>,
    spelt: Vec<u8>,
    /// False and True. Under the stable ABI, naming one is a call.
    flags: [Bound<'py, PyBool>; 2],
}

impl<'py> RecentKeys<'py> {
    pub fn new(py: Python<'py>) -> Self {
        let flags = [false, true].map(|flag| PyBool::new(py, flag).to_owned());
        Self { keys: Vec::with_capacity(32), spelt: Vec::with_capacity(512), flags }
    }

    /// Without its colon.
    fn name(&self, index: usize) -> &[u8] {
        let Range { start, end } = self.keys[index].1;
        &self.spelt[start..end - 1]
    }

    #[inline(never)]
    fn replace(&mut self, index: usize, key: Bound<'py, PyAny>, prefix: &[u8]) -> PyResult<()> {
        let start = self.spelt.len();
        with_name(&key, |key| {
            [prefix, key, b":"].iter().for_each(|part| self.spelt.extend_from_slice(part));
            Ok(())
        })?;
        let entry = (key, start..self.spelt.len());
        match self.keys.get_mut(index) {
            Some(recent) => *recent = entry,
            None => self.keys.push(entry),
        }
        Ok(())
    }

    /// Takes a bool, a string or a float, and returns whether the value was one. The value is not
    /// used once Python code has run, unless through a reference of its own.
    #[inline(always)]
    fn push_plain(
        &self,
        index: usize,
        value: &Bound<PyAny>,
        out: &mut Observations,
    ) -> PyResult<bool> {
        let Range { start, end } = self.keys[index].1;
        if let Some(flag) = self.flags.iter().position(|flag| flag.is(value)) {
            out.push_keyed(&self.spelt, start..end - 1, b"", flag as f32);
        } else if let Ok(text) = value.cast_exact::<PyString>() {
            // A surrogate runs the codec's error handler, which a program may have replaced.
            let text = text.clone();
            out.push_keyed(&self.spelt, start..end, word(&text)?.as_bytes(), 1.0);
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            push_number(&[self.name(index)], number.value(), out)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Takes a dict's plain values, and returns the others, each with the index of its key.
    ///
    /// PyO3's iterator counts references, which under the stable ABI takes five calls an entry.
    #[inline(always)]
    #[expect(unsafe_code)]
    fn push_entries(
        &mut self,
        dict: &Bound<'py, PyDict>,
        prefix: &[u8],
        out: &mut Observations,
    ) -> PyResult<Vec<(usize, Bound<'py, PyAny>)>> {
        let (mut position, mut key, mut value) = (0, null_mut(), null_mut());
        let mut others = Vec::new();
        for index in 0.. {
            // SAFETY: the dict is live, and the GIL is held. Any position is safe, even if the dict
            // has changed since the last call.
            if unsafe { ffi::PyDict_Next(dict.as_ptr(), &mut position, &mut key, &mut value) } == 0
            {
                break;
            }
            // SAFETY: the dict keeps both alive until Python code runs. `replace` and `push_plain`
            // may run some, and what is used from then on has a reference of its own.
            let [key, value] =
                [key, value].map(|own| unsafe { Borrowed::from_ptr(dict.py(), own) });
            let is_recent = self.keys.get(index).is_some_and(|recent| recent.0.is(key));
            let _keeps_alive = (!is_recent).then(|| value.to_owned());
            if !is_recent {
                self.replace(index, key.to_owned(), prefix)?;
            }
            if !self.push_plain(index, &value, out)? {
                others.push((index, value.to_owned()));
            }
        }
        Ok(others)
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
pub fn push_features<'py>(
    features: &Bound<'py, PyAny>,
    prefix: &[u8],
    depth: usize,
    keys: &mut RecentKeys<'py>,
    out: &mut Observations,
) -> PyResult<()> {
    if let Ok(dict) = features.cast::<PyDict>() {
        let others = keys.push_entries(dict, prefix, out)?;
        others
            .iter()
            .try_for_each(|(index, value)| push_other(keys.name(*index), value, depth, out))
    } else if is_collection(features) {
        let mut push = |name: &[u8]| push_number(&[prefix, name], 1.0, out);
        features.try_iter()?.try_for_each(|name| with_name(&name?, &mut push))
    } else if let Ok(mapping) = features.cast::<PyMapping>() {
        push_features(
            PyDict::from_sequence(mapping.items()?.as_any())?.as_any(),
            prefix,
            depth,
            keys,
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
        // Through NumPy, as the stride of a record's field need not be a whole number of floats.
        let values = vector.to_vec().or_else(|_| vector.call_method0("tolist")?.extract())?;
        let mut digits = NumBuffer::new();
        values.into_iter().enumerate().try_for_each(|(index, value)| {
            push_number(&[name, b":", index.format_into(&mut digits).as_bytes()], value, out)
        })
    } else if let Ok(number) = value.extract() {
        push_number(&[name], number, out)
    } else if depth == MAX_NESTING {
        Err(PyValueError::new_err(format!("features are nested more than {MAX_NESTING} deep")))
    } else if is_collection(value) || value.cast::<PyMapping>().is_ok() {
        push_features(
            value,
            &[name, b":"].concat(),
            depth + 1,
            &mut RecentKeys::new(value.py()),
            out,
        )
    } else {
        Err(wrong_type(describe(), "a str, a number, an array, a list or a dict", value))
    }
}
