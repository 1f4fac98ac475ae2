//! Each limit: its code, who can catch it, and the world afterwards.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use manyworlds::rhai::Dynamic;
use manyworlds::{CancelToken, Code, Limits, Script, World};

use crate::common::{builder, code, show, world};
use crate::limits::{DEADLINE, limited, numbered, on_small_stack, with_fuel, with_mebibytes};

const HOARD: &str = "let all = []; loop { all.push([all.len()]); }";
pub const DEEP: &str = "let deep = []; for i in 0..300 { deep = [deep]; }";

/// Ways to run `BODY` that try to carry on after it fails.
const DISGUISES: &[&str] = &[
    "BODY",
    "try { BODY } catch {}",
    "loop { try { [1].map(|x| { BODY }); } catch (e) {} }",
    "let pair = [1, 1]; pair.dedup(|a, b| { BODY });",
    "try { throw 1; } catch { try { BODY } catch {} }",
    "try { world::fork().run(|| { BODY }); } catch {}",
    "try { world::fork().start(`try { BODY } catch {}`); } catch {}",
    "try { interp::create().run(`BODY`); } catch {}",
    r#"fs::write("m.rhai", `BODY`); try { import "m"; } catch {}"#,
    r#"try { world::fork(#{stubs: #{"clock::now": || { BODY }}}).run("try { clock::now() } catch {}"); } catch {}"#,
    "try { mcts::search(#{actions: |s| [1], transition: |s, a| { BODY }, terminal: |s| false, reward: |s| 0}, 0); } catch {}",
];

/// These contain depth, and none of the evaluation's other limits.
const GUESTS: &[&str] = &[
    "try { world::fork(#{limits: #{fuel: 1000000000, seconds: 999, memory: 1000000000000}}).run(`BODY`); } catch {}",
    r#"try { infer::smc_infer(|| { BODY }, 2, #{on_error: "drop"}); } catch {}"#,
];

