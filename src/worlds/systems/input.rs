//! A Run's input: files that lie over its parent's, and never merge into it.
//!
//! They are in the Run's basis too, so its diff shows only what it did to them. The Run's own forks
//! have the same input, and merge into it like any others.

use super::{clashing_file, notes, origin};
use crate::error::Result;
use crate::value::{Table, Text, Value};
use crate::worlds::Sides;

/// The label of the notes on the input's folder and on its files' versions there.
pub const LABEL: &str = "in";
/// Marks a path as the input's, also once its file is removed.
const MEMBER: &str = "in/member";
/// Marks any other file that the Run wrote, even with the contents that it had.
const WRITTEN: &str = "in/written";

/// The id of the folder that the input came from.
pub fn folder(fs: &Table) -> Option<&Text> {
    identity(fs)?.as_array()?.get(0)?.as_text()
}

/// The id of the world that read the input.
pub fn run(fs: &Table) -> Option<&Text> {
    identity(fs)?.as_array()?.get(1)?.as_text()
}

fn identity(fs: &Table) -> Option<&Value> {
    notes::get(fs, "", LABEL)
}

/// Gives the world `run` an input that is empty so far, in place of any that it has inherited.
pub fn begin(fs: &mut Table, folder: &Text, run: &Text) {
    forget(fs);
    let identity = Value::from_iter([folder.clone(), run.clone()]);
    notes::set(fs, "", LABEL, Some(identity));
}

fn forget(fs: &mut Table) {
    for (key, _) in fs.clone().with_prefix(&"/".into()) {
        if notes::split(key).is_some_and(|(_, label)| is_input_label(label)) {
            fs.remove(key);
        }
    }
}

fn is_input_label(label: &str) -> bool {
    label.split('/').next() == Some(LABEL)
}

pub fn has(fs: &Table, path: &str) -> bool {
    notes::get(fs, path, MEMBER).is_some()
}

pub fn add(fs: &mut Table, path: &str) {
    notes::set(fs, path, MEMBER, Some(true.into()));
}

pub fn paths(fs: &Table) -> Vec<Text> {
    notes::paths(fs, MEMBER)
}

/// Lays a file of the input over the parent's, and gives the paths of those that had to make way.
pub fn lay(fs: &mut Table, path: &Text, contents: Value) -> Vec<Text> {
    let mut hidden = Vec::new();
    while let Some(other) = clashing_file(fs, path) {
        fs.remove(&other);
        add(fs, &other);
        hidden.push(other);
    }
    add(fs, path);
    fs.insert(path.clone(), contents);
    hidden
}

pub(super) fn note_written(fs: &mut Table, path: &str) {
    if folder(fs).is_some() && !has(fs, path) {
        notes::set(fs, path, WRITTEN, Some(true.into()));
    }
}

/// Whether a file is the input's or was written since `base`, rather than the parent's.
pub fn is_result(fs: &Table, base: &Table, path: &Text) -> bool {
    has(fs, path) || notes::get(fs, path, WRITTEN).is_some() || fs.get(path) != base.get(path)
}

/// Whether a key of `fs` stays with the Run.
fn is_private(fs: &Table, key: &Text) -> bool {
    match notes::split(key) {
        Some((path, notes::RENAMED_MODE | origin::LABEL)) => has(fs, path),
        Some((_, label)) => is_input_label(label),
        None => has(fs, key),
    }
}

/// Whether the child has an input, and not by inheritance.
fn is_own(parent: &Table, child: &Table) -> bool {
    identity(child).is_some() && identity(child) != identity(parent)
}

/// The child without the changes to its input, if it has one of its own.
pub(super) fn withheld(sides: &Sides<Table>) -> Result<Option<Table>> {
    if !is_own(sides.parent, sides.child) {
        return Ok(None);
    }
    let mut shared = sides.base.clone();
    for (key, _, value) in sides.base.changes(sides.child) {
        sides.check_limits()?;
        if !is_private(sides.child, key) {
            shared.set(key, value.cloned());
        }
    }
    notes::set(&mut shared, "", LABEL, identity(sides.parent).cloned());
    Ok(Some(shared))
}

/// Lays the child's own input over `merged`, which is to be its next state.
pub(super) fn restore(sides: &Sides<Table>, merged: &mut Table) -> Result<()> {
    if !is_own(sides.parent, sides.child) {
        return Ok(());
    }
    forget(merged);
    for path in paths(sides.child) {
        merged.remove(&path);
    }
    for (key, value) in sides.child.iter() {
        sides.check_limits()?;
        if !is_private(sides.child, key) {
            continue;
        }
        if notes::split(key).is_some() {
            merged.insert(key.clone(), value.clone());
        } else {
            lay(merged, key, value.clone());
        }
    }
    Ok(())
}
