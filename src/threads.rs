//! The threads that particles and overlapping forks run on.

mod overlap;

pub use overlap::OverlapMark;

use std::cell::Cell;
use std::hint::spin_loop;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use fearless_simd::{Level, dispatch};
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

/// More threads than this would only take address space.
const MAX_THREADS: usize = 256;
/// How long a thread spins for another before it sleeps. Waking it takes about as long as a whole
/// operation on a long column, and those follow each other closely.
const SPIN: Duration = Duration::from_micros(200);

thread_local! {
    static IS_HELPER: Cell<bool> = const { Cell::new(false) };
    static IS_SPINNING: Cell<bool> = const { Cell::new(false) };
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

/// Keeps a helper looking for jobs, until none has come for a while.
fn spin_for_jobs() {
    if IS_SPINNING.replace(true) {
        return;
    }
    let mut idle_since = Instant::now();
    while idle_since.elapsed() < SPIN {
        match rayon::yield_now() {
            Some(Yield::Executed) => idle_since = Instant::now(),
            _ => spin_loop(),
        }
    }
    IS_SPINNING.set(false);
}

/// Spins for a while, or until no helper is `busy`.
fn spin_for_helpers(busy: &AtomicUsize) {
    // The last helper has yet to tell the scope, which would put this thread to sleep.
    const GRACE: Duration = Duration::from_micros(1);
    if busy.load(Relaxed) == 0 {
        return;
    }
    let began = Instant::now();
    while busy.load(Relaxed) > 0 && began.elapsed() < SPIN {
        spin_loop();
    }
    let finished = Instant::now();
    while finished.elapsed() < GRACE {
        spin_loop();
    }
}

/// Counting them reads several files.
static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));

struct Helpers {
    pool: ThreadPool,
    /// Only if each thread has a core, since it would otherwise hold up one that has work.
    may_spin: bool,
}

/// Which kind of thread does some shared work.
#[derive(Clone, Copy, PartialEq)]
pub enum ThreadRole {
    Caller,
    Helper,
}

impl ThreadRole {
    /// The next job. The two kinds begin at opposite ends, so each keeps to the data in its cache.
    pub fn take<I: DoubleEndedIterator>(self, jobs: &Mutex<I>) -> Option<I::Item> {
        match self {
            Self::Caller => jobs.lock().next(),
            Self::Helper => jobs.lock().next_back(),
        }
    }
}

/// A pool that starts when it is first needed.
pub struct Threads {
    count: usize,
    /// One thread short of `count`, since the caller works too.
    helpers: OnceLock<Option<Helpers>>,
}

