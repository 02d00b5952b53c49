//! The ids of pieces seen before, shared by all threads without a lock.
//!
//! A slot is written once: a writer claims its first key word, fills the rest, then publishes that
//! word. A table that fills up is replaced by a larger one or, at the size limit, an empty one.

use std::hint::select_unpredictable;
use std::ops::{BitXor, Shr};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use arc_swap::{ArcSwap, Guard};
use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u32x8, u64x2};

use super::pairs::{ID_BITS, NO_ID};
use crate::runtime::memory::{Aligned, HUGE_PAGE, PAGE, prefetch, prefetch_to_write};

const FIRST_SLOTS: usize = 1 << 8;
/// Smaller tables grow fourfold when half full. Fresh memory is slow to touch, so larger ones only
/// double, once they have been offered a key for every slot.
const LARGE_BYTES: usize = 4 << 20;
/// Bounds the work that colliding keys can cause.
const MAX_PROBES: u32 = 8;
/// One insertion in this many is counted, so that threads seldom touch the counter.
const COUNT_EVERY: usize = 16;
/// No key starts with a zero byte.
const CLAIMED: u64 = 1 << 8;
const IDS_PER_WORD: usize = 3;
const COUNT_SHIFT: u32 = 60;

/// Up to `3 * N` ids, with their number in the top of the first word.
#[derive(Clone, Copy)]
pub struct Packed<const N: usize>(pub [u64; N]);

impl<const N: usize> Packed<N> {
    pub const MOST: usize = IDS_PER_WORD * N;

    pub fn new(ids: &[u32]) -> Option<Self> {
        let mut words = [0; N];
        words[0] = (ids.len() as u64) << COUNT_SHIFT;
        for (index, &id) in ids.iter().enumerate() {
            *words.get_mut(index / IDS_PER_WORD)? |=
                u64::from(id) << (index % IDS_PER_WORD * ID_BITS as usize);
        }
        Some(Self(words))
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        (self.0[0] >> COUNT_SHIFT) as usize
    }

    /// The six ids of two words, and two lanes of no meaning.
    #[inline(always)]
    pub fn unpack<S: Simd>(self, simd: S, first_word: usize) -> [u32; 8] {
        const BYTES: [u8; 32] = [
            0, 1, 2, 2, 2, 3, 4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 10, 11, 12, 12, 13, 14, 15, 15, 0, 0,
            0, 0, 0, 0, 0, 0,
        ];
        let words =
            u64x2::load_array(simd, [self.0[first_word], self.0[first_word + 1]]).to_bytes();
        let lanes: u32x8<S> = words
            .combine(words)
            .swizzle_dyn_within_blocks(u8x32::load_array(simd, BYTES))
            .bitcast();
        ((lanes >> u32x8::load_array(simd, [0, 4, 0, 0, 4, 0, 0, 0])) & NO_ID).to_array()
    }

    #[inline(always)]
    pub fn append_to<S: Simd>(self, simd: S, ids: &mut Vec<u32>) {
        let start = ids.len();
        for word in (0..N).step_by(2) {
            ids.truncate(start + IDS_PER_WORD * word);
            ids.extend_from_slice(&self.unpack(simd, word));
        }
        ids.truncate(start + self.len());
    }
}

/// The bytes of a piece, inverted, then zeros. UTF-8 has no 0xff, so that tells the length too.
pub type Key<const N: usize> = [u64; N];

/// The words of a text, to make a key of.
#[inline(always)]
pub fn words<const N: usize>(padded: &[u8]) -> [u64; N] {
    let words = padded[..8 * N].as_chunks().0;
    std::array::from_fn(|word| u64::from_le_bytes(words[word]))
}

/// The key of the first `len` bytes. A piece that fills the key's last byte is never cached.
#[inline(always)]
pub fn key<const N: usize>(words: [u64; N], len: u32) -> Key<N> {
    static MASKS: [[u8; 32]; 2] = [[0xff; 32], [0; 32]];
    let masks: [u64; N] = self::words(&MASKS.as_flattened()[32 - len.min(32) as usize..]);
    std::array::from_fn(|word| !words[word] & masks[word])
}

#[inline(always)]
pub fn is_ascii<const N: usize>(key: Key<N>) -> bool {
    // Inverted, a continuation byte starts with the bits 01.
    key.iter().fold(0, |any, word| any | !word & word << 1) & 0x8080_8080_8080_8080 == 0
}

