//! The rank of a pair of ids, found with two loads and no branch.
//!
//! The hash is perfect: pairs are dealt to small buckets, and each bucket has a pilot that sends
//! its pairs to slots of their own (Pibiri and Trani, 2021). A bucket also has a Bloom filter, so
//! most pairs that do not merge leave the slots out of the CPU's caches.
//!
//! Only the order of ranks matters. Where merged ids rise with the merges, as in most models, a
//! rank is the merged id above a few bits that order that id's merges, which saves a third load.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use fearless_simd_macros::simd;

use crate::runtime::memory::prefetch;
use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::{Buffer, Ragged, Result, ensure};

/// Ids have 20 bits, and the last value is kept for "no token".
pub const ID_BITS: u32 = 20;
pub const NO_ID: u32 = (1 << ID_BITS) - 1;
const RANK_BITS: u32 = 24;
/// The rank of a pair that does not merge: above every real one.
pub const NO_RANK: u32 = (1 << RANK_BITS) - 1;
const EMPTY: u64 = u64::MAX;

/// Pairs are looked up this many at a time.
pub const LANES: usize = 16;
pub type Lanes = [u32; LANES];

#[derive(Clone)]
pub struct Pairs {
    /// A pilot above a filter, in 16 bits each.
    buckets: Buffer<u32>,
    /// The left id, the right id and the rank, from the top bit down.
    slots: Buffer<u64>,
    /// The number of bits below the merged id, if ranks hold it. Else they are places in the merges.
    id_shift: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct PairRanks<'a> {
    buckets: &'a [u32],
    slots: &'a [u64],
    id_shift: Option<u32>,
    merges: &'a [[u32; 3]],
}

#[inline(always)]
fn key(left: u32, right: u32) -> u64 {
    (u64::from(left) << ID_BITS | u64::from(right)) << RANK_BITS
}

fn ids_of(entry: u64) -> [u32; 2] {
    [ID_BITS, 0].map(|shift| (entry >> (RANK_BITS + shift)) as u32 & NO_ID)
}

/// In halves of 32 bits, which vectors multiply well.
#[derive(Clone, Copy)]
struct Hash(u32, u32);

/// Scales a hash to below `len`.
#[inline(always)]
fn reduce(hash: u32, len: usize) -> usize {
    ((u64::from(hash) * u64::from(len as u32)) >> 32) as usize
}

impl Hash {
    #[inline(always)]
    fn of(left: u32, right: u32) -> Self {
        let mix = |a: u32, b: u32| {
            let sum = left.wrapping_mul(a).wrapping_add(right.wrapping_mul(b));
            sum ^ sum >> 15
        };
        Self(mix(0x9e37_79b1, 0x85eb_ca77).wrapping_mul(0x2c1b_3c6d), mix(0xc2b2_ae3d, 0x27d4_eb2f))
    }

    #[inline(always)]
    fn filter(self) -> u32 {
        1 << (self.1 & 15) | 1 << (self.1 >> 4 & 15)
    }

    #[inline(always)]
    fn slot(self, pilot: u32, slots: usize) -> usize {
        reduce(self.1.wrapping_mul((2 * pilot + 1).wrapping_mul(0x297a_2d39)), slots)
    }
}

