//! The distinct words as rows of symbols, in shards that threads work on apart.

use std::ops::Range;

use foldhash::HashMap;

use crate::bpe::model::Model;
use crate::runtime::memory::{prefetch, reserve_ahead};
use crate::runtime::{Job, Ragged, Result, TotalCounts, ensure};

const SYMBOL_BITS: u32 = 21;
/// Between words, and inside merged tokens.
pub const NONE: u32 = (1 << SYMBOL_BITS) - 1;

pub type Pair = [u32; 2];

/// Two symbols have one id if a merge spells a token that was there already.
#[derive(Clone, Copy)]
pub struct Symbol {
    pub id: u32,
    pub slots: u32,
    /// In the alphabet's units, for the length limit.
    pub length: u32,
}

/// A symbol, below one byte of its word's count and that byte's place. A word is entered once for
/// each byte that is not zero, which for nearly all words is once.
#[derive(Clone, Copy)]
pub struct Slot(u32);

impl Slot {
    #[inline(always)]
    pub fn symbol(self) -> u32 {
        self.0 & NONE
    }

    #[inline(always)]
    pub fn weight(self) -> u64 {
        u64::from((self.0 >> SYMBOL_BITS) as u8) << (8 * (self.0 >> (SYMBOL_BITS + 8)))
    }

    #[inline(always)]
    fn with(self, symbol: u32) -> Self {
        Self(self.0 & !NONE | symbol)
    }
}

/// A pair to merge, the symbol that it becomes, and its sites in rising order.
pub struct Merge {
    pub pair: Pair,
    pub merged: u32,
    /// Some may since have been merged away.
    pub sites: Box<[u32]>,
}

/// The slot beside a merged symbol, and the site of the pair that those two make.
pub type Neighbour = (Slot, u32);

/// Words in one row. A merged symbol is written in its first and last slots.
pub struct Shard {
    /// Sites number the slots of all shards. This is the number of the first here.
    first: usize,
    slots: Vec<Slot>,
    /// A row for each of the last merges: of the symbols before its sites, and of those after.
    pub neighbours: [Ragged<Neighbour>; 2],
}

pub fn shards(counts: &TotalCounts, model: &Model, job: &Job) -> Result<Vec<Shard>> {
    const LEAST_WORDS: usize = 1000;
    let shares = job.threads().min(counts.len() / LEAST_WORDS).max(1);
    let mut shards = job.map(0..shares, |share| Ok(Shard::new(counts, (share, shares), model)))?;
    let mut total = 0;
    for shard in &mut shards {
        (shard.first, total) = (total, total + shard.slots.len());
    }
    ensure!(
        total < u32::MAX as usize,
        "the distinct words of the corpus are over the limit of 4 GiB; train on a sample"
    );
    Ok(shards)
}

impl Shard {
    fn new(counts: &TotalCounts, share: (usize, usize), model: &Model) -> Self {
        let separator = Slot(NONE);
        let mut slots = vec![separator];
        let mut enter = |pieces: &mut Ragged<u8>, counts: &mut Vec<u64>| {
            reserve_ahead(&mut slots, pieces.values.len());
            for (ids, count) in model.encode_uncached(pieces).rows().zip(counts.drain(..)) {
                for (place, byte) in
                    (0..).zip(count.to_le_bytes()).filter(|own| own.1 > 0 && ids.len() > 1)
                {
                    let weighted = Slot((place << 8 | u32::from(byte)) << SYMBOL_BITS);
                    slots.extend(ids.iter().map(|&symbol| weighted.with(symbol)));
                    slots.push(separator);
                }
            }
            pieces.clear();
        };
        let (mut pieces, mut weights) = (Ragged::default(), Vec::new());
        counts.for_each_of_share(share, |piece, count| {
            pieces.push_row(piece.iter().copied());
            weights.push(count);
            if pieces.len() == 256 {
                enter(&mut pieces, &mut weights);
            }
        });
        enter(&mut pieces, &mut weights);
        Self { first: 0, slots, neighbours: Default::default() }
    }

