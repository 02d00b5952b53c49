//! The tokenizer. Python's class derives from this one, so that `encode` has no wrapper.

mod options;
mod padded;
mod train;

use std::fmt::NumBuffer;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use lexmill::bpe::{self, Encoded, IdWidth};
use lexmill::runtime::input::{CHUNK_BYTES, Texts};
use lexmill::runtime::model_file::ModelFile;
use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyList, PyString};

use crate::arrays::{self, Matrix, RaggedIn, RaggedOut, Vector, matrix};
use crate::error::{Result, carried, settings, value_error};
use crate::job::run;
use crate::source::{one_text, texts};
pub use options::EncodeOptions;
pub use train::BpeTrainer;

/// Shorter work keeps the GIL: getting it back from another thread would take longer.
const BRIEF_BYTES: usize = 2048;

/// Adding tokens swaps the engine, so calls in other threads finish with the one they began with.
#[pyclass(frozen, subclass, module = "lexmill._native")]
pub struct Tokenizer(Mutex<Arc<bpe::Tokenizer>>);

impl From<bpe::Tokenizer> for Tokenizer {
    fn from(engine: bpe::Tokenizer) -> Self {
        Self(Mutex::new(Arc::new(engine)))
    }
}

impl Tokenizer {
    fn engine(&self) -> Arc<bpe::Tokenizer> {
        self.0.lock().unwrap().clone()
    }
}

fn briefly<T: Send>(py: Python, bytes: usize, work: impl FnOnce() -> T + Send) -> T {
    if bytes < BRIEF_BYTES { work() } else { py.detach(work) }
}

fn unknown_id(id: impl std::fmt::Display) -> crate::error::Failure {
    value_error(format!("the id {id} is not in the vocabulary"))
}

fn push_ids(ids: &Bound<PyAny>, out: &mut Vec<u32>) -> Result<()> {
    if let Ok(array) = ids.cast::<PyArray1<u32>>()
        && let Ok(own) = arrays::slice(&array.try_readonly().map_err(PyErr::from)?)
    {
        out.extend_from_slice(own);
    } else if ids.is_instance_of::<PyList>() || !ids.hasattr(intern!(ids.py(), "tolist"))? {
        for id in ids.try_iter()? {
            let id = id?;
            out.push(u32::try_from(id.extract::<i64>()?).map_err(|_| unknown_id(id))?);
        }
    } else {
        push_ids(&ids.call_method0(intern!(ids.py(), "tolist"))?, out)?;
    }
    Ok(())
}

#[pymethods]
impl Tokenizer {
    #[new]
    fn new(other: &Self) -> Self {
        Self(Mutex::new(other.engine()))
    }

