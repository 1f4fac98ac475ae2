//! Running in a child, comparing it with its parent, and ending it.

use manyworlds::{Code, RunOptions};

use crate::common::expect::{all_fail, gives, gives_in};
use crate::common::world;

const USES: [&str; 7] = [
    "run(\"1\")",
    "start(\"1\")",
    "resume(1)",
    "diff()",
    "conflicts()",
    "refresh()",
    "copy()",
];
const SETTLEMENTS: [&str; 3] = ["merge()", "discard()", "transfer(\"t\")"];

#[test]
fn a_transfer_takes_no_name_whose_record_is_anothers() {
    let main = crate::common::world();
    let options = manyworlds::RunOptions::new().name("job");
    main.run("1", &options).result.unwrap();
    main.fork_named("gone").unwrap().discard().unwrap();
    let draft = main.fork_named("draft").unwrap();
    draft.fork_named("own").unwrap().discard().unwrap();
    let transfer = |world: &manyworlds::World, name: &str| {
        let result = world.eval(format!("world::fork().transfer({name:?})"));
        result.is_ok()
    };
    assert!(!transfer(&main, "job") && !transfer(&draft, "job") && !transfer(&draft, "gone"));
    assert!(transfer(&draft, "own") && transfer(&main, "gone"));
    assert_eq!(main.runs().len(), 1);
}

