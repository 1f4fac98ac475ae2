//! Reading and writing the built-in systems, so that a fork knows which of its reads depend on
//! its parent.
//!
//! A key whose value the fork has wholly replaced is the fork's own, and reading it is no read of
//! the parent. Mostly that shows in the value, which is no longer the basis's. A [`Mark`] covers
//! the two cases where it does not.

use std::sync::Arc;

use super::reads::{Extent, FieldRead};
use super::systems::KEYED;
use super::{Node, Owner, ReadSet, Slots, WorldState};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Map, Shape, Table, Text, Value};

/// How many keys are looked at for those that a listing need not count. The rest do count.
const MAX_EXEMPT: usize = 1024;
/// The same for each field of a query, which is otherwise far cheaper than a listing.
const MAX_EXEMPT_CHANGES: usize = 256;

/// The most bytes of a value that each `put` compares with the basis.
const MAX_COMPARED: usize = 4096;

/// What a slot's `marks` say of a key of `kb` or `db`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    /// It was put or deleted, though that left it as it is in the basis.
    Replaced,
    /// It differs from the basis, but some of its fields are still the parent's.
    Patched,
}

impl Mark {
    pub(super) fn of(value: &Value) -> Self {
        match value {
            Value::Bool(true) => Self::Replaced,
            _ => Self::Patched,
        }
    }

    pub(super) fn set(self, marks: &mut Table, key: &Text) {
        marks.replace(key, Value::Bool(self == Self::Replaced));
    }
}

/// Whether the two are the very same value, or both absent.
pub(super) fn is_same(a: Option<&Value>, b: Option<&Value>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a.is(b),
        (None, None) => true,
        _ => false,
    }
}

/// Like [`is_same`], and true also of small values that are equal, which a home reads back as one.
fn is_alike(a: Option<&Value>, b: Option<&Value>) -> bool {
    let is_small = |value| Shape::of(value).is_some_and(|shape| shape.bytes() <= MAX_COMPARED);
    is_same(a, b) || (b.is_some_and(is_small) && a == b)
}

/// A fork's `kb` or `db`, with what tells its own keys from its parent's.
#[derive(Clone, Copy)]
pub(super) struct KeyedView<'a> {
    pub head: &'a Table,
    pub base: &'a Table,
    pub marks: &'a Table,
}

impl<'a> KeyedView<'a> {
    pub(super) fn of(slots: &'a Slots, system: usize) -> Option<Self> {
        let slot = slots.get(system).filter(|_| KEYED.contains(&system))?;
        Some(Self {
            head: slot.head.as_table()?,
            base: slot.base.as_table()?,
            marks: &slot.marks,
        })
    }

    /// Whether the value under `key` owes nothing to the parent.
    #[inline]
    pub(super) fn has_replaced(self, key: &Text) -> bool {
        match self.marks.get(key) {
            Some(mark) => Mark::of(mark) == Mark::Replaced,
            None => !self.head.is(self.base) && !is_same(self.head.get(key), self.base.get(key)),
        }
    }

    /// The keys under `prefix` that may have been replaced.
    fn candidates(self, prefix: &'a Text) -> impl Iterator<Item = &'a Text> {
        let is_untouched = self.head.is(self.base) && self.marks.len() == 0;
        let limit = if is_untouched { 0 } else { MAX_EXEMPT };
        [self.head, self.base, self.marks]
            .into_iter()
            .flat_map(move |table| table.with_prefix(prefix).take(limit))
            .map(|(key, _)| key)
    }

    /// The same keys, found at the cost of what the fork has changed, however many records there are.
    fn changed_candidates(self, prefix: &'a Text) -> impl Iterator<Item = &'a Text> {
        let changed = self.base.changes(self.head).map(|(key, ..)| key);
        let marked = self.marks.with_prefix(prefix).map(|(key, _)| key);
        let both = changed
            .take(MAX_EXEMPT_CHANGES)
            .chain(marked.take(MAX_EXEMPT_CHANGES));
        both.filter(|key| key.has_prefix(prefix))
    }
}

fn key_set<'a>(keys: impl Iterator<Item = &'a Text>) -> Map {
    keys.map(|key| (key.clone(), Value::Unit)).collect()
}

impl WorldState {
    /// The value of `key` in a built-in system. A fork remembers the read.
    #[inline]
    pub fn read_key(&self, system: usize, key: &Text) -> Result<Option<&Value>> {
        let table = self.table(system)?;
        if let Some(log) = &self.read_log
            && !log.has(system, Extent::Key, key)
            && !self
                .keyed_view(system)
                .is_some_and(|kb| kb.has_replaced(key))
        {
            log.add_key(system, key);
        }
        Ok(table.get(key))
    }

