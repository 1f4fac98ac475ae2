//! The built-in systems. Each is a [`Table`], so forking one copies a pointer, and a diff or a merge
//! costs what changed.

pub mod chat;
pub mod input;
mod lines;
pub mod notes;
pub mod origin;
pub mod outbox;
mod paths;
pub mod stores;
mod three_way;

use std::ops::Range;
use std::sync::Arc;

use super::{Change, Conflict, Driver, Side, Sides, System};
use crate::error::{Code, Error, Result};
use crate::value::{Data, Table, Text, Value};

pub use lines::merge as merge_lines;
pub use paths::{clashing_file, file_bytes, file_contents, file_path, file_text, files, is_note};
pub use paths::{files_under, plain_path, remove_file, rename_file, write_file};

/// The place of each built-in system among a world's slots. An embedder's come after them.
pub const KB: usize = 0;
pub const FS: usize = 1;
pub const LOG: usize = 2;
pub const COUNTER: usize = 3;
pub const OUTBOX: usize = 4;
pub const CHAT: usize = 5;
pub const DB: usize = 6;
pub const COUNT: usize = 7;

/// The systems of keys and data, in which a fork can wholly replace a value or patch it.
pub const KEYED: [usize; 2] = [KB, DB];

/// The systems that have been added to the first four. A stored world may be older than they are, and
/// so may a program that lists a fork's systems in order to settle them in parts.
pub const ADDED: Range<usize> = OUTBOX..COUNT;

pub fn all() -> Vec<(Text, Arc<dyn Driver>)> {
    vec![
        ("kb".into(), Arc::new(Keyed::Records)),
        ("fs".into(), Arc::new(Keyed::Files)),
        ("log".into(), Arc::new(Log)),
        ("counter".into(), Arc::new(Counter)),
        ("outbox".into(), Arc::new(outbox::Outbox)),
        ("chat".into(), Arc::new(chat::Chat)),
        ("db".into(), Arc::new(Keyed::Stores)),
    ]
}

/// The key of a log's entry. Keys order as their indices do.
pub fn log_key(index: usize) -> Text {
    super::Id(index as u64).text()
}

/// The index of the entry that has this key.
pub fn log_index(key: &str) -> i64 {
    i64::from_str_radix(key, 16).unwrap_or_default()
}

fn diff(sides: &Sides<Table>) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for (key, before, after) in sides.base.changes(sides.child) {
        sides.check_limits()?;
        if before != after {
            let [before, after] = [before, after].map(|value| value.cloned().map(Data));
            changes.push(Change {
                key: Data(key.clone().into()),
                before,
                after,
            });
        }
    }
    Ok(changes)
}

/// The refusal of an entry in a parcel that no script could have written.
fn impossible_entry(key: &Text) -> Error {
    let key = Value::from(key.clone()).preview(200);
    Error::new(
        Code::BadFile,
        format!("no script makes such a change of {key}"),
    )
}

/// `kb`, `db` and `fs`: three-way by key, and then by field or by line.
#[derive(PartialEq)]
enum Keyed {
    Records,
    Stores,
    Files,
}

impl Keyed {
    fn merges_lines(&self) -> bool {
        *self == Self::Files
    }
}

impl System for Keyed {
    type State = Table;

    fn open(&self) -> Result<Table> {
        Ok(Table::default())
    }

    fn diff(&self, sides: &Sides<Table>) -> Result<Vec<Change>> {
        let is_shown =
            |change: &Change| !(self.merges_lines() && change.key.0.as_text().is_some_and(is_note));
        diff(sides).map(|changes| changes.into_iter().filter(is_shown).collect())
    }

    fn precheck(&self, sides: &Sides<Table>) -> Result<Vec<Conflict>> {
        three_way::merge(sides, self.merges_lines(), Side::Parent).map(|(_, conflicts)| conflicts)
    }

