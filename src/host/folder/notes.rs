//! What a world knows of real files: each one's digest and mode, as last read or written.
//!
//! A note's key is `/PATH//FOLDER`. No path has a doubled slash, so one prefix finds a file's notes.
//! With an empty path, it marks a source: a folder that was imported before anything was exported to it.
//! A file belongs to the source that has a note on it. That is one, unless forks that read two were merged.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use crate::value::{Table, Text, Value};
use crate::worlds::builtin::is_note;

/// Stands in the place of a folder, in the note of an edit that was handed over.
const HANDED_OVER: &str = "out";

/// A real file at one moment.
#[derive(Clone, PartialEq)]
pub struct Note {
    pub digest: Text,
    /// The permission bits, unless the file was made with the default ones.
    pub mode: Option<u32>,
}

impl Note {
    fn from_value(value: &Value) -> Option<Self> {
        let fields = value.as_array()?;
        let mode = fields
            .get(1)?
            .as_int()
            .and_then(|mode| mode.try_into().ok());
        Some(Self {
            digest: fields.get(0)?.as_text()?.clone(),
            mode,
        })
    }

    fn to_value(&self) -> Value {
        Value::from_iter([
            Value::from(self.digest.clone()),
            self.mode.map(i64::from).into(),
        ])
    }
}

pub fn finish(digest: Sha256) -> Text {
    String::from_iter(
        digest.finalize()[..20]
            .iter()
            .map(|byte| format!("{byte:02x}")),
    )
    .into()
}

pub fn digest(bytes: &[u8]) -> Text {
    finish(Sha256::new_with_prefix(bytes))
}

/// The bytes of one of a world's files.
pub fn bytes(contents: &Value) -> &[u8] {
    match contents {
        Value::Blob(blob) => blob.bytes(),
        other => other.as_text().map_or(&[], Text::as_bytes),
    }
}

fn key(path: &str, folder: &str) -> Text {
    format!("/{path}//{folder}").into()
}

pub fn get(fs: &Table, path: &str, folder: &str) -> Option<Note> {
    fs.get(&key(path, folder)).and_then(Note::from_value)
}

/// Leaves an equal note in place, so that it is neither stored again nor merged.
pub fn set(fs: &mut Table, path: &str, folder: &str, note: Option<&Note>) {
    if get(fs, path, folder).as_ref() != note {
        fs.set(&key(path, folder), note.map(Note::to_value));
    }
}

/// The notes on a path from every folder.
pub fn of_path(fs: &Table, path: &str) -> Vec<Note> {
    fs.with_prefix(&key(path, ""))
        .filter_map(|(_, note)| Note::from_value(note))
        .collect()
}

/// The paths that were read from a folder or written to it.
pub fn paths(fs: &Table, folder: &str) -> Vec<Text> {
    let suffix = format!("//{folder}");
    fs.with_prefix(&"/".into())
        .filter_map(|(key, _)| {
            key[1..]
                .strip_suffix(&suffix)
                .filter(|path| !path.is_empty())
                .map(Text::from)
        })
        .collect()
}

pub fn mark_as_source(fs: &mut Table, folder: &str) {
    if !is_source(fs, folder) {
        fs.insert(key("", folder), true.into());
    }
}

pub fn is_source(fs: &Table, folder: &str) -> bool {
    fs.get(&key("", folder)).is_some()
}

/// The source that a path belongs to, and its note.
fn owner(fs: &Table, path: &str) -> Option<(Text, Note)> {
    let prefix = key(path, "");
    fs.with_prefix(&prefix).find_map(|(key, note)| {
        let folder = &key[prefix.len()..];
        Some((
            folder.into(),
            Note::from_value(note).filter(|_| is_source(fs, folder))?,
        ))
    })
}

/// The owner of a path, if that and `folder` are two sources, and so two projects.
pub fn other_owner(fs: &Table, path: &str, folder: &str) -> Option<(Text, Note)> {
    let is_stranger = is_source(fs, folder) && get(fs, path, folder).is_none();
    if is_stranger { owner(fs, path) } else { None }
}

/// Takes the files that have changed since `basis` from the other projects, so that they go to `folder`.
pub fn claim_changes(fs: &mut Table, basis: &Table, folder: &str) {
    let changed = Vec::from_iter(
        basis
            .changes(fs)
            .map(|(path, ..)| path.clone())
            .filter(|path| !is_note(path)),
    );
    for path in changed {
        if let Some((owner, _)) = other_owner(fs, &path, folder) {
            set(fs, &path, &owner, None);
        }
    }
}

/// Notes that `folder`, which has just been written, holds the world's edits from now on.
pub fn hand_over(fs: &mut Table, folder: &str) {
    let notes = Text::from("/");
    let noted = fs
        .with_prefix(&notes)
        .filter_map(|(key, _)| key[1..].split_once("//"));
    let paths = BTreeSet::from_iter(
        noted
            .map(|(path, _)| Text::from(path))
            .filter(|path| !path.is_empty()),
    );
    for path in paths {
        if other_owner(fs, &path, folder).is_none() {
            let written = get(fs, &path, folder).map(|note| note.digest);
            let is_edit = written != owner(fs, &path).map(|(_, note)| note.digest);
            set_handed_over(fs, &path, is_edit.then(|| written.unwrap_or_default()));
        }
    }
}

/// `digest` is empty for a deletion.
pub fn set_handed_over(fs: &mut Table, path: &str, digest: Option<Text>) {
    set(
        fs,
        path,
        HANDED_OVER,
        digest.map(|digest| Note { digest, mode: None }).as_ref(),
    );
}

/// Whether this version of a file, or its deletion, was handed over.
pub fn is_handed_over(fs: &Table, path: &str, digest: Option<&Text>) -> bool {
    get(fs, path, HANDED_OVER)
        .is_some_and(|note| note.digest == digest.cloned().unwrap_or_default())
}
