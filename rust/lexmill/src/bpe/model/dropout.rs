//! BPE-dropout, for rows that are merged side by side.
//!
//! Candidates are offered from the least up, and those that are refused are offered again once one
//! is accepted. As in the reference, that includes candidates which an earlier merge has made stale.
//! Leaving them out would make the same probability drop more.

use fearless_simd::prelude::*;
use fearless_simd::{mask32x16, u32x16};
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use xxhash_rust::xxh3::xxh3_64;

use super::columns::{NO_CANDIDATE, PLACE_BITS, PLACE_MASK, least_candidates};
use super::pairs::{LANES, Lanes, NO_RANK};
use crate::runtime::{Result, ensure, seeded_rng};

/// A merge makes two candidates stale. They take the places after the row's, and all fit in 8 bits.
pub(super) const MAX_ROW: usize = 80;

pub struct Dropper {
    rng: Xoshiro256PlusPlus,
    /// A candidate is refused if a draw of 31 bits is below this.
    threshold: u32,
    groups: Vec<History>,
}

#[derive(Clone, Default)]
struct History {
    /// A bit for each row that has refused all of its candidates.
    finished: u64,
    /// The stale candidates, with `u32::MAX` in the free places.
    stale: Vec<Lanes>,
}

impl Dropper {
    /// Those of different streams draw independently.
    pub fn new(probability: f64, seed: u64, stream: u64) -> Result<Self> {
        ensure!(
            (0.0..=1.0).contains(&probability),
            "dropout must be between 0 and 1, not {probability}"
        );
        let threshold = (probability * f64::from(1u32 << 31)) as u32;
        Ok(Self { rng: seeded_rng(seed, stream), threshold, groups: Vec::new() })
    }

    /// Makes the draws depend on the text. Else calls with one seed would all start with the same
    /// few, and short texts would get too much dropout or too little.
    pub fn begin(&mut self, text: &str) {
        self.rng = seeded_rng(self.rng.next_u64(), xxh3_64(text.as_bytes()));
    }

    pub(super) fn keeps(&mut self) -> bool {
        self.rng.next_u32() >> 1 >= self.threshold
    }

    pub(super) fn start(&mut self, groups: usize) {
        self.groups.resize(groups.max(self.groups.len()), History::default());
        for history in &mut self.groups[..groups] {
            history.finished = 0;
            history.stale.clear();
        }
    }

    /// The candidate that each row of a group accepts, if any. `least` are those without dropout.
    #[inline(always)]
    pub(super) fn choose<S: Simd>(
        &mut self,
        simd: S,
        group: usize,
        ranks: &[Lanes],
        least: u32x16<S>,
    ) -> u32x16<S> {
        let History { finished, stale } = &mut self.groups[group];
        let (zero, none) = (u32x16::splat(simd, 0), u32x16::splat(simd, u32::MAX));
        let mut is_open = least.simd_lt(NO_CANDIDATE) & !mask32x16::from_bitmask(simd, *finished);
        let (mut floor, mut spent, mut chosen) = (zero, none, none);
        while is_open.any_true() {
            let mut offered = least_candidates(simd, ranks, floor);
            for own in stale.iter_mut() {
                let candidates = u32x16::load_array(simd, *own);
                let candidates = candidates.simd_eq(spent).select(none, candidates);
                (*own, offered) = (candidates.to_array(), offered.min(candidates - floor));
            }
            let offered = offered.saturating_add(floor);
            let mut words = [0u64; LANES / 2];
            words.iter_mut().for_each(|word| *word = self.rng.next_u64());
            let draws = u32x16::load_array(simd, bytemuck::cast(words));
            is_open &= offered.simd_lt(NO_CANDIDATE);
            let is_kept = is_open & (draws >> 1).simd_ge(self.threshold);
            let merges = is_kept & (offered & PLACE_MASK).simd_lt(MAX_ROW as u32);
            (chosen, is_open) = (merges.select(offered, chosen), is_open & !merges);
            (floor, spent) = (is_kept.select(zero, offered + 1), is_kept.select(offered, none));
        }
        let merges = chosen.simd_lt(NO_CANDIDATE);
        *finished = (!merges).to_bitmask();

        let (mut before, mut after) = (u32x16::splat(simd, NO_RANK), u32x16::splat(simd, NO_RANK));
        for (place, &ranks) in (0u32..).zip(ranks) {
            let (ranks, distance) =
                (u32x16::load_array(simd, ranks), (chosen & PLACE_MASK) - place);
            before = distance.simd_eq(1).select(ranks, before);
            after = distance.simd_eq(u32::MAX).select(ranks, after);
        }
        add_stale(simd, stale, before, merges);
        add_stale(simd, stale, after, merges);
        chosen
    }
}

/// Puts the rank of each of these rows, if it has one, in the row's first free place.
#[inline(always)]
fn add_stale<S: Simd>(simd: S, stale: &mut Vec<Lanes>, ranks: u32x16<S>, rows: mask32x16<S>) {
    let (mut is_waiting, mut index) = (rows & ranks.simd_lt(NO_RANK), 0);
    while is_waiting.any_true() {
        if index == stale.len() {
            stale.push([u32::MAX; LANES]);
        }
        let own = u32x16::load_array(simd, stale[index]);
        let fits = is_waiting & own.simd_eq(u32::MAX);
        stale[index] = fits.select(ranks << PLACE_BITS | (MAX_ROW + index) as u32, own).to_array();
        (is_waiting, index) = (is_waiting & !fits, index + 1);
    }
}
