//! What a capability may do with the selected world's files.

use crate::effects::Call;
use crate::error::{Error, Result};
use crate::value::Data;
use crate::worlds::systems::origin::{self, FileOrigin};
use crate::worlds::systems::{self, FS, notes};

impl Call {
    /// The selected world's files, in order of path. [`Data::as_bytes`] gives a file's contents,
    /// which are shared and not copied.
    pub fn files(&self) -> Result<Vec<(String, Data)>> {
        let world = self.world();
        let files = systems::files(world.table(FS)?);
        Ok(files
            .map(|(path, contents)| (path.to_string(), Data(contents.clone())))
            .collect())
    }

    /// The permission bits of the real file that one of the world's was read from, if any was.
    pub fn file_mode(&self, path: &str) -> Result<Option<u32>> {
        Ok(notes::mode(self.world().table(FS)?, path))
    }

    /// Where one of the world's files came from.
    pub fn file_origin(&self, path: &str) -> Result<FileOrigin> {
        Ok(origin::of(self.world().table(FS)?, &path.into()))
    }

    /// Says where a file that this call has written came from. Otherwise it counts as a script's.
    pub fn set_file_origin(&self, path: &str, file_origin: FileOrigin) -> Result<()> {
        let _entered = self.memory_pool().enter();
        let path = systems::file_path(path)?;
        origin::set(self.world().table_mut(FS)?, &path, file_origin);
        Ok(())
    }

    /// Writes a file of the selected world.
    pub fn write_file(&self, path: &str, contents: Vec<u8>) -> Result<()> {
        let _entered = self.memory_pool().enter();
        self.watchdog().require(contents.len())?;
        let path = systems::file_path(path)?;
        let mut world = self.world();
        let fs = world.table_mut(FS)?;
        if let Some(other) = systems::clashing_file(fs, &path) {
            return Err(Error::bad_argument(format!(
                "{path:?} and {other:?} cannot both be files, since one is the other's folder"
            )));
        }
        systems::write_file(fs, path, systems::file_contents(contents));
        Ok(())
    }

    /// Deletes a file of the selected world, if it is there.
    pub fn remove_file(&self, path: &str) -> Result<()> {
        let _entered = self.memory_pool().enter();
        let path = systems::file_path(path)?;
        systems::remove_file(self.world().table_mut(FS)?, &path);
        Ok(())
    }
}