    /// A built-in system, in order to list what lies under `prefix`. A fork remembers the read.
    pub fn read_prefix(&self, system: usize, prefix: &Text) -> Result<&Table> {
        let table = self.table(system)?;
        let Some(log) = &self.read_log else {
            return Ok(table);
        };
        if log.has(system, Extent::Prefix, prefix) {
            return Ok(table);
        }
        let exempt = match (
            self.keyed_view(system),
            log.exempt_from(system, Extent::Prefix, prefix),
        ) {
            (None, _) => Map::new(),
            (Some(kb), Some(earlier)) => key_set(earlier.keys().filter(|key| kb.has_replaced(key))),
            (Some(kb), None) => key_set(kb.candidates(prefix).filter(|key| kb.has_replaced(key))),
        };
        log.add_listing(system, Extent::Prefix, prefix, &exempt);
        Ok(table)
    }

    /// Has a fork remember that it depends on one field of some records of `kb` or `db`.
    pub fn read_field(&self, system: usize, read: &FieldRead, meter: &mut Meter) -> Result<()> {
        let (Some(log), Some(view)) = (&self.read_log, self.keyed_view(system)) else {
            return Ok(());
        };
        let name = read.name();
        meter.grow(name.len())?;
        // What the log's own world has replaced stays replaced, so it need not look again.
        let is_repeated = !self.simulated && !log.is_first_own_look(system, &name);
        if is_repeated || log.has(system, Extent::Field, &name) {
            return Ok(());
        }
        let is_own = |key: &&Text| view.has_replaced(key);
        let exempt = match (read, log.exempt_from(system, Extent::Field, &name)) {
            (_, Some(earlier)) => key_set(earlier.keys().filter(is_own)),
            (FieldRead::OfKey { key, .. }, None) => key_set([key].into_iter().filter(is_own)),
            (FieldRead::Under { prefix, .. }, None) => {
                key_set(view.changed_candidates(prefix).filter(is_own))
            }
        };
        log.add_listing(system, Extent::Field, &name, &exempt);
        meter.reserve_each(exempt.len(), size_of::<(Text, Value)>())
    }

    #[inline]
    fn keyed_view(&self, system: usize) -> Option<KeyedView<'_>> {
        KeyedView::of(&self.slots, system)
    }

    /// Stores a value in `kb` or `db`.
    #[inline]
    pub fn put(&mut self, system: usize, key: &Text, value: Value) -> Result<()> {
        self.require_writable(system)?;
        self.mark_replaced(system, key, Some(&value));
        self.table_mut(system)?.replace(key, value);
        Ok(())
    }

    /// Removes a key of `kb` or `db`.
    pub fn delete(&mut self, system: usize, key: &Text) -> Result<()> {
        self.require_writable(system)?;
        self.mark_replaced(system, key, None);
        self.table_mut(system)?.remove(key);
        Ok(())
    }

    #[inline]
    pub(super) fn mark_replaced(&mut self, system: usize, key: &Text, value: Option<&Value>) {
        let Some(slot) = self
            .slots
            .get_mut(system)
            .filter(|_| self.read_log.is_some())
        else {
            return;
        };
        // A particle spares itself the look at the basis. At worst, a later read then counts.
        let is_as_before = !self.simulated
            && (slot.base.as_table()).is_some_and(|base| is_alike(base.get(key), value));
        if is_as_before {
            Mark::Replaced.set(&mut slot.marks, key);
        } else if slot.marks.get(key).is_some() {
            slot.marks.remove(key);
        }
    }

