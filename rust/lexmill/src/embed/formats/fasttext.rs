//! fastText's .bin: settings, a dictionary, then a row for each word and each n-gram bucket.

use std::io::{self, BufRead, Read};
use std::path::Path;

use encoding_rs::Encoding;

use super::{MAX_COLUMNS, Vectors, complete, read_floats, transcoded};
use crate::embed::Ngrams;
use crate::runtime::{Job, Result, ensure};

const MAGIC: u32 = 793_712_314;
const NEWEST_VERSION: u32 = 12;
const SUPERVISED: u32 = 3;

fn value<T: bytemuck::Pod>(reader: &mut impl Read, path: &Path) -> Result<T> {
    let mut value = T::zeroed();
    complete(reader.read_exact(bytemuck::bytes_of_mut(&mut value)), path).map(|()| value)
}

/// Files from before 2017 have no magic number. They start with the settings, of which the seventh
/// and eighth name one of three losses and models.
pub fn is_start(bytes: &[u8]) -> bool {
    let numbers: Vec<u32> =
        bytes.as_chunks().0.iter().take(8).map(|&number| u32::from_le_bytes(number)).collect();
    matches!(numbers[..], [MAGIC, ..] | [1..=0xffff, _, _, _, _, _, 1..=3, 1..=3])
}

pub fn read(
    reader: &mut impl BufRead,
    path: &Path,
    limit: usize,
    encoding: Option<&'static Encoding>,
    job: &Job,
) -> Result<Vectors> {
    let first: [u32; 2] = value(reader, path)?;
    let (version, [columns, _]) =
        if first[0] == MAGIC { (first[1], value(reader, path)?) } else { (0, first) };
    let [_, _, _, _, _, model, bucket, min_n, max_n, _]: [u32; 10] = value(reader, path)?;
    ensure!(version <= NEWEST_VERSION, "fastText's format version {version} is not supported");
    // Supervised models of version 11 did not use their n-grams.
    let max_n = if version == 11 && model == SUPERVISED { 0 } else { max_n };
    let (ngrams, columns) =
        (Ngrams { min_n: min_n as usize, max_n: max_n as usize, bucket }, columns as usize);
    let _sampling_rate: f64 = value(reader, path)?;
    let [entries, words, _labels]: [u32; 3] = value(reader, path)?;
    let _tokens: i64 = value(reader, path)?;
    let pruned: i64 = if version > 0 { value(reader, path)? } else { 0 };

    let mut vectors = Vectors { columns, ..Vectors::default() };
    let (words, mut keys) = (words as usize, Vec::new());
    for index in 0..entries as usize {
        let mut key = Vec::new();
        complete(reader.read_until(0, &mut key), path)?;
        let _count_and_kind: [u8; 9] = value(reader, path)?;
        key.pop();
        keys.extend((index < words.min(limit)).then_some(key));
    }
    ensure!(
        pruned <= 0 && (version == 0 || value::<u8>(reader, path)? == 0),
        "quantized fastText models (.ftz) are not supported"
    );
    let shape: [u64; 2] = value(reader, path)?;
    let is_whole =
        shape == [words as u64 + u64::from(bucket), columns as u64] && words <= entries as usize;
    ensure!(
        is_whole && (1..=MAX_COLUMNS).contains(&columns),
        "the file is damaged: its matrix does not fit its dictionary"
    );

    complete(read_floats(reader, keys.len() * columns, &mut vectors.values), path)?;
    complete(
        io::copy(
            &mut reader.by_ref().take((4 * (words - keys.len()) * columns) as u64),
            &mut io::sink(),
        ),
        path,
    )?;
    let mut ngram_values = Vec::new();
    for start in (0..bucket as usize).step_by(1 << 14) {
        complete(
            read_floats(
                reader,
                (bucket as usize - start).min(1 << 14) * columns,
                &mut ngram_values,
            ),
            path,
        )?;
        job.check()?;
    }
    // A word's vector is the mean of its own row and those of its n-grams.
    let mut buckets = Vec::new();
    for (key, vector) in keys.iter().zip(vectors.values.chunks_mut(columns)) {
        buckets.clear();
        ngrams.buckets(key, &mut buckets);
        for &bucket in &buckets {
            vector
                .iter_mut()
                .zip(&ngram_values[bucket as usize * columns..])
                .for_each(|(sum, value)| *sum += value);
        }
        vector.iter_mut().for_each(|sum| *sum /= (buckets.len() + 1) as f32);
        job.advance(1)?;
    }
    let keys: Vec<_> = keys.iter().map(|key| transcoded(key, encoding)).collect();
    // fastText takes any bytes for a word, so a model of text from the web has a few broken ones.
    let broken = keys.iter().filter(|key| str::from_utf8(key).is_err()).count();
    ensure!(
        broken <= 1 + keys.len() / 100,
        "{broken} of the words are not UTF-8; if the file has another encoding, name it with encoding= (--encoding)"
    );
    vectors.keys = keys.iter().map(|key| String::from_utf8_lossy(key).into_owned()).collect();
    vectors.ngrams = (bucket > 0 && max_n > 0).then_some((ngrams, ngram_values));
    Ok(vectors)
}
