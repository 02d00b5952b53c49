//! Merges the most frequent pair, again and again, touching only the places where it occurs.
//!
//! The order is the reference's: highest count, then smallest (left id, right id). A pair is born
//! in one merge, with all its occurrences, and from then on its count only falls. So its sites are
//! listed once, and a pair born rare can be left untracked until the frequent ones run out.
//!
//! Merges are made in rounds, on all threads. A round takes the best pairs for as long as none can
//! overlap an earlier one, so that their counts stand. No pair born meanwhile could come between
//! them: it is no more frequent than the overlapping pair that it replaces, and has a larger id.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use super::queue::{Entry, Queue};
use super::words::{self, ByPair, Merge, Pair, Shard, Symbol};
use crate::bpe::model::Model;
use crate::runtime::{Job, Lexicon, Result, TotalCounts, ensure};

/// Fewer sites than this are not worth waking a thread for.
const LEAST_SHARED_SITES: usize = 500;
/// A longer list of sites has its own memory, which is freed when it has served.
const MOST_POOLED: usize = 200;

pub struct Limits {
    pub vocab_size: usize,
    pub min_count: u64,
    pub length: usize,
    /// Added tokens, which no merge may spell: they are matched and decoded by rules of their own.
    pub reserved: Lexicon,
}

struct Occurrences {
    count: AtomicU64,
    sites: Sites,
}

/// Most lists are short, and allocating and freeing each would take longer than using it.
enum Sites {
    Own(Box<[u32]>),
    Pooled { pool: u32, start: u32, len: u32 },
}

/// A pair, its count and its sites.
type Birth = (Pair, u64, Sites);

/// What one thread found out from the neighbours of a round's merges.
#[derive(Default)]
struct Changes {
    /// By symbol: the summed weight, and the number of sites or, later, where the next one goes.
    tallies: Vec<(u64, usize)>,
    distinct: Vec<u32>,
    births: Vec<Birth>,
    /// To pairs that were born in the same round.
    losses: Vec<(Pair, u64)>,
    pool_number: u32,
    /// Short lists of sites, from all rounds.
    pool: Vec<u32>,
}

struct Learner {
    shards: Vec<Shard>,
    symbols: Vec<Symbol>,
    limits: Limits,
    /// Pairs with a lower count are not tracked.
    floor: u64,
    pairs: HashMap<Pair, Occurrences>,
    queue: Queue,
    /// One for each thread, in the order of their pools.
    changes: Vec<Changes>,
}

/// Adds the learnt tokens to `tokens`, which are those of `model`, and returns their merges.
pub fn learn(
    counts: TotalCounts,
    model: &Model,
    tokens: &mut Lexicon,
    limits: Limits,
    job: &Job,
) -> Result<Vec<[u32; 3]>> {
    let wanted = limits.vocab_size - tokens.len();
    job.begin("merging", "merges", Some(wanted as u64));
    let symbol = |id| {
        let token = tokens.text(id);
        let bare = token.strip_suffix(&model.alphabet.suffix).unwrap_or(&token);
        Symbol { id, slots: 1, length: bare.chars().count() as u32 }
    };
    let mut learner = Learner {
        shards: words::shards(&counts, model, job)?,
        symbols: (0..tokens.len() as u32).map(symbol).collect(),
        floor: limits.min_count.max(guess_floor(&counts, wanted)),
        limits,
        pairs: HashMap::default(),
        queue: Queue::new(),
        changes: (0..job.threads() as u32)
            .map(|pool_number| Changes { pool_number, ..Changes::default() })
            .collect(),
    };
    counts.free(job)?;
    learner.index(job)?;

    let mut merges = Vec::new();
    while tokens.len() < learner.limits.vocab_size {
        let round = learner.choose_round(tokens);
        ensure!(
            learner.symbols.len() <= words::NONE as usize,
            "too many merges spell tokens that are there already"
        );
        if !round.is_empty() {
            let id = |symbol: u32| learner.symbols[symbol as usize].id;
            merges.extend(
                round.iter().map(|merge| [merge.pair[0], merge.pair[1], merge.merged].map(id)),
            );
            learner.merge(&round, job)?;
            job.advance(round.len())?;
        } else if learner.floor > learner.limits.min_count {
            learner.floor = learner.limits.min_count.max(learner.floor / 8);
            learner.index(job)?;
        } else {
            break;
        }
    }
    Ok(merges)
}

