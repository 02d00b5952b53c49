//! Merges the most frequent pair, again and again, touching only the places where it occurs.
//!
//! The order is the reference's: highest count, then smallest (left id, right id). A pair is born
//! in one merge, with all its occurrences, and from then on its count only falls. So its sites are
//! listed once, and a pair born rare can be left untracked until the frequent ones run out.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use foldhash::HashMap;

use super::PieceCounts;
use crate::bpe::model::Model;
use crate::runtime::memory::prefetch;
use crate::runtime::{Job, Lexicon, Ragged, Result, ensure};

/// Between words, and inside merged tokens.
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Slot {
    symbol: u32,
    /// How often the word occurs.
    weight: u32,
}

/// The distinct words in one row. A merged symbol is written in its first and last slots.
pub struct Words {
    slots: Vec<Slot>,
    weights: Vec<u64>,
}

impl Words {
    pub fn new(counts: PieceCounts, model: &Model) -> Result<Self> {
        let separator = Slot { symbol: NONE, weight: 0 };
        let (mut slots, mut weights) = (vec![separator], Vec::with_capacity(counts.len()));
        let mut enter = |pieces: &mut Ragged<u8>, counts: &[u64]| {
            for (ids, mut count) in model
                .encode_uncached(pieces)
                .rows()
                .zip(counts[counts.len() - pieces.len()..].iter().copied())
            {
                // A word too frequent for 32 bits is entered more than once.
                while count > 0 && ids.len() > 1 {
                    let weight = count.min(u32::MAX.into()) as u32;
                    slots.extend(ids.iter().map(|&symbol| Slot { symbol, weight }));
                    slots.push(separator);
                    count -= u64::from(weight);
                }
            }
            pieces.clear();
        };
        let mut pieces = Ragged::default();
        counts.for_each(|piece, count| {
            pieces.push_row(piece.iter().copied());
            weights.push(count);
            if pieces.len() == 256 {
                enter(&mut pieces, &weights);
            }
        });
        enter(&mut pieces, &weights);
        ensure!(
            slots.len() < NONE as usize,
            "the distinct words of the corpus are over the limit of 4 GiB; train on a sample"
        );
        Ok(Self { slots, weights })
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub vocab_size: usize,
    pub min_count: u64,
    pub length: usize,
}

/// Two symbols have one id if a merge spells a token that was there already.
#[derive(Clone, Copy)]
struct Symbol {
    id: u32,
    slots: u32,
    /// In the alphabet's units, for the length limit.
    length: u32,
}

type Pair = [u32; 2];

#[derive(Default)]
struct Occurrences {
    count: u64,
    /// Into `Learner::sites`, in rising order of position. Some may since have been merged away.
    sites: Range<usize>,
}

/// What one merge did to the symbols on one side of it.
#[derive(Default)]
struct Neighbours {
    /// By symbol: the summed weight, and the number of sites or, later, where the next one goes.
    tallies: Vec<(u64, usize)>,
    distinct: Vec<u32>,
    sites: Vec<(u32, u32)>,
}

impl Neighbours {
    #[inline(always)]
    fn note(&mut self, symbol: u32, site: usize, weight: u32) {
        let tally = &mut self.tallies[symbol as usize];
        if tally.1 == 0 {
            self.distinct.push(symbol);
        }
        *tally = (tally.0 + u64::from(weight), tally.1 + 1);
        self.sites.push((symbol, site as u32));
    }
}

struct Learner {
    slots: Vec<Slot>,
    symbols: Vec<Symbol>,
    limits: Limits,
    /// Pairs with a lower count are not tracked.
    floor: u64,
    pairs: HashMap<Pair, Occurrences>,
    sites: Vec<u32>,
    /// Counts here may be too high, and are corrected when they come to the top.
    queue: BinaryHeap<(u64, Reverse<Pair>, Pair)>,
    neighbours: [Neighbours; 2],
}

/// Adds the learnt tokens to `tokens`, and returns their merges.
pub fn learn(
    Words { slots, mut weights }: Words,
    tokens: &mut Lexicon,
    suffix: &str,
    limits: Limits,
    job: &Job,
) -> Result<Vec<[u32; 3]>> {
    let wanted = limits.vocab_size - tokens.len();
    job.begin("merging", "merges", Some(wanted as u64));
    let symbol = |id| {
        let token = tokens.text(id);
        Symbol {
            id,
            slots: 1,
            length: token.strip_suffix(suffix).unwrap_or(&token).chars().count() as u32,
        }
    };
    let symbols = (0..tokens.len() as u32).map(symbol).collect();
    // A guess at a count below that of the last merge. A wrong guess costs time, nothing else.
    let rank = (2 * wanted).min(weights.len() - 1);
    let floor = limits
        .min_count
        .max(*weights.select_nth_unstable_by_key(rank, |&weight| Reverse(weight)).1);
    drop(weights);
    let mut learner = Learner {
        slots,
        symbols,
        limits,
        floor,
        pairs: HashMap::default(),
        sites: Vec::new(),
        queue: BinaryHeap::new(),
        neighbours: Default::default(),
    };
    learner.index(job)?;

    let mut merges = Vec::new();
    while tokens.len() < limits.vocab_size {
        if let Some((pair, sites)) = learner.pop() {
            let [left, right] = pair.map(|symbol| learner.symbols[symbol as usize].id);
            let id = tokens.intern(&[tokens.get(left), tokens.get(right)].concat());
            learner.merge(pair, sites, id);
            merges.push([left, right, id]);
            job.advance(1)?;
        } else if learner.floor > limits.min_count {
            learner.floor = limits.min_count.max(learner.floor / 8);
            learner.index(job)?;
        } else {
            break;
        }
    }
    Ok(merges)
}

impl Learner {
    #[inline(always)]
    fn each_pair(&self, job: &Job, mut visit: impl FnMut(Pair, usize, u32)) -> Result<()> {
        let mut at = 0;
        for end in (0..self.slots.len()).step_by(1 << 20).skip(1).chain([self.slots.len() - 1]) {
            while at < end {
                let Slot { symbol, weight } = self.slots[at];
                let next = at
                    + self.symbols.get(symbol as usize).map_or(1, |symbol| symbol.slots as usize);
                if symbol != NONE && self.slots[next].symbol != NONE {
                    visit([symbol, self.slots[next].symbol], at, weight);
                }
                at = next;
            }
            job.check()?;
        }
        Ok(())
    }

