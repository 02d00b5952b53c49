//! The patterns of tokenizer files, which are written for Oniguruma.

use std::ops::Range;

use regex_automata::util::pool::Pool;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, Match, PatternID, meta};
use regex_syntax::ast::{self, Ast};
use serde::Deserialize;

use super::dialect::{Dialect, spell_out_classes};
use crate::runtime::{Result, ensure, invalid};

/// A pattern as tokenizer.json gives it.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub enum PatternSpec {
    String(String),
    Regex(String),
}

/// Nearly every split pattern has this alternative, and no other look-ahead.
const SPACE_BEFORE_SPACE: &str = r"|\s+(?!\S)";

pub enum Pattern {
    Literal(Box<memchr::memmem::Finder<'static>>),
    Automaton(Box<Automaton>),
    Backtracking(Box<fancy_regex::Regex>),
}

impl Pattern {
    pub fn new(spec: &PatternSpec) -> Result<Self> {
        let pattern = match spec {
            PatternSpec::Regex(pattern) => &spell_out_classes(pattern, Dialect::Oniguruma)?,
            PatternSpec::String(text) => {
                ensure!(!text.is_empty(), "an empty pattern is not supported");
                return Ok(Self::Literal(Box::new(memchr::memmem::Finder::new(text).into_owned())));
            }
        };
        if let Some(automaton) = Self::automaton(pattern) {
            return Ok(automaton);
        }
        let built =
            fancy_regex::RegexBuilder::new(pattern).oniguruma_mode(true).multi_line(true).build();
        let regex =
            built.map_err(|error| invalid!("the pattern {pattern:?} is not valid: {error}"))?;
        Ok(Self::Backtracking(Box::new(regex)))
    }

    fn automaton(pattern: &str) -> Option<Self> {
        let (alternatives, overshoots) = match pattern.split_once(SPACE_BEFORE_SPACE) {
            None => (vec![pattern], None),
            Some((head, "")) => (vec![head, r"\s+\z", r"\s+\s"], Some(PatternID::must(2))),
            Some((head, tail)) => {
                (vec![head, r"\s+\z", r"\s+\s", tail.strip_prefix('|')?], Some(PatternID::must(2)))
            }
        };
        for alternative in &alternatives {
            ast::visit(&ast::parse::Parser::new().parse(alternative).ok()?, SameInBothDialects)
                .ok()?;
        }
        let syntax = syntax::Config::new().multi_line(true);
        let regex = meta::Regex::builder().syntax(syntax).build_many(&alternatives).ok()?;
        let copy = regex.clone();
        let caches: Caches = Pool::new(Box::new(move || copy.create_cache()));
        Some(Self::Automaton(Box::new(Automaton { regex, overshoots, caches })))
    }

    /// Whether its matches cover a text of characters of every kind, and none is empty.
    pub fn leaves_no_gaps(&self) -> Result<bool> {
        let chars = ('\0'..='\u{ffff}').chain(('\u{10000}'..).step_by(256).take(1024));
        let text: String = chars.flat_map(|char| ['a', char, char, ' ', char]).collect();
        let (mut end, mut is_tiled) = (0, true);
        self.find_all(&text, |found| {
            is_tiled &= std::mem::replace(&mut end, found.end) == found.start && !found.is_empty();
            Ok(())
        })?;
        Ok(is_tiled && end == text.len())
    }

    /// Calls `found` with each match in turn.
    pub fn find_all(
        &self,
        text: &str,
        mut found: impl FnMut(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Literal(finder) => {
                let len = finder.needle().len();
                finder.find_iter(text.as_bytes()).try_for_each(|start| found(start..start + len))
            }
            Self::Backtracking(regex) => regex.find_iter(text).try_for_each(|outcome| {
                let hit = outcome.map_err(|error| {
                    invalid!(
                        "the pattern {:?} backtracks too much on this text: {error}",
                        regex.as_str()
                    )
                })?;
                found(hit.range())
            }),
            Self::Automaton(automaton) => {
                let (mut at, mut last_end, mut cache) = (0, None, automaton.caches.get());
                while let Some(range) = automaton.next_match(&mut cache, text, at) {
                    at = range.end + usize::from(range.is_empty());
                    if last_end.replace(range.end) != Some(range.end) {
                        found(range)?;
                    }
                }
                Ok(())
            }
        }
    }
}

type Caches = Pool<meta::Cache, Box<dyn Fn() -> meta::Cache + Send + Sync>>;

pub struct Automaton {
    /// Alternatives in order of preference.
    regex: meta::Regex,
    /// The alternative that has matched a character too many.
    overshoots: Option<PatternID>,
    /// One is taken for each text. The regex would take one of its own for each match.
    caches: Caches,
}

impl Automaton {
    #[inline]
    fn next_match(&self, cache: &mut meta::Cache, text: &str, at: usize) -> Option<Range<usize>> {
        let from = |start: usize| (start <= text.len()).then(|| Input::new(text).range(start..));
        // Split patterns mostly match at once or after a space, and an anchored search needs no
        // backward pass.
        let mut anchored = |start: usize| {
            let hit = self.regex.search_half_with(cache, &from(start)?.anchored(Anchored::Yes))?;
            Some(Match::new(hit.pattern(), start..hit.offset()))
        };
        let hit = anchored(at).or_else(|| anchored(at + 1));
        let hit = hit.or_else(|| self.regex.search_with(cache, &from(at)?))?;
        let is_over = Some(hit.pattern()) == self.overshoots;
        Some(hit.start()..if is_over { text.floor_char_boundary(hit.end() - 1) } else { hit.end() })
    }
}

/// Fails on what regex-automata would accept with another meaning: `a++` is possessive in
/// Oniguruma, `\<` is a literal, and loose flags reach across alternatives.
struct SameInBothDialects;

impl ast::Visitor for SameInBothDialects {
    type Output = ();
    type Err = ();

    fn finish(self) -> std::result::Result<(), ()> {
        Ok(())
    }

    fn visit_pre(&mut self, node: &Ast) -> std::result::Result<(), ()> {
        use ast::AssertionKind::{WordBoundaryEndAngle, WordBoundaryStartAngle};
        match node {
            Ast::Repetition(outer) if matches!(*outer.ast, Ast::Repetition(_)) => Err(()),
            Ast::Assertion(at)
                if matches!(at.kind, WordBoundaryStartAngle | WordBoundaryEndAngle) =>
            {
                Err(())
            }
            Ast::Flags(_) => Err(()),
            _ => Ok(()),
        }
    }
}
