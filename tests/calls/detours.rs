//! A resumed Run that comes to a call by another way does not make it again.

use std::collections::HashSet;

use manyworlds::Decision;

use crate::calls::shop::Shop;

/// On resuming, `pay` runs in a fork with another number, as it would after a fork's time ran out.
const DETOUR: &str = "
    fn pay(what) {
        let fork = world::fork(#{grant: #{usd: 1}});
        let paid = fork.run(|| shop::pay(what));
        fork.discard();
        paid
    }
    if shop::made() > 0 { for n in 0..20 { world::fork().discard() } }";

#[test]
fn a_call_that_has_moved_is_answered_from_its_receipt() {
    let shop = Shop::with_money(9);
    shop.fail(0);
    let script = format!("{DETOUR} [1, 2, 1, 0, 1].map(|n| pay(n))");
    assert_eq!(shop.run(&script), "tool_failed");
    assert_eq!(shop.resume(), "[1, 2, 1, 0, 1]");
    assert_eq!(shop.calls(), "[1, 2, 1, 0, 0, 1]");
    assert_eq!(shop.spent(), 6);
}

#[test]
fn a_call_in_doubt_that_has_moved_keeps_its_key() {
    let shop = Shop::with_money(9);
    shop.hang(1);
    assert_eq!(shop.run(&format!("{DETOUR} pay(1)")), "cancelled");
    assert_eq!(shop.resume(), "uncertain_call");
    assert_eq!(shop.decide(Decision::Retry), "1");
    assert_eq!(shop.keys()[0], shop.keys()[1]);
    assert_eq!(shop.spent(), 1);
}

#[test]
fn a_fork_that_runs_out_of_time_only_once_pays_once() {
    let shop = Shop::with_money(9);
    shop.fail(0);
    let script = "
        for attempt in 0..3 {
            let fork = world::fork(#{grant: #{usd: 1}, limits: #{seconds: if attempt == 0 { 0.3 } else { 30 }}});
            try { fork.run(|| { while attempt == 0 && shop::made() == 0 {} shop::pay(1) }); break } catch {}
        }
        shop::pay(0)";
    assert_eq!(shop.run(script), "tool_failed");
    assert_eq!(shop.resume(), "0");
    assert_eq!(shop.calls(), "[1, 0, 0]");
}

#[test]
fn equal_calls_of_several_forks_each_keep_their_own_receipt() {
    let shop = Shop::with_money(9);
    // The first item is the last to call at first, and the first on resuming.
    let script = r#"world::map(0..4, |i| {
        if i == 0 { person::ask("now?"); }
        if i > 0 { for n in 0..5000 {} }
        shop::noise("")
    })"#;
    assert_eq!(shop.run(script), "waiting");
    let got = shop.decide(Decision::Answer(1.into()));
    assert!(got.starts_with("[4"), "{got}");
    assert_eq!(HashSet::<_>::from_iter(shop.keys()).len(), 4);
}

#[test]
fn the_place_of_a_call_that_has_moved_gives_the_next_call_another_key() {
    let shop = Shop::with_money(9);
    let script = r#"
        if shop::made() > 0 { world::fork().run(|| shop::noise("a")); shop::noise("b") } else { shop::noise("a") }
        world::fork().run(|| person::ask(1)); world::fork().run(|| person::ask(2))"#;
    assert_eq!(shop.run(script), "waiting");
    assert_eq!(shop.resume(), "waiting");
    assert_eq!(shop.resume(), "waiting");
    assert_eq!(shop.calls(), r#"["a", "b"]"#);
    assert_ne!(shop.keys()[0], shop.keys()[1]);
}

#[test]
fn a_call_before_a_savepoint_answers_none_after_it() {
    let shop = Shop::with_money(3);
    let script = r#"
        if shop::made() == 0 { world::fork().run(|| shop::noise("once")) }
        for n in 0..6 { shop::pay("rent"); if shop::made() > 4 { savepoint("paid", n) } }"#;
    assert_eq!(shop.run(script), "budget_exceeded");
    for expected in ["budget_exceeded", "budget_exceeded", "()"] {
        shop.open().mint("usd", 1).unwrap();
        assert_eq!(shop.resume(), expected);
    }
    assert_eq!(shop.spent(), 6);
}
