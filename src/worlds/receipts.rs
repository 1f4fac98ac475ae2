//! The receipts that a root holds in memory: all of them without a journal, and otherwise those
//! that it has yet to store.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Receipt, ReceiptOutcome, Receipts};
use crate::error::Result;

/// How many receipts are held. Beyond that the oldest are dropped.
const CAPACITY: usize = 10_000;
/// Free calls that are alike get this many receipts in a period. The last of those counts the rest.
const UNFOLDED: u64 = 16;
const PERIOD_SECONDS: f64 = 3600.0;
/// How many kinds of such calls are followed at once.
const MAX_SERIES: usize = 4096;

#[derive(Default)]
pub struct ReceiptBook {
    next_number: AtomicU64,
    held: Mutex<HeldReceipts>,
}

#[derive(Default)]
struct HeldReceipts {
    receipts: Receipts,
    series: HashMap<Likeness, Series>,
}

/// What the receipts of one series have in common. A script can make any number of worlds, so the
/// selected one is not among it.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    within: String,
    by: String,
    capability: String,
    outcome: ReceiptOutcome,
}

struct Series {
    began: f64,
    len: u64,
    /// The last receipt of its own, with its number.
    last: (u64, Receipt),
}

impl Receipt {
    /// Whether the call cost nothing and left no trace outside, so that a script can repeat it without end.
    pub(crate) fn is_foldable(&self) -> bool {
        let is_refused = matches!(self.outcome, ReceiptOutcome::Refused(_));
        self.cost.is_empty() && (is_refused || self.effects == ["clock"])
    }
}

impl ReceiptBook {
    /// The number of a call that begins now.
    pub fn take_number(&self) -> u64 {
        self.next_number.fetch_add(1, Relaxed)
    }

    /// Goes on after the receipts that a journal has.
    pub fn continue_from(&self, number: u64) {
        self.next_number.store(number, Relaxed);
    }

    pub fn is_full(&self) -> bool {
        self.held.lock().receipts.len() >= CAPACITY
    }

    /// Adds a receipt, or replaces the one that has this number.
    pub fn set(&self, number: u64, receipt: Receipt) {
        let held = &mut *self.held.lock();
        if !receipt.is_foldable() {
            held.receipts.insert(number, receipt);
        } else if receipt.outcome != ReceiptOutcome::Unfinished {
            held.fold(number, receipt);
        }
        if held.receipts.len() > CAPACITY {
            held.receipts.pop_first();
        }
    }

    /// Whether a receipt has yet to be stored. While one is being stored, this waits.
    pub fn is_unstored(&self, number: u64) -> bool {
        self.held.lock().receipts.contains_key(&number)
    }

    /// Hands the receipts to `store`, and forgets them if that succeeds.
    pub fn flush(&self, store: impl FnOnce(&Receipts) -> Result<()>) -> Result<()> {
        let mut held = self.held.lock();
        store(&held.receipts)?;
        held.receipts.clear();
        Ok(())
    }

    /// The first `limit` receipts among `numbers`, of those here and those that `stored` gives.
    pub fn read(
        &self,
        numbers: Range<u64>,
        limit: usize,
        stored: impl FnOnce() -> Result<Receipts>,
    ) -> Result<Receipts> {
        let held = self.held.lock();
        let mut all = stored()?;
        let waiting = held.receipts.range(numbers).take(limit);
        all.extend(waiting.map(|(number, receipt)| (*number, receipt.clone())));
        Ok(all.into_iter().take(limit).collect())
    }
}

impl HeldReceipts {
    fn fold(&mut self, number: u64, receipt: Receipt) {
        let likeness = Likeness {
            within: receipt.within.clone(),
            by: receipt.by.clone(),
            capability: receipt.capability.clone(),
            outcome: receipt.outcome.clone(),
        };
        if self.series.len() >= MAX_SERIES {
            self.series.clear();
        }
        let series = self.series.entry(likeness).or_insert_with(|| Series {
            began: receipt.time,
            len: 0,
            last: (number, receipt.clone()),
        });
        if receipt.time - series.began > PERIOD_SECONDS {
            series.began = receipt.time;
            series.len = 0;
        }
        if series.len < UNFOLDED {
            series.len += 1;
            series.last = (number, receipt);
        } else {
            series.last.1.repeats += 1;
            // A call that could not be noted as under way has left this, and was then refused.
            self.receipts.remove(&number);
        }
        let (number, receipt) = series.last.clone();
        self.receipts.insert(number, receipt);
    }
}
