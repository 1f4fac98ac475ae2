//! From `fs` to a folder: what is to be written and deleted there, and what stands in the way.

use std::collections::BTreeSet;

use super::disk::{self, Folder};
use super::ignored::Ignored;
use super::memory::{FolderLink, FolderRole, Memory};
use super::survey::{FolderScan, Found, Sighting};
use super::write::{Deletion, FileMode, Steps, Write};
use super::{FileAction, FileChange, FolderOptions, SkipCause, conflict};
use crate::error::{Code, Error, Result};
use crate::limits::Meter;
use crate::value::{Text, Value};
use crate::worlds::Side;
use crate::worlds::systems::{self, notes, notes::Version};

/// The longest name and path that common file systems take.
const MAX_NAME: usize = 255;
const MAX_PATH: usize = 4000;

/// An export that nothing stands in the way of.
pub struct Plan {
    /// As it is once the steps have been carried out.
    pub memory: Memory,
    pub changes: Vec<FileChange>,
    pub steps: Steps,
}

/// Plans an export that writes nothing into the folder with the id `spared`.
pub fn plan(
    folder: &Folder,
    memory: Memory,
    spared: Option<&Text>,
    options: &FolderOptions,
    meter: &Meter,
) -> Result<Plan> {
    let link = memory.link_for_export(&folder.id);
    let mut removed = Vec::new();
    if link.role != FolderRole::Copy {
        removed = memory.known_paths(&link);
        removed.retain(|path| memory.fs.get(path).is_none());
    }
    let outgoing = memory.outgoing_paths(&link);
    let mut planner = Planner {
        folder,
        link,
        spared,
        overwrites: options.overwrites,
        is_new: !folder.root.exists(),
        outgoing: BTreeSet::from_iter(outgoing.iter().cloned()),
        survey: FolderScan::new(folder),
        ignored: options.ignored(folder),
        conflicts: Vec::new(),
        meter,
        plan: Plan {
            memory,
            changes: Vec::new(),
            steps: Steps::default(),
        },
    };
    // Deletions are planned first, since they may make way for a file.
    for path in removed.iter().chain(&outgoing) {
        planner.consider(path)?;
    }
    if !planner.conflicts.is_empty() {
        return Err(refusal(folder, &planner.conflicts));
    }
    let mut plan = planner.plan;
    plan.steps.leftovers = planner.survey.leftovers();
    plan.steps.umask = options.umask;
    plan.changes.sort();
    if plan.memory.input().is_some() {
        let skips = plan.changes.iter().filter(|change| change.cause.is_some());
        let skipped = skips.map(|change| change.path.as_str()).collect();
        plan.memory.mark_input_saved(&skipped);
    }
    Ok(plan)
}

pub fn refusal(folder: &Folder, conflicts: &[String]) -> Error {
    let outcome = format!("nothing was written to {}", folder.name.display());
    conflict(&outcome, conflicts).with_hint(
        "write to a new folder; or import a mirror again and pick a side, or let a copy overwrite",
    )
}

struct Planner<'a> {
    folder: &'a Folder,
    link: FolderLink,
    spared: Option<&'a Text>,
    overwrites: bool,
    /// A folder that was removed has no deletions to keep, and gets all its files again.
    is_new: bool,
    outgoing: BTreeSet<Text>,
    survey: FolderScan<'a>,
    ignored: Option<Ignored<'a>>,
    conflicts: Vec<String>,
    meter: &'a Meter,
    plan: Plan,
}

/// One path, in the world and in the folder.
struct Pair<'a> {
    path: &'a Text,
    /// From the folder's root.
    name: Text,
    sighting: Sighting,
    ours: Option<Text>,
    theirs: Option<Text>,
}

enum ExportVerdict {
    /// The folder has the world's version.
    Same,
    /// Only the folder's has changed.
    Keep,
    /// The folder gets the world's version, or loses the file.
    Follow,
    /// The folder gets both sides' edits, unless it has them.
    Merge(Option<Value>),
    Skip(SkipCause),
    Conflict(String),
}

