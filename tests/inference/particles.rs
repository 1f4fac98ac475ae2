//! The worlds that particles run in: what they may do, and how they fail.

use manyworlds::Code;

use crate::common::expect::{all_fail, failure, gives, gives_in};
use crate::common::notes::Notes;
use crate::common::{builder, world};
use crate::inference::replicas::methods;

const FORK: &str = "world_policy: \"fork\"";

/// `script` gives `json` whichever method stands for `INFER`.
#[track_caller]
fn all_give(options: &str, script: &str, json: &str) {
    methods(options)
        .iter()
        .for_each(|method| gives(&script.replace("INFER", method), json));
}

#[test]
fn nothing_reaches_the_caller() {
    all_give(
        FORK,
        r#"kb::put("k", 1); let n = 0;
           let model = || { n += 1; sample(bernoulli(0.5)); n += 1; kb::put("k", kb::get("k") + 1); factor(0); [n, kb::get("k")] };
           [INFER.prob([2, 2]), n, kb::get("k"), world::children()]"#,
        "[1.0, 0, 1, []]",
    );
}

#[test]
fn systems_and_effects_must_be_asked_for() {
    let script = r#"let model = || [|| kb::get("k"), || log::len(), || clock::now(), || budget::spend(#{tokens: 1})].map(|f| code_of(f)); INFER.best()"#;
    all_give(
        "",
        script,
        r#"["no_system", "no_system", "effect_denied", "budget_exceeded"]"#,
    );
    all_give(
        &format!("{FORK}, systems: [\"kb\"], effects: [\"clock\"], grant: #{{tokens: 100}}"),
        script,
        r#"["none", "no_system", "none", "none"]"#,
    );
    all_give(
        "stubs: #{\"clock::now\": || sample(choice([5]))}",
        "let model = || clock::now(); INFER.mean()",
        "5.0",
    );
}

#[test]
fn a_model_may_be_a_function_pointer_and_use_savepoints_and_forks() {
    all_give(
        FORK,
        r#"fn f() { let w = world::fork(); w.run(|| counter::add("n", 2)); w.merge(); factor(0); savepoint("s", counter::get("n")) }
           let model = Fn("f"); world::fork().start(|| INFER.mean())"#,
        r#"{"status": "done", "value": 2.0}"#,
    );
}

#[test]
fn wrong_options_are_refused() {
    let main = world();
    main.eval("let model = || 1;").unwrap();
    for options in [
        "x: 1",
        "on_error: 1",
        "world_policy: \"x\"",
        "concurrency: 0",
        "systems: [\"kb\"]",
        "seed: 0.5",
    ] {
        all_fail(
            &main,
            "bad_argument",
            &methods(options).each_ref().map(String::as_str),
        );
    }
    all_fail(
        &main,
        "bad_argument",
        &[
            "infer::smc_infer(model, 0)",
            "infer::smc_infer(1, 1)",
            "infer::smc_infer(model, 1, #{resample_threshold: 2})",
            "infer::smc_infer(model, 1, #{resampling: \"x\"})",
            "infer::importance_sampling(model, 1, #{resampling: \"residual\"})",
            "infer::kernel_infer(model, 1, #{step: 0})",
            "infer::kernel_infer(model, 1, #{chains: 0})",
            "infer::kernel_infer(model, 1, #{burn: -1})",
        ],
    );
    all_fail(
        &main,
        "limit_memory",
        &[
            "infer::smc_infer(model, 1 << 50)",
            "infer::kernel_infer(model, 1 << 50, #{chains: 1 << 50})",
        ],
    );
    all_fail(
        &main,
        "not_data",
        &[
            "infer::smc_infer(|| model, 1)",
            "infer::enumerate(|| model)",
        ],
    );
}

#[test]
fn degeneracy_names_the_line_that_removed_the_last_particle() {
    for first in ["x", "!x"] {
        for method in methods("") {
            let script = format!(
                "let model = || {{ let x = sample(bernoulli(0.5));\ncondition({first});\nobserve(uniform(0, 1), 2);\nthrow 0; }}; {method}"
            );
            let error = failure(&world(), &script);
            assert_eq!(
                (error.code(), error.location().unwrap().line),
                (Code::Degenerate, 3),
                "{script}"
            );
        }
    }
}

