//! From `fs` into a folder: all is checked, then written aside, and only then moved into place.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use tempfile::TempPath;

use super::disk::{Folder, Found};
use super::notes::{self, Note};
use super::{FileAction, FileChange, conflict};
use crate::value::{Code, Error, Meter, Result, Table, Text, Value};
use crate::worlds::builtin;

/// The longest name and path that common file systems take.
const MAX_NAME: usize = 255;
const MAX_PATH: usize = 4000;

pub struct Plan {
    /// With the notes that hold once the plan is carried out.
    pub fs: Table,
    pub changes: Vec<FileChange>,
    steps: BTreeMap<Text, Step>,
}

struct Step {
    found: Found,
    /// What to write, or nothing for a deletion.
    contents: Option<Value>,
    mode: Option<u32>,
}

impl Plan {
    pub fn new(folder: &Folder, fs: &Table, meter: &Meter) -> Result<Self> {
        let mut plan = Self {
            fs: fs.clone(),
            changes: Vec::new(),
            steps: BTreeMap::new(),
        };
        let mut paths = BTreeSet::from_iter(notes::paths(fs, &folder.id));
        paths.extend(builtin::files(fs).map(|(path, _)| path.clone()));
        // A folder that was removed, or an output that was cleared, is a new one with no deletions to keep.
        let is_new =
            !folder.root.exists() || (folder.is_empty() && !notes::is_source(fs, &folder.id));
        let mut conflicts = Vec::new();
        for path in paths {
            if folder.excludes(&path) {
                plan.changes.push(FileChange::new(&path, FileAction::Skip));
                continue;
            }
            require_short(folder, &path)?;
            let basis = notes::get(fs, &path, &folder.id)
                .filter(|_| !is_new)
                .map(|note| note.digest);
            let found = folder.look(&path, meter)?;
            conflicts.extend(plan.add(folder, path, basis, found));
        }
        for (path, step) in &plan.steps {
            conflicts.extend(plan.obstacle(folder, path, &step.found, meter)?);
        }
        if conflicts.is_empty() {
            Ok(plan)
        } else {
            Err(refusal(folder, &conflicts))
        }
    }

    /// Plans for one path, or says why it is in conflict.
    fn add(
        &mut self,
        folder: &Folder,
        path: Text,
        basis: Option<Text>,
        found: Found,
    ) -> Option<String> {
        let contents = self.fs.get(&path).cloned();
        let ours = contents
            .as_ref()
            .map(|contents| notes::digest(notes::bytes(contents)));
        let file = if let Found::File(note) = &found {
            Some(note)
        } else {
            None
        };
        let theirs = file.map(|note| note.digest.clone());
        if notes::other_owner(&self.fs, &path, &folder.id).is_some() {
            self.changes
                .extend((ours != theirs).then(|| FileChange::new(&path, FileAction::Skip)));
        } else if ours == theirs {
            notes::set(&mut self.fs, &path, &folder.id, file);
        } else if ours == basis {
            self.changes.push(FileChange::new(&path, FileAction::Keep));
        } else if theirs == basis || matches!(found, Found::Link(_)) {
            // A new file is as private, and as executable, as the one that it was read from.
            let known = || {
                notes::of_path(&self.fs, &path)
                    .into_iter()
                    .filter_map(|note| note.mode)
                    .reduce(|a, b| a & b)
            };
            let mode = file.map_or_else(known, |note| note.mode);
            self.changes.push(FileChange::new(
                &path,
                FileAction::between(file.is_some(), ours.is_some()),
            ));
            notes::set(
                &mut self.fs,
                &path,
                &folder.id,
                ours.map(|digest| Note { digest, mode }).as_ref(),
            );
            self.steps.insert(
                path,
                Step {
                    found,
                    contents,
                    mode,
                },
            );
        } else {
            return Some(match (basis, theirs) {
                (None, _) => format!("{path:?} is there already, and was never read"),
                (_, None) => format!("{path:?} was deleted since it was read"),
                _ => format!("{path:?} was changed since it was read"),
            });
        }
        None
    }

    /// What is in the way of a new file, and is not deleted by this plan.
    fn obstacle(
        &self,
        folder: &Folder,
        path: &Text,
        found: &Found,
        meter: &Meter,
    ) -> Result<Option<String>> {
        let is_deleted = |path: &Text| {
            self.steps
                .get(path)
                .is_some_and(|step| step.contents.is_none())
        };
        Ok(match found {
            Found::Link(link) => Some(format!("{link:?} is a link or a special file")),
            Found::Beneath(file) if !is_deleted(file) => {
                Some(format!("{file:?} is a file, and {path:?} needs a folder"))
            }
            Found::Directory if !self.empties(folder, path, meter)? => {
                Some(format!("{path:?} is a folder"))
            }
            _ => None,
        })
    }

