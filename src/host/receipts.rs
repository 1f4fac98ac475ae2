//! Reading receipts, and dropping old ones.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use super::World;
use crate::error::Result;
use crate::worlds::Receipt;

/// How many receipts are read at once while pruning.
const PAGE: usize = 256;

impl World {
    /// The receipts of this world's root and all of its forks, oldest first. Without a home, the
    /// last 10,000, up to 16 MiB.
    pub fn receipts(&self) -> Result<Vec<Receipt>> {
        let all = self.receipts_from(0, usize::MAX)?;
        Ok(all.into_values().collect())
    }

    /// Up to `limit` receipts by their numbers, from `first` on. A home reads no others. Numbers
    /// rise in the order in which the calls began, and may have gaps.
    pub fn receipts_from(&self, mut first: u64, limit: usize) -> Result<BTreeMap<u64, Receipt>> {
        let mut found = BTreeMap::new();
        while found.len() < limit {
            let page = (self.tree()).read_receipts(first..u64::MAX, limit - found.len())?;
            let Some(last) = page.keys().next_back() else {
                break;
            };
            first = last + 1;
            for (number, mut receipt) in page {
                if !receipt.is_hidden() {
                    receipt.resume = None;
                    found.insert(number, receipt);
                }
            }
        }
        Ok(found)
    }

    /// Drops the receipts of this world's root that are older than `age`, and tells how many. Those
    /// that a Run needs in order to be resumed stay, and so does the knowledge of what an outbox has sent.
    pub fn prune_receipts(&self, age: Duration) -> Result<usize> {
        let tree = self.tree();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let newest = now.saturating_sub(age).as_secs_f64();
        // A Run that begins from here on has only later receipts.
        let end = tree.receipts.next_number();
        let mut needed_from = HashMap::new();
        for node in tree.all_named().iter().filter(|node| node.is_running()) {
            let spans = node.run().map(|run| run.receipts).unwrap_or_default();
            let first = spans.iter().map(|span| span.start).min();
            needed_from.insert(node.id.to_string(), first.unwrap_or(0));
        }
        let mut numbers = Vec::new();
        let mut count = 0;
        let mut first = 0;
        loop {
            let page = tree.read_receipts(first..end, PAGE)?;
            let Some(last) = page.keys().next_back() else {
                break;
            };
            first = last + 1;
            for (number, receipt) in page {
                let is_needed = (needed_from.get(&receipt.within)).is_some_and(|it| number >= *it);
                // A retry replaces it by its number, which must not be given out again.
                let is_in_doubt = receipt.as_delivery().is_some_and(|it| it.is_cut_short());
                if receipt.time <= newest && !is_needed && !is_in_doubt {
                    numbers.push(number);
                    count += usize::from(!receipt.is_hidden());
                }
            }
        }
        tree.drop_receipts(&numbers)?;
        Ok(count)
    }
}
