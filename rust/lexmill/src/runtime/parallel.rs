//! The two shapes of parallel work: a list of items, and an ordered stream.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex};

use super::job::REPORT_INTERVAL;
use super::{Error, Job, Result, pool};

impl Job<'_> {
    /// Runs `work` on every item. Each thread has a state of its own, and the states are returned.
    pub fn for_each<T, S: Send>(
        &self,
        items: impl IntoIterator<Item = T, IntoIter: Send>,
        new_state: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let items = items.into_iter();
        let helpers = if items.size_hint().1 == Some(1) { 0 } else { self.threads() - 1 };
        let items = Mutex::new(items);
        let next = || items.lock().unwrap().next();
        let outcomes = Mutex::new(Vec::new());
        let run = |_| {
            let mut state = new_state();
            let outcome = std::iter::from_fn(next)
                .try_for_each(|item| self.check().and_then(|()| work(&mut state, item)))
                .inspect_err(|_| self.stop());
            outcomes.lock().unwrap().push(outcome.map(|()| state));
        };
        pool::run_beside(helpers, &run, || run(0))?;
        let mut outcomes = outcomes.into_inner().unwrap();
        outcomes.sort_by_key(|outcome| matches!(outcome, Err(Error::Stopped)));
        outcomes.into_iter().collect()
    }

    /// The results of `work` on every item, in order.
    pub fn map<T, R: Send>(
        &self,
        items: impl IntoIterator<Item = T, IntoIter: Send>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let keep = |results: &mut Vec<_>, (index, item)| {
            results.push((index, work(item)?));
            Ok(())
        };
        let parts = self.for_each(items.into_iter().enumerate(), Vec::new, keep)?;
        let mut results: Vec<(usize, R)> = parts.into_iter().flatten().collect();
        results.sort_unstable_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Runs `beside` on another thread, if there is one, while this thread runs `own`.
    pub fn join<A, B: Send>(
        &self,
        own: impl FnOnce() -> A,
        beside: impl Fn() -> B + Sync,
    ) -> Result<(A, B)> {
        let result = Mutex::new(None);
        let help = |_| *result.lock().unwrap() = Some(beside());
        let own = pool::run_beside(self.threads().min(2) - 1, &help, own)?;
        Ok((own, result.into_inner().unwrap().unwrap_or_else(beside)))
    }

    /// Combines values two at a time, in a tree.
    pub fn reduce<T: Send>(
        &self,
        mut values: Vec<T>,
        absorb: impl Fn(&mut T, T) + Sync,
    ) -> Result<Option<T>> {
        while values.len() > 1 {
            let absorbed = values.split_off(values.len().div_ceil(2));
            self.map(values.iter_mut().zip(absorbed), |(kept, other)| {
                absorb(kept, other);
                Ok(())
            })?;
        }
        Ok(values.pop())
    }

    /// Passes the items of `source` through `work` to `sink`, in order and in bounded memory.
    ///
    /// `source` and `sink` run on the calling thread, which also works whenever it is free. So a
    /// source may be tied to its thread, as a Python generator can be.
    pub fn stream<T: Send, R: Send, S: Send>(
        &self,
        source: impl Iterator<Item = Result<T>>,
        new_state: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> Result<R> + Sync,
        mut sink: impl FnMut(R) -> Result<()>,
    ) -> Result<Vec<S>> {
        let mut source = source.fuse().peekable();
        let first = source.next().transpose()?;
        let alone = self.threads() == 1 || source.peek().is_none();
        let source = first.map(Ok).into_iter().chain(source);
        let mut own_state = new_state();
        if alone {
            for item in source {
                sink(work(&mut own_state, item?)?)?;
                self.check()?;
            }
            return Ok(vec![own_state]);
        }

        let line = Line::new();
        let states = Mutex::new(Vec::new());
        let help = |_| {
            let mut state = new_state();
            while let Some((index, item)) = line.wait_for_item() {
                line.finish(index, catch_unwind(AssertUnwindSafe(|| work(&mut state, item))));
            }
            states.lock().unwrap().push(state);
        };
        let lead = || line.lead(self, source, |item| work(&mut own_state, item), &mut sink);
        pool::run_beside(self.threads() - 1, &help, lead)??;
        let mut states = states.into_inner().unwrap();
        states.push(own_state);
        Ok(states)
    }
}

type Outcome<R> = std::thread::Result<Result<R>>;

/// The items of a stream that have left the source and not yet reached the sink.
struct Line<T, R> {
    queues: Mutex<Queues<T, R>>,
    item_ready: Condvar,
    outcome_ready: Condvar,
}

