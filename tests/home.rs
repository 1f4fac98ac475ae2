//! Homes, through the library.

mod contents;
mod folder;
mod history;
mod receipts;
mod sharing;

use std::path::{Path, PathBuf};

use manyworlds::{Builder, World};

fn open_with(builder: Builder, home: &Path) -> World {
    builder.home(home).build().unwrap().main().unwrap()
}

fn open(home: &Path) -> World {
    open_with(crate::common::builder(), home)
}

/// A folder and all that is in it, each folder before its contents.
fn paths_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths = vec![folder.to_owned()];
    if folder.is_dir() {
        for entry in folder.read_dir().unwrap() {
            paths.extend(paths_in(&entry.unwrap().path()));
        }
    }
    paths
}

fn bytes_in(home: &Path) -> u64 {
    let files = paths_in(home).into_iter().filter(|path| path.is_file());
    files.map(|file| file.metadata().unwrap().len()).sum()
}
