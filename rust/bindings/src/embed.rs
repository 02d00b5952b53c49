//! Corpora, and what is trained on them.

use lexmill::embed::{self, Cooccurrences, Glove, ReadLimits, Sentences, Weights};
use lexmill::embed::{PmiOptions, WindowOptions};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::arrays::{self, Matrix, RaggedIn, RaggedOut, Vector, matrix, ragged_in, slice};
use crate::error::{Failure, Result, carried, settings, value_error};
use crate::job::run;
use crate::keys::{CountsIn, CountsOut, Keys, vocabulary_in, vocabulary_out};
use crate::source::{SentenceReader, Source};

fn sentences(
    parts: &Bound<PyAny>,
) -> PyResult<impl Iterator<Item = lexmill::Result<Sentences>> + Send + use<>> {
    Source::new(parts, SentenceReader::default()).map(Sentences::cut_between_words)
}

fn used_up() -> Failure {
    value_error("this object has been used up")
}

#[pyclass(frozen, module = "lexmill._native")]
pub struct Splitting {
    lowercase: bool,
    letters_only: bool,
    phrases: Option<Py<Phrases>>,
}

#[pymethods]
impl Splitting {
    #[new]
    fn new(lowercase: bool, letters_only: bool, phrases: Option<Py<Phrases>>) -> Self {
        Self { lowercase, letters_only, phrases }
    }

    /// The words of each sentence.
    fn split<'py>(
        &self,
        parts: &Bound<PyAny>,
        job: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyList>> {
        let (source, splitting) = (sentences(parts)?, self.engine());
        let (all, mut open) = (PyList::empty(job.py()).unbind(), Vec::new());
        let mut append = |py: Python, words: embed::Words| {
            for (sentence, is_end) in words.sentences() {
                open.extend(sentence.map(|at| String::from_utf8_lossy(words.get(at)).into_owned()));
                if is_end {
                    all.bind(py).append(std::mem::take(&mut open))?;
                }
            }
            PyResult::Ok(())
        };
        run(job, |job| {
            let sink = |words| Python::attach(|py| append(py, words)).map_err(carried);
            job.stream(source, || (), |(), unit| splitting.words(unit), sink)
        })?;
        Ok(all.into_bound(job.py()))
    }
}

impl Splitting {
    fn engine(&self) -> embed::Splitting<'_> {
        let phrases = self.phrases.as_ref().map(|phrases| &phrases.get().0);
        embed::Splitting { lowercase: self.lowercase, letters_only: self.letters_only, phrases }
    }
}

#[pyclass(frozen, module = "lexmill._native")]
pub struct Phrases(embed::Phrases);

#[pymethods]
impl Phrases {
    #[new]
    fn new(phrases: &Keys, json: &str) -> Result<Self> {
        Ok(Self(embed::Phrases::new(phrases.lexicon.clone(), &settings(json)?)))
    }

    #[staticmethod]
    fn learn<'py>(
        parts: &Bound<PyAny>,
        splitting: &Splitting,
        json: &str,
        job: &Bound<'py, PyAny>,
    ) -> Result<(Keys, Vector<'py, f64>)> {
        let (mut source, options) = (sentences(parts)?, settings(json)?);
        let (model, scores) =
            run(job, |job| embed::Phrases::learn(&mut source, splitting.engine(), &options, job))?;
        Ok((Keys { lexicon: model.phrases, has_items: false }, scores.into_pyarray(job.py())))
    }
}

#[pyclass(module = "lexmill._native")]
pub struct Corpus(Option<embed::Corpus>);

impl Corpus {
    fn get(&self) -> Result<&embed::Corpus> {
        self.0.as_ref().ok_or_else(used_up)
    }

    fn take(&mut self) -> Result<embed::Corpus> {
        self.0.take().ok_or_else(used_up)
    }
}

#[pymethods]
impl Corpus {
    #[new]
    fn new(
        parts: &Bound<PyAny>,
        splitting: &Splitting,
        memory_budget: usize,
        max_distinct_words: usize,
        job: &Bound<PyAny>,
    ) -> Result<Self> {
        let (mut source, limits) =
            (sentences(parts)?, ReadLimits { memory_budget, max_distinct_words });
        let corpus =
            run(job, |job| embed::Corpus::read(&mut source, splitting.engine(), limits, job))?;
        Ok(Self(Some(corpus)))
    }

