//! Changing a real folder: all is written aside and checked again, and only then moved into place.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tempfile::{NamedTempFile, TempPath};

use super::disk::{Folder, TEMPORARY_PREFIX, TEMPORARY_SUFFIX, ends_of_parts};
use super::displace::{SeenFile, changed_just_now};
use super::export::refusal;
use super::survey::{FolderScan, Found};
use crate::error::Result;
use crate::limits::Meter;
use crate::value::{Text, Value};
use crate::worlds::systems;

/// A disk commits the syncs that wait side by side together, which is many times quicker.
const MAX_SYNCS_AT_ONCE: usize = 16;
/// The permission bits of a new file, before the umask.
const FILE_BITS: u32 = 0o666;

/// What an export does to a folder. All paths are from its root.
#[derive(Default)]
pub struct Steps {
    pub deletions: BTreeMap<Text, Deletion>,
    pub writes: Vec<Write>,
    /// The files that the world is about to note as written, which an interrupted export may have done.
    pub noted: Vec<Text>,
    /// The temporary files of other exports.
    pub leftovers: Vec<String>,
    /// What new files and directories are made with, if not the process's umask.
    pub umask: Option<u32>,
}

pub struct Deletion {
    pub found: Found,
    /// Whether a write waits for it. The others come last, so that a crash loses no renamed file.
    pub makes_way: bool,
}

pub struct Write {
    pub name: Text,
    /// The same path as the disk spells it before the export.
    pub spelling: Text,
    pub found: Found,
    /// Whether a file will still be there when this one is moved into place.
    pub replaces: bool,
    pub contents: Value,
    pub mode: FileMode,
}

/// The permission bits that a file gets.
#[derive(Clone, Copy)]
pub enum FileMode {
    Default,
    /// These, less the umask.
    Masked(u32),
    Exact(u32),
}

impl FileMode {
    /// The same under another umask than the process's.
    fn under(self, umask: Option<u32>) -> Self {
        match (self, umask) {
            (Self::Default, Some(umask)) => Self::Exact(FILE_BITS & !umask),
            (Self::Masked(bits), Some(umask)) => Self::Exact(bits & !umask),
            _ => self,
        }
    }

    pub fn bits(self) -> Option<u32> {
        match self {
            Self::Default => None,
            Self::Masked(bits) | Self::Exact(bits) => Some(bits),
        }
    }
}

impl Steps {
    /// Returns once the files and their directories would survive a crash.
    pub fn carry_out(&self, folder: &Folder, meter: &Meter) -> Result<()> {
        let root = &folder.root;
        let directories = self.directories(root);
        make_directory(root, self.umask).map_err(folder.failure(""))?;
        let _lock = self.clear_leftovers(root);

        let pool = ThreadPoolBuilder::new()
            .num_threads(self.writes.len().clamp(1, MAX_SYNCS_AT_ONCE))
            .build()
            .map_err(io::Error::other)?;
        let watchdog = meter.watchdog();
        let stage = |write: &Write| {
            watchdog.check()?;
            stage(root, write, self.umask).map_err(folder.failure(&write.name))
        };
        let staged: Vec<_> =
            pool.install(|| self.writes.par_iter().map(stage).collect::<Result<_>>())?;
        for name in self.deletions.keys() {
            meter.check_clock()?;
            // This shows that the directory can be written, before anything has changed.
            temporary(root, name, FileMode::Default).map_err(folder.failure(name))?;
        }
        self.require_distinct(folder, &staged)?;
        self.require_unchanged(folder, meter)?;

        self.finish(folder, staged, &directories, &pool, meter)
            .map_err(|error| {
                error.with_hint("some files may have been written; export again to finish")
            })
    }

    /// The directories whose entries may change, with those above the root that must be made.
    fn directories(&self, root: &Path) -> BTreeSet<PathBuf> {
        let mut directories = BTreeSet::new();
        for directory in root.ancestors() {
            directories.insert(directory.to_owned());
            if directory.exists() {
                break;
            }
        }
        let written = self.writes.iter().map(|write| &write.name);
        for name in written.chain(self.deletions.keys()).chain(&self.noted) {
            let slashes = name.match_indices('/');
            directories.extend(slashes.map(|(slash, _)| root.join(&name[..slash])));
        }
        directories
    }

    /// Each export holds a shared lock on the folder, so that no other takes its files for leftovers.
    /// Where a folder cannot be locked they stay, and no import reads them.
    fn clear_leftovers(&self, root: &Path) -> Option<File> {
        let lock = File::open(root).ok()?;
        if lock.try_lock().is_ok() {
            for leftover in &self.leftovers {
                let _ = fs::remove_file(root.join(leftover));
            }
            lock.unlock().ok()?;
        }
        lock.try_lock_shared().ok()?;
        Some(lock)
    }

    /// Refuses two files whose names differ only in letter case, if the disk ignores that.
    fn require_distinct(&self, folder: &Folder, staged: &[TempPath]) -> Result<()> {
        let mut by_lowercase = HashMap::new();
        for (Write { name, .. }, file) in self.writes.iter().zip(staged) {
            let Some(other) = by_lowercase.insert(name.to_lowercase(), name) else {
                continue;
            };
            let respelled = file.file_name().unwrap_or_default().to_ascii_uppercase();
            if file.with_file_name(respelled).exists() {
                let cause = format!("{name:?} and {other:?} are one file on this disk");
                return Err(refusal(folder, &[cause]));
            }
        }
        Ok(())
    }

