//! What asking costs, in fuel and in memory.

use manyworlds::{Code, ForkOptions, Limits, World};

use crate::common::expect::gives_in;
use crate::common::{builder, code, world};

const RECORDS: &str =
    "for i in 0..10000 { kb::put(`k${i}`, #{to: `k${i + 1}`, text: `word${i} common`}); }";
const ASKS: &str =
    r#"[kb::search("word7 common", #{limit: 1}).len(), kb::find("", #{to: "k7"}).len()]"#;
const RULES: &str = r#"
    let path = |a, b| #{rule: "path", args: [a, b]};
    let edge = |a, b| [a, "to", b];
    let rules = |first, second| [[path.call("?a", "?b"), edge.call("?a", "?b")], [path.call("?a", "?c"), first, second]];
    let right = rules.call(edge.call("?a", "?b"), path.call("?b", "?c"));
    let left = rules.call(path.call("?a", "?b"), edge.call("?b", "?c"));"#;

fn filled(world: World) -> World {
    world.eval(format!("{RECORDS} {RULES}")).unwrap();
    world
}

fn with_fuel(world: &World, fuel: u64) -> World {
    world
        .fork_with(None, &ForkOptions::new().max_fuel(fuel))
        .unwrap()
}

fn with_memory(memory: usize) -> World {
    let limits = Limits {
        memory,
        ..Limits::default()
    };
    builder().limits(limits).build().unwrap().main().unwrap()
}

#[test]
fn an_index_is_built_once_and_then_costs_what_changed() {
    let main = filled(world());
    let write_and_ask = format!(r#"kb::put("new", #{{to: "k7", text: "common"}}); {ASKS}"#);
    assert_eq!(
        code(&with_fuel(&main, 5000), &write_and_ask),
        Code::LimitFuel
    );

    let first = main.fork().unwrap();
    first.eval(&write_and_ask).unwrap();
    first.discard().unwrap();
    gives_in(&with_fuel(&main, 5000), &write_and_ask, "[1, 2]");

    main.eval(r#"for i in 0..20 { kb::delete(`k${100 + i}`); }"#)
        .unwrap();
    gives_in(&with_fuel(&main, 10_000), &write_and_ask, "[1, 2]");
}

#[test]
fn a_walk_from_either_end_of_a_chain_is_linear() {
    let main = filled(world());
    for rules in ["left", "right"] {
        for ends in [r#""k0", "?x""#, r#""?x", "k10000""#] {
            let script = format!(
                r#"kb::query(#{{find: ["?x"], where: [path.call({ends})], rules: {rules}}}).len()"#
            );
            gives_in(&with_fuel(&main, 2_000_000), &script, "10000");
        }
    }
}

#[test]
fn a_vast_query_stops_at_the_limits() {
    let closure =
        r#"kb::query(#{find: ["?a", "?b"], where: [path.call("?a", "?b")], rules: left})"#;
    let product = r#"kb::query(#{find: [], where: (0..9).map(|i| [`?k${i}`, "to", `?v${i}`])})"#;
    let main = filled(with_memory(32 << 20));
    assert_eq!(code(&main, closure), Code::LimitMemory);
    assert_eq!(code(&with_fuel(&main, 1_000_000), product), Code::LimitFuel);
    gives_in(&main, ASKS, "[1, 1]");
}

#[test]
fn indexes_count_as_memory_and_forks_share_them() {
    let main = filled(world());
    let unasked = main.memory_used();
    main.eval(ASKS).unwrap();
    let indexes = main.memory_used() - unasked;
    assert!(indexes > 1 << 20, "{indexes}");

    let script = format!(
        r#"let forks = (0..10).map(|i| world::fork()); for w in forks {{ w.run(|| {{ kb::delete("k1"); {ASKS} }}); }}"#
    );
    main.eval(script).unwrap();
    assert!(main.memory_used() - unasked - indexes < indexes / 2);

    assert_eq!(
        code(&filled(with_memory(unasked + indexes / 4)), ASKS),
        Code::LimitMemory
    );
}

#[test]
fn an_index_that_is_left_behind_keeps_little_alive() {
    let main = with_memory(32 << 20);
    let fill = r#"for i in 0..100 { kb::put(`k${i}`, #{n: i, bytes: blob(100000)}); } kb::find("", #{n: 1});"#;
    main.eval(fill).unwrap();
    main.eval("for key in kb::keys() { kb::delete(key); }")
        .unwrap();
    main.eval("1").unwrap();
    assert!(main.memory_used() < 1 << 20, "{}", main.memory_used());

    assert_eq!(code(&main, &format!("{fill} throw 1")), Code::Thrown);
    main.eval("1").unwrap();
    assert!(main.memory_used() < 1 << 20, "{}", main.memory_used());
}
