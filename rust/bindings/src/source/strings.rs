//! Texts from Python strings, bytes and Arrow arrays.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use lexmill::bpe::{Clip, Side};
use lexmill::runtime::input::{CHUNK_BYTES, Chunk, Chunks, Texts};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PySlice, PyString};

use super::unicode::{push_str, word};
use super::{FileUnits, PartReader};
use crate::arrays::slice;
use crate::error::wrong_type;

/// The buffers of an Arrow string array with no nulls.
#[pyclass(frozen, module = "lexmill._native")]
pub struct ArrowStrings {
    data: Py<PyArray1<u8>>,
    offsets: Py<PyArray1<i64>>,
}

#[pymethods]
impl ArrowStrings {
    #[new]
    fn new(data: Py<PyArray1<u8>>, offsets: Py<PyArray1<i64>>) -> Self {
        Self { data, offsets }
    }
}

fn utf8(bytes: &[u8], index: usize) -> PyResult<&str> {
    simdutf8::basic::from_utf8(bytes)
        .map_err(|_| PyValueError::new_err(format!("text {index} is not UTF-8; decode it first")))
}

/// The text of one `str` or `bytes`.
#[inline]
pub fn one_text<'a>(text: &'a Bound<PyAny>) -> PyResult<Cow<'a, str>> {
    const SHORT_CHARS: usize = 1024;
    if let Ok(string) = text.cast::<PyString>() {
        if text.len()? < SHORT_CHARS {
            return word(string);
        }
        let mut copy = String::new();
        return push_str(&mut copy, string).map(|()| copy.into());
    }
    let expected = "one str or bytes (for several, use encode_batch)";
    let bytes = text.cast::<PyBytes>().map_err(|_| wrong_type("the text", expected, text))?;
    Ok(utf8(bytes.as_bytes(), 0)?.into())
}

/// Gathers texts into chunks. A long text is taken a chunk at a time.
#[derive(Default)]
pub(super) struct Gatherer {
    pub texts: Texts,
    /// How many texts have been begun.
    pub count: usize,
    /// A long `str` or `bytes`, and what is left of it.
    long: Option<(Py<PyAny>, Range<usize>)>,
    clip: Option<Clip>,
    /// The caller's index of each text, if these are only some of a batch.
    indices: Vec<usize>,
}

impl Gatherer {
    /// The part of a text of `len` units, none shorter than a byte, that is wanted.
    fn wanted(&self, len: usize, margin: usize) -> Range<usize> {
        match self.clip {
            None => 0..len,
            Some(Clip { bytes, side: Side::Right }) => 0..len.min(bytes.saturating_add(margin)),
            Some(Clip { bytes, side: Side::Left }) => {
                len.saturating_sub(bytes.saturating_add(margin))..len
            }
        }
    }

    /// `range`, shrunk to whole characters where it cuts the text.
    fn whole_chars(bytes: &[u8], Range { mut start, mut end }: Range<usize>) -> Range<usize> {
        let is_inside = |at: usize| at > 0 && bytes.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
        for _ in 0..3 {
            start += usize::from(is_inside(start));
            end -= usize::from(is_inside(end));
        }
        start..end
    }

    fn push_bytes(&mut self, bytes: &[u8], range: Range<usize>) -> PyResult<usize> {
        let range = Self::whole_chars(bytes, range);
        let index = self.indices.get(self.count - 1).copied().unwrap_or(self.count - 1);
        let text = utf8(bytes.get(range.clone()).unwrap_or(b"\xff"), index)?;
        self.texts.joined.push_str(text);
        Ok(range.end)
    }

    /// Starts on a text. Returns false if it is neither `str` nor `bytes`.
    #[inline]
    pub fn begin(&mut self, text: &Bound<PyAny>) -> PyResult<bool> {
        let string = text.cast::<PyString>().ok();
        if string.is_none() && !text.is_instance_of::<PyBytes>() {
            return Ok(false);
        }
        self.count += 1;
        let len = text.len()?;
        let wanted = self.wanted(len, if string.is_some() { 0 } else { 3 });
        match string {
            Some(string) if wanted.len() == len && len <= CHUNK_BYTES => {
                push_str(&mut self.texts.joined, string)?;
                self.texts.end_text();
            }
            _ => self.long = Some((text.clone().unbind(), wanted)),
        }
        Ok(true)
    }

