//! Errors that teach: each mistake gets its code, its line and a fix, and the fix runs.

use manyworlds::{Code, Error, Script};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// What every case in `errors/*.txt` may use. It is one line, so a case starts on line 2.
const GIVEN: &str =
    "let xs = [3, 1, 2]; let ys = [4]; let m = #{a: 1}; let n = 2; let text = \"a b\";\n";

fn error(script: &str) -> Error {
    match crate::common::world().eval(script) {
        Ok(value) => panic!("{script}\ngave {value:?}, and should have failed"),
        Err(error) => error,
    }
}

/// A case is the mistake, a part of its hint, the script with that fix, and the value of that, a
/// line each. `⏎` is a line break, and the error is on the line with `☞`, or else the first.
fn teaches(cases: &str, code: Code) {
    let mut failures = Vec::new();
    for case in cases.replace('\r', "").split("\n\n") {
        let lines = Vec::from_iter(case.lines().map(|line| line.replace('⏎', "\n")));
        let [wrong, hint, fixed, value] = lines.as_slice() else {
            panic!("not four lines: {case}")
        };
        let line = 2 + wrong
            .split_once('☞')
            .map_or(0, |(before, _)| before.matches('\n').count());
        let run = |script: &str| {
            crate::common::world().eval(format!("{GIVEN}{}", script.replace('☞', "")))
        };
        match run(wrong) {
            Err(error)
                if error.code() == code
                    && error.location().is_some_and(|at| at.line == line)
                    && error.hint().is_some_and(|given| given.contains(hint)) => {}
            other => failures.push(format!("{wrong}\n    gave {other:?}\n    not {hint}")),
        }
        match run(fixed) {
            Ok(got) if format!("{got:?}") == *value => {}
            other => failures.push(format!(
                "the fix {fixed}\n    gave {other:?}\n    not {value}"
            )),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn syntax_of_other_languages_gets_its_fix() {
    teaches(include_str!("errors/syntax.txt"), Code::Syntax);
}

#[test]
fn unknown_names_and_wrong_types_get_their_fix() {
    teaches(include_str!("errors/runtime.txt"), Code::Runtime);
}

#[test]
fn macros_get_their_fix() {
    teaches(
        "println!(\"{}\", n)\nprint(`x is ${x}`)\nprint(`n is ${n}`)\n()",
        Code::Unsupported,
    );
    teaches(
        "format!(\"{}\", n)\n`x is ${x}`\n`n is ${n}`\n\"n is 2\"",
        Code::Unsupported,
    );
}

#[test]
fn misspelt_options_get_their_fix() {
    teaches(include_str!("errors/options.txt"), Code::BadArgument);
}

#[test]
fn the_caret_is_on_a_word_and_not_on_the_space_before_it() {
    for (script, column) in [
        ("xs.map(x => x)", 10),
        ("let  loop = 1;", 6),
        ("for _ in 0..3 {}", 5),
    ] {
        assert_eq!(error(script).location().unwrap().column, column, "{script}");
    }
}

#[test]
fn a_callback_whose_answer_is_ignored_gets_a_warning() {
    for (odd, fixed) in [
        ("[1, 2].filter(|x| x % 2)", "[2].filter(|x| x % 2 != 0)"),
        (r#"[#{a: "x"}].some(|m| m.a)"#, "[#{}].some(|m| m.a)"),
        (
            "[1, 2].retain(|x| x % 2)",
            "[1, 2].order(|a, b| if a < b { true })",
        ),
        ("[1].all(|x| x)", "[1].all(|x| x != 0)"),
        (
            r#"["b", "a"].order(|a, b| a - b)"#,
            r#"["b", "a"].order(|a, b| a < b)"#,
        ),
    ] {
        let warnings = |script| {
            crate::common::world()
                .evaluate(format!("\n{script}"))
                .warnings
        };
        assert!(
            matches!(&warnings(odd)[..], [one] if one.starts_with("<eval>:2:")),
            "{:?}",
            warnings(odd)
        );
        assert_eq!(warnings(fixed), [""; 0]);
    }
}

#[test]
fn a_backtrace_goes_through_functions_and_child_worlds() {
    let error = error(
        "fn outer(w) {\n  w.run(\"fn inner() {\\n\\n  1 / 0 }\\ninner()\")\n}\nouter(world::fork())",
    );
    let places = Vec::from_iter(
        error
            .backtrace()
            .iter()
            .map(|at| (at.function.as_str(), at.line, at.within.is_some())),
    );
    assert_eq!(
        places,
        [
            ("inner", 3, false),
            ("", 4, true),
            ("outer", 2, false),
            ("", 4, false)
        ]
    );
    let shown = error.render(false);
    assert!(
        shown.contains("3 |   1 / 0 }\n  |     ^") && shown.contains("in outer at <eval>:2:"),
        "{shown}"
    );
}

#[test]
fn a_backtrace_goes_through_particles() {
    let error = error(
        "fn draw() {\n  sample(normal(0, -1))\n}\nlet model = || draw();\ninfer::smc_infer(model, 3)",
    );
    assert_eq!(error.code(), Code::BadArgument);
    assert_eq!(
        Vec::from_iter(error.backtrace().iter().map(|at| at.line)),
        [2, 4, 5]
    );
    assert!(
        error.render(false).contains("particle"),
        "{}",
        error.render(false)
    );
}

#[test]
fn a_rendered_error_cannot_steer_the_terminal() {
    let script =
        Script::new("throw \"\\x1b[2J\\r\\u202e\"; // \u{1b}[31m\u{7}").named("\u{1b}]0;title");
    let shown = crate::common::world()
        .eval(script)
        .unwrap_err()
        .render(false);
    assert!(
        !shown.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
        "{shown:?}"
    );
}

#[test]
fn a_place_beyond_what_rhai_counts_is_rendered_briefly() {
    for padding in [
        " ".repeat(70_000),
        "\n".repeat(70_000),
        "/* é漢 */".repeat(5_000),
    ] {
        for mistake in ["1 / 0", "let = ;", "nope"] {
            let shown = error(&format!("{padding}{mistake}")).render(false);
            assert!(shown.starts_with("error[") && shown.len() < 2000, "{shown}");
        }
    }
}

#[test]
fn any_text_can_be_explained_and_rendered() {
    let pieces = Vec::from_iter(
        "let |x|fn |(|)|{|}|[|]|#{|\"|'|`|${|:|;|,|.|=|=>|?|++|for |in |if |null|new |f|1|::|\n|\r|\r\n|\t| |é|漢|🦀|\u{301}|\u{200b}|\u{2028}|\0|//|/*|\\|#|nope()|throw "
            .split('|'),
    );
    let world = crate::common::world();
    let mut rendered = 0;
    for seed in 0..crate::common::cases(20_000) {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let len = if seed % 10 == 0 {
            300
        } else {
            rng.random_range(1..10)
        };
        let mut script = String::from_iter((0..len).map(|_| *pieces.choose(rng).unwrap()));
        if seed % 20 == 0 {
            script = format!("/* {} */ nope /*{0}*/", script.replace(['\n', '*'], ""));
        }
        for error in world.check(&script).errors {
            assert!(
                error
                    .render(seed % 2 == 0)
                    .contains(&error.code().to_string()),
                "{script:?}"
            );
            rendered += 1;
        }
    }
    assert!(rendered > crate::common::cases(20_000) / 2);
}

#[test]
fn a_place_beyond_what_rhai_counts_is_not_passed_off_as_another() {
    for (gap, place) in [("\n", "65535:1 or later"), (" ", "1:65535 or later")] {
        let script = format!("{}throw 1", gap.repeat(70_000));
        let error = crate::common::world().eval(script).unwrap_err();
        assert!(!error.location().unwrap().is_exact());
        let text = error.render(false);
        assert!(text.contains(place) && !text.contains('^'), "{text}");
    }
}
