//! Looking at a real folder, never through a link.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};

use super::notes::{self, Note};
use crate::value::{Code, Error, Meter, Result, Text};

/// How many bytes are hashed between two looks at the limits.
const CHUNK: u64 = 1 << 20;

pub struct Folder {
    /// As the caller wrote it, for messages.
    pub name: PathBuf,
    pub root: PathBuf,
    /// Stands for the folder in a world's notes.
    pub id: Text,
    /// The home, which is no part of any folder that it lies in.
    home: Option<PathBuf>,
}

/// What stands at a path.
#[derive(PartialEq)]
pub enum Found {
    Nothing,
    File(Note),
    Directory,
    /// One of the path's folders is this file.
    Beneath(Text),
    /// The path is this link or special file, or leads through it.
    Link(Text),
}

/// The files of a folder, and the paths in it that cannot be copied.
#[derive(Default)]
pub struct Listing {
    pub files: BTreeSet<Text>,
    pub skipped: Vec<String>,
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
        let id = notes::digest(root.as_os_str().as_encoded_bytes());
        Ok(Self {
            name: name.into(),
            root,
            id,
            home,
        })
    }

    /// An operating system's error about `path`.
    pub fn failure(&self, path: &str) -> impl Fn(io::Error) -> Error {
        move |error| Error::from(error).about(self.name.join(path).display())
    }

    /// Whether a path is left alone in both directions. Git runs what `.git` tells it to.
    pub fn excludes(&self, path: &str) -> bool {
        path.split(['/', '\\'])
            .any(|part| part.eq_ignore_ascii_case(".git"))
            || !Path::new(path)
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
            || self
                .home
                .as_ref()
                .is_some_and(|home| self.root.join(path).starts_with(home))
    }

    pub fn is_empty(&self) -> bool {
        !self
            .root
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_some())
    }

    pub fn list(&self, meter: &Meter) -> Result<Listing> {
        let (mut listing, mut pending) = (Listing::default(), vec![String::new()]);
        while let Some(folder) = pending.pop() {
            for entry in self
                .root
                .join(&folder)
                .read_dir()
                .map_err(self.failure(&folder))?
            {
                meter
                    .check_clock()
                    .and_then(|()| meter.require(64 * listing.files.len()))?;
                let entry = entry.map_err(self.failure(&folder))?;
                let (name, slash) = (entry.file_name(), if folder.is_empty() { "" } else { "/" });
                let path = format!("{folder}{slash}{}", name.display());
                match entry.file_type().map_err(self.failure(&path))? {
                    _ if self.excludes(&path) => {}
                    kind if kind.is_dir() && name.to_str().is_some() => pending.push(path),
                    kind if kind.is_file() && name.to_str().is_some() => {
                        listing.files.insert(path.into());
                    }
                    _ => listing.skipped.push(path),
                }
            }
        }
        Ok(listing)
    }

    pub fn look(&self, path: &str, meter: &Meter) -> Result<Found> {
        meter.check_clock()?;
        for end in path
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([path.len()])
        {
            let (part, is_last) = (&path[..end], end == path.len());
            match self.root.join(part).symlink_metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Nothing),
                Err(error) => return Err(self.failure(part)(error)),
                Ok(found) if found.is_dir() => {}
                Ok(found) if !found.is_file() => return Ok(Found::Link(part.into())),
                Ok(found) if is_last => {
                    return Ok(Found::File(Note {
                        digest: self.digest(path, meter)?,
                        mode: mode(&found),
                    }));
                }
                Ok(_) => return Ok(Found::Beneath(part.into())),
            }
        }
        Ok(Found::Directory)
    }

    fn digest(&self, path: &str, meter: &Meter) -> Result<Text> {
        let mut file = File::open(self.root.join(path)).map_err(self.failure(path))?;
        let (mut digest, mut chunk) = (Sha256::new(), Vec::new());
        while file
            .by_ref()
            .take(CHUNK)
            .read_to_end(&mut chunk)
            .map_err(self.failure(path))?
            > 0
        {
            digest.update(&chunk);
            chunk.clear();
            meter.check_clock()?;
        }
        Ok(notes::finish(digest))
    }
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
pub fn mode(metadata: &Metadata) -> Option<u32> {
    Some(std::os::unix::fs::MetadataExt::mode(metadata) & 0o777)
}

#[cfg(not(unix))]
pub fn mode(_: &Metadata) -> Option<u32> {
    None
}
