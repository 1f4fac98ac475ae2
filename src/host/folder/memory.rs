//! What a world remembers of real folders: which it mirrors, and each file as last read or written.
//!
//! That version is the basis of a three-way comparison, which tells whose edit a difference is.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::value::{Table, Text, Value};
use crate::worlds::systems::notes::{self, Version, digest};
use crate::worlds::systems::{self, FS, input};
use crate::worlds::{self, State};

/// The end of the label under which a Run with an input notes a copy. These notes reach the parent,
/// which must not take them for versions of its own files.
const RESULTS: &str = "/results";
/// The end of the label of a basis's text. It is a value of its own, so that it shares the file's memory.
const TEXT: &str = "/text";
/// The label of the digest with which a changed file of the input was last exported, or `()` if it was absent.
const SAVED: &str = "in/saved";

/// A folder that a world mirrors.
#[derive(Clone)]
pub struct Mirror {
    pub id: Text,
    /// Where its files lie in the world: empty, or with a slash at the end.
    pub prefix: Text,
    /// Where it lies on the disk, for messages.
    pub place: Option<Text>,
}

impl Mirror {
    /// A stored mirror may be a bare `true`, which stands for one at the root.
    fn from_note(id: Text, note: &Value) -> Self {
        let field = |index| note.as_array()?.get(index)?.as_text().cloned();
        Self {
            id,
            prefix: field(0).unwrap_or_default(),
            place: field(1),
        }
    }

    fn to_note(&self) -> Value {
        Value::from_iter([Value::from(self.prefix.clone()), self.place.clone().into()])
    }
}

/// What a real folder is to a world.
#[derive(Clone, Copy, PartialEq)]
pub enum FolderRole {
    Mirror,
    /// A Run has read it as its input.
    Input,
    Copy,
}

/// How a world's paths and notes relate to one folder.
pub struct FolderLink {
    pub role: FolderRole,
    /// Of the notes on its files.
    label: Text,
    prefix: Text,
    /// The world's other mirrors.
    others: Vec<Mirror>,
}

impl FolderLink {
    pub fn world_path(&self, in_folder: &str) -> Text {
        format!("{}{in_folder}", self.prefix).into()
    }

    pub fn folder_path<'a>(&self, in_world: &'a str) -> Option<&'a str> {
        in_world.strip_prefix(self.prefix.as_str())
    }
}

/// A world's files, with all that it remembers of folders.
#[derive(Clone)]
pub struct Memory {
    pub fs: Table,
    /// The files at the fork's basis.
    pub base: Table,
}

impl Memory {
    pub fn of(world: &worlds::WorldState) -> Result<Self> {
        Ok(Self {
            fs: world.table(FS)?.clone(),
            base: world.slot(FS)?.base.get::<Table>()?.clone(),
        })
    }

    pub fn store(self, world: &mut worlds::WorldState) -> Result<()> {
        if self.fs.is(world.table(FS)?) {
            return Ok(());
        }
        *world.table_mut(FS)? = self.fs;
        let mut slot = world.slot(FS)?.clone();
        slot.base = State::Table(self.base);
        world.restore_slot(FS, slot);
        Ok(())
    }

    /// Like [`Self::store`] if no file has changed, so that `fs` does not count as written.
    pub fn store_notes(self, world: &mut worlds::WorldState) -> Result<()> {
        let mut slot = world.slot(FS)?.clone();
        slot.head = State::Table(self.fs);
        world.restore_slot(FS, slot);
        Ok(())
    }

    pub fn mirrors(&self) -> Vec<Mirror> {
        notes::on_path(&self.fs, "")
            .into_iter()
            .filter(|(label, _)| label.as_str() != input::LABEL)
            .map(|(id, note)| Mirror::from_note(id, &note))
            .collect()
    }

    /// The id of the folder that the world has as its input.
    pub fn input(&self) -> Option<&Text> {
        input::folder(&self.fs)
    }

