//! Object maps: a sorted vector while small, and a [`Table`] once large.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use triomphe::Arc;

use super::shape::ShapeCache;
use super::{Shape, Table, Text, Value};
use crate::memory::Charge;
use crate::memory::{drop_nested, unshare};

const MAX_FLAT: usize = 16;
/// How many keys of a large map may change before its shape must be found by a walk over all of it.
const MAX_EDITS: usize = 16;

/// A map from text to values, in key order, copied on write.
#[derive(Clone)]
pub struct Map(Arc<Fields>);

#[derive(Clone)]
struct Fields {
    /// All the entries, or none if the map is large.
    flat: Vec<(Text, Value)>,
    large: Option<Box<LargeMap>>,
    shape: ShapeCache,
    charge: Charge,
}

#[derive(Clone)]
struct LargeMap {
    table: Table,
    edits: Option<Box<Edits>>,
}

/// A key that is looked up again and again, with the position at which a small map last had it.
pub struct CachedKey {
    pub name: Text,
    position: AtomicU8,
}

impl CachedKey {
    pub fn new(name: Text) -> Self {
        Self {
            name,
            position: AtomicU8::new(0),
        }
    }

    #[inline(always)]
    fn position_in(&self, entries: &[(Text, Value)]) -> Option<usize> {
        let last = usize::from(self.position.load(Relaxed));
        match entries.get(last) {
            Some((name, _)) if name.is(&self.name) => Some(last),
            _ => self.search(entries),
        }
    }

    #[cold]
    #[inline(never)]
    fn search(&self, entries: &[(Text, Value)]) -> Option<usize> {
        let found = entries.iter().position(|(name, _)| *name == self.name)?;
        self.position.store(found as u8, Relaxed);
        Some(found)
    }
}

impl Clone for CachedKey {
    fn clone(&self) -> Self {
        Self::new(self.name.clone())
    }
}

impl LargeMap {
    fn of(entries: impl IntoIterator<Item = (Text, Value)>) -> Box<Self> {
        Box::new(Self {
            table: entries.into_iter().collect(),
            edits: None,
        })
    }

    /// Notes that `key` is about to change. `known` is the map's shape, if that is known.
    #[inline(never)]
    fn note_edit(&mut self, key: &Text, known: Option<Shape>) {
        if let Some(before) = known {
            self.edits = Some(Box::new(Edits {
                before,
                keys: Vec::new(),
                old: Shape::EMPTY,
            }));
        }
        if let Some(edits) = self.edits.take() {
            self.edits = edits.noting(&self.table, key);
        }
    }
}

/// What has happened to a large map since its shape was known.
#[derive(Clone)]
struct Edits {
    before: Shape,
    keys: Vec<Text>,
    /// The shape that the entries of `keys` had.
    old: Shape,
}

impl Edits {
    /// Notes that `key` is about to change, unless there are too many such keys to be worth it.
    #[cold]
    fn noting(mut self: Box<Self>, table: &Table, key: &Text) -> Option<Box<Self>> {
        if !self.keys.contains(key) {
            self.old = self
                .old
                .and(shape_of(table.get(key).map(|value| (key, value)), 1)?);
            self.keys.push(key.clone());
        }
        (self.keys.len() <= MAX_EDITS).then_some(self)
    }

    /// The map's shape, unless it is too deep.
    fn shape_now(&self, table: &Table, depth: u32) -> Option<Shape> {
        let new = shape_of(
            self.keys
                .iter()
                .filter_map(|key| Some((key, table.get(key)?))),
            depth,
        )?;
        self.before
            .replacing(self.old, new)
            .or_else(|| shape_of(table.iter(), depth))
    }
}

fn shape_of<'a>(
    entries: impl IntoIterator<Item = (&'a Text, &'a Value)>,
    depth: u32,
) -> Option<Shape> {
    entries
        .into_iter()
        .try_fold(Shape::EMPTY, |all, (key, value)| {
            Some(
                all.and(Shape::of_bytes(key.len()))
                    .and(Shape::at(value, depth)?),
            )
        })
}

fn charge_for(capacity: usize) -> Charge {
    Charge::new(size_of::<Fields>() + 24 + capacity * size_of::<(Text, Value)>())
}

impl Drop for Fields {
    #[inline]
    fn drop(&mut self) {
        drop_nested((std::mem::take(&mut self.flat), self.large.take()));
    }
}

impl Map {
    pub fn new() -> Self {
        Self::from_sorted(Vec::new())
    }

    /// A map of entries that are in key order, with no key twice.
    #[inline]
    pub fn from_sorted(mut flat: Vec<(Text, Value)>) -> Self {
        let large = (flat.len() > MAX_FLAT).then(|| LargeMap::of(std::mem::take(&mut flat)));
        Self(Arc::new(Fields {
            charge: charge_for(flat.capacity()),
            flat,
            large,
            shape: ShapeCache::default(),
        }))
    }

    /// A map that shares its entries with `table`, which is large.
    pub fn from_table(table: Table) -> Self {
        Self(Arc::new(Fields {
            flat: Vec::new(),
            large: Some(Box::new(LargeMap { table, edits: None })),
            shape: ShapeCache::default(),
            charge: charge_for(0),
        }))
    }

