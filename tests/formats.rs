//! Homes that earlier releases wrote open whole. Never regenerate a fixture: add one for each new format.

mod common;

use common::show;
use manyworlds::{Capability, Declaration, World};
use tempfile::TempDir;

/// Opens a copy of a fixture, with the tool that its Run calls.
fn open_copy(fixture: &str) -> (TempDir, World) {
    let home = tempfile::tempdir().unwrap();
    dircpy::copy_dir(format!("tests/fixtures/{fixture}"), home.path()).unwrap();
    let check = Capability::inline(
        Declaration::new("tool::check(n)", "Echoes.").effect("tool"),
        |_, (n,): (i64,)| Ok([n]),
    );
    let main = common::builder()
        .capability(check)
        .home(home.path())
        .build()
        .unwrap()
        .main()
        .unwrap();
    (home, main)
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
