//! A home's folder: its lock, its identity, and the mark of its last commit.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::corrupt;
use super::view::SCRATCH;
use crate::error::{Code, Error, Remedy, Result};

/// The format that this release writes, and the newest that it reads.
pub const FORMAT: u64 = 2;

pub const PRIVATE_FILE: u32 = 0o600;
pub const PRIVATE_FOLDER: u32 = 0o700;

const IDENTITY: &str = "home.json";
/// The identity of a home that is still being made. Renaming it is the last step.
const UNFINISHED: &str = "home.json.new";
/// The next identity of a home that has one.
const DRAFT: &str = "home.json.moved";
const MARK: &str = "mark";
pub const SOCKET_FOLDER: &str = ".sharing";
const STORE: &str = "store-";
/// What may lie in a folder that is to become a home: the user's configuration, and what file
/// systems, file managers and version control leave in any folder.
const HARMLESS: [&str; 11] = [
    SOCKET_FOLDER,
    "manyworlds.toml",
    "lost+found",
    ".DS_Store",
    ".localized",
    ".directory",
    "Thumbs.db",
    "desktop.ini",
    ".gitignore",
    ".gitkeep",
    ".keep",
];

/// What a process means to do with a home.
#[derive(Clone, Copy, PartialEq)]
pub enum HomeAccess {
    ReadWrite,
    /// Nothing is written, so it may be a copy.
    ReadOnly,
}

#[derive(Clone, Serialize, Deserialize)]
struct HomeIdentity {
    format: u64,
    id: Uuid,
    path: String,
}

impl HomeIdentity {
    fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        let text = fs::read(folder.join(IDENTITY))?;
        let unreadable = |error| corrupt(format!("{IDENTITY}: {error}"));
        let versioned: Versioned = serde_json::from_slice(&text).map_err(unreadable)?;
        match versioned.format {
            0 => Err(corrupt("there is no format 0")),
            1..=FORMAT => serde_json::from_slice(&text).map_err(unreadable),
            newer => Err(Error::new(
                Code::HomeTooNew,
                format!("it has format {newer}, and this release reads up to {FORMAT}"),
            )
            .with_hint("upgrade manyworlds; nothing in the home was changed")),
        }
    }

    fn write(&self, path: &Path) -> std::io::Result<()> {
        let mut file = private_file().truncate(true).open(path)?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.sync_all()
    }
}

fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).mode(PRIVATE_FILE);
    options
}

/// Which store is current, and how far it has come. It lies outside the store, so that a store
/// that has lost its end cannot pass for a whole one.
#[derive(Clone, Copy)]
pub struct CommitMark {
    /// The store's. It seeds the checksum, so that a migration ends with one write of the same length.
    pub format: u64,
    pub generation: u64,
    pub commit: u64,
}

impl CommitMark {
    fn to_bytes(self) -> Vec<u8> {
        let numbers = [self.generation.to_le_bytes(), self.commit.to_le_bytes()].concat();
        let checksum = xxh3_64_with_seed(&numbers, self.format - 1);
        [&numbers[..], &checksum.to_le_bytes()].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let ([generation, commit, _], []) = bytes.as_chunks() else {
            return None;
        };
        let of_format = |format| Self {
            format,
            generation: u64::from_le_bytes(*generation),
            commit: u64::from_le_bytes(*commit),
        };
        let mut marks = (1..=FORMAT).map(of_format);
        marks.find(|mark| mark.to_bytes() == bytes)
    }
}

/// A home that this process has locked.
pub struct HomeFolder {
    path: PathBuf,
    /// The folder itself. Locking it writes nothing into one that may not be ours.
    handle: File,
    identity: HomeIdentity,
    access: HomeAccess,
}

