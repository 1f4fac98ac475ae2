//! Scratch copies of a world's files. One is kept between calls, and only what differs is written.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{FileAccess, times};
use crate::connect::Environment;
use crate::connect::{process, tool_failed};
use crate::{Call, Error, FileOrigin, Result};

/// How many copies of one tool's are kept while no call uses them.
const MAX_IDLE: usize = 16;
const OWNER_ONLY: u32 = 0o700;

#[derive(Default)]
pub struct ScratchPool(Mutex<Vec<ScratchCopy>>);

impl ScratchPool {
    pub fn take(&self, environment: &Environment) -> io::Result<ScratchCopy> {
        let idle = self.0.lock().pop();
        // The system may have cleaned its temporary files since.
        match idle.filter(|copy| copy.folder.exists()) {
            Some(copy) => Ok(copy),
            None => ScratchCopy::new(&environment.temporary_folder()),
        }
    }

    pub fn give_back(&self, copy: ScratchCopy) {
        let mut idle = self.0.lock();
        if idle.len() < MAX_IDLE {
            idle.push(copy);
        }
    }
}

/// What changes whenever a file is written to, replaced or linked.
#[derive(PartialEq)]
struct FileStamp {
    inode: u64,
    size: u64,
    changed: Duration,
}

impl FileStamp {
    fn of(metadata: &Metadata) -> Self {
        let nanoseconds = metadata.ctime_nsec().unsigned_abs();
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            changed: Duration::from_secs(metadata.ctime().unsigned_abs())
                + Duration::from_nanos(nanoseconds),
        }
    }

    /// Whether a write at `time` could have left the stamp as it is, within one tick of the file
    /// system's clock.
    fn is_racy(&self, time: Duration) -> bool {
        let counts_seconds = self.changed.subsec_nanos() == 0;
        let tick = Duration::from_millis(if counts_seconds { 2000 } else { 20 });
        self.changed + tick >= time
    }
}

#[derive(PartialEq)]
struct ScratchVersion {
    digest: u128,
    is_program: bool,
    origin: FileOrigin,
}

/// A file that came from no folder has no permission bits, so its contents decide.
fn is_program(contents: &[u8], mode: Option<u32>) -> bool {
    match mode {
        Some(mode) => mode & 0o100 != 0,
        None => contents.starts_with(b"#!") || contents.starts_with(b"\x7fELF"),
    }
}

/// A file in the copy that is known to hold what some world's did.
struct Known {
    version: ScratchVersion,
    stamp: FileStamp,
}

/// A folder that between calls holds the files of `known`, and nothing else.
pub struct ScratchCopy {
    folder: PathBuf,
    known: BTreeMap<String, Known>,
    /// Secret, so that no script can make two files with one digest.
    digest_seed: u64,
    /// When the copy was last filled, since the epoch.
    filled: Duration,
    /// Deletes the folder, however deep it is and however we end.
    janitor: Child,
}

impl Drop for ScratchCopy {
    fn drop(&mut self) {
        // Closing its stdin is not enough while a child of the system's `fork` holds that open.
        if let Some(stdin) = &mut self.janitor.stdin {
            let _ = stdin.write_all(b"\n");
        }
        let _ = self.janitor.wait();
    }
}

