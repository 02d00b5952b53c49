//! NumPy arrays in and out. Results are handed over without a copy.

use lexmill::runtime::Ragged;
use numpy::ndarray::Dimension;
use numpy::{Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use numpy::{PyReadonlyArray, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::error::{Result, value_error};

pub type Vector<'py, T> = Bound<'py, PyArray1<T>>;
pub type Matrix<'py, T> = Bound<'py, PyArray2<T>>;
/// Values and offsets.
pub type RaggedOut<'py, T> = (Vector<'py, T>, Vector<'py, i64>);
pub type RaggedIn<'py, T> = (PyReadonlyArray1<'py, T>, PyReadonlyArray1<'py, i64>);

pub fn slice<'a, T: Element, D: Dimension>(array: &'a PyReadonlyArray<T, D>) -> Result<&'a [T]> {
    let values = array.as_slice().ok().filter(|_| array.is_c_contiguous());
    values.ok_or_else(|| value_error("the array must be C-contiguous and aligned"))
}

pub fn matrix<T: Element>(py: Python, values: Vec<T>, shape: [usize; 2]) -> Result<Matrix<T>> {
    Ok(values.into_pyarray(py).reshape(shape)?)
}

pub fn indices(py: Python, values: Vec<usize>) -> Vector<i64> {
    values.into_iter().map(|value| value as i64).collect::<Vec<_>>().into_pyarray(py)
}

pub fn ragged_out<T: Element>(py: Python, ragged: Ragged<T>) -> RaggedOut<T> {
    (ragged.values.into_pyarray(py), indices(py, ragged.offsets))
}

/// The rows, after checking that the offsets fit the values.
pub fn rows<'a, T: Element>(
    (values, offsets): &'a RaggedIn<T>,
) -> Result<impl ExactSizeIterator<Item = &'a [T]> + Clone + use<'a, T>> {
    let (values, offsets) = (slice(values)?, slice(offsets)?);
    if !offsets.is_sorted() || offsets.iter().any(|&offset| offset as usize > values.len()) {
        return Err(value_error("the offsets must rise, and stay within the values"));
    }
    Ok(offsets.array_windows().map(|&[start, end]| &values[start as usize..end as usize]))
}

pub fn ragged_in<T: Element + Copy>(ragged: &RaggedIn<T>) -> Result<Ragged<T>> {
    Ok(rows(ragged)?.map(|row| row.iter().copied()).collect())
}
