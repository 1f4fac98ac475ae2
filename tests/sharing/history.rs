//! Who did what, undoing it, and rooms, in each front end.

use serde_json::{Value, json};

use crate::common::cli::Scratch;
use crate::mcp::client::Client;
use crate::sharing::{at_home, eval};

fn authors(history: &Value) -> Vec<&str> {
    let commits = history.as_array().unwrap().iter();
    commits.map(|it| it["by"].as_str().unwrap()).collect()
}

#[test]
fn a_commit_is_by_the_name_given_or_the_client_or_the_user() {
    let scratch = Scratch::new();
    let mut agent = Client::start(&scratch, &at_home(&[]));
    let mut named = Client::start(&scratch, &at_home(&["--as", "bot"]));
    agent.value("eval", json!({ "code": "kb::put(`k`, 1)" }));
    named.value("eval", json!({ "code": "kb::put(`k`, 2)" }));
    scratch.value(&at_home(&["run", "-", "--as", "ada"]), "kb::put(`k`, 3)");
    let mut command = scratch.command(&at_home(&["eval", "kb::put(`k`, 4)"]));
    assert!(
        command
            .env("LOGNAME", "grace")
            .output()
            .unwrap()
            .status
            .success()
    );
    let history = scratch.value(&at_home(&["history"]), "");
    assert_eq!(authors(&history), ["grace", "ada", "bot", "test"]);
    assert_eq!(agent.value("history", json!({})), history);
}

#[test]
fn a_commit_is_shown_reverted_and_forked_from() {
    let scratch = Scratch::new();
    let perform = |args: &[&str]| scratch.json(&at_home(args), "");
    for price in [4, 400, 500] {
        eval(&scratch, &format!("kb::put(`price`, {price})"));
    }
    let change = json!([{ "system": "kb", "key": "price", "before": 4, "after": 400 }]);
    assert_eq!(perform(&["history", "2"])["value"]["changes"], change);
    assert_eq!(perform(&["history", "9"])["error"]["code"], "not_found");

    perform(&["fork", "then", "--at", "2"]);
    assert_eq!(
        perform(&["eval", "kb::get(`price`)", "--world", "then"])["value"],
        400
    );
    let refusal = perform(&["revert", "2"]);
    assert_eq!(refusal["error"]["code"], "conflict");
    assert!(
        refusal["error"]["hint"]
            .as_str()
            .unwrap()
            .contains("--on-conflict")
    );
    let entries = ":revert 2 --on-conflict revert\n:history\nkb::get(`price`)\n";
    assert_eq!(scratch.value(&at_home(&["repl"]), entries), 4);
}

#[test]
fn the_configuration_says_how_much_history_is_kept() {
    let scratch = Scratch::new();
    scratch.write("h/manyworlds.toml", "history = 2\n");
    for n in 0..4 {
        eval(&scratch, &format!("kb::put(`k`, {n})"));
    }
    assert_eq!(authors(&scratch.value(&at_home(&["history"]), "")).len(), 2);
}

#[test]
fn a_confined_agent_learns_nothing_of_other_worlds() {
    let scratch = Scratch::new();
    for code in ["kb::put(`k`, `secret`)", "kb::put(`k`, 1)"] {
        scratch.value(&at_home(&["eval", code, "--as", "secret"]), "");
    }
    scratch.value(&at_home(&["fork", "draft"]), "");
    scratch.value(&at_home(&["fork", "secret"]), "");
    let mut agent = Client::start(&scratch, &at_home(&["--world", "draft"]));
    agent.value("eval", json!({ "code": "kb::put(`own`, 1)" }));
    eval(&scratch, "kb::put(`own`, `secret`)");

    let mut calls = vec![
        ("history", json!({})),
        ("eval", json!({ "code": "world::history()" })),
        ("diff", json!({ "world": "draft", "patch": true })),
    ];
    for id in 0..4 {
        calls.push(("history", json!({ "id": id })));
        calls.push(("fork", json!({ "name": format!("at{id}"), "at": id })));
        calls.push((
            "eval",
            json!({ "code": "kb::scan(``)", "world": format!("at{id}") }),
        ));
        calls.push(("revert", json!({ "id": id })));
    }
    for (tool, arguments) in calls {
        let (text, object) = agent.call(tool, arguments);
        assert!(
            !format!("{text}{object}").contains("secret"),
            "{tool}: {text}"
        );
    }
    for (tool, arguments) in [
        ("history", json!({ "world": "main" })),
        ("revert", json!({ "world": "main", "id": 1 })),
        ("fork", json!({ "name": "f", "from": "main", "at": 1 })),
        ("diff", json!({ "world": "main", "patch": true })),
    ] {
        assert_eq!(agent.code(tool, arguments), "not_found");
    }
    let part = json!({ "world": "draft", "only": ["kb:own"] });
    assert_eq!(agent.code("merge", part), "not_granted");
}

#[test]
fn a_room_has_its_own_names_money_and_history() {
    let scratch = Scratch::new();
    let _owner = Client::start(&scratch, &at_home(&[]));
    let in_shop = |args: &[&str]| scratch.json(&at_home(&[args, &["--room", "shop"]].concat()), "");
    assert_eq!(in_shop(&["worlds"])["error"]["code"], "not_found");
    in_shop(&["eval", "kb::put(`k`, 1)", "--budget", "coins=3"]);
    in_shop(&["fork", "draft"]);
    scratch.value(&at_home(&["fork", "draft"]), "");
    let state = "[kb::get(`k`), budget::balance(), world::history().len()]";
    assert_eq!(
        in_shop(&["eval", state])["value"],
        json!([1, { "coins": 3 }, 1])
    );
    assert_eq!(eval(&scratch, state), json!([null, {}, 0]));
}

#[test]
fn a_backup_can_be_looked_into() {
    let scratch = Scratch::new();
    eval(&scratch, "kb::put(`k`, 1)");
    dircpy::copy_dir(scratch.path("h"), scratch.path("backup")).unwrap();
    let refusal = scratch.error(&["history", "--home", "backup"], "");
    assert!(refusal["hint"].as_str().unwrap().contains("--read-only"));
    let history = scratch.value(&["history", "--home", "backup", "--read-only"], "");
    assert_eq!(authors(&history).len(), 1);
}
