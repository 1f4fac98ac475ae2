//! `world::map`.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use manyworlds::{Code, ForkOptions};

use crate::common::expect::{all_fail, failure, gives, gives_in, value};
use crate::common::notes::Notes;
use crate::common::{builder, world};
use crate::search::probes::{
    fails_and_returns_its_money, funded, on_threads, with_meeting, with_tokio_sleep,
};

#[test]
fn values_writes_and_lines_come_in_the_order_of_the_items() {
    let main = world();
    let outcome = main.evaluate(
        "world::map(0..=3, |i| { clock::sleep(0.01 * (3 - i)); print(i); log::append(i); counter::add(\"n\", i); i * i })",
    );
    assert_eq!(outcome.result.unwrap().to_string(), "[0, 1, 4, 9]");
    assert_eq!(outcome.output, "0\n1\n2\n3\n");
    gives_in(
        &main,
        r#"[log::entries(), counter::get("n"), world::children(), world::map([], |x| x), world::map([|| 7], |f| f.call())]"#,
        "[[0, 1, 2, 3], 6, [], [], [7]]",
    );
}

#[test]
fn each_item_is_a_fork_of_the_caller_as_it_was() {
    gives(
        r#"let n = 0; kb::put("k", 1); let then = world::snapshot(); kb::put("k", 2);
           let me = world::current().describe().id;
           [world::map([1, 2], |i| { n += i; log::append(i); [n, log::len()] }, #{concurrency: 1, settle: "discard"}), n, log::len(),
            world::map([1], |i| world::current().describe().parent == me),
            world::map([1], |i| kb::get("k"), #{snapshots: #{kb: then.kb}}), kb::get("k"),
            code_of(|| world::map([1], |i| kb::put("k", 3), #{rights: #{kb: "read"}})),
            code_of(|| world::map([1], |i| log::len(), #{systems: ["kb"]})),
            code_of(|| world::map([1], |i| clock::now(), #{effects: []})),
            world::map([1], |i| clock::now(), #{stubs: #{"clock::now": || 5}})]"#,
        r#"[[[1, 1], [2, 1]], 0, 0, [true], [1], 2, "not_granted", "no_system", "effect_denied", [5]]"#,
    );
}

#[test]
fn exactly_as_many_calls_overlap_as_concurrency_allows() {
    for (options, parties) in [
        ("#{}", 16),
        ("#{concurrency: 4}", 4),
        ("#{concurrency: 1}", 1),
    ] {
        let (builder, most) = with_meeting(builder(), parties);
        let main = funded(builder);
        let script = format!("world::map(0..32, |i| probe::meet(), {options}).len()");
        assert_eq!(value(&main, &script), 32);
        assert_eq!(most.load(SeqCst), parties);
    }
}

#[test]
fn calls_overlap_through_children_and_nested_maps() {
    let main = funded(with_meeting(builder().threads(2), 12).0);
    let script = "world::map(0..3, |i| world::map(0..4, |j| {
        for k in 0..20000 { }
        let w = world::fork(#{grant: #{tokens: 2}}); w.run(|| probe::meet()); w.discard();
        4 * i + j
    })).flatten().sum()";
    assert_eq!(value(&main, script), 66);
    assert_eq!(main.balance().unwrap()["tokens"], 988);
}

#[test]
fn computing_uses_every_thread() {
    let seen = Arc::new(Mutex::new(HashSet::new()));
    let threads = seen.clone();
    let builder = builder().threads(3).engine(|engine| {
        engine.register_fn("threads_seen", move || {
            let mut threads = threads.lock().unwrap();
            threads.insert(std::thread::current().id());
            threads.len() as i64
        });
    });
    let script = "world::map(0..3, |i| { while threads_seen() < 3 { } })";
    funded(builder).eval(script).unwrap();
    assert_eq!(seen.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn live_calls_stay_on_the_embedders_executor() {
    let main = funded(with_tokio_sleep(builder().threads(4)));
    let script = "world::map(0..4, |i| world::map(0..3, |j| {
        for round in 0..4 { for k in 0..30000 { } probe::tokio_sleep(); }
        1
    }).sum()).sum()";
    assert_eq!(main.eval_async(script).await.unwrap().to_string(), "12");
}

#[test]
fn the_result_depends_on_neither_threads_nor_waiting() {
    let script = |concurrency| {
        format!(
            "let got = world::map(0..24, |i| {{
                 let sum = 0.0;
                 for k in 0..sample(poisson(3000)) {{ sum += sample(normal(0, 1)); }}
                 clock::sleep(sample(uniform(0, 0.003)));
                 log::append(sum);
                 infer::smc_infer(|| sample(normal(sum, 1)), 50).mean()
             }}, #{{concurrency: {concurrency}}});
             assert_eq(got.unique().len(), 24);
             [got, log::entries(), sample(normal(0, 1))]"
        )
    };
    let expected = value(&on_threads(1), &script(1));
    assert_eq!(value(&on_threads(1), &script(7)), expected);
    assert_eq!(value(&on_threads(4), &script(24)), expected);
}

#[test]
fn a_conflict_merges_nothing_unless_it_is_settled() {
    gives(
        r#"kb::put("n", 0);
           let add = |i| { fs::write(`f${i}`, ""); kb::put("n", kb::get("n") + 1) };
           let set = |i| kb::put("n", i);
           let chain = |i| kb::put(`k${i}`, kb::get(`k${i - 1}`));
           let refused = [add, set, chain].map(|f| code_of(|| world::map([1, 2], f)));
           let untouched = [kb::scan(""), fs::glob("*")];
           world::map([1, 2, 3], set, #{on_conflict: "parent"}); let first = kb::get("n");
           world::map([4, 5, 6], set, #{on_conflict: "child"}); let last = kb::get("n");
           world::map([1, 2], add, #{stale: "accept"});
           [refused, untouched, first, last, kb::get("n"), fs::glob("*")]"#,
        r#"[["conflict", "conflict", "conflict"], [{"n": 0}, []], 1, 6, 7, ["f1", "f2"]]"#,
    );
    let error = failure(&world(), r#"world::map([1, 1, 2], |i| kb::put("n", i))"#);
    assert!(error.message().starts_with("item 2 "), "{error}");
}

#[test]
fn what_the_forks_read_counts_for_the_caller() {
    for call in [
        r#"world::map([1], |i| kb::get("k"))"#,
        r#"world::map([1], |i| kb::get("k"), #{settle: "discard"})"#,
        r#"world::map([1], |i| { throw kb::get("k"); }, #{on_error: "keep"})"#,
        r#"code_of(|| world::map([1], |i| { throw kb::scan(""); }))"#,
    ] {
        gives(
            &format!(
                r#"let w = world::fork(); w.run(|| {{ {call}; kb::put("out", 1) }});
                   kb::put("k", 1); w.conflicts().map(|c| [c.key, c.stale])"#
            ),
            r#"[["k", true]]"#,
        );
    }
    gives(
        r#"let w = world::fork(); w.run(|| { kb::put("k", 1); world::map([1], |i| kb::put("out", kb::get("k"))) });
           kb::put("k", 1); w.conflicts()"#,
        "[]",
    );
}

#[test]
fn a_failed_evaluation_undoes_its_map() {
    let main = world();
    failure(&main, "world::map([1], |i| log::append(i)); throw 0");
    gives_in(&main, "log::len()", "0");
}

#[test]
fn one_failure_cancels_the_rest_and_the_first_is_raised() {
    let main = on_threads(2);
    gives_in(
        &main,
        r#"[|| clock::sleep(1000), || loop { }].map(|forever| code_of(|| world::map([0, 1, 2], |i| if i == 1 { throw 0 } else { forever.call() })))"#,
        r#"["thrown", "thrown"]"#,
    );
    let script =
        "world::map(0..4, |i| { for k in 0..3000 * (3 - i) { } if i > 0 { throw `bad ${i}`; } })";
    let error = failure(&main, script);
    assert_eq!(error.message(), "bad 1");
    assert!(error.render(false).contains("item 1"));
}

#[test]
fn kept_errors_stand_in_place_and_their_writes_are_dropped() {
    gives(
        r#"fn deep() { 1 + deep() }
           let work = [|| 1, || { throw 7; }, || loop { }, || deep(), || { world::fork(); 0 }, || (|| 0)];
           let got = world::map(0..6, |i| { log::append(i); work[i].call() }, #{on_error: "keep", limits: #{fuel: 1000000}});
           [got[0], got[1].value, got.extract(1).map(|e| e.code), log::entries()]"#,
        r#"[1, 7, ["thrown", "limit_fuel", "limit_depth", "open_children", "not_data"], [0]]"#,
    );
}

#[test]
fn the_forks_share_a_wallet_whose_rest_returns() {
    gives(
        r#"let spend = |i| budget::spend(#{tokens: 3});
           world::map(0..5, spend); let a = budget::balance().tokens;
           let kept = world::map(0..5, spend, #{grant: #{tokens: 10}, on_error: "keep"}).map(|r| r?.code); let b = budget::balance().tokens;
           [a, kept, b, code_of(|| world::map([], spend, #{grant: #{tokens: 500}}))]"#,
        r#"[85, [null, null, null, "budget_exceeded", "budget_exceeded"], 76, "budget_exceeded"]"#,
    );
}

#[test]
fn money_is_conserved_however_it_ends() {
    for (ending, code) in [
        ("throw 0", Code::Thrown),
        ("kb::put(\"k\", i)", Code::Conflict),
        ("loop { }", Code::LimitTime),
        ("clock::sleep(1000)", Code::LimitTime),
        ("world::fork(#{grant: #{tokens: 5}})", Code::OpenChildren),
    ] {
        for grant in ["()", "#{tokens: 60}"] {
            let script = format!(
                "world::map(0..6, |i| {{ budget::spend(#{{tokens: 1}}); {ending} }}, #{{grant: {grant}, on_error: \"fail\"}})"
            );
            fails_and_returns_its_money(&script, code);
        }
    }
}

#[test]
fn an_embedders_system_merges_all_or_none_too() {
    let notes = Notes::default();
    let main = funded(notes.install(builder(), "notes"));
    gives_in(
        &main,
        r#"[code_of(|| world::map([1, 2], |i| { notes::add("lost"); kb::put("k", i) })), notes::all(),
            world::map(["a", "b"], |line| notes::add(line)).len(), notes::all()]"#,
        r#"["conflict", [], 2, ["a", "b"]]"#,
    );
    notes.books().assert_tidy();
}

#[test]
fn it_works_inside_particles_and_searches() {
    gives(
        r#"let sum = || { world::map([1, 2], |i| { budget::spend(#{tokens: 1}); counter::add("n", i) }); counter::get("n") };
           let env = #{actions: |s| [1], transition: |s, a| sum.call(), terminal: |s| s > 0, reward: |s| s};
           [infer::enumerate(sum, #{world_policy: "fork", grant: #{tokens: 9}}).values,
            mcts::search(env, 0, #{grant: #{tokens: 9}, max_simulations: 1}).best.reward, budget::balance().tokens]"#,
        "[[3], 3.0, 96]",
    );
}

#[test]
fn bad_arguments_and_endless_items_are_refused() {
    let main = world();
    all_fail(
        &main,
        "bad_argument",
        &[
            "world::map(3, |i| i)",
            "world::map([1], 3)",
            "world::map([1], |i| i, #{concurrency: 0})",
            "world::map([1], |i| i, #{settle: \"keep\"})",
            "world::map([1], |i| i, #{on_error: \"drop\"})",
            "world::map([1], |i| i, #{width: 1})",
        ],
    );
    let small = ForkOptions::new().max_memory(1 << 20);
    all_fail(
        &main.fork_with(None, &small).unwrap(),
        "limit_memory",
        &["world::map(0..(1 << 60), |i| i, #{concurrency: 1 << 60, on_error: \"keep\"})"],
    );
    all_fail(
        &main,
        "limit_depth",
        &["fn down(i) { world::map([1], Fn(\"down\")) } down(0)"],
    );
}

#[test]
fn with_a_home_every_overlapping_call_has_its_receipt() {
    let home = tempfile::tempdir().unwrap();
    let open = || with_meeting(builder().home(home.path()), 10).0;
    let calls = "world::map(0..30, |i| probe::meet(), #{concurrency: 10})";
    funded(open()).eval(calls).unwrap();
    let main = open().build().unwrap().main().unwrap();
    assert_eq!(main.receipts().unwrap().len(), 30);
    // A call that is cancelled while it waits for the sync is not paid for.
    let cancelled = "world::map([0, 1], |i| if i == 0 { probe::meet() } else { throw 0 })";
    failure(&main, cancelled);
    assert_eq!(main.balance().unwrap()["tokens"], 970);
}
