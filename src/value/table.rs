//! A persistent ordered map from text to values: the body of systems, scopes and large maps.

use std::borrow::Borrow;
use std::cmp::Ordering;

use im::OrdMap;
use im::ordmap::DiffItem;

use super::{Text, Value};
use crate::memory::Charge;

/// An entry's share of a half-full B-tree node.
const ENTRY_BYTES: usize = 64;

/// So few changes that it does not matter which way they are merged.
const FEW_CHANGES: usize = 8;

/// An ordered map whose copies share all that they have not changed.
#[derive(Clone, Default)]
pub struct Table(OrdMap<ChargedKey, TableValue>);

/// The charge rides on the key, which the tree clones whenever it copies a node.
#[derive(Clone)]
struct ChargedKey {
    text: Text,
    _charge: Charge,
}

/// Compares by identity, so that a diff never walks a value.
#[derive(Clone)]
struct TableValue(Value);

impl Table {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn last_key(&self) -> Option<&Text> {
        self.0.get_max().map(|(key, _)| &key.text)
    }

    #[inline]
    pub fn get(&self, key: &Text) -> Option<&Value> {
        self.0.get(key).map(|entry| &entry.0)
    }

    #[inline]
    pub fn get_mut(&mut self, key: &Text) -> Option<&mut Value> {
        self.0.get_mut(key).map(|entry| &mut entry.0)
    }

    /// Like [`Self::insert`], and quicker where the key is most likely there.
    #[inline]
    pub fn replace(&mut self, key: &Text, mut value: Value) {
        match self.get_mut(key) {
            Some(old) => old.take_from(&mut value),
            None => self.insert(key.clone(), value),
        }
    }

    pub fn insert(&mut self, key: Text, value: Value) {
        self.0.insert(
            ChargedKey {
                text: key,
                _charge: Charge::new(ENTRY_BYTES),
            },
            TableValue(value),
        );
    }

    pub fn remove(&mut self, key: &Text) -> Option<Value> {
        self.0.remove(key).map(|entry| entry.0)
    }

    /// Inserts the value, or removes the key if there is none.
    pub fn set(&mut self, key: &Text, value: Option<Value>) {
        match value {
            Some(value) => self.insert(key.clone(), value),
            None => drop(self.remove(key)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Value)> {
        self.0.iter().map(|(key, entry)| (&key.text, &entry.0))
    }

    /// The entries from `first` on, in order.
    pub fn starting_at<'a>(
        &'a self,
        first: &'a Text,
    ) -> impl Iterator<Item = (&'a Text, &'a Value)> {
        let entries = self.0.range::<_, Text>(first..);
        entries.map(|(key, entry)| (&key.text, &entry.0))
    }

    /// The entries whose keys start with `prefix`, in order.
    pub fn with_prefix<'a>(
        &'a self,
        prefix: &'a Text,
    ) -> impl Iterator<Item = (&'a Text, &'a Value)> {
        self.starting_at(prefix)
            .take_while(|(key, _)| key.has_prefix(prefix))
    }

    /// Like [`Self::with_prefix`], with `removed`, which `prefix` starts with, taken off each key.
    pub fn with_prefix_removed<'a>(
        &'a self,
        removed: &'a Text,
        prefix: &'a Text,
    ) -> impl Iterator<Item = (Text, &'a Value)> {
        let entries = self.with_prefix(prefix);
        entries.filter_map(|(key, value)| Some((key.without_prefix(removed)?, value)))
    }

    /// Each key whose value is not the very same in `newer`, in order, with its value here and
    /// there. Shared subtrees are skipped, so this costs what changed.
    pub fn changes<'a>(
        &'a self,
        newer: &'a Self,
    ) -> impl Iterator<Item = (&'a Text, Option<&'a Value>, Option<&'a Value>)> {
        self.0.diff(&newer.0).map(|item| match item {
            DiffItem::Add(key, new) => (&key.text, None, Some(&new.0)),
            DiffItem::Update { old, new } => (&old.0.text, Some(&old.1.0), Some(&new.1.0)),
            DiffItem::Remove(key, old) => (&key.text, Some(&old.0), None),
        })
    }

    /// Whether `one` has changed much less of this table than `other` has. It costs about what the
    /// smaller of the two changes does.
    pub fn is_nearer_to(&self, one: &Self, other: &Self) -> bool {
        let mut ones = self.changes(one);
        let mut others = self.changes(other);
        for _ in 0..FEW_CHANGES {
            if others.next().is_none() {
                return false;
            }
        }
        while ones.next().is_some() {
            if others.next().is_none() {
                return false;
            }
        }
        true
    }

    /// Whether the two are copies of one table that neither has changed.
    pub fn is(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl FromIterator<(Text, Value)> for Table {
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(entries: I) -> Self {
        let mut table = Self::default();
        for (key, value) in entries {
            table.insert(key, value);
        }
        table
    }
}

impl Borrow<Text> for ChargedKey {
    fn borrow(&self) -> &Text {
        &self.text
    }
}

impl Ord for ChargedKey {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl PartialOrd for ChargedKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ChargedKey {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for ChargedKey {}

impl PartialEq for TableValue {
    fn eq(&self, other: &Self) -> bool {
        self.0.is(&other.0)
    }
}
