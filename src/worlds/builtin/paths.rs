//! The paths and the contents of `fs`.
//!
//! A file's key is its path from the root, which never starts with `/`. Keys that do are the host's
//! notes about the real folders that the files came from: they fork and merge with the files, and
//! no script, diff or conflict shows them.

use crate::value::{Error, Result, Table, Text, Value};

const MAX_PATH: usize = 4096;

/// Whether a key of `fs` is one of the host's notes.
pub fn is_note(key: &Text) -> bool {
    key.as_bytes().starts_with(b"/")
}

/// Each file with its contents, in order of path.
pub fn files(fs: &Table) -> impl Iterator<Item = (&Text, &Value)> {
    fs.iter().filter(|(key, _)| !is_note(key))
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
            ".." => drop(parts.pop().ok_or_else(|| refused("leaves the root"))?),
            name => parts.push(name),
        }
    }
    Ok(parts.join("/").into())
}

/// The key of the file at `path`.
pub fn file_path(path: &str) -> Result<Text> {
    let plain = plain_path(path)?;
    if plain.is_empty() || path.ends_with('/') {
        return Err(
            Error::bad_argument(format!("the path {path:?} names a folder, not a file"))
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

/// How `bytes` are kept: as text if they are UTF-8, so that they merge by line.
pub fn file_contents(bytes: Vec<u8>) -> Value {
    String::from_utf8(bytes)
        .map_or_else(|error| Value::Blob(error.into_bytes().into()), Value::from)
}

pub fn file_text(path: &Text, contents: &Value) -> Result<Text> {
    contents.as_text().cloned().ok_or_else(|| {
        Error::bad_argument(format!("the file {path:?} is not UTF-8 text"))
            .with_hint("`fs::read_blob(path)` gives its bytes")
    })
}
