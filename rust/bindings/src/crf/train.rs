//! Training taggers, on one machine or from the gradients of shards.

use lexmill::crf::{self, Examples, Objective, Verdict};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::tagger::{ConstraintsIn, constraints_in};
use super::{Labels, Tagger, Templates, sentences};
use crate::arrays::{Vector, slice};
use crate::error::{Result, carried, settings, value_error};
use crate::job::run;

#[pyfunction]
pub fn train_hmm(
    all: &Bound<PyAny>,
    gold: &Labels,
    labels: usize,
    json: &str,
    job: &Bound<PyAny>,
) -> Result<Tagger> {
    let (mut source, options) = (sentences(all, Some(1), true)?, settings(json)?);
    Ok(run(job, |job| crf::train_hmm(&mut source, &gold.0, labels, &options, job))?.into())
}

/// A Python function from the weights to the loss and its gradient.
struct Remote<'a> {
    function: &'a Py<PyAny>,
    gradient: Vec<f32>,
}

impl Objective for Remote<'_> {
    fn evaluate(
        &mut self,
        weights: &[f32],
        _: &lexmill::Job,
    ) -> lexmill::Result<(f64, Vec<&[f32]>)> {
        let loss = Python::attach(|py| {
            let result = self.function.bind(py).call1((PyArray1::from_slice(py, weights),))?;
            let (loss, gradient): (f64, PyReadonlyArray1<f32>) = result.extract()?;
            self.gradient = gradient.as_array().to_vec();
            PyResult::Ok(loss)
        });
        Ok((loss.map_err(carried)?, vec![&self.gradient]))
    }
}

#[pyclass(module = "lexmill._native")]
pub struct CrfTrainer {
    trainer: crf::Trainer,
    examples: Option<Examples>,
}

#[pymethods]
impl CrfTrainer {
    #[new]
    fn new(
        all: &Bound<PyAny>,
        truth: (Bound<Labels>, usize, Option<PyReadonlyArray1<f32>>),
        templates: Option<&Templates>,
        base: Option<&Tagger>,
        json: &str,
        job: &Bound<PyAny>,
    ) -> Result<Self> {
        let (gold, labels, weights) = truth;
        let (templates, base) = (templates.map(|own| own.0.clone()), base.map(|base| &*base.0));
        let mut source = sentences(all, templates.as_ref().map(crf::Templates::columns), true)?;
        let (gold, options) = ((gold.get().0.clone(), labels), settings(json)?);
        let (trainer, mut examples) =
            run(job, |job| crf::Trainer::new(&mut source, gold, templates, base, options, job))?;
        if let Some(weights) = &weights {
            examples.set_weights(slice(weights)?)?;
        }
        Ok(Self { trainer, examples: Some(examples) })
    }

    fn set_development(
        &mut self,
        all: &Bound<PyAny>,
        constraints: ConstraintsIn,
        job: &Bound<PyAny>,
    ) -> Result<()> {
        let mut source = sentences(all, self.trainer.start.columns(), true)?;
        let constraints = constraints_in(&constraints)?;
        run(job, |job| self.trainer.set_development(&mut source, constraints, job))
    }

    /// The tagger with all its features, which shards are read against.
    fn start(&self) -> Tagger {
        self.trainer.start.clone().into()
    }

    /// `observer` takes the loss and the development labels, and returns "keep", "stop" or None.
    fn train(
        &mut self,
        observer: Py<PyAny>,
        objective: Option<Py<PyAny>>,
        job: &Bound<PyAny>,
    ) -> Result<Tagger> {
        let observe = |loss, labels: Option<Vec<u32>>| {
            Python::attach(|py| {
                let labels = labels.map(|labels| labels.into_pyarray(py));
                PyResult::Ok(match observer.bind(py).call1((loss, labels))?.extract()? {
                    Some("keep") => Verdict::Keep,
                    Some(_) => Verdict::Stop,
                    None => Verdict::Continue,
                })
            })
            .map_err(carried)
        };
        let mut examples = self.examples.take().ok_or_else(|| value_error("already trained"))?;
        let tagger = run(job, |job| match &objective {
            Some(function) => {
                drop(examples);
                self.trainer.minimize(
                    &mut Remote { function, gradient: Vec::new() },
                    &mut &observe,
                    job,
                )
            }
            None => self.trainer.train(&mut examples, &mut &observe, job),
        });
        Ok(tagger?.into())
    }
}

#[pyclass(module = "lexmill._native")]
pub struct CrfShard(Examples);

#[pymethods]
impl CrfShard {
    #[new]
    fn new(
        tagger: &Tagger,
        all: &Bound<PyAny>,
        gold: &Labels,
        weights: Option<PyReadonlyArray1<f32>>,
        job: &Bound<PyAny>,
    ) -> Result<Self> {
        let mut source = sentences(all, tagger.0.columns(), true)?;
        let mut examples =
            run(job, |job| Examples::read(&tagger.0, &mut source, gold.0.clone(), job))?;
        if let Some(weights) = &weights {
            examples.set_weights(slice(weights)?)?;
        }
        Ok(Self(examples))
    }

    /// The negative log-likelihood, and its gradient.
    fn gradient<'py>(
        &mut self,
        weights: PyReadonlyArray1<f32>,
        job: &Bound<'py, PyAny>,
    ) -> Result<(f64, Vector<'py, f32>)> {
        let weights = slice(&weights)?;
        let (loss, gradient) = run(job, |job| {
            let (loss, parts) = self.0.evaluate(weights, job)?;
            let sum = |slot: usize| parts.iter().map(|part| part[slot]).sum();
            Ok((loss, (0..weights.len()).map(sum).collect::<Vec<f32>>()))
        })?;
        Ok((loss, gradient.into_pyarray(job.py())))
    }
}
