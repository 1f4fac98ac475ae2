//! Steps that are long for the little that a script says. Each must be paid for, or a loop of them
//! would go on for minutes between two looks at the clock.

use std::time::Instant;

use manyworlds::{Code, Script, World};

use crate::common::{show, world};
use crate::limits::{DEADLINE, numbered};

pub const LARGE: &str = r#"
    let text = "x"; for i in 0..24 { text += text; }
    let twin = text.sub_string(1) + "x";
    let accents = "é"; for i in 0..23 { accents += accents; }
    let name = text.sub_string(0, 1000000);
    let bytes = blob(16000000, 1);
    let items = []; items.pad(1000000, 1);
    let queue = items; for i in 0..499983 { queue.shift(); }
    let texts = []; texts.pad(2000, text); texts.pad(4000, twin);
    let table = #{}; for i in 0..100000 { table[`${i}`] = i; }
    let keyed = #{}; keyed[text] = 1;
    let keyed_twin = #{}; keyed_twin[twin] = 1;
    let wide = [1]; for i in 0..60 { wide = [wide, wide]; }
    let pointer = Fn(name);
    let curried = Fn("f"); for i in 0..100000 { curried = curried.curry(i); }
"#;

#[track_caller]
fn assert_stops(world: &World, source: &str, codes: &[Code]) {
    let start = Instant::now();
    let name = &source[..source.floor_char_boundary(70)];
    let script =
        Script::new("world::fork(#{limits: #{seconds: 0.05}}).run(source)").input("source", source);
    let error = world.eval(script).unwrap_err();
    println!("{:>6} ms  {name}", start.elapsed().as_millis());
    assert!(codes.contains(&error.code()), "{name}: {error}");
    assert!(
        start.elapsed() < DEADLINE,
        "{name} took {:?}",
        start.elapsed()
    );
}

#[test]
fn a_loop_of_long_steps_stops_in_time() {
    let steps = [
        "text == twin",
        "text < twin",
        "text + 1",
        "`${text}`",
        "text.to_upper()",
        "text.index_of('y')",
        "text.contains(twin)",
        "text.starts_with(twin)",
        "text.split('y')",
        "text.to_blob()",
        "text.to_debug()",
        "text.to_json()",
        "parse_json(text)",
        "parse_int(text)",
        "let t = text; t.pop()",
        "let t = text; t[0] = 'y'",
        "let t = text; t.trim()",
        r#"let t = text; t.replace("y", "z")"#,
        "accents[-1]",
        "accents[8000000..]",
        "accents.chars(-1)",
        "throw text",
        "throw [text]",
        "throw keyed",
        "assert(false, text)",
        "assert_eq(text, 1)",
        "Fn(text)",
        "pointer.call()",
        "is_def_fn(text, 1)",
        r#"is_def_fn(text, "f", 1)"#,
        "is_def_var(text)",
        "import text",
        "[1].map(text)",
        "[1].index_of(text)",
        "help(text)",
        r#"re::test("y", text)"#,
        r#"re::test("(?s)(.*.*.*.{20})+y", text)"#,
        r#"re::find_all("x*y|x", text)"#,
        r#"re::replace("x", text, "y")"#,
        r#"re::replace("x", "x", text)"#,
        r#"re::test(text, "")"#,
        "re::escape(text)",
        "time::parse(text)",
        "format(text, `>9`)",
        "format(1, text)",
        "text.lines()",
        "sha256(text)",
        "to_base64(text)",
        "parse_base64(text)",
        "url_encode(accents)",
        "url_decode(text)",
        "items.unique()",
        "items.chunks(1)",
        "texts.unique()",
        "texts.sort_by(|t| [t])",
        "texts.count_by(|t| t)",
        "table.entries()",
        "fs::glob(text)",
        "get_fn_metadata_list(text)",
        "keyed[twin]",
        "twin in keyed",
        "keyed == keyed_twin",
        "keyed + keyed_twin",
        "let k = keyed; k[twin] = 2",
        "keyed.map(|k, v| v)",
        "bytes == bytes",
        "bytes + bytes",
        "bytes.contains(2)",
        "let b = bytes; b[0] = 2",
        "let b = bytes; b.push(1)",
        "bytes.as_string()",
        "items == items",
        "2 in items",
        "items + items",
        "items.sum()",
        "items.max()",
        "items.order()",
        "items.join()",
        "items.extract(1)",
        "let a = items; a.insert(0, 1)",
        "let a = items; a.reverse()",
        "let a = items; a.dedup()",
        "let a = items; a.truncate(1)",
        "let a = items; a.chop(1)",
        "let q = queue; q.shift()",
        "texts.order()",
        "texts.max()",
        "twin + 1 in texts",
        "table.keys()",
        "table == table",
        "table + table",
        "table.a = 1; table.to_json()",
        "table.a = 1; let f = || table; for i in 0..1100 { let j; || j; }",
        "wide == wide",
        "wide in [wide]",
        "curried.call()",
        "curried.curry(1)",
        "print(name)",
        "kb::get(text)",
        "kb::put(text, 1); loop { kb::keys(twin); }",
        "for i in 0..20 { table[`${i}`] = 0; } kb::put(`k`, table)",
        "kb::put(`k`, items)",
        "fs::exists(text)",
        "counter::get(text)",
        "choice(items)",
        "categorical(items)",
        "world::fork(#{purpose: text}).discard()",
        "world::fork(#{seed: text}).discard()",
    ];
    let world = world();
    show(&world, LARGE);
    for step in steps {
        assert_stops(
            &world,
            &format!("loop {{ try {{ {step}; }} catch {{}} }}"),
            &[Code::LimitTime, Code::LimitMemory],
        );
    }
}

