//! How often each word occurs. A word's slot is fetched from memory while later words are read.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use foldhash::fast::{FixedState, RandomState};

use super::memory::prefetch;
use super::word_map::ShortKey;
use super::{Job, Lexicon, Ragged, Result};

/// The words that are waiting for memory at any time.
const WAITING: usize = 64;

/// A slot with no count is free.
type Slot = (ShortKey, u64);

pub struct WordCounts {
    /// For short words: open addressing with linear probing, at most three quarters full.
    slots: Vec<Slot>,
    used: usize,
    hasher: RandomState,
    long_words: Lexicon,
    long_counts: Vec<u64>,
}

impl Default for WordCounts {
    fn default() -> Self {
        Self::with_slots(256)
    }
}

impl WordCounts {
    fn with_slots(slots: usize) -> Self {
        let (hasher, long_words, long_counts) = Default::default();
        Self { slots: vec![Slot::default(); slots], used: 0, hasher, long_words, long_counts }
    }

    pub fn len(&self) -> usize {
        self.used + self.long_counts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn counter(&mut self) -> Counter<'_> {
        let (long_words, long_counts) = Default::default();
        Counter { counts: self, short: [Default::default(); _], next: 0, long_words, long_counts }
    }

    /// The slot that has the key, or else the one where it belongs.
    #[inline(always)]
    fn place(&self, key: ShortKey, hash: u64) -> usize {
        let mut place = hash as usize;
        loop {
            place &= self.slots.len() - 1;
            if self.slots[place].0 == key || self.slots[place].1 == 0 {
                return place;
            }
            place += 1;
        }
    }

    #[inline(always)]
    fn add_short(&mut self, (key, count): Slot, hash: u64) {
        let place = self.place(key, hash);
        if self.slots[place].1 != 0 {
            self.slots[place].1 += count;
        } else if count != 0 {
            (self.slots[place], self.used) = ((key, count), self.used + 1);
            if 4 * self.used > 3 * self.slots.len() {
                self.grow();
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Slot::default(); 2 * self.slots.len()];
        let old = std::mem::replace(&mut self.slots, larger);
        // Frequent words go first, so that they are found at the first try.
        for counts in [16..=u64::MAX, 1..=15] {
            for &slot in old.iter().filter(|slot| counts.contains(&slot.1)) {
                let place = self.place(slot.0, self.hasher.hash_one(slot.0));
                self.slots[place] = slot;
            }
        }
    }

    fn get(&self, word: &[u8]) -> u64 {
        match ShortKey::new(word, 0..word.len()) {
            Some(key) => self.slots[self.place(key, self.hasher.hash_one(key))].1,
            None => self.long_words.find(word).map_or(0, |id| self.long_counts[id as usize]),
        }
    }

    fn for_each_of_share(
        &self,
        (share, shares): (usize, usize),
        mut visit: impl FnMut(&[u8], u64),
    ) {
        const RUN: usize = 64;
        let own = |len: usize| {
            (RUN * share..len).step_by(RUN * shares).flat_map(move |at| at..len.min(at + RUN))
        };
        for (key, count) in own(self.slots.len()).map(|at| self.slots[at]).filter(|slot| slot.1 > 0)
        {
            key.with_word(|word| visit(word, count));
        }
        own(self.long_counts.len())
            .for_each(|id| visit(self.long_words.get(id as u32), self.long_counts[id]));
    }

    /// The short words and the long ones, each by its place here, in a row for each part.
    fn deal(&self, parts: usize) -> [Ragged<u32>; 2] {
        let mut short = Vec::with_capacity(self.used);
        let used = (0..).zip(&self.slots).filter(|(_, slot)| slot.1 > 0);
        short.extend(used.map(|(place, slot)| (part_of(slot.0, parts), place)));
        let long = self.long_words.iter().map(|word| part_of(word, parts)).zip(0..).collect();
        [short, long].map(|own: Vec<(u32, u32)>| {
            Ragged::grouped(parts, own.iter().map(|&(part, place)| (part as usize, place)))
        })
    }
}

#[inline(always)]
fn part_of(word: impl Hash, parts: usize) -> u32 {
    (((FixedState::default().hash_one(word) >> 32) * parts as u64) >> 32) as u32
}

/// The sum of many threads' counts. Words are dealt to parts, so that all threads can add them up.
#[derive(Default)]
pub struct TotalCounts {
    parts: Vec<WordCounts>,
}

impl TotalCounts {
    pub fn new(mut shards: Vec<WordCounts>, job: &Job) -> Result<Self> {
        /// A part stays within the CPU's cache.
        const PART_WORDS: usize = 12_000;
        shards.retain(|shard| !shard.is_empty());
        let parts =
            (shards.iter().map(|shard| shard.used).sum::<usize>() / PART_WORDS + 1).min(4096);
        if shards.len() <= 1 {
            return Ok(Self { parts: shards });
        }
        let dealt = job.map(&shards, |shard| Ok(shard.deal(parts)))?;
        let add_up = |part: usize| {
            let least = dealt.iter().map(|[short, _]| short[part].len()).max().unwrap_or(0);
            let mut total = WordCounts::with_slots((least * 4 / 3 + 4).next_power_of_two());
            let mut counter = total.counter();
            for (shard, [short, long]) in shards.iter().zip(&dealt) {
                let slots: Vec<_> =
                    short[part].iter().map(|&at| shard.slots[at as usize]).collect();
                slots.into_iter().for_each(|slot| counter.add_short(slot));
                for &id in &long[part] {
                    counter.add_long(shard.long_words.get(id), shard.long_counts[id as usize]);
                }
            }
            drop(counter);
            Ok(total)
        };
        let parts = job.map(0..parts, add_up)?;
        // Large tables are slow to free.
        job.for_each(shards, || (), |(), _| Ok(()))?;
        Ok(Self { parts })
    }

