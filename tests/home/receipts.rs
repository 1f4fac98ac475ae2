//! Receipts: who made each call, folding, and reading some of them.

use manyworlds::{Capability, Declaration, ReceiptOutcome, RunOptions};
use tempfile::tempdir;

use crate::common::{self, show};
use crate::home::{open, open_with};

#[test]
fn a_receipt_names_who_was_at_work_and_not_who_forked() {
    let home = tempdir().unwrap();
    let main = open(home.path());
    let [ada, bob] = ["ada", "bob"].map(|name| main.acting_as(name).unwrap());
    show(&ada, "let w = world::fork(); w.run(|| clock::now());");
    show(&bob, "w.run(|| world::fork().run(|| clock::now()));");
    ada.run("clock::now()", &RunOptions::new()).result.unwrap();
    drop((main, ada, bob));
    let receipts = open(home.path()).receipts().unwrap();
    let actors = Vec::from_iter(receipts.iter().map(|receipt| &receipt.by));
    assert_eq!(actors, ["ada", "bob", "ada"]);
}

#[test]
fn refusals_and_looks_at_the_clock_are_folded() {
    let home = tempdir().unwrap();
    let script = r#"for i in 0..500 {
        clock::now();
        let w = world::fork(#{effects: []});
        w.run(|| { try { clock::now(); } catch {} });
        w.discard();
        if i % 10 == 0 { savepoint("turn"); }
    }"#;
    let outcome = open(home.path()).run(script, &RunOptions::new());
    outcome.result.unwrap();
    let receipts = open(home.path()).receipts().unwrap();
    assert_eq!(receipts.len(), 32);
    let refused = ReceiptOutcome::Refused("effect_denied".into());
    for outcome in [ReceiptOutcome::Done, refused] {
        let alike = receipts.iter().filter(|it| it.outcome == outcome);
        assert_eq!(alike.map(|it| 1 + it.repeats).sum::<u64>(), 500);
    }
}

#[test]
fn real_calls_are_never_folded_and_are_read_by_range() {
    let home = tempdir().unwrap();
    let open = || {
        let ping = Declaration::new("tool::ping()", "Does nothing.").effect("tool");
        let builder = common::builder().capability(Capability::inline(ping, |_, ()| Ok(())));
        open_with(builder, home.path())
    };
    for _ in 0..2 {
        show(&open(), "for i in 0..20 { tool::ping(); }");
    }
    let main = open();
    assert_eq!(main.receipts().unwrap().len(), 40);
    let numbers =
        |first, limit| Vec::from_iter(main.receipts_from(first, limit).unwrap().into_keys());
    assert_eq!(numbers(18, 3), [18, 19, 20]);
    assert_eq!(numbers(39, 3), [39]);
}
