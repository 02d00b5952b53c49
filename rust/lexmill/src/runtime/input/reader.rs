//! Streams a text file as chunks.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use super::open::{Stream, line_end, open_text, utf8};
use super::{CHUNK_BYTES, Chunk, Texts, json_lines, table};
use crate::runtime::{IoContext, Result};

/// What counts as one text in a file.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    /// Each line, with its line end.
    Lines,
    Whole,
    /// One field of the JSON object on each line.
    Records {
        field: String,
    },
    /// One column of a CSV file.
    Table {
        field: String,
    },
}

#[derive(Clone, Debug)]
pub struct TextFile {
    pub path: PathBuf,
    pub layout: Layout,
    pub encoding: Option<String>,
    /// (i, n) takes only the i-th of every n blocks, so that n readers share the file.
    pub share: (usize, usize),
}

pub type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

impl TextFile {
    pub fn open(self) -> Result<Chunks> {
        match &self.layout {
            Layout::Table { field } => table::open(&self, field),
            _ => Ok(Box::new(TextReader::open(self)?)),
        }
    }
}

/// Part of a file, as it was read.
pub struct Block {
    file: Arc<TextFile>,
    first_line: usize,
    line_end: u8,
    bytes: Vec<u8>,
}

impl Block {
    pub(super) fn parse(self) -> Result<Texts> {
        let Self { file, first_line, line_end, bytes } = self;
        let text = utf8(&bytes, &file.path, first_line)?;
        let ends = match &file.layout {
            Layout::Lines => {
                if first_line == 1 {
                    json_lines::check_not_records(text, line_end, &file.path)?;
                }
                memchr::memchr_iter(line_end, &bytes).map(|at| at + 1).collect()
            }
            Layout::Records { field } => {
                return json_lines::parse(text, line_end, field, &file.path, first_line);
            }
            _ => Vec::new(),
        };
        Ok(Texts { joined: text.to_owned(), ends, continues: false })
    }
}

struct TextReader {
    file: Arc<TextFile>,
    stream: Option<Stream>,
    /// Read, but not yet handed out.
    pending: Vec<u8>,
    next_line: usize,
    /// Known once a block has been read.
    line_end: Option<u8>,
    mid_text: bool,
    /// A text that spans several chunks keeps them in one block.
    blocks_read: usize,
}

impl TextReader {
    fn open(file: TextFile) -> Result<Self> {
        let stream = Some(open_text(&file.path, file.encoding.as_deref())?);
        Ok(Self {
            file: Arc::new(file),
            stream,
            pending: Vec::new(),
            next_line: 1,
            line_end: None,
            mid_text: false,
            blocks_read: 0,
        })
    }

    /// The next block, and the byte that ends its lines. It is whole lines if it can be, and whole
    /// characters always.
    fn read_block(&mut self, mut stream: Stream) -> Result<(Vec<u8>, u8)> {
        let mut block = std::mem::take(&mut self.pending);
        loop {
            let start = block.len();
            block.reserve(CHUNK_BYTES);
            let read = stream.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut block);
            let read = read.for_path(&self.file.path)?;
            let line_end = *self.line_end.get_or_insert_with(|| line_end(&block));
            if read < CHUNK_BYTES {
                return Ok((block, line_end));
            }
            let cut = match memchr::memrchr(line_end, &block[start..]) {
                Some(newline) => start + newline + 1,
                None if matches!(self.file.layout, Layout::Records { .. }) => continue,
                None => block.iter().rposition(|&byte| byte & 0xc0 != 0x80).unwrap_or(0).max(1),
            };
            self.pending = block.split_off(cut);
            self.stream = Some(stream);
            return Ok((block, line_end));
        }
    }

    fn read_chunk(&mut self, stream: Stream) -> Result<Chunk> {
        let (bytes, line_end) = self.read_block(stream)?;
        let is_whole_lines = match self.file.layout {
            Layout::Lines => !self.mid_text && bytes.last() == Some(&line_end),
            Layout::Records { .. } => true,
            _ => false,
        };
        let block = Block { file: self.file.clone(), first_line: self.next_line, line_end, bytes };
        self.next_line += memchr::memchr_iter(line_end, &block.bytes).count();
        if is_whole_lines {
            return Ok(Chunk::Block(block));
        }
        let mut texts = Texts { continues: self.mid_text, ..block.parse()? };
        self.mid_text = texts.is_open();
        if self.stream.is_none() && (self.mid_text || self.file.layout == Layout::Whole) {
            texts.end_text();
        }
        Ok(Chunk::Texts(texts))
    }
}

impl Iterator for TextReader {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let ((index, count), stream) = (self.file.share, self.stream.take()?);
            let (is_mine, chunk) =
                (self.blocks_read % count.max(1) == index, self.read_chunk(stream));
            self.blocks_read += usize::from(!self.mid_text);
            if is_mine || chunk.is_err() {
                return Some(chunk);
            }
        }
    }
}