impl PairRanks<'_> {
    #[inline(always)]
    fn bucket(self, left: u32, right: u32) -> u32 {
        reduce(Hash::of(left, right).0, self.buckets.len()) as u32
    }

    /// The slot that holds the pair, if any does.
    #[inline(always)]
    fn slot(self, bucket: u32, left: u32, right: u32) -> u32 {
        let hash = Hash::of(left, right);
        let slot = hash.slot(bucket >> 16, self.slots.len()) as u32;
        std::hint::select_unpredictable(hash.filter() & !bucket == 0, slot, 0)
    }

    #[inline(always)]
    pub fn rank(self, left: u32, right: u32) -> u32 {
        let bucket = self.buckets[self.bucket(left, right) as usize];
        rank_in(self.slots[self.slot(bucket, left, right) as usize], left, right)
    }

    /// The id that the merge of this rank gives.
    #[inline(always)]
    pub fn merged(self, rank: u32) -> u32 {
        self.id_shift.map_or_else(|| self.merges[rank as usize][2], |shift| rank >> shift)
    }

    /// As [`Self::merged`]. A lane with no rank gets any id.
    #[inline(always)]
    pub fn merged_all<S: Simd>(self, simd: S, ranks: u32x16<S>) -> u32x16<S> {
        if let Some(shift) = self.id_shift {
            return ranks >> shift;
        }
        let mut lanes = ranks.to_array();
        for lane in &mut lanes {
            *lane = self.merges[(*lane as usize).min(self.merges.len() - 1)][2];
        }
        u32x16::load_array(simd, lanes)
    }

    /// Each pass prefetches for the next. The arithmetic compiles to vectors, while the loads stay
    /// scalar: on most CPUs that is quicker than a gather.
    #[inline(never)]
    #[simd]
    pub fn rank_all<S: Simd>(
        self,
        _simd: S,
        lefts: &[Lanes],
        rights: &[Lanes],
        ranks: &mut [Lanes],
    ) {
        let pairs = || lefts.iter().zip(rights);
        for (own, (lefts, rights)) in ranks.iter_mut().zip(pairs()) {
            for lane in 0..LANES {
                own[lane] = self.bucket(lefts[lane], rights[lane]);
            }
            prefetch_all(self.buckets, own);
        }
        for own in ranks.as_flattened_mut() {
            *own = self.buckets[*own as usize];
        }
        for (own, (lefts, rights)) in ranks.iter_mut().zip(pairs()) {
            for lane in 0..LANES {
                own[lane] = self.slot(own[lane], lefts[lane], rights[lane]);
            }
            prefetch_all(self.slots, own);
        }
        for (own, (lefts, rights)) in ranks.iter_mut().zip(pairs()) {
            let mut entries = [0; LANES];
            for lane in 0..LANES {
                entries[lane] = self.slots[own[lane] as usize];
            }
            for lane in 0..LANES {
                own[lane] = rank_in(entries[lane], lefts[lane], rights[lane]);
            }
        }
    }
}

#[inline(always)]
fn prefetch_all<T>(table: &[T], places: &Lanes) {
    // Reading them back from memory takes fewer steps than taking a vector apart.
    for &place in std::hint::black_box(places) {
        prefetch(table.as_ptr().wrapping_add(place as usize));
    }
}

#[inline(always)]
fn rank_in(entry: u64, left: u32, right: u32) -> u32 {
    // XOR leaves the rank of a matching entry, and a larger number for any other. That is capped
    // by arithmetic, because `min` compiles to a branch that waits for the load.
    let rest = entry ^ key(left, right);
    (rest | (rest >> RANK_BITS).wrapping_neg() >> (64 - RANK_BITS)) as u32 & NO_RANK
}

/// Rising ranks that hold their merged ids above `shift` bits, if there are such.
fn ranks_with_ids(merges: &[[u32; 3]], shift: u32) -> Option<Vec<u32>> {
    let mut next = 0;
    let rank = |&[_, _, id]: &[u32; 3]| {
        let rank = next.max(id << shift);
        next = rank + 1;
        (rank >> shift == id).then_some(rank)
    };
    merges.iter().map(rank).collect()
}

impl Pairs {
    /// `merges` are in order of rank. If a pair is repeated, its last rank counts.
    pub fn new(merges: &[[u32; 3]]) -> Self {
        let ids = merges.iter().map(|merge| merge[2] + 1).max().unwrap_or(1);
        let shift = RANK_BITS - 1 - ids.ilog2();
        let (ranks, id_shift) = match ranks_with_ids(merges, shift) {
            Some(ranks) => (ranks, Some(shift)),
            None => ((0..merges.len() as u32).collect(), None),
        };
        let entry =
            |(&[left, right, _], rank): (&[u32; 3], u32)| key(left, right) | u64::from(rank);
        let entries: Vec<_> = merges.iter().zip(ranks).rev().map(entry).collect();
        let mut sizes = (3..).map(|halves| (entries.len() + 48) * halves / 2);
        let placed = sizes.find_map(|slots| Self::with_slots(&entries, slots));
        Self { id_shift, ..placed.expect("a large enough table works") }
    }

