//! `llm::ask`.

use std::collections::BTreeSet;
use std::sync::Barrier;

use manyworlds::connect::{ChatModel, Config};
use manyworlds::{Code, ForkOptions, World};
use serde_json::{Value, json};

use crate::common::cli::Scratch;
use crate::tools::mocks::http::{Request, Response, Server};
use crate::tools::mocks::mcp;
use crate::tools::{connected, fails, value};

fn asking(server: &Server, tokens: i64) -> World {
    let mut model = ChatModel::new("large", &server.url);
    model.models.push("small".into());
    let mut config = Config::default();
    config.llm = Some(model);
    config.budget.insert("tokens".into(), tokens);
    connected(&config)
}

fn spent(world: &World) -> i64 {
    let totals = world.totals();
    let spent = totals.spent.get("tokens").copied().unwrap_or(0);
    assert_eq!(
        totals.minted["tokens"],
        spent + totals.held.get("tokens").unwrap_or(&0)
    );
    spent
}

/// A completion that costs 7 tokens.
fn completion(message: Value, finish_reason: &str) -> Response {
    let choice = json!({ "message": message, "finish_reason": finish_reason });
    let usage = json!({ "prompt_tokens": 4, "completion_tokens": 3, "total_tokens": 7 });
    Response::new(200, json!({ "choices": [choice], "usage": usage }))
}

/// Answers with the last message.
fn echo(request: &Request, _: usize) -> Response {
    let last = request.body["messages"].as_array().unwrap().last().unwrap();
    completion(json!({ "content": last["content"] }), "stop")
}

