//! Reading a store without changing it.
//!
//! fjall cuts off what it cannot decode, and needs to write even to read. So it is given a folder
//! of its own, with copies of the small files and links to the tables.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128;

use super::database::Database;
use super::folder::{PRIVATE_FILE, PRIVATE_FOLDER, remove_entry};
use super::{corrupt, migrate};
use crate::error::{Error, Result};

/// The name of a view's folder starts with this.
pub const SCRATCH: &str = "store-scratch";
/// Linux keeps this in memory, so it has room when the disk has none.
const SHARED_MEMORY: &str = "/dev/shm";

/// What lies in a store's folder, by relative path.
#[derive(Default)]
pub struct StoreFiles {
    store: PathBuf,
    /// Each before its contents.
    folders: Vec<PathBuf>,
    journals: Vec<PathBuf>,
    tables: Vec<PathBuf>,
    small_files: Vec<PathBuf>,
    /// What fjall did not write, and mostly cannot bear.
    strays: Vec<PathBuf>,
}

impl StoreFiles {
    pub fn list(store: &Path) -> Result<Self> {
        if !store.try_exists()? {
            return Err(corrupt("its store is missing"));
        }
        let mut files = Self {
            store: store.into(),
            ..Self::default()
        };
        let mut pending = vec![PathBuf::new()];
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(store.join(&folder))? {
                let path = folder.join(entry?.file_name());
                let text = path.to_string_lossy().into_owned();
                let is_number = |text: &str| text.parse::<u64>().is_ok();
                let is_folder = store.join(&path).is_dir();
                let list = match Vec::from_iter(text.split('/'))[..] {
                    ["keyspaces"] | ["keyspaces", _, "tables"] if is_folder => &mut files.folders,
                    ["keyspaces", id] if is_folder && is_number(id) => &mut files.folders,
                    _ if is_folder => &mut files.strays,
                    [name] if name.strip_suffix(".jnl").is_some_and(is_number) => {
                        &mut files.journals
                    }
                    ["keyspaces", _, "tables", id] if is_number(id) => &mut files.tables,
                    ["lock" | "version"] | ["keyspaces", _, "current"] => &mut files.small_files,
                    ["keyspaces", _, name] if name.strip_prefix('v').is_some_and(is_number) => {
                        &mut files.small_files
                    }
                    _ => &mut files.strays,
                };
                list.push(path.clone());
                if files.folders.last() == Some(&path) {
                    pending.push(path);
                }
            }
        }
        Ok(files)
    }

    pub fn remove_strays(&self) -> Result<()> {
        for stray in &self.strays {
            remove_entry(&self.store.join(stray))?;
        }
        Ok(())
    }

    /// Closes the files to all but their owner, where the file system has such a notion. fjall
    /// makes them as the umask says.
    pub fn make_private(&self) {
        let set = |path: &Path, mode| {
            let _ = fs::set_permissions(self.store.join(path), Permissions::from_mode(mode));
        };
        set(Path::new(""), PRIVATE_FOLDER);
        for folder in &self.folders {
            set(folder, PRIVATE_FOLDER);
        }
        for file in self.journals.iter().chain(&self.tables) {
            set(file, PRIVATE_FILE);
        }
        for file in &self.small_files {
            set(file, PRIVATE_FILE);
        }
    }

    /// Fails if a keyspace's list of tables is not the one that its file `current` vouches for. fjall
    /// reads that list unchecked, and some damage to it aborts the process.
    fn verify_manifests(&self) -> Result<()> {
        let is_keyspace = |folder: &&PathBuf| folder.iter().count() == 2;
        for keyspace in self.folders.iter().filter(is_keyspace) {
            let read = |name: &str| fs::read(self.store.join(keyspace).join(name)).ok();
            let is_whole = || {
                let current = read("current")?;
                let (version, rest) = current.split_first_chunk()?;
                let manifest = read(&format!("v{}", u64::from_le_bytes(*version)))?;
                Some(xxh3_128(&manifest) == u128::from_le_bytes(*rest.first_chunk()?))
            };
            if is_whole() != Some(true) {
                return Err(corrupt("a list of its tables is missing or altered"));
            }
        }
        Ok(())
    }

    fn mirror_in(&self, parent: &Path, format: u64) -> io::Result<TempDir> {
        let scratch = tempfile::Builder::new()
            .prefix(SCRATCH)
            .permissions(Permissions::from_mode(PRIVATE_FOLDER))
            .tempdir_in(parent)?;
        let source = |path| self.store.join(path);
        let target = |path| scratch.path().join(path);
        // `fs::copy` would keep the mode of a file that nobody may write.
        let copy = |path| {
            let mut file = fs::File::create(target(path))?;
            io::copy(&mut fs::File::open(source(path))?, &mut file).map(drop)
        };
        for folder in &self.folders {
            fs::create_dir(target(folder))?;
        }
        for file in &self.small_files {
            copy(file)?;
        }
        for table in &self.tables {
            symlink(source(table), target(table))?;
        }
        for journal in &self.journals {
            if format == migrate::FORMAT {
                let plain = migrate::decompress_journal(&fs::read(source(journal))?);
                fs::write(target(journal), plain)?;
            } else {
                copy(journal)?;
            }
        }
        Ok(scratch)
    }

    /// Opens a view in `home`, or without that, or where it takes no more, in a temporary folder.
    /// The view lasts as long as its folder.
    pub fn open_view(&self, home: Option<&Path>, format: u64) -> Result<(Database, TempDir)> {
        self.verify_manifests()?;
        let temporary = std::env::temp_dir();
        let mut scratch = self.mirror_in(home.unwrap_or(&temporary), format);
        for parent in [&temporary, Path::new(SHARED_MEMORY)] {
            scratch = scratch.or_else(|first| self.mirror_in(parent, format).map_err(|_| first));
        }
        let scratch = scratch?;
        let database = Error::guard("fjall", || Database::open_idle(scratch.path()))
            .map_err(|error| corrupt(format!("its store cannot be read ({})", error.message())))?;
        Ok((database, scratch))
    }
}