    /// Counts all pairs afresh, and lists the sites of those worth tracking.
    fn index(&mut self, job: &Job) -> Result<()> {
        /// Pairs of the first symbols are nearly all that there are at first. They need no hashing.
        const SIDE: u32 = 512;
        let mut found: Vec<(Pair, Occurrences)> = (0..SIDE * SIDE)
            .map(|cell| ([cell / SIDE, cell % SIDE], Occurrences::default()))
            .collect();
        let mut others: HashMap<Pair, usize> = HashMap::default();
        let cell =
            |[left, right]: Pair| (left.max(right) < SIDE).then(|| (left * SIDE + right) as usize);
        self.each_pair(job, |pair, _, weight| {
            let new = || {
                found.push((pair, Occurrences::default()));
                found.len() - 1
            };
            let index = cell(pair).unwrap_or_else(|| *others.entry(pair).or_insert_with(new));
            found[index].1.count += u64::from(weight);
            found[index].1.sites.end += 1;
        })?;
        let mut total = 0;
        for (pair, own) in &mut found {
            if own.count > 0 && self.is_worth_tracking(*pair, own.count) {
                total += std::mem::replace(&mut own.sites, total..total).end;
            } else {
                own.count = 0;
            }
        }
        let mut sites = vec![0; total];
        self.each_pair(job, |pair, site, _| {
            let own = &mut found[cell(pair).unwrap_or_else(|| others[&pair])].1;
            if own.count > 0 {
                sites[own.sites.end] = site as u32;
                own.sites.end += 1;
            }
        })?;
        found.retain(|(_, own)| own.count > 0);
        self.queue = found.iter().map(|(pair, own)| self.entry(*pair, own.count)).collect();
        (self.pairs, self.sites) = (found.into_iter().collect(), sites);
        Ok(())
    }

