//! A Run waits for a person.

use manyworlds::{Code, Decision, PendingReason, RunOptions, RunStatus};

use crate::calls::shop::{Shop, shown};

#[test]
fn each_decision_covers_one_call() {
    let shop = Shop::with_money(9);
    let script = r#"[1, 1, 3].map(|i| { let got; try { got = shop::refund(i) } catch (e) { got = e.code } got }) + [person::ask("ok?")]"#;
    assert_eq!(shop.run(script), "waiting");
    assert_eq!(shop.job().status, RunStatus::Waiting);
    assert_eq!(shop.resume(), "waiting");
    assert_eq!(shop.calls(), "[]");
    assert_eq!(shop.decide(Decision::Approve), "waiting");
    assert_eq!(shop.decide(Decision::Deny), "waiting");
    assert_eq!(shop.decide(Decision::Answer(30.into())), "waiting");
    assert_eq!(shop.job().pending[0].reason, PendingReason::Question);
    assert_eq!(shop.decide(Decision::Approve), "bad_argument");
    assert_eq!(
        shop.decide(Decision::Answer("yes".into())),
        r#"[1, "effect_denied", 30, "yes"]"#
    );
    assert_eq!(shop.calls(), "[1]");
    assert_eq!(shop.spent(), 1);
}

#[test]
fn calls_that_wait_side_by_side_are_decided_alone_or_together() {
    let shop = Shop::with_money(20);
    let script = r#"world::map(0..4, |i| { clock::sleep(i / 100.0); shop::pay(10 + i); shop::refund(i) }, #{on_error: "keep"})
        .map(|it| if type_of(it) == "map" { it.code } else { it })"#;
    assert_eq!(shop.run(script), "waiting");
    let pending = shop.job().pending;
    let key_of = |args: &str| {
        let call = pending.iter().find(|call| call.arguments == args);
        call.map(|call| call.key.as_str())
    };
    assert_eq!(pending.len(), 4);
    assert_eq!(shop.decide(Decision::Answer(1.into())), "bad_argument");
    assert_eq!(
        shop.resume_after(&[(Some("absent"), &Decision::Approve)]),
        "bad_argument"
    );
    assert_eq!(
        shop.resume_after(&[(key_of("[2]"), &Decision::Approve)]),
        "waiting"
    );
    assert_eq!(shop.job().pending.len(), 3);
    let rest = [(key_of("[1]"), &Decision::Deny), (None, &Decision::Approve)];
    assert_eq!(shop.resume_after(&rest), r#"[0, "effect_denied", 2, 3]"#);
    assert_eq!(shop.keys().len(), 7);
    assert_eq!(shop.spent(), 7);
}

#[test]
fn what_led_to_a_waiting_call_does_not_change() {
    let shop = Shop::with_money(9);
    shop.fail(1);
    shop.run("let amount = 5; try { amount = shop::pay(1) } catch {} shop::refund(amount)");
    assert_eq!(shop.decide(Decision::Approve), "5");
    assert_eq!(shop.calls(), "[1, 5]");
}

#[test]
fn only_a_run_that_can_be_resumed_waits() {
    let shop = Shop::with_money(9);
    let main = shop.open();
    for script in ["shop::refund(1)", r#"person::ask("?")"#] {
        let error = main.eval(script).unwrap_err();
        assert_eq!(error.code(), Code::EffectDenied);
        assert!(error.hint().unwrap().contains("outbox"));
        let unattended = RunOptions::new().unattended();
        assert_eq!(shown(main.run(script, &unattended).result), "effect_denied");
    }
    let without_effect = r#"world::fork(#{effects: []}).run(|| person::ask("?"))"#;
    assert_eq!(
        shown(main.run(without_effect, &RunOptions::new()).result),
        "effect_denied"
    );
    assert_eq!(shop.calls(), "[]");
}

#[test]
fn a_home_holds_many_waiting_runs() {
    let count = crate::common::cases(40);
    let shop = Shop::new();
    let main = shop.open();
    for number in 0..count {
        let script = format!(r#"log::append({number} + person::ask("?"))"#);
        assert_eq!(
            shown(main.run(script, &RunOptions::new()).result),
            "waiting"
        );
    }
    drop(main);
    let main = shop.open();
    for run in main.run_infos() {
        let resumed = main.resume_with(&run.name, &Decision::Answer(1.into()));
        resumed.result.unwrap();
    }
    let sum = main.eval("log::entries().sum()").unwrap();
    assert_eq!(sum.as_int(), Some((count * (count + 1) / 2) as i64));
}
