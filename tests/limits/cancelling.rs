//! How much work is done after a cancel. It is counted in money, which no rollback returns, so the
//! load on the machine makes no difference.

use manyworlds::{CancelToken, Code, Script, World};

use crate::common::{show, world};
use crate::limits::overruns::LARGE;

/// The steps between two looks at the limits, which take some ten microseconds.
const SLICE: i64 = 2048;
const TURN: &str = "budget::spend(#{turns: 1})";

/// Cancels `script` once it has begun to spend turns, and gives how many it spent after that.
#[track_caller]
fn turns_after_cancel(world: &World, script: &str) -> i64 {
    let spent = || world.totals().spent.get("turns").copied().unwrap_or(0);
    world.mint("turns", 1 << 40).unwrap();
    let before = spent();
    let token = CancelToken::new();
    std::thread::scope(|scope| {
        let evaluation = scope.spawn(|| world.eval(Script::new(script).cancelled_by(&token)));
        while spent() == before && !evaluation.is_finished() {
            std::thread::yield_now();
        }
        token.cancel();
        let at_cancel = spent();
        let error = evaluation.join().unwrap().unwrap_err();
        assert_eq!(error.code(), Code::Cancelled, "{script}: {error}");
        spent() - at_cancel
    })
}

#[test]
fn at_most_one_slice_of_short_steps_follows_a_cancel() {
    let scripts = [
        "loop { TURN; }",
        "loop { try { TURN; throw 1; } catch {} }",
        "fn dive(n) { TURN; if n > 0 { dive(n - 1); dive(n - 1); } } dive(60)",
        "loop { [1, 2, 3].map(|x| TURN); }",
        "loop { TURN; world::fork().discard(); }",
        "world::fork(#{grant: #{turns: 1 << 39}}).run(|| { loop { TURN; } })",
    ];
    let world = world();
    for script in scripts {
        let turns = turns_after_cancel(&world, &script.replace("TURN", TURN));
        assert!(turns <= SLICE, "{script}: {turns}");
    }
}

#[test]
fn at_most_one_long_step_follows_a_cancel() {
    let steps = [
        "text == twin",
        "text.contains(\"y\")",
        "accents.to_upper()",
        "sha256(text)",
        "re::test(\"y\", text)",
        "bytes.contains(2)",
        "2 in items",
        "items.sum()",
        "items.to_json()",
        "table.keys()",
        "keyed[twin]",
        "kb::get(text)",
    ];
    let world = world();
    show(&world, LARGE);
    for step in steps {
        let turns = turns_after_cancel(&world, &format!("loop {{ {TURN}; {step}; }}"));
        assert!(turns <= 1, "{step}: {turns}");
    }
}
