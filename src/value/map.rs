//! Object maps: a sorted vector while small, and a [`Table`] once large.

use std::collections::BTreeSet;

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
    entries: Entries,
    shape: ShapeCache,
    charge: Charge,
}

#[derive(Clone)]
enum Entries {
    Flat(Vec<(Text, Value)>),
    Tree(Table, Option<Box<Edits>>),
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

impl Entries {
    fn charge(&self) -> Charge {
        let flat = if let Self::Flat(entries) = self {
            entries.capacity()
        } else {
            0
        };
        Charge::new(size_of::<Fields>() + 24 + flat * size_of::<(Text, Value)>())
    }
}

impl Drop for Fields {
    #[inline]
    fn drop(&mut self) {
        drop_nested(std::mem::replace(
            &mut self.entries,
            Entries::Flat(Vec::new()),
        ));
    }
}

impl Map {
    pub fn new() -> Self {
        Self::from_sorted(Vec::new())
    }

    /// A map of entries that are in key order, with no key twice.
    pub fn from_sorted(entries: Vec<(Text, Value)>) -> Self {
        let entries = match entries.len() {
            ..=MAX_FLAT => Entries::Flat(entries),
            _ => Entries::Tree(entries.into_iter().collect(), None),
        };
        Self(Arc::new(Fields {
            charge: entries.charge(),
            entries,
            shape: ShapeCache::default(),
        }))
    }

    /// A map that shares its entries with `table`, which is large.
    pub fn from_table(table: Table) -> Self {
        let entries = Entries::Tree(table, None);
        Self(Arc::new(Fields {
            charge: entries.charge(),
            entries,
            shape: ShapeCache::default(),
        }))
    }

    /// The entries of a large map.
    pub fn as_table(&self) -> Option<&Table> {
        match &self.0.entries {
            Entries::Flat(_) => None,
            Entries::Tree(table, _) => Some(table),
        }
    }

    #[inline]
    fn edit(&mut self, key: &Text) -> &mut Fields {
        let known = self.0.shape.get();
        let fields = unshare(&mut self.0);
        fields.shape.reset();
        if let Entries::Tree(table, edits) = &mut fields.entries {
            let fresh = known.map(|before| {
                Box::new(Edits {
                    before,
                    keys: Vec::new(),
                    old: Shape::EMPTY,
                })
            });
            *edits = fresh
                .or(edits.take())
                .and_then(|edits| edits.noting(table, key));
        }
        fields
    }

    pub fn len(&self) -> usize {
        match &self.0.entries {
            Entries::Flat(entries) => entries.len(),
            Entries::Tree(table, _) => table.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, key: &Text) -> Option<&Value> {
        match &self.0.entries {
            Entries::Flat(entries) => entries.iter().find(|entry| entry.0 == *key).map(|e| &e.1),
            Entries::Tree(table, _) => table.get(key),
        }
    }

    /// Looks up a key that is written in Rust.
    pub fn field(&self, key: &str) -> Option<&Value> {
        self.get(&key.into())
    }

    #[inline]
    pub fn get_mut(&mut self, key: &Text) -> Option<&mut Value> {
        match &mut self.edit(key).entries {
            Entries::Flat(entries) => entries.iter_mut().find(|e| e.0 == *key).map(|e| &mut e.1),
            Entries::Tree(table, _) => table.get_mut(key),
        }
    }

    pub fn insert(&mut self, key: Text, value: Value) {
        let fields = self.edit(&key);
        match &mut fields.entries {
            Entries::Tree(table, _) => table.insert(key, value),
            Entries::Flat(entries) => match entries.binary_search_by(|entry| entry.0.cmp(&key)) {
                Ok(at) => entries[at].1 = value,
                Err(at) => {
                    entries.insert(at, (key, value));
                    if entries.len() > MAX_FLAT {
                        fields.entries = Entries::Tree(entries.drain(..).collect(), None);
                    }
                    fields.charge = fields.entries.charge();
                }
            },
        }
    }

    pub fn remove(&mut self, key: &Text) -> Option<Value> {
        let fields = self.edit(key);
        match &mut fields.entries {
            Entries::Flat(entries) => {
                let at = entries.iter().position(|entry| entry.0 == *key)?;
                Some(entries.remove(at).1)
            }
            Entries::Tree(table, _) => {
                let removed = table.remove(key);
                // A tree's root takes the same room however little it holds.
                if table.len() <= MAX_FLAT / 2 {
                    fields.entries = Entries::Flat(
                        table
                            .iter()
                            .map(|(key, value)| (key.clone(), value.clone()))
                            .collect(),
                    );
                    fields.charge = fields.entries.charge();
                }
                removed
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Value)> {
        let (flat, mut tree) = match &self.0.entries {
            Entries::Flat(entries) => (entries.as_slice(), None),
            Entries::Tree(table, _) => (&[][..], Some(Box::new(table.iter()))),
        };
        let flat = flat.iter().map(|(key, value)| (key, value));
        flat.chain(std::iter::from_fn(move || tree.as_mut()?.next()))
    }

    pub fn keys(&self) -> impl Iterator<Item = &Text> {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.iter().map(|(_, value)| value)
    }

    /// The keys whose values may differ in `newer`, in order. Large copies of one map skip what they share.
    pub fn changed_keys<'a>(&'a self, newer: &'a Self) -> BTreeSet<&'a Text> {
        match (&self.0.entries, &newer.0.entries) {
            (Entries::Tree(old, _), Entries::Tree(new, _)) => {
                old.changes(new).map(|(key, ..)| key).collect()
            }
            _ => self.keys().chain(newer.keys()).collect(),
        }
    }

    /// Identifies the allocation, which copies share until one is changed.
    #[inline]
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    pub(super) fn shape_of_entries(&self, depth: u32) -> Option<Shape> {
        self.0.shape.get_or(|| match &self.0.entries {
            Entries::Tree(table, Some(edits)) => edits.shape_now(table, depth),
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
