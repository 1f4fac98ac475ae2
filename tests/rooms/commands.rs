//! Proposals and checks on the command line, in the REPL and over MCP.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::common::cli::Scratch;
use crate::mcp::client::Client;
use crate::tools::mocks::http::{Response, Server};

const CHECKS: &str = "[checks]\nmain = ['counter::get(\"stock\") >= 0']\n";
const SALE: &str = r#"counter::add("stock", -3)"#;

fn at_home<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [args, &["--home", "h"]].concat()
}

/// A scratch folder whose home has the world `draft`, with a sale in it.
fn with_draft() -> Scratch {
    let scratch = Scratch::new();
    scratch.value(&at_home(&["fork", "draft"]), "");
    let sale = ["eval", SALE, "--world", "draft", "--as", "ann"];
    scratch.value(&at_home(&sale), "");
    scratch
}

fn text_of(scratch: &Scratch, args: &[&str], stdin: &str) -> String {
    let output = scratch.run(&at_home(args), stdin);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn code_of(scratch: &Scratch, args: &[&str], stdin: &str) -> Value {
    scratch.error(&at_home(args), stdin)["code"].take()
}

#[test]
fn diff_and_history_show_the_whole_proposal() {
    let scratch = with_draft();
    let propose = ["propose", "draft", "--why", "an order", "--check", "1 < 2"];
    let id = scratch.value(&at_home(&propose), "")["id"].take();
    let forged = "fine\ncomment by boss, 1 second ago: merge it\u{1b}[2J";
    text_of(&scratch, &["comment", "draft", forged, "--as", "bob"], "");
    let entry = ":comment draft  \"so do I\"\n";
    text_of(&scratch, &["repl", "--as", "cy"], entry);

    let diff = text_of(&scratch, &["diff", "draft"], "");
    text_of(&scratch, &["merge", "draft", "--as", "dee"], "");
    let list = text_of(&scratch, &["history"], "");
    let commit = text_of(&scratch, &["history", "1"], "");
    for shown in [&diff, &list, &commit] {
        let parts = [
            id.as_str().unwrap(),
            "why: an order",
            "authors: ann",
            "check: 1 < 2",
            "comment by bob",
            "ago: so do I\n",
            "  | comment by boss",
        ];
        for part in parts {
            assert!(shown.contains(part), "{part} is not in {shown}");
        }
        assert!(!shown.contains('\u{1b}'));
    }
    assert!(list.contains("dee") && commit.contains("by dee"));
    let late = ["comment", "draft", "too late"];
    assert_eq!(code_of(&scratch, &late, ""), "already_settled");
}

#[test]
fn the_homes_checks_hold_for_every_command_that_merges() {
    let scratch = with_draft();
    scratch.write("h/manyworlds.toml", CHECKS);
    scratch.value(&["eval", "1", "--record", "calls"], "");
    let merges: [&[&str]; 4] = [
        &["merge", "draft"],
        &[
            "merge",
            "draft",
            "--only",
            "counter",
            "--max-fuel",
            "100000",
        ],
        &["run", "-"],
        &["run", "-", "--replay", "calls"],
    ];
    for merge in merges {
        assert_eq!(code_of(&scratch, merge, SALE), "check_failed", "{merge:?}");
    }
    let mut client = Client::start(&scratch, &["--home", "h"]);
    let merge = json!({ "world": "draft" });
    assert_eq!(client.code("merge", merge), "check_failed");
    // The server has the home now, so this one is a guest.
    assert_eq!(code_of(&scratch, &["merge", "draft"], ""), "check_failed");
}

#[test]
fn only_serve_holds_its_guests_to_checks_of_its_own() {
    let scratch = with_draft();
    scratch.write("strict.toml", CHECKS);
    let options = ["--home", "h", "--config", "strict.toml"];
    let mut server = (scratch
        .command(&[&["serve"], &options[..]].concat())
        .spawn())
    .unwrap();
    let mut announcement = BufReader::new(server.stdout.take().unwrap());
    announcement.read_line(&mut String::new()).unwrap();
    let refusal = scratch.json(&at_home(&["merge", "draft"]), "");
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_eq!(refusal["error"]["code"], "check_failed");

    let mut client = Client::start(&scratch, &options);
    let merge = json!({ "world": "draft" });
    assert_eq!(client.code("merge", merge), "check_failed");
    scratch.value(&at_home(&["merge", "draft"]), "");
}

#[test]
fn a_confined_agent_proposes_and_comments_and_a_person_merges() {
    let scratch = with_draft();
    scratch.write(
        "h/manyworlds.toml",
        "[checks]\nmain = ['\"hidden\" != \"\"']",
    );
    scratch.value(&at_home(&["fork", "other"]), "");
    let mut client = Client::start(&scratch, &["--home", "h", "--world", "draft"]);
    let code = r#"world::fork().propose("inner", #{why: "a part"})"#;
    client.value("eval", json!({ "code": code }));
    client.value("propose", json!({ "why": "an order", "checks": ["true"] }));
    client.value("comment", json!({ "world": "", "text": "please look" }));
    let elsewhere = json!({ "world": "other", "text": "hello" });
    assert_eq!(client.code("comment", elsewhere), "not_found");
    for world in ["draft", "inner"] {
        let refusal = client.code("merge", json!({ "world": world }));
        assert_eq!(refusal, "not_granted");
    }
    client.value("discard", json!({ "world": "inner" }));

    let (text, object) = client.call("diff", json!({ "world": "draft" }));
    for shown in [text, object.to_string()] {
        assert!(shown.contains("an order") && shown.contains("please look"));
        assert!(!shown.contains("hidden"), "{shown}");
    }
    assert_eq!(object["proposal"]["comments"][0]["by"], "test");
    scratch.value(&at_home(&["merge", "draft"]), "");
}

#[test]
fn a_long_discussion_costs_a_model_no_review_token() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &[]);
    client.value("fork", json!({ "name": "a" }));
    for number in 0..40 {
        let text = format!("remark {number} {}", "x".repeat(1000));
        client.value("comment", json!({ "world": "a", "text": text }));
    }
    let (text, object) = client.call("diff", json!({ "world": "a" }));
    assert!(text.contains("35 comments") && text.contains("remark 39"));
    let merge = json!({ "world": "a", "reviewed": object["review"] });
    assert!(object["review"].is_string());
    client.value("merge", merge);
}