#[test]
fn an_error_fails_all_unless_it_is_dropped() {
    let model = "let model = || { let x = sample(choice([1, 2])); factor(0); if x == 1 { throw \"odd\"; } factor(0); x };";
    all_give("", &format!("{model} code_of(|| INFER)"), r#""thrown""#);
    all_give(
        "on_error: \"drop\"",
        &format!("{model} let p = INFER; [p.prob(2), p.dropped > 0]"),
        "[1.0, true]",
    );
    all_give(
        "on_error: \"drop\"",
        "let model = || 1 / 0; code_of(|| INFER)",
        r#""degenerate""#,
    );
    gives(
        &format!(
            "{model} let p = infer::smc_infer(model, 1000, #{{on_error: \"drop\", resample_threshold: 1}});
                  round(exp(p.log_evidence) + p.dropped / 1000.0, 9)"
        ),
        "1.0",
    );
}

#[test]
fn only_a_limit_that_the_particle_set_can_be_dropped() {
    all_give(
        "on_error: \"drop\"",
        "let model = || { let x = sample(choice([1, 2])); world::fork(#{limits: #{fuel: 100}}).run(|| { while x == 1 {} x }) };
         let own = INFER.mean(); model = || { loop {} };
         [own, code_of(|| world::fork(#{limits: #{fuel: 100000}}).run(|| INFER))]",
        r#"[2.0, "limit_fuel"]"#,
    );
}

#[test]
fn open_children_at_an_observation_are_an_error() {
    all_give(
        "",
        "let model = || { let w = world::fork(); factor(0); w.discard(); 1 }; code_of(|| INFER)",
        r#""open_children""#,
    );
    all_give(
        "",
        "let model = || { factor(0); world::fork() }; INFER.best().describe().status",
        r#""discarded""#,
    );
}

#[test]
fn a_grant_is_split_pooled_and_returned() {
    gives(
        "let p = infer::importance_sampling(|| budget::balance().tokens, 4, #{grant: #{tokens: 10}}); [p.values, budget::balance().tokens]",
        "[[3, 3, 2, 2], 100]",
    );
    gives(
        "let model = || { if budget::balance().tokens == 11 { budget::spend(#{tokens: 9}); } factor(0); budget::balance().tokens };
         [infer::smc_infer(model, 4, #{grant: #{tokens: 41}, resample_threshold: 1}).values, budget::balance().tokens]",
        "[[8, 8, 8, 8], 91]",
    );
    for method in methods("grant: #{tokens: 100}") {
        for ending in ["1", "throw 0"] {
            let main = world();
            main.mint("tokens", 150).unwrap();
            let script = format!(
                "let model = || {{ budget::spend(#{{tokens: 1}}); print(0); sample(bernoulli(0.5)); factor(0); {ending} }}; {method}"
            );
            let outcome = main.evaluate(script);
            assert_eq!(outcome.result.is_ok(), ending == "1");
            let spent = main.totals().spent["tokens"];
            assert!(ending != "1" || spent == outcome.output.lines().count() as i64);
            assert_eq!(main.balance().unwrap()["tokens"], 150 - spent);
        }
    }
}

const NOTING: &str = r#"let model = || { for t in 0..3 { let x = sample(choice([1, 2])); notes::add(`${x}`); factor(x); } world::fork(); END };"#;

#[test]
fn every_world_is_discarded_however_it_ends() {
    for method in methods(FORK) {
        for (end, max_forks, code) in [
            ("1", None, "none"),
            ("throw 0", None, "thrown"),
            ("1", Some(7), "io"),
            ("1", Some(20), "io"),
            ("loop {}", None, "limit_fuel"),
        ] {
            let notes = Notes::default();
            notes.books().max_forks = max_forks;
            let main = notes
                .install(builder(), "notes")
                .build()
                .unwrap()
                .main()
                .unwrap();
            let model = NOTING.replace("END", end);
            let script = format!(
                "{model} let w = world::fork(#{{limits: #{{fuel: 2000000}}}}); let code = code_of(|| w.run(|| {method}.ess)); w.discard(); code"
            );
            gives_in(&main, &script, &format!("{code:?}"));
            notes.books().assert_tidy();
        }
    }
}

#[test]
fn a_failure_to_clean_up_reaches_the_host() {
    for method in methods(FORK) {
        let notes = Notes::default();
        notes.books().failing = "discard";
        let main = notes
            .install(builder(), "notes")
            .build()
            .unwrap()
            .main()
            .unwrap();
        all_fail(
            &main,
            "io",
            &[&format!("{} {method}", NOTING.replace("END", "1"))],
        );
        assert_eq!(main.leftovers().len(), notes.books().alive.len());
        notes.books().failing = "";
        main.retry_cleanup().and(main.retry_cleanup()).unwrap();
        notes.books().assert_tidy();
    }
}

#[test]
fn enumeration_refuses_a_draw_that_it_cannot_branch_at() {
    let model = "let model = || { let w = world::fork(); let x = w.run(|| sample(bernoulli(0.5))); w.discard(); x };";
    gives(
        &format!("{model} code_of(|| infer::enumerate(model))"),
        r#""bad_argument""#,
    );
    gives(
        &format!(
            "{model} infer::enumerate(|| infer::importance_sampling(model, 3).values.len()).best()"
        ),
        "3",
    );
}

#[test]
fn a_quantile_is_never_a_value_without_weight() {
    let model =
        "|| { let x = sample(choice([1, 2, 3])); factor(if x == 2 { 0 } else { -1e5 }); x }";
    gives(
        &format!("let p = infer::enumerate({model}); [p.quantile(0), p.quantile(1)]"),
        "[2, 2]",
    );
}

#[test]
fn dropping_errors_contains_a_particles_depth() {
    let model = "|| { let x = sample(bernoulli(0.5)); if x { dive() } factor(0.0); x }";
    for call in [
        format!("smc_infer({model}, 20, options)"),
        format!("kernel_infer({model}, 20, options)"),
        format!("enumerate({model}, options)"),
    ] {
        let script = |on_error: &str| {
            format!(
                "fn dive() {{ dive() }} let options = #{{on_error: {on_error:?}}};
                 code_of(|| assert_eq(infer::{call}.prob(true), 0.0))"
            )
        };
        gives(&script("drop"), r#""none""#);
        all_fail(&world(), "limit_depth", &[&script("fail")]);
    }
}
