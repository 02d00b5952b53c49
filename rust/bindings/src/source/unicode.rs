//! The text of one Python `str`.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::cell::RefCell;

use lexmill::runtime::input::{CHUNK_BYTES, push_code_points};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;

thread_local! {
    static CODE_POINTS: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

/// Appends a `str`, and leaves no UTF-8 copy on the caller's object.
pub(super) fn push_str(text: &mut String, string: &Bound<PyString>) -> PyResult<()> {
    static IS_ASCII: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = string.py();
    let find = || py.get_type::<PyString>().getattr("isascii").map(Bound::unbind);
    // ASCII is its own UTF-8.
    if IS_ASCII.get_or_try_init(py, find)?.bind(py).call1((string,))?.is_truthy()? {
        return string.to_str().map(|ascii| text.push_str(ascii));
    }
    // SAFETY: `string` is a live `str`. A subclass could answer `len()` with anything.
    let len = unsafe { ffi::PyUnicode_GetLength(string.as_ptr()) } as usize;
    CODE_POINTS.with_borrow_mut(|buffer| {
        buffer.resize(buffer.len().max(len + 1), 0);
        // SAFETY: `string` is a live `str`, and Python writes at most `len` values to the buffer.
        let copied =
            unsafe { ffi::PyUnicode_AsUCS4(string.as_ptr(), buffer.as_mut_ptr(), len as isize, 0) };
        if copied.is_null() {
            return Err(PyErr::fetch(py));
        }
        push_code_points(text, &buffer[..len]);
        if len > 2 * CHUNK_BYTES {
            *buffer = Vec::new();
        }
        Ok(())
    })
}

/// A short `str`, read in place. Python keeps the UTF-8 of one that is not ASCII on the object.
#[inline(always)]
pub fn word<'a>(string: &'a Bound<PyString>) -> PyResult<Cow<'a, str>> {
    #[cold]
    fn with_surrogates(string: &Bound<PyString>) -> PyResult<String> {
        let mut text = String::new();
        push_str(&mut text, string).map(|()| text)
    }
    match string.to_str() {
        Ok(text) => Ok(text.into()),
        Err(_) => Ok(with_surrogates(string)?.into()),
    }
}