/// A key and its ids.
type Slot<const N: usize> = [[AtomicU64; N]; 2];

#[inline(always)]
fn read<const N: usize>([stored, ids]: &Slot<N>, key: Key<N>) -> Option<Packed<N>> {
    let mut difference = stored[0].load(Acquire) ^ key[0];
    for word in 1..N {
        difference |= stored[word].load(Relaxed) ^ key[word];
    }
    (difference == 0).then(|| Packed(std::array::from_fn(|word| ids[word].load(Relaxed))))
}

/// The hash of four parts, for numbers or for vectors of them.
#[inline(always)]
pub fn mix<T>([a, b, c, d]: [T; 4], times: impl Fn(T, u32) -> T) -> T
where
    T: Copy + BitXor<Output = T> + Shr<u32, Output = T>,
{
    let fold = |product: T| product ^ product >> 15;
    let first = fold(times(fold(times(a, 0x9e37_79b1)) ^ b, 0x85eb_ca77));
    let second = fold(times(fold(times(c, 0xc2b2_ae3d)) ^ d, 0x27d4_eb2f));
    fold(times(first ^ second, 0x2c1b_3c6d))
}

#[inline(always)]
pub fn hash<const N: usize>(key: Key<N>) -> u32 {
    // Two words are mixed whatever the length, which keeps the chain of products short.
    let fold = |sum: u64, word: u64| sum.wrapping_mul(0x9e37_79b9_7f4a_7c15).swap_bytes() ^ word;
    let twos = key.as_chunks::<2>().0.iter();
    let key = twos.fold([0; 2], |sums, two| [fold(sums[0], two[0]), fold(sums[1], two[1])]);
    mix([key[0], key[0] >> 32, key[1], key[1] >> 32].map(|part| part as u32), u32::wrapping_mul)
}

pub struct Table<const N: usize> {
    words: Aligned<AtomicU64>,
    counts: Box<Counts>,
    growth: OnceLock<Growth<N>>,
}

/// The move to a larger table, in parts that any thread may take.
struct Growth<const N: usize> {
    larger: Arc<Table<N>>,
    taken: AtomicUsize,
    finished: AtomicUsize,
}

/// On cache lines of its own, away from what readers load.
#[derive(Default)]
#[repr(align(128))]
struct Counts {
    entries: AtomicUsize,
    hits: AtomicUsize,
}

/// A table's slots in twos, whose number is a power of two, and one less than that number.
#[derive(Clone, Copy)]
pub struct Slots<'a, const N: usize>(&'a [[Slot<N>; 2]], usize);

impl<'a, const N: usize> Slots<'a, N> {
    fn all(self) -> &'a [Slot<N>] {
        self.0.as_flattened()
    }

    #[inline(always)]
    fn at(self, hash: u32) -> &'a [Slot<N>; 2] {
        // Widened with zeros, it would let the compiler narrow the mask, and keep a check of bounds.
        &self.0[hash.cast_signed() as usize & self.1]
    }

    #[inline(always)]
    pub fn prefetch(self, hash: u32) {
        prefetch(self.0.as_ptr().wrapping_add(hash as usize & self.1));
    }

    #[inline(always)]
    pub fn prefetch_to_write(self, hash: u32) {
        prefetch_to_write(self.at(hash));
    }

    /// Starts loading all that [`Self::get`] is likely to read.
    #[inline(always)]
    pub fn prefetch_both(self, hash: u32) {
        self.at(hash).iter().for_each(|slot| prefetch(slot));
    }

    /// Starts loading the next two slots that [`Self::get`] reads, unless the first two have room.
    #[inline(always)]
    pub fn prefetch_further(self, hash: u32) {
        self.prefetch(hash ^ u32::from(self.at(hash)[1][0][0].load(Relaxed) != 0));
    }

    #[inline(always)]
    fn probes(self, hash: u32) -> impl Iterator<Item = &'a Slot<N>> {
        (0..MAX_PROBES).map(move |step| &self.at(hash ^ (step / 2))[step as usize % 2])
    }

    /// Looks only in the key's first two slots. With short keys, they are one cache line.
    #[inline(always)]
    pub fn get_near(self, hash: u32, key: Key<N>) -> Option<Packed<N>> {
        let [first, second] = self.at(hash);
        read(select_unpredictable(first[0][0].load(Relaxed) == key[0], first, second), key)
    }

    #[inline(always)]
    pub fn get(self, hash: u32, key: Key<N>) -> Option<Packed<N>> {
        for slot in self.probes(hash) {
            let found = read(slot, key);
            if found.is_some() || slot[0][0].load(Relaxed) == 0 {
                return found;
            }
        }
        None
    }

    /// Writes a new key to the first free slot, if `claim` wins one. Returns whether it was new.
    #[inline(always)]
    fn put(
        self,
        hash: u32,
        key: Key<N>,
        ids: Packed<N>,
        claim: impl Fn(&AtomicU64) -> bool,
    ) -> bool {
        for slot @ [stored_key, stored_ids] in self.probes(hash) {
            if stored_key[0].load(Relaxed) == 0 && claim(&stored_key[0]) {
                stored_ids.iter().zip(ids.0).for_each(|(stored, word)| stored.store(word, Relaxed));
                stored_key
                    .iter()
                    .zip(key)
                    .rev()
                    .for_each(|(stored, word)| stored.store(word, Release));
                break;
            } else if read(slot, key).is_some() {
                return false;
            }
        }
        true
    }
}

