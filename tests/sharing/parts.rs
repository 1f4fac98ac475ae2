//! Patches, and merging some keys of a fork.

use std::process::Command;

use manyworlds::{Code, MergeOptions, World};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::common::cli::Scratch;
use crate::common::{builder, show, world};

fn only(part: &str) -> MergeOptions {
    MergeOptions::new().only(part)
}

fn changed_keys(fork: &World) -> Vec<String> {
    let changes = fork.changes().unwrap();
    changes.iter().map(|it| it.change.key.to_string()).collect()
}

#[test]
fn git_turns_the_basis_into_the_fork_with_its_patch() {
    const PIECES: [&[u8]; 8] = [
        b"a\n", b"b\n", b"c\r\n", b"\r", b"\n", b"-- x", b"\xff\0", b"d\n",
    ];
    let mut rng = StdRng::seed_from_u64(1);
    let scratch = Scratch::new();
    let main = world();
    let names = ["plain", "with space", "d/\u{e9}\"q", "tab\tbed"];
    let paths = Vec::from_iter((0..120).map(|n| format!("{}{n}", names[n % names.len()])));
    let write = |world: &World, path: &str, pieces: Option<&[&[u8]]>| {
        let code = match pieces {
            Some(_) => "fs::write(path, contents)",
            None => "if fs::exists(path) { fs::remove(path); }",
        };
        let contents = manyworlds::Data::blob(pieces.unwrap_or_default().concat());
        let script = manyworlds::Script::new(code).input("path", path);
        world.eval(script.input("contents", contents)).unwrap();
    };
    let mut versions = Vec::new();
    for path in &paths {
        let length = [0, 2, 60][rng.random_range(0..3)];
        let mut pieces = Vec::from_iter((0..length).map(|_| PIECES[rng.random_range(0..8)]));
        write(&main, path, rng.random_bool(0.8).then_some(&pieces));
        for _ in 0..rng.random_range(0..4) {
            let at = rng.random_range(0..=pieces.len());
            if at < pieces.len() && rng.random() {
                pieces.remove(at);
            } else {
                pieces.insert(at, PIECES[rng.random_range(0..8)]);
            }
        }
        versions.push(pieces);
    }
    let fork = main.fork().unwrap();
    for (path, pieces) in paths.iter().zip(&versions) {
        write(&fork, path, rng.random_bool(0.8).then_some(pieces));
    }
    main.export(scratch.path("patched")).unwrap();
    fork.export(scratch.path("wanted")).unwrap();
    scratch.write("patch", fork.patch().unwrap());
    let mut git = Command::new("git");
    git.args(["apply", "../patch"])
        .current_dir(scratch.path("patched"));
    git.env("GIT_CEILING_DIRECTORIES", scratch.path(""));
    let output = git.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(scratch.snapshot("patched"), scratch.snapshot("wanted"));
}

#[test]
fn a_path_merges_alone_and_the_rest_stays_open_across_a_restart() {
    let scratch = Scratch::new();
    let open = || {
        builder()
            .home(scratch.path("h"))
            .build()
            .unwrap()
            .main()
            .unwrap()
    };
    {
        let main = open();
        show(
            &main,
            r#"fs::write("src/a", "1\n2\n3\n"); fs::write("both", "0")"#,
        );
        let fork = main.fork_named("f").unwrap();
        show(
            &fork,
            r#"fs::write("src/a", "x\n2\n3\n"); fs::write("src2/a", "1"); fs::write("both", "f")"#,
        );
        show(
            &main,
            r#"fs::write("src/a", "1\n2\ny\n"); fs::write("both", "m")"#,
        );
        fork.merge_with(&only("fs:src")).unwrap();
    }
    let main = open();
    let fork = main.named("f").unwrap();
    assert_eq!(
        show(&main, r#"[fs::read("src/a"), fs::exists("src2/a")]"#),
        r#"["x\n2\ny\n", false]"#
    );
    assert_eq!(changed_keys(&fork), ["both", "src2/a"]);
    assert_eq!(
        fork.merge_with(&only("fs:both")).unwrap_err().code(),
        Code::Conflict
    );
    assert_eq!(
        fork.merge_with(&only("fs:src/")).unwrap_err().code(),
        Code::NotFound
    );
}

#[test]
fn a_counter_that_was_merged_by_its_key_is_not_added_again() {
    let main = world();
    let fork = main.fork().unwrap();
    show(
        &fork,
        "counter::add(`a`, 1); counter::add(`b`, 2); kb::put(`k`, 1); log::append(1)",
    );
    show(&main, "counter::add(`a`, 10)");
    assert_eq!(
        fork.merge_with(&only("log:0")).unwrap_err().code(),
        Code::BadArgument
    );
    fork.merge_with(&only("counter:a").only("kb")).unwrap();
    let state = "[counter::get(`a`), counter::get(`b`), kb::get(`k`), log::entries()]";
    assert_eq!(show(&main, state), "[11, 0, 1, []]");
    fork.merge().unwrap();
    assert_eq!(show(&main, state), "[11, 2, 1, [1]]");
}

#[test]
fn a_part_is_refused_if_it_rests_on_a_stale_read_or_a_file_is_in_its_way() {
    let main = world();
    show(&main, "fs::write(`a`, `1`)");
    let fork = main.fork().unwrap();
    show(
        &fork,
        "fs::remove(`a`); fs::write(`a/b`, `1`); kb::put(`k`, [kb::get(`n`)])",
    );
    assert_eq!(
        fork.merge_with(&only("fs:a/b")).unwrap_err().code(),
        Code::Conflict
    );
    show(&main, "kb::put(`n`, 1)");
    assert_eq!(
        fork.merge_with(&only("kb:k")).unwrap_err().code(),
        Code::Conflict
    );
    fork.merge_with(&only("fs:a").accept_stale()).unwrap();
    assert_eq!(show(&main, "fs::read(`a/b`)"), r#""1""#);
}
