//! The meter: fuel, time, memory and cancellation for one evaluation and all that it starts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::{Account, Code, Error, Result, Shape, Value};

/// The most calls that may be in progress in one computation.
pub const MAX_CALL_DEPTH: usize = 10_000;
/// The most evaluations that may be in progress inside one another.
pub const MAX_NESTING: u32 = 64;

/// The steps between two looks at the clock: some ten microseconds. Other tasks wait for many
/// slices, since tokio polls its timers and sockets only once in 61 turns.
const SLICE: i64 = 2048;
/// How many bytes can be allocated, copied or scanned for one step of fuel.
const BYTES_PER_STEP: usize = 32;
/// Smaller allocations are checked together, once they add up to this.
const LARGE_ALLOCATION: usize = 16 << 10;

/// Runs one level of a recursive walk, on a new stack segment if this one is nearly used up.
#[inline]
pub fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(64 << 10, 1 << 20, level)
}

/// Stops evaluations from another thread. Clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// A token that is not yet cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes every evaluation that was given this token fail with `cancelled`.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether [`Self::cancel`] was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// What one level of a meter allows. A level adds to those around it and never loosens them.
#[derive(Default)]
pub struct Bounds {
    pub fuel: Option<u64>,
    pub time: Option<Duration>,
    pub memory: Option<(Account, usize)>,
    pub cancel: Vec<CancelToken>,
}

struct Level {
    outer: Option<Arc<Level>>,
    number: u32,
    bounds: Bounds,
    deadline: Option<Instant>,
    fuel_used: AtomicU64,
    memory_ceiling: usize,
    /// The narrowest memory limit of this level and those around it.
    memory_limit: usize,
}

impl Level {
    fn new(bounds: Bounds, outer: Option<Arc<Self>>) -> Arc<Self> {
        let (limit, memory_ceiling) = match &bounds.memory {
            Some((account, limit)) => (*limit, account.ceiling(*limit)),
            None => (usize::MAX, usize::MAX),
        };
        Arc::new(Self {
            number: outer.as_ref().map_or(0, |outer| outer.number + 1),
            deadline: bounds
                .time
                .and_then(|time| Instant::now().checked_add(time)),
            fuel_used: AtomicU64::new(0),
            memory_ceiling,
            memory_limit: limit.min(
                outer
                    .as_ref()
                    .map_or(usize::MAX, |outer| outer.memory_limit),
            ),
            bounds,
            outer,
        })
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| level.outer.as_deref())
    }

    /// Adds `steps` to every level, and fails with the outermost limit that is passed.
    fn charge(&self, steps: u64) -> Result<()> {
        let now = Instant::now();
        self.chain()
            .filter_map(|level| level.passed(steps, now))
            .last()
            .map_or(Ok(()), Err)
    }

    fn passed(&self, steps: u64, now: Instant) -> Option<Error> {
        let Bounds {
            fuel, time, cancel, ..
        } = &self.bounds;
        let out_of_fuel =
            fuel.filter(|&fuel| self.fuel_used.fetch_add(steps, Relaxed) + steps > fuel);
        let error = if cancel.iter().any(CancelToken::is_cancelled) {
            Error::new(Code::Cancelled, "the evaluation was cancelled")
        } else if let Some(fuel) = out_of_fuel {
            Error::new(
                Code::LimitFuel,
                format!("the evaluation used more than its {fuel} steps of fuel"),
            )
            .with_hint(self.remedy(
                "look for a loop that never ends",
                "--max-fuel",
                "fuel",
            ))
        } else if self.deadline.is_some_and(|deadline| now >= deadline) {
            let seconds = time.unwrap_or_default().as_secs_f64();
            Error::new(
                Code::LimitTime,
                format!("the evaluation took longer than its {seconds} s"),
            )
            .with_hint(self.remedy(
                "look for a loop that never ends",
                "--timeout",
                "seconds",
            ))
        } else {
            return None;
        };
        Some(error.beyond_level(self.number))
    }

    fn remedy(&self, first: &str, flag: &str, option: &str) -> String {
        match self.number {
            0 => format!("{first}, or raise the limit ({flag})"),
            _ => format!("{first}, or raise `limits.{option}` where the world is forked"),
        }
    }

    fn room(&self) -> usize {
        let used = self
            .bounds
            .memory
            .as_ref()
            .map_or(0, |(account, _)| account.used());
        self.memory_ceiling.saturating_sub(used)
    }

    /// This level's own memory limit.
    fn own_memory_limit(&self) -> Option<usize> {
        self.bounds.memory.as_ref().map(|(_, limit)| *limit)
    }

    /// Whether this level or one around it already limits `account`.
    fn limits(&self, account: &Account) -> bool {
        let mut limited = self
            .chain()
            .filter_map(|level| level.bounds.memory.as_ref());
        limited.any(|(own, _)| own.is(account))
    }

    /// The level that refuses `bytes` more. What is refused is never allocated, so the innermost
    /// limit that it passes contains it, unless one further out is full already.
    fn refusing(&self, bytes: usize) -> Option<&Self> {
        let mut refusing = None;
        for level in self.chain() {
            if level.bounds.memory.is_none() && level.outer.is_some() {
                continue;
            }
            let room = level.room();
            if room == 0 || (room <= bytes && refusing.is_none()) {
                refusing = Some(level);
            }
        }
        refusing
    }

    fn require(&self, bytes: usize) -> Result<()> {
        let Some(level) = self.refusing(bytes) else {
            return Ok(());
        };
        level.finish_freeing();
        match self.refusing(bytes) {
            Some(level) => Err(level.out_of_memory("the evaluation needs")),
            None => Ok(()),
        }
    }

    fn finish_freeing(&self) {
        if let Some((account, _)) = &self.bounds.memory {
            account.finish_freeing();
        }
    }

    /// The steps until this level or one around it is out of fuel, if one has any.
    fn fuel_left(&self) -> Option<u64> {
        let left = |level: &Self| {
            let used = level.fuel_used.load(Relaxed);
            Some(level.bounds.fuel?.saturating_sub(used))
        };
        self.chain().filter_map(left).min()
    }

    fn out_of_memory(&self, what: &str) -> Error {
        let limit = match self.own_memory_limit().unwrap_or(0) {
            bytes if bytes >= 1 << 20 => format!("{} MiB", bytes >> 20),
            bytes => format!("{bytes} bytes"),
        };
        Error::new(
            Code::LimitMemory,
            format!("{what} more than the memory limit of {limit}"),
        )
        .with_hint(self.remedy(
            "keep less, and settle the forks that are done",
            "--max-memory",
            "memory",
        ))
        .beyond_level(self.number)
    }
}

