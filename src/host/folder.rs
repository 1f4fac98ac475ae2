//! Between real folders and a world's `fs`.
//!
//! A folder is a mirror, which edits cross in both directions; a Run's input, which is a mirror of
//! that Run alone; or a copy, which is only written to.

mod disk;
mod displace;
mod export;
mod ignored;
mod import;
mod memory;
mod survey;
mod write;

use std::path::Path;

use serde::Serialize;

use super::{MergeOptions, Settle, World};
use crate::error::{Code, Error, Result};
use crate::worlds::systems::{FS, input};
use disk::Folder;
use ignored::Ignored;
use memory::{FolderRole, Memory};

/// How many of the files in conflict an error names.
const NAMED_CONFLICTS: usize = 20;

/// How a folder is read or written. By default a conflict is an error, and changes nothing.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FolderOptions {
    is_dry_run: bool,
    takes_ignored: bool,
    overwrites: bool,
    replaces: bool,
    prefix: Option<String>,
    prefer: Option<Prefer>,
    umask: Option<u32>,
}

/// Whose version an import keeps of the lines, or the file, that both sides have changed.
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

    /// Treats what the folder's `.gitignore` files name like any other file.
    pub fn all(self) -> Self {
        Self {
            takes_ignored: true,
            ..self
        }
    }

    /// Makes an import mirror the folder under this directory of the world.
    pub fn at(self, prefix: &str) -> Self {
        Self {
            prefix: Some(prefix.into()),
            ..self
        }
    }

    /// Makes an import mirror this folder in place of the one at its prefix, as after a move.
    pub fn replace(self) -> Self {
        Self {
            replaces: true,
            ..self
        }
    }

    /// Lets a copy replace files that it did not write. A mirror's edits are never replaced.
    pub fn overwrite(self) -> Self {
        Self {
            overwrites: true,
            ..self
        }
    }

    /// Settles an import's conflicts.
    pub fn on_conflict(self, prefer: Prefer) -> Self {
        Self {
            prefer: Some(prefer),
            ..self
        }
    }

    /// Makes an export's new files and folders with this umask in place of the process's, as when
    /// it works for another process.
    pub fn umask(self, umask: u32) -> Self {
        Self {
            umask: Some(umask),
            ..self
        }
    }

    fn ignored<'a>(&self, folder: &'a Folder) -> Option<Ignored<'a>> {
        (!self.takes_ignored).then(|| Ignored::new(folder))
    }

    fn require_none_for_mirrors(&self, action: &str) -> Result<()> {
        if self.prefer.is_none() && self.prefix.is_none() && !self.replaces {
            return Ok(());
        }
        let message =
            format!("{action} cannot settle conflicts, take a prefix or replace a mirror");
        Err(Error::bad_argument(message).with_hint("import the folder with that choice first"))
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
    /// Why it is skipped, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<SkipCause>,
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
    /// It gets the source's edits beside its own.
    Merge,
    /// It is deleted.
    Remove,
    /// It differs from the source, because of an edit at the destination that stays.
    Keep,
    /// It is not copied, for a [`SkipCause`].
    Skip,
}

/// Why a file is not copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkipCause {
    /// It is a link or a special file, or its name is not UTF-8.
    Special,
    /// It lies in `.git` or the home, or is named like an export's temporary file.
    Reserved,
    /// A `.gitignore` file names it.
    Ignored,
    /// The world mirrors another folder at its path.
    OtherFolder,
    /// It lies in the input of a Run that is to be discarded.
    Discarded,
}

impl std::fmt::Display for SkipCause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Special => "a link, a special file or a name that is not UTF-8",
            Self::Reserved => "in .git or the home, or named like a temporary file",
            Self::Ignored => "named by .gitignore",
            Self::OtherFolder => "mirrored from another folder",
            Self::Discarded => "in the input of a Run that is discarded",
        })
    }
}

impl FileChange {
    fn new(path: &str, action: FileAction) -> Self {
        Self {
            path: path.into(),
            action,
            cause: None,
        }
    }

    fn skip(path: &str, cause: SkipCause) -> Self {
        Self {
            cause: Some(cause),
            ..Self::new(path, FileAction::Skip)
        }
    }
}

