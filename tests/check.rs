//! `World::check` and the `check` command.

mod traps;

use manyworlds::{CancelToken, Code, ForkOptions, Limits, Remedy, Script, World};

#[track_caller]
fn assert_clean(world: &World, script: impl Into<Script>) {
    let script = script.into();
    let check = world.check(&script);
    assert!(
        check.errors.is_empty() && check.warnings.is_empty(),
        "{}\n{check:#?}",
        script.text()
    );
}

#[test]
fn each_error_is_the_one_that_running_gives() {
    for (script, hint) in [
        ("let a = {b: 1};", "#{"),
        ("print(1);\nkb::delte(\"a\");", "kb::delete"),
        ("kb::put(\"a\")", "kb::put(key, data)"),
        ("wrold::fork()", "world::fork"),
        ("tool::ask(1)", "no tool has this name"),
        ("llm::ask(`hi`)", "has no model"),
        ("sample()", "sample(dist)"),
        ("world::fork().run()", "World.run("),
        ("[1].push()", "takes 1 argument"),
        ("assert_eq(1)", "takes 2 arguments"),
        ("[1].fitler(|x| true)", "filter"),
        ("fn f(a) { a }\nf(1, 2)", "f(a)"),
        ("let f = |x| x;\nf(1)", "f.call("),
        (
            "let rate = 2;\nfn price(x) { x * rate }\nprice(1)",
            "global::rate",
        ),
        (
            "const RATE = 2;\nfn all(xs) {\nxs.map(|x| x * RATE) }\nall([1])",
            "global::RATE",
        ),
        ("let rate = 2;\nfn f() { global::rate }\nf()", "const rate"),
        ("let total = 1;\n`${totl}`", "total"),
        ("{ let a = 1; }\na", "outside the block"),
        ("b = 1;", "let b"),
        ("console.log(1)", "print("),
        ("println!(\"a\")", "print("),
        ("sleep(1)", "clock::sleep(seconds)"),
        ("let m = #{};\nm.has(\"a\")", "key in m"),
    ] {
        let world = crate::common::world();
        let errors = world.check(script).errors;
        let failure = world.eval(script).unwrap_err();
        let [error] = errors.as_slice() else {
            panic!("{script}\n{errors:?}")
        };
        assert_eq!(error.code(), failure.code(), "{script}");
        assert_eq!(
            error.location().unwrap().line,
            failure.location().unwrap().line,
            "{script}"
        );
        assert!(
            error.hint().is_some_and(|given| given.contains(hint)),
            "{script}\n{error:?}"
        );
    }
}

#[test]
fn valid_scripts_are_clean() {
    for script in [
        r#"world::fork(#{stubs: #{"tool::ask": |q| 1}}).run(|| tool::ask("a"))"#,
        r#"let stubs = #{}; stubs["tool::" + "ask"] = |q| 1; world::fork(#{stubs: stubs}).run(|| tool::ask(1))"#,
        r#"fs::write("a.rhai", "export const N = 1; fn f() { 1 }"); import "a" as a; fn g() { a::f() } g() + a::N"#,
        "let m = #{step: |x| x}; m.step(1)",
        r"let m = #{}; let rate = m.rate ?? 1.0 - 0.05; m = [1, 2]; `C:\new${m.len}`",
        r#"let m = #{}; m["st" + "ep"] = |x| x; m.step(1)"#,
        "let m = #{trim: || 1}; let n = m.trim();",
        "fn sort() { 1 } let n = [1].sort();",
        "later(1); fn later(x) { x } [1].map(later)",
        "fn int.twice() { this * 2 } 2.twice()",
        "const N = 1; fn f() { global::N } f()",
        r#"if is_def_var("k") { k } else if is_def_fn("h", 0) { h() }"#,
        "try { throw 1; } catch (e) { e }",
        "for (x, i) in [1] { x + i; } switch 1 { 1 if true => 2, _ => 3 }",
        "let f = |a| |b| a + b; call(f.call(1), 2) + Fn(\"abs\").curry(-1).call()",
        "1 in [1] && 2 !in [1] && -(1) < +2 && !false && (() ?? 1) == 1 && (1..2).contains(1)",
        "round(1.25, 1) + [1].sum() + [1].min() + sqrt(4) + PI() + [1].join(\"\").len + type_of(1).len()",
        "infer::enumerate(|| sample(bernoulli(0.5))).map(|b| !b).mean()",
    ] {
        let world = crate::common::world();
        assert_clean(&world, script);
        crate::common::show(&world, script);
    }
}

#[test]
fn the_example_scripts_have_no_errors() {
    for path in std::fs::read_dir("scripts")
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path
            .extension()
            .is_some_and(|extension| extension == "rhai")
        {
            // Its first comment gives its command line, with the data and the tools that it needs.
            let text = std::fs::read_to_string(&path).unwrap();
            let data = text
                .split("--data ")
                .skip(1)
                .map(|rest| rest.split('=').next().unwrap());
            let check = crate::common::world()
                .check(data.fold(Script::new(&text), |script, name| script.input(name, ())));
            let is_given = |remedy: &Remedy| matches!(remedy, Remedy::AddTool(_));
            assert!(
                check
                    .errors
                    .iter()
                    .all(|error| error.remedy().is_some_and(is_given)),
                "{path:?}: {check:?}"
            );
            assert!(check.warnings.is_empty(), "{path:?}: {check:?}");
        }
    }
}