/// Checks the limits of a meter from code that cannot borrow it.
#[derive(Clone)]
pub struct Watch(Arc<Level>);

impl Watch {
    /// Fails once the evaluation is out of time or cancelled.
    pub fn check(&self) -> Result<()> {
        self.0.charge(0)
    }

    /// Like [`Self::check`], and fails also unless there is room for `bytes` more.
    pub fn require(&self, bytes: usize) -> Result<()> {
        self.check().and_then(|()| self.0.require(bytes))
    }
}

/// Counts the work of one thread against an evaluation's limits.
pub struct Meter {
    /// The steps left in this slice. The machine's loop counts it down directly.
    pub credit: i64,
    /// The credit below which work inside one instruction looks at the limits again.
    floor: i64,
    /// The credit that was left when steps were last added to `unreported`.
    counted: i64,
    unreported: u64,
    /// The bytes that were asked for since the memory was last checked.
    asked: usize,
    nesting: u32,
    level: Arc<Level>,
}

impl Meter {
    pub fn new(bounds: Bounds) -> Self {
        Self::at(Level::new(bounds, None), 0)
    }

    fn at(level: Arc<Level>, nesting: u32) -> Self {
        Self {
            credit: SLICE,
            floor: 0,
            counted: SLICE,
            unreported: 0,
            asked: 0,
            nesting,
            level,
        }
    }

    /// A meter for the same limits, for use on another thread.
    pub fn share(&self) -> Self {
        Self::at(self.level.clone(), self.nesting)
    }

    /// A meter for an evaluation inside this one, which `bounds` may limit further.
    pub fn nested(&self, bounds: Option<Bounds>) -> Result<Self> {
        if self.nesting >= MAX_NESTING {
            return Err(Error::nested_too_deep());
        }
        let level = self.level.clone();
        let level = match bounds {
            Some(mut bounds) => {
                // A limit that is only inherited stays its owner's, who must not catch it.
                bounds.memory.take_if(|(account, _)| level.limits(account));
                Level::new(bounds, Some(level))
            }
            None => level,
        };
        Ok(Self::at(level, self.nesting + 1))
    }

    /// Takes back a meter from [`Self::nested`] or [`Self::share`] and counts its work as ours.
    pub fn absorb(&mut self, mut inner: Self) {
        inner.count();
        let steps = std::mem::take(&mut inner.unreported);
        self.credit = self.credit.saturating_sub_unsigned(steps);
    }

    /// How many levels of limits lie around this meter's own.
    pub fn level(&self) -> u32 {
        self.level.number
    }

    pub fn watch(&self) -> Watch {
        Watch(self.level.clone())
    }

    /// Uses up fuel, and now and then checks the time and the cancel tokens.
    #[inline]
    pub fn burn(&mut self, steps: usize) -> Result<()> {
        self.credit -= steps.min(1 << 40) as i64;
        if self.credit < self.floor {
            self.check()
        } else {
            Ok(())
        }
    }

    /// Uses up the fuel for copying or scanning `bytes`.
    #[inline]
    pub fn burn_bytes(&mut self, bytes: usize) -> Result<()> {
        self.burn(bytes / BYTES_PER_STEP)
    }

    fn count(&mut self) {
        self.unreported += self.counted.abs_diff(self.credit);
        self.counted = self.credit;
    }

    /// Checks fuel, time and cancellation now.
    #[cold]
    pub fn check(&mut self) -> Result<()> {
        self.count();
        self.floor = self.credit.min(0) - SLICE;
        self.level.charge(std::mem::take(&mut self.unreported))
    }

