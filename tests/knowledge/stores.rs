//! The stores of `db` behave as `kb` does.

use manyworlds::{Code, MergeOptions};

use super::open;
use crate::common::expect::{all_fail, gives, gives_in};
use crate::common::world;

#[test]
fn stores_are_apart_from_one_another_and_from_kb() {
    let script = r#"
        for name in ["a.b", "a", "ab"] { db::create(name).put("k", name); }
        let a = db::open("a");
        a.put("", 0);
        a.put("x/y", #{n: 1});
        a.patch("x/y", #{m: 2});
        db::open("ab").delete("k");
        [db::list(), a.scan(), a.keys("x/"), a.has("k"), db::open("ab").keys(), kb::keys(), `${a}`]"#;
    let expected = r#"[["a", "a.b", "ab"], {"": 0, "k": "a", "x/y": {"m": 2, "n": 1}}, ["x/y"], true, [], [], "db::open(\"a\")"]"#;
    gives(script, expected);
}

#[test]
fn wrong_names_are_refused() {
    let world = world();
    world.eval(r#"db::create("notes")"#).unwrap();
    let wrong = [
        r#"db::create("notes")"#,
        r#"db::create("a/b")"#,
        r#"db::create("")"#,
        "db::open(1)",
    ];
    all_fail(&world, "bad_argument", &wrong);
    all_fail(&world, "not_found", &[r#"db::open("note")"#]);
    all_fail(&world, "not_data", &[r#"kb::put("k", db::open("notes"))"#]);
}

#[test]
fn check_knows_the_methods_of_a_store_wherever_there_may_be_one() {
    let world = world();
    assert!(world.check(r#"db::create("s").has("k")"#).errors.is_empty());
    world.eval(r#"let s = db::create("s");"#).unwrap();
    assert!(world.check(r#"s.has("k")"#).errors.is_empty());
}

#[test]
fn a_store_means_that_of_the_selected_world() {
    let script = r#"
        let w = world::fork();
        let made = w.run(|| db::create("s"));
        w.run(|| made.put("k", 1));
        let before = code_of(|| made.get("k"));
        let diff = w.diff().map(|change| [change.system, change.key]);
        w.merge();
        [before, diff, made.get("k")]"#;
    gives(script, r#"["not_found", [["db", "s"], ["db", "s/k"]], 1]"#);
}

#[test]
fn forks_merge_by_key_and_field_and_lose_no_update() {
    let script = r#"
        world::map(["x", "y"], |name| { let fields = #{}; fields[name] = 1; db::create("s").patch("k", fields); });
        let s = db::open("s");
        let bump = || s.put("n", (s.get("n") ?? 0) + 1);
        let own = || { s.put("n", 5); s.get("n") };
        [code_of(|| world::map([1, 2], |i| bump.call())), world::map([1, 2], |i| own.call()), s.scan()]"#;
    gives(
        script,
        r#"["conflict", [5, 5], {"k": {"x": 1, "y": 1}, "n": 5}]"#,
    );
}

#[test]
fn systems_rights_and_capabilities_hold_for_a_store_in_hand_too() {
    let script = r#"
        let s = db::create("s");
        [#{systems: ["kb"]}, #{rights: #{db: "read"}}, #{capabilities: ["kb"]}, #{}].map(|options|
            world::fork(options).run(|| [|| s.get("k"), || s.put("k", 1), || db::create("t")].map(|f| code_of(f))))"#;
    let expected = r#"[["no_system", "no_system", "no_system"], ["none", "not_granted", "not_granted"],
        ["not_granted", "not_granted", "not_granted"], ["none", "none", "none"]]"#;
    gives(script, expected);
}

#[test]
fn a_home_keeps_stores_with_their_history() {
    let folder = tempfile::tempdir().unwrap();
    open(folder.path())
        .eval(r#"let s = db::create("s");"#)
        .unwrap();
    let main = open(folder.path());
    main.eval(r#"s.put("k", 1)"#).unwrap();
    main.eval(r#"s.put("k", 2)"#).unwrap();
    let history = main.history().unwrap();
    assert_eq!(history[0].what, r#"eval: db "s/k""#);
    let plain = MergeOptions::new();
    assert_eq!(
        main.revert(history[1].id, &plain).unwrap_err().code(),
        Code::Conflict
    );
    main.revert(history[0].id, &plain).unwrap();
    assert_eq!(main.revert(history[2].id, &plain).unwrap(), []);
    gives_in(&main, "[db::list(), s.scan()]", r#"[["s"], {"k": 1}]"#);
    main.revert(history[1].id, &plain).unwrap();
    gives_in(&main, "[db::list(), s.keys()]", r#"[["s"], []]"#);
    main.revert(history[2].id, &plain).unwrap();
    gives_in(&main, "db::list()", "[]");
}

#[test]
fn a_store_that_a_fork_has_filled_outlasts_the_revert_of_its_making() {
    let folder = tempfile::tempdir().unwrap();
    let main = open(folder.path());
    main.eval(r#"let s = db::create("s");"#).unwrap();
    let fork = main.fork().unwrap();
    fork.eval(r#"s.put("k", 1)"#).unwrap();
    main.revert(1, &MergeOptions::new()).unwrap();
    fork.merge().unwrap();
    gives_in(&main, r#"s.delete("k"); db::list()"#, r#"["s"]"#);
}

#[test]
fn one_store_or_some_of_its_keys_can_be_merged_alone() {
    let main = world();
    let fork = main.fork().unwrap();
    let script = r#"for name in ["a", "ab", "c"] { let s = db::create(name); s.put("x", 1); s.put("y", 2); }"#;
    fork.eval(script).unwrap();
    fork.merge_with(&MergeOptions::new().only("db:a").only("db:c/x"))
        .unwrap();
    let all = "db::list().map(|name| [name] + db::open(name).keys())";
    gives_in(&main, all, r#"[["a", "x", "y"], ["c", "x"]]"#);
    main.eval(r#"db::open("c").delete("x")"#).unwrap();
    gives_in(&main, "db::list()", r#"["a", "c"]"#);
    fork.merge().unwrap();
    gives_in(
        &main,
        all,
        r#"[["a", "x", "y"], ["ab", "x", "y"], ["c", "y"]]"#,
    );
}
