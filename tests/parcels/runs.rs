//! A stopped Run is a paused fork. It goes on wherever it is, and makes no call twice.

use manyworlds::{Amounts, Code, Decision, RunOptions, RunStatus, World};

use super::refusal;
use crate::calls::shop::{Shop, shown};
use crate::common::show;

fn usd(amount: i64) -> Amounts {
    [("usd".into(), amount)].into()
}

fn job(shop: &Shop) -> World {
    shop.open().named("job").unwrap()
}

fn unpack_job(shop: &Shop, grant: i64) -> World {
    let outward = job(shop).pack_with(&usd(grant)).unwrap();
    let host = shop.builder().build().unwrap();
    host.unpack(&outward, &["shop", "person"]).unwrap()
}

#[test]
fn a_run_ends_on_another_host_and_is_reviewed_at_home() {
    let shop = Shop::with_money(2);
    let script = r#"let paid = (1..=4).map(|n| { if n == 2 { savepoint("half", n) } shop::pay(n) });
        kb::put("paid", paid); paid"#;
    assert_eq!(shop.run(script), "budget_exceeded");
    shop.open().mint("usd", 5).unwrap();
    let visitor = unpack_job(&shop, 3);
    assert_eq!(shop.resume(), "not_owner");
    assert_eq!(shown(visitor.resume("job").result), "[1, 2, 3, 4]");
    job(&shop).claim(&visitor.pack().unwrap()).unwrap();
    assert_eq!(shop.job().status, RunStatus::Review);
    job(&shop).merge().unwrap();
    assert_eq!(show(&shop.open(), r#"kb::get("paid")"#), "[1, 2, 3, 4]");
    assert_eq!(shop.calls(), "[1, 2, 3, 4]");
    assert_eq!(shop.spent(), 4);
}

#[test]
fn a_run_goes_back_and_forth_and_makes_each_call_once() {
    for savepoint in ["", r#"if n % 4 == 0 { savepoint("some", n) }"#] {
        let shop = Shop::with_money(1);
        let script = format!(
            "let all = []; for n in 1..=10 {{ {savepoint} all.push(shop::pay(n)); shop::noise(`k${{n}}`); }}
             [all.sum(), kb::keys().len()]"
        );
        assert_eq!(shop.run(&script), "budget_exceeded");
        for _ in 0..2 {
            shop.open().mint("usd", 4).unwrap();
            let visitor = unpack_job(&shop, 3);
            assert_eq!(shown(visitor.resume("job").result), "budget_exceeded");
            job(&shop).claim(&visitor.pack().unwrap()).unwrap();
            assert_eq!(shop.resume(), "budget_exceeded");
        }
        shop.open().mint("usd", 1).unwrap();
        assert_eq!(shop.resume(), "[55, 10]");
        assert_eq!(shop.keys().len(), 20);
        assert_eq!(shop.spent(), 10);
    }
}

#[test]
fn a_person_decides_wherever_the_run_is() {
    let shop = Shop::with_money(5);
    let script = r#"[person::ask("How many?"), shop::refund("a"), shop::refund("b")]"#;
    assert_eq!(shop.run(script), "waiting");
    let visitor = unpack_job(&shop, 2);
    let decide = |decision| shown(visitor.resume_with("job", &decision).result);
    assert_eq!(decide(Decision::Answer(2.into())), "waiting");
    assert_eq!(decide(Decision::Approve), "waiting");
    job(&shop).claim(&visitor.pack().unwrap()).unwrap();
    assert_eq!(shop.job().pending[0].arguments, r#"["b"]"#);
    assert_eq!(shop.decide(Decision::Approve), r#"[2, "a", "b"]"#);
    assert_eq!(shop.calls(), r#"["a", "b"]"#);
    assert_eq!(shop.spent(), 2);
}

#[test]
fn a_call_that_was_cut_short_is_retried_under_its_key() {
    let shop = Shop::with_money(5);
    shop.hang("a");
    assert_eq!(shop.run(r#"shop::pay("a")"#), "cancelled");
    let visitor = unpack_job(&shop, 1);
    assert_eq!(shown(visitor.resume("job").result), "uncertain_call");
    assert_eq!(
        shown(visitor.resume_with("job", &Decision::Retry).result),
        r#""a""#
    );
    assert_eq!(shop.keys()[0], shop.keys()[1]);
}

#[test]
fn a_run_that_fails_by_its_own_error_still_brings_its_money_back() {
    let shop = Shop::with_money(5);
    assert_eq!(shop.run(r#"shop::pay(1) / person::ask("By?")"#), "waiting");
    let visitor = unpack_job(&shop, 4);
    let failed = visitor.resume_with("job", &Decision::Answer(0.into()));
    assert_eq!(shown(failed.result), "runtime");
    job(&shop).claim(&visitor.pack().unwrap()).unwrap();
    assert_eq!(shop.spent(), 1);
}

#[test]
fn a_run_that_is_under_way_cannot_be_packed() {
    let main = crate::common::world();
    let run = main.start_run("job", &RunOptions::new()).unwrap();
    assert_eq!(refusal(run.world().pack()), Code::NotOwner);
}
