//! Files with a token on each line and a blank line between sentences: columns, and CoNLL-U.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::runtime::{Ragged, Result, ensure, input, invalid};

const UNIVERSAL_COLUMNS: usize = 10;
/// What a header row calls its first column and its last.
const FIRST_HEADINGS: [&str; 10] = [
    "word",
    "words",
    "token",
    "tokens",
    "form",
    "text",
    "id",
    "sent_id",
    "sentence_id",
    "sentence",
];
const LABEL_HEADINGS: [&str; 12] = [
    "tag", "tags", "label", "labels", "pos", "upos", "ner", "ner_tag", "ner_tags", "chunk",
    "entity", "misc",
];

pub struct Conll<'a> {
    /// Token by token.
    pub cells: Vec<&'a str>,
    pub columns: usize,
    /// Sentence `i` is the tokens from `offsets[i]` to `offsets[i + 1]`.
    pub offsets: Vec<usize>,
    pub is_universal: bool,
}

/// A row with a tab is split at tabs, so that a token may hold spaces.
fn split_row<'a>(line: &'a str, by_tabs: bool, cells: &mut Vec<&'a str>) {
    if by_tabs {
        cells.extend(line.split('\t').map(str::trim_ascii).filter(|cell| !cell.is_empty()));
    } else {
        cells.extend(line.split_ascii_whitespace());
    }
}

fn is_tabbed(line: &str) -> bool {
    line.trim_ascii().contains('\t')
}

/// `#` alone can be a token, so a comment must look like one.
fn is_comment(line: &str, has_tabs: bool) -> bool {
    let Some(rest) = line.trim_ascii_start().strip_prefix('#') else { return false };
    let mut words = rest.split_ascii_whitespace();
    let is_setting = matches!(
        [words.next(), words.next()],
        [Some("newdoc" | "newpar"), _] | [_, Some("=")] | [Some("begin" | "end"), Some("document")]
    );
    !is_tabbed(line) && (is_setting || has_tabs && rest.trim_ascii_end().contains(' '))
}

fn last_cell(line: &str) -> &str {
    line.split_ascii_whitespace().next_back().unwrap_or_default()
}

fn second_cell(line: &str) -> &str {
    line.split_ascii_whitespace().nth(1).unwrap_or_default()
}

/// Whether a line before a sentence, which has a row's form but ends in no label, is a comment.
fn is_remark(line: &str) -> Result<bool> {
    let is_setting = line.starts_with("# id ") || last_cell(line).contains('=');
    let is_span_label = matches!(last_cell(line).as_bytes(), [b'O'] | [b'A'..=b'Z', b'-', ..]);
    let is_prose = last_cell(line).contains(char::is_alphanumeric) && !is_span_label;
    ensure!(
        is_setting || !is_prose,
        "{:?} may be a comment or the token \"#\"; delete it, or put a tab after the token",
        shortened(line)
    );
    Ok(is_setting)
}

fn shortened(line: &str) -> String {
    line.trim_ascii().chars().take(80).collect()
}

/// CoNLL-U's ids: `3`, or `3-4` for a multiword token, or `3.1` for an empty node.
fn is_id(cell: &str) -> bool {
    cell.split(['-', '.']).all(|part| part.parse::<u32>().is_ok())
}

fn is_header(row: &[&str]) -> bool {
    let is_among =
        |cell: &str, names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(cell));
    // "word POS" is also a real row, of the Penn tag for a possessive.
    matches!(row, [first, .., last] if is_among(first, &FIRST_HEADINGS) && is_among(last, &LABEL_HEADINGS) && (*last != "POS" || first.starts_with(char::is_uppercase)))
}

fn is_blank(line: &str) -> bool {
    line.chars().all(|char| char.is_whitespace() || matches!(char, '\u{feff}' | '\u{200b}'))
}

/// Each line's cells, and how many rows can be read with each number of them.
fn split_rows<'a>(lines: &[&'a str], has_tabs: bool) -> (Ragged<&'a str>, BTreeMap<usize, usize>) {
    let (mut rows, mut widths) = (Ragged::default(), BTreeMap::new());
    for line in lines {
        if !is_blank(line) && !line.starts_with("-DOCSTART-") && !is_comment(line, has_tabs) {
            split_row(line, is_tabbed(line), &mut rows.values);
            // A row that mixes tabs and spaces votes for both of its readings.
            let counts = [rows.open_row().len(), line.split_ascii_whitespace().count()];
            for &count in &counts[..=usize::from(counts[0] != counts[1])] {
                *widths.entry(count).or_default() += 1;
            }
        }
        rows.end_row();
    }
    (rows, widths)
}

/// The last cells of the lines that cannot be comments.
fn certain_labels<'a>(lines: &[&'a str]) -> HashSet<&'a str> {
    let may_be_comment = |[before, line]: &&[&str; 2]| {
        line.starts_with('#') && (is_blank(before) || before.starts_with('#'))
    };
    let first = lines.first().filter(|line| !line.starts_with('#'));
    let others = lines.array_windows().filter(|two| !may_be_comment(two)).map(|two| &two[1]);
    first.into_iter().chain(others).map(|line| last_cell(line)).collect()
}

