//! Each difference from stock Rhai that the manual lists, and each addition.

use manyworlds::Code;

use crate::common::{code, show, world};

#[track_caller]
fn assert_gives(cases: &[(&str, &str)]) {
    for (script, expected) in cases {
        assert_eq!(show(&world(), script), *expected, "{script}");
    }
}

#[test]
fn definitions_last_from_one_evaluation_to_the_next() {
    let world = world();
    show(
        &world,
        r#"fs::write("lib/geo.rhai", "export const SIDES = 4; fn area(a) { a * a }")"#,
    );
    show(
        &world,
        r#"import "lib/geo" as geo; const FEE = 3; let n = 0; let bump = || { n += 1; n };"#,
    );
    show(&world, "fn total(x) { geo::area(x) + global::FEE }");
    assert_eq!(
        show(
            &world,
            "bump.call(); [total(2), geo::SIDES, bump.call(), n, FEE]"
        ),
        "[7, 4, 2, 2, 3]"
    );
    assert_eq!(code(&world, "FEE = 4"), Code::Runtime);
    assert_eq!(
        show(
            &world,
            r#"fn total(x) { x } let n = 9; [total(2), bump.call(), n, is_def_var("FEE")]"#
        ),
        "[2, 3, 9, true]"
    );
    assert_eq!(
        code(
            &world,
            "fn total(x) { 0 } fn other() {} let fresh = 1; bump.call(); throw 1"
        ),
        Code::Thrown
    );
    assert_eq!(
        show(
            &world,
            r#"[total(2), bump.call(), is_def_fn("other", 0), is_def_var("fresh")]"#
        ),
        "[2, 4, false, false]"
    );
}

