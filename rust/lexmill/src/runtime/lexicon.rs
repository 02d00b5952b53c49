//! Byte strings numbered from zero, in flat arrays that a model file stores as they are.

use std::hint::select_unpredictable;

use xxhash_rust::xxh3::xxh3_64;

use super::memory::prefetch;
use super::model_file::{ModelFile, ModelWriter};
use super::{Buffer, Result, ensure};

/// The entries whose loads are in flight together.
const BATCH: usize = 128;

#[derive(Clone)]
pub struct Lexicon {
    bytes: Buffer<u8>,
    offsets: Buffer<u64>,
    /// Open addressing with linear probing, at most half full. A slot holds the high half of the
    /// entry's XXH3 hash above its id + 1, or zero.
    slots: Buffer<u64>,
}

impl Default for Lexicon {
    fn default() -> Self {
        Self::with_capacity(4)
    }
}

impl Lexicon {
    pub fn with_capacity(entries: usize) -> Self {
        let slots = vec![0; (2 * entries + 2).next_power_of_two()];
        Self { bytes: Buffer::default(), offsets: vec![0].into(), slots: slots.into() }
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entry with this id. It is empty if there is none, so that a stored lexicon can be used
    /// without first reading all of it.
    #[inline(always)]
    pub fn get(&self, id: u32) -> &[u8] {
        let ends = self.offsets.get(id as usize..id as usize + 2);
        ends.and_then(|ends| self.bytes.get(ends[0] as usize..ends[1] as usize)).unwrap_or_default()
    }

    /// Whether the id has an entry. An empty one counts if it is findable, and is else a gap.
    pub fn has(&self, id: u32) -> bool {
        !self.get(id).is_empty() || self.find(b"") == Some(id)
    }

    /// The entry as text, for lexicons that hold text.
    pub fn text(&self, id: u32) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.get(id))
    }

    /// Each entry, if it is UTF-8. One check of them all is quicker than a check of each.
    pub fn texts(&self) -> impl Iterator<Item = Option<&str>> {
        let all = simdutf8::basic::from_utf8(&self.bytes).unwrap_or_default();
        let ranges = self.offsets.array_windows().map(|&[start, end]| start as usize..end as usize);
        ranges.map(move |own| {
            all.get(own.clone()).or_else(|| str::from_utf8(self.bytes.get(own)?).ok())
        })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len() as u32).map(|id| self.get(id))
    }

    #[inline(always)]
    fn tag(entry: &[u8]) -> u64 {
        xxh3_64(entry) >> 32
    }

    /// The id of `entry`, or else the slot where it belongs.
    #[inline(always)]
    fn probe(&self, entry: &[u8], tag: u64) -> std::result::Result<u32, usize> {
        let slots = &*self.slots;
        let mut index = tag as usize;
        for _ in 0..slots.len() {
            index &= slots.len() - 1;
            let id = (slots[index] as u32).wrapping_sub(1);
            if slots[index] == 0 {
                break;
            } else if slots[index] >> 32 == tag && id < self.len() as u32 && self.get(id) == entry {
                return Ok(id);
            }
            index += 1;
        }
        Err(index & (slots.len() - 1))
    }

    #[inline]
    pub fn find(&self, entry: &[u8]) -> Option<u32> {
        self.probe(entry, Self::tag(entry)).ok()
    }

    /// Finds many entries, overlapping their cache misses.
    pub fn find_all<'a>(
        &self,
        mut entries: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Vec<Option<u32>> {
        // A guess is an id + 1, or one of these.
        const ABSENT: u32 = 0;
        const UNSURE: u32 = u32::MAX;
        let (slots, offsets, bytes) = (&*self.slots, &*self.offsets, &*self.bytes);
        let home = |tag: u64| tag as usize & (slots.len() - 1);
        let prefetched = |entry| {
            let tag = Self::tag(entry);
            prefetch(&slots[home(tag)]);
            tag
        };
        let mut ahead = entries.clone().map(prefetched);
        let (mut found, mut tags) = (Vec::with_capacity(entries.size_hint().0), [0; BATCH]);
        loop {
            // Each load depends on the one before: the slot, the offset, then the bytes.
            let mut count = 0;
            for tag in ahead.by_ref().take(BATCH) {
                (tags[count], count) = (tag, count + 1);
            }
            let tags = &tags[..count];
            let mut guesses = [0; BATCH];
            for (guess, &tag) in guesses.iter_mut().zip(tags) {
                let [first, second] = [slots[home(tag)], slots[home(tag + 1)]];
                let is_absent = (first == 0) | (second == 0);
                let otherwise = select_unpredictable(is_absent, ABSENT, UNSURE);
                let second = select_unpredictable(second >> 32 == tag, second as u32, otherwise);
                *guess = select_unpredictable(first >> 32 == tag, first as u32, second);
                prefetch(&offsets[(*guess as usize).min(offsets.len() - 1)]);
            }
            let guesses = &guesses[..tags.len()];
            let mut places = [(0, 0); BATCH];
            for (place, &guess) in places.iter_mut().zip(guesses) {
                let end = (guess as usize).min(offsets.len() - 1);
                *place = (offsets[end.saturating_sub(1)] as usize, offsets[end] as usize);
                prefetch(bytes.as_ptr().wrapping_add(place.0));
                prefetch(bytes.as_ptr().wrapping_add(place.1));
            }
            let checks = guesses.iter().zip(places).zip(tags).zip(&mut entries);
            found.extend(checks.map(|(((&guess, (start, end)), &tag), entry)| match guess {
                ABSENT => None,
                _ if (guess as usize) < offsets.len() && bytes.get(start..end) == Some(entry) => {
                    Some(guess - 1)
                }
                _ => self.probe(entry, tag).ok(),
            }));
            if count < BATCH {
                return found;
            }
        }
    }

    /// The id of `entry`, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, entry: &[u8]) -> u32 {
        let tag = Self::tag(entry);
        self.probe(entry, tag).unwrap_or_else(|slot| {
            self.slots.to_mut()[slot] = tag << 32 | (self.len() as u64 + 1);
            self.push_unlisted(entry)
        })
    }

    /// As [`Self::intern`] for many entries, overlapping their cache misses.
    pub fn intern_all<'a>(
        &mut self,
        mut entries: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Vec<u32> {
        let mut ids = Vec::with_capacity(entries.size_hint().0);
        // A batch at a time, so that the slots of the new ones are still at hand.
        while let found = self.find_all(entries.clone().take(BATCH))
            && !found.is_empty()
        {
            let batch = found.into_iter().zip(entries.by_ref());
            ids.extend(batch.map(|(id, entry)| id.unwrap_or_else(|| self.intern(entry))));
        }
        ids
    }

    /// Gives `entry` the next id without making it findable: for gaps and repeated entries.
    pub fn push_unlisted(&mut self, entry: &[u8]) -> u32 {
        self.bytes.to_mut().extend_from_slice(entry);
        let end = self.bytes.len() as u64;
        self.offsets.to_mut().push(end);
        if 2 * self.len() >= self.slots.len() {
            self.grow();
        }
        self.len() as u32 - 1
    }

    /// Gives `entry` the next id. If it is a repeat, the first one stays the one that is found.
    pub fn push(&mut self, entry: &[u8]) -> u32 {
        let next = self.len() as u32;
        if self.intern(entry) == next { next } else { self.push_unlisted(entry) }
    }

    #[cold]
    fn grow(&mut self) {
        let mut slots = vec![0; 2 * self.slots.len()];
        let mask = slots.len() - 1;
        for &slot in self.slots.iter().filter(|&&slot| slot != 0) {
            let mut index = (slot >> 32) as usize & mask;
            while slots[index] != 0 {
                index = (index + 1) & mask;
            }
            slots[index] = slot;
        }
        self.slots = slots.into();
    }

    pub fn write<'a>(&'a self, name: &str, writer: &mut ModelWriter<'a>) {
        writer.vector(&format!("{name}.bytes"), &self.bytes);
        writer.vector(&format!("{name}.offsets"), &self.offsets);
        writer.vector(&format!("{name}.slots"), &self.slots);
    }

    pub fn read(name: &str, file: &ModelFile) -> Result<Self> {
        let lexicon = Self {
            bytes: file.array(&format!("{name}.bytes"))?,
            offsets: file.array(&format!("{name}.offsets"))?,
            slots: file.array(&format!("{name}.slots"))?,
        };
        ensure!(
            lexicon.offsets.last() == Some(&(lexicon.bytes.len() as u64))
                && lexicon.slots.len().is_power_of_two()
                && lexicon.slots.len() > 2 * lexicon.len(),
            "the file is damaged: the parts of {name:?} do not fit together"
        );
        Ok(lexicon)
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Lexicon {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let mut lexicon = Self::with_capacity(entries.size_hint().0);
        for entry in entries {
            lexicon.push(entry.as_ref());
        }
        lexicon
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_keep_their_ids_as_the_table_grows() {
        let mut lexicon = Lexicon::default();
        let words: Vec<String> = (0..5000).map(|n| "x".repeat(n % 40) + &n.to_string()).collect();
        for (id, word) in (0..).zip(&words).chain((0..).zip(&words)) {
            assert_eq!(lexicon.intern(word.as_bytes()), id);
            assert_eq!(lexicon.get(id), word.as_bytes());
        }
        let twice = words.iter().chain(&words).map(String::as_bytes);
        assert!(Lexicon::default().intern_all(twice).into_iter().eq((0..5000).chain(0..5000)));
        assert_eq!(lexicon.find(b"absent"), None);
        assert_eq!(lexicon.push(b"0"), 5000);
        assert_eq!(lexicon.find(b"0"), Some(0));
    }
}
