//! Reading, writing and querying finished vectors.

use std::path::PathBuf;

use lexmill::embed::{self, Ngrams, formats};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::{Matrix, RaggedIn, matrix, ragged_in, slice};
use crate::error::{Result, value_error};
use crate::job::run;
use crate::keys::Keys;

/// The shortest and longest n-gram, and a row for each bucket.
type NgramRows<'py> = (usize, usize, Matrix<'py, f32>);

#[pyfunction]
pub fn read_vectors<'py>(
    path: PathBuf,
    limit: Option<usize>,
    encoding: Option<&str>,
    job: &Bound<'py, PyAny>,
) -> Result<(Keys, Matrix<'py, f32>, Option<NgramRows<'py>>)> {
    let formats::Vectors { keys, values, columns, ngrams } =
        run(job, |job| formats::Vectors::read(&path, limit, encoding, job))?;
    let values = matrix(job.py(), values, [keys.len(), columns])?;
    let ngrams = ngrams.map(|(Ngrams { min_n, max_n, bucket }, rows)| {
        matrix(job.py(), rows, [bucket as usize, columns]).map(|rows| (min_n, max_n, rows))
    });
    Ok((Keys { lexicon: keys, has_items: false }, values, ngrams.transpose()?))
}

#[pyfunction]
pub fn write_word2vec(
    path: PathBuf,
    keys: &Keys,
    vectors: PyReadonlyArray2<f32>,
    is_binary: bool,
    job: &Bound<PyAny>,
) -> Result<()> {
    let (values, columns) = (slice(&vectors)?, vectors.shape()[1]);
    run(job, |job| formats::write_word2vec(&path, &keys.lexicon, values, columns, is_binary, job))
}

#[pyfunction]
pub fn top_k<'py>(
    scores: PyReadonlyArray2<f32>,
    scales: PyReadonlyArray1<f32>,
    k: usize,
    job: &Bound<'py, PyAny>,
) -> Result<(Matrix<'py, i64>, Matrix<'py, f32>)> {
    let (shape, columns) = ([scores.shape()[0], k], scores.shape()[1]);
    let (scores, scales) = (slice(&scores)?, slice(&scales)?);
    if scales.len() != columns || !(1..=columns).contains(&k) {
        return Err(value_error("the scores, the scales and k do not fit together"));
    }
    let best = run(job, |job| embed::top_k(scores, scales, k, job))?;
    let (indices, values) = best.into_iter().map(|(index, value)| (index as i64, value)).unzip();
    Ok((matrix(job.py(), indices, shape)?, matrix(job.py(), values, shape)?))
}

#[pyfunction]
pub fn sum_rows<'py>(
    members: RaggedIn<u32>,
    vectors: PyReadonlyArray2<f32>,
    job: &Bound<'py, PyAny>,
) -> Result<Matrix<'py, f32>> {
    let (members, values, columns) = (ragged_in(&members)?, slice(&vectors)?, vectors.shape()[1]);
    let sums = run(job, |job| embed::sum_rows(&members, values, columns, job))?;
    matrix(job.py(), sums, [members.len(), columns])
}