/// A guess, from a sample, at a count below that of the last merge. A wrong one costs only time.
fn guess_floor(counts: &TotalCounts, merges: usize) -> u64 {
    let (shares, mut sample) = (counts.len().div_ceil(100_000), vec![0]);
    counts.for_each_of_share((0, shares), |_, count| sample.push(count));
    let rank = (2 * merges / shares).min(sample.len().saturating_sub(2));
    *sample.select_nth_unstable_by_key(rank, |&count| Reverse(count)).1
}

impl Learner {
    /// Counts all pairs afresh, and lists the sites of those worth tracking.
    fn index(&mut self, job: &Job) -> Result<()> {
        self.pairs.clear();
        self.queue = Queue::new();
        self.changes.iter_mut().for_each(|own| own.pool.clear());
        let symbols = &self.symbols;
        let tallies = job.map(&self.shards, |shard| {
            let mut tallies = ByPair::<(u64, usize)>::new(symbols.len());
            shard.each_pair(symbols, job, |pair, _, weight| {
                let tally = tallies.at(pair);
                *tally = (tally.0 + weight, tally.1 + 1);
            })?;
            Ok(tallies.into_entries().filter(|(_, tally)| tally.1 > 0).collect::<HashMap<_, _>>())
        })?;
        let mut totals = HashMap::<Pair, (u64, usize)>::default();
        for (&pair, tally) in tallies.iter().flatten() {
            let total = totals.entry(pair).or_default();
            *total = (total.0 + tally.0, total.1 + tally.1);
        }
        totals.retain(|&pair, total| self.is_worth_tracking(pair, total.0));
        let empty = |(pair, (count, sites))| Ok((pair, count, vec![0; sites]));
        let mut births = job.map(totals, empty)?;

        // Each shard fills its own part of every list.
        let mut parts: Vec<_> = tallies.iter().map(|_| Vec::new()).collect();
        for (pair, _, sites) in &mut births {
            let mut rest = &mut sites[..];
            for (parts, tallies) in parts.iter_mut().zip(&tallies) {
                let part = tallies.get(pair).and_then(|tally| rest.split_off_mut(..tally.1));
                parts.extend(part.map(|part| (*pair, part)));
            }
        }
        job.map(self.shards.iter().zip(parts), |(shard, parts)| {
            let mut unfilled = ByPair::<&mut [u32]>::new(symbols.len());
            parts.into_iter().for_each(|(pair, part)| *unfilled.at(pair) = part);
            shard.each_pair(symbols, job, |pair, site, _| {
                if let Some(slot) = unfilled.at(pair).split_off_first_mut() {
                    *slot = site;
                }
            })
        })?;
        for (pair, count, sites) in births {
            self.track((pair, count, Sites::Own(sites.into())));
        }
        Ok(())
    }

    #[inline]
    fn is_worth_tracking(&self, pair: Pair, count: u64) -> bool {
        let [left, right] = pair.map(|symbol| self.symbols[symbol as usize].length as usize);
        count >= self.floor && (left + right < self.limits.length || left + right == 2)
    }

    fn track(&mut self, (pair, count, sites): Birth) {
        self.pairs.insert(pair, Occurrences { count: count.into(), sites });
        self.queue.push((
            count,
            Reverse(pair.map(|symbol| self.symbols[symbol as usize].id)),
            pair,
        ));
    }

    /// The best pair, unless an untracked one could be as good.
    fn pop(&mut self) -> Option<Entry> {
        let count_of = |pair| Some(self.pairs.get(&pair)?.count.load(Relaxed));
        self.queue.pop(|pair| count_of(pair).filter(|&count| count >= self.floor))
    }

    /// Takes the next merges from the queue, and adds their tokens and symbols.
    fn choose_round(&mut self, tokens: &mut Lexicon) -> Vec<Merge> {
        let mut round = Vec::<Merge>::new();
        while tokens.len() < self.limits.vocab_size
            && let Some(entry @ (_, _, pair @ [left, right])) = self.pop()
        {
            if round.iter().any(|earlier| earlier.pair[1] == left || earlier.pair[0] == right) {
                self.queue.push(entry);
                break;
            }
            let sites = match self.pairs.remove(&pair).expect("it is tracked").sites {
                Sites::Own(sites) => sites,
                Sites::Pooled { pool, start, len } => {
                    self.changes[pool as usize].pool[start as usize..][..len as usize].into()
                }
            };
            let ([first, second], known) =
                (pair.map(|own| self.symbols[own as usize]), tokens.len());
            let spelling = [tokens.get(first.id), tokens.get(second.id)].concat();
            if self.limits.reserved.find(&spelling).is_some() {
                continue;
            }
            let id = tokens.intern(&spelling);
            round.push(Merge { pair, merged: self.symbols.len() as u32, sites });
            let (slots, length) = (first.slots + second.slots, first.length + second.length);
            self.symbols.push(Symbol { id, slots, length });
            // The argument above fails if the pair overlaps itself, or if its id is an old one.
            if left == right || tokens.len() == known {
                break;
            }
        }
        round
    }

