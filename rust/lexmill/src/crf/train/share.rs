//! A run of examples that one thread adds to its gradient in order, so that the sum is repeatable.
//!
//! Cores differ in speed. So a thread that has finished its own share works out examples a little
//! ahead in another, and leaves their counts for the owner to add. The owner never waits: it works
//! out for itself whatever is not ready.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use crate::crf::lattice::Counts;

/// Helpers keep this many examples ahead, so that the owner seldom repeats their work.
const LEAD: usize = 8;
/// Helpers hold off while the counts that are ready have this many cells.
const MAX_CELLS: usize = 1 << 22;

/// An example's loss and counts.
pub type Worked = (f64, Counts);

/// On cache lines of its own, because its owner locks it for every example.
#[repr(align(128))]
pub struct Share {
    pub examples: Range<usize>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The first example that the owner has not begun.
    owner: usize,
    /// The first that no helper has taken.
    helpers: usize,
    ready: BTreeMap<usize, Worked>,
    cells: usize,
}

impl Share {
    pub fn new(examples: Range<usize>) -> Self {
        let progress = Progress { owner: examples.start, ..Progress::default() };
        Self { examples, progress: progress.into() }
    }

    /// The owner comes to an example. Returns it if a helper has worked it out.
    pub fn reach(&self, example: usize) -> Option<Worked> {
        let mut progress = self.progress.lock().unwrap();
        progress.owner = example + 1;
        progress.ready.remove(&example).inspect(|worked| progress.cells -= worked.1.cells())
    }

    /// An example for a helper to work out.
    pub fn take(&self) -> Option<usize> {
        let mut progress = self.progress.lock().unwrap();
        let example = progress.helpers.max(progress.owner + LEAD);
        (example < self.examples.end && progress.cells < MAX_CELLS).then(|| {
            progress.helpers = example + 1;
            example
        })
    }

    pub fn hand_in(&self, example: usize, worked: Worked) {
        let mut progress = self.progress.lock().unwrap();
        if example >= progress.owner {
            progress.cells += worked.1.cells();
            progress.ready.insert(example, worked);
        }
    }
}
