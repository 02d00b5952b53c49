//! Python's inputs as streams of chunks.
//!
//! Python hands over an iterable of parts. A part is one of the classes here, or any iterable.

mod features;
mod sentences;
mod strings;
mod tokens;
mod unicode;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use lexmill::runtime::input::{self, Chunk, Chunks, Layout, Recut};
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::error::carried;
pub use sentences::{IntegerRows, SentenceReader};
pub use strings::{ArrowStrings, StringReader, one_text};
pub use tokens::TokenReader;
pub use unicode::word;

#[pyclass(frozen, module = "lexmill._native")]
pub struct TextFile(input::TextFile);

#[pymethods]
impl TextFile {
    #[new]
    fn new(
        path: PathBuf,
        layout: &str,
        field: String,
        encoding: Option<String>,
        share: (usize, usize),
    ) -> Self {
        let layout = match layout {
            "records" => Layout::Records { field },
            "table" => Layout::Table { field },
            "whole" => Layout::Whole,
            _ => Layout::Lines,
        };
        Self(input::TextFile { path, layout, encoding, share })
    }
}

/// Turns the parts that live in Python into units of work.
pub trait PartReader {
    type Unit;

    fn open(&mut self, part: Bound<PyAny>) -> PyResult<()>;

    /// Adds about a chunk's worth of the open part. Returns whether there may be more.
    fn read(&mut self, py: Python, units: &mut VecDeque<Self::Unit>) -> PyResult<bool>;

    fn file_units(file: Chunks) -> FileUnits<Self::Unit>;
}

type FileUnits<T> = Box<dyn Iterator<Item = lexmill::Result<T>> + Send>;

/// Takes the GIL only while it reads from Python.
pub struct Source<R: PartReader> {
    /// `None` once they are used up.
    parts: Option<Py<PyIterator>>,
    reader: R,
    is_open: bool,
    file: Option<FileUnits<R::Unit>>,
    ready: VecDeque<R::Unit>,
    /// Chunks read for each wait for the GIL. A busy Python thread makes that wait 5 ms.
    burst: usize,
}

impl<R: PartReader> Source<R> {
    /// Reads ahead at once, so that a small input never waits for the GIL again.
    pub fn new(parts: &Bound<PyAny>, reader: R) -> PyResult<Self> {
        let (py, parts) = (parts.py(), Some(parts.try_iter()?.unbind()));
        let mut source =
            Self { parts, reader, is_open: false, file: None, ready: VecDeque::new(), burst: 2 };
        source.refill(py)?;
        Ok(source)
    }

    fn refill(&mut self, py: Python) -> PyResult<()> {
        while self.ready.len() < self.burst && self.file.is_none() {
            if self.is_open {
                self.is_open = self.reader.read(py, &mut self.ready)?;
                continue;
            }
            let next = self.parts.as_ref().and_then(|parts| parts.bind(py).clone().next());
            let Some(part) = next.transpose()? else {
                self.parts = None;
                break;
            };
            if let Ok(file) = part.cast::<TextFile>() {
                let file = file.get().0.clone();
                let opened = py.detach(|| file.open());
                self.file = Some(R::file_units(opened.map_err(crate::error::Failure::from)?));
            } else {
                self.reader.open(part)?;
                self.is_open = true;
            }
        }
        Ok(())
    }
}

impl<R: PartReader> Iterator for Source<R> {
    type Item = lexmill::Result<R::Unit>;

    fn next(&mut self) -> Option<Self::Item> {
        const MAX_BURST: usize = 128;
        loop {
            let ready = self.ready.pop_front().map(Ok);
            if let Some(unit) = ready.or_else(|| self.file.as_mut()?.next()) {
                return Some(unit);
            }
            self.file = None;
            self.parts.as_ref()?;
            let asked = Instant::now();
            let refilled = Python::attach(|py| {
                if asked.elapsed() > Duration::from_millis(1) {
                    self.burst = MAX_BURST.min(4 * self.burst);
                }
                self.refill(py)
            });
            if let Err(error) = refilled {
                return Some(Err(carried(error)));
            }
        }
    }
}

/// Iterates over lists of texts.
#[pyclass(unsendable, module = "lexmill._native")]
pub struct TextBatches(Box<dyn Iterator<Item = lexmill::Result<Chunk>>>);

#[pymethods]
impl TextBatches {
    #[new]
    fn new(parts: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(Box::new(Recut::new(texts(parts)?, |_| None))))
    }

    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__(&mut self) -> crate::error::Result<Option<Vec<String>>> {
        let texts = self.0.next().map(|chunk| chunk?.into_texts()).transpose()?;
        Ok(texts.map(|texts| texts.iter().map(String::from).collect()))
    }
}

pub fn texts(
    parts: &Bound<PyAny>,
) -> PyResult<impl Iterator<Item = lexmill::Result<Chunk>> + Send + use<>> {
    Source::new(parts, StringReader::new(None, None))
}
