//! Comparing a fork with its basis and with its parent.

use std::collections::BTreeSet;

use crate::error::{Code, Error, Remedy, Result};
use crate::limits::Watchdog;
use crate::value::{Data, Text, Value, fields};
use crate::worlds::systems;
use crate::worlds::{Change, Conflict, Owner, ReadSet, Settlement, Side, Sides};
use crate::worlds::{Slot, Slots, StaleReads, State, Status, WorldState};

/// A change in one of a fork's systems.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SystemChange {
    /// The system's name, such as `kb`.
    pub system: String,
    /// The key, and its values before and after.
    pub change: Change,
}

/// Something that stands in the way of a merge.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MergeConflict {
    /// The system's name, such as `kb`.
    pub system: String,
    /// The key, and its values in the basis, the parent and the fork.
    pub conflict: Conflict,
    /// Whether the two sides changed it differently.
    pub both_changed: bool,
    /// Whether the fork read it, and the parent has changed it since.
    pub is_stale: bool,
}

fn plain(data: Option<Data>) -> Value {
    data.map(|data| data.0).into()
}

/// The map that scripts see: `#{system, key, before, after}`.
impl From<SystemChange> for Value {
    fn from(SystemChange { system, change }: SystemChange) -> Self {
        let is_unit = |side: &Option<Data>| side.as_ref().is_some_and(Data::is_unit);
        // What is absent also shows as `()`, so a stored `()` needs more words.
        let is_ambiguous = is_unit(&change.before) || is_unit(&change.after);
        let is_added = change.before.is_none();
        let is_removed = change.after.is_none();
        let mut described = fields! {
            "system" => system,
            "key" => change.key.0,
            "before" => plain(change.before),
            "after" => plain(change.after),
        };
        if is_ambiguous && let Value::Map(map) = &mut described {
            map.insert("added".into(), is_added.into());
            map.insert("removed".into(), is_removed.into());
        }
        described
    }
}

/// The map that scripts see: `#{system, key, field, base, parent, child}`.
impl From<MergeConflict> for Value {
    fn from(found: MergeConflict) -> Self {
        let mut described = fields! {
            "system" => found.system,
            "key" => found.conflict.key.0,
            "field" => Value::from_iter(found.conflict.field),
            "base" => plain(found.conflict.base),
            "parent" => plain(found.conflict.parent),
            "child" => plain(found.conflict.child),
        };
        if found.is_stale
            && let Value::Map(map) = &mut described
        {
            map.insert("stale".into(), true.into());
        }
        described
    }
}

impl MergeConflict {
    /// Whether the settlement `how` has been told what to do about it.
    fn is_settled_by(&self, how: Settlement) -> bool {
        let blocks_as_write = self.both_changed && how.winner.is_none();
        let blocks_as_read = self.is_stale && how.stale == StaleReads::Refuse;
        !blocks_as_write && !blocks_as_read
    }

    fn refusal(&self, others: usize, how: Settlement) -> Error {
        let place = format!("{} {:?}", self.system, self.conflict.key.0);
        let more = match others {
            0 => String::new(),
            _ => format!(", and {others} more"),
        };
        if self.is_stale && how.stale == StaleReads::Refuse {
            let message = format!("the parent has changed what the fork read: {place}{more}");
            let error = Error::new(Code::Conflict, message);
            return match how.actor {
                Owner::Host => error
                    .with_hint("do the work again in a new fork, or accept the stale reads")
                    .with_remedy(Remedy::AcceptStale),
                _ => error.with_hint(
                    "do the work again in a new fork, or write without reading, as `kb::patch` and \
                     `counter::add` do; `#{stale: \"accept\"}` goes on in spite of it",
                ),
            };
        }
        let fields = self.conflict.field.iter();
        let path: String = fields.map(|field| format!("[{field:?}]")).collect();
        let message = format!("both sides changed {place}{path}{more}");
        let error = Error::new(Code::Conflict, message);
        match how.actor {
            Owner::Host => error
                .with_hint("review the conflicts, and pick a side")
                .with_remedy(Remedy::PickSide),
            _ => error.with_hint(
                "`conflicts()` lists them; `#{on_conflict: \"parent\"}` or `\"child\"` picks a side",
            ),
        }
    }
}

impl WorldState {
    /// The systems that a settlement is about, in order of name.
    pub(in crate::worlds) fn chosen(&self, only: Option<&[String]>) -> Result<Vec<usize>> {
        let catalog = &self.tree.catalog;
        let mut chosen = Vec::with_capacity(self.slots.0.len());
        match only {
            None => chosen.extend(self.slots.open().map(|(system, _)| system)),
            Some(names) => {
                for name in names {
                    let system = catalog.require(name)?;
                    self.slot(system)?;
                    chosen.push(system);
                }
                let open = self.slots.open().map(|(system, _)| system);
                let rest = Vec::from_iter(open.filter(|system| !chosen.contains(system)));
                if rest.iter().all(|&system| self.needs_no_settling(system)) {
                    chosen.extend(rest);
                }
            }
        }
        chosen.sort_by_key(|&system| catalog.name(system));
        chosen.dedup();
        Ok(chosen)
    }

