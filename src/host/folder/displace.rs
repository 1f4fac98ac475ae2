//! Replacing or deleting a file that another program may save at the same instant.
//!
//! No check before a rename can rule that out. So the file is moved aside in one step and checked
//! there, and it goes back unless it is the one that was planned with.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::conflict;
use super::disk::{self, Folder};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::worlds::systems::notes::{self, Version};

/// A file of a folder, as an export last saw it.
pub struct SeenFile<'a> {
    pub folder: &'a Folder,
    pub name: &'a str,
    pub version: &'a Version,
}

impl SeenFile<'_> {
    /// Puts `staged`, which holds `contents`, in its place.
    pub fn replace(&self, staged: TempPath, contents: &[u8], meter: &Meter) -> Result<()> {
        let place = self.place();
        match exchange(&staged, &place) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.require_at(&place, meter)?;
                return staged.persist(place).map_err(|it| self.failure(it.error));
            }
            Err(error) => return Err(self.failure(error)),
        }
        let Err(error) = self.require_at(&staged, meter) else {
            return Ok(());
        };
        let is_ours = || {
            let found = disk::version_at(&staged, meter).ok().flatten();
            found.is_some_and(|found| found.digest == notes::digest(contents))
        };
        // A second save may have replaced ours before it is taken out again.
        if exchange(&staged, &place).is_ok() && is_ours() {
            return Err(error);
        }
        Err(self.keep_beside(staged, error))
    }

    /// Deletes it, by way of the temporary file `aside`.
    pub fn delete(&self, aside: TempPath, meter: &Meter) -> Result<()> {
        let place = self.place();
        fs::rename(&place, &aside).map_err(|error| self.failure(error))?;
        let Err(error) = self.require_at(&aside, meter) else {
            return Ok(());
        };
        match aside.persist_noclobber(place) {
            Ok(()) => Err(error),
            Err(refused) => Err(self.keep_beside(refused.path, error)),
        }
    }

    fn place(&self) -> PathBuf {
        self.folder.root.join(self.name)
    }

    fn require_at(&self, place: &Path, meter: &Meter) -> Result<()> {
        let found = disk::version_at(place, meter).map_err(self.folder.about(self.name))?;
        if found.as_ref() == Some(self.version) {
            return Ok(());
        }
        Err(changed_just_now(self.folder, self.name))
    }

    fn failure(&self, error: io::Error) -> Error {
        match error.kind() {
            ErrorKind::NotFound => changed_just_now(self.folder, self.name),
            _ => self.folder.failure(self.name)(error),
        }
    }

    /// Gives a version that cannot go back a name that no export clears away, and adds that to `error`.
    fn keep_beside(&self, mut aside: TempPath, error: Error) -> Error {
        aside.disable_cleanup(true);
        let mut kept = aside.with_extension("saved");
        if fs::rename(&aside, &kept).is_err() {
            kept = aside.to_path_buf();
        }
        error.with_remark(format!("one of its versions is in {}", kept.display()))
    }
}

pub fn changed_just_now(folder: &Folder, name: &str) -> Error {
    let outcome = format!("the export to {} stopped", folder.name.display());
    conflict(&outcome, &[format!("{name:?} was changed just now")])
}

/// Swaps two files in one step. It gives `Unsupported` on a disk that cannot.
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    use rustix::io::Errno;

    match renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Err(ErrorKind::Unsupported.into()),
        exchanged => Ok(exchanged?),
    }
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}
