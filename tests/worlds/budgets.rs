//! Money is minted by the host, moved by grants, and never copied.

use manyworlds::{Amounts, Code};

use crate::common::expect::{all_fail, gives, gives_in};
use crate::common::world;

#[test]
fn spending_takes_all_or_nothing() {
    let main = world();
    main.mint("tokens", 10).unwrap();
    main.mint("calls", 1).unwrap();
    all_fail(
        &main,
        "budget_exceeded",
        &[
            "budget::spend(#{tokens: 5, calls: 2})",
            "budget::spend(#{calls: 1, gold: 1})",
            "world::fork(#{grant: #{calls: 1, tokens: 11}})",
        ],
    );
    for amount in ["0", "-1", "1.0", "\"1\""] {
        all_fail(
            &main,
            "bad_argument",
            &[
                &format!("budget::spend(#{{calls: 1, tokens: {amount}}})"),
                &format!("world::fork(#{{grant: #{{tokens: {amount}}}}})"),
            ],
        );
    }
    gives_in(
        &main,
        "budget::spend(#{tokens: 10}); budget::balance()",
        r#"{"calls": 1, "tokens": 0}"#,
    );
    assert_eq!(main.totals().spent, Amounts::from([("tokens".into(), 10)]));
}

#[test]
fn minting_cannot_overflow_or_take() {
    let main = world();
    main.mint("tokens", i64::MAX).unwrap();
    for amount in [1, 0, -1] {
        assert_eq!(
            main.mint("tokens", amount).unwrap_err().code(),
            Code::BadArgument
        );
    }
    assert_eq!(main.balance().unwrap()["tokens"], i64::MAX);
}

#[test]
fn a_remainder_returns_once_to_its_source() {
    for settle in ["merge", "discard"] {
        gives(
            &format!(
                "let w = world::fork(#{{grant: #{{tokens: 30}}}});
                 let inside = w.run(|| {{
                     let g = world::fork(#{{grant: #{{tokens: 20}}}}); g.run(|| budget::spend(#{{tokens: 4}}));
                     g.{settle}(); budget::balance().tokens
                 }});
                 let before = budget::balance().tokens; w.{settle}(); w.{settle}(); [inside, before, budget::balance().tokens]"
            ),
            "[26, 70, 96]",
        );
    }
}

#[test]
fn a_refused_fork_costs_nothing() {
    gives(
        "[code_of(|| world::fork(#{grant: #{tokens: 5}, effects: [\"net\"]})), budget::balance().tokens]",
        r#"["not_granted", 100]"#,
    );
}

#[test]
fn a_transferred_world_keeps_its_money_until_it_is_settled() {
    let main = world();
    main.mint("tokens", 100).unwrap();
    gives_in(
        &main,
        "world::fork(#{grant: #{tokens: 30}}).transfer(\"t\"); budget::balance().tokens",
        "70",
    );
    let kept = main.named("t").unwrap();
    gives_in(
        &kept,
        "budget::spend(#{tokens: 1}); budget::balance().tokens",
        "29",
    );
    kept.merge().unwrap();
    gives_in(&main, "budget::balance().tokens", "99");
}