#[test]
fn collecting_around_a_value_too_deep_to_measure_stops_in_time() {
    let world = world();
    show(
        &world,
        "let m = #{}; for i in 0..100000 { m[`${i}`] = i; } for i in 0..300 { m.z = [m.z]; }",
    );
    for held in ["m", "[m]"] {
        let dive = format!(
            "fn f(m, n) {{ let held = {held}; if n > 0 {{ f(m, n - 1) + held.len() }} else {{ loop {{ let j; || j; }} }} }}"
        );
        assert_stops(&world, &format!("{dive} f(m, 9000)"), &[Code::LimitTime]);
    }
}

#[test]
fn a_long_chain_stops_in_time() {
    let world = crate::limits::with_mebibytes(64);
    let start = Instant::now();
    for link in ["#{next: chain}", "[1, chain]", r#"Fn("f").curry(chain)"#] {
        let error = world
            .eval(format!("let chain; loop {{ chain = {link}; }}"))
            .unwrap_err();
        assert_eq!(error.code(), Code::LimitMemory);
    }
    assert!(start.elapsed() < DEADLINE);
}

#[test]
fn a_long_text_stops_in_time() {
    let zeros = "0,".repeat(200_000);
    let world = world();
    let sources = [
        format!("let v = 0; {}", numbered("let v#=v;", 70_000)),
        numbered("fn f#(){}", 70_000),
        format!(
            "{} loop {{ try {{ missing; }} catch {{}} }}",
            numbered("fn f#(){}", 3000)
        ),
        format!(
            "{}{}",
            numbered("let v#;", 3000),
            r#"is_def_var("v");"#.repeat(50_000)
        ),
        format!("let x; {}{zeros} x{};", "[".repeat(150), "]".repeat(150)),
        format!(
            "let x; {}[{zeros} x]{};",
            "#{a:".repeat(100),
            "}".repeat(100)
        ),
        format!("let a = [{zeros}]; loop {{ switch a {{ [{zeros}] => 1 }} }}"),
        format!("let m = #{{{}}};", numbered("k#:0,", 100_000)),
        format!("fn f({}) {{}}", numbered("p#,", 100_000)),
        format!("switch 1 {{ {} }}", numbered("#..9999999=>1,", 50_000)),
        format!("{}[{}];", "|| ".repeat(100), numbered("v#,", 100_000)),
    ];
    for source in sources {
        assert_stops(
            &world,
            &format!("{source} loop {{}}"),
            &[Code::LimitTime, Code::LimitSize],
        );
    }
}

#[test]
fn closures_that_would_stall_the_parser_are_refused() {
    for (opening, closing) in [("|| ", ""), ("|a, b| ", ""), ("{ {} || ", "}")] {
        let source = format!(
            "{}[{}]{}",
            opening.repeat(60),
            numbered("v#,", 20_000),
            closing.repeat(60)
        );
        assert_eq!(crate::common::code(&world(), &source), Code::LimitSize);
    }
    let honest = format!(
        "let a = true; [{}].len() + (|| #{{{}}}).call().len()",
        numbered("|p#| a || p#,", 9000),
        numbered("k#: a,", 9000)
    );
    assert_eq!(show(&world(), &honest), "18000");
}

/// Rhai searches at length for the names that its Bloom filter lets through, which differ between processes.
#[test]
fn a_call_with_very_many_arguments_stops_in_time() {
    let world = world();
    let arguments = "1,".repeat(100_000);
    for name in 0..16 {
        let start = Instant::now();
        assert_eq!(
            world
                .eval(format!("f{name}({arguments})"))
                .unwrap_err()
                .code(),
            Code::Runtime
        );
        assert!(start.elapsed() < DEADLINE);
    }
}
