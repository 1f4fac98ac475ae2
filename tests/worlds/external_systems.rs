//! An embedder's systems: prechecked, journaled and resumable.

use manyworlds::{Code, World};

use crate::common::builder;
use crate::common::expect::{all_fail, failure, gives_in};
use crate::common::notes::Notes;

/// A world with the systems `a` and `b`, which merge in that order.
pub fn with_two() -> (World, Notes, Notes) {
    let a = Notes::default();
    let b = Notes::default();
    (
        b.install(a.install(builder(), "a"), "b")
            .build()
            .unwrap()
            .main()
            .unwrap(),
        a,
        b,
    )
}

pub const WRITE: &str = r#"a::add("x"); b::add("y"); counter::add("n", 1);"#;
pub const READ: &str = r#"[a::all(), b::all(), counter::get("n")]"#;

#[test]
fn it_forks_diffs_refreshes_merges_and_rolls_back() {
    let (main, a, _) = with_two();
    gives_in(
        &main,
        r#"a::add("base"); let then = world::snapshot(); let w = world::fork(); a::add("parent"); w.run(|| a::add("child"));
           code_of(|| w.run(|| { a::add("undone"); throw 0; }));
           let past = world::fork(#{snapshots: #{a: then.a}}); let seen = past.run(|| a::all()); past.discard();
           w.refresh(); let copy = w.copy();
           [seen, w.diff().map(|c| [c.system, c.key]), a::all(), copy.merge().status, a::all()]"#,
        r#"[["base"], [["a", "child"]], ["base", "parent"], "merged", ["base", "parent", "child"]]"#,
    );
    a.books().assert_tidy();
}

#[test]
fn a_reader_can_merge_its_children() {
    let (main, a, _) = with_two();
    gives_in(
        &main,
        r#"let w = world::fork(#{rights: #{a: "read"}});
           w.run(|| { let g = world::fork(); g.run(|| kb::put("k", 1)); g.refresh(); g.merge(); });
           [code_of(|| w.run(|| a::add("x"))), w.merge().status, kb::get("k")]"#,
        r#"["not_granted", "merged", 1]"#,
    );
    assert!(a.books().merges.is_empty());
}

#[test]
fn every_system_is_prechecked_before_any_is_merged() {
    let (main, a, b) = with_two();
    main.eval(format!(
        "let w = world::fork(); w.run(|| {{ {WRITE} kb::put(\"k\", 1); }});"
    ))
    .unwrap();
    b.books().has_conflict = true;
    gives_in(
        &main,
        "[code_of(|| w.merge()), w.conflicts().map(|c| c.system)]",
        r#"["conflict", ["b"]]"#,
    );
    b.books().has_conflict = false;
    b.books().failing = "precheck";
    all_fail(&main, "io", &["w.merge()"]);
    b.books().failing = "";
    all_fail(&main, "conflict", &["kb::put(\"k\", 2); w.merge()"]);
    gives_in(&main, READ, "[[], [], 0]");
    assert!(a.books().merges.is_empty());
}

#[test]
fn a_half_merged_fork_can_be_copied_or_discarded() {
    let (main, a, b) = with_two();
    b.books().failing = "merge";
    all_fail(
        &main,
        "io",
        &[&format!(
            "let w = world::fork(); w.run(|| {{ {WRITE} }}); w.merge()"
        )],
    );
    gives_in(
        &main,
        "let w = world::children()[0]; w.copy().discard(); [code_of(|| w.run(|| a::add(\"z\"))), w.discard().systems.a.status]",
        r#"["already_settled", "merged"]"#,
    );
    gives_in(&main, READ, r#"[["x"], [], 0]"#);
    a.books().assert_tidy();
    b.books().assert_tidy();
}

#[test]
fn a_failed_refresh_changes_nothing() {
    let (main, _, b) = with_two();
    main.eval(format!("let w = world::fork(); {WRITE}"))
        .unwrap();
    b.books().failing = "refresh";
    gives_in(
        &main,
        &format!("[code_of(|| w.refresh()), w.run(|| {READ})]"),
        r#"["io", [[], [], 0]]"#,
    );
}

#[test]
fn a_failed_fork_keeps_no_branch_and_no_money() {
    let (main, a, b) = with_two();
    main.mint("tokens", 5).unwrap();
    b.books().max_forks = Some(0);
    gives_in(
        &main,
        "[code_of(|| world::fork(#{grant: #{tokens: 5}})), world::children(), budget::balance().tokens]",
        r#"["io", [], 5]"#,
    );
    assert_eq!(a.books().discarded, [1]);
}

#[test]
fn descendants_are_discarded_newest_first() {
    let (main, a, _) = with_two();
    main.eval("let w = world::fork(); w.run(|| { world::fork().run(|| world::fork()); world::fork(); }); w.discard();").unwrap();
    assert_eq!(a.books().discarded, [4, 3, 2, 1]);
    failure(&main, "world::fork(); world::fork(); throw 0;");
    assert_eq!(a.books().discarded[4..], [6, 5]);
    main.eval("world::fork();").unwrap();
    drop(main);
    a.books().assert_tidy();
}

#[test]
fn a_failure_to_clean_up_is_kept_for_a_retry() {
    let (main, a, b) = with_two();
    main.eval(format!("let w = world::fork(); w.run(|| {{ {WRITE} }});"))
        .unwrap();
    a.books().failing = "discard";
    all_fail(&main, "io", &["w.merge()"]);
    gives_in(&main, READ, r#"[["x"], ["y"], 1]"#);
    assert_eq!(main.leftovers(), [main.eval("w.merge()").unwrap()]);
    assert_eq!(main.retry_cleanup().unwrap_err().code(), Code::Io);
    a.books().failing = "";
    main.retry_cleanup().and(main.retry_cleanup()).unwrap();
    assert_eq!(main.leftovers(), []);
    a.books().assert_tidy();
    b.books().assert_tidy();
}

#[test]
fn a_shared_system_is_never_forked_and_never_simulated() {
    let notes = Notes::default();
    notes.books().is_shared = true;
    let main = notes
        .install(builder(), "a")
        .build()
        .unwrap()
        .main()
        .unwrap();
    gives_in(
        &main,
        r#"let w = world::fork(); w.run(|| a::add("x")); [w.diff(), w.merge().systems.a.mode, "a" in world::snapshot()]"#,
        r#"[[], "shared", false]"#,
    );
    main.eval("fn ran(s) { throw 0; } let f = Fn(\"ran\"); let env = #{actions: f, transition: f, terminal: f, reward: f};").unwrap();
    all_fail(
        &main,
        "shared_system",
        &[
            "mcts::search(env, 0)",
            "infer::smc_infer(|| ran(0), 2, #{world_policy: \"fork\"})",
            "infer::kernel_infer(|| ran(0), 2, #{world_policy: \"fork\"})",
            "infer::enumerate(|| ran(0), #{world_policy: \"fork\"})",
        ],
    );
    all_fail(
        &main,
        "thrown",
        &[
            "mcts::search(env, 0, #{systems: [\"kb\"]})",
            "infer::smc_infer(|| ran(0), 2)",
        ],
    );
    let books = notes.books();
    assert_eq!(
        (books.forks, books.merges.len(), books.discarded.len()),
        (0, 0, 0)
    );
}
