//! word2vec's binary format: a text header, then for each row a key, a space and raw floats.

use std::io::BufRead;
use std::path::Path;

use encoding_rs::Encoding;

use super::{MAX_COLUMNS, Vectors, complete, header, read_floats, transcoded};
use crate::runtime::{Job, Result, ensure};

/// Whether there is a header, and the first row is not a line of numbers in text.
pub fn looks_binary(start: &[u8]) -> bool {
    let mut lines = start.splitn(2, |&byte| byte == b'\n');
    let (Some((_, columns)), Some(rest)) = (lines.next().and_then(header), lines.next()) else {
        return false;
    };
    let values = rest.splitn(2, u8::is_ascii_whitespace).nth(1).unwrap_or_default();
    let first_line = values.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let is_number =
        |field: &&[u8]| std::str::from_utf8(field).is_ok_and(|field| field.parse::<f32>().is_ok());
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    first_line.split(u8::is_ascii_whitespace).filter(is_number).count() < columns
        && !values.iter().take(columns.saturating_mul(4)).all(is_text)
}

pub fn read(
    reader: &mut impl BufRead,
    path: &Path,
    limit: usize,
    encoding: Option<&'static Encoding>,
    job: &Job,
) -> Result<Vectors> {
    let mut key = Vec::new();
    complete(reader.read_until(b'\n', &mut key), path)?;
    let (rows, columns) = header(&key).expect("seen by looks_binary");
    ensure!(
        (1..=MAX_COLUMNS).contains(&columns),
        "the header gives {columns} columns; the limit is {MAX_COLUMNS}"
    );
    let mut vectors = Vectors { columns, ..Vectors::default() };
    for _ in 0..rows.min(limit) {
        key.clear();
        complete(reader.read_until(b' ', &mut key), path)?;
        complete(read_floats(reader, columns, &mut vectors.values), path)?;
        // Some writers end each row with a newline, and some do not.
        vectors.push_key(&transcoded(key.trim_ascii(), encoding))?;
        job.advance(1)?;
    }
    let rest = complete(reader.fill_buf(), path)?;
    ensure!(
        limit < rows || rest.trim_ascii().is_empty(),
        "the file holds more than the {rows} rows that its header gives"
    );
    Ok(vectors)
}
