//! From a folder into `fs`.

use super::disk::{self, Folder, Listing};
use super::memory::{FolderLink, FolderRole, Memory, Mirror};
use super::{FileAction, FileChange, FolderOptions, Prefer, SkipCause, conflict};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Quoted, Text, Value};
use crate::worlds::Side;
use crate::worlds::systems::{self, input, notes};

/// Brings a folder's edits into the world that mirrors it, and lists what that changes.
pub fn read(
    folder: &Folder,
    memory: &mut Memory,
    options: &FolderOptions,
    meter: &Meter,
) -> Result<Vec<FileChange>> {
    let mut ignored = options.ignored(folder);
    let listing = folder.list(ignored.as_mut(), meter)?;
    let link = link(folder, &listing, memory, options)?;
    let mut import = Import {
        link,
        memory,
        prefer: options.prefer,
        changes: listing.skipped,
        conflicts: Vec::new(),
        meter,
    };
    // Deletions come first, since a file may have made way for a directory.
    for known in import.memory.known_paths(&import.link) {
        let Some(path) = import.link.folder_path(&known) else {
            continue;
        };
        if listing.files.contains(&path.into()) || disk::is_temporary(path) {
            continue;
        }
        if let Some(ignored) = &mut ignored
            && ignored.has_file(path, meter)?
        {
            continue;
        }
        import.take(path, None)?;
    }
    for path in &listing.files {
        import.take(path, Some(folder.read(path, meter)?))?;
        meter.require(0)?;
    }
    if !import.conflicts.is_empty() {
        let outcome = format!("nothing was read from {}", folder.name.display());
        return Err(conflict(&outcome, &import.conflicts)
            .with_hint("import it again, and pick a side for what both have changed"));
    }
    import.changes.sort();
    Ok(import.changes)
}

/// Lays a folder over the files of the Run whose world has the id `run`, as its input.
pub fn read_as_input(
    folder: &Folder,
    memory: &mut Memory,
    run: &Text,
    options: &FolderOptions,
    meter: &Meter,
) -> Result<Vec<FileChange>> {
    let listing = folder.list(options.ignored(folder).as_mut(), meter)?;
    let mut changes = listing.skipped;
    input::begin(&mut memory.fs, &folder.id, run);
    let link = memory.link_for_export(&folder.id);
    for path in &listing.files {
        let (contents, version) = folder.read(path, meter)?;
        for hidden in input::lay(&mut memory.fs, path, contents.clone()) {
            memory.base.remove(&hidden);
        }
        memory.base.insert(path.clone(), contents.clone());
        memory.set_basis(&link, path, Some((&contents, &version)));
        notes::set_renamed_mode(&mut memory.fs, path, None);
        changes.push(FileChange::new(path, FileAction::Add));
        meter.require(0)?;
    }
    changes.sort();
    Ok(changes)
}

/// The link to the folder, which becomes a mirror if it is none yet.
fn link(
    folder: &Folder,
    listing: &Listing,
    memory: &mut Memory,
    options: &FolderOptions,
) -> Result<FolderLink> {
    let name = folder.name.display().to_string();
    let known = memory.link_for_import(&folder.id);
    let known_prefix = known.as_ref().map(|link| link.world_path(""));
    let mirror = Mirror {
        id: folder.id.clone(),
        prefix: match &options.prefix {
            Some(prefix) => plain_prefix(prefix)?,
            None => known_prefix.clone().unwrap_or_default(),
        },
        place: Some(folder.root.display().to_string().into()),
    };
    if let Some(prefix) = known_prefix.filter(|prefix| *prefix != mirror.prefix) {
        let message = format!("the world already mirrors {name}, at the prefix {prefix:?}");
        return Err(Error::bad_argument(message).with_hint("import it without another prefix"));
    }
    if known.is_none() {
        forget_copy(&mirror, listing, memory);
    }
    if options.replaces {
        memory.replace_mirrors(&mirror);
    }
    match memory.link_for_import(&folder.id) {
        Some(link) => Ok(link),
        None => memory.add_mirror(&mirror, &name),
    }
}

/// When a copy becomes a mirror, what was written to it tells whose edit a difference is. But
/// nothing was promised about a file that one side lacks, so that is no deletion.
fn forget_copy(mirror: &Mirror, listing: &Listing, memory: &mut Memory) {
    for path in notes::paths(&memory.fs, &mirror.id) {
        let is_in_both = listing.files.contains(&path) && memory.fs.get(&path).is_some();
        if !(is_in_both && mirror.prefix.is_empty()) {
            notes::set(&mut memory.fs, &path, &mirror.id, None);
        }
    }
}

