//! The edits between two texts, as git finds them.

use std::cmp::Ordering;
use std::ops::Range;

use futures_lite::FutureExt;
use futures_lite::future::block_on;
use gix_imara_diff::{Algorithm, Diff, NoSliderHeuristic, Token};

use crate::background;
use crate::error::Result;
use crate::limits::Watchdog;

/// A diff cannot be interrupted. Up to this many lines in all, it is over soon enough anyway.
const QUICK_LINES: usize = 10_000;

/// The lines `new` of a version stand in the place of the lines `old` of the base.
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Edit {
    /// How many lines it replaces, adds or removes.
    pub fn size(&self) -> usize {
        self.old.len().max(self.new.len())
    }

    /// How many more lines it adds than it removes, or the reverse.
    pub fn surplus(&self) -> usize {
        self.old.len().abs_diff(self.new.len())
    }

    /// `Greater` if it adds more lines than it removes.
    pub fn growth(&self) -> Ordering {
        self.new.len().cmp(&self.old.len())
    }
}

/// The edits that make `new` of `old`, in order. A long diff runs on a thread of its own, which is
/// left to finish alone if the evaluation ends first.
pub fn edits(old: &[Token], new: &[Token], watchdog: &Watchdog) -> Result<Vec<Edit>> {
    watchdog.check()?;
    if old.len() + new.len() <= QUICK_LINES {
        return Ok(myers(old, new));
    }
    let old = old.to_vec();
    let new = new.to_vec();
    let diff = background::unblock("a diff", move || Ok(myers(&old, &new)));
    block_on(diff.or(async { Err(watchdog.expired().await) }))
}

fn myers(old: &[Token], new: &[Token]) -> Vec<Edit> {
    let tokens = old.iter().chain(new).map(|token| token.0 + 1).max();
    let mut diff = Diff::default();
    diff.compute_with(Algorithm::Myers, old, new, tokens.unwrap_or(0));
    diff.postprocess_with(old, new, NoSliderHeuristic);
    let edits = diff.hunks().map(|hunk| Edit {
        old: hunk.before.start as usize..hunk.before.end as usize,
        new: hunk.after.start as usize..hunk.after.end as usize,
    });
    edits.collect()
}
