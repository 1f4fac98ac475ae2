//! Tables that need a rule or an option to be read: what each gives, and what it says.

use manyworlds::{Code, Data, DataFormat, DataOptions, DecimalMark, Outcome, Script};
use serde_json::{Value, json};

fn load(name: &str, contents: impl AsRef<[u8]>, options: &DataOptions) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    crate::common::world().evaluate(Script::new("t").data_file_with("t", path, options))
}

/// `options` is the source of a map.
fn parse(text: &str, options: &str) -> Outcome {
    let script = Script::new(&format!("parse_csv(text, {options})"));
    crate::common::world().evaluate(script.input("text", text))
}

/// Checks the value, and that there is one warning for each of `warnings`, with that in it.
#[track_caller]
fn gives(outcome: Outcome, expected: Value, warnings: &[&str]) {
    assert_eq!(outcome.result.unwrap().to::<Value>().unwrap(), expected);
    let given = outcome.warnings;
    assert_eq!(given.len(), warnings.len(), "{given:?}");
    for (given, part) in given.iter().zip(warnings) {
        assert!(given.contains(part), "no {part:?} in {given:?}");
    }
}

#[test]
fn a_column_gets_a_key_of_its_own() {
    gives(
        parse("why,why,why.1,why\n1,2,3,4\n", "()"),
        json!([{"why": 1, "why.2": 2, "why.1": 3, "why.3": 4}]),
        &["column 2 is read as \"why.2\"", "column 4"],
    );
    gives(
        parse(",a,,,3\nx,1,2,,y\n", "()"),
        json!([{"": "x", "a": 1, "3.1": 2, "3": "y"}]),
        &["column 3 has no name"],
    );
    gives(
        parse("name,\nAda,31\n", "()"),
        json!([{"name": "Ada", "2": 31}]),
        &["column 2 has no name"],
    );
}

#[test]
fn a_header_one_cell_short_names_the_last_columns() {
    let short = ["one cell short"];
    let rows = json!([{"": "r1", "a": 5, "b": "x"}, {"": "r2", "a": null, "b": "y"}]);
    for text in ["a,b\nr1,5,x\nr2,NA,y\n", "a\tb\nr1\t5\tx\nr2\tNA\ty\n"] {
        gives(parse(text, "()"), rows.clone(), &short);
    }
    let as_r_writes = "\"a\" \"b\"\n\"r1\" 5 \"x\"\n\"r2\" NA \"y\"\n";
    gives(parse(as_r_writes, "#{separator: ' '}"), rows, &short);
    gives(
        parse("\"a\"\n\"1\",\"x\"\n\"2\",\"y\"\n", "()"),
        json!([{"": 1, "a": "x"}, {"": 2, "a": "y"}]),
        &short,
    );
    gives(
        parse("a,b\n1,2,\n3,4,\n", "()"),
        json!([{"a": 1, "b": 2}, {"a": 3, "b": 4}]),
        &[],
    );
}