    /// Checks only time and cancellation, which leaves the count of fuel as it is.
    pub fn check_clock(&self) -> Result<()> {
        self.level.charge(0)
    }

    /// Starts a new slice. If a slice's worth of work is behind, checks every limit.
    #[inline]
    pub fn next_slice(&mut self) -> Result<()> {
        let due = self.credit < 0;
        self.count();
        let checked = if due || self.unreported >= SLICE as u64 {
            self.check().and_then(|()| self.require(0))
        } else {
            Ok(())
        };
        self.credit = SLICE;
        self.counted = SLICE;
        self.floor = 0;
        checked
    }

    /// Asks for `bytes` before they are allocated. Nothing may have been changed yet, since the
    /// machine collects garbage and tries a refused instruction again.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.asked = self.asked.saturating_add(bytes);
        if self.asked >= LARGE_ALLOCATION {
            self.asked = 0;
            self.admit_work(bytes)?;
        }
        self.burn_bytes(bytes)
    }

    /// Fails unless both the memory and the fuel suffice to fill `bytes`.
    #[cold]
    fn admit_work(&mut self, bytes: usize) -> Result<()> {
        self.require(bytes)?;
        match self.level.fuel_left() {
            // The work will not be done, so the levels further out pay only for what was left.
            Some(left) if (bytes / BYTES_PER_STEP) as u64 > left => {
                self.credit = self.credit.saturating_sub_unsigned(left + 1);
                self.check()
            }
            _ => Ok(()),
        }
    }

    /// Pays for one small piece of something that is being built, and now and then checks that
    /// all that was built so far fits.
    #[inline]
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.reserve(bytes.saturating_add(BYTES_PER_STEP))
    }

    /// Asks for `count` items of `size` bytes.
    #[inline]
    pub fn reserve_each(&mut self, count: usize, size: usize) -> Result<()> {
        self.reserve(count.saturating_mul(size))
    }

    /// Fails unless there is room for `bytes` more.
    #[cold]
    pub fn require(&self, bytes: usize) -> Result<()> {
        self.level.require(bytes)
    }

    /// The narrowest of the memory limits.
    pub fn memory_limit(&self) -> usize {
        self.level.memory_limit
    }

    /// The bytes that may still be allocated.
    pub fn room(&self) -> usize {
        self.level
            .chain()
            .map(Level::room)
            .min()
            .unwrap_or(usize::MAX)
    }

    /// Like [`Self::room`], once all that stopped evaluations had built is freed.
    pub fn full_room(&self) -> usize {
        self.level.chain().for_each(Level::finish_freeing);
        self.room()
    }

    /// The error for growth, if this meter's own account is over its limit, working room aside.
    pub fn overdrawn(&self) -> Option<Error> {
        let (account, limit) = self.level.bounds.memory.as_ref()?;
        if account.used() > *limit {
            account.finish_freeing();
        }
        (account.used() > *limit).then(|| self.level.out_of_memory("the world would keep"))
    }

    /// Admits a value to be walked: it is not too deep, and written out it fits the memory limit.
    /// Any walk over it is then bounded.
    #[inline]
    pub fn admit(&self, value: &Value) -> Result<Shape> {
        let shape = Shape::require(value)?;
        // Finding the shape of a large value may have been a long walk.
        if shape.bytes() >= LARGE_ALLOCATION {
            self.check_clock()?;
        }
        self.admit_bytes(shape.bytes()).map(|()| shape)
    }

    /// Fails if what takes this many bytes written out is beyond the memory limit.
    #[inline]
    pub fn admit_bytes(&self, bytes: usize) -> Result<()> {
        if bytes <= self.level.memory_limit {
            return Ok(());
        }
        let is_passed =
            |level: &&Level| level.own_memory_limit().is_some_and(|limit| limit < bytes);
        let level = self.level.chain().find(is_passed).unwrap_or(&self.level);
        let error = level.out_of_memory("written out in full, this value would take");
        // The value is never written out, so no level further out has lost anything.
        Err(error.beyond_level(self.level.number))
    }

    /// Admits a value that must be data. `rule` says why, for the error.
    #[inline]
    pub fn admit_data(&self, value: &Value, rule: &str) -> Result<Shape> {
        let shape = self.admit(value)?;
        if shape.is_data() {
            Ok(shape)
        } else {
            Err(value.not_data(rule))
        }
    }

    /// Admits a value that comes out of another world.
    #[inline]
    pub fn admit_result(&self, value: &Value) -> Result<()> {
        if self.admit(value)?.is_data_or_worlds() {
            Ok(())
        } else {
            Err(value.not_data("only data and world ids come out of another world"))
        }
    }
}

impl Drop for Meter {
    /// Work is paid for even when it ends in an error.
    fn drop(&mut self) {
        self.count();
        for level in self
            .level
            .chain()
            .filter(|level| level.bounds.fuel.is_some())
        {
            level.fuel_used.fetch_add(self.unreported, Relaxed);
        }
    }
}
