//! What a home stores comes back, through the library.

use std::collections::BTreeMap;

use manyworlds::{Builder, Code, MergeOptions, RootOptions, RunOptions, Side, World};
use rand::{RngExt, SeedableRng};
use tempfile::tempdir;

use crate::common::{self, code, show};
use crate::home::{open, open_with};

/// Checks that `probe` gives the same after `setup` whether or not the home is reopened in between.
#[track_caller]
fn survives(setup: &str, probe: &str) {
    let home = tempdir().unwrap();
    let unbroken = common::world();
    show(&unbroken, setup);
    show(&open(home.path()), setup);
    for _ in 0..2 {
        assert_eq!(
            show(&open(home.path()), probe),
            show(&unbroken, probe),
            "{setup}"
        );
    }
}

#[test]
fn every_built_in_type_is_stored() {
    survives(
        r#"let v = [(), true, -1, 1.0, -0.0, 'é', "", "a\x00b", blob(3, 255), #{"": [[]]}];"#,
        "[v, v.map(|x| type_of(x))]",
    );
    survives(
        "let v = [0.0 / 0.0, 1.0 / 0.0, 5e-324, 9223372036854775807];",
        "v",
    );
    survives(
        r#"let v = [1..3, 1..=3, range(9, 0, -4), "añb".chars(), 5.bits(0, 3)];"#,
        "let all = []; for r in v { for x in r { all.push(x); } } all",
    );
    survives(
        "let d = [normal(0, 2), choice([1, 2]), dirichlet([1, 2])];",
        "[d, log_prob(d[0], 1)]",
    );
    survives(
        "let p = infer::enumerate(|| sample(binomial(3, 0.5)));",
        "[p.mean(), p.weights, p.best(), p.log_evidence]",
    );
    survives(
        r#"kb::put("k", 1); let then = world::snapshot(); kb::put("k", 2);"#,
        r#"world::fork(#{snapshots: then}).run(|| kb::get("k"))"#,
    );
    survives("let me = world::current();", "me == world::current()");
}

#[test]
fn code_is_stored() {
    survives(
        "const RATE = 2; fn price(x) { x * global::RATE } fn price(x, y) { x + y }",
        "[price(3), price(3, 4), RATE]",
    );
    survives(
        "let n = 0; let pair = [|| { n += 1; n }, || n * 10];",
        "[pair[0].call(), pair[1].call(), n]",
    );
    survives("let me = #{}; me.f = || me.len();", "me.f.call()");
    survives(
        r#"fn add(a, b) { a + b } let f = Fn("add").curry(1); fn int.twice() { this * 2 }"#,
        "[f.call(2), 4.twice()]",
    );
    survives(
        r#"fs::write("a.rhai", "export const X = [7]; private fn hidden() { 1 } fn f() { hidden() + global::X[0] }");
           fs::write("b.rhai", `import "a" as a; fn g() { a::f() }`); import "b" as b; import "a" as a;"#,
        "[b::g(), a::X]",
    );
    survives(
        r#"fs::write("m.rhai", "fn int.twice() { this * 2 }"); import "m" as m;"#,
        "4.twice()",
    );
}

#[test]
fn a_constant_stays_one() {
    let home = tempdir().unwrap();
    show(&open(home.path()), "const A = [1];");
    assert_eq!(code(&open(home.path()), "A.push(2)"), Code::Runtime);
}

#[test]
fn keys_of_any_length_are_stored() {
    let setup = r#"for n in [0, 1, 511, 512, 513, 65535, 65536, 200000] { let k = ""; k.pad(n, 'k'); kb::put(k, n); }"#;
    survives(
        setup,
        r#"let all = kb::scan(""); kb::delete(all.keys()[-1]); [all.values(), all.keys().map(|k| k.len())]"#,
    );
}

