//! Between a real folder and a world's `fs`.
//!
//! The world notes what each file held when it was last read from a folder or written to it. That
//! note is the basis of a three-way comparison, which tells whose edit a difference is.

mod disk;
mod export;
mod import;
mod notes;

use std::path::Path;

use serde::Serialize;

use super::World;
use crate::value::{Code, Error, Result};
use crate::worlds::builtin::FS;
use disk::Folder;

/// How many of the files in conflict an error names.
const NAMED_CONFLICTS: usize = 20;

/// How a folder is read or written. By default a conflict is an error, and changes nothing.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FolderOptions {
    is_dry_run: bool,
    hands_over: bool,
    prefer: Option<Prefer>,
}

/// Whose version an import keeps of a file that was changed on both sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefer {
    /// The folder's replaces the world's.
    Folder,
    /// The world's stays, and the next export replaces the folder's.
    World,
}

impl FolderOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only lists the changes, if `is_dry_run`.
    pub fn dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    /// Makes an export the result of a job: the world's edits are the folder's to keep from then on, and
    /// a later import replaces them. So the job can be run again on the same input. What a fork has
    /// written goes to this folder even if another was read under that path.
    pub fn hand_over(self) -> Self {
        Self {
            hands_over: true,
            ..self
        }
    }

    /// Settles an import's conflicts. An export has no such choice: it never replaces what it has not read.
    pub fn on_conflict(self, prefer: Prefer) -> Self {
        Self {
            prefer: Some(prefer),
            ..self
        }
    }
}

/// What an import or an export does about one path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct FileChange {
    /// From the folder's root.
    pub path: String,
    /// What happens at the destination.
    pub action: FileAction,
}

/// What happens to a file at the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileAction {
    /// It is made.
    Add,
    /// It is overwritten.
    Change,
    /// It is deleted.
    Remove,
    /// It differs from the source, because of an edit at the destination that stays.
    Keep,
    /// It is not copied: a link, a special file, a name that is not UTF-8, or a world's file
    /// inside `.git` or the home, or one that belongs to another imported folder.
    Skip,
}

impl FileChange {
    fn new(path: &str, action: FileAction) -> Self {
        Self {
            path: path.into(),
            action,
        }
    }
}

impl FileAction {
    fn between(exists: bool, will_exist: bool) -> Self {
        match (exists, will_exist) {
            (false, _) => Self::Add,
            (true, true) => Self::Change,
            (true, false) => Self::Remove,
        }
    }
}

impl World {
    /// Reads a folder's files into `fs`, without `.git` or links, and lists what changed there.
    ///
    /// Importing again takes in the folder's edits and deletions. A file that the world has changed
    /// stays, and gives `conflict` if the folder's has changed too.
    pub fn import(&self, folder: impl AsRef<Path>) -> Result<Vec<FileChange>> {
        self.import_with(folder, &FolderOptions::new())
    }

    /// Like [`Self::import`], with options.
    pub fn import_with(
        &self,
        folder: impl AsRef<Path>,
        options: &FolderOptions,
    ) -> Result<Vec<FileChange>> {
        let folder = self.folder(folder.as_ref())?;
        self.edit(|world, meter| {
            let (fs, changes) = import::read(&folder, world.table(FS)?, options.prefer, meter)?;
            if !options.is_dry_run && !fs.is(world.table(FS)?) {
                *world.table_mut(FS)? = fs;
            }
            Ok(changes)
        })
    }

    /// Writes `fs` to a folder, which is made if need be, and lists what changed there.
    ///
    /// It overwrites or deletes only files that are as this world last read or wrote them, and keeps
    /// their modes. Anything else in the way, a link too, gives `conflict` before a file is touched.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<Vec<FileChange>> {
        self.export_with(folder, &FolderOptions::new())
    }

    /// Like [`Self::export`], with options.
    pub fn export_with(
        &self,
        folder: impl AsRef<Path>,
        options: &FolderOptions,
    ) -> Result<Vec<FileChange>> {
        if options.prefer.is_some() {
            return Err(Error::bad_argument("an export cannot settle conflicts")
                .with_hint("import the folder with that choice first"));
        }
        let folder = self.folder(folder.as_ref())?;
        self.edit(|world, meter| {
            let mut fs = world.table(FS)?.clone();
            if options.hands_over && world.parent.is_some() {
                notes::claim_changes(&mut fs, world.slot(FS)?.base.get()?, &folder.id);
            }
            let plan = export::Plan::new(&folder, &fs, meter)?;
            if !options.is_dry_run {
                // The right to write the notes is checked before any file is touched.
                let fs = world.table_mut(FS)?;
                plan.carry_out(&folder, meter)?;
                *fs = plan.fs;
                if options.hands_over {
                    notes::hand_over(fs, &folder.id);
                }
            }
            Ok(plan.changes)
        })
    }

    fn folder(&self, path: &Path) -> Result<Folder> {
        Folder::new(
            path,
            self.host().0.home.as_ref().map(|home| home.path.clone()),
        )
    }
}

/// The error for files that `outcome` stopped at. Each entry is a path with its cause.
fn conflict(outcome: &str, files: &[String]) -> Error {
    let named = files[..files.len().min(NAMED_CONFLICTS)].join("; ");
    let more = files
        .len()
        .checked_sub(NAMED_CONFLICTS + 1)
        .map(|more| format!("; and {} more", more + 1));
    Error::new(
        Code::Conflict,
        format!("{outcome}: {named}{}", more.unwrap_or_default()),
    )
}
