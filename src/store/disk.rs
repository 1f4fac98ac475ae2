//! The commit protocol: batches of rows that are whole or absent, and damage that shows.

use std::collections::BTreeMap;
use std::path::Path;

use fjall::Slice;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::database::{Database, Row, Rows};
use super::folder::{CommitMark, FORMAT, HomeAccess, HomeFolder, remove_entry};
use super::item::Item;
use super::objects::{Digest, NewObjects, Objects};
use super::records::{self, decode, encode};
use super::view::StoreFiles;
use super::{corrupt, keys, migrate};
use crate::error::{Code, Error, Result};

/// A store is rewritten once half as much has been written to it as it began with, and at least
/// this. fjall reads its whole journal on opening, and keeps up to 64 MB of it.
const MIN_REWRITE: u64 = 512 << 10;

/// One commit.
#[derive(Default)]
pub struct Batch {
    /// Each key with its new row, or with none if it is deleted.
    pub rows: BTreeMap<Vec<u8>, Option<Slice>>,
    pub objects: NewObjects,
}

/// What a store says about itself. Every commit replaces it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct StoreTotals {
    home: Uuid,
    commit: u64,
    /// The sum of the checksums of the rows that are read on opening.
    pub digest: u64,
    /// The bytes that the store began with, and those written since.
    at_first: u64,
    churn: u64,
}

impl StoreTotals {
    pub fn new(home: Uuid, commit: u64) -> Self {
        Self {
            home,
            commit,
            ..Self::default()
        }
    }

    fn read(database: &Database) -> Result<Self> {
        let row = database.get(keys::TALLY)?;
        decode(&row.ok_or_else(|| corrupt("its store is empty"))?)
    }

    pub fn add(&mut self, key: &[u8], row: &[u8]) {
        self.digest = self.digest.wrapping_add(checksum(key, row));
    }

    fn subtract(&mut self, key: &[u8], row: &[u8]) {
        self.digest = self.digest.wrapping_sub(checksum(key, row));
    }

    /// Fails unless this is the tally of `rows`, in the home and at the commit that `mark` tells of.
    pub fn verify(
        self,
        home: Uuid,
        mark: CommitMark,
        rows: impl Iterator<Item = Result<Row>>,
    ) -> Result<()> {
        if self.home != home {
            return Err(corrupt("its store belongs to another home"));
        }
        if self.commit < mark.commit {
            return Err(corrupt(format!(
                "it has had {} commits, and its store ends after {}",
                mark.commit, self.commit
            )));
        }
        let mut found = Self::default();
        for row in rows {
            let (key, row) = row?;
            found.add(&key, &row);
        }
        if found.digest != self.digest {
            return Err(corrupt("records are missing or altered"));
        }
        Ok(())
    }
}

fn checksum(key: &[u8], row: &[u8]) -> u64 {
    xxh3_64_with_seed(row, xxh3_64(key))
}

pub struct Disk {
    /// A view until something must be written, so that a process that only reads changes nothing.
    database: Database,
    /// The view's folder.
    scratch: Option<TempDir>,
    /// Whether `database` is the store itself.
    is_writable: bool,
    generation: u64,
    tally: StoreTotals,
    /// After a failed write nobody knows what the store's files hold, until they are replaced.
    failure: Option<Error>,
    folder: HomeFolder,
}

