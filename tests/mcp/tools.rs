//! Each tool, the order of requests, and what a confined client can reach.

use serde_json::{Value, json};

use crate::common::cli::Scratch;
use crate::mcp::client::{Client, wait_until};

/// Lets a test know that a script has started, which then runs until it is stopped.
const MARK: [&str; 4] = ["--tool", "mark=touch started; echo 1", "--timeout", "600"];
const ENDLESS: &str = "kb::put(\"lost\", 1); tool::mark(); loop {}";

#[test]
fn the_tools_have_closed_schemas_and_hints() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &[]);
    let id = client.request("tools/list", json!({}));
    let tools = client.answer(id)["result"]["tools"]
        .as_array()
        .unwrap()
        .clone();
    let summary = |tool: &Value| {
        let schema = &tool["inputSchema"];
        let hints = &tool["annotations"];
        assert_eq!(schema["additionalProperties"], false);
        let properties = schema["properties"].as_object().unwrap();
        for property in properties.values() {
            assert!(
                property["type"].is_string() && property["description"].is_string(),
                "{property}"
            );
        }
        let arguments = Vec::from_iter(properties.keys());
        json!([
            tool["name"],
            arguments,
            schema["required"],
            hints["readOnlyHint"],
            hints["destructiveHint"]
        ])
    };
    assert_eq!(
        Value::from_iter(tools.iter().map(summary)),
        json!([
            ["eval", ["code", "inputs", "world"], ["code"], false, true],
            ["check", ["code", "world"], ["code"], true, false],
            ["describe", ["name"], [], true, false],
            [
                "fork",
                ["at", "from", "grant", "name"],
                ["name"],
                false,
                false
            ],
            ["diff", ["patch", "world"], ["world"], true, false],
            ["propose", ["checks", "why", "world"], ["why"], false, false],
            ["comment", ["text", "world"], ["text"], false, false],
            [
                "merge",
                ["only", "reviewed", "stale", "world"],
                ["world"],
                false,
                true
            ],
            ["discard", ["world"], ["world"], false, true],
            ["worlds", [], [], true, false],
        ])
    );
    for arguments in [
        json!({}),
        json!({ "code": 1 }),
        json!({ "code": "1", "wrold": "a" }),
    ] {
        assert_eq!(client.code("eval", arguments), "bad_argument");
    }
    let id = client.send("nope", json!({}));
    assert_eq!(client.answer(id)["error"]["code"], -32602);
    client.close();
}

#[test]
fn eval_gives_output_values_warnings_and_hints() {
    let scratch = Scratch::new();
    scratch.write("rows.json", "[1, 2]");
    let mut client = Client::start(
        &scratch,
        &[
            "--seed",
            "5",
            "--data",
            "rows=rows.json",
            "--tool",
            "ask=cat",
        ],
    );
    let (text, object) = client.call(
        "eval",
        json!({ "code": "let n = rows.len(); print(\"hi\"); tool::ask(n)" }),
    );
    assert_eq!(
        (text.as_str(), object),
        (
            "hi\n[2]",
            json!({ "value": [2], "output": "hi\n", "seed": 5 })
        )
    );

    let (text, object) = client.call("eval", json!({ "code": "n + 1 / 2" }));
    assert!(
        text.starts_with("2\nwarning: ") && object["warnings"].as_array().unwrap().len() == 1,
        "{text}"
    );
    for tool in ["eval", "check"] {
        let (text, object) = client.call(tool, json!({ "code": "n = rows[0];\nkb::delte(\"a\")" }));
        assert!(
            text.contains("kb::delete") && !text.contains('\u{1b}') && object["error"]["line"] == 2,
            "{text}"
        );
    }
    assert_eq!(
        client.value("eval", json!({ "code": "n", "world": null })),
        2
    );

    let (text, _) = client.call("describe", json!({}));
    for part in [
        "global::",
        "kb::put(key, data)",
        "tool::ask(",
        "Variables: n, rows",
    ] {
        assert!(
            text.contains(part) && !text.contains("[truncated"),
            "{part}"
        );
    }
    assert_eq!(
        client.value("describe", json!({ "name": "kb" })),
        client.value("eval", json!({ "code": "help(\"kb\")" }))
    );
}

