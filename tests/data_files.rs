//! Data files as people save them: each gives the clean file's result, or names the line and the cause.

use manyworlds::{Code, Data, Error, Limits, Outcome, Script, World};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

fn load_in(world: &World, name: &str, contents: impl AsRef<[u8]>, script: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    world.evaluate(Script::new(script).data_file("t", folder.path().join(name)))
}

fn load(name: &str, contents: impl AsRef<[u8]>) -> Result<Value, Error> {
    load_in(&crate::common::world(), name, contents, "t")
        .result
        .and_then(|table| table.to())
}

#[track_caller]
fn refuses(name: &str, contents: impl AsRef<[u8]>, line: usize, cause: &str) {
    let text = String::from_utf8_lossy(contents.as_ref()).into_owned();
    let error = load(name, contents).expect_err(&text);
    assert_eq!(error.code(), Code::BadFile, "{text:?}: {error}");
    for part in [name, &format!("line {line}"), cause] {
        assert!(
            error.message().contains(part),
            "{text:?}: no {part:?} in {error}"
        );
    }
}

/// A table whose column `x` has these cells.
fn column(separator: char, cells: &[&str]) -> String {
    let rows = String::from_iter(cells.iter().map(|cell| format!("1{separator}\"{cell}\"\n")));
    format!("id{separator}x\n{rows}")
}

