//! Where a file came from. A world keeps no times, so that is all that tells a build's sources from its products.

use super::file_bytes;
use super::notes::{self, Version};
use crate::value::{Table, Text, Value};

/// The label of a note `[generation, digest]`, where the generation 0 stands for an imported file.
pub(super) const LABEL: &str = "origin";

/// Where a file of a world came from. A capability's change to a file may keep that, and a script's does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileOrigin {
    /// A capability made it. The generation counts from 1, and is higher than that of any file that was there.
    Made(u32),
    /// It is as a real folder had it.
    Imported,
    /// A script wrote it.
    Written,
}

pub fn of(fs: &Table, path: &Text) -> FileOrigin {
    let notes = notes::on_path(fs, path);
    let Some(contents) = fs.get(path).filter(|_| !notes.is_empty()) else {
        return FileOrigin::Written;
    };
    let digest = notes::digest(file_bytes(contents));
    let is_current = |note: &Value| Version::from_value(note).is_some_and(|it| it.digest == digest);
    match noted_generation(fs, path, &digest) {
        Some(0) => FileOrigin::Imported,
        Some(generation) => FileOrigin::Made(generation),
        None if notes.iter().any(|(_, note)| is_current(note)) => FileOrigin::Imported,
        None => FileOrigin::Written,
    }
}

/// The generation in a file's note, if that is about the contents with this digest.
fn noted_generation(fs: &Table, path: &str, digest: &Text) -> Option<u32> {
    let fields = notes::get(fs, path, LABEL)?.as_array()?;
    let generation = fields.get(0)?.as_int()?.try_into().ok()?;
    (fields.get(1)?.as_text()? == digest).then_some(generation)
}

/// Notes the origin of the file as it is now.
pub fn set(fs: &mut Table, path: &Text, origin: FileOrigin) {
    let generation = match origin {
        FileOrigin::Made(generation) => Some(generation.max(1)),
        FileOrigin::Imported => Some(0),
        FileOrigin::Written => None,
    };
    let note = generation.zip(fs.get(path)).map(|(generation, contents)| {
        let digest = notes::digest(file_bytes(contents));
        Value::from_iter([Value::from(i64::from(generation)), digest.into()])
    });
    notes::set(fs, path, LABEL, note);
}