    #[inline]
    fn is_worth_tracking(&self, pair: Pair, count: u64) -> bool {
        let [left, right] = pair.map(|symbol| self.symbols[symbol as usize].length as usize);
        count >= self.floor && (left + right < self.limits.length || left + right == 2)
    }

    fn entry(&self, pair: Pair, count: u64) -> (u64, Reverse<Pair>, Pair) {
        (count, Reverse(pair.map(|symbol| self.symbols[symbol as usize].id)), pair)
    }

    /// Removes the best pair, unless an untracked one could be as good.
    fn pop(&mut self) -> Option<(Pair, Range<usize>)> {
        loop {
            let (queued, _, pair) = self.queue.pop()?;
            match self.pairs.get(&pair).map(|occurrences| occurrences.count) {
                Some(count) if count == queued => {
                    return Some((pair, self.pairs.remove(&pair)?.sites));
                }
                Some(count) if count >= self.floor => self.queue.push(self.entry(pair, count)),
                _ => drop(self.pairs.remove(&pair)),
            }
        }
    }

    fn merge(&mut self, [left, right]: Pair, sites: Range<usize>, id: u32) {
        const AHEAD: usize = 12;
        let (first, second) = (self.symbols[left as usize], self.symbols[right as usize]);
        let merged = self.symbols.len() as u32;
        self.symbols.push(Symbol {
            id,
            slots: first.slots + second.slots,
            length: first.length + second.length,
        });
        let mut neighbours = std::mem::take(&mut self.neighbours);
        neighbours.iter_mut().for_each(|side| side.tallies.resize(self.symbols.len(), (0, 0)));

        let (slots, sites) = (&mut self.slots[..], &self.sites[sites]);
        for (index, &site) in sites.iter().enumerate() {
            if let Some(&later) = sites.get(index + AHEAD) {
                prefetch(slots.as_ptr().wrapping_add(later as usize - 1));
                prefetch(
                    slots.as_ptr().wrapping_add((later + first.slots + second.slots) as usize),
                );
            }
            let start = site as usize;
            let (middle, end) =
                (start + first.slots as usize, start + (first.slots + second.slots) as usize);
            if slots[start].symbol != left || slots[middle].symbol != right {
                continue;
            }
            let (before, weight, after) =
                (slots[start - 1].symbol, slots[start].weight, slots[end].symbol);
            if before != NONE {
                neighbours[0].note(
                    before,
                    start - self.symbols[before as usize].slots as usize,
                    weight,
                );
            }
            if after != NONE {
                neighbours[1].note(after, start, weight);
            }
            slots[middle].symbol = NONE;
            (slots[start].symbol, slots[end - 1].symbol) = (merged, merged);
        }

        // Right side first: where two sites touch, the left side undoes a pair that the right made.
        self.update(&mut neighbours[1], |after| [right, after], |after| [merged, after]);
        self.update(&mut neighbours[0], |before| [before, left], |before| [before, merged]);
        self.neighbours = neighbours;
    }

    /// Moves each neighbour's weight from its `lost` pair to its `gained` one.
    fn update(
        &mut self,
        side: &mut Neighbours,
        lost: impl Fn(u32) -> Pair,
        gained: impl Fn(u32) -> Pair,
    ) {
        const UNTRACKED: usize = usize::MAX;
        let mut total = self.sites.len();
        for &neighbour in &side.distinct {
            let (count, sites) = &mut side.tallies[neighbour as usize];
            if let Some(occurrences) = self.pairs.get_mut(&lost(neighbour)) {
                occurrences.count -= *count;
            }
            let (pair, len) = (gained(neighbour), std::mem::replace(sites, UNTRACKED));
            if self.is_worth_tracking(pair, *count) {
                self.pairs.insert(pair, Occurrences { count: *count, sites: total..total + len });
                self.queue.push(self.entry(pair, *count));
                (*sites, total) = (total, total + len);
            }
        }
        self.sites.resize(total, 0);
        for (neighbour, site) in side.sites.drain(..) {
            let next = &mut side.tallies[neighbour as usize].1;
            if let Some(slot) = self.sites.get_mut(*next) {
                *slot = site;
                *next += 1;
            }
        }
        side.distinct.drain(..).for_each(|neighbour| side.tallies[neighbour as usize] = (0, 0));
    }
}
