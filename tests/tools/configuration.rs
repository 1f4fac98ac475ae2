//! The configuration file, and when money is minted.

use manyworlds::Code;
use manyworlds::connect::Config;
use serde_json::{Value, json};

use crate::common::cli::Scratch;
use crate::tools::{configured, fails, value};

#[test]
fn a_mistake_is_refused_with_its_line() {
    for (toml, line, mentions) in [
        ("[tools.a]\ncommand = \"x", 2, "string"),
        ("[tools.a]\ncommand = 'x'\ncomand = 'y'", 3, "comand"),
        ("\n[tools.a]\ndescription = 'x'", 2, "command"),
        ("[tools.a]\ncommand = 'x'\nfiles = 'both'", 3, "read"),
        (
            "[tools.a]\ncommand = 'x'\n\ncost = { calls = 0 }",
            4,
            "tools.a.cost.calls",
        ),
        (
            "[tools.a]\ncommand = 'x'\nparameters = { type = 'list' }",
            3,
            "JSON Schema",
        ),
        ("[tools.a]\ncommand = 'x'\nconfine = true", 3, "`files`"),
        ("\n\n[tools.my-tool]\ncommand = 'x'", 3, "a name is"),
        ("\n[mcp.crm]\nargs = []", 2, "`command` or a `url`"),
        ("[mcp.crm]\nurl = 'localhost:1'", 2, "http://"),
        ("[mcp.crm]\ncommand = 'x'\ntimeout = -1", 3, "seconds"),
        (
            "[llm]\nmodel = 'm'\nkey_variable = 'sk-open-sesame'",
            3,
            "not the key",
        ),
        ("[budget]\ntokens = -1", 2, "above 0"),
        ("[budget]\ntokens = '10'", 2, "i64"),
        ("\n[checks]\nmain = 'true'", 3, "sequence"),
        ("[agents.editor]\nprompt = 'x'", 2, "system"),
        ("history = 'ten'", 1, "string"),
    ] {
        let error = Config::parse(toml).unwrap_err();
        let message = error.message();
        assert_eq!(error.code(), Code::BadFile);
        assert!(
            message.contains(&format!("line {line}:")) && message.contains(mentions),
            "{toml}: {message}"
        );
        assert!(!message.contains("open-sesame"));
    }
}

