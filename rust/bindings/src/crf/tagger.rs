//! Trained taggers, and tagging.

use std::path::PathBuf;
use std::sync::Arc;

use lexmill::crf::{self, Constraints, Query, Resources, Tagged};
use lexmill::runtime::model_file::{self, ModelWriter};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};

use super::{Labels, sentences};
use crate::arrays::{Matrix, RaggedOut, Vector, matrix, ragged_out, slice};
use crate::error::{Result, settings, value_error};
use crate::job::run;
use crate::keys::Keys;

#[pyclass(frozen, module = "lexmill._native")]
pub struct Templates(pub crf::Templates);

#[pymethods]
impl Templates {
    #[new]
    fn new(
        json: &str,
        gazetteers: Vec<Vec<String>>,
        vectors: Option<(Bound<Keys>, PyReadonlyArray2<f32>)>,
    ) -> Result<Self> {
        let mut resources = Resources::default();
        for phrases in &gazetteers {
            resources.add_gazetteer(phrases.iter().map(String::as_str));
        }
        if let Some((keys, values)) = &vectors {
            resources.set_vectors(keys.get().lexicon.clone(), slice(values)?.to_vec().into())?;
        }
        Ok(Self(crf::Templates::new(settings(json)?, resources)?))
    }

    #[staticmethod]
    fn preset(name: &str, columns: usize) -> Option<Vec<String>> {
        crf::preset(name, columns)
    }
}

#[pyclass(frozen, module = "lexmill._native")]
pub struct Tagger(pub Arc<crf::Tagger>);

impl From<crf::Tagger> for Tagger {
    fn from(tagger: crf::Tagger) -> Self {
        Self(Arc::new(tagger))
    }
}

/// An attribute's name and value, then the previous label if any, label and weight of each feature.
type Evidence = (String, f32, Vec<(Option<u32>, u32, f32)>);

#[pymethods]
impl Tagger {
    /// From the bytes that pickling gives.
    #[new]
    fn new(bytes: &[u8]) -> Result<Self> {
        Ok(crf::Tagger::read(&model_file::ModelFile::from_bytes(bytes)?)?.into())
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        (PyBytes::new(py, &self.writer().to_bytes()),)
    }

    #[staticmethod]
    fn read_crfsuite(py: Python, path: PathBuf) -> Result<(Self, Vec<String>)> {
        let (tagger, labels) = py.detach(|| crf::formats::read_crfsuite(&path))?;
        Ok((tagger.into(), labels))
    }

    #[getter]
    fn labels(&self) -> usize {
        self.0.labels()
    }

    #[getter]
    fn columns(&self) -> Option<usize> {
        self.0.columns()
    }

    #[getter]
    fn attribute_count(&self) -> usize {
        self.0.attribute_count()
    }

    fn templates(&self) -> Option<Templates> {
        self.0.templates().cloned().map(Templates)
    }

    fn template_lines(&self) -> Option<Vec<String>> {
        self.0.templates().map(|templates| templates.options().lines.clone())
    }

    fn attribute_name(&self, attribute: u32) -> String {
        self.0.attribute_name(attribute)
    }

    fn transitions<'py>(&self, py: Python<'py>) -> Result<Matrix<'py, f32>> {
        matrix(py, self.0.transitions(), [self.0.labels(); 2])
    }

    /// A row of attribute, previous label or -1, and label for each feature; and the weights.
    fn features<'py>(&self, py: Python<'py>) -> Result<(Matrix<'py, i64>, Vector<'py, f32>)> {
        let (mut rows, mut weights) = (Vec::new(), Vec::new());
        for feature in (0..self.0.attribute_count() as u32).flat_map(|id| self.0.features(id)) {
            let previous = feature.previous.map_or(-1, i64::from);
            rows.extend([feature.attribute.into(), previous, feature.label.into()]);
            weights.push(feature.weight);
        }
        Ok((matrix(py, rows, [weights.len(), 3])?, weights.into_pyarray(py)))
    }

    /// For each token of some sentences, the attributes that the tagger knows.
    fn evidence(&self, all: &Bound<PyAny>) -> Result<Vec<Vec<Evidence>>> {
        let mut tokens = Vec::new();
        for unit in sentences(all, self.0.columns(), false)? {
            let (observations, attributes) = self.0.observe(unit?)?;
            let describe = |&(name, value): &(u32, f32)| {
                let attribute = attributes[name as usize];
                let features = self.0.features(attribute).map(|f| (f.previous, f.label, f.weight));
                (self.0.attribute_name(attribute), value, features.collect())
            };
            tokens.extend(observations.tokens.rows().map(|row| row.iter().map(describe).collect()));
        }
        Ok(tokens)
    }
}

impl Tagger {
    fn writer(&self) -> ModelWriter<'_> {
        let mut writer = ModelWriter::new("Tagger", &serde_json::json!({}));
        self.0.write(&mut writer);
        writer
    }
}