#[test]
fn modules_come_from_the_worlds_files_as_they_are_now() {
    let world = world();
    assert_eq!(
        code(&world, r#"import "tests/language/modules/counter" as c;"#),
        Code::NotFound
    );
    assert_eq!(
        code(&world, r#"import "../outside" as c;"#),
        Code::BadArgument
    );
    let versions = r#"let seen = []; for n in 1..=2 { fs::write("m.rhai", `fn f() { ${n} }`); import "m" as m; seen.push(m::f()); } seen"#;
    assert_eq!(show(&world, versions), "[1, 2]");
    assert_eq!(
        code(
            &world,
            r#"fs::write("a.rhai", `import "b";`); fs::write("b.rhai", `import "a";`); import "a";"#
        ),
        Code::Runtime
    );
}

#[test]
fn what_is_left_out_is_unsupported() {
    let scripts = [
        r#"eval("1")"#,
        "fn f() { 1 } f!()",
        "let a = 1; a.tag",
        "let a = 1; a.tag = 2",
        "let a = [1]; a.tag = 2",
        "tag(1)",
        "let a = 1; a.set_tag(2)",
        "let a = 1; is_shared(a)",
        "let a = 1; a.is_shared()",
        "sleep(1)",
        "sleep(0.5)",
        "timestamp()",
        r#"Fn("sleep").call(1)"#,
        r#"[1].map(Fn("sleep"))"#,
    ];
    for script in scripts {
        assert_eq!(code(&world(), script), Code::Unsupported, "{script}");
    }
}

#[test]
fn what_stock_rhai_trips_over_works() {
    assert_gives(&[
        ("\u{feff}#!/usr/bin/env manyworlds\r\n`a\r\nb`", r#""a\nb""#),
        ("let xs = [2, 4]; xs.map(|x| x / xs.len())", "[1, 2]"),
        (
            "let n = 1; let add = |by| this += n + by; n.call(add, 1); n",
            "3",
        ),
        ("let m = #{n: 1}; m.get = || m.n + this.n; m.get()", "2"),
        (
            "let xs = [0.2, 0.9, 0.4]; xs.sort(|a, b| b - a); xs",
            "[0.9, 0.4, 0.2]",
        ),
        ("const K = 2; global::K", "2"),
    ]);
}

#[test]
fn the_quirks_that_the_manual_lists_are_left_behind() {
    let modules = r#"fs::write("a.rhai", "export const N = 1;"); fs::write("b.rhai", "const N = 2; fn n() { global::N }");"#;
    assert_gives(&[
        ("try { [1].map(|x| exit(x + 1)); } catch {} 5", "2"),
        ("fn abs(x) { 0 } [-1].map(abs)", "[0]"),
        (r#"["x", "len"].index_of("len")"#, "1"),
        (r#"let a = [[2]]; a.for_each(Fn("push")); a"#, "[[2]]"),
        (
            r#"fs::write("m.rhai", "fn f() { 1 } fn run(g) { g.call() }"); import "m" as m; fn f() { 2 } m::run(Fn("f"))"#,
            "2",
        ),
        (
            r#"fs::write("m.rhai", "export let y = 1; let y = 7;"); import "m" as m; m::y"#,
            "7",
        ),
        (
            r#"let x = 1; let f = || { x += 1; false }; switch x { 1 if f.call() => 1, 2..5 => 2, _ => 3 }"#,
            "3",
        ),
        (
            r#"try { parse_json(`{"a": 1,}`); } catch { return 2; }"#,
            "2",
        ),
        (
            r#"let f = || 1; [[Fn("x")].to_json(), get_fn_metadata_list().len()]"#,
            r#"["[\"Fn(x)\"]", 0]"#,
        ),
        (r#"let s = "ab"; s[0..1] = ['c']; s"#, r#""[c]b""#),
        (
            r#"const S = "ab"; let a = []; a.push(S[0]); a[0] = 4; a"#,
            "[4]",
        ),
        (r#"let a = [1]; call(Fn("push"), a, 2); a"#, "[1]"),
        (
            "let a = 1; let f = || a; fn g(x) { x += 1; } call(g, a); call(|x| x += 1, a ?? 0); a",
            "1",
        ),
        (
            "let all = []; for byte in blob(2, 7) { all.push(byte + 1); } all",
            "[8, 8]",
        ),
        (
            &format!(r#"{modules} import "a" as m; import "b" as m; m::n()"#),
            "2",
        ),
        (
            &format!(r#"{modules} fn f() {{ import "b" as m; m::n() }} f()"#),
            "2",
        ),
    ]);
}

#[test]
fn a_caught_error_is_a_map_with_its_code_and_place() {
    let script = "let seen; try {\n  1 / 0 } catch (e) { seen = [e.code, type_of(e.message), e.line, e.position]; } seen";
    assert_gives(&[(script, r#"["runtime", "string", 2, 5]"#)]);
}

#[test]
fn additions_give_their_values() {
    assert_gives(&[
        (
            "[[1, 2].sum(), [1, 2.5].sum(), [].sum(), [1, 2].mean()]",
            "[3, 3.5, 0, 1.5]",
        ),
        (
            r#"[[2, 1.5].min(), ["a", "b"].max(), [].max(), max([1, 3])]"#,
            r#"[1.5, "b", (), 3]"#,
        ),
        (
            r#"let xs = ["bb", "a", "cc"]; [xs.max_by(|s| s.len), xs.min_by(|s| s.len), [].max_by(|s| s)]"#,
            r#"["bb", "a", ()]"#,
        ),
        (
            r#"[[1, "a", 2.0].join(", "), [1, 2].join(), [].join("-"), [1, 2].join('-')]"#,
            r#"["1, a, 2.0", "12", "", "1-2"]"#,
        ),
        (
            "[round(1.256, 2), round(1250, -2), round(0.1, 400), sqrt(9), hypot(3, 4), floor(2)]",
            "[1.26, 1300.0, 0.1, 3.0, 5.0, 2.0]",
        ),
        (
            r#"[1, (), "a\u200B\n", #{b: 1.0}].to_json()"#,
            r#""[1,null,\"a\u{200b}\\n\",{\"b\":1.0}]""#,
        ),
        (
            r#"[parse_json("[1, null, 2.5]"), parse_json(`"a"`), parse_json(`{"a": {}}`)]"#,
            r#"[[1, (), 2.5], "a", #{"a": #{}}]"#,
        ),
        (
            "assert(true); assert_eq([1], [1.0]); assert_near(1, 1.05, 0.1); type_of(help())",
            r#""string""#,
        ),
        (
            "let xs = [0.7, 0.5, 0.9]; [xs.max_by(|a, b| a - b), xs.min_by(|a, b| a - b)]",
            "[0.9, 0.5]",
        ),
        (
            "fn sum() { 7 } fn assert(x) { x } [[1].sum(), assert(false)]",
            "[7, false]",
        ),
    ]);
}

#[test]
fn additions_refuse_what_they_cannot_take() {
    let refusals = [
        (
            Code::Assertion,
            &[
                "assert(false)",
                "assert_eq(1, 2)",
                "assert_near(1, 2, 0.5)",
                "assert_near(0.0 / 0.0, 1, 9)",
            ][..],
        ),
        (
            Code::BadArgument,
            &["[].mean()", r#"[1, "a"].sum()"#, "[1, []].max()"],
        ),
        (
            Code::Runtime,
            &[
                "assert(1)",
                r#"parse_json("{a")"#,
                "[9223372036854775807, 1].sum()",
            ],
        ),
    ];
    for (expected, scripts) in refusals {
        scripts
            .iter()
            .for_each(|script| assert_eq!(code(&world(), script), expected, "{script}"));
    }
}

#[test]
fn only_zero_equals_zero() {
    assert_gives(&[
        (
            "let p = exp(-40.0); [p > 0.0, p > 0, 0 < p, -p < 0.0, p != 0.0, 5e-324 > 0.0]",
            "[true, true, true, true, true, true]",
        ),
        (
            "let p = 1e-20; [p == 0.0, p <= 0, -p >= 0.0, [p] == [0.0], p in [0.0], 0 in [p]]",
            "[false, false, false, false, false, false]",
        ),
        (
            "let xs = [0.0, 1e-20, 0.0]; xs.dedup(); [xs.len(), xs.index_of(1e-20), xs.order(|a, b| a > b)[0]]",
            "[3, 1, 1e-20]",
        ),
        (
            "[0.1 + 0.2 == 0.3, 0.1 + 0.2 > 0.3, -0.0 == 0.0, 0.0 >= 0]",
            "[true, false, true, true]",
        ),
    ]);
}

#[test]
fn text_has_no_order_against_a_number() {
    for script in [
        r#""30" > 10"#,
        r#"if 2.5 <= "3" { 1 }"#,
        "'7' < 8",
        r#"[#{age: "30"}].filter(|row| row.age >= 18)"#,
        r#"[1, "2"].sort()"#,
        r#"[1, "2"].sort(|a, b| a < b)"#,
        r#"["2", 1].max()"#,
        r#"[1.5, "2"].min()"#,
        r#"[1, "2"].max_by(|x| x)"#,
        r#"[1, "2"].min_by(|a, b| a < b)"#,
        r#"max(1, "2")"#,
    ] {
        assert_eq!(code(&world(), script), Code::Runtime, "{script}");
    }
    assert_gives(&[(
        r#"[() > 10, () <= 10, "a" < (), "1" == 1, "1" != 1, "a" < 'b']"#,
        "[false, false, false, false, true, true]",
    )]);
}

#[test]
fn writing_in_any_script_is_shown_as_it_is() {
    let words = [
        "नमस्ते",
        "สวัสดี",
        "e\u{301}",
        "שָׁלוֹם",
        "می\u{200c}خواهم",
        "क्\u{200d}ष",
        "山田\u{3000}太郎",
        "❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3}",
    ];
    for word in words {
        let shown = format!(r#"#{{"{word}": ["{word}"]}}"#);
        let outcome = world().evaluate(format!("let m = {shown}; print(m); debug(m); m"));
        assert_eq!(format!("{:?}", outcome.result.unwrap()), shown);
        assert_eq!(outcome.output, format!("{shown}\n{shown}\n"));
        for failing in [
            r#"fs::read("WORD")"#,
            r#"fs::write("WORD/", "")"#,
            r#"import "WORD" as m;"#,
            r#"time::parse("WORD")"#,
            r#"assert_eq("WORD", 1)"#,
        ] {
            let error = world().eval(failing.replace("WORD", word)).unwrap_err();
            assert!(error.message().contains(word), "{error}");
        }
        let outcome = world().evaluate(format!(r#"parse_csv("{word},{word}\n1,2")"#));
        assert!(outcome.warnings[0].contains(word), "{:?}", outcome.warnings);
    }
}

#[test]
fn what_could_hide_from_a_reader_is_escaped() {
    assert_gives(&[
        (
            r#""\"\\'\n\t\x00\x1b\x7f\u009b""#,
            r#""\"\\'\n\t\0\u{1b}\u{7f}\u{9b}""#,
        ),
        (
            r#""é\u202e\u2066\u200b\ufeff\u2028\U000e0041""#,
            r#""é\u{202e}\u{2066}\u{200b}\u{feff}\u{2028}\u{e0041}""#,
        ),
        (r#""ad\u200dmin""#, r#""ad\u{200d}min""#),
    ]);
}
