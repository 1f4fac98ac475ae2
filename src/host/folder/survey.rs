//! What stands at the paths that an export is about.
//!
//! A disk may answer to several spellings of one name: macOS ignores letter case, and how an accent
//! is composed. So each name is checked against its directory's listing.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::io::ErrorKind;

use super::disk::{self, Folder};
use crate::error::Result;
use crate::limits::Meter;
use crate::value::Text;
use crate::worlds::systems::notes::Version;

/// What stands at a path.
#[derive(Clone, PartialEq)]
pub enum Found {
    Nothing,
    File(Version),
    Directory,
    /// One of the path's directories is this file.
    Beneath(Text),
    /// The path is this link or special file, or leads through it.
    Link(Text),
}

impl Found {
    pub fn file(&self) -> Option<&Version> {
        match self {
            Self::File(version) => Some(version),
            _ => None,
        }
    }
}

pub struct Sighting {
    pub found: Found,
    /// The path as the disk spells it, as far as it exists.
    pub spelling: Text,
}

/// One look at a folder, which lists each directory once.
pub struct FolderScan<'a> {
    folder: &'a Folder,
    /// By the directory's path, which is empty or ends with a slash.
    listings: HashMap<String, DirectoryNames>,
}

#[derive(Default)]
struct DirectoryNames {
    exact: HashSet<String>,
    by_lowercase: HashMap<String, String>,
}

impl<'a> FolderScan<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        Self {
            folder,
            listings: HashMap::new(),
        }
    }

    pub fn look(&mut self, path: &str, meter: &Meter) -> Result<Sighting> {
        meter.check_clock()?;
        let folder = self.folder;
        let mut names = path.split('/');
        let mut spelling = String::new();
        let found = loop {
            let name = names.next().unwrap_or_default();
            let is_last = names.clone().next().is_none();
            self.list(&spelling, meter)?;
            let metadata = match folder.root.join(&spelling).join(name).symlink_metadata() {
                Ok(metadata) => metadata,
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    spelling.push_str(name);
                    break Found::Nothing;
                }
                Err(error) => return Err(folder.failure(path)(error)),
            };
            let name = self.spell(&spelling, name, &metadata).to_owned();
            spelling.push_str(&name);
            if metadata.is_dir() && is_last {
                break Found::Directory;
            } else if metadata.is_dir() {
                spelling.push('/');
            } else if !metadata.is_file() {
                break Found::Link(spelling.as_str().into());
            } else if is_last {
                let version = disk::version_at(&folder.root.join(&spelling), meter);
                break match version.map_err(folder.about(&spelling))? {
                    Some(version) => Found::File(version),
                    None => Found::Link(spelling.as_str().into()),
                };
            } else {
                break Found::Beneath(spelling.as_str().into());
            }
        };
        spelling.extend(names.flat_map(|name| ["/", name]));
        Ok(Sighting {
            found,
            spelling: spelling.into(),
        })
    }

    /// A directory that is absent, or that may be entered and not read, has no names.
    fn list(&mut self, directory: &str, meter: &Meter) -> Result<()> {
        if self.listings.contains_key(directory) {
            return Ok(());
        }
        let mut names = DirectoryNames::default();
        let entries = self.folder.root.join(directory).read_dir();
        for entry in entries.into_iter().flatten() {
            meter.check_clock()?;
            let entry = entry.map_err(self.folder.failure(directory))?;
            if let Ok(name) = entry.file_name().into_string() {
                names.by_lowercase.insert(name.to_lowercase(), name.clone());
                names.exact.insert(name);
            }
        }
        self.listings.insert(directory.into(), names);
        Ok(())
    }

    /// The name under which `directory` lists the entry that answers to `name`.
    fn spell<'n>(&'n self, directory: &str, name: &'n str, metadata: &Metadata) -> &'n str {
        let names = &self.listings[directory];
        if names.exact.contains(name) {
            return name;
        }
        let is_the_entry = |listed: &&String| {
            let place = self.folder.root.join(directory).join(listed);
            place
                .symlink_metadata()
                .is_ok_and(|other| is_same_file(metadata, &other))
        };
        let listed = names.by_lowercase.get(&name.to_lowercase());
        listed
            .or_else(|| names.exact.iter().find(is_the_entry))
            .map_or(name, String::as_str)
    }

    /// The temporary files that interrupted exports have left in the directories that were looked at.
    pub fn leftovers(&self) -> Vec<String> {
        let mut leftovers = Vec::new();
        for (directory, names) in &self.listings {
            let names = names.exact.iter().filter(|name| disk::is_leftover(name));
            leftovers.extend(names.map(|name| format!("{directory}{name}")));
        }
        leftovers
    }
}

#[cfg(unix)]
fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    one.dev() == other.dev() && one.ino() == other.ino()
}

#[cfg(not(unix))]
fn is_same_file(_: &Metadata, _: &Metadata) -> bool {
    false
}
