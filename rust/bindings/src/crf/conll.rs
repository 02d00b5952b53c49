//! CoNLL files as lists.

use std::collections::HashMap;

use lexmill::crf::formats::Conll;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};

use crate::error::Result;

type Lists<'py> = Vec<Bound<'py, PyList>>;

/// `choose` takes the number of columns and whether the file is CoNLL-U. It returns the columns of
/// a token, and that of the label if there is one.
#[pyfunction]
pub fn parse_conll<'py>(
    text: &str,
    choose: &Bound<'py, PyAny>,
) -> Result<(Lists<'py>, Lists<'py>)> {
    let (py, text) = (choose.py(), Conll::unquoted(text));
    let conll = py.detach(|| Conll::parse(&text))?;
    let (columns, label): (Vec<usize>, Option<usize>) =
        choose.call1((conll.columns, conll.is_universal))?.extract()?;
    // Equal cells share one object, which saves most of the memory.
    let mut strings = HashMap::with_hasher(foldhash::fast::RandomState::default());
    let mut cell = |token: usize, column: usize| {
        let text = conll.cells[token * conll.columns + column % conll.columns];
        strings.entry(text).or_insert_with(|| PyString::new(py, text).into_any()).clone()
    };
    let (mut sentences, mut labels) = (Vec::new(), Vec::new());
    for &[start, end] in conll.offsets.array_windows() {
        let tokens = (start..end).map(|token| match columns[..] {
            [column] => Ok(cell(token, column)),
            _ => PyTuple::new(py, columns.iter().map(|&column| cell(token, column)))
                .map(Bound::into_any),
        });
        sentences.push(PyList::new(py, tokens.collect::<PyResult<Vec<_>>>()?)?);
        let own =
            label.into_iter().flat_map(|column| (start..end).map(move |token| (token, column)));
        labels.push(PyList::new(
            py,
            own.map(|(token, column)| cell(token, column)).collect::<Vec<_>>(),
        )?);
    }
    Ok((sentences, labels))
}
