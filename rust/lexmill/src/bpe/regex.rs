//! The patterns of tokenizer files, which are written for Oniguruma.

use std::ops::Range;

use regex_automata::util::pool::Pool;
use regex_automata::util::syntax;
use regex_automata::{Input, PatternID, meta};
use regex_syntax::ast::{self, Ast};
use serde::Deserialize;

use super::dialect::{Dialect, spell_out_classes};
use super::stepper::Stepper;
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
        let (copy, stepper) = (regex.clone(), Stepper::new(&alternatives, syntax, overshoots));
        let caches: Caches = Pool::new(Box::new(move || (copy.create_cache(), stepper.clone())));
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
            Self::Automaton(automaton) => automaton.find_all(text, found),
        }
    }
}

type Cache = (meta::Cache, Option<Stepper>);
type Caches = Pool<Cache, Box<dyn Fn() -> Cache + Send + Sync>>;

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
    fn find_all(
        &self,
        text: &str,
        mut found: impl FnMut(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (mut at, mut last_end, mut caches) = (0, None, self.caches.get());
        let (cache, stepper) = &mut *caches;
        while at <= text.len() {
            if let Some(stepper) = stepper {
                let Some(stuck) = stepper.find_from(text, at, &mut found)? else { break };
                at = stuck;
            }
            let Some(hit) = self.regex.search_with(cache, &Input::new(text).range(at..)) else {
                break;
            };
            let is_over = Some(hit.pattern()) == self.overshoots;
            let end = if is_over { text.floor_char_boundary(hit.end() - 1) } else { hit.end() };
            at = end + usize::from(hit.is_empty());
            if last_end.replace(end) != Some(end) {
                found(hit.start()..end)?;
            }
        }
        Ok(())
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

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn assert_matches_as_backtracking_does(regex: &str, texts: impl Iterator<Item = String>) {
        let pattern = Pattern::new(&PatternSpec::Regex(regex.into())).unwrap();
        let reference = fancy_regex::RegexBuilder::new(regex).multi_line(true).build().unwrap();
        assert!(matches!(pattern, Pattern::Automaton(_)), "{regex}");
        for text in texts {
            let mut found = Vec::new();
            let keep = |range| {
                found.push(range);
                Ok(())
            };
            pattern.find_all(&text, keep).unwrap();
            let expected = reference.find_iter(text.as_str()).map(|own| own.unwrap().range());
            assert_eq!(found, expected.collect::<Vec<_>>(), "{regex} on {text:?}");
        }
    }

    fn joined(rng: &mut SmallRng, parts: &[&str], count: Range<usize>) -> String {
        (0..rng.random_range(count)).map(|_| *parts.choose(rng).unwrap()).collect()
    }

    #[test]
    fn random_patterns_match_as_they_do_by_backtracking() {
        let atoms = ["a", "b", " ", "é", "的", "[a-zé]", "[^a]", r"\s", r"\d", "(?:ab|a)", "."];
        let chars = ["a", "a", "b", " ", " ", "\n", "é", "è", "的", "皆", "7", "\u{3000}", "😀"];
        let mut rng = SmallRng::seed_from_u64(5);
        for round in 0..1000 {
            let mut alternatives = vec![String::new(); rng.random_range(1..4)];
            for own in &mut alternatives {
                *own += &joined(&mut rng, &["^", "", "", "", "", "", "", "", "", ""], 1..2);
                for _ in 0..rng.random_range(1..4) {
                    *own += &joined(&mut rng, &atoms, 1..2);
                    *own += &joined(&mut rng, &["", "", "+", "+", "*", "?", "{1,3}", "+?"], 1..2);
                }
                *own += &joined(&mut rng, &["$", r"\z", "", "", "", "", "", ""], 1..2);
            }
            let tail = ["", r"|\s+(?!\S)", r"|\s+(?!\S)|\s+"][round % 3];
            let texts = [4, 12, 40, 500].map(|most| joined(&mut rng, &chars, 0..most));
            assert_matches_as_backtracking_does(
                &(alternatives.join("|") + tail),
                texts.into_iter(),
            );
        }
    }

    #[test]
    fn a_pattern_with_too_many_states_to_keep_still_matches() {
        let mut rng = SmallRng::seed_from_u64(6);
        let texts = (0..1000).map(|_| joined(&mut rng, &["a", "b"], 50..150));
        assert_matches_as_backtracking_does("[ab]*a[ab]{20}|b", texts);
    }
}