impl World {
    /// Mirrors a folder in `fs`, without `.git`, links or what its `.gitignore` files name, and
    /// lists what changed there. A second folder over the same paths is refused.
    ///
    /// Importing again takes in the folder's edits and deletions. A file that both have changed is
    /// merged by line, or gives `conflict`.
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
            let mut memory = Memory::of(world)?;
            world.set_action("import");
            let changes = import::read(&folder, &mut memory, options, meter)?;
            if !options.is_dry_run {
                memory.store(world)?;
            }
            Ok(changes)
        })
    }

    /// Gives a Run's world its input.
    pub(super) fn import_input(
        &self,
        folder: &Path,
        options: &FolderOptions,
    ) -> Result<Vec<FileChange>> {
        options.require_none_for_mirrors("a Run's input")?;
        if self.own_input().is_some() {
            return Err(Error::bad_argument("the Run has an input already"));
        }
        let folder = self.folder(folder)?;
        self.edit(|world, meter| {
            let mut memory = Memory::of(world)?;
            let run = world.id().text();
            let changes = import::read_as_input(&folder, &mut memory, &run, options, meter)?;
            if !options.is_dry_run {
                memory.store(world)?;
            }
            Ok(changes)
        })
    }

    /// Writes `fs` to a folder, which is made if need be, and lists what changed there.
    ///
    /// A mirror gets the world's edits and deletions, and keeps its own. Any other folder gets a
    /// copy, which deletes nothing and replaces only what it wrote. Anything else in the way, a
    /// link too, gives `conflict` before a file is touched.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<Vec<FileChange>> {
        self.export_with(folder, &FolderOptions::new())
    }

    /// Like [`Self::export`], with options.
    pub fn export_with(
        &self,
        folder: impl AsRef<Path>,
        options: &FolderOptions,
    ) -> Result<Vec<FileChange>> {
        self.export_before(Settle::Automatic, folder.as_ref(), options)
    }

    /// Exports a world that is then to be settled by `policy`.
    pub(super) fn export_before(
        &self,
        policy: Settle,
        folder: &Path,
        options: &FolderOptions,
    ) -> Result<Vec<FileChange>> {
        options.require_none_for_mirrors("an export")?;
        let folder = self.folder(folder)?;
        self.edit(|world, meter| {
            world.credit_nobody();
            let memory = Memory::of(world)?;
            let spared = memory.input().filter(|_| policy == Settle::Discard);
            let spared = spared.cloned();
            let plan = export::plan(&folder, memory, spared.as_ref(), options, meter)?;
            if options.is_dry_run || spared.is_some_and(|id| folder.leads_into("", &id)) {
                return Ok(plan.changes);
            }
            world.require_writable(FS)?;
            plan.steps.carry_out(&folder, meter)?;
            plan.memory.store_notes(world)?;
            Ok(plan.changes)
        })
    }

    /// Whether an export to this folder would be a copy: it is neither a mirror nor a Run's input.
    pub fn exports_a_copy_to(&self, folder: impl AsRef<Path>) -> Result<bool> {
        let folder = self.folder(folder.as_ref())?;
        let link = Memory::of(&self.committed()?)?.link_for_export(&folder.id);
        Ok(link.role == FolderRole::Copy)
    }

    /// The files of a Run's input that it has changed, and that were not exported since.
    ///
    /// They never merge into its parent, so while there are any, a merge leaves its `fs` open.
    pub fn unsaved_files(&self) -> Vec<String> {
        let paths = self.own_input().map(|memory| memory.unsaved_input());
        paths.iter().flatten().map(ToString::to_string).collect()
    }

    /// Leaves `fs` out of a merge that would drop [`Self::unsaved_files`].
    pub(super) fn sparing_unsaved_files(&self, options: &MergeOptions) -> MergeOptions {
        let mut options = options.clone();
        if !self.unsaved_files().is_empty()
            && let Ok(world) = self.committed()
        {
            let name = |system| world.tree().catalog.name(system).to_string();
            let all = || {
                world
                    .slots()
                    .open()
                    .map(|(system, _)| name(system))
                    .collect()
            };
            let systems = options.only.get_or_insert_with(all);
            systems.retain(|only| only.split(':').next() != Some(&name(FS)));
        }
        options
    }

    /// The world's files, if it is a Run's and has an input.
    fn own_input(&self) -> Option<Memory> {
        let memory = Memory::of(&self.committed().ok()?).ok()?;
        (input::run(&memory.fs)? == &self.node().id.text()).then_some(memory)
    }

    fn folder(&self, path: &Path) -> Result<Folder> {
        let home = self.host().0.home.as_ref();
        Folder::new(path, home.map(|home| home.path.clone()))
    }
}

/// The error for files that `outcome` stopped at. Each entry is a path with its cause.
fn conflict(outcome: &str, files: &[String]) -> Error {
    let (named, others) = files.split_at(files.len().min(NAMED_CONFLICTS));
    let mut message = format!("{outcome}: {}", named.join("; "));
    if !others.is_empty() {
        message += &format!("; and {} more", others.len());
    }
    Error::new(Code::Conflict, message)
}