impl ScratchCopy {
    fn new(parent: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("manyworlds-")
            .permissions(Permissions::from_mode(OWNER_ONLY))
            .tempdir_in(parent)?;
        let script = r#"rm -rf -- "$0" || { chmod -R u+rwx -- "$0"; rm -rf -- "$0"; }"#;
        let janitor = process::watchdog(script).arg(folder.path()).spawn()?;
        Ok(Self {
            folder: folder.keep(),
            known: BTreeMap::new(),
            digest_seed: rand::random(),
            filled: Duration::ZERO,
            janitor,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn digest(&self, contents: &[u8]) -> u128 {
        xxh3_128_with_seed(contents, self.digest_seed)
    }

    /// Makes the folder hold the selected world's files.
    pub fn fill(&mut self, call: &Call) -> Result<()> {
        let files = call.files()?;
        let mut before = std::mem::take(&mut self.known);
        let mut missing = Vec::new();
        for (path, contents) in &files {
            call.check_limits()?;
            let contents = contents.as_bytes().unwrap_or_default();
            let version = ScratchVersion {
                digest: self.digest(contents),
                is_program: is_program(contents, call.file_mode(path)?),
                origin: call.file_origin(path)?,
            };
            let is_there = |known: &Known| known.version == version && self.is_intact(path, known);
            if before.get(path).is_some_and(is_there) {
                self.known.extend(before.remove_entry(path));
            } else {
                missing.push((path, contents, version));
            }
        }
        // Deletions come first, since a file may make way for a folder.
        for path in before.keys() {
            call.check_limits()?;
            self.remove(path).map_err(failure(path))?;
        }
        for (path, contents, version) in missing {
            call.check_limits()?;
            let stamp = self
                .write(path, contents, &version)
                .map_err(failure(path))?;
            self.known.insert(path.clone(), Known { version, stamp });
        }
        self.filled = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Ok(())
    }

    /// Whether nobody has touched a file since the last call, as a cleaner of temporary files may.
    fn is_intact(&self, path: &str, known: &Known) -> bool {
        let metadata = self.folder.join(path).symlink_metadata();
        metadata.is_ok_and(|metadata| FileStamp::of(&metadata) == known.stamp)
    }

    /// Deletes a file, and the folders that it leaves empty.
    fn remove(&self, path: &str) -> io::Result<()> {
        match fs::remove_file(self.folder.join(path)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        for (end, _) in path.rmatch_indices('/') {
            if fs::remove_dir(self.folder.join(&path[..end])).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn write(
        &self,
        path: &str,
        contents: &[u8],
        version: &ScratchVersion,
    ) -> io::Result<FileStamp> {
        if let Some((folder, _)) = path.rsplit_once('/') {
            fs::create_dir_all(self.folder.join(folder))?;
        }
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(if version.is_program { 0o755 } else { 0o644 })
            .open(self.folder.join(path))?;
        file.write_all(contents)?;
        file.set_modified(times::modified(version.origin, contents))?;
        Ok(FileStamp::of(&file.metadata()?))
    }

    /// Finds what a command has changed, and with [`FileAccess::Write`] gives that to the world.
    /// Either way it is deleted here, so that the next call sees nothing of this one.
    ///
    /// It gives the paths of what the world should have got and cannot hold.
    pub fn settle(&mut self, call: &Call, access: FileAccess) -> Result<Vec<String>> {
        let made = FileOrigin::Made(self.next_generation());
        let mut unseen = std::mem::take(&mut self.known);
        let listing = self.list(call)?;
        let mut changed = Vec::new();
        for (path, metadata) in listing.files {
            call.check_limits()?;
            match unseen.remove_entry(&path) {
                Some((path, known)) if self.is_unchanged(&path, &known, &metadata, call)? => {
                    self.known.insert(path, known);
                }
                before => changed.push((path, metadata, before.map(|(_, known)| known.version))),
            }
        }
        let mut skipped = Vec::new();
        if access == FileAccess::Write {
            for path in unseen.keys() {
                call.remove_file(path)?;
            }
            skipped = self.copy_linked_files(&listing.others, call)?;
        }
        for other in &listing.others {
            call.check_limits()?;
            fs::remove_file(self.folder.join(other)).map_err(failure(&other.to_string_lossy()))?;
        }
        for (path, metadata, before) in changed {
            if access == FileAccess::Write {
                let contents = self.read(&path, &metadata, call)?;
                if before.as_ref().map(|it| it.digest) != Some(self.digest(&contents)) {
                    call.write_file(&path, contents)?;
                    call.set_file_origin(&path, before.map_or(made, |it| it.origin))?;
                }
            }
            call.check_limits()?;
            fs::remove_file(self.folder.join(&path)).map_err(failure(&path))?;
        }
        self.remove_empty_folders(&listing.folders)?;
        Ok(skipped)
    }

    /// The generation of the files that a command makes in this copy.
    fn next_generation(&self) -> u32 {
        let generation = |known: &Known| match known.version.origin {
            FileOrigin::Made(generation) => generation,
            FileOrigin::Imported | FileOrigin::Written => 0,
        };
        let latest = self.known.values().map(generation).max();
        latest.unwrap_or(0).saturating_add(1)
    }

    /// A world holds no links, so it gets a copy for each of `others` that leads to a file of this
    /// folder. It gives the rest, sorted.
    fn copy_linked_files(&self, others: &[PathBuf], call: &Call) -> Result<Vec<String>> {
        let folder = self.folder.canonicalize().map_err(failure(""))?;
        let mut skipped = Vec::new();
        for other in others {
            call.check_limits()?;
            match (other.to_str(), linked_file(&folder, other)) {
                (Some(path), Some((target, metadata))) => {
                    call.write_file(path, self.read(&target, &metadata, call)?)?;
                }
                _ => skipped.push(other.to_string_lossy().into_owned()),
            }
        }
        skipped.sort();
        Ok(skipped)
    }

    fn is_unchanged(&self, path: &str, known: &Known, now: &Metadata, call: &Call) -> Result<bool> {
        if FileStamp::of(now) != known.stamp {
            return Ok(false);
        }
        if !known.stamp.is_racy(self.filled) {
            return Ok(true);
        }
        Ok(self.digest(&self.read(path, now, call)?) == known.version.digest)
    }

    fn read(&self, path: &str, metadata: &Metadata, call: &Call) -> Result<Vec<u8>> {
        call.hold_memory(usize::try_from(metadata.len()).unwrap_or(usize::MAX))?;
        let read = || {
            let place = self.folder.join(path);
            if metadata.mode() & 0o400 == 0 {
                fs::set_permissions(&place, Permissions::from_mode(OWNER_ONLY))?;
            }
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::open(&place, flags, Mode::empty())?);
            let mut contents = Vec::new();
            file.take(metadata.len()).read_to_end(&mut contents)?;
            Ok(contents)
        };
        let contents = read().map_err(failure(path))?;
        call.hold_memory(0)?;
        Ok(contents)
    }

    /// Lists the folder without following links.
    fn list(&self, call: &Call) -> Result<ScratchListing> {
        let mut listing = ScratchListing::default();
        let mut pending = vec![String::new()];
        let mut listed_bytes = 0;
        while let Some(folder) = pending.pop() {
            let place = self.folder.join(&folder);
            for entry in fs::read_dir(&place).map_err(failure(&folder))? {
                let entry = entry.map_err(failure(&folder))?;
                let metadata = entry.metadata().map_err(failure(&folder))?;
                let name = entry.file_name();
                let path = format!("{folder}{}", name.to_string_lossy());
                listed_bytes += path.len() + size_of::<Metadata>();
                call.hold_memory(listed_bytes)?;
                if metadata.is_dir() {
                    if name.to_str().is_none() {
                        return Err(failure(&path)(io::Error::other("its name is not UTF-8")));
                    }
                    if metadata.mode() & OWNER_ONLY != OWNER_ONLY {
                        let permissions = Permissions::from_mode(OWNER_ONLY);
                        fs::set_permissions(entry.path(), permissions).map_err(failure(&path))?;
                    }
                    pending.push(format!("{path}/"));
                    listing.folders.push(path);
                } else if metadata.is_file() && name.to_str().is_some() {
                    listing.files.push((path, metadata));
                } else {
                    listing.others.push(Path::new(&folder).join(name));
                }
            }
        }
        Ok(listing)
    }

    fn remove_empty_folders(&self, folders: &[String]) -> Result<()> {
        let mut needed = HashSet::new();
        for path in self.known.keys() {
            needed.extend(path.match_indices('/').map(|(end, _)| &path[..end]));
        }
        for folder in folders.iter().rev() {
            if !needed.contains(folder.as_str()) {
                fs::remove_dir(self.folder.join(folder)).map_err(failure(folder))?;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct ScratchListing {
    files: Vec<(String, Metadata)>,
    /// Each before those inside it.
    folders: Vec<String>,
    /// Links, special files, and files whose names are not UTF-8.
    others: Vec<PathBuf>,
}

/// The regular file inside `folder` that `link` leads to, if it does. `folder` is a real path.
fn linked_file(folder: &Path, link: &Path) -> Option<(String, Metadata)> {
    let target = folder.join(link).canonicalize().ok()?;
    let path = target.strip_prefix(folder).ok()?.to_str()?;
    let metadata = target.symlink_metadata().ok().filter(Metadata::is_file)?;
    Some((path.into(), metadata))
}

fn failure(path: &str) -> impl Fn(io::Error) -> Error {
    move |error| {
        tool_failed(format!(
            "in the tool's copy of the files, {path:?}: {error}"
        ))
    }
}
