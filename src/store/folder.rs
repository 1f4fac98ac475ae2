//! A home's folder: its lock, its identity, and the mark of its last commit.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::corrupt;
use crate::error::{Code, Error, Result};

/// The format that this release writes, and the newest that it reads.
const FORMAT: u64 = 1;

const IDENTITY: &str = "home.json";
/// The identity of a home that is still being made. Renaming it is the last step.
const UNFINISHED: &str = "home.json.new";
/// The user may write it before there is a home.
const CONFIGURATION: &str = "manyworlds.toml";
const MARK: &str = "mark";
const STORE: &str = "store-";

#[derive(Serialize, Deserialize)]
struct Identity {
    format: u64,
    id: Uuid,
    path: String,
}

impl Identity {
    fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        let (text, unreadable) = (fs::read(folder.join(IDENTITY))?, |error| {
            corrupt(format!("{IDENTITY}: {error}"))
        });
        match serde_json::from_slice::<Versioned>(&text)
            .map_err(unreadable)?
            .format
        {
            0 => Err(corrupt("there is no format 0")),
            FORMAT => serde_json::from_slice(&text).map_err(unreadable),
            newer => Err(Error::new(
                Code::HomeTooNew,
                format!("it has format {newer}, and this release reads up to {FORMAT}"),
            )
            .with_hint("upgrade manyworlds; nothing in the home was changed")),
        }
    }

    fn write(&self, file: &mut File) -> std::io::Result<()> {
        file.write_all(&serde_json::to_vec_pretty(self)?)
            .and_then(|()| file.sync_all())
    }
}

/// Which store is current, and how far it has come. It lies outside the store, so that a store
/// that has lost its end cannot pass for a whole one.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub generation: u64,
    pub commit: u64,
}

impl Mark {
    fn to_bytes(self) -> Vec<u8> {
        let numbers = [self.generation.to_le_bytes(), self.commit.to_le_bytes()].concat();
        [&numbers[..], &xxh3_64(&numbers).to_le_bytes()].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let ([generation, commit, _], []) = bytes.as_chunks() else {
            return None;
        };
        let mark = Self {
            generation: u64::from_le_bytes(*generation),
            commit: u64::from_le_bytes(*commit),
        };
        (mark.to_bytes() == bytes).then_some(mark)
    }
}

/// A home that this process has locked.
pub struct Folder {
    path: PathBuf,
    /// The folder itself. Locking it writes nothing into one that may not be ours.
    handle: File,
    identity: Identity,
}

impl Folder {
    /// Locks a home. If there is none yet, `create` makes its first store at the path that it is given.
    pub fn open(path: &Path, create: impl FnOnce(&Path, Uuid) -> Result<()>) -> Result<Self> {
        fs::create_dir_all(path).map_err(|error| {
            Error::from(error).with_hint("a home is a folder that you may write to")
        })?;
        let path = path.canonicalize()?;
        let handle = File::open(&path)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => error.into(),
            TryLockError::WouldBlock => {
                Error::new(Code::HomeLocked, "it is open in another process or host")
                    .with_hint("wait for that to end, or stop it; a home serves one at a time")
            }
        })?;
        let identity = Identity {
            format: FORMAT,
            id: Uuid::new_v4(),
            path: path.to_string_lossy().into(),
        };
        let mut folder = Self {
            path,
            handle,
            identity,
        };
        match folder.path.join(IDENTITY).try_exists()? {
            true => folder.identity = Identity::read(&folder.path)?,
            false => folder.create(create)?,
        }
        folder.require_original().map(|()| folder)
    }

    fn names(&self) -> Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into()))
            .collect()
    }

    fn create(&self, create: impl FnOnce(&Path, Uuid) -> Result<()>) -> Result<()> {
        let store = self.store(0);
        let mut names = self.names()?;
        names.retain(|name| name != CONFIGURATION);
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
        self.identity
            .write(&mut File::create(self.path.join(UNFINISHED))?)?;
        self.handle.sync_all()?;
        remove_folder(&store)?;
        create(&store, self.identity.id)?;
        self.set_mark(Mark::default(), true)?;
        fs::rename(self.path.join(UNFINISHED), self.path.join(IDENTITY))?;
        self.handle.sync_all()?;
        // The folder's own name must last too, where its parent lets us see to that.
        let _ = self
            .path
            .parent()
            .map(|parent| File::open(parent)?.sync_all());
        Ok(())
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
        if is_elsewhere && Identity::read(former).is_ok_and(|other| other.id == self.identity.id) {
            return Err(Error::new(
                Code::HomeCopied,
                format!("it is a copy of {}, which still exists", former.display()),
            )
            .with_hint("use the original, or move or delete it to make this copy the home"));
        }
        Ok(())
    }

    /// Takes over a home that has proved whole: records its new path, and drops what a crash left.
    pub fn adopt(&mut self, generation: u64) -> Result<()> {
        if self.has_moved() {
            self.identity.path = self.path.to_string_lossy().into();
            let draft = self.path.join("home.json.moved");
            self.identity.write(&mut File::create(&draft)?)?;
            fs::rename(draft, self.path.join(IDENTITY))?;
            self.handle.sync_all()?;
        }
        let neighbours = [generation.checked_sub(1), generation.checked_add(1)];
        neighbours
            .into_iter()
            .flatten()
            .try_for_each(|stale| remove_folder(&self.store(stale)))
    }

    pub fn id(&self) -> Uuid {
        self.identity.id
    }

    pub fn store(&self, generation: u64) -> PathBuf {
        self.path.join(format!("{STORE}{generation}"))
    }

    /// Where a store is copied in order to be read.
    pub fn scratch(&self) -> PathBuf {
        self.path.join(format!("{STORE}scratch"))
    }

    pub fn mark(&self) -> Result<Mark> {
        let bytes = match fs::read(self.path.join(MARK)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        Mark::from_bytes(&bytes)
            .ok_or_else(|| corrupt(format!("its file `{MARK}` is missing or altered")))
    }

    /// Overwrites the mark in one write, which lies within one sector.
    pub fn set_mark(&self, mark: Mark, syncs: bool) -> std::io::Result<()> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.path.join(MARK))?;
        if syncs {
            // The store that the mark names must be there first.
            self.handle.sync_all()?;
        }
        file.write_all_at(&mark.to_bytes(), 0)?;
        if syncs { file.sync_all() } else { Ok(()) }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // A process that is being spawned shares the handle for a moment, so closing it is not enough.
        let _ = self.handle.unlock();
    }
}

pub fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