fn plain_prefix(prefix: &str) -> Result<Text> {
    let mut plain = systems::plain_path(prefix)?;
    if !plain.is_empty() {
        plain.push_str("/");
    }
    Ok(plain)
}

struct Import<'a> {
    link: FolderLink,
    memory: &'a mut Memory,
    prefer: Option<Prefer>,
    changes: Vec<FileChange>,
    conflicts: Vec<String>,
    meter: &'a Meter,
}

/// What becomes of one of the world's files.
enum FileOutcome {
    Keep,
    Replace,
    Merge(Value),
    Conflict,
}

impl Import<'_> {
    /// Takes in the folder's file at `name`, or its absence.
    fn take(&mut self, name: &str, file: Option<(Value, notes::Version)>) -> Result<()> {
        let path = systems::file_path(&self.link.world_path(name))?;
        if self.memory.is_elsewhere(&self.link, &path) {
            let skip = FileChange::skip(name, SkipCause::OtherFolder);
            self.changes.push(skip);
            return Ok(());
        }
        let (mut contents, version) = file.unzip();
        let ours = self.memory.digest(&path);
        let theirs = version.as_ref().map(|version| version.digest.clone());
        let basis = self.memory.basis(&self.link, &path);
        if ours == theirs {
            // The basis shares the memory of the file that the world has.
            contents = self.memory.fs.get(&path).cloned();
        } else {
            let outcome = if theirs == basis {
                FileOutcome::Keep
            } else if ours == basis {
                FileOutcome::Replace
            } else {
                self.settle(&path, contents.as_ref())?
            };
            self.apply(name, &path, outcome, contents.as_ref());
        }
        let file = contents.as_ref().zip(version.as_ref());
        self.memory.set_basis(&self.link, &path, file);
        Ok(())
    }

    /// Decides on a file that both sides have changed.
    fn settle(&self, path: &Text, theirs: Option<&Value>) -> Result<FileOutcome> {
        let winner = match self.prefer {
            Some(Prefer::Folder) => Side::Child,
            Some(Prefer::World) | None => Side::Parent,
        };
        if let Some(basis) = self.memory.basis_text(&self.link, path)
            && let Some(Value::Text(ours)) = self.memory.fs.get(path)
            && let Some(Value::Text(theirs)) = theirs
            && let Some((merged, has_conflict)) =
                systems::merge_lines([basis, ours, theirs], winner, &self.meter.watchdog())?
        {
            return Ok(if has_conflict && self.prefer.is_none() {
                FileOutcome::Conflict
            } else if merged == ours.as_str() {
                FileOutcome::Keep
            } else if merged == theirs.as_str() {
                FileOutcome::Replace
            } else {
                FileOutcome::Merge(merged.into())
            });
        }
        Ok(match self.prefer {
            Some(Prefer::Folder) => FileOutcome::Replace,
            Some(Prefer::World) => FileOutcome::Keep,
            None => FileOutcome::Conflict,
        })
    }

    fn apply(&mut self, name: &str, path: &Text, outcome: FileOutcome, theirs: Option<&Value>) {
        let fs = &mut self.memory.fs;
        let action = match outcome {
            FileOutcome::Conflict => {
                self.conflicts
                    .push(format!("{} was changed in both", Quoted(name)));
                return;
            }
            FileOutcome::Keep => FileAction::Keep,
            FileOutcome::Merge(merged) => {
                fs.insert(path.clone(), merged);
                FileAction::Merge
            }
            FileOutcome::Replace => {
                if let Some(other) = theirs.and(systems::clashing_file(fs, path)) {
                    let name = Quoted(name);
                    let cause = format!("{name} cannot be a file beside the world's {other:?}");
                    self.conflicts.push(cause);
                    return;
                }
                if self.link.role == FolderRole::Input {
                    input::add(fs, path);
                }
                let old = systems::remove_file(fs, path);
                fs.set(path, theirs.cloned());
                match (old, theirs) {
                    (None, _) => FileAction::Add,
                    (Some(_), Some(_)) => FileAction::Change,
                    (Some(_), None) => FileAction::Remove,
                }
            }
        };
        self.changes.push(FileChange::new(name, action));
    }
}