impl HomeFolder {
    /// Locks a home. If there is none yet, `create` makes its first store at the path that it is given.
    pub fn open(
        path: &Path,
        access: HomeAccess,
        create: impl FnOnce(&Path, Uuid) -> Result<()>,
    ) -> Result<Self> {
        if access == HomeAccess::ReadWrite {
            make_folder(path)?;
        } else if !path.join(IDENTITY).try_exists()? {
            let message = format!("it has no {IDENTITY}, so it is not a home");
            return Err(Error::new(Code::NotFound, message).with_hint("give the folder of a home"));
        }
        let path = path.canonicalize()?;
        let handle = File::open(&path)?;
        let locked = match access {
            HomeAccess::ReadWrite => handle.try_lock(),
            HomeAccess::ReadOnly => handle.try_lock_shared(),
        };
        locked.map_err(|error| match error {
            TryLockError::Error(error) => error.into(),
            TryLockError::WouldBlock => {
                Error::new(Code::HomeLocked, "it is open in another process or host").with_hint(
                    "that one does not serve the home to others: wait for it to end, or stop it",
                )
            }
        })?;
        let identity = HomeIdentity {
            format: FORMAT,
            id: Uuid::new_v4(),
            path: path.to_string_lossy().into(),
        };
        let mut folder = Self {
            path,
            handle,
            identity,
            access,
        };
        if folder.path.join(IDENTITY).try_exists()? {
            folder.identity = HomeIdentity::read(&folder.path)?;
        } else {
            folder.create(create)?;
        }
        if access == HomeAccess::ReadWrite {
            folder.require_original()?;
        }
        Ok(folder)
    }

