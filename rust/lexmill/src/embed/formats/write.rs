//! Writes vectors for other tools, formatting their rows on every thread.

use std::path::Path;

use crate::runtime::{Job, Lexicon, Result, atomic_file, compress_for, ensure, invalid};

/// Writes word2vec's text or binary format.
pub fn write_word2vec(
    path: &Path,
    keys: &Lexicon,
    values: &[f32],
    columns: usize,
    is_binary: bool,
    job: &Job,
) -> Result<()> {
    ensure!(columns > 0 && values.len() == keys.len() * columns, "every key needs one vector");
    if let Some(key) =
        keys.iter().find(|key| key.is_empty() || key.iter().any(u8::is_ascii_whitespace))
    {
        let key = String::from_utf8_lossy(key);
        return Err(invalid!(
            "word2vec's format cannot hold the key {key:?}, which is empty or has white space; use save()"
        ));
    }
    let header = format!("{} {columns}\n", keys.len());
    write_rows(path, &header, values, columns, job, |index, row, line| {
        line.extend_from_slice(keys.get(index as u32));
        line.push(b' ');
        match is_binary {
            true => line.extend_from_slice(bytemuck::cast_slice(row)),
            false => push_decimals(row, b' ', line),
        }
    })
}

/// Writes the numbers alone, with tabs between them.
pub fn write_table(path: &Path, values: &[f32], columns: usize, job: &Job) -> Result<()> {
    ensure!(columns > 0, "the vectors have no dimensions");
    write_rows(path, "", values, columns, job, |_, row, line| push_decimals(row, b'\t', line))
}

/// With the fewest digits that read back exactly.
fn push_decimals(row: &[f32], separator: u8, line: &mut Vec<u8>) {
    let mut digits = zmij::Buffer::new();
    for &value in row {
        line.extend_from_slice(digits.format(value).as_bytes());
        line.push(separator);
    }
    line.pop();
}

fn write_rows(
    path: &Path,
    header: &str,
    values: &[f32],
    columns: usize,
    job: &Job,
    push_row: impl Fn(usize, &[f32], &mut Vec<u8>) + Sync,
) -> Result<()> {
    const ROWS_PER_SHARE: usize = 256;
    let format_rows = |(): &mut (), (share, rows): (usize, &[f32])| {
        let mut bytes = Vec::new();
        for (index, row) in (share * ROWS_PER_SHARE..).zip(rows.chunks(columns)) {
            push_row(index, row, &mut bytes);
            bytes.push(b'\n');
        }
        compress_for(path, bytes.into())
    };
    atomic_file::save(path, |file| {
        file.write(&compress_for(path, header.as_bytes().into())?)?;
        let shares = values.chunks(ROWS_PER_SHARE * columns).enumerate().map(Ok);
        job.stream(shares, || (), format_rows, |bytes| file.write(&bytes)).map(drop)
    })
}
