//! Real folders: nothing is written outside one, through a link, or over someone's edit.

mod copies;
mod ignored;
mod mirrors;
mod runs;
mod writing;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::common::cli::Scratch;
use manyworlds::{Code, FileChange, FolderOptions, Result, World};

/// A world that has imported `d`, which holds these files.
fn imported(files: &[(&str, &str)]) -> (Scratch, World) {
    let scratch = Scratch::new();
    for (path, text) in files {
        scratch.write(&format!("d/{path}"), text);
    }
    let world = crate::common::world();
    world.import(scratch.path("d")).unwrap();
    (scratch, world)
}

fn names(scratch: &Scratch, folder: &str) -> Vec<String> {
    scratch.snapshot(folder).into_keys().collect()
}

fn set_mode(scratch: &Scratch, path: &str, mode: u32) {
    fs::set_permissions(scratch.path(path), Permissions::from_mode(mode)).unwrap();
}

fn listed(changes: Result<Vec<FileChange>>) -> String {
    Vec::from_iter(
        changes
            .unwrap()
            .iter()
            .map(|change| format!("{:?} {}", change.action, change.path)),
    )
    .join(", ")
}

fn read(scratch: &Scratch, path: &str) -> String {
    fs::read_to_string(scratch.path(path)).unwrap()
}

fn mode(scratch: &Scratch, path: &str) -> u32 {
    scratch.path(path).metadata().unwrap().permissions().mode() & 0o7777
}

#[track_caller]
fn refuses(scratch: &Scratch, world: &World, code: Code, mentions: &str) {
    let before = scratch.snapshot("");
    for is_dry_run in [true, false] {
        let error = world
            .export_with(scratch.path("d"), &FolderOptions::new().dry_run(is_dry_run))
            .unwrap_err();
        assert!(
            error.code() == code && error.message().contains(mentions),
            "{error}"
        );
    }
    assert_eq!(scratch.snapshot(""), before);
}