impl Planner<'_> {
    fn consider(&mut self, path: &Text) -> Result<()> {
        let Some(name) = self.link.folder_path(path).map(Text::from) else {
            return Ok(());
        };
        if self.plan.memory.is_elsewhere(&self.link, path) {
            return Ok(());
        }
        if self.folder.excludes(&name) || disk::is_temporary(&name) {
            let skip = FileChange::skip(&name, SkipCause::Reserved);
            self.plan.changes.push(skip);
            return Ok(());
        }
        require_short(self.folder, &name)?;
        let sighting = self.survey.look(&name, self.meter)?;
        let ours = self.plan.memory.digest(path);
        // A file that is there under another spelling is not the one to delete, nor one that stays.
        let is_absent = sighting.spelling != name
            && (ours.is_none() || self.plan.steps.deletions.contains_key(&sighting.spelling));
        let file = sighting.found.file().filter(|_| !is_absent);
        let pair = Pair {
            path,
            name,
            ours,
            theirs: file.map(|version| version.digest.clone()),
            sighting,
        };
        let verdict = self.judge(&pair)?;
        self.record(pair, verdict)
    }

    fn judge(&mut self, pair: &Pair) -> Result<ExportVerdict> {
        let spelling = &pair.sighting.spelling;
        if self.folder.excludes(spelling) {
            return Ok(ExportVerdict::Skip(SkipCause::Reserved));
        }
        if pair.ours == pair.theirs && !self.needs_new_mode(pair) {
            return Ok(ExportVerdict::Same);
        }
        let verdict = match self.link.role {
            FolderRole::Copy => self.judge_copy(pair)?,
            FolderRole::Mirror | FolderRole::Input => self.judge_mirror(pair)?,
        };
        if matches!(verdict, ExportVerdict::Keep | ExportVerdict::Skip(_)) {
            return Ok(verdict);
        }
        if self
            .spared
            .is_some_and(|id| self.folder.leads_into(spelling, id))
        {
            return Ok(ExportVerdict::Skip(SkipCause::Discarded));
        }
        if *spelling != pair.name
            && pair.theirs.is_some()
            && self.outgoing.contains(&self.link.world_path(spelling))
        {
            let name = &pair.name;
            let cause = format!("{name:?} and {spelling:?} are one file on this disk");
            return Ok(ExportVerdict::Conflict(cause));
        }
        Ok(verdict)
    }

    /// Whether a renamed file has taken the place of one with other permission bits.
    fn needs_new_mode(&self, pair: &Pair) -> bool {
        let renamed = notes::renamed_mode(&self.plan.memory.fs, pair.path);
        let found = pair.sighting.found.file().and_then(|file| file.mode);
        self.link.role != FolderRole::Copy
            && renamed.zip(found).is_some_and(|(new, old)| new != old)
    }

    fn judge_copy(&mut self, pair: &Pair) -> Result<ExportVerdict> {
        let Some(theirs) = &pair.theirs else {
            return Ok(ExportVerdict::Follow);
        };
        let memory = &self.plan.memory;
        Ok(if memory.has_copied(&self.folder.id, pair.path, theirs) {
            ExportVerdict::Follow
        } else if self.is_ignored(pair)? {
            ExportVerdict::Skip(SkipCause::Ignored)
        } else if self.overwrites {
            ExportVerdict::Follow
        } else {
            let name = &pair.name;
            ExportVerdict::Conflict(format!("{name:?} is there already, with other contents"))
        })
    }

    fn judge_mirror(&mut self, pair: &Pair) -> Result<ExportVerdict> {
        let basis = self.plan.memory.basis(&self.link, pair.path);
        let basis = basis.filter(|_| !self.is_new);
        if pair.ours == basis && pair.theirs != basis {
            return Ok(ExportVerdict::Keep);
        }
        if matches!(pair.sighting.found, Found::Link(_)) {
            // The link is reported as what stands in the way.
            return Ok(ExportVerdict::Follow);
        }
        if self.is_ignored(pair)? {
            return Ok(match pair.theirs {
                Some(_) => ExportVerdict::Skip(SkipCause::Ignored),
                None => ExportVerdict::Follow,
            });
        }
        if pair.theirs == basis || pair.theirs == pair.ours {
            return Ok(ExportVerdict::Follow);
        }
        if let Some(verdict) = self.merge(pair)? {
            return Ok(verdict);
        }
        let name = &pair.name;
        Ok(ExportVerdict::Conflict(match (basis, &pair.theirs) {
            (None, _) => format!("{name:?} is there already, and was never read"),
            (_, None) => format!("{name:?} was deleted since it was read"),
            _ => format!("{name:?} was changed since it was read"),
        }))
    }

    fn is_ignored(&mut self, pair: &Pair) -> Result<bool> {
        match &mut self.ignored {
            Some(ignored) => ignored.has_file(&pair.sighting.spelling, self.meter),
            None => Ok(false),
        }
    }

    /// Merges a file that both sides have changed, if it is text and no lines conflict.
    fn merge(&self, pair: &Pair) -> Result<Option<ExportVerdict>> {
        let memory = &self.plan.memory;
        let Some(basis) = memory.basis_text(&self.link, pair.path) else {
            return Ok(None);
        };
        let (Some(Value::Text(ours)), Some(seen)) = (memory.fs.get(pair.path), &pair.theirs) else {
            return Ok(None);
        };
        let (Value::Text(theirs), version) = self.folder.read(&pair.name, self.meter)? else {
            return Ok(None);
        };
        let watchdog = self.meter.watchdog();
        match systems::merge_lines([basis, ours, &theirs], Side::Parent, &watchdog)? {
            Some((merged, has_conflict)) if !has_conflict && version.digest == *seen => {
                let is_new = merged != theirs.as_str();
                Ok(Some(ExportVerdict::Merge(is_new.then(|| merged.into()))))
            }
            _ => Ok(None),
        }
    }

    fn record(&mut self, pair: Pair, verdict: ExportVerdict) -> Result<()> {
        let contents = self.plan.memory.fs.get(pair.path).cloned();
        let mode = self.mode(&pair);
        let action = match verdict {
            ExportVerdict::Conflict(cause) => {
                self.conflicts.push(cause);
                return Ok(());
            }
            ExportVerdict::Skip(cause) => {
                self.plan.changes.push(FileChange::skip(&pair.name, cause));
                return Ok(());
            }
            ExportVerdict::Keep => {
                let keep = FileChange::new(&pair.name, FileAction::Keep);
                self.plan.changes.push(keep);
                return Ok(());
            }
            ExportVerdict::Same => None,
            ExportVerdict::Merge(None) => Some(FileAction::Keep),
            ExportVerdict::Merge(Some(merged)) => {
                self.write(&pair, merged, mode)?;
                Some(FileAction::Merge)
            }
            ExportVerdict::Follow => Some(match (&contents, &pair.theirs) {
                (Some(contents), Some(_)) => {
                    self.write(&pair, contents.clone(), mode)?;
                    FileAction::Change
                }
                (Some(contents), None) => {
                    self.write(&pair, contents.clone(), mode)?;
                    FileAction::Add
                }
                (None, _) => {
                    let deletion = Deletion {
                        found: pair.sighting.found.clone(),
                        makes_way: false,
                    };
                    let deletions = &mut self.plan.steps.deletions;
                    deletions.insert(pair.name.clone(), deletion);
                    FileAction::Remove
                }
            }),
        };
        let change = action.map(|action| FileChange::new(&pair.name, action));
        self.plan.changes.extend(change);
        self.remember(pair, contents, mode);
        Ok(())
    }

    /// The world's version is the next basis even after a merge, since the folder's then differs from
    /// it by the folder's own edit. So an export never changes a file of the world.
    fn remember(&mut self, pair: Pair, contents: Option<Value>, mode: FileMode) {
        let memory = &mut self.plan.memory;
        if memory.basis(&self.link, pair.path) != pair.ours {
            self.plan.steps.noted.push(pair.name);
        }
        let version = pair.ours.map(|digest| Version {
            digest,
            mode: mode.bits(),
        });
        let file = contents.as_ref().zip(version.as_ref());
        memory.set_basis(&self.link, pair.path, file);
        if self.link.role != FolderRole::Copy {
            notes::set_renamed_mode(&mut memory.fs, pair.path, None);
        }
    }

    /// A file keeps its bits, and a new one is as private, and as executable, as its origin.
    fn mode(&self, pair: &Pair) -> FileMode {
        let fs = &self.plan.memory.fs;
        let replaced = pair.sighting.found.file().filter(|_| pair.theirs.is_some());
        match (notes::renamed_mode(fs, pair.path), replaced) {
            (Some(bits), _) if self.link.role == FolderRole::Copy => FileMode::Masked(bits),
            (Some(bits), _) => FileMode::Exact(bits),
            (None, Some(file)) => file.mode.map_or(FileMode::Default, FileMode::Exact),
            (None, None) => notes::mode(fs, pair.path).map_or(FileMode::Default, FileMode::Masked),
        }
    }

    fn write(&mut self, pair: &Pair, contents: Value, mode: FileMode) -> Result<()> {
        self.meter.require(0)?;
        let obstacle = self.make_way(pair)?;
        self.conflicts.extend(obstacle);
        self.plan.steps.writes.push(Write {
            name: pair.name.clone(),
            spelling: pair.sighting.spelling.clone(),
            found: pair.sighting.found.clone(),
            replaces: pair.theirs.is_some(),
            contents,
            mode,
        });
        Ok(())
    }

    /// Brings forward the deletions that a file waits for, or says what else is in its way.
    fn make_way(&mut self, pair: &Pair) -> Result<Option<String>> {
        let Pair { name, sighting, .. } = pair;
        let deletions = &mut self.plan.steps.deletions;
        match &sighting.found {
            Found::Nothing => {}
            Found::Link(link) => return Ok(Some(format!("{link:?} is a link or a special file"))),
            Found::File(_) => {
                if let Some(deletion) = deletions.get_mut(&sighting.spelling) {
                    deletion.makes_way = true;
                }
            }
            Found::Beneath(file) => match deletions.get_mut(file) {
                Some(deletion) => deletion.makes_way = true,
                None => {
                    let cause = format!("{file:?} is a file, and {name:?} needs a folder");
                    return Ok(Some(cause));
                }
            },
            Found::Directory => {
                if !self.clear_directory(&sighting.spelling)? {
                    return Ok(Some(format!("{name:?} is a folder")));
                }
            }
        }
        Ok(None)
    }

    /// Brings forward the deletions inside a directory, and tells whether they take all that it holds.
    fn clear_directory(&mut self, path: &str) -> Result<bool> {
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            self.meter.check_clock()?;
            let Ok(entries) = self.folder.root.join(&path).read_dir() else {
                return Ok(false);
            };
            let mut is_empty = true;
            for entry in entries {
                let entry = entry.map_err(self.folder.failure(&path))?;
                let inner = format!("{path}/{}", entry.file_name().display());
                if disk::is_leftover(&inner) {
                    continue;
                }
                is_empty = false;
                let deletions = &mut self.plan.steps.deletions;
                if let Some(deletion) = deletions.get_mut(&inner.as_str().into()) {
                    deletion.makes_way = true;
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(inner);
                } else {
                    return Ok(false);
                }
            }
            // No deletion leads to a directory that is empty already.
            if is_empty {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn require_short(folder: &Folder, path: &str) -> Result<()> {
    if path.split('/').all(|name| name.len() <= MAX_NAME)
        && folder.root.as_os_str().len() + path.len() <= MAX_PATH
    {
        return Ok(());
    }
    let path = Value::from(path).preview(300);
    let message = format!("the path {path} is too long for a real folder");
    Err(Error::new(Code::Io, message).with_hint(format!("keep each name within {MAX_NAME} bytes")))
}