    pub fn len(&self) -> usize {
        self.parts.iter().map(WordCounts::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn get(&self, word: &[u8]) -> u64 {
        let parts = self.parts.len();
        let part = ShortKey::new(word, 0..word.len())
            .map_or_else(|| part_of(word, parts), |key| part_of(key, parts));
        self.parts.get(part as usize).map_or(0, |part| part.get(word))
    }

    /// Visits the words in no particular order.
    pub fn for_each(&self, visit: impl FnMut(&[u8], u64)) {
        self.for_each_of_share((0, 1), visit);
    }

    /// (i, n) visits the i-th of n shares of the words, which are alike in size and kind.
    pub fn for_each_of_share(&self, share: (usize, usize), mut visit: impl FnMut(&[u8], u64)) {
        self.parts.iter().for_each(|part| part.for_each_of_share(share, &mut visit));
    }
}

/// Adds to the counts, which are complete once it is dropped.
pub struct Counter<'a> {
    counts: &'a mut WordCounts,
    /// A ring, with each word's hash.
    short: [(Slot, u64); WAITING],
    next: usize,
    long_words: Ragged<u8>,
    long_counts: Vec<u64>,
}

impl Counter<'_> {
    /// Counts the word `text[range]`. Passing the text around it allows one wide load.
    #[inline(always)]
    pub fn add(&mut self, text: &[u8], range: Range<usize>, count: u64) {
        match ShortKey::new(text, range.clone()) {
            Some(key) => self.add_short((key, count)),
            None => self.add_long(&text[range], count),
        }
    }

    #[inline(always)]
    fn add_short(&mut self, slot: Slot) {
        let (hash, slots) = (self.counts.hasher.hash_one(slot.0), &self.counts.slots);
        let home = slots.as_ptr().wrapping_add(hash as usize & (slots.len() - 1));
        prefetch(home);
        prefetch(home.wrapping_add(1));
        let (oldest, hash) = std::mem::replace(&mut self.short[self.next % WAITING], (slot, hash));
        self.next += 1;
        self.counts.add_short(oldest, hash);
    }

    #[inline(never)]
    fn add_long(&mut self, word: &[u8], count: u64) {
        self.long_words.values.extend_from_slice(word);
        self.long_words.end_row();
        self.long_counts.push(count);
        if self.long_counts.len() == WAITING {
            self.settle_long();
        }
    }

    fn settle_long(&mut self) {
        let WordCounts { long_words: words, long_counts: counts, .. } = self.counts;
        let ids = words.intern_all(self.long_words.rows());
        counts.resize(words.len(), 0);
        ids.into_iter().zip(&self.long_counts).for_each(|(id, count)| counts[id as usize] += count);
        self.long_words.clear();
        self.long_counts.clear();
    }
}

impl Drop for Counter<'_> {
    fn drop(&mut self) {
        self.short.iter().for_each(|&(slot, hash)| self.counts.add_short(slot, hash));
        self.settle_long();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn shards_add_up_to_what_a_plain_map_counts() {
        let (mut rng, mut expected) = (SmallRng::seed_from_u64(3), HashMap::new());
        let mut shards: [WordCounts; 3] = Default::default();
        for _ in 0..300 {
            let mut counter = shards[rng.random_range(0..3)].counter();
            for _ in 0..rng.random_range(0..300) {
                let word: Vec<u8> =
                    (0..rng.random_range(0..20)).map(|_| rng.random_range(0..2)).collect();
                counter.add(&word, 0..word.len(), 2);
                *expected.entry(word).or_insert(0) += 2;
            }
        }
        let counts = TotalCounts::new(shards.into(), &Job::new(Some(2))).unwrap();
        assert!(counts.parts.len() > 1);
        let mut found = HashMap::new();
        for share in 0..3 {
            counts.for_each_of_share((share, 3), |word, count| {
                assert_eq!((found.insert(word.to_vec(), count), counts.get(word)), (None, count));
            });
        }
        assert_eq!((counts.len(), counts.get(b"absent")), (expected.len(), 0));
        assert_eq!(found, expected);
    }
}
