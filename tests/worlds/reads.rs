//! Which reads make a merge stale, and which do not.

use manyworlds::{Code, ForkOptions, MergeOptions, Side, World};
use serde_json::json;

use crate::common::expect::{all_fail, failure, gives, gives_in, value};
use crate::common::{builder, world};

const SETUP: &str = r#"kb::put("k", 1); kb::put("m", #{a: 1, b: 1}); kb::put("p/1", 1);"#;

/// The stale keys of a fork that does `work` and writes a file, once its parent has done `change`.
#[track_caller]
fn assert_stale(work: &str, change: &str, keys: &str) {
    let script = format!(
        r#"{SETUP} let w = world::fork(); w.run(|| {{ {work}; fs::write("f", ""); }}); {change};
           w.conflicts().filter(|c| c.stale == true).map(|c| c.key)"#
    );
    gives(&script, keys);
}

#[test]
fn keys_prefixes_counters_and_the_log_are_remembered() {
    assert_stale(r#"kb::get("k")"#, r#"kb::put("k", 2)"#, r#"["k"]"#);
    assert_stale(r#"kb::get("k")"#, r#"kb::delete("k")"#, r#"["k"]"#);
    assert_stale(r#"kb::has("x")"#, r#"kb::put("x", ())"#, r#"["x"]"#);
    assert_stale(r#"kb::keys("p/")"#, r#"kb::put("p/2", 1)"#, r#"["p/2"]"#);
    assert_stale("kb::scan()", r#"kb::delete("p/1")"#, r#"["p/1"]"#);
    assert_stale(
        r#"counter::get("c")"#,
        r#"counter::add("c", 1)"#,
        r#"["c"]"#,
    );
    assert_stale("log::len()", "log::append(1)", "[0]");
    assert_stale("log::entries(-1)", "log::append(1)", "[0]");
}

#[test]
fn what_was_not_read_or_ends_up_unchanged_is_not_stale() {
    assert_stale(r#"kb::get("k")"#, r#"kb::put("kk", 2)"#, "[]");
    assert_stale(r#"kb::keys("p/")"#, r#"kb::put("q/1", 2)"#, "[]");
    assert_stale(
        r#"kb::get("k")"#,
        r#"kb::put("k", 2); kb::put("k", 1)"#,
        "[]",
    );
    assert_stale(r#"fs::exists("g")"#, r#"fs::write("g", "")"#, "[]");
}

#[test]
fn a_key_that_the_fork_has_replaced_is_its_own() {
    for replace in [
        r#"kb::put("k", 5)"#,
        r#"kb::put("k", 1)"#,
        r#"kb::delete("k")"#,
    ] {
        for read in [
            r#"kb::get("k")"#,
            "kb::scan()",
            r#"world::fork().run(|| kb::get("k"))"#,
        ] {
            assert_stale(&format!("{replace}; {read}"), r#"kb::put("k", 2)"#, "[]");
            assert_stale(
                &format!("{read}; {replace}"),
                r#"kb::put("k", 2)"#,
                r#"["k"]"#,
            );
        }
    }
}

#[test]
fn a_patched_key_is_still_the_parents() {
    let change = r#"kb::patch("m", #{b: 2})"#;
    let patch = r#"kb::patch("m", #{a: 2})"#;
    assert_stale(patch, change, "[]");
    assert_stale(&format!(r#"{patch}; kb::get("m")"#), change, r#"["m"]"#);
    let in_child = format!(r#"let c = world::fork(); c.run(|| {patch}); c.merge(); kb::get("m")"#);
    assert_stale(&in_child, change, r#"["m"]"#);
    let replaced = format!(r#"kb::put("m", #{{}}); {patch}; kb::get("m")"#);
    assert_stale(&replaced, change, "[]");
}

#[test]
fn a_key_that_a_refresh_has_mixed_is_the_parents_again() {
    gives(
        r#"kb::put("m", #{a: 1, b: 1}); let w = world::fork();
           w.run(|| kb::put("m", #{a: 2, b: 1})); kb::patch("m", #{b: 2}); w.refresh();
           w.run(|| kb::put("copy", kb::get("m").b)); kb::patch("m", #{b: 3});
           code_of(|| w.merge())"#,
        r#""conflict""#,
    );
}

#[test]
fn patches_make_a_map_where_there_is_none_and_refuse_other_values() {
    gives(
        r#"let forks = [world::fork(), world::fork()];
           forks[0].run(|| kb::patch("new", #{a: 1})); forks[1].run(|| kb::patch("new", #{b: ()}));
           for w in forks { w.merge(); } kb::get("new")"#,
        r#"{"a": 1, "b": null}"#,
    );
    let refused = [
        r#"kb::put("k", 1); kb::patch("k", #{a: 1})"#,
        r#"kb::patch("k", 1)"#,
    ];
    all_fail(&world(), "bad_argument", &refused);
    all_fail(&world(), "not_data", &[r#"kb::patch("k", #{f: || 1})"#]);
}

#[test]
fn particles_searches_and_guests_read_for_their_owner() {
    let readers = [
        r#"infer::smc_infer(|| kb::get("k"), 500, #{world_policy: "fork"})"#,
        r#"mcts::search(#{actions: |s| [1], transition: |s, a| 1, terminal: |s| s == 1, reward: |s| kb::get("k")}, 0)"#,
        r#"interp::create(#{systems: ["kb"], capabilities: ["kb"]}).run(`kb::get("k")`)"#,
        r#"world::fork().start(|| savepoint("s", kb::get("k")))"#,
    ];
    for reader in readers {
        assert_stale(reader, r#"kb::put("k", 2)"#, r#"["k"]"#);
    }
}

#[test]
fn many_reads_are_all_remembered() {
    gives(
        r#"let w = world::fork(); w.run(|| { for i in 0..10000 { kb::has(`k${i % 5000}`); } log::append(1); });
           for i in 0..6000 { kb::put(`k${i}`, i); } w.conflicts().len()"#,
        "5000",
    );
}

#[test]
fn a_copy_has_the_reads_of_its_original_and_a_followed_counter_is_never_stale() {
    gives(
        r#"let w = world::fork(); w.run(|| kb::put("out", kb::get("k"))); let c = w.copy();
           kb::put("k", 1); code_of(|| c.merge())"#,
        r#""conflict""#,
    );
    gives(
        r#"let w = world::fork(#{mode: "following"}); w.run(|| kb::put("out", counter::get("c")));
           counter::add("c", 1); w.merge().status"#,
        r#""merged""#,
    );
}

#[test]
fn a_refresh_is_refused_too_and_one_that_succeeds_clears_the_reads() {
    gives(
        r#"let w = world::fork(); w.run(|| kb::put("out", kb::get("k"))); kb::put("k", 1);
           let refused = code_of(|| w.refresh(#{on_conflict: "child"}));
           w.refresh(#{stale: "accept"}); kb::put("k", 2);
           [refused, w.merge().status]"#,
        r#"["conflict", "merged"]"#,
    );
}

#[test]
fn accepting_stale_reads_settles_no_other_conflict() {
    gives(
        r#"let w = world::fork(); w.run(|| kb::put("k", [kb::get("k")])); kb::put("k", 1);
           [w.conflicts().len(), code_of(|| w.merge(#{stale: "accept"})),
            w.merge(#{stale: "accept", on_conflict: "child"}).status]"#,
        r#"[1, "conflict", "merged"]"#,
    );
}

/// A named world that has written a file, and whose parent has then changed `k`.
fn merge_after(read: impl FnOnce(&World)) -> Option<Code> {
    let main = world();
    let draft = main.fork_named("draft").unwrap();
    read(&draft);
    draft.eval(r#"fs::write("f", "")"#).unwrap();
    main.eval(r#"kb::put("k", 2)"#).unwrap();
    draft.merge().err().map(|error| error.code())
}

#[test]
fn the_hosts_unnamed_forks_read_for_their_parent_and_named_ones_once_they_are_merged() {
    const READ: &str = r#"kb::get("k")"#;
    let unnamed = |draft: &World| drop(draft.fork().unwrap().fork().unwrap().eval(READ));
    assert_eq!(merge_after(unnamed), Some(Code::Conflict));
    let leased = |draft: &World| {
        let scope = draft.scope(&ForkOptions::new()).unwrap();
        scope.fork().unwrap().eval(READ).unwrap();
    };
    assert_eq!(merge_after(leased), Some(Code::Conflict));
    for (settle, expected) in [
        (World::merge as fn(&World) -> _, Some(Code::Conflict)),
        (World::discard, None),
    ] {
        let named = |draft: &World| {
            let inner = draft.fork_named("inner").unwrap();
            inner.eval(READ).unwrap();
            settle(&inner).unwrap();
        };
        assert_eq!(merge_after(named), expected);
    }
    let failed = |draft: &World| drop(failure(draft, r#"throw kb::get("k")"#));
    assert_eq!(merge_after(failed), None);
}

#[test]
fn a_partial_merge_does_not_make_the_rest_stale() {
    let main = world();
    let draft = main.fork_named("draft").unwrap();
    draft
        .eval(r#"kb::put("k", [kb::get("k")]); fs::write("f", "")"#)
        .unwrap();
    draft.merge_with(&MergeOptions::new().only("kb")).unwrap();
    draft.merge().unwrap();
    gives_in(&main, "[kb::keys(), fs::list()]", r#"[["k"], ["f"]]"#);
}

#[test]
fn reads_and_marks_are_stored_with_a_named_world() {
    let home = tempfile::tempdir().unwrap();
    let open = || builder().home(home.path()).build().unwrap().main().unwrap();
    {
        let main = open();
        main.eval(SETUP).unwrap();
        let draft = main.fork_named("draft").unwrap();
        let work = r#"kb::get("k"); kb::put("p/own", 1); kb::keys("p/"); kb::patch("m", #{a: 2});"#;
        draft.eval(work).unwrap();
    }
    let stale_keys = |main: &World| {
        let conflicts = main.named("draft").unwrap().review().unwrap().conflicts;
        json!(Vec::from_iter(conflicts.items().map(|it| it.get("key"))))
    };
    {
        let main = open();
        let draft = main.named("draft").unwrap();
        draft.eval(r#"kb::get("m")"#).unwrap();
        let change =
            r#"kb::put("k", 2); kb::put("p/own", 1); kb::put("p/2", 1); kb::patch("m", #{b: 2});"#;
        main.eval(change).unwrap();
        assert_eq!(stale_keys(&main), json!(["k", "m", "p/2"]));
        draft.refresh(&MergeOptions::new().accept_stale()).unwrap();
    }
    let main = open();
    main.eval(r#"kb::put("k", 3)"#).unwrap();
    assert_eq!(stale_keys(&main), json!([]));
}

#[test]
fn a_review_token_covers_the_conflicts_that_were_shown() {
    let main = world();
    let draft = main.fork_named("draft").unwrap();
    draft.eval(r#"kb::put("k", 1)"#).unwrap();
    let merge = |token: &str| {
        draft.merge_with(&MergeOptions::new().on_conflict(Side::Child).reviewed(token))
    };
    let before = draft.review().unwrap().token;
    main.eval(r#"kb::put("k", 2)"#).unwrap();
    assert_eq!(merge(&before).unwrap_err().code(), Code::StaleReview);
    let review = draft.review().unwrap();
    let blind = review.clone().without_conflicts().token;
    assert_eq!(merge(&blind).unwrap_err().code(), Code::StaleReview);
    main.eval(r#"kb::put("other", 2)"#).unwrap();
    merge(&review.token).unwrap();
    assert_eq!(value(&main, r#"kb::get("k")"#), json!(1));
}

#[test]
fn a_diff_tells_a_stored_unit_from_an_absent_key() {
    gives(
        r#"kb::put("gone", ()); kb::put("emptied", 1); let w = world::fork();
           w.run(|| { kb::delete("gone"); kb::put("emptied", ()); kb::put("new", ()); kb::put("plain", 1); });
           w.diff().map(|c| [c.key, c.added, c.removed])"#,
        r#"[["emptied", false, false], ["gone", false, true], ["new", true, false], ["plain", null, null]]"#,
    );
}

#[test]
fn the_log_is_read_from_any_start() {
    gives(
        "for i in 0..3 { log::append(i); } [0, 1, 3, 9, -1, -9].map(|from| log::entries(from))",
        "[[0, 1, 2], [1, 2], [], [], [2], [0, 1, 2]]",
    );
}
