//! Edits that cross between a world and the folders that it mirrors.

use std::fs;

use manyworlds::{Code, FileAction, FolderOptions, Prefer};
use serde_json::json;

use crate::common::{self, cli::Scratch, show};
use crate::folders::{imported, listed, names, read, refuses};

#[test]
fn an_export_adds_changes_and_removes_and_a_dry_run_only_says_so() {
    let (scratch, world) = imported(&[("a", "1"), ("b", "1"), ("sub/c", "1"), ("x/y", "1")]);
    scratch.write("d/theirs", "mine");
    show(
        &world,
        r#"fs::write("a", "2"); fs::remove("b"); fs::write("b/new", "3"); fs::remove("sub/c");
                    fs::remove("x/y"); fs::write("x", "4");"#,
    );
    let before = scratch.snapshot("");
    let dry = FolderOptions::new().dry_run(true);
    let expected = "Change a, Remove b, Add b/new, Remove sub/c, Add x, Remove x/y";
    assert_eq!(listed(world.export_with(scratch.path("d"), &dry)), expected);
    assert_eq!(
        listed(world.export_with(scratch.path("absent"), &dry)),
        "Add a, Add b/new, Add x"
    );
    assert_eq!(scratch.snapshot(""), before);

    assert_eq!(listed(world.export(scratch.path("d"))), expected);
    assert_eq!(
        Vec::from_iter(scratch.snapshot("d").into_keys()),
        ["a", "b", "b/new", "theirs", "x"]
    );
    assert_eq!(listed(world.export(scratch.path("d/../d/."))), "");
    show(&world, r#"fs::write("a", "5")"#);
    assert_eq!(listed(world.export(scratch.path("d"))), "Change a");
    fs::remove_dir_all(scratch.path("d")).unwrap();
    assert_eq!(
        listed(world.export(scratch.path("d"))),
        "Add a, Add b/new, Add x"
    );
}

#[test]
fn an_export_never_replaces_an_edit() {
    type Edit = fn(&Scratch);
    let cases: [(&str, Edit, &str); 6] = [
        (
            r#"fs::write("z", "2")"#,
            |s| s.write("d/z", "3"),
            "\"z\" was changed",
        ),
        (
            r#"fs::remove("z")"#,
            |s| s.write("d/z", "3"),
            "\"z\" was changed",
        ),
        (
            r#"fs::write("z", "2")"#,
            |s| fs::remove_file(s.path("d/z")).unwrap(),
            "\"z\" was deleted",
        ),
        (
            r#"fs::write("n", "2")"#,
            |s| s.write("d/n", "3"),
            "\"n\" is there already",
        ),
        (
            r#"fs::write("n", "2")"#,
            |s| s.write("d/n/inner", "3"),
            "\"n\" is a folder",
        ),
        (
            r#"fs::write("n/inner", "2")"#,
            |s| s.write("d/n", "3"),
            "\"n\" is a file",
        ),
    ];
    for (script, edit, mentions) in cases {
        let (scratch, world) = imported(&[("a", "1"), ("z", "1")]);
        show(&world, &format!(r#"fs::write("a", "2"); {script}"#));
        edit(&scratch);
        refuses(&scratch, &world, Code::Conflict, mentions);
    }
}

#[test]
fn an_edit_to_a_file_that_the_world_left_alone_stays() {
    let (scratch, world) = imported(&[("a", "1"), ("b", "1"), ("c", "1")]);
    show(&world, r#"fs::write("a", "2")"#);
    scratch.write("d/b", "mine");
    fs::remove_file(scratch.path("d/c")).unwrap();
    assert_eq!(
        listed(world.export(scratch.path("d"))),
        "Change a, Keep b, Keep c"
    );
    assert_eq!(read(&scratch, "d/b"), "mine");
    show(&world, r#"fs::write("b", "2")"#);
    refuses(&scratch, &world, Code::Conflict, "\"b\"");
}

#[test]
fn importing_again_takes_the_folders_edits_and_loses_none_of_the_worlds() {
    let (scratch, world) = imported(&[("a", "1"), ("b", "1"), ("c", "1"), ("e", "1")]);
    let folder = scratch.path("d");
    show(
        &world,
        r#"fs::write("b", "world"); fs::write("own", "world")"#,
    );
    scratch.write("d/a", "folder");
    fs::remove_file(scratch.path("d/c")).unwrap();
    scratch.write("d/c/inner", "folder");
    let expected = "Change a, Keep b, Remove c, Add c/inner";
    assert_eq!(
        listed(world.import_with(&folder, &FolderOptions::new().dry_run(true))),
        expected
    );
    assert_eq!(listed(world.import(&folder)), expected);

    scratch.write("d/b", "folder");
    scratch.write("d/e", "folder");
    let error = world.import(&folder).unwrap_err();
    assert!(
        error.code() == Code::Conflict && error.message().contains("\"b\""),
        "{error}"
    );
    assert_eq!(
        show(&world, r#"[fs::read("b"), fs::read("e")]"#),
        r#"["world", "1"]"#
    );
    for (side, text) in [(Prefer::Folder, "folder"), (Prefer::World, "world")] {
        let fork = world.fork().unwrap();
        fork.import_with(&folder, &FolderOptions::new().on_conflict(side))
            .unwrap();
        fork.export(&folder).unwrap();
        assert_eq!(
            [read(&scratch, "d/b"), read(&scratch, "d/e")],
            [text, "folder"]
        );
    }
}

#[test]
fn what_was_read_forks_and_merges_with_the_files_and_no_diff_shows_it() {
    let (scratch, world) = imported(&[("a", "1")]);
    let fork = world.fork().unwrap();
    show(&fork, r#"fs::write("a", "2")"#);
    fork.export(scratch.path("d")).unwrap();
    assert_eq!(fork.diff().unwrap().items().count(), 1);
    assert_eq!(
        world.export(scratch.path("d")).unwrap()[0].action,
        FileAction::Keep
    );
    fork.merge().unwrap();
    show(&world, r#"fs::write("a", "3")"#);
    assert_eq!(listed(world.export(scratch.path("d"))), "Change a");
}

#[test]
fn an_import_that_fails_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    scratch.write("d/large", vec![b'x'; 3 << 20]);
    let error = scratch.error(&["import", "d", "--home", "h", "--max-memory", "2MiB"], "");
    assert_eq!(error["code"], "limit_memory");
    for wrong in ["absent", "d/a", "h"] {
        assert_eq!(
            scratch.error(&["import", wrong, "--home", "h"], "")["code"],
            "io",
            "{wrong}"
        );
    }
    assert_eq!(
        scratch.value(&["eval", "fs::list()", "--home", "h"], ""),
        json!([])
    );
}

#[test]
fn a_second_folder_needs_paths_of_its_own() {
    let (scratch, world) = imported(&[("a", "d"), ("sub/b", "d")]);
    scratch.write("e/secret", "e");
    let at =
        |folder, prefix| world.import_with(scratch.path(folder), &FolderOptions::new().at(prefix));
    for (folder, prefix) in [
        ("e", ""),
        ("e", "./"),
        ("e", "sub"),
        ("e", "../e"),
        ("d", "again"),
    ] {
        assert_eq!(at(folder, prefix).unwrap_err().code(), Code::BadArgument);
    }
    assert_eq!(at("e", "a").unwrap_err().code(), Code::Conflict);
    assert_eq!(listed(at("e", "vendor/")), "Add secret");
    scratch.write("d/vendor/secret", "d");
    assert_eq!(
        listed(world.import(scratch.path("d"))),
        "Skip vendor/secret"
    );
    show(&world, r#"fs::write("vendor/new", "e")"#);
    assert_eq!(listed(world.export(scratch.path("d"))), "");
    assert_eq!(listed(world.export(scratch.path("e"))), "Add new");
}

#[test]
fn each_folder_gets_what_lies_under_its_prefix() {
    let scratch = Scratch::new();
    for folder in ["app", "apple"] {
        scratch.write(&format!("{folder}/f"), folder);
        scratch.value(&["import", folder, "--at", folder, "--home", "h"], "");
    }
    scratch.write("third/f", "third");
    let error = scratch.error(&["import", "third", "--home", "h"], "");
    assert!(error["hint"].to_string().contains("--at"), "{error}");
    let script = r#"fs::rename("app/f", "apple/g"); fs::write("loose", "x")"#;
    scratch.value(&["eval", script, "--home", "h"], "");
    scratch.write("apple/f", "edited");
    for command in [
        ["import", "apple"],
        ["export", "app"],
        ["export", "apple"],
        ["export", "copy"],
    ] {
        scratch.value(&[&command[..], &["--home", "h"]].concat(), "");
    }
    assert_eq!(names(&scratch, "app"), [""; 0]);
    assert_eq!(names(&scratch, "apple"), ["f", "g"]);
    assert_eq!(
        names(&scratch, "copy"),
        ["apple", "apple/f", "apple/g", "loose"]
    );
    assert_eq!(read(&scratch, "copy/apple/f"), "edited");
}

#[test]
fn two_forks_mirrors_stay_apart_once_they_are_merged() {
    let scratch = Scratch::new();
    let world = common::world();
    let forks = ["d", "e"].map(|folder| {
        scratch.write(&format!("{folder}/{folder}.txt"), folder);
        let fork = world.fork().unwrap();
        fork.import(scratch.path(folder)).unwrap();
        fork
    });
    for fork in forks {
        fork.merge().unwrap();
    }
    show(&world, r#"for path in fs::list() { fs::write(path, "2") }"#);
    assert_eq!(listed(world.export(scratch.path("d"))), "Change d.txt");
    assert_eq!(listed(world.export(scratch.path("e"))), "Change e.txt");
}

#[test]
fn a_folder_that_was_moved_takes_its_files_and_the_worlds_edits_along() {
    let (scratch, world) = imported(&[("a", "1\n2\n3\n"), ("b", "1")]);
    let moved = scratch.path("e");
    show(&world, r#"fs::write("a", "one\n2\n3\n")"#);
    fs::rename(scratch.path("d"), &moved).unwrap();
    scratch.write("e/a", "1\n2\nthree\n");
    fs::remove_file(scratch.path("e/b")).unwrap();
    assert_eq!(world.import(&moved).unwrap_err().code(), Code::BadArgument);
    assert_eq!(
        listed(world.import_with(&moved, &FolderOptions::new().replace())),
        "Merge a, Remove b"
    );
    assert_eq!(listed(world.export(&moved)), "Change a");
    assert!(world.exports_a_copy_to(scratch.path("d")).unwrap());
}

#[test]
fn edits_to_different_lines_merge_in_both_directions() {
    let (scratch, world) = imported(&[("a", "1\n2\n3\n4\n5\n")]);
    let folder = scratch.path("d");
    show(&world, r#"fs::write("a", "one\n2\n3\n4\n5\n")"#);
    scratch.write("d/a", "1\n2\n3\n4\nfive\n");
    assert_eq!(listed(world.export(&folder)), "Merge a");
    assert_eq!(listed(world.export(&folder)), "Keep a");
    show(&world, r#"fs::write("a", "uno\n2\n3\n4\n5\n")"#);
    assert_eq!(listed(world.export(&folder)), "Merge a");
    assert_eq!(read(&scratch, "d/a"), "uno\n2\n3\n4\nfive\n");

    show(&world, r#"fs::write("a", "uno\n2\nthree\n4\n5\n")"#);
    assert_eq!(listed(world.import(&folder)), "Merge a");
    assert_eq!(listed(world.export(&folder)), "Change a");
    assert_eq!(read(&scratch, "d/a"), "uno\n2\nthree\n4\nfive\n");
}

#[test]
fn a_side_wins_only_the_lines_that_conflict() {
    for (side, middle) in [(Prefer::Folder, "folder"), (Prefer::World, "world")] {
        let (scratch, world) = imported(&[("a", "1\n2\n3\n4\n5\n")]);
        let folder = scratch.path("d");
        show(&world, r#"fs::write("a", "one\n2\nworld\n4\n5\n")"#);
        scratch.write("d/a", "1\n2\nfolder\n4\nfive\n");
        refuses(&scratch, &world, Code::Conflict, "\"a\" was changed");
        let options = FolderOptions::new().on_conflict(side);
        world.import_with(&folder, &options).unwrap();
        world.export(&folder).unwrap();
        assert_eq!(
            read(&scratch, "d/a"),
            format!("one\n2\n{middle}\n4\nfive\n")
        );
    }
}
