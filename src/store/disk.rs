//! The commit protocol: batches of records that are whole or absent, and damage that shows.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::corrupt;
use super::database::{Database, Records};
use super::folder::{Folder, Mark, remove_folder};
use super::records::{decode, encode, weight};
use crate::error::{Error, Result};

/// The key of the [`Tally`]. No root's name starts with this byte.
const TALLY: &[u8] = b"\0";
/// A store is rewritten once more has been written to it than it began with, and at least this.
/// fjall reads its whole journal on opening, and keeps up to 64 MB of it.
const MIN_REWRITE: u64 = 512 << 10;

/// Each key with its new record, or with none if it is deleted.
pub type Batch = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// What a store says about itself. Every commit replaces it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Tally {
    home: Uuid,
    commit: u64,
    /// The sum of the hashes of all other records.
    digest: u64,
    /// Their bytes: now, when the store was made, and written or deleted since.
    live: u64,
    at_first: u64,
    churn: u64,
}

fn hash(key: &[u8], record: &[u8]) -> u64 {
    xxh3_64_with_seed(record, xxh3_64(key))
}

pub struct Disk {
    /// Opened at the first need, so that a process that only reads never changes the store.
    database: Option<Database>,
    generation: u64,
    tally: Tally,
    /// After a failed write nobody knows what the disk holds, until it is read again.
    failure: Option<Error>,
    folder: Folder,
}

impl Disk {
    /// Opens a home, and gives all of its records.
    pub fn open(path: &Path) -> Result<(Self, Records)> {
        let mut folder = Folder::open(path, |store, home| {
            let tally = encode(
                &Tally {
                    home,
                    ..Tally::default()
                },
                0,
            )?;
            Database::create(store, std::iter::once(Ok((TALLY.into(), tally.into()))))
        })?;
        let mark = folder.mark()?;
        let mut records = read_copy(&folder.store(mark.generation), &folder.scratch())?;
        let tally: Tally = decode(
            &records
                .remove(TALLY)
                .ok_or_else(|| corrupt("its store is empty"))?,
        )?;
        let digest = records.iter().fold(0, |sum: u64, (key, record)| {
            sum.wrapping_add(hash(key, record))
        });
        if tally.home != folder.id() {
            return Err(corrupt("its store belongs to another home"));
        } else if tally.commit < mark.commit {
            return Err(corrupt(format!(
                "it has had {} commits, and its store ends after {}",
                mark.commit, tally.commit
            )));
        } else if tally.digest != digest {
            return Err(corrupt("records are missing or altered"));
        }
        folder.adopt(mark.generation)?;
        Ok((
            Self {
                database: None,
                generation: mark.generation,
                tally,
                failure: None,
                folder,
            },
            records,
        ))
    }

    fn database(&mut self) -> Result<&Database> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let database = self
            .database
            .take()
            .map_or_else(|| Database::open(&self.folder.store(self.generation)), Ok)?;
        Ok(self.database.insert(database))
    }

    pub fn scan(&mut self, prefix: &[u8]) -> Result<Records> {
        self.database()?.scan(prefix).collect()
    }

    /// Commits `batch`, unless `admit` refuses the weight that it would add. Gives that weight.
    pub fn write(&mut self, batch: Batch, admit: impl FnOnce(i64) -> Result<()>) -> Result<i64> {
        if batch.is_empty() {
            return self.failure.clone().map_or(Ok(0), Err);
        }
        let (mut tally, mut growth) = (
            Tally {
                commit: self.tally.commit + 1,
                ..self.tally
            },
            0,
        );
        let database = self.database()?;
        for (key, new) in &batch {
            let old = database.get(key)?;
            for (record, sign) in [(old.as_deref(), -1_i64), (new.as_deref(), 1)] {
                let Some(record) = record else { continue };
                let bytes = (key.len() + record.len()) as u64;
                tally.digest = tally
                    .digest
                    .wrapping_add(hash(key, record).wrapping_mul(sign.cast_unsigned()));
                tally.live = tally.live.saturating_add_signed(sign * bytes.cast_signed());
                tally.churn += bytes;
                growth += sign * weight(record);
            }
        }
        admit(growth)?;
        let own = encode(&tally, 0)?;
        let written = step()
            .and_then(|()| database.write(batch.into_iter().chain([(TALLY.into(), Some(own))])));
        if let Err(error) = written.and_then(|()| step()) {
            return Err(self.give_up(error));
        }
        self.tally = tally;
        // The commit stands whatever happens from here on. A mark that lags only proves less.
        let _ = self.folder.set_mark(self.mark(), false);
        if tally.churn > tally.at_first.max(MIN_REWRITE) {
            self.rewrite();
        }
        Ok(growth)
    }

    fn mark(&self) -> Mark {
        Mark {
            generation: self.generation,
            commit: self.tally.commit,
        }
    }

    fn give_up(&mut self, error: Error) -> Error {
        let error = error.about("the home failed to store a commit").with_hint(
            "mend the cause, such as a full disk, and open the home again: it holds all that was acknowledged",
        );
        self.failure.insert(error).clone()
    }

    /// Moves the live records to a new store. If that fails the old one serves on, and is tried
    /// again after as much churn.
    fn rewrite(&mut self) {
        self.tally = Tally {
            at_first: self.tally.live,
            churn: 0,
            ..self.tally
        };
        let (old, new) = (
            self.folder.store(self.generation),
            self.folder.store(self.generation + 1),
        );
        if self.copy_to(&new).is_err() {
            return drop(remove_folder(&new));
        }
        (self.generation, self.database) = (self.generation + 1, None);
        match step().and_then(|()| Ok(self.folder.set_mark(self.mark(), true)?)) {
            Ok(()) => drop(remove_folder(&old)),
            // Both stores are whole, and the next opening finds out which the mark names.
            Err(error) => drop(self.give_up(error)),
        }
    }

    fn copy_to(&mut self, path: &Path) -> Result<()> {
        let tally = Ok((TALLY.into(), encode(&self.tally, 0)?.into()));
        step().and_then(|()| remove_folder(path))?;
        // The old tally is the first record.
        Database::create(
            path,
            std::iter::once(tally).chain(self.database()?.scan(b"").skip(1)),
        )
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if self.database.take().is_some() && self.failure.is_none() {
            let _ = self.folder.set_mark(self.mark(), true);
        }
    }
}

/// Reads a store through a copy, since fjall cuts off what it cannot decode, and a damaged home
/// must be left as it was found.
fn read_copy(store: &Path, scratch: &Path) -> Result<Records> {
    if !store.try_exists()? {
        return Err(corrupt("its store is missing"));
    }
    remove_folder(scratch)?;
    let read = || {
        Database::verify_manifests(scratch)
            .and_then(|()| Database::open(scratch))?
            .scan(b"")
            .collect()
    };
    let copied = dircpy::copy_dir(store, scratch).map_err(Error::from);
    let unreadable =
        |error: Error| corrupt(format!("its store cannot be read ({})", error.message()));
    let records = copied.and_then(|()| Error::guard("fjall", read).map_err(unreadable));
    remove_folder(scratch).and(records)
}

/// A point at which the tests make the disk fail.
#[cfg(not(test))]
fn step() -> Result<()> {
    Ok(())
}

#[cfg(test)]
use super::tests::step;
