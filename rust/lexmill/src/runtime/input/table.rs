//! Takes one column of a CSV file, whose first row names the columns.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::open::{Stream, line_end, open_text, utf8};
use super::{CHUNK_BYTES, Chunk, Chunks, TextFile, Texts};
use crate::runtime::{IoContext, Ragged, Result, ensure, invalid};

/// Spreadsheets write the second where the comma is the decimal mark.
const DELIMITERS: [u8; 3] = *b",;\t";
/// For a file of one column, which does not show its delimiter. UTF-8 has no such byte.
const NO_DELIMITER: u8 = 0xff;

struct Rows<R> {
    bytes: R,
    path: PathBuf,
    parser: csv_core::Reader,
    line_end: u8,
    /// The last row, and the line on which it starts.
    cells: Ragged<u8>,
    line: usize,
    next_line: usize,
    /// The cell that is being read, as the file has it.
    written: Vec<u8>,
    spare: Vec<u8>,
}

/// The parser takes any quote in its stride, and a stray one would join rows in silence.
fn is_well_quoted(written: &[u8], cell: &[u8]) -> bool {
    let quotes = || memchr::memchr_iter(b'"', cell).count();
    !written.starts_with(b"\"")
        || written.ends_with(b"\"") && written.len() == cell.len() + quotes() + 2
}

impl<R: BufRead> Rows<R> {
    fn new(bytes: R, path: &Path, delimiter: u8, line_end: u8) -> Self {
        Self {
            bytes,
            path: path.into(),
            parser: ReaderBuilder::new().delimiter(delimiter).build(),
            line_end,
            cells: Ragged::default(),
            line: 1,
            next_line: 1,
            written: Vec::new(),
            spare: vec![0; CHUNK_BYTES],
        }
    }

    /// Reads the next row into `cells`, if there is one. Empty lines are no rows.
    fn advance(&mut self) -> Result<bool> {
        self.cells.clear();
        loop {
            let bytes = self.bytes.fill_buf().for_path(&self.path)?;
            let (outcome, read, len) = self.parser.read_field(bytes, &mut self.spare);
            self.written.extend_from_slice(&bytes[..read]);
            self.cells.values.extend_from_slice(&self.spare[..len]);
            self.bytes.consume(read);
            match outcome {
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
                ReadFieldResult::End => return Ok(false),
                ReadFieldResult::Field { record_end } => {
                    self.end_cell(read > 0)?;
                    if record_end {
                        return Ok(true);
                    }
                }
            }
        }
    }

    fn end_cell(&mut self, has_terminator: bool) -> Result<()> {
        let lines = |bytes| memchr::memchr_iter(self.line_end, bytes).count();
        let written = &self.written[..self.written.len() - usize::from(has_terminator)];
        let start = written.iter().take_while(|byte| b"\r\n".contains(byte)).count();
        if self.cells.is_empty() {
            self.line = self.next_line + lines(&written[..start]);
        }
        ensure!(
            is_well_quoted(&written[start..], self.cells.open_row()),
            "{}, line {}: a cell starts with a quote but does not end with its pair; put it in \
             quotes and double those within",
            self.path.display(),
            self.line
        );
        self.next_line += lines(&self.written);
        self.written.clear();
        self.cells.end_row();
        Ok(())
    }

    fn text(&self, column: usize) -> Result<&str> {
        utf8(&self.cells[column], &self.path, self.line)
    }

    /// About a chunk of one column.
    fn read_texts(&mut self, Column { place, count, .. }: Column) -> Result<Texts> {
        let mut texts = Texts::default();
        while texts.joined.len() + texts.len() < CHUNK_BYTES && self.advance()? {
            if self.cells.len() == count {
                texts.push(self.text(place)?);
                continue;
            }
            ensure!(
                count > 1 && self.cells.values.trim_ascii().is_empty(),
                "{}, line {}: {} cells, where the first row has {count}; check its quotes",
                self.path.display(),
                self.line,
                self.cells.len()
            );
        }
        Ok(texts)
    }
}

#[derive(Clone, Copy)]
struct Column {
    place: usize,
    /// Of all the columns.
    count: usize,
    delimiter: u8,
}

/// Tries each delimiter on the first row.
fn find_column(start: &[u8], field: &str, path: &Path) -> Result<Column> {
    let (mut widest, mut failure) = (Vec::new(), None);
    for delimiter in DELIMITERS {
        let mut header = Rows::new(start, path, delimiter, line_end(start));
        if let Err(error) = header.advance() {
            failure = Some(error);
            continue;
        }
        let count = header.cells.len();
        let names = (0..count).map(|place| header.text(place).map(String::from));
        let names: Vec<_> = names.collect::<Result<_>>()?;
        let in_any_case = || names.iter().position(|name| name.eq_ignore_ascii_case(field));
        if let Some(place) = names.iter().position(|name| name == field).or_else(in_any_case) {
            let delimiter = if count == 1 { NO_DELIMITER } else { delimiter };
            return Ok(Column { place, count, delimiter });
        }
        widest = std::cmp::max_by_key(names, widest, Vec::len);
    }
    Err(failure.filter(|_| widest.len() < 2).unwrap_or_else(|| {
        invalid!(
            "{}: no field {field:?} in the first row, {:.200}; name one with field= (--field), or \
             rename the file to .txt if it is plain lines",
            path.display(),
            format!("{widest:?}")
        )
    }))
}

pub(super) fn open(file: &TextFile, field: &str) -> Result<Chunks> {
    let TextFile { path, encoding, share: (index, readers), .. } = file.clone();
    let (mut stream, mut start) = (open_text(&path, encoding.as_deref())?, Vec::new());
    stream.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut start).for_path(&path)?;
    if start.trim_ascii().is_empty() && start.len() < CHUNK_BYTES {
        return Ok(Box::new(std::iter::empty()));
    }
    let (column, line_end) = (find_column(&start, field, &path)?, line_end(&start));
    let stream: Stream = Box::new(Cursor::new(start).chain(stream));
    let bytes = BufReader::with_capacity(CHUNK_BYTES, stream);
    let mut rows = Rows::new(bytes, &path, column.delimiter, line_end);
    rows.advance()?;
    let chunks = std::iter::from_fn(move || match rows.read_texts(column) {
        Ok(texts) if texts.is_empty() => None,
        texts => Some(texts.map(Chunk::Texts)),
    });
    let is_mine = move |number: usize| number % readers.max(1) == index;
    let own = chunks.enumerate().filter(move |(number, chunk)| is_mine(*number) || chunk.is_err());
    Ok(Box::new(own.map(|(_, chunk)| chunk)))
}
