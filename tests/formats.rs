//! Homes that earlier releases wrote open whole. Never regenerate a fixture: add one for each new format.

use crate::common::{sample, show};
use manyworlds::{MergeOptions, World};
use tempfile::TempDir;

fn copy(fixture: &str) -> TempDir {
    let home = tempfile::tempdir().unwrap();
    dircpy::copy_dir(format!("tests/fixtures/{fixture}"), home.path()).unwrap();
    home
}

fn open_copy(fixture: &str) -> (TempDir, World) {
    let home = copy(fixture);
    let main = sample::open(home.path());
    (home, main)
}

fn format_of(home: &TempDir) -> u64 {
    let identity = std::fs::read(home.path().join("home.json")).unwrap();
    let identity: serde_json::Value = serde_json::from_slice(&identity).unwrap();
    identity["format"].as_u64().unwrap()
}

#[test]
fn format_1_keeps_its_variables_code_and_systems() {
    let (_home, main) = open_copy("home-1");
    assert_eq!(
        show(&main, "[bump.call(), n, price(2), geo::area(3), FEE]"),
        "[2, 2, 7, 9, 3]"
    );
    assert_eq!(
        show(&main, "kinds.map(|x| type_of(x))"),
        r#"["()", "bool", "f64", "char", "blob", "range", "Distribution"]"#
    );
    assert_eq!(
        show(&main, r#"[counter::get("visits"), fs::list(), log::len()]"#),
        r#"[2, ["geo.rhai"], 0]"#
    );
    assert_eq!(main.receipts().unwrap().len(), 2);
}

#[test]
fn format_1_keeps_a_named_fork_with_its_basis() {
    let (_home, main) = open_copy("home-1");
    let draft = main.named("draft").unwrap();
    assert_eq!(show(&draft, "bump.call()"), "3");
    draft.merge().unwrap();
    assert_eq!(
        show(&main, r#"kb::get("user")"#),
        r#"#{"name": "Ada L.", "theme": "light"}"#
    );
}

/// The Run spends a token for each of three items, and stopped at the second: in a callback of
/// `map`, in a function, in a `try`.
#[test]
fn format_1_resumes_its_savepoint() {
    let (_home, main) = open_copy("home-1");
    assert_eq!(
        format!("{:?}", main.resume("job").result.unwrap()),
        "[1, 4, 9]"
    );
    assert_eq!(
        show(
            &main,
            r#"[kb::get("squares"), log::entries(), budget::balance().tokens]"#
        ),
        "[[1, 4, 9], [1, 2, 3], 97]"
    );
}

/// Its journal has values of more than 4 KiB, which fjall compressed.
#[test]
fn format_1_is_migrated_whole() {
    let (home, main) = open_copy("home-1-large");
    assert_eq!(format_of(&home), 2);
    assert_eq!(main.history().unwrap(), []);
    drop(main);
    assert_eq!(home.path().read_dir().unwrap().count(), 3);
    sample::check(&sample::open(home.path()));
}

#[test]
fn format_1_can_be_looked_into_without_a_migration() {
    let home = copy("home-1-large");
    let host = crate::common::builder()
        .home(home.path())
        .read_only()
        .build();
    let main = host.unwrap().main().unwrap();
    assert_eq!(show(&main, "numbers[2999]"), "8994001");
    assert_eq!(main.receipts().unwrap().len(), 2);
    assert_eq!(format_of(&home), 1);
}

#[test]
fn a_migrated_home_has_a_history_from_then_on() {
    let (_home, main) = open_copy("home-1-large");
    show(&main, r#"kb::put("row/7", 0)"#);
    main.revert(1, &MergeOptions::new()).unwrap();
    assert_eq!(show(&main, r#"kb::get("row/7").id"#), "7");
}

#[test]
fn format_2_opens_whole() {
    let (_home, main) = open_copy("home-2");
    let history = main.history().unwrap();
    assert_eq!(history.len(), 4);
    let first = main.show_commit(history[3].id).unwrap();
    assert_eq!(first.changes[0].change.key.as_str(), Some("zeros"));
    sample::check(&main);
}

#[test]
fn a_stored_fork_gets_the_systems_that_are_newer_than_it() {
    for (fixture, name) in [("home-1", "draft"), ("home-2", "inner")] {
        let (home, main) = open_copy(fixture);
        let fork = main.named(name).unwrap();
        show(&fork.parent().unwrap(), r#"chat::post("above")"#);
        show(&fork, r#"chat::post("in the fork"); outbox::pending()"#);
        drop((main, fork));

        let main = sample::open(home.path());
        let fork = main.named(name).unwrap();
        let parent = fork.parent().unwrap();
        fork.merge_with(&MergeOptions::new().only("chat")).unwrap();
        assert_eq!(
            show(&parent, "chat::messages().map(|m| m.text)"),
            r#"["above", "in the fork"]"#
        );
    }
}