    /// The link for an export. To a Run with an input, its parent's mirror is a copy like any other.
    pub fn link_for_export(&self, id: &Text) -> FolderLink {
        let whole = |role, label: &str| FolderLink {
            role,
            label: label.into(),
            prefix: Text::default(),
            others: Vec::new(),
        };
        match self.input() {
            Some(folder) if folder == id => whole(FolderRole::Input, input::LABEL),
            Some(_) => whole(FolderRole::Copy, &format!("{id}{RESULTS}")),
            None => self
                .link_to_mirror(id)
                .unwrap_or_else(|| whole(FolderRole::Copy, id)),
        }
    }

    /// The link for an import, if the world has read this folder before.
    pub fn link_for_import(&self, id: &Text) -> Option<FolderLink> {
        if self.input() == Some(id) {
            return Some(self.link_for_export(id));
        }
        self.link_to_mirror(id)
    }

    fn link_to_mirror(&self, id: &Text) -> Option<FolderLink> {
        let mirror = self.mirrors().into_iter().find(|mirror| mirror.id == *id)?;
        Some(self.link(&mirror))
    }

    fn link(&self, mirror: &Mirror) -> FolderLink {
        let mut others = self.mirrors();
        others.retain(|other| other.id != mirror.id);
        FolderLink {
            role: FolderRole::Mirror,
            label: mirror.id.clone(),
            prefix: mirror.prefix.clone(),
            others,
        }
    }

    /// Starts to mirror a folder, unless that would cover paths of another.
    pub fn add_mirror(&mut self, mirror: &Mirror, name: &str) -> Result<FolderLink> {
        let link = self.link(mirror);
        let covers = |path: &Text| link.folder_path(path).is_some();
        let is_in_the_way = |other: &&Mirror| {
            covers(&other.prefix) || notes::paths(&self.fs, &other.id).iter().any(covers)
        };
        if let Some(other) = link.others.iter().find(is_in_the_way) {
            let other = other.place.as_deref().unwrap_or("another folder");
            let message =
                format!("{name} was not read: the world mirrors {other} over the same paths");
            return Err(Error::bad_argument(message)
                .with_hint("give each folder a prefix of its own, or a world of its own"));
        }
        notes::set(&mut self.fs, "", &mirror.id, Some(mirror.to_note()));
        Ok(link)
    }

    /// Forgets the mirrors at `heir`'s prefix, and gives it what was known of their files.
    pub fn replace_mirrors(&mut self, heir: &Mirror) {
        let mut replaced = self.mirrors();
        replaced.retain(|old| old.prefix == heir.prefix && old.id != heir.id);
        for old in replaced {
            notes::set(&mut self.fs, "", &old.id, None);
            for path in notes::paths(&self.fs, &old.id) {
                for end in ["", TEXT] {
                    let label = format!("{}{end}", old.id);
                    let note = notes::get(&self.fs, &path, &label).cloned();
                    notes::set(&mut self.fs, &path, &label, None);
                    notes::set(&mut self.fs, &path, &format!("{}{end}", heir.id), note);
                }
            }
        }
    }

    /// Whether a path of the world is mirrored by some folder other than this one.
    ///
    /// The longest prefix decides. A merge of two forks can leave two mirrors at one prefix, and then
    /// a file belongs to the one that has read or written it.
    pub fn is_elsewhere(&self, link: &FolderLink, path: &str) -> bool {
        let knows = |label: &str| notes::get(&self.fs, path, label).is_some();
        let holds = |other: &Mirror| {
            if other.prefix == link.prefix {
                knows(&other.id) && !knows(&link.label)
            } else {
                other.prefix.len() > link.prefix.len() && path.starts_with(other.prefix.as_str())
            }
        };
        link.role == FolderRole::Mirror
            && (link.others.iter().any(holds) || input::has(&self.fs, path))
    }

