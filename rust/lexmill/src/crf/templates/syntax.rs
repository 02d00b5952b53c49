//! Parses templates, such as `lower[-1]|word[0,1]`, or CRF++'s `U05:%x[-1,0]/%x[0,1]`.

use super::TemplateOptions;
use super::views::View;
use crate::runtime::{Result, ensure, invalid};

const MAX_OFFSET: usize = 64;
const MAX_COLUMN: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub view: View,
    pub offset: isize,
    pub column: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Template {
    pub text: String,
    /// Starts the names of its attributes. In CRF++, templates that differ only in their macros
    /// share their features, and so share this.
    pub number: u16,
    pub terms: Vec<Term>,
    /// Whether its features depend on the previous label too.
    pub is_edge: bool,
    /// Whether it applies only to rare words.
    pub is_rare: bool,
}

impl Template {
    /// Whether it gives a token at most one attribute, which scores that token's labels alone.
    pub fn is_plain(&self) -> bool {
        !self.is_edge && !self.is_vector()
    }

    pub fn sees_only_the_word(&self) -> bool {
        let is_own = |term: &Term| term.offset == 0 && term.column == 0;
        self.terms.iter().all(|term| is_own(term) && !matches!(term.view, View::Gazetteer(_)))
    }

    pub fn is_vector(&self) -> bool {
        self.terms.iter().any(|term| term.view == View::Vector)
    }
}

/// `offset]` or `offset,column]`, and what follows.
fn term(view: View, text: &str) -> Result<(Term, &str)> {
    let parse = || {
        let (place, rest) = text.split_once(']')?;
        let (offset, column) = place.split_once(',').unwrap_or((place, "0"));
        let (offset, column) = (offset.trim().parse().ok()?, column.trim().parse().ok()?);
        Some((Term { view, offset, column }, rest))
    };
    let (term, rest) = parse().ok_or_else(|| invalid!("expected [offset] or [offset,column]"))?;
    ensure!(
        term.offset.unsigned_abs() <= MAX_OFFSET && term.column < MAX_COLUMN,
        "the limits are {MAX_OFFSET} for an offset and {MAX_COLUMN} columns"
    );
    Ok((term, rest))
}

/// The template, and its text without the macros.
fn crf_plus_plus(line: &str) -> Result<(Template, String)> {
    let mut template = Template { is_edge: line.starts_with('B'), ..Template::default() };
    let mut parts = line.split('%');
    let mut skeleton = parts.next().unwrap_or_default().to_owned();
    ensure!(
        !skeleton.trim_end().contains(' ') || skeleton.contains(':'),
        "expected a template such as U01:%x[0,0]; start a comment with #"
    );
    for part in parts {
        let place = part.strip_prefix("x[").ok_or_else(|| invalid!("expected %x[row,column]"))?;
        let (term, rest) = term(View::Word, place)?;
        template.terms.push(term);
        skeleton.extend(["%", rest]);
    }
    Ok((template, skeleton))
}

fn own(line: &str, gazetteers: &[String]) -> Result<Template> {
    let mut template = Template::default();
    let mut rest = line;
    while let Some((flag @ ("edge" | "rare"), after)) = rest.split_once(':') {
        *if flag == "edge" { &mut template.is_edge } else { &mut template.is_rare } = true;
        rest = after.trim_start();
    }
    for part in rest.split('|').map(str::trim).filter(|_| rest != "bias") {
        let (name, place) = part.split_once('[').unwrap_or((part, ""));
        let view = View::named(name.trim(), gazetteers)
            .ok_or_else(|| invalid!("there is no view {name:?}; there are {}", View::NAMES))?;
        let (term, after) = term(view, place)?;
        ensure!(after.is_empty(), "expected | or the end after ]");
        template.terms.push(term);
    }
    ensure!(
        !template.is_vector()
            || template.terms.len() == 1 && !template.is_edge && !template.is_rare,
        "vector[...] must stand alone"
    );
    Ok(template)
}

/// The templates, and whether the plain transitions are learnt.
pub fn parse(options: &TemplateOptions) -> Result<(Vec<Template>, bool)> {
    let (mut templates, mut skeletons, mut has_transitions) = (Vec::new(), Vec::new(), false);
    ensure!(options.lines.len() <= 10_000, "more than 10000 lines of templates");
    for (line, text) in (1..).zip(options.lines.iter().map(|line| line.trim())) {
        if text.is_empty() || text.starts_with('#') {
            continue;
        }
        let is_crf_plus_plus = text.starts_with(['U', 'B']);
        let parsed = match is_crf_plus_plus {
            true => crf_plus_plus(text),
            false => own(text, &options.gazetteers).map(|template| (template, text.to_owned())),
        };
        let (template, skeleton) = parsed
            .map_err(|error| error.at(format_args!("line {line} of the templates, {text:?}")))?;
        let is_plain_edge = template.is_edge && !template.is_rare && template.terms.is_empty();
        has_transitions |= is_plain_edge || !is_crf_plus_plus;
        if !is_plain_edge {
            let number = skeletons.iter().position(|known| *known == skeleton);
            let number = number.unwrap_or(templates.len()) as u16;
            templates.push(Template { text: text.to_owned(), number, ..template });
            skeletons.push(skeleton);
        }
    }
    ensure!(!templates.is_empty(), "there are no templates that look at the tokens");
    Ok((templates, has_transitions))
}