    /// Sets `fields` in the map under `key`, without reading it. An absent key gets a new map.
    pub fn patch(&mut self, system: usize, key: &Text, fields: &Map) -> Result<()> {
        self.require_writable(system)?;
        let mut patched = match self.table(system)?.get(key) {
            None => Map::new(),
            Some(Value::Map(stored)) => stored.clone(),
            Some(_) => return Err(self.cannot_patch(system, key)),
        };
        let is_own = self
            .keyed_view(system)
            .is_some_and(|kb| kb.has_replaced(key));
        if !is_own
            && self.read_log.is_some()
            && let Some(slot) = self.slots.get_mut(system)
        {
            Mark::Patched.set(&mut slot.marks, key);
        }
        let kb = self.table_mut(system)?;
        // With the table's copy gone, a map that nothing else shares is changed in place.
        kb.replace(key, Value::Unit);
        for (name, value) in fields.iter() {
            patched.insert(name.clone(), value.clone());
        }
        kb.replace(key, patched.into());
        Ok(())
    }

    /// The refusal tells what the key holds, so it is a read.
    #[cold]
    fn cannot_patch(&self, system: usize, key: &Text) -> Error {
        let stored = self.read_key(system, key).ok().flatten();
        let shown = stored.map(|value| value.preview(60)).unwrap_or_default();
        Error::bad_argument(format!(
            "only a map can be patched, and {key:?} holds {shown}"
        ))
        .with_hint("replace it with `put`")
    }

    /// Counts the `reads` of a descendant as this world's. `seen` is that world's slots.
    pub fn inherit_reads(&self, reads: &ReadSet, seen: &Slots) {
        let Some(log) = &self.read_log else { return };
        for (system, reads) in reads.iter() {
            let their_base = KeyedView::of(seen, system).map(|kb| kb.base);
            let kb = self.keyed_view(system).zip(their_base);
            let is_own = |key: &Text| {
                kb.is_some_and(|(kb, their_base)| {
                    kb.has_replaced(key) && is_same(kb.head.get(key), their_base.get(key))
                })
            };
            for (key, _) in reads.keys.iter() {
                if !log.has(system, Extent::Key, key) && !is_own(key) {
                    log.add_key(system, key);
                }
            }
            for (prefix, theirs) in reads.listings() {
                let candidates = kb.iter().flat_map(|(kb, _)| kb.candidates(prefix));
                let exempt = key_set(theirs.keys().chain(candidates.filter(|key| is_own(key))));
                log.add_listing(system, Extent::Prefix, prefix, &exempt);
            }
            for (read, theirs) in reads.field_reads() {
                let candidates = match (&read, kb) {
                    (FieldRead::OfKey { key, .. }, _) => vec![key],
                    (FieldRead::Under { prefix, .. }, Some((kb, _))) => {
                        kb.changed_candidates(prefix).collect()
                    }
                    (FieldRead::Under { .. }, None) => Vec::new(),
                };
                let own = candidates.into_iter().filter(|key| is_own(key));
                let exempt = key_set(theirs.keys().chain(own));
                log.add_listing(system, Extent::Field, &read.name(), &exempt);
            }
        }
    }

    /// Counts what has been read in the checkout `child` as this world's reading.
    pub fn inherit_reads_of(&self, child: &Self) {
        if let (Some(_), Some(log)) = (&self.read_log, &child.read_log) {
            self.inherit_reads(&log.reads(), &child.slots);
        }
    }

    /// Counts what has been read in this checkout as its parent's reading, if it is a fork that the
    /// host made without a name.
    pub fn pass_reads_up(&self) {
        if let Some(log) = &self.read_log
            && let Some(parent) = self.node.as_ref().and_then(|node| node.parent_if_unnamed())
        {
            parent.inherit_reads(&log.reads(), &self.slots);
        }
    }
}

impl Node {
    /// Counts `reads` as this world's, and as those of its ancestors up to the first with a name.
    /// They were made in a world that the host forked from it, whose slots are `seen`.
    pub fn inherit_reads(self: &Arc<Self>, reads: &ReadSet, seen: &Slots) {
        let mut heir = self.clone();
        let mut reads = reads.clone();
        let mut seen = seen.clone();
        while reads.len() > 0 {
            let Ok(mut world) = heir.committed(Owner::Host) else {
                return;
            };
            let Some(log) = world.start_read_log() else {
                return;
            };
            world.inherit_reads(&reads, &seen);
            heir.save_reads(&log);
            let Some(parent) = heir.parent_if_unnamed() else {
                return;
            };
            heir = parent;
            reads = log.reads();
            seen = world.slots;
        }
    }
}
