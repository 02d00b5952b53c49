//! Takes one column of a CSV file, whose first row names the columns.

use std::io::{self, Cursor, Read};
use std::path::Path;

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::open::{Stream, open_text, utf8};
use super::{CHUNK_BYTES, Chunk, TextFile, Texts};
use crate::runtime::{IoContext, Result, ensure, invalid};

/// Spreadsheets write the second where the comma is the decimal mark.
const DELIMITERS: [u8; 3] = *b",;\t";
/// Put after the file, as a last row. It is no UTF-8, and a quote that is never closed takes it in.
const END: &[u8] = b"\n\xff";

pub(super) struct TableReader {
    file: TextFile,
    rows: Reader<Stream>,
    columns: usize,
    column: usize,
    row: ByteRecord,
}

fn rows<R: Read>(bytes: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(bytes)
}

/// The delimiter under which the first row has `field`, that row's length, and the field's place.
fn find_column(start: &[u8], field: &str, path: &Path) -> Result<(u8, usize, usize)> {
    let mut widest = Vec::new();
    for delimiter in DELIMITERS {
        let mut rows = rows(start, delimiter);
        let header = rows.byte_headers().map_err(io::Error::from).for_path(path)?;
        let names = header.iter().map(|name| utf8(name, path, 1).map(String::from));
        let names: Vec<String> = names.collect::<Result<_>>()?;
        let in_any_case = || names.iter().position(|name| name.eq_ignore_ascii_case(field));
        if let Some(column) = names.iter().position(|name| name == field).or_else(in_any_case) {
            return Ok((delimiter, names.len(), column));
        }
        widest = std::cmp::max_by_key(names, widest, Vec::len);
    }
    Err(invalid!(
        "{}: no field {field:?} in the first row, {:.200}; name one with field= (--field), or \
         rename the file to .txt if it is plain lines",
        path.display(),
        format!("{widest:?}")
    ))
}

impl TableReader {
    pub fn open(file: &TextFile, field: &str) -> Result<Self> {
        let (path, mut start) = (&file.path, Vec::new());
        let mut stream = open_text(path, file.encoding.as_deref())?;
        stream.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut start).for_path(path)?;
        let is_empty = start.trim_ascii().is_empty();
        let (delimiter, columns, column) =
            if is_empty { (b',', 1, 0) } else { find_column(&start, field, path)? };
        let stream: Stream = Box::new(Cursor::new(start).chain(stream).chain(END));
        let (file, rows) = (file.clone(), rows(stream, delimiter));
        Ok(Self { file, rows, columns, column, row: ByteRecord::new() })
    }

    fn read_texts(&mut self) -> Result<Texts> {
        let Self { file: TextFile { path, .. }, rows, columns, column, row } = self;
        let mut texts = Texts::default();
        while texts.joined.len() + texts.len() < CHUNK_BYTES
            && rows.read_byte_record(row).map_err(io::Error::from).for_path(path)?
            && row.as_slice() != &END[1..]
        {
            let line = row.position().map_or(0, |start| start.line() as usize);
            let place = format_args!("{}, line {line}", path.display());
            ensure!(!row.as_slice().ends_with(END), "{place}: a quote is never closed");
            // Spreadsheets write an unused row as its delimiters. A lone empty cell is a text.
            if row.as_slice().trim_ascii().is_empty() && (*columns > 1 || row.len() > 1) {
                continue;
            }
            ensure!(
                row.len() == *columns,
                "{place}: {} cells, where the first row has {columns}; check its quotes",
                row.len()
            );
            texts.push(utf8(&row[*column], path, line)?);
        }
        Ok(texts)
    }

    pub fn chunks(mut self) -> impl Iterator<Item = Result<Chunk>> + Send {
        let (index, count) = self.file.share;
        let all = std::iter::from_fn(move || match self.read_texts() {
            Ok(texts) if texts.is_empty() => None,
            texts => Some(texts.map(Chunk::Texts)),
        });
        let is_mine = move |number: usize| number % count.max(1) == index;
        all.enumerate().filter_map(move |(at, own)| (is_mine(at) || own.is_err()).then_some(own))
    }
}