impl<const N: usize> Table<N> {
    /// No page is touched yet.
    fn reserved(slots: usize) -> Self {
        let words = Aligned::zeroed(slots * 2 * N);
        Self { words, counts: Box::default(), growth: OnceLock::new() }
    }

    fn new(slots: usize) -> Self {
        let table = Self::reserved(slots);
        touch(table.slots().all());
        table
    }

    #[inline(always)]
    pub fn slots(&self) -> Slots<'_, N> {
        let slots = self.words.as_chunks().0.as_chunks().0.as_chunks().0;
        // In this form, the compiler sees that a masked hash is within bounds.
        let mask = slots.len().checked_sub(1).expect("a table has slots");
        Slots(&slots[..mask + 1], mask)
    }

    pub fn note_hits(&self, hits: usize) {
        if hits > 0 {
            self.counts.hits.fetch_add(hits, Relaxed);
        }
    }

    /// Whether the entries are used often enough to repay adding more. Clauses of Chinese are not.
    pub fn is_paying(&self) -> bool {
        const ON_TRIAL: usize = 4096;
        4 * self.counts.hits.load(Relaxed) + ON_TRIAL >= self.counts.entries.load(Relaxed)
    }

    fn is_large(&self) -> bool {
        size_of_val(&*self.words) >= LARGE_BYTES
    }

    fn start_growing(&self) {
        let slots = self.slots().all().len();
        let larger = Self::reserved(slots * if self.is_large() { 2 } else { 4 });
        larger.counts.entries.store(self.counts.entries.load(Relaxed).min(slots), Relaxed);
        larger.note_hits(self.counts.hits.load(Relaxed));
        let (taken, finished) = Default::default();
        self.growth.get_or_init(|| Growth { larger: larger.into(), taken, finished });
    }

    /// Moves the parts that nobody has taken. Returns the larger table to whoever ends the last.
    #[cold]
    fn help_to_grow(&self, growth: &Growth<N>) -> Option<Arc<Self>> {
        let (old, new) = (self.slots().all(), growth.larger.slots());
        // Whole pages, so that two threads seldom wait for the same one.
        let part_len = old.len().min(HUGE_PAGE / size_of::<Slot<N>>());
        let (parts, mut is_last) = (old.len() / part_len, false);
        while let start = growth.taken.fetch_add(1, Relaxed) * part_len
            && start < old.len()
        {
            // A key keeps the low bits of its place, so no two parts meet in the larger table.
            new.all().chunks(old.len()).for_each(|copy| touch(&copy[start..][..part_len]));
            // Earlier keys are the more frequent, and going in order keeps them first.
            for slot in &old[start..][..part_len] {
                let key = slot[0].each_ref().map(|word| word.load(Relaxed));
                if let Some(ids) = read(slot, key).filter(|_| !matches!(key[0], 0 | CLAIMED)) {
                    new.put(hash(key), key, ids, |_| true);
                }
            }
            is_last = growth.finished.fetch_add(1, AcqRel) + 1 == parts;
        }
        is_last.then(|| Arc::clone(&growth.larger))
    }
}