#[test]
fn the_id_of_a_world_that_was_not_durable_comes_back_discarded() {
    let home = tempdir().unwrap();
    show(
        &open(home.path()),
        r#"let lost = world::fork(); let kept = world::fork(); kept.transfer("kept");"#,
    );
    let main = open(home.path());
    assert_eq!(
        show(
            &main,
            "[lost.describe().status, kept.describe().status, lost.discard().status]"
        ),
        r#"["discarded", "open", "discarded"]"#
    );
    assert_eq!(
        [code(&main, "lost.merge()"), code(&main, "kept.merge()")],
        [Code::AlreadySettled, Code::NotOwner]
    );
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Point(i64);

fn with_points() -> Builder {
    common::builder().engine(|engine| {
        _ = engine
            .register_fn("point", Point)
            .register_get("x", |point: &mut Point| point.0)
    })
}

#[test]
fn a_host_value_needs_a_codec() {
    let home = tempdir().unwrap();
    let main = open_with(with_points(), home.path());
    for script in [
        "let spot = [point(1)];",
        "let spot = point(1); let f = || spot;",
    ] {
        let error = main
            .eval(format!(r#"kb::put("k", 1); {script}"#))
            .unwrap_err();
        assert!(
            error.code() == Code::NotData && error.message().contains("`spot`"),
            "{error}"
        );
    }
    assert_eq!(
        show(
            &main,
            r#"{ let local = point(2); let f = || local; } kb::has("k")"#
        ),
        "false"
    );
    drop(main);

    show(
        &open_with(with_points().codec::<Point>("point"), home.path()),
        "let spot = point(7);",
    );
    assert_eq!(
        with_points()
            .home(home.path())
            .build()
            .unwrap()
            .main()
            .unwrap_err()
            .code(),
        Code::NotData
    );
    assert_eq!(
        show(
            &open_with(with_points().codec::<Point>("point"), home.path()),
            "spot.x"
        ),
        "7"
    );
}

#[test]
fn what_is_too_deep_to_read_back_is_refused_whole() {
    let home = tempdir().unwrap();
    let main = open(home.path());
    let script = r#"kb::put("k", 1); let deep = []; for i in 0..10000 { deep = [deep]; }"#;
    assert_eq!(code(&main, script), Code::LimitDepth);
    drop(main);
    assert_eq!(show(&open(home.path()), r#"kb::has("k")"#), "false");
}

#[test]
fn roots_are_kept_apart_and_removed_whole() {
    let home = tempdir().unwrap();
    let host = || common::builder().home(home.path()).build().unwrap();
    for name in ["a", "ab"] {
        let root = host().root(name, RootOptions::new()).unwrap();
        root.mint("tokens", 5).unwrap();
        show(
            &root.fork_named("draft").unwrap(),
            &format!("let who = {name:?}; clock::now();"),
        );
    }
    host().remove_root("a").unwrap();
    let host = host();
    assert_eq!(host.roots(), ["ab"]);
    let [gone, kept] = ["a", "ab"].map(|name| host.root(name, RootOptions::new()).unwrap());
    assert!(
        gone.named("draft").is_err()
            && gone.totals().minted.is_empty()
            && gone.receipts().unwrap().is_empty()
    );
    assert_eq!(
        (
            show(&kept.named("draft").unwrap(), "who"),
            kept.receipts().unwrap().len()
        ),
        ("\"ab\"".into(), 1)
    );
}

/// The same random steps in memory, and in a home that is reopened now and then.
#[test]
fn a_home_agrees_with_memory() {
    let contents = |main: &World| {
        let of = |world: World| {
            let state = show(
                &world,
                r#"[kb::scan(""), log::entries(), counter::get("n"), get.call(), budget::balance()]"#,
            );
            (
                world.name(),
                (
                    state,
                    world
                        .review()
                        .ok()
                        .map(|review| (review.changes, review.conflicts)),
                ),
            )
        };
        BTreeMap::from_iter(main.worlds().into_iter().map(of))
    };
    for seed in 0..common::cases(12) {
        let home = tempdir().unwrap();
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut mains = [common::world(), open(home.path())].map(Some);
        for main in mains.iter().flatten() {
            main.mint("tokens", 50).unwrap();
            show(main, "let v = 0; let get = || v;");
        }
        for step in 0..80 {
            let [action, at, other, key, value] =
                [10, 4, 4, 4, 3].map(|below| rng.random_range(0..below));
            let names = ["main", "a", "b", "c"];
            let results = mains.each_ref().map(|main| {
                let world = main.as_ref().unwrap().named(names[at])?;
                let wins = MergeOptions::new().on_conflict(Side::Child);
                match action {
                    0 => world.fork_named(names[other]).map(drop),
                    1 => world
                        .eval(format!("world::fork(#{{grant: #{{tokens: 2}}}}).transfer({:?})", names[other]))
                        .map(drop),
                    2 => world.merge_with(&wins).map(drop),
                    3 => world.refresh(&wins).map(drop),
                    4 if value == 0 => world.discard().map(drop),
                    5 => world.eval(format!(r#"kb::delete("{key}"); v += 1;"#)).map(drop),
                    6 => world
                        .eval(
                            r#"let w = world::fork(); w.run(|| log::append(v)); w.merge(); v = -1; throw 1;"#,
                        )
                        .map(drop),
                    7 => world
                        .run(
                            r#"counter::add("n", 1); savepoint("s"); budget::spend(#{tokens: 1});"#,
                            &RunOptions::new(),
                        )
                        .result
                        .map(drop),
                    _ => world.eval(format!(r#"kb::put("{key}", #{{f{value}: {value}}})"#)).map(drop),
                }
            });
            let [plain, stored] = results.map(|result| result.map_err(|error| error.code()));
            assert_eq!(stored, plain, "seed {seed}, step {step}");
            if step % 8 == 7 {
                mains[1] = None;
                mains[1] = Some(open(home.path()));
                assert_eq!(
                    contents(mains[1].as_ref().unwrap()),
                    contents(mains[0].as_ref().unwrap()),
                    "seed {seed}, step {step}"
                );
            }
        }
    }
}

#[test]
fn a_savepoint_resumes_anywhere_with_the_same_draws() {
    let script = |fails_at: i64| {
        format!(
            r#"fs::write("m.rhai", "fn pass(x) {{ savepoint(\"module\", x) }}");
            fn step(x) {{
                let kept = savepoint("step", x);
                if kept == {fails_at} {{ stop::here(); }}
                kept + sample(uniform(0, 1))
            }}
            fn grow() {{ this.push(step(1)); }}
            let all = [step(0)];
            all.grow();
            all += [2, 3].map(|x| step(x));
            {{ import "m" as m; for c in "a" {{ all.push(m::pass(step(4))); }} }}
            try {{ try {{ 1 / 0; }} catch {{ all.push(step(5)); throw; }} }} catch (e) {{ all.push(e.code); }}
            all"#
        )
    };
    let mended = || {
        let here = manyworlds::Declaration::new("stop::here()", "Goes on.");
        common::builder().capability(manyworlds::Capability::inline(here, |_, ()| Ok(())))
    };
    let unbroken = common::world()
        .run(script(-1), &RunOptions::new())
        .result
        .unwrap();
    for fails_at in 0..5 {
        let home = tempdir().unwrap();
        open(home.path())
            .run(script(fails_at), &RunOptions::new().name("job"))
            .result
            .unwrap_err();
        assert_eq!(
            open_with(mended(), home.path())
                .resume("job")
                .result
                .unwrap(),
            unbroken,
            "{fails_at}"
        );
        assert_eq!(
            open(home.path()).resume("job").result.unwrap_err().code(),
            Code::AlreadySettled
        );
    }
    // The last one lies in a `catch` block, and only a limit gets past the `try` around that.
    let home = tempdir().unwrap();
    let stops = manyworlds::CancelToken::new();
    let here = manyworlds::Declaration::new("stop::here()", "Cancels.");
    let token = stops.clone();
    let cancels =
        common::builder().capability(manyworlds::Capability::inline(here, move |_, ()| {
            token.cancel();
            Ok(())
        }));
    let stopped = manyworlds::Script::new(&script(5)).cancelled_by(&stops);
    open_with(cancels, home.path())
        .run(stopped, &RunOptions::new().name("job"))
        .result
        .unwrap_err();
    assert_eq!(
        open_with(mended(), home.path())
            .resume("job")
            .result
            .unwrap(),
        unbroken
    );
}
