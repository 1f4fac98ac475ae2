//! The threads that particles and overlapping forks run on.

use std::cell::Cell;
use std::sync::OnceLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// More threads than this would only take address space.
const MAX_THREADS: usize = 256;

thread_local! {
    static IS_HELPER: Cell<bool> = const { Cell::new(false) };
    /// Whether this thread is the caller of an [`Threads::on_each`] that is under way.
    static IS_SHARING: Cell<bool> = const { Cell::new(false) };
}

/// Marks the calling thread for as long as it shares work out.
struct Sharing;

impl Sharing {
    fn begin() -> Self {
        IS_SHARING.set(true);
        Self
    }
}

impl Drop for Sharing {
    fn drop(&mut self) {
        IS_SHARING.set(false);
    }
}

/// A pool that starts when it is first needed.
pub struct Threads {
    count: usize,
    /// One thread short of `count`, since the caller works too.
    helpers: OnceLock<Option<ThreadPool>>,
}

impl Threads {
    /// Without a `count`, one for each core.
    pub fn new(count: Option<usize>) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, Into::into);
        Self {
            count: count.unwrap_or_else(cores).clamp(1, MAX_THREADS),
            helpers: OnceLock::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether this thread belongs to a pool.
    pub(super) fn is_helper() -> bool {
        IS_HELPER.get()
    }

    /// Whether there are helpers, and the work in hand is not already shared out among them.
    pub(super) fn are_free(&self) -> bool {
        self.count > 1 && !IS_HELPER.get() && !IS_SHARING.get()
    }

    /// Runs `work` on every thread at once, this one included, and waits for all. `work` is told
    /// whether it is on this one, so that a thread can keep to the data that is in its cache.
    /// Inside other such work it runs on this thread alone.
    pub fn on_each(&self, work: impl Fn(bool) + Sync) {
        if !self.are_free() {
            return work(true);
        }
        let start = || {
            ThreadPoolBuilder::new()
                .num_threads(self.count - 1)
                .start_handler(|_| IS_HELPER.set(true))
                .build()
                .ok()
        };
        let Some(helpers) = self.helpers.get_or_init(start) else {
            return work(true);
        };
        let _sharing = Sharing::begin();
        helpers.in_place_scope(|scope| {
            for _ in 1..self.count {
                scope.spawn(|_| work(false));
            }
            work(true);
        });
    }
}
