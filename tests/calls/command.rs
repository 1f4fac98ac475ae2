//! The flags and subcommands.

use serde_json::json;

use crate::common::cli::Scratch;

const CONFIGURATION: &str = r#"
[tools.pay]
command = "cat >> paid; echo 1"
parameters = { type = "array", items = { type = "string" } }
approve = true
"#;

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("h/manyworlds.toml", CONFIGURATION);
    scratch
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').chain(["--home", "h"]).collect()
}

fn paid(scratch: &Scratch) -> String {
    std::fs::read_to_string(scratch.path("paid")).unwrap_or_default()
}

#[test]
fn runs_shows_a_waiting_call_whole_and_escaped() {
    let scratch = scratch();
    let script = r#"let s = "\x1b[2K\u202e\u200b\n"; s.pad(3000, 'x'); world::map([s + "end", "b"], |it| tool::pay(it))"#;
    assert_eq!(
        scratch.error(&words("run - --name job"), script)["code"],
        "waiting"
    );
    let shown = String::from_utf8(scratch.run(&words("runs"), "").stdout).unwrap();
    assert!(shown.contains("xend\")"), "{shown}");
    assert!(!shown.contains(['\x1b', '\u{202e}', '\u{200b}']), "{shown}");

    let runs = scratch.value(&words("runs"), "");
    let second = &runs[0]["pending"][1];
    assert_eq!(second["args"], json!(["b"]));
    let line = format!(
        "resume job --approve --call {}",
        second["key"].as_str().unwrap()
    );
    assert_eq!(scratch.error(&words(&line), "")["code"], "waiting");
    let misused = scratch.run(&words("resume job --answer yes"), "");
    assert_eq!(misused.status.code(), Some(2));
    assert_eq!(
        scratch.value(&words("resume job --answer -5"), ""),
        json!([-5, 1])
    );
    assert_eq!(paid(&scratch), "[\"b\"]\n");
}

#[test]
fn wrong_arguments_reach_neither_a_person_nor_the_outbox() {
    let scratch = scratch();
    for script in ["tool::pay(1)", r#"outbox::send("tool::pay", 1)"#] {
        assert_eq!(
            scratch.error(&words("run -"), script)["code"],
            "bad_argument"
        );
    }
}

#[test]
fn a_merge_sends_only_its_own_entries_and_only_with_approval() {
    let scratch = scratch();
    scratch.value(&words("run -"), r#"outbox::send("tool::pay", "earlier")"#);
    for name in ["a", "b"] {
        let line = format!("run - --settle review --name {name}");
        scratch.value(
            &words(&line),
            &format!(r#"outbox::send("tool::pay", "{name}")"#),
        );
    }
    assert_eq!(
        scratch.error(&words("merge a --send"), "")["code"],
        "effect_denied"
    );
    for _ in 0..2 {
        scratch.value(&words("merge b --send --approve"), "");
    }
    assert_eq!(paid(&scratch), "[\"b\"]\n");
    let left = scratch.value(&words("outbox"), "");
    assert_eq!([&left[0]["args"][0], &left[1]["args"][0]], ["earlier", "a"]);
    scratch.value(
        &words(&format!(
            "outbox --drop {}",
            left[0]["key"].as_str().unwrap()
        )),
        "",
    );
    scratch.value(&words("outbox --send --approve"), "");
    assert_eq!(paid(&scratch), "[\"b\"]\n[\"a\"]\n");

    let receipts = scratch.value(&words("receipts"), "");
    assert_eq!(
        [&receipts[0]["args"], &receipts[0]["result"]],
        [&json!(["b"]), &json!(1)]
    );
    assert_eq!(
        scratch.value(&words("receipts --prune"), ""),
        json!({"pruned": 3})
    );
}

#[test]
fn a_resumed_run_is_recorded_whole_and_replays_without_a_person() {
    let scratch = scratch();
    let script = r#"[sample(normal(0, 1)), clock::now(), tool::pay("a")]"#;
    scratch.error(&words("run - --name job"), script);
    let value = scratch.value(&words("resume job --approve --record tape"), "");
    assert_eq!(
        scratch.value(&["run", "-", "--replay", "tape"], script),
        value
    );
    assert_eq!(paid(&scratch), "[\"a\"]\n");
}

#[test]
fn a_map_that_runs_out_of_money_leaves_no_call_in_doubt() {
    let scratch = Scratch::new();
    let tool = [
        "--tool",
        "pay=sleep 0.1; tee -a paid",
        "--tool-cost",
        "pay=usd:1",
    ];
    let run = [&words("run - --name job --budget usd=5")[..], &tool].concat();
    let script = "world::map(0..8, |i| tool::pay(i)[0], #{concurrency: 4})";
    assert_eq!(scratch.error(&run, script)["code"], "budget_exceeded");
    let resume = [&words("resume job --budget usd=3")[..], &tool].concat();
    assert_eq!(scratch.value(&resume, ""), json!(Vec::from_iter(0..8)));
    assert_eq!(paid(&scratch).lines().count(), 8);
}

#[test]
fn a_command_that_succeeds_without_json_is_not_run_again_unasked() {
    for (ending, code, payments) in [
        ("echo done", "uncertain_call", 1),
        ("false", "tool_failed", 2),
    ] {
        let scratch = Scratch::new();
        let configuration = format!("[tools.pay]\ncommand = 'cat >> paid; {ending}'");
        scratch.write("h/manyworlds.toml", &configuration);
        let failed = scratch.error(&words("run - --name job"), "tool::pay(1)");
        assert_eq!(failed["code"], "tool_failed");
        assert_eq!(scratch.error(&words("resume job"), "")["code"], code);
        assert_eq!(paid(&scratch).lines().count(), payments);
    }
}
