//! Counts the memory that values keep alive, without a global allocator.
//!
//! Every allocation holds a [`Charge`] against the [`MemoryPool`] that was entered on its thread when
//! it was made, and gives it back when it is dropped, wherever that happens. What forks share is
//! one allocation, so it counts once.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::future::{Future, poll_fn};
use std::pin::pin;
use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicU32, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst,
};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use im::OrdMap;
use parking_lot::Mutex;

/// Charges are kept in units of this many bytes, so that one fits in 32 bits.
const UNIT: usize = 16;
/// What an allocator adds to each block.
const OVERHEAD: usize = 16;
/// How many units a thread may owe to a pool other than its own before it settles up.
const FOREIGN_BATCH: i64 = 2048;
/// How many containers may be in the middle of being dropped on one stack.
const DROP_DEPTH: u32 = 24;
/// Up to this many bytes are freed within a few milliseconds.
const QUICKLY_FREED: usize = 8 << 20;
/// What a world that is already at its limit may use in passing, in order to read or shrink.
const WORKING_ROOM: usize = 256 << 10;
const UNMETERED: u32 = 0;

struct Balance {
    id: u32,
    units: AtomicI64,
    closed: AtomicBool,
    parent: Option<MemoryPool>,
    /// The bytes that were alive when it was first seen above its limit, or 0 while it is within it.
    first_excess: AtomicUsize,
    /// In a root, the threads that are freeing what stopped evaluations had built.
    freeing: Mutex<Vec<FreeingThread>>,
}

struct FreeingThread {
    /// A child of the system's `fork` inherits this record, but not the thread.
    process: u32,
    /// The thread drops the sender as it ends.
    ended: Receiver<()>,
}

/// Balances that are open, or whose allocations are still alive. It has no lock, which another
/// thread could be holding when the process forks.
static BALANCES: LazyLock<ArcSwap<OrdMap<u32, Arc<Balance>>>> = LazyLock::new(ArcSwap::default);

impl Balance {
    fn add(&self, units: i64) {
        let mut balance = Some(self);
        while let Some(current) = balance {
            current.units.fetch_add(units, SeqCst);
            balance = current.parent.as_ref().map(|parent| &*parent.0.0);
        }
        self.forget_if_done();
    }

    fn forget_if_done(&self) {
        if self.closed.load(SeqCst) && self.units.load(SeqCst) <= 0 {
            BALANCES.rcu(|balances| balances.without(&self.id));
        }
    }
}

fn post(id: u32, units: i64) {
    if id != UNMETERED && units != 0 {
        let balance = BALANCES.load().get(&id).cloned();
        if let Some(balance) = balance {
            balance.add(units);
        }
    }
}

/// What this thread has not yet posted to the balances.
struct Pending {
    pool: Cell<u32>,
    units: Cell<i64>,
    foreign: Cell<(u32, i64)>,
    drop_depth: Cell<u32>,
    has_postponed: Cell<bool>,
}

