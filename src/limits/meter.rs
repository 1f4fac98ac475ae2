//! The meter: fuel, time, memory and cancellation for one evaluation and all that it starts.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_lite::future::yield_now;

use super::MAX_NESTING;
use super::level::{Bounds, Level, Usage, Watchdog};
use crate::error::{Error, Result};

/// The steps between two looks at the clock: some ten microseconds. Other tasks wait for many
/// slices, since tokio polls its timers and sockets only once in 61 turns.
const SLICE: i64 = 2048;
/// How many bytes can be allocated, copied or scanned for one step of fuel.
const BYTES_PER_STEP: usize = 32;
/// Smaller allocations are checked together, once they add up to this.
pub const LARGE_ALLOCATION: usize = 16 << 10;

/// Counts the work of one thread against an evaluation's limits.
pub struct Meter {
    /// The steps left in this slice. The machine's loop counts it down directly.
    pub credit: i64,
    /// The credit below which work inside one instruction looks at the limits again.
    floor: i64,
    /// The credit that was left when steps were last added to `unreported`.
    counted: i64,
    unreported: u64,
    /// All the steps that were ever added to that.
    spent: u64,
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
            spent: 0,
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
                bounds
                    .memory
                    .take_if(|(memory_pool, _)| level.limits(memory_pool));
                Level::new(bounds, Some(level))
            }
            None => level,
        };
        Ok(Self::at(level, self.nesting + 1))
    }

    /// A meter for one stretch of work whose `bounds` hold for all its stretches together.
    pub fn continuing(&self, bounds: Bounds, used: Usage) -> Self {
        let level = Level::after(used, bounds, Some(self.level.clone()));
        Self::at(level, self.nesting)
    }

    /// What a meter from [`Self::continuing`] has used so far, with the stretches before it.
    pub fn usage(&mut self) -> Result<Usage> {
        self.check()?;
        Ok(self.level.usage())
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

    /// Gives this evaluation, and all that it starts, one value of a later layer's.
    pub fn attach<T: Any + Send + Sync>(&self, value: Arc<T>) {
        self.level.attachment.get_or_init(|| value);
    }

    /// What [`Self::attach`] gave this evaluation, or one around it.
    pub fn attachment<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        let attached = self.level.chain().find_map(|level| level.attachment.get());
        attached?.clone().downcast().ok()
    }

    /// The fuel that this meter has used.
    pub fn spent(&self) -> u64 {
        self.spent + self.counted.abs_diff(self.credit)
    }

    pub fn watchdog(&self) -> Watchdog {
        Watchdog(self.level.clone())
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
        let steps = self.counted.abs_diff(self.credit);
        self.unreported += steps;
        self.spent += steps;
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

    /// After a slice of work outside the machine, checks the limits and lets other tasks have a turn.
    #[inline]
    pub async fn pause_if_due(&mut self) -> Result<()> {
        if self.credit < 0 {
            self.next_slice()?;
            yield_now().await;
        }
        Ok(())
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
        let (memory_pool, limit) = self.level.bounds.memory.as_ref()?;
        if memory_pool.used() > *limit {
            memory_pool.finish_freeing();
        }
        (memory_pool.used() > *limit).then(|| self.level.out_of_memory("the world would keep"))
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