#[test]
fn long_results_are_cut_and_say_so() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &[]);
    client.value("fork", json!({ "name": "a" }));
    let code =
        "let s = \"\"; s.pad(500000, \"é\"); print(s); print(\"end\"); kb::put(\"k\", s); [s]";
    for (tool, arguments) in [
        ("eval", json!({ "code": code, "world": "a" })),
        ("diff", json!({ "world": "a" })),
    ] {
        let (text, object) = client.call(tool, arguments);
        assert!(text.len() < 60_000 && object.to_string().len() < 60_000);
        assert!(text.contains("[truncated") && object["truncated"] == true);
        assert_eq!(text.contains("\nend\n"), tool == "eval");
    }
}

#[test]
fn a_fork_is_reviewed_and_merged() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &[]);
    client.value("fork", json!({ "name": "a" }));
    client.value("eval", json!({ "code": "kb::put(\"k\", 1)", "world": "a" }));
    let (_, first) = client.call("diff", json!({ "world": "a" }));
    assert_eq!(
        first["value"],
        json!([{ "system": "kb", "key": "k", "before": null, "after": 1 }])
    );
    client.value("eval", json!({ "code": "kb::put(\"k\", 2)", "world": "a" }));
    assert_eq!(
        client.code(
            "merge",
            json!({ "world": "a", "reviewed": first["review"] })
        ),
        "stale_review"
    );
    let (_, second) = client.call("diff", json!({ "world": "a" }));
    assert_eq!(
        client.value(
            "merge",
            json!({ "world": "a", "reviewed": second["review"] })
        )["status"],
        "merged"
    );
    assert_eq!(client.value("eval", json!({ "code": "kb::get(\"k\")" })), 2);
    assert_eq!(
        client.code("eval", json!({ "code": "1", "world": "a" })),
        "already_settled"
    );
}

#[test]
fn requests_that_are_sent_at_once_keep_their_order() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &[]);
    let mut reads = Vec::new();
    for _ in 0..30 {
        client.send("fork", json!({ "name": "a" }));
        client.send(
            "eval",
            json!({ "code": "for i in 0..5000 { } counter::add(\"n\", 1)", "world": "a" }),
        );
        client.send("merge", json!({ "world": "a" }));
        reads.push(client.send("eval", json!({ "code": "counter::get(\"n\")" })));
    }
    for (count, id) in (1..).zip(reads) {
        assert_eq!(client.result(id).1["value"], count);
    }
}

#[test]
fn other_worlds_go_on_and_cancelling_stops_an_evaluation() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &MARK);
    client.value("fork", json!({ "name": "busy" }));
    let endless = client.send("eval", json!({ "code": ENDLESS, "world": "busy" }));
    wait_until(|| scratch.path("started").exists());
    client.value("fork", json!({ "name": "other" }));
    assert_eq!(
        client.value("eval", json!({ "code": "1 + 1", "world": "other" })),
        2
    );
    assert_eq!(
        client.value("worlds", json!({})).as_array().unwrap().len(),
        3
    );

    client.write(
        &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": endless } }),
    );
    assert_eq!(
        client.value(
            "eval",
            json!({ "code": "kb::has(\"lost\")", "world": "busy" })
        ),
        false
    );
}

#[test]
fn discarding_or_hanging_up_stops_an_evaluation() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &MARK);
    client.value("fork", json!({ "name": "busy" }));
    let endless = client.send("eval", json!({ "code": ENDLESS, "world": "busy" }));
    wait_until(|| scratch.path("started").exists());
    assert_eq!(
        client.value("discard", json!({ "world": "busy" }))["status"],
        "discarded"
    );
    assert_eq!(client.result(endless).1["error"]["code"], "cancelled");
    let endless = client.send("eval", json!({ "code": ENDLESS }));
    drop(client.server.stdin.take());
    assert_eq!(client.result(endless).1["error"]["code"], "cancelled");
    client.close();
}

