//! The few things that a home asks of fjall.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use fjall::{CompressionType, Keyspace, KeyspaceCreateOptions, PersistMode, Slice};

use super::{corrupt, keys};
use crate::error::{Code, Error, Result};

const KEYSPACE: &str = "records";
/// Worlds live in memory, so a cache holds little but the blocks that commits look into.
const CACHE_BYTES: u64 = 8 << 20;

pub type Rows = BTreeMap<Slice, Slice>;
pub type Row = (Slice, Slice);

pub enum Database {
    Fjall {
        keyspace: Keyspace,
        database: fjall::Database,
    },
    /// What a store of an older format has become, until that is written.
    Memory(Rows),
}

fn failure(error: fjall::Error) -> Error {
    match error {
        fjall::Error::Io(error) => error.into(),
        other => Error::new(Code::Io, format!("{other:?}")),
    }
}

fn unreadable(error: fjall::Error) -> Error {
    corrupt(format!(
        "its store cannot be read ({})",
        failure(error).message()
    ))
}

impl Database {
    /// Opens or makes a store. Opening also repairs it, by cutting off what it cannot read.
    pub fn open(path: &Path) -> Result<Self> {
        Self::with_workers(path, 1)
    }

    /// Opens a store without the thread that would rewrite its tables.
    pub fn open_idle(path: &Path) -> Result<Self> {
        Self::with_workers(path, 0)
    }

    fn with_workers(path: &Path, workers: usize) -> Result<Self> {
        let database = fjall::Database::builder(path)
            .worker_threads_unchecked(workers)
            .cache_size(CACHE_BYTES)
            // fjall checks a journal by compressing it again, which another version may do differently.
            .journal_compression(CompressionType::None)
            .open()
            .map_err(failure)?;
        let keyspace = database
            .keyspace(KEYSPACE, KeyspaceCreateOptions::default)
            .map_err(failure)?;
        Ok(Self::Fjall { keyspace, database })
    }

    /// Makes a store of `rows`, which are in order of key, and closes it once it would survive a crash.
    pub fn create(path: &Path, rows: impl Iterator<Item = Result<Row>>) -> Result<()> {
        if let Self::Fjall { keyspace, database } = &Self::open(path)? {
            let mut ingestion = keyspace.start_ingestion().map_err(failure)?;
            for row in rows {
                let (key, value) = row?;
                ingestion.write(key, value).map_err(failure)?;
            }
            ingestion.finish().map_err(failure)?;
            database.persist(PersistMode::SyncAll).map_err(failure)?;
        }
        // A new journal is 64 MiB of zeros until it is first recovered.
        Self::open_idle(path).map(drop)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        match self {
            Self::Fjall { keyspace, .. } => keyspace.get(key).map_err(unreadable),
            Self::Memory(rows) => Ok(rows.get(key).cloned()),
        }
    }

    pub fn range(
        &self,
        keys: Range<Vec<u8>>,
    ) -> Box<dyn DoubleEndedIterator<Item = Result<Row>> + '_> {
        match self {
            Self::Fjall { keyspace, .. } => {
                let found = keyspace.range(keys);
                Box::new(found.map(|row| row.into_inner().map_err(unreadable)))
            }
            Self::Memory(rows) => {
                let found = rows.range(Slice::from(keys.start)..Slice::from(keys.end));
                Box::new(found.map(|(key, value)| Ok((key.clone(), value.clone()))))
            }
        }
    }

    pub fn scan(&self, prefix: &[u8]) -> Box<dyn DoubleEndedIterator<Item = Result<Row>> + '_> {
        self.range(keys::under(prefix))
    }

    /// Writes and deletes all at once, and returns when that would survive a crash.
    pub fn write(&self, changes: impl Iterator<Item = (Vec<u8>, Option<Slice>)>) -> Result<()> {
        let Self::Fjall { keyspace, database } = self else {
            return Err(Error::new(Code::Io, "the store is not on the disk"));
        };
        let mut batch = database.batch().durability(Some(PersistMode::SyncAll));
        for (key, value) in changes {
            match value {
                Some(value) => batch.insert(keyspace, key, value),
                None => batch.remove(keyspace, key),
            }
        }
        batch.commit().map_err(failure)
    }
}
