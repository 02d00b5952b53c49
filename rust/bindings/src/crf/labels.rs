//! Labels as numbers.

use lexmill::crf;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PySet, PyString};

use crate::arrays::{Vector, indices};
use crate::error::wrong_type;
use numpy::IntoPyArray;

#[pyclass(frozen, module = "lexmill._native")]
pub struct Labels(pub crf::Labels);

#[pymethods]
impl Labels {
    /// Numbers labels by `ids`, to which new ones are added if `grows`. A token's label may be
    /// `None` for any, or a set.
    #[new]
    fn new(sentences: &Bound<PyAny>, ids: &Bound<PyDict>, grows: bool) -> PyResult<Self> {
        let mut labels = crf::Labels { offsets: vec![0], ..Default::default() };
        for (number, sentence) in sentences.try_iter()?.enumerate() {
            let sentence = sentence?;
            let Some(tokens) =
                sentence.try_iter().ok().filter(|_| !sentence.is_instance_of::<PyString>())
            else {
                let expected = "a list (put a single sentence's in a list of its own)";
                return Err(wrong_type(
                    format_args!("the labels of sentence {number}"),
                    expected,
                    &sentence,
                ));
            };
            let id_of = |label: Bound<PyAny>| {
                if let Ok(Some(id)) = ids.get_item(&label) {
                    return id.extract();
                } else if !label.is_instance_of::<PyString>() && label.extract::<i64>().is_err() {
                    return Err(wrong_type(
                        format_args!("a label of sentence {number}"),
                        "str or int",
                        &label,
                    ));
                } else if !grows {
                    let message =
                        format!("sentence {number}: the tagger has no label {}", label.repr()?);
                    return Err(PyValueError::new_err(message));
                }
                ids.set_item(label, ids.len()).map(|()| ids.len() as u32 - 1)
            };
            for label in tokens {
                let label = label?;
                if label.is_exact_instance_of::<PySet>()
                    || label.is_exact_instance_of::<PyFrozenSet>()
                {
                    for member in label.try_iter()? {
                        labels.tokens.values.push(id_of(member?)?);
                    }
                } else if !label.is_none() {
                    labels.tokens.values.push(id_of(label)?);
                }
                labels.tokens.end_row();
            }
            labels.offsets.push(labels.tokens.len());
        }
        Ok(Self(labels))
    }

    /// Each token's label, or -1 unless it has just one; and where the sentences start.
    fn flat<'py>(&self, py: Python<'py>) -> (Vector<'py, i64>, Vector<'py, i64>) {
        let single = |row: &[u32]| if let [label] = row { i64::from(*label) } else { -1 };
        let ids: Vec<i64> = self.0.tokens.rows().map(single).collect();
        (ids.into_pyarray(py), indices(py, self.0.offsets.clone()))
    }
}
