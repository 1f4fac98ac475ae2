//! Errors as scripts catch them, and what a failed evaluation leaves behind.

use manyworlds::{CancelToken, Code, Limits, Script};

use crate::common::expect::{all_fail, failure, gives, gives_in};
use crate::common::{builder, world};

#[test]
fn a_thrown_value_is_caught_as_it_is_and_any_other_error_as_a_map() {
    gives(
        "let got; try { throw [1, 2]; } catch (e) { got = e; } got",
        "[1, 2]",
    );
    gives(
        "let got;\n  try { budget::spend(#{tokens: 101}); } catch (e) { got = e; }
         [got.code, type_of(got.message), got.line, type_of(got.position)]",
        r#"["budget_exceeded", "string", 2, "i64"]"#,
    );
}

#[test]
fn an_error_from_another_world_is_a_map_without_handles() {
    let ways = [
        "world::fork().run(f)",
        "world::fork().start(f)",
        "infer::smc_infer(f, 2)",
        "infer::kernel_infer(f, 2)",
        "infer::enumerate(f)",
        "world::fork(#{stubs: #{\"clock::now\": f}}).run(|| clock::now())",
        "mcts::search(#{actions: |s| [], transition: |s, a| s, terminal: |s| true, reward: |s| f.call()}, 0)",
    ];
    for way in ways {
        for thrown in [
            "5",
            "world::current()",
            "[|| 1]",
            "#{w: world::fork(), s: world::snapshot()}",
        ] {
            let script = format!(
                "let f = || {{ throw {thrown}; }}; let got;
                 try {{ {way}; }} catch (e) {{ got = e; }}
                 kb::put(\"only data can be stored\", got);
                 [type_of(got), got.code, got.line]"
            );
            gives(&script, r#"["map", "thrown", 1]"#);
        }
    }
}

#[test]
fn an_unknown_option_is_refused() {
    all_fail(
        &world(),
        "bad_argument",
        &[
            "world::fork(#{x: 1})",
            "world::fork(#{limits: #{x: 1}})",
            "world::fork(5)",
            "interp::create(#{x: 1})",
            "world::fork().merge(#{x: 1})",
            "world::fork().merge(#{on_conflict: \"mine\"})",
            "world::fork().refresh(#{x: 1})",
            "world::fork().copy(#{x: 1})",
        ],
    );
}

#[test]
fn a_failure_undoes_variables_functions_systems_and_forks() {
    let main = world();
    main.eval(r#"let n = 1; let bump = || { n += 1 }; fn f() { 1 } kb::put("k", 1);"#)
        .unwrap();
    let script = r#"bump.call(); let late = 1; fn f() { 2 } kb::put("k", 2); fs::write("a", "");
                    log::append(1); counter::add("c", 1); world::fork().run(|| world::fork()); throw 0;"#;
    assert_eq!(failure(&main, script).code(), Code::Thrown);
    gives_in(
        &main,
        r#"[n, f(), kb::get("k"), fs::list(""), log::len(), counter::get("c"), world::children(), is_def_var("late")]"#,
        "[1, 1, 1, [], 0, 0, [], false]",
    );
}

#[test]
fn settling_a_child_of_the_same_evaluation_rolls_back_with_it() {
    for settle in ["merge()", "refresh()", "discard()", "copy().merge()"] {
        let main = world();
        let script = format!(
            r#"kb::put("before", 1); let w = world::fork(); w.run(|| kb::put("child", 1)); w.{settle};
               throw "late";"#
        );
        assert_eq!(failure(&main, &script).message(), "late");
        gives_in(&main, "[kb::keys(), world::children()]", "[[], []]");
    }
}

#[test]
fn settling_an_older_child_or_a_transfer_is_a_commit_point_and_the_error_says_so() {
    for (settle, kept, children) in [
        ("older.merge()", r#"["before", "child"]"#, 1),
        ("older.copy().merge()", r#"["before", "child"]"#, 1),
        ("older.refresh()", r#"["before"]"#, 2),
        ("world::fork().transfer(\"t\")", r#"["before"]"#, 2),
        ("older.discard()", "[]", 0),
    ] {
        let main = world();
        main.eval(r#"let n = 1; let older = world::fork(); older.run(|| kb::put("child", 1));"#)
            .unwrap();
        let script = format!(
            r#"n = 2; kb::put("before", 1); let early = world::fork(); {settle};
               kb::put("after", 1); let late = world::fork(); throw 0;"#
        );
        let error = failure(&main, &script);
        assert_eq!(error.code(), Code::Thrown);
        assert_eq!(error.message().contains("were kept"), kept != "[]");
        gives_in(
            &main,
            r#"[n, kb::keys(""), world::children().len()]"#,
            &format!("[1, {kept}, {children}]"),
        );
    }
}

#[test]
fn a_refused_merge_is_no_commit_point() {
    let main = world();
    main.eval(r#"let w = world::fork(); w.run(|| kb::put("k", 1));"#)
        .unwrap();
    assert_eq!(
        failure(&main, r#"kb::put("k", 2); w.merge()"#).code(),
        Code::Conflict
    );
    gives_in(
        &main,
        r#"[kb::has("k"), w.merge().status, kb::get("k")]"#,
        r#"[false, "merged", 1]"#,
    );
}

#[test]
fn work_in_older_children_and_spending_stand() {
    let main = world();
    main.mint("tokens", 100).unwrap();
    main.eval("let w = world::fork(); let gone = world::fork();")
        .unwrap();
    failure(
        &main,
        r#"w.run(`let own = 7; kb::put("k", 1);`); gone.discard(); budget::spend(#{tokens: 5});
           world::fork(#{grant: #{tokens: 30}}).run(|| budget::spend(#{tokens: 10})); throw 0;"#,
    );
    gives_in(
        &main,
        r#"[w.run(`[own, kb::get("k")]`), gone.describe().status, budget::balance()]"#,
        r#"[[7, 1], "discarded", {"tokens": 85}]"#,
    );
}

#[test]
fn a_child_rolls_back_alone() {
    gives(
        r#"let w = world::fork(); w.run(`let n = 1; kb::put("a", 1);`); kb::put("own", 1);
           [code_of(|| w.run(`n = 2; kb::put("b", 1); world::fork(); 1 / 0`)),
            w.run(`[n, kb::keys(""), world::children()]`), kb::keys("")]"#,
        r#"["runtime", [1, ["a"], []], ["own"]]"#,
    );
    gives(
        r#"let w = world::fork(); [code_of(|| w.run(|| { kb::put("a", 1); || 1 })), w.diff()]"#,
        r#"["not_data", []]"#,
    );
}

#[test]
fn a_world_is_usable_after_a_limit_or_a_cancellation() {
    let token = CancelToken::new();
    let limits = Limits {
        fuel: Some(2_000_000),
        memory: 8 << 20,
        ..Limits::default()
    };
    let cancel = token.clone();
    let main = builder()
        .limits(limits)
        .on_print(move |_| cancel.cancel())
        .build()
        .unwrap()
        .main()
        .unwrap();
    main.eval("let w = world::fork();").unwrap();
    let hostile = [
        ("loop {}", Code::LimitFuel),
        (r#"let s = "x"; loop { s += s; }"#, Code::LimitMemory),
        ("print(0); loop {}", Code::Cancelled),
    ];
    for (body, code) in hostile {
        let script = format!(
            r#"kb::put("k", 1); try {{ w.run(|| {{ kb::put("k", 1); {body} }}); }} catch {{}}"#
        );
        assert_eq!(
            main.eval(Script::new(&script).cancelled_by(&token))
                .unwrap_err()
                .code(),
            code
        );
        gives_in(
            &main,
            r#"[kb::has("k"), w.run(|| kb::has("k"))]"#,
            "[false, false]",
        );
    }
}