/// A page that is read before it is written faults twice, and interrupts the other threads.
fn touch<const N: usize>(empty: &[Slot<N>]) {
    empty.chunks(PAGE / size_of::<Slot<N>>()).for_each(|page| page[0][0][0].store(0, Relaxed));
}

pub struct Cache<const N: usize> {
    current: ArcSwap<Table<N>>,
    max_slots: usize,
}

impl<const N: usize> Cache<N> {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            current: ArcSwap::from_pointee(Table::new(FIRST_SLOTS)),
            max_slots: max_bytes / size_of::<Slot<N>>(),
        }
    }

    #[inline(always)]
    pub fn table(&self) -> Guard<Arc<Table<N>>> {
        self.current.load()
    }

    /// Starts afresh with a table that takes this many entries before it has to grow.
    pub fn reset(&self, entries: usize) {
        let slots = (2 * entries).next_power_of_two().clamp(FIRST_SLOTS, self.max_slots);
        self.current.store(Arc::new(Table::new(slots)));
    }

    /// Adds to `table`, which came from this cache, and replaces it if that fills it.
    #[inline]
    pub fn insert(&self, table: &Table<N>, hash: u32, key: Key<N>, ids: Packed<N>) {
        let slots = table.slots().all().len();
        let is_new = table.slots().put(hash, key, ids, |word| {
            word.compare_exchange(0, CLAIMED, Relaxed, Relaxed).is_ok()
        });
        let can_grow = slots < self.max_slots;
        let limit = match (can_grow, table.is_large()) {
            (true, false) => slots / 2,
            (true, true) => slots,
            (false, _) => slots / 4 * 3,
        };
        if is_new
            && ((hash >> 24) as usize).is_multiple_of(COUNT_EVERY)
            && table.counts.entries.fetch_add(COUNT_EVERY, Relaxed) == limit
        {
            match can_grow {
                true => table.start_growing(),
                false => self.current.store(Arc::new(Table::new(slots / 4))),
            }
        }
        if let Some(larger) = table.growth.get().and_then(|growth| table.help_to_grow(growth)) {
            self.current.store(larger);
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::Fallback;

    use super::*;

    #[test]
    fn a_table_that_threads_move_together_keeps_its_entries() {
        let cache = Cache::<2>::new(usize::MAX);
        const SLOTS: usize = 4 * HUGE_PAGE / size_of::<Slot<2>>();
        cache.reset(SLOTS / 2);
        let key_of = |n: u32| [u64::from(n) << 8 | 1, 0];
        let add = |n: u32| {
            cache.insert(&cache.table(), hash(key_of(n)), key_of(n), Packed::new(&[n]).unwrap());
        };
        let early = 0..SLOTS as u32 / 2;
        early.clone().for_each(add);
        let find = |n: u32| Some(cache.table().slots().get(hash(key_of(n)), key_of(n))?.0);
        let before: Vec<_> = early.clone().map(find).collect();
        std::thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || (early.end + thread..3 * early.end).step_by(4).for_each(add));
            }
        });
        assert_eq!(cache.table().slots().all().len(), 2 * SLOTS);
        assert!(before.iter().flatten().count() > early.len() / 10 * 9);
        assert!(early.map(find).eq(before));
    }

    #[test]
    fn threads_only_ever_read_whole_entries_and_the_size_is_bounded() {
        let cache = Cache::<2>::new(1 << 19);
        let hits = AtomicUsize::new(0);
        let churn = || {
            for n in (0..200_000u64).map(|n| n / 2 % 50_000) {
                let (key, table) = ([n << 8 | 1, n], cache.table());
                let expected: Vec<u32> = (0..n % 7).map(|index| (n * 19 + index) as u32).collect();
                assert!(table.slots().all().len() <= 1 << 14);
                let Some(found) = table.slots().get(hash(key), key) else {
                    cache.insert(&table, hash(key), key, Packed::new(&expected).unwrap());
                    continue;
                };
                let mut ids = Vec::new();
                found.append_to(Fallback::new(), &mut ids);
                assert_eq!(ids, expected);
                hits.fetch_add(1, Relaxed);
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(churn))));
        assert!(hits.into_inner() > 1000);
    }
}
