//! `outbox`: calls that wait for the host to send them, in the order in which they were noted.
//!
//! An entry is `#{tool, args}`. Its key is its place in the order, as in a log, and then its id,
//! which stays the same wherever the entry is merged.

use std::collections::HashSet;

use super::{impossible_entry, log_index, log_key};
use crate::error::Result;
use crate::value::{Data, Table, Text, Value};
use crate::worlds::{Change, Conflict, Id, Side, Sides, System};

const SEPARATOR: char = '/';

/// The id of the entry that has this key.
pub fn id_of(key: &str) -> &str {
    key.split_once(SEPARATOR).unwrap_or_default().1
}

/// The place in the order of the entry that has this key.
pub fn place_of(key: &str) -> i64 {
    log_index(key.split_once(SEPARATOR).unwrap_or_default().0)
}

/// The id of a new entry. It is two ids, since it must also differ from all that other processes have ever sent.
pub fn fresh_id() -> String {
    format!("{}{}", Id::fresh(), Id(rand::random::<u32>().into()))
}

/// The capability that an entry calls.
pub fn tool_of(entry: &Value) -> Option<&Text> {
    entry.as_map()?.field("tool")?.as_text()
}

/// Adds an entry after all others.
pub fn append(outbox: &mut Table, id: &str, entry: Value) {
    let place = outbox.last_key().map_or(0, |last| place_of(last) + 1);
    let key = format!("{}{SEPARATOR}{id}", log_key(place as usize));
    outbox.insert(Text::from(key), entry);
}

/// The child's new entries follow the parent's, and those that it has lost leave the parent too.
pub(super) struct Outbox;

impl System for Outbox {
    type State = Table;

    fn open(&self) -> Result<Table> {
        Ok(Table::default())
    }

    fn diff(&self, sides: &Sides<Table>) -> Result<Vec<Change>> {
        let mut changes = super::diff(sides)?;
        for change in &mut changes {
            change.key = Data::from(place_of(change.key.as_str().unwrap_or_default()));
        }
        Ok(changes)
    }

    fn precheck(&self, _: &Sides<Table>) -> Result<Vec<Conflict>> {
        Ok(Vec::new())
    }

    /// New entries get new ids, since one that another entry has would keep that from being sent.
    fn admit(&self, sides: &Sides<Table>) -> Result<Table> {
        let mut admitted = sides.base.clone();
        for (key, before, after) in sides.base.changes(sides.child) {
            sides.check_limits()?;
            let is_call = |entry: &&Value| {
                let args = entry.as_map().and_then(|entry| entry.field("args"));
                tool_of(entry).is_some() && args.and_then(Value::as_array).is_some()
            };
            match (before, after.filter(is_call)) {
                (None, Some(entry)) => append(&mut admitted, &fresh_id(), entry.clone()),
                _ => return Err(impossible_entry(key)),
            }
        }
        Ok(admitted)
    }

    fn merge(&self, sides: &Sides<Table>, _: Side) -> Result<Table> {
        let mut added = Vec::new();
        let mut removed = HashSet::new();
        for (key, before, after) in sides.base.changes(sides.child) {
            sides.check_limits()?;
            match (before, after) {
                (None, Some(entry)) => added.push((id_of(key), entry)),
                (Some(_), None) => drop(removed.insert(id_of(key))),
                _ => {}
            }
        }
        let mut merged = sides.parent.clone();
        if !removed.is_empty() {
            for (key, _) in sides.parent.iter() {
                if removed.contains(id_of(key)) {
                    merged.remove(key);
                }
            }
        }
        for (id, entry) in added {
            sides.check_limits()?;
            append(&mut merged, id, entry.clone());
        }
        Ok(merged)
    }
}
