//! Between real folders and a world's `fs`.

use std::path::PathBuf;

use manyworlds::{FolderOptions, Prefer, Result};
use pyo3::prelude::*;

use crate::errors::choose;
use crate::values::Output;
use crate::world::PyWorld;

/// The fields of a `manyworlds._files.FolderChoices`.
#[derive(FromPyObject)]
struct FolderChoices {
    dry_run: bool,
    all: bool,
    at: Option<String>,
    replace: bool,
    overwrite: bool,
    on_conflict: Option<String>,
}

impl FolderChoices {
    fn options(&self) -> Result<FolderOptions> {
        let mut options = FolderOptions::new().dry_run(self.dry_run);
        if self.all {
            options = options.all();
        }
        if let Some(prefix) = &self.at {
            options = options.at(prefix);
        }
        if self.replace {
            options = options.replace();
        }
        if self.overwrite {
            options = options.overwrite();
        }
        if let Some(word) = &self.on_conflict {
            let sides = [("folder", Prefer::Folder), ("world", Prefer::World)];
            options = options.on_conflict(choose("on_conflict", word, &sides)?);
        }
        Ok(options)
    }
}

#[pymethods]
impl PyWorld {
    fn import_folder(
        &self,
        py: Python<'_>,
        folder: PathBuf,
        choices: FolderChoices,
    ) -> PyResult<Output> {
        self.with(py, |world| {
            Output::of(world.import_with(folder, &choices.options()?)?)
        })
    }

    fn export_folder(
        &self,
        py: Python<'_>,
        folder: PathBuf,
        choices: FolderChoices,
    ) -> PyResult<Output> {
        self.with(py, |world| {
            Output::of(world.export_with(folder, &choices.options()?)?)
        })
    }

    fn patch(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.with(py, |world| world.patch())
    }
}