    fn merge(&mut self, round: &[Merge], job: &Job) -> Result<()> {
        let sites: usize = round.iter().map(|merge| merge.sites.len()).sum();
        let job = if sites < LEAST_SHARED_SITES { &Job::new(Some(1)) } else { job };
        job.map(&mut self.shards, |shard| {
            shard.merge(round, &self.symbols);
            Ok(())
        })?;
        let mut changes = std::mem::take(&mut self.changes);
        let spares = Mutex::new(changes.iter_mut());
        let spare = || spares.lock().unwrap().next().expect("there is one for each thread");
        job.for_each(0..2 * round.len(), spare, |changes, task| {
            self.recount(round, task / 2, task % 2, changes);
            Ok(())
        })?;
        changes.iter_mut().flat_map(|own| own.births.drain(..)).for_each(|birth| self.track(birth));
        for (pair, loss) in changes.iter_mut().flat_map(|own| own.losses.drain(..)) {
            self.pairs.entry(pair).and_modify(|own| *own.count.get_mut() -= loss);
        }
        self.changes = changes;
        Ok(())
    }

    /// Moves the weight of each neighbour on one side of a merge from its old pair to its new one.
    fn recount(&self, round: &[Merge], index: usize, side: usize, changes: &mut Changes) {
        const UNTRACKED: usize = usize::MAX;
        let (Changes { tallies, distinct, births, losses, pool_number, pool }, merge) =
            (changes, &round[index]);
        let neighbours = || self.shards.iter().map(|shard| &shard.neighbours[side][index]);
        let beside = |symbol, own| if side == 0 { [symbol, own] } else { [own, symbol] };
        tallies.resize(self.symbols.len(), (0, 0));
        neighbours().flatten().for_each(|(neighbour, _)| {
            let tally = &mut tallies[neighbour.symbol() as usize];
            if tally.1 == 0 {
                distinct.push(neighbour.symbol());
            }
            *tally = (tally.0 + neighbour.weight(), tally.1 + 1);
        });
        // All are looked up before any is written, as an atomic write would hold the lookups up.
        let old_pair = |symbol: u32| beside(symbol, merge.pair[side]);
        let old: Vec<_> =
            distinct.iter().map(|&symbol| self.pairs.get(&old_pair(symbol))).collect();
        let mut lists = Vec::new();
        for (&symbol, old) in distinct.iter().zip(old) {
            let (count, sites) = std::mem::replace(&mut tallies[symbol as usize], (0, UNTRACKED));
            match old {
                Some(old) => drop(old.count.fetch_sub(count, Relaxed)),
                None if symbol >= round[0].merged => losses.push((old_pair(symbol), count)),
                None => {}
            }
            if self.is_worth_tracking(beside(symbol, merge.merged), count) {
                lists.push((symbol, count, sites));
            }
        }
        // Long lists go last, and leave the pool again.
        let fits = u32::try_from(pool.len() + MOST_POOLED * lists.len()).is_ok();
        let is_pooled = |sites: usize| fits && sites <= MOST_POOLED;
        let mut kept = pool.len();
        let mut end =
            kept + lists.iter().map(|list| list.2).filter(|&sites| is_pooled(sites)).sum::<usize>();
        for &(symbol, _, sites) in &lists {
            let next = if is_pooled(sites) { &mut kept } else { &mut end };
            tallies[symbol as usize].1 = std::mem::replace(next, *next + sites);
        }
        pool.resize(end, 0);
        neighbours().flatten().for_each(|&(neighbour, site)| {
            let next = &mut tallies[neighbour.symbol() as usize].1;
            if let Some(slot) = pool.get_mut(*next) {
                (*slot, *next) = (site, *next + 1);
            }
        });
        births.extend(lists.into_iter().map(|(symbol, count, len)| {
            let start = tallies[symbol as usize].1 - len;
            let sites = match is_pooled(len) {
                true => Sites::Pooled { pool: *pool_number, start: start as u32, len: len as u32 },
                false => Sites::Own(pool[start..][..len].into()),
            };
            (beside(symbol, merge.merged), count, sites)
        }));
        pool.truncate(kept);
        distinct.drain(..).for_each(|symbol| tallies[symbol as usize] = (0, 0));
    }
}
