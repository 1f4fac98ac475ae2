//! What a world knows of the real files that its own came from.
//!
//! Notes lie in `fs`, so that they fork, merge and are stored with the files in one step. No script,
//! diff or conflict shows them. A note's key is `/PATH//LABEL`. No path has a doubled slash, so one
//! prefix finds a file's notes. One with an empty path is about a whole folder.

use sha2::{Digest, Sha256};

use super::input;
use crate::value::{Table, Text, Value};

/// The label of the permission bits that a renamed file has brought along.
pub(super) const RENAMED_MODE: &str = "mode";

/// A real file at one moment.
#[derive(Clone, PartialEq)]
pub struct Version {
    pub digest: Text,
    /// The permission bits, unless the file was made with the default ones.
    pub mode: Option<u32>,
}

impl Version {
    pub fn from_value(value: &Value) -> Option<Self> {
        let fields = value.as_array()?;
        Some(Self {
            digest: fields.get(0)?.as_text()?.clone(),
            mode: mode_of(fields.get(1)?),
        })
    }

    pub fn to_value(&self) -> Value {
        Value::from_iter([
            Value::from(self.digest.clone()),
            self.mode.map(i64::from).into(),
        ])
    }
}

/// The digest of a file's contents, as notes have it.
pub fn digest(bytes: &[u8]) -> Text {
    finish_digest(Sha256::new_with_prefix(bytes))
}

pub fn finish_digest(digest: Sha256) -> Text {
    let bytes = &digest.finalize()[..20];
    String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).into()
}

fn mode_of(value: &Value) -> Option<u32> {
    value.as_int()?.try_into().ok()
}

fn key(path: &str, label: &str) -> Text {
    format!("/{path}//{label}").into()
}

/// The path and the label of a key of `fs`, if it is a note's.
pub fn split(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix('/')?.split_once("//")
}

pub fn get<'a>(fs: &'a Table, path: &str, label: &str) -> Option<&'a Value> {
    fs.get(&key(path, label))
}

/// Leaves an equal note in place, so that it is neither stored again nor merged.
pub fn set(fs: &mut Table, path: &str, label: &str, note: Option<Value>) {
    let key = key(path, label);
    if fs.get(&key) != note.as_ref() {
        fs.set(&key, note);
    }
}

/// The notes on a path, each with its label.
pub fn on_path(fs: &Table, path: &str) -> Vec<(Text, Value)> {
    let prefix = key(path, "");
    fs.with_prefix(&prefix)
        .map(|(key, note)| (key[prefix.len()..].into(), note.clone()))
        .collect()
}

/// The paths of the files that have a note with this label.
pub fn paths(fs: &Table, label: &str) -> Vec<Text> {
    fs.with_prefix(&"/".into())
        .filter_map(|(key, _)| split(key))
        .filter(|(path, other)| !path.is_empty() && *other == label)
        .map(|(path, _)| path.into())
        .collect()
}

/// The permission bits of the real file that this one was read from, under any name.
pub fn mode(fs: &Table, path: &str) -> Option<u32> {
    if let Some(mode) = renamed_mode(fs, path) {
        return Some(mode);
    }
    if input::has(fs, path) {
        return Version::from_value(get(fs, path, input::LABEL)?)?.mode;
    }
    on_path(fs, path)
        .iter()
        .filter_map(|(_, note)| Version::from_value(note)?.mode)
        .reduce(|narrowest, mode| narrowest & mode)
}

/// The permission bits of a file that was renamed, until its folder has it under the new name.
pub fn renamed_mode(fs: &Table, path: &str) -> Option<u32> {
    mode_of(get(fs, path, RENAMED_MODE)?)
}

pub fn set_renamed_mode(fs: &mut Table, path: &str, mode: Option<u32>) {
    let note = mode.map(|mode| i64::from(mode).into());
    set(fs, path, RENAMED_MODE, note);
}