    fn merge(&self, sides: &Sides<Table>, winner: Side) -> Result<Table> {
        let (mut merged, _) = three_way::merge(sides, self.merges_lines(), winner)?;
        if *self == Self::Stores {
            // A store that needs keeping was changed by both sides, so the smaller change shows it.
            let is_parent_nearer = sides.base.is_nearer_to(sides.parent, sides.child);
            let changed = if is_parent_nearer {
                sides.parent
            } else {
                sides.child
            };
            stores::keep_used(&mut merged, sides, changed)?;
        }
        Ok(merged)
    }

    fn refresh(&self, sides: &Sides<Table>, winner: Side) -> Result<Table> {
        let mut merged = System::merge(self, sides, winner)?;
        if self.merges_lines() {
            input::restore(sides, &mut merged)?;
        }
        Ok(merged)
    }

    fn admit(&self, sides: &Sides<Table>) -> Result<Table> {
        match self {
            Self::Records => Ok(sides.child.clone()),
            Self::Stores => stores::admit(sides),
            Self::Files => paths::admit(sides),
        }
    }
}

/// The child's new entries follow the parent's.
struct Log;

impl System for Log {
    type State = Table;

    fn open(&self) -> Result<Table> {
        Ok(Table::default())
    }

    fn diff(&self, sides: &Sides<Table>) -> Result<Vec<Change>> {
        let appended = |index| Change {
            key: Data(Value::from(index)),
            before: None,
            after: sides.child.get(&log_key(index)).cloned().map(Data),
        };
        Ok((sides.base.len()..sides.child.len())
            .map(appended)
            .collect())
    }

    fn precheck(&self, _: &Sides<Table>) -> Result<Vec<Conflict>> {
        Ok(Vec::new())
    }

    fn merge(&self, sides: &Sides<Table>, _: Side) -> Result<Table> {
        if sides.parent.is(sides.base) {
            return Ok(sides.child.clone());
        }
        let mut merged = sides.parent.clone();
        for index in sides.base.len()..sides.child.len() {
            sides.check_limits()?;
            merged.set(
                &log_key(merged.len()),
                sides.child.get(&log_key(index)).cloned(),
            );
        }
        Ok(merged)
    }

    fn admit(&self, sides: &Sides<Table>) -> Result<Table> {
        let indices = sides.base.len()..;
        for (index, (key, before, _)) in indices.zip(sides.base.changes(sides.child)) {
            if before.is_some() || *key != log_key(index) {
                return Err(impossible_entry(key));
            }
        }
        Ok(sides.child.clone())
    }
}

/// Changes add up. A counter at zero is absent.
struct Counter;

fn count(counters: &Table, name: &Text) -> i64 {
    counters.get(name).and_then(Value::as_int).unwrap_or(0)
}

pub fn add_to_count(counters: &mut Table, name: &Text, change: i128) -> Result<()> {
    let sum = i64::try_from(i128::from(count(counters, name)) + change)
        .map_err(|_| Error::runtime(format!("the counter {name:?} would overflow")))?;
    counters.set(name, (sum != 0).then(|| sum.into()));
    Ok(())
}

impl System for Counter {
    type State = Table;

    fn open(&self) -> Result<Table> {
        Ok(Table::default())
    }

    fn is_convergent(&self) -> bool {
        true
    }

    fn admit(&self, sides: &Sides<Table>) -> Result<Table> {
        for (name, _, count) in sides.base.changes(sides.child) {
            if count.is_some_and(|count| count.as_int().is_none_or(|count| count == 0)) {
                return Err(impossible_entry(name));
            }
        }
        Ok(sides.child.clone())
    }

    fn diff(&self, sides: &Sides<Table>) -> Result<Vec<Change>> {
        diff(sides)
    }

    fn precheck(&self, _: &Sides<Table>) -> Result<Vec<Conflict>> {
        Ok(Vec::new())
    }

    fn merge(&self, sides: &Sides<Table>, _: Side) -> Result<Table> {
        let mut merged = sides.parent.clone();
        for (name, ..) in sides.base.changes(sides.child) {
            sides.check_limits()?;
            add_to_count(
                &mut merged,
                name,
                i128::from(count(sides.child, name)) - i128::from(count(sides.base, name)),
            )?;
        }
        Ok(merged)
    }
}
