//! The rank of a pair of ids, found with two loads and no branch.
//!
//! The hash is perfect: pairs are dealt to small buckets, and each bucket has a pilot that sends
//! its pairs to slots of their own (Pibiri and Trani, 2021). A bucket also has a Bloom filter, so
//! most pairs that do not merge leave the slots out of the CPU's caches.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::runtime::model_file::{ModelFile, ModelWriter};
use crate::runtime::{Buffer, Ragged, Result, ensure};

/// Ids have 20 bits, and the last value is kept for "no token".
pub const ID_BITS: u32 = 20;
pub const NO_ID: u32 = (1 << ID_BITS) - 1;
const RANK_BITS: u32 = 24;
/// The rank of a pair that does not merge: above every real one.
pub const NO_RANK: u32 = (1 << RANK_BITS) - 1;
const EMPTY: u64 = u64::MAX;

#[derive(Clone)]
pub struct Pairs {
    /// A pilot above a filter, in 16 bits each.
    buckets: Buffer<u32>,
    /// The left id, the right id and the rank, from the top bit down.
    slots: Buffer<u64>,
}

#[derive(Clone, Copy)]
pub struct PairRanks<'a> {
    buckets: &'a [u32],
    slots: &'a [u64],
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
    /// The slot that holds the pair, if any does.
    #[inline(always)]
    fn slot(self, left: u32, right: u32) -> u32 {
        let hash = Hash::of(left, right);
        let bucket = *self.buckets.get(reduce(hash.0, self.buckets.len())).unwrap_or(&0);
        std::hint::select_unpredictable(
            hash.filter() & !bucket == 0,
            hash.slot(bucket >> 16, self.slots.len()) as u32,
            0,
        )
    }

    #[inline(always)]
    fn rank_in(self, slot: u32, left: u32, right: u32) -> u32 {
        // XOR leaves the rank of a matching entry, and a larger number for any other. That is capped
        // by arithmetic, because `min` compiles to a branch that waits for the load.
        let rest = *self.slots.get(slot as usize).unwrap_or(&EMPTY) ^ key(left, right);
        (rest | (rest >> RANK_BITS).wrapping_neg() >> (64 - RANK_BITS)) as u32 & NO_RANK
    }

    #[inline(always)]
    pub fn rank(self, left: u32, right: u32) -> u32 {
        self.rank_in(self.slot(left, right), left, right)
    }

    /// The loops cannot panic and have no branches, so they compile to vector gathers.
    #[inline(never)]
    #[simd]
    pub fn rank_all<S: Simd>(self, _simd: S, lefts: &[u32], rights: &[u32], ranks: &mut [u32]) {
        let (lefts, rights) = (&lefts[..ranks.len()], &rights[..ranks.len()]);
        for at in 0..ranks.len() {
            ranks[at] = self.slot(lefts[at], rights[at]);
        }
        for at in 0..ranks.len() {
            ranks[at] = self.rank_in(ranks[at], lefts[at], rights[at]);
        }
    }
}

impl Pairs {
    /// `merges` are in order of rank. If a pair is repeated, its last rank counts.
    pub fn new(merges: &[[u32; 3]]) -> Self {
        let mut sizes = (3..).map(|halves| (merges.len() + 48) * halves / 2);
        sizes.find_map(|slots| Self::with_slots(merges, slots)).expect("a large enough table works")
    }

    fn with_slots(merges: &[[u32; 3]], slots: usize) -> Option<Self> {
        let count = slots / 3;
        let members = merges.iter().enumerate().rev().map(|(rank, &[left, right, _])| {
            (reduce(Hash::of(left, right).0, count), key(left, right) | rank as u64)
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
        Some(Self { buckets: buckets.into(), slots: table.into() })
    }

    #[inline]
    pub fn ranks(&self) -> PairRanks<'_> {
        PairRanks { buckets: &self.buckets, slots: &self.slots }
    }

    pub fn write<'a>(&'a self, writer: &mut ModelWriter<'a>) {
        writer.vector("pairs.buckets", &self.buckets);
        writer.vector("pairs.slots", &self.slots);
    }

    /// Every entry must be of two real ids, with a rank below `merges`.
    pub fn read(file: &ModelFile, merges: usize) -> Result<Self> {
        let pairs =
            Self { buckets: file.array("pairs.buckets")?, slots: file.array("pairs.slots")? };
        let is_sound = |entry: u64| {
            let [left, right] = ids_of(entry);
            (entry == EMPTY)
                | (entry & u64::from(NO_RANK) < merges as u64) & (left.max(right) < NO_ID)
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
