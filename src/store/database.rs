//! The few things that a home asks of fjall.

use std::collections::BTreeMap;
use std::path::Path;

use fjall::{Keyspace, KeyspaceCreateOptions, PersistMode, Slice};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::{Code, Error, Result};

const KEYSPACE: &str = "records";
/// A home is read once, so a cache would hold nothing but the blocks that commits look into.
const CACHE_BYTES: u64 = 8 << 20;

pub type Records = BTreeMap<Slice, Slice>;

pub struct Database {
    keyspace: Keyspace,
    database: fjall::Database,
}

fn failure(error: fjall::Error) -> Error {
    match error {
        fjall::Error::Io(error) => error.into(),
        other => Error::new(Code::Io, format!("{other:?}")),
    }
}

impl Database {
    /// Opens or makes a store. Opening also repairs it, by cutting off what it cannot read.
    pub fn open(path: &Path) -> Result<Self> {
        let database = fjall::Database::builder(path)
            .worker_threads(1)
            .cache_size(CACHE_BYTES)
            .open()
            .map_err(failure)?;
        Ok(Self {
            keyspace: database
                .keyspace(KEYSPACE, KeyspaceCreateOptions::default)
                .map_err(failure)?,
            database,
        })
    }

    /// Fails if a keyspace's list of tables is not the one that its file `current` vouches for. fjall
    /// reads that list unchecked, and some damage to it aborts the process.
    pub fn verify_manifests(path: &Path) -> Result<()> {
        for keyspace in path.join("keyspaces").read_dir()? {
            let folder = keyspace?.path();
            let current = std::fs::read(folder.join("current"))?;
            let parts = current
                .split_first_chunk()
                .and_then(|(version, rest)| Some((version, rest.first_chunk()?)));
            let is_whole = parts.is_some_and(|(version, checksum)| {
                let manifest =
                    std::fs::read(folder.join(format!("v{}", u64::from_le_bytes(*version))));
                manifest.is_ok_and(|bytes| xxh3_128(&bytes) == u128::from_le_bytes(*checksum))
            });
            if !is_whole {
                return Err(Error::new(Code::Io, "a list of its tables is altered"));
            }
        }
        Ok(())
    }

    /// Makes a store of `records`, which are in order of key, and closes it once it would survive a crash.
    pub fn create(
        path: &Path,
        records: impl Iterator<Item = Result<(Slice, Slice)>>,
    ) -> Result<()> {
        let store = Self::open(path)?;
        let mut ingestion = store.keyspace.start_ingestion().map_err(failure)?;
        for record in records {
            let (key, value) = record?;
            ingestion.write(key, value).map_err(failure)?;
        }
        ingestion.finish().map_err(failure)?;
        store
            .database
            .persist(PersistMode::SyncAll)
            .map_err(failure)?;
        drop(store);
        // A new journal is 64 MiB of zeros until it is first recovered.
        Self::open(path).map(drop)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        self.keyspace.get(key).map_err(failure)
    }

    pub fn scan(&self, prefix: &[u8]) -> impl Iterator<Item = Result<(Slice, Slice)>> + use<> {
        self.keyspace
            .prefix(prefix)
            .map(|found| found.into_inner().map_err(failure))
    }

    /// Writes and deletes all at once, and returns when that would survive a crash.
    pub fn write(&self, changes: impl Iterator<Item = (Vec<u8>, Option<Vec<u8>>)>) -> Result<()> {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncAll));
        for (key, value) in changes {
            match value {
                Some(value) => batch.insert(&self.keyspace, key, value),
                None => batch.remove(&self.keyspace, key),
            }
        }
        batch.commit().map_err(failure)
    }
}
