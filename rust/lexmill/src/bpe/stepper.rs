//! Finds one match after another with a table that takes a step for each byte.
//!
//! A split pattern matches every few bytes, so starting a search costs more than running it. Here
//! the step that ends a match also starts the next, with no branch. The table is filled on demand
//! from a lazy DFA, which reports a match one byte after its end.

use std::hint::select_unpredictable;
use std::ops::Range;

use foldhash::HashMap;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::look::Look;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, PatternID};

use crate::Result;

/// A step is where the next state's row starts in the table, above a byte of flags.
const ROW: u32 = 256;
/// The best match so far ends before this byte.
const MATCHES: u32 = 1;
/// No better one can follow.
const ENDS: u32 = 2;
/// The next match can start at this byte, and no sooner.
const STARTS: u32 = 4;
/// The match has taken one character too many.
const OVERSHOOTS: u32 = 8;
/// Steps from `UNKNOWN` up to `ROW` lead to no state.
const UNKNOWN: u32 = 128;
const DEAD: u32 = UNKNOWN + 1;
const GIVEN_UP: u32 = UNKNOWN + 2;

/// Stands for the end of the text. UTF-8 has no such byte.
const END: u8 = 0xff;
const BLOCK: usize = 256;

/// For one thread.
#[derive(Clone)]
pub struct Stepper {
    dfa: DFA,
    cache: Cache,
    overshooting: Option<PatternID>,
    /// The state of each row. The first row is for bytes at which no match is under way.
    states: Vec<LazyStateID>,
    rows: HashMap<LazyStateID, u32>,
    table: Vec<u32>,
    /// The start and end of each match in a block.
    matches: [[usize; 2]; BLOCK],
}

impl Stepper {
    /// `None` if a match could be empty, or depend on what comes before it.
    pub fn new(
        alternatives: &[&str],
        syntax: syntax::Config,
        overshooting: Option<PatternID>,
    ) -> Option<Self> {
        // A full cache is kept as it is, so that its states keep their ids.
        let config = DFA::config().minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder().configure(config).syntax(syntax).build_many(alternatives).ok()?;
        let looks = dfa.get_nfa().look_set_any().remove(Look::End).remove(Look::EndLF);
        if dfa.get_nfa().has_empty() || !looks.is_empty() {
            return None;
        }
        let (mut cache, anchored) =
            (dfa.create_cache(), start::Config::new().anchored(Anchored::Yes));
        let states = vec![dfa.start_state(&mut cache, &anchored).ok()?];
        let (rows, table) = (HashMap::default(), vec![UNKNOWN; ROW as usize]);
        Some(Self { dfa, cache, overshooting, states, rows, table, matches: [[0; 2]; _] })
    }

    /// Calls `found` with the matches from `at` on. Returns where a full search has to take over,
    /// if it does.
    #[inline]
    pub fn find_from(
        &mut self,
        text: &str,
        mut at: usize,
        mut found: impl FnMut(Range<usize>) -> Result<()>,
    ) -> Result<Option<usize>> {
        let (mut row, mut start, mut end) = (0, at, at);
        while let Some(rest) = text.as_bytes().get(at..) {
            let (table, mut count, mut stop) = (&self.table[..], 0, None);
            for &byte in rest.chunks(BLOCK).next().unwrap_or(&[END]) {
                let step = table[row | usize::from(byte)];
                if step & UNKNOWN != 0 {
                    stop = Some((step, byte));
                    break;
                }
                let here = at - usize::from(step & OVERSHOOTS != 0);
                end = select_unpredictable(step & MATCHES != 0, here, end);
                self.matches[count % BLOCK] = [start, end];
                count += usize::from(step & ENDS != 0);
                start = select_unpredictable(step & STARTS != 0, at, start);
                (row, at) = ((step / ROW * ROW) as usize, at + 1);
            }
            for &[start, end] in &self.matches[..count] {
                found(start..end)?;
            }
            match stop {
                None => {}
                Some((UNKNOWN, byte)) => {
                    self.table[row | usize::from(byte)] =
                        self.step(row / ROW as usize, byte).unwrap_or(GIVEN_UP);
                }
                Some((DEAD, _)) if end > start => {
                    end = text.floor_char_boundary(end);
                    found(start..end)?;
                    (row, start, at) = (0, end, end);
                }
                Some(_) => return Ok(Some(start)),
            }
        }
        Ok(None)
    }

    /// `None` if the DFA's cache is full.
    #[cold]
    fn step(&mut self, row: usize, byte: u8) -> Option<u32> {
        let next = self.next(self.states[row], byte)?;
        let mut flags = if row == 0 { STARTS } else { 0 };
        if next.is_match() {
            if Some(self.dfa.match_pattern(&self.cache, next, 0)) == self.overshooting {
                return (byte != END).then(|| self.row_of(next) | MATCHES | OVERSHOOTS);
            }
            if byte == END || (0..=END).all(|own| self.is_dead_after(next, own)) {
                return Some(self.step(0, byte)? | MATCHES | ENDS);
            }
            flags |= MATCHES;
        } else if next.is_dead() || byte == END {
            return Some(if row == 0 { STARTS } else { DEAD });
        }
        Some(self.row_of(next) | flags)
    }

    fn next(&mut self, state: LazyStateID, byte: u8) -> Option<LazyStateID> {
        match byte {
            END => self.dfa.next_eoi_state(&mut self.cache, state).ok(),
            _ => self.dfa.next_state(&mut self.cache, state, byte).ok(),
        }
    }

    fn is_dead_after(&mut self, state: LazyStateID, byte: u8) -> bool {
        self.next(state, byte).is_some_and(|next| next.is_dead())
    }

    fn row_of(&mut self, state: LazyStateID) -> u32 {
        *self.rows.entry(state).or_insert_with(|| {
            let row = self.table.len() as u32;
            self.states.push(state);
            self.table.extend([UNKNOWN; ROW as usize]);
            row
        })
    }
}