/// However it is disguised, `body` fails with `expected` and leaves the world as it was.
#[track_caller]
fn assert_uncatchable(world: &World, body: &str, expected: Code) {
    show(world, r#"let kept = [1]; kb::put("k", 1);"#);
    let guests = GUESTS.iter().filter(|_| expected != Code::LimitDepth);
    for disguise in DISGUISES.iter().chain(guests) {
        let script = format!(
            r#"kept.push(2); kb::put("k", 2); {}"#,
            disguise.replace("BODY", body)
        );
        assert_eq!(code(world, &script), expected, "{script}");
        assert_eq!(
            show(world, r#"[kept, kb::get("k"), world::children()]"#),
            "[[1], 1, []]",
            "{script}"
        );
    }
}

#[test]
fn the_defaults_are_a_minute_and_a_gibibyte() {
    assert_eq!(
        Limits::default(),
        Limits {
            time: Some(Duration::from_secs(60)),
            fuel: None,
            memory: 1 << 30
        }
    );
    assert_eq!(code(&world(), "blob(1100000000)"), Code::LimitMemory);
}

#[test]
fn time_cannot_be_caught() {
    let world = limited(Limits {
        time: Some(Duration::from_millis(500)),
        ..Limits::default()
    });
    assert_uncatchable(&world, "loop {}", Code::LimitTime);
}

#[test]
fn fuel_cannot_be_caught() {
    assert_uncatchable(&with_fuel(100_000), "loop {}", Code::LimitFuel);
}

#[test]
fn memory_cannot_be_caught_and_comes_back() {
    let world = with_mebibytes(4);
    assert_uncatchable(&world, HOARD, Code::LimitMemory);
    assert_uncatchable(&world, "blob(100000000)", Code::LimitMemory);
    assert!(world.memory_used() < 1 << 20, "{}", world.memory_used());
}

#[test]
fn depth_cannot_be_caught_but_from_a_guest() {
    on_small_stack(|| {
        assert_uncatchable(
            &world(),
            "let f; f = || 1 + call(f); call(f)",
            Code::LimitDepth,
        );
        assert_uncatchable(
            &world(),
            &format!("{DEEP} deep.to_string()"),
            Code::LimitDepth,
        );
    });
}

#[test]
fn a_script_may_have_a_mebibyte_of_text() {
    let world = world();
    let longest = format!("7{}", " ".repeat((1 << 20) - 1));
    assert_eq!(show(&world, &longest), "7");
    assert_eq!(code(&world, &format!("{longest} ")), Code::LimitSize);
    show(&world, r#"let text = "7"; text.pad(1048577, ' ');"#);
    assert_eq!(code(&world, "world::fork().run(text)"), Code::LimitSize);
    assert_eq!(
        code(&world, r#"fs::write("m.rhai", text); import "m";"#),
        Code::LimitSize
    );
}

#[test]
fn a_parent_catches_a_childs_narrower_limit_and_the_child_does_not() {
    let narrower = [
        ("fuel: 20000", "loop {}", "limit_fuel"),
        ("seconds: 0.5", "loop {}", "limit_time"),
        ("memory: 1000000", HOARD, "limit_memory"),
    ];
    for (limit, body, expected) in narrower {
        for inner in [
            format!("try {{ {body} }} catch {{}}"),
            format!("try {{ world::fork().run(|| {{ {body} }}) }} catch {{}}"),
        ] {
            let script = format!(
                "let n = 1; let w = world::fork(#{{limits: #{{{limit}}}}}); let seen;
                 try {{ w.run(`n = 2; {inner}`); }} catch (e) {{ seen = e.code; }} [seen, w.run(`n`)]"
            );
            assert_eq!(
                show(&world(), &script),
                format!("[{expected:?}, 1]"),
                "{script}"
            );
        }
    }
}

#[test]
fn fuel_runs_out_at_the_same_step_every_time() {
    let printed = || {
        let outcome =
            with_fuel(200_000).evaluate("for i in 0..1000000 { print([i].map(|x| `${x}`)); }");
        assert_eq!(outcome.result.unwrap_err().code(), Code::LimitFuel);
        outcome.output
    };
    assert!(printed().lines().count() > 100 && printed() == printed());
}

#[test]
fn small_evaluations_add_up_and_a_full_world_can_still_shrink() {
    let world = with_mebibytes(1);
    show(&world, "let all = [];");
    let refusal = (0..2000).find_map(|_| world.eval("all.push(blob(2000));").err());
    assert_eq!(refusal.unwrap().code(), Code::LimitMemory);
    assert_eq!(show(&world, "all.len() > 300"), "true");
    show(&world, "all.clear();");
    assert_eq!(show(&world, "blob(500000).len()"), "500000");
}

#[test]
fn a_large_map_is_admitted_for_what_it_holds_after_each_edit() {
    let world = with_mebibytes(4);
    show(
        &world,
        "let m = #{}; for i in 0..40 { m[`k${i}`] = i; } let big = blob(1500000); let deep = 0;",
    );
    show(&world, "for i in 0..255 { deep = [deep]; }");
    for (edit, refusal) in [
        ("m.a = deep; m.b = big; m.c = big", None),
        ("m.d = big", Some(Code::LimitMemory)),
        ("m.d = big; m.remove(`b`)", None),
        ("m.c = 1; m.b = big", None),
        ("m.a = [m.a]", Some(Code::LimitDepth)),
        ("m = [m]", Some(Code::LimitDepth)),
        ("m.a = 1; kb::put(`k`, [[m]])", None),
        ("m.f = Fn(`f`)", Some(Code::NotData)),
        (
            "m.f = Fn(`f`); m.g = m.f; try { kb::put(`k`, m); } catch {} m.f = 1",
            Some(Code::NotData),
        ),
        (
            "m.f = Fn(`f`); try { kb::put(`k`, m); } catch {} m.f = 1",
            None,
        ),
    ] {
        let stored = world.eval(format!("kb::put(`k`, m); {edit}; kb::put(`k`, m)"));
        assert_eq!(stored.err().map(|error| error.code()), refusal, "{edit}");
    }
}

#[test]
fn what_a_finished_closure_captured_leaves_room_for_a_child() {
    for call in [
        "let w = world::fork(); w.run(model); w.discard();",
        "infer::importance_sampling(model, 2);",
    ] {
        let script = format!(
            "for i in 0..200 {{ let data = blob(200000, i); let model = || (data + data).len(); {call} }} 1"
        );
        assert_eq!(show(&with_mebibytes(8), &script), "1");
    }
}

#[test]
fn garbage_does_not_count() {
    let scripts = [
        "for i in 0..300 { let big = blob(1000000); let f = || big; }",
        "for i in 0..100000 { let me = #{}; me.f = || me; }",
        "for i in 0..300 { try { throw blob(1000000); } catch {} }",
        "for i in 0..300 { let w = world::fork(); w.run(`let big = blob(1000000);`); w.discard(); }",
        r#"for i in 0..2000 { fs::write("m.rhai", `export let big = blob(20000 + ${i});`); import "m" as m; }"#,
        "let queue = []; queue.pad(1000, 0); for i in 0..1000000 { queue.push(i); queue.shift(); }",
        r#"let all = []; let big = ""; big.pad(500000, 'x'); for i in 0..300 { let s = big; s.truncate(40); all.push(s); }"#,
    ];
    for script in scripts {
        assert_eq!(show(&with_mebibytes(4), &format!("{script} 1")), "1");
    }
}

#[test]
fn a_cancel_token_stops_whatever_is_running() {
    let (started, has_started) = mpsc::channel();
    // What a particle prints is held back, so `print` cannot be the signal.
    let signal = move || started.send(()).unwrap();
    let world = builder()
        .engine(|engine| _ = engine.register_fn("signal", signal))
        .build()
        .unwrap()
        .main()
        .unwrap();
    show(
        &world,
        "let kept = 1; let wide = [1]; for i in 0..60 { wide = [wide, wide]; }",
    );
    let mut scripts: Vec<_> = DISGUISES
        .iter()
        .map(|script| script.replace("BODY", "signal(); loop {}"))
        .collect();
    scripts.push("signal(); wide == wide".into());
    scripts.push(format!(
        "signal(); world::fork().run(`let v = 0; {} loop {{}}`)",
        numbered("let v#=v;", 70_000)
    ));
    for script in scripts {
        let token = CancelToken::new();
        let (ended, has_ended) = mpsc::channel();
        let runner = world.clone();
        let task = Script::new(&format!("kept = 2; {script}")).cancelled_by(&token);
        std::thread::spawn(move || ended.send(runner.eval(task)));
        assert!(
            has_started.recv_timeout(DEADLINE).is_ok(),
            "{script:.200}: {:?}",
            has_ended.try_recv()
        );
        token.cancel();
        assert_eq!(
            has_ended
                .recv_timeout(DEADLINE)
                .unwrap()
                .unwrap_err()
                .code(),
            Code::Cancelled
        );
        has_started.try_iter().for_each(drop);
        assert_eq!(show(&world, "kept"), "1");
    }
}

#[test]
fn all_the_memory_is_there_again_at_once_after_a_cancellation() {
    let token = CancelToken::new();
    let cancel = token.clone();
    let limits = Limits {
        memory: 64 << 20,
        ..Limits::default()
    };
    let host = builder()
        .limits(limits)
        .engine(|engine| _ = engine.register_fn("halt", move || cancel.cancel()));
    let world = host.build().unwrap().main().unwrap();
    let hoard =
        "let all = []; for i in 0..150000 { all.push([i]); kb::put(`${i}`, [i]); } halt(); loop {}";
    assert_eq!(
        world
            .eval(Script::new(hoard).cancelled_by(&token))
            .unwrap_err()
            .code(),
        Code::Cancelled
    );
    assert_eq!(
        show(&world, "blob(60000000).len() + kb::keys().len()"),
        "60000000"
    );
}

#[test]
fn no_native_is_called_after_a_cancellation() {
    for call in [
        "halt(1)",
        r#"halt("text")"#,
        "parts::halt(1)",
        "[1].map(halt)",
    ] {
        let cancel = CancelToken::new();
        let calls = Arc::new(AtomicUsize::new(0));
        let token = cancel.clone();
        let counter = calls.clone();
        let halt = move |_: Dynamic| {
            counter.fetch_add(1, Relaxed);
            token.cancel();
            Ok(())
        };
        let host = builder().engine(move |engine| {
            let mut module = manyworlds::rhai::Module::new();
            module.set_native_fn("halt", halt.clone());
            engine
                .register_fn("halt", halt)
                .register_static_module("parts", module.into());
        });
        let script = Script::new(&format!(r#"let halt = Fn("halt"); loop {{ {call}; }}"#))
            .cancelled_by(&cancel);
        assert_eq!(
            host.build()
                .unwrap()
                .main()
                .unwrap()
                .eval(script)
                .unwrap_err()
                .code(),
            Code::Cancelled
        );
        assert_eq!(calls.load(Relaxed), 1, "{call}");
    }
}

#[test]
fn a_pass_over_a_blob_takes_fuel() {
    let passes = [
        "reverse()",
        "contains(2)",
        "as_string()",
        "insert(0, 1)",
        "shift()",
        "extract(1)",
        "drain(0, 1)",
    ];
    for pass in passes {
        let script = format!("let b = blob(1000000, 1); for i in 0..100 {{ b.{pass}; }}");
        assert_eq!(
            code(&with_fuel(1_000_000), &script),
            Code::LimitFuel,
            "{pass}"
        );
    }
}

#[test]
fn an_error_beyond_the_positions_that_rhai_counts_is_still_shown() {
    for filler in ["\n", " ", "/*é*/"] {
        for (end, expected) in [
            ("1 / 0", Code::Runtime),
            ("let = ;", Code::Syntax),
            ("`${1", Code::Syntax),
        ] {
            let error = world().eval(filler.repeat(70_000) + end).unwrap_err();
            assert_eq!(error.code(), expected);
            assert!(
                error.render(false).contains(error.message())
                    && !error.message().contains("panicked")
            );
        }
    }
}

#[test]
fn a_panic_in_an_embedders_native_is_an_error() {
    #[derive(Clone)]
    struct Fragile;
    impl IntoIterator for Fragile {
        type Item = i64;
        type IntoIter = std::vec::IntoIter<i64>;

        fn into_iter(self) -> Self::IntoIter {
            panic!("it broke")
        }
    }
    fn broken() -> Dynamic {
        panic!("it broke")
    }
    let host = builder().engine(|engine| {
        engine
            .register_fn("fragile", || Fragile)
            .register_iterator::<Fragile>();
        engine
            .register_fn("crash", broken)
            .register_fn("crash", |_: &mut Fragile| broken());
        engine
            .register_fn("+", |_: Fragile, _: i64| broken())
            .register_get("size", |_: &mut Fragile| broken());
        engine.register_indexer_set(|_: &mut Fragile, _: i64, _: i64| drop(broken()));
        let mut module = manyworlds::rhai::Module::new();
        module.set_native_fn("crash", || Ok(broken()));
        engine.register_static_module("parts", module.into());
    });
    let world = host.build().unwrap().main().unwrap();
    show(&world, "let f = fragile(); let kept = 1;");
    for call in [
        "crash()",
        "f.crash()",
        "f + 1",
        "f += 1",
        "f.size",
        "f[0] = 1",
        "for x in f {}",
        "parts::crash()",
        "infer::smc_infer(|| crash(), 50)",
    ] {
        let error = world.eval(format!("kept = 2; {call}")).unwrap_err();
        assert!(
            error.code() == Code::Runtime && error.message().contains("it broke"),
            "{call}: {error}"
        );
        assert_eq!(
            show(
                &world,
                &format!("try {{ {call} }} catch {{}} [kept, f == ()]")
            ),
            "[1, false]"
        );
    }
}
