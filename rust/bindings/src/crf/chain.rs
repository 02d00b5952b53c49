//! The lattice on NumPy scores.

use lexmill::crf::chain::{Batch, Expectations};
use lexmill::runtime::memory::try_zeroed;
use numpy::PyUntypedArrayMethods;
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;

use crate::arrays::{Vector, slice};
use crate::error::Result;
use crate::job::run;

/// Emissions, mask, transitions, start and end.
#[derive(FromPyObject)]
pub struct Scores<'py>(
    PyReadonlyArray3<'py, f32>,
    PyReadonlyArray2<'py, bool>,
    PyReadonlyArray2<'py, f32>,
    PyReadonlyArray1<'py, f32>,
    PyReadonlyArray1<'py, f32>,
);

impl Scores<'_> {
    fn batch(&self) -> Result<Batch<'_>> {
        Ok(Batch {
            shape: std::array::from_fn(|axis| self.0.shape()[axis]),
            emissions: slice(&self.0)?,
            mask: slice(&self.1)?,
            transitions: slice(&self.2)?,
            start: slice(&self.3)?,
            end: slice(&self.4)?,
        })
    }
}

/// Every result is flat, for the caller to shape.
#[pyclass(frozen, module = "lexmill._native")]
pub struct Chains;

#[pymethods]
impl Chains {
    #[staticmethod]
    fn best_paths<'py>(
        scores: Scores,
        count: usize,
        job: &Bound<'py, PyAny>,
    ) -> Result<(Vector<'py, i64>, Vector<'py, f64>)> {
        let batch = scores.batch()?;
        let mut paths = try_zeroed(batch.mask.len().saturating_mul(count))?;
        let mut scores = try_zeroed(batch.shape[0].saturating_mul(count))?;
        run(job, |job| batch.best_paths(&mut paths, &mut scores, job))?;
        Ok((paths.into_pyarray(job.py()), scores.into_pyarray(job.py())))
    }

    #[staticmethod]
    fn sample<'py>(
        scores: Scores,
        count: usize,
        seed: u64,
        job: &Bound<'py, PyAny>,
    ) -> Result<Vector<'py, i64>> {
        let batch = scores.batch()?;
        let mut paths = try_zeroed(batch.mask.len().saturating_mul(count))?;
        run(job, |job| batch.sample(count, seed, &mut paths, job))?;
        Ok(paths.into_pyarray(job.py()))
    }

    /// A value for each sequence, and its gradients for the emissions, the transitions and the ends.
    #[staticmethod]
    fn expectations<'py>(
        scores: Scores,
        tags: Option<PyReadonlyArray2<i64>>,
        job: &Bound<'py, PyAny>,
    ) -> Result<(Vector<'py, f64>, [Vector<'py, f32>; 3])> {
        let (batch, tags) = (scores.batch()?, tags.as_ref().map(slice).transpose()?);
        let [sequences, _, labels] = batch.shape;
        let (mut values, mut states) = (try_zeroed(sequences)?, try_zeroed(batch.emissions.len())?);
        let mut pairs = try_zeroed(sequences * batch.transitions.len())?;
        let mut ends = try_zeroed(sequences * 2 * labels)?;
        let out = Expectations {
            values: &mut values,
            states: &mut states,
            pairs: &mut pairs,
            ends: &mut ends,
        };
        run(job, |job| batch.expectations(tags, out, job))?;
        let gradients = [states, pairs, ends].map(|values| values.into_pyarray(job.py()));
        Ok((values.into_pyarray(job.py()), gradients))
    }
}
