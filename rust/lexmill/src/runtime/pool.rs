//! Worker threads that are kept between calls and survive `fork`.
//!
//! A call takes a whole pool for itself, so a short call never waits behind a long one. The list
//! of idle pools is only ever tried, never waited for: a child that inherits it locked still runs.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rayon::Yield;

use super::{Result, invalid};

static IDLE: Mutex<Vec<Pool>> = Mutex::new(Vec::new());
static USABLE_CPUS: AtomicUsize = AtomicUsize::new(0);
const MAX_IDLE_POOLS: usize = 4;
const LINGERING: Duration = Duration::from_micros(300);

struct Pool {
    workers: rayon::ThreadPool,
    handles: Vec<JoinHandle<()>>,
    process: u32,
}

impl Pool {
    fn start(threads: usize) -> Result<Self> {
        let mut handles = Vec::new();
        let workers = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .spawn_handler(|worker| {
                handles.push(thread::Builder::new().name("lexmill".into()).spawn(|| worker.run())?);
                Ok(())
            })
            .build()
            .map_err(|error| invalid!("cannot start {threads} threads ({error}); use fewer"))?;
        Ok(Self { workers, handles, process: std::process::id() })
    }

    fn take_idle(threads: usize) -> Option<Self> {
        let process = std::process::id();
        let mut idle = IDLE.try_lock().ok()?;
        let fits = |pool: &Self| pool.process == process && pool.handles.len() == threads;
        let index = idle.iter().position(fits)?;
        Some(idle.remove(index))
    }

    fn put_back(self) {
        let surplus = match IDLE.try_lock() {
            Ok(mut idle) => {
                idle.push(self);
                (idle.len() > MAX_IDLE_POOLS).then(|| idle.remove(0))
            }
            Err(_) => Some(self),
        };
        if let Some(pool) = surplus {
            pool.stop();
        }
    }

    fn stop(self) {
        if self.process != std::process::id() {
            // Its threads stayed behind in the parent, perhaps holding its locks.
            return std::mem::forget(self);
        }
        drop(self.workers);
        for handle in self.handles {
            handle.join().expect("rayon catches the panics of its tasks");
        }
    }
}

/// Runs `task(1)` to `task(helpers)` on pool threads while this thread runs `own`.
pub(super) fn run_beside<R>(
    helpers: usize,
    task: &(dyn Fn(usize) + Sync),
    own: impl FnOnce() -> R,
) -> Result<R> {
    if helpers == 0 {
        return Ok(own());
    }
    let pool = Pool::take_idle(helpers).map_or_else(|| Pool::start(helpers), Ok)?;
    let working = AtomicUsize::new(helpers);
    let result = pool.workers.in_place_scope(|scope| {
        scope.spawn_broadcast(|_, worker| {
            task(worker.index() + 1);
            working.fetch_sub(1, Relaxed);
        });
        pool.workers.spawn_broadcast(|_| linger(|| rayon::yield_now() == Some(Yield::Executed)));
        let result = own();
        linger(|| working.load(Relaxed) == 0);
        result
    });
    pool.put_back();
    Ok(result)
}

/// Waits briefly without sleeping. Work often comes in quick rounds, and a wake-up can take longer
/// than a round does.
fn linger(is_over: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_over() && start.elapsed() < LINGERING {
        thread::yield_now();
    }
}

/// Ends every idle thread, so that the process forks with none. They restart on demand.
pub fn prepare_for_fork() {
    USABLE_CPUS.store(0, Relaxed);
    let idle = IDLE.try_lock().map(|mut idle| std::mem::take(&mut *idle));
    idle.unwrap_or_default().into_iter().for_each(Pool::stop);
}

/// The CPUs that affinity and quotas allow. Kept, because finding out reads several files.
pub fn usable_cpus() -> usize {
    if USABLE_CPUS.load(Relaxed) == 0 {
        USABLE_CPUS.store(thread::available_parallelism().map_or(1, usize::from), Relaxed);
    }
    USABLE_CPUS.load(Relaxed).max(1)
}
