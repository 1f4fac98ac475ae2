//! Telling a call whether other forks of its evaluation are at work beside it.

use std::cell::Cell;

thread_local! {
    /// Whether this thread is polling one of several jobs that overlap.
    static IS_OVERLAPPING: Cell<bool> = const { Cell::new(false) };
}

/// Marks the calling thread for as long as it polls one of several jobs that overlap.
pub struct OverlapMark {
    was_marked: bool,
}

impl OverlapMark {
    pub fn set() -> Self {
        Self {
            was_marked: IS_OVERLAPPING.replace(true),
        }
    }

    pub fn is_set() -> bool {
        IS_OVERLAPPING.get()
    }
}

impl Drop for OverlapMark {
    fn drop(&mut self) {
        IS_OVERLAPPING.set(self.was_marked);
    }
}
