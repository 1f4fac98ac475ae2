//! An embedder's capabilities: effect classes, costs, receipts and stubs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use manyworlds::{
    Capability, Code, Declaration, Error, Host, Limits, ReceiptOutcome, Result, World,
};

use crate::common::expect::{all_fail, failure, gives, gives_in};
use crate::common::{builder, world};

/// A world with 100 tokens and `llm::ask(used?)`, which reserves 10, and how often that has run.
fn with_llm() -> (World, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let declaration = Declaration::new("llm::ask(used?)", "Asks.")
        .effect("net")
        .effect("llm")
        .cost("tokens", 10);
    let ask = Capability::blocking(declaration, move |call, (used,): (Option<i64>,)| {
        counted.fetch_add(1, SeqCst);
        call.kb_put("asked", true)?;
        match used {
            Some(-1) => return Err(Error::new(Code::ToolFailed, "no answer")),
            Some(-2) => panic!("the client broke"),
            Some(used) => call.report_cost("tokens", used),
            None => {}
        }
        Ok("answer")
    });
    let main = builder().capability(ask).build().unwrap().main().unwrap();
    main.mint("tokens", 100).unwrap();
    (main, calls)
}

fn receipts(world: &World) -> Vec<(ReceiptOutcome, i64)> {
    let receipts = world.receipts().unwrap().into_iter();
    receipts
        .map(|receipt| (receipt.outcome, receipt.cost.values().sum()))
        .collect()
}