impl Disk {
    /// Opens a home, and gives the rows of its roots' state.
    pub fn open(path: &Path, access: HomeAccess) -> Result<(Self, Rows)> {
        let mut folder = HomeFolder::open(path, access, |store, home| {
            let tally = encode(&StoreTotals::new(home, 0))?;
            create_store(store, std::iter::once(Ok((keys::TALLY.into(), tally))))
        })?;
        let mark = folder.mark()?;
        let files = StoreFiles::list(&folder.store(mark.generation))?;
        let (mut database, scratch) = files.open_view(folder.writable_path(), mark.format)?;
        if mark.format == migrate::FORMAT {
            database = Database::Memory(migrate::convert(&database, folder.id(), mark)?);
        }
        let tally = StoreTotals::read(&database)?;
        let state = database.scan(keys::STATE).collect::<Result<Rows>>()?;
        tally.verify(folder.id(), mark, state.clone().into_iter().map(Ok))?;
        // A home that cannot be written can still be read. The first write tries this again.
        let _ = folder.adopt(mark.generation, scratch.path());
        let disk = Self {
            database,
            scratch: Some(scratch),
            is_writable: false,
            generation: mark.generation,
            tally,
            failure: None,
            folder,
        };
        Ok((disk, state))
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn next_commit(&self) -> u64 {
        self.tally.commit + 1
    }

    /// Replaces a store of an older format. If that fails, the old one stays as it is.
    pub fn finish_migration(&mut self) -> Result<()> {
        match self.database {
            Database::Memory(_) => self.make_writable(),
            Database::Fjall { .. } => Ok(()),
        }
    }

    fn make_writable(&mut self) -> Result<()> {
        self.recover()?;
        if self.is_writable {
            return Ok(());
        }
        let scratch = self.scratch.as_ref().map_or(Path::new(""), TempDir::path);
        self.folder.adopt(self.generation, scratch)?;
        let opened = match self.database {
            Database::Memory(_) => self.rewrite(),
            Database::Fjall { .. } => self.open_store(),
        };
        opened.map_err(|error| {
            let hint = "make room on its disk, or let it be written; it can still be read";
            error.about("the home cannot be written").with_hint(hint)
        })
    }

    /// Replaces a store that has failed with a copy of all that was acknowledged.
    fn recover(&mut self) -> Result<()> {
        let Some(failure) = self.failure.clone() else {
            return Ok(());
        };
        // fjall shows a batch only once it has synced it. One that it shows is not what the worlds hold.
        if StoreTotals::read(&self.database)?.commit != self.tally.commit {
            return Err(
                failure.with_hint("open the home again: it holds all that was acknowledged")
            );
        }
        self.rewrite().map_err(|_| failure)?;
        self.failure = None;
        Ok(())
    }

    fn open_store(&mut self) -> Result<()> {
        let store = self.folder.store(self.generation);
        step()?;
        StoreFiles::list(&store)?.remove_strays()?;
        self.database = Database::open(&store)?;
        self.scratch = None;
        self.is_writable = true;
        Ok(())
    }

    pub fn write(&mut self, batch: Batch) -> Result<()> {
        if batch.rows.is_empty() {
            return Ok(());
        }
        self.make_writable()?;
        let mut tally = self.tally;
        tally.commit += 1;
        let mut changes = Vec::new();
        for (digest, object) in batch.objects {
            let key = keys::object(digest);
            if self.database.get(&key)?.is_none() {
                changes.push((key, Some(object)));
            }
        }
        for (key, new) in batch.rows {
            if key.starts_with(keys::STATE) {
                if let Some(old) = self.database.get(&key)? {
                    tally.subtract(&key, &old);
                }
                if let Some(new) = &new {
                    tally.add(&key, new);
                }
            }
            changes.push((key, new));
        }
        for (key, row) in &changes {
            tally.churn += (key.len() + row.as_ref().map_or(0, |row| row.len())) as u64;
        }
        changes.push((keys::TALLY.into(), Some(encode(&tally)?)));
        let written = step().and_then(|()| self.database.write(changes.into_iter()));
        if let Err(error) = written.and_then(|()| step()) {
            return Err(self.give_up(error));
        }
        self.tally = tally;
        // The commit stands whatever happens from here on. A mark that lags only proves less.
        let _ = self.folder.write_mark(self.mark());
        if tally.churn > MIN_REWRITE.max(tally.at_first / 2) {
            self.collect_garbage();
        }
        Ok(())
    }

    fn mark(&self) -> CommitMark {
        CommitMark {
            format: FORMAT,
            generation: self.generation,
            commit: self.tally.commit,
        }
    }

    fn give_up(&mut self, error: Error) -> Error {
        let error = Error::new(Code::Io, error.message())
            .about("the home failed to store a commit")
            .with_hint(
                "mend the cause, such as a full disk, and look at its history before you try again: it holds all that was acknowledged",
            );
        self.failure.insert(error).clone()
    }

    /// Drops the objects that nothing needs. If that fails the old store serves on, and it is tried
    /// again after as much churn.
    pub fn collect_garbage(&mut self) {
        if self.is_writable && self.failure.is_none() && self.rewrite().is_err() {
            self.tally.churn = 0;
        }
    }

    /// Moves all that is needed to a store of the next generation, and opens that.
    fn rewrite(&mut self) -> Result<()> {
        let old = self.folder.store(self.generation);
        let new = self.folder.store(self.generation + 1);
        let prepared = self.copy_to(&new).and_then(|tally| {
            let database = Database::open(&new)?;
            // From here on, an earlier release must not take the home for its own.
            step().and_then(|()| self.folder.raise_format())?;
            Ok((database, tally))
        });
        (self.database, self.tally) = prepared.inspect_err(|_| drop(remove_entry(&new)))?;
        self.scratch = None;
        self.is_writable = true;
        self.generation += 1;
        if let Err(error) = step().and_then(|()| Ok(self.folder.sync_mark(self.mark())?)) {
            // Both stores are whole, and the next opening finds out which the mark names.
            return Err(self.give_up(error));
        }
        // The next opening removes it, if this fails.
        let _ = step().and_then(|()| remove_entry(&old));
        Ok(())
    }

    /// Gives the tally of the copy.
    fn copy_to(&self, path: &Path) -> Result<StoreTotals> {
        step().and_then(|()| remove_entry(path))?;
        let (needed, bytes) = self.needed_objects()?;
        let tally = StoreTotals {
            at_first: bytes,
            churn: 0,
            ..self.tally
        };
        let rows = self.database.scan(b"").filter_map(|row| match row {
            Ok((key, _)) if key == keys::TALLY => Some(encode(&tally).map(|row| (key, row))),
            Ok((key, _)) if keys::digest_of(&key).is_some_and(|it| !needed.contains(&it)) => None,
            row => Some(row),
        });
        create_store(path, rows)?;
        Ok(tally)
    }

    /// The objects that the other rows lead to, each checked against its digest, and the bytes of all.
    fn needed_objects(&self) -> Result<(HashSet<Digest>, u64)> {
        let mut bytes = 0;
        let mut pending = Vec::new();
        for range in keys::all_but_objects() {
            for row in self.database.range(range) {
                let (key, row) = row?;
                bytes += key.len() + row.len();
                pending.extend(records::links(&row)?);
            }
        }
        let objects = Objects::new(&self.database);
        let mut needed = HashSet::default();
        while let Some(digest) = pending.pop() {
            if needed.insert(digest) {
                let object = objects.get(digest)?;
                bytes += Digest::BYTES + object.len();
                Item::parse(&object)?.collect_links(&mut pending)?;
            }
        }
        Ok((needed, bytes as u64))
    }
}

fn create_store(path: &Path, rows: impl Iterator<Item = Result<Row>>) -> Result<()> {
    Database::create(path, rows)?;
    StoreFiles::list(path)?.make_private();
    Ok(())
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Closing a store that has failed would write the rest of the batch that was refused.
        let _ = self.recover();
        // Closes the store.
        self.database = Database::Memory(Rows::new());
        if self.is_writable && self.failure.is_none() {
            let _ = self.folder.sync_mark(self.mark());
            if let Ok(files) = StoreFiles::list(&self.folder.store(self.generation)) {
                files.make_private();
            }
        }
    }
}

/// A point at which the tests make the disk fail.
#[cfg(not(test))]
fn step() -> Result<()> {
    Ok(())
}

#[cfg(test)]
use super::tests::step;
