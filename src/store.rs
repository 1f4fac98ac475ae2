//! A home: the journal of durable worlds, on fjall. `docs/format.md` states the format.
//!
//! This layer never knows how scripts run. All of a root's worlds live in memory, so they are read
//! once, when the root is opened. Receipts and history are read when they are asked for.

mod commit;
mod database;
mod disk;
mod folder;
mod history;
mod item;
mod keys;
mod layers;
mod load;
mod migrate;
mod objects;
pub mod parcel;
mod reader;
mod records;
#[cfg(test)]
mod tests;
mod tree;
mod types;
mod view;
mod writer;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

pub use folder::{HomeAccess, SOCKET_FOLDER};
pub use load::Setting;
pub use types::{Codec, Types};

use crate::error::{Code, Error, Result};
use crate::limits::Watchdog;
use crate::worlds::{Commit, CommitStep, Entry, Id, Journal, Receipt, Receipts, State, Tree};
use commit::{CommitRequest, RootMirror};
use database::Rows;
use disk::{Batch, Disk};
use history::HistoryReader;

/// How a host uses its home.
#[derive(Clone)]
pub struct HomeOptions {
    pub access: HomeAccess,
    pub codecs: Vec<Codec>,
    /// How many commits of each world's history are kept.
    pub history_len: u64,
}

impl Default for HomeOptions {
    fn default() -> Self {
        Self {
            access: HomeAccess::ReadWrite,
            codecs: Vec::new(),
            history_len: 1000,
        }
    }
}

pub struct Home {
    pub path: PathBuf,
    options: HomeOptions,
    /// It is gone once the home is closed.
    state: Mutex<Option<HomeState>>,
}

struct HomeState {
    disk: Disk,
    /// The rows of the roots that are not open yet.
    unread: BTreeMap<String, Rows>,
    mirrors: BTreeMap<String, RootMirror>,
}

impl Home {
    /// Opens the home in a folder, or makes one there if the folder is empty or absent.
    pub fn open(path: &Path, options: HomeOptions) -> Result<Self> {
        let (disk, rows) = Disk::open(path, options.access)
            .map_err(|error| error.about(format!("the home {}", path.display())))?;
        let mut unread = BTreeMap::<String, Rows>::new();
        for (key, row) in rows {
            let root = keys::root_of(&key).into();
            unread.entry(root).or_default().insert(key, row);
        }
        let state = Mutex::new(Some(HomeState {
            disk,
            unread,
            mirrors: BTreeMap::new(),
        }));
        Ok(Self {
            path: path.canonicalize()?,
            options,
            state,
        })
    }

    /// Unlocks the folder, once any commit that is under way has ended. All later use fails.
    pub fn close(&self) {
        *self.state.lock() = None;
    }

