//! The context of one long call: its threads, its progress and its cancellation.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::{Error, Result, pool};

pub(super) const REPORT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub stage: &'static str,
    pub unit: &'static str,
    pub done: u64,
    pub total: Option<u64>,
}

type Watcher<'a> = &'a (dyn Fn(Progress) -> Result<()> + Sync);

pub struct Job<'a> {
    threads: usize,
    watcher: Option<Watcher<'a>>,
    owner: ThreadId,
    stopped: AtomicBool,
    done: AtomicU64,
    /// The current stage, and when it was last reported.
    report: Mutex<(Progress, Instant)>,
}

impl<'a> Job<'a> {
    /// A job on `threads` threads, the calling one included. `None` takes every usable CPU.
    pub fn new(threads: Option<usize>) -> Self {
        let progress = Progress { stage: "", unit: "", done: 0, total: None };
        Self {
            threads: threads.unwrap_or_else(pool::usable_cpus).max(1),
            watcher: None,
            owner: thread::current().id(),
            stopped: AtomicBool::new(false),
            done: AtomicU64::new(0),
            report: Mutex::new((progress, Instant::now())),
        }
    }

    /// Calls `watcher` on this thread, ten times a second. An error from it stops the job.
    pub fn watched_by(self, watcher: Watcher<'a>) -> Self {
        Self { watcher: Some(watcher), ..self }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn begin(&self, stage: &'static str, unit: &'static str, total: Option<u64>) {
        self.done.store(0, Relaxed);
        self.report.lock().unwrap().0 = Progress { stage, unit, done: 0, total };
    }

    /// Takes up a stage that earlier jobs began. It reports at once, as each may be too brief to.
    pub fn resume(
        &self,
        stage: &'static str,
        unit: &'static str,
        done: usize,
        total: usize,
    ) -> Result<()> {
        self.begin(stage, unit, Some(total as u64));
        self.done.store(done as u64, Relaxed);
        let progress = Progress { stage, unit, done: done as u64, total: Some(total as u64) };
        self.watcher.filter(|_| done > 0).map_or(Ok(()), |watcher| watcher(progress))
    }

    /// Records finished work, then does as [`Job::check`].
    pub fn advance(&self, units: usize) -> Result<()> {
        self.done.fetch_add(units as u64, Relaxed);
        self.check()
    }

    /// Fails if the job should stop. Any thread may call it.
    pub fn check(&self) -> Result<()> {
        if self.stopped.load(Relaxed) {
            return Err(Error::Stopped);
        }
        let Some(watcher) = self.watcher.filter(|_| thread::current().id() == self.owner) else {
            return Ok(());
        };
        let mut report = self.report.lock().unwrap();
        if report.1.elapsed() < REPORT_INTERVAL {
            return Ok(());
        }
        report.1 = Instant::now();
        let progress = Progress { done: self.done.load(Relaxed), ..report.0 };
        drop(report);
        watcher(progress)
    }

    pub(super) fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }
}