    fn counts<'py>(&self, py: Python<'py>) -> Result<CountsOut<'py>> {
        Ok(vocabulary_out(py, self.get()?.vocabulary.clone()))
    }

    fn restrict(&mut self, to: CountsIn, unknown: Option<u32>, job: &Bound<PyAny>) -> Result<()> {
        let (corpus, vocabulary) = (self.take()?, vocabulary_in(&to)?);
        self.0 = Some(run(job, |job| corpus.restrict(vocabulary, unknown, job))?);
        Ok(())
    }

    fn expand(&mut self, parts: RaggedIn<u32>, job: &Bound<PyAny>) -> Result<()> {
        let (corpus, parts) = (self.take()?, ragged_in(&parts)?);
        self.0 = Some(run(job, |job| corpus.expand(&parts, job))?);
        Ok(())
    }

    fn sentence_count(&self, job: &Bound<PyAny>) -> Result<usize> {
        let (corpus, mut count) = (self.get()?, 0);
        run(job, |job| corpus.for_each_id(job, |id| count += usize::from(id.is_none())))?;
        Ok(count)
    }

    fn ids<'py>(&self, job: &Bound<'py, PyAny>) -> Result<RaggedOut<'py, u32>> {
        let corpus = self.get()?;
        Ok(arrays::ragged_out(job.py(), run(job, |job| corpus.to_ragged(job))?))
    }

    fn term_counts(&mut self, job: &Bound<PyAny>) -> Result<Sparse> {
        let corpus = self.take()?;
        run(job, |job| embed::Sparse::term_counts(&corpus, job)).map(Sparse)
    }

    fn positive_pmi(
        &mut self,
        window: usize,
        harmonic: bool,
        shift: f64,
        smoothing: f64,
        job: &Bound<PyAny>,
    ) -> Result<Sparse> {
        let corpus = self.take()?;
        run(job, |job| {
            let counts = Cooccurrences::count(corpus, WindowOptions { window, harmonic }, job)?;
            counts.positive_pmi(PmiOptions { shift, smoothing }, job).map(Sparse)
        })
    }
}

#[pyclass(module = "lexmill._native")]
pub struct Sparse(embed::Sparse);

#[pymethods]
impl Sparse {
    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.0.rows.len(), self.0.columns)
    }

    fn column_sizes<'py>(&self, py: Python<'py>) -> Vector<'py, i64> {
        arrays::indices(py, self.0.column_sizes())
    }

    fn weigh_and_normalize(&mut self, weights: PyReadonlyArray1<f32>) -> Result<()> {
        Ok(self.0.weigh_and_normalize(slice(&weights)?)?)
    }

    fn transposed(&self, py: Python) -> Result<Self> {
        Ok(Self(py.detach(|| self.0.transposed())?))
    }

    fn multiply<'py>(
        &self,
        dense: PyReadonlyArray2<f32>,
        job: &Bound<'py, PyAny>,
    ) -> Result<Matrix<'py, f32>> {
        let (values, width) = (slice(&dense)?, dense.shape()[1]);
        let product = run(job, |job| self.0.multiply(values, width, job))?;
        matrix(job.py(), product, [self.0.rows.len(), width])
    }
}

enum Method {
    Sampled(Box<embed::Trainer>),
    Glove(Box<Glove>),
}

/// A model in training. Its matrices are numbered 0 for the input and 1 for the output.
#[pyclass(module = "lexmill._native")]
pub struct EmbeddingTrainer(Option<Method>);

impl EmbeddingTrainer {
    fn matrix(&mut self, which: usize) -> Result<&mut embed::Matrix> {
        let Weights { input, output } = match self.0.as_mut().ok_or_else(used_up)? {
            Method::Sampled(trainer) => &mut trainer.weights,
            Method::Glove(trainer) => &mut trainer.weights,
        };
        Ok(if which == 0 { input } else { output })
    }
}

#[pymethods]
impl EmbeddingTrainer {
    #[staticmethod]
    fn sampled(
        json: &str,
        corpus: &mut Corpus,
        subwords: Option<RaggedIn<u32>>,
        job: &Bound<PyAny>,
    ) -> Result<Self> {
        let (options, corpus) = (settings(json)?, corpus.take()?);
        let subwords = subwords.as_ref().map(ragged_in).transpose()?;
        let trainer = run(job, |job| embed::Trainer::new(options, corpus, subwords, job))?;
        Ok(Self(Some(Method::Sampled(trainer.into()))))
    }