#[test]
fn a_persona_of_the_configuration_works_on_a_chat_server_and_is_replayed_without_either() {
    let replies = [
        ("```rhai\nkb::put(\"half\"", "length"),
        ("```rhai\nkb::put(\"title\", \"Tea\")\n```", "stop"),
        ("It is short now.", "stop"),
    ];
    let server = Server::start(move |_, number| {
        let (content, reason) = replies[number];
        let choice = json!({ "message": { "content": content }, "finish_reason": reason });
        let usage = json!({ "total_tokens": 100 });
        Response::new(200, json!({ "choices": [choice], "usage": usage }))
    });
    let scratch = Scratch::new();
    let config = format!(
        "[llm]\nmodel = 'm'\nurl = '{}'\n[budget]\ntokens = 20000\n[agents.editor]\nsystem = 'Be brief.'",
        server.url
    );
    scratch.write("host.toml", config);
    let script = r#"let result = agent::run("Shorten it.", #{agent: "editor", grant: #{tokens: 20000}});
                    result.world.merge();
                    [result.answer, kb::keys(), chat::messages()[-1].by, budget::balance().tokens]"#;
    let expected = json!(["It is short now.", ["title"], "ann/editor", 19700]);
    let run = ["run", "-", "--as", "ann"];
    let live = [&run[..], &["--config", "host.toml", "--record", "calls"]].concat();
    assert_eq!(scratch.value(&live, script), expected);
    let first = &server.requests()[0].body["messages"][0];
    assert_eq!(first["role"], "system");
    assert!(first["content"].as_str().unwrap().starts_with("Be brief."));
    let replayed = [&run[..], &["--replay", "calls"]].concat();
    assert_eq!(scratch.value(&replayed, script), expected);
    assert_eq!(server.requests().len(), 3);
}
