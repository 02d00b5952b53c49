//! Files, for the models whose arrays live in Python.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lexmill::runtime::model_file::{self, Element, ModelWriter};
use lexmill::runtime::{Lexicon, atomic_file, compress_for, input};
use numpy::{PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use serde_json::Value;

use crate::arrays::slice;
use crate::crf::Tagger;
use crate::error::{Result, settings};
use crate::keys::Keys;

#[derive(FromPyObject)]
pub enum Entry<'py> {
    Keys(Bound<'py, Keys>),
    Tagger(Bound<'py, Tagger>),
    Bytes(PyReadonlyArrayDyn<'py, u8>),
    Ids(PyReadonlyArrayDyn<'py, u32>),
    Integers(PyReadonlyArrayDyn<'py, i64>),
    Floats(PyReadonlyArrayDyn<'py, f32>),
    Doubles(PyReadonlyArrayDyn<'py, f64>),
}

fn add<'a, T: Element + numpy::Element>(
    writer: &mut ModelWriter<'a>,
    name: &str,
    array: &'a PyReadonlyArrayDyn<T>,
) -> Result<()> {
    writer.array(name, array.shape(), slice(array)?);
    Ok(())
}

#[pyfunction]
pub fn save_model(
    py: Python,
    path: PathBuf,
    kind: &str,
    json: &str,
    entries: BTreeMap<String, Entry>,
) -> Result<()> {
    let mut writer = ModelWriter::new(kind, &settings::<Value>(json)?);
    for (name, entry) in &entries {
        match entry {
            Entry::Keys(keys) => keys.get().lexicon.write(name, &mut writer),
            Entry::Tagger(tagger) => tagger.get().0.write(&mut writer),
            Entry::Bytes(array) => add(&mut writer, name, array)?,
            Entry::Ids(array) => add(&mut writer, name, array)?,
            Entry::Integers(array) => add(&mut writer, name, array)?,
            Entry::Floats(array) => add(&mut writer, name, array)?,
            Entry::Doubles(array) => add(&mut writer, name, array)?,
        }
    }
    Ok(py.detach(|| writer.save(&path))?)
}

/// Replaces a file atomically.
#[pyfunction]
pub fn save_bytes(py: Python, path: PathBuf, content: PyReadonlyArray1<u8>) -> Result<()> {
    let content = slice(&content)?;
    Ok(py.detach(|| atomic_file::save(&path, |file| file.write(content)))?)
}

/// Replaces a file atomically, compressed if its name says so.
#[pyfunction]
pub fn save_text(py: Python, path: PathBuf, text: &str) -> Result<()> {
    let write = |file: &mut atomic_file::AtomicFile| {
        file.write(&compress_for(&path, text.as_bytes().into())?)
    };
    Ok(py.detach(|| atomic_file::save(&path, write))?)
}

#[pyfunction]
pub fn read_text(py: Python, path: PathBuf, encoding: Option<&str>) -> Result<String> {
    Ok(py.detach(|| input::read_to_string(&path, encoding))?)
}

/// An array's name, type, shape, and first and last byte in the file.
type Place = (String, String, Vec<usize>, usize, usize);

#[pyclass(frozen, module = "lexmill._native")]
pub struct ModelFile(pub model_file::ModelFile);

#[pymethods]
impl ModelFile {
    #[new]
    fn new(path: PathBuf) -> Result<Self> {
        Ok(Self(model_file::ModelFile::load(&path, Ok)?))
    }

    #[staticmethod]
    fn is_at(path: PathBuf) -> Result<bool> {
        Ok(model_file::ModelFile::is_at(&path)?)
    }

    fn kind(&self) -> Result<&str> {
        Ok(self.0.kind()?)
    }

    fn settings(&self, kind: &str) -> Result<String> {
        Ok(self.0.settings::<Value>(kind)?.to_string())
    }

    fn layout(&self) -> Vec<Place> {
        let places = self.0.layout().map(|(name, info, bytes)| {
            (name, info.dtype.to_string(), info.shape.clone(), bytes.start, bytes.end)
        });
        places.collect()
    }

    fn tagger(&self) -> Result<Tagger> {
        Ok(lexmill::crf::Tagger::read(&self.0)?.into())
    }

    fn keys(&self, name: &str, has_items: bool) -> Result<Keys> {
        Ok(Keys { lexicon: Lexicon::read(name, &self.0)?, has_items })
    }
}
