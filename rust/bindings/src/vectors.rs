//! Reading, writing and querying finished vectors.

use std::path::PathBuf;

use lexmill::embed::{self, Candidates, Ngrams, formats};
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
pub fn write_table(
    path: PathBuf,
    vectors: PyReadonlyArray2<f32>,
    job: &Bound<PyAny>,
) -> Result<()> {
    let (values, columns) = (slice(&vectors)?, vectors.shape()[1]);
    run(job, |job| formats::write_table(&path, values, columns, job))
}

#[pyfunction]
pub fn top_k(
    scores: PyReadonlyArray1<f32>,
    scales: PyReadonlyArray1<f32>,
    k: usize,
) -> Result<Vec<(usize, f32)>> {
    Ok(embed::top_k(slice(&scores)?, slice(&scales)?, k.clamp(1, scores.len().max(1))))
}

/// With `analogies`, a query is b − a + c for each of their rows, which index into `queries`.
#[pyfunction]
pub fn nearest<'py>(
    queries: PyReadonlyArray2<f32>,
    analogies: Option<PyReadonlyArray2<u32>>,
    candidates: PyReadonlyArray2<f32>,
    scales: PyReadonlyArray1<f32>,
    k: usize,
    job: &Bound<'py, PyAny>,
) -> Result<(Matrix<'py, i64>, Matrix<'py, f32>)> {
    let ([count, columns], rows) = ([queries.shape()[0], queries.shape()[1]], scales.len());
    let analogies = analogies.as_ref().map(slice).transpose()?;
    let is_known = |&word: &u32| (word as usize) < count;
    if candidates.shape() != [rows, columns]
        || columns == 0
        || k > rows
        || !analogies.into_iter().flatten().all(is_known)
    {
        return Err(value_error("the queries, the candidates and k do not fit together"));
    }
    let candidates = Candidates { values: slice(&candidates)?, scales: slice(&scales)?, columns };
    let (queries, analogies) = (slice(&queries)?, analogies.map(|words| words.as_chunks().0));
    let best = run(job, |job| match analogies {
        _ if k == 0 => Ok(Vec::new()),
        Some(analogies) => candidates.nearest_to_analogies(queries, analogies, k, job),
        None => candidates.nearest(queries, k, job),
    })?;
    let count = analogies.map_or(count, <[_]>::len);
    let (indices, values) = best.into_iter().map(|(index, value)| (index as i64, value)).unzip();
    Ok((matrix(job.py(), indices, [count, k])?, matrix(job.py(), values, [count, k])?))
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
