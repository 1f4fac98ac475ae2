//! The threads that particles run on.

use std::sync::OnceLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// More threads than this would only take address space.
const MAX_THREADS: usize = 256;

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

    /// Runs `work` on every thread at once, this one included, and waits for all. `work` is told
    /// whether it is on this one, so that a thread can keep to the data that is in its cache.
    pub fn on_each(&self, work: impl Fn(bool) + Sync) {
        let start = || {
            ThreadPoolBuilder::new()
                .num_threads(self.count - 1)
                .build()
                .ok()
        };
        match self
            .helpers
            .get_or_init(|| (self.count > 1).then(start).flatten())
        {
            Some(helpers) => helpers.in_place_scope(|scope| {
                for _ in 1..self.count {
                    scope.spawn(|_| work(false));
                }
                work(true);
            }),
            None => work(true),
        }
    }
}
