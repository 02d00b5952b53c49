//! Text vectors: a key and its numbers on each line, with or without a header.

use std::io::{BufRead, Read};
use std::path::Path;

use super::{Vectors, header};
use crate::runtime::input::{CHUNK_BYTES, line_end};
use crate::runtime::{IoContext, Job, Ragged, Result, ensure, invalid};

fn is_gap(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn number(field: &[u8]) -> Option<f32> {
    fast_float2::parse(field).ok()
}

/// Appends the last `columns` fields of a line, and returns what is before them. So a key may
/// hold spaces, as some of GloVe's do.
fn parse_row<'a>(line: &'a [u8], columns: usize, values: &mut Vec<f32>) -> Result<&'a [u8]> {
    let (key, mut rest) = line.split_at(line.iter().position(is_gap).unwrap_or(line.len()));
    let start = values.len();
    while let Ok((value, len)) = fast_float2::parse_partial(rest.trim_ascii_start()) {
        let after = &rest.trim_ascii_start()[len..];
        if !after.first().is_none_or(u8::is_ascii_whitespace) {
            break;
        }
        values.push(value);
        rest = after;
    }
    let found = values.len() - start;
    if rest.trim_ascii().is_empty() {
        ensure!(found == columns, "expected {columns} numbers after the key, and found {found}");
        return Ok(key);
    }
    values.truncate(start);
    let mut key = line.trim_ascii_end();
    for _ in 0..columns {
        let field = key.rsplit(is_gap).next().unwrap_or_default();
        values.push(number(field).ok_or_else(|| {
            invalid!(
                "expected {columns} numbers after the key, and found {:?} among them",
                String::from_utf8_lossy(field)
            )
        })?);
        key = key[..key.len() - field.len()].trim_ascii_end();
    }
    values[start..].reverse();
    Ok(key)
}

/// The number of columns, if the line names them 0, 1, 2 and so on, as pandas does.
fn numbered_columns(line: &[u8]) -> Option<usize> {
    /// Fewer could be a vector.
    const LEAST: usize = 8;
    let mut fields = str::from_utf8(line).ok()?.split_ascii_whitespace().rev().peekable();
    let columns = fields.peek()?.parse::<usize>().ok()?.checked_add(1)?;
    let counts = (0..columns).rev().all(|name| fields.next() == Some(&name.to_string()));
    (columns >= LEAST && counts).then_some(columns)
}

/// Lines that are not blank, with their numbers.
struct Lines<'a, R> {
    reader: R,
    path: &'a Path,
    line_end: u8,
    number: usize,
}

impl<R: BufRead> Lines<'_, R> {
    /// Up to `most` lines, and about a chunk's worth.
    fn take(&mut self, most: usize) -> Result<(Ragged<u8>, Vec<usize>)> {
        let (mut lines, mut numbers) = (Ragged::default(), Vec::new());
        while numbers.len() < most && lines.values.len() < CHUNK_BYTES {
            let start = lines.values.len();
            if self.reader.read_until(self.line_end, &mut lines.values).for_path(self.path)? == 0 {
                break;
            }
            self.number += 1;
            if lines.values[start..].trim_ascii().is_empty() {
                lines.values.truncate(start);
            } else {
                lines.end_row();
                numbers.push(self.number);
            }
        }
        Ok((lines, numbers))
    }
}

pub fn read(mut reader: impl BufRead, path: &Path, limit: usize, job: &Job) -> Result<Vectors> {
    let mut start = Vec::new();
    reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut start).for_path(path)?;
    let (line_end, reader) = (line_end(&start), start.chain(reader));
    let mut lines = Lines { reader, path, line_end, number: 0 };
    let first = lines.take(1)?;
    ensure!(
        !first.0.values.trim_ascii().contains(&b'\r'),
        "the line ends are a mixture of CR and LF; save the file with one kind"
    );
    let stated = header(&first.0.values);
    let fields = || first.0.values.trim_ascii().rsplit(is_gap).filter(|field| !field.is_empty());
    let columns = stated.map_or_else(
        || fields().map_while(number).count().min(fields().count().saturating_sub(1)),
        |header| header.1,
    );
    ensure!(
        columns > 0,
        "not a vector file: line {} is neither a header nor a key with numbers",
        lines.number.max(1)
    );
    ensure!(
        columns > 1 || stated.is_some(),
        "line {} ends in a single number; put spaces, not commas, between a vector's numbers, or for one dimension give the file a header",
        lines.number
    );
    let named = numbered_columns(&first.0.values);
    let columns = named.unwrap_or(columns);

    let mut first = (stated.is_none() && named.is_none() && limit > 0).then_some(first);
    let mut wanted = limit - usize::from(first.is_some());
    let chunks = std::iter::from_fn(|| {
        let more = || lines.take(wanted).inspect(|chunk| wanted -= chunk.1.len());
        Some(first.take().map_or_else(more, Ok))
            .filter(|chunk| !chunk.as_ref().is_ok_and(|chunk| chunk.1.is_empty()))
    });
    let parse = |(): &mut (), (lines, numbers): (Ragged<u8>, Vec<usize>)| {
        let (mut keys, mut values) =
            (Ragged::default(), Vec::with_capacity(lines.values.len() / 6));
        for (line, number) in lines.rows().zip(&numbers) {
            let key = parse_row(line.trim_ascii_start(), columns, &mut values)
                .map_err(|error| error.at(format_args!("line {number}")))?;
            keys.push_row(key.iter().copied());
        }
        job.advance(numbers.len()).map(|()| (keys, values))
    };
    let mut vectors = Vectors { columns, ..Vectors::default() };
    job.stream(
        chunks,
        || (),
        parse,
        |(keys, values)| {
            vectors.values.extend_from_slice(&values);
            keys.rows().try_for_each(|key| vectors.push_key(key))
        },
    )?;
    let found = vectors.keys.len();
    if let Some((rows, _)) = stated {
        ensure!(
            found == rows.min(limit),
            "the header gives {rows} rows, but the file has {found}; is it cut short?"
        );
    } else {
        let fractions = vectors.keys.iter().take_while(|key| number(key).is_some());
        ensure!(
            2 * fractions.filter(|key| key.contains(&b'.')).count() <= found,
            "the rows have numbers but no keys; use KeyedVectors(keys, np.loadtxt(path))"
        );
    }
    Ok(vectors)
}
