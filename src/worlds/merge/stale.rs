//! Validating a fork's read set: which of its reads the parent has changed since the basis.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::limits::Watchdog;
use crate::value::{Data, Table, Text, Value};
use crate::worlds::systems::{DB, LOG, log_key, stores};
use crate::worlds::{Conflict, FieldRead, Slots, SystemReads, WorldState};

/// One system as it is in the basis, in the parent and in the fork.
struct ThreeTables<'a> {
    base: &'a Table,
    parent: &'a Table,
    child: &'a Table,
}

impl ThreeTables<'_> {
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
    fn stale_keys(&self, reads: &SystemReads, watchdog: &Watchdog) -> Result<BTreeSet<Text>> {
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
                stale.insert(key.clone());
            }
        }
        Ok(stale)
    }

    /// Adds the keys in which a field that was read has changed.
    fn add_stale_fields(
        &self,
        reads: &SystemReads,
        stale: &mut BTreeSet<Text>,
        watchdog: &Watchdog,
    ) -> Result<()> {
        for (read, exempt) in reads.field_reads() {
            let mut check = |key: &Text, field: &Text| {
                let [before, now] =
                    [self.base, self.parent].map(|it| it.get(key)?.as_map()?.get(field));
                if before != now && exempt.get(key).is_none() {
                    stale.insert(key.clone());
                }
                watchdog.require(stale.len() * size_of::<Conflict>())
            };
            match &read {
                FieldRead::OfKey { key, field } => check(key, field)?,
                FieldRead::Under { prefix, field } => {
                    for key in self.changed_under(prefix, watchdog)? {
                        check(key, field)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// All keys under `prefix` that the parent has changed, and maybe others. It costs the lesser of
    /// what lies there and what has changed anywhere.
    fn changed_under<'k>(&'k self, prefix: &'k Text, watchdog: &Watchdog) -> Result<Vec<&'k Text>> {
        let entries = self.base.with_prefix(prefix);
        let mut entries = entries.chain(self.parent.with_prefix(prefix));
        let mut listed = Vec::new();
        let mut changed = Vec::new();
        for (key, ..) in self.base.changes(self.parent) {
            watchdog.check()?;
            changed.extend(key.has_prefix(prefix).then_some(key));
            match entries.next() {
                Some((key, _)) => listed.push(key),
                None => return Ok(listed),
            }
        }
        Ok(changed)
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
        let tables = ThreeTables {
            base: own.base.get()?,
            parent: theirs.head.get()?,
            child: own.head.get()?,
        };
        if system == LOG {
            return tables.stale_entries(watchdog);
        }
        let mut stale = tables.stale_keys(reads, watchdog)?;
        tables.add_stale_fields(reads, &mut stale, watchdog)?;
        if system == DB && reads.keys.get(&stores::LISTING.into()).is_some() {
            let [before, now] =
                [tables.base, tables.parent].map(|db| BTreeSet::from_iter(stores::names(db)));
            stale.extend(before.symmetric_difference(&now).cloned());
        }
        let conflict = |key: &Text| tables.conflict(key, key.clone().into());
        Ok(stale.iter().map(conflict).collect())
    }
}