    /// Takes more of a long text. Returns false if there is none.
    #[inline]
    pub fn resume(&mut self, py: Python) -> PyResult<bool> {
        let Some((text, rest)) = self.long.take() else { return Ok(false) };
        let mut end = rest.end.min(rest.start + CHUNK_BYTES);
        let is_last = end == rest.end;
        if let Ok(bytes) = text.bind(py).cast::<PyBytes>() {
            end = self.push_bytes(bytes.as_bytes(), rest.start..end)?;
        } else {
            let part = PySlice::new(py, rest.start as isize, end as isize, 1);
            // By `str`'s own method, as a subclass may index in another way.
            let part = py.get_type::<PyString>().call_method1("__getitem__", (&text, part))?;
            push_str(&mut self.texts.joined, part.cast()?)?;
        }
        if is_last {
            self.texts.end_text();
        } else {
            self.long = Some((text, end..rest.end));
        }
        Ok(true)
    }

    /// Each text counts for a few bytes more, so that empty ones fill a chunk too.
    pub fn size(&self) -> usize {
        self.texts.joined.len() + 8 * self.texts.len()
    }

    pub fn take(&mut self) -> Option<Chunk> {
        let next = Texts { continues: self.texts.is_open(), ..Texts::default() };
        (!self.texts.is_empty()).then(|| Chunk::Texts(std::mem::replace(&mut self.texts, next)))
    }
}

enum Part {
    Items(Py<PyIterator>),
    /// With the index of the next text.
    Arrow(Py<ArrowStrings>, usize),
}

pub struct StringReader {
    part: Option<Part>,
    gatherer: Gatherer,
    /// Chunks start small, so that a small batch is shared among threads too.
    chunk_bytes: usize,
}

impl StringReader {
    pub fn new(clip: Option<Clip>, indices: Option<&[usize]>) -> Self {
        let indices = indices.unwrap_or_default().to_vec();
        let gatherer = Gatherer { clip, indices, ..Gatherer::default() };
        Self { part: None, gatherer, chunk_bytes: CHUNK_BYTES / 8 }
    }

    fn fill(&mut self, py: Python) -> PyResult<bool> {
        let (gatherer, full) = (&mut self.gatherer, self.chunk_bytes);
        gatherer.texts.joined.reserve(full + full / 4);
        match &mut self.part {
            None => return Ok(false),
            Some(Part::Items(items)) => {
                let mut items = items.bind(py).clone();
                while gatherer.size() < full {
                    if !gatherer.resume(py)? {
                        let Some(item) = items.next().transpose()? else { return Ok(false) };
                        if !gatherer.begin(&item)? {
                            let place = format_args!("the text at index {}", gatherer.count);
                            return Err(wrong_type(place, "str or bytes", &item));
                        }
                    }
                }
            }
            Some(Part::Arrow(array, next)) => {
                let data = array.get().data.bind(py).try_readonly()?;
                let offsets = array.get().offsets.bind(py).try_readonly()?;
                let (data, offsets) = (slice(&data)?, slice(&offsets)?);
                while gatherer.size() < full {
                    let Some(&[start, end]) = offsets.get(*next..*next + 2) else {
                        return Ok(false);
                    };
                    let bytes = data.get(start as usize..end as usize).unwrap_or(b"\xff");
                    (gatherer.count, *next) = (gatherer.count + 1, *next + 1);
                    gatherer.push_bytes(bytes, gatherer.wanted(bytes.len(), 3))?;
                    gatherer.texts.end_text();
                }
            }
        }
        Ok(true)
    }
}

impl PartReader for StringReader {
    type Unit = Chunk;

    fn open(&mut self, part: Bound<PyAny>) -> PyResult<()> {
        self.part = Some(match part.cast::<ArrowStrings>() {
            Ok(array) => Part::Arrow(array.clone().unbind(), 0),
            Err(_) => Part::Items(part.try_iter()?.unbind()),
        });
        Ok(())
    }

    fn read(&mut self, py: Python, units: &mut VecDeque<Chunk>) -> PyResult<bool> {
        let has_more = self.fill(py)?;
        units.extend(self.gatherer.take());
        self.chunk_bytes = CHUNK_BYTES.min(self.chunk_bytes + self.chunk_bytes / 8);
        Ok(has_more)
    }

    fn file_units(file: Chunks) -> FileUnits<Chunk> {
        file
    }
}
