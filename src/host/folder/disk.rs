//! Reading a real folder, never through a link.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};

use super::ignored::Ignored;
use super::{FileChange, SkipCause};
use crate::error::{Code, Error, Result};
use crate::formats::files;
use crate::limits::Meter;
use crate::value::{Text, Value};
use crate::worlds::systems;
use crate::worlds::systems::notes::{self, Version};

/// How many bytes are hashed between two looks at the limits.
const CHUNK: u64 = 1 << 20;
/// About what a listing takes for each file.
const LISTED_BYTES: usize = 64;

/// How the name of an export's temporary file starts and ends.
pub const TEMPORARY_PREFIX: &str = ".manyworlds-";
pub const TEMPORARY_SUFFIX: &str = ".partial";

pub struct Folder {
    /// As the caller wrote it, for messages.
    pub name: PathBuf,
    pub root: PathBuf,
    /// Stands for the folder in a world's notes.
    pub id: Text,
    /// The home, which is no part of any folder that it lies in.
    home: Option<PathBuf>,
}

/// The files of a folder, and what in it cannot be copied.
#[derive(Default)]
pub struct Listing {
    pub files: BTreeSet<Text>,
    pub skipped: Vec<FileChange>,
}

impl Folder {
    pub fn new(name: &Path, home: Option<PathBuf>) -> Result<Self> {
        let root = resolve(name).map_err(|error| Error::from(error).about(name.display()))?;
        let refused = |why: &str| Error::new(Code::Io, format!("{} {why}", name.display()));
        if root.exists() && !root.is_dir() {
            return Err(refused("is not a folder").with_hint("name the folder that holds it"));
        }
        if home.as_ref().is_some_and(|home| root.starts_with(home)) {
            return Err(refused("is inside the home").with_hint("name another folder"));
        }
        Ok(Self {
            name: name.into(),
            id: id_of(&root),
            root,
            home,
        })
    }

    /// An operating system's error about `path`.
    pub fn failure(&self, path: &str) -> impl Fn(io::Error) -> Error {
        move |error| self.about(path)(error.into())
    }

    /// Names `path` in an error.
    pub fn about(&self, path: &str) -> impl Fn(Error) -> Error {
        move |error| error.about(self.name.join(path).display())
    }

    /// Whether a path is left alone in both directions. Git runs what `.git` tells it to.
    pub fn excludes(&self, path: &str) -> bool {
        let is_in_git = path
            .split(['/', '\\'])
            .any(|part| part.eq_ignore_ascii_case(".git"));
        let is_plain = Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        let place = self.root.join(path);
        let is_in_home = self.home.iter().any(|home| place.starts_with(home));
        is_in_git || !is_plain || is_in_home
    }

    /// Whether `path` is the folder that has this id, or lies inside it.
    pub fn leads_into(&self, path: &str, id: &Text) -> bool {
        let place = PathBuf::from_iter(self.root.join(path).components());
        place.ancestors().any(|folder| id_of(folder) == *id)
    }

    /// Lists all but what is `ignored`, and does not enter an ignored directory.
    pub fn list(&self, mut ignored: Option<&mut Ignored>, meter: &Meter) -> Result<Listing> {
        if !self.root.exists() {
            let message = format!("there is no folder {}", self.name.display());
            return Err(Error::new(Code::Io, message).with_hint("name a folder that exists"));
        }
        let mut listing = Listing::default();
        let mut pending = vec![String::new()];
        while let Some(directory) = pending.pop() {
            let entries = self.root.join(&directory).read_dir();
            for entry in entries.map_err(self.failure(&directory))? {
                meter.check_clock()?;
                meter.require(LISTED_BYTES * listing.files.len())?;
                let entry = entry.map_err(self.failure(&directory))?;
                let name = entry.file_name();
                let path = format!("{directory}{}", name.display());
                let kind = entry.file_type().map_err(self.failure(&path))?;
                if self.excludes(&path) || is_leftover(&path) {
                    continue;
                }
                let slash = if kind.is_dir() { "/" } else { "" };
                let entry = format!("{path}{slash}");
                if let Some(ignored) = &mut ignored
                    && ignored.has_entry(&entry, meter)?
                {
                    continue;
                }
                if name.to_str().is_none() || !(kind.is_dir() || kind.is_file()) {
                    let skip = FileChange::skip(&path, SkipCause::Special);
                    listing.skipped.push(skip);
                } else if kind.is_dir() {
                    pending.push(entry);
                } else if is_temporary(&path) {
                    let skip = FileChange::skip(&path, SkipCause::Reserved);
                    listing.skipped.push(skip);
                } else {
                    listing.files.insert(path.into());
                }
            }
        }
        Ok(listing)
    }

    pub fn read_bytes(&self, path: &str, meter: &Meter) -> Result<Vec<u8>> {
        let read = files::read_bytes(&self.root.join(path), meter);
        Ok(read.map_err(self.about(path))?.0)
    }

    /// A file's contents, as a world keeps them.
    pub fn read(&self, path: &str, meter: &Meter) -> Result<(Value, Version)> {
        let found = self.root.join(path).symlink_metadata();
        let mode = mode(&found.map_err(self.failure(path))?);
        let bytes = self.read_bytes(path, meter)?;
        let digest = notes::digest(&bytes);
        Ok((systems::file_contents(bytes), Version { digest, mode }))
    }
}

/// The version of the file at `place`, of any size, unless something else than a plain file is there.
pub fn version_at(place: &Path, meter: &Meter) -> Result<Option<Version>> {
    let metadata = place.symlink_metadata()?;
    if !metadata.is_file() {
        return Ok(None);
    }
    let mut file = File::open(place)?;
    let mut digest = Sha256::new();
    let mut chunk = Vec::new();
    while file.by_ref().take(CHUNK).read_to_end(&mut chunk)? > 0 {
        digest.update(&chunk);
        chunk.clear();
        meter.check_clock()?;
    }
    Ok(Some(Version {
        digest: notes::finish_digest(digest),
        mode: mode(&metadata),
    }))
}

fn id_of(root: &Path) -> Text {
    notes::digest(root.as_os_str().as_encoded_bytes())
}

/// Whether a file has a name of the kind that exports give their temporary files.
pub fn is_temporary(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with(TEMPORARY_PREFIX)
}

/// Whether a file is surely an export's temporary one, and so may be deleted.
pub fn is_leftover(path: &str) -> bool {
    is_temporary(path) && path.ends_with(TEMPORARY_SUFFIX)
}

/// Where each directory of a path ends, and then the path itself.
pub fn ends_of_parts(path: &str) -> impl Iterator<Item = usize> {
    let slashes = path.match_indices('/').map(|(slash, _)| slash);
    slashes.chain([path.len()])
}

/// The one spelling of a folder that may not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (resolved, _) => resolved,
    }
}

/// The permission bits, without set-user-id and its like, which a script's file must not get.
#[cfg(unix)]
fn mode(metadata: &Metadata) -> Option<u32> {
    Some(std::os::unix::fs::MetadataExt::mode(metadata) & 0o777)
}

#[cfg(not(unix))]
fn mode(_: &Metadata) -> Option<u32> {
    None
}
