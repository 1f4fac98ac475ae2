//! Threads, live calls, memory, cancellation and progress.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_lite::future::yield_now;
use manyworlds::{CancelToken, Capability, Code, Declaration, Error, Script, World};

use crate::common::expect::{failure, gives_in};
use crate::common::notes::Notes;
use crate::common::{builder, world};
use crate::inference::replicas::methods;

#[test]
fn results_are_bit_identical_for_any_thread_count() {
    let model = r#"let model = || {
        let x = 0.0;
        for t in 0..4 {
            x = sample(normal(x, 1)); log::append(x); if pays { budget::spend(#{tokens: 1}); }
            if x > 4.5 { print(x); throw x; }
            if x < -3 { x += infer::smc_infer(|| sample(normal(0, 1)), 5).mean(); }
            observe(normal(x, 0.5), t);
        }
        [log::entries(), budget::balance()]
    }; let options = #{world_policy: "fork", grant: if pays { #{tokens: 100000} }, on_error: "drop"};"#;
    let scripts = [
        "let p = infer::smc_infer(model, 6000, options); [p.values, p.weights, p.log_evidence, p.ancestors, p.dropped, budget::balance()]",
        "let p = infer::importance_sampling(model, 6000, options); [p.values, p.weights, p.dropped, budget::balance()]",
        "infer::kernel_infer(model, 200, options + #{chains: 3}).values",
        "let got; try { infer::smc_infer(model, 6000, options + #{on_error: \"fail\"}); } catch (e) { got = e; } [got, budget::balance()]",
    ];
    for (script, pays) in scripts
        .into_iter()
        .flat_map(|script| [(script, false), (script, true)])
    {
        let run = |threads| {
            let main = builder().threads(threads).build().unwrap().main().unwrap();
            main.mint("tokens", 100_000).unwrap();
            let outcome = main.evaluate(format!("let pays = {pays}; {model} {script}"));
            (outcome.result.unwrap(), outcome.output)
        };
        let alone = run(1);
        for threads in [2, 3, 8] {
            assert!(run(threads) == alone, "{script} on {threads} threads");
        }
    }
}

#[test]
fn a_seed_decides_the_result() {
    for (method, other) in methods("seed: \"a\"").iter().zip(methods("")).take(3) {
        let script = format!(
            "let model = || sample(normal(0, 1)); [{method}.values == {method}.values, {other}.values == {other}.values]"
        );
        gives_in(&world(), &script, "[true, false]");
    }
}

#[test]
fn live_calls_overlap_up_to_the_concurrency() {
    for (options, expected) in [("", 16), ("concurrency: 3", 3), ("concurrency: 1000", 40)] {
        let counts = Arc::new([0, 0].map(AtomicUsize::new));
        let shared = counts.clone();
        let wait = Capability::asynchronous(
            Declaration::new("slow::wait()", "Waits.").effect("net"),
            move |_, ()| {
                let counts = shared.clone();
                async move {
                    counts[1].fetch_max(counts[0].fetch_add(1, SeqCst) + 1, SeqCst);
                    yield_now().await;
                    yield_now().await;
                    counts[0].fetch_sub(1, SeqCst);
                    Ok(1)
                }
            },
        );
        let main = builder().capability(wait).build().unwrap().main().unwrap();
        main.eval(format!("infer::smc_infer(|| {{ factor(slow::wait()); slow::wait() }}, 40, #{{effects: [\"net\"], {options}}})")).unwrap();
        assert_eq!(
            (counts[1].load(SeqCst), main.receipts().unwrap().len()),
            (expected, 80)
        );
    }
}

#[test]
fn one_particles_error_cancels_the_calls_of_the_rest() {
    let calls = AtomicUsize::new(0);
    let ask = Capability::asynchronous(
        Declaration::new("slow::ask()", "Hangs or fails.").effect("net"),
        move |_, ()| {
            let fails = calls.fetch_add(1, SeqCst) == 5;
            async move {
                if fails {
                    Err::<(), _>(Error::new(Code::ToolFailed, "no"))
                } else {
                    std::future::pending().await
                }
            }
        },
    );
    let main = builder().capability(ask).build().unwrap().main().unwrap();
    assert_eq!(
        failure(
            &main,
            "infer::smc_infer(|| slow::ask(), 100, #{effects: [\"net\"]})"
        )
        .code(),
        Code::ToolFailed
    );
    assert!((6..=16).contains(&main.receipts().unwrap().len()));
}

#[test]
fn memory_does_not_grow_with_the_observations() {
    let world = Arc::new(OnceLock::<World>::new());
    let seen = world.clone();
    let probe = Capability::inline(
        Declaration::new("probe::bytes()", "The memory in use."),
        move |_, ()| Ok(seen.get().unwrap().memory_used()),
    );
    let notes = Notes::default();
    let main = world.get_or_init(|| {
        notes
            .install(builder(), "notes")
            .capability(probe)
            .threads(1)
            .build()
            .unwrap()
            .main()
            .unwrap()
    });
    let before = main.memory_used();
    let bytes_after = |observations: usize| {
        let script = format!(
            "infer::smc_infer(|| {{
                 let x = [0.0];
                 for t in 0..{observations} {{ let step = || x[0]; x = [sample(normal(step.call() / 2, 1))]; kb::put(\"x\", x); observe(normal(x[0], 1), 0); }}
                 probe::bytes()
             }}, 50, #{{world_policy: \"fork\", resample_threshold: 1}}).values.max()"
        );
        main.eval(script).unwrap().as_int().unwrap()
    };
    let short = bytes_after(100);
    let long = bytes_after(5000);
    assert!(
        short > 50_000 && long < short * 3 / 2,
        "{short} bytes, and then {long}"
    );
    assert!(main.memory_used() < before + 20_000);
    assert_eq!(notes.books().most_alive, 50);
}

#[test]
fn cancelling_returns_the_grant_and_discards_every_world() {
    for method in methods("world_policy: \"fork\", grant: #{tokens: 50}") {
        let token = CancelToken::new();
        let notes = Notes::default();
        let cancel = token.clone();
        let stop = Capability::inline(
            Declaration::new("host::cancel()", "Cancels."),
            move |_, ()| {
                cancel.cancel();
                Ok(())
            },
        );
        let main = notes
            .install(builder(), "notes")
            .capability(stop)
            .build()
            .unwrap()
            .main()
            .unwrap();
        main.mint("tokens", 50).unwrap();
        let script = Script::new(&format!(
            "let model = || {{ sample(bernoulli(0.5)); factor(0); host::cancel(); }}; {method}"
        ));
        assert_eq!(
            main.eval(script.cancelled_by(&token)).unwrap_err().code(),
            Code::Cancelled
        );
        assert_eq!(main.balance().unwrap()["tokens"], 50);
        notes.books().assert_tidy();
    }
}

#[test]
fn long_jobs_report_their_progress() {
    let search = "mcts::search(#{actions: |s| [1], transition: |s, a| s, terminal: |s| true, reward: |s| model.call()}, 0, #{max_simulations: 9})";
    for method in methods("").iter().map(String::as_str).chain([search]) {
        let reports = Arc::new(Mutex::new(Vec::new()));
        let heard = reports.clone();
        let nap = Capability::blocking(Declaration::new("slow::nap()", "Sleeps."), |_, ()| {
            std::thread::sleep(Duration::from_millis(40));
            Ok(0)
        });
        let host = builder()
            .capability(nap)
            .on_progress(move |report| heard.lock().unwrap().push(report));
        let body = if method == search {
            "slow::nap()"
        } else {
            "slow::nap(); factor(0); 0"
        };
        host.build()
            .unwrap()
            .main()
            .unwrap()
            .eval(format!(
                "let model = || {{ sample(binomial(3, 0.5)); {body} }}; {method}"
            ))
            .unwrap();
        let reports = reports.lock().unwrap();
        assert_eq!(
            reports.iter().position(|report| report.is_last),
            Some(reports.len().max(2) - 1),
            "{method}"
        );
        assert!(reports.is_sorted_by_key(|report| report.done));
    }
}