    /// A map of the entries of any table, in constant time.
    pub fn sharing(table: Table) -> Self {
        if table.len() > MAX_FLAT {
            return Self::from_table(table);
        }
        let entries = table
            .iter()
            .map(|(key, value)| (key.clone(), value.clone()));
        Self::from_sorted(entries.collect())
    }

    /// The entries of a large map.
    pub fn as_table(&self) -> Option<&Table> {
        Some(&self.0.large.as_ref()?.table)
    }

    #[inline(always)]
    fn edit(&mut self, key: &Text) -> &mut Fields {
        let known = self.0.large.as_ref().and_then(|_| self.0.shape.get());
        let fields = unshare(&mut self.0);
        fields.shape.reset();
        if let Some(large) = &mut fields.large {
            large.note_edit(key, known);
        }
        fields
    }

    pub fn len(&self) -> usize {
        match &self.0.large {
            None => self.0.flat.len(),
            Some(large) => large.table.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, key: &Text) -> Option<&Value> {
        match &self.0.large {
            None => Some(&self.0.flat.iter().find(|(name, _)| name == key)?.1),
            Some(large) => large.table.get(key),
        }
    }

    #[inline(always)]
    pub fn get_cached(&self, key: &CachedKey) -> Option<&Value> {
        match key.position_in(&self.0.flat) {
            Some(at) => Some(&self.0.flat.get(at)?.1),
            None => self.get_in_large(&key.name),
        }
    }

    #[inline(never)]
    fn get_in_large(&self, key: &Text) -> Option<&Value> {
        self.0.large.as_ref()?.table.get(key)
    }

    /// Looks up a key that is written in Rust.
    pub fn field(&self, key: &str) -> Option<&Value> {
        self.get(&key.into())
    }

    pub fn get_mut(&mut self, key: &Text) -> Option<&mut Value> {
        let fields = self.edit(key);
        match &mut fields.large {
            None => Some(&mut fields.flat.iter_mut().find(|(name, _)| name == key)?.1),
            Some(large) => large.table.get_mut(key),
        }
    }

    #[inline(always)]
    pub fn get_cached_mut(&mut self, key: &CachedKey) -> Option<&mut Value> {
        let Some(at) = key.position_in(&self.0.flat) else {
            return self.get_mut(&key.name);
        };
        let fields = unshare(&mut self.0);
        fields.shape.reset();
        Some(&mut fields.flat.get_mut(at)?.1)
    }

    pub fn insert(&mut self, key: Text, value: Value) {
        let fields = self.edit(&key);
        if let Some(large) = &mut fields.large {
            return large.table.insert(key, value);
        }
        match fields.flat.binary_search_by(|(name, _)| name.cmp(&key)) {
            Ok(at) => fields.flat[at].1 = value,
            Err(at) => {
                fields.flat.insert(at, (key, value));
                if fields.flat.len() > MAX_FLAT {
                    fields.large = Some(LargeMap::of(std::mem::take(&mut fields.flat)));
                }
                fields.charge = charge_for(fields.flat.capacity());
            }
        }
    }

    pub fn remove(&mut self, key: &Text) -> Option<Value> {
        let fields = self.edit(key);
        let Some(large) = &mut fields.large else {
            let at = fields.flat.iter().position(|(name, _)| name == key)?;
            return Some(fields.flat.remove(at).1);
        };
        let removed = large.table.remove(key);
        // A tree's root takes the same room however little it holds.
        if large.table.len() <= MAX_FLAT / 2 {
            let entries = large
                .table
                .iter()
                .map(|(key, value)| (key.clone(), value.clone()));
            fields.flat = entries.collect();
            fields.large = None;
            fields.charge = charge_for(fields.flat.capacity());
        }
        removed
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Value)> {
        let flat = self.0.flat.iter().map(|(key, value)| (key, value));
        let mut large = self
            .0
            .large
            .as_ref()
            .map(|large| Box::new(large.table.iter()));
        flat.chain(std::iter::from_fn(move || large.as_mut()?.next()))
    }

    pub fn keys(&self) -> impl Iterator<Item = &Text> {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.iter().map(|(_, value)| value)
    }

    /// The keys whose values may differ in `newer`, in order. Large copies of one map skip what they share.
    pub fn changed_keys<'a>(&'a self, newer: &'a Self) -> BTreeSet<&'a Text> {
        match (&self.0.large, &newer.0.large) {
            (Some(old), Some(new)) => old.table.changes(&new.table).map(|(key, ..)| key).collect(),
            _ => self.keys().chain(newer.keys()).collect(),
        }
    }

    /// Whether no copy shares it.
    #[inline]
    pub(super) fn is_unique(&self) -> bool {
        self.0.is_unique()
    }

    /// Identifies the allocation, which copies share until one is changed.
    #[inline]
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    pub(super) fn shape_of_entries(&self, depth: u32) -> Option<Shape> {
        self.0.shape.get_or(|| match self.0.large.as_deref() {
            Some(LargeMap {
                table,
                edits: Some(edits),
            }) => edits.shape_now(table, depth),
            _ => shape_of(self.iter(), depth),
        })
    }
}

impl Default for Map {
    fn default() -> Self {
        Self::new()
    }
}

impl FromIterator<(Text, Value)> for Map {
    /// A later entry replaces an earlier one with the same key.
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Self::from_sorted(entries)
    }
}
