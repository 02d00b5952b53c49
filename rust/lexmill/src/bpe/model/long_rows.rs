//! Merges rows of any length in near-linear time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::merge::Merger;
use super::pairs::{NO_ID, NO_RANK};

impl Merger<'_> {
    /// `emit` gets each token and the symbol where it starts.
    #[inline(never)]
    pub(super) fn merge_with_heap(
        self,
        symbols: &[u32],
        mut keep: impl FnMut() -> bool,
        mut emit: impl FnMut(u32, usize),
    ) {
        // A linked list from position 1 on, between two ends that never merge.
        let mut ids = [&[NO_ID], symbols, &[NO_ID]].concat();
        let mut next: Vec<usize> = (1..=ids.len()).collect();
        let mut previous: Vec<usize> = (0..ids.len()).map(|at| at.saturating_sub(1)).collect();
        let candidate = |ids: &[u32], at: usize, right: usize| {
            let rank = self.pairs.rank(ids[at], ids[right]);
            (rank != NO_RANK).then_some(Reverse((rank, at as u32)))
        };
        let mut queue: BinaryHeap<_> =
            (1..symbols.len()).filter_map(|at| candidate(&ids, at, at + 1)).collect();
        let mut refused = Vec::new();
        while let Some(best @ Reverse((rank, at))) = queue.pop() {
            let (at, right) = (at as usize, next[at as usize]);
            if !keep() {
                refused.push(best);
                continue;
            }
            queue.extend(refused.drain(..));
            if candidate(&ids, at, right) != Some(best) {
                continue;
            }
            (ids[at], ids[right]) = (self.pairs.merged(rank), NO_ID);
            (next[at], previous[next[right]]) = (next[right], at);
            queue.extend(candidate(&ids, previous[at], at));
            queue.extend(candidate(&ids, at, next[at]));
        }
        ids.iter()
            .skip(1)
            .enumerate()
            .filter(|&(_, &id)| id != NO_ID)
            .for_each(|(at, &id)| emit(id, at));
    }
}

/// An id, and the symbol where it starts.
type Token = (u32, u32);

/// Joins the results for overlapping windows of a row.
///
/// Tokens are the right result exactly when each two neighbours are what merging those two alone
/// gives. So two results that have a token in common can be joined there.
#[derive(Default)]
pub struct LongRow {
    /// The result for the first `done` symbols.
    tokens: Vec<Token>,
    done: usize,
    window: Vec<Token>,
}

impl LongRow {
    /// Takes in the tokens of the next window, which are `None` if they are its symbols.
    #[inline(never)]
    pub fn add(
        &mut self,
        merger: Merger,
        row: &[u32],
        window: Range<usize>,
        tokens: Option<impl Iterator<Item = (u32, usize)>>,
    ) {
        const LEAST_REDONE: usize = 256;
        let Range { mut start, mut end } = window;
        if end <= self.done {
            return;
        }
        self.window.clear();
        match tokens {
            Some(tokens) => self.window.extend(tokens.map(|(id, at)| (id, (start + at) as u32))),
            None => self.window.extend(row[start..end].iter().copied().zip(start as u32..)),
        }
        // Else the window is merged again, from a token further back, and as much further on.
        let mut back = 1;
        while !self.join() {
            let kept = self.tokens.partition_point(|token| token.1 as usize + back <= start);
            start = self.tokens[kept.saturating_sub(1)].1 as usize;
            back = self.done - start;
            end = row.len().min(end.max(self.done + back.max(LEAST_REDONE)));
            self.window.clear();
            let emit = |id, at: usize| self.window.push((id, (start + at) as u32));
            merger.merge_with_heap(&row[start..end], || true, emit);
        }
        self.done = end;
        if back > 1 {
            self.follow_run(row);
        }
    }

    /// Windows stay out of step all along a run, so a token that follows itself is just repeated.
    fn follow_run(&mut self, row: &[u32]) {
        let is_twice = |[first, second, next]: &[Token; 3]| {
            first.0 == second.0 && second.1 - first.1 == next.1 - second.1
        };
        let recent = self.tokens.len().saturating_sub(self.window.len());
        let Some(at) = self.tokens[recent..].array_windows().rposition(is_twice) else { return };
        let [(id, start), (_, second)] = [0, 1].map(|own| self.tokens[recent + at + own]);
        let (rest, len) = (&row[start as usize..], (second - start) as usize);
        let same = rest.iter().zip(&rest[len..]).take_while(|(a, b)| a == b).count();
        let end = second as usize + same / len * len;
        if end > self.done {
            self.tokens.truncate(recent + at + 1);
            self.tokens.extend((second..end as u32).step_by(len).map(|at| (id, at)));
            self.done = end;
        }
    }

    /// Adds the window's tokens from one that is here too, or from the start of the row.
    fn join(&mut self) -> bool {
        let start = self.window[0].1;
        let overlap = self.tokens.iter().rev().take_while(|token| token.1 >= start).count();
        let (mut own, mut new) = (self.tokens.len() - overlap, 0);
        loop {
            match (self.tokens.get(own), self.window.get(new)) {
                _ if start == 0 => break,
                (Some(first), Some(second)) if first == second => break,
                (Some(first), Some(second)) if first.1 < second.1 => own += 1,
                (Some(_), Some(_)) => new += 1,
                _ => return false,
            }
        }
        self.tokens.truncate(own);
        self.tokens.extend_from_slice(&self.window[new..]);
        true
    }

    /// Appends the ids of the whole row, and is ready for another.
    pub fn finish(&mut self, ids: &mut Vec<u32>) {
        ids.extend(self.tokens.drain(..).map(|token| token.0));
        self.done = 0;
    }
}
