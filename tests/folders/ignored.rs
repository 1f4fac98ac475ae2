//! `.gitignore` files.

use manyworlds::{FolderOptions, SkipCause};

use crate::common::{self, cli::Scratch, show};
use crate::folders::{imported, listed, read};

#[test]
fn an_import_leaves_out_what_git_would() {
    let scratch = Scratch::new();
    scratch.write(".gitignore", "*");
    scratch.write(
        "d/.gitignore",
        "\u{feff}*.log\r\n/top\r\nbuild/\r\n!build/kept\r\n[z-a]\r\n# a\r\n",
    );
    scratch.write("d/sub/.gitignore", "!kept.log\n/own\n{top}\n");
    let utf16 = "\u{feff}.env\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    scratch.write("d/windows/.gitignore", Vec::from_iter(utf16));
    let left_out = [
        "a.log",
        "top",
        "build/kept",
        "sub/a.log",
        "sub/own",
        "sub/{top}",
        "windows/.env",
    ];
    let taken = ["a", "own", "sub/build", "sub/kept.log", "sub/top"];
    for path in left_out.iter().chain(&taken) {
        scratch.write(&format!("d/{path}"), "x");
    }
    let world = common::world();
    world.import(scratch.path("d")).unwrap();
    let files = r#"fs::list().filter(|path| !path.ends_with(".gitignore"))"#;
    assert_eq!(show(&world, files), format!("{taken:?}"));

    let added = world.import_with(scratch.path("d"), &FolderOptions::new().all());
    assert_eq!(added.unwrap().len(), left_out.len());
    assert_eq!(listed(world.import(scratch.path("d"))), "");
}

#[test]
fn an_export_adds_ignored_files_and_never_changes_or_deletes_one() {
    let files = [
        (".env", "mine"),
        ("later", "1"),
        (".gitignore", ".env\nbuild/"),
    ];
    let (scratch, world) = imported(&files);
    let folder = scratch.path("d");
    scratch.write("d/.gitignore", ".env\nbuild/\nlater");
    assert_eq!(listed(world.import(&folder)), "Change .gitignore");
    let script = r#"fs::write(".env", "x"); fs::write("build/out", "1"); fs::remove("later")"#;
    show(&world, script);
    let changes = world.export(&folder).unwrap();
    assert_eq!(changes[0].cause, Some(SkipCause::Ignored));
    assert_eq!(listed(Ok(changes)), "Skip .env, Add build/out, Skip later");

    show(&world, r#"fs::remove(".env"); fs::write("build/out", "2")"#);
    assert_eq!(listed(world.import(&folder)), "");
    assert_eq!(listed(world.export(&folder)), "Skip build/out, Skip later");
    let texts = ["d/.env", "d/build/out", "d/later"].map(|path| read(&scratch, path));
    assert_eq!(texts, ["mine", "1", "1"]);
    assert_eq!(
        listed(world.export_with(&folder, &FolderOptions::new().all())),
        "Change build/out, Remove later"
    );
}

#[test]
fn a_copy_replaces_an_ignored_file_only_if_it_wrote_it() {
    let (scratch, world) = imported(&[(".gitignore", "*.out")]);
    let copy = scratch.path("copy");
    show(&world, r#"fs::write("a.out", "1")"#);
    world.export(&copy).unwrap();
    scratch.write("copy/b.out", "mine");
    show(
        &world,
        r#"fs::write("a.out", "2"); fs::write("b.out", "2")"#,
    );
    assert_eq!(
        listed(world.export_with(&copy, &FolderOptions::new().overwrite())),
        "Change a.out, Skip b.out"
    );
}