    fn names(&self) -> Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into()))
            .collect()
    }

    fn create(&self, create: impl FnOnce(&Path, Uuid) -> Result<()>) -> Result<()> {
        let store = self.store(0);
        let mut names = self.names()?;
        // macOS keeps a file's attributes beside it, under its name after `._`.
        names.retain(|name| !HARMLESS.contains(&name.as_str()) && !name.starts_with("._"));
        let is_ours = |name: &String| {
            [UNFINISHED, MARK].contains(&name.as_str()) || self.path.join(name) == store
        };
        let is_unfinished = names.iter().any(|name| name == UNFINISHED);
        if let Some(other) = names.iter().find(|name| !(is_unfinished && is_ours(name))) {
            return Err(Error::new(
                Code::HomeCorrupt,
                format!("it holds {other:?} but no {IDENTITY}, so it is not a home"),
            )
            .with_hint(
                "give a folder that is empty or does not exist yet; nothing in this one was changed",
            ));
        }
        self.identity.write(&self.path.join(UNFINISHED))?;
        self.make_private();
        self.handle.sync_all()?;
        remove_entry(&store)?;
        create(&store, self.identity.id)?;
        self.sync_mark(CommitMark {
            format: FORMAT,
            generation: 0,
            commit: 0,
        })?;
        fs::rename(self.path.join(UNFINISHED), self.path.join(IDENTITY))?;
        self.handle.sync_all()?;
        // The folder's own name must last too, where its parent lets us see to that.
        if let Some(parent) = self.path.parent() {
            let _ = File::open(parent).and_then(|parent| parent.sync_all());
        }
        Ok(())
    }

    /// Where the file system has such a notion, and the folder is the user's own.
    fn make_private(&self) {
        let _ = fs::set_permissions(&self.path, Permissions::from_mode(PRIVATE_FOLDER));
        let _ = fs::set_permissions(self.path.join(MARK), Permissions::from_mode(PRIVATE_FILE));
    }

    fn has_moved(&self) -> bool {
        self.identity.path != self.path.to_string_lossy()
    }

    /// Two copies of one home would each spend the same money.
    fn require_original(&self) -> Result<()> {
        let former = Path::new(&self.identity.path);
        let is_elsewhere = self.has_moved()
            && former
                .canonicalize()
                .is_ok_and(|former| former != self.path);
        if is_elsewhere
            && HomeIdentity::read(former).is_ok_and(|other| other.id == self.identity.id)
        {
            return Err(Error::new(
                Code::HomeCopied,
                format!("it is a copy of {}, which still exists", former.display()),
            )
            .with_hint(
                "use the original, open this copy read-only, or move or delete the original to make this copy the home",
            )
            .with_remedy(Remedy::OpenReadOnly));
        }
        Ok(())
    }

    /// Takes over a home that has proved whole: records its new path, and drops what a crash left
    /// beside the store of `generation` and its `view`.
    pub fn adopt(&mut self, generation: u64, view: &Path) -> Result<()> {
        if self.access == HomeAccess::ReadOnly {
            return Err(Error::new(Code::Io, "the home is open read-only")
                .with_hint("only look at it, or open it for writing"));
        }
        if self.has_moved() {
            self.replace_identity(HomeIdentity {
                path: self.path.to_string_lossy().into(),
                ..self.identity.clone()
            })?;
        }
        for name in self.names()? {
            let path = self.path.join(&name);
            let other = name
                .strip_prefix(STORE)
                .and_then(|it| it.parse::<u64>().ok());
            let is_stale_store = other.is_some_and(|other| other.abs_diff(generation) == 1);
            if is_stale_store || (name.starts_with(SCRATCH) && path != view) {
                remove_entry(&path)?;
            }
        }
        Ok(())
    }

    /// Says that the home has this release's format, if it had an older one.
    pub fn raise_format(&mut self) -> Result<()> {
        if self.identity.format == FORMAT {
            return Ok(());
        }
        self.make_private();
        self.replace_identity(HomeIdentity {
            format: FORMAT,
            ..self.identity.clone()
        })
    }

    fn replace_identity(&mut self, identity: HomeIdentity) -> Result<()> {
        let draft = self.path.join(DRAFT);
        identity.write(&draft)?;
        fs::rename(draft, self.path.join(IDENTITY))?;
        self.handle.sync_all()?;
        self.identity = identity;
        Ok(())
    }

    pub fn id(&self) -> Uuid {
        self.identity.id
    }

    /// The folder, unless nothing may be written there.
    pub fn writable_path(&self) -> Option<&Path> {
        (self.access == HomeAccess::ReadWrite).then_some(&self.path)
    }

    pub fn store(&self, generation: u64) -> PathBuf {
        self.path.join(format!("{STORE}{generation}"))
    }

    pub fn mark(&self) -> Result<CommitMark> {
        let bytes = match fs::read(self.path.join(MARK)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        CommitMark::from_bytes(&bytes)
            .ok_or_else(|| corrupt(format!("its file `{MARK}` is missing or altered")))
    }

    /// Overwrites the mark in one write, which lies within one sector.
    pub fn write_mark(&self, mark: CommitMark) -> std::io::Result<File> {
        let file = private_file().open(self.path.join(MARK))?;
        file.write_all_at(&mark.to_bytes(), 0)?;
        Ok(file)
    }

    /// Like [`Self::write_mark`], and returns once that would survive a crash.
    pub fn sync_mark(&self, mark: CommitMark) -> std::io::Result<()> {
        // The store that the mark names must be there first.
        self.handle.sync_all()?;
        self.write_mark(mark)?.sync_all()
    }
}

impl Drop for HomeFolder {
    fn drop(&mut self) {
        // A process that is being spawned shares the handle for a moment, so closing it is not enough.
        let _ = self.handle.unlock();
    }
}

/// Makes a private folder if there is none, in parents that are as the umask says.
fn make_folder(path: &Path) -> Result<()> {
    let parents = path.parent().map_or(Ok(()), fs::create_dir_all);
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(PRIVATE_FOLDER);
    let made = parents.and_then(|()| builder.create(path));
    made.map_err(|error| Error::from(error).with_hint("a home is a folder that you may write to"))
}

/// Removes a file or a folder, if it is there.
pub fn remove_entry(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(entry) if entry.is_dir() => Ok(fs::remove_dir_all(path)?),
        Ok(_) => Ok(fs::remove_file(path)?),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error.into()),
    }
}
