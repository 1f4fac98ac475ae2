//! JSON, TOML and YAML: reading, writing, and editing with `like`.

mod random;

use crate::common::expect::{all_fail, gives};
use manyworlds::{Code, Error, Limits, Script, World};
use serde_json::{Value as Json, json};

fn run(script: &str, text: &str) -> Result<Json, Error> {
    let value = crate::common::world().eval(Script::new(script).input("text", text))?;
    Ok(serde_json::to_value(value).unwrap())
}

#[track_caller]
fn text_of(script: &str, text: &str) -> String {
    run(script, text).unwrap().as_str().unwrap().into()
}

/// `change` makes `after` of `before`, also with a byte order mark, CRLF, or no last line end.
#[track_caller]
fn edits(format: &str, before: &str, change: &str, after: &str) {
    let script = format!("let d = parse_{format}(text); {change}; to_{format}(d, #{{like: text}})");
    let as_saved: [fn(&str) -> String; 3] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.trim_end().into(),
    ];
    for save in as_saved {
        assert_eq!(text_of(&script, &save(before)), save(after), "{change}");
    }
}

#[track_caller]
fn refuses(script: &str, text: &str, words: &str) {
    let error = run(script, text).unwrap_err();
    assert!(error.message().contains(words), "{error}");
}

#[test]
fn json_is_compact_or_indented() {
    let value = r#"#{b: [1, 2.0, #{}], a: "é\"\n\x01", c: []}"#;
    assert_eq!(
        text_of(&format!("to_json({value})"), ""),
        r#"{"a":"é\"\n\u0001","b":[1,2.0,{}],"c":[]}"#
    );
    let expected = json!({"a": "é\"\n\u{1}", "b": [1, 2.0, {}], "c": []});
    let pretty = serde_json::to_string_pretty(&expected).unwrap();
    assert_eq!(
        text_of(&format!("to_json({value}, #{{indent: 2}})"), ""),
        pretty
    );
    assert_eq!(text_of(r#"[1].to_json(#{indent: "\t"})"#, ""), "[\n\t1\n]");
    assert_eq!(
        text_of(
            "to_json([0.0, 1e-4, 9e-5, 0.1 + 0.2, 1e14, 1e16, 0.0 / 0.0])",
            ""
        ),
        "[0.0,0.0001,9e-5,0.30000000000000004,100000000000000.0,1e16,null]"
    );
}

#[test]
fn an_edit_of_json_keeps_all_else() {
    let before = r#"{
    "name": "caf\u00e9\/",
    "price" : 1.50,

    "tags": ["a", "b"],
    "rows": [
        {"id": 1E3, "at": 1.0},
        {"id": 2, "at": 2.00}
    ],
    "deps": {}
}
"#;
    for (change, old, new) in [
        ("", "", ""),
        ("d.price = 2", "1.50", "2"),
        (r#"d.tags.push("c")"#, r#""b"]"#, r#""b", "c"]"#),
        ("d.tags.shift()", r#""a", "#, ""),
        ("d.tags.clear()", r#""a", "b""#, ""),
        (r#"d.remove("deps")"#, ",\n    \"deps\": {}", ""),
        ("d.deps.x = 1", "{}", "{\n        \"x\": 1\n    }"),
        ("d.a = [1]", "{}", "{},\n    \"a\": [\n        1\n    ]"),
        (
            "d.rows.push(#{at: 0, id: 3})",
            "2.00}",
            "2.00},\n        {\"id\": 3, \"at\": 0}",
        ),
        (
            "d.rows.shift(); d.rows[0].id = 5",
            "1E3, \"at\": 1.0},\n        {\"id\": 2",
            "5",
        ),
    ] {
        edits("json", before, change, &before.replacen(old, new, 1));
    }
    edits(
        "json",
        "[1.0, 2.50, 3e0]\n",
        "d.reverse()",
        "[3e0, 2.50, 1.0]\n",
    );
    edits(
        "json",
        "{\"b\":1}\n",
        "d.a = [1, 2]",
        "{\"b\":1,\"a\":[1,2]}\n",
    );
    assert_eq!(
        text_of(
            "to_json(parse_json(text), #{like: text, indent: 1})",
            "{\"b\":1.50,\"a\":2}\n"
        ),
        "{\n \"b\": 1.50,\n \"a\": 2\n}\n"
    );
}

const MANIFEST: &str = r#"# The manifest
title = 'x' # short
mask = 0xFF
born = 1979-05-27 07:32:00Z

[package]
version.workspace = true
name    = "a"
version.pinned = false
notes = """
one
two"""

# What it needs
[deps]
a = { version = "1", opt.x = 1_000 }
list = [
  # first
  "p", # why p
  "q"
]

[[bin]]
name = "m"
at = 1e3

[bin.more]
n = 1

# The second
[[bin]]
name = "n"

[profile.dev]
level = +1
"#;

#[test]
fn toml_is_read_however_it_was_saved() {
    let expected = json!({
        "title": "x", "mask": 255, "born": "1979-05-27T07:32:00Z",
        "package": {"version": {"workspace": true, "pinned": false}, "name": "a", "notes": "one\ntwo"},
        "deps": {"a": {"version": "1", "opt": {"x": 1000}}, "list": ["p", "q"]},
        "bin": [{"name": "m", "at": 1000.0, "more": {"n": 1}}, {"name": "n"}],
        "profile": {"dev": {"level": 1}},
    });
    let saved = format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n"));
    assert_eq!(run("parse_toml(text)", MANIFEST).unwrap(), expected);
    assert_eq!(run("parse_toml(text)", &saved).unwrap(), expected);
}

#[test]
fn toml_is_written_with_headers() {
    assert_eq!(
        text_of(
            r#"to_toml(#{z: [1, #{a: 1e100}], t: #{u: #{"a b": "x"}}, r: [#{n: 1}, #{}]})"#,
            ""
        ),
        "z = [1, { a = 1e100 }]\n\n[[r]]\nn = 1\n\n[[r]]\n\n[t.u]\n\"a b\" = \"x\"\n"
    );
    refuses("to_toml(#{a: [#{b: ()}]})", "", "`a[0].b`");
    refuses("to_toml([1])", "", "is a map");
}

#[test]
fn an_edit_of_toml_keeps_all_else() {
    let first = "[[bin]]\nname = \"m\"\nat = 1e3\n\n[bin.more]\nn = 1\n\n";
    let second = "# The second\n[[bin]]\nname = \"n\"\n\n";
    for (change, old, new) in [
        ("", "", ""),
        (r#"d.title = "y""#, "'x'", "'y'"),
        (
            r#"d.born = "2000-01-01""#,
            "1979-05-27 07:32:00Z",
            "2000-01-01",
        ),
        (r#"d.remove("mask")"#, "mask = 0xFF\n", ""),
        ("d.a = 1", "00Z\n", "00Z\na = 1\n"),
        (r#"d["package"].notes += "\nthree""#, "two", "two\nthree"),
        (
            r#"d["package"].version.x = 1"#,
            "false\n",
            "false\nversion.x = 1\n",
        ),
        ("d.deps.a.opt.y = 2", "1_000", "1_000, opt.y = 2"),
        (r#"d.deps.a.remove("version")"#, "version = \"1\", ", ""),
        ("d.deps.b = #{v: 1}", "\n]\n", "\n]\nb = { v = 1 }\n"),
        (r#"d.deps.list.push("r")"#, "\"q\"", "\"q\",\n  \"r\""),
        ("d.deps.list.pop()", ", # why p\n  \"q\"", " # why p"),
        ("d.deps.list.shift()", "  \"p\", # why p\n", ""),
        ("d.bin.shift()", first, ""),
        (
            "d.bin.reverse()",
            &[first, second].concat(),
            &[second, first].concat(),
        ),
        (
            r#"d.bin.insert(1, #{at: 2, name: "o"})"#,
            "# The second",
            "[[bin]]\nname = \"o\"\nat = 2\n\n# The second",
        ),
        (
            "d.profile.x = 1",
            "[profile.dev]",
            "[profile]\nx = 1\n\n[profile.dev]",
        ),
        (
            "d.profile.test = #{a: 1}",
            "+1\n",
            "+1\n\n[profile.test]\na = 1\n",
        ),
    ] {
        edits("toml", MANIFEST, change, &MANIFEST.replacen(old, new, 1));
    }
    edits("toml", "v.w = true\nb = 1\n", "d.v = 2", "v = 2\nb = 1\n");
    edits(
        "toml",
        "[t]\nb=1\n",
        "d.a = 1; d.t.c = 2",
        "a = 1\n\n[t]\nb=1\nc=2\n",
    );
    edits(
        "toml",
        "a = [\n  # none\n]\n",
        "d.a.push(1)",
        "a = [\n  1\n  # none\n]\n",
    );
}

#[test]
fn yaml_is_read_by_the_core_schema() {
    let text = "base: &base {a: 1, b: 2}\njob:\n  b: 3\n  <<: *base\n200: [no, on, ~, 0x1F, 1e3, 1.2.3, '1', !!str 2, 2001-01-01, inf]\n3.10: |\n  one\n  two\nempty:\n";
    let expected = json!({
        "base": {"a": 1, "b": 2}, "job": {"a": 1, "b": 3}, "3.10": "one\ntwo\n", "empty": null,
        "200": ["no", "on", null, 31, 1000.0, "1.2.3", "1", "2", "2001-01-01", "inf"],
    });
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(run("parse_yaml(text)", text).unwrap(), expected);
    assert_eq!(run("parse_yaml(text)", &saved).unwrap(), expected);
    gives(
        r##"[parse_yaml("# nothing"), parse_yaml("---\n1\n---\n")]"##,
        "[null, 1]",
    );
    gives(r#"parse_yaml("1\n---\n[2]", #{all: true})"#, "[1, [2]]");
}

#[test]
fn yaml_is_written_for_every_version() {
    let script = r#"to_yaml(#{on: [#{a: 1e100, b: [[1.5e-7], []]}], run: "a\nb\n", s: "a b"})"#;
    assert_eq!(
        text_of(script, ""),
        "\"on\":\n  - a: 1.0e+100\n    b:\n      - - 1.5e-7\n      - []\nrun: |\n  a\n  b\ns: a b\n"
    );
    for text in "No y OFF ~ 1_000 12:30 0b1 010 2001-01-01 = << .5 .inf a: *a -".split(' ') {
        assert_eq!(text_of("to_yaml(text)", text), format!("\"{text}\"\n"));
    }
    assert_eq!(
        text_of("to_yaml(text)", "a\u{85}\u{2028}"),
        "\"a\\u0085\\u2028\"\n"
    );
    gives("parse_yaml(to_yaml(blob(2, 7))) == blob(2, 7)", "true");
}

const WORKFLOW: &str = r#"# Café
---
on: [push, 'pull']   # when
base: &base
    os: linux
    n: 0x10
job:
    <<: *base
    # The steps
    steps:
    - name: "a"
      run: |
          one

    # Last
    - uses: b # why
    env:
again: *base
"#;

#[test]
fn an_edit_of_yaml_keeps_all_else() {
    let first = "- name: \"a\"\n      run: |\n          one\n\n    ";
    for (change, old, new) in [
        ("", "", ""),
        (
            r#"d.on[1] = "it's"; d.on.push("a,b")"#,
            "'pull'",
            r#"'it''s', "a,b""#,
        ),
        (
            "d.on = #{a: [1]}",
            " [push, 'pull']   # when",
            "   # when\n    a:\n    - 1",
        ),
        (r#"d.job.steps[0].name = "b""#, "\"a\"", "\"b\""),
        (
            r#"d.job.steps[0].run += "two\n""#,
            "one\n",
            "one\n          two\n",
        ),
        (
            r#"d.job.steps[0].remove("name")"#,
            "name: \"a\"\n      ",
            "",
        ),
        (r#"d.job.steps[1].uses = "no""#, "uses: b", "uses: \"no\""),
        (
            "d.job.steps.push(#{a: 1, b: 2})",
            "why\n",
            "why\n    - a: 1\n      b: 2\n",
        ),
        ("d.job.steps.shift()", first, ""),
        ("d.job.env = 1", "env:", "env: 1"),
        ("d.job.n = 1", "env:\n", "env:\n    \"n\": 1\n"),
        ("d.base.n = 1; d.job.n = 1; d.again.n = 1", "0x10", "1"),
        (
            r#"d.again.remove("n")"#,
            "again: *base",
            "again:\n    os: linux",
        ),
        (r#"d.job.remove("env")"#, "    env:\n", ""),
    ] {
        edits("yaml", WORKFLOW, change, &WORKFLOW.replacen(old, new, 1));
    }
    edits("yaml", "a: &x 1\nb: *x\n", "d.a = 2", "a: &x 2\nb: 1\n");
    edits(
        "yaml",
        "a: |\n  x\nb:\n  # c: 1\nd: 1\n",
        r#"d.remove("b")"#,
        "a: |\n  x\nd: 1\n",
    );
    edits(
        "yaml",
        "a: |+\n  x\nb: 1\n\nc: 1\n",
        r#"d.remove("b")"#,
        "a: \"x\\n\"\n\nc: 1\n",
    );
    edits("yaml", "# none\n", "d = #{a: 1}", "# none\na: 1\n");
}

#[test]
fn errors_name_the_line_and_the_column() {
    for (format, text, words) in [
        ("json", "[\n\"éé\", x]", "at line 2 column 7"),
        (
            "json",
            "[1,\n 99999999999999999999]",
            "too large to hold at line 2 column 2",
        ),
        ("toml", "a = 1\n'é' = x y", "at line 2 column 7"),
        ("toml", "a = 1\na = 2", "duplicate key at line 2 column 1"),
        ("yaml", "a: 1\né: b: c", "at line 2 column 5"),
        (
            "yaml",
            "a: 1\na: 2",
            "duplicate key \"a\" at line 2 column 1",
        ),
        (
            "yaml",
            "a: 99999999999999999999",
            "too large to hold at line 1 column 4",
        ),
        (
            "yaml",
            "a: 1\n---\nb: 2",
            "second document starts at line 2",
        ),
        ("yaml", "a: !Ref b", "unknown tag !Ref at line 1"),
        ("yaml", "a: &a [*a]", "its own anchor at line 1 column 8"),
        ("yaml", "a: {{ b }}", "key is not text at line 1 column 5"),
        ("yaml", "a: 1\0\nb: 2", "NUL character at line 1 column 5"),
    ] {
        refuses(&format!("parse_{format}(text)"), text, words);
    }
    let wide: String = (0..100).map(|n| format!("\"{n}\": 0,\n")).collect();
    refuses(
        "parse_json(text)",
        &format!("{{{wide}\"7\": 0}}"),
        "duplicate key \"7\" at line 101",
    );
    all_fail(
        &crate::common::world(),
        "bad_argument",
        &[
            "to_json(1, #{indnet: 2})",
            "to_json(1, #{indent: -1})",
            r#"to_json(1, #{indent: "x"})"#,
            r#"to_json(1, #{like: "{"})"#,
            r#"to_toml(#{}, #{like: "="})"#,
            "to_toml(#{}, #{like: 1})",
        ],
    );
}

fn limited(limits: Limits) -> World {
    let host = crate::common::builder().limits(limits).build().unwrap();
    host.main().unwrap()
}

#[track_caller]
fn code_of(world: &World, format: &str, text: &str) -> Code {
    let script = Script::new(&format!("parse_{format}(text); 0")).input("text", text);
    world.eval(script).unwrap_err().code()
}

#[test]
fn deep_and_multiplying_documents_are_refused() {
    let world = crate::common::world();
    let chain = |step: fn(usize) -> String| -> String {
        std::iter::once("a0: &a0 [x]\n".into())
            .chain((1..300).map(step))
            .collect()
    };
    let doubling = chain(|n| format!("a{n}: &a{n} [*a{m}, *a{m}]\n", m = n - 1));
    assert_eq!(code_of(&world, "yaml", &doubling), Code::LimitMemory);
    let dotted = format!("{{{}a = ", "a.".repeat(70));
    for (format, text) in [
        ("json", "[".repeat(100_000)),
        ("yaml", "[".repeat(100_000)),
        ("yaml", "- ".repeat(100_000)),
        ("yaml", chain(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))),
        ("toml", format!("a = {}", "[".repeat(10_000))),
        ("toml", format!("{}a = 1", "a.".repeat(10_000))),
        (
            "toml",
            format!("a = {}1{}", dotted.repeat(70), "}".repeat(70)),
        ),
    ] {
        assert_eq!(
            code_of(&world, format, &text),
            Code::LimitDepth,
            "{text:.40}"
        );
    }
}

#[test]
fn reading_and_writing_are_metered() {
    let items = format!("[{}[]]", "[],".repeat(100_000));
    let small = Limits {
        memory: 2 << 20,
        ..Limits::default()
    };
    let short = Limits {
        fuel: Some(50_000),
        ..Limits::default()
    };
    for (limits, code) in [(small, Code::LimitMemory), (short, Code::LimitFuel)] {
        let world = limited(limits);
        assert_eq!(code_of(&world, "json", &items), code);
        assert_eq!(code_of(&world, "yaml", &items), code);
        assert_eq!(code_of(&world, "toml", &format!("a = {items}")), code);
        // Little as a value, and much once each line has its margin or its header.
        let deep = "let d = #{}; for i in 0..60 { d[`k${i}`] = #{a: 1}; } \
            for i in 0..7 { d = #{l: d, r: d}; } for i in 0..200 { d = #{k: d}; }";
        for write in ["to_json(d, #{indent: 2})", "to_yaml(d)", "to_toml(d)"] {
            assert_eq!(
                crate::common::code(&world, &format!("{deep} {write}")),
                code
            );
        }
    }
}
