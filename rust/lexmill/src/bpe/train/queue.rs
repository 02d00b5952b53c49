//! Pairs in order of count. Only the most frequent are kept sorted: most of the others will have
//! lost count, or never be wanted, by the time that their turn comes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::words::Pair;

/// A count, the ids of the symbols, and the pair of symbols.
pub type Entry = (u64, Reverse<Pair>, Pair);

pub struct Queue {
    /// By level. Those above the last of these are in the heap.
    unsorted: Vec<Vec<Entry>>,
    heap: BinaryHeap<Entry>,
}

/// Rises with the count, by eight for each doubling.
fn level(count: u64) -> usize {
    ((count.max(1) as f32).to_bits() - 1f32.to_bits()) as usize >> 20
}

impl Queue {
    pub fn new() -> Self {
        Self { unsorted: vec![Vec::new(); level(u64::MAX) + 1], heap: BinaryHeap::new() }
    }

    pub fn push(&mut self, entry: Entry) {
        match self.unsorted.get_mut(level(entry.0)) {
            Some(level) => level.push(entry),
            None => self.heap.push(entry),
        }
    }

    /// Removes the best entry. `count_of` gives a pair's count now, which may be lower than it
    /// was, or `None` if the pair is to be forgotten.
    pub fn pop(&mut self, count_of: impl Fn(Pair) -> Option<u64>) -> Option<Entry> {
        let updated = |(_, ids, pair): Entry| Some((count_of(pair)?, ids, pair));
        loop {
            match self.heap.pop().map(|entry| (entry, updated(entry))) {
                Some((old, Some(new))) if old == new => return Some(new),
                Some((_, new)) => new.into_iter().for_each(|entry| self.push(entry)),
                None => {
                    // With nothing else in the loop, the lookups overlap.
                    let level: Vec<_> = self.unsorted.pop()?.into_iter().map(updated).collect();
                    level.into_iter().flatten().for_each(|entry| self.push(entry));
                }
            }
        }
    }
}