#[test]
fn a_call_needs_every_class_and_the_money() {
    let (main, calls) = with_llm();
    all_fail(
        &main,
        "effect_denied",
        &[r#"world::fork(#{effects: ["net"], grant: #{tokens: 10}}).run(|| llm::ask())"#],
    );
    all_fail(
        &main,
        "budget_exceeded",
        &["world::fork(#{grant: #{tokens: 9}}).run(|| llm::ask())"],
    );
    all_fail(
        &main,
        "not_granted",
        &["world::fork(#{capabilities: [], grant: #{tokens: 10}}).run(|| llm::ask())"],
    );
    assert_eq!(
        (calls.load(SeqCst), main.balance().unwrap()["tokens"]),
        (0, 100)
    );
    let refusals = ["effect_denied", "budget_exceeded", "not_granted"];
    assert_eq!(
        receipts(&main),
        refusals.map(|code| (ReceiptOutcome::Refused(code.into()), 0))
    );
}

#[test]
fn a_reported_cost_replaces_the_reservation_as_far_as_the_wallet_reaches() {
    let (main, _) = with_llm();
    gives_in(
        &main,
        "[(), 3, 0, 25, 1000].map(|used| { llm::ask(used); budget::balance().tokens })",
        "[90, 87, 87, 62, 0]",
    );
    assert_eq!(
        receipts(&main),
        [10, 3, 0, 25, 62].map(|paid| (ReceiptOutcome::Done, paid))
    );
    assert_eq!(main.totals().spent, main.totals().minted);
}

#[test]
fn a_failed_call_is_paid_for_and_writes_nothing() {
    let (main, calls) = with_llm();
    gives_in(
        &main,
        r#"[[-1, -2, "wrong"].map(|used| code_of(|| llm::ask(used))), kb::has("asked"), budget::balance().tokens]"#,
        r#"[["tool_failed", "runtime", "bad_argument"], false, 80]"#,
    );
    let failed = |code: &str, paid| (ReceiptOutcome::Failed(code.into()), paid);
    assert_eq!(
        receipts(&main),
        [
            failed("tool_failed", 10),
            failed("runtime", 10),
            failed("bad_argument", 0)
        ]
    );
    assert_eq!(calls.load(SeqCst), 2);
}

#[test]
fn a_call_is_served_in_the_selected_world_and_its_receipt_outlasts_it() {
    let (main, _) = with_llm();
    let script = "fn helper() { llm::ask() } let w = world::fork(#{grant: #{tokens: 10}}); w.run(|| helper());";
    gives_in(
        &main,
        &format!(r#"{script} [kb::has("asked"), w.run(|| kb::has("asked"))]"#),
        "[false, true]",
    );
    let id = main.eval("w.discard().id").unwrap().to_string();
    let [receipt] = &main.receipts().unwrap()[..] else {
        panic!("one call leaves one receipt")
    };
    assert_eq!(
        (&receipt.world, &receipt.within, receipt.capability.as_str()),
        (&id, &main.id(), "llm::ask")
    );
    assert_eq!(receipt.effects, ["net", "llm"]);
    all_fail(
        &main,
        "not_granted",
        &[r#"world::fork(#{grant: #{tokens: 10}, rights: #{kb: "read"}}).run(|| llm::ask())"#],
    );
}

#[test]
fn waiting_counts_as_time() {
    let declaration = Declaration::new("slow::wait()", "Never answers.").cost("calls", 1);
    let wait = Capability::asynchronous(declaration, |_, ()| std::future::pending::<Result<()>>());
    let limits = Limits {
        time: Some(Duration::from_secs(1)),
        ..Limits::default()
    };
    let main = builder()
        .capability(wait)
        .limits(limits)
        .build()
        .unwrap()
        .main()
        .unwrap();
    main.mint("calls", 1).unwrap();
    assert_eq!(
        failure(&main, "try { slow::wait(); } catch {}").code(),
        Code::LimitTime
    );
    assert_eq!(
        receipts(&main),
        [(ReceiptOutcome::Failed("limit_time".into()), 1)]
    );
}

#[test]
fn a_stub_answers_without_effects_money_or_receipts() {
    let (main, calls) = with_llm();
    gives_in(
        &main,
        r#"let n = 1; let w = world::fork(#{effects: [], stubs: #{"llm::ask": |x| { n += 1; log::append(x); x + n }}}); n = 100;
           [w.run("llm::ask(10)"), w.run(|| llm::ask(20)), w.run(|| world::fork().run(|| [llm::ask(30), log::entries()])),
            w.run(|| world::fork(#{stubs: #{"llm::ask": |x| 0}}).run(|| llm::ask(1))), w.run(|| log::entries()), log::len(), n]"#,
        "[12, 22, [32, [10, 20, 30]], 0, [10, 20], 0, 100]",
    );
    assert_eq!((calls.load(SeqCst), receipts(&main)), (0, vec![]));
}

#[test]
fn a_stub_lends_its_caller_no_authority() {
    gives(
        r#"let mine = world::fork();
           fn through(stub) { code_of(|| world::fork(#{rights: #{kb: "read"}, stubs: #{"clock::now": stub}}).run(|| clock::now())) }
           [through(|| kb::put("k", 1)), through(|| mine.discard()), through(|| budget::spend(#{tokens: 1})), through(|| || 1)]"#,
        r#"["not_granted", "not_owner", "budget_exceeded", "not_data"]"#,
    );
    all_fail(
        &world(),
        "bad_argument",
        &[
            r#"world::fork(#{stubs: #{"kb::get": |k| 1}})"#,
            r#"world::fork(#{stubs: #{"clock::now": 1}})"#,
        ],
    );
    all_fail(
        &world(),
        "limit_depth",
        &[r#"world::fork(#{stubs: #{"clock::now": || clock::now()}}).run(|| clock::now())"#],
    );
}

#[test]
fn a_stub_may_stand_for_a_tool_that_is_absent_and_may_pause() {
    gives(
        r#"let w = world::fork(#{stubs: #{"tool::ask": |q| savepoint("asked", q)}});
           [w.start(|| tool::ask("why") + "!").payload, w.copy().resume("so").value, w.resume("no").value]"#,
        r#"["why", "so!", "no!"]"#,
    );
}

#[test]
fn the_clock_is_an_effect() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let before = now();
    let told = world().eval("clock::now()").unwrap().as_float().unwrap();
    let after = now();
    assert!((before..=after).contains(&told));
    all_fail(
        &Host::new().main().unwrap(),
        "effect_denied",
        &["clock::now()"],
    );
}