    /// If a pair is repeated, its first entry counts.
    fn with_slots(entries: &[u64], slots: usize) -> Option<Self> {
        let count = slots / 3;
        let members = entries.iter().map(|&entry| {
            let [left, right] = ids_of(entry);
            (reduce(Hash::of(left, right).0, count), entry)
        });
        let members = Ragged::grouped(count, members);
        // The largest buckets are the hardest to place, so they go first.
        let by_size =
            members.ranges().zip(0u32..).map(|(range, bucket)| (range.len().min(15), bucket));
        let order = Ragged::grouped(16, by_size).values;
        let (mut buckets, mut table) = (vec![0; count], vec![EMPTY; slots]);
        let (mut is_taken, mut own, mut places) =
            (vec![false; slots], Vec::<(Hash, u64)>::new(), Vec::new());
        for bucket in order.into_iter().rev().map(|bucket| bucket as usize) {
            own.clear();
            for &entry in &members[bucket] {
                if own.iter().all(|other| (other.1 ^ entry) >> RANK_BITS != 0) {
                    let [left, right] = ids_of(entry);
                    own.push((Hash::of(left, right), entry));
                }
            }
            let pilot = (0..1 << 16).find(|&pilot| {
                places.clear();
                places.extend(own.iter().map(|(hash, _)| hash.slot(pilot, slots)));
                !places.iter().fold(false, |any, &place| any | is_taken[place])
                    && (1..places.len()).all(|index| !places[..index].contains(&places[index]))
            })?;
            buckets[bucket] = own.iter().fold(pilot << 16, |word, (hash, _)| word | hash.filter());
            for (&place, &(_, entry)) in places.iter().zip(&own) {
                (is_taken[place], table[place]) = (true, entry);
            }
        }
        Some(Self { buckets: buckets.into(), slots: table.into(), id_shift: None })
    }

    #[inline(always)]
    pub fn ranks<'a>(&'a self, merges: &'a [[u32; 3]]) -> PairRanks<'a> {
        PairRanks { buckets: &self.buckets, slots: &self.slots, id_shift: self.id_shift, merges }
    }

    pub fn write<'a>(&'a self, writer: &mut ModelWriter<'a>) {
        writer.vector("pairs.buckets", &self.buckets);
        writer.vector("pairs.slots", &self.slots);
        if let Some(shift) = &self.id_shift {
            writer.vector("pairs.id_shift", std::slice::from_ref(shift));
        }
    }

    /// Every entry must be of two real ids, with a rank that leads to a third.
    pub fn read(file: &ModelFile, tokens: usize, merges: usize) -> Result<Self> {
        let shift =
            file.has("pairs.id_shift").then(|| file.array::<u32>("pairs.id_shift")).transpose()?;
        let pairs = Self {
            buckets: file.array("pairs.buckets")?,
            slots: file.array("pairs.slots")?,
            id_shift: shift.map(|shift| shift.first().map_or(0, |&bits| bits.min(RANK_BITS))),
        };
        let ranks = pairs.id_shift.map_or(merges as u64, |shift| (tokens as u64) << shift);
        let is_sound = |entry: u64| {
            let [left, right] = ids_of(entry);
            (entry == EMPTY) | (entry & u64::from(NO_RANK) < ranks) & (left.max(right) < NO_ID)
        };
        let fits = |len: usize| (1..=u32::MAX as usize).contains(&len);
        ensure!(
            fits(pairs.buckets.len())
                && fits(pairs.slots.len())
                && pairs.slots.iter().fold(true, |all, &entry| all & is_sound(entry)),
            "the file is damaged: its pairs do not fit its merges"
        );
        Ok(pairs)
    }
}