#[test]
fn a_tool_has_its_description_parameters_cost_and_approval() {
    let main = configured(
        r#"
        budget = { calls = 5 }
        [tools.list]
        command = "cat"
        description = "Gives its words back"
        parameters = { type = "array", items = { type = "string" } }
        cost = { calls = 1 }
        [tools.map]
        command = "cat"
        parameters = { type = "object", properties = { id = { type = "integer" } } }
        [tools.pay]
        command = "cat"
        approve = true
        cost = { calls = 1 }"#,
    );
    assert_eq!(
        value(
            &main,
            r#"[tool::list("a"), tool::map(#{id: 1}), tool::map()]"#
        ),
        json!([["a"], [{ "id": 1 }], [{}]])
    );
    fails(&main, r#"tool::list("a", 2)"#, Code::BadArgument, "at /1");
    fails(
        &main,
        r#"tool::map(#{id: "x"})"#,
        Code::BadArgument,
        "at /id",
    );
    fails(&main, "tool::pay()", Code::EffectDenied, "approval");
    assert_eq!(main.balance().unwrap()["calls"], 4);
    assert!(
        main.check("tool::map(#{idd: 1})").errors[0]
            .message()
            .contains("idd")
    );
    assert!(
        main.help(Some("words back"))
            .unwrap()
            .contains(r#""items":{"type":"string"}"#)
    );
}

#[test]
fn the_file_is_read_from_the_home_or_by_name_and_flags_add_to_it() {
    let scratch = Scratch::new();
    let says = |n: i32| format!("\u{feff}[tools.n]\r\ncommand = 'echo {n}'\r\n");
    scratch.write("manyworlds.toml", says(1));
    scratch.write("home/manyworlds.toml", says(2));
    let eval = |options: &[&str]| scratch.json(&[&["eval", "tool::n()"], options].concat(), "");
    assert_eq!(eval(&[])["error"]["code"], "runtime");
    assert_eq!(eval(&["--home", "home"])["value"], 2);
    assert_eq!(
        eval(&["--home", "home", "--config", "manyworlds.toml"])["value"],
        1
    );
    assert_eq!(eval(&["--config", "absent.toml"])["error"]["code"], "io");
    let both = [
        "eval",
        "tool::n() + tool::m()",
        "--home",
        "home",
        "--tool",
        "m=echo 10",
    ];
    assert_eq!(scratch.value(&both, ""), 12);
    for options in [["--tool", "n=echo 3"], ["--model", "m"]] {
        let output = scratch.run(
            &[&["eval", "1", "--home", "home"], &options[..]].concat(),
            "",
        );
        assert_eq!(output.status.code(), Some(2));
    }
}

#[test]
fn init_writes_settings_that_are_valid_with_and_without_their_comments() {
    let scratch = Scratch::new();
    scratch.value(&["init", "--home", "new/home"], "");
    assert_eq!(scratch.value(&["eval", "1", "--home", "new/home"], ""), 1);
    let written = std::fs::read_to_string(scratch.path("new/home/manyworlds.toml")).unwrap();
    assert_eq!(Config::parse(&written).unwrap(), Config::default());
    let all = Config::parse(&written.replace("\n# ", "\n")).unwrap();
    assert_eq!(
        (all.tools.len(), all.mcp.len(), all.budget.len()),
        (2, 2, 2)
    );

    scratch.write("manyworlds.toml", "mine");
    assert_eq!(scratch.error(&["init"], "")["code"], "conflict");
    assert_eq!(
        std::fs::read(scratch.path("manyworlds.toml")).unwrap(),
        b"mine"
    );
}

fn tokens(scratch: &Scratch) -> Value {
    scratch.value(&["eval", "budget::balance().tokens", "--home", "home"], "")
}

#[test]
fn a_budget_in_the_file_is_a_cap() {
    let scratch = Scratch::new();
    scratch.write("home/manyworlds.toml", "[budget]\ntokens = 10");
    scratch.value(&["fork", "draft", "--home", "home"], "");
    scratch.value(
        &["run", "-", "--home", "home"],
        "budget::spend(#{tokens: 4})",
    );
    assert_eq!(tokens(&scratch), 6);
    scratch.write("home/manyworlds.toml", "[budget]\ntokens = 15");
    assert_eq!(tokens(&scratch), 11);
    scratch.write("home/manyworlds.toml", "[budget]\ntokens = 1");
    assert_eq!(tokens(&scratch), 11);
}

#[cfg(feature = "mcp")]
#[test]
fn the_servers_budget_is_a_cap() {
    let scratch = Scratch::new();
    for _ in 0..2 {
        let output = scratch.run(&["mcp", "--home", "home", "--budget", "tokens=10"], "");
        assert!(output.status.success());
    }
    assert_eq!(tokens(&scratch), 10);
}

#[test]
fn nothing_is_minted_for_a_script_that_does_not_parse() {
    let scratch = Scratch::new();
    scratch.write("c.toml", "[budget]\ntokens = 10");
    for command in [["eval", "let = ;"], ["run", "-"]] {
        let options = [
            "--home", "home", "--budget", "tokens=5", "--config", "c.toml",
        ];
        let error = scratch.error(&[&command[..], &options].concat(), "let = ;");
        assert_eq!(error["code"], "syntax");
    }
    assert_eq!(tokens(&scratch), Value::Null);
}

#[test]
fn forks_share_a_cap_by_their_grants() {
    let scratch = Scratch::new();
    scratch.write("h/manyworlds.toml", "[budget]\ncalls = 10");
    let fork = |name, grant| ["fork", name, "--grant", grant, "--home", "h"];
    scratch.value(&fork("a", "calls=3"), "");
    scratch.value(&fork("b", "calls=5"), "");
    assert_eq!(
        scratch.error(&fork("c", "calls=3"), "")["code"],
        "budget_exceeded"
    );
    for (world, calls) in [("a", 3), ("b", 5), ("main", 2)] {
        let balance = [
            "eval",
            "budget::balance().calls",
            "--world",
            world,
            "--home",
            "h",
        ];
        assert_eq!(scratch.value(&balance, ""), calls);
    }
}