impl Threads {
    /// Without a `count`, one for each core.
    pub fn new(count: Option<usize>) -> Self {
        Self {
            count: count.unwrap_or_else(|| *CORES).clamp(1, MAX_THREADS),
            helpers: OnceLock::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether this thread belongs to a pool.
    pub fn is_helper() -> bool {
        IS_HELPER.get()
    }

    /// Whether there are helpers, and the work in hand is not already shared out among them.
    pub fn are_free(&self) -> bool {
        self.count > 1 && !IS_HELPER.get() && !IS_SHARING.get()
    }

    /// Runs `work` on every thread at once, this one included, and waits for all.
    /// Inside other such work it runs on this thread alone.
    pub fn on_each(&self, work: impl Fn(ThreadRole) + Sync) {
        if !self.are_free() {
            return work(ThreadRole::Caller);
        }
        let start = || {
            let pool = ThreadPoolBuilder::new()
                .num_threads(self.count - 1)
                .start_handler(|_| IS_HELPER.set(true))
                .build();
            Some(Helpers {
                pool: pool.ok()?,
                may_spin: self.count <= *CORES,
            })
        };
        let Some(helpers) = self.helpers.get_or_init(start) else {
            return work(ThreadRole::Caller);
        };
        let _sharing = Sharing::begin();
        let busy = AtomicUsize::new(self.count - 1);
        helpers.pool.in_place_scope(|scope| {
            for _ in 1..self.count {
                scope.spawn(|_| {
                    work(ThreadRole::Helper);
                    if helpers.may_spin && !IS_SPINNING.get() {
                        rayon::spawn(spin_for_jobs);
                    }
                    busy.fetch_sub(1, Relaxed);
                });
            }
            work(ThreadRole::Caller);
            if helpers.may_spin {
                spin_for_helpers(&busy);
            }
        });
    }
}

/// How many items of a long list one job takes. It is fixed, so that sums do not depend on the threads.
pub const BLOCK: usize = 4096;
/// Fewer jobs than this are not worth waking other threads for.
const MIN_SHARED_JOBS: usize = 6;

impl Threads {
    /// For work that already has a thread to itself.
    pub fn alone() -> &'static Self {
        static ALONE: Threads = Threads {
            count: 1,
            helpers: OnceLock::new(),
        };
        &ALONE
    }

    fn shares(&self, jobs: usize) -> bool {
        jobs >= MIN_SHARED_JOBS && self.are_free()
    }

    /// Does all `jobs`, each of some microseconds, in no order.
    #[inline]
    pub fn for_each<I>(&self, jobs: I, work: impl Fn(I::Item) + Sync)
    where
        I: DoubleEndedIterator + ExactSizeIterator + Send,
    {
        if !self.shares(jobs.len()) {
            return jobs.for_each(work);
        }
        let jobs = Mutex::new(jobs);
        // One copy of the pool's code serves every kind of job.
        let take_jobs: &(dyn Fn(ThreadRole) + Sync) = &|role| {
            while let Some(job) = role.take(&jobs) {
                work(job);
            }
        };
        self.on_each(take_jobs);
    }

    /// What `work` gives for each of `jobs`, in their order.
    #[inline]
    pub fn map<I, T>(&self, jobs: I, work: impl Fn(I::Item) -> T + Sync) -> Vec<T>
    where
        I: DoubleEndedIterator + ExactSizeIterator + Send,
        T: Send + Clone + Default,
    {
        let mut results = vec![T::default(); jobs.len()];
        self.for_each(jobs.zip(&mut results), |(job, result)| *result = work(job));
        results
    }

    /// A list of `len` items, of which `items` gives those in any range.
    #[inline]
    pub fn build<T, I>(&self, len: usize, items: impl Fn(Range<usize>) -> I + Sync) -> Vec<T>
    where
        T: Send + Clone + Default,
        I: Iterator<Item = T>,
    {
        let mut built = vec![T::default(); len];
        self.fill(&mut built, items);
        built
    }

    /// Like [`Self::build`], in a `list` that is there already.
    #[inline]
    pub fn fill<T: Send, I>(&self, list: &mut [T], items: impl Fn(Range<usize>) -> I + Sync)
    where
        I: Iterator<Item = T>,
    {
        let ranges = blocks(list.len());
        self.for_each(list.chunks_mut(BLOCK).zip(ranges), |(block, range)| {
            vectorised(
                #[inline(always)]
                || {
                    for (slot, item) in block.iter_mut().zip(items(range)) {
                        *slot = item;
                    }
                },
            );
        });
    }

    /// The items of `source` at `positions`.
    pub fn gather<T: Copy + Default + Send + Sync>(
        &self,
        source: &[T],
        positions: &[u32],
    ) -> Vec<T> {
        let mut gathered = vec![T::default(); positions.len()];
        self.gather_into(&mut gathered, source, positions);
        gathered
    }

    /// Like [`Self::gather`], in a `list` that is as long as `positions`.
    pub fn gather_into<T: Copy + Send + Sync>(
        &self,
        list: &mut [T],
        source: &[T],
        positions: &[u32],
    ) {
        self.fill(list, |range| {
            positions[range].iter().map(|&at| source[at as usize])
        });
    }
}

/// The blocks of a list of `len` items.
pub fn blocks(len: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + ExactSizeIterator {
    (0..len.div_ceil(BLOCK)).map(move |block| block * BLOCK..len.min((block + 1) * BLOCK))
}

/// Runs a loop as compiled for the widest vectors that this processor has. Rust never fuses or
/// reorders operations on floats, so each version gives the same bits.
#[inline(always)]
pub fn vectorised<T>(kernel: impl FnOnce() -> T) -> T {
    dispatch!(Level::new(), _ => kernel())
}
