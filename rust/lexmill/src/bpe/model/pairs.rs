//! The rank of a pair of ids, found with two independent loads and no branch: a cuckoo table.

/// Ids have 20 bits, and the last value is kept for "no token".
pub const ID_BITS: u32 = 20;
pub const NO_ID: u32 = (1 << ID_BITS) - 1;
const RANK_BITS: u32 = 24;
/// The rank of a pair that does not merge: above every real one.
pub const NO_RANK: u32 = (1 << RANK_BITS) - 1;
const EMPTY: u64 = u64::MAX;
const MAX_EVICTIONS: usize = 200;

/// An entry is the left id, the right id and the rank, from the top bit down.
#[inline(always)]
fn key(left: u32, right: u32) -> u64 {
    (u64::from(left) << ID_BITS | u64::from(right)) << RANK_BITS
}

#[inline(always)]
fn homes(key: u64, slots: usize) -> [usize; 2] {
    let product = u128::from(key ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    let hash = product as u64 ^ (product >> 64) as u64;
    [hash >> 32, hash & 0xffff_ffff].map(|half| ((half * slots as u64) >> 32) as usize)
}

#[inline(always)]
pub fn rank(table: &[u64], left: u32, right: u32) -> u32 {
    let key = key(left, right);
    let [first, second] = homes(key, table.len());
    // XOR leaves the rank of a matching entry, and a larger number for any other.
    (table[first] ^ key).min(table[second] ^ key).min(NO_RANK.into()) as u32
}

/// The table for merges in order of rank. If a pair is repeated, its last rank counts.
pub fn build(merges: &[[u32; 3]]) -> Vec<u64> {
    let mut slots = merges.len() * 9 / 4 + 16;
    loop {
        let mut table = vec![EMPTY; slots];
        let mut entries =
            (0..).zip(merges).map(|(rank, &[left, right, _])| key(left, right) | rank);
        if entries.all(|entry| insert(&mut table, entry)) {
            return table;
        }
        slots += slots / 8;
    }
}

fn insert(table: &mut [u64], mut entry: u64) -> bool {
    let key_of = |entry: u64| entry & !u64::from(NO_RANK);
    let [first, second] = homes(key_of(entry), table.len());
    let is_repeat = |slot: usize| key_of(table[slot]) == key_of(entry);
    let mut slot = if is_repeat(first) || !is_repeat(second) && table[first] == EMPTY {
        first
    } else {
        second
    };
    for _ in 0..MAX_EVICTIONS {
        let evicted = std::mem::replace(&mut table[slot], entry);
        if evicted == EMPTY || key_of(evicted) == key_of(entry) {
            return true;
        }
        let [first, second] = homes(key_of(evicted), table.len());
        (entry, slot) = (evicted, first ^ second ^ slot);
    }
    false
}

/// Whether every entry has a rank below `merges`.
pub fn is_sound(table: &[u64], merges: usize) -> bool {
    let in_range = |entry: u64| entry == EMPTY || entry & u64::from(NO_RANK) < merges as u64;
    !table.is_empty()
        && table.len() <= u32::MAX as usize
        && table.iter().fold(true, |all, &entry| all & in_range(entry))
}
