//! A home's folder: who may read it, what else may lie in it, and looking into it without writing.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use manyworlds::{Code, RootOptions};
use tempfile::tempdir;

use crate::common::{self, code, show};
use crate::home::{bytes_in, open, open_with, paths_in};

fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let read = |path: PathBuf| (path.clone(), std::fs::read(path).ok());
    paths_in(folder).into_iter().map(read).collect()
}

#[test]
fn only_its_owner_can_read_a_home() {
    let folder = tempdir().unwrap();
    let [new, migrated] = ["new", "migrated"].map(|name| folder.path().join(name));
    dircpy::copy_dir("tests/fixtures/home-1", &migrated).unwrap();
    for home in [new, migrated] {
        show(&open(&home), r#"kb::put("k", 1)"#);
        for path in paths_in(&home) {
            let mode = path.metadata().unwrap().permissions().mode();
            assert_eq!(mode & 0o077, 0, "{}", path.display());
        }
    }
}

#[test]
fn stray_files_are_no_damage() {
    let litter = |home: &Path| {
        let folders = paths_in(home).into_iter().filter(|path| path.is_dir());
        for folder in folders {
            std::fs::create_dir_all(folder.join("lost+found")).unwrap();
            for name in [".DS_Store", "Thumbs.db", "._0.jnl"] {
                std::fs::write(folder.join(name), "stray").unwrap();
            }
        }
    };
    let [new, old] = [(); 2].map(|()| tempdir().unwrap());
    dircpy::copy_dir("tests/fixtures/home-1", old.path()).unwrap();
    for home in [new, old] {
        for count in 1..=3 {
            litter(home.path());
            let script = r#"counter::add("n", 1); counter::get("n")"#;
            assert_eq!(show(&open(home.path()), script), count.to_string());
        }
    }
}

#[test]
fn reading_changes_no_file() {
    let home = tempdir().unwrap();
    show(&open(home.path()), r#"kb::put("k", 1); clock::now();"#);
    let before = contents(home.path());
    let main = open(home.path());
    assert_eq!(show(&main, r#"kb::get("k")"#), "1");
    assert_eq!(main.receipts().unwrap().len(), 1);
    assert_eq!(main.history().unwrap().len(), 1);
    drop(main);
    assert!(contents(home.path()) == before);
}

#[test]
fn a_backup_can_be_read_and_exported_and_is_not_changed() {
    let folder = tempdir().unwrap();
    let [home, backup, out] = ["home", "backup", "out"].map(|name| folder.path().join(name));
    let main = open(&home);
    show(&main, r#"kb::put("k", 1); fs::write("a.txt", "kept");"#);
    main.fork_named("draft").unwrap();
    main.mint("tokens", 5).unwrap();
    // A Run that has not ended, with all the money, is what a killed process leaves.
    let run = main.start_run("job", &Default::default()).unwrap();
    dircpy::copy_dir(&home, &backup).unwrap();
    drop(run);

    let before = contents(&backup);
    let copy = open_with(common::builder().read_only(), &backup);
    assert_eq!(show(&copy.named("draft").unwrap(), r#"kb::get("k")"#), "1");
    assert_eq!(copy.show_commit(1).unwrap().changes.len(), 2);
    copy.export(&out).unwrap();
    assert_eq!(std::fs::read(out.join("a.txt")).unwrap(), b"kept");
    for write in [r#"kb::put("k", 2)"#, r#"fs::remove("a.txt")"#, "let v = 1;"] {
        assert_eq!(code(&copy, write), Code::Io, "{write}");
    }
    assert_eq!(show(&copy, r#"kb::get("k")"#), "1");
    drop(copy);
    assert!(contents(&backup) == before);

    let absent = common::builder().home(out.join("none")).read_only().build();
    assert_eq!(absent.err().unwrap().code(), Code::NotFound);
}

#[test]
fn a_removed_root_leaves_the_disk() {
    let home = tempdir().unwrap();
    let host = common::builder().home(home.path()).build().unwrap();
    let tenant = host.root("tenant", RootOptions::new()).unwrap();
    show(&tenant, "for i in 0..20000 { kb::put(`${i}`, i); }");
    drop(tenant);
    host.remove_root("tenant").unwrap();
    drop(host);
    assert!(bytes_in(home.path()) < 20_000);
}
