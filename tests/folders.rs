//! Real folders: nothing is written outside one, through a link, or over someone's edit.
#![cfg(all(feature = "cli", unix))]

mod common;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use common::cli::Scratch;
use common::show;
use manyworlds::{Code, FileAction, FileChange, FolderOptions, Prefer, Result, World};
use serde_json::json;

/// A world that has imported `d`, which holds these files.
fn imported(files: &[(&str, &str)]) -> (Scratch, World) {
    let (scratch, world) = (Scratch::new(), common::world());
    files
        .iter()
        .for_each(|(path, text)| scratch.write(&format!("d/{path}"), text));
    world.import(scratch.path("d")).unwrap();
    (scratch, world)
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

#[test]
fn a_folder_comes_out_byte_for_byte_with_its_modes() {
    let (scratch, world) = imported(&[
        ("bom.txt", "\u{feff}a\r\nb"),
        ("süb/run.sh", "x"),
        (".secret", ""),
    ]);
    scratch.write("d/image.bin", [0xff, 0, 0xfe]);
    fs::set_permissions(scratch.path("d/süb/run.sh"), Permissions::from_mode(0o700)).unwrap();
    fs::set_permissions(scratch.path("d/bom.txt"), Permissions::from_mode(0o666)).unwrap();
    assert_eq!(listed(world.import(scratch.path("d"))), "Add image.bin");
    assert_eq!(
        show(&world, r#"fs::list("")"#),
        r#"[".secret", "bom.txt", "image.bin", "süb/run.sh"]"#
    );
    world.export(scratch.path("new/copy")).unwrap();
    assert_eq!(scratch.snapshot("new/copy"), scratch.snapshot("d"));
    assert_eq!(mode(&scratch, "new/copy/süb/run.sh"), 0o700);

    show(
        &world,
        r#"fs::write("süb/run.sh", "y"); fs::write("bom.txt", "z")"#,
    );
    assert_eq!(
        listed(world.export(scratch.path("d"))),
        "Change bom.txt, Change süb/run.sh"
    );
    assert_eq!(
        [mode(&scratch, "d/bom.txt"), mode(&scratch, "d/süb/run.sh")],
        [0o666, 0o700]
    );
}

#[test]
fn an_export_adds_changes_and_removes_and_a_dry_run_only_says_so() {
    let (scratch, world) = imported(&[("a", "1"), ("b", "1"), ("sub/c", "1"), ("x/y", "1")]);
    scratch.write("d/theirs", "mine");
    show(
        &world,
        r#"fs::write("a", "2"); fs::remove("b"); fs::write("b/new", "3"); fs::remove("sub/c");
                    fs::remove("x/y"); fs::write("x", "4");"#,
    );
    let (before, dry) = (scratch.snapshot(""), FolderOptions::new().dry_run(true));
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
fn links_and_git_are_neither_read_nor_written() {
    let (scratch, world) = imported(&[
        ("a", "1"),
        (".git/config", "c"),
        ("sub/.git", "g"),
        (".gitignore", "i"),
    ]);
    scratch.write("outside/secret", "s");
    symlink(scratch.path("outside"), scratch.path("d/folder")).unwrap();
    symlink(scratch.path("outside/secret"), scratch.path("d/file")).unwrap();
    symlink(scratch.path("outside/absent"), scratch.path("d/dangling")).unwrap();
    assert_eq!(
        listed(world.import(scratch.path("d"))),
        "Skip dangling, Skip file, Skip folder"
    );
    assert_eq!(show(&world, r#"fs::list("")"#), r#"[".gitignore", "a"]"#);
    for path in ["folder/secret", "folder/new", "file", "dangling"] {
        let fork = world.fork().unwrap();
        show(
            &fork,
            &format!(r#"fs::write("a", "2"); fs::write("{path}", "x")"#),
        );
        refuses(&scratch, &fork, Code::Conflict, "is a link");
    }

    fs::hard_link(scratch.path("d/a"), scratch.path("outside/same")).unwrap();
    show(
        &world,
        r#"fs::write("a", "2"); fs::write(".git/hooks/x", "x"); fs::write("b/.GIT/y", "x")"#,
    );
    assert_eq!(
        listed(world.export(scratch.path("d"))),
        "Skip .git/hooks/x, Change a, Skip b/.GIT/y"
    );
    assert!(!scratch.path("d/.git/hooks").exists() && !scratch.path("d/b").exists());
    assert_eq!(read(&scratch, "outside/same"), "1");
}

#[test]
fn a_name_that_no_disk_holds_is_refused_before_anything_is_written() {
    let (scratch, world) = imported(&[("a", "1")]);
    show(
        &world,
        &format!(
            r#"fs::write("a", "2"); fs::write("z/{}", "x")"#,
            "n".repeat(300)
        ),
    );
    refuses(&scratch, &world, Code::Io, "too long");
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
fn a_home_inside_the_folder_is_no_part_of_it() {
    let scratch = Scratch::new();
    scratch.write("a", "1");
    let script = r#"let files = fs::list(""); fs::write("h/planted", "x"); files"#;
    assert_eq!(
        scratch.value(
            &["run", "-", "--in", ".", "--out", ".", "--home", "h"],
            script
        ),
        json!(["a"])
    );
    assert!(!scratch.path("h/planted").exists());
}

#[test]
fn a_run_loads_and_saves_folders_and_can_be_repeated() {
    let script = r#"fs::write("a", fs::read("a") + "!")"#;
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    scratch.value(&["run", "-", "--in", "d", "--out", "d"], script);
    assert_eq!(read(&scratch, "d/a"), "1!");
    scratch.error(
        &["run", "-", "--in", "d", "--out", "d"],
        &format!("{script}; throw 1"),
    );
    for _ in 0..2 {
        scratch.value(
            &["run", "-", "--in", "d", "--out", "o", "--home", "h"],
            script,
        );
        assert_eq!(
            [read(&scratch, "d/a"), read(&scratch, "o/a")],
            ["1!", "1!!"]
        );
    }
}

#[test]
fn a_run_whose_export_is_refused_is_kept() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    let options = [
        "--in",
        "d",
        "--out",
        "d",
        "--home",
        "h",
        "--name",
        "job",
        "--tool",
        "edit=echo mine > d/a; echo 0",
    ];
    let error = scratch.error(
        &[&["run", "-"], &options[..]].concat(),
        r#"tool::edit(); fs::write("a", "2")"#,
    );
    assert!(
        error["code"] == "conflict" && error["message"].as_str().unwrap().contains("\"job\""),
        "{error}"
    );
    let changes = scratch.value(&["export", "o", "--world", "job", "--home", "h"], "");
    assert_eq!(changes, json!([{"path": "a", "action": "add"}]));
    assert_eq!(
        [read(&scratch, "d/a"), read(&scratch, "o/a")],
        ["mine\n", "2"]
    );
}

#[test]
fn a_resumed_run_knows_what_it_read() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    let script = r#"savepoint("s", ()); fs::write("a", tool::t())"#;
    scratch.error(
        &[
            "run", "-", "--in", "d", "--home", "h", "--name", "job", "--tool", "t=false",
        ],
        script,
    );
    scratch.value(
        &[
            "resume",
            "job",
            "--out",
            "d",
            "--home",
            "h",
            "--tool",
            "t=echo '\"2\"'",
        ],
        "",
    );
    assert_eq!(read(&scratch, "d/a"), "2");
}

#[test]
fn one_projects_files_stay_out_of_another() {
    let (scratch, world) = imported(&[("same", "d"), ("own", "d")]);
    scratch.write("e/same", "e");
    scratch.write("e/secret", "e");
    world.import(scratch.path("e")).unwrap();
    show(&world, r#"fs::write("made", "new")"#);
    assert_eq!(
        listed(world.export(scratch.path("d"))),
        "Add made, Skip same, Skip secret"
    );
    assert_eq!(read(&scratch, "d/same"), "d");
    assert_eq!(
        listed(world.export(scratch.path("copy"))),
        "Add made, Add own, Add same, Add secret"
    );
}

#[test]
fn an_edit_or_a_deletion_in_one_project_stays_out_of_another() {
    let (scratch, world) = imported(&[("edited", "d"), ("deleted", "d"), ("own", "d")]);
    let [d, e] = ["d", "e"].map(|folder| scratch.path(folder));
    ["e/edited", "e/deleted"]
        .iter()
        .for_each(|path| scratch.write(path, "e"));
    world.import(&e).unwrap();
    fs::remove_file(scratch.path("e/deleted")).unwrap();
    assert_eq!(listed(world.import(&e)), "Remove deleted");
    show(
        &world,
        r#"for path in fs::list() { fs::write(path, fs::read(path) + "!"); }"#,
    );
    assert_eq!(listed(world.export(&d)), "Skip edited, Change own");
    assert_eq!(world.import(&d).unwrap_err().code(), Code::Conflict);
    assert_eq!(listed(world.export(&e)), "Change edited, Skip own");
    assert_eq!(listed(world.import(&d)), "Add deleted, Change edited");
    assert_eq!(
        ["d/edited", "d/deleted", "e/edited"].map(|path| read(&scratch, path)),
        ["d", "d", "e!"]
    );
}

#[test]
fn a_folder_that_was_moved_takes_its_files_along() {
    let (scratch, world) = imported(&[("a", "1")]);
    fs::rename(scratch.path("d"), scratch.path("e")).unwrap();
    assert_eq!(listed(world.import(scratch.path("e"))), "");
    for text in ["2", "1"] {
        show(&world, &format!(r#"fs::write("a", "{text}")"#));
        assert_eq!(listed(world.export(scratch.path("e"))), "Change a");
    }
    fs::remove_file(scratch.path("e/a")).unwrap();
    assert_eq!(listed(world.export(scratch.path("e"))), "Keep a");
}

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
fn a_run_that_renames_a_file_can_be_repeated_on_any_input() {
    let script = r#"fs::write("b", fs::read("a")); fs::remove("a")"#;
    let scratch = Scratch::new();
    for (folder, text) in [("d", "1"), ("d", "1"), ("d", "2"), ("e", "3"), ("d", "2")] {
        scratch.write(&format!("{folder}/a"), text);
        scratch.value(
            &["run", "-", "--in", folder, "--out", "o", "--home", "h"],
            script,
        );
        assert_eq!(
            (read(&scratch, "o/b").as_str(), scratch.snapshot("o").len()),
            (text, 1)
        );
    }
}

#[test]
fn a_resumed_run_does_not_write_its_input_before_its_review() {
    let scratch = Scratch::new();
    scratch.write("d/a", "1");
    let run = [
        "run", "-", "--in", "d", "--settle", "review", "--name", "job", "--home", "h", "--tool",
        "t=false",
    ];
    scratch.error(
        &run,
        r#"fs::write("a", "2"); savepoint("s", ()); tool::t()"#,
    );
    let resume = |folder| {
        [
            "resume", "job", "--out", folder, "--home", "h", "--tool", "t=echo 1",
        ]
    };
    assert_eq!(scratch.error(&resume("d"), "")["code"], "bad_argument");
    scratch.value(&resume("o"), "");
    assert_eq!([read(&scratch, "d/a"), read(&scratch, "o/a")], ["1", "2"]);
}

#[test]
fn a_run_on_each_of_two_projects_gives_each_its_own_result() {
    let scratch = Scratch::new();
    for folder in ["a", "a", "b", "b", "a"] {
        scratch.write(&format!("{folder}/f"), folder);
        let args = ["run", "-", "--in", folder, "--out", folder, "--home", "h"];
        scratch.value(&args, r#"fs::write("report", "about " + fs::read("f"))"#);
        assert_eq!(
            [
                read(&scratch, "a/report"),
                read(&scratch, &format!("{folder}/report"))
            ],
            ["about a".into(), format!("about {folder}")]
        );
        scratch.value(&["export", "a", "--home", "h"], "");
    }
}