    fn state(&self) -> Result<MappedMutexGuard<'_, HomeState>> {
        MutexGuard::try_map(self.state.lock(), Option::as_mut)
            .map_err(|_| Error::new(Code::AlreadySettled, "the home is closed"))
    }

    /// The roots that are stored and not yet open.
    pub fn unopened_roots(&self) -> Vec<String> {
        let names = self.state().map(|it| it.unread.keys().cloned().collect());
        names.unwrap_or_default()
    }

    /// Starts to keep a root, and tells whether it has been kept before. If so, it has its worlds again.
    pub fn load(&self, setting: &Setting) -> Result<bool> {
        let state = &mut *self.state()?;
        let name = setting.root.name.as_str();
        let Some(rows) = state.unread.get(name) else {
            state.mirrors.insert(name.into(), RootMirror::default());
            return Ok(false);
        };
        let types = self.types(setting.root);
        let mirror = load::load(state.disk.database(), types, rows, setting)
            .map_err(|error| error.about("the home"))?;
        state.unread.remove(name);
        state.mirrors.insert(name.into(), mirror);
        // Only a home that this program could read is migrated. One that cannot be written is still read.
        let _ = state.disk.finish_migration();
        Ok(true)
    }

    fn types<'a>(&'a self, root: &'a Tree) -> Types<'a> {
        Types {
            catalog: &root.catalog,
            codecs: &self.options.codecs,
        }
    }

    /// Reads the history of `world`, or of its parent if it is a Run that has not ended.
    fn read_history<T>(
        &self,
        root: &Tree,
        mut world: Id,
        read: impl FnOnce(HistoryReader) -> Result<T>,
    ) -> Result<T> {
        let state = self.state()?;
        let find = |id| {
            let mirror = state.mirrors.get(root.name.as_str());
            let found = mirror.and_then(|mirror| mirror.worlds.get(&id));
            found.ok_or_else(|| Error::new(Code::AlreadySettled, "a settled world has no history"))
        };
        let own = find(world)?;
        if own.is_running {
            world = own.parent.unwrap_or(world);
        }
        read(HistoryReader {
            database: state.disk.database(),
            types: self.types(root),
            prefix: keys::history(&root.name, world),
            world: find(world)?,
        })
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
        let state = &mut *self.state()?;
        // A root that was removed has nothing more to store.
        let Some(mirror) = state.mirrors.get_mut(root.name.as_str()) else {
            return Ok(());
        };
        let request = CommitRequest {
            root,
            types: self.types(root),
            entries,
            receipts,
            history_len: self.options.history_len,
            watchdog,
        };
        mirror.commit(&mut state.disk, &request)
    }

    fn receipts(&self, root: &Tree, numbers: Range<u64>, limit: usize) -> Result<Receipts> {
        let state = self.state()?;
        let range = keys::numbered_range(&keys::receipts(&root.name), numbers);
        let mut receipts = Receipts::new();
        for row in state.disk.database().range(range).take(limit) {
            let (key, row) = row?;
            receipts.insert(keys::number_of(&key), records::decode(&row)?);
        }
        Ok(receipts)
    }

    fn drop_receipts(&self, root: &Tree, numbers: &[u64]) -> Result<()> {
        let state = &mut *self.state()?;
        let prefix = keys::receipts(&root.name);
        let mut batch = Batch::default();
        for &number in numbers {
            batch.rows.insert(keys::numbered(&prefix, number), None);
        }
        state.disk.write(batch)?;
        // They hold users' data, which would otherwise lie on the disk until enough else is written.
        state.disk.collect_garbage();
        Ok(())
    }

    fn delivery(&self, root: &Tree, id: &str) -> Result<Option<(u64, Receipt)>> {
        let key = keys::delivery(&root.name, id);
        let row = self.state()?.disk.database().get(&key)?;
        row.map(|row| records::decode(&row)).transpose()
    }

    fn history(
        &self,
        root: &Tree,
        world: Id,
        is_visible: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Commit>> {
        self.read_history(root, world, |history| history.list(is_visible))
    }

    fn commit_steps(
        &self,
        root: &Tree,
        world: Id,
        commit: u64,
        watchdog: &Watchdog,
    ) -> Result<(Commit, Vec<CommitStep>)> {
        self.read_history(root, world, |history| history.steps(commit, watchdog))
    }

    fn states_at(
        &self,
        root: &Tree,
        world: Id,
        commit: u64,
        watchdog: &Watchdog,
    ) -> Result<Vec<(usize, State)>> {
        self.read_history(root, world, |history| history.states(commit, watchdog))
    }

    fn remove(&self, root: &Tree) -> Result<()> {
        let state = &mut *self.state()?;
        let mut batch = Batch::default();
        for prefix in keys::all_of(&root.name) {
            for row in state.disk.database().scan(&prefix) {
                batch.rows.insert(row?.0.to_vec(), None);
            }
        }
        state.disk.write(batch)?;
        state.mirrors.remove(root.name.as_str());
        // Its values would otherwise lie on the disk until enough else has been written.
        state.disk.collect_garbage();
        Ok(())
    }
}

fn corrupt(what: impl std::fmt::Display) -> Error {
    Error::new(Code::HomeCorrupt, format!("it is damaged: {what}")).with_hint(
        "nothing in it was changed; restore it from a backup, or move it away to start a new one",
    )
}