#[test]
fn text_runs_in_a_copy_of_the_parents_interpreter() {
    gives(
        r#"let n = 1; let bump = || { n += 1; n }; fn double(x) { 2 * x } let w = world::fork(); n = 50;
           [w.run("bump.call(); double(n)"), w.run("n + extra", #{extra: 10}), n, code_of(|| w.run("1", #{f: || 1})), code_of(|| w.run("1 +"))]"#,
        r#"[4, 12, 50, "not_data", "syntax"]"#,
    );
}

#[test]
fn a_closure_carries_the_callers_variables_and_leaves_the_childs_alone() {
    gives(
        r#"let n = 1; let w = world::fork(); n = 2; w.run("fn who() { `child` } n = 7;"); fn who() { "parent" }
           [w.run(|| { n *= 10; [n, who()] }), w.run(|| n), n, w.run("[n, who()]"), w.run(|| world::fork().run("n"))]"#,
        r#"[[20, "parent"], 2, 2, [7, "child"], 7]"#,
    );
}

#[test]
fn only_data_and_ids_come_out() {
    gives(
        "world::fork().run(|| #{w: [world::fork()]}).w[0].describe().status",
        r#""open""#,
    );
    all_fail(
        &world(),
        "not_data",
        &[
            "world::fork().run(|| [|| 1])",
            "world::fork().run(|| world::snapshot())",
            "world::fork().start(|| savepoint(1, || 1))",
            "let w = world::fork(); w.start(|| savepoint(1, 1)); w.resume(|| 1)",
        ],
    );
}

#[test]
fn a_diff_is_sorted_and_omits_what_was_put_back() {
    gives(
        r#"kb::put("b", 1); kb::put("same", [1]); let w = world::fork();
           w.run(|| { log::append(5); kb::put("same", [1]); kb::delete("b"); kb::put("a", 2); fs::write("f", "x");
                      counter::add("c", 3); counter::add("d", 1); counter::add("d", -1); });
           w.diff().map(|c| [c.system, c.key, c.before, c.after])"#,
        r#"[["counter", "c", null, 3], ["fs", "f", null, "x"], ["kb", "a", null, 2], ["kb", "b", 1, null], ["log", 0, null, 5]]"#,
    );
}

#[test]
fn a_refresh_moves_the_basis_or_changes_nothing() {
    gives(
        r#"let w = world::fork(); kb::put("k", 1); kb::put("theirs", 1); log::append(1); w.run(|| kb::put("k", 2));
           let refused = [code_of(|| w.refresh()), w.run(|| [kb::keys(""), log::len()])];
           w.refresh(#{on_conflict: "child", stale: "accept"});
           [refused, w.diff().map(|c| [c.key, c.before, c.after]), kb::get("k"), w.merge().status, kb::scan("")]"#,
        r#"[["conflict", [["k"], 0]], [["k", 1, 2]], 1, "merged", {"k": 2, "theirs": 1}]"#,
    );
}

#[test]
fn only_the_owner_may_do_more_than_describe() {
    let main = world();
    main.eval("let me = world::current(); let w = world::fork(); let sibling = world::fork(); let grandchild = w.run(|| world::fork());").unwrap();
    for method in USES.iter().chain(&SETTLEMENTS) {
        all_fail(
            &main,
            "not_owner",
            &[
                &format!("me.{method}"),
                &format!("grandchild.{method}"),
                &format!("w.run(|| w.{method})"),
                &format!("w.run(|| me.{method})"),
                &format!("w.run(|| sibling.{method})"),
                &format!("infer::enumerate(|| w.{method})"),
            ],
        );
        all_fail(
            &main.fork().unwrap(),
            "not_owner",
            &[&format!("sibling.{method}")],
        );
    }
    gives_in(
        &main,
        "w.run(|| [me, w, sibling, grandchild].map(|x| x.describe().status))",
        r#"["open", "open", "open", "open"]"#,
    );
}

#[test]
fn a_settled_world_only_describes_itself() {
    for (first, other) in [("merge()", "discard()"), ("discard()", "merge()")] {
        let main = world();
        main.eval(format!("let w = world::fork(); let d = w.{first};"))
            .unwrap();
        gives_in(
            &main,
            &format!("[w.{first} == d, w.describe() == d]"),
            "[true, true]",
        );
        for method in USES.iter().chain(&[other, SETTLEMENTS[2]]) {
            all_fail(&main, "already_settled", &[&format!("w.{method}")]);
        }
    }
}

#[test]
fn open_children_stand_in_the_way() {
    let main = world();
    main.eval(
        "let w = world::fork(); let g = w.run(|| world::fork()); let gg = w.run(|| g.run(|| world::fork()));",
    )
    .unwrap();
    all_fail(
        &main,
        "open_children",
        &["w.merge()", "w.transfer(\"t\")", "w.copy()"],
    );
    gives_in(
        &main,
        "w.discard(); [g, gg].map(|x| x.describe().status)",
        r#"["discarded", "discarded"]"#,
    );
    let stored = main.run("world::fork(); savepoint(1, 1)", &RunOptions::new());
    assert_eq!(stored.result.unwrap_err().code(), Code::OpenChildren);

    let named = main.fork_named("outer").unwrap();
    named.eval("world::fork().transfer(\"inner\")").unwrap();
    assert_eq!(named.discard().unwrap_err().code(), Code::OpenChildren);
    assert_eq!(named.merge().unwrap_err().code(), Code::OpenChildren);
    gives_in(&named, "1", "1");
    main.named("inner").unwrap().discard().unwrap();
    named.discard().unwrap();
}

#[test]
fn only_durable_worlds_transfer_and_only_to_unused_names() {
    let main = world();
    let transfer = "world::fork().transfer(\"t\")";
    all_fail(
        &main,
        "not_granted",
        &[
            &format!("world::fork().run(|| {transfer})"),
            &format!("infer::enumerate(|| {transfer})"),
        ],
    );
    all_fail(&main.fork().unwrap(), "not_granted", &[transfer]);
    assert_eq!(
        main.run(transfer, &RunOptions::new())
            .result
            .unwrap_err()
            .code(),
        Code::NotGranted
    );
    main.eval(format!("{transfer}; let w = world::fork();"))
        .unwrap();
    all_fail(
        &main,
        "bad_argument",
        &[
            "w.transfer(\"t\")",
            "w.transfer(\"main\")",
            "w.transfer(\"\")",
            "w.transfer(1)",
        ],
    );
    gives_in(&main, "w.transfer(\"u\").owner", r#""host""#);
}

#[test]
fn dropping_a_fork_discards_it() {
    let main = world();
    main.mint("tokens", 5).unwrap();
    let fork = main
        .fork_with(None, &manyworlds::ForkOptions::new().grant("tokens", 5))
        .unwrap();
    let child = fork.eval("world::fork(#{grant: #{tokens: 2}})").unwrap();
    drop(fork);
    main.set("child", child).unwrap();
    gives_in(
        &main,
        "[child.describe().status, budget::balance().tokens]",
        r#"["discarded", 5]"#,
    );
}