impl<'a> Conll<'a> {
    /// The text without quotes, if every cell but numbers is in them, as R and Python's `csv` can
    /// write it.
    pub fn unquoted(text: &str) -> Cow<'_, str> {
        let cell = |cell: &str| {
            let Some(inner) = cell.strip_circumfix('"', '"') else {
                return (is_blank(cell) || cell.parse::<f64>().is_ok()).then(|| cell.to_owned());
            };
            let with = |quote: &str| inner.replace("\"\"", quote).replace("\\\"", quote);
            (!with("").contains('"')).then(|| with("\""))
        };
        let row = |line: &str| {
            let tabbed = line.trim_ascii().replace("\" \"", "\"\t\"");
            Some(tabbed.split('\t').map(cell).collect::<Option<Vec<_>>>()?.join("\t") + "\n")
        };
        input::lines(text).map(row).collect::<Option<String>>().map_or(text.into(), Cow::Owned)
    }

    pub fn parse(text: &'a str) -> Result<Self> {
        let lines: Vec<&str> =
            input::lines(text).map(|line| line.trim_start_matches('\u{feff}')).collect();
        let plain = lines.iter().filter(|line| !is_blank(line) && !line.starts_with('#'));
        let has_tabs =
            2 * plain.clone().filter(|line| is_tabbed(line)).count() > plain.clone().count();
        let (rows, widths) = split_rows(&lines, has_tabs);
        let columns = widths.iter().rev().max_by_key(|width| width.1).map_or(0, |width| *width.0);
        ensure!(columns > 0, "the file has no tokens");
        let mut full_rows =
            rows.rows().filter(|row| row.len() == columns).skip_while(|row| is_header(row));
        let is_universal = columns == UNIVERSAL_COLUMNS
            && full_rows.all(|row| is_id(row[0]) || row[0].starts_with('#'));

        // The other rows settle how an odd one is read.
        let labels = LazyCell::new(|| certain_labels(&lines));
        let seconds = LazyCell::new(|| {
            let mut counts = HashMap::<_, usize>::default();
            lines.iter().for_each(|line| *counts.entry(second_cell(line)).or_default() += 1);
            counts
        });
        let fits_by_tabs = |line: &str, row: &[&str]| row.len() == columns && is_tabbed(line);
        let tabbed = lines.iter().zip(rows.rows()).filter(|(line, row)| fits_by_tabs(line, row));
        let is_table = has_tabs && 2 * tabbed.count() > widths[&columns];

        let mut conll = Self { cells: Vec::new(), columns, offsets: vec![0], is_universal };
        let header = rows.rows().find(|row| !row.is_empty()).filter(|row| is_header(row));
        // Among rows with tabs, one with spaces that starts with `#` has the form of a comment.
        let plain_labels = LazyCell::new(|| HashSet::from_iter(plain.map(|line| last_cell(line))));
        let is_spaced_row = |line: &str, is_within: bool| {
            let may_be_heading = line.starts_with("# ") || is_id(last_cell(line));
            (is_within || !may_be_heading)
                && line.split_ascii_whitespace().count() == columns
                && !is_comment(line, false)
                && plain_labels.contains(last_cell(line))
        };
        for ((number, line), row) in (1..).zip(&lines).zip(rows.rows()) {
            let has_hash = line.trim_ascii_start().starts_with('#');
            if row.is_empty() && !has_hash {
                conll.end_sentence();
            } else if row.is_empty() && !is_spaced_row(line, !conll.is_between_sentences())
                || is_universal && has_hash
                || Some(row) == header
            {
                continue;
            } else {
                let mut read = || {
                    if conll.is_between_sentences()
                        && line.starts_with("# ")
                        && !labels.contains(last_cell(line))
                        && is_remark(line)?
                    {
                        return Ok(());
                    }
                    conll.push_row(line, row)?;
                    ensure!(
                        !is_table || fits_by_tabs(line, row) || seconds[second_cell(line)] > 1,
                        "{:?} may lack a cell; put tabs between its cells, as in most rows",
                        shortened(line)
                    );
                    Ok(())
                };
                read().map_err(|error| error.at(format_args!("line {number}")))?;
            }
        }
        conll.end_sentence();
        Ok(conll)
    }

    fn push_row(&mut self, line: &'a str, row: &[&'a str]) -> Result<()> {
        let start = self.cells.len();
        if row.len() == self.columns {
            self.cells.extend_from_slice(row);
        } else if line.trim_ascii().split('\t').count() != self.columns {
            // A row that mixes tabs and spaces, rather than one with an empty cell.
            split_row(line, false, &mut self.cells);
        }
        if self.cells.len() - start != self.columns {
            let line = shortened(line);
            return Err(invalid!(
                "expected {} columns, as in most rows, but {line:?} has {}",
                self.columns,
                row.len()
            ));
        }
        if self.is_universal && self.cells[start].contains(['-', '.']) {
            self.cells.truncate(start);
        }
        Ok(())
    }

    fn end_sentence(&mut self) {
        if !self.is_between_sentences() {
            self.offsets.push(self.cells.len() / self.columns);
        }
    }

    fn is_between_sentences(&self) -> bool {
        self.offsets.last().is_some_and(|tokens| tokens * self.columns == self.cells.len())
    }
}
