//! CRFsuite's model file: a header, a list of features, and two tables of strings.

use std::path::Path;

use crate::crf::lattice::stride;
use crate::crf::layout::check_labels;
use crate::crf::tagger::{Extractor, Tagger};
use crate::runtime::{IoContext, Lexicon, Ragged, Result, ensure, invalid};

pub const CRFSUITE_MAGIC: &[u8] = b"lCRF";
/// A feature is its kind, source and destination in 32 bits each, and its weight in 64.
const FEATURE_BYTES: usize = 20;
const STATE: usize = 0;
const TRANSITION: usize = 1;

/// The little-endian 32-bit number at a byte.
fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// The strings of a CQDB table, by id. A record is its id, its length, and a string with a NUL.
fn strings(table: &[u8], count: usize) -> Option<Lexicon> {
    let index = number(table, 20).filter(|_| table.starts_with(b"CQDB"))?;
    let (mut strings, mut total) = (Lexicon::default(), 0);
    for id in 0..count {
        let record = number(table, index + 4 * id)?;
        let len = number(table, record + 4)?;
        total = Some(total + len).filter(|&total| total <= table.len())?;
        strings.push(table.get(record + 8..record + 8 + len.checked_sub(1)?)?);
    }
    Some(strings)
}

struct Parts {
    labels: Lexicon,
    attributes: Lexicon,
    /// Kind, source, destination and weight.
    features: Vec<([usize; 3], f32)>,
}

fn parse(bytes: &[u8]) -> Option<Parts> {
    number(bytes, 4).filter(|&size| size <= bytes.len() && bytes.get(8..12) == Some(b"FOMC"))?;
    let section = |at: usize| bytes.get(number(bytes, at)?..);
    let labels = strings(section(32)?, number(bytes, 20)?)?;
    let attributes = strings(section(36)?, number(bytes, 24)?)?;
    let list = section(28).filter(|list| list.starts_with(b"FEAT"))?;
    let feature = |record: &[u8]| {
        let [kind, source, label] = [number(record, 0)?, number(record, 4)?, number(record, 8)?];
        let weight = f64::from_le_bytes(*record.last_chunk()?) as f32;
        let sources = if kind == STATE { attributes.len() } else { labels.len() };
        (kind <= TRANSITION && source < sources && label < labels.len() && weight.is_finite())
            .then_some(([kind, source, label], weight))
    };
    let records = list.get(12..12 + FEATURE_BYTES * number(list, 8)?)?.chunks(FEATURE_BYTES);
    let features = records.map(feature).collect::<Option<_>>()?;
    Some(Parts { labels, attributes, features })
}

/// The tagger, and the names of its labels.
pub fn read_crfsuite(path: &Path) -> Result<(Tagger, Vec<String>)> {
    let bytes = std::fs::read(path).for_path(path)?;
    ensure!(bytes.starts_with(CRFSUITE_MAGIC), "{}: not a CRFsuite model", path.display());
    let Parts { labels: names, attributes, mut features } = parse(&bytes).ok_or_else(|| {
        invalid!("{}: the CRFsuite model is cut short or damaged", path.display())
    })?;
    let labels = names.len();
    check_labels(labels)?;
    features.sort_by_key(|feature| feature.0);
    features.dedup_by_key(|feature| feature.0);
    let mut transitions = vec![0.0; labels * stride(labels)];
    for &([_, from, to], weight) in features.iter().filter(|feature| feature.0[0] == TRANSITION) {
        transitions[from * stride(labels) + to] = weight;
    }
    let states = features.iter().filter(|feature| feature.0[0] == STATE);
    let rows = states.map(|&([_, attribute, label], weight)| (attribute, (label as u32, weight)));
    let rows = Ragged::grouped(attributes.len(), rows);
    let tagger = Tagger::new(Extractor::Given, attributes, &rows, labels, &transitions)?;
    Ok((tagger, (0..labels as u32).map(|label| names.text(label).into()).collect()))
}
