//! The threads that keep time and that do blocking work, for any executor.
//!
//! A child of the system's `fork` has none of its parent's threads. The crates for these jobs keep
//! theirs in globals, so a worker of Python's `multiprocessing` would wait for them for ever. Here
//! each process starts its own. They wait on the standard library's locks, since `parking_lot` would
//! leave the parent's waiters in the child's table.

mod pool;
mod timer;

pub use pool::unblock;
pub use timer::sleep;

use std::sync::OnceLock;

/// A value of which each process makes its own, on first use: a child of the system's `fork` does
/// not get its parent's. It suits a static that owns threads.
pub struct PerProcess<T>(OnceLock<Box<ProcessValue<T>>>);

struct ProcessValue<T> {
    process: u32,
    value: T,
    /// The values of this process's descendants. A chain needs no lock, which a fork could leave held.
    descendants: PerProcess<T>,
}

impl<T> PerProcess<T> {
    /// One that no process has used yet.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// This process's value.
    pub fn get_or_init(&self, make: impl Fn() -> T) -> &T {
        let process = std::process::id();
        let entry = self.0.get_or_init(|| {
            Box::new(ProcessValue {
                process,
                value: make(),
                descendants: Self::new(),
            })
        });
        if entry.process == process {
            &entry.value
        } else {
            entry.descendants.get_or_init(make)
        }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}