    /// The paths that were read from the folder or written to it.
    pub fn known_paths(&self, link: &FolderLink) -> Vec<Text> {
        notes::paths(&self.fs, &link.label)
    }

    /// The paths of the files that an export is about.
    pub fn outgoing_paths(&self, link: &FolderLink) -> Vec<Text> {
        let has_input = self.input().is_some();
        systems::files(&self.fs)
            .map(|(path, _)| path)
            .filter(|path| link.folder_path(path).is_some())
            .filter(|path| !has_input || input::is_result(&self.fs, &self.base, path))
            .cloned()
            .collect()
    }

    /// The digest of a file as it was last read from the folder or written to it.
    pub fn basis(&self, link: &FolderLink, path: &str) -> Option<Text> {
        self.digest_under(&link.label, path)
    }

    fn digest_under(&self, label: &str, path: &str) -> Option<Text> {
        Some(Version::from_value(notes::get(&self.fs, path, label)?)?.digest)
    }

    /// Whether this world, or one of its Runs, wrote that version of a file to the copy `id`.
    pub fn has_copied(&self, id: &Text, path: &str, digest: &Text) -> bool {
        [id.as_str(), &format!("{id}{RESULTS}")]
            .iter()
            .any(|label| self.digest_under(label, path).as_ref() == Some(digest))
    }

    /// The text that [`Self::basis`] stands for, if it is known.
    pub fn basis_text(&self, link: &FolderLink, path: &Text) -> Option<&Text> {
        let basis = self.basis(link, path)?;
        let noted = notes::get(&self.fs, path, &format!("{}{TEXT}", link.label));
        [noted, self.base.get(path)]
            .into_iter()
            .filter_map(|contents| contents?.as_text())
            .find(|text| digest(text.as_bytes()) == basis)
    }

    /// Makes a file, or its absence, the basis of the next comparison with the folder.
    pub fn set_basis(&mut self, link: &FolderLink, path: &Text, file: Option<(&Value, &Version)>) {
        let (mut contents, version) = file.unzip();
        let mut version = version.cloned();
        match (link.role, &mut version) {
            // A copy is never merged, and is the origin of no permission bits.
            (FolderRole::Copy, Some(version)) => {
                version.mode = None;
                contents = None;
            }
            // The fork's basis has the input as it was first read.
            (FolderRole::Input, _) if contents == self.base.get(path) => contents = None,
            _ => {}
        }
        let note = version.as_ref().map(Version::to_value);
        notes::set(&mut self.fs, path, &link.label, note);
        let text = contents.filter(|contents| contents.as_text().is_some());
        let label = format!("{}{TEXT}", link.label);
        notes::set(&mut self.fs, path, &label, text.cloned());
        if link.role == FolderRole::Input && file.is_some() && self.base.get(path).is_none() {
            input::add(&mut self.fs, path);
        }
    }

    /// The paths of the input whose files were changed, renamed or removed, and not exported since.
    pub fn unsaved_input(&self) -> Vec<Text> {
        let mut paths = input::paths(&self.fs);
        paths.retain(|path| match notes::get(&self.fs, path, SAVED) {
            Some(saved) => saved.as_text() != self.digest(path).as_ref(),
            None => self.fs.get(path) != self.base.get(path),
        });
        // A refresh takes the input out of the fork's basis.
        paths.retain(|path| self.digest(path) != self.digest_under(input::LABEL, path));
        paths
    }

    /// Notes that an export has saved the input's changes, apart from those that it `skipped`.
    pub fn mark_input_saved(&mut self, skipped: &BTreeSet<&str>) {
        for path in self.unsaved_input() {
            if !skipped.contains(path.as_str()) {
                let digest = self.digest(&path).into();
                notes::set(&mut self.fs, &path, SAVED, Some(digest));
            }
        }
    }

    /// The digest of one of the world's files.
    pub fn digest(&self, path: &Text) -> Option<Text> {
        Some(digest(systems::file_bytes(self.fs.get(path)?)))
    }
}
