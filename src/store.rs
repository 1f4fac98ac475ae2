//! A home: the journal of durable worlds, on fjall. `docs/format.md` states the format.
//!
//! This layer never knows how scripts run. All of a root's worlds live in memory, so a home is read
//! once, when it is opened, and after that only written.

mod commit;
mod database;
mod disk;
mod folder;
mod layers;
mod load;
mod records;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

pub use load::Setting;
pub use values::Codec;

use crate::error::{Code, Error, Result};
use crate::limits::Watchdog;
use crate::worlds::{Entry, Journal, Receipts, Tree};
use commit::Mirror;
use database::Records;
use disk::{Batch, Disk};
use records::Key;

pub struct Home {
    pub path: PathBuf,
    codecs: Vec<Codec>,
    state: Mutex<State>,
}

struct State {
    disk: Disk,
    /// The records of the roots that are not open yet.
    unread: BTreeMap<String, Records>,
    mirrors: BTreeMap<String, Mirror>,
}

impl Home {
    /// Opens the home in a folder, or makes one there if the folder is empty or absent.
    pub fn open(path: &Path, codecs: Vec<Codec>) -> Result<Self> {
        let (disk, records) = Disk::open(path)
            .map_err(|error| error.about(format!("the home {}", path.display())))?;
        let mut unread = BTreeMap::<_, Records>::new();
        for (key, record) in records {
            unread
                .entry(Key::root_of(&key).into())
                .or_default()
                .insert(key, record);
        }
        let state = Mutex::new(State {
            disk,
            unread,
            mirrors: BTreeMap::new(),
        });
        Ok(Self {
            path: path.canonicalize()?,
            codecs,
            state,
        })
    }

    /// The roots that are stored and not yet open.
    pub fn unopened_roots(&self) -> Vec<String> {
        self.state.lock().unread.keys().cloned().collect()
    }
}

impl Journal for Home {
    fn commit(
        &self,
        root: &Tree,
        entries: &[Entry],
        receipts: &Receipts,
        watchdog: Option<&Watchdog>,
    ) -> Result<()> {
        let State { disk, mirrors, .. } = &mut *self.state.lock();
        // A root that was removed has nothing more to store.
        let Some(mirror) = mirrors.get_mut(root.name.as_str()) else {
            return Ok(());
        };
        mirror.commit(disk, root, &self.codecs, entries, receipts, watchdog)
    }

    fn receipts(&self, root: &Tree) -> Result<Receipts> {
        let stored = self.state.lock().disk.scan(&Key::receipts(&root.name))?;
        stored
            .iter()
            .map(|(key, record)| Ok((Key::receipt_number(key), records::decode(record)?)))
            .collect()
    }

    fn remove(&self, root: &Tree) -> Result<()> {
        let State { disk, mirrors, .. } = &mut *self.state.lock();
        let all = disk.scan(&Key::root(&root.name))?;
        disk.write(
            Batch::from_iter(all.into_keys().map(|key| (key.to_vec(), None))),
            |_| Ok(()),
        )?;
        mirrors.remove(root.name.as_str());
        Ok(())
    }
}

fn corrupt(what: impl std::fmt::Display) -> Error {
    Error::new(Code::HomeCorrupt, format!("it is damaged: {what}")).with_hint(
        "nothing in it was changed; restore it from a backup, or move it away to start a new one",
    )
}
