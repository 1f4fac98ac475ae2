//! `start`, `resume` and `copy`.

use crate::common::expect::{all_fail, gives, gives_in};
use crate::common::world;

#[test]
fn text_pauses_anywhere_and_its_variables_last() {
    gives(
        r#"let w = world::fork();
           [w.start(`fn ask(n) { if n == 0 { savepoint("deep", [n]) } else { 1 + ask(n - 1) } } let got = ask(3); got`),
            w.resume(10), w.run("got"), w.start(|| 5)]"#,
        r#"[{"status": "paused", "site": "deep", "payload": [0]}, {"status": "done", "value": 13}, 13, {"status": "done", "value": 5}]"#,
    );
}

#[test]
fn a_world_is_either_paused_or_not() {
    let main = world();
    main.eval("let idle = world::fork(); let w = world::fork(); w.start(|| savepoint(1, 1));")
        .unwrap();
    all_fail(
        &main,
        "bad_argument",
        &[
            "idle.resume(1)",
            "w.run(\"1\")",
            "w.run(|| 1)",
            "w.start(|| 1)",
        ],
    );
    gives_in(
        &main,
        "[w.resume(7).value, code_of(|| w.resume(8))]",
        r#"[7, "bad_argument"]"#,
    );
}

#[test]
fn a_failure_returns_to_the_last_pause() {
    gives(
        r#"let w = world::fork(); w.start(|| { kb::put("a", 1); savepoint(1, 1); kb::put("b", 1); throw 0; });
           [code_of(|| w.resume(1)), w.run(|| kb::keys(""))]"#,
        r#"["thrown", ["a"]]"#,
    );
}

#[test]
fn nothing_reaches_through_run() {
    gives(
        "world::fork().start(|| world::fork().run(|| savepoint(1, 2)))",
        r#"{"status": "done", "value": 2}"#,
    );
    gives(
        "code_of(|| infer::smc_infer(|| world::fork().run(|| observe(normal(0, 1), 0)), 2))",
        r#""bad_argument""#,
    );
}

#[test]
fn copies_share_a_past_and_nothing_else() {
    gives(
        r#"kb::put("k", 0); let a = world::fork(#{grant: #{tokens: 10}}); kb::put("late", 1);
           a.start(|| { let seen = []; let note = |x| seen.push(x); kb::put("k", 1); note.call(savepoint(1, 1));
                        log::append(seen); [seen, budget::balance().tokens, sample(uniform(0, 1))] });
           let b = a.copy(); let c = b.copy(#{grant: #{tokens: 3}}); let same = a.diff() == b.diff();
           let ends = [a.resume("a").value, b.resume("b").value, c.resume("c").value];
           [same, ends.map(|e| [e[0], e[1]]), ends[0][2] != ends[1][2] && ends[1][2] != ends[2][2],
            c.run(|| [kb::has("late"), log::entries()]), c.describe().parent == a.describe().parent]"#,
        r#"[true, [[["a"], 10], [["b"], 0], [["c"], 3]], true, [false, [["c"]]], true]"#,
    );
}

#[test]
fn merging_one_copy_discards_the_others_and_discarding_one_does_not() {
    gives(
        r#"let a = world::fork(#{grant: #{tokens: 10}}); a.run(|| counter::add("n", 1));
           let b = a.copy(); let c = b.copy(); let d = a.copy(#{grant: #{tokens: 5}}); let other = world::fork();
           let inner = d.run(|| world::fork()); b.discard(); let between = a.describe().status; c.merge();
           [between, [a, b, c, d, inner, other].map(|w| w.describe().status), counter::get("n"), budget::balance().tokens]"#,
        r#"["open", ["discarded", "discarded", "merged", "discarded", "discarded", "open"], 1, 100]"#,
    );
}

#[test]
fn a_transferred_copy_leaves_its_family() {
    gives(
        r#"let a = world::fork(); let b = a.copy(); b.transfer("kept"); a.merge(); b.describe().status"#,
        r#""open""#,
    );
}

#[test]
fn a_copy_has_no_more_authority_than_its_original() {
    gives(
        r#"let a = world::fork(#{effects: [], rights: #{kb: "read"}});
           [code_of(|| a.copy().run(|| clock::now())), code_of(|| a.copy().run(|| kb::put("k", 1))), code_of(|| a.copy(#{effects: ["clock"]}))]"#,
        r#"["effect_denied", "not_granted", "not_granted"]"#,
    );
}