    /// Whether `system` is one that few forks use, and untouched. Such a one keeps no fork open.
    pub fn needs_no_settling(&self, system: usize) -> bool {
        systems::ADDED.contains(&system) && !self.slots.get(system).is_some_and(Slot::is_changed)
    }

    /// Those of `systems` that differ from their basis.
    pub(super) fn changed(&self, systems: &[usize]) -> impl Iterator<Item = usize> {
        systems.iter().copied().filter(|&system| {
            let is_changed = self.slots.get(system).is_some_and(Slot::is_changed);
            is_changed && !self.tree.catalog.is_shared(system)
        })
    }

    /// Asks `system` about this fork and the slots of its `parent`.
    pub(super) fn with_sides<T>(
        &self,
        system: usize,
        parent: &Slots,
        watchdog: &Watchdog,
        ask: impl FnOnce(&Sides<State>) -> Result<T>,
    ) -> Result<T> {
        let own = self.slot(system)?;
        let Some(parent) = parent
            .get(system)
            .filter(|slot| slot.status == Status::Open)
        else {
            let name = self.tree.catalog.name(system);
            let message = format!("the parent's `{name}` is already settled");
            return Err(Error::new(Code::AlreadySettled, message).with_hint("discard the fork"));
        };
        let widened = own.base_for_patches(&parent.head);
        ask(&Sides {
            base: widened.as_ref().unwrap_or(&own.base),
            parent: &parent.head,
            child: &own.head,
            world: &self.id.text(),
            watchdog,
        })
    }

    /// What this world has changed since its basis.
    pub fn diff(&self, only: Option<&[String]>, watchdog: &Watchdog) -> Result<Vec<SystemChange>> {
        let catalog = &self.tree.catalog;
        let mut all = Vec::new();
        for system in self.changed(&self.chosen(only)?) {
            let own = self.slot(system)?;
            let changes = catalog.driver(system).diff(&Sides {
                base: &own.base,
                parent: &own.head,
                child: &own.head,
                world: &self.id.text(),
                watchdog,
            })?;
            for change in changes {
                let system = catalog.name(system).to_string();
                all.push(SystemChange { system, change });
            }
        }
        Ok(all)
    }

    /// What this world and its `parent` have both changed, and which of its `reads` are stale.
    pub fn conflicts(
        &self,
        reads: &ReadSet,
        parent: &Slots,
        watchdog: &Watchdog,
    ) -> Result<Vec<MergeConflict>> {
        self.obstacles(reads, parent, None, watchdog)
    }

    /// Fails unless `how` settles all that stands in the way, and gives the side that wins.
    pub(super) fn precheck(
        &self,
        reads: &ReadSet,
        parent: &Slots,
        how: Settlement,
    ) -> Result<Side> {
        let mut obstacles = self.obstacles(reads, parent, how.only, how.watchdog)?;
        obstacles.retain(|obstacle| !obstacle.is_settled_by(how));
        match obstacles.split_first() {
            Some((first, others)) => Err(first.refusal(others.len(), how)),
            None => Ok(how.winner.unwrap_or(Side::Parent)),
        }
    }

    /// In order of system and key.
    fn obstacles(
        &self,
        reads: &ReadSet,
        parent: &Slots,
        only: Option<&[String]>,
        watchdog: &Watchdog,
    ) -> Result<Vec<MergeConflict>> {
        let catalog = &self.tree.catalog;
        let chosen = self.chosen(only)?;
        let mut all = Vec::new();
        for system in self.changed(&chosen) {
            let conflicts = self.with_sides(system, parent, watchdog, |sides| {
                catalog.driver(system).precheck(sides)
            })?;
            all.extend(conflicts.into_iter().map(|conflict| MergeConflict {
                system: catalog.name(system).to_string(),
                conflict,
                both_changed: true,
                is_stale: false,
            }));
        }
        // A fork that has written nothing cannot have built on what it read.
        let is_written = |&system: &usize| self.slots.get(system).is_some_and(Slot::is_written);
        if !chosen.iter().any(is_written) {
            return Ok(all);
        }
        for (system, reads) in reads.iter() {
            let stale = self.stale_reads(system, reads, parent, watchdog)?;
            add_stale(&mut all, catalog.name(system), stale);
        }
        all.sort_by(|a, b| a.system.cmp(&b.system));
        Ok(all)
    }
}

/// Adds the `stale` keys of one system. A key that is there already as a conflict is marked instead.
fn add_stale(all: &mut Vec<MergeConflict>, system: &str, stale: Vec<Conflict>) {
    if stale.is_empty() {
        return;
    }
    let key_of = |conflict: &Conflict| conflict.key.0.as_text().cloned();
    let stale_keys: BTreeSet<Option<Text>> = stale.iter().map(key_of).collect();
    let mut own: Vec<MergeConflict> = all.extract_if(.., |it| it.system == system).collect();
    let mut listed = BTreeSet::new();
    for obstacle in &mut own {
        let key = key_of(&obstacle.conflict);
        obstacle.is_stale = stale_keys.contains(&key);
        listed.insert(key);
    }
    for conflict in stale {
        if !listed.contains(&key_of(&conflict)) {
            own.push(MergeConflict {
                system: system.into(),
                conflict,
                both_changed: false,
                is_stale: true,
            });
        }
    }
    own.sort_by_cached_key(|obstacle| key_of(&obstacle.conflict));
    all.append(&mut own);
}
