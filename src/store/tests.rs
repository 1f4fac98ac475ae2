//! Fails each write of a scenario in turn. Only the failure needs to be inside the crate.

use std::cell::Cell;

use crate::{Code, Error, Result};

thread_local! {
    /// How many more steps succeed on this thread.
    static STEPS_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn step() -> Result<()> {
    match STEPS_LEFT.replace(STEPS_LEFT.get().and_then(|left| left.checked_sub(1))) {
        Some(0) => Err(Error::new(Code::Io, "the disk is full")),
        _ => Ok(()),
    }
}
