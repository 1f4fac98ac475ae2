//! Bytes, permission bits, links and temporary files.

use std::fs;
use std::os::unix::fs::symlink;

use manyworlds::Code;
use serde_json::json;

use crate::common::{cli::Scratch, show};
use crate::folders::{imported, listed, mode, names, read, refuses, set_mode};

#[test]
fn a_folder_comes_out_byte_for_byte_with_its_modes() {
    let (scratch, world) = imported(&[
        ("bom.txt", "\u{feff}a\r\nb"),
        ("süb/run.sh", "x"),
        (".secret", ""),
    ]);
    scratch.write("d/image.bin", [0xff, 0, 0xfe]);
    set_mode(&scratch, "d/süb/run.sh", 0o700);
    set_mode(&scratch, "d/bom.txt", 0o666);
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
fn a_renamed_file_keeps_its_permission_bits() {
    let (scratch, world) = imported(&[("go", "same"), ("key", "same"), ("tool", "t")]);
    let folder = scratch.path("d");
    for (path, bits) in [("d/go", 0o777), ("d/key", 0o600), ("d/tool", 0o750)] {
        set_mode(&scratch, path, bits);
    }
    world.import(&folder).unwrap();
    let fork = world.fork().unwrap();
    let swap = r#"fs::rename("go", "t"); fs::rename("key", "go"); fs::rename("t", "key");"#;
    show(&fork, swap);
    show(&fork, r#"fs::rename("tool", "tool/run")"#);
    fork.merge().unwrap();
    assert_eq!(
        listed(world.export(&folder)),
        "Change go, Change key, Remove tool, Add tool/run"
    );
    let modes = ["d/go", "d/key", "d/tool/run"].map(|path| mode(&scratch, path));
    assert_eq!(modes, [0o600, 0o777, 0o750]);

    // A draft that replaces a file has no bits of its own, and a later `chmod` stays.
    set_mode(&scratch, "d/key", 0o700);
    show(&world, r#"fs::write("t", "new"); fs::rename("t", "go")"#);
    assert_eq!(listed(world.export(&folder)), "Change go");
    assert_eq!(read(&scratch, "d/go"), "new");
    assert_eq!(mode(&scratch, "d/go"), 0o600);
    assert_eq!(mode(&scratch, "d/key"), 0o700);
}

#[test]
fn a_rename_that_is_refused_changes_nothing() {
    let (_scratch, world) = imported(&[("a", "1"), ("sub/b", "2")]);
    for (arguments, code) in [
        (r#""absent", "c""#, "not_found"),
        (r#""a", "sub""#, "bad_argument"),
        (r#""a", "sub/b/c""#, "bad_argument"),
        (r#""a", "../a""#, "bad_argument"),
    ] {
        let script = format!(
            "let code; try {{ fs::rename({arguments}) }} catch (e) {{ code = e.code }} [code, fs::list()]"
        );
        let expected = format!(r#"["{code}", ["a", "sub/b"]]"#);
        assert_eq!(show(&world, &script), expected);
    }
    assert_eq!(
        show(&world, r#"fs::rename("a", "./a"); fs::read("a") == "1""#),
        "true"
    );
}

/// This tells most where the temporary folder ignores letter case, as on macOS.
#[test]
fn a_rename_that_changes_only_letter_case_keeps_the_file() {
    let (scratch, world) = imported(&[("readme.md", "r"), ("docs/a", "a")]);
    let script = r#"fs::rename("readme.md", "README.md"); fs::rename("docs/a", "Docs/a")"#;
    show(&world, script);
    world.export(scratch.path("d")).unwrap();
    assert_eq!(names(&scratch, "d"), ["Docs", "Docs/a", "README.md"]);
    assert_eq!(read(&scratch, "d/README.md"), "r");
    assert_eq!(listed(world.import(scratch.path("d"))), "");
}

#[test]
fn what_an_interrupted_export_left_is_never_read_and_the_next_clears_it() {
    let (scratch, world) = imported(&[("a", "1"), ("sub/b", "1"), ("sub/c", "1")]);
    let folder = scratch.path("d");
    show(&world, r#"for path in fs::list() { fs::write(path, "2") }"#);
    scratch.write("d/a", "2");
    scratch.write("d/sub/.manyworlds-Ab12Cd.partial", "2");
    scratch.write("d/.manyworlds-config", "someone's");
    assert_eq!(
        listed(world.import(&folder)),
        "Skip .manyworlds-config, Keep sub/b, Keep sub/c"
    );
    assert_eq!(listed(world.export(&folder)), "Change sub/b, Change sub/c");
    assert_eq!(
        names(&scratch, "d"),
        [".manyworlds-config", "a", "sub", "sub/b", "sub/c"]
    );
}

/// Exports a world that has done `script` to each of 300 files. Once the first has changed, which is
/// after the last check of them all, another program does `save` to the last.
fn export_beside_a_save(script: &str, save: fn(&Scratch)) {
    let paths = Vec::from_iter((100..400).map(|number| number.to_string()));
    let files = Vec::from_iter(paths.iter().map(|path| (path.as_str(), "old")));
    let (scratch, world) = imported(&files);
    show(&world, &format!("for path in fs::list() {{ {script}; }}"));
    let exported = std::thread::scope(|scope| {
        let export = scope.spawn(|| world.export(scratch.path("d")));
        let is_unchanged = || fs::read(scratch.path("d/100")).is_ok_and(|bytes| bytes == b"old");
        while is_unchanged() && !export.is_finished() {
            std::thread::yield_now();
        }
        save(&scratch);
        export.join().unwrap()
    });
    assert_eq!(read(&scratch, "d/399"), "saved");
    if let Err(error) = exported {
        assert_eq!(error.code(), Code::Conflict);
        assert!(error.message().contains(r#""399" was changed"#), "{error}");
    }
    assert!(names(&scratch, "d").iter().all(|name| name.len() == 3));
}

#[test]
fn an_edit_that_is_saved_during_an_export_is_never_lost() {
    for script in [r#"fs::write(path, "new")"#, "fs::remove(path)"] {
        export_beside_a_save(script, |scratch| {
            scratch.write("draft", "saved");
            fs::rename(scratch.path("draft"), scratch.path("d/399")).unwrap();
        });
    }
}

#[test]
fn an_export_is_no_change_of_the_world_that_makes_it() {
    let (scratch, world) = imported(&[("a", "1")]);
    let fork = world.fork().unwrap();
    let before = fork.describe();
    fork.export(scratch.path("copy")).unwrap();
    assert_eq!(fork.describe(), before);

    // The parent still learns what was written, and so may replace it.
    fork.merge().unwrap();
    show(&world, r#"fs::write("a", "2")"#);
    assert_eq!(listed(world.export(scratch.path("copy"))), "Change a");
}
