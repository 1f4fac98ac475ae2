//! Limits nest: each child world that has limits of its own adds a level.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_lite::FutureExt;

use super::CancelToken;
use crate::background;
use crate::error::{Code, Error, Remedy, Result};
use crate::memory::MemoryPool;

const ENDLESS_LOOP: &str = "look for a loop that never ends";

/// Says of a time limit's error what was being waited for, which no loop of the script's is to blame for.
pub fn while_waiting_for(awaited: &str, error: Error) -> Error {
    let advice = |hint: &str| hint.replace(ENDLESS_LOOP, "find out why it is slow");
    let hint = error.hint().map(advice);
    error
        .with_remark(format!("while waiting for `{awaited}`"))
        .maybe_hint(hint)
}

/// What one level of a meter allows. A level adds to those around it and never loosens them.
#[derive(Default)]
pub struct Bounds {
    pub fuel: Option<u64>,
    pub time: Option<Duration>,
    pub memory: Option<(MemoryPool, usize)>,
    pub cancel: Vec<CancelToken>,
}

/// What has been used of a level's limits.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    fuel: u64,
    time: Duration,
}

pub(super) struct Level {
    outer: Option<Arc<Level>>,
    pub number: u32,
    pub bounds: Bounds,
    deadline: Option<Instant>,
    pub fuel_used: AtomicU64,
    memory_ceiling: usize,
    /// The narrowest memory limit of this level and those around it.
    pub memory_limit: usize,
    pub attachment: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Level {
    pub fn new(bounds: Bounds, outer: Option<Arc<Self>>) -> Arc<Self> {
        Self::after(Usage::default(), bounds, outer)
    }

    /// A level of whose `bounds` something is already `used`.
    pub fn after(used: Usage, bounds: Bounds, outer: Option<Arc<Self>>) -> Arc<Self> {
        let (limit, memory_ceiling) = match &bounds.memory {
            Some((memory_pool, limit)) => (*limit, memory_pool.ceiling(*limit)),
            None => (usize::MAX, usize::MAX),
        };
        Arc::new(Self {
            number: outer.as_ref().map_or(0, |outer| outer.number + 1),
            deadline: bounds
                .time
                .and_then(|time| Instant::now().checked_add(time.saturating_sub(used.time))),
            fuel_used: AtomicU64::new(used.fuel),
            memory_ceiling,
            attachment: OnceLock::new(),
            memory_limit: limit.min(
                outer
                    .as_ref()
                    .map_or(usize::MAX, |outer| outer.memory_limit),
            ),
            bounds,
            outer,
        })
    }

    pub fn usage(&self) -> Usage {
        let left = self
            .deadline
            .map(|end| end.saturating_duration_since(Instant::now()));
        let time = self.bounds.time.zip(left);
        Usage {
            fuel: self.fuel_used.load(Relaxed),
            time: time.map_or(Duration::ZERO, |(all, left)| all.saturating_sub(left)),
        }
    }

    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| level.outer.as_deref())
    }

    /// Adds `steps` to every level, and fails with the outermost limit that is passed.
    pub fn charge(&self, steps: u64) -> Result<()> {
        let now = Instant::now();
        let passed = self.chain().filter_map(|level| level.passed(steps, now));
        match passed.last() {
            Some(error) => Err(error),
            None => Ok(()),
        }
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
            let message = format!("the evaluation used more than its {fuel} steps of fuel");
            let error = Error::new(Code::LimitFuel, message);
            self.advise(error, ENDLESS_LOOP, Remedy::RaiseFuel, "fuel")
        } else if self.deadline.is_some_and(|deadline| now >= deadline) {
            let seconds = time.unwrap_or_default().as_secs_f64();
            let message = format!("the evaluation took longer than its {seconds} s");
            let error = Error::new(Code::LimitTime, message);
            self.advise(error, ENDLESS_LOOP, Remedy::RaiseTime, "seconds")
        } else {
            return None;
        };
        Some(error.beyond_level(self.number))
    }

    /// Says what to try `first`, and who can raise the limit: the host, or a script by its `option`.
    fn advise(&self, error: Error, first: &str, remedy: Remedy, option: &str) -> Error {
        match self.number {
            0 => error
                .with_hint(format!("{first}, or raise the limit"))
                .with_remedy(remedy),
            _ => error.with_hint(format!(
                "{first}, or raise `limits.{option}` where the world is forked"
            )),
        }
    }

    pub fn room(&self) -> usize {
        let used = self
            .bounds
            .memory
            .as_ref()
            .map_or(0, |(memory_pool, _)| memory_pool.used());
        self.memory_ceiling.saturating_sub(used)
    }

    /// This level's own memory limit.
    pub fn own_memory_limit(&self) -> Option<usize> {
        self.bounds.memory.as_ref().map(|(_, limit)| *limit)
    }

    /// Whether this level or one around it already limits `memory_pool`.
    pub fn limits(&self, memory_pool: &MemoryPool) -> bool {
        let mut limited = self
            .chain()
            .filter_map(|level| level.bounds.memory.as_ref());
        limited.any(|(own, _)| own.is(memory_pool))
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

    pub fn require(&self, bytes: usize) -> Result<()> {
        let Some(level) = self.refusing(bytes) else {
            return Ok(());
        };
        level.finish_freeing();
        match self.refusing(bytes) {
            Some(level) => Err(level.out_of_memory("the evaluation needs")),
            None => Ok(()),
        }
    }

    pub fn finish_freeing(&self) {
        if let Some((memory_pool, _)) = &self.bounds.memory {
            memory_pool.finish_freeing();
        }
    }

    /// The steps until this level or one around it is out of fuel, if one has any.
    pub fn fuel_left(&self) -> Option<u64> {
        let left = |level: &Self| {
            let used = level.fuel_used.load(Relaxed);
            Some(level.bounds.fuel?.saturating_sub(used))
        };
        self.chain().filter_map(left).min()
    }

    pub fn out_of_memory(&self, what: &str) -> Error {
        let limit = match self.own_memory_limit().unwrap_or(0) {
            bytes if bytes >= 1 << 20 => format!("{} MiB", bytes >> 20),
            bytes => format!("{bytes} bytes"),
        };
        let message = format!("{what} more than the memory limit of {limit}");
        let error = Error::new(Code::LimitMemory, message);
        let first = "keep less, and settle the forks that are done";
        self.advise(error, first, Remedy::RaiseMemory, "memory")
            .beyond_level(self.number)
    }
}