    /// Whether the plan's deletions take all that a folder holds.
    fn empties(&self, folder: &Folder, path: &str, meter: &Meter) -> Result<bool> {
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            meter.check_clock()?;
            let Ok(entries) = folder.root.join(&path).read_dir() else {
                return Ok(false);
            };
            let mut is_empty = true;
            for entry in entries {
                let entry = entry.map_err(folder.failure(&path))?;
                let inner = format!("{path}/{}", entry.file_name().display());
                is_empty = false;
                match self.steps.get(&inner.as_str().into()) {
                    Some(step) if step.contents.is_none() => {}
                    _ if entry.file_type().is_ok_and(|kind| kind.is_dir()) => pending.push(inner),
                    _ => return Ok(false),
                }
            }
            // No deletion leads to a folder that is empty already.
            if is_empty {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn carry_out(&self, folder: &Folder, meter: &Meter) -> Result<()> {
        std::fs::create_dir_all(&folder.root).map_err(folder.failure(""))?;
        let mut writes = Vec::new();
        for (path, step) in &self.steps {
            meter.check_clock()?;
            let file =
                stage(&folder.root.join(path.as_str()), step).map_err(folder.failure(path))?;
            writes.extend(step.contents.is_some().then_some((path, step, file)));
        }
        // Staging takes time, in which someone may have saved a file.
        for (path, step) in &self.steps {
            if folder.look(path, meter)? != step.found {
                return Err(refusal(folder, &[format!("{path:?} was changed just now")]));
            }
        }
        let partial = |error: Error| {
            error.with_hint("some files may have been written; export again to finish")
        };
        for (path, _) in self
            .steps
            .iter()
            .filter(|(_, step)| step.contents.is_none())
        {
            delete(&folder.root, path)
                .map_err(folder.failure(path))
                .map_err(partial)?;
        }
        for (path, step, file) in writes {
            put(file, &folder.root.join(path.as_str()), step)
                .map_err(folder.failure(path))
                .map_err(partial)?;
        }
        Ok(())
    }
}

fn refusal(folder: &Folder, conflicts: &[String]) -> Error {
    let name = folder.name.display();
    conflict(&format!("nothing was written to {name}"), conflicts).with_hint(format!(
        "write to another folder, or first settle each file with `import {name} --on-conflict folder` or `world`"
    ))
}

fn require_short(folder: &Folder, path: &str) -> Result<()> {
    if path.split('/').all(|name| name.len() <= MAX_NAME)
        && folder.root.as_os_str().len() + path.len() <= MAX_PATH
    {
        return Ok(());
    }
    Err(Error::new(
        Code::Io,
        format!(
            "the path {} is too long for a real folder",
            Value::from(path).preview(300)
        ),
    )
    .with_hint(format!("keep each name within {MAX_NAME} bytes")))
}

/// Writes a step's contents to a temporary file near `place`, so that a full disk or a folder that
/// cannot be written fails before anything has changed. For a deletion the file is only that test.
fn stage(place: &Path, step: &Step) -> io::Result<TempPath> {
    let near = place
        .ancestors()
        .skip(1)
        .find(|folder| folder.is_dir())
        .ok_or(ErrorKind::NotFound)?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    let permissions = <std::fs::Permissions as std::os::unix::fs::PermissionsExt>::from_mode;
    #[cfg(unix)]
    builder.permissions(permissions(step.mode.unwrap_or(0o666)));
    let mut file = builder.prefix(".manyworlds-").tempfile_in(near)?;
    file.write_all(step.contents.as_ref().map_or(&[], notes::bytes))?;
    if matches!(step.found, Found::File(_)) && step.contents.is_some() {
        // The umask has narrowed the mode, and a crash must not leave an empty file for the old one.
        #[cfg(unix)]
        file.as_file()
            .set_permissions(permissions(step.mode.unwrap_or(0o600)))?;
        file.as_file().sync_all()?;
    }
    Ok(file.into_temp_path())
}

/// Deletes a file, and the folders that this leaves empty.
fn delete(root: &Path, path: &str) -> io::Result<()> {
    std::fs::remove_file(root.join(path))?;
    let _ = path
        .rmatch_indices('/')
        .try_for_each(|(end, _)| std::fs::remove_dir(root.join(&path[..end])));
    Ok(())
}

fn put(file: TempPath, place: &Path, step: &Step) -> io::Result<()> {
    place.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    match step.found {
        Found::File(_) => file.persist(place),
        _ => file.persist_noclobber(place),
    }
    .map_err(|failure| failure.error)
}
