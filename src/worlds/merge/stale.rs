//! Validating a fork's read set: which of its reads the parent has changed since the basis.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::limits::Watchdog;
use crate::value::{Data, Table, Text, Value};
use crate::worlds::systems::{LOG, log_key};
use crate::worlds::{Conflict, Slots, SystemReads, WorldState};

/// One system as it is in the basis, in the parent and in the fork.
struct Tables<'a> {
    base: &'a Table,
    parent: &'a Table,
    child: &'a Table,
}

impl Tables<'_> {
    fn conflict(&self, key: &Text, shown_as: Value) -> Conflict {
        Conflict {
            key: Data(shown_as),
            field: Vec::new(),
            base: self.base.get(key).cloned().map(Data),
            parent: self.parent.get(key).cloned().map(Data),
            child: self.child.get(key).cloned().map(Data),
        }
    }

    /// Every read of a log reaches its end, so each entry that came or went there is stale.
    fn stale_entries(&self, watchdog: &Watchdog) -> Result<Vec<Conflict>> {
        let shorter = self.base.len().min(self.parent.len());
        let longer = self.base.len().max(self.parent.len());
        let mut stale = Vec::new();
        for index in shorter..longer {
            watchdog.require(stale.len() * size_of::<Conflict>())?;
            stale.push(self.conflict(&log_key(index), index.into()));
        }
        Ok(stale)
    }

    /// This costs what was read, however much else the parent has changed.
    fn stale_keys(&self, reads: &SystemReads, watchdog: &Watchdog) -> Result<Vec<Conflict>> {
        let looked_up = reads.keys.iter().map(|(key, _)| key);
        let listed = reads.listings().flat_map(|(prefix, exempt)| {
            let entries = self.base.with_prefix(prefix);
            let entries = entries.chain(self.parent.with_prefix(prefix));
            let keys = entries.map(|(key, _)| key);
            keys.filter(|key| exempt.get(key).is_none())
        });
        let mut stale = BTreeSet::new();
        for key in looked_up.chain(listed) {
            watchdog.require(stale.len() * size_of::<Conflict>())?;
            if self.base.get(key) != self.parent.get(key) {
                stale.insert(key);
            }
        }
        let conflict = |key: &Text| self.conflict(key, key.clone().into());
        Ok(stale.into_iter().map(conflict).collect())
    }
}

impl WorldState {
    /// The `reads` of `system` that `parent` has changed since this fork's basis, in order of key.
    pub(super) fn stale_reads(
        &self,
        system: usize,
        reads: &SystemReads,
        parent: &Slots,
        watchdog: &Watchdog,
    ) -> Result<Vec<Conflict>> {
        let (Some(own), Some(theirs)) = (self.slots.get(system), parent.get(system)) else {
            return Ok(Vec::new());
        };
        if own.following || own.base.is(&theirs.head) {
            return Ok(Vec::new());
        }
        let tables = Tables {
            base: own.base.get()?,
            parent: theirs.head.get()?,
            child: own.head.get()?,
        };
        match system {
            LOG => tables.stale_entries(watchdog),
            _ => tables.stale_keys(reads, watchdog),
        }
    }
}