/// Checks the limits of a meter from code that cannot borrow it.
#[derive(Clone)]
pub struct Watchdog(pub(super) Arc<Level>);

impl Watchdog {
    /// Fails once the evaluation is out of time or cancelled.
    pub fn check(&self) -> Result<()> {
        self.0.charge(0)
    }

    /// The time until the nearest deadline.
    pub fn time_left(&self) -> Option<Duration> {
        let deadline = self.0.chain().filter_map(|level| level.deadline).min()?;
        Some(deadline.saturating_duration_since(Instant::now()))
    }

    /// Waits until the evaluation is out of time or cancelled, and gives that error.
    pub async fn expired(&self) -> Error {
        loop {
            let tokens = Vec::from_iter(self.0.chain().flat_map(|level| &level.bounds.cancel));
            let timeout = async {
                match self.time_left() {
                    Some(time) => background::sleep(time).await,
                    None => std::future::pending().await,
                }
            };
            CancelToken::any_cancelled(tokens).or(timeout).await;
            if let Err(error) = self.check() {
                return error;
            }
        }
    }

    /// Like [`Self::check`], and fails also unless there is room for `bytes` more.
    pub fn require(&self, bytes: usize) -> Result<()> {
        self.check().and_then(|()| self.0.require(bytes))
    }
}
