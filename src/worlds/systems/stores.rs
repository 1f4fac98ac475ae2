//! `db`: further stores, all in one table.
//!
//! The key `k` of the store `notes` lies under `notes/k`. The key `notes` itself holds an empty map, so
//! that a store exists even while it is empty.

use super::impossible_entry;
use crate::error::{Error, Result};
use crate::value::{Kind, Map, Table, Text, Value};
use crate::worlds::Sides;

const MAX_NAME: usize = 64;

/// The key that a fork has read if it has listed the stores. No store has it.
pub const LISTING: &str = "/";

/// How a script holds a store: by its name, and for an attachment with a map of what it held. It
/// carries no authority, since each method asks the selected world.
pub static STORE: Kind = Kind {
    text: Some(describe),
    is_portable: true,
    ..Kind::plain("Store", "store", 0)
};

fn describe(fields: &[Value]) -> String {
    match fields {
        [room, _] => format!("db::attach({room:?})"),
        [name] => format!("db::open({name:?})"),
        _ => "Store".into(),
    }
}

pub fn check_name(name: &Text) -> Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    if !name.is_empty() && name.len() <= MAX_NAME && name.chars().all(is_plain) {
        return Ok(());
    }
    let shown = Value::from(name.clone()).preview(MAX_NAME);
    let hint = format!("use up to {MAX_NAME} bytes of letters, digits, `-`, `_` and `.`");
    Err(Error::bad_argument(format!("{shown} cannot be the name of a store")).with_hint(hint))
}

/// The state of a parcel, if each key that it changed is in a store with a proper name.
pub(super) fn admit(sides: &Sides<Table>) -> Result<Table> {
    for (key, ..) in sides.base.changes(sides.child) {
        sides.check_limits()?;
        check_name(&name_in(key).into()).map_err(|_| impossible_entry(key))?;
    }
    let mut admitted = sides.child.clone();
    keep_used(&mut admitted, sides, sides.child)?;
    Ok(admitted)
}

/// Keeps each store that the side `changed` has touched and that has keys in `merged`, though one
/// side has reverted its making. Otherwise it would vanish with its last key.
pub(super) fn keep_used(merged: &mut Table, sides: &Sides<Table>, changed: &Table) -> Result<()> {
    for (key, ..) in sides.base.changes(changed) {
        sides.check_limits()?;
        let name = Text::from(name_in(key));
        if merged.get(&name).is_none() && exists(merged, &name) {
            merged.insert(name, Map::new().into());
        }
    }
    Ok(())
}

fn name_in(key: &str) -> &str {
    key.split('/').next().unwrap_or_default()
}

/// What the keys of a store start with.
pub fn prefix(name: &Text) -> Text {
    name.followed_by(&"/".into())
}

/// Whether the store has been made, or has keys.
pub fn exists(db: &Table, name: &Text) -> bool {
    db.get(name).is_some() || db.with_prefix(&prefix(name)).next().is_some()
}

/// The name of each store, once or twice. It costs their number, and not that of their keys.
pub fn names(db: &Table) -> impl Iterator<Item = Text> {
    let mut from = Text::default();
    std::iter::from_fn(move || {
        let key = db.starting_at(&from).next()?.0.clone();
        // `0` is the character after `/`.
        let (name, successor) = match key.split_once('/') {
            Some((name, _)) => (Text::from(name), "0"),
            None => (key, "\0"),
        };
        from = name.followed_by(&successor.into());
        Some(name)
    })
}
