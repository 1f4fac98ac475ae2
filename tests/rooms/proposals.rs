use manyworlds::{Capability, Code, Declaration, MergeOptions, RunOptions, Settle, World};

use crate::common::expect::{all_fail, gives_in};
use crate::common::notes::Notes;
use crate::common::{builder, show, world};

/// A proposal named `p` that has run `change`, with one check.
fn proposed(main: &World, change: &str, check: &str) -> World {
    let script = manyworlds::Script::new(
        r#"let w = world::fork(); w.run(change); w.propose("p", #{why: "because", checks: [check]})"#,
    );
    main.eval(script.input("change", change).input("check", check))
        .unwrap();
    main.named("p").unwrap()
}

#[test]
fn a_check_sees_both_sides_and_a_refusal_changes_nothing() {
    let main = world();
    let check = r#"kb::get("a") + kb::get("b") <= 100"#;
    let proposal = proposed(&main, r#"kb::put("a", 55); kb::put("c", 1)"#, check);
    show(&main, r#"kb::put("b", 60)"#);
    let error = proposal.merge().unwrap_err();
    assert_eq!(error.code(), Code::CheckFailed);
    assert_eq!(error.field("check").unwrap().as_str(), Some(check));
    gives_in(&main, "kb::keys()", r#"["b"]"#);
    show(&main, r#"kb::put("b", 45)"#);
    proposal.merge().unwrap();
    gives_in(&main, "kb::keys()", r#"["a", "b", "c"]"#);
}

#[test]
fn a_check_that_does_anything_but_give_true_refuses() {
    let main = world();
    main.mint("tokens", 5).unwrap();
    show(&main, "let secret = true; fn yes() { true }");
    let checks = [
        "false",
        "1",
        r#""true""#,
        "",
        "throw true",
        "true +",
        "secret",
        "yes()",
        "own",
        r#"kb::put("k", 2); true"#,
        r#"chat::post("x"); true"#,
        r#"let w = world::fork(); w.run(|| kb::put("k", 2)); true"#,
        r#"world::fork().transfer("t"); true"#,
        "clock::now(); true",
        "budget::spend(#{tokens: 1}); true",
        "fn deep(n) { deep(n + 1) } deep(0)",
        "blob(1 << 40); true",
        "loop {}",
    ];
    for check in checks {
        let proposal = proposed(&main, r#"let own = true; kb::put("k", 1)"#, check);
        let error = proposal.merge().expect_err(check);
        assert_eq!(error.code(), Code::CheckFailed, "{check}: {error}");
        proposal.discard().unwrap();
    }
    gives_in(
        &main,
        "[kb::keys(), budget::balance().tokens, world::children().len()]",
        "[[], 5, 0]",
    );
}

#[test]
fn one_check_leaves_nothing_for_the_next() {
    let main = world();
    let fork = main.fork().unwrap();
    let checks = [
        "let x = 1; world::fork(); true",
        r#"world::children().is_empty() && { let found = true; try { x; } catch { found = false; } !found }"#,
    ];
    fork.propose("", &checks).unwrap();
    fork.merge().unwrap();
}

#[test]
fn a_fork_cannot_replace_a_module_that_judges_it() {
    let main = world();
    show(
        &main,
        r#"fs::write("rules.rhai", `fn ok() { kb::get("n") < 10 }`)"#,
    );
    let change = r#"fs::write("rules.rhai", "fn ok() { true }");
                    fs::write("added.rhai", "fn ok() { true }");
                    kb::put("n", 50)"#;
    for check in [
        r#"import "rules" as rules; rules::ok()"#,
        r#"world::fork().run(`import "rules" as rules; rules::ok()`)"#,
    ] {
        let proposal = proposed(&main, change, check);
        assert_eq!(proposal.merge().unwrap_err().code(), Code::CheckFailed);
        proposal.discard().unwrap();
    }
    let check =
        r#"import "added" as added; added::ok() && fs::read("rules.rhai").contains("true")"#;
    proposed(&main, change, check).merge().unwrap();
}

#[test]
fn a_part_is_checked_as_it_would_merge_and_a_side_as_it_would_win() {
    let main = world();
    let change = r#"kb::put("debit", 5); kb::put("credit", 5)"#;
    let proposal = proposed(&main, change, r#"kb::get("debit") == kb::get("credit")"#);
    let refusal = |options| proposal.merge_with(&options).unwrap_err().code();
    assert_eq!(
        refusal(MergeOptions::new().only("kb:debit")),
        Code::CheckFailed
    );
    show(&main, r#"kb::put("credit", 7)"#);
    assert_eq!(refusal(MergeOptions::new()), Code::Conflict);
    let side = |side| MergeOptions::new().on_conflict(side);
    assert_eq!(refusal(side(manyworlds::Side::Parent)), Code::CheckFailed);
    proposal.merge_with(&side(manyworlds::Side::Child)).unwrap();
}

#[test]
fn a_check_sees_an_embedders_system_merged_and_leaves_no_branch() {
    let notes = Notes::default();
    let host = notes.install(builder(), "notes").build().unwrap();
    let main = host.main().unwrap();
    let proposal = proposed(&main, r#"notes::add("b")"#, r#"notes::all() == ["a", "b"]"#);
    assert_eq!(proposal.merge().unwrap_err().code(), Code::CheckFailed);
    gives_in(&main, "notes::all()", "[]");
    show(&main, r#"notes::add("a")"#);
    proposal.merge().unwrap();
    gives_in(&main, "notes::all()", r#"["a", "b"]"#);
    let merges = notes.books().merges.clone();
    assert_eq!(merges.iter().filter(|id| **id == proposal.id()).count(), 1);
    notes.books().assert_tidy();
}

#[test]
fn a_wrong_proposal_leaves_the_child_with_its_script() {
    let main = world();
    show(&main, "let w = world::fork();");
    all_fail(
        &main,
        "bad_argument",
        &[
            r#"w.propose("p", #{checks: "true"})"#,
            r#"w.propose("p", #{checks: [|| true]})"#,
            r#"w.propose("p", #{why: 1})"#,
            r#"w.propose("p", #{by: "ann"})"#,
            r#"w.propose("")"#,
        ],
    );
    all_fail(
        &main,
        "limit_size",
        &[
            r#"w.propose("p", #{why: "x".repeat(20000)})"#,
            r#"w.propose("p", #{checks: (0..10000).map(|n| `${n} > 0`)})"#,
        ],
    );
    let outcome = main.evaluate(r#"w.propose("p", #{checks: ["1 +"]}).owner"#);
    assert_eq!(outcome.result.unwrap().as_str(), Some("host"));
    assert!(outcome.warnings[0].contains("can never merge, since a check cannot run: syntax"));
    all_fail(&main, "not_owner", &["w.merge()"]);
}

#[test]
fn a_check_that_could_never_pass_is_refused_since_none_can_be_taken_back() {
    let main = world();
    main.eval("let own = 1; fn helper() { true }").unwrap();
    let proposal = proposed(&main, "", "true");
    for (check, code) in [
        (r#"kb::gett("a") == 1"#, Code::Runtime),
        ("own == 1", Code::Runtime),
        ("helper()", Code::Runtime),
        ("tool::test().status == 0", Code::EffectDenied),
        ("clock::now() > 0", Code::EffectDenied),
    ] {
        assert_eq!(
            proposal.propose("", &[check]).unwrap_err().code(),
            code,
            "{check}"
        );
    }
    let stubbed = r#"world::fork(#{stubs: #{"tool::t": || true}}).run(|| tool::t())"#;
    proposal.propose("", &[stubbed]).unwrap();
    proposal.merge().unwrap();
}

#[test]
fn proposing_again_only_adds() {
    let main = world();
    let proposal = proposed(&main, "", "false");
    proposal.propose("on second thoughts", &["true"]).unwrap();
    assert_eq!(
        proposal.propose("", &["("]).unwrap_err().code(),
        Code::Syntax
    );
    let held = proposal.proposal().unwrap().unwrap();
    assert_eq!(held.why, "because");
    assert_eq!(held.checks, ["false", "true"]);
    assert_eq!(held.comments[0].text, "on second thoughts");
    assert_eq!(main.comment("hm").unwrap_err().code(), Code::BadArgument);
    assert_eq!(proposal.comment(" ").unwrap_err().code(), Code::BadArgument);
}

#[test]
fn a_home_keeps_a_proposal_and_then_its_history_does() {
    let home = tempfile::tempdir().unwrap();
    let open = |actor: &str| {
        let host = builder().home(home.path()).merge_check("main", "1 < 2");
        let main = host.build().unwrap().main().unwrap();
        main.acting_as(actor).unwrap()
    };
    let id = proposed(&open("ann"), r#"kb::put("a", 1)"#, "true").id();
    show(&open("bob").named("p").unwrap(), r#"kb::put("b", 1)"#);
    show(&open("cy").named("p").unwrap(), r#"kb::get("b")"#);
    open("cy").named("p").unwrap().comment("fine").unwrap();

    let shown = open("dee").named("p").unwrap().review().unwrap().proposal;
    let proposal = shown.clone().unwrap();
    assert_eq!(proposal.id, id);
    assert_eq!(proposal.by.as_deref(), Some("ann"));
    assert_eq!(proposal.authors, ["ann", "bob"]);
    assert_eq!(proposal.host_checks, ["1 < 2"]);
    assert_eq!(proposal.comments[0].by, "cy");

    open("dee").named("p").unwrap().merge().unwrap();
    show(&open("eve"), r#"kb::put("c", 1)"#);
    let main = open("eve");
    let [later, merge] = &main.history().unwrap()[..] else {
        panic!()
    };
    assert_eq!(later.proposal, None);
    assert_eq!(merge.by, "dee");
    assert_eq!(merge.proposal, shown);
    gives_in(&main, "world::history()[1].proposal.why", r#""because""#);
}

#[test]
fn history_keeps_a_proposal_that_changed_nothing() {
    let home = tempfile::tempdir().unwrap();
    let main = builder().home(home.path()).build().unwrap().main().unwrap();
    proposed(&main, "", "true").merge().unwrap();
    show(&main, "1");
    let history = main.history().unwrap();
    assert_eq!(history.len(), 1);
    assert_eq!(history[0].what, "merge p: no changes");
    assert_eq!(main.show_commit(1).unwrap().changes, []);
}

#[test]
fn a_run_its_receipts_its_proposal_and_its_merge_have_one_id() {
    let home = tempfile::tempdir().unwrap();
    let price = Declaration::new("shop::price()", "The price.").effect("shop");
    let host = builder().capability(Capability::inline(price, |_, (): ()| Ok(4)));
    let main = host.home(home.path()).build().unwrap().main().unwrap();
    let options = RunOptions::new().name("job").settle(Settle::Review);
    let script = r#"kb::put("k", shop::price())"#;
    main.run(script, &options).result.unwrap();
    let job = main.named("job").unwrap();
    job.propose("it is time", &["true"]).unwrap();
    let id = job.proposal().unwrap().unwrap().id;
    job.merge().unwrap();
    assert_eq!(main.run_infos()[0].id, id);
    assert_eq!(main.receipts().unwrap()[0].within, id);
    assert_eq!(main.history().unwrap()[0].world.as_ref(), Some(&id));
}