#[test]
fn it_knows_the_world_and_the_inputs_and_changes_nothing() {
    let world = crate::common::world();
    let script = "kb::put(\"a\", f(n)); fn g() { global::C } m.step(); let made = 1;";
    assert_eq!(world.check(script).errors.len(), 5);
    world
        .eval("let n = 1; const C = 2; let m = #{step: || 1}; fn f(x) { x }")
        .unwrap();
    assert_clean(&world, script);
    assert_eq!(
        crate::common::show(&world, "[kb::keys(), is_def_var(\"made\")]"),
        "[[], false]"
    );
    assert_clean(
        &world,
        Script::new("fn g() { global::rows } k + rows")
            .input("k", 1)
            .data_file("rows", "absent.csv"),
    );

    let narrow = world
        .fork_with(None, &ForkOptions::new().capabilities(&["log"]))
        .unwrap();
    assert_eq!(
        narrow.check("log::len(); kb::keys()").errors[0].code(),
        Code::NotGranted
    );
}

#[test]
fn it_knows_what_the_embedder_registered() {
    let host = crate::common::builder().engine(|engine| {
        let mut module = manyworlds::rhai::Module::new();
        module
            .set_var("LIMIT", 3_i64)
            .set_native_fn("twice", |n: i64| Ok(n * 2));
        let module = std::sync::Arc::new(module);
        engine
            .register_static_module("mine", module.clone())
            .register_global_module(module);
        engine.register_fn("trim", |n: i64| n);
    });
    let world = host.build().unwrap().main().unwrap();
    let script = "mine::twice(mine::LIMIT) + twice(LIMIT) + 1.trim()";
    assert_clean(&world, script);
    assert_eq!(crate::common::show(&world, script), "13");
}

#[test]
fn it_stays_within_the_limits_on_a_small_stack() {
    let work = || {
        let first = |world: &World, script: Script| {
            world.check(script).errors.first().map(|error| error.code())
        };
        let world = crate::common::world();
        for (open, close) in [
            ("[", "]"),
            ("|| ", ""),
            ("{ ", " }"),
            ("#{a: ", "}"),
            ("1 + ", ""),
            ("", ".abs()"),
        ] {
            for depth in [100, 240, 500, 50_000] {
                let code = first(
                    &world,
                    format!("let a = {}1{};", open.repeat(depth), close.repeat(depth)).into(),
                );
                assert!(
                    matches!(code, None | Some(Code::LimitDepth)),
                    "{open} {depth}: {code:?}"
                );
            }
        }
        let many = String::from_iter((0..2000).map(|n| format!("unknown{n}(1 / 2);")));
        let check = world.check(&many);
        assert_eq!((check.errors.len(), check.warnings.len()), (50, 50));
        assert_eq!(
            first(&world, " ".repeat(2 << 20).into()),
            Some(Code::LimitSize)
        );

        let token = CancelToken::new();
        token.cancel();
        assert_eq!(
            first(&world, Script::new(&many).cancelled_by(&token)),
            Some(Code::Cancelled)
        );
        let poor = crate::common::builder().limits(Limits {
            fuel: Some(1000),
            ..Limits::default()
        });
        assert_eq!(
            first(&poor.build().unwrap().main().unwrap(), many.into()),
            Some(Code::LimitFuel)
        );
    };
    std::thread::Builder::new()
        .stack_size(2 << 20)
        .spawn(work)
        .unwrap()
        .join()
        .unwrap();
}

#[cfg(feature = "cli")]
mod command {
    use serde_json::json;

    use crate::common::cli::Scratch;

    #[test]
    fn an_error_fails_and_nothing_runs() {
        let scratch = Scratch::new();
        scratch.write(
            "s.rhai",
            "print(tool::mark());\nkb::delte(\"a\");\nlet half = 1 / 2;\nnope",
        );
        let args = ["check", "s.rhai", "--tool", "mark=touch ran; echo 1"];
        let reply = scratch.json(&args, "");
        assert_eq!(
            (&reply["error"]["line"], &reply["errors"][1]["line"]),
            (&json!(2), &json!(4))
        );
        assert_eq!(reply["error"]["hint"], "did you mean `kb::delete`?");
        assert!(
            reply["warnings"][0]
                .as_str()
                .unwrap()
                .starts_with("s.rhai:3:14: "),
            "{reply}"
        );
        assert!(reply["output"] == "" && !scratch.path("ran").exists());

        let shown = String::from_utf8(scratch.run(&args, "").stderr).unwrap();
        let titles = Vec::from_iter(
            shown
                .lines()
                .filter_map(|line| line.split_once("]: "))
                .map(|(title, _)| title),
        );
        assert_eq!(
            titles,
            ["error[runtime", "error[runtime", "warning[integer_division"]
        );
    }

    #[test]
    fn warnings_alone_succeed_and_come_with_a_run_too() {
        let scratch = Scratch::new();
        let script = "rows.len() + 1 / 2";
        scratch.write("rows.json", "[1]");
        let checked = scratch.json(&["check", "-", "--data", "rows=rows.json"], script);
        let ran = scratch.json(&["run", "-", "--data", "rows=rows.json"], script);
        assert_eq!((checked.get("error"), &ran["value"]), (None, &json!(1)));
        assert_eq!(checked["warnings"].as_array().unwrap().len(), 1);
        assert_eq!(checked["warnings"], ran["warnings"]);

        let output = scratch.run(&["run", "-", "--seed", "1"], "1 / 2");
        assert_eq!(output.stdout, b"0\n");
        assert!(
            output.stderr.starts_with(b"warning: <stdin>:1:3: "),
            "{output:?}"
        );
    }

    #[test]
    fn a_mistake_that_is_not_reached_does_not_fail_a_run() {
        assert_eq!(
            Scratch::new().value(&["run", "-"], "if false { kb::delte(nope) } 1"),
            1
        );
    }
}
