//! A resumed Run is answered from its receipts.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use manyworlds::{Capability, Code, Decision, Declaration, RunOptions, World};

use crate::calls::shop::{Shop, shown};
use crate::common;

#[test]
fn finished_calls_are_neither_made_nor_paid_again() {
    let shop = Shop::with_money(10);
    shop.fail(3);
    assert_eq!(
        shop.run("[1, 2, 3, 4].map(|i| shop::pay(i))"),
        "tool_failed"
    );
    assert_eq!(shop.resume(), "[1, 2, 3, 4]");
    assert_eq!(shop.calls(), "[1, 2, 3, 3, 4]");
    assert_eq!(shop.spent(), 5);
    let keys = shop.keys();
    assert_eq!(keys[2], keys[3]);
    assert_eq!(HashSet::<_>::from_iter(&keys).len(), 4);
}

#[test]
fn a_failure_that_the_run_went_on_from_fails_again() {
    let shop = Shop::with_money(10);
    shop.fail(1);
    shop.fail(2);
    let script = "let seen; try { shop::pay(1) } catch (e) { seen = [e.code, e.status] } [seen, shop::pay(2)]";
    assert_eq!(shop.run(script), "tool_failed");
    assert_eq!(shop.resume(), r#"[["tool_failed", 7], 2]"#);
    assert_eq!(shop.calls(), "[1, 2, 2]");
}

#[test]
fn a_failure_that_was_made_up_for_and_thrown_on_is_not_made_again() {
    let shop = Shop::with_money(10);
    shop.fail("book");
    let script = r#"savepoint("s", ());
        try { world::fork(#{grant: #{usd: 1}}).run(|| shop::pay("book")) } catch { shop::pay("cancel"); throw; }"#;
    let first = shop.run(script);
    assert_eq!(shop.resume(), first);
    assert_eq!(shop.calls(), r#"["book", "cancel"]"#);
}

#[test]
fn a_call_that_was_cut_short_needs_a_decision() {
    for (decision, value, calls) in [
        (Decision::Retry, "[1, 2, 3]", "[1, 2, 2, 3]"),
        (Decision::Answer(9.into()), "[1, 9, 3]", "[1, 2, 3]"),
    ] {
        let shop = Shop::with_money(3);
        shop.hang(2);
        assert_eq!(shop.run("[1, 2, 3].map(|i| shop::pay(i))"), "cancelled");
        assert_eq!(shop.resume(), "uncertain_call");
        assert_eq!(shop.decide(Decision::Approve), "bad_argument");
        assert_eq!(shop.job().pending[0].key, shop.keys()[1]);
        assert_eq!(shop.decide(decision), value);
        assert_eq!(shop.calls(), calls);
        assert_eq!(shop.spent(), 3);
    }
}

#[test]
fn an_idempotent_call_is_retried_unasked() {
    let shop = Shop::with_money(2);
    shop.hang(2);
    assert_eq!(shop.run("[shop::look(1), shop::look(2)]"), "cancelled");
    assert_eq!(shop.resume(), "[1, 2]");
    assert_eq!(shop.calls(), "[1, 2, 2]");
}

#[test]
fn values_come_back_from_receipts_exactly() {
    let shop = Shop::with_money(2);
    shop.fail(0);
    let value = r#"['c', blob(2, 255), 1.0, -0.0, 1e300, 0.0 / 0.0, -1.0 / 0.0, (), #{"$char": "c"}, #{"$$blob": 1, "$ref": "\n"}]"#;
    shop.run(&format!("let got = shop::pay({value}); shop::pay(0); got"));
    shop.open().mint("usd", 1).unwrap();
    assert_eq!(shop.resume(), common::show(&common::world(), value));
}

/// Each program ends the same whether or not its Run is stopped after each of its calls.
#[test]
fn forks_particles_and_searches_resume_as_if_never_stopped() {
    for program in [
        r#"world::map(0..5, |i| world::map(0..2, |j| shop::noise(`k${i}${j}`)))"#,
        r#"[1, 2].map(|i| world::fork(#{seed: 1}).run(|| shop::noise("")))"#,
        r#"let w = world::fork(); w.run(|| shop::noise("a")); [w.copy().run(|| shop::noise("")), w.run(|| fs::list(""))]"#,
        r#"infer::smc_infer(|| { let n = 0; for i in 0..3 { n += shop::noise(""); factor(sample(normal(0, 1))) } n }, 6, #{effects: ["shop"]}).mean()"#,
        r#"search::best(|| { search::score(shop::noise("") % 1000); search::branch(); shop::noise("") }, #{width: 4, effects: ["shop"]}).value"#,
        r#"infer::smc_infer(|| { for i in 0..3 { factor(sample(normal(0, 1))) } shop::noise("") }, 70, #{effects: ["shop"]}).mean()"#,
        r#"shop::noise("key"); [kb::get("key"), world::fork().run(|| sample(normal(0, 1)))]"#,
        r#"world::fork(#{grant: #{usd: 4}}).run(|| { let n = 0; budget::spend(#{usd: 1}); try { loop { n += shop::pay(1) } } catch {} [n, budget::balance()] })"#,
    ] {
        let script = format!("let got = {{ {program} }}; shop::noise(\"\"); shop::pay(0); got");
        let whole = Shop::with_money(6);
        let expected = whole.run(&script);
        assert!(
            expected.starts_with(|c: char| !c.is_alphabetic()),
            "{program}: {expected}"
        );
        let stopped = Shop::with_money(6);
        stopped.hang(0);
        assert_eq!(stopped.run(&script), "cancelled");
        assert_eq!(stopped.resume(), "uncertain_call");
        assert_eq!(
            stopped.decide(Decision::Answer(0.into())),
            expected,
            "{program}"
        );
        assert_eq!(stopped.calls(), whole.calls(), "{program}");
        assert_eq!(stopped.spent(), whole.spent(), "{program}");
        let keys = stopped.keys();
        assert_eq!(
            HashSet::<_>::from_iter(&keys).len(),
            keys.len(),
            "{program}"
        );
    }
}

#[test]
fn the_clock_and_the_wallet_look_as_they_did() {
    let shop = Shop::with_money(2);
    let script = "let seen = [budget::balance().usd]; for i in 0..40 { seen.push(clock::now()) }
        shop::pay(seen); shop::pay(2); shop::pay(3); [seen[0], budget::balance().usd]";
    assert_eq!(shop.run(script), "budget_exceeded");
    shop.open().mint("usd", 5).unwrap();
    assert_eq!(shop.resume(), "[2, 4]");
    assert_eq!(shop.keys().len(), 3);
}

#[test]
fn money_that_replayed_calls_stand_for_pays_for_nothing_new() {
    let shop = Shop::with_money(2);
    let script = "world::map([0, 1], |i| if i == 0 { clock::sleep(0.05); shop::pay(0) } else { shop::pay(1) + shop::pay(2) })";
    assert_eq!(shop.run(script), "budget_exceeded");
    assert_eq!(shop.resume(), "budget_exceeded");
    assert_eq!(shop.spent(), 2);
    assert_eq!(shop.keys().len(), 2);
}

#[test]
fn a_forks_own_time_limit_is_met_again() {
    let shop = Shop::with_money(2);
    shop.fail(1);
    let script = "let code; try { world::fork(#{limits: #{seconds: 0.05}}).run(|| clock::sleep(100)) } catch (e) { code = e.code }
        shop::pay(1); code";
    assert_eq!(shop.run(script), "tool_failed");
    assert_eq!(shop.resume(), r#""limit_time""#);
}

#[test]
fn a_run_that_takes_another_way_makes_no_call() {
    let shop = Shop::with_money(9);
    shop.fail(2);
    let script = "try { shop::pay(shop::made() + 10) } catch {} shop::pay(2)";
    assert_eq!(shop.run(script), "tool_failed");
    assert_eq!(shop.resume(), "replay_diverged");
    assert_eq!(shop.keys().len(), 2);
    assert!(shop.job().resumable);
}

#[test]
fn a_run_is_not_kept_after_its_own_error_nor_in_its_parents_way() {
    let shop = Shop::with_money(9);
    assert_eq!(shop.run("shop::pay(1); throw 1"), "thrown");
    assert_eq!(shop.resume(), "not_found");

    let main = shop.open();
    for (name, script) in [("a", "shop::pay(1)"), ("b", "shop::refund(1)")] {
        let draft = main.fork_named(name).unwrap();
        draft.eval(format!("kb::put({name:?}, 1)")).unwrap();
        draft.run(script, &RunOptions::new()).result.unwrap_err();
        main.eval(format!("kb::put({name:?}, 2)")).unwrap();
        assert_eq!(draft.merge().unwrap_err().code(), Code::Conflict);
        assert!(main.run_infos().last().unwrap().resumable);
        main.eval(format!("kb::delete({name:?})")).unwrap();
        draft.merge().unwrap();
    }
}

#[test]
fn a_name_is_given_again_only_if_its_run_has_made_no_call() {
    let shop = Shop::with_money(9);
    shop.fail(1);
    shop.fail(2);
    for expected in ["tool_failed", "tool_failed", "bad_argument"] {
        assert_eq!(shop.run("shop::pay(1); shop::pay(2)"), expected);
    }
}

#[test]
fn pruning_keeps_what_an_open_run_needs() {
    let shop = Shop::with_money(9);
    shop.open().eval(r#"shop::pay("old")"#).unwrap();
    shop.fail(3);
    shop.run(r#"shop::pay(1); savepoint("s", ()); shop::pay(2); shop::pay(3)"#);
    let main = shop.open();
    assert_eq!(main.prune_receipts(Duration::from_secs(3600)).unwrap(), 0);
    assert_eq!(main.prune_receipts(Duration::ZERO).unwrap(), 2);
    let first = main.receipts().unwrap().remove(0);
    assert_eq!(first.args().unwrap().to_string(), "[2]");
    assert_eq!(first.value().unwrap().as_int(), Some(2));
    drop(main);
    assert_eq!(shop.resume(), "3");
    assert_eq!(shop.calls(), r#"["old", 1, 2, 3, 3]"#);
}

#[test]
fn a_receipt_has_a_bounded_size() {
    let main = Shop::new().builder().build().unwrap().main().unwrap();
    main.mint("usd", 1).unwrap();
    main.eval(r#"let s = ""; s.pad(100000, 'x'); shop::pay(s).len()"#)
        .unwrap();
    let receipt = main.receipts().unwrap().remove(0);
    assert_eq!((receipt.arguments, receipt.result), (None, None));
}

#[test]
fn without_a_home_a_run_whose_receipts_are_gone_is_not_resumed() {
    let shop = Shop::new();
    let main = shop.builder().build().unwrap().main().unwrap();
    let job = RunOptions::new().name("job");
    assert_eq!(
        shown(main.run(r#"shop::noise(""); shop::pay(1)"#, &job).result),
        "budget_exceeded"
    );
    main.eval(r#"for i in 0..10001 { shop::noise("") }"#)
        .unwrap();
    main.mint("usd", 1).unwrap();
    assert_eq!(shown(main.resume("job").result), "uncertain_call");
}

#[test]
fn a_failure_lets_the_calls_that_run_beside_it_finish() {
    let work = "|| { clock::sleep(sample(uniform(0, 0.04))); shop::slow(0); shop::pay(0) }";
    for program in [
        r#"infer::importance_sampling(WORK, 4, OPTIONS)"#,
        r#"infer::smc_infer(WORK, 4, OPTIONS)"#,
        r#"infer::kernel_infer(WORK, 8, OPTIONS + #{kernel: "mh"})"#,
        r#"world::map(0..4, |i| (WORK).call(), OPTIONS)"#,
    ] {
        let shop = Shop::new();
        let script = program.replace("WORK", work);
        let script = script.replace("OPTIONS", r#"#{effects: ["shop", "clock"]}"#);
        assert_eq!(shop.run(&script), "budget_exceeded", "{program}");
        assert!(!shop.keys().is_empty(), "{program}");
        assert_eq!(shop.job().pending, [], "{program}");
    }
}

#[test]
fn a_call_may_hold_the_id_of_a_fork() {
    let shop = Shop::with_money(9);
    shop.fail(2);
    let script = r#"let fork = world::fork();
        let ids = [`${fork}`, fork.copy().describe().id] + world::map(0..2, |i| `${world::fork().discard().id}`);
        shop::pay(ids); shop::pay(2); ids.unique().len()"#;
    assert_eq!(shop.run(script), "tool_failed");
    assert_eq!(shop.resume(), "4");
    assert_eq!(shop.keys().len(), 3);
}

/// A world whose `bank::charge()` does its work, and gives what no script can take.
fn bank_without_a_result() -> (World, Arc<AtomicUsize>) {
    let charges = Arc::new(AtomicUsize::new(0));
    let counted = charges.clone();
    let declaration = Declaration::new("bank::charge()", "Charges.").effect("bank");
    let charge = Capability::inline(declaration, move |_, (): ()| {
        counted.fetch_add(1, SeqCst);
        // serde refuses a path that is not UTF-8.
        Ok(PathBuf::from(OsStr::from_bytes(b"\xff")))
    });
    let host = common::builder().capability(charge).build().unwrap();
    (host.main().unwrap(), charges)
}

#[test]
fn a_call_whose_result_cannot_be_taken_counts_as_cut_short() {
    let (main, charges) = bank_without_a_result();
    let ran = main.run("bank::charge()", &RunOptions::new().name("job"));
    assert!(ran.result.is_err());
    let stopped = main.resume("job").result.unwrap_err();
    assert_eq!(stopped.code(), Code::UncertainCall);
    let answered = main.resume_with("job", &Decision::Answer(5.into()));
    assert_eq!(answered.result.unwrap().as_int(), Some(5));
    assert_eq!(charges.load(SeqCst), 1);
}

#[test]
fn a_lost_result_that_the_run_went_on_from_fails_again() {
    let (main, charges) = bank_without_a_result();
    let script = r#"let n = 0; try { bank::charge() } catch { n = 1 } n + person::ask("More?")"#;
    let ran = main.run(script, &RunOptions::new().name("job"));
    assert_eq!(ran.result.unwrap_err().code(), Code::Waiting);
    let answered = main.resume_with("job", &Decision::Answer(5.into()));
    assert_eq!(answered.result.unwrap().as_int(), Some(6));
    assert_eq!(charges.load(SeqCst), 1);
}
