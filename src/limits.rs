//! The limits of an evaluation: fuel, time, memory, depth and cancellation.

mod cancel;
mod level;
mod meter;

use std::time::Duration;

pub use cancel::CancelToken;
pub use level::{Bounds, Usage, Watchdog, while_waiting_for};
pub use meter::{LARGE_ALLOCATION, Meter};

use crate::error::{Code, Error};
use crate::memory::MemoryPool;

/// The most calls that may be in progress in one computation.
pub const MAX_CALL_DEPTH: usize = 10_000;
/// The most evaluations that may be in progress inside one another.
pub const MAX_NESTING: u32 = 64;

/// Runs one level of a recursive walk, on a new stack segment if this one is nearly used up.
#[inline]
pub fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(64 << 10, 1 << 20, level)
}

/// What one evaluation may use, with everything that it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// From parsing to the result, waiting included. The default is 60 s.
    pub time: Option<Duration>,
    /// Deterministic steps. The default is no limit.
    pub fuel: Option<u64>,
    /// The bytes that a root world and all of its forks keep alive. The default is 1 GiB.
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Some(Duration::from_secs(60)),
            fuel: None,
            memory: 1 << 30,
        }
    }
}

impl Limits {
    pub(crate) fn bounds(self, memory_pool: &MemoryPool, cancel: Vec<CancelToken>) -> Bounds {
        Bounds {
            fuel: self.fuel,
            time: self.time,
            memory: Some((memory_pool.clone(), self.memory)),
            cancel,
        }
    }
}

impl Error {
    #[cold]
    pub(crate) fn calls_too_deep() -> Self {
        Self::new(
            Code::LimitDepth,
            format!("more than {MAX_CALL_DEPTH} calls are in progress"),
        )
        .with_hint("give the recursion a base case, or write it as a loop")
        .beyond_level(0)
    }

    #[cold]
    pub(crate) fn nested_too_deep() -> Self {
        Self::new(
            Code::LimitDepth,
            format!("more than {MAX_NESTING} evaluations are nested in one another"),
        )
        .with_hint("give the recursion a base case, or run the worlds one after another")
        .beyond_level(0)
    }
}