thread_local! {
    static PENDING: Pending = const {
        Pending {
            pool: Cell::new(UNMETERED),
            units: Cell::new(0),
            foreign: Cell::new((UNMETERED, 0)),
            drop_depth: Cell::new(0),
            has_postponed: Cell::new(false),
        }
    };
    static POSTPONED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

impl Pending {
    fn flush(&self) {
        post(self.pool.get(), self.units.take());
        let (pool, units) = self.foreign.take();
        post(pool, units);
    }

    #[cold]
    fn release_foreign(&self, pool: u32, units: i64) {
        let (last, owed) = self.foreign.get();
        if last == pool && owed > -FOREIGN_BATCH && units < FOREIGN_BATCH {
            self.foreign.set((pool, owed - units));
        } else if units >= FOREIGN_BATCH {
            post(pool, -units);
        } else {
            self.foreign.set((pool, -units));
            post(last, owed);
        }
    }
}

/// The memory of one world and its descendants.
#[derive(Clone)]
pub struct MemoryPool(Arc<Opened>);

struct Opened(Arc<Balance>);

impl Drop for Opened {
    fn drop(&mut self) {
        self.0.closed.store(true, SeqCst);
        self.0.forget_if_done();
    }
}

impl MemoryPool {
    /// Opens a pool whose charges also count against `parent`.
    pub fn open(parent: Option<&Self>) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let id = NEXT.fetch_add(1, Relaxed).max(1);
        let units = AtomicI64::new(0);
        let closed = AtomicBool::new(false);
        let balance = Arc::new(Balance {
            id,
            units,
            closed,
            parent: parent.cloned(),
            first_excess: AtomicUsize::new(0),
            freeing: Mutex::default(),
        });
        BALANCES.rcu(|balances| balances.update(id, balance.clone()));
        Self(Arc::new(Opened(balance)))
    }

    /// The bytes that are alive, as far as other threads have reported them.
    pub fn used(&self) -> usize {
        let balance = &self.0.0;
        PENDING.with(|pending| {
            if pending.pool.get() == balance.id && pending.units.get() != 0 {
                balance.add(pending.units.take());
            }
            pending.flush();
        });
        usize::try_from(balance.units.load(Relaxed)).unwrap_or(0) * UNIT
    }

    /// The most bytes that an evaluation which starts now may keep alive. That is `limit`, or for a
    /// full pool a little more than it holds, so that its world can still be read and emptied.
    pub fn ceiling(&self, limit: usize) -> usize {
        let used = self.used();
        let first_excess = &self.0.0.first_excess;
        if used <= limit {
            first_excess.store(0, Relaxed);
            return limit.max(used + WORKING_ROOM);
        }
        let first = first_excess.compare_exchange(0, used, Relaxed, Relaxed);
        let first = first.err().unwrap_or(used);
        // Emptying what forks share copies it, but not even that may go on without end.
        used.min(2 * first + WORKING_ROOM) + WORKING_ROOM
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn root(&self) -> &Balance {
        let mut balance = &self.0.0;
        while let Some(parent) = &balance.parent {
            balance = &parent.0.0;
        }
        balance
    }

    /// Drops `garbage` of this pool's, on another thread if that could take long.
    pub fn free(&self, garbage: impl Send + 'static) {
        if self.used() > QUICKLY_FREED {
            let (ending, ended) = mpsc::channel();
            let free = move || {
                drop(garbage);
                PENDING.with(Pending::flush);
                drop(ending);
            };
            // If no thread can be started, dropping the closure frees it here.
            drop(std::thread::Builder::new().spawn(free));
            let mut freeing = self.root().freeing.lock();
            freeing.retain(|thread| thread.ended.try_recv() == Err(TryRecvError::Empty));
            let process = std::process::id();
            freeing.push(FreeingThread { process, ended });
        }
    }

    /// Waits until nothing that was given to [`Self::free`] counts any more.
    pub fn finish_freeing(&self) {
        for thread in self.root().freeing.lock().drain(..) {
            if thread.process == std::process::id() {
                let _ = thread.ended.recv();
            }
        }
    }

    /// Charges what this thread allocates to this pool until the guard is dropped. The guard
    /// must not live across an `await`: use [`Self::scope`] there.
    pub fn enter(&self) -> impl Drop + use<> {
        struct Entered(u32, std::marker::PhantomData<*const ()>);
        impl Drop for Entered {
            fn drop(&mut self) {
                switch_to(self.0);
            }
        }
        Entered(switch_to(self.0.0.id), std::marker::PhantomData)
    }

    /// Charges what `future` allocates to this pool, on whichever thread polls it.
    pub async fn scope<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        poll_fn(|context| {
            let _entered = self.enter();
            future.as_mut().poll(context)
        })
        .await
    }
}

fn switch_to(pool: u32) -> u32 {
    PENDING.with(|pending| {
        if pending.pool.get() != pool {
            pending.flush();
        }
        pending.pool.replace(pool)
    })
}

/// Bytes held against a pool for as long as this lives. A clone is a new charge.
pub struct Charge {
    pool: u32,
    units: u32,
}

impl Charge {
    /// Charges for one allocation of `bytes`.
    #[inline]
    pub fn new(bytes: usize) -> Self {
        Self::of_units(u32::try_from(bytes.saturating_add(OVERHEAD) / UNIT).unwrap_or(u32::MAX))
    }

    #[inline]
    fn of_units(units: u32) -> Self {
        PENDING.with(|pending| {
            pending.units.set(pending.units.get() + i64::from(units));
            Self {
                pool: pending.pool.get(),
                units,
            }
        })
    }

    pub fn bytes(&self) -> usize {
        self.units as usize * UNIT
    }
}

impl Clone for Charge {
    #[inline]
    fn clone(&self) -> Self {
        Self::of_units(self.units)
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        PENDING.with(|pending| {
            let units = i64::from(self.units);
            if pending.pool.get() == self.pool {
                pending.units.set(pending.units.get() - units);
            } else {
                pending.release_foreign(self.pool, units);
            }
        });
    }
}

/// `make_mut`, with the copying kept out of the caller's code.
#[inline(always)]
pub fn unshare<T: Clone>(shared: &mut triomphe::Arc<T>) -> &mut T {
    #[inline(never)]
    fn copy<T: Clone>(shared: &mut triomphe::Arc<T>) -> &mut T {
        triomphe::Arc::make_mut(shared)
    }
    if shared.is_unique() {
        triomphe::Arc::get_mut(shared).expect("nothing else can share what we borrow")
    } else {
        copy(shared)
    }
}

/// Drops the contents of a container. Beyond a small depth the work is postponed to the outermost
/// drop, so that no nesting of values can overflow the stack.
#[inline]
pub fn drop_nested<T: 'static>(contents: T) {
    let depth = PENDING.with(|pending| pending.drop_depth.replace(pending.drop_depth.get() + 1));
    if depth < DROP_DEPTH {
        drop(contents);
    } else {
        postpone(Box::new(contents));
    }
    PENDING.with(|pending| {
        if depth == 0 && pending.has_postponed.get() {
            drop_postponed();
            pending.has_postponed.set(false);
        }
        pending.drop_depth.set(depth);
    });
}

#[cold]
fn postpone(contents: Box<dyn Any>) {
    PENDING.with(|pending| pending.has_postponed.set(true));
    let _ = POSTPONED.try_with(|queue| queue.borrow_mut().push(contents));
}

#[cold]
fn drop_postponed() {
    while let Ok(Some(contents)) = POSTPONED.try_with(|queue| queue.borrow_mut().pop()) {
        drop(contents);
    }
}