#[test]
fn a_confined_client_reaches_only_its_world_and_the_descendants() {
    let scratch = Scratch::new();
    let person = |args: &[&str]| scratch.value(&[args, &["--home", "h"]].concat(), "");
    for name in ["agent", "sibling", "gone"] {
        person(&["fork", name]);
    }
    person(&["discard", "gone"]);
    person(&["eval", "kb::put(\"k\", \"secret\")"]);

    let mut client = Client::start(&scratch, &["--home", "h", "--world", "agent"]);
    assert_eq!(
        client.value(
            "eval",
            json!({ "code": "let k = kb::get(\"k\"); kb::put(\"k\", 1); k" })
        ),
        Value::Null
    );
    let absent = client.call("diff", json!({ "world": "siblin" })).0;
    assert!(!absent.contains("sibling"), "{absent}");
    for name in ["main", "sibling", "gone"] {
        for (tool, arguments) in [
            ("eval", json!({ "code": "1", "world": name })),
            ("fork", json!({ "name": "copy", "from": name })),
            ("diff", json!({ "world": name })),
            ("merge", json!({ "world": name })),
            ("discard", json!({ "world": name })),
        ] {
            assert_eq!(
                client.call(tool, arguments).0,
                absent.replace("siblin", name),
                "{tool}"
            );
        }
    }
    for tool in ["merge", "discard"] {
        assert_eq!(
            client.code(tool, json!({ "world": "agent" })),
            "not_granted"
        );
        assert_eq!(
            client.code(
                "eval",
                json!({ "code": format!("world::current().{tool}()") })
            ),
            "not_owner"
        );
    }
    for name in ["sibling", "gone"] {
        assert_eq!(client.code("fork", json!({ "name": name })), "bad_argument");
    }
    let (text, object) = client.call("diff", json!({ "world": "agent" }));
    assert!(
        object["value"][0]["after"] == 1 && !format!("{text}{object}").contains("secret"),
        "{text}"
    );

    client.value("fork", json!({ "name": "child" }));
    client.value(
        "eval",
        json!({ "code": "kb::put(\"j\", 2); world::fork().transfer(\"handed\")", "world": "child" }),
    );
    let worlds = client.value("worlds", json!({}));
    assert_eq!(
        Vec::from_iter(
            worlds
                .as_array()
                .unwrap()
                .iter()
                .map(|world| &world["name"])
        ),
        ["agent", "child", "handed"]
    );
    client.value("discard", json!({ "world": "handed" }));
    assert_eq!(
        client.value("merge", json!({ "world": "child" })),
        client.value("merge", json!({ "world": "child" }))
    );
    client.close();

    assert_eq!(person(&["eval", "kb::scan()"]), json!({ "k": "secret" }));
    person(&["merge", "agent", "--on-conflict", "child", "--accept-stale"]);
    assert_eq!(person(&["eval", "kb::scan()"]), json!({ "j": 2, "k": 1 }));
}

#[test]
fn a_server_that_cannot_start_says_why_on_stderr() {
    let output = Scratch::new().run(&["mcp", "--home", "h", "--world", "absent", "--json"], "");
    assert!(output.status.code() == Some(1) && output.stdout.is_empty());
    assert!(output.stderr.starts_with(b"error[not_found]"), "{output:?}");
}

