//! What holds for the whole library: who has it, what comes before it, pausing, and the limits.

use manyworlds::rhai::Module;

use crate::common::expect::{gives, gives_in, value};
use crate::common::{builder, world};

#[test]
fn every_world_has_the_library() {
    let script = r#"[re::replace("a", "ab", |m| 1), time::parse("1970-01-02"), [1, 1].unique()]"#;
    for child in ["interp::create()", "world::fork(#{capabilities: []})"] {
        gives(&format!("{child}.run(`{script}`)"), r#"["1b", 86400, [1]]"#);
    }
}

#[test]
fn check_knows_the_librarys_functions_and_their_arguments() {
    let world = world();
    let errors = |script: &str| world.check(script).errors.len();
    assert_eq!(
        errors(r#"time::format(0); time::format(0, "%F", "UTC"); re::replace("a", "b", |m| 1);"#),
        0
    );
    assert_eq!(
        errors(r#"time::format(0, "%F", "UTC", 1); re::tset("a", "b"); [1].chunks();"#),
        3
    );
}

#[test]
fn a_scripts_own_names_come_first() {
    gives(
        r#"fn format(a, b) { "own" } fn unique() { "own" } fn map(f) { "own" } fn flatten(xs) { "own" }
           fs::write("mine.rhai", `fn test(a, b) { "own" }`); import "mine" as re;
           [format(1, "d"), [1].unique(), re::test("a", "a"), #{entries: || "own"}.entries(), [1].flat_map(|x| [x])]"#,
        r#"["own", "own", "own", "own", [1]]"#,
    );
}

#[test]
fn an_embedders_names_come_first() {
    let mut module = Module::new();
    module.set_native_fn("parse", |_: &str| Ok("own"));
    let host = builder().engine(|engine| {
        engine.register_static_module("time", module.into());
        engine.register_fn("sha256", |_: &str| "own");
    });
    gives_in(
        &host.build().unwrap().main().unwrap(),
        r#"[time::parse("x"), sha256("x"), time::parts(0).year]"#,
        r#"["own", "own", 1970]"#,
    );
}

#[test]
fn the_preludes_helpers_are_hidden() {
    gives(
        r#"[code_of(|| count_keys([1])), code_of(|| "a".replace_matches("a", |m| 1))]"#,
        r#"["runtime", "runtime"]"#,
    );
}

/// Enumeration copies the machine at each `sample`, here in the middle of the library's function.
#[test]
fn a_closure_can_pause_and_be_copied() {
    let world = world();
    for (test, probability) in [
        ("let xs = [1, 2]; xs.sort_by(|x| flip()); xs[0] == 2", 0.25),
        ("[1, 2].group_by(|x| flip()).len() == 1", 0.5),
        (r#"[1, 2, 3].count_by(|x| flip())["1"] == 2"#, 0.375),
        ("[1, 2].flat_map(|x| [flip()]) == [1, 1]", 0.25),
        ("(0..3).map(|i| flip()).sum() == 3", 0.125),
        ("(0..3).filter(|i| flip() == 1) == [1]", 0.125),
        (r#"re::replace("a", "a-a", |m| flip()) == "0-1""#, 0.25),
    ] {
        let script = format!(
            "fn flip() {{ sample(choice([0, 1])) }}
             infer::enumerate(|| {{ let holds = {{ {test} }}; if holds {{ 1 }} else {{ 0 }} }}).mean()"
        );
        let got = value(&world, &script).as_f64().unwrap();
        assert!((got - probability).abs() < 1e-9, "{test} gave {got}");
    }
}

const GIVEN: &str = r#"let text = ""; text.pad(1000000, "a"); let lines = ""; lines.pad(1000000, "a\n");
                       let items = []; items.pad(100000, 1); let texts = []; texts.pad(1000, text);"#;

/// The code with which `work` ends in a fork that has these limits.
fn code_within(limits: &str, work: &str) -> serde_json::Value {
    let script = format!(
        "{GIVEN} fs::write(`f`, lines); code_of(|| world::fork(#{{limits: #{{{limits}}}}}).run(|| {{ {work}; () }}))"
    );
    value(&world(), &script)
}

#[test]
fn long_work_burns_fuel() {
    for work in [
        r#"re::test("b", text)"#,
        r#"re::test("(?s)(?:.{50}){20}b", text)"#,
        r#"re::split("\n", lines)"#,
        r#"re::replace("a", "a", text)"#,
        r#"fs::grep("b")"#,
        r#"fs::edit("f", "a", "b")"#,
        "lines.lines()",
        "sha256(text)",
        "to_base64(text)",
        "parse_base64(text)",
        "url_encode(text)",
        "url_decode(text)",
        "format(1, `01000000,`)",
        "items.unique()",
        "items.flatten()",
        "items.chunks(1)",
        "dot(items, items)",
        "log_sum_exp(items)",
        "(0..100000).to_array()",
        "[text, text].unique()",
        "[1, 2].count_by(|x| text)",
        "[1, 2].sort_by(|x| [text])",
    ] {
        assert_eq!(code_within("fuel: 25000", work), "limit_fuel", "{work}");
    }
}

#[test]
fn large_results_ask_for_memory() {
    for work in [
        r#"re::find_all("a", lines)"#,
        r#"re::replace("a", lines, text)"#,
        r#"re::replace("a", "aaaaaaaaaaaaaaaaaaaa", |m| text)"#,
        r#"fs::grep("a")"#,
        r#"loop { fs::append("g", text); }"#,
        "format(1, `9999999999999`)",
        "(0..9223372036854775807).to_array()",
        "items.flat_map(|x| items)",
        "texts.count_by(|t| [t, t, t, t, t, t, t, t, t, t])",
    ] {
        assert_eq!(
            code_within("memory: 8000000", work),
            "limit_memory",
            "{work}"
        );
    }
}
