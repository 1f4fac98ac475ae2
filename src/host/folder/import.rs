//! From a folder into `fs`.

use super::disk::{self, Folder};
use super::notes::{self, Note};
use super::{FileAction, FileChange, Prefer, conflict};
use crate::formats::files;
use crate::value::{Code, Error, Meter, Result, Table, Text, Value};
use crate::worlds::builtin;

/// `fs` as it is once the folder has been read, and what that changes.
pub fn read(
    folder: &Folder,
    before: &Table,
    prefer: Option<Prefer>,
    meter: &Meter,
) -> Result<(Table, Vec<FileChange>)> {
    if !folder.root.exists() {
        return Err(Error::new(
            Code::Io,
            format!("there is no folder {}", folder.name.display()),
        )
        .with_hint("name a folder that exists"));
    }
    let listing = folder.list(meter)?;
    let mut changes = Vec::from_iter(
        listing
            .skipped
            .iter()
            .map(|path| FileChange::new(path, FileAction::Skip)),
    );
    let (mut fs, mut conflicts) = (before.clone(), Vec::new());
    let known = notes::paths(before, &folder.id);
    if known.is_empty() {
        notes::mark_as_source(&mut fs, &folder.id);
    }
    // Deletions come first, since a file may have made way for a folder.
    let gone = known
        .into_iter()
        .filter(|path| !listing.files.contains(path));
    for (path, exists) in gone
        .map(|path| (path, false))
        .chain(listing.files.iter().map(|path| (path.clone(), true)))
    {
        let (contents, found) = exists
            .then(|| read_file(folder, &path, meter))
            .transpose()?
            .unzip();
        let ours = fs
            .get(&path)
            .map(|contents| notes::digest(notes::bytes(contents)));
        let theirs = found.as_ref().map(|found| found.digest.clone());
        let basis = notes::get(before, &path, &folder.id).map(|note| note.digest);
        let other_owner = notes::other_owner(&fs, &path, &folder.id);
        let unedited = other_owner
            .as_ref()
            .map(|(_, note)| &note.digest)
            .or(basis.as_ref());
        let is_saved =
            ours.as_ref() == unedited || notes::is_handed_over(before, &path, ours.as_ref());
        let clash = builtin::clashing_file(&fs, &path).filter(|_| exists);
        match (prefer, clash) {
            _ if ours == theirs => {}
            _ if !is_saved && theirs == basis => {
                changes.push(FileChange::new(&path, FileAction::Keep))
            }
            (_, Some(other)) => conflicts.push(format!(
                "{path:?} cannot be a file beside the world's {other:?}"
            )),
            (None, _) if !is_saved && other_owner.is_some() => conflicts.push(format!(
                "{path:?} has an edit that belongs to another folder"
            )),
            (None, _) if !is_saved => conflicts.push(format!("{path:?} was changed in both")),
            (Some(Prefer::World), _) if !is_saved => {
                changes.push(FileChange::new(&path, FileAction::Keep))
            }
            _ => {
                changes.push(FileChange::new(
                    &path,
                    FileAction::between(ours.is_some(), exists),
                ));
                fs.set(&path, contents);
            }
        }
        if let Some((owner, _)) = other_owner {
            notes::set(&mut fs, &path, &owner, None);
        }
        notes::set(&mut fs, &path, &folder.id, found.as_ref());
        notes::set_handed_over(&mut fs, &path, None);
        meter.require(0)?;
    }
    if !conflicts.is_empty() {
        let name = folder.name.display();
        return Err(conflict(&format!("nothing was read from {name}"), &conflicts).with_hint(format!(
            "`import {name} --on-conflict folder` or `world` picks a side for the files that both have changed"
        )));
    }
    changes.sort();
    Ok((fs, changes))
}

fn read_file(folder: &Folder, path: &Text, meter: &Meter) -> Result<(Value, Note)> {
    let place = folder.root.join(path.as_str());
    let mode = disk::mode(&place.symlink_metadata().map_err(folder.failure(path))?);
    let about = |error: Error| error.about(folder.name.join(path.as_str()).display());
    let (bytes, _) = files::read_bytes(&place, meter).map_err(about)?;
    let note = Note {
        digest: notes::digest(&bytes),
        mode,
    };
    Ok((builtin::file_contents(bytes), note))
}
