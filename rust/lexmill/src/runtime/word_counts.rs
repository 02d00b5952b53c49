//! How often each word occurs. A word's slot is fetched from memory while later words are read.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::fast::RandomState;

use super::memory::prefetch;
use super::word_map::ShortKey;
use super::{Job, Lexicon, Ragged, Result};

/// The words that are waiting for memory at any time.
const WAITING: usize = 64;

/// A slot with no count is free.
type Slot = (ShortKey, AtomicU64);
/// In place of a count that was added to another shard's.
const MOVED: u64 = u64::MAX;

fn free_slots(count: usize) -> Vec<Slot> {
    std::iter::repeat_with(Slot::default).take(count).collect()
}

pub struct WordCounts {
    /// For short words: open addressing with linear probing, at most three quarters full.
    slots: Vec<Slot>,
    used: usize,
    hasher: RandomState,
    long_words: Lexicon,
    long_counts: Vec<AtomicU64>,
}

impl Default for WordCounts {
    fn default() -> Self {
        let (hasher, long_words, long_counts) = Default::default();
        Self { slots: free_slots(256), used: 0, hasher, long_words, long_counts }
    }
}

impl WordCounts {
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
            if self.slots[place].0 == key || self.slots[place].1.load(Relaxed) == 0 {
                return place;
            }
            place += 1;
        }
    }

    #[inline(always)]
    fn add_short(&mut self, Waiting { key, count, hash }: Waiting) {
        let place = self.place(key, hash);
        if let stored @ 1.. = self.slots[place].1.get_mut() {
            *stored += count;
        } else if count != 0 {
            (self.slots[place], self.used) = ((key, count.into()), self.used + 1);
            if 4 * self.used > 3 * self.slots.len() {
                self.grow();
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        let larger = free_slots(2 * self.slots.len());
        let old = std::mem::replace(&mut self.slots, larger);
        // Frequent words go first, so that they are found at the first try.
        for counts in [16..=u64::MAX, 1..=15] {
            let entries = old.iter().map(|(key, count)| (*key, count.load(Relaxed)));
            for (key, count) in entries.filter(|entry| counts.contains(&entry.1)) {
                let place = self.place(key, self.hasher.hash_one(key));
                self.slots[place] = (key, count.into());
            }
        }
    }

    /// The count of a word that is here.
    #[inline(always)]
    fn find_short(&self, key: ShortKey) -> Option<&AtomicU64> {
        let (_, count) = &self.slots[self.place(key, self.hasher.hash_one(key))];
        (count.load(Relaxed) != 0).then_some(count)
    }

    fn find(&self, word: &[u8]) -> Option<&AtomicU64> {
        match ShortKey::new(word, 0..word.len()) {
            Some(key) => self.find_short(key),
            None => self.long_words.find(word).map(|id| &self.long_counts[id as usize]),
        }
    }

    #[inline(always)]
    fn prefetch(&self, hash: u64) {
        let home = self.slots.as_ptr().wrapping_add(hash as usize & (self.slots.len() - 1));
        prefetch(home);
        prefetch(home.wrapping_add(1));
    }

    /// Short words have the places of their slots, and long words those that follow.
    fn places(&self) -> usize {
        self.slots.len() + self.long_counts.len()
    }

    /// The slots among these places, and the ids of the long words.
    fn at(&self, Range { start, end }: Range<usize>) -> (&[Slot], Range<u32>) {
        let (slots, end) = (self.slots.len(), end.min(self.places()));
        let id = |place: usize| place.saturating_sub(slots) as u32;
        (&self.slots[start.min(slots)..end.min(slots)], id(start)..id(end))
    }

    /// Moves the count of each word in these places to the first of `earlier` that has the word.
    /// Returns how many moved.
    fn hand_over(&self, places: Range<usize>, earlier: &[Self]) -> usize {
        let (slots, ids) = self.at(places);
        let mut short: Vec<_> = slots.iter().filter(|slot| slot.1.load(Relaxed) != 0).collect();
        let mut long: Vec<_> = ids.collect();
        let words = short.len() + long.len();
        let stays = |own: &AtomicU64, other: Option<&AtomicU64>| {
            other.map(|other| other.fetch_add(own.swap(MOVED, Relaxed), Relaxed)).is_none()
        };
        for other in earlier {
            short.iter().for_each(|slot| other.prefetch(other.hasher.hash_one(slot.0)));
            short.retain(|(key, count)| stays(count, other.find_short(*key)));
            let found = other.long_words.find_all(long.iter().map(|&id| self.long_words.get(id)));
            let mut found = found.into_iter().map(|id| Some(&other.long_counts[id? as usize]));
            long.retain(|&id| stays(&self.long_counts[id as usize], found.next().flatten()));
        }
        words - short.len() - long.len()
    }
}

/// The sum of many threads' counts. A word's total is in the first shard that has the word.
#[derive(Default)]
pub struct TotalCounts {
    shards: Vec<WordCounts>,
    len: usize,
}

impl TotalCounts {
    pub fn new(mut shards: Vec<WordCounts>, job: &Job) -> Result<Self> {
        const TASK: usize = 32 * PLACES;
        /// Their lookups overlap, and stay within the CPU's cache.
        const PLACES: usize = 512;
        shards.retain(|shard| !shard.is_empty());
        let tasks = (1..shards.len()).flat_map(|shard| {
            (0..shards[shard].places()).step_by(TASK).map(move |start| (shard, start))
        });
        let hand_over = |moved: &mut usize, (shard, start): (usize, usize)| {
            for at in (start..start + TASK).step_by(PLACES) {
                *moved += shards[shard].hand_over(at..at + PLACES, &shards[..shard]);
            }
            Ok(())
        };
        let moved: usize = job.for_each(tasks.collect::<Vec<_>>(), || 0, hand_over)?.iter().sum();
        Ok(Self { len: shards.iter().map(WordCounts::len).sum::<usize>() - moved, shards })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn get(&self, word: &[u8]) -> u64 {
        self.shards.iter().find_map(|shard| shard.find(word)).map_or(0, |count| count.load(Relaxed))
    }

    /// Visits the words in no particular order.
    pub fn for_each(&self, visit: impl FnMut(&[u8], u64)) {
        self.for_each_of_share((0, 1), visit);
    }

    /// (i, n) visits the i-th of n shares of the words, which are alike in size and kind.
    pub fn for_each_of_share(
        &self,
        (share, shares): (usize, usize),
        mut visit: impl FnMut(&[u8], u64),
    ) {
        const RUN: usize = 64;
        let total =
            |count: &AtomicU64| Some(count.load(Relaxed)).filter(|&own| own != 0 && own != MOVED);
        for shard in &self.shards {
            for start in (RUN * share..shard.places()).step_by(RUN * shares) {
                let (slots, ids) = shard.at(start..start + RUN);
                for (key, count) in slots.iter().filter_map(|slot| Some((slot.0, total(&slot.1)?)))
                {
                    key.with_word(|word| visit(word, count));
                }
                for (id, count) in
                    ids.filter_map(|id| Some((id, total(&shard.long_counts[id as usize])?)))
                {
                    visit(shard.long_words.get(id), count);
                }
            }
        }
    }

    /// Large tables are slow to free.
    pub fn free(self, job: &Job) -> Result<()> {
        job.for_each(self.shards, || (), |(), _| Ok(())).map(drop)
    }
}

#[derive(Clone, Copy, Default)]
struct Waiting {
    key: ShortKey,
    count: u64,
    hash: u64,
}

/// Adds to the counts, which are complete once it is dropped.
pub struct Counter<'a> {
    counts: &'a mut WordCounts,
    /// A ring.
    short: [Waiting; WAITING],
    next: usize,
    long_words: Ragged<u8>,
    long_counts: Vec<u64>,
}

impl Counter<'_> {
    /// Counts the word `text[range]`. Passing the text around it allows one wide load.
    #[inline(always)]
    pub fn add(&mut self, text: &[u8], range: Range<usize>, count: u64) {
        match ShortKey::new(text, range.clone()) {
            Some(key) => self.add_short(key, count),
            None => self.add_long(&text[range], count),
        }
    }

    #[inline(always)]
    fn add_short(&mut self, key: ShortKey, count: u64) {
        let word = Waiting { key, count, hash: self.counts.hasher.hash_one(key) };
        self.counts.prefetch(word.hash);
        let oldest = std::mem::replace(&mut self.short[self.next % WAITING], word);
        self.next += 1;
        self.counts.add_short(oldest);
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
        counts.resize_with(words.len(), AtomicU64::default);
        ids.into_iter()
            .zip(&self.long_counts)
            .for_each(|(id, count)| *counts[id as usize].get_mut() += count);
        self.long_words.clear();
        self.long_counts.clear();
    }
}

impl Drop for Counter<'_> {
    fn drop(&mut self) {
        self.short.iter().for_each(|&word| self.counts.add_short(word));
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
        assert!(counts.shards.iter().map(WordCounts::len).sum::<usize>() > counts.len());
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
