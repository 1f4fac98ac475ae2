//! The host settles the parts of a fork alone.

use manyworlds::{Code, ForkOptions, MergeOptions, Part, Side, World};

use crate::common::expect::{all_fail, gives_in};
use crate::common::world;

const READ: &str = r#"[kb::get("k"), fs::list(""), log::len(), budget::balance().tokens]"#;

fn parted() -> (World, World, [Part; 3]) {
    let main = world();
    main.mint("tokens", 10).unwrap();
    let fork = main
        .fork_with(Some("draft"), &ForkOptions::new().grant("tokens", 4))
        .unwrap();
    fork.eval(r#"kb::put("k", 1); fs::write("f", ""); log::append(1);"#)
        .unwrap();
    let parts = fork
        .partition(&[&["kb"], &["fs"], &["log", "counter"]])
        .unwrap();
    (main, fork, parts.try_into().unwrap())
}

#[test]
fn parts_cover_each_system_once() {
    let (main, fork, _) = parted();
    let all = ["kb", "fs", "log", "counter"];
    let wrong: [&[&[&str]]; 5] = [
        &[],
        &[&["kb"]],
        &[&all, &["kb"]],
        &[&all, &["other"]],
        &[&all, &[]],
    ];
    for parts in wrong {
        assert_eq!(
            fork.partition(parts).unwrap_err().code(),
            Code::BadArgument,
            "{parts:?}"
        );
    }
    assert_eq!(
        main.partition(&[&all]).unwrap_err().code(),
        Code::BadArgument
    );
}

#[test]
fn each_part_settles_once_and_the_last_ends_the_fork() {
    let (main, fork, [kb, fs, rest]) = parted();
    let plainly = &MergeOptions::new();
    assert_eq!(kb.diff().unwrap().items().count(), 1);
    assert_eq!(rest.merge(plainly).unwrap(), rest.merge(plainly).unwrap());
    assert_eq!(fs.discard().unwrap(), fs.discard().unwrap());
    gives_in(&main, READ, "[null, [], 1, 6]");
    all_fail(
        &fork,
        "already_settled",
        &["log::append(2)", "fs::list(\"\")"],
    );
    for is_open in [true, false] {
        assert_eq!(fork.is_open(), is_open);
        assert_eq!(rest.discard().unwrap_err().code(), Code::AlreadySettled);
        assert_eq!(fs.merge(plainly).unwrap_err().code(), Code::AlreadySettled);
        kb.merge(plainly).unwrap();
    }
    gives_in(&main, READ, "[1, [], 1, 10]");
}

#[test]
fn a_conflict_holds_up_its_own_part_alone() {
    let (main, fork, [kb, fs, _]) = parted();
    main.eval(r#"kb::put("k", 2)"#).unwrap();
    assert_eq!(
        kb.merge(&MergeOptions::new()).unwrap_err().code(),
        Code::Conflict
    );
    fs.merge(&MergeOptions::new()).unwrap();
    gives_in(&main, READ, r#"[2, ["f"], 0, 6]"#);
    fork.merge_with(&MergeOptions::new().on_conflict(Side::Child))
        .unwrap();
    gives_in(&main, READ, r#"[1, ["f"], 1, 10]"#);
}

#[test]
fn discarding_every_part_discards_the_fork() {
    let (main, fork, parts) = parted();
    parts.iter().for_each(|part| drop(part.discard().unwrap()));
    assert_eq!(
        fork.describe().get("status").unwrap().as_str(),
        Some("discarded")
    );
    gives_in(&main, READ, "[null, [], 0, 10]");
}
