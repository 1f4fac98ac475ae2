//! Exports to a folder that the world does not mirror.

use std::fs;

use manyworlds::{Code, FolderOptions};

use crate::common::{self, cli::Scratch, show};
use crate::folders::{imported, listed, names, read};

#[test]
fn an_export_to_have_a_look_does_not_give_up_an_edit() {
    let (scratch, world) = imported(&[("a", "1")]);
    show(&world, r#"fs::write("a", "world")"#);
    world.export(scratch.path("preview")).unwrap();
    assert_eq!(listed(world.import(scratch.path("d"))), "Keep a");
    scratch.write("d/a", "folder");
    assert_eq!(
        world.import(scratch.path("d")).unwrap_err().code(),
        Code::Conflict
    );
}

#[test]
fn a_copy_deletes_nothing_and_replaces_only_what_it_wrote() {
    let (scratch, world) = imported(&[("a", "1"), ("b", "1"), ("c", "1")]);
    let copy = scratch.path("copy");
    assert_eq!(listed(world.export(&copy)), "Add a, Add b, Add c");
    show(&world, r#"fs::write("a", "2"); fs::remove("b")"#);
    assert_eq!(listed(world.export(&copy)), "Change a");

    show(&world, r#"fs::write("a", "3")"#);
    scratch.write("copy/c", "mine");
    let error = world.export(&copy).unwrap_err();
    assert_eq!(error.code(), Code::Conflict);
    assert!(error.message().contains("\"c\""), "{error}");
    assert_eq!(read(&scratch, "copy/a"), "2");

    let overwrite = FolderOptions::new().overwrite();
    assert_eq!(
        listed(world.export_with(&copy, &overwrite)),
        "Change a, Change c"
    );
    assert_eq!(names(&scratch, "copy"), ["a", "b", "c"]);
    assert_eq!(
        listed(world.export(scratch.path("d"))),
        "Change a, Remove b"
    );
}

#[test]
fn overwriting_is_not_for_mirrors() {
    let (scratch, world) = imported(&[("a", "1")]);
    show(&world, r#"fs::write("a", "2")"#);
    scratch.write("d/a", "mine");
    let refused = world.export_with(scratch.path("d"), &FolderOptions::new().overwrite());
    assert_eq!(refused.unwrap_err().code(), Code::Conflict);
}

#[test]
fn a_copy_that_is_imported_becomes_a_mirror_and_no_file_is_lost() {
    let scratch = Scratch::new();
    let copy = scratch.path("copy");
    let world = common::world();
    show(
        &world,
        r#"for path in ["a", "b", "c", "e"] { fs::write(path, "1") }"#,
    );
    world.export(&copy).unwrap();
    show(&world, r#"fs::write("a", "world"); fs::remove("c")"#);
    scratch.write("copy/b", "folder");
    fs::remove_file(scratch.path("copy/e")).unwrap();
    assert_eq!(listed(world.import(&copy)), "Keep a, Change b, Add c");
    assert_eq!(listed(world.export(&copy)), "Change a, Add e");
}
