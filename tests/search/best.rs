//! `search::best`.

use std::sync::atomic::Ordering::SeqCst;

use manyworlds::{Code, ForkOptions};

use crate::common::expect::{all_fail, failure, gives, gives_in, value};
use crate::common::notes::Notes;
use crate::common::{builder, world};
use crate::search::probes::{fails_and_returns_its_money, funded, on_threads, with_meeting};

const STRATEGIES: [&str; 2] = ["beam", "adaptive"];

/// Ten steps that each cost a token and gain a normal draw.
fn walk(between_steps: &str) -> String {
    format!(
        "|| {{ let sum = 0.0;
              for step in 0..10 {{
                  if step > 0 {{ {between_steps} }}
                  budget::spend(#{{tokens: 1}}); sum += sample(normal(0, 1)); kb::put(\"sum\", sum); search::score(sum);
              }}
              sum }}"
    )
}

#[test]
fn each_strategy_beats_separate_attempts_at_equal_cost() {
    let mean_score = |program: &str, strategy: &str| {
        let score = |seed| {
            let main = funded(builder());
            let options =
                format!("#{{strategy: {strategy:?}, seed: {seed}, grant: #{{tokens: 80}}}}");
            let score = value(&main, &format!("search::best({program}, {options}).score"));
            assert!((920..=925).contains(&main.balance().unwrap()["tokens"]));
            score.as_f64().unwrap()
        };
        (0..20).map(score).sum::<f64>() / 20.0
    };
    // The best of eight sums of ten has the mean 1.42 * sqrt(10), and the sd 1.9.
    let separate = mean_score(&walk(""), "beam");
    assert!((separate - 4.5).abs() < 1.3, "{separate}");
    for strategy in STRATEGIES {
        let searched = mean_score(&walk("search::branch();"), strategy);
        assert!(
            searched > separate + 4.0,
            "{strategy}: {searched} against {separate}"
        );
    }
}

#[test]
fn the_winner_is_an_open_child_with_its_changes_and_no_money() {
    for strategy in STRATEGIES {
        gives(
            &format!(
                r#"let found = search::best({}, #{{strategy: {strategy:?}, grant: #{{tokens: 90}}}});
                   let w = found.world;
                   let seen = [world::children() == [w], kb::get("sum"), w.run(|| budget::balance().tokens)];
                   w.merge();
                   seen + [kb::get("sum") == found.value, found.score == found.attempts.map(|a| a.score ?? -99.0).max(),
                           found.attempts[0].cost, world::children()]"#,
                walk("search::branch();")
            ),
            r#"[true, null, 0, true, true, {"tokens": 10}, []]"#,
        );
    }
}

#[test]
fn a_program_without_branches_is_tried_width_times() {
    for strategy in STRATEGIES {
        gives(
            &format!(
                "search::best(|| sample(normal(0, 1)), #{{strategy: {strategy:?}, width: 5, judge: |x| x}}).attempts.map(|a| a.value).unique().len()"
            ),
            "5",
        );
    }
}