#[test]
fn the_request_follows_the_protocol_and_what_was_not_used_returns() {
    let server = Server::start(echo);
    let main = asking(&server, 5000);
    assert_eq!(value(&main, r#"llm::ask("hi")"#), "hi");
    let script = r#"llm::ask([#{role: "user", content: "a"}, #{role: "assistant", content: "b"}],
                             #{system: "be brief", max_tokens: 9, temperature: 0, model: "small"})"#;
    assert_eq!(value(&main, script), "b");
    assert_eq!(spent(&main), 14);

    let mut requests = server.requests();
    assert!(requests[0].line.starts_with("POST /v1/chat/completions "));
    assert!(!requests[0].headers.contains_key("authorization"));
    assert_eq!(requests[0].body["max_tokens"], 1024);
    requests[1].body.as_object_mut().unwrap().remove("seed");
    let messages = json!([
        { "role": "system", "content": "be brief" },
        { "role": "user", "content": "a" },
        { "role": "assistant", "content": "b" },
    ]);
    let expected =
        json!({ "model": "small", "max_tokens": 9, "temperature": 0.0, "messages": messages });
    assert_eq!(requests[1].body, expected);
}

#[test]
fn a_wrong_question_is_neither_sent_nor_paid() {
    let server = Server::start(echo);
    let main = asking(&server, 500);
    for (arguments, mentions) in [
        ("7", "the prompt"),
        ("[]", "the prompt"),
        (r#"[#{role: "robot", content: "a"}]"#, "role"),
        (r#""a", #{max_token: 1}"#, "max_token"),
        (r#""a", #{max_tokens: 0}"#, "max_tokens"),
        (r#""a", #{temperature: -1}"#, "temperature"),
        (r#""a", #{model: "dear"}"#, "small"),
        (
            r#""a", #{max_tokens: 1, schema: #{type: "whole"}}"#,
            "not a JSON Schema",
        ),
        (
            r##""a", #{schema: #{allOf: [#{"$ref": "#"}]}}"##,
            "refers to itself",
        ),
        (
            r#""a", #{schema: #{"$ref": "other.json"}}"#,
            "points to no part",
        ),
    ] {
        fails(
            &main,
            &format!("llm::ask({arguments})"),
            Code::BadArgument,
            mentions,
        );
    }
    fails(&main, r#"llm::ask("a")"#, Code::BudgetExceeded, "tokens");
    fails(
        &main,
        r#"llm::ask("a", #{max_tokens: 9223372036854775807})"#,
        Code::BudgetExceeded,
        "tokens",
    );
    fails(
        &main,
        r#"world::fork(#{effects: []}).run(|| llm::ask("a"))"#,
        Code::EffectDenied,
        "llm",
    );
    assert_eq!((server.requests().len(), spent(&main)), (0, 0));
}

#[test]
fn a_schema_gives_checked_data() {
    let server = Server::start(echo);
    let main = asking(&server, 5000);
    let ask = |answer: &str| {
        let schema = r#"#{type: "object", properties: #{n: #{type: "integer"}}, required: ["n"]}"#;
        format!("llm::ask({answer:?}, #{{schema: {schema}}})")
    };
    assert_eq!(value(&main, &ask(r#"{"n": 3}"#)), json!({ "n": 3 }));
    assert_eq!(
        value(&main, &ask("```json\n{\"n\": 4}\n```")),
        json!({ "n": 4 })
    );
    fails(
        &main,
        &ask(r#"{"n": "three"}"#),
        Code::ToolFailed,
        "misses its schema: at /n",
    );
    let prose = fails(&main, &ask("Sure!"), Code::ToolFailed, "misses its schema");
    assert_eq!(prose.field("text"), Some("Sure!".into()));
    assert_eq!(spent(&main), 28);
    let format = &server.requests()[0].body["response_format"];
    assert_eq!(format["json_schema"]["schema"]["required"], json!(["n"]));
}

#[test]
fn a_refusal_and_a_cut_answer_are_named_and_paid() {
    for (message, finish_reason, mentions) in [
        (
            json!({ "content": null, "refusal": "I cannot" }),
            "stop",
            "refused: I cannot",
        ),
        (json!({ "content": "" }), "content_filter", "refused"),
        (
            json!({ "content": "Once upon" }),
            "length",
            "cut at `max_tokens`",
        ),
        (json!({ "content": null }), "tool_calls", "no text"),
    ] {
        let server = Server::start(move |_, _| completion(message.clone(), finish_reason));
        let main = asking(&server, 5000);
        fails(&main, r#"llm::ask("a")"#, Code::ToolFailed, mentions);
        assert_eq!(spent(&main), 7);
    }
}

#[test]
fn a_reply_without_usage_costs_what_was_reserved() {
    let reply = json!({ "choices": [{ "message": { "content": "ok" } }] });
    let main = asking(&Server::start(move |_, _| Response::new(200, &reply)), 5000);
    value(&main, r#"llm::ask("héllo", #{max_tokens: 100})"#);
    // Six bytes, one message, one request and the answer.
    assert_eq!(spent(&main), 6 + 12 + 48 + 100);
}

#[test]
fn a_busy_server_is_tried_again_and_any_other_error_is_not() {
    let busy = Server::start(|request, number| match number {
        0 => Response::new(
            429,
            json!({ "error": { "code": "rate", "message": "slow down" } }),
        ),
        1 => Response::new(503, "<html>busy</html>"),
        _ => echo(request, number),
    });
    let main = asking(&busy, 5000);
    assert_eq!(value(&main, r#"llm::ask("a")"#), "a");
    assert_eq!((busy.requests().len(), spent(&main)), (3, 7));

    for (status, header, mentions) in [(400, "X: y", "400"), (429, "Retry-After: 90", "429")] {
        let answer =
            move |_: &Request, _| Response::new(status, json!({ "error": "no" })).header(header);
        let server = Server::start(answer);
        let main = asking(&server, 5000);
        let error = fails(&main, r#"llm::ask("a")"#, Code::ToolFailed, mentions);
        assert_eq!(error.field("status"), Some(i64::from(status).into()));
        assert_eq!((server.requests().len(), spent(&main)), (1, 0));
    }
    let website = Server::start(|_, _| Response::new(200, "<html>welcome</html>"));
    fails(
        &asking(&website, 5000),
        r#"llm::ask("a")"#,
        Code::ToolFailed,
        "no chat completion",
    );
}

#[test]
fn a_server_that_wants_the_other_name_for_max_tokens_gets_it() {
    let server =
        Server::start(
            |request, number| match request.body["max_completion_tokens"].as_i64() {
                Some(1024) => echo(request, number),
                _ => Response::new(
                    400,
                    json!({ "error": { "message": "Use 'max_completion_tokens'" } }),
                ),
            },
        );
    assert_eq!(value(&asking(&server, 5000), r#"llm::ask("a")"#), "a");
}

#[test]
fn seeds_differ_between_attempts_and_repeat_with_the_hosts() {
    let seeds = || {
        let server = Server::start(|request, _| {
            completion(
                json!({ "content": request.body["seed"].to_string() }),
                "length",
            )
        });
        let script = r#"fn seed() { try { llm::ask("a") } catch (e) { return e.text } }
                        let grant = #{grant: #{tokens: 2000}};
                        [seed(), seed(), world::fork(grant).run(|| seed()), world::fork(grant).run(|| seed())]"#;
        asking(&server, 9000)
            .eval(script)
            .unwrap()
            .to::<Vec<String>>()
            .unwrap()
    };
    assert_eq!(BTreeSet::from_iter(seeds()).len(), 4);
    assert_eq!(seeds(), seeds());
}

#[test]
fn calls_overlap_and_wait_for_one_anothers_reservations() {
    // The wallet holds three reservations, and no call ends until three are under way.
    let meeting = Barrier::new(3);
    let server = Server::start(move |request, number| {
        meeting.wait();
        echo(request, number)
    });
    let main = asking(&server, 3500);
    let options = ForkOptions::new().effects(&["llm"]).grant("tokens", 3500);
    let scope = main.scope(&options).unwrap();
    std::thread::scope(|threads| {
        for _ in 0..12 {
            let mut attempt = scope.fork().unwrap();
            threads.spawn(move || {
                attempt
                    .eval(r#"llm::ask("a", #{max_tokens: 1000})"#)
                    .unwrap()
            });
        }
    });
    scope.close().unwrap();
    assert_eq!(spent(&main), 12 * 7);
}

#[test]
fn only_the_model_sees_the_key() {
    const KEY: &str = "open-sesame";
    let server = Server::start(|request, _| {
        let header = &request.headers["authorization"];
        match request.body["messages"][0]["content"].as_str() {
            Some("fail") => Response::new(
                401,
                json!({ "error": { "message": format!("no {header}") } }),
            ),
            _ => completion(json!({ "content": header }), "stop"),
        }
    });
    let scratch = Scratch::new();
    let config = format!(
        r#"
        llm = {{ model = "m", url = "{}", key_variable = "KEY" }}
        budget = {{ tokens = 5000 }}
        tools.plain = {{ command = "env; exit 1" }}
        tools.loose = {{ command = "env", files = "read", confine = false }}
        tools.greedy = {{ command = "echo 1", env = {{ MINE = "${{KEY}}" }} }}
        mcp.shop = {{ command = {:?} }}"#,
        server.url,
        mcp::command_line()
    );
    scratch.write("c.toml", config);
    let script = r#"fn said(f) { try { return f.call() } catch (e) { return e } }
        [llm::ask("a"), said(|| llm::ask("fail")), said(|| tool::plain()), tool::loose(), said(|| tool::greedy()), shop::environment()]"#;
    let mut command = scratch.command(&["eval", script, "--config", "c.toml", "--json"]);
    let output = command
        .env("KEY", format!("{KEY}\n"))
        .env("ALIAS", KEY)
        .output()
        .unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(
        said.contains("no Bearer [hidden]") && said.contains("holds the model's key"),
        "{said}"
    );
    assert!(!said.contains(KEY) && !said.contains("ALIAS"), "{said}");
    assert_eq!(
        server.requests()[0].headers["authorization"],
        format!("Bearer {KEY}")
    );

    let unset = scratch.error(&["eval", r#"llm::ask("a")"#, "--config", "c.toml"], "");
    assert!(
        unset["message"]
            .as_str()
            .unwrap()
            .contains("KEY is not set"),
        "{unset}"
    );
}

#[test]
fn a_redirect_to_another_server_is_not_followed() {
    let other = Server::start(echo);
    let location = format!("Location: {}/chat/completions", other.url);
    let server = Server::start(move |_, _| Response::new(307, "").header(&location));
    fails(
        &asking(&server, 5000),
        r#"llm::ask("a")"#,
        Code::ToolFailed,
        "307",
    );
    assert!(other.requests().is_empty());
}