struct Queues<T, R> {
    waiting: VecDeque<(usize, T)>,
    /// One slot for each item in flight; the first belongs to item number `delivered`.
    outcomes: VecDeque<Option<Outcome<R>>>,
    delivered: usize,
    closed: bool,
}

/// Releases the helpers however the leader leaves.
struct CloseOnDrop<'a, T, R>(&'a Line<T, R>);

impl<T, R> Drop for CloseOnDrop<'_, T, R> {
    fn drop(&mut self) {
        let mut queues = self.0.queues.lock().unwrap();
        queues.closed = true;
        queues.waiting.clear();
        self.0.item_ready.notify_all();
    }
}

impl<T, R> Line<T, R> {
    fn new() -> Self {
        let queues = Queues {
            waiting: VecDeque::new(),
            outcomes: VecDeque::new(),
            delivered: 0,
            closed: false,
        };
        Self {
            queues: Mutex::new(queues),
            item_ready: Condvar::new(),
            outcome_ready: Condvar::new(),
        }
    }

    fn wait_for_item(&self) -> Option<(usize, T)> {
        let idle = |queues: &mut Queues<T, R>| queues.waiting.is_empty() && !queues.closed;
        self.item_ready.wait_while(self.queues.lock().unwrap(), idle).unwrap().waiting.pop_front()
    }

    fn finish(&self, index: usize, outcome: Outcome<R>) {
        let mut queues = self.queues.lock().unwrap();
        let slot = index - queues.delivered;
        queues.outcomes[slot] = Some(outcome);
        self.outcome_ready.notify_one();
    }

    fn lead(
        &self,
        job: &Job,
        mut source: impl Iterator<Item = Result<T>>,
        mut work: impl FnMut(T) -> Result<R>,
        mut sink: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let _close = CloseOnDrop(self);
        // Enough to keep the helpers busy while this thread waits for a huge page.
        let (max_waiting, max_in_flight) = (2 * job.threads() + 12, 8 * job.threads() + 16);
        let mut exhausted = false;
        loop {
            job.check()?;
            let mut queues = self.queues.lock().unwrap();
            let has_room =
                queues.waiting.len() < max_waiting && queues.outcomes.len() < max_in_flight;
            if let Some(outcome) = queues.outcomes.front_mut().and_then(Option::take) {
                queues.outcomes.pop_front();
                queues.delivered += 1;
                drop(queues);
                sink(outcome.unwrap_or_else(|panic| resume_unwind(panic))?)?;
            } else if has_room && !exhausted {
                let index = queues.delivered + queues.outcomes.len();
                drop(queues);
                let item = source.next().transpose()?;
                let mut queues = self.queues.lock().unwrap();
                if let Some(item) = item {
                    queues.waiting.push_back((index, item));
                    queues.outcomes.push_back(None);
                    self.item_ready.notify_one();
                } else {
                    (exhausted, queues.closed) = (true, true);
                    self.item_ready.notify_all();
                }
            } else if let Some((index, item)) = queues.waiting.pop_front() {
                drop(queues);
                self.finish(index, Ok(work(item)));
            } else if queues.outcomes.is_empty() {
                return Ok(());
            } else {
                drop(self.outcome_ready.wait_timeout(queues, REPORT_INTERVAL).unwrap());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::runtime::{Job, invalid};

    #[test]
    fn a_stream_keeps_its_order() {
        for threads in [1, 2, 7] {
            let mut seen = Vec::new();
            let sink = |square| {
                seen.push(square);
                Ok(())
            };
            let job = Job::new(Some(threads));
            job.stream((0..2000u64).map(Ok), || (), |(), n| Ok(n * n), sink).unwrap();
            assert_eq!(seen, (0..2000).map(|n| n * n).collect::<Vec<_>>());
        }
    }

    #[test]
    fn an_error_ends_an_endless_job_and_is_the_one_returned() {
        let fail = |_: &mut (), n| if n == 500 { Err(invalid!("item {n}")) } else { Ok(()) };
        let streamed = Job::new(Some(4)).stream((0u64..).map(Ok), || (), fail, Ok);
        assert_eq!(streamed.unwrap_err().to_string(), "item 500");
        let listed = Job::new(Some(4)).for_each(0u64.., || (), fail);
        assert_eq!(listed.unwrap_err().to_string(), "item 500");
    }

    #[test]
    #[should_panic(expected = "boom")]
    fn a_panic_in_a_stream_reaches_the_caller() {
        let work = |_: &mut (), n: u64| if n < 100 { Ok(()) } else { panic!("boom") };
        Job::new(Some(3)).stream((0..).map(Ok), || (), work, Ok).unwrap();
    }
}