#[test]
fn the_best_are_copied_to_fill_the_width_and_told_their_numbers() {
    gives(
        "let program = || { search::score(0); let a = search::branch(); search::score(a); [a, search::branch()] };
         [#{width: 4}, #{width: 5, keep: 2}].map(|options| search::best(program, options).attempts.map(|a| a.value))",
        "[[[3, 0], [3, 1], [3, 2], [3, 3]], [[2, 0], [1, 0], [2, 1], [1, 1], [2, 2]]]",
    );
    gives(
        "search::best(|| { search::score(0); while sample(bernoulli(0.8)) { search::branch(); } }).attempts.len()",
        "8",
    );
}

#[test]
fn max_steps_bounds_the_steps() {
    let program = walk("search::branch();");
    gives(
        &format!(
            r#"let options = #{{strategy: "adaptive", grant: #{{tokens: 40}}}};
               search::best({program}, options + #{{max_steps: 35}}); let left = budget::balance().tokens;
               [left, code_of(|| search::best({program}, options + #{{max_steps: 9}})),
                code_of(|| search::best({program}, options + #{{strategy: "beam", max_steps: 20}})), budget::balance().tokens]"#
        ),
        r#"[65, "bad_argument", "bad_argument", 36]"#,
    );
}

#[test]
fn the_judge_reads_the_attempts_world_and_cannot_write() {
    gives(
        r#"let program = || { search::score(5); kb::put("n", search::branch()); };
           let found = search::best(program, #{keep: 1, judge: |value| kb::get("n")});
           found.world.run(|| kb::put("m", 1));
           [found.score, code_of(|| search::best(program, #{judge: |value| { kb::put("n", 1); 0 }})),
            code_of(|| search::best(program, #{judge: |value| "good"})), code_of(|| search::best(|| 1))]"#,
        r#"[7.0, "not_granted", "bad_argument", "bad_argument"]"#,
    );
}

#[test]
fn failures_are_dropped_and_if_all_fail_the_first_is_raised() {
    for strategy in STRATEGIES {
        let main = world();
        let options = format!("#{{strategy: {strategy:?}, width: 4, keep: 1, max_steps: 12}}");
        let search = |failing: &str| {
            format!(
                "search::best(|| {{ search::score(0); let n = search::branch(); if {failing} {{ throw `no ${{n}}`; }} n }}, {options})"
            )
        };
        let script = format!(
            "let found = {}; found.world.discard(); [found.value > 0, found.attempts[0].error.message, found.attempts[0].score]",
            search("n == 0")
        );
        gives_in(&main, &script, r#"[true, "no 0", null]"#);
        assert_eq!(failure(&main, &search("true")).message(), "no 0");
        gives_in(&main, "world::children()", "[]");
    }
}

#[test]
fn limits_hold_for_an_attempt_over_all_of_its_steps() {
    gives(
        "fn deep() { 1 + deep() }
         let steps = |count| || { for step in 0..count { for i in 0..1000 { } search::score(0); search::branch(); } };
         let options = #{width: 2, limits: #{fuel: 20000}};
         [2, 100].map(|count| code_of(|| search::best(steps.call(count), options)))
             + [code_of(|| search::best(|| loop { search::score(0) }, options)), search::best(|| if search::branch() == 0 { deep() } else { search::score(1) }).attempts[0].error.code,
                code_of(|| search::best(|| loop { clock::sleep(0.01); search::branch(); }, #{effects: [\"clock\"], limits: #{seconds: 0.05}}))]",
        r#"["none", "limit_fuel", "limit_fuel", "limit_depth", "limit_time"]"#,
    );
}

#[test]
fn effects_and_money_must_be_asked_for() {
    gives(
        r#"let judged = #{judge: |x| x}; let timed = || clock::now();
           let nested = || { let w = world::fork(#{grant: #{tokens: 3}}); w.run(|| budget::spend(#{tokens: 1})); world::map([1], |n| budget::spend(#{tokens: n})); 0 };
           [code_of(|| search::best(timed, judged)), code_of(|| search::best(timed, judged + #{effects: ["clock"]})),
            search::best(timed, judged + #{stubs: #{"clock::now": || 7}}).value,
            code_of(|| search::best(|| budget::spend(#{tokens: 1}), judged)), code_of(|| search::best(|| log::len(), judged + #{systems: ["kb"]})),
            search::best(nested, judged + #{width: 2, grant: #{tokens: 9}}).attempts.map(|a| a.cost.tokens), budget::balance().tokens]"#,
        r#"["effect_denied", "none", 7, "budget_exceeded", "no_system", [2, 2], 96]"#,
    );
}

#[test]
fn a_grant_that_is_too_small_for_the_width_earns_a_warning() {
    let main = crate::common::world();
    main.mint("usd", 100).unwrap();
    let warnings = |grant: i64| {
        let program = "|| { budget::spend(#{usd: 1}); search::score(1) }";
        let search = format!("search::best({program}, #{{grant: #{{usd: {grant}}}}}).score");
        main.evaluate(search).warnings
    };
    assert!(warnings(1)[0].starts_with("7 of the 8 attempts"));
    assert!(warnings(8).is_empty());
}

#[test]
fn live_calls_overlap() {
    let (builder, most) = with_meeting(builder(), 6);
    let script = r#"search::best(|| for step in 0..3 { probe::meet(); search::score(step); search::branch(); },
                                 #{width: 12, concurrency: 6, effects: ["net"], grant: #{tokens: 36}}).score"#;
    gives_in(&funded(builder), script, "2.0");
    assert_eq!(most.load(SeqCst), 6);
}

#[test]
fn the_result_depends_on_neither_threads_nor_waiting() {
    let program = walk(
        "for i in 0..sample(poisson(3000)) { } clock::sleep(sample(uniform(0, 0.002))); search::branch();",
    );
    for strategy in STRATEGIES {
        let search = |threads, concurrency| {
            let options = format!(
                "#{{strategy: {strategy:?}, concurrency: {concurrency}, effects: [\"clock\"], grant: #{{tokens: 200}}, max_steps: 80}}"
            );
            value(
                &on_threads(threads),
                &format!("search::best({program}, {options}).attempts"),
            )
        };
        assert_eq!(search(1, 1), search(4, 8));
    }
}

#[test]
fn what_an_attempt_read_counts_for_the_winner_and_the_caller() {
    let program = r#"|| { search::score(kb::get("k") ?? 0); search::branch(); kb::put("out", 1) }"#;
    gives(
        &format!(
            r#"let winner = search::best({program}).world;
               let caller = world::fork(); caller.run(|| {{ search::best({program}).world.discard(); kb::put("out", 2) }});
               kb::put("k", 1); [winner, caller].map(|w| w.conflicts().map(|c| c.key))"#
        ),
        r#"[["k"], ["k"]]"#,
    );
}

#[test]
fn money_is_conserved_however_it_ends() {
    let endings = [
        ("throw 0", Code::Thrown),
        ("loop { }", Code::LimitTime),
        (
            "loop { budget::spend(#{tokens: 7}); search::branch(); }",
            Code::BudgetExceeded,
        ),
        (
            "world::fork(#{grant: #{tokens: 1}}); search::branch()",
            Code::OpenChildren,
        ),
    ];
    for (ending, code) in endings {
        for strategy in STRATEGIES {
            let script = format!(
                "search::best(|| {{ budget::spend(#{{tokens: 1}}); search::branch(); {ending} }}, #{{strategy: {strategy:?}, grant: #{{tokens: 60}}}})"
            );
            fails_and_returns_its_money(&script, code);
        }
    }
}

#[test]
fn an_embedders_system_is_copied_at_a_branch_and_freed() {
    let notes = Notes::default();
    let main = funded(notes.install(builder(), "notes"));
    let search = r#"search::best(|| { notes::add("a"); let n = search::branch(); notes::add(`${n}`); search::score(n) }, #{keep: 1})"#;
    gives_in(
        &main,
        &format!("{search}.world.merge(); notes::all()"),
        r#"["a", "7"]"#,
    );
    notes.books().assert_tidy();
}

#[test]
fn bad_arguments_are_refused() {
    let main = world();
    all_fail(
        &main,
        "bad_argument",
        &[
            "search::best(1)",
            "search::score(1)",
            "search::branch()",
            "search::best(|| search::score(\"a\"))",
            "search::best(|| search::score(ln(-1.0)))",
            "search::best(|| world::fork().run(|| search::score(1)))",
            "search::best(|| search::score(1), #{width: 0})",
            "search::best(|| search::score(1), #{strategy: \"greedy\"})",
        ],
    );
    let small = main
        .fork_with(None, &ForkOptions::new().max_memory(1 << 20))
        .unwrap();
    for strategy in STRATEGIES {
        let search = format!(
            "search::best(|| search::score(1), #{{width: 1 << 60, strategy: {strategy:?}}})"
        );
        all_fail(&small, "limit_memory", &[&search]);
    }
}