#[test]
fn a_comma_in_a_comma_file_is_no_decimal_mark() {
    for (cells, expected) in [
        (["12,408", "950"], json!([12408, 950])),
        (["1,234.5", "-2"], json!([1234.5, -2.0])),
        (["12,408", "1950"], json!(["12,408", "1950"])),
        (["12,408", "4,7"], json!(["12,408", "4,7"])),
        (["4,7", "2.5"], json!(["4,7", "2.5"])),
    ] {
        let [a, b] = cells;
        let text = format!("x,y\n\"{a}\",1.234\n\"{b}\",\n");
        let rows = json!([{"x": expected[0], "y": 1.234}, {"x": expected[1], "y": null}]);
        gives(parse(&text, "()"), rows, &["`decimal`"]);
    }
    let text = "x,y\n\"12,408\",\"4,7\"\n";
    gives(
        parse(text, r#"#{decimal: ","}"#),
        json!([{"x": 12.408, "y": 4.7}]),
        &[],
    );
    gives(
        parse(text, r#"#{decimal: "."}"#),
        json!([{"x": 12408, "y": "4,7"}]),
        &[],
    );
}

#[test]
fn numbers_too_long_to_hold_are_text() {
    gives(
        parse("id\n7\n9223372036854775808\n", "()"),
        json!([{"id": "7"}, {"id": "9223372036854775808"}]),
        &["line 3"],
    );
}

#[test]
fn each_refusal_of_an_ambiguous_table_names_the_option_that_settles_it() {
    for (text, option, value, first_row) in [
        (
            "a;b,c\n1;2,5\n",
            "separator",
            "';'",
            json!({"a": 1, "b,c": 2.5}),
        ),
        ("a|b\n1|2\n", "separator", "'|'", json!({"a": 1, "b": 2})),
        (
            "a;b\nx;1.234\n",
            "decimal",
            "'.'",
            json!({"a": "x", "b": 1.234}),
        ),
        (
            "a\tb\nx\t1,234\n",
            "decimal",
            "'.'",
            json!({"a": "x", "b": 1234}),
        ),
        (
            "a;b\nx;1,5\ny;2.5\n",
            "text",
            "\"b\"",
            json!({"a": "x", "b": "1,5"}),
        ),
        (
            "a,b\nx,1\ny,2-\n",
            "text",
            "[\"b\"]",
            json!({"a": "x", "b": "1"}),
        ),
        (
            "a,b\n?,?\n1,2\n",
            "missing",
            "\"?\"",
            json!({"a": null, "b": null}),
        ),
        (
            "Ada,31\nBob,42\n",
            "header",
            "0",
            json!({"1": "Ada", "2": 31}),
        ),
        ("5,10\n1,2\n", "header", "1", json!({"5": 1, "10": 2})),
        (
            "Guests\r\na,b\r\nx,y\r\n",
            "header",
            "2",
            json!({"a": "x", "b": "y"}),
        ),
        (
            "a\nLee, Jo\nDoe, Al\n",
            "separator",
            "';'",
            json!({"a": "Lee, Jo"}),
        ),
        (
            "a,b\nx,1\ny,2\nTotal,3\n\n",
            "footer",
            "1",
            json!({"a": "x", "b": 1}),
        ),
        (
            "a,b\nx,1\ny,2\nTotal,3\n",
            "footer",
            "0",
            json!({"a": "x", "b": 1}),
        ),
    ] {
        let error = parse(text, "()").result.expect_err(text);
        assert_eq!(error.code(), Code::BadFile, "{text:?}");
        let hint = error.hint().unwrap();
        assert!(hint.contains(&format!("`{option}`")), "{text:?}: {hint}");
        assert!(!hint.contains("--"), "{hint}");
        let settled = parse(text, &format!("#{{{option}: {value}}}"));
        assert_eq!(json!(settled.result.expect(text))[0], first_row, "{text:?}");
    }
}

#[test]
fn missing_values_are_those_that_are_listed() {
    gives(
        parse(
            "a,b,c\n-999,?,-999.0\nNA,x,2.5\n3,NA,?\n",
            r#"#{missing: [-999, "?"]}"#,
        ),
        json!([
            {"a": null, "b": null, "c": null},
            {"a": null, "b": "x", "c": 2.5},
            {"a": 3, "b": "NA", "c": null},
        ]),
        &[],
    );
}

#[test]
fn a_footer_is_skipped_and_lines_keep_their_numbers() {
    gives(
        parse(
            "a  b\n 1  2 \nSource: us, 2024\n",
            "#{separator: ' ', footer: 1}",
        ),
        json!([{"a": 1, "b": 2}]),
        &[],
    );
    let error = parse("x\n\"y\na,b\n1,2\n3\n", "#{header: 3}").result;
    assert!(error.unwrap_err().message().contains("line 5"));
}

#[test]
fn a_stray_quote_in_a_tsv_file_joins_no_rows() {
    let options = DataOptions::new();
    gives(
        load("t.tsv", "n\tsize\n1\t\"big\n2\tsmall\n3\t5\"\n", &options),
        json!([{"n": 1, "size": "\"big"}, {"n": 2, "size": "small"}, {"n": 3, "size": "5\""}]),
        &["line 2: a quote"],
    );
    gives(
        load("t.tsv", "a\tb\n\"Weird Al\" Y\t\"open\n", &options),
        json!([{"a": "\"Weird Al\" Y", "b": "\"open"}]),
        &[],
    );
    gives(
        load(
            "t.tsv",
            "n\tnote\n1\t\"two\nlines\"\n2\t\"a\tb\"\n",
            &options,
        ),
        json!([{"n": 1, "note": "two\nlines"}, {"n": 2, "note": "a\tb"}]),
        &[],
    );
}

#[test]
fn a_row_without_values_comes_back_from_to_csv() {
    for rows in [
        json!([{"a": null}, {"a": 1}, {"a": null}]),
        json!([{"a": null}]),
        json!([{"a": "x"}, {"a": null}]),
        json!([{"a": null, "b": null}, {"a": 1, "b": "x"}]),
    ] {
        let script = Script::new("parse_csv(to_csv(rows))");
        let script = script.input("rows", Data::from_serde(&rows).unwrap());
        gives(crate::common::world().evaluate(script), rows, &[]);
    }
}

#[test]
fn a_format_comes_from_the_option_or_the_extension() {
    let text = "[1]\r\n[2, 3]\r\n";
    for name in ["a.md", "a.LOG"] {
        gives(load(name, text, &DataOptions::new()), json!(text), &[]);
    }
    gives(load("a.md", "", &DataOptions::new()), json!(""), &[]);
    let error = load("a.txt", text, &DataOptions::new()).result.unwrap_err();
    assert!(error.hint().unwrap().contains("`format`"), "{error}");
    let lines = DataOptions::new().format(DataFormat::JsonLines);
    gives(load("a.txt", text, &lines), json!([[1], [2, 3]]), &[]);
    gives(
        parse(text, r#"#{format: "jsonl"}"#),
        json!([[1], [2, 3]]),
        &[],
    );
    let table = DataOptions::new().format(DataFormat::Csv);
    gives(load("a.log", "a\n1\n", &table), json!([{"a": 1}]), &[]);
}

#[test]
fn an_older_encoding_is_read_when_it_is_named() {
    let bytes = b"name;price\r\nZo\xeb \x80;1.234\r\n";
    let error = load("t.csv", bytes, &DataOptions::new())
        .result
        .unwrap_err();
    assert!(error.hint().unwrap().contains("`encoding`"), "{error}");
    let options = DataOptions::new()
        .encoding("windows-1252")
        .decimal(DecimalMark::Comma);
    let rows = json!([{"name": "Zoë €", "price": 1234}]);
    gives(load("t.csv", bytes, &options), rows, &[]);
}

#[test]
fn a_wrong_option_is_refused() {
    for options in [
        "#{seperator: ';'}",
        r#"#{separator: ";;"}"#,
        r#"#{separator: "\n"}"#,
        "#{separator: 'é'}",
        "#{decimal: ';'}",
        r#"#{encoding: "latin1"}"#,
        r#"#{text: ["c"]}"#,
        "#{missing: [[]]}",
        "#{header: -1}",
        r#"#{format: "json", decimal: ','}"#,
    ] {
        let error = parse("a,b\n1,2\n", options).result.expect_err(options);
        assert_eq!(error.code(), Code::BadArgument, "{options}");
    }
    let unknown = load("t.csv", "a\n1\n", &DataOptions::new().encoding("utf-9"));
    assert_eq!(unknown.result.unwrap_err().code(), Code::BadArgument);
}

#[cfg(feature = "cli")]
#[test]
fn the_command_takes_options_and_says_how_to_give_them() {
    let scratch = crate::common::cli::Scratch::new();
    scratch.write("t.csv", b"name\tv\tw,x\nZo\xeb\t1.10\t2\n-\t?\t3\n");
    let with = |options: &[&'static str]| {
        let mut args = vec!["eval", "t", "--data", "t=t.csv"];
        args.extend(options.iter().flat_map(|option| ["--data-option", option]));
        args
    };
    let error = scratch.error(&with(&[]), "");
    assert!(error["hint"].as_str().unwrap().contains("--data-option t."));
    let options = [
        "t.encoding=latin1",
        "t.separator=tab",
        "t.missing=-,?",
        "t.text=v",
        r#"t.text=["w,x"]"#,
    ];
    assert_eq!(
        scratch.value(&with(&options), ""),
        json!([{"name": "Zoë", "v": "1.10", "w,x": "2"}, {"name": null, "v": null, "w,x": "3"}])
    );
    for wrong in ["u.text=v", "t.txt=v", "t.decimal=;", "decimal=,"] {
        assert_eq!(
            scratch.run(&with(&[wrong]), "").status.code(),
            Some(2),
            "{wrong}"
        );
    }
}