    /// Visits each pair, with its site and its weight.
    #[inline(always)]
    pub fn each_pair(
        &self,
        symbols: &[Symbol],
        job: &Job,
        mut visit: impl FnMut(Pair, u32, u64),
    ) -> Result<()> {
        let mut at = 0;
        for end in (0..self.slots.len()).step_by(1 << 20).skip(1).chain([self.slots.len() - 1]) {
            while at < end {
                let (symbol, weight) = (self.slots[at].symbol(), self.slots[at].weight());
                let next = at + symbols.get(symbol as usize).map_or(1, |own| own.slots as usize);
                if symbol != NONE && self.slots[next].symbol() != NONE {
                    visit([symbol, self.slots[next].symbol()], (self.first + at) as u32, weight);
                }
                at = next;
            }
            job.check()?;
        }
        Ok(())
    }

    /// Makes the merges in turn, and notes their neighbours.
    pub fn merge(&mut self, merges: &[Merge], symbols: &[Symbol]) {
        const AHEAD: usize = 24;
        let own: Range<usize> = self.first..self.first + self.slots.len();
        let (slots, [befores, afters]) = (&mut self.slots[..], &mut self.neighbours);
        befores.clear();
        afters.clear();
        let most = merges.iter().map(|merge| merge.sites.len()).sum::<usize>().min(slots.len());
        befores.values.reserve(most);
        afters.values.reserve(most);
        for &Merge { pair: [left, right], merged, ref sites } in merges {
            let [from, to] = [own.start, own.end]
                .map(|end| sites.partition_point(|&site| (site as usize) < end));
            let [to_middle, to_end] =
                [left, merged].map(|symbol| symbols[symbol as usize].slots as usize);
            let origin = slots.as_ptr().wrapping_sub(own.start);
            let fetch = |&site: &u32| {
                prefetch(origin.wrapping_add(site as usize - 1));
                prefetch(origin.wrapping_add(site as usize + to_end));
            };
            let mut ahead = sites[from..to].iter();
            ahead.by_ref().take(AHEAD).for_each(fetch);
            for &site in &sites[from..to] {
                ahead.next().inspect(|later| fetch(later));
                let start = site as usize - own.start;
                let (middle, end) = (start + to_middle, start + to_end);
                if slots[start].symbol() != left || slots[middle].symbol() != right {
                    continue;
                }
                let (before, joined, after) =
                    (slots[start - 1], slots[start].with(merged), slots[end]);
                if before.symbol() != NONE {
                    befores.values.push((before, site - symbols[before.symbol() as usize].slots));
                }
                if after.symbol() != NONE {
                    afters.values.push((after, site));
                }
                slots[middle] = Slot(NONE);
                (slots[start], slots[end - 1]) = (joined, joined);
            }
            befores.end_row();
            afters.end_row();
        }
    }
}

/// A value for each pair. Pairs of the first symbols, nearly all that there are at first, need no hashing.
pub struct ByPair<T> {
    side: u32,
    first: Vec<T>,
    others: HashMap<Pair, T>,
}

impl<T: Default> ByPair<T> {
    pub fn new(symbols: usize) -> Self {
        let side = symbols.min(512);
        let first = std::iter::repeat_with(T::default).take(side * side).collect();
        Self { side: side as u32, first, others: HashMap::default() }
    }

    #[inline(always)]
    pub fn at(&mut self, pair @ [left, right]: Pair) -> &mut T {
        match left.max(right) < self.side {
            true => &mut self.first[(left * self.side + right) as usize],
            false => self.others.entry(pair).or_default(),
        }
    }

    pub fn into_entries(self) -> impl Iterator<Item = (Pair, T)> {
        let pairs = (0..).map(move |cell| [cell / self.side, cell % self.side]);
        self.first.into_iter().zip(pairs).map(|(value, pair)| (pair, value)).chain(self.others)
    }
}
