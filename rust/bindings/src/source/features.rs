//! A token's features in the forms that sklearn-crfsuite takes.

use std::fmt::NumBuffer;
use std::ops::Range;

use lexmill::crf::Observations;
use numpy::{AllowTypeChange, PyArrayLike1, PyUntypedArray};
use pyo3::exceptions::PyValueError;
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
#[derive(Default)]
pub struct RecentKeys<'py> {
    keys: Vec<(Bound<'py, PyAny>, Range<usize>)>,
    spelt: Vec<u8>,
}

impl<'py> RecentKeys<'py> {
    #[inline(always)]
    fn get(&self, index: usize) -> &[u8] {
        &self.spelt[self.keys[index].1.clone()]
    }

    #[inline(always)]
    fn spell(&mut self, index: usize, key: Bound<'py, PyAny>, prefix: &[u8]) -> PyResult<&[u8]> {
        if self.keys.get(index).is_none_or(|recent| !recent.0.is(&key)) {
            self.replace(index, key, prefix)?;
        }
        Ok(self.get(index))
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
        // Reading a value may run Python code that changes the dict, which its iterator forbids.
        let mut others = Vec::new();
        for (index, (key, value)) in dict.iter().enumerate() {
            if !push_plain(keys.spell(index, key, prefix)?, &value, out)? {
                others.push((index, value));
            }
        }
        others.iter().try_for_each(|(index, value)| {
            push_other(without_colon(keys.get(*index)), value, depth, out)
        })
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

fn without_colon(key: &[u8]) -> &[u8] {
    &key[..key.len() - 1]
}

fn is_collection(value: &Bound<PyAny>) -> bool {
    value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PySet>()
        || value.is_instance_of::<PyFrozenSet>()
}

/// Takes a string, a bool or a float, and returns whether the value was one.
#[inline(always)]
fn push_plain(key: &[u8], value: &Bound<PyAny>, out: &mut Observations) -> PyResult<bool> {
    if let Ok(text) = value.cast_exact::<PyString>() {
        out.push(&[key, word(text)?.as_bytes()], 1.0);
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        out.push(&[without_colon(key)], flag.is_true().into());
    } else if let Ok(number) = value.cast_exact::<PyFloat>() {
        push_number(&[without_colon(key)], number.value(), out)?;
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
        let mut digits = NumBuffer::new();
        vector.as_array().iter().enumerate().try_for_each(|(index, &value)| {
            push_number(&[name, b":", index.format_into(&mut digits).as_bytes()], value, out)
        })
    } else if let Ok(number) = value.extract() {
        push_number(&[name], number, out)
    } else if depth == MAX_NESTING {
        Err(PyValueError::new_err(format!("features are nested more than {MAX_NESTING} deep")))
    } else if is_collection(value) || value.cast::<PyMapping>().is_ok() {
        push_features(value, &[name, b":"].concat(), depth + 1, &mut RecentKeys::default(), out)
    } else {
        Err(wrong_type(describe(), "a str, a number, an array, a list or a dict", value))
    }
}
