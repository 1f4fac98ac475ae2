//! The paths and the contents of `fs`.
//!
//! A file's key is its path from the root, which never starts with `/`. Keys that do are [`notes`].

use super::{impossible_entry, input, notes, origin};
use crate::error::{Error, Result};
use crate::value::{Quoted, Table, Text, Value};
use crate::worlds::Sides;

const MAX_PATH: usize = 4096;
/// The permission bits, without those such as setuid.
const PLAIN_MODE: u32 = 0o777;

/// Whether a key of `fs` is one of the host's notes.
pub fn is_note(key: &Text) -> bool {
    key.as_bytes().starts_with(b"/")
}

/// Each file with its contents, in order of path.
pub fn files(fs: &Table) -> impl Iterator<Item = (&Text, &Value)> {
    fs.iter().filter(|(key, _)| !is_note(key))
}

/// Like [`files`], for those whose paths start with `prefix`.
pub fn files_under<'a>(
    fs: &'a Table,
    prefix: &'a Text,
) -> impl Iterator<Item = (&'a Text, &'a Value)> {
    fs.with_prefix(prefix).filter(|(key, _)| !is_note(key))
}

/// `path` without `.`, `..` and doubled slashes. The root is the empty text.
pub fn plain_path(path: &str) -> Result<Text> {
    let refused = |why: &str| {
        Error::bad_argument(format!("the path {} {why}", Value::from(path).preview(200)))
            .with_hint("write paths from the root of the world's own files, as in \"notes/a.txt\"")
    };
    if path.len() > MAX_PATH || path.contains('\0') {
        return Err(refused(&format!(
            "has a NUL character or more than {MAX_PATH} bytes"
        )));
    }
    if path.starts_with('/') {
        return Err(refused("leaves the root"));
    }
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop().ok_or_else(|| refused("leaves the root"))?;
            }
            name => parts.push(name),
        }
    }
    Ok(parts.join("/").into())
}

/// The key of the file at `path`.
pub fn file_path(path: &str) -> Result<Text> {
    let plain = plain_path(path)?;
    if plain.is_empty() || path.ends_with('/') {
        let path = Quoted(path);
        return Err(
            Error::bad_argument(format!("the path {path} names a folder, not a file"))
                .with_hint("end it with a file's name; `fs::list(prefix)` lists a folder"),
        );
    }
    Ok(plain)
}

/// A file that stands in the way of one at `path`, since no real folder could hold both.
pub fn clashing_file(fs: &Table, path: &Text) -> Option<Text> {
    let mut folders = path
        .match_indices('/')
        .map(|(end, _)| Text::from(&path[..end]));
    let inside = format!("{path}/").into();
    folders
        .find(|folder| fs.get(folder).is_some())
        .or_else(|| fs.with_prefix(&inside).next().map(|(path, _)| path.clone()))
}

/// Writes a file that clashes with none.
pub fn write_file(fs: &mut Table, path: Text, contents: Value) {
    input::note_written(fs, &path);
    fs.insert(path, contents);
}

pub fn remove_file(fs: &mut Table, path: &Text) -> Option<Value> {
    notes::set_renamed_mode(fs, path, None);
    notes::set(fs, path, origin::LABEL, None);
    fs.remove(path)
}

/// Moves a file with its permission bits to a path that clashes with no other file.
pub fn rename_file(fs: &mut Table, from: &Text, to: Text) {
    let mode = notes::mode(fs, from);
    let Some(contents) = remove_file(fs, from) else {
        return;
    };
    if input::has(fs, from) {
        input::add(fs, &to);
    }
    notes::set_renamed_mode(fs, &to, mode);
    write_file(fs, to, contents);
}

/// The basis with the child's changes, made as a script would make them.
///
/// A note on a real folder lets an export overwrite files, and means nothing on another host. So
/// all that is kept of new notes is a file's permission bits, its origin, and whether it is a Run's input.
pub(super) fn admit(sides: &Sides<Table>) -> Result<Table> {
    let mut fs = sides.base.clone();
    let mut written = Vec::new();
    let mut noted = Vec::new();
    for (key, _, contents) in sides.base.changes(sides.child) {
        sides.check_limits()?;
        match (notes::split(key), contents) {
            (Some((path, _)), Some(_)) => noted.push(path),
            (Some(_), None) => {}
            (None, Some(contents)) => written.push((key, contents)),
            (None, None) => drop(remove_file(&mut fs, key)),
        }
    }
    noted.dedup();
    for &path in &noted {
        sides.check_limits()?;
        if input::has(sides.child, path) {
            input::add(&mut fs, path);
        }
        if sides.child.get(&path.into()).is_some()
            && let Some(mode) = notes::mode(sides.child, path)
        {
            notes::set_renamed_mode(&mut fs, path, Some(mode & PLAIN_MODE));
        }
    }
    for (path, contents) in written {
        sides.check_limits()?;
        let is_file = matches!(contents, Value::Text(_) | Value::Blob(_));
        let is_plain = file_path(path).is_ok_and(|plain| plain == *path);
        if !is_file || !is_plain || clashing_file(&fs, path).is_some() {
            return Err(impossible_entry(path));
        }
        write_file(&mut fs, path.clone(), contents.clone());
    }
    for path in noted {
        sides.check_limits()?;
        let path = path.into();
        origin::set(&mut fs, &path, origin::of(sides.child, &path));
    }
    Ok(fs)
}

/// How `bytes` are kept: as text if they are UTF-8, so that they merge by line.
pub fn file_contents(bytes: Vec<u8>) -> Value {
    match String::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(error) => Value::Blob(error.into_bytes().into()),
    }
}

pub fn file_bytes(contents: &Value) -> &[u8] {
    match contents {
        Value::Blob(blob) => blob.bytes(),
        Value::Text(text) => text.as_bytes(),
        _ => &[],
    }
}

pub fn file_text(path: &Text, contents: &Value) -> Result<Text> {
    contents.as_text().cloned().ok_or_else(|| {
        Error::bad_argument(format!("the file {path:?} is not UTF-8 text"))
            .with_hint("`fs::read_blob(path)` gives its bytes")
    })
}
