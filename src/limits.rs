//! The limits of an evaluation: fuel, time, memory, depth and cancellation.

mod cancel;
mod level;
mod meter;

pub use cancel::CancelToken;
pub use level::{Bounds, Watchdog};
pub use meter::{LARGE_ALLOCATION, Meter};

use crate::error::{Code, Error};

/// The most calls that may be in progress in one computation.
pub const MAX_CALL_DEPTH: usize = 10_000;
/// The most evaluations that may be in progress inside one another.
pub const MAX_NESTING: u32 = 64;

/// Runs one level of a recursive walk, on a new stack segment if this one is nearly used up.
#[inline]
pub fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(64 << 10, 1 << 20, level)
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