#[test]
fn every_way_of_saving_a_table_gives_the_clean_result() {
    let clean = json!([
        {"city": "Århus, DK", "zip": "08000", "temp": -1234.5, "ok": true},
        {"city": "Oslo", "zip": "1500", "temp": 7.0, "ok": null},
    ]);
    let plain = "city,zip,temp,ok\n\"Århus, DK\",08000,-1234.5,true\nOslo,1500,7,\n";
    let semicolons = "city;zip;temp;ok\nÅrhus, DK;08000;-1234,5;TRUE\nOslo;1500;7;\n";
    let forms = [
        plain.to_owned(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        plain.replace('\n', "\r"),
        plain.trim_end().into(),
        plain.replace('\n', "\n\n  \n,,,\n"),
        plain.replace('\n', ",\n"),
        plain.replace("-1234.5", "\"−1,234.5\""),
        plain.replace("-1234.5", "-1.2345E+03"),
        format!("Weather\n\n{plain}"),
        format!("Weather\n{plain}"),
        format!("Weather,,,\nMarch,,,\n,,,\n{plain}"),
        format!("# exported today\n{plain}"),
        format!("sep=,\r\n{plain}"),
        semicolons.into(),
        semicolons.replace("-1234,5", "-1.234,5"),
        semicolons.replace("-1234,5", "-1\u{a0}234,5"),
        semicolons.replace("-1234,5", "-1'234.5"),
        semicolons.replace(';', "\t"),
        format!("Weather, March\n\n{semicolons}"),
        "zip, city , temp, ok \n08000,  \"Århus, DK\" , -1234.5 ,True\n 1500, Oslo\u{a0}, 7, \n".into(),
        "\"city\",\"zip\",\"temp\",\"ok\"\n\"Århus, DK\",\"08000\",\"-1234.5\",\"true\"\n\"Oslo\",\"1500\",\"7\",\"\"\n".into(),
    ];
    let world = crate::common::world();
    for form in &forms {
        for name in ["t.csv", "T.CSV", "t.txt"] {
            assert_eq!(load(name, form).expect(form), clean, "{form}");
        }
        let parsed = world
            .eval(Script::new("parse_csv(text)").input("text", form.as_str()))
            .unwrap();
        assert_eq!(parsed.to::<Value>().unwrap(), clean, "{form}");
    }
    let utf16 = Vec::from_iter(
        format!("\u{feff}{plain}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    assert_eq!(load("t.csv", utf16).unwrap(), clean);
}

#[test]
fn each_column_has_one_type() {
    let cases: &[(char, &[&str], Value)] = &[
        (',', &["1", "", "-2"], json!([1, null, -2])),
        (
            ',',
            &["1", "2.5", ".5", "1e3"],
            json!([1.0, 2.5, 0.5, 1000.0]),
        ),
        (',', &["1", "x"], json!(["1", "x"])),
        (',', &["12", "007"], json!(["12", "007"])),
        (',', &["0", "0.5"], json!([0.0, 0.5])),
        (',', &["+4712345678"], json!(["+4712345678"])),
        (',', &["true", "1"], json!(["true", "1"])),
        (',', &["Nan", "Inf"], json!(["Nan", "Inf"])),
        (
            ',',
            &["12345678901234567890", "5"],
            json!(["12345678901234567890", "5"]),
        ),
        (',', &["-9223372036854775808"], json!([i64::MIN])),
        (',', &["1.234"], json!([1.234])),
        (',', &["1,234", "1,234,567"], json!([1234, 1234567])),
        ('\t', &["1,5", "2"], json!([1.5, 2.0])),
        (
            ',',
            &["1", "NA", "N/A", "#N/A", "NULL", "n/a"],
            json!([1, null, null, null, null, null]),
        ),
        (',', &["NA", "TRUE"], json!([null, true])),
        (',', &["NA", "EU"], json!(["NA", "EU"])),
        (',', &["NA"], json!(["NA"])),
        (
            ',',
            &["1.5", "9007199254740993"],
            json!(["1.5", "9007199254740993"]),
        ),
        (
            ',',
            &["1.5", "9007199254740992"],
            json!([1.5, 9007199254740992.0]),
        ),
        (',', &["1e999", "1"], json!(["1e999", "1"])),
        (
            ',',
            &["2024-03-01", "1.2.3", "e5"],
            json!(["2024-03-01", "1.2.3", "e5"]),
        ),
        (',', &["555 123 456"], json!(["555 123 456"])),
        (',', &["say \"\"hi\"\"\r\nnow"], json!(["say \"hi\"\nnow"])),
        (';', &["1,234"], json!([1.234])),
        (';', &["1.234", "2,5"], json!([1234.0, 2.5])),
        (';', &["1.234", "2.5"], json!([1.234, 2.5])),
        (';', &["192.168.100.200"], json!(["192.168.100.200"])),
    ];
    for (separator, cells, expected) in cases {
        let read = load_in(
            &crate::common::world(),
            "t.csv",
            column(*separator, cells),
            "t.map(|row| row.x)",
        );
        assert_eq!(
            read.result.unwrap().to::<Value>().unwrap(),
            *expected,
            "{cells:?}"
        );
    }
    let odd = load_in(
        &crate::common::world(),
        "t.csv",
        column(',', &["1", "NaN", "-inf"]),
        "[t[1].x.is_nan, t[2].x < -1e308]",
    );
    assert_eq!(odd.result.unwrap().to_string(), "[true, true]");
}

#[test]
fn narrow_and_odd_tables_are_read() {
    assert_eq!(
        load("t.csv", "x\n1,5\n2\n").unwrap(),
        json!([{"x": 1.5}, {"x": 2.0}])
    );
    assert_eq!(
        load("t.csv", "x\n1,5\nNA\n").unwrap(),
        json!([{"x": 1.5}, {"x": null}])
    );
    assert_eq!(
        load("t.csv", "x\nab\na;b\nc\n").unwrap(),
        json!([{"x": "ab"}, {"x": "a;b"}, {"x": "c"}])
    );
    assert_eq!(load("t.csv", "x;\n1;\n").unwrap(), json!([{"x": 1}]));
    assert_eq!(load("t.tsv", "x\na, b\n").unwrap(), json!([{"x": "a, b"}]));
    assert_eq!(
        load("t.tsv", "a,b\tc\n1,2\t3\n").unwrap(),
        json!([{"a,b": 1.2, "c": 3}])
    );
    assert_eq!(
        load("t.csv", "a\u{a0}b\nc\u{a0}d\n").unwrap(),
        json!([{"a b": "c\u{a0}d"}])
    );
    assert_eq!(load("t.csv", "a,b\n").unwrap(), json!([]));
    assert_eq!(
        load("t.csv", ",a\n0,5\" pipe\n").unwrap(),
        json!([{"": 0, "a": "5\" pipe"}])
    );
    assert_eq!(
        load("t.csv", "a;b\n1.500;2,5\n").unwrap(),
        json!([{"a": 1500, "b": 2.5}])
    );
    assert_eq!(
        load("t.csv", "firm,n\nShell,2\nTotal,7\n").unwrap()[1],
        json!({"firm": "Total", "n": 7})
    );
}

#[test]
fn a_word_among_numbers_is_pointed_out() {
    let read = load_in(
        &crate::common::world(),
        "t.csv",
        column(',', &["1", "?", "3"]),
        "t[0].x",
    );
    assert_eq!(read.result.unwrap(), Data::from("1"));
    assert!(
        read.warnings[0].contains("line 3: \"?\" is no number"),
        "{:?}",
        read.warnings
    );
}

#[test]
fn a_malformed_or_ambiguous_table_names_the_line_and_the_cause() {
    for (text, line, cause) in [
        ("a,b\n1,2\n3,4,5\n", 3, "3 cells"),
        ("a,b\r\n\r\n\"x\r\ny\",2\r\n3\r\n", 5, "1 cell"),
        ("a,b,c\nx,1,\ny,1,5,\n", 3, "4 cells"),
        ("a,b\n1,\"x\n2,y\n", 2, "never closed"),
        ("a,b\n1,\"x\"y\n", 2, "closing quote"),
        ("a,b\nx,1,2\nx,3,4\n", 2, "3 cells"),
        ("a,b\nx,1,2\ny,3\n", 2, "3 cells"),
        ("a;b,c\n1;2,3\n", 1, "separator is ambiguous"),
        ("a|b\n1|2\n", 1, "`|`"),
        ("a\tb\nx\t1,234\n", 2, "ambiguous"),
        ("a;b\nx;1.234\n", 2, "ambiguous"),
        ("a;b\nx;1,5\ny;2.5\n", 3, "another decimal mark"),
        ("a,b\nx,1\ny,(2)\n", 3, "\"(2)\""),
        ("a,b\nx,1\ny,2-\n", 3, "\"2-\""),
        ("a,b\nx,1\ny,１２\n", 3, "not written"),
        ("1,2\n3,4\n", 1, "no header"),
        ("1,2\n1,2\n", 1, "no header"),
        ("name\nSmith, Jo\nDoe, Al\n", 2, "title or the header"),
        ("x\n1\n2\n3\n\nmean,sd\n2,1\n", 6, "table of one column"),
        (
            "street\nMain\nHigh\nOak, Flat B\nElm, 12\n",
            4,
            "table of one column",
        ),
        ("a,b\nkg,m\n1,2\n", 2, "units"),
        ("Flow\n\nvolume\n1\n", 3, "second header"),
        ("a,b\n1,2\na,b\n3,4\n", 3, "repeated"),
        ("a,b\nx,1\ny,2\nTotal,3\n", 4, "adds up"),
        ("```csv\na\n1\n```\n", 1, "code fence"),
        ("a\n1\0\n", 2, "not UTF-8"),
        (" \n", 1, "empty"),
    ] {
        refuses("t.csv", text, line, cause);
    }
    refuses("t.csv", b"city\nOslo\n\xc5rhus\n", 3, "not UTF-8");
    refuses("t.csv", ",".repeat(200_000) + "x", 1, "more than");
}

#[test]
fn json_is_read_exactly_or_not_at_all() {
    let text = "\u{feff}{\"a\": [1, 2.5, null, 1e20, \"99999999999999999999\\\"\"],\r\n \"b\": -9223372036854775808}";
    let expected = json!({"a": [1, 2.5, null, 1e20, "99999999999999999999\""], "b": i64::MIN});
    assert_eq!(load("t.JSON", text).unwrap(), expected);
    assert_eq!(
        load("t", text.trim_start_matches('\u{feff}')).unwrap(),
        expected
    );
    assert_eq!(
        load("t.ndjson", "\u{feff}{\"a\": 1}\r\n \r\n[2]").unwrap(),
        json!([{"a": 1}, [2]])
    );
    let world = crate::common::world();
    for (text, line, cause) in [
        (
            "[1,\n9223372036854775808]",
            2,
            "9223372036854775808 is too large",
        ),
        (
            "[1,\n-99999999999999999999999]",
            2,
            "-99999999999999999999999 is too large",
        ),
        ("{\"a\": 1,\n\"a\": 2}", 2, "duplicate key \"a\""),
        ("[1,\n]", 2, "trailing comma"),
        ("{}\n{}", 2, "trailing characters"),
    ] {
        refuses("t.json", text, line, cause);
        let error = world
            .eval(Script::new("parse_json(text)").input("text", text))
            .unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
    refuses("t.jsonl", "1\n\n{\"a\":\n2}\n", 3, "EOF");
    refuses("t.jsonl", "1\n[100000000000000000000]\n", 2, "too large");
    refuses("t.jsonl", "[{\"a\": 1}, {\"a\": 2}]\n", 1, "one JSON array");
    assert_eq!(
        load("t.json", "[".repeat(100_000)).unwrap_err().code(),
        Code::LimitDepth
    );
}

#[test]
fn a_file_is_read_under_the_limits() {
    let limited = |limits| {
        crate::common::builder()
            .limits(limits)
            .build()
            .unwrap()
            .main()
            .unwrap()
    };
    let small = limited(Limits {
        memory: 4 << 20,
        ..Limits::default()
    });
    let frugal = limited(Limits {
        fuel: Some(50_000),
        ..Limits::default()
    });
    for (name, contents) in [
        ("t.csv", format!("a,b\n{}", "1,2\n".repeat(200_000))),
        ("t.json", format!("[{}0]", "0,".repeat(500_000))),
        ("t.jsonl", "[]\n".repeat(300_000)),
        ("t.csv", format!("a\n{}", "x".repeat(5 << 20))),
    ] {
        assert_eq!(
            load_in(&small, name, &contents, "1")
                .result
                .unwrap_err()
                .code(),
            Code::LimitMemory,
            "{name}"
        );
        assert_eq!(
            load_in(&frugal, name, &contents, "1")
                .result
                .unwrap_err()
                .code(),
            Code::LimitFuel,
            "{name}"
        );
    }
    let wide = "let rows = []; for i in 0..3000 { let r = #{}; r[`k${i}`] = 1; rows.push(r); } to_csv(rows)";
    assert_eq!(crate::common::code(&small, wide), Code::LimitMemory);
    assert_eq!(crate::common::show(&small, "1 + 1"), "2");
}

#[test]
fn to_csv_keeps_text_from_being_a_formula() {
    let world = crate::common::world();
    let csv = |script: &str| world.eval(script).unwrap().to_string();
    assert_eq!(
        csv(r#"to_csv([#{b: "x", a: -1}, #{c: 2.0, a: true}])"#),
        "a,b,c\n-1,x,\ntrue,,2.0\n"
    );
    assert_eq!(
        csv(r#"to_csv([#{a: 1, b: 2}, [3, 4]], ["b", "a"])"#),
        "b,a\n2,1\n3,4\n"
    );
    assert_eq!(
        csv(r#"to_csv([["=1+1", "+x", "-x", '@', " =x", "\tx", "a;=b", "q\""]])"#),
        "'=1+1,'+x,'-x,'@,' =x,\"'\tx\",\"a;=b\",\"q\"\"\"\n"
    );
    assert_eq!(csv(r#"to_csv([#{"=a": ()}])"#), "'=a\n\"\"\n");
    assert_eq!(csv("parse_csv(to_csv([]))"), "[]");
    for wrong in [
        "to_csv(1)",
        "to_csv([1])",
        "to_csv([[[1]]])",
        "to_csv([#{a: 1}, [1, 2]])",
        "to_csv([], [1])",
    ] {
        assert_eq!(
            crate::common::code(&world, wrong),
            Code::BadArgument,
            "{wrong}"
        );
    }
}

#[test]
fn random_tables_agree_with_the_csv_crate_in_both_directions() {
    let world = crate::common::world();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..crate::common::cases(300) {
        let separator = [b',', b';', b'\t'][random.random_range(0..3)];
        let mut writer = csv::WriterBuilder::new()
            .delimiter(separator)
            .from_writer(Vec::new());
        writer.write_record(["n", "text", "x"]).unwrap();
        let mut rows = Vec::new();
        for _ in 0..random.random_range(1..6) {
            let middle = (0..random.random_range(0..6))
                .map(|_| [',', ';', '\t', '"', '\n', ' ', 'é', '1'][random.random_range(0..8)]);
            let text = format!("a{}z", String::from_iter(middle));
            let n = random.random::<i64>();
            let x = random.random::<f64>();
            writer.serialize((n, &text, x)).unwrap();
            rows.push((n, text, x));
        }
        let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        let script =
            Script::new("let t = parse_csv(text); [t.map(|r| [r.n, r.text, r.x]), to_csv(t)]");
        let (read, written): (Vec<(i64, String, f64)>, String) = world
            .eval(script.input("text", text.as_str()))
            .expect(&text)
            .to()
            .unwrap();
        assert_eq!(read, rows, "{text}");
        let again = csv::Reader::from_reader(written.as_bytes())
            .into_deserialize()
            .map(Result::unwrap);
        assert_eq!(
            again.collect::<Vec<(i64, String, f64)>>(),
            rows,
            "{written}"
        );
    }
}

#[test]
fn any_text_gives_a_table_or_bad_file() {
    let pieces = [
        ",", ";", "\t", "\"", "\n", "\r", " ", "1", "0", ".", "-", "−", "e", "é", "a", "sep=",
        "234", "nan", "NA",
    ];
    let world = crate::common::world();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    let script = world.host().compile("parse_csv(text)").unwrap();
    for _ in 0..crate::common::cases(20_000) {
        let text = String::from_iter(
            (0..random.random_range(0..14)).map(|_| pieces[random.random_range(0..pieces.len())]),
        );
        match world.eval(script.clone().input("text", text.as_str())) {
            Ok(table) => assert!(
                text.contains("nan") || !table.to_string().contains("NaN"),
                "{text:?}"
            ),
            Err(error) => assert_eq!(error.code(), Code::BadFile, "{text:?}: {error}"),
        }
    }
}

#[test]
fn a_first_record_is_not_taken_for_a_header_nor_a_total_for_a_record() {
    refuses("t.csv", "2024-01-01,1.5\n2024-01-02,2.5\n", 1, "no header");
    refuses("t.csv", "Ada,31\nBob,42\n", 1, "no header");
    refuses(
        "t.csv",
        "name,b\nx,2\ny,4\nTOTAL,6\n\nSource: x,\n",
        4,
        "adds up",
    );
    assert_eq!(
        load("t.csv", "land,2020,2025\nNO,1,2\n").unwrap(),
        json!([{"land": "NO", "2020": 1, "2025": 2}])
    );
    assert_eq!(
        load("t.csv", ",0,1\nx,5,6\n").unwrap(),
        json!([{"": "x", "0": 5, "1": 6}])
    );
}

#[test]
fn a_guess_that_nothing_can_check_gets_a_warning() {
    for (text, warning) in [
        (
            "Sales, Q1\n\nname,city\nAda,London\n",
            "line 1: the row of \"Sales\"",
        ),
        ("Guests\n\nname\nAda\n", "line 1: the row of \"Guests\""),
        (
            "name\nAda\n\nSmith, John\nLee, Ann\n",
            "line 4: the lines above",
        ),
        (
            "a,b\nx,1.10\ny,2.10\nTotal,3.21\n",
            "line 4: the row \"Total\"",
        ),
        ("id,n\n1,-\n2,-\n3,4.5\n", "\"-\" is no number"),
    ] {
        let warnings = load_in(&crate::common::world(), "t.csv", text, "t").warnings;
        assert!(
            matches!(&warnings[..], [only] if only.contains(warning)),
            "{text:?}: {warnings:?}"
        );
    }
}
