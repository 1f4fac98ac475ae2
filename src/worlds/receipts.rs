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
/// How many bytes of arguments and results are held.
const CAPACITY_BYTES: usize = 16 << 20;
/// A free call keeps its arguments only if they are this short.
const FREE_CALL_BYTES: usize = 1024;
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
    /// What those that are not folded have of arguments and results.
    bytes: usize,
    /// The highest number that was dropped for want of room.
    last_dropped: Option<u64>,
    series: HashMap<Likeness, Series>,
    /// The last receipt of each entry of an outbox, by its id.
    deliveries: HashMap<String, (u64, Receipt)>,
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
        self.cost.is_empty() && self.resume.is_none() && (is_refused || self.is_local)
    }

    fn bytes(&self) -> usize {
        let changes = self.resume.as_ref().and_then(|data| data.changes.as_ref());
        let texts = [self.arguments.as_ref(), self.result.as_ref(), changes];
        texts.into_iter().flatten().map(String::len).sum()
    }
}

impl ReceiptBook {
    /// The number of a call that begins now.
    pub fn take_number(&self) -> u64 {
        self.next_number.fetch_add(1, Relaxed)
    }

    /// The numbers of `count` calls in a row.
    pub fn take_numbers(&self, count: u64) -> Range<u64> {
        let first = self.next_number.fetch_add(count, Relaxed);
        first..first + count
    }

    /// Goes on after the receipts that a journal has.
    pub fn continue_from(&self, number: u64) {
        self.next_number.store(number, Relaxed);
    }

    pub fn is_full(&self) -> bool {
        let held = self.held.lock();
        held.receipts.len() >= CAPACITY || held.bytes >= CAPACITY_BYTES
    }

    /// The number that the next call gets.
    pub fn next_number(&self) -> u64 {
        self.next_number.load(Relaxed)
    }

    /// Whether a receipt with this number or a higher one was dropped for want of room.
    pub fn has_dropped_from(&self, number: u64) -> bool {
        self.held.lock().last_dropped >= Some(number)
    }

    /// Drops the oldest receipts, until there is room for one more.
    pub fn make_room(&self) {
        let held = &mut *self.held.lock();
        while (held.receipts.len() >= CAPACITY || held.bytes >= CAPACITY_BYTES)
            && let Some(&oldest) = held.receipts.keys().next()
        {
            held.remove(oldest);
            held.last_dropped = held.last_dropped.max(Some(oldest));
        }
    }

    /// Forgets what the Run `run` has seen since the number `first`, unless that is stored by now.
    pub fn forget_hidden(&self, run: &str, first: u64) {
        let mut held = self.held.lock();
        // One without a key counts spending, and must be stored together with the ledger.
        let is_needless = |it: &Receipt| it.is_hidden() && it.within == run && !it.key.is_empty();
        let needless = held
            .receipts
            .range(first..)
            .filter(|(_, it)| is_needless(it));
        for number in Vec::from_iter(needless.map(|(number, _)| *number)) {
            held.remove(number);
        }
    }

    pub fn remove(&self, numbers: &[u64]) {
        let mut held = self.held.lock();
        for &number in numbers {
            held.remove(number);
        }
    }

    /// The last receipt of the outbox entry `id`, unless a journal has it.
    pub fn delivery(&self, id: &str) -> Option<(u64, Receipt)> {
        self.held.lock().deliveries.get(id).cloned()
    }

    /// Adds a receipt, or replaces the one that has this number.
    pub fn set(&self, number: u64, receipt: Receipt) {
        let held = &mut *self.held.lock();
        if let Some(delivery) = receipt.as_delivery() {
            (held.deliveries).insert(receipt.key.clone(), (number, delivery));
        }
        if !receipt.is_foldable() {
            held.remove(number);
            held.bytes += receipt.bytes();
            held.receipts.insert(number, receipt);
        } else if receipt.outcome != ReceiptOutcome::Unfinished {
            held.fold(number, receipt);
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
        held.deliveries.clear();
        held.bytes = 0;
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
    fn remove(&mut self, number: u64) {
        if let Some(receipt) = self.receipts.remove(&number)
            && !receipt.is_foldable()
        {
            self.bytes -= receipt.bytes();
        }
    }

    fn fold(&mut self, number: u64, mut receipt: Receipt) {
        for text in [&mut receipt.arguments, &mut receipt.result] {
            text.take_if(|text| text.len() > FREE_CALL_BYTES);
        }
        // A call that was noted as under way may have been refused after all.
        self.remove(number);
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
        }
        let (number, receipt) = series.last.clone();
        self.receipts.insert(number, receipt);
    }
}