/// Scores for the transitions, the start and the end.
pub type ConstraintsIn<'py> =
    (PyReadonlyArray2<'py, f32>, PyReadonlyArray1<'py, f32>, PyReadonlyArray1<'py, f32>);

pub fn constraints_in((transitions, start, end): &ConstraintsIn) -> Result<Constraints> {
    let (transitions, start, end) = (slice(transitions)?, slice(start)?, slice(end)?);
    Ok(Constraints { transitions: transitions.into(), start: start.into(), end: end.into() })
}

#[pyclass(frozen, module = "lexmill._native")]
pub struct Decoder {
    engine: crf::Decoder,
    classes: Vec<Py<PyAny>>,
}

impl Decoder {
    fn run(
        &self,
        all: &Bound<PyAny>,
        query: Query,
        fixed: Option<&Labels>,
        job: &Bound<PyAny>,
    ) -> Result<Tagged> {
        let mut source = sentences(all, self.engine.tagger.columns(), false)?;
        run(job, |job| self.engine.run(&mut source, query, fixed.map(|fixed| &fixed.0), job))
    }

    fn label_lists<'py>(&self, py: Python<'py>, tagged: &Tagged) -> PyResult<Bound<'py, PyList>> {
        let list =
            |path: &[u32]| PyList::new(py, path.iter().map(|&label| &self.classes[label as usize]));
        PyList::new(py, tagged.paths.rows().map(list).collect::<PyResult<Vec<_>>>()?)
    }
}

#[pymethods]
impl Decoder {
    #[new]
    fn new(tagger: &Tagger, constraints: ConstraintsIn, classes: Vec<Py<PyAny>>) -> Result<Self> {
        if classes.len() != tagger.0.labels() {
            return Err(value_error("the labels do not fit the weights"));
        }
        Ok(Self {
            engine: crf::Decoder::new(tagger.0.clone(), constraints_in(&constraints)?)?,
            classes,
        })
    }

    fn predict<'py>(
        &self,
        all: &Bound<'py, PyAny>,
        fixed: Option<&Labels>,
        job: &Bound<PyAny>,
    ) -> Result<Bound<'py, PyList>> {
        Ok(self.label_lists(all.py(), &self.run(all, Query::Best, fixed, job)?)?)
    }

    /// All the paths in one list, and a row of their probabilities for each sentence.
    fn ranked<'py>(
        &self,
        all: &Bound<'py, PyAny>,
        count: usize,
        fixed: Option<&Labels>,
        job: &Bound<PyAny>,
    ) -> Result<(Bound<'py, PyList>, RaggedOut<'py, f64>)> {
        let tagged = self.run(all, Query::Ranked(count), fixed, job)?;
        Ok((self.label_lists(all.py(), &tagged)?, ragged_out(all.py(), tagged.values)))
    }

    fn confidence<'py>(
        &self,
        all: &Bound<'py, PyAny>,
        fixed: Option<&Labels>,
        job: &Bound<PyAny>,
    ) -> Result<(RaggedOut<'py, u32>, Vector<'py, f64>)> {
        let Tagged { paths, values } = self.run(all, Query::Confidence, fixed, job)?;
        Ok((ragged_out(all.py(), paths), values.values.into_pyarray(all.py())))
    }

    fn likelihood<'py>(
        &self,
        all: &Bound<'py, PyAny>,
        labels: &Labels,
        job: &Bound<PyAny>,
    ) -> Result<Vector<'py, f64>> {
        Ok(self
            .run(all, Query::Likelihood, Some(labels), job)?
            .values
            .values
            .into_pyarray(all.py()))
    }

    fn marginals<'py>(
        &self,
        all: &Bound<'py, PyAny>,
        fixed: Option<&Labels>,
        job: &Bound<PyAny>,
    ) -> Result<RaggedOut<'py, f64>> {
        Ok(ragged_out(all.py(), self.run(all, Query::Marginals, fixed, job)?.values))
    }

    fn marginal_dicts<'py>(
        &self,
        all: &Bound<'py, PyAny>,
        fixed: Option<&Labels>,
        job: &Bound<PyAny>,
    ) -> Result<Vec<Vec<Bound<'py, PyDict>>>> {
        let (py, tagged) = (all.py(), self.run(all, Query::Marginals, fixed, job)?);
        // Copying a dict that has the keys already is quicker than growing one.
        let blank = PyDict::new(py);
        self.classes.iter().try_for_each(|label| blank.set_item(label, py.None()))?;
        let dict = |probabilities: &[f64]| {
            let dict = blank.copy()?;
            self.classes
                .iter()
                .zip(probabilities)
                .try_for_each(|(label, p)| dict.set_item(label, p))?;
            Ok(dict)
        };
        let sentence = |row: &[f64]| {
            py.check_signals()?;
            row.chunks(self.classes.len()).map(dict).collect::<PyResult<Vec<_>>>()
        };
        Ok(tagged.values.rows().map(sentence).collect::<PyResult<_>>()?)
    }
}