    #[staticmethod]
    fn glove(json: &str, corpus: &mut Corpus, job: &Bound<PyAny>) -> Result<Self> {
        let (options, corpus) = (settings(json)?, corpus.take()?);
        let trainer = run(job, |job| Glove::new(options, corpus, job))?;
        Ok(Self(Some(Method::Glove(trainer.into()))))
    }

    /// The summed loss and the number of predictions. GloVe always takes a whole epoch.
    fn train(&mut self, epoch: usize, part: (f64, f64), job: &Bound<PyAny>) -> Result<(f64, u64)> {
        match self.0.as_mut().ok_or_else(used_up)? {
            Method::Sampled(trainer) => run(job, |job| trainer.train(epoch, part.0..part.1, job)),
            Method::Glove(trainer) => run(job, |job| trainer.train(epoch, job)),
        }
    }

    /// GloVe draws no noise.
    fn set_noise(&mut self, counts: PyReadonlyArray1<u64>) -> Result<()> {
        match self.0.as_mut().ok_or_else(used_up)? {
            Method::Sampled(trainer) => Ok(trainer.set_noise(slice(&counts)?)?),
            Method::Glove(_) => Ok(()),
        }
    }

    /// The learning rate after this many epochs.
    fn rate(&self, epochs: f64) -> Result<f64> {
        let Some(Method::Sampled(trainer)) = &self.0 else { return Err(used_up()) };
        Ok(trainer.options.rate(epochs))
    }

    /// For each input row, the share of all predictions that move it.
    fn row_shares<'py>(&self, py: Python<'py>) -> Result<Vector<'py, f32>> {
        let Some(Method::Sampled(trainer)) = &self.0 else { return Err(used_up()) };
        Ok(numpy::IntoPyArray::into_pyarray(trainer.row_shares(), py))
    }

    fn copy_matrix<'py>(&mut self, py: Python<'py>, which: usize) -> Result<Matrix<'py, f32>> {
        let source = self.matrix(which)?;
        let rows: Vec<_> = (0..source.rows()).map(|row| source.row(row)).collect();
        matrix(py, rows.concat(), [source.rows(), source.columns])
    }

    /// The rows that differ from those of `base`, and by how much.
    fn changed_rows<'py>(
        &mut self,
        py: Python<'py>,
        which: usize,
        base: PyReadonlyArray2<f32>,
    ) -> Result<(Vector<'py, i64>, Matrix<'py, f32>)> {
        let (source, base) = (&*self.matrix(which)?, slice(&base)?);
        let (rows, changes) = py.detach(|| source.changes_since(base));
        let shape = [rows.len(), source.columns];
        Ok((arrays::indices(py, rows), matrix(py, changes, shape)?))
    }

    /// Overwrites the first columns of these rows.
    fn set_rows(
        &mut self,
        which: usize,
        rows: PyReadonlyArray1<i64>,
        values: PyReadonlyArray2<f32>,
    ) -> Result<()> {
        let (target, rows, columns) = (self.matrix(which)?, slice(&rows)?, values.shape()[1]);
        if !(1..=target.columns).contains(&columns)
            || values.shape()[0] != rows.len()
            || rows.iter().any(|&row| row as usize >= target.rows())
        {
            return Err(value_error("the vectors do not fit the model"));
        }
        for (&row, values) in rows.iter().zip(slice(&values)?.chunks(columns)) {
            target.row_mut(row as usize)[..columns].copy_from_slice(values);
        }
        Ok(())
    }

    /// Gives up both matrices, without a copy.
    fn finish<'py>(&mut self, py: Python<'py>) -> Result<(Matrix<'py, f32>, Matrix<'py, f32>)> {
        let Weights { input, output } = match self.0.take().ok_or_else(used_up)? {
            Method::Sampled(trainer) => trainer.weights,
            Method::Glove(trainer) => trainer.weights,
        };
        let convert = |weights: embed::Matrix| {
            let shape = [weights.rows(), weights.columns];
            matrix(py, weights.into_contiguous(), shape)
        };
        Ok((convert(input)?, convert(output)?))
    }
}