    /// The ids of one text, as a uint32 array.
    ///
    /// `split_special_tokens=True` keeps text that spells a special token as text, and
    /// `allowed_special` names the ones to recognise, or is "all". `dropout` is the probability of
    /// skipping each merge.
    #[pyo3(signature = (
        text, add_special_tokens=true, *, split_special_tokens=None, allowed_special=None,
        dropout=None, seed=None, threads=None, progress=None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "with `**options`, each call builds a tuple")]
    fn encode<'py>(
        this: &Bound<'py, Self>,
        text: &Bound<'py, PyAny>,
        add_special_tokens: bool,
        split_special_tokens: Option<&Bound<'py, PyAny>>,
        allowed_special: Option<&Bound<'py, PyAny>>,
        dropout: Option<&Bound<'py, PyAny>>,
        seed: Option<&Bound<'py, PyAny>>,
        threads: Option<&Bound<'py, PyAny>>,
        progress: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        let py = this.py();
        let is_plain =
            split_special_tokens.or(allowed_special).or(dropout).or(threads).or(progress).is_none();
        if is_plain && text.len().is_ok_and(|len| len <= 2 * CHUNK_BYTES) {
            let (engine, text) = (this.get().engine(), one_text(text)?);
            let array = |ids: &[u32]| PyArray1::from_slice(py, ids).into_any();
            if text.len() < BRIEF_BYTES {
                return Ok(engine.with_ids(&text, add_special_tokens, array)?);
            }
            let options = bpe::EncodeOptions { add_special_tokens, ..Default::default() };
            return Ok(array(&py.detach(|| engine.encode(&text, &options))?.ids.values));
        }
        let options = [
            ("split_special_tokens", split_special_tokens),
            ("allowed_special", allowed_special),
            ("dropout", dropout),
            ("seed", seed),
            ("threads", threads),
            ("progress", progress),
        ];
        let options = options.into_py_dict(py)?;
        Ok(this.call_method("_encode_with_options", (text, add_special_tokens), Some(&options))?)
    }

    /// The text of `ids`. An id outside the vocabulary is an error.
    #[pyo3(signature = (ids, skip_special_tokens=false))]
    fn decode<'py>(
        &self,
        ids: &Bound<'py, PyAny>,
        skip_special_tokens: bool,
    ) -> Result<Bound<'py, PyString>> {
        let (py, engine, mut values) = (ids.py(), self.engine(), Vec::new());
        push_ids(ids, &mut values)?;
        let text = briefly(py, values.len() / 2, || engine.decode(&values, skip_special_tokens))?;
        Ok(PyString::new(py, &text))
    }

    /// A decoder that takes ids one at a time.
    #[pyo3(signature = (skip_special_tokens=false))]
    fn decode_stream(&self, skip_special_tokens: bool) -> DecodeStream {
        DecodeStream(self.engine(), bpe::DecodeStream::new(skip_special_tokens))
    }

    /// One more than the largest id, added tokens included.
    #[getter]
    fn vocab_size(&self) -> usize {
        self.engine().vocab_size()
    }

    /// The merges, in order.
    #[getter]
    fn merges(&self) -> Vec<(String, String)> {
        self.engine().merges().map(|(left, right)| (left.into(), right.into())).collect()
    }

    /// The id of a token as the vocabulary spells it, or None.
    fn token_to_id(&self, token: &str) -> Option<u32> {
        self.0.lock().unwrap().token_to_id(token)
    }

    /// The token as the vocabulary spells it, or None.
    fn id_to_token<'py>(&self, py: Python<'py>, id: i64) -> Option<Bound<'py, PyString>> {
        Some(PyString::new(py, &self.engine().id_to_token(id.try_into().ok()?)?))
    }

    /// Every token and its id.
    fn get_vocab<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let engine = self.engine();
        let ids = 0..engine.vocab_size() as u32;
        ids.filter_map(|id| Some((engine.id_to_token(id)?, id))).into_py_dict(py)
    }

    #[staticmethod]
    fn _load(py: Python, path: PathBuf) -> Result<Self> {
        Ok(py.detach(|| bpe::Tokenizer::load(&path))?.into())
    }

    #[staticmethod]
    fn _from_json(py: Python, json: &str) -> Result<Self> {
        Ok(py.detach(|| bpe::Tokenizer::from_json(json))?.into())
    }

    #[staticmethod]
    fn _from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(bpe::Tokenizer::from_model_file(ModelFile::from_bytes(bytes)?)?.into())
    }

    #[staticmethod]
    fn _from_tiktoken(
        py: Python,
        path: PathBuf,
        pattern: &str,
        specials: Vec<(String, u32)>,
    ) -> Result<Self> {
        Ok(py.detach(|| bpe::Tokenizer::from_tiktoken(&path, pattern, &specials))?.into())
    }

    #[staticmethod]
    fn _from_vocab_merges(
        vocab: PathBuf,
        merges: PathBuf,
        pattern: &str,
        specials: Vec<String>,
    ) -> Result<Self> {
        Ok(bpe::Tokenizer::from_vocab_merges(&vocab, &merges, pattern, &specials)?.into())
    }

    fn _save(&self, py: Python, path: PathBuf) -> Result<()> {
        let engine = self.engine();
        Ok(py.detach(|| engine.to_model_file().save(&path))?)
    }

    fn _to_bytes<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &self.engine().to_model_file().to_bytes())
    }

    fn _to_json(&self, pretty: bool) -> String {
        self.engine().to_json(pretty)
    }

    fn _to_tiktoken(&self) -> Result<(String, String)> {
        Ok(self.engine().to_tiktoken()?)
    }

    fn _added_tokens(&self) -> Vec<(String, u32, bool)> {
        let describe = |token: &bpe::AddedToken| (token.content.clone(), token.id, token.special);
        self.engine().added_tokens().iter().map(describe).collect()
    }

    fn _add_tokens(&self, json: &str) -> Result<()> {
        let extended = self.engine().with_tokens(settings(json)?)?;
        *self.0.lock().unwrap() = Arc::new(extended);
        Ok(())
    }

    fn _default_end_id(&self) -> Option<u32> {
        self.engine().default_end_id()
    }

    fn _encode_batch<'py>(
        &self,
        parts: &Bound<PyAny>,
        options: &EncodeOptions,
        with_spans: bool,
        job: &Bound<'py, PyAny>,
    ) -> Result<(RaggedOut<'py, u32>, Matrix<'py, i32>)> {
        let (py, engine, mut source) = (job.py(), self.engine(), texts(parts)?);
        let options = bpe::EncodeOptions { with_spans, ..options.engine() };
        let Encoded { ids, spans, .. } =
            run(job, |job| engine.encode_batch(&mut source, &options, job))?;
        let shape = [spans.len(), 2];
        Ok((arrays::ragged_out(py, ids), matrix(py, spans.into_flattened(), shape)?))
    }

    fn _count_tokens<'py>(
        &self,
        parts: &Bound<PyAny>,
        options: &EncodeOptions,
        job: &Bound<'py, PyAny>,
    ) -> Result<Vector<'py, i64>> {
        let (engine, mut source) = (self.engine(), texts(parts)?);
        let counts = run(job, |job| engine.count_tokens(&mut source, &options.engine(), job))?;
        Ok(arrays::indices(job.py(), counts))
    }

    fn _encode_padded<'py>(
        &self,
        batches: Vec<Bound<PyAny>>,
        options: &EncodeOptions,
        layout: padded::Layout,
        job: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyDict>> {
        padded::encode(&self.engine(), &batches, options.engine(), layout, job)
    }

    fn _encode_to_file(
        &self,
        parts: &Bound<PyAny>,
        paths: [PathBuf; 2],
        dtype: &str,
        options: &EncodeOptions,
        job: &Bound<PyAny>,
    ) -> Result<()> {
        let (engine, width, mut source) = (self.engine(), IdWidth::named(dtype)?, texts(parts)?);
        let paths = [&*paths[0], &*paths[1]];
        run(job, |job| engine.encode_to_file(&mut source, paths, width, &options.engine(), job))
    }

    /// Calls `write` with the ids in decimal, a text on each line.
    fn _encode_to_lines(
        &self,
        parts: &Bound<PyAny>,
        options: &EncodeOptions,
        write: Py<PyAny>,
        job: &Bound<PyAny>,
    ) -> Result<()> {
        let (engine, mut source) = (self.engine(), texts(parts)?);
        let (mut digits, mut lines, mut is_open) = (NumBuffer::new(), Vec::new(), false);
        let print = |Encoded { ids, .. }| {
            lines.clear();
            let open = &ids.values[ids.offsets[ids.len()]..];
            for (row, is_whole) in ids.rows().map(|row| (row, true)).chain([(open, false)]) {
                for &id in row {
                    lines.extend(std::mem::replace(&mut is_open, true).then_some(b' '));
                    lines.extend_from_slice(id.format_into(&mut digits).as_bytes());
                }
                lines.extend(is_whole.then_some(b'\n'));
                is_open &= !is_whole;
            }
            Python::attach(|py| write.call1(py, (PyBytes::new(py, &lines),)).map(drop))
                .map_err(carried)
        };
        run(job, |job| engine.encode_chunks(&mut source, &options.engine(), job, print))
    }

    /// Reads such lines back, or lists of ids as Python prints them. Stops at a line of neither.
    #[staticmethod]
    fn _parse_lines<'py>(py: Python<'py>, lines: Vec<PyBackedStr>) -> RaggedOut<'py, u32> {
        let ids_of = |line: &PyBackedStr| {
            let fields = line.trim_matches(['[', ']', '\r', '\n']).split([' ', '\t', ',']);
            fields.filter(|field| !field.is_empty()).map(|id| id.parse().ok()).collect()
        };
        arrays::ragged_out(py, lines.iter().map_while::<Vec<u32>, _>(ids_of).collect())
    }

    /// Joins rows of any kind into one array of ids.
    #[staticmethod]
    fn _gather<'py>(rows: &Bound<'py, PyAny>) -> Result<RaggedOut<'py, u32>> {
        let (mut ids, mut offsets) = (Vec::new(), vec![0]);
        for row in rows.try_iter()? {
            push_ids(&row?, &mut ids)?;
            offsets.push(ids.len() as i64);
        }
        Ok((ids.into_pyarray(rows.py()), offsets.into_pyarray(rows.py())))
    }

    fn _decode_batch<'py>(
        &self,
        rows: RaggedIn<u32>,
        skip_special_tokens: bool,
        job: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyList>> {
        let (engine, rows) = (self.engine(), arrays::rows(&rows)?);
        let decoded = PyList::empty(job.py()).unbind();
        let append = |texts: Texts| {
            Python::attach(|py| texts.iter().try_for_each(|text| decoded.bind(py).append(text)))
                .map_err(carried)
        };
        run(job, |job| engine.decode_batch(rows, skip_special_tokens, job, append))?;
        Ok(decoded.into_bound(job.py()))
    }
}

/// Decodes ids as they arrive. The pieces that it returns join to the text of all the ids.
#[pyclass(module = "lexmill._native")]
pub struct DecodeStream(Arc<bpe::Tokenizer>, bpe::DecodeStream);

#[pymethods]
impl DecodeStream {
    /// The text that this id completes, which is empty in the middle of a character.
    fn step(&mut self, token_id: i64) -> Result<String> {
        Ok(self.1.step(&self.0, token_id.try_into().map_err(|_| unknown_id(token_id))?)?)
    }

    /// What is left if the ids ended inside a character.
    fn finish(&mut self) -> String {
        self.1.finish(&self.0)
    }
}
