//! Takes one text field from each line of a JSONL file.

use std::fmt;
use std::path::Path;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};

use super::Texts;
use crate::runtime::{Result, ensure, invalid};

/// `lines` are those of `path` from `first_line` on.
pub(super) fn parse(
    lines: &str,
    line_end: u8,
    field: &str,
    path: &Path,
    first_line: usize,
) -> Result<Texts> {
    let path = path.display();
    let mut texts = Texts { joined: String::with_capacity(lines.len()), ..Texts::default() };
    for (number, line) in (first_line..).zip(lines.split(char::from(line_end))) {
        // Files that were joined each bring their BOM.
        let line = line.trim_start_matches('\u{feff}');
        if line.trim_ascii_start().is_empty() {
            continue;
        }
        let mut parser = serde_json::Deserializer::from_str(line);
        let record = parser.deserialize_map(Record { field, text: &mut texts.joined });
        let found = record.and_then(|found| parser.end().map(|()| found)).map_err(|error| {
            let cause = error.to_string().replace("at line 1 column", "at column");
            let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
            let remedy = match rest.starts_with("NaN") || rest.starts_with("Infinity") {
                true => "; JSON has no NaN or Infinity, so write null",
                false => "",
            };
            invalid!("{path}, line {number}: {cause}{remedy}")
        })?;
        ensure!(
            found,
            "{path}, line {number}: no field {field:?}; name the right one with field= (--field)"
        );
        texts.end_text();
    }
    Ok(texts)
}

/// Refuses plain lines that start with a record, whose keys and escapes would pass for text.
pub(super) fn check_not_records(lines: &str, line_end: u8, path: &Path) -> Result<()> {
    let first = lines.split(char::from(line_end)).next().unwrap_or_default();
    ensure!(
        !first.starts_with('{') || parse(first, line_end, "text", path, 1).is_err(),
        "{}: the lines are JSON records; name the file .jsonl, or pass it alone with \
         field=\"text\" (--field text)",
        path.display()
    );
    Ok(())
}

/// Appends the value of `field` to `text`, and says whether there was one.
struct Record<'a> {
    field: &'a str,
    text: &'a mut String,
}

impl<'de> Visitor<'de> for Record<'_> {
    type Value = bool;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("one JSON object on each line, as pandas writes with lines=True")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<bool, A::Error> {
        let (start, mut found, mut key) = (self.text.len(), false, String::new());
        while map.next_key_seed(Append(&mut key))?.is_some() {
            if key == self.field {
                self.text.truncate(start);
                map.next_value_seed(Append(self.text))?;
                found = true;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
            key.clear();
        }
        Ok(found)
    }
}

/// Appends a JSON string to a buffer, with no allocation of its own.
pub(crate) struct Append<'a>(pub &'a mut String);

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> std::result::Result<(), D::Error> {
        // Asking for bytes lets lone surrogates through, which Python's `json` writes freely.
        parser.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Append<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> std::result::Result<(), E> {
        super::push_replacing_surrogates(self.0, bytes);
        Ok(())
    }
}