#[test]
fn a_fork_keeps_what_its_parent_made_of_the_data_and_a_deep_value_is_cut() {
    let scratch = Scratch::new();
    scratch.write("t.json", "[1, 2, 3]");
    let mut client = Client::start(&scratch, &["--data", "rows=t.json"]);
    client.value("fork", json!({"name": "early"}));
    client.value(
        "eval",
        json!({"code": "let rows = rows.filter(|n| n > 1);"}),
    );
    client.value("fork", json!({"name": "late"}));
    let lengths = ["early", "late"]
        .map(|world| client.value("eval", json!({"code": "rows.len()", "world": world})));
    assert_eq!(lengths, [3, 2]);
    let (_, deep) = client.call(
        "eval",
        json!({"code": "let a = []; for i in 0..220 { a = [a]; } a"}),
    );
    assert_eq!(deep["truncated"], true);
}

#[test]
fn a_merge_waits_for_the_discard_of_a_child_that_was_sent_before_it() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &[]);
    let mut merges = Vec::new();
    for _ in 0..30 {
        client.send("fork", json!({ "name": "a" }));
        client.send("fork", json!({ "name": "b", "from": "a" }));
        client.send(
            "eval",
            json!({ "code": "for i in 0..9000 { }", "world": "b" }),
        );
        client.send("diff", json!({ "world": "b" }));
        client.send("discard", json!({ "world": "b" }));
        merges.push(client.send("merge", json!({ "world": "a" })));
    }
    let code = "for i in 0..90000 { } world::fork().transfer(\"made\");";
    client.send("eval", json!({ "code": code }));
    merges.push(client.send("merge", json!({ "world": "made" })));
    for id in merges {
        let (text, object) = client.result(id);
        assert_eq!(object["value"]["status"], "merged", "{text}");
    }
}

#[test]
fn inputs_a_world_to_check_in_and_a_grant_are_taken_and_empty_arguments_are_absent() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &["--budget", "tokens=10"]);
    client.value(
        "fork",
        json!({ "name": "a", "from": "", "grant": { "tokens": 4 } }),
    );
    let inputs = json!({ "text": "\"`${1}`", "rows": [{ "n": 1.5 }] });
    let code = "fn own() { 1 } [text, rows[0].n, budget::balance().tokens]";
    let value = client.value(
        "eval",
        json!({ "code": code, "world": "a", "inputs": inputs }),
    );
    assert_eq!(value, json!(["\"`${1}`", 1.5, 4]));
    client.value("check", json!({ "code": "own()", "world": "a" }));
    assert!(
        client
            .code("check", json!({ "code": "own()", "world": "" }))
            .is_string()
    );
    let greedy = json!({ "name": "b", "grant": { "tokens": 7 } });
    assert_eq!(client.code("fork", greedy), "budget_exceeded");
    client.value(
        "merge",
        json!({ "world": "a", "reviewed": "", "stale": "" }),
    );
}

#[test]
fn numbers_that_json_lacks_are_named() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &[]);
    let (_, object) = client.call(
        "eval",
        json!({ "code": "#{a: [1.0, sqrt(-1.0)], b: -exp(1e9)}" }),
    );
    let warning = object["warnings"][0].as_str().unwrap();
    assert!(
        warning.ends_with(r#"value["a"][1] = NaN, value["b"] = -inf"#),
        "{warning}"
    );
}

#[test]
fn long_work_sends_progress_to_a_client_that_asks() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &["--tool", "slow=sleep 1.5; echo 1"]);
    let call = json!({ "name": "eval", "arguments": { "code": "tool::slow()" }, "_meta": { "progressToken": "t" } });
    let id = client.request("tools/call", call);
    client.result(id);
    let first = &client.notifications[0];
    assert_eq!(first["method"], "notifications/progress");
    assert_eq!(first["params"]["progressToken"], "t");
}

#[test]
fn no_client_takes_the_name_of_a_run() {
    let scratch = Scratch::new();
    scratch.value(&["run", "-", "--name", "job", "--home", "h"], "1");
    let mut client = Client::start(&scratch, &["--home", "h"]);
    assert_eq!(
        client.code("fork", json!({ "name": "job" })),
        "bad_argument"
    );
    let code = "world::fork().transfer(\"job\")";
    assert_eq!(client.code("eval", json!({ "code": code })), "bad_argument");
}
