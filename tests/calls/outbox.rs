//! Calls that are noted, and that only the host sends.

use manyworlds::{Code, Data, MergeOptions, SendOptions, World};

use crate::calls::shop::{Shop, shown};
use crate::common::{code, show};

fn send(shop: &Shop, world: &World, options: SendOptions) -> String {
    let sent = world.send(&world.outbox().unwrap(), options, Some(&shop.stop()));
    shown(sent.map(|sent| Data::from_iter(sent.into_iter().map(|(_, result)| result))))
}

#[test]
fn entries_merge_after_the_parents_and_only_from_the_winner() {
    let shop = Shop::with_money(9);
    let main = shop.open();
    let script = r#"
        let tries = [1, 2].map(|i| { let w = world::fork(#{effects: []}); w.run(|| outbox::send("shop::pay", i)); w });
        outbox::send("shop::pay", 0);
        let diff = tries[1].diff();
        tries[1].merge();
        tries[0].discard();
        [diff.map(|it| [it.system, it.key, it.after]), outbox::pending().map(|it| it.args)]"#;
    assert_eq!(
        show(&main, script),
        r#"[[["outbox", 0, #{"args": [2], "tool": "shop::pay"}]], [[0], [2]]]"#
    );
    assert_eq!(shop.calls(), "[]");
    assert_eq!(send(&shop, &main, SendOptions::new()), "[0, 2]");
    assert_eq!(
        show(&main, "[outbox::pending(), budget::balance().usd]"),
        "[[], 7]"
    );
}

#[test]
fn a_call_is_checked_when_it_is_noted() {
    let main = Shop::new().builder().build().unwrap().main().unwrap();
    for (script, expected) in [
        (r#"outbox::send("shop::pya", 1)"#, Code::NotFound),
        (r#"outbox::send("kb::put", "k", 1)"#, Code::NotFound),
        (r#"outbox::send("shop::pay")"#, Code::BadArgument),
        (r#"outbox::send("shop::noise", 1)"#, Code::BadArgument),
        (r#"outbox::send("person::ask", 1)"#, Code::BadArgument),
        (r#"outbox::send("shop::pay", || 1)"#, Code::NotData),
        (
            r#"world::fork(#{capabilities: ["outbox"]}).run(|| outbox::send("shop::pay", 1))"#,
            Code::NotGranted,
        ),
    ] {
        assert_eq!(code(&main, script), expected, "{script}");
    }
}

#[test]
fn no_fork_revert_or_pruning_sends_an_entry_twice() {
    let shop = Shop::with_money(9);
    let main = shop.open();
    let draft = main.fork_named("draft").unwrap();
    draft.eval(r#"outbox::send("shop::pay", 1)"#).unwrap();
    draft.merge().unwrap();
    main.fork_named("copy").unwrap().mint("usd", 9).unwrap();
    assert_eq!(send(&shop, &main, SendOptions::new()), "[1]");
    let sending = main.history().unwrap()[0].id;
    main.revert(sending, &MergeOptions::new()).unwrap();
    main.prune_receipts(std::time::Duration::ZERO).unwrap();
    drop((main, draft));

    let main = shop.open();
    for world in [main.named("copy").unwrap(), main] {
        assert_eq!(show(&world, "outbox::pending()"), "[]");
        assert_eq!(send(&shop, &world, SendOptions::new()), "[]");
    }
    assert_eq!(shop.calls(), "[1]");
}

#[test]
fn a_revert_takes_back_an_entry_that_is_not_sent() {
    let shop = Shop::new();
    let main = shop.open();
    for amount in 1..=3 {
        main.eval(format!(r#"outbox::send("shop::pay", {amount})"#))
            .unwrap();
    }
    main.revert(main.history().unwrap()[1].id, &MergeOptions::new())
        .unwrap();
    assert_eq!(
        show(&main, "outbox::pending().map(|it| it.args[0])"),
        "[1, 3]"
    );
}

#[test]
fn sending_stops_at_a_failure_a_doubt_and_a_call_that_needs_approval() {
    let shop = Shop::with_money(9);
    let script = r#"for i in 1..=3 { outbox::send("shop::pay", i) } outbox::send("shop::refund", 4); outbox::send("shop::pay", 5)"#;
    shop.open().eval(script).unwrap();
    shop.fail(2);
    shop.hang(3);
    let plain = SendOptions::new();
    for (options, expected) in [
        (plain, "tool_failed"),
        (plain, "cancelled"),
        (plain.approve(), "uncertain_call"),
        (plain.retry(), "effect_denied"),
    ] {
        assert_eq!(send(&shop, &shop.open(), options), expected);
    }
    let main = shop.open();
    main.drop_from_outbox(&main.outbox().unwrap()[1].key)
        .unwrap();
    assert_eq!(send(&shop, &main, plain.approve()), "[4]");
    drop(main);
    assert_eq!(shop.calls(), "[1, 2, 2, 3, 3, 4]");
    assert_eq!(shop.keys()[3], shop.keys()[4]);
    assert_eq!(shop.spent(), 5);
}
