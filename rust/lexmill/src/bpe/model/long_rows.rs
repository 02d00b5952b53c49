//! Merges rows of any length in near-linear time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::merge::Merger;
use super::pairs::{NO_ID, NO_RANK};

const WINDOW: usize = 256;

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

    /// Merges a long row in linear time, a window at a time.
    ///
    /// Tokens are the right result exactly when each two neighbours are what merging those two
    /// alone gives. So a window may start at a token of the one before, and if it begins with that
    /// same token, the two results join. If not, it starts again twice as far back.
    #[inline(never)]
    pub(super) fn merge_by_windows(self, symbols: &[u32], ids: &mut Vec<u32>) {
        let (mut tokens, mut window): (Vec<(u32, u32)>, Vec<_>) = Default::default();
        let (mut done, mut overlap) = (0, 1);
        while done < symbols.len() {
            let redone =
                tokens.iter().rev().take_while(|token| done - (token.1 as usize) < overlap).count()
                    + 1;
            let kept = tokens.len().saturating_sub(redone);
            let start = tokens.get(kept).map_or(0, |token| token.1 as usize);
            let end = symbols.len().min(start + WINDOW.max(2 * (done - start)));
            window.clear();
            let emit = |id, at: usize| window.push((id, (start + at) as u32));
            self.merge_with_heap(&symbols[start..end], || true, emit);
            if kept == 0 || window[0] == tokens[kept] {
                tokens.truncate(kept);
                tokens.append(&mut window);
                (done, overlap) = (end, 8);
            } else {
                overlap = 2 * (done - start);
            }
        }
        ids.extend(tokens.iter().map(|token| token.0));
    }
}
