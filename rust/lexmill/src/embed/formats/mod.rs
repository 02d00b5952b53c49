//! Other tools' vector files, told apart by their content.

mod binary;
mod fasttext;
mod text;
mod write;

pub use write::{write_table, write_word2vec};

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs::Encoding;

use super::Ngrams;
use crate::runtime::input::{Stream, decoded, open_bytes, other_encoding};
use crate::runtime::model_file::ModelFile;
use crate::runtime::{IoContext, Job, Lexicon, Result, ensure, invalid};

/// A vector of more values than this is taken for damage.
const MAX_COLUMNS: usize = 1 << 20;
const BUFFER_BYTES: usize = 1 << 16;

#[derive(Default)]
pub struct Vectors {
    /// A repeated key keeps its row, and the first is the one that is found.
    pub keys: Lexicon,
    pub values: Vec<f32>,
    pub columns: usize,
    /// fastText's n-grams, with a row for every bucket.
    pub ngrams: Option<(Ngrams, Vec<f32>)>,
}

impl Vectors {
    /// Reads word2vec's text or binary format, GloVe's, or fastText's .vec or .bin.
    pub fn read(
        path: &Path,
        limit: Option<usize>,
        encoding: Option<&str>,
        job: &Job,
    ) -> Result<Self> {
        job.begin("reading", "vectors", None);
        let (limit, mut start) = (limit.unwrap_or(usize::MAX), Vec::new());
        let mut stream = open_bytes(path)?;
        stream.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut start).for_path(path)?;
        ensure!(
            !ModelFile::is_start(&start),
            "{}: a lexmill model must be a plain file; decompress it or save it first",
            path.display()
        );
        let (is_fasttext, is_binary) = (fasttext::is_start(&start), binary::looks_binary(&start));
        // A pipe cannot be opened again, so what was read is put back.
        let (whole, encoding) =
            (Box::new(Cursor::new(start).chain(stream)), other_encoding(encoding)?);
        let buffered = |stream: Stream| BufReader::with_capacity(BUFFER_BYTES, stream);
        let vectors = if is_fasttext {
            fasttext::read(&mut buffered(whole), path, limit, encoding, job)
        } else if is_binary {
            binary::read(&mut buffered(whole), path, limit, encoding, job)
        } else {
            text::read(&mut buffered(decoded(whole, encoding).for_path(path)?), path, limit, job)
        };
        vectors.and_then(Self::checked).map_err(|error| error.at(path.display()))
    }

    fn checked(self) -> Result<Self> {
        let is_finite = |row: &[f32]| row.iter().fold(true, |all, value| all & value.is_finite());
        match self.values.chunks(self.columns).position(|row| !is_finite(row)) {
            Some(row) => {
                Err(invalid!("the vector of {:?} is not finite", self.keys.text(row as u32)))
            }
            None => Ok(self),
        }
    }

    /// The C tool cuts long keys, sometimes inside a character. The half becomes U+FFFD.
    fn push_key(&mut self, key: &[u8]) -> Result<()> {
        let is_cut_only =
            std::str::from_utf8(key).err().is_none_or(|error| error.error_len().is_none());
        let text = String::from_utf8_lossy(key);
        ensure!(
            is_cut_only,
            "the key {text:?} is not UTF-8; if the file has another encoding, name it with encoding= (--encoding)"
        );
        self.keys.push(text.as_bytes());
        Ok(())
    }
}

/// A binary file's key in UTF-8, if the file has another encoding.
fn transcoded<'a>(key: &'a [u8], encoding: Option<&'static Encoding>) -> Cow<'a, [u8]> {
    encoding.map_or(key.into(), |own| {
        own.decode_without_bom_handling(key).0.into_owned().into_bytes().into()
    })
}

/// The number of rows and of columns, if that is what a line holds.
fn header(line: &[u8]) -> Option<(usize, usize)> {
    let (rows, columns) = std::str::from_utf8(line).ok()?.trim().split_once([' ', '\t'])?;
    Some((rows.parse().ok()?, columns.trim().parse().ok()?))
}

/// Appends `count` floats. Memory grows only as they arrive, whatever a header claims.
fn read_floats(
    reader: &mut impl BufRead,
    count: usize,
    values: &mut Vec<f32>,
) -> std::io::Result<()> {
    let end = values.len().saturating_add(count);
    while values.len() < end {
        let start = values.len();
        values.resize(end.min(start + (1 << 20)), 0.0);
        reader.read_exact(bytemuck::cast_slice_mut(&mut values[start..]))?;
    }
    Ok(())
}

/// A file that ends early is bad input, not a failure of the system.
fn complete<T>(outcome: std::io::Result<T>, path: &Path) -> Result<T> {
    let is_cut =
        outcome.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::UnexpectedEof);
    ensure!(!is_cut, "the file is cut short: it holds less than its header says");
    outcome.for_path(path)
}
