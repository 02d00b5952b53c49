//! Words, or items, and how often each occurs.

use std::cmp::Reverse;

use crate::runtime::{Lexicon, Result, ensure};

#[derive(Clone, Default)]
pub struct Vocabulary {
    pub keys: Lexicon,
    pub counts: Vec<u64>,
    /// Whether the keys are integers, as [`item_key`] writes them, rather than text.
    pub has_items: bool,
}

/// Big-endian, so that keys sort as non-negative numbers do.
pub fn item_key(item: i64) -> [u8; 8] {
    item.to_be_bytes()
}

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.counts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn add(&mut self, key: &[u8], count: u64) -> u32 {
        let id = self.keys.intern(key);
        self.counts.resize(self.keys.len(), 0);
        self.counts[id as usize] += count;
        id
    }

    /// Returns the id here of each of the other's words.
    pub fn merge(&mut self, other: &Self) -> Vec<u32> {
        self.has_items |= other.has_items;
        let ids = self.keys.intern_all(other.keys.iter());
        self.counts.resize(self.keys.len(), 0);
        ids.iter().zip(&other.counts).for_each(|(&id, count)| self.counts[id as usize] += count);
        ids
    }

    /// The words to train: all of `known`, in its order, then the others that occur `min_count`
    /// times, most frequent first, up to `max_size` in all. The counts are this vocabulary's.
    pub fn select(
        &self,
        min_count: u64,
        max_size: Option<usize>,
        known: Option<&Self>,
    ) -> Result<Self> {
        ensure!(!self.is_empty(), "the corpus is empty: it holds no words");
        let mut chosen = Self { has_items: self.has_items, ..Self::default() };
        if let Some(known) = known {
            ensure!(
                known.has_items == self.has_items,
                "the model and the corpus must both have words, or both have integers"
            );
            for key in known.keys.iter() {
                chosen.add(key, self.keys.find(key).map_or(0, |id| self.counts[id as usize]));
            }
        }
        self.check_segmented(|word, count| count < min_count && chosen.keys.find(word).is_none())?;
        let count = |id: u32| self.counts[id as usize];
        let is_new =
            |&id: &u32| count(id) >= min_count && chosen.keys.find(self.keys.get(id)).is_none();
        let mut new: Vec<u32> = (0..self.len() as u32).filter(is_new).collect();
        new.sort_unstable_by_key(|&id| (Reverse(count(id)), self.keys.get(id)));
        for id in new.into_iter().take(max_size.unwrap_or(usize::MAX).saturating_sub(chosen.len()))
        {
            chosen.add(self.keys.get(id), count(id));
        }
        ensure!(
            chosen.total() > 0 || max_size.is_none_or(|most| chosen.len() < most),
            "the model has none of these words, and no room for them; raise max_vocab_size"
        );
        let highest = self.counts.iter().max().unwrap_or(&0);
        ensure!(
            chosen.total() > 0,
            "no word occurs min_count={min_count} times (the most frequent occurs {highest}); lower min_count"
        );
        Ok(chosen)
    }

    /// Where a script has no spaces, each clause passes for a word, and is too rare to be kept.
    fn check_segmented(&self, is_dropped: impl Fn(&[u8], u64) -> bool) -> Result<()> {
        let words = || self.keys.iter().zip(&self.counts);
        let bytes = |(word, count): (&[u8], &u64)| word.len() as u64 * count;
        let lost = words().filter(|&(word, &count)| is_clause(word) && is_dropped(word, count));
        let (lost, all) = (lost.map(bytes).sum::<u64>(), words().map(bytes).sum::<u64>());
        ensure!(
            3 * lost <= 2 * all,
            "min_count would drop {}% of the text, as Chinese, Japanese or Thai clauses with no spaces; divide them into words first",
            100 * lost / all
        );
        Ok(())
    }
}

/// Whether a word has more characters of scripts with no spaces than real words do.
fn is_clause(word: &[u8]) -> bool {
    const LEAST_LETTERS: usize = 24;
    let letters = |char| match char {
        // Thai to Myanmar, and Khmer.
        '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => 1,
        // Kana and Han stand for a syllable each.
        '\u{3000}'..='\u{9fff}' => 3,
        _ => 0,
    };
    word.len() >= LEAST_LETTERS
        && String::from_utf8_lossy(word).chars().map(letters).sum::<usize>() >= LEAST_LETTERS
}
