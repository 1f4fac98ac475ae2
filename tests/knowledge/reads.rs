//! What a fork has read by asking.

use manyworlds::{Code, World};

use super::open;
use crate::common::expect::gives_in;
use crate::common::world;

const RECORDS: &str = r#"
    $put("a/1", #{team: "red", age: 1, bio: "likes tea"});
    $put("a/2", #{team: "blue", age: 2, bio: "likes cake"});
    $put("b/1", #{team: "red"});"#;
const REDS: &str = r#"$query(#{find: ["?k"], where: [["?k", "team", "red"]]})"#;
const FIND: &str = r#"$find("a/", #{team: "red"})"#;
const OF_ONE: &str = r#"$query(#{find: ["?t"], where: [["a/1", "team", "?t"]]})"#;
const NEGATED: &str =
    r#"$query(#{find: ["?k"], where: [["?k", "age", 1], #{not: ["?k", "gone", true]}]})"#;
const ANY_FIELD: &str = r#"$query(#{find: ["?k"], where: [["?k", "?f", "red"]]})"#;
const SEARCH: &str = r#"$search("tea")"#;

/// What a fork asks, what its parent then does, and the key that is stale, if any.
const CASES: &[(&str, &str, &str)] = &[
    (REDS, r#"$patch("a/2", #{team: "red"})"#, "a/2"),
    (REDS, r#"$put("c", #{team: "red"})"#, "c"),
    (REDS, r#"$delete("a/1")"#, "a/1"),
    (
        REDS,
        r#"$patch("a/1", #{age: 9}); $put("c", #{age: 3}); $put("d", 1)"#,
        "",
    ),
    (FIND, r#"$put("a/3", #{team: "red"})"#, "a/3"),
    (
        FIND,
        r#"for i in 0..50 { $put(`0${i}`, 0); } $delete("a/1")"#,
        "a/1",
    ),
    (FIND, r#"$delete("b/1"); $patch("a/1", #{age: 9})"#, ""),
    (r#"$find("a/", #{})"#, r#"$put("a/3", #{})"#, "a/3"),
    (OF_ONE, r#"$put("a/1", "no map")"#, "a/1"),
    (OF_ONE, r#"$put("a/10", #{team: "red"})"#, ""),
    (NEGATED, r#"$patch("a/1", #{gone: true})"#, "a/1"),
    (ANY_FIELD, r#"$patch("a/2", #{hair: "red"})"#, "a/2"),
    (SEARCH, r#"$patch("a/1", #{age: 9})"#, "a/1"),
    (SEARCH, r#"$delete("a/2"); $put("c", "more tea")"#, ""),
];

fn stale_keys(fork: &World) -> String {
    let stale = fork
        .conflicts()
        .unwrap()
        .into_iter()
        .filter(|it| it.is_stale);
    Vec::from_iter(stale.map(|it| it.conflict.key.to_string())).join(" ")
}

#[test]
fn only_what_was_asked_for_is_stale_whoever_asked() {
    let askers = [
        "ASK",
        "let w = world::fork(); w.run(|| ASK); w.discard()",
        "world::map([1, 2], |i| ASK)",
        r#"infer::smc_infer(|| { ASK; sample(normal(0, 1)) }, 4, #{world_policy: "fork"})"#,
    ];
    for (store, key_prefix) in [("kb::", ""), (r#"db::open("s")."#, "s/")] {
        for (ask, change, stale) in CASES {
            for asker in askers {
                let main = world();
                let run = |world: &World, script: &str| {
                    let script = script
                        .replace("${", "%")
                        .replace('$', store)
                        .replace('%', "${");
                    world.eval(script).unwrap()
                };
                run(&main, &format!(r#"db::create("s"); {RECORDS}"#));
                let fork = main.fork().unwrap();
                run(
                    &fork,
                    &format!("{}; log::append(1)", asker.replace("ASK", ask)),
                );
                run(&main, change);
                let expected = if stale.is_empty() {
                    String::new()
                } else {
                    format!("{key_prefix}{stale}")
                };
                assert_eq!(
                    stale_keys(&fork),
                    expected,
                    "{asker}\n{store} {ask}\n{change}"
                );
                assert_eq!(fork.merge().is_ok(), stale.is_empty());
            }
        }
    }
}

#[test]
fn a_key_that_the_fork_had_replaced_does_not_count() {
    for ask in [REDS, FIND, OF_ONE] {
        let ask = ask.replace('$', "kb::");
        let put = r#"kb::put("a/1", #{team: "green"})"#;
        for (script, stale) in [
            (format!("{put}; {ask}"), ""),
            (format!("{put}; world::map([1], |i| {ask})"), ""),
            (format!("{ask}; {put}; {ask}"), "a/1"),
            (
                format!(
                    "let w = world::fork(); w.run(|| {{ {put}; {ask} }}); w.discard(); {ask}; log::append(1)"
                ),
                "a/1",
            ),
            (format!(r#"kb::patch("a/1", #{{age: 5}}); {ask}"#), "a/1"),
        ] {
            let main = world();
            main.eval(RECORDS.replace('$', "kb::")).unwrap();
            let fork = main.fork().unwrap();
            fork.eval(&script).unwrap();
            main.eval(r#"kb::patch("a/1", #{team: "grey"})"#).unwrap();
            assert_eq!(stale_keys(&fork), stale, "{script}");
        }
    }
}

#[test]
fn a_home_keeps_the_fields_that_were_read() {
    let folder = tempfile::tempdir().unwrap();
    {
        let fork = open(folder.path()).fork_named("count").unwrap();
        fork.eval(r#"kb::put("reds", kb::find("", #{"te:am": "red"}).len())"#)
            .unwrap();
    }
    let main = open(folder.path());
    let fork = main.named("count").unwrap();
    main.eval(r#"kb::put("a", #{age: 1})"#).unwrap();
    assert_eq!(stale_keys(&fork), "");
    main.eval(r#"kb::patch("a", #{"te:am": "red"})"#).unwrap();
    assert_eq!(fork.merge().unwrap_err().code(), Code::Conflict);
}

#[test]
fn a_parcel_brings_back_stores_and_the_fields_that_were_read() {
    let main = world();
    main.eval(r#"db::create("s").put("a", #{team: "red"})"#)
        .unwrap();
    let fork = main.fork().unwrap();
    let visitor = world().host().unpack(&fork.pack().unwrap(), &[]).unwrap();
    let count = r#"db::create("t").put("reds", db::open("s").find("", #{team: "red"}).len())"#;
    visitor.eval(count).unwrap();
    fork.claim(&visitor.pack().unwrap()).unwrap();
    gives_in(&fork, r#"db::open("t").get("reds")"#, "1");
    main.eval(r#"db::open("s").put("b", #{team: "red"})"#)
        .unwrap();
    assert_eq!(stale_keys(&fork), "s/b");
}

#[test]
fn a_listing_of_stores_is_stale_only_if_the_names_have_changed() {
    for (ask, change, code) in [
        ("db::list()", r#"db::create("new")"#, "conflict"),
        ("db::list()", r#"db::open("old").put("k", 1)"#, "none"),
        (
            r#"code_of(|| db::open("new"))"#,
            r#"db::create("new")"#,
            "conflict",
        ),
        (r#"db::open("old")"#, r#"db::create("new")"#, "none"),
    ] {
        let script = format!(
            r#"db::create("old"); let w = world::fork(); w.run(|| {{ {ask}; kb::put("k", 1) }});
            {change}; code_of(|| w.merge())"#
        );
        gives_in(&world(), &script, &format!("{code:?}"));
    }
}