    /// Staging takes time, in which someone may have saved a file.
    fn require_unchanged(&self, folder: &Folder, meter: &Meter) -> Result<()> {
        let mut survey = FolderScan::new(folder);
        let written = self.writes.iter().map(|write| (&write.name, &write.found));
        let deleted = self.deletions.iter();
        let deleted = deleted.map(|(name, deletion)| (name, &deletion.found));
        for (name, found) in written.chain(deleted) {
            if survey.look(name, meter)?.found != *found {
                return Err(refusal(folder, &[format!("{name:?} was changed just now")]));
            }
        }
        Ok(())
    }

    fn finish(
        &self,
        folder: &Folder,
        staged: Vec<TempPath>,
        directories: &BTreeSet<PathBuf>,
        pool: &ThreadPool,
        meter: &Meter,
    ) -> Result<()> {
        let sync = || {
            let each = |directory: &PathBuf| sync_directory(directory);
            pool.install(|| directories.par_iter().try_for_each(each))
                .map_err(folder.failure(""))
        };
        let (first, last): (Vec<_>, Vec<_>) = self
            .deletions
            .iter()
            .partition(|(_, deletion)| deletion.makes_way);
        for (name, deletion) in first {
            delete(folder, name, deletion, meter)?;
        }
        for (write, file) in self.writes.iter().zip(staged) {
            put(folder, write, file, self.umask, meter)?;
        }
        sync()?;
        if last.is_empty() {
            return Ok(());
        }
        for (name, deletion) in last {
            delete(folder, name, deletion, meter)?;
        }
        sync()
    }
}

/// Writes to a temporary file, so that a full disk fails before anything has changed.
fn stage(root: &Path, write: &Write, umask: Option<u32>) -> io::Result<TempPath> {
    // A directory that is to be spelled otherwise must be emptied first, so the file waits outside it.
    let mut ends = ends_of_parts(&write.name);
    let respelled = ends.find(|&end| write.spelling.get(..=end) != write.name.get(..=end));
    let beside = &write.name[..respelled.unwrap_or(write.name.len())];
    let mut file = temporary(root, beside, write.mode.under(umask))?;
    file.write_all(systems::file_bytes(&write.contents))?;
    file.as_file().sync_all()?;
    Ok(file.into_temp_path())
}

/// An empty file in the last of the directories of `name` that exists.
#[cfg_attr(not(unix), allow(unused_variables))]
fn temporary(root: &Path, name: &str, mode: FileMode) -> io::Result<NamedTempFile> {
    let place = root.join(name);
    let mut directories = place.ancestors().skip(1);
    let near = directories.find(|directory| directory.is_dir());
    let mut builder = tempfile::Builder::new();
    builder.prefix(TEMPORARY_PREFIX).suffix(TEMPORARY_SUFFIX);
    #[cfg(unix)]
    builder.permissions(permissions(mode.bits().unwrap_or(FILE_BITS)));
    let file = builder.tempfile_in(near.ok_or(ErrorKind::NotFound)?)?;
    #[cfg(unix)]
    if let FileMode::Exact(bits) = mode {
        file.as_file().set_permissions(permissions(bits))?;
    }
    Ok(file)
}

#[cfg(unix)]
fn permissions(bits: u32) -> fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(bits)
}

/// Makes a directory and those above it, as far as they are absent.
#[cfg(unix)]
fn make_directory(directory: &Path, umask: Option<u32>) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    let Some(umask) = umask else {
        return fs::create_dir_all(directory);
    };
    let bits = 0o777 & !umask;
    let absent = Vec::from_iter(directory.ancestors().take_while(|it| !it.exists()));
    let mut builder = fs::DirBuilder::new();
    builder.recursive(true).mode(bits).create(directory)?;
    // The process's own umask may have taken more away. An inherited set-group-id bit stays.
    for made in absent {
        fs::set_permissions(made, permissions(made.metadata()?.mode() | bits))?;
    }
    Ok(())
}

#[cfg(not(unix))]
fn make_directory(directory: &Path, _: Option<u32>) -> io::Result<()> {
    fs::create_dir_all(directory)
}

fn put(
    folder: &Folder,
    write: &Write,
    staged: TempPath,
    umask: Option<u32>,
    meter: &Meter,
) -> Result<()> {
    let name = &write.name;
    if let Some(version) = write.found.file().filter(|_| write.replaces) {
        let seen = SeenFile {
            folder,
            name,
            version,
        };
        return seen.replace(staged, systems::file_bytes(&write.contents), meter);
    }
    let place = folder.root.join(name.as_str());
    if let Some(directory) = place.parent() {
        make_directory(directory, umask).map_err(folder.failure(name))?;
    }
    match staged.persist_noclobber(place).map_err(io::Error::from) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(changed_just_now(folder, name))
        }
        moved => moved.map_err(folder.failure(name)),
    }
}

/// Deletes a file, and the directories that this leaves empty.
fn delete(folder: &Folder, name: &str, deletion: &Deletion, meter: &Meter) -> Result<()> {
    let root = &folder.root;
    if let Some(version) = deletion.found.file() {
        let aside = temporary(root, name, FileMode::Default).map_err(folder.failure(name))?;
        let seen = SeenFile {
            folder,
            name,
            version,
        };
        seen.delete(aside.into_temp_path(), meter)?;
    }
    for (slash, _) in name.rmatch_indices('/') {
        if fs::remove_dir(root.join(&name[..slash])).is_err() {
            break;
        }
    }
    Ok(())
}

/// A directory may be gone by now, and some systems cannot open or sync one.
fn sync_directory(directory: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, NotADirectory, NotFound, PermissionDenied, Unsupported};
    let harmless = [
        InvalidInput,
        NotADirectory,
        NotFound,
        PermissionDenied,
        Unsupported,
    ];
    match File::open(directory).and_then(|directory| directory.sync_all()) {
        Err(error) if harmless.contains(&error.kind()) => Ok(()),
        synced => synced,
    }
}
